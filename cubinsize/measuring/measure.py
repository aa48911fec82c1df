"""The first half of the pipeline, from the user's inputs to a Snapshot."""

import io
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from copy import replace
from functools import partial
from itertools import chain, tee
from pathlib import Path
from typing import NamedTuple, TypedDict

from cubinsize import limits
from cubinsize.arrays import raise_mmap_threshold
from cubinsize.errors import InputError, NoDeviceCodeError, UsageError, wrap_input_errors
from cubinsize.images.locate import FatbinLocation, locate_fatbins
from cubinsize.images.payload import PayloadImage
from cubinsize.inputs.paths import Paths, to_path_list
from cubinsize.inputs.region import NamedBytes, get_input_name
from cubinsize.inputs.temp_storage import TempStorage
from cubinsize.inputs.walk import BinaryFile, InputWalker
from cubinsize.measuring.assemble import SnapshotBuilder, SymbolNamer
from cubinsize.measuring.batch import PayloadJob, measure_batch, release_arena, split_into_batches
from cubinsize.measuring.roots import create_root_finder
from cubinsize.model.metrics import ALL_PASSES, AnalysisPass
from cubinsize.model.snapshot import Snapshot
from cubinsize.snapshot.merge import merge_snapshots
from cubinsize.snapshot.paths import shorten_snapshot_paths
from cubinsize.workers import map_parallel
lazy from cubinsize.definitions.scanner import find_definitions
lazy from cubinsize.snapshot.store import load_snapshot

_Data = bytes | bytearray | memoryview
Input = Snapshot | str | os.PathLike[str] | _Data | Mapping[str, _Data]  # a mapping names its bytes
Inputs = Input | Iterable[Input]
FlatInput = Snapshot | str | bytes
Progress = Callable[[int, int], None]  # called with the images measured and the images discovered


class MeasureOptions(TypedDict, total=False):
    """The keywords of `measure`, which every function that may measure its inputs accepts."""

    workers: int | None
    progress: Progress | None
    source_roots: Paths


class MeasuredImages(NamedTuple):
    """A snapshot whose images can still be read."""

    snapshot: Snapshot
    # parallel to the snapshot's images, without the containers
    images: list[tuple[PayloadJob, PayloadImage]]


def measure(
    *inputs: Inputs,
    workers: int | None = None,
    progress: Progress | None = None,
    source_roots: Paths = (),
    passes: AnalysisPass = ALL_PASSES,
) -> Snapshot:
    """Measure binaries, packages, directories, globs or snapshots, given as paths or as bytes."""
    with open_measurement(
        *inputs,
        workers=workers,
        progress=progress,
        source_roots=source_roots,
        passes=passes,
        accepts_snapshots=True,
    ) as code:
        return code.snapshot


@contextmanager
def open_measurement(
    *inputs: Inputs,
    workers: int | None = None,
    progress: Progress | None = None,
    source_roots: Paths = (),
    passes: AnalysisPass = ALL_PASSES,
    accepts_snapshots: bool = False,
) -> Iterator[MeasuredImages]:
    """Measure `inputs`, and keep their images readable until the context exits."""
    roots = validate_source_roots(source_roots)
    with BuildMeasurement(
        inputs, SymbolNamer(), accepts_snapshots=accepts_snapshots
    ) as measurement:
        create_jobs = partial(
            measurement.builder.create_jobs, reads_host=AnalysisPass.REACHABILITY in passes
        )
        jobs = chain.from_iterable(map(create_jobs, measurement.locate_fatbins()))
        tasks = (
            BatchTask(passes, {measurement.builder: batch}) for batch in split_into_batches(jobs)
        )
        run_tasks(tasks, [measurement.builder], workers, progress)
        yield measurement.shorten_paths(measurement.finish(roots), roots)


class BuildMeasurement(TempStorage):
    """The measurement of one build. Its images are readable until it is closed."""

    def __init__(
        self, inputs: Iterable[Inputs], namer: SymbolNamer, *, accepts_snapshots: bool
    ) -> None:
        super().__init__()
        flat_inputs = flatten_inputs(inputs)
        self._snapshots = [
            *dict.fromkeys(source for source in flat_inputs if isinstance(source, Snapshot))
        ]
        if self._snapshots and not accepts_snapshots:
            raise UsageError("a snapshot contains no code; pass the binary")
        self._paths = [source for source in flat_inputs if not isinstance(source, Snapshot)]
        self._walker = InputWalker(self, accepts_snapshots=accepts_snapshots)
        self.builder = SnapshotBuilder(namer)

    def locate_fatbins(self) -> Iterator[FatbinLocation]:
        return locate_fatbins(self._paths, self._walker)

    def finish(self, roots: list[Path]) -> MeasuredImages:
        walker, measured_snapshots, images = self._walker, [], []
        if any(self.builder.progress):
            snapshot, jobs = self.builder.build(walker.entries, walker.skipped_count)
            measured_snapshots = [
                replace(snapshot, package_date=max(walker.member_dates, default=None))
            ]
            images = [(job, part) for job in jobs for part in job.payload.images]
        snapshots = [
            *measured_snapshots,
            *self._snapshots,
            *(
                _load_snapshot_input(snapshot_file, measured_snapshots)
                for snapshot_file in walker.snapshots
            ),
        ]
        if not snapshots:
            raise NoDeviceCodeError(_format_no_device_code_error(self._paths, walker.skipped_count))
        return MeasuredImages(_add_definitions(merge_snapshots(snapshots), roots), images)

    def shorten_paths(self, measured_images: MeasuredImages, roots: list[Path]) -> MeasuredImages:
        """Shorten the snapshot's file names, which then no longer equal those in the jobs."""
        if not self._paths:
            return measured_images
        get_root = create_root_finder(self._paths, roots)
        return measured_images._replace(
            snapshot=shorten_snapshot_paths(measured_images.snapshot, get_root)
        )


class BatchTask(NamedTuple):
    """A batch to measure once, with the equivalent jobs of each build that has it."""

    passes: AnalysisPass
    jobs: dict[SnapshotBuilder, list[PayloadJob]]


def run_tasks(
    tasks: Iterable[BatchTask],
    builders: list[SnapshotBuilder],
    workers: int | None,
    progress: Progress | None,
) -> None:
    raise_mmap_threshold()
    tasks, submitted_tasks = tee(tasks)
    calls = (
        partial(measure_batch, next(iter(task.jobs.values())), task.passes)
        for task in submitted_tasks
    )
    try:
        with closing(map_parallel(operator.call, calls, workers)) as results:
            for result, task in zip(results, tasks, strict=True):
                for builder, jobs in task.jobs.items():
                    builder.add_result(jobs, result)
                if progress:
                    progress(
                        *map(sum, zip(*(builder.progress for builder in builders), strict=True))
                    )
    finally:
        release_arena()


def validate_source_roots(source_roots: Paths) -> list[Path]:
    roots = to_path_list(source_roots)
    for root in roots:
        # Path treats an empty name as the current directory
        if not os.path.isdir(root):  # noqa: PTH112
            problem = "is not a directory" if os.path.lexists(root) else "does not exist"
            raise UsageError(f"the source root {root!r} {problem}")
    return [*map(Path, roots)]


def _add_definitions(snapshot: Snapshot, roots: list[Path]) -> Snapshot:
    if not roots:
        return snapshot
    definitions = find_definitions(roots, snapshot.symbols, snapshot.names, snapshot.templates)
    return replace(snapshot, definitions=tuple(definitions))


def _load_snapshot_input(snapshot_file: BinaryFile, measured: list[Snapshot]) -> Snapshot:
    with wrap_input_errors(snapshot_file.entry.name), snapshot_file.region.open() as file:
        data = NamedBytes.create(snapshot_file.entry.name, file.read(limits.MAX_SNAPSHOT_BYTES))
    snapshot = load_snapshot(data)
    if not snapshot_file.entry.named_by_user:
        # It may describe its own directory, with paths relative to any ancestor.
        paths = (
            Path(file.name).absolute().parts
            for measured_snapshot in measured
            for file in measured_snapshot.files
        )
        suffixes = {parts[start:] for parts in paths for start in range(len(parts))}
        for saved_file in snapshot.files:
            if (
                tuple(
                    part
                    for part in Path(saved_file.directory + saved_file.name).parts
                    if part != os.pardir
                )
                in suffixes
            ):
                raise InputError(
                    f"{snapshot_file.entry.name}: a snapshot of "
                    f"{saved_file.name}, which would count twice; "
                    "keep snapshots in a separate directory"
                )
    return snapshot


def flatten_inputs(inputs: Iterable[Inputs]) -> list[FlatInput]:
    flat_inputs: list[FlatInput] = []
    for source in inputs:
        if isinstance(source, Snapshot | bytes):
            flat_inputs.append(source)
        elif isinstance(source, _Data):
            flat_inputs.append(bytes(source))
        elif isinstance(source, str | os.PathLike):
            flat_inputs.append(os.fspath(source))
        elif isinstance(source, Mapping) and all(
            isinstance(data, _Data) for data in source.values()
        ):
            flat_inputs += [NamedBytes.create(str(name), data) for name, data in source.items()]
        elif isinstance(source, Iterable) and not isinstance(source, Mapping | io.IOBase):
            flat_inputs += flatten_inputs(source)
        else:
            raise UsageError(f"cannot measure {source!r:.60}; expected a path, bytes or a snapshot")
    if not flat_inputs:
        raise UsageError("nothing to measure: pass at least one path")
    return flat_inputs


def _format_no_device_code_error(flat_inputs: list[str | bytes], file_count: int) -> str:
    names = [*map(get_input_name, flat_inputs)]
    more_suffix = f" and {len(names) - 1} more" if len(names) > 1 else ""
    count_suffix = f" in {file_count:,} files" if file_count > 1 else ""
    return f"{names[0]}{more_suffix}: no CUDA device code found{count_suffix}"
