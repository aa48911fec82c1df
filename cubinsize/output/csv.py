"""CSV: exact integers, and an empty cell for an unknown value."""

import csv
import io
from collections.abc import Iterable, Sequence

from cubinsize.text import escape_unprintable

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def render_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(
        [_escape_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def _escape_cell(cell: str) -> str:
    cell = escape_unprintable(cell)
    # A spreadsheet that splits at semicolons starts a new cell after each one.
    if ";" in cell:
        first, *others = cell.split(";")
        return ";".join(map(_escape_cell, (first, *others)))
    return f"'{cell}" if cell.lstrip(' "').startswith(_FORMULA_PREFIXES) else cell
