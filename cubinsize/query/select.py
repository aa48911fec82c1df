"""Row selection for `--match` and `--arch`."""

from collections.abc import Collection, Iterable, Sequence
lazy from difflib import get_close_matches

import numpy as np

from cubinsize.arrays import Bools, look_up_flag
from cubinsize.errors import UsageError
from cubinsize.model.architecture import normalize_arch_selector
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.abbreviation import make_abbreviation_matcher
from cubinsize.names.patterns import compile_name_pattern
from cubinsize.text import format_list

Patterns = str | Sequence[str]


def to_pattern_list(patterns: Patterns) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def parse_arch_selectors(archs: Patterns) -> list[str]:
    return [
        normalize_arch_selector(arch) for text in to_pattern_list(archs) for arch in text.split(",")
    ]


def select_rows_by_name(snapshot: Snapshot, patterns: Patterns) -> Bools:
    catalog = snapshot.catalog
    row_mask = np.zeros(len(snapshot.rows), np.bool_)
    for pattern in to_pattern_list(patterns):
        pattern_mask = catalog.function.match_rows(compile_name_pattern(pattern))
        pattern_mask |= catalog.symbol.match_rows(pattern.__eq__)
        row_mask |= (
            pattern_mask
            if pattern_mask.any()
            else catalog.function.match_rows(make_abbreviation_matcher(pattern))
        )
    return row_mask


def select_rows_by_arch(snapshot: Snapshot, archs: Patterns) -> Bools:
    catalog, selectors = snapshot.catalog, parse_arch_selectors(archs)
    is_match = (arch.matches_any(selectors) for arch in catalog.architectures)
    return look_up_flag(is_match, catalog.arch.by_row)


def select_rows(snapshot: Snapshot, match: Patterns = (), arch: Patterns = ()) -> Bools:
    """Return a mask of the rows that pass both filters. An empty filter passes all rows."""
    selected = np.ones(len(snapshot.rows), np.bool_)
    if match:
        selected &= select_rows_by_name(snapshot, match)
    if arch:
        selected &= select_rows_by_arch(snapshot, arch)
    return selected


def require_selection(snapshots: Sequence[Snapshot], match: Patterns, arch: Patterns) -> None:
    """Raise UsageError if the filters select no row: an empty result would hide a typo."""
    if any(select_rows(snapshot, match, arch).any() for snapshot in snapshots):
        return
    catalogs = [snapshot.catalog for snapshot in snapshots]
    if arch and not any(select_rows_by_arch(snapshot, arch).any() for snapshot in snapshots):
        available_archs = list(
            dict.fromkeys(label for catalog in catalogs for label in catalog.arch.labels)
        )
        raise UsageError(
            f"no code for {format_list(parse_arch_selectors(arch))}; the input has "
            f"{format_list(available_archs, 20)}"
        )
    patterns = to_pattern_list(match)
    message = f"no kernel matches {' or '.join(map(repr, patterns))}"
    if any(select_rows_by_name(snapshot, match).any() for snapshot in snapshots):
        raise UsageError(f"{message} on {format_list(parse_arch_selectors(arch))}")
    templates = [label for catalog in catalogs for label in catalog.template.labels]
    nearest = find_nearest_name(patterns[0], templates)
    raise UsageError(f"{message}; did you mean {nearest!r}?" if nearest else message)


def require_choice(action: str, value: str, choices: Collection[str]) -> None:
    """Raise UsageError, with the nearest of `choices`, if `value` is not one of them."""
    if value not in choices:
        nearest = find_nearest_name(value, choices)
        hint = f"did you mean {nearest!r}?" if nearest else f"choose from {', '.join(choices)}"
        raise UsageError(f"cannot {action} {value!r}; {hint}")


def find_nearest_name(query: str, names: Iterable[str]) -> str | None:
    """Return the one of `names` that is most similar to `query`, with or without its namespace."""
    names_by_spelling = {}
    for name in names:
        for spelling in (name, name.rpartition("::")[2]):
            names_by_spelling[spelling[:200].lower()] = name
    matches = get_close_matches(query.strip("*")[:200].lower(), names_by_spelling, n=1)
    return names_by_spelling[matches[0]] if matches else None
