"""Find LLVM bitcode for NVIDIA GPUs in clang's offload containers.

The layout is that of llvm/Object/OffloadBinary.h, versions 1 and 2. Offsets are relative to the
magic. A cubin or PTX in such a container is found by the ordinary scan.
"""

import re
import struct

from cubinsize.errors import FormatError
from cubinsize.images.payload import Fatbin, wrap_bare_image
from cubinsize.inputs.region import RegionReader

OFFLOAD_MAGIC = b"\x10\xff\x10\xad"
LLVM_IR = "llvm-ir"

_HEADER = struct.Struct("<4xIQQQ")  # version, size, offset of the entries, their count in version 2
_ENTRY = struct.Struct("<H6xQQQQ")  # kind, offset and count of the strings, the image's span
_STRING = {1: struct.Struct("<QQ"), 2: struct.Struct("<QQ8x")}  # offsets of a key and its value
_BITCODE = 2
_MAX_ENTRIES, _MAX_STRINGS = 256, 16
_ARCH = re.compile(rb"sm_\d{2,4}[af]?")


def read_offload_bitcode(file: RegionReader, offset: int, end: int) -> list[Fatbin]:
    if offset + _HEADER.size > end:
        return []
    version, size, table, count = _HEADER.unpack(file.read_up_to(offset, _HEADER.size))
    count = 1 if version == 1 else count
    if version not in _STRING or table != _HEADER.size or count > _MAX_ENTRIES:
        return []  # an accidental magic, as in LLVM's own code
    if table + count * _ENTRY.size > min(size, end - offset):
        return []

    def read_string(start: int) -> bytes:
        return file.read_up_to(offset + start, 32).partition(b"\0")[0]

    images = []
    position = table  # images follow one another
    entries = _ENTRY.iter_unpack(file.read_up_to(offset + table, count * _ENTRY.size))
    for kind, strings_offset, string_count, image_offset, image_size in entries:
        if kind != _BITCODE:
            continue
        pairs = file.read_exact(
            offset + strings_offset,
            min(string_count, _MAX_STRINGS) * _STRING[version].size,
            "a table",
        )
        values = {
            read_string(key): read_string(value)
            for key, value in _STRING[version].iter_unpack(pairs)
        }
        if values.get(b"triple", b"").startswith(b"nvptx"):
            if not position <= image_offset < image_offset + image_size <= min(size, end - offset):
                raise FormatError(f"the offloaded bitcode at offset {offset:#x} is truncated")
            position = image_offset + image_size
            arch = _ARCH.fullmatch(values.get(b"arch", b""))
            label = arch[0].decode() if arch else None
            images.append(
                wrap_bare_image(
                    LLVM_IR, offset + image_offset, image_size, image_size, "none", label
                )
            )
    return images
