"""HTML fragments. A `str` argument is markup, except in `render_code`, which takes text."""

from collections.abc import Iterable, Sequence
from html import escape

from cubinsize.output.document import Table
from cubinsize.output.layout import SPACE_BEFORE_UNIT, render_column, render_text
from cubinsize.text import Text

NAME_WIDTH = 48


def _escape_text(text: str) -> str:
    return SPACE_BEFORE_UNIT.sub("\N{NO-BREAK SPACE}", escape(text))


def render_code(text: str) -> str:
    return f"<code>{escape(text)}</code>"


def render_sentence(content: Text) -> str:
    return render_text(content, NAME_WIDTH, _escape_text, render_code)


def render_capitalized(content: Text) -> str:
    text = render_sentence(content)
    return text[:1].upper() + text[1:]


def render_section(title: str, content: str) -> str:
    return content and f'<section class="card"><h2>{title}</h2>{content}</section>\n'


def render_bullets(items: Iterable[str]) -> str:
    content = "".join(f"<li>{item}</li>" for item in items)
    return content and f"<ul>{content}</ul>"


def get_direction_class(growth: int) -> str:
    return "grew" if growth > 0 else "shrank" if growth < 0 else "same"


def render_metric(title: str, value: str, style: str = "") -> str:
    return f'<div><dt>{title}</dt><dd class="{style}">{value}</dd></div>'


def render_table_columns(source: Table, indices: Sequence[int]) -> str:
    """Render the columns of `source` at `indices`."""
    rows = [
        *zip(
            *(render_column(source, index, NAME_WIDTH, escape, render_code) for index in indices),
            strict=True,
        )
    ]
    titles = [escape(source.columns[index].title) for index in indices]
    return render_table(titles, rows[: len(source.rows)], rows[len(source.rows) :])


def render_table(
    titles: Iterable[str], rows: Iterable[Sequence[str]], footer: Iterable[Sequence[str]] = ()
) -> str:
    head = "".join(f'<th scope="col">{title}</th>' for title in titles)
    body, foot = (
        "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in part)
        for part in (rows, footer)
    )
    return (
        f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody><tfoot>{foot}</tfoot></table>"
    )
