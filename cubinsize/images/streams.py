"""Read device code that an application compressed itself, as a gzip member or a zstd frame."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import replace

import zstandard

from cubinsize.constants import Codec
from cubinsize.errors import FormatError, wrap_parser_errors
from cubinsize.images.codecs import decompress_stream
from cubinsize.images.payload import CUBIN, Fatbin, Payload, check_image_size, wrap_bare_image
from cubinsize.inputs import elf_layout as elf
from cubinsize.inputs.kinds import HEAD_BYTES, FileKind, detect_file_kind
from cubinsize.inputs.region import MemoryReader, RegionReader

_ALIGNMENT = 64
_FRAME_HEADER_BYTES = 18  # the maximum for zstd


def read_compressed_code(
    file: RegionReader,
    offset: int,
    end: int,
    codec: Codec,
    search: Callable[[RegionReader], Iterable[Fatbin]],
) -> list[Fatbin]:
    """Return the stream at `offset` if it starts with device code. `search` finds its images."""
    kind = _detect_content_kind(file, offset, codec)
    if kind is None:
        return []
    with wrap_parser_errors(f"{codec} data at offset {offset:#x}"):
        head = file.read_up_to(offset, _FRAME_HEADER_BYTES)
        if codec == "zstd" and kind is FileKind.CUBIN and zstandard.frame_content_size(head) > 0:
            # The headers give both sizes, so decompression is left to a worker.
            size = _measure_zstd_frame(file, offset, head)
            uncompressed_size = zstandard.frame_content_size(head)
            container = wrap_bare_image(CUBIN, offset, size, uncompressed_size, codec)
        else:
            data, size = decompress_stream(file, offset, codec)
            inner = [
                payload for fatbin in search(MemoryReader(data)) for payload in fatbin.payloads
            ]
            container = Fatbin(
                offset, size, (_wrap_payloads(inner, offset, size, codec),) if inner else ()
            )
    if offset + container.size > end:
        raise FormatError(f"the {codec} data at offset {offset:#x} is truncated")
    return [container]


def _detect_content_kind(file: RegionReader, offset: int, codec: Codec) -> FileKind | None:
    # Try the short read first, so that later corruption is not mistaken for an accidental magic.
    with suppress(FormatError):
        for size in (elf.HEADER.size, HEAD_BYTES):
            kind = detect_file_kind(decompress_stream(file, offset, codec, max_bytes=size)[0])
            if kind in (FileKind.CUBIN, FileKind.FATBIN, FileKind.PTX):
                return kind
    return None


def _wrap_payloads(inner: list[Payload], offset: int, size: int, codec: Codec) -> Payload:
    """Return a payload that decompresses to the concatenation of the decompressed `inner` ones."""
    parts, starts = [], []
    uncompressed_size = 0
    for payload in inner:
        starts.append(uncompressed_size + -uncompressed_size % _ALIGNMENT)
        parts += [replace(part, start=starts[-1] + part.start) for part in payload.images]
        uncompressed_size = starts[-1] + payload.uncompressed_size
    check_image_size(uncompressed_size, offset)
    inner_payloads = tuple(zip(starts, inner, strict=True))
    return Payload(offset, size, uncompressed_size, codec, tuple(parts), inner=inner_payloads)


def _measure_zstd_frame(file: RegionReader, offset: int, head: bytes) -> int:
    """Walk the blocks of a zstd frame (RFC 8878, section 3.1.1.2)."""
    size = zstandard.frame_header_size(head)
    is_last = False
    while not is_last:
        block = int.from_bytes(file.read_exact(offset + size, 3, "a zstd block"), "little")
        is_last, repeats_one_byte = bool(block & 1), block >> 1 & 3 == 1
        size += 3 + (1 if repeats_one_byte else block >> 3)
    return size + 4 * zstandard.get_frame_parameters(head).has_checksum
