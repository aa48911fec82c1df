"""The location of each value in a TOML text, which tomllib does not report.

Messages need the line. Edits replace only the span, which preserves comments and layout.
"""

import re
import tomllib
from collections import Counter
from typing import NamedTuple

from cubinsize.budget.schema import Address

_STRING = r'''"""(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*\''''
_KEY = re.compile(rf"[ \t]*({_STRING}|[\w-]+)[ \t]*(\.?)", re.DOTALL)
_SCALAR = re.compile(rf"{_STRING}|[^,\]}}#\r\n]*(?<![ \t])", re.DOTALL)
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|(#[^\r\n]*)", re.DOTALL)
_SEPARATOR = re.compile(r"(?:[\s,=]|#[^\n]*)*+")


class TomlSpan(NamedTuple):
    """The location of a value or a table header. A table implied by a dotted key has that key's."""

    line: int
    start: int
    end: int


class TomlSpanIndex:
    def __init__(self, text: str) -> None:
        """`text` must be valid TOML."""
        self.text = text
        self._spans: dict[Address, TomlSpan] = {}
        self.last_item_end: dict[Address, int] = {}  # of each inline table or array with items
        self._offset, self._line = 0, 1
        array_lengths: Counter[Address] = Counter()  # of the arrays of tables
        table: Address = ()
        while self._get_next_character():
            if self._get_next_character() == "[":
                table = self._parse_header(array_lengths)
            else:
                self._parse_key_value(table)

    def find_span(self, address: Address) -> TomlSpan:
        """Return the span at `address`, or else that of the nearest enclosing table or array."""
        while address not in self._spans:
            address = address[:-1]
        return self._spans[address]

    def get_value_text(self, address: Address) -> str:
        return self.text[slice(*self.find_span(address)[1:])]

    def find_comments(self, address: Address) -> list[str]:
        """Return the comments inside the value at `address`."""
        return [
            comment
            for comment in _STRING_OR_COMMENT.findall(self.get_value_text(address))
            if comment
        ]

    def _consume_pattern(self, pattern: re.Pattern[str]) -> re.Match[str]:
        match = pattern.match(self.text, self._offset)
        assert match
        self._offset, self._line = match.end(), self._line + match[0].count("\n")
        return match

    def _get_next_character(self) -> str:
        """Skip separators and comments, and return the next character, or "" at the end."""
        self._consume_pattern(_SEPARATOR)
        return self.text[self._offset : self._offset + 1]

    def _parse_key(self) -> list[str]:
        keys, dot = [], "."
        while dot:
            key, dot = self._consume_pattern(_KEY).groups()
            keys.append(tomllib.loads(f"k={key}")["k"] if key[0] in "\"'" else key)
        return keys

    def _parse_header(self, array_lengths: Counter[Address]) -> Address:
        start, is_array = self._offset, self.text.startswith("[[", self._offset)
        self._offset += 1 + is_array
        keys = self._parse_key()
        self._offset += 1 + is_array
        address: Address = ()
        for depth, key in enumerate(keys, 1):
            address = (*address, key)
            array_lengths[address] += is_array and depth == len(keys)
            if array_lengths[address]:
                address = (*address, array_lengths[address] - 1)
        self._record_span(address, self._line, start)
        return address

    def _parse_key_value(self, table: Address) -> None:
        self._parse_value((*table, *self._parse_key()))

    def _parse_value(self, address: Address) -> None:
        opening = self._get_next_character()
        line, start, count = self._line, self._offset, 0
        if opening in "[{":
            self._offset += 1
            while self._get_next_character() not in "]}":
                if opening == "{":
                    self._parse_key_value(address)
                else:
                    self._parse_value((*address, count))
                self.last_item_end[address] = self._offset
                count += 1
            self._offset += 1
        else:
            self._consume_pattern(_SCALAR)
        self._record_span(address, line, start)

    def _record_span(self, address: Address, line: int, start: int) -> None:
        span = self._spans[address] = TomlSpan(line, start, self._offset)
        for length in range(1, len(address)):
            self._spans.setdefault(address[:length], span)
