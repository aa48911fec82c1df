"""Pairs orphaned entries of [generated] with templates that have no entry.

A template that is renamed would otherwise fall back to the default entry, which has the largest
limits of all. Names and code may both have changed, so the pairing uses the limits themselves: a
pure rename always finds an assignment that passes, and growth under a new name finds none.
"""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from cubinsize.arrays import Bools, Ints, find_true_indices, to_ints
from cubinsize.budget.baseline import BaselineValues
from cubinsize.budget.quantities import compute_generous_limit
from cubinsize.budget.schema import Rule
from cubinsize.budget.subjects import BudgetContext
from cubinsize.model.rows import NONE

_MAX_COMPARISONS = 4_000_000  # past this, entries and templates are paired in order of size


def pair_orphaned_entries(
    context: BudgetContext,
    baseline: BaselineValues | None,
    orphans: Mapping[str, Sequence[Rule]],
    templates: Sequence[int],
) -> dict[str, int]:
    """Return the element of `templates` that takes over each of `orphans`, if any does."""
    names = list(orphans)
    limits: dict[tuple[str, str], Ints] = {}  # by rule kind and metric, with a value per orphan
    for index, name in enumerate(names):
        for rule in orphans[name]:
            for limit in rule.limits:
                if limit.sign > 0:
                    key = rule.kind, limit.metric
                    if key not in limits:
                        limits[key] = np.full(len(names), NONE)
                    limits[key][index] = limit.amount
    values = {key: context.get_template_maxima(*key)[templates] for key in limits}
    if not limits or len(names) * len(templates) > _MAX_COMPARISONS:
        orders = (
            np.lexsort([*side.values(), np.zeros(count)])
            for side, count in ((limits, len(names)), (values, len(templates)))
        )
        return {names[old]: templates[new] for old, new in zip(*orders, strict=False)}

    # The matrices have a row per template and a column per orphan.
    distance = np.zeros((len(templates), len(names)))
    for key, old in limits.items():
        new = to_ints(
            [
                compute_generous_limit(key[1], max(value, 0), context.budget.headroom)[0]
                for value in values[key].tolist()
            ]
        )
        distance += np.abs(np.log1p(new)[:, None] - np.log1p(np.maximum(old, 0))) * (old != NONE)
    is_candidate: Bools = np.ones(distance.shape, np.bool_)
    if baseline:
        # Two templates that were in one build are distinct. So is one that already exceeded the
        # entry in the baseline, which a rename would have revealed then.
        old_names = baseline.template_names
        existed = np.array([context.get_template_entry(index) in old_names for index in templates])
        old_values = {key: baseline.get_template_maxima(*key)[templates] for key in limits}
        is_distinct = ~_test_limits(old_values, limits) | [name in old_names for name in names]
        is_candidate = ~(existed[:, None] & is_distinct)

    owners = _match_columns(is_candidate & _test_limits(values, limits), distance)
    # What remains on both sides exceeds its entry, and is paired so that it fails.
    is_candidate[list(owners.values())] = is_candidate[:, list(owners)] = False
    owners |= _match_columns(is_candidate, distance)
    return {names[orphan]: templates[row] for orphan, row in owners.items()}


def _test_limits(
    values: Mapping[tuple[str, str], Ints], limits: Mapping[tuple[str, str], Ints]
) -> Bools:
    """Return a matrix of whether each template's `values` are within each orphan's `limits`."""
    is_within: Bools = reduce(
        np.logical_and,
        ((values[key][:, None] <= limits[key]) | (limits[key] == NONE) for key in limits),
    )
    return is_within


def _match_columns(is_edge: Bools, distance: NDArray[np.float64]) -> dict[int, int]:
    """Return the row of each column in a maximum matching that prefers small `distance`."""
    row_by_column: dict[int, int] = {}
    column_by_row: dict[int, int] = {}
    costs: NDArray[np.float64] = np.where(is_edge, distance, np.inf)
    is_visited: Bools = np.zeros(is_edge.shape[1], np.bool_)
    for start in costs.min(axis=1).argsort(kind="stable").tolist():
        # Search breadth first for an augmenting path. A failed search's columns stay dead ends.
        queue, parents, free_column = [start], {}, None
        for row in queue:
            columns = find_true_indices(is_edge[row] & ~is_visited)
            is_visited[columns] = True
            for column in columns[costs[row, columns].argsort(kind="stable")].tolist():
                parents[column] = row
                if column not in row_by_column:
                    free_column = column
                    break
                queue.append(row_by_column[column])
            if free_column is not None:
                is_visited[:] = False
                break
        while free_column is not None:
            row = row_by_column[free_column] = parents[free_column]
            column_by_row[row], free_column = free_column, column_by_row.get(row)
    return row_by_column
