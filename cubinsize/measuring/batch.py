"""A worker's unit of work: decompress payloads into one arena, and measure all their images."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import zstandard
from msgspec import Struct

from cubinsize.arrays import Ints, to_ints
from cubinsize.cubin.measure import measure_cubins
from cubinsize.errors import FormatError, InputError, wrap_input_errors
from cubinsize.images.arena import Arena, ImageError, ImageSpan
from cubinsize.images.codecs import decompress_into
from cubinsize.images.payload import CUBIN, PTX, Payload, PayloadImage
from cubinsize.inputs.region import FileRegion
from cubinsize.measuring.ptx import measure_ptx
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.rows import (
    Category,
    ImageBuildInfo,
    ImageMeasurements,
    Rows,
    SymbolInterner,
    make_empty_calls,
    make_zero_sizes,
)
from cubinsize.names.demangle import TimeLimit
lazy from cubinsize.host.reachability.analysis import KernelReachability, analyze_reachability

# Larger batches amortize numpy's call overhead, and smaller ones stay in the cache.
_BATCH_BYTES = 96 << 20
_FIRST_BATCH_BYTES = 16 << 20  # small at first, so that a small library keeps all workers busy
_ARENA_BYTES = 256 << 20  # untouched pages are free, whereas growing zeroes every page again

_per_thread = threading.local()


class PayloadJob(Struct, frozen=True):
    file: str
    region: FileRegion
    payload: Payload
    first_image: int  # the index of its first image within its build
    reads_host: bool  # its worker also analyzes the file's host code for reachability

    def format_location(self, part: PayloadImage | None = None) -> str:
        """Return the file and offset of `part`, for an error message."""
        part = part or self.payload.images[0]
        kind = "PTX" if part.kind == PTX else part.kind
        if part.arch is None and self.payload.offset == 0:
            return f"{self.file}: {kind}"
        return f"{self.file}: {part.arch or 'bare'} {kind} at offset {self.payload.offset:#x}"

    @property
    def arena_bytes(self) -> int:
        return -(-self.payload.uncompressed_size // 64) * 64 if self.payload.is_readable else 0


class BatchResult(NamedTuple):
    """A batch's measurements. Image indices start at 0, and symbol indices refer to `symbols`."""

    rows: Rows
    symbols: list[bytes]
    builds: list[ImageBuildInfo]
    calls: Ints
    reachability: dict[str, KernelReachability]  # by the file's name


def split_into_batches(jobs: Iterable[PayloadJob]) -> Iterator[list[PayloadJob]]:
    batch: list[PayloadJob] = []
    size = batched_bytes = 0
    for job in jobs:
        job_bytes = job.arena_bytes
        max_bytes = min(max(_FIRST_BATCH_BYTES, batched_bytes // 3), _BATCH_BYTES)
        if batch and size + job_bytes > max_bytes:
            yield batch
            batch, size, batched_bytes = [], 0, batched_bytes + size
        batch.append(job)
        size += job_bytes
    if batch:
        yield batch


def measure_batch(jobs: list[PayloadJob], passes: AnalysisPass) -> BatchResult:
    arena, starts = decompress_jobs(jobs)
    images = [
        (job, part, start)
        for job, start in zip(jobs, starts, strict=True)
        for part in job.payload.images
    ]
    spans_by_kind: dict[str, list[ImageSpan]] = {}
    for index, (_, part, start) in enumerate(images):
        spans_by_kind.setdefault(part.kind, []).append(
            ImageSpan(index, start + part.start, part.size)
        )

    readers: dict[str, Callable[[Arena, list[ImageSpan], SymbolInterner], ImageMeasurements]] = {
        CUBIN: partial(measure_cubins, passes=passes),
        PTX: partial(measure_ptx, passes=passes),
    }
    symbols = SymbolInterner()
    builds: dict[int, ImageBuildInfo] = {}
    measurements = []
    time_limit = TimeLimit()  # fingerprints demangle the targets of relocations
    for kind, spans in spans_by_kind.items():
        measure = readers.get(kind, _measure_opaque)
        try:
            with time_limit.activate():
                measurements.append(measure(arena, spans, symbols))
        except ImageError as error:
            job, part, _ = images[error.image]
            raise InputError(f"{job.format_location(part)}: {error}") from None
        builds.update(
            zip((image.image_index for image in spans), measurements[-1].builds, strict=True)
        )

    rows = Rows.concatenate([measurement.rows for measurement in measurements])
    return BatchResult(
        rows.take(rows.image.argsort(kind="stable")),
        list(symbols),
        [builds[index] for index in range(len(images))],
        np.concatenate([measurement.calls for measurement in measurements]),
        {job.file: analyze_host_code(job) for job in jobs if job.reads_host},
    )


def analyze_host_code(job: PayloadJob) -> KernelReachability:
    with wrap_input_errors(job.file), job.region.open() as file:
        return analyze_reachability(file)


def decompress_jobs(jobs: list[PayloadJob]) -> tuple[Arena, list[int]]:
    """Decompress `jobs` into this thread's arena. Return it and each payload's offset."""
    sizes = [job.arena_bytes for job in jobs]
    with wrap_input_errors(jobs[sizes.index(max(sizes))].format_location()):
        arena = _get_arena(sum(sizes))
    zstd = zstandard.ZstdDecompressor()
    starts = []
    start = 0
    for (name, region), file_jobs in groupby(jobs, key=lambda job: (job.file, job.region)):
        with wrap_input_errors(name), region.open() as file:
            for job in file_jobs:
                starts.append(start)
                if size := job.arena_bytes:
                    target = arena.view[start : start + job.payload.uncompressed_size]
                    try:
                        decompress_into(target, file, job.payload, zstd)
                    except FormatError as error:
                        raise InputError(f"{job.format_location()}: {error}") from None
                    start += size
    return arena, starts


def _get_arena(size: int) -> Arena:
    """Return this thread's arena of at least `size` bytes. Reuse cuts decompression by a third."""
    arena: Arena | None = getattr(_per_thread, "arena", None)
    if arena is None or arena.size < size:
        arena = _per_thread.arena = None  # free the old one first
        arena = _per_thread.arena = Arena(max(size, _ARENA_BYTES))
    return arena


def release_arena() -> None:
    _per_thread.arena = None


def _measure_opaque(
    arena: Arena, spans: Iterable[ImageSpan], symbols: SymbolInterner
) -> ImageMeasurements:
    image, _, size = to_ints(spans).T
    sizes = make_zero_sizes(len(image))
    sizes[:, Category.OPAQUE] = size
    return ImageMeasurements(
        Rows.create(image, sizes), [ImageBuildInfo()] * len(image), make_empty_calls()
    )
