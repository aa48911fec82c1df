"""The `history` command: the growth of a series of builds, its causes, and limit forecasts."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from copy import replace
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar, NamedTuple, Unpack

from cubinsize.budget.parser import resolve_budget
from cubinsize.budget.quantities import parse_size_limit
from cubinsize.budget.schema import Budget
from cubinsize.commands.diff.command import Diff, diff
from cubinsize.commands.history.builds import (
    BuildOrder,
    HistoryInput,
    assign_labels,
    determine_order,
    iter_builds,
)
from cubinsize.commands.history.forecast import (
    BudgetSizeLimits,
    Cap,
    Forecast,
    LimitProjection,
    add_limited_values,
    compute_projections,
)
from cubinsize.commands.history.points import (
    Point,
    SizeLayers,
    compute_layers,
    make_point,
    select_primary_metric,
)
from cubinsize.commands.history.steps import (
    SteadyGrowth,
    Step,
    add_step_causes,
    compute_steps,
    find_steady_growth,
)
from cubinsize.measuring.measure import Inputs, MeasureOptions, flatten_inputs
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.group import validate_sort_options
from cubinsize.query.select import Patterns, require_selection, select_rows


@dataclass(frozen=True, eq=False)
class History:
    view: ClassVar = "history"

    metric: str  # package_bytes, else file_bytes; with a filter, bytes
    order: BuildOrder
    has_member_dates: bool  # some dates are those of a package's newest member
    points: list[Point]
    steps: list[Step]  # from each point to the next
    steady: list[SteadyGrowth]
    caps: list[LimitProjection]  # most urgent first
    top: int | None  # the number of builds to show
    layers: list[SizeLayers | None] = field(repr=False)  # per point, in `metric`, where known

    @property
    def is_filtered(self) -> bool:
        return self.metric == "bytes"

    @property
    def forecast(self) -> Forecast | None:
        """The forecast for the limit that will be reached first."""
        return next((projection.forecast for projection in self.caps if projection.forecast), None)


class _BuildSummary(NamedTuple):
    build: HistoryInput
    point: Point
    layers: dict[str, SizeLayers]
    size_limits: list[Cap]
    row_count: int


def history(
    *builds: Inputs,
    cap: int | str | None = None,
    budget: Budget | str | os.PathLike[str] | None = None,
    match: Patterns = (),
    arch: Patterns = (),
    top: int | None = None,
    **options: Unpack[MeasureOptions],
) -> History:
    """Analyze a series of builds. Each path, snapshot or glob match is one build."""
    validate_sort_options("bytes", top)
    limit = None if cap is None else parse_size_limit(cap, "--cap")
    is_filtered = bool(match or arch)
    budget = resolve_budget(budget)
    budget_limits = BudgetSizeLimits(budget, is_filtered=is_filtered)

    def summarize_build(build: HistoryInput, snapshot: Snapshot) -> _BuildSummary:
        selected = select_rows(snapshot, match, arch) if is_filtered else None
        values = budget_limits.compute_values(snapshot)
        point = add_limited_values(replace(make_point(snapshot, selected), date=build.date), values)
        return _BuildSummary(
            build, point, compute_layers(snapshot, selected), [*values], len(snapshot.rows)
        )

    with ExitStack() as temporary_files:
        summaries = [
            summarize_build(*pair)
            for pair in iter_builds(flatten_inputs(builds), temporary_files, **options)
        ]
        order, indices = determine_order([summary.build for summary in summaries])
        series = [summaries[index] for index in indices]
        labels = assign_labels([summary.build for summary in series])
        points = [
            replace(summary.point, label=label)
            for summary, label in zip(series, labels, strict=True)
        ]
        if is_filtered and not any(point.bytes for point in points):
            require_selection([series[-1].build.load_snapshot()], match, arch)
        metric = "bytes" if is_filtered else select_primary_metric(points)
        sizes = [summary.layers["bytes"].templates for summary in series]
        steps = _diff_steps(compute_steps(points, metric, sizes), metric, series, match, arch)

    size_limits = [] if limit is None else [Cap("option", metric, limit)]
    if is_filtered:
        is_lower_bound = bool(points[-1].largest and points[-1].largest.indirect_calls)
        size_limits += [
            Cap("ceiling", "reachable_instructions", budget.ceiling, has_lower_bound=is_lower_bound)
        ]
    return History(
        metric=metric,
        order=order,
        has_member_dates=any(
            summary.build.date and not summary.build.has_explicit_date for summary in series
        ),
        points=points,
        steps=steps,
        steady=find_steady_growth(steps, sizes),
        caps=compute_projections(points, [*size_limits, *series[-1].size_limits]),
        top=top,
        layers=[summary.layers.get(metric) for summary in series],
    )


def _diff_steps(
    steps: list[Step], metric: str, series: Sequence[_BuildSummary], match: Patterns, arch: Patterns
) -> list[Step]:
    load_snapshot = lru_cache(1)(lambda index: series[index].build.load_snapshot())

    def diff_step(index: int) -> Diff | None:
        # The filter selects nothing in either build.
        if not (series[index].point.bytes or series[index + 1].point.bytes):
            return None
        return diff(load_snapshot(index), load_snapshot(index + 1), match=match, arch=arch)

    return add_step_causes(steps, metric, [summary.row_count for summary in series], diff_step)
