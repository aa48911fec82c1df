"""Shorten and then escape the names in text, for all renderers."""

import re
from collections.abc import Callable

from cubinsize.output.document import Cell, Table
from cubinsize.output.shorten import is_readable_at_width, shorten_names
from cubinsize.text import CodeSpan, Name, Sentence, Text, escape_unprintable

_MIN_NAME_WIDTH = 16
SPACE_BEFORE_UNIT = re.compile(r"(?<=\d) (?=[kMGT]?i?B\b)")  # no line may break there

Escape = Callable[[str], str]


def render_text(text: Text, name_width: int, plain: Escape, code: Escape) -> str:
    """Render `text`. Names that would be unreadable at `name_width` get a third more width."""
    sentence = Sentence(text)
    full_names = [part for part in sentence.parts if isinstance(part, Name)]
    available_width = (
        name_width if is_readable_at_width(full_names, name_width) else name_width * 4 // 3
    )
    names = iter(shorten_names(full_names, available_width))
    return "".join(
        code(next(names))
        if isinstance(part, Name)
        else (code if isinstance(part, CodeSpan) else plain)(escape_unprintable(part))
        for part in sentence.parts
    )


def split_cell(cell: Cell) -> tuple[str, ...]:
    return Sentence(cell).parts


def is_readable(table: Table, column: int, width: int) -> bool:
    """Return whether each cell's first name is readable in the width that its other parts leave."""
    first_names, other_width = [], 0
    for row in (*table.rows, *table.footer):
        parts = split_cell(row[column])
        if names := [part for part in parts if isinstance(part, Name)]:
            first_names.append(names[0])
            plain = sum(map(len, parts)) - sum(map(len, names))
            other_width = max(
                other_width,
                plain + sum(min(len(name), _get_secondary_width(width)) for name in names[1:]),
            )
    return width - other_width >= _MIN_NAME_WIDTH and is_readable_at_width(
        first_names, width - other_width
    )


def _get_secondary_width(width: int) -> int:
    """Return the width for a cell's secondary names, such as a file."""
    return max(width // 3, _MIN_NAME_WIDTH)


def render_column(table: Table, column: int, width: int, plain: Escape, code: Escape) -> list[str]:
    """Render each cell of `column`, footer included, with names shortened to fit `width`."""
    if table.columns[column].is_prose:
        sentences = [Sentence(row[column]) for row in (*table.rows, *table.footer)]
        return [render_text(sentence, width * 2 // 3, plain, code) for sentence in sentences]
    cells = [list(split_cell(row[column])) for row in (*table.rows, *table.footer)]
    name_indices = [
        [index for index, part in enumerate(cell) if isinstance(part, Name)] for cell in cells
    ]

    def shorten_parts(targets: list[tuple[list[str], int]], available_width: int) -> None:
        short = shorten_names([cell[index] for cell, index in targets], available_width)
        for (cell, index), name in zip(targets, short, strict=True):
            cell[index] = Name(name)

    pairs = list(zip(cells, name_indices, strict=True))
    shorten_parts(
        [(cell, index) for cell, indices in pairs for index in indices[1:]],
        _get_secondary_width(width),
    )
    # Shorten cells with a single name separately, so that they keep the full width.
    for is_single in (True, False):
        first_names = [
            (cell, indices[0])
            for cell, indices in pairs
            if indices and (len(indices) == 1) == is_single
        ]
        other_width = max(
            (sum(map(len, cell)) - len(cell[index]) for cell, index in first_names), default=0
        )
        shorten_parts(first_names, max(width - other_width, _MIN_NAME_WIDTH))
    return [
        "".join(
            (code if isinstance(part, Name | CodeSpan) else plain)(escape_unprintable(part))
            for part in cell
        )
        for cell in cells
    ]
