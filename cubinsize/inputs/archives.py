"""Static archives (`ar`): the GNU, BSD and Microsoft forms, and GNU's thin one.

After the 8-byte magic, each member has a 60-byte text header and is padded to an even offset.
Long names are `/OFFSET` into the `//` member (GNU, Microsoft) or `#1/LENGTH` (BSD).
"""

import os
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from cubinsize.errors import FormatError
from cubinsize.inputs.region import RegionReader

_MAGIC_BYTES = 8
_HEADER = struct.Struct("16s32x10s2s")  # name, size, end marker
_LONG_NAME = re.compile(rb"[^\n\0]{0,4096}")


class ArchiveMember(NamedTuple):
    name: str
    offset: int  # unused in a thin archive, whose data is in the file `name`
    size: int


def iter_archive_members(file: RegionReader, *, thin: bool) -> Iterator[ArchiveMember]:
    long_names = b""
    position = _MAGIC_BYTES
    while position < file.size:
        header = file.read_exact(position, _HEADER.size, "an archive member's header")
        name, size_text, marker = (field.rstrip(b" ") for field in _HEADER.unpack(header))
        if marker != b"`\n" or not size_text.isdigit():
            raise FormatError(f"corrupt archive member header at offset {position:#x}")
        offset, size = position + _HEADER.size, int(size_text)
        is_table = name.startswith(b"/") and not name[1:2].isdigit()
        stored_size = size if is_table or not thin else 0
        file.require_range(offset, stored_size, "an archive member")

        if name == b"//":
            long_names = file.read_exact(offset, size, "the table of long names")
        elif name == b"/" and position == _MAGIC_BYTES:
            _check_symbol_index(file, offset, size)
        elif not is_table:
            yield _resolve_member(file, name, offset, size, long_names)
        position = offset + stored_size + stored_size % 2


def _resolve_member(
    file: RegionReader, name: bytes, offset: int, size: int, long_names: bytes
) -> ArchiveMember:
    # In a thin archive, `/OFFSET:POSITION` is a member of another archive, which is read in full.
    if reference := re.fullmatch(rb"/(\d+)(?::\d+)?", name):
        match = _LONG_NAME.match(long_names, int(reference[1]))
        name = match[0] if match else b""
    elif re.fullmatch(rb"#1/\d+", name):
        length = min(int(name[3:]), size)
        name = file.read_exact(offset, length, "a member's name")
        offset, size = offset + length, size - length
    return ArchiveMember(os.fsdecode(name.partition(b"\0")[0].removesuffix(b"/")), offset, size)


def _check_symbol_index(file: RegionReader, offset: int, size: int) -> None:
    """Detect truncation between two members, which leaves index entries past the end of `file`."""
    index = file.read_exact(offset, size, "the symbol index")
    count = min(int.from_bytes(index[:4], "big"), max(size // 4 - 1, 0))
    if count:
        last_member = max(struct.unpack_from(f">{count}I", index, 4))
        file.require_range(last_member, _HEADER.size, "an archive member's header")
