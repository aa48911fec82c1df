"""The table that the page's script groups and sums. Each byte of a report is in one cell.

A cell has keys, such as its item and file, and metrics.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    distribute_by_weight,
    find_true_indices,
    sum_by_group,
    to_ints,
)
from cubinsize.model.catalog import factorize_labels
from cubinsize.model.contents import HostPart
from cubinsize.model.rows import NONE, UNKNOWN, Category
from cubinsize.model.snapshot import Snapshot
from cubinsize.output.html.items import HOST, NO_KERNEL, OTHER_FILES, TreemapItems
from cubinsize.output.views.overview import PART_TITLES
from cubinsize.query.aggregate import (
    Cells,
    aggregate_metric,
    find_lower_bound_rows,
    make_category_cells,
    make_row_cells,
)
from cubinsize.query.keys import get_group_key
from cubinsize.query.parts import HEADERS, get_part_label

# A compressed size is exact only for a whole container, such as an image: a sum over part of one is
# an estimate. The column "SIZE whole" identifies the container, with NONE for a cell that is exact
# by itself, and UNKNOWN for one that never is.
STORED_SIZES = ("stored_bytes", "package_bytes")

Columns = dict[str, Ints]


class HostCell(NamedTuple):
    file: int
    part: HostPart | None  # None if the snapshot does not record it
    stored_bytes: int
    package_bytes: int

    def to_columns(self, items: TreemapItems, sign: int = 1) -> dict[str, int]:
        item = items.get_index(PART_TITLES[self.part] if self.part else "host code and data", HOST)
        sizes = {name: sign * getattr(self, name) for name in STORED_SIZES}
        return {"item": item, "file": self.file, **sizes}


def build_report_cells(
    snapshot: Snapshot,
    selected: Bools,
    items: TreemapItems,
    metrics: Sequence[str],
    *,
    by_category: bool,
) -> Columns:
    catalog, cells = (
        snapshot.catalog,
        build_device_cells(snapshot, selected, by_category=by_category),
    )
    cell_indices = np.arange(len(cells.row))
    device = {
        "item": get_cell_items(catalog.function.by_row, cells, items),
        "category": cells.category,
        **{
            key: get_group_key(snapshot, key).by_row[cells.row]
            for key in ("source", "arch", "file")
        },
        **compute_metric_columns(snapshot, cells, cell_indices, len(cell_indices), metrics),
        "stored_bytes": cells.stored_bytes,
        "package_bytes": distribute_by_weight(
            snapshot.package_bytes_by_row, cells.row, cells.bytes
        ),
    }
    stream = snapshot.stream_by_row
    is_partial = np.isin(stream, stream[~selected]) & (stream != NONE)
    container = np.where(is_partial, UNKNOWN, stream)[cells.row]
    device["stored_bytes whole"] = np.where(cells.category == Category.FATBIN, NONE, container)
    if not selected.all():
        return device | {"package_bytes whole": np.full(len(cell_indices), UNKNOWN)}

    member, _ = factorize_labels(file.shipped_name for file in snapshot.files)
    member *= snapshot.file_tree.has_exact_members
    table = concatenate_tables(
        [device, transpose_cells(cell.to_columns(items) for cell in iter_host_cells(snapshot))]
    )
    table["package_bytes whole"] = member[table["file"]]
    if not snapshot.is_packaged:
        return table
    return concatenate_tables(
        [table, transpose_cells(_iter_other_file_cells(snapshot, items, table))]
    )


def build_device_cells(snapshot: Snapshot, selected: Bools, *, by_category: bool) -> Cells:
    """Return the cells in row order. Bytes outside any function are always split by category."""
    is_split = selected & (by_category | (snapshot.catalog.function.by_row == NONE))
    parts = (
        make_row_cells(snapshot, find_true_indices(selected & ~is_split)),
        make_category_cells(snapshot, find_true_indices(is_split)),
    )
    cells = Cells(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
    return cells.take(cells.row.argsort(kind="stable"))


def get_cell_items(function_by_row: Ints, cells: Cells, items: TreemapItems) -> Ints:
    item_by_category = to_ints(
        [items.get_index(category.label, NO_KERNEL) for category in Category]
    )
    function = function_by_row[cells.row]
    return np.where(function == NONE, item_by_category[cells.category], function)


def compute_metric_columns(
    snapshot: Snapshot, cells: Cells, group: Ints, count: int, metrics: Sequence[str]
) -> Columns:
    """Return a column per metric, and a column "METRIC at least" where any value is a lower
    bound.
    """
    aggregates = {name: aggregate_metric(snapshot, cells, group, count, name) for name in metrics}
    columns = {name: aggregate.values for name, aggregate in aggregates.items()}
    for name, aggregate in aggregates.items():
        if find_lower_bound_rows(snapshot, name).any():
            columns[f"{name} at least"] = to_ints(aggregate.is_lower_bound)
    return columns


def iter_host_cells(snapshot: Snapshot) -> Iterator[HostCell]:
    if snapshot.contents is None:
        stored = sum_by_group(
            snapshot.file_by_row, snapshot.stored_bytes, len(snapshot.files)
        ).tolist()
        for index, file in enumerate(snapshot.files):
            yield HostCell(index, None, file.bytes - stored[index], 0)
    for content in snapshot.contents or ():
        for part in content.parts | content.package_parts:
            if content.file is not None:
                sizes = content.parts.get(part, 0), content.package_parts.get(part, 0)
                yield HostCell(
                    content.file, HostPart.DATA if part is HostPart.OTHER else part, *sizes
                )


def _iter_other_file_cells(
    snapshot: Snapshot, items: TreemapItems, table: Columns
) -> Iterator[dict[str, int]]:
    """Yield cells for the files without device code, and one for the packages' remaining bytes."""
    remaining_bytes = (snapshot.package_bytes or 0) - int(table["package_bytes"].sum())
    is_exact = snapshot.file_tree.has_exact_members
    for index, content in enumerate(snapshot.file_tree.shipped_contents, len(snapshot.files)):
        for part, compressed_size in content.package_parts.items() if content.file is None else ():
            remaining_bytes -= compressed_size
            kind = PART_TITLES[get_part_label(content, part)]
            yield {
                "item": items.get_index(
                    strip_package_name(snapshot, content.name), OTHER_FILES, kind
                ),
                "package_bytes": compressed_size,
                "package_bytes whole": index if is_exact else 0,
            }
    item = items.get_index(PART_TITLES[HEADERS], OTHER_FILES)
    yield {
        "item": item,
        "package_bytes": remaining_bytes,
        "package_bytes whole": NONE if is_exact else 0,
    }


def strip_package_name(snapshot: Snapshot, name: str) -> str:
    """Remove the package's name from `name`, if the snapshot has only one package."""
    if len(snapshot.packages) != 1:
        return name
    return name.removeprefix(snapshot.packages[0].name + "/")


def transpose_cells(cells: Iterable[dict[str, int]]) -> Columns:
    """Convert `cells`, which must all have the same keys, to columns."""
    rows = list(cells)
    return {name: to_ints([cell[name] for cell in rows]) for name in rows[0]} if rows else {}


def concatenate_tables(tables: Sequence[Columns]) -> Columns:
    """Concatenate `tables`. A missing column is filled with NONE, or with 0 for a size."""

    def get_column(table: Columns, name: str) -> Ints:
        return table.get(name, np.full(len(table["item"]), 0 if name in STORED_SIZES else NONE))

    names = dict.fromkeys(name for table in tables for name in table)
    return {
        name: np.concatenate([get_column(table, name) for table in tables if table])
        for name in names
    }
