"""Extrapolation of a slow codec's output size from slices of the input and a fast codec."""

import bz2
import lzma
import math
import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import zstandard
from isal import isal_zlib

from cubinsize.commands.whatif.compression_settings import SIZE_MODE, CodecSettings

FAST_ZSTD_THROUGHPUT = 200e6  # bytes per CPU-second
# The window of level 19.
_FAST_ZSTD = zstandard.ZstdCompressionParameters.from_level(5, window_log=23)
_SLICE_COUNT = 8
# The slow codec gains more on a whole image than on slices, per doubling of their size ratio. These
# constants cover 24 images of four libraries.
_GAIN_PER_DOUBLING, _BASE_ERROR, _ERROR_PER_DOUBLING = 0.012, 0.03, 0.015
_REMOVAL_ERROR = 0.25  # relative to the size delta

_ZIP_LEVEL = 6  # zlib's default, which Python's zipfile and the wheel builders use
_PACKAGE_ERROR = 0.01  # plus the relative difference between the real codec and the fast one


class PackageCodec(NamedTuple):
    compress: Callable[[bytes], bytes]
    throughput: float  # bytes per CPU-second, as is `fast_throughput`
    # Adjacent payloads are compressed together in runs of this size, which exceeds the window.
    run_bytes: int
    compress_fast: Callable[[bytes], bytes] = isal_zlib.compress
    fast_throughput: float = 400e6


def _compress_fast_zstd(data: bytes) -> bytes:
    return zstandard.ZstdCompressor(compression_params=_FAST_ZSTD).compress(data)


# By `PackageStorage`, at the default levels of the wheel builders, conda-build and tar.
PACKAGE_CODECS = {
    "deflate": PackageCodec(partial(zlib.compress, level=_ZIP_LEVEL), 25e6, 512 << 10),
    "bzip2": PackageCodec(bz2.compress, 10e6, 2 << 20),
    "zstd": PackageCodec(SIZE_MODE.compress, 2.4e6, 8 << 20, _compress_fast_zstd, 200e6),
    "xz": PackageCodec(lzma.compress, 2.4e6, 8 << 20, _compress_fast_zstd, 200e6),
}


class CompressedSample(NamedTuple):
    sample: bytes  # the complete output, unless `size` is extrapolated
    size: int
    error_bound: int = 0  # of `size`


def needs_extrapolation(settings: CodecSettings, size: int, sample_bytes: float) -> bool:
    return settings == SIZE_MODE and size > 2 * sample_bytes


def estimate_compressed_size(
    settings: CodecSettings, data: bytes, sample_bytes: float
) -> CompressedSample:
    """Compress `data`, or scale the fast codec's size by a ratio measured on `sample_bytes`."""
    if not needs_extrapolation(settings, len(data), sample_bytes):
        compressed = settings.compress(data)
        return CompressedSample(compressed, len(compressed))
    sample = b"".join(data[window] for window in _select_slices(len(data), sample_bytes))
    compressed = settings.compress(sample)
    doublings = math.log2(len(data) / sample_bytes)
    size = (
        _measure_fast_zstd_size(data)
        * len(compressed)
        / _measure_fast_zstd_size(sample)
        / (1 + _GAIN_PER_DOUBLING * doublings)
    )
    return CompressedSample(
        compressed, round(size), round(size * (_BASE_ERROR + _ERROR_PER_DOUBLING * doublings))
    )


def scale_compressed_size(stored: bytes, old: bytes, new: bytes) -> CompressedSample:
    """Scale `stored`, the compressed form of `old`, by the fast codec's ratio of `new` to `old`."""
    size = round(len(stored) * _measure_fast_zstd_size(new) / _measure_fast_zstd_size(old))
    return CompressedSample(stored[:size], size, round(abs(len(stored) - size) * _REMOVAL_ERROR))


def estimate_package_delta(
    codec: PackageCodec, old: bytes, new: bytes, sample_bytes: float, *, is_partial_removal: bool
) -> tuple[int, int]:
    """Return (compressed size of `new` minus that of `old`, error bound), in bytes.

    Inputs above 2 * `sample_bytes` use the fast codec, scaled by a sampled ratio.
    """
    if max(len(old), len(new)) <= 2 * sample_bytes:
        return len(codec.compress(new)) - len(codec.compress(old)), 0
    before, after = len(codec.compress_fast(old)), len(codec.compress_fast(new))
    # A partial removal is too small a difference to estimate from two separate samples.
    terms = [(after - before, old)] if is_partial_removal else [(-before, old), (after, new)]
    gains = [(size, _measure_codec_ratio(codec, data, sample_bytes)) for size, data in terms]
    error_bound = sum(abs(size) * (_PACKAGE_ERROR + abs(1 - gain)) for size, gain in gains)
    return round(sum(size * gain for size, gain in gains)), round(error_bound)


def _measure_codec_ratio(codec: PackageCodec, data: bytes, sample_bytes: float) -> float:
    if len(data) > sample_bytes:
        data = b"".join(data[window] for window in _select_slices(len(data), sample_bytes))
    return len(codec.compress(data)) / len(codec.compress_fast(data))


def _select_slices(size: int, total: float) -> list[slice]:
    width = int(total) // _SLICE_COUNT
    starts = (
        (2 * index + 1) * size // (2 * _SLICE_COUNT) - width // 2 for index in range(_SLICE_COUNT)
    )
    return [slice(start, start + width) for start in starts]


def _measure_fast_zstd_size(data: bytes) -> int:
    return len(_compress_fast_zstd(data))
