"""Terminal colors. They derive from a document's structure, never from the text of a `Name`.

Each colored text also states its meaning with a sign, a symbol or a word.
"""

import re
from typing import Literal

from cubinsize.output.document import Cell, Column, Heading, Paragraph, Status
from cubinsize.text import Sentence

type Style = Status | Literal["bold", "dim", "bar"]

# The terminal's theme defines these colors, so they suit both dark and light backgrounds.
_SGR_PARAMETERS: dict[Style, int] = {
    "bold": 1,
    "dim": 2,
    "failure": 31,
    "success": 32,
    "warning": 33,
    "bar": 36,
}
_SGR_SEQUENCE = re.compile(r"\x1b\[[\d;]*m")
_STATUS_BY_SYMBOL: dict[str, Status] = {"❌": "failure", "⚠": "warning", "✅": "success"}
_STYLE_BY_STATUS_LABEL: dict[str, Style] = {
    "native": "success",
    **dict.fromkeys(("ptx jit", "from ptx", "partial"), "warning"),
    "none": "dim",
}
_AMOUNT = re.compile(r"[~≥]?([+-]?)[<>]?(?=[\d,.]*[1-9])")  # nonzero; the group is its sign
_SAVINGS_TITLE = re.compile(r"\bsav(es|ing)", re.IGNORECASE)


def apply_styles(text: str, *styles: Style | None) -> str:
    """Wrap each line of `text` in escape sequences, so that a pager or a log can show any line."""
    parameters = ";".join(str(_SGR_PARAMETERS[style]) for style in styles if style)
    return re.sub(r"\S(.*\S)?", f"\x1b[{parameters}m\\g<0>\x1b[0m", text) if parameters else text


def strip_styles(text: str) -> str:
    return _SGR_SEQUENCE.sub("", text)


def get_block_styles(block: Heading | Paragraph) -> tuple[Style | None, ...]:
    """Return the styles of `block`. Its status defaults to that of its leading symbol."""
    status = _STATUS_BY_SYMBOL.get(_get_trusted_prefix(block.text)[:1])
    if isinstance(block, Heading):
        return "bold", status
    return "bold" if block.is_verdict else None, block.status or status


def get_cell_style(column: Column, cell: Cell) -> Style | None:
    """Return the style of a status, a signed change or a saving."""
    text = _get_trusted_prefix(cell)
    if not column.is_number:
        return _STYLE_BY_STATUS_LABEL.get(text.lower()) if column.title == "Status" else None
    if not (amount := _AMOUNT.match(text)):
        return None
    if _SAVINGS_TITLE.search(column.title):
        return "failure" if amount[1] == "-" else "success"
    return "failure" if amount[1] == "+" else "success" if amount[1] else None


def _get_trusted_prefix(text: Cell) -> str:
    """Return the part of `text` before its first `Name` or `CodeSpan`."""
    first = next(iter(Sentence(text).parts), "")
    return first if type(first) is str else ""
