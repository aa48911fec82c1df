"""GitHub-flavored Markdown, in which no name can become markup, a mention or a link."""

import html
import re
from collections.abc import Iterator

from cubinsize.output.document import (
    Bullets,
    Column,
    Comparison,
    Details,
    Document,
    Heading,
    Paragraph,
    Table,
)
from cubinsize.output.layout import render_column, render_text
from cubinsize.text import Text, escape_unprintable

_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#@$]|^[-+](?= )")


def render_markdown(document: Document, name_width: int) -> str:
    return "\n\n".join(_render_blocks(document, name_width)) + "\n"


def _render_blocks(document: Document, width: int) -> Iterator[str]:
    def render_sentence(sentence: Text) -> str:
        return render_text(sentence, width, _escape_markup, _format_code_span)

    for block in document:
        if isinstance(block, Bullets | Table) and block.title:
            yield f"**{_escape_markup(escape_unprintable(block.title))}**"
        match block:
            case Heading(title):
                yield f"### {render_sentence(title)}"
            case Paragraph(sentence, is_verdict):
                yield (
                    f"**{render_sentence(sentence).strip()}**"
                    if is_verdict
                    else render_sentence(sentence)
                )
            case Bullets(items):
                yield "\n".join(f"- {render_sentence(item)}" for item in items)
            case Table():
                yield _render_table(block, width)
            case Comparison(changes, notes):
                numbers = map(Column, ("Old", "New", "Change", "Percent"))
                columns = [Column("Metric", False), *numbers, Column("Scope", False)]
                yield _render_table(Table(columns, changes), width)
                yield "\n".join(f"- {render_sentence(t'{label}: {text}')}" for label, text in notes)
            case Details(summary, blocks):
                yield f"<details><summary>{html.escape(escape_unprintable(summary))}</summary>"
                yield from _render_blocks(blocks, width)
                yield "</details>"


def _escape_markup(text: str) -> str:
    return _MARKUP.sub(lambda match: f"\\{match[0]}", text)


def _escape_number(text: str) -> str:
    # Or a browser wraps "2.8 kB" to widen the prose.
    return _escape_markup(text).replace(" ", "&nbsp;")


def _format_code_span(text: str) -> str:
    """Wrap `text` in a code span, in which GitHub creates no links or mentions."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text or not text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _format_code_cell(text: str) -> str:
    # A bar ends the cell even inside a code span.
    return _format_code_span(text).replace("|", "\\|")


def _render_table(table: Table, width: int) -> str:
    columns = [
        [
            _escape_markup(escape_unprintable(column.title)),
            "--:" if column.is_number else ":--",
            *render_column(
                table,
                index,
                width,
                _escape_number if column.is_number else _escape_markup,
                _format_code_cell,
            ),
        ]
        for index, column in enumerate(table.columns)
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
