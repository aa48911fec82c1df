"""Grouping of rows by any combination of keys."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Bools, Ints, factorize_columns, find_true_indices, sum_by_group
from cubinsize.constants import FUNCTION_GROUP_KEYS
from cubinsize.errors import UsageError
from cubinsize.model.metrics import METRICS, ROW_METRICS, AmountMetrics, Qualifier, ResourceMetrics
from cubinsize.model.rows import NONE, Category
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.parser import parse_name
from cubinsize.query.aggregate import aggregate_metric, make_category_cells, make_row_cells
from cubinsize.query.arguments import get_all_arguments
from cubinsize.query.keys import get_group_key
from cubinsize.query.select import require_choice


@dataclass
class Row(ResourceMetrics, AmountMetrics):
    """The metrics of one group. A key is None if it was not requested or does not apply."""

    kernel: str | None
    symbol: str | None
    template: str | None
    operation: str | None
    source: str | None
    arch: str | None
    file: str | None
    category: str | None
    stored_is_estimate: bool  # it includes part of a compressed image
    device_function: bool  # it has functions, but no kernel
    indirect_calls: bool
    defined_in: str | None  # the source, if another kernel has the same name
    fingerprint: str | None  # if all its instances have the same one
    marks: dict[str, Qualifier]  # for the metrics that are not exact
    template_arguments: list[str] | None = None  # only in `Report.rows`, grouped by kernel


def validate_sort_options(sort: str, top: int | None) -> None:
    require_choice("sort by", sort, ROW_METRICS)
    if top is not None and top < 0:
        raise UsageError(f"--top cannot be negative: {top}")


class GroupTable(NamedTuple):
    """Sorted groups. `rows`, `remainder` and `unattributed` sum to `total`."""

    by: tuple[str, ...]
    rows: list[Row]
    remainder: Row | None  # the groups beyond `top`
    remainder_count: int
    unattributed: Row | None  # if truncated: the bytes that belong to no function
    total: Row


class Grouping:
    def __init__(self, snapshot: Snapshot, by: Sequence[str], selected: Bools) -> None:
        self._snapshot = snapshot
        self.by = tuple(by)
        make_cells = make_category_cells if "category" in by else make_row_cells
        self.cells = make_cells(snapshot, find_true_indices(selected))
        self._labels: dict[str, list[str]] = {"category": [category.label for category in Category]}
        columns = {}
        for name in by:
            if name == "category":
                columns[name] = self.cells.category
            else:
                key_by_row, self._labels[name] = get_group_key(snapshot, name)
                columns[name] = key_by_row[self.cells.row]
        self.group_by_cell, first_indices = factorize_columns(
            np.zeros_like(self.cells.row), *columns.values()
        )
        self.group_count = len(first_indices)
        self.keys = {name: column[first_indices] for name, column in columns.items()}  # per group
        self._has_no_function: Bools = np.zeros(self.group_count, np.bool_)
        for name in set(by) & set(FUNCTION_GROUP_KEYS):
            self._has_no_function |= self.keys[name] == NONE

    def aggregate(self, name: str) -> Ints:
        return aggregate_metric(
            self._snapshot, self.cells, self.group_by_cell, self.group_count, name
        ).values

    def build_table(
        self, sort: str = "bytes", top: int | None = None, metrics: Collection[str] = ROW_METRICS
    ) -> GroupTable:
        """Return the first `top` groups by `sort`, or all if `top` is None or 0.

        Metrics that are not in `metrics` are None.
        """
        has_no_function = self._has_no_function
        order = self._sort_groups(sort)
        visible_groups, truncated_groups = (order[:top], order[top:]) if top else (order, order[:0])

        # The truncated groups are merged into two: those with a function, and those without.
        output_indices = np.empty(self.group_count, np.int64)
        output_indices[visible_groups] = np.arange(len(visible_groups))
        output_indices[truncated_groups] = len(visible_groups) + has_no_function[truncated_groups]
        keys = {
            name: np.append(key[visible_groups], [NONE, NONE]) for name, key in self.keys.items()
        }
        *rows, remainder, unattributed = self._build_rows(
            output_indices[self.group_by_cell], len(visible_groups) + 2, keys, metrics
        )
        (total,) = self._build_rows(np.zeros_like(self.group_by_cell), 1, {}, metrics)
        remainder_count = int((~has_no_function[truncated_groups]).sum())
        return GroupTable(
            self.by,
            rows,
            remainder if remainder_count else None,
            remainder_count,
            unattributed if remainder_count < len(truncated_groups) else None,
            total,
        )

    def add_kernel_details(self, rows: list[Row], sort: str) -> None:
        """Set the template, source and template arguments of `rows`, from `build_table(sort)`.

        The sources of a kernel that is in several are joined with commas.
        """
        catalog = self._snapshot.catalog
        sources: defaultdict[int, set[str]] = defaultdict(set)
        source_by_cell = catalog.source.by_row[self.cells.row]
        for group, source in zip(self.group_by_cell.tolist(), source_by_cell.tolist(), strict=True):
            if source != NONE:
                sources[group].add(catalog.source.labels[source])
        for row, group in zip(rows, self._sort_groups(sort).tolist(), strict=False):
            if row.kernel is not None:
                template = catalog.template_by_function[self.keys["kernel"][group]]
                row.template = catalog.template.labels[template]
                row.source = ", ".join(sorted(sources[group])) or None
                row.template_arguments = [*get_all_arguments(parse_name(row.kernel))]

    def _sort_groups(self, sort: str) -> Ints:
        values = self.aggregate(sort)
        sort_keys = -values * METRICS[sort].regression_sign
        return np.lexsort((-self.aggregate("bytes"), sort_keys, values < 0, self._has_no_function))

    def _build_rows(
        self, groups: Ints, group_count: int, keys: dict[str, Ints], metrics: Collection[str]
    ) -> list[Row]:
        snapshot, cells, catalog = self._snapshot, self.cells, self._snapshot.catalog
        absent_column = [None] * group_count
        aggregates = {
            name: aggregate_metric(snapshot, cells, groups, group_count, name)
            for name in {*metrics, "kernels"}
        }
        has_function = (
            sum_by_group(groups, catalog.function.by_row[cells.row] != NONE, group_count) > 0
        )
        indirect_call_counts = sum_by_group(
            groups, snapshot.rows.calls_indirectly[cells.row], group_count
        )
        columns: dict[str, Sequence[object]] = {
            "device_function": (has_function & (aggregates["kernels"].values == 0)).tolist(),
            "indirect_calls": (indirect_call_counts > 0).tolist(),
            "fingerprint": self._format_common_fingerprints(groups, group_count),
            **{name: aggregate.to_list() for name, aggregate in aggregates.items()},
        }
        for name, key in keys.items():
            columns[name] = [
                self._labels[name][index] if index != NONE else None for index in key.tolist()
            ]
        if "kernel" in keys:
            columns["defined_in"] = catalog.get_distinguishing_sources(keys["kernel"])

        marks: list[dict[str, Qualifier]] = [{} for _ in range(group_count)]
        for name in filter(aggregates.__contains__, ROW_METRICS):
            values, is_bound = aggregates[name]
            is_inexact = is_bound | METRICS[name].is_estimate
            if name == "stored_bytes":
                is_inexact |= self._is_stored_size_estimated(groups, group_count)
            for index in find_true_indices(is_inexact & (values >= 0)).tolist():
                marks[index][name] = "lower-bound" if is_bound[index] else "estimate"
        columns["marks"] = marks
        columns["stored_is_estimate"] = ["stored_bytes" in row_marks for row_marks in marks]
        return list(
            map(
                Row,
                *(columns.get(field.name, absent_column) for field in fields(Row)),
                strict=False,
            )
        )

    def _is_stored_size_estimated(self, groups: Ints, group_count: int) -> Bools:
        """Return a mask of the groups that contain only part of some compressed stream."""
        snapshot, cells = self._snapshot, self.cells
        is_compressed = snapshot.stream_by_row[cells.row] != NONE
        compressed_cells = find_true_indices(is_compressed & (cells.category != Category.FATBIN))
        stream = snapshot.stream_by_row[cells.row[compressed_cells]]
        groups = groups[compressed_cells]
        uncompressed_sizes = snapshot.bytes - snapshot.rows.sizes[:, Category.FATBIN]
        stream_sizes = sum_by_group(
            snapshot.stream_by_row, uncompressed_sizes, len(snapshot.images) + 1
        )
        cell_sizes = np.where(cells.category == NONE, uncompressed_sizes[cells.row], cells.bytes)[
            compressed_cells
        ]
        pair, first_indices = factorize_columns(stream, groups)
        is_partial = (
            sum_by_group(pair, cell_sizes, len(first_indices))
            != stream_sizes[stream[first_indices]]
        )
        return sum_by_group(groups[first_indices], is_partial, group_count) > 0

    def _format_common_fingerprints(self, groups: Ints, group_count: int) -> list[str | None]:
        hashes = self._snapshot.rows.fingerprint[self.cells.row]
        groups, hashes = groups[hashes != 0], hashes[hashes != 0]
        common = np.zeros(group_count, np.uint64)
        common[groups] = hashes
        common[groups[common[groups] != hashes]] = 0
        return [f"{fingerprint:016x}" if fingerprint else None for fingerprint in common.tolist()]
