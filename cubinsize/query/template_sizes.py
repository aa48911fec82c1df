"""Templates ranked by shipped size, which can differ from their rank by uncompressed size."""

from dataclasses import dataclass

from cubinsize.arrays import Bools, sum_by_group
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.group import Grouping


@dataclass(frozen=True)
class TemplateSize:
    template: str
    kernels: int
    bytes: int
    stored_bytes: int
    stored_is_estimate: bool
    package_bytes: int | None  # an estimate


def compute_template_sizes(snapshot: Snapshot, selected: Bools) -> list[TemplateSize]:
    """Return the templates of the `selected` rows, largest first.

    They are ranked by compressed size if the snapshot is packaged, else by on-disk size.
    """
    key = snapshot.catalog.template
    row_mask = selected & (key.by_row != NONE)
    package_sizes = sum_by_group(
        key.by_row[row_mask], snapshot.package_bytes_by_row[row_mask], len(key.labels)
    )
    package_size_by_template = (
        dict(zip(key.labels, package_sizes.tolist(), strict=True)) if snapshot.is_packaged else {}
    )
    table = Grouping(snapshot, ["template"], row_mask).build_table(
        "stored_bytes", None, ["bytes", "stored_bytes"]
    )
    templates = [
        TemplateSize(
            row.template,
            row.kernels,
            row.bytes,
            row.stored_bytes,
            row.stored_is_estimate,
            package_size_by_template.get(row.template),
        )
        for row in table.rows
        if row.template is not None
    ]
    return sorted(templates, key=lambda size: -(size.package_bytes or 0))
