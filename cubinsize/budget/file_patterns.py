"""Matches `file` patterns against paths relative to the budget, whatever the input spelling."""

import os
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from cubinsize.budget.pattern_index import PatternIndex
from cubinsize.budget.schema import Budget
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.patterns import normalize_unicode


def list_file_paths(snapshot: Snapshot, budget: Budget) -> list[list[str]]:
    """Return each file's real path and its paths through links, relative to the budget."""
    directory = Path(os.path.realpath(budget.directory))
    get_paths = cache(lambda path: _list_equivalent_paths(path, directory, budget.paths))
    names = []
    for file in snapshot.files:
        container_path = file.input_path
        member_path = (
            file.name.removeprefix(container_path) if file.name.startswith(container_path) else ""
        )
        names.append(
            [
                normalize_unicode(path + member_path)
                for path in get_paths(file.directory + container_path)
            ]
        )
    return names


class FileIndex:
    """Finds the files that a `file` pattern selects, given the paths of each."""

    def __init__(self, paths_by_file: Sequence[Sequence[str]], budget: Budget) -> None:
        self._paths = [(index, path) for index, paths in enumerate(paths_by_file) for path in paths]
        self._directory = os.path.realpath(budget.directory)
        self._relative = PatternIndex({key: key[1] for key in self._paths})

    def find_files(self, pattern: str) -> set[int]:
        pattern = normalize_unicode(pattern)
        keys = self._relative.find_matches(pattern)
        if Path(pattern).is_absolute():
            prefix = pattern.partition("*")[0]
            keys += [
                key for key in self._absolute.find_matches(pattern) if key[1].startswith(prefix)
            ]
        return {index for index, _ in keys}

    @cached_property
    def _absolute(self) -> PatternIndex[tuple[int, str]]:
        keys = (
            (index, os.path.normpath(Path(self._directory, path))) for index, path in self._paths
        )
        return PatternIndex({key: key[1] for key in keys})


def _list_equivalent_paths(name: str, directory: Path, entries: Sequence[str]) -> list[str]:
    if not os.path.isfile(name):  # noqa: PTH113 - Path.is_file raises on a name that is too long
        suffix = _strip_checkout_prefix(name, directory, entries)
        return [f"./{path}" for path in (*_expand_suffix(suffix, directory, entries), suffix)]
    path, real_path = Path(os.path.abspath(name)), os.path.realpath(name)  # noqa: PTH100
    on_same_drive = Path(real_path).anchor == directory.anchor
    paths = [Path(os.path.relpath(real_path, directory) if on_same_drive else real_path)]
    paths += [path.relative_to(parent) for parent in path.parents if parent.resolve() == directory][
        :1
    ]
    for entry in filter(None, (_get_literal_prefix(pattern) for pattern in entries)):
        if Path(real_path).is_relative_to(target := (directory / entry).resolve()):
            paths.append(entry / Path(real_path).relative_to(target))
    return [f"./{candidate.as_posix()}" for candidate in dict.fromkeys(paths)]


def _strip_checkout_prefix(name: str, directory: Path, entries: Sequence[str]) -> str:
    """Return `name`, a path in a snapshot of another checkout, relative to that checkout's
    budget.
    """
    path = PurePosixPath(name.replace("\\", "/"))
    first_components = {part for entry in entries for part in PurePosixPath(entry).parts[:1]}
    starts = [index for index, part in enumerate(path.parts) if part in first_components]
    if path.is_absolute() and not starts:
        starts = [index + 1 for index, part in enumerate(path.parts[:-1]) if part == directory.name]
    return "/".join(path.parts[starts[-1] :]) if starts and starts[0] else str(path).lstrip("/")


def _expand_suffix(suffix: str, directory: Path, entries: Sequence[str]) -> list[str]:
    """Return the path under one of `entries` that a snapshot shortened to `suffix`, if unique."""
    prefixes = list(filter(None, map(_get_literal_prefix, entries)))
    if any(prefix.parts[0] == suffix.partition("/")[0] for prefix in prefixes):
        return []
    paths = {
        prefix if prefix.as_posix().endswith(f"/{suffix}") else prefix / suffix
        for prefix in prefixes
    }
    candidates = {path for path in paths if os.path.lexists(directory / path)} or paths
    return [candidates.pop().as_posix()] if len(candidates) == 1 else []


def _get_literal_prefix(entry: str) -> Path | None:
    """Return the components before the first wildcard in a relative entry of `paths`."""
    parts = Path(entry).parts
    count = next((index for index, part in enumerate(parts) if set(part) & set("*?[")), len(parts))
    return Path(*parts[:count]) if count and not Path(entry).is_absolute() else None
