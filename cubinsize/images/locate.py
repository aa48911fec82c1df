"""List the device code of each binary, without decompressing it."""

import gc
import hashlib
from collections.abc import Iterable, Iterator
from copy import replace

from msgspec import Struct

from cubinsize.errors import FormatError, wrap_input_errors
from cubinsize.host.layout import FatbinSection, HostLayout
from cubinsize.images.fatbin import read_fatbin
from cubinsize.images.payload import CUBIN, PTX, Fatbin, wrap_bare_image
from cubinsize.images.scan import scan_for_fatbins
from cubinsize.inputs import elf_layout as elf
from cubinsize.inputs.kinds import CUPY_HASH_BYTES, HEAD_BYTES, FileKind, detect_file_kind
from cubinsize.inputs.region import RegionReader
from cubinsize.inputs.walk import BinaryFile, InputWalker
lazy from cubinsize.host.elf import read_elf_layout
lazy from cubinsize.host.windows import read_coff_layout, read_pe_layout

# pyelftools leaves 100 kB of reference cycles per file, and the CLI disables the collector.
_FILES_PER_COLLECTION = 32


class FatbinLocation(Struct, frozen=True):
    binary: BinaryFile
    host: HostLayout
    fatbin: Fatbin


def locate_fatbins(inputs: Iterable[str | bytes], walk: InputWalker) -> Iterator[FatbinLocation]:
    """Yield each fatbin of each binary as it is found, so that workers can start early.

    A binary without device code yields an empty fatbin, since its host bytes count too.
    """
    binaries = (binary for source in inputs for binary in walk.iter_binaries(source))
    for count, binary in enumerate(binaries, 1):
        has_code = False
        with wrap_input_errors(binary.entry.name), binary.region.open() as file:
            host = _read_host_layout(file, binary.kind)
            for fatbin in _iter_fatbins(file, binary, host):
                has_code |= bool(fatbin.payloads)
                yield FatbinLocation(binary, host, fatbin)
        if not has_code:
            walk.discard(binary)
            yield FatbinLocation(binary, host, Fatbin(0, 0, ()))
        if count % _FILES_PER_COLLECTION == 0:
            gc.collect(0)


def _read_host_layout(file: RegionReader, kind: FileKind) -> HostLayout:
    # These readers are imported lazily: pyelftools takes 25 ms to load, and lief 300 ms.
    if kind is FileKind.ELF:
        return read_elf_layout(file)
    if kind in (FileKind.PE, FileKind.COFF):
        return read_pe_layout(file) if kind is FileKind.PE else read_coff_layout(file)
    return HostLayout()


def _iter_fatbins(file: RegionReader, binary: BinaryFile, host: HostLayout) -> Iterator[Fatbin]:
    start, kind = 0, binary.kind
    if kind is FileKind.CUPY:
        _check_cupy_hash(file)
        start = CUPY_HASH_BYTES
        kind = detect_file_kind(file.read_up_to(start, HEAD_BYTES))
    size = file.size - start
    if kind is FileKind.CUBIN:
        # CuPy mistakes the last byte of NVRTC's cubin for a terminating NUL, and strips it. That is
        # the top byte of a 64-bit field, so nothing is lost.
        header = elf.parse_cubin_header(file.read_up_to(start, elf.HEADER.size))
        may_be_from_cupy = binary.kind is FileKind.CUPY or binary.entry.is_in_memory
        is_stripped = may_be_from_cupy and header is not None and header.tables_end == size + 1
        yield wrap_bare_image(CUBIN, start, size, size + is_stripped, "none")
    elif kind is FileKind.PTX:
        yield wrap_bare_image(PTX, start, size, size, "none")
    elif kind is FileKind.FATBIN:
        yield from _iter_section_fatbins(file, FatbinSection("the file", start, size, False))
    else:
        sections = sorted(host.sections, key=lambda section: section.offset)
        for section in sections:
            if section.offset < start:
                raise FormatError(f"section {section.name} overlaps another fatbin section")
            start = section.offset + section.size
            yield from _iter_section_fatbins(file, section)
        position = 0
        known = [(section.offset, section.size) for section in sections] + host.tables
        for offset, length in sorted([*known, (file.size, 0)]):
            yield from scan_for_fatbins(file, position, offset)
            position = max(position, offset + length)


def _check_cupy_hash(file: RegionReader) -> None:
    file.seek(0)
    recorded = file.read(CUPY_HASH_BYTES)
    actual = hashlib.file_digest(file, lambda: hashlib.sha1(usedforsecurity=False))
    if actual.hexdigest().encode() != recorded:
        raise FormatError("corrupt or truncated CuPy cache file: it does not match its hash")


def _iter_section_fatbins(file: RegionReader, section: FatbinSection) -> Iterator[Fatbin]:
    """Yield the fatbins of `section`. Anything else but zero padding is corruption."""
    position, end = section.offset, section.offset + section.size
    while True:
        start = _skip_zeros(file, position, end)
        is_wiped = position == section.offset and start == end
        if is_wiped or start - position > (section.max_padding or section.size):
            raise FormatError(f"{section.name} has no fatbin at offset {position:#x}, only zeros")
        if start == end:
            return
        fatbin = read_fatbin(file, start, end)
        yield replace(fatbin, awaits_link=section.awaits_link)
        position = start + fatbin.size


def _skip_zeros(file: RegionReader, position: int, end: int) -> int:
    while position < end:
        chunk = file.read_exact(position, min(512, end - position), "a fatbin section")
        remainder = chunk.lstrip(b"\0")
        position += len(chunk) - len(remainder)
        if remainder:
            break
    return position
