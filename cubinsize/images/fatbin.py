"""Fatbin containers and their entries.

NVIDIA does not document the layout. It was established by comparing the output of nvcc 11.8 to
13.5 with what cuobjdump prints for it.
"""

import re
import struct
from collections.abc import Iterator

from msgspec import Struct

from cubinsize.constants import Codec
from cubinsize.errors import FormatError
from cubinsize.images.payload import CUBIN, PTX, Fatbin, Payload, PayloadImage, check_image_size
from cubinsize.inputs.kinds import FATBIN_MAGIC
from cubinsize.inputs.region import RegionReader

_CONTAINER = struct.Struct("<8sQ")  # magic, size of the entries
_ENTRY = struct.Struct("<HHIQII4xIIIQQQ")
_PAIR = struct.Struct("<II")


class _FatbinEntry(Struct, frozen=True):
    kind: int
    version: int
    header_size: int  # in a concatenated member's header: its offset in the uncompressed stream
    padded_size: int
    compressed_size: int
    options_offset: int  # of an (offset, length) pair, or of a concatenated entry's member table
    sm: int
    identifier_offset: int
    identifier_length: int
    flags: int
    scrambling: int  # 0 unless the payload is scrambled
    uncompressed_size: int


START_BYTES = 20
_START = re.compile(FATBIN_MAGIC + rb".{10}\x01\x01", re.DOTALL)  # through the entry's version
_VERSION = 0x0101
_CONCATENATED = 0x100
_KINDS = {1: (PTX, "compute"), 2: (CUBIN, "sm"), 8: ("lto-ir", "lto"), 0x80: ("tile-ir", "tile")}

_LZ4 = 0x2000
_ZSTD = 0x8000
_SCRAMBLED = 0x10000
_SUFFIX_A = 0x100000
_SUFFIX_F = 0x200000

# Format limits: an LZ4 length byte adds 255, and a 4-byte zstd block repeats 128 KiB.
_MAX_RATIO = {"none": 1, "lz4": 255, "zstd": 32_768}


def find_start(data: bytes) -> int | None:
    """Return the offset of the first fatbin magic in `data` that is followed by an entry header."""
    match = _START.search(data)
    return match.start() if match else None


def read_fatbin(file: RegionReader, offset: int, limit: int) -> Fatbin:
    """Read the container at `offset`, which must end by `limit`."""
    magic, size = _CONTAINER.unpack(file.read_exact(offset, _CONTAINER.size, "a fatbin header"))
    if magic != FATBIN_MAGIC:
        raise FormatError(f"expected a fatbin at offset {offset:#x}, found bytes {magic.hex(' ')}")
    position = offset + _CONTAINER.size
    end = position + size
    file.require_range(position, size, "a fatbin")
    if end > limit:
        raise FormatError(f"the fatbin at offset {offset:#x} runs past the end of its section")
    payloads = []
    while position < end:
        payloads.append(_read_entry(file, position, end))
        position += payloads[-1].size + payloads[-1].overhead
    return Fatbin(offset, end - offset, tuple(payloads))


def _read_entry(file: RegionReader, offset: int, end: int) -> Payload:
    def make_error(cause: str) -> FormatError:
        return FormatError(f"the fatbin entry at offset {offset:#x} {cause}")

    entry = _FatbinEntry(*_ENTRY.unpack(file.read_exact(offset, _ENTRY.size, "a fatbin entry")))
    if entry.header_size < _ENTRY.size or entry.kind == 0:
        raise make_error("has a corrupt header")
    if entry.padded_size == 0:
        raise make_error("has a size of zero")
    if offset + entry.header_size + entry.padded_size > end:
        raise make_error("runs past the end of its fatbin")

    codec: Codec = "zstd" if entry.flags & _ZSTD else "lz4" if entry.flags & _LZ4 else "none"
    size = uncompressed_size = entry.padded_size
    if codec != "none":
        size, uncompressed_size = entry.compressed_size, entry.uncompressed_size
        if size == 0 or uncompressed_size == 0:
            raise make_error("is compressed and has a size of zero")
        if size > entry.padded_size:
            raise make_error("has a compressed size past its own end")
    elif entry.compressed_size and not entry.flags & _SCRAMBLED:
        raise make_error(f"has an unknown compression (flags {entry.flags:#x})")
    check_image_size(uncompressed_size, offset)
    if uncompressed_size > size * _MAX_RATIO[codec]:
        raise make_error(f"claims {uncompressed_size:,} bytes, more than its {codec} data can hold")

    header = file.read_exact(offset, entry.header_size, "a fatbin entry")
    try:
        if entry.kind == _CONCATENATED:
            parts = tuple(_iter_members(header, entry, uncompressed_size))
        else:
            parts = (_parse_image(header, entry, 0, uncompressed_size),)
    except struct.error, ValueError:
        raise make_error("has a corrupt header") from None
    overhead = entry.header_size + entry.padded_size - size
    return Payload(offset + entry.header_size, size, uncompressed_size, codec, parts, overhead)


def _get_options_span(header: bytes | memoryview, entry: _FatbinEntry) -> tuple[int, int]:
    return _PAIR.unpack_from(header, entry.options_offset) if entry.options_offset else (0, 0)


def _parse_image(
    header: bytes | memoryview, entry: _FatbinEntry, start: int, size: int
) -> PayloadImage:
    def read_text(offset: int, length: int) -> str:
        return str(header[offset : offset + length], "utf-8", "replace") if length else ""

    kind, prefix = _KINDS.get(entry.kind) or (f"kind-{entry.kind:#x}",) * 2
    # An opaque image is never decompressed, so a corrupt header must not be accepted as one.
    if entry.kind not in _KINDS and entry.version != _VERSION:
        raise ValueError("neither the kind nor the version is known")
    if entry.flags & _SCRAMBLED and kind in (CUBIN, PTX):
        if not entry.scrambling:
            raise ValueError("only its flag says that it is scrambled")
        kind = f"scrambled-{kind}"
    suffix = "a" if entry.flags & _SUFFIX_A else "f" if entry.flags & _SUFFIX_F else ""
    identifier = read_text(entry.identifier_offset, entry.identifier_length)
    # A cubin's are binary.
    options = read_text(*_get_options_span(header, entry)) if kind == PTX else ""
    return PayloadImage(kind, f"{prefix}_{entry.sm}{suffix}", start, size, identifier, options)


def _iter_members(
    header: bytes, entry: _FatbinEntry, uncompressed_size: int
) -> Iterator[PayloadImage]:
    """Parse the table of a concatenated entry: a count, a size, and one entry header per member."""
    count, _ = _PAIR.unpack_from(header, entry.options_offset)
    table = memoryview(header)[entry.options_offset + _PAIR.size :]
    end = 0
    for _ in range(count):
        member = _FatbinEntry(*_ENTRY.unpack_from(table))
        start, size = member.header_size, member.padded_size
        if start < end or size == 0 or start + size > uncompressed_size:
            raise ValueError("a member lies outside the stream")
        end = start + size
        yield _parse_image(table, member, start, size)
        # A member header's length is not stored: it ends after its last string, aligned to 8 bytes.
        strings = [(member.identifier_offset, member.identifier_length)]
        strings.append(_get_options_span(table, member))
        length = max([_ENTRY.size] + [offset + length + 1 for offset, length in strings if offset])
        table = table[-(-length // 8) * 8 :]
    if count == 0 or uncompressed_size - end >= 64:  # more than alignment padding remains
        raise ValueError("members are missing")
