"""The page of a history: its chart, the causes of each step, and its tables."""

from collections.abc import Iterable
from html import escape

from cubinsize.commands.diff.results import Cause
from cubinsize.commands.history.command import History
from cubinsize.commands.history.steps import Step, get_cause_amount, sort_by_magnitude
from cubinsize.output.document import Table
from cubinsize.output.html import markup
from cubinsize.output.html.history_chart import render_chart
from cubinsize.output.html.shell import PageHeader, render_page
from cubinsize.output.views import history as view
from cubinsize.output.views.cells import TITLES
from cubinsize.text import Name, Sentence, format_size, get_text_if

_ASSETS = ("history.css", "history.js")
_STACKS = (
    '<div class="toolbar"><div class="choice" role="group" aria-label="Stack by">'
    '<button value="archs">Architecture</button><button value="templates">Template</button></div>'
    '<p class="quiet">Click a build for its causes; the arrow keys move on. {}</p></div>'
)


def render_history_page(history: History) -> str:
    points, steps = history.points, history.steps
    estimates = get_text_if(not history.is_filtered, "Parts of compressed data are estimates.")
    cards = [
        _render_first_card(history),
        *map(_render_step_card, steps, [history.metric] * len(steps), strict=True),
    ]
    tables = [
        *view.build_steady_growth_table(history),
        view.build_points_table(points, history.metric, len(points)),
    ]
    body = (
        f'<main><section class="card" id="plot">{_STACKS.format(estimates)}'
        f"{render_chart(history)}</section>"
        f'<aside>{_render_forecasts(history)}{_render_large_steps(history)}<div aria-live="polite">'
        + "".join(f'<div class="step" hidden>{card}</div>' for card in cards)
        + f'</div></aside><div id="tables">{"".join(map(_render_table, tables))}'
        + f'<p class="quiet">{markup.render_sentence(view.format_method_note(history))}</p>'
        + "</div></main>\n"
    )
    order = sort_by_magnitude([step.change for step in steps])
    return render_page(
        _build_header(history), body, _ASSETS, {"first_shown": order[0] + 1 if order else 0}
    )


def _build_header(history: History) -> PageHeader:
    first, last = history.points[0], history.points[-1]
    current = getattr(last, history.metric)
    growth = current - getattr(first, history.metric)
    metrics = [
        markup.render_metric(TITLES[history.metric], format_size(current)),
        markup.render_metric(
            "Change", format_size(growth, signed=True), markup.get_direction_class(growth)
        ),
        markup.render_metric("Builds", f"{len(history.points):,}"),
    ]
    subject = f"{first.label} to {last.label}" if history.steps else last.label
    return PageHeader(
        "history", subject, markup.render_sentence(view.format_verdict(history)), metrics
    )


def _render_paragraphs(sentences: Iterable[Sentence]) -> str:
    return "".join(f"<p>{markup.render_sentence(sentence)}</p>" for sentence in sentences)


def _render_forecasts(history: History) -> str:
    return markup.render_section(
        "Forecast", _render_paragraphs(map(view.format_limit_status, history.caps))
    )


def _render_large_steps(history: History) -> str:
    steps = history.steps
    buttons = (
        f'<button data-build="{index + 1}">'
        f"{markup.render_sentence(view.format_step_name(steps[index]))}</button>"
        for index in sort_by_magnitude([step.change for step in steps])
        if steps[index].is_large
    )
    return markup.render_section("Large steps", markup.render_bullets(buttons))


def _render_first_card(history: History) -> str:
    name = markup.render_sentence(view.format_build_name(history.points[0]))
    return markup.render_section(name, "<p>The first build.</p>")


def _render_step_card(step: Step, metric: str) -> str:
    causes = "".join(_render_cause(cause, metric) for cause in step.causes or ())
    if step.causes is None:
        causes = "<p>In a long series only the larger steps are compared. Run diff on this one.</p>"
    notes = [
        *view.format_changed_files(step),
        *(Sentence(setting.message) for setting in step.settings),
    ]
    changes = (
        markup.render_sentence(Sentence(t"{format_size(growth, signed=True)} {Name(template)}"))
        for template, growth in step.templates.items()
    )
    lists = {
        "Files and build settings": markup.render_bullets(map(markup.render_sentence, notes)),
        "Templates that moved most, uncompressed": markup.render_bullets(changes),
    }
    details = "".join(f"<h3>{title}</h3>{items}" for title, items in lists.items() if items)
    return markup.render_section(
        markup.render_sentence(view.format_step_name(step)),
        causes + details or "<p>Nothing changed.</p>",
    )


def _render_cause(cause: Cause, metric: str) -> str:
    style = markup.get_direction_class(get_cause_amount(cause, metric)[1])
    return (
        f'<div class="cause"><p><b class="{style}">{view.format_cause_amount(cause, metric)}:</b> '
        f"{markup.render_sentence(cause.message)}</p>"
        f"{markup.render_bullets(map(markup.render_sentence, cause.details))}</div>"
    )


def _render_table(table: Table) -> str:
    """Render `table` without its untitled column of bars, which the chart replaces."""
    visible = [index for index, column in enumerate(table.columns) if column.title]
    return markup.render_section(
        escape(table.title or "Builds"), markup.render_table_columns(table, visible)
    )
