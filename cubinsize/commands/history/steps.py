"""The change between consecutive builds, and the templates that grow steadily across many."""

import datetime
from collections import Counter
from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from cubinsize.arrays import find_true_indices, to_ints
from cubinsize.commands.diff.command import Diff
from cubinsize.commands.diff.results import Cause, Setting
from cubinsize.commands.history.points import Point

_MAX_LARGE_STEPS = 5
# Fractions of the range between the smallest and the largest build.
_LARGE_STEP_FRACTION, _ALWAYS_LARGE_FRACTION = 0.1, 0.25
_MAX_CAUSES = 5
_MAX_CHANGED_TEMPLATES = 5

# `diff` is linear in rows. Beyond this, the smallest steps of a long series get no causes.
_MAX_COMPARED_ROWS, _ROWS_PER_DIFF = 2_000_000, 10_000

_MAX_STEADY_TEMPLATES = 20
_MAX_STEP_FRACTION = 0.4  # of a template's growth, in one step
_MIN_CORRELATION = 0.85
_MIN_TEMPLATE_GROWTH, _MIN_TOTAL_GROWTH = 0.02, 0.001  # relative to its size and to the total
_SETTING_CAUSES = ("architectures", "ptx", "debug-info", "relocatable")


@dataclass(frozen=True)
class Step:
    old: str  # the labels of two builds
    new: str
    date: datetime.date | None  # of the new one
    change: int  # in the history's metric
    is_large: bool
    templates: dict[str, int]  # the largest changes, in uncompressed bytes
    causes: list[Cause] | None = None  # the largest; None if the builds were not compared
    settings: list[Setting] = field(default_factory=list)  # these three are as in the diff
    added_files: list[str] = field(default_factory=list)
    removed_files: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SteadyGrowth:
    """A template's growth in uncompressed bytes, excluding large steps caused by build settings."""

    template: str
    growth: int
    bytes: int  # in the last build
    rises: int  # the number of steps in which it grew
    steps: int


def compute_steps(
    points: Sequence[Point], metric: str, template_sizes: Sequence[dict[str, int]]
) -> list[Step]:
    values = [getattr(point, metric) for point in points]
    changes = np.diff(to_ints(values)).tolist()
    large_indices = _find_large_steps(changes, max(values) - min(values))
    return [
        Step(
            old.label,
            new.label,
            new.date,
            change,
            index in large_indices,
            _find_largest_changes(*template_sizes[index : index + 2]),
        )
        for index, (old, new, change) in enumerate(zip(points, points[1:], changes, strict=False))
    ]


def sort_by_magnitude(changes: Sequence[int]) -> list[int]:
    return sorted(range(len(changes)), key=lambda index: -abs(changes[index]))


def _find_large_steps(changes: list[int], value_range: int) -> set[int]:
    """Return the indices of the outliers in `changes`. Ten equal steps have no outlier."""
    median_change = median(map(abs, changes)) if changes else 0
    threshold = min(
        max(_LARGE_STEP_FRACTION * value_range, 2 * median_change),
        _ALWAYS_LARGE_FRACTION * value_range,
    )
    return {
        index
        for index in sort_by_magnitude(changes)[:_MAX_LARGE_STEPS]
        if abs(changes[index]) > threshold
    }


def _find_largest_changes(old: dict[str, int], new: dict[str, int]) -> dict[str, int]:
    growth = Counter(new)
    growth.subtract(old)
    largest = sorted(growth.items(), key=lambda change: -abs(change[1]))[:_MAX_CHANGED_TEMPLATES]
    return {template: amount for template, amount in largest if amount}


def add_step_causes(
    steps: Sequence[Step],
    metric: str,
    row_counts: Sequence[int],
    diff_step: Callable[[int], Diff | None],
) -> list[Step]:
    """Add causes to the largest step, all large steps, and others up to the row limit."""
    selected, compared_rows = set[int](), 0
    for index in sort_by_magnitude([step.change for step in steps]):
        compared_rows += row_counts[index] + row_counts[index + 1] + _ROWS_PER_DIFF
        if steps[index].is_large or not selected or compared_rows <= _MAX_COMPARED_ROWS:
            selected.add(index)
    return [
        _add_causes(step, metric, diff_step(index)) if index in selected else step
        for index, step in enumerate(steps)
    ]


def get_cause_amount(cause: Cause, metric: str) -> tuple[str, int]:
    """Return the metric and amount of `cause`.

    Use `file_bytes` if a format 1 snapshot lacks `metric`.
    """
    known_metric = metric if getattr(cause, metric) is not None else "file_bytes"
    return known_metric, getattr(cause, known_metric)


def _add_causes(step: Step, metric: str, diff: Diff | None) -> Step:
    """Add the causes in `diff`, starting with the largest that has the step's sign."""
    if diff is None:
        return replace(step, causes=[])
    causes = sorted(diff.causes, key=lambda cause: -abs(get_cause_amount(cause, metric)[1]))
    same_sign = [cause for cause in causes if get_cause_amount(cause, metric)[1] * step.change > 0]
    del same_sign[1:]
    causes = [*same_sign, *(cause for cause in causes if cause not in same_sign)]
    return replace(
        step,
        causes=causes[:_MAX_CAUSES],
        settings=diff.settings,
        added_files=diff.added_files,
        removed_files=diff.removed_files,
    )


def find_steady_growth(
    steps: Sequence[Step], template_sizes: Sequence[dict[str, int]]
) -> list[SteadyGrowth]:
    """Return the steadily growing templates, largest first.

    Ignore large steps caused by settings.
    """
    is_counted = [
        not (step.is_large and step.causes and step.causes[0].id in _SETTING_CAUSES)
        for step in steps
    ]
    templates = [*template_sizes[-1]]
    if sum(is_counted) * _MAX_STEP_FRACTION < 1 or not templates:
        return []
    table = to_ints(
        [[sizes.get(template, 0) for template in templates] for sizes in template_sizes]
    )
    changes = np.diff(table, axis=0)[is_counted]
    growth = changes.sum(axis=0)
    is_gradual = np.abs(changes).max(axis=0) <= _MAX_STEP_FRACTION * growth
    steady = []
    is_notable = growth > np.maximum(
        _MIN_TEMPLATE_GROWTH * table[-1], _MIN_TOTAL_GROWTH * table[-1].sum()
    )
    for index in find_true_indices(is_gradual & is_notable).tolist():
        cumulative_growth = np.append(0, changes[:, index].cumsum())
        if (
            np.corrcoef(cumulative_growth, np.arange(len(cumulative_growth)))[0, 1]
            >= _MIN_CORRELATION
        ):
            increase_count, last_size = int((changes[:, index] > 0).sum()), int(table[-1, index])
            steady.append(
                SteadyGrowth(
                    templates[index], int(growth[index]), last_size, increase_count, len(changes)
                )
            )
    steady.sort(key=lambda entry: -entry.growth)
    return steady[:_MAX_STEADY_TEMPLATES]
