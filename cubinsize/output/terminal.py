"""Text that fits a terminal. tabulate aligns and wraps the cells; this module picks the widths."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from copy import replace

from tabulate import SEPARATING_LINE, tabulate

from cubinsize.output.color import apply_styles, get_block_styles, get_cell_style, strip_styles
from cubinsize.output.document import (
    Bullets,
    Cell,
    Column,
    Comparison,
    Details,
    Document,
    Heading,
    Paragraph,
    Table,
)
from cubinsize.output.layout import (
    SPACE_BEFORE_UNIT,
    is_readable,
    render_column,
    render_text,
    split_cell,
)
from cubinsize.text import Name, Text, escape_log_commands, escape_unprintable, get_items_if

_GUTTER = 2
_MIN_NAME_WIDTH = 20
_MAX_PROSE_WIDTH = 120
_UNBREAKABLE = "\ue001"  # replaces a space inside a name while wrapping; not printable
_LONG_NAME = "\ue000"  # a placeholder in a table; not printable
_BEFORE_LONG_NAME = re.compile(f"^([^{_LONG_NAME}\n]*){_LONG_NAME}+", re.MULTILINE)
_RULE = re.compile(r"^-{2,}(  -+)*$", re.MULTILINE)
_BAR_COLUMN = Column("", is_number=False)
_BAR_WIDTH = 10
_PARTIAL_BLOCKS = " ▏▎▍▌▋▊▉"  # indexed by eighths of a cell


def render_terminal(document: Document, width: int, *, color: bool = False) -> str:
    text = "\n\n".join(_render_blocks(document, width)) + "\n"
    # All other escape characters are already escaped, so this removes only the styles.
    return text if color else strip_styles(text)


def _render_blocks(document: Document, width: int) -> Iterator[str]:
    for block in document:
        match block:
            case Heading(text) | Paragraph(text):
                yield apply_styles(_wrap_text(text, width), *get_block_styles(block))
            case Bullets(items, title):
                lines = (_wrap_text(item, width, prefix="- ") for item in items)
                yield _render_title(title) + "\n".join(lines)
            case Table(title=title):
                yield _render_title(title) + _render_table_with_bars(block, width)
            case Comparison():
                yield _render_comparison(block, width)
            case Details(_, blocks, in_terminal=True):
                yield from _render_blocks(blocks, width)


def _render_title(title: str) -> str:
    return title and apply_styles(escape_log_commands(escape_unprintable(title)), "bold") + "\n"


def _wrap_text(sentence: Text, width: int, prefix: str = "") -> str:
    text = render_text(sentence, max(width * 2 // 3, _MIN_NAME_WIDTH), str, _make_unbreakable)
    lines = textwrap.fill(
        _make_unbreakable(prefix) + SPACE_BEFORE_UNIT.sub(_UNBREAKABLE, text),
        min(width, _MAX_PROSE_WIDTH),
        subsequent_indent=" " * len(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )
    # A style at the start of a line would hide a command from the escaping in `render`.
    return escape_log_commands(lines.replace(_UNBREAKABLE, " "))


def _make_unbreakable(name: str) -> str:
    return name.replace(" ", _UNBREAKABLE)


def _render_comparison(comparison: Comparison, width: int) -> str:
    labels = [change.label for change in comparison.changes]
    label_width = max(map(len, [*labels, *(label for label, _ in comparison.notes)]))
    rows = [
        [
            label.ljust(label_width),
            f"{old} ->",
            new,
            *(apply_styles(cell, get_cell_style(Column(""), cell)) for cell in changes),
            apply_styles(escape_unprintable(scope), "dim"),
        ]
        for label, old, new, *changes, scope in comparison.changes
    ]
    notes = (
        _wrap_text(text, width, prefix=label.ljust(label_width + _GUTTER))
        for label, text in comparison.notes
    )
    return "\n".join([_tabulate_rows(rows, ["left", *["right"] * 4, "left"]), *notes])


def _tabulate_rows(
    rows: Sequence[Sequence[str]], alignments: list[str], wrap_widths: Sequence[int | None] = ()
) -> str:
    text = tabulate(
        rows,
        colalign=alignments,
        maxcolwidths=wrap_widths if any(wrap_widths) else None,
        break_long_words=False,
        break_on_hyphens=False,
        disable_numparse=True,
        preserve_whitespace=True,
    )
    return "\n".join(text.split("\n")[1:-1]).replace(_UNBREAKABLE, " ")  # without the outer rules


def _render_table_with_bars(table: Table, width: int) -> str:
    """Render `table`, with a bar beside each share if the names stay readable."""
    titles = [column.title for column in table.columns]
    if "Share" in titles:
        end = titles.index("Share") + 1
        with_bars = Table(
            [*table.columns[:end], _BAR_COLUMN, *table.columns[end:]],
            [[*row[:end], _format_bar(row[end - 1]), *row[end:]] for row in table.rows],
            [[*row[:end], "", *row[end:]] for row in table.footer],
        )
        layout = _TableLayout(with_bars, width)
        if layout.fits and layout.crowded_column is None:
            return layout.text
    return _render_table(table, width)


def _format_bar(share: Cell) -> str:
    percentage = re.search(r"([\d.]+)%", "".join(split_cell(share)))
    fraction = min(float(percentage[1]) / 100, 1) if percentage else 0
    full_cells, eighths = divmod(round(8 * _BAR_WIDTH * fraction), 8)
    return ("█" * full_cells + _PARTIAL_BLOCKS[eighths]).rstrip()


def _render_table(table: Table, width: int) -> str:
    """Try ever more compact layouts, and return the first that fits with readable names."""
    layout = _TableLayout(table, width)
    if layout.fits and layout.crowded_column is None:
        return layout.text
    columns = [
        column._replace(is_prose=True)
        if not column.is_number and not _has_names(table, index)
        else column
        for index, column in enumerate(table.columns)
    ]
    wrapped_table = replace(table, columns=columns)
    layout, indices = _TableLayout(wrapped_table, width), range(len(columns))
    if optional := [index for index in indices if columns[index].is_optional]:
        required = _select_columns(wrapped_table, sorted({*indices} - {*optional}))
        if not layout.fits or (
            layout.crowded_column is not None
            and _TableLayout(required, width).crowded_column is None
        ):
            return _render_table(_select_columns(table, sorted({*indices} - {optional[-1]})), width)
    if layout.fits or len(columns) <= 2:
        return layout.text
    half = (len(columns) + 1) // 2
    parts = (_select_columns(table, indices[:half]), _select_columns(table, [0, *indices[half:]]))
    return "\n\n".join(_render_table(part, width) for part in parts)


def _select_columns(table: Table, indices: Sequence[int]) -> Table:
    rows, footer = (
        [[row[index] for index in indices] for row in part] for part in (table.rows, table.footer)
    )
    return Table([table.columns[index] for index in indices], rows, footer)


def _has_names(table: Table, column: int) -> bool:
    cells = (split_cell(row[column]) for row in (*table.rows, *table.footer))
    return any(isinstance(part, Name) for cell in cells for part in cell)


class _TableLayout:
    """A table's column widths. Columns with names share the width that the others leave."""

    def __init__(self, table: Table, width: int) -> None:
        self._table, self._width = table, width
        self._widths, flexible = [], []
        for index, column in enumerate(table.columns):
            cells = [split_cell(row[index]) for row in (*table.rows, *table.footer)]
            self._widths.append(max([len(column.title), *(sum(map(len, cell)) for cell in cells)]))
            if column.is_prose or _has_names(table, index):
                flexible.append(index)
        available_width = width - _GUTTER * (len(self._widths) - 1)
        available_width -= sum(
            column_width for index, column_width in enumerate(self._widths) if index not in flexible
        )
        crowded: list[int] = []
        for assigned_count, index in enumerate(sorted(flexible, key=self._widths.__getitem__)):
            min_width = max(len(table.columns[index].title), _MIN_NAME_WIDTH)
            allotted = max(available_width // (len(flexible) - assigned_count), min_width)
            is_truncated = self._widths[index] > allotted
            available_width -= min(self._widths[index], allotted)
            self._widths[index] = allotted if is_truncated else 2 * allotted  # it fits as it is
            if is_truncated and not table.columns[index].is_prose:
                crowded += get_items_if(not is_readable(table, index, allotted), index)
        self.crowded_column = min(crowded, default=None)  # the first column with unreadable names
        self.text = self._render_with_long_names()
        self.fits = max(map(len, strip_styles(self.text).splitlines())) <= width

    def _render_cells(self, index: int, width: int) -> list[str]:
        table, column = self._table, self._table.columns[index]
        if column.is_prose:
            cells = render_column(table, index, width, str, _make_unbreakable)
            cells = [SPACE_BEFORE_UNIT.sub(_UNBREAKABLE, cell) for cell in cells]
        else:
            cells = render_column(table, index, width, str, str)
        return [
            apply_styles(
                cell, "bar" if column is _BAR_COLUMN else get_cell_style(column, row[index])
            )
            for cell, row in zip(cells, (*table.rows, *table.footer), strict=True)
        ]

    def _render_with_long_names(self) -> str:
        """Render the table. A name that its column would make unreadable gets its own line, as in
        `df`.
        """
        crowded = self.crowded_column
        columns = [
            self._render_cells(*index_and_width) for index_and_width in enumerate(self._widths)
        ]
        if crowded is None:
            return self._tabulate_columns(columns)
        indent = sum(
            max(len(strip_styles(cell)) for cell in (column.title, *cells)) + _GUTTER
            for column, cells in zip(self._table.columns[:crowded], columns, strict=False)
        )
        names = self._render_cells(crowded, max(self._width - indent, _MIN_NAME_WIDTH))
        max_length = self._widths[crowded]
        long_names = (name for name in names if len(name) > max_length)
        columns[crowded] = [
            _LONG_NAME * max_length if len(name) > max_length else name for name in names
        ]
        return _BEFORE_LONG_NAME.sub(
            lambda match: f"{match[1]}{next(long_names)}\n{' ' * len(strip_styles(match[0]))}",
            self._tabulate_columns(columns),
        )

    def _tabulate_columns(self, cells_by_column: list[list[str]]) -> str:
        columns = self._table.columns
        # Pass the titles as a row, since tabulate pads headers even where width is short.
        titles = [apply_styles(escape_unprintable(column.title), "bold") for column in columns]
        rows = [titles, SEPARATING_LINE, *zip(*cells_by_column, strict=True)]
        if self._table.footer:
            rows.insert(len(rows) - 1, SEPARATING_LINE)
        text = _tabulate_rows(
            rows,
            ["right" if column.is_number else "left" for column in columns],
            [
                width if column.is_prose else None
                for column, width in zip(columns, self._widths, strict=True)
            ],
        )
        return _RULE.sub(lambda match: apply_styles(match[0], "dim"), text)
