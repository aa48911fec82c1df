"""Find device code among host bytes, which cuobjdump does not list.

cuFFT keeps its fatbins in `.ldata`, and cuBLASLt has cubins that are bare zstd frames. Each magic
number also occurs by chance, so a match counts only if a plausible header follows it.
"""

from collections.abc import Iterator

import numpy as np

from cubinsize.arrays import find_true_indices, to_ints
from cubinsize.constants import Codec
from cubinsize.errors import FormatError
from cubinsize.images import fatbin
from cubinsize.images.offload import OFFLOAD_MAGIC, read_offload_bitcode
from cubinsize.images.payload import CUBIN, Fatbin, wrap_bare_image
from cubinsize.images.streams import read_compressed_code
from cubinsize.inputs import elf_layout as elf
from cubinsize.inputs.kinds import ELF_MAGIC, FATBIN_MAGIC, GZIP_MAGIC, ZSTD_MAGIC
from cubinsize.inputs.region import RegionReader
lazy from cubinsize.images.ptx_text import read_ptx_module  # its patterns take time to compile

_CHUNK_BYTES = 1 << 18  # fits in the L2 cache
_SHORT_GAP_BYTES = 64  # too short to hold a kernel
_PTX_MAGIC = b".version"
_CODECS: dict[bytes, Codec] = {ZSTD_MAGIC: "zstd", GZIP_MAGIC: "gzip"}
_MAGICS = (FATBIN_MAGIC[:4], ELF_MAGIC, OFFLOAD_MAGIC, _PTX_MAGIC, *_CODECS)
_MAGIC_BYTES = max(map(len, _MAGICS))
_PAIRS = [
    int.from_bytes(magic[offset : offset + 2], "little") for magic in _MAGICS for offset in (0, 1)
]
_TRIPLES = np.array([int.from_bytes(magic[:3], "little") for magic in _MAGICS], np.uint32)


def scan_for_fatbins(
    file: RegionReader, start: int, end: int, *, is_nested: bool = False
) -> Iterator[Fatbin]:
    """Yield the device code from `start` to `end`. If `is_nested`, skip compressed streams."""
    consumed_end = start
    base = start
    while base + _MAGIC_BYTES <= end:
        chunk = file.read_exact(base, min(_CHUNK_BYTES, end - base), "host data")
        for hit, magic in _find_magics(chunk):
            if base + hit < consumed_end or (is_nested and magic in _CODECS):
                continue
            containers = _read_at_magic(file, magic, base + hit, consumed_end, end)
            while containers:
                yield from (container for container in containers if container.payloads)
                consumed_end = containers[-1].offset + containers[-1].size
                # Where there is one fatbin, thousands often follow, and need no search.
                containers = _find_fatbin_near(file, consumed_end, _SHORT_GAP_BYTES, end)
        base = max(consumed_end, base + len(chunk) - (_MAGIC_BYTES - 1))


def _find_magics(chunk: bytes) -> list[tuple[int, bytes]]:
    """Return (offset, magic) of the magics in `chunk`, several times faster than bytes.find."""
    # Wherever a magic starts, its first two bytes or the next two are one of these aligned pairs.
    starts = len(chunk) - (_MAGIC_BYTES - 1)
    pairs = np.frombuffer(chunk, "<u2", starts // 2 + 1)
    is_candidate = np.zeros(len(pairs), np.bool_)
    for pair in _PAIRS:
        is_candidate |= pairs == pair
    offsets = to_ints(2 * find_true_indices(is_candidate)[:, None] - [1, 0]).ravel()
    offsets = offsets[(offsets >= 0) & (offsets < starts)]
    triples = np.ndarray(starts, "<u4", chunk, strides=(1,))[offsets] & 0xFFFFFF
    hit, magic = np.nonzero(triples[:, None] == _TRIPLES)
    hits = zip(offsets[hit].tolist(), magic.tolist(), strict=True)
    return [
        (offset, _MAGICS[magic])
        for offset, magic in hits
        if chunk.startswith(_MAGICS[magic], offset)
    ]


def _read_at_magic(
    file: RegionReader, magic: bytes, offset: int, consumed_end: int, end: int
) -> list[Fatbin]:
    if magic in _CODECS:
        return read_compressed_code(file, offset, end, _CODECS[magic], _scan_nested)
    if magic == ELF_MAGIC:
        return _read_bare_cubin(file, offset, end)
    if magic == OFFLOAD_MAGIC:
        return read_offload_bitcode(file, offset, end)
    if magic == _PTX_MAGIC:
        return read_ptx_module(file, offset, consumed_end, end)
    return _find_fatbin_near(file, offset, 0, end)


def _scan_nested(content: RegionReader) -> Iterator[Fatbin]:
    return scan_for_fatbins(content, 0, content.size, is_nested=True)


def _find_fatbin_near(file: RegionReader, offset: int, max_distance: int, end: int) -> list[Fatbin]:
    distance = fatbin.find_start(
        file.read_up_to(offset, min(max_distance + fatbin.START_BYTES, end - offset))
    )
    if distance is None:
        return []
    container = fatbin.read_fatbin(file, offset + distance, end)
    if not container.payloads:  # though an entry follows its header
        raise FormatError(f"the fatbin at offset {container.offset:#x} has a size of zero")
    return [container]


def _read_bare_cubin(file: RegionReader, offset: int, end: int) -> list[Fatbin]:
    header = elf.parse_cubin_header(file.read_up_to(offset, elf.HEADER.size))
    if header is None or offset + header.section_table + header.section_size > end:
        return []
    table = offset + header.section_table
    null = np.frombuffer(file.read_exact(table, header.section_size, "a cubin"), elf.SECTION)[0]
    table_bytes = (header.section_count or int(null["size"])) * header.section_size
    if null["type"] != 0 or not 0 < table_bytes <= end - table:
        return []
    sections = np.frombuffer(file.read_exact(table, table_bytes, "a cubin"), elf.SECTION)
    if elf.SHT_STRTAB not in sections["type"]:
        return []  # a linker's template for the header, with no cubin behind it
    content_sections = sections[~np.isin(sections["type"], elf.NOBITS_SECTION_TYPES)]
    size = max(
        header.section_table + table_bytes,
        header.tables_end,
        int((content_sections["offset"] + content_sections["size"]).max()),
    )
    if offset + size > end:
        raise FormatError(f"the cubin at offset {offset:#x} is truncated")
    return [wrap_bare_image(CUBIN, offset, size, size, "none")]
