"""The metrics that a history keeps for each build."""

import datetime
from copy import replace
from dataclasses import dataclass, field
from typing import NamedTuple

from cubinsize.arrays import Bools, Ints
from cubinsize.model.catalog import GroupKey
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.aggregate import aggregate_total
from cubinsize.query.keys import rank_groups
from cubinsize.query.totals import (
    LargestKernelInstance,
    Totals,
    compute_totals,
    find_largest_kernel,
)

_SELECTABLE = ("stored_bytes", "bytes", "code_bytes", "instructions", "kernels", "copies")


@dataclass(frozen=True, kw_only=True)
class Point(Totals):
    """One build's totals. With a filter, those of device code cover only the selection."""

    label: str
    date: datetime.date | None
    commit: str | None
    largest: LargestKernelInstance | None = None  # only with a filter
    capped: dict[str, int] = field(default_factory=dict)  # by `subject`, for size limits on a part


class SizeLayers(NamedTuple):
    """A build's device code in one metric, by architecture and by template."""

    archs: dict[str, int]
    templates: dict[str, int]


def make_point(snapshot: Snapshot, selected: Bools | None = None) -> Point:
    point = Point(
        **vars(compute_totals(snapshot)), label="", date=snapshot.date, commit=snapshot.commit
    )
    if selected is None:
        return point
    amounts = {name: aggregate_total(snapshot, selected, name) for name in _SELECTABLE}
    if not selected.any():
        amounts = dict.fromkeys(amounts, 0)
    return replace(point, largest=find_largest_kernel(snapshot, selected), **amounts)  # type: ignore[arg-type]


def select_primary_metric(points: list[Point]) -> str:
    """Return the metric that size limits apply to: the package size, if every build has one."""
    return "package_bytes" if all(point.package_bytes for point in points) else "file_bytes"


def compute_layers(snapshot: Snapshot, selected: Bools | None) -> dict[str, SizeLayers]:
    """Return the layers of every metric, since the last build determines the primary one."""
    amounts = {"bytes": snapshot.bytes if selected is None else snapshot.bytes * selected}
    if selected is None:
        amounts["file_bytes"] = snapshot.stored_bytes
        if snapshot.packages and snapshot.is_packaged:
            amounts["package_bytes"] = snapshot.package_bytes_by_row
    catalog = snapshot.catalog
    return {
        metric: SizeLayers(
            _sum_by_label(catalog.arch, sizes), _sum_by_label(catalog.template, sizes)
        )
        for metric, sizes in amounts.items()
    }


def _sum_by_label(key: GroupKey, amounts: Ints) -> dict[str, int]:
    return {key.labels[index]: amount for index, amount in rank_groups(key, amounts)}
