"""The name patterns of `--match` and the budget file."""

import unicodedata
from collections.abc import Callable


def normalize_unicode(text: str) -> str:
    """Return `text` in NFC, the normal form of C++ identifiers."""
    return unicodedata.normalize("NFC", text)


def compile_name_pattern(pattern: str) -> Callable[[str], bool]:
    """Return a predicate that matches `pattern` anywhere in a name. `*` is the only wildcard."""
    segments = [segment for segment in pattern.split("*") if segment]

    def matches(name: str) -> bool:
        # Matching each segment at its first occurrence is exact, and never backtracks.
        offset = 0
        for segment in segments:
            offset = name.find(segment, offset)
            if offset < 0:
                return False
            offset += len(segment)
        return True

    return matches
