"""The policy for a file that cannot be measured: an error, or skipped.

Content determines how a file is read. Its name only determines whether unreadable content in a
directory or package is corruption, since a skipped library would look like a size reduction.
"""

import errno
import os
import re
from pathlib import Path

from cubinsize.errors import FormatError
from cubinsize.inputs.kinds import FileKind, format_unsupported_archive_error

_MISSING_CONTENT_KINDS = {FileKind.EMPTY, FileKind.ZEROED, FileKind.LFS_POINTER}
_ERROR_MESSAGES = {
    FileKind.EMPTY: "the file is empty",
    FileKind.ZEROED: "not a binary: too short for any header, or it starts with zeros",
    FileKind.LFS_POINTER: "a Git LFS pointer, not the file itself; run `git lfs pull`",
    FileKind.LINKER_SCRIPT: "a linker script, not a library; pass the library that it names",
    FileKind.UNKNOWN: "not an ELF, PE, COFF, fatbin, cubin or PTX file, an archive or a package",
}

# For each pattern of extensions: the kinds of content that indicate corruption.
_CORRUPT_KINDS_BY_EXTENSION = {
    r"so(\.\d+)*|dll|pyd|[oa]|cubin|fatbin|ptx|whl|conda": {
        *_MISSING_CONTENT_KINDS,
        FileKind.UNKNOWN,
    },
    r"obj|lib|exe|snapshot": _MISSING_CONTENT_KINDS,
    # A tar without members is all zeros.
    r"zip|deb|rpm|msi|iso|7z|tgz|tar(\.([gxl]?z|bz2|zst|lz4|lzma|lzo|br))?": {
        FileKind.EMPTY,
        FileKind.LFS_POINTER,
        FileKind.UNKNOWN,
    },
}
_EXTENSION_RULES = [
    (re.compile(rf"\.({extensions})$", re.I), kinds)
    for extensions, kinds in _CORRUPT_KINDS_BY_EXTENSION.items()
]
# The prefix with which a container image layer records the deletion of a file in an earlier layer.
_WHITEOUT = ".wh."


def check_content(name: str, kind: FileKind, head: bytes, *, named_by_user: bool) -> None:
    """Raise FormatError unless a file of the unreadable `kind` may be skipped."""
    if kind is FileKind.UNSUPPORTED_ARCHIVE:
        raise FormatError(format_unsupported_archive_error(head))
    if kind in (_ERROR_MESSAGES if named_by_user else _get_corrupt_kinds(name)):
        raise FormatError(_ERROR_MESSAGES[kind])


def check_special_file(path: str, *, named_by_user: bool) -> None:
    """Raise unless the pipe, device or dangling symlink at `path` may be skipped."""
    is_required = named_by_user or bool(_get_corrupt_kinds(path))
    try:
        Path(path).stat()
    except OSError as error:
        if not Path(path).is_symlink():
            raise
        target = str(Path(path).readlink())
        # Without an alphabetic extension, the target may have been an executable or a directory.
        may_be_input = error.errno != errno.ELOOP and not Path(path).suffix[1:2].isalpha()
        if is_required or may_be_input or _get_corrupt_kinds(target):
            cause = f"a link to {target}: {error.strerror}; restore the target, or remove the link"
            raise FormatError(cause) from None
    else:
        if is_required:
            raise FormatError("not a regular file")


def _get_corrupt_kinds(name: str) -> set[FileKind]:
    # `name` need not be a valid path, so pathlib is not used.
    if not os.path.basename(name).startswith(_WHITEOUT):  # noqa: PTH119
        for pattern, kinds in _EXTENSION_RULES:
            if pattern.search(name):
                return kinds
    return set()
