"""Glob expansion and directory traversal.

The standard library's `glob` and `os.walk` silently skip an unreadable directory. Here that is an
error, since a missing library would look like a size reduction.
"""

import errno
import fnmatch
import glob
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath

from cubinsize.atomic import find_output, require_not_output
from cubinsize.errors import InputError, wrap_input_errors
from cubinsize.inputs.kinds import HEAD_BYTES, FileKind, detect_file_kind

_MISSING_PATH_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL)
# The kinds that an earlier run's text output is detected as. Directories and globs skip them.
_NON_INPUT_KINDS = (FileKind.UNKNOWN, FileKind.EMPTY, FileKind.ZEROED)

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def to_path_list(paths: Paths) -> list[str]:
    path_objects = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.fspath(path) for path in path_objects]


def expand_pattern(pattern: str) -> list[str]:
    """Return the matches of `pattern`, which must have some. A plain path need not exist."""
    if not _has_wildcard(pattern):
        require_not_output(pattern)
        return [pattern]
    if matched_paths := match_glob(pattern):
        return matched_paths
    raise InputError(f"{pattern}: no file matches this pattern")


def match_glob(pattern: str) -> list[str]:
    """Return the paths that match `pattern`. An existing path is taken literally."""
    if os.path.lexists(pattern):
        return [pattern]
    anchor, parts = PurePath(pattern).anchor, PurePath(pattern).parts
    matched_paths = [anchor or ("./" if pattern.startswith("./") else "")]
    for depth, part in enumerate(parts[bool(anchor) :], 1 + bool(anchor)):
        directories = [path for path in matched_paths if is_directory(path)]
        if part == "**":  # redundant at the end, since a directory implies its contents
            matched_paths = (
                directories if depth == len(parts) else list(_iter_directories(directories))
            )
        else:
            matched_paths = [
                path for directory in directories for path in _match_path_component(directory, part)
            ]
    if pattern.endswith(("/", os.sep)):
        matched_paths = [path for path in matched_paths if is_directory(path)]
    # libfoo.so* should be reported under the name of the real file, not of a link to it.
    return sorted(sorted({path or os.curdir for path in matched_paths}), key=os.path.islink)


def iter_files(directory: str) -> Iterator[str]:
    """Yield every non-directory below `directory`, including dangling symlinks and pipes."""
    roots = [directory] if get_input_status(directory, follow_links=False) else []
    return (
        path
        for path, is_subdirectory in _walk_tree(roots, include_hidden=True)
        if not is_subdirectory
    )


def is_directory(path: str) -> bool:
    status = get_input_status(path)
    return status is not None and stat.S_ISDIR(status.st_mode)


def get_input_status(path: str, *, follow_links: bool = True) -> os.stat_result | None:
    """Return the status of `path`, or None if it does not exist. Denied permission is an error.

    Every file that a directory, glob or thin archive resolves to passes through here before it is
    read, so this also rejects a file that is both an input and a pending output.
    """
    with wrap_input_errors(path):
        try:
            status = Path(path).stat(follow_symlinks=follow_links)
        except OSError as error:
            if error.errno in _MISSING_PATH_ERRNOS:
                return None
            raise
        if find_output(status):
            with Path(path).open("rb") as file:
                if detect_file_kind(file.read(HEAD_BYTES)) not in _NON_INPUT_KINDS:
                    require_not_output(path)
    return status


def get_file_identity(status: os.stat_result) -> tuple[int, int]:
    """Return a key that is equal for all links to one file."""
    return status.st_dev, status.st_ino


def _has_wildcard(text: str) -> bool:
    return glob.escape(text) != text


def _match_path_component(directory: str, part: str) -> list[str]:
    if not _has_wildcard(part):
        path = os.path.join(directory, part)  # noqa: PTH118 - keeps a leading ./
        return [path] if get_input_status(path, follow_links=False) else []
    entries = _list_entries(directory, include_hidden=part.startswith("."))
    return [path for path, entry in entries.items() if fnmatch.fnmatch(entry.name, part)]


def _iter_directories(roots: Iterable[str]) -> Iterator[str]:
    return (
        path for path, is_subdirectory in _walk_tree(roots, include_hidden=False) if is_subdirectory
    )


def _walk_tree(roots: Iterable[str], *, include_hidden: bool) -> Iterator[tuple[str, bool]]:
    """Yield (path, is a directory) in a deterministic order, with symlinks last."""
    for root in roots:
        with wrap_input_errors(root):  # a link to an ancestor directory is a cycle too
            visited = {
                get_file_identity(parent.stat()) for parent in Path(os.path.realpath(root)).parents
            }
        pending = [root]
        links: list[str] = []
        while pending or links:
            if not pending:
                pending, links = links[::-1], []
            path = pending.pop()
            status = get_input_status(path)
            if status is None or not stat.S_ISDIR(status.st_mode):
                yield path, False
            elif get_file_identity(status) not in visited:
                visited.add(get_file_identity(status))
                yield path, True
                entries = _list_entries(path, include_hidden=include_hidden)
                links += [entry_path for entry_path, entry in entries.items() if entry.is_symlink()]
                pending += [
                    entry_path
                    for entry_path in reversed(entries)
                    if not entries[entry_path].is_symlink()
                ]


def _list_entries(directory: str, *, include_hidden: bool) -> dict[str, os.DirEntry[str]]:
    """Return the entries by path, sorted by name. An empty `directory` is the current one."""
    with wrap_input_errors(directory or os.curdir):
        entries = sorted(os.scandir(directory or os.curdir), key=lambda entry: entry.name)
    return {
        entry.path if directory else entry.name: entry
        for entry in entries
        if include_hidden or not entry.name.startswith(".")
    }
