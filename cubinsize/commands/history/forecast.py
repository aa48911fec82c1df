"""The size limits of a series of builds, and the forecast of when each is reached."""

import datetime
import math
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from typing import Literal

from cubinsize.budget.precedence import resolve_rules
from cubinsize.budget.schema import Budget, Limit, Rule
from cubinsize.budget.selectors import SubjectSelector
from cubinsize.budget.subjects import BudgetContext
from cubinsize.commands.history.points import Point
from cubinsize.commands.history.regression import fit_trend
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot

HORIZON_YEARS = 10
_DAYS_PER_MONTH = 365.25 / 12

ProjectionStatus = Literal["over", "forecast", "distant", "no-trend", "too-few-points", "unknown"]


@dataclass(frozen=True)
class Cap:
    source: Literal["option", "budget", "ceiling"]
    metric: str
    limit: int
    subject: str | None = None  # the selectors of a rule that covers part of the build
    is_fixed: bool = True
    has_lower_bound: bool = False  # the value in the last build is a lower bound

    def get_value(self, point: Point) -> int | None:
        if self.subject:
            return point.capped.get(self.subject)
        if self.source == "ceiling":
            return point.largest.reachable_instructions if point.largest else None
        value: int | None = getattr(point, self.metric)
        return value


@dataclass(frozen=True)
class Forecast:
    earliest: datetime.date
    latest: datetime.date


@dataclass(frozen=True)
class LimitProjection:
    cap: Cap
    status: ProjectionStatus
    value: int | None  # in the last build
    forecast: Forecast | None = None
    over_since: str | None = None  # a build's label
    days: int = 0  # the number of days with a build
    per_month: int | None = None  # the estimated trend
    trend_since: datetime.date | None = None
    steps_left_out: int = 0


class BudgetSizeLimits:
    """The `fixed` maximums of a budget or, if it has none, its limits on totals."""

    def __init__(self, budget: Budget, *, is_filtered: bool = False) -> None:
        rules = [
            replace(rule, limits=limits)
            for rule in budget.metric_rules
            if (
                limits := tuple(
                    limit for limit in rule.limits if not limit.is_growth and limit.sign > 0
                )
            )
        ]
        # Other rules cannot override these, and would be matched against every build.
        rules = [rule for rule in rules if rule.fixed] or [
            rule for rule in rules if rule.kind == "total"
        ]
        self._budget = replace(budget, rules=tuple(rules))
        self._is_filtered = is_filtered

    def compute_values(self, snapshot: Snapshot) -> dict[Cap, int | None]:
        """Return the largest value under each limit that applies to a subject of `snapshot`."""
        context, values = BudgetContext(snapshot, self._budget), dict[Cap, int | None]()
        for resolved in reversed(resolve_rules(context, SubjectSelector(context, None))):
            for rule, limit, subjects, indices, _ in resolved.limits:
                if len(indices):
                    known, is_lower_bound = subjects.get_values(limit.metric)
                    size_limit = self._create_size_limit(
                        rule, limit, bool(is_lower_bound[indices].any())
                    )
                    values[size_limit] = (
                        None if (largest := int(known[indices].max())) == NONE else largest
                    )
        return values

    def _create_size_limit(self, rule: Rule, limit: Limit, has_lower_bound: bool) -> Cap:
        selectors = {"name": rule.name, "match": rule.match, "arch": rule.arch, "file": rule.file}
        parts = [f"{key} = {', '.join(texts)}" for key, texts in selectors.items() if texts]
        is_in_point = rule.kind == "total" and not parts and not self._is_filtered
        subject = None if is_in_point else "; ".join([f"{rule.kind} {limit.metric}", *parts])
        return Cap("budget", limit.metric, int(limit.amount), subject, rule.fixed, has_lower_bound)


def add_limited_values(point: Point, values: dict[Cap, int | None]) -> Point:
    known = {
        size_limit.subject: value
        for size_limit, value in values.items()
        if size_limit.subject and value is not None
    }
    return replace(point, capped=known)


def compute_projections(
    points: Sequence[Point], size_limits: Sequence[Cap]
) -> list[LimitProjection]:
    """Return the projection for each of `size_limits`, most urgent first."""

    def get_sort_key(projection: LimitProjection) -> tuple[bool, datetime.date, float]:
        earliest = projection.forecast.earliest if projection.forecast else datetime.date.max
        return (
            projection.status != "over",
            earliest,
            -(projection.value or 0) / max(projection.cap.limit, 1),
        )

    return sorted(
        (_compute_projection(points, size_limit) for size_limit in size_limits), key=get_sort_key
    )


def _compute_projection(points: Sequence[Point], size_limit: Cap) -> LimitProjection:
    value, last_date = size_limit.get_value(points[-1]), points[-1].date
    if value is None:
        return LimitProjection(size_limit, "unknown", None)
    if value > size_limit.limit:
        passing_indices = [
            index
            for index, point in enumerate(points)
            if (size_limit.get_value(point) or 0) <= size_limit.limit
        ]
        return LimitProjection(
            size_limit, "over", value, over_since=points[max(passing_indices, default=-1) + 1].label
        )
    values_by_day = _get_values_by_day(points, size_limit)
    if last_date is None or (regression := fit_trend(values_by_day)) is None:
        return LimitProjection(size_limit, "too-few-points", value, days=len(values_by_day))
    projection = LimitProjection(
        size_limit,
        "no-trend",
        value,
        days=len(values_by_day),
        per_month=round(regression.rate * _DAYS_PER_MONTH),
        trend_since=datetime.date.fromordinal(regression.first_day),
        steps_left_out=regression.step_count,
    )
    if not regression.is_rising:
        return projection
    min_days, max_days = regression.compute_days_to_grow(size_limit.limit - value)
    if min_days > HORIZON_YEARS * 365.25:
        return replace(projection, status="distant")
    dates = (_add_days(last_date, days) for days in (math.floor(min_days), math.ceil(max_days)))
    return replace(projection, status="forecast", forecast=Forecast(*dates))


def _get_values_by_day(points: Sequence[Point], size_limit: Cap) -> dict[int, int]:
    """Return each day's last value.

    Skip a build that is dated after its successor, like a backport.
    """
    values: dict[int, int] = {}
    earliest = datetime.date.max
    for point in reversed(points):
        if (
            point.date
            and point.date < earliest
            and (value := size_limit.get_value(point)) is not None
        ):
            values[point.date.toordinal()] = value
            earliest = point.date
    return values


def _add_days(date: datetime.date, days: int) -> datetime.date:
    return datetime.date.fromordinal(min(date.toordinal() + days, datetime.date.max.toordinal()))
