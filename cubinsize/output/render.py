"""The registry of views, and the renderer for each format."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

lazy import msgspec

from cubinsize.constants import FORMATS, Format
from cubinsize.errors import UsageError
from cubinsize.text import TEXT_ESCAPE, escape_log_commands
lazy from cubinsize.output.csv import render_csv
lazy from cubinsize.output.document import Document
lazy from cubinsize.output.html.history import render_history_page
lazy from cubinsize.output.html.treemap_page import render_treemap_page
lazy from cubinsize.output.json import encode_json, render_json
lazy from cubinsize.output.junit import render_junit
lazy from cubinsize.output.markdown import render_markdown
lazy from cubinsize.output.terminal import render_terminal
lazy from cubinsize.output.views import check, diff, explain, gpus, history, report, review, whatif


class _View(NamedTuple):
    build_document: Callable[[Any], Document]
    build_json: Callable[[Any], Mapping[str, object]]
    build_csv: Callable[[Any], tuple[Sequence[str], Iterable[Sequence[object]]]] | None = None


# By the `view` attribute of a result's class. The lambdas defer the imports.
_VIEWS: dict[str, Callable[[], _View]] = {
    "check": lambda: _View(check.build_document, check.build_json),
    "diff": lambda: _View(diff.build_document, diff.build_json, diff.build_csv),
    "explain": lambda: _View(explain.build_document, explain.build_json),
    "gpus": lambda: _View(gpus.build_document, gpus.build_json, gpus.build_csv),
    "history": lambda: _View(history.build_document, history.build_json, history.build_csv),
    "report": lambda: _View(report.build_document, report.build_json, report.build_csv),
    "review": lambda: _View(review.build_document, lambda result: check.build_json(result.check)),
    "whatif": lambda: _View(whatif.build_document, whatif.build_json, whatif.build_csv),
}
_ESCAPES = {"json": r"\u{:04x}", "html": "&#{};", "junit": "&#{};"}
_UNLIMITED_WIDTH = 1 << 30


def render(
    result: object,
    format: Format | Literal["junit"] = "table",
    *,
    width: int | None = 100,
    color: bool = False,
) -> str:
    """Return what the command line prints for `result`.

    With `width=None` no name is shortened. `color` adds ANSI colors to the table format.
    """
    if format not in (formats := (*FORMATS, "junit")):
        raise UsageError(f"unknown format {format!r}; the formats are {', '.join(formats)}")
    text = _render_unescaped(result, format, width or _UNLIMITED_WIDTH, color)
    return escape_log_commands(text, _ESCAPES.get(format, TEXT_ESCAPE))


def _render_unescaped(result: Any, format: str, width: int, color: bool) -> str:
    if (view := _get_view(result)) is None:
        raise UsageError("render takes the result of report(), diff() or another command")
    match format:
        case "table":
            return render_terminal(view.build_document(result), width, color=color)
        case "markdown":
            return render_markdown(view.build_document(result), width * 7 // 10)
        case "json":
            return render_json(view.build_json(result))
        case "csv" if view.build_csv:
            return render_csv(*view.build_csv(result))
        case "html" if result.view == "history":
            return render_history_page(result)
        case "html":
            return render_treemap_page(result)
        case "junit":
            return render_junit(result)
    raise UsageError(f"this command has no {format} output")


def as_dict(record: object) -> dict[str, Any]:
    """Convert a result, or any record in one, to plain values with the keys of the JSON output."""
    if view := _get_view(record):
        record = view.build_json(record)
    elif hasattr(record, "flatten"):  # its JSON differs from its fields
        record = record.flatten()
    plain = msgspec.json.decode(encode_json(record))
    if not isinstance(plain, dict):
        raise UsageError("as_dict takes one result or record, such as one of a report's rows")
    return plain


def _get_view(result: object) -> _View | None:
    name = getattr(result, "view", "")
    return _VIEWS[name]() if isinstance(name, str) and name else None
