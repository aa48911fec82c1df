"""String operations on file names, which may come from any platform."""

import re
from collections import Counter


class NameDeduplicator:
    """Appends `#2`, `#3`, ... to the repeats of a name."""

    def __init__(self) -> None:
        self._use_counts = Counter[str]()

    def make_unique(self, name: str) -> str:
        count = self._use_counts[name] = self._use_counts[name] + 1
        return name if count == 1 else f"{name}#{count}"


def shorten_file_name(path: str) -> str:
    """Return the base name of `path`, without a wheel's Python and platform tags."""
    return re.sub(r"(-[^-]+){3}\.whl$", " wheel", get_base_name(path))


def get_base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
