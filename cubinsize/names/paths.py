"""Shorten paths, so that they do not reveal the directories of the machine that they come from."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise, takewhile
from pathlib import Path

# An absolute POSIX, UNC or drive path, or one that starts above the current directory.
_EXTERNAL = re.compile(r"[/\\]|[A-Za-z]:[/\\]|(?:\.[/\\]+)*\.\.[/\\]")
_SEPARATOR = re.compile(r"[/\\]")

RootFinder = Callable[[str], str | None]  # returns a path's root: a prefix of its absolute form


def is_external(path: str) -> bool:
    return _EXTERNAL.match(path) is not None


def is_project_directory(directory: Path) -> bool:
    return os.path.lexists(directory / ".git") or any(directory.glob("*.toml"))


def find_root(path: str, roots: Sequence[str | os.PathLike[str]]) -> str | None:
    """Return the innermost of `roots` that contains the absolute `path`."""
    candidates = (
        resolve(root) for root in roots for resolve in (os.path.abspath, os.path.realpath)
    )
    containing = (root for root in candidates if path.startswith(root + os.sep))
    return max(containing, key=len, default=None)


def shorten_paths(paths: Iterable[str], get_root: RootFinder | None = None) -> dict[str, str]:
    """Map each path to a suffix of it. Distinct paths get distinct suffixes.

    An external path becomes relative to its root, or else its shortest unique suffix. Any other
    path is unchanged.
    """
    preferred = {path: _strip_root(path, get_root) for path in paths}
    counts = Counter(preferred.values())
    suffixes = _find_unique_suffixes(preferred)
    return {
        path: short if short == path or (short and counts[short] == 1) else suffixes[path]
        for path, short in preferred.items()
    }


def _strip_root(path: str, get_root: RootFinder | None) -> str | None:
    if not is_external(path):
        return path
    absolute = os.path.abspath(path)  # noqa: PTH100 - symbolic links are not resolved
    if get_root and (root := get_root(absolute)):
        relative = absolute[len(root) :].lstrip(os.sep)
        return relative if path.endswith(relative) else None
    return None


def _find_unique_suffixes(paths: Iterable[str]) -> dict[str, str]:
    components = {path: _SEPARATOR.split(path)[::-1] for path in paths}
    lengths = dict.fromkeys(components, 1)
    # In this order, the path with the longest common suffix is adjacent.
    for pair in pairwise(sorted(components, key=components.__getitem__)):
        columns = zip(*(components[path] for path in pair), strict=False)
        common_count = sum(1 for _ in takewhile(lambda column: column[0] == column[1], columns))
        for path in pair:
            lengths[path] = max(lengths[path], common_count + 1)
    return {
        path: path[-len("/".join(components[path][:length])) :] for path, length in lengths.items()
    }
