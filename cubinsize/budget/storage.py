"""Rewrites a budget file without losing a concurrent change by another process."""

import codecs
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
lazy import fcntl

from cubinsize.atomic import is_descriptor, write_atomically
from cubinsize.budget.parser import parse_budget, read_budget
from cubinsize.errors import OutputError


def require_rewritable(path: str) -> None:
    if Path(path).exists() and not Path(path).is_file():
        raise OutputError(f"cannot update {path}: it is not a regular file")
    if is_descriptor(path):  # a write would go to its offset instead of replacing the content
        raise OutputError(f"cannot update {path}: it is a file descriptor; give a path")


@contextmanager
def lock_budget(path: str) -> Iterator[bytes]:
    """Yield the content of `path`, and block other updates if the file system has locks."""
    require_rewritable(path)
    with ExitStack() as stack:
        if sys.platform != "win32":
            with suppress(OSError):  # lock the directory, because the file is replaced
                directory = os.open(Path(os.path.realpath(path)).parent, os.O_RDONLY)
                stack.callback(os.close, directory)
                fcntl.flock(directory, fcntl.LOCK_EX)
        yield read_budget(path)


def rewrite_budget(path: str, old_content: bytes, text: str) -> None:
    bom = codecs.BOM_UTF8 if old_content.startswith(codecs.BOM_UTF8) else b""
    content = bom + text.encode()
    parse_budget(content, path)  # an invalid file must not replace a valid one
    if read_budget(path) != old_content:  # a text editor takes no lock
        raise OutputError(f"{path} changed while it was being updated; try again")
    write_atomically(path, content)
