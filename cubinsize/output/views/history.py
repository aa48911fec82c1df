"""The `history` command's output. Its page and the Action's trend reuse these blocks."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields
from itertools import pairwise

from cubinsize.commands.diff.results import Cause
from cubinsize.commands.history.command import History
from cubinsize.commands.history.forecast import HORIZON_YEARS, Cap, LimitProjection
from cubinsize.commands.history.points import Point
from cubinsize.commands.history.regression import MIN_DAYS
from cubinsize.commands.history.steps import Step, get_cause_amount, sort_by_magnitude
from cubinsize.constants import CEILING_WARNING_RATIO
from cubinsize.file_names import get_base_name
from cubinsize.model.metrics import METRICS, Qualifier
from cubinsize.output.document import Block, Bullets, Cell, Column, Document, Paragraph, Table
from cubinsize.output.views.cells import NO_VALUE, TITLES, format_metric
from cubinsize.query.totals import Totals
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    Text,
    format_count,
    format_names,
    format_percentage,
    format_size,
    get_items_if,
    get_text_if,
    join_text,
)

_BUILD_ROWS = 20
_STEADY_ROWS = 5
_LIMIT_ROWS = 3
_BAR_CELLS = 16
_EIGHTHS = " ▏▎▍▌▋▊▉"
_SUBJECTS = {
    "package_bytes": "The package",
    "file_bytes": "The size on disk",
    "bytes": "The selection's uncompressed size",
}
_ORDERS = {"date": "Sorted by date.", "version": "Sorted by version.", "given": "In input order."}


def build_document(history: History) -> Document:
    marked = {
        index + end for index, step in enumerate(history.steps) if step.is_large for end in (0, 1)
    }
    rows = _BUILD_ROWS if history.top is None else history.top or len(history.points)
    return [
        Paragraph(format_verdict(history), is_verdict=True),
        *build_forecasts(history.caps),
        build_points_table(history.points, history.metric, rows, marked),
        *_build_large_steps(history),
        *build_steady_growth_table(history),
        Paragraph(format_method_note(history)),
    ]


def build_json(history: History) -> dict[str, object]:
    keys = ("metric", "order", "has_member_dates", "points", "steps", "steady", "forecast", "caps")
    return {name: getattr(history, name) for name in keys}


def build_csv(history: History) -> tuple[list[str], list[list[object]]]:
    """Return (header, rows): one row per build, with the step that led to it."""
    point_fields = ["label", "date", "commit", *(field.name for field in fields(Totals))]

    def build_row(point: Point, step: Step | None) -> list[object]:
        cause = step.causes[0] if step and step.causes else None
        return [
            *(getattr(point, name) for name in point_fields),
            point.largest and point.largest.reachable_instructions,
            *((step.change, step.is_large) if step else (None, None)),
            *((cause.id, str(cause.message)) if cause else (None, None)),
        ]

    header = [
        *point_fields,
        "reachable_instructions",
        "change",
        "is_large",
        "cause",
        "cause_message",
    ]
    return header, [*map(build_row, history.points, [None, *history.steps], strict=False)]


def format_verdict(history: History) -> Sentence:
    growth = format_period(history.points, history.metric)
    first, last = history.points[0].instructions, history.points[-1].instructions
    if history.is_filtered and history.steps and first is not None and last is not None:
        return Sentence(t"{growth} Instructions: {first:,} -> {last:,}.")
    return growth


def format_period(points: Sequence[Point], metric: str) -> Sentence:
    subject = _SUBJECTS[metric]
    first, last = points[0], points[-1]
    old, new = getattr(first, metric), getattr(last, metric)
    if len(points) == 1:
        return Sentence(
            t"{subject} is {format_size(new)} in {format_build_name(last)}, the only build."
        )
    change = f"is unchanged at {format_size(new)}"
    if new != old:
        part = get_text_if(old, f" ({format_percentage(abs(new - old), old)})")
        verb = "grew" if new > old else "shrank"
        change = f"{verb} by {format_size(abs(new - old))}{part} to {format_size(new)}"
    count = f" over {len(points):,} builds, from "
    return Sentence(
        t"{subject} {change}{count}{format_build_name(first)} to {format_build_name(last)}."
    )


def format_build_name(point: Point) -> Sentence:
    shows_date = point.date and str(point.date) not in point.label
    return Sentence(t"{Name(point.label)}{get_text_if(shows_date, f' ({point.date})')}")


def build_forecasts(projections: Sequence[LimitProjection]) -> list[Paragraph]:
    relevant = [*filter(_is_relevant, projections)]
    return [Paragraph(format_limit_status(projection)) for projection in relevant[:_LIMIT_ROWS]]


def _is_relevant(projection: LimitProjection) -> bool:
    """Return False for the ceiling if no kernel is near it or is forecast to reach it."""
    is_near = (projection.value or 0) >= CEILING_WARNING_RATIO * projection.cap.limit
    return projection.cap.source != "ceiling" or is_near or projection.forecast is not None


def format_limit_status(projection: LimitProjection) -> Sentence:
    limit = projection.cap
    name = _format_limit_name(limit)
    if projection.value is None:
        return Sentence(t"{name}: not measured in the last build.")
    distance = _format_amount(limit, abs(limit.limit - projection.value))
    if limit.has_lower_bound:
        distance = ("at least " if projection.status == "over" else "at most ") + distance
    if projection.over_since is not None:
        return Sentence(t"{name}: exceeded by {distance}, since {Name(projection.over_since)}.")
    return Sentence(t"{name}: {distance} of headroom. {_format_forecast(projection)}")


def _format_forecast(projection: LimitProjection) -> Text:
    if projection.per_month is None:
        if not projection.days:
            return t"For a forecast, date the builds with {CodeSpan('snapshot --date')}."
        if projection.days >= MIN_DAYS:
            return "No forecast: the last build has no date."
        return f"No forecast: it needs {MIN_DAYS} build dates, and has {projection.days}."
    steps = format_count(projection.steps_left_out, "one-time step")
    basis = f"since {projection.trend_since}"
    basis += get_text_if(projection.steps_left_out, f", without {steps}")
    if projection.status == "no-trend":
        return f"No upward trend {basis}."
    when = f"Not reached within {HORIZON_YEARS} years"
    if forecast := projection.forecast:
        when = f"Reached between {forecast.earliest} and {forecast.latest}"
        if forecast.earliest == forecast.latest:
            when = f"Reached on {forecast.latest}"
    return f"{when} at +{_format_amount(projection.cap, projection.per_month)}/month ({basis})."


def _format_limit_name(limit: Cap) -> Sentence:
    amount = _format_amount(limit, limit.limit)
    if limit.source == "ceiling":
        return Sentence(f"Ceiling of {amount}")
    if limit.source == "option":
        return Sentence(f"Limit of {amount}")
    kind = "Hard limit" if limit.is_fixed else "Limit"
    if limit.subject:
        return Sentence(t"{kind} of {amount} on {Name(limit.subject)}")
    metric = METRICS[limit.metric]
    return Sentence(
        f"{kind} of {amount}" + get_text_if(metric.unit != "count", f" ({metric.noun})")
    )


def _format_amount(limit: Cap, amount: int) -> str:
    metric = METRICS[limit.metric]
    noun = "instructions" if limit.source == "ceiling" else metric.noun
    return f"{amount:,} {noun}" if metric.unit == "count" else format_size(amount)


def _build_large_steps(history: History) -> Iterator[Block]:
    steps = [
        history.steps[index] for index in sort_by_magnitude([step.change for step in history.steps])
    ]
    large = [step for step in steps if step.is_large]
    if large:
        small_changes = [step.change for step in steps if not step.is_large]
        others = (
            f"{format_size(sum(small_changes), signed=True)} in "
            f"{format_count(len(small_changes), 'other step')}."
        )
        items = [_format_step(step, history.metric) for step in large]
        yield Bullets([*items, *get_items_if(small_changes, Sentence(others))], "Large steps")
    elif steps and steps[0].change:
        yield Bullets([_format_step(steps[0], history.metric)], "Largest step")


def format_step_name(step: Step) -> Sentence:
    change = f"{format_size(step.change, signed=True)} from "
    return Sentence(
        t"{change}{Name(step.old)} to {Name(step.new)}{get_text_if(step.date, f' ({step.date})')}"
    )


def _format_step(step: Step, metric: str) -> Sentence:
    if not step.causes:
        return Sentence(t"{format_step_name(step)}.")
    cause = step.causes[0]
    amount = format_cause_amount(cause, metric)
    return Sentence(t"{format_step_name(step)}. Main cause ({amount}): {cause.message}.")


def format_changed_files(step: Step) -> list[Sentence]:
    changed = {"New": step.added_files, "Removed": step.removed_files}
    return [
        Sentence(t"{status} files: {format_names(map(get_base_name, files), 2)}.")
        for status, files in changed.items()
        if files
    ]


def format_cause_amount(cause: Cause, metric: str) -> str:
    known, amount = get_cause_amount(cause, metric)
    prefix = get_text_if(known != "bytes" and getattr(cause, f"{known}_is_estimate"), "~")
    return prefix + format_size(amount, signed=True) + get_text_if(known != metric, " on disk")


def build_steady_growth_table(history: History) -> Iterator[Table]:
    if history.steady:
        columns = [Column("Template", is_number=False), *map(Column, ("Growth", "Now", "Grew in"))]
        rows = [
            [
                Name(growth.template),
                format_size(growth.growth, signed=True),
                format_size(growth.bytes),
                f"{growth.rises:,} of {growth.steps:,} steps",
            ]
            for growth in history.steady[:_STEADY_ROWS]
        ]
        yield Table(columns, rows, title="Steady growth, uncompressed")


def build_points_table(
    points: Sequence[Point], metric: str, max_rows: int, marked: Collection[int] = ()
) -> Table:
    """Build the table of builds. A long series shows its ends, `marked`, and a uniform sample."""
    visible = [points[index] for index in _sample_indices(len(points), max_rows, marked)]
    values = [getattr(point, metric) for point in visible]
    changes = [format_size(new - old, signed=True) for old, new in pairwise(values)]
    cells: dict[Column, Sequence[Cell]] = {
        Column("Build", is_number=False): [Name(point.label) for point in visible]
    }
    if any(point.date for point in visible):
        cells[Column("Date")] = [str(point.date or NO_VALUE) for point in visible]
    cells[Column(TITLES[metric])] = [*map(format_size, values)]
    cells[Column("Change")] = ["", *changes]
    cells[Column("", is_number=False)] = [_format_bar(value, max(values)) for value in values]
    if metric == "bytes":
        cells[Column(TITLES["reachable_instructions"])] = [*map(_format_largest_kernel, visible)]
    for name in ("instructions", "kernels"):
        amounts = [format_metric(name, getattr(point, name)) for point in visible]
        cells[Column(TITLES[name], is_optional=True)] = amounts
    title = get_text_if(
        len(visible) < len(points),
        f"{len(visible):,} of {len(points):,} builds; each change is relative to the row above",
    )
    return Table([*cells], [*zip(*cells.values(), strict=True)], title=title)


def _sample_indices(count: int, max_rows: int, marked: Collection[int]) -> list[int]:
    if count <= max_rows:
        return list(range(count))
    selected = [*dict.fromkeys([count - 1, 0, *sorted(marked)])][:max_rows]
    others = sorted(set(range(count)) - set(selected))
    remaining_rows = max_rows - len(selected)
    return sorted(
        [
            *selected,
            *(others[len(others) * (n + 1) // (remaining_rows + 1)] for n in range(remaining_rows)),
        ]
    )


def _format_bar(value: int, largest: int) -> str:
    full_cells, eighths = divmod(round(8 * _BAR_CELLS * value / max(largest, 1)), 8)
    return ("█" * full_cells + _EIGHTHS[eighths]).rstrip()


def _format_largest_kernel(point: Point) -> str:
    if point.largest is None:
        return NO_VALUE
    mark: Qualifier | None = "lower-bound" if point.largest.indirect_calls else None
    return format_metric("reachable_instructions", point.largest.reachable_instructions, mark)


def format_method_note(history: History) -> Sentence:
    notes: list[Text] = [_ORDERS[history.order]]
    if history.has_member_dates:
        notes.append("A package's date is that of its newest member.")
    if (hidden_count := sum(map(_is_relevant, history.caps)) - _LIMIT_ROWS) > 0:
        notes.append(t"{CodeSpan('--format json')} has {format_count(hidden_count, 'more limit')}.")
    if not history.caps:
        notes.append(
            t"For a forecast, add {CodeSpan('--cap SIZE')} or {CodeSpan('--budget FILE')}."
        )
    return join_text(notes, " ")
