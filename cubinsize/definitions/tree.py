"""Read the C++ and CUDA files under source roots, without following symlinks."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cubinsize.atomic import require_not_output
from cubinsize.errors import FormatError
from cubinsize.names.paths import is_project_directory
from cubinsize.text import escape_log_commands, escape_unprintable

_SOURCE_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx")
_HEADER_SUFFIXES = (
    ".cuh", ".h", ".hpp", ".hh", ".hxx", ".inl", ".inc", ".ipp", ".tpp", ".tcc", ".cuhpp",
)  # fmt: skip
_MAX_FILE_BYTES = 16 << 20  # a larger file is a data table
# UTF-32 comes first, because its little-endian byte order mark starts with that of UTF-16.
_WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_FIRST_CHARACTER = re.compile(r"[\ufeff\t-~]")


@dataclass(frozen=True, eq=False)
class SourceFile:
    path: str  # absolute, with forward slashes
    name: str  # for display
    content: bytes

    @property
    def is_header(self) -> bool:
        return not self.name.endswith(_SOURCE_SUFFIXES)


def read_source_roots(roots: list[Path]) -> list[SourceFile]:
    """Name files relative to the current directory if they are inside it, else to their root.

    An absolute root is its own base unless the current directory is a project's.
    """
    working_directory = Path.cwd().resolve()
    resolved = sorted({root.resolve() for root in roots})
    relative = {root.resolve() for root in roots if not root.is_absolute()}
    is_project = is_project_directory(working_directory)
    return [
        file
        for root in resolved
        if not any(other in root.parents and _is_walked(root, other) for other in resolved)
        for file in read_directory(
            root,
            working_directory
            if root.is_relative_to(working_directory) and (is_project or root in relative)
            else root,
        )
    ]


def read_directory(directory: Path, base: Path) -> Iterator[SourceFile]:
    prefix_length = len(base.as_posix().rstrip("/")) + 1
    for entry in _iter_source_entries(str(directory)):
        path = entry.path.replace(os.sep, "/")
        name = os.fsencode(path[prefix_length:]).decode(errors="replace")
        require_not_output(entry)
        try:
            yield SourceFile(path, name, _read_source(entry))
        except OSError as error:
            warn_skipped_source(name, error.strerror)
        except FormatError as error:
            warn_skipped_source(name, error)


def warn_skipped_source(name: str, cause: object) -> None:
    """Log a warning. It is no error, because only parameter names and lines are lost."""
    message = escape_unprintable(f"cubinsize: skipped the source {name}: {cause}")
    logging.getLogger("cubinsize").warning("%s", escape_log_commands(message))


def _read_source(entry: os.DirEntry[str]) -> bytes:
    """Return the file's text in an ASCII-compatible encoding, with LF line endings."""
    with open(entry, "rb", buffering=0) as file:  # noqa: PTH123
        if os.fstat(file.fileno()).st_size > _MAX_FILE_BYTES:
            raise FormatError(f"larger than {_MAX_FILE_BYTES >> 20} MiB")
        content = file.readall()
    if b"\0" in content[:4] or content.startswith((b"\xff\xfe", b"\xfe\xff")):
        content = _transcode_to_utf8(content)
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _transcode_to_utf8(content: bytes) -> bytes:
    for encoding in _WIDE_ENCODINGS:
        with suppress(UnicodeDecodeError):
            if _FIRST_CHARACTER.match(text := content.decode(encoding)):
                return text.encode()
    raise FormatError("not valid UTF-8, UTF-16 or UTF-32 text")


def _is_walked(directory: Path, root: Path) -> bool:
    return not any(part.startswith(".") for part in directory.relative_to(root).parts)


def _iter_source_entries(root: str) -> Iterator[os.DirEntry[str]]:
    pending = [root]
    while pending:
        directory = pending.pop()
        try:
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except OSError as error:
            warn_skipped_source(f"directory {directory}", error.strerror)
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if not entry.name.startswith("."):
                    pending.append(entry.path)
            elif entry.name.endswith(_SOURCE_SUFFIXES + _HEADER_SUFFIXES) and entry.is_file(
                follow_symlinks=False
            ):
                yield entry
