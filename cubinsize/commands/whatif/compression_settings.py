"""The codecs and levels that nvcc uses, and detection of the one that compressed an image.

A fatbin entry records its codec but not the level. The levels here were determined by giving one
cubin to each `fatbinary` from 12.4 to 13.5, and comparing its output with that of the codec
libraries.
"""

import gzip
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import cramjam
import zstandard

from cubinsize.constants import Codec
from cubinsize.errors import wrap_input_errors
from cubinsize.images.codecs import decompress_payload
from cubinsize.measuring.batch import PayloadJob, split_into_batches
from cubinsize.workers import map_parallel

ToolkitVersion = tuple[int, ...]  # such as (12, 8); empty if unknown


class CodecSettings(NamedTuple):
    codec: Codec
    level: int
    throughput: float  # approximate uncompressed bytes per CPU-second

    def compress(self, data: bytes) -> bytes:
        if self.codec == "none":
            return data
        if self.codec == "zstd":
            return zstandard.compress(data, self.level)
        if self.codec == "gzip":
            return gzip.compress(data, self.level, mtime=0)
        compressed = cramjam.lz4.compress_block(
            data, mode="high_compression", compression=self.level, store_size=False
        )
        return bytes(compressed)


NO_COMPRESSION = CodecSettings("none", 0, 2e9)
BALANCE_MODE = CodecSettings("zstd", 5, 150e6)
SIZE_MODE = CodecSettings("zstd", 19, 2.4e6)
_SPEED_MODE = CodecSettings("lz4", 3, 60e6)
_SPEED_MODE_UP_TO_13_0 = CodecSettings("lz4", 2, 200e6)

# Tried in this order if `balance` does not match. nvcc itself does not use level 1, 3 or 9.
_CANDIDATE_SETTINGS = {
    "zstd": (
        SIZE_MODE,
        CodecSettings("zstd", 3, 300e6),
        CodecSettings("zstd", 1, 400e6),
        CodecSettings("zstd", 9, 60e6),
    ),
    "lz4": (_SPEED_MODE, _SPEED_MODE_UP_TO_13_0),
    "gzip": (
        CodecSettings("gzip", 9, 10e6),
        CodecSettings("gzip", 6, 30e6),
        CodecSettings("gzip", 1, 90e6),
    ),
}
_LEVEL_TOLERANCE = 0.015  # two zstd versions differ by less than this, and two levels by more
_MIN_PROBE_BYTES = 1024  # a smaller image compresses identically at many levels
_TYPICAL_BYTES = 64 << 10
_MAX_PROBES = 3


class CompressionModel(NamedTuple):
    settings: CodecSettings
    is_reproduced: bool = True  # known to produce the same bytes as nvcc
    scale: float = 1.0  # otherwise: nvcc's size divided by ours, on the probed images

    @property
    def has_matching_level(self) -> bool:
        return abs(self.scale - 1) < _LEVEL_TOLERANCE


def get_mode_compression(mode: str, release: ToolkitVersion) -> CompressionModel:
    """Return the model of `--compress-mode=MODE` in toolkit `release`."""
    if mode == "speed":
        if () < release <= (12, 8):  # level 2 of LZ4 1.9, to which level 3 of 1.10 is nearest
            return CompressionModel(_SPEED_MODE, is_reproduced=False)
        return CompressionModel(
            _SPEED_MODE if release > (13, 0) else _SPEED_MODE_UP_TO_13_0, bool(release)
        )
    if mode == "size":  # CUDA 12 has an older zstd, whose level 19 differs slightly
        return CompressionModel(SIZE_MODE, is_reproduced=not () < release < (13,))
    return CompressionModel(BALANCE_MODE if mode == "balance" else NO_COMPRESSION)


def detect_compression(
    fatbins: Sequence[tuple[ToolkitVersion, Sequence[PayloadJob]]], workers: int | None
) -> list[CompressionModel]:
    """Return one model per fatbin in `fatbins`, each given by its toolkit and compressed payloads.

    One library can mix levels. The fast zstd level is probed on one image of every fatbin, and the
    other levels on a few images per group of similar fatbins.
    """
    probes = [min(jobs, key=_get_probe_sort_key) for _, jobs in fatbins]
    zstd_probes = (job for job in probes if job.payload.codec == "zstd")
    with closing(
        map_parallel(_probe_balance_mode, split_into_batches(zstd_probes), workers)
    ) as results:
        trials = iter([trial for result in results for trial in result])

    models: dict[int, CompressionModel] = {}
    groups: defaultdict[object, list[int]] = defaultdict(list)
    for index, ((release, _), probe) in enumerate(zip(fatbins, probes, strict=True)):
        trial = next(trials) if probe.payload.codec == "zstd" else None
        if trial and trial.has_matching_level:
            models[index] = trial
        else:
            groups[release, probe.payload.codec, trial and trial.scale < 1].append(index)
    for indices in groups.values():
        sample = sorted((probes[index] for index in indices), key=_compute_size_deviation)[
            :_MAX_PROBES
        ]
        models |= dict.fromkeys(indices, _find_closest_model(sample))
    return [models[index] for index in range(len(fatbins))]


def _get_probe_sort_key(job: PayloadJob) -> tuple[bool, int]:
    return job.payload.uncompressed_size < _MIN_PROBE_BYTES, job.payload.uncompressed_size


def _compute_size_deviation(job: PayloadJob) -> float:
    ratio = job.payload.uncompressed_size / _TYPICAL_BYTES
    return max(ratio, 1 / ratio)


def _probe_balance_mode(jobs: list[PayloadJob]) -> list[CompressionModel]:
    return [_probe_settings(BALANCE_MODE, [job]) for job in jobs]


def _find_closest_model(jobs: list[PayloadJob]) -> CompressionModel:
    trials = []
    for settings in _CANDIDATE_SETTINGS[jobs[0].payload.codec]:
        trials.append(_probe_settings(settings, jobs))
        if trials[-1].is_reproduced:
            return trials[-1]
    return min(trials, key=lambda trial: abs(trial.scale - 1))


def _probe_settings(settings: CodecSettings, jobs: list[PayloadJob]) -> CompressionModel:
    stored_payloads, recompressed_payloads = [], []
    for job in jobs:
        with wrap_input_errors(job.format_location()), job.region.open() as file:
            stored_payloads.append(
                file.read_exact(job.payload.offset, job.payload.size, "an image")
            )
            recompressed_payloads.append(
                settings.compress(bytes(decompress_payload(file, job.payload)))
            )
    return CompressionModel(
        settings,
        stored_payloads == recompressed_payloads,
        sum(map(len, stored_payloads)) / sum(map(len, recompressed_payloads)),
    )
