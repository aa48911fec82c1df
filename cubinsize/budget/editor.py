"""Edits values and table entries in the text of a budget file, and preserves everything else.

Each edit is applied to the text and, separately, to the parsed document. The new text is returned
only if it parses to that document.
"""

import json
import re
import tomllib
from bisect import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple, cast

from cubinsize.budget.schema import DEFAULT_ENTRY, EXCEPTIONS, Address, Budget, Rule
from cubinsize.budget.toml_spans import TomlSpanIndex
from cubinsize.errors import OutputError

# Git cannot merge changes to adjacent lines. These are likely in a small table, so its entries are
# separated by blank lines.
_MAX_SPACED_ENTRIES = 50
_TRAILING_COMMA = re.compile(r"(?:\s|#[^\n]*)*+,")


class NewEntry(NamedTuple):
    name: str
    arch: tuple[str, ...] = ()
    file: tuple[str, ...] = ()

    def format_line(self, limits: Mapping[str, str]) -> str:
        """Return the entry's TOML. `limits` maps each key to the TOML of its value."""
        scope = {
            key: format_toml(selectors)
            for key, selectors in (("arch", self.arch), ("file", self.file))
            if selectors
        }
        pairs = ", ".join(f"{key} = {text}" for key, text in {**scope, **limits}.items())
        return f"{format_toml(self.name)} = {{ {pairs} }}"


def format_toml(value: int | str | Sequence[str]) -> str:
    """Return `value` as TOML. A JSON string is valid TOML once DEL is escaped."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def format_table_entries(entries: Mapping[NewEntry, Mapping[str, str]]) -> list[str]:
    separator = [""] if len(entries) <= _MAX_SPACED_ENTRIES else []
    ordered = sorted(entries, key=lambda entry: _get_sort_key(entry.name))
    return [line for entry in ordered for line in (*separator, entry.format_line(entries[entry]))]


def _get_sort_key(name: str) -> tuple[bool, str]:
    return name != DEFAULT_ENTRY, name


def _is_plain(value: object) -> bool:
    """Return whether `value` is neither a table nor an array of tables."""
    return not isinstance(value[0] if isinstance(value, list) and value else value, dict)


class BudgetEditor:
    def __init__(self, text: str, budget: Budget) -> None:
        """`budget` must be the result of parsing `text`."""
        self._file_name = budget.name
        self._expected = tomllib.loads(text)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._ends_with_newline = text.endswith("\n")
        self._text = text if self._ends_with_newline else text + self._newline
        self._spans = TomlSpanIndex(self._text)
        # the array's key, and the table's lines
        self._new_tables: list[tuple[str, Sequence[str]]] = []
        # per inline table or array
        self._new_items: defaultdict[Address, list[str]] = defaultdict(list)
        self._edits: list[tuple[int, int, str]] = []  # start, end and replacement
        self._entries: defaultdict[Address, dict[str, Rule]] = defaultdict(dict)  # per table
        for rule in budget.rules:
            if rule.table:
                self._entries[rule.address[:-1]][rule.name[0]] = rule

    def get_value_text(self, address: Address) -> str:
        return self._spans.get_value_text(address)

    def replace_value(self, address: Address, text: str) -> None:
        parent, key = self._get_expected(address[:-1]), address[-1]
        old, new = parent[key], tomllib.loads(f"value = {text}")["value"]
        if comments := self._spans.find_comments(address):  # only an array can contain comments
            new = new if isinstance(new, list) else [new]
            if all(element in new for element in old):
                added = [element for element in new if element not in old]
                self._new_items[address] += map(format_toml, added)
                old += added
                return
            lines = [*comments, *(f"{format_toml(element)}," for element in new)]
            text = self._newline.join(["[", *(f"  {line}" for line in lines), "]"])
        parent[key] = new
        _, start, end = self._spans.find_span(address)
        self._edits.append((start, end, text))

    def set_value(self, address: Address, text: str) -> None:
        """Replace the value at `address`, or add it after the other values of its table."""
        parent, line = self._get_expected(address[:-1]), f"{address[-1]} = {text}"
        if address[-1] in parent:
            self.replace_value(address, text)
            return
        if address[:-1] in self._spans.last_item_end:
            self._new_items[address[:-1]].append(line)
        else:
            spans = (self._spans.find_span((*address[:-1], key)) for key in parent)
            ends = [
                span.end for key, span in zip(parent, spans, strict=True) if _is_plain(parent[key])
            ]
            offset = self._find_line_end(max(ends)) if ends else 0
            self._edits.append((offset, offset, line + self._newline))
        parent.update(tomllib.loads(line))

    def remove_entry(self, rule: Rule) -> None:
        _, start, end = self._spans.find_span(rule.address)
        self._edits.append((self._find_line_start(start)[0], self._find_line_end(end), ""))
        self._get_expected(rule.address[:-1]).pop(rule.address[-1], None)  # two rules may share it

    def rename_entry(self, rule: Rule, name: str) -> None:
        """Rename the entry of `rule` and move it, with its comment, to its sorted position."""
        _, start, end = self._spans.find_span(rule.address)
        value_text = self._text[start : self._find_line_end(end)].rstrip("\r\n")
        table = rule.address[:-1]
        self._insert_entry(
            table,
            sorted(self._entries[table], key=_get_sort_key),
            name,
            f"{format_toml(name)} = {value_text}",
        )
        self.remove_entry(rule)

    def append_table(self, key: str, lines: Sequence[str]) -> None:
        """Add a table with these `lines` to the top-level array of tables `key`."""
        self._new_tables.append((key, lines))

    def add_entries(
        self, table: Address | None, entries: Mapping[NewEntry, Mapping[str, str]]
    ) -> None:
        """Insert `entries` in sorted order. Those that `table` cannot take go in new tables."""
        existing_rules = self._entries[table] if table else {}
        names = sorted(existing_rules, key=_get_sort_key)
        new_tables: list[dict[NewEntry, Mapping[str, str]]] = []
        name_counts: dict[str, int] = {}
        for entry in sorted(entries, key=lambda entry: (_get_sort_key(entry.name), entry)):
            rule = existing_rules.get(entry.name)
            if rule and (rule.arch, rule.file) == (entry.arch, entry.file):
                self._extend_entry(rule, entries[entry])
            elif table and not rule and entry.name not in name_counts:
                name_counts[entry.name] = 0
                self._insert_entry(table, names, entry.name, entry.format_line(entries[entry]))
            else:  # keys are unique within a table
                occurrence = name_counts[entry.name] = name_counts.get(entry.name, 0) + 1
                new_tables += [{} for _ in range(len(new_tables), occurrence)]
                new_tables[occurrence - 1][entry] = entries[entry]
        for new_table in new_tables:
            self.append_table(EXCEPTIONS, format_table_entries(new_table))

    def apply_edits(self) -> str:
        """Return the edited text. Call it only once.

        Raise `OutputError` if the text does not parse to the expected document.
        """
        appended = "".join(self._add_table(key, lines) for key, lines in self._new_tables)
        for address, items in self._new_items.items():
            self._add_items(address, items)
        segments: list[str] = []
        offset = 0
        for start, end, text in sorted(self._edits, key=lambda edit: edit[:2]):
            segments += self._text[offset:start], text
            offset = max(offset, end)
        text = "".join([*segments, self._text[offset:], appended])
        text = text if self._ends_with_newline or appended else text.removesuffix(self._newline)
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(text) == self._expected:
                return text
        raise OutputError(
            f"cannot update {self._file_name} in its TOML layout, so it is unchanged; "
            "write each rule under a header such as [[gpu]] or [[exceptions]]"
        )

    def _extend_entry(self, rule: Rule, limits: Mapping[str, str]) -> None:
        pairs = [f"{key} = {text}" for key, text in limits.items()]
        self._new_items[rule.address] += pairs
        self._get_expected(rule.address).update(tomllib.loads("\n".join(pairs)))

    def _get_expected(self, address: Address) -> Any:
        return reduce(lambda value, key: value[key], address, cast(Any, self._expected))

    def _add_table(self, key: str, lines: Sequence[str]) -> str:
        """Return the text to append to the file, which is empty if the array is inline."""
        is_inline = (key,) in self._spans.last_item_end
        if isinstance(self._expected.setdefault(key, []), dict):
            _, start, end = self._spans.find_span((key,))
            self._edits += (start, start, "["), (end, end, "]")  # [key] becomes [[key]]
            self._expected[key] = [self._expected[key]]
        self._expected[key].append(tomllib.loads("\n".join(lines)))
        if key == EXCEPTIONS or not is_inline:  # an exception must follow the other rules
            return self._newline.join(["", f"[[{key}]]", *lines, ""])
        self._new_items[key,].append(f"{{ {', '.join(lines)} }}")
        return ""

    def _add_items(self, address: Address, items: list[str]) -> None:
        """Append `items` to the inline table or array at `address`, after its comments."""
        last_end, closing = (
            self._spans.last_item_end[address],
            self._spans.find_span(address).end - 1,
        )
        closing_line = self._text.rfind("\n", 0, closing) + 1
        if self._text[closing_line:closing].strip():
            self._edits += [(last_end, last_end, f", {item}") for item in items]
            return
        if not _TRAILING_COMMA.match(self._text, last_end):
            self._edits.append((last_end, last_end, ","))
        last_line = self._text[self._text.rfind("\n", 0, last_end) + 1 : last_end]
        indent = last_line.removesuffix(last_line.lstrip(" \t"))
        self._edits += [
            (closing_line, closing_line, f"{indent}{item},{self._newline}") for item in items
        ]

    def _insert_entry(self, table: Address, names: list[str], name: str, text: str) -> None:
        """Insert the entry `text` into `table`, whose sorted keys are `names`."""
        position = bisect(names, _get_sort_key(name), key=_get_sort_key)
        _, start, end = self._spans.find_span((*table, *names[position - 1 : position]))
        offset = self._find_line_end(end)
        separator = self._find_line_start(start)[1]
        self._edits.append((offset, offset, separator + text + self._newline))
        self._get_expected(table).update(tomllib.loads(text))

    def _find_line_start(self, offset: int) -> tuple[int, str]:
        """Return the start of the line at `offset`, including any blank line above, and that blank
        line.
        """
        start = self._text.rfind("\n", 0, offset) + 1
        separator = self._newline if self._text.endswith(f"\n{self._newline}", 0, start) else ""
        return start - len(separator), separator

    def _find_line_end(self, offset: int) -> int:
        return self._text.index("\n", offset) + 1
