"""A worker's task: rebuild a run of adjacent payloads in memory, and measure its size delta."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cubinsize.commands.whatif.estimator.edits import PayloadEdit, get_header_size
from cubinsize.commands.whatif.estimator.image_stripping import build_stripped_image
from cubinsize.commands.whatif.estimator.size_extrapolation import (
    FAST_ZSTD_THROUGHPUT,
    PACKAGE_CODECS,
    CompressedSample,
    estimate_compressed_size,
    estimate_package_delta,
    needs_extrapolation,
    scale_compressed_size,
)
from cubinsize.commands.whatif.payloads import PackageStorage, PayloadEntry
from cubinsize.commands.whatif.scope import ChangeScope
from cubinsize.errors import wrap_input_errors
from cubinsize.inputs.region import RegionReader
from cubinsize.measuring.batch import decompress_jobs

_STRIP_THROUGHPUT = 400e6  # bytes per CPU-second, including decompression


class RunDelta(NamedTuple):
    file_bytes: int
    package_bytes: int


class MeasuredDelta(NamedTuple):
    delta: RunDelta
    error_bound: RunDelta  # from extrapolation


class PayloadRun(NamedTuple):
    members: list[tuple[PayloadEntry, PayloadEdit | None]]
    storage: PackageStorage
    sample_bytes: float = math.inf  # per payload: the maximum input to a slow codec

    @property
    def package_sample_bytes(self) -> float:
        return self.sample_bytes / 2

    @property
    def is_package_compressed(self) -> bool:
        return self.storage in PACKAGE_CODECS

    @property
    def first_entry(self) -> PayloadEntry:
        return self.members[0][0]

    @property
    def edits(self) -> list[PayloadEdit]:
        return [edit for _, edit in self.members if edit]

    @property
    def unmeasured_edits(self) -> list[PayloadEdit]:
        """The edits whose file size delta is not known in advance."""
        return [edit for edit in self.edits if edit.known_delta is None]

    @property
    def known_delta(self) -> int:
        return sum(edit.known_delta or 0 for edit in self.edits)

    @property
    def cpu_seconds(self) -> float:
        """The time to measure this run, computed from sizes so that results are reproducible."""
        seconds = 0.0
        for edit in self.edits if self.is_package_compressed else self.unmeasured_edits:
            seconds += (
                sum(image_edit.part.size for image_edit in edit.retained_images) / _STRIP_THROUGHPUT
            )
            if not needs_extrapolation(
                edit.compression.settings, edit.remaining_bytes, self.sample_bytes
            ):
                seconds += edit.remaining_bytes / edit.compression.settings.throughput
            elif edit.changed_fraction < 1:
                seconds += 2 * edit.remaining_bytes / FAST_ZSTD_THROUGHPUT
            else:
                seconds += (
                    edit.remaining_bytes / FAST_ZSTD_THROUGHPUT
                    + self.sample_bytes / edit.compression.settings.throughput
                )
        if self.is_package_compressed:
            old_size = sum(entry.job.payload.size for entry, _ in self.members)
            new_size = old_size - sum(
                edit.payload.size for edit in self.edits if not edit.retained_images
            )
            new_size += sum(
                edit.remaining_bytes
                for edit in self.edits
                if edit.compression.settings.codec == "none" and not edit.is_appended
            )
            codec, sample_bytes = PACKAGE_CODECS[self.storage], self.package_sample_bytes
            if max(old_size, new_size) <= 2 * sample_bytes:
                return seconds + (old_size + new_size) / codec.throughput
            seconds += (old_size + new_size) / codec.fast_throughput
            seconds += 2 * sample_bytes / codec.throughput
        return seconds

    @property
    def weights(self) -> RunDelta:
        """The values to which the two measured deltas are expected to be roughly proportional."""
        file_weight = sum(
            math.ceil(edit.payload.size * edit.changed_fraction) for edit in self.unmeasured_edits
        )
        package_weight = sum(
            math.ceil(edit.entry.package_bytes * edit.changed_fraction) for edit in self.edits
        )
        return RunDelta(file_weight, package_weight if self.is_package_compressed else 0)

    @property
    def stratum_key(self) -> object:
        """A key that is equal for runs whose sizes are expected to change by the same ratio."""
        edit = max(
            self.unmeasured_edits or self.edits, key=lambda candidate: candidate.payload.size
        )
        compression = edit.payload.codec, edit.compression.settings, self.storage
        fraction_class = int(math.log(edit.changed_fraction, 8))
        return (
            edit.payload.images[0].kind,
            edit.known_delta is None,
            bool(edit.retained_images),
            compression,
            fraction_class,
        )


def group_into_runs(
    scope: ChangeScope, edits: Sequence[PayloadEdit | None]
) -> Iterator[PayloadRun]:
    """Yield the runs that contain at least one edit."""
    runs: list[list[tuple[PayloadEntry, PayloadEdit | None]]] = []
    storage_by_file, size = scope.payloads.storage_by_file, 0
    for entry, edit in zip(scope.entries, edits, strict=True):
        codec = PACKAGE_CODECS.get(storage_by_file[entry.file], PACKAGE_CODECS["deflate"])
        previous = runs[-1][-1][0] if runs else None
        size += entry.job.payload.uncompressed_size
        if (
            not previous
            or entry.file != previous.file
            or (
                size > codec.run_bytes
                # The members of a new stream must be in one run.
                and not (scope.edits.concatenated_payloads and entry.fatbin == previous.fatbin)
            )
        ):
            runs.append([])
            size = entry.job.payload.uncompressed_size
        runs[-1].append((entry, edit))
    for members in runs:
        run = PayloadRun(members, storage_by_file[members[0][0].file])
        if run.edits:
            yield run


def measure_size_delta(run: PayloadRun) -> MeasuredDelta:
    """Measure the file delta of the unmeasured edits, and the package delta of all edits."""
    file_delta = extrapolated_bytes = file_error = 0
    old_chunks: list[bytes] = []
    new_chunks: list[bytes] = []
    job = run.first_entry.job
    with wrap_input_errors(job.file), job.region.open() as file:
        for entry, edit in run.members:
            is_unmeasured = edit is not None and edit.known_delta is None
            if not is_unmeasured and not run.is_package_compressed:
                continue
            header, stored = _read_header_and_payload(file, entry)
            old_chunks += header, stored
            if edit is None:
                new_chunks += header, stored
            elif edit.is_appended:
                file_delta -= edit.payload.size + edit.payload.overhead
                new_chunks.append(header)
            elif edit.retained_images:
                compressed = _recompress_payload(edit, stored, run.sample_bytes)
                size = compressed.size
                new_chunks += header[: edit.header_bytes], compressed.sample
                extrapolated_bytes, file_error = (
                    extrapolated_bytes + size - len(compressed.sample),
                    file_error + compressed.error_bound,
                )
                file_delta += edit.compute_delta(size) if is_unmeasured else 0
    if not run.is_package_compressed:
        return MeasuredDelta(RunDelta(file_delta, 0), RunDelta(file_error, 0))
    is_partial_removal = any(edit.changed_fraction < 1 for edit in run.edits)
    package_delta, package_error = estimate_package_delta(
        PACKAGE_CODECS[run.storage],
        b"".join(old_chunks),
        b"".join(new_chunks),
        run.package_sample_bytes,
        is_partial_removal=is_partial_removal,
    )
    new_package_bytes = max(
        sum(entry.package_bytes for entry, _ in run.members) + package_delta + extrapolated_bytes, 0
    )
    package_error += round(
        file_error
        * min(new_package_bytes / max(sum(map(len, new_chunks)) + extrapolated_bytes, 1), 1)
    )
    return MeasuredDelta(
        RunDelta(file_delta, package_delta + extrapolated_bytes),
        RunDelta(file_error, package_error),
    )


def _read_header_and_payload(file: RegionReader, entry: PayloadEntry) -> tuple[bytes, bytes]:
    payload = entry.job.payload
    length = min(get_header_size(payload), payload.offset)
    header = file.read_exact(payload.offset - length, length, "a fatbin entry")
    return header, file.read_exact(payload.offset, payload.size, "an image")


def _recompress_payload(edit: PayloadEdit, stored: bytes, sample_bytes: float) -> CompressedSample:
    members = (edit, *edit.appended)
    arena, starts = decompress_jobs([member.entry.job for member in members])
    with wrap_input_errors(edit.entry.job.format_location()):
        stripped = b"".join(
            [
                build_stripped_image(arena, start, image_edit)
                for member, start in zip(members, starts, strict=True)
                for image_edit in member.retained_images
            ]
        )
    if edit.changed_fraction < 1 and needs_extrapolation(
        edit.compression.settings, edit.remaining_bytes, sample_bytes
    ):
        return scale_compressed_size(
            stored, arena.data[starts[0] : starts[0] + edit.payload.uncompressed_size], stripped
        )
    compressed = estimate_compressed_size(edit.compression.settings, stripped, sample_bytes)
    return compressed._replace(size=round(compressed.size * edit.compression.scale))
