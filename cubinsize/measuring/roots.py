"""Selection of the directory that a measured file's name is relative to."""

import os
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from cubinsize.names.paths import RootFinder, find_root, is_project_directory

_BUDGET_FILE = "cubinsize.toml"


def create_root_finder(inputs: Iterable[object], source_roots: Sequence[Path]) -> RootFinder:
    """Return a finder that prefers a budget's directory, the base of its `file` patterns."""
    project_roots = [*source_roots]
    if is_project_directory(Path()):
        project_roots.append(Path())
    input_roots = [_strip_wildcards(source) for source in inputs if isinstance(source, str)]

    def get_root(path: str) -> str | None:
        budget_directories = (
            parent for parent in Path(path).parents if os.path.lexists(parent / _BUDGET_FILE)
        )
        return find_root(path, [*budget_directories]) or (
            find_root(path, project_roots) or find_root(path, input_roots)
        )

    return get_root


def _strip_wildcards(pattern: str) -> Path:
    return Path(*takewhile(lambda part: set(part).isdisjoint("*?["), Path(pattern).parts))
