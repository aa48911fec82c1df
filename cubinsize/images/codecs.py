"""Decompress a payload into a buffer that the caller reuses."""

import zlib

import cramjam
import zstandard

from cubinsize.constants import Codec
from cubinsize.errors import FormatError
from cubinsize.images.payload import Payload, check_image_size
from cubinsize.inputs.region import MemoryReader, RegionReader

_GZIP = 16 + zlib.MAX_WBITS
_FIRST_READ_BYTES = 256  # yields the first bytes even if later ones are corrupt
_READ_BYTES = 4096  # a zstd frame can expand 30,000 times
# The input that may precede any output: a file name for gzip, and a whole block for zstd.
_MAX_LEAD_BYTES = {"gzip": 4096, "zstd": 1 << 18}


def decompress_into(
    target: memoryview, file: RegionReader, payload: Payload, zstd: zstandard.ZstdDecompressor
) -> None:
    """Fill `target`, which has the payload's uncompressed size."""
    if payload.inner:
        content = MemoryReader(decompress_stream(file, payload.offset, payload.codec)[0])
        for start, inner in payload.inner:
            if inner.is_readable:
                decompress_into(
                    target[start : start + inner.uncompressed_size], content, inner, zstd
                )
        return
    if payload.codec == "none":
        file.seek(payload.offset)
        missing_bytes = len(target) - payload.size  # the zero that CuPy strips from a cubin
        size = file.readinto(target[: payload.size]) + missing_bytes
        target[payload.size :] = bytes(missing_bytes)
    else:
        compressed = file.read_exact(payload.offset, payload.size, "an image")
        try:
            if payload.codec == "zstd":
                size = _decompress_zstd(target, compressed, zstd)
            else:
                size = cramjam.lz4.decompress_block_into(compressed, target, len(target))
        except (zstandard.ZstdError, cramjam.DecompressionError) as error:
            cause = str(error).rpartition("error: ")[2].partition(". ")[0]
            raise FormatError(f"its {payload.codec} data does not decompress ({cause})") from None
    if size != len(target):
        raise FormatError(f"it does not decompress to the {len(target):,} bytes in its header")


def decompress_payload(file: RegionReader, payload: Payload) -> bytearray:
    data = bytearray(payload.uncompressed_size)
    decompress_into(memoryview(data), file, payload, zstandard.ZstdDecompressor())
    return data


def decompress_stream(
    file: RegionReader, offset: int, codec: Codec, *, max_bytes: int | None = None
) -> tuple[bytes, int]:
    """Return (content, compressed size) of a gzip member or zstd frame of unknown size."""
    decompressor = (
        zlib.decompressobj(_GZIP)
        if codec == "gzip"
        else zstandard.ZstdDecompressor().decompressobj()
    )
    content = bytearray()
    size = 0
    while not decompressor.eof and (max_bytes is None or len(content) < max_bytes):
        compressed = file.read_up_to(offset + size, _READ_BYTES if size else _FIRST_READ_BYTES)
        if not compressed:
            raise FormatError(f"the {codec} data at offset {offset:#x} is truncated")
        size += len(compressed)
        try:
            content += decompressor.decompress(compressed)
        except (zlib.error, zstandard.ZstdError) as error:
            raise FormatError(
                f"the {codec} data at offset {offset:#x} does not decompress"
            ) from error
        check_image_size(len(content), offset)
        if max_bytes and size > max_bytes + _MAX_LEAD_BYTES[codec]:
            break
    return bytes(content[:max_bytes]), size - len(decompressor.unused_data)


def _decompress_zstd(
    target: memoryview, compressed: bytes, zstd: zstandard.ZstdDecompressor
) -> int:
    stream = zstd.stream_reader(compressed)
    return stream.readinto(target) + len(stream.read(1))
