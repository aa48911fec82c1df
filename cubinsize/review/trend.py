"""The bounded series of builds that each push passes to the next, and its limit forecasts."""

import datetime
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass, fields
from itertools import islice
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from cubinsize.budget.schema import Budget
from cubinsize.commands.history.forecast import (
    BudgetSizeLimits,
    LimitProjection,
    add_limited_values,
    compute_projections,
)
from cubinsize.commands.history.points import Point, make_point
from cubinsize.errors import FormatError, wrap_parser_errors
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.totals import Totals

MAX_POINTS = 100
_MAX_SERIES_BYTES = 4 << 20  # more than the limits below allow
WARNING_HORIZON = datetime.timedelta(91)

_RETAINED_NEWEST_POINTS = 10
_MAX_LIMITS, _MAX_SUBJECT_LENGTH = 30, 200
_TOTAL_METRICS = [field.name for field in fields(Totals)]

_Amount = Annotated[int, Meta(ge=0, le=1 << 48)]


class _SerializedPoint(msgspec.Struct):
    """A point as stored in an artifact. The commit hash is the only text that is displayed."""

    commit: Annotated[str, Meta(pattern=r"\A[0-9a-f]{40,64}\Z")]
    date: datetime.date
    totals: dict[str, _Amount]  # only the known totals
    capped: Annotated[
        dict[Annotated[str, Meta(max_length=_MAX_SUBJECT_LENGTH)], _Amount],
        Meta(max_length=_MAX_LIMITS),
    ]


@dataclass(frozen=True)
class BuildTrend:
    points: list[Point]  # the last is this build
    projections: list[LimitProjection]

    @property
    def imminent_limit(self) -> LimitProjection | None:
        """The first limit that may be reached soon. An exceeded limit is already a violation."""
        first = next((projection for projection in self.projections if projection.forecast), None)
        last_date = self.points[-1].date
        is_soon = (
            first
            and first.forecast
            and last_date
            and first.forecast.earliest < last_date + WARNING_HORIZON
        )
        return first if is_soon else None


def compute_trend(
    earlier_points: Sequence[Point], snapshot: Snapshot, commit: str, budget: Budget
) -> BuildTrend:
    values = dict(islice(BudgetSizeLimits(budget).compute_values(snapshot).items(), _MAX_LIMITS))
    point = replace(make_point(snapshot), label=commit[:7], date=get_current_date(), commit=commit)
    points = reduce_points(
        [
            *(earlier for earlier in earlier_points if earlier.commit != commit),
            add_limited_values(point, values),
        ]
    )
    return BuildTrend(points, compute_projections(points, [*values]))


def get_current_date() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()


def reduce_points(points: list[Point]) -> list[Point]:
    """Drop the points that leave the smallest interval for their age, but not the first or
    newest.
    """
    days = [point.date.toordinal() if point.date else 0 for point in points]

    def compute_removal_cost(index: int) -> tuple[bool, float]:
        is_last_of_day = days[index] != days[index + 1]  # a forecast uses only these
        return is_last_of_day, (days[index + 1] - days[index - 1]) / (
            abs(days[-1] - days[index]) + 30
        )

    points = [*points]
    while len(points) > MAX_POINTS:
        cheapest = min(range(1, len(points) - _RETAINED_NEWEST_POINTS), key=compute_removal_cost)
        del points[cheapest], days[cheapest]
    return points


def encode_series(points: Sequence[Point]) -> bytes:
    return msgspec.json.encode(
        [
            _SerializedPoint(
                point.commit or "",
                point.date or get_current_date(),
                {
                    name: value
                    for name in _TOTAL_METRICS
                    if (value := getattr(point, name)) is not None
                },
                {
                    key: value
                    for key, value in point.capped.items()
                    if len(key) <= _MAX_SUBJECT_LENGTH
                },
            )
            for point in points
        ]
    )


def decode_series(data: bytes) -> tuple[Point, ...]:
    if len(data) > _MAX_SERIES_BYTES:
        raise FormatError(f"the series is larger than {_MAX_SERIES_BYTES >> 20} MiB")
    with wrap_parser_errors("series"):
        serialized_points = msgspec.json.decode(
            data, type=Annotated[list[_SerializedPoint], Meta(max_length=MAX_POINTS)]
        )
    if not all("file_bytes" in point.totals for point in serialized_points):
        raise FormatError("damaged series (a build has no size)")
    return tuple(map(_deserialize_point, serialized_points))


def _deserialize_point(serialized: _SerializedPoint) -> Point:
    totals: dict[str, Any] = {name: serialized.totals.get(name) for name in _TOTAL_METRICS}
    return Point(
        **totals,
        label=serialized.commit[:7],
        date=serialized.date,
        commit=serialized.commit,
        capped=serialized.capped,
    )
