"""Measurement of two builds for a comparison, in which identical fatbins are measured once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

from xxhash import xxh3_128

from cubinsize.errors import wrap_input_errors
from cubinsize.images.locate import FatbinLocation
from cubinsize.inputs.paths import Paths
from cubinsize.inputs.region import FileRegion
from cubinsize.measuring.assemble import SnapshotBuilder, SymbolNamer
from cubinsize.measuring.batch import PayloadJob, split_into_batches
from cubinsize.measuring.measure import (
    BatchTask,
    BuildMeasurement,
    Inputs,
    MeasuredImages,
    Progress,
    run_tasks,
    validate_source_roots,
)
from cubinsize.model.metrics import ALL_PASSES, AnalysisPass

_CHUNK_BYTES = 1 << 20

_Fatbins = list[list[PayloadJob]]


@contextmanager
def measure_pair(
    old: Inputs,
    new: Inputs,
    *,
    workers: int | None = None,
    progress: Progress | None = None,
    source_roots: Paths = (),
) -> Iterator[tuple[MeasuredImages, MeasuredImages]]:
    """Measure `old` and `new`. `source_roots` contain the source of the new build."""
    roots, namer = validate_source_roots(source_roots), SymbolNamer()
    with (
        BuildMeasurement([old], namer, accepts_snapshots=True) as old_measurement,
        BuildMeasurement([new], namer, accepts_snapshots=True) as new_measurement,
    ):
        locations_by_builder = {
            measurement.builder: [*measurement.locate_fatbins()]
            for measurement in (old_measurement, new_measurement)
        }
        # Host code is slow to analyze, so skip the files that both builds have byte for byte.
        old_digests, new_digests = map(_compute_file_digests, locations_by_builder.values())
        unchanged = {*old_digests.values()} & {*new_digests.values()}
        digests = old_digests | new_digests

        def needs_host_analysis(location: FatbinLocation) -> bool:
            return (
                bool(location.host.spans) and digests.get(location.binary.region) not in unchanged
            )

        fatbins = {
            builder: [
                builder.create_jobs(location, reads_host=needs_host_analysis(location))
                for location in locations
            ]
            for builder, locations in locations_by_builder.items()
        }
        run_tasks(_plan_tasks(fatbins), [*locations_by_builder], workers, progress)
        yield (
            old_measurement.shorten_paths(old_measurement.finish([]), roots),
            new_measurement.shorten_paths(new_measurement.finish(roots), roots),
        )


def _compute_file_digests(locations: list[FatbinLocation]) -> dict[FileRegion, bytes]:
    digests = {}
    # A package member without images may already be deleted from temporary storage.
    for binary in (location.binary for location in locations if location.fatbin.payloads):
        if binary.region not in digests:
            digest = xxh3_128()
            with wrap_input_errors(binary.entry.name), binary.region.open() as file:
                while chunk := file.read(_CHUNK_BYTES):
                    digest.update(chunk)
            digests[binary.region] = digest.digest()
    return digests


def _plan_tasks(fatbins: dict[SnapshotBuilder, _Fatbins]) -> Iterator[BatchTask]:
    (old, old_fatbins), (new, new_fatbins) = fatbins.items()
    unpaired: defaultdict[Hashable, _Fatbins] = defaultdict(list)
    for jobs in filter(None, old_fatbins if new_fatbins else ()):
        unpaired[_compute_fatbin_key(jobs)].append(jobs)
    old_shared_jobs: list[PayloadJob] = []
    new_shared_jobs: list[PayloadJob] = []
    for jobs in filter(None, new_fatbins if unpaired else ()):
        if equal := unpaired.get(_compute_fatbin_key(jobs)):
            old_shared_jobs += equal.pop()
            new_shared_jobs += jobs

    # The jobs that analyze host code take longest, so they run first.
    for builder, shared in ((old, old_shared_jobs), (new, new_shared_jobs)):
        shared_indices = {job.first_image for job in shared}
        unique_jobs = [
            job for job in chain(*fatbins[builder]) if job.first_image not in shared_indices
        ]
        yield from (
            BatchTask(ALL_PASSES, {builder: batch}) for batch in split_into_batches(unique_jobs)
        )
    old_equivalents = iter(old_shared_jobs)
    # The mix only explains changes, and shared fatbins are unchanged.
    for batch in split_into_batches(new_shared_jobs):
        yield BatchTask(
            ~AnalysisPass.MIX, {new: batch, old: [*islice(old_equivalents, len(batch))]}
        )


def _compute_fatbin_key(fatbin: list[PayloadJob]) -> Hashable:
    """Return a key that is equal for two fatbins if they can share a measurement."""
    if fatbin[0].reads_host:
        return object()
    digest = xxh3_128()
    with wrap_input_errors(fatbin[0].file), fatbin[0].region.open() as file:
        for job in fatbin:
            digest.update(file.read_exact(job.payload.offset, job.payload.size, "an image"))
    return digest.digest(), *((job.payload.codec, job.payload.images) for job in fatbin)
