"""Temporary paths that a signal handler can remove without unwinding the stack."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_active_paths: set[Path] = set()


@contextmanager
def allocate_temp_path(directory: Path, prefix: str) -> Iterator[Path]:
    """Yield an unused path in `directory`, and remove whatever is created there on exit."""
    path = directory / f"{prefix}{os.urandom(8).hex()}"
    _active_paths.add(path)
    try:
        yield path
    finally:
        _remove_path(path)
        _active_paths.discard(path)


def remove_temp_paths() -> None:
    for path in list(_active_paths):
        _remove_path(path)


def _remove_path(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
