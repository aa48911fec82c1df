"""Size prediction: plan the edits, measure as many as the CPU budget allows, and sum the deltas."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from cubinsize.commands.whatif.changes.base import ChangeImpact, Note, NoteKind
from cubinsize.commands.whatif.changes.registry import BuildChange
from cubinsize.commands.whatif.estimator import sampling
from cubinsize.commands.whatif.estimator.edits import PayloadEdit, plan_payload_edits
from cubinsize.commands.whatif.estimator.host_savings import HostSaving, estimate_host_savings
from cubinsize.commands.whatif.estimator.runs import (
    MeasuredDelta,
    PayloadRun,
    RunDelta,
    group_into_runs,
    measure_size_delta,
)
from cubinsize.commands.whatif.estimator.segment_padding import (
    compute_padded_delta,
    read_padded_segments,
)
from cubinsize.commands.whatif.gpu_tradeoffs import compute_gpu_tradeoffs
from cubinsize.commands.whatif.payloads import PayloadIndex, format_images
from cubinsize.commands.whatif.result import FileChange, SizeChange, WhatIf
from cubinsize.commands.whatif.scope import ChangeScope
from cubinsize.measuring.batch import release_arena
from cubinsize.measuring.measure import Progress
from cubinsize.model.snapshot import SizeMetric
from cubinsize.text import CodeSpan, Sentence, format_size
from cubinsize.workers import map_parallel

_SAMPLE_BYTES_PER_SECOND = 64 << 10  # of each large payload, per CPU-second of budget
_MAX_RELATIVE_ERROR = 0.5  # of the saving; above it, no size is given
_RUNTIME_PACKAGE_ERROR = {"stored": 0, "deflate": 0.03}  # relative; 0.25 for other codecs


class Prediction(NamedTuple):
    result: WhatIf
    scope: ChangeScope
    impacts: list[ChangeImpact]
    run_deltas: list[tuple[PayloadRun, RunDelta]]  # measured or estimated
    sizes: EstimatorOutput
    file_deltas: dict[int, int]
    package_deltas: dict[str | None, float]  # by package name

    def get_saving(self, metric: SizeMetric) -> int:
        return self.result.get_size(metric).saving or 0


class EstimatorOutput(NamedTuple):
    """The estimator's output, including the sizes that the result omits as too uncertain."""

    file_bytes: SizeChange
    package_bytes: SizeChange
    payload_edits: list[PayloadEdit]

    def get_size(self, metric: SizeMetric) -> SizeChange:
        return self.file_bytes if metric == "file_bytes" else self.package_bytes


class _Workload(NamedTuple):
    scope: ChangeScope
    runs: list[PayloadRun]  # those that need measuring come first
    strata: list[sampling.Stratum]
    measurements: dict[int, MeasuredDelta]  # by run index


def predict_changes(
    payloads: PayloadIndex,
    requests: Sequence[BuildChange],
    cpu_budget: float,
    workers: int | None,
    progress: Progress | None,
) -> list[Prediction]:
    """Predict each of `requests`. They share `cpu_budget`, which is in CPU-seconds."""
    scopes = [ChangeScope(payloads, request) for request in requests]
    runs_by_scope = [
        [] if scope.edits.changes_code else list(group_into_runs(scope, plan_payload_edits(scope)))
        for scope in scopes
    ]
    costs = [sum(run.cpu_seconds for run in runs) for runs in runs_by_scope]
    weights = [max((c.sampling_weight for c in scope.changes), default=1) for scope in scopes]
    budgets = sampling.allocate_budget(costs, cpu_budget, weights)
    workloads = list(map(_plan_workload, scopes, runs_by_scope, budgets, strict=True))
    _measure_samples(workloads, workers, progress)
    return list(map(_build_prediction, workloads))


def _plan_workload(scope: ChangeScope, runs: list[PayloadRun], cpu_budget: float) -> _Workload:
    if sum(run.cpu_seconds for run in runs) > cpu_budget:
        runs = [
            run._replace(sample_bytes=_SAMPLE_BYTES_PER_SECOND * max(cpu_budget, 1)) for run in runs
        ]
    runs.sort(key=lambda run: not run.cpu_seconds)
    units = [
        sampling.SamplingUnit(
            run.stratum_key,
            run.cpu_seconds,
            max(run.weights),
            run._replace(sample_bytes=math.inf).cpu_seconds,
        )
        for run in runs
        if run.cpu_seconds
    ]
    return _Workload(scope, runs, sampling.select_sample(units, cpu_budget), {})


def _measure_samples(
    workloads: list[_Workload], workers: int | None, progress: Progress | None
) -> None:
    """Fill in the `measurements` of each workload."""
    tasks = [
        (workload.runs[index], workload, index)
        for workload in workloads
        for stratum in workload.strata
        for index in stratum.sampled
    ]
    tasks.sort(key=lambda task: -task[0].cpu_seconds)  # longest first, to balance the workers
    runs = [run for run, _, _ in tasks]
    done_count, total_count = 0, sum(len(run.edits) for run in runs)
    try:
        with closing(map_parallel(measure_size_delta, runs, workers)) as results:
            for (run, workload, index), measurement in zip(tasks, results, strict=True):
                workload.measurements[index] = measurement
                done_count += len(run.edits)
                if progress:
                    progress(done_count, total_count)
    finally:
        release_arena()


def _build_prediction(workload: _Workload) -> Prediction:
    scope, snapshot = workload.scope, workload.scope.snapshot
    stored, deflated = (
        _estimate_deltas(workload, column) for column in range(len(RunDelta._fields))
    )
    run_deltas = [
        (
            run,
            RunDelta(
                run.known_delta + round(stored.values.get(i, 0)), round(deflated.values.get(i, 0))
            ),
        )
        for i, run in enumerate(workload.runs)
    ]
    savings_by_file, other_files_saving = estimate_host_savings(scope)
    file_deltas = _compute_file_deltas(scope, run_deltas, savings_by_file)
    package_deltas = _compute_package_deltas(scope, run_deltas, file_deltas, savings_by_file)
    for package, saving in other_files_saving.items():
        package_deltas[package] -= saving

    storage = scope.payloads.storage_by_file
    file_error = stored.error or 0
    package_error = deflated.error or 0
    if any(storage[file] == "stored" for file in file_deltas):
        package_error += file_error
    for file, runtime in scope.removed_runtimes.items():
        file_error += runtime.file_bytes * runtime.relative_error
        codec_error = _RUNTIME_PACKAGE_ERROR.get(storage[file], 0.25)
        package_error += runtime.package_bytes * (runtime.relative_error + codec_error)
    file_bytes = _make_size(snapshot.file_bytes, sum(file_deltas.values()), file_error)
    package_bytes = _make_size(snapshot.package_bytes, sum(package_deltas.values()), package_error)
    if scope.edits.changes_code:
        file_bytes = SizeChange(file_bytes.old, None)
    if scope.edits.changes_code or any(storage[file] == "other" for file in file_deltas):
        package_bytes = SizeChange(package_bytes.old, None)

    edits = [edit for run in workload.runs for edit in run.edits]
    sizes = EstimatorOutput(file_bytes, package_bytes, edits)
    file_bytes, package_bytes = (
        SizeChange(size.old, None) if is_too_uncertain(size) else size
        for size in (file_bytes, package_bytes)
    )
    notes = sorted(_iter_notes(scope, sizes), key=lambda note: note[0])
    gpus = (
        compute_gpu_tradeoffs(scope.payloads.driver, scope.dropped_images)
        if scope.dropped_images
        else []
    )
    result = WhatIf(
        scope.request,
        file_bytes,
        package_bytes,
        exact=not file_error
        and all(kind > NoteKind.ESTIMATE for kind, _ in notes)
        and not any(change.estimates_host_bytes for change in scope.applicable_changes),
        files=[] if file_bytes.new is None else _list_file_changes(scope.payloads, file_deltas),
        changes_code=scope.edits.changes_code,
        gpus=gpus,
        notes=[Sentence(text) for _, text in notes],
    )
    impacts = [change.get_impact(scope, gpus) for change in scope.applicable_changes]
    return Prediction(
        scope.add_cost_and_advice(result),
        scope,
        impacts,
        run_deltas,
        sizes,
        file_deltas,
        package_deltas,
    )


def is_too_uncertain(size: SizeChange) -> bool:
    if size.high is None or size.new is None:
        return False
    return size.high - size.new > _MAX_RELATIVE_ERROR * abs(size.saving or 0)


def _iter_notes(scope: ChangeScope, sizes: EstimatorOutput) -> Iterator[Note]:
    if unmatched := [
        edit.entry for edit in sizes.payload_edits if not edit.compression.is_reproduced
    ]:
        yield (
            NoteKind.ESTIMATE,
            "Estimated: nvcc's compression could not be reproduced exactly for "
            f"{format_images(unmatched)}.",
        )
    opaque = [entry for entry in scope.retained_entries if entry.is_opaque]
    # An architecture cannot be removed from a compressed stream that it shares with IR.
    shares_stream = any(len(entry.images) > 1 for entry in opaque)
    if opaque and (shares_stream or any(change.rewrites_images for change in scope.changes)):
        yield (
            NoteKind.ESTIMATE,
            f"Estimated: {format_images(opaque)} of IR cannot be read or changed.",
        )
    for change in scope.changes:
        if change.no_effect_note and change not in scope.applicable_changes:
            yield NoteKind.NO_EFFECT, change.no_effect_note
        yield from change.get_notes(scope, sizes)
    package = sizes.package_bytes
    if package.old is not None and package.new is None and sizes.file_bytes.new is not None:
        yield (
            NoteKind.REMARK,
            "The package size is not predicted: its file name does not tell its codec.",
        )
    for subject, size in (("on disk", sizes.file_bytes), ("in the package", package)):
        if is_too_uncertain(size):
            low, high = (
                format_size((n or 0) - (size.old or 0), signed=True) for n in (size.low, size.high)
            )
            yield (
                NoteKind.REMARK,
                t"The change {subject} is too small to tell from a sample: between {low} and "
                t"{high}. {CodeSpan('--exact')} measures it.",
            )


def _estimate_deltas(workload: _Workload, column: int) -> sampling.SampleEstimate:
    """Estimate one field of each run's delta. The error covers sampling and extrapolation."""
    weights = [run.weights[column] for run in workload.runs]
    deltas = {index: result.delta[column] for index, result in workload.measurements.items()}
    biases = {index: result.error_bound[column] for index, result in workload.measurements.items()}
    values, error = sampling.estimate_total(workload.strata, weights, deltas)
    bias = sum(sampling.estimate_total(workload.strata, weights, biases).values.values())
    return sampling.SampleEstimate(values, (error or 0) + bias if bias else error)


def _compute_file_deltas(
    scope: ChangeScope,
    run_deltas: list[tuple[PayloadRun, RunDelta]],
    savings_by_file: dict[int, HostSaving],
) -> dict[int, int]:
    """Return the size delta of each changed file, including the linker's padding."""
    deltas_by_file: defaultdict[int, list[tuple[int, float]]] = defaultdict(list)
    for run, delta in run_deltas:
        deltas_by_file[run.first_entry.file].append((run.edits[0].payload.offset, delta.file_bytes))
    job_by_file = {entry.file: entry.job for entry in scope.payloads.entries}
    file_deltas = {}
    for file in sorted(deltas_by_file.keys() | savings_by_file.keys()):
        host, deltas = savings_by_file.get(file, HostSaving()), deltas_by_file[file]
        segments = read_padded_segments(job_by_file[file]) if deltas else []
        code_offset = next((segment.start for segment in segments if segment.is_code), -1)
        fatbin_offset = deltas[0][0] if deltas else -1
        loaded_deltas = [(code_offset, -host.code), (fatbin_offset, -host.constants), *deltas]
        file_deltas[file] = compute_padded_delta(segments, loaded_deltas) - host.unloaded
    return file_deltas


def _compute_package_deltas(
    scope: ChangeScope,
    run_deltas: list[tuple[PayloadRun, RunDelta]],
    file_deltas: dict[int, int],
    savings_by_file: dict[int, HostSaving],
) -> defaultdict[str | None, float]:
    """Return the size delta of each package, from its retained files with device code."""
    files, storage = scope.snapshot.files, scope.payloads.storage_by_file
    deltas: defaultdict[str | None, float] = defaultdict(float)
    for run, delta in run_deltas:
        deltas[files[run.first_entry.file].package] += delta.package_bytes
    for file in file_deltas.keys() - scope.removed_file_indices:
        if storage[file] == "stored":
            deltas[files[file].package] += file_deltas[file]
        elif storage[file] != "none":
            deltas[files[file].package] -= savings_by_file.get(file, HostSaving()).package_bytes
    return deltas


def _make_size(old: int | None, delta: float, error: float) -> SizeChange:
    if old is None:
        return SizeChange(None, None)
    new = round(old + delta)
    if not error:
        return SizeChange(old, new)
    return SizeChange(old, new, max(new - math.ceil(error), 0), new + math.ceil(error))


def _list_file_changes(payloads: PayloadIndex, file_deltas: dict[int, int]) -> list[FileChange]:
    nodes = payloads.snapshot.file_tree.node_by_file
    deltas = Counter[tuple[str, int]]()
    for file, delta in file_deltas.items():
        deltas[nodes[file].name, nodes[file].bytes] += delta
    changes = [FileChange(name, old, old + delta) for (name, old), delta in deltas.items() if delta]
    return sorted(changes, key=lambda change: change.new - change.old)
