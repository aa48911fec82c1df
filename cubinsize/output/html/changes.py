"""The table of a diff: each cell has old and new metrics, a cause, and its size changes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Bools, Ints, factorize_columns, sum_by_group, to_ints
from cubinsize.commands.diff.attribution import get_cell_causes
from cubinsize.commands.diff.command import Diff
from cubinsize.commands.diff.groups import build_common_key
from cubinsize.commands.diff.host_changes import get_host_cause
from cubinsize.commands.diff.results import CauseKind
from cubinsize.model.catalog import factorize_labels
from cubinsize.model.rows import NONE, UNKNOWN
from cubinsize.names.operation import find_operation
from cubinsize.output.html.cells import (
    STORED_SIZES,
    Columns,
    build_device_cells,
    compute_metric_columns,
    concatenate_tables,
    get_cell_items,
    iter_host_cells,
    strip_package_name,
    transpose_cells,
)
from cubinsize.output.html.items import (
    COMPRESSION_RESIDUAL,
    OTHER_FILES,
    TreemapItems,
    build_function_items,
)

_RESIDUAL_ITEMS = {
    CauseKind.COMPRESSION: ("compression", COMPRESSION_RESIDUAL),
    CauseKind.COMPRESSION_RATIO: ("compression ratio", COMPRESSION_RESIDUAL),
    CauseKind.OTHER_FILES: ("the package's headers", OTHER_FILES),
}


class DiffCells(NamedTuple):
    cells: Columns
    items: TreemapItems
    labels: dict[str, list[str]]  # of the keys that are not an item's
    statuses: dict[int, str]  # of the other files, by item


def build_diff_cells(
    diff: Diff, required_items: Sequence[int], metrics: Sequence[str]
) -> DiffCells:
    """Build the cells. Unchanged functions outside `required_items` are merged, to keep the page
    small.
    """
    alignment, both = diff.alignment, (diff.alignment.old, diff.alignment.new)
    names = [
        new or old or "" for old, new in zip(alignment.old_name, alignment.new_name, strict=True)
    ]
    selected = np.concatenate([side.function[side.selected] for side in both])
    items = build_function_items(
        names,
        alignment.template,
        alignment.is_kernel,
        selected,
        lambda index: find_operation(names[index]),
    )

    by_category = "category" in diff.by
    cells = [
        build_device_cells(side.snapshot, side.selected, by_category=by_category) for side in both
    ]
    source, sources = build_common_key(alignment, "source", cells)
    side_keys = [
        {
            "item": get_cell_items(side.function, side_cells, items),
            "category": side_cells.category,
            "arch": side.arch[side_cells.row],
            "file": side.file[side_cells.row],
            "cause": get_cell_causes(side, cause, side_cells),
        }
        for side, cause, side_cells in zip(both, diff.cause_by_row, cells, strict=True)
    ]
    keys = concatenate_tables(side_keys) | {"source": source}

    def group_cells(metrics: Sequence[str]) -> Columns:
        group, first = factorize_columns(*keys.values())
        table = {name: column[first] for name, column in keys.items()}
        groups = np.split(group, [len(cells[0].row)])
        for prefix, side, side_cells, side_group in zip(
            ("old ", ""), both, cells, groups, strict=True
        ):
            values = compute_metric_columns(
                side.snapshot, side_cells, side_group, len(first), metrics
            )
            table |= {prefix + name: column for name, column in values.items()}
        return table

    table = group_cells(("bytes", "instructions"))
    differs = table["old bytes"] != table["bytes"]
    differs |= table["old instructions"] != table["instructions"]
    is_unchanged = ~np.isin(
        np.arange(len(names)), [*required_items, *table["item"][differs].tolist()]
    )
    keys["item"] = _merge_unchanged(items, is_unchanged)[keys["item"]]

    table, statuses = group_cells(metrics), dict[int, str]()
    host_cells = (
        []
        if diff.selected
        else [*_iter_host_changes(diff, items), *_iter_other_file_changes(diff, items, statuses)]
    )
    table = _add_size_changes(diff, table, transpose_cells(host_cells), items)
    return DiffCells(
        table,
        items,
        {"source": sources, "arch": alignment.archs, "file": _list_file_names(diff)},
        statuses,
    )


def _merge_unchanged(items: TreemapItems, is_unchanged: Bools) -> Ints:
    """Return each item's new index: for an unchanged function, the first of its group."""
    for index in is_unchanged.nonzero()[0].tolist():
        items.functions[index] = items.functions[index]._replace(name="")
    group, _ = factorize_labels(items.functions)
    first = np.unique(group, return_index=True)[1]
    indices = np.arange(len(items.functions) + len(items.others))
    indices[: len(group)][is_unchanged] = first[group[is_unchanged]]
    return indices


def _list_file_names(diff: Diff) -> list[str]:
    """Return the file names by index. A renamed file has its new name."""
    names = {
        index: strip_package_name(side.snapshot, file.name)
        for side in (diff.alignment.old, diff.alignment.new)
        for index, file in zip(side.file_ids.tolist(), side.snapshot.files, strict=True)
    }
    return [names.get(index, "") for index in range(max(names) + 1)]


def _iter_host_changes(diff: Diff, items: TreemapItems) -> Iterator[dict[str, int]]:
    has_parts = diff.old.contents is not None and diff.new.contents is not None
    for sign, side in ((-1, diff.alignment.old), (1, diff.alignment.new)):
        for cell in iter_host_cells(side.snapshot):
            part = cell.part if has_parts else None
            cause = get_host_cause(side, cell.file, part) if part else CauseKind.HOST
            common = cell._replace(file=int(side.file_ids[cell.file]), part=part)
            yield common.to_columns(items, sign) | {"cause": cause}


def _iter_other_file_changes(
    diff: Diff, items: TreemapItems, statuses: dict[int, str]
) -> Iterator[dict[str, int]]:
    for file in (file for cause in diff.causes for file in cause.facts.files):
        name = strip_package_name(diff.old if file.status == "removed" else diff.new, file.name)
        statuses[item := items.get_index(name, OTHER_FILES)] = file.status
        sizes = {"stored_bytes": 0, "package_bytes": file.package_bytes}
        yield {"item": item, "file": NONE, "cause": CauseKind.OTHER_FILES, **sizes}


def _add_size_changes(
    diff: Diff, device: Columns, host_cells: Columns, items: TreemapItems
) -> Columns:
    """Add the stored size changes, scaled so that each cause has the totals that `diff` gives
    it.
    """
    causes = {cause.id: cause for cause in diff.causes}
    residuals = {
        "item": to_ints(
            [
                items.get_index(*_RESIDUAL_ITEMS.get(kind, ("padding", COMPRESSION_RESIDUAL)))
                for kind in CauseKind
            ]
        ),
        "cause": to_ints(list(CauseKind)),
    }
    for size_name, field in zip(STORED_SIZES, ("file_bytes", "package_bytes"), strict=True):
        target = to_ints([getattr(causes.get(kind.label), field, 0) or 0 for kind in CauseKind])
        if host_cells:
            target -= sum_by_group(host_cells["cause"], host_cells[size_name], len(CauseKind))
        device[size_name] = _scale_to_totals(
            _estimate_size_changes(diff, device, size_name), device["cause"], target
        )
        residuals[size_name] = target - sum_by_group(
            device["cause"], device[size_name], len(CauseKind)
        )
    table = concatenate_tables([device, host_cells, residuals])

    # If anything is compressed, only the sum of all cells is exact.
    is_compressed = any((snapshot.stream_by_row != NONE).any() for snapshot in (diff.old, diff.new))
    is_member = (table["cause"] == CauseKind.OTHER_FILES) & all(
        side.file_tree.has_exact_members for side in (diff.old, diff.new)
    )
    is_estimate = {
        "stored_bytes": is_compressed & (table["cause"] < CauseKind.HOST),
        "package_bytes": ~is_member,
    }
    for size_name in STORED_SIZES:
        container = UNKNOWN if diff.selected else 0
        table[f"{size_name} whole"] = np.where(
            is_estimate[size_name] & (table[size_name] != 0), container, NONE
        )
    return table


def _estimate_size_changes(diff: Diff, table: Columns, size_name: str) -> Ints:
    """Estimate each cell's stored growth from the compression ratio of its file and
    architecture.
    """
    both = diff.alignment.old, diff.alignment.new
    group, first = factorize_columns(
        np.concatenate([table["file"], *(side.file for side in both)]),
        np.concatenate([table["arch"], *(side.arch for side in both)]),
    )
    group, *row_groups = np.split(group, np.cumsum([len(table["file"]), len(both[0].file)]))
    sums, ratios = [], []
    for side, row_group in zip(both, row_groups, strict=True):
        sizes = (
            side.snapshot.stored_bytes
            if size_name == STORED_SIZES[0]
            else side.snapshot.package_bytes_by_row
        )
        sums.append(sum_by_group(row_group, sizes, len(first)))
        ratios.append(
            sums[-1] / np.maximum(sum_by_group(row_group, side.snapshot.bytes, len(first)), 1)
        )
    growth = table["bytes"] - table["old bytes"]
    estimate = to_ints(np.rint(growth * np.where(growth > 0, ratios[1][group], ratios[0][group])))
    is_recompressed = any(cause.id == CauseKind.COMPRESSION.label for cause in diff.causes)
    return (
        estimate
        if is_recompressed or diff.selected
        else _scale_to_totals(estimate, group, sums[1] - sums[0])
    )


def _scale_to_totals(amounts: Ints, group: Ints, totals: Ints) -> Ints:
    """Distribute each group's difference from `totals` among its members by size.

    Zeros stay zero.
    """
    weight, count = np.abs(amounts), len(totals)
    part = weight / np.maximum(sum_by_group(group, weight, count), 1)[group]
    scaled = amounts + to_ints((totals - sum_by_group(group, amounts, count))[group] * part)
    order = weight.argsort(kind="stable")[len(weight) - np.count_nonzero(weight) :]
    largest = np.full(count, NONE)
    largest[group[order]] = order
    has_any = largest != NONE
    scaled[largest[has_any]] += (totals - sum_by_group(group, scaled, count))[has_any]
    return scaled
