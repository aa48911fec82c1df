"""The budget file parser. Each error names the line and the likely fix."""

import os
from pathlib import Path

from cubinsize.atomic import require_not_output
from cubinsize.budget import value_parsers as values
from cubinsize.budget.kinds.registry import LIMIT_KINDS
from cubinsize.budget.schema import (
    DEFAULT_FILE,
    DEFAULT_HEADROOM,
    DEFAULT_WARN_AT,
    SETTINGS,
    Budget,
)
from cubinsize.budget.toml_spans import TomlSpanIndex
from cubinsize.budget.toml_table import TomlTable, parse_toml
from cubinsize.constants import INSTRUCTION_CEILING
from cubinsize.errors import InputError, wrap_input_errors

_MAX_FILE_BYTES = 8 << 20  # enough for about 50,000 templates


def find_budget_path(path: str | None = None) -> str | None:
    """Return `path`, or else the default budget file if it exists."""
    return DEFAULT_FILE if path is None and os.path.lexists(DEFAULT_FILE) else path


def resolve_budget(budget: Budget | str | os.PathLike[str] | None) -> Budget:
    """Load `budget` if it is a path. None gives the budget that has only the ceiling."""
    if isinstance(budget, Budget):
        return budget
    return Budget() if budget is None else load_budget(budget)


def load_budget(path: str | os.PathLike[str] = DEFAULT_FILE) -> Budget:
    return parse_budget(read_budget(path), os.fspath(path), directory=Path(path).parent)


def read_budget(path: str | os.PathLike[str]) -> bytes:
    require_not_output(path)
    with wrap_input_errors(os.fspath(path)), Path(path).open("rb") as file:
        return file.read(_MAX_FILE_BYTES + 1)


def parse_budget(
    content: str | bytes, name: str = DEFAULT_FILE, *, directory: Path = Path()
) -> Budget:
    """Parse `content` without accessing any file. `name` is used only in messages."""
    text = decode_budget(content, name)
    limit_keys = {table: keys for kind in LIMIT_KINDS for table, keys in kind.tables.items()}
    root = TomlTable(name, parse_toml(text, name), (), TomlSpanIndex(text), limit_keys)
    if not root.values:  # truncated, or a failed download
        raise InputError(
            f"{name}: the budget is empty; restore it, or remove it and run `cubinsize init`"
        )
    # The format comes first, because a newer file may have unknown keys.
    format = root.get("format", values.parse_format, 1)
    root.check_keys((*SETTINGS, *sorted(limit_keys, key=lambda table: not limit_keys[table])))
    warn_at = root.get("warn_at", values.parse_warn_at, DEFAULT_WARN_AT)
    rules = [
        rule
        for kind in LIMIT_KINDS
        for key in kind.tables
        for table in root.get_tables(key)
        for rule in kind.parse(table, warn_at)
    ]
    return Budget(
        name=name,
        directory=directory,
        format=format,
        archs=root.get("archs", values.parse_build_archs, ()),
        toolkits=root.get("toolkit", values.parse_toolkits, ()),
        setting_lines={key: root.get_line(key) for key in SETTINGS if key in root.values},
        paths=root.get("paths", values.parse_strings, ()),
        binaries=root.get("binaries", values.parse_optional_strings, ()),
        source_roots=root.get("source_roots", values.parse_optional_strings, ()),
        deny=root.get("deny", values.parse_finding_ids, ()),
        ceiling=root.get("ceiling", values.parse_ceiling, INSTRUCTION_CEILING),
        headroom=root.get("headroom", values.parse_fraction, DEFAULT_HEADROOM),
        rules=tuple(sorted(rules, key=lambda rule: rule.line or 0)),
    )


def decode_budget(content: str | bytes, name: str) -> str:
    """Return `content` as text, without a byte order mark."""
    if len(content) > _MAX_FILE_BYTES:
        raise InputError(f"{name}: larger than the limit of 8 MiB for a budget file")
    try:
        text = content if isinstance(content, str) else content.decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: not UTF-8 text; save the file as UTF-8") from None
    return text.removeprefix("\ufeff")
