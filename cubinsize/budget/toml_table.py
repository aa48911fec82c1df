"""TOML tables whose errors name the file, the line and the likely fix."""

import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from copy import replace
from dataclasses import dataclass
from functools import partial
from typing import Any

from cubinsize.budget.schema import SETTINGS, Address, Limit
from cubinsize.budget.toml_spans import TomlSpanIndex
from cubinsize.budget.value_parsers import RULE_OPTIONS, FloatLiteral, format_choices, format_value
from cubinsize.errors import FormatError, InputError, UsageError

# Maps a pattern in a line of invalid TOML to its fix.
_SYNTAX_FIXES = {
    r"\x00": "save the file as UTF-8",
    r"^(<{7}|={7}|>{7})": "resolve the merge conflict",
    r"\r.": "save the file with LF or CRLF line ends",
    "[“”‘’]": "use straight quotes",
    "[\xa0\u200b\u202f\ufeff]": "remove the invisible character",
    r'"[^"]*\\': "write a path with / or in single quotes",
    r"=\s*\d+([,. ]\d{3})+\s*(#|$)": "write large numbers like 2_000_000",
    r"=\s*[\d.]+\s*[A-Za-z%]|=\s*(?!true|false)[A-Za-z*]": "put the value in quotes",
    r"^\s*\w+\s*:": "write key = value",
    r"^\s*\[\w+\]": "start each rule with double brackets",
}
_SIMILAR_KEYS = {"kernels": "instantiations", "instantiations": "kernels", "stored_bytes": "bytes"}


def parse_toml(text: str, file_name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text, parse_float=FloatLiteral)
    except tomllib.TOMLDecodeError as error:
        lines = text.rstrip().split("\n")
        line_number = min(error.lineno, len(lines))
        line = lines[line_number - 1].strip(" \t\r")[:1000]
        fixes = (fix for pattern, fix in _SYNTAX_FIXES.items() if re.search(pattern, line))
        fix = "give each key once" if "overwrite" in error.msg else next(fixes, error.msg)
        raise InputError(
            f"{file_name}:{line_number}: not valid TOML: {line[:100]}; {fix}"
        ) from None
    except RecursionError, ValueError:
        raise InputError(f"{file_name}: not a budget: a value is too long or too deep") from None


@dataclass(frozen=True)
class TomlTable:
    file_name: str
    values: dict[str, Any]
    address: Address
    spans: TomlSpanIndex
    limit_keys: Mapping[str, Collection[str]]  # by table name, to say where a misplaced key belongs

    def get_line(self, key: str = "") -> int:
        """Return the line number of `key`, or of the table if it has no such key."""
        return self.spans.find_span((*self.address, key)).line

    def make_error(self, message: str, key: str = "") -> InputError:
        return InputError(f"{self.file_name}:{self.get_line(key)}: {message}")

    def get[Value](self, key: str, parser: Callable[[Any], Value], default: Value) -> Value:
        return self.parse_value(key, parser) if key in self.values else default

    def parse_value[Value](self, key: str, parser: Callable[[Any], Value]) -> Value:
        try:
            return parser(self.values[key])
        except (FormatError, UsageError) as error:
            raise self.make_error(f"{key}{format_value(self.values[key])}: {error}", key) from None

    def parse_options(self, keys: Collection[str] = RULE_OPTIONS) -> dict[str, Any]:
        """Parse those of `keys` that are present, as keyword arguments for `Rule`."""
        return {key: self.parse_value(key, RULE_OPTIONS[key]) for key in keys if key in self.values}

    def parse_limits[Amount](
        self, keys: Collection[str], parser: Callable[[str, Any], Amount]
    ) -> list[Limit[Amount]]:
        """Parse those of `keys` that are present, in file order, with `parser(key, value)`."""
        return [
            Limit(
                key,
                self.parse_value(key, partial(parser, key)),
                line=self.get_line(key),
                address=(*self.address, key),
            )
            for key in self.values
            if key in keys
        ]

    def make_child(self, values: dict[str, Any], *keys: str | int) -> TomlTable:
        return replace(self, values=values, address=(*self.address, *keys))

    def get_tables(self, key: str) -> list[TomlTable]:
        value = self.values.get(key, [])
        if isinstance(value, dict):  # [total] is accepted for [[total]]
            return [self.make_child(value, key)]
        if not isinstance(value, list) or not all(isinstance(table, dict) for table in value):
            raise self.make_error(f"{key} is a kind of rule; start one with a line [[{key}]]", key)
        return [self.make_child(table, key, index) for index, table in enumerate(value)]

    def check_keys(self, allowed_keys: Collection[str]) -> None:
        for key in self.values:
            if key not in allowed_keys:
                fix = self._suggest_fix(key, allowed_keys)
                raise self.make_error(f"unknown key {key[:60]!r}; {fix}", key)

    def _suggest_fix(self, key: str, allowed_keys: Collection[str]) -> str:
        if key in SETTINGS:
            return "move it above the first rule"
        headers = [f"[[{table}]]" for table, keys in self.limit_keys.items() if key in keys]
        if headers and not isinstance(self.values[key], list | dict):
            similar_key = _SIMILAR_KEYS.get(key, "")
            hint = f"; did you mean {similar_key!r}?" if similar_key in allowed_keys else ""
            return f"it belongs in a {' or '.join(headers)} rule{hint}"
        return format_choices(key, allowed_keys)
