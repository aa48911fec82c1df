"""Aggregation of a metric over groups of rows, some of whose values may be unknown."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    distribute_by_weight,
    factorize_columns,
    find_max_by_group,
    find_true_indices,
    sum_by_group,
    to_ints,
)
from cubinsize.model.metrics import METRICS
from cubinsize.model.rows import NONE, UNKNOWN, Category
from cubinsize.model.snapshot import Snapshot


@dataclass(frozen=True)
class Cells:
    """The units of aggregation: whole rows, or each row's bytes of one category."""

    row: Ints
    category: Ints  # NONE for a whole row
    bytes: Ints
    stored_bytes: Ints

    def take(self, selection: Ints | Bools) -> Cells:
        return Cells(*(column[selection] for column in vars(self).values()))


def make_row_cells(snapshot: Snapshot, rows: Ints) -> Cells:
    return Cells(rows, np.full(len(rows), NONE), snapshot.bytes[rows], snapshot.stored_bytes[rows])


def make_category_cells(snapshot: Snapshot, rows: Ints) -> Cells:
    sizes = snapshot.rows.sizes[rows]
    row_indices, category = sizes.nonzero()
    size = sizes[row_indices, category]
    overhead = size * (category == Category.FATBIN)  # never compressed
    payload_sizes = snapshot.stored_bytes[rows] - sizes[:, Category.FATBIN]
    return Cells(
        rows[row_indices],
        category,
        size,
        distribute_by_weight(payload_sizes, row_indices, size - overhead) + overhead,
    )


class Aggregate(NamedTuple):
    """A metric per group."""

    values: Ints  # NONE or UNKNOWN where there is no number
    is_lower_bound: Bools  # the true value may be worse

    def select(self, indices: Ints) -> Aggregate:
        return Aggregate(self.values[indices], self.is_lower_bound[indices])

    def to_list(self) -> list[int | None]:
        return to_optional_list(self.values)


def aggregate_metric(
    snapshot: Snapshot,
    cells: Cells,
    groups: Ints,
    group_count: int,
    name: str,
    *,
    per_instance: bool = False,
    keep_partial: bool = False,
) -> Aggregate:
    """Aggregate the metric `name` over `cells`, where `groups` has each cell's group index.

    With `per_instance`, an additive metric is that of the largest kernel instance, not the sum.

    One unknown value makes its group UNKNOWN. With `keep_partial`, the group keeps its known part
    as a lower bound instead, as it does if it has opaque IR or a kernel with only PTX in its file.
    """
    metric = METRICS[name]
    is_always_known = name in ("bytes", "stored_bytes")
    bound_mask = (_find_partial_rows if keep_partial else find_lower_bound_rows)(snapshot, name)
    is_lower_bound: Bools = np.bincount(groups[bound_mask[cells.row]], minlength=group_count) > 0
    if metric.adds_up == "distinct" or name == "copies":
        counts = _count_kernels(snapshot, cells, groups, group_count, distinct=name != "copies")
        return Aggregate(np.where(is_lower_bound & (counts == 0), NONE, counts), is_lower_bound)

    values = _get_cell_values(snapshot, cells, name)
    if keep_partial and not is_always_known:
        is_unknown = values == UNKNOWN
        is_lower_bound[groups[is_unknown]] = True
        floor = snapshot.rows.get_column(metric.floor)[cells.row] if metric.floor else NONE
        values = np.where(is_unknown, np.maximum(floor, NONE), values)
        values = np.where(values == 0, NONE, values) if metric.categories else values
    elif (is_always_known or metric.categories) and not per_instance:
        return Aggregate(sum_by_group(groups, values, group_count), is_lower_bound)

    result = find_max_by_group(groups, values, group_count, empty=NONE)
    if metric.adds_up == "smallest":
        np.minimum.at(result, groups[values >= 0], values[values >= 0])
    elif metric.adds_up == "sum" and not per_instance:
        result = np.where(
            result == NONE, NONE, sum_by_group(groups, np.maximum(values, 0), group_count)
        )
    result[groups[values == UNKNOWN]] = UNKNOWN
    return Aggregate(result, is_lower_bound)


def aggregate_total(snapshot: Snapshot, selected: Bools, name: str) -> int | None:
    cells = make_row_cells(snapshot, find_true_indices(selected))
    return aggregate_metric(snapshot, cells, np.zeros_like(cells.row), 1, name).to_list()[0]


def find_lower_bound_rows(snapshot: Snapshot, name: str) -> Bools:
    """Return a mask of the rows in which the true value of the metric `name` may be larger."""
    mask = np.zeros(len(snapshot.rows), np.bool_)
    for flag in METRICS[name].lower_bound_if:
        mask |= snapshot.rows.get_column(flag) > 0
    return mask


def to_optional_list(values: Ints) -> list[int | None]:
    """Convert `values` to a list, with None for NONE and UNKNOWN."""
    return [value if value >= 0 else None for value in values.tolist()]


def _is_main_cell(cells: Cells) -> Bools:
    """Return a mask of the cells that carry their function's metrics: those with its code."""
    category = cells.category
    is_main: Bools = (category == NONE) | (category == Category.CODE) | (category == Category.PTX)
    return is_main


def _get_cell_values(snapshot: Snapshot, cells: Cells, name: str) -> Ints:
    metric, rows = METRICS[name], snapshot.rows
    if name in ("bytes", "stored_bytes"):
        return cells.bytes if name == "bytes" else cells.stored_bytes
    if not metric.categories:
        column = rows.get_column(metric.column or name)
        return np.where(_is_main_cell(cells), column[cells.row], NONE)
    sizes = [
        rows.sizes[cells.row, category] * ((cells.category == NONE) | (cells.category == category))
        for category in Category
        if category.label in metric.categories
    ]
    return to_ints(np.sum(sizes, axis=0))


def _count_kernels(
    snapshot: Snapshot, cells: Cells, groups: Ints, group_count: int, *, distinct: bool
) -> Ints:
    """Count the distinct kernels, or else the kernel instances, in each group."""
    catalog = snapshot.catalog
    is_instance = catalog.is_kernel_instance[cells.row]
    if not distinct:
        return sum_by_group(groups, is_instance & _is_main_cell(cells), group_count)
    groups = groups[is_instance]
    _, first_indices = factorize_columns(groups, catalog.function.by_row[cells.row[is_instance]])
    return np.bincount(groups[first_indices], minlength=group_count)


def _find_partial_rows(snapshot: Snapshot, name: str) -> Bools:
    """Return a mask of the rows that make a value a lower bound. A budget asks once per rule."""
    masks = snapshot.catalog.partial_rows
    if name not in masks:
        masks[name] = find_lower_bound_rows(snapshot, name)
        if name not in ("bytes", "stored_bytes"):
            masks[name] |= snapshot.catalog.has_opaque_kernels
            if METRICS[name].adds_up != "distinct" and name != "copies":
                masks[name] |= _find_unmeasured_rows(snapshot, name)
    return masks[name]


def _find_unmeasured_rows(snapshot: Snapshot, name: str) -> Bools:
    """Return a row mask of the kernels that have no value in any image of their file."""
    values = _get_cell_values(
        snapshot, make_row_cells(snapshot, np.arange(len(snapshot.rows))), name
    )
    has_value = values > 0 if METRICS[name].categories else values != NONE
    groups = snapshot.catalog.function_in_file
    return snapshot.catalog.is_kernel_instance & (
        sum_by_group(groups, has_value, len(groups))[groups] == 0
    )
