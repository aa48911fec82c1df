"""Build a short `--match` pattern that selects one function."""

import re
from bisect import bisect_right

from cubinsize.model.snapshot import Snapshot
from cubinsize.names.patterns import compile_name_pattern

_MAX_PLAIN_LENGTH = 60
_MAX_TOKENS = 24
_SAMPLED_NAMES = 30
_SAMPLED_TOKENS = 40
_MAX_JOINED_DISTANCE = 2  # characters between two tokens
# A token with the bracket or comma after it, which distinguishes `128,` from `1280`.
_TOKEN = re.compile(r"[\w']+[<>(),]?")


def build_match_pattern(snapshot: Snapshot, function: int) -> str:
    """Return a short pattern for `function`, from the few tokens that distinguish its name."""
    catalog = snapshot.catalog
    name = catalog.function.labels[function]
    if len(name) <= _MAX_PLAIN_LENGTH and name.isprintable():
        return name
    others = sorted(set(catalog.function.labels) - {name})
    leaf = catalog.template.labels[catalog.template_by_function[function]].rpartition("::")[2]
    start = max(name.find(leaf), 0)
    head = name[start:].partition("(")[0]
    is_usable = head.endswith(">") and len(head) <= _MAX_PLAIN_LENGTH and head.isprintable()
    if is_usable and not _filter_matches(head, others):
        return head
    return _build_distinguishing_pattern(name, start, others) or name


def _filter_matches(pattern: str, names: list[str]) -> list[str]:
    return list(filter(compile_name_pattern(pattern), names))


def _build_distinguishing_pattern(name: str, start: int, others: list[str]) -> str | None:
    """From the token at `start`, greedily add the token that excludes the most `others`."""
    tokens = {match.start(): match[0] for match in _TOKEN.finditer(name, start)}
    offsets = list(tokens)
    selected = set(offsets[:1])

    def format_pattern(*extra_offsets: int) -> str:
        parts = [
            (offset, offset + len(tokens[offset])) for offset in sorted({*selected, *extra_offsets})
        ]
        ends = [parts[0][0], *(end for _, end in parts)]
        # Adjacent tokens stay joined, which distinguishes `<a, b>` from `<b, a, c, b>`.
        return "".join(
            name[before:end] if offset - before <= _MAX_JOINED_DISTANCE else f"*{name[offset:end]}"
            for before, (offset, end) in zip(ends, parts, strict=False)
        )

    for _ in range(min(len(tokens), _MAX_TOKENS)):
        if not (others := _filter_matches(format_pattern(), others)):
            return format_pattern()
        sample = others[:: len(others) // _SAMPLED_NAMES + 1]
        # The useful tokens are near the first difference between `name` and a sampled name.
        differences = {
            bisect_right(offsets, _find_first_difference(name, other)) for other in sample
        }
        candidates = {
            offset
            for index in differences
            for offset in offsets[max(index - 2, 0) : index + _SAMPLED_TOKENS]
        }
        match_counts = {
            offset: len(_filter_matches(format_pattern(offset), sample))
            for offset in sorted(candidates - selected)
        }
        selected.add(min(match_counts, key=match_counts.__getitem__, default=offsets[0]))
    return None


def _find_first_difference(first: str, second: str) -> int:
    differences = (
        offset for offset, (a, b) in enumerate(zip(first, second, strict=False)) if a != b
    )
    return next(differences, min(len(first), len(second)))
