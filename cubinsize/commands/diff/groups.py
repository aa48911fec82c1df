"""Compare old and new metrics, grouped by any combination of keys."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cubinsize.arrays import Ints, factorize_columns, find_true_indices, look_up
from cubinsize.commands.diff.kernels import OldAndNew, flatten_metrics
from cubinsize.model.catalog import factorize_labels
from cubinsize.model.rows import NONE, Category
from cubinsize.pairing.alignment import AlignedSnapshot, SnapshotAlignment
from cubinsize.query.aggregate import (
    Cells,
    aggregate_metric,
    make_category_cells,
    make_row_cells,
    to_optional_list,
)
from cubinsize.query.keys import get_group_key

GROUP_METRICS = ("bytes", "instructions", "kernels")


@dataclass(frozen=True)
class GroupChange:
    keys: dict[str, str | None]  # a renamed group has its new name
    metrics: dict[str, OldAndNew]

    def flatten(self) -> dict[str, object]:
        return {**self.keys, **flatten_metrics(self.metrics)}


def compute_group_changes(alignment: SnapshotAlignment, by: Sequence[str]) -> list[GroupChange]:
    """Return the groups that differ, largest change first. Their bytes sum to the total change."""
    both = alignment.old, alignment.new
    make_cells = make_category_cells if "category" in by else make_row_cells
    cells = [make_cells(side.snapshot, find_true_indices(side.selected)) for side in both]
    columns, labels = zip(*(build_common_key(alignment, name, cells) for name in by), strict=True)
    group, first = factorize_columns(*columns)
    groups = np.split(group, [len(cells[0].row)])

    values = {
        name: [
            aggregate_metric(side.snapshot, side_cells, side_groups, len(first), name).values
            for side, side_cells, side_groups in zip(both, cells, groups, strict=True)
        ]
        for name in GROUP_METRICS
    }
    growth = {name: np.maximum(new, 0) - np.maximum(old, 0) for name, (old, new) in values.items()}
    changed = find_true_indices(np.any([delta != 0 for delta in growth.values()], axis=0))
    changed = changed[np.argsort(-np.abs(growth["bytes"][changed]), kind="stable")]

    # A side without kernels has 0 instructions. One whose kernels are all PTX has no count.
    for column, kernels in zip(values["instructions"], values["kernels"], strict=True):
        column[(column == NONE) & (kernels == 0)] = 0

    def select_values(column: Ints) -> list[int | None]:
        return to_optional_list(column[changed])

    keys = [
        [key_labels[key] if key != NONE else None for key in column[first[changed]].tolist()]
        for column, key_labels in zip(columns, labels, strict=True)
    ]
    changes = [
        list(map(OldAndNew, select_values(old), select_values(new), strict=True))
        for old, new in values.values()
    ]
    return [
        GroupChange(dict(zip(by, group_keys, strict=True)), dict(zip(values, metrics, strict=True)))
        for group_keys, metrics in zip(
            zip(*keys, strict=True), zip(*changes, strict=True), strict=True
        )
    ]


def build_common_key(
    alignment: SnapshotAlignment, name: str, cells: list[Cells]
) -> tuple[Ints, list[str]]:
    """Return (the key of each old cell and then each new one, the shared labels)."""
    if name == "category":
        return np.concatenate([item.category for item in cells]), [item.label for item in Category]
    old, new = (get_group_key(side.snapshot, name) for side in (alignment.old, alignment.new))
    codes, labels = factorize_labels([*new.labels, *old.labels])
    new_key = look_up(codes, new.by_row)
    old_key = look_up(codes[len(new.labels) :], old.by_row)

    def get_identity(side: AlignedSnapshot) -> Ints:
        return side.file if name == "file" else side.function

    if name in ("kernel", "symbol", "template", "operation", "file"):
        size = max(int(get_identity(side).max()) for side in (alignment.old, alignment.new)) + 2
        new_key_by_identity = np.full(size, NONE)
        new_key_by_identity[get_identity(alignment.new)] = new_key
        old_key = np.where(
            new_key_by_identity[get_identity(alignment.old)] == NONE,
            old_key,
            new_key_by_identity[get_identity(alignment.old)],
        )
    return np.append(old_key[cells[0].row], new_key[cells[1].row]), labels
