"""Resolve paths to builds, and determine their labels and order."""

import datetime
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal, Unpack

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cubinsize.errors import UsageError
from cubinsize.file_names import get_base_name
from cubinsize.inputs import paths
from cubinsize.inputs.region import get_input_name
from cubinsize.measuring.measure import FlatInput, MeasureOptions, measure, open_measurement
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.snapshot import Snapshot
from cubinsize.snapshot.store import is_snapshot_file, write_snapshot
from cubinsize.temporary import allocate_temp_path

BuildOrder = Literal["date", "version", "given"]

_PASSES = ~AnalysisPass.REACHABILITY  # reachability is slow, and explains no change in size

# app-1.2.0rc1+cu128-py3-none-any.whl, app-1.2-h0a1b_0.conda, app_v1.2.tar.gz
_PACKAGE = re.compile(
    r"(?P<project>.+?)[-_]v?(?P<version>\d+(\.\d+)+(\.?(a|b|rc|post|dev)\d+)*(\+[\w.]+(?=-))?)"
    r".*\.(whl|conda|zip|tgz|tar(\.\w+)?)"
)


@dataclass(frozen=True)
class HistoryInput:
    """One build. Its snapshot is reloaded on demand, since a long series exceeds memory."""

    source: FlatInput
    path: str | None  # as the user gave it
    label: str | None
    version: Version | None
    date: datetime.date | None
    has_explicit_date: bool

    def load_snapshot(self) -> Snapshot:
        return measure(self.source)


def iter_builds(
    inputs: Sequence[FlatInput], exit_stack: ExitStack, **options: Unpack[MeasureOptions]
) -> Iterator[tuple[HistoryInput, Snapshot]]:
    """Measure each build once, and keep its snapshot on disk until `exit_stack` closes."""
    for build_input in chain.from_iterable(map(_split_into_builds, inputs)):
        with open_measurement(
            build_input, accepts_snapshots=True, passes=_PASSES, **options
        ) as code:
            snapshot, source = code.snapshot, build_input
            if code.images:
                file = allocate_temp_path(Path(tempfile.gettempdir()), "cubinsize-")
                source = str(exit_stack.enter_context(file))
                write_snapshot(snapshot, source)
        path = None if isinstance(build_input, Snapshot) else get_input_name(build_input)
        version = _parse_version(snapshot)
        label = snapshot.label or (version and str(version)) or (snapshot.commit or "")[:7] or None
        date = snapshot.date or snapshot.package_date
        yield HistoryInput(source, path, label, version, date, snapshot.date is not None), snapshot


def _split_into_builds(source: FlatInput) -> list[FlatInput]:
    """Split `source` into builds. A directory is one, unless it has snapshots or versions."""
    if not isinstance(source, str):
        return [source]
    builds: list[FlatInput] = []
    for path in paths.expand_pattern(source):
        files = [*paths.iter_files(path)] if paths.is_directory(path) else []
        snapshots = set(filter(is_snapshot_file, files))
        # Each package's version, by project and then by path.
        packages: dict[str, dict[str, str]] = defaultdict(dict)
        for file in files:
            if match := _PACKAGE.fullmatch(get_base_name(file)):
                packages[canonicalize_name(match["project"])][file] = match["version"]
        is_series = snapshots or any(
            len(set(versions.values())) > 1 for versions in packages.values()
        )
        if is_series:
            _require_one_series(path, packages)
        members = snapshots.union(*packages.values())
        builds += [file for file in files if file in members] if is_series else [path]
    return builds


def _require_one_series(directory: str, packages: dict[str, dict[str, str]]) -> None:
    """Refuse a mix of projects or platforms, whose differences would appear as growth."""
    conflicts = [[get_base_name(next(iter(files))) for files in packages.values()]]
    for versions in packages.values():
        names = defaultdict(set)
        for file, version in versions.items():
            names[version].add(get_base_name(file))
        conflicts += map(sorted, names.values())
    if conflict := next((candidates for candidates in conflicts if len(candidates) > 1), None):
        raise UsageError(
            f"{directory}: {conflict[0]} and "
            f"{conflict[1]} belong to different series; choose one with a glob"
        )


def _parse_version(snapshot: Snapshot) -> Version | None:
    """Return the version in the snapshot's label, or else the one that all its packages share."""
    matches = [
        _PACKAGE.fullmatch(get_base_name(package.name)[-255:]) for package in snapshot.packages
    ]
    versions = {match["version"] if match else "" for match in matches}
    for text in (snapshot.label or "", versions.pop() if len(versions) == 1 else ""):
        try:
            if "." in text:  # a commit's hash can be all digits
                return Version(text)
        except InvalidVersion:
            continue
    return None


def determine_order(builds: Sequence[HistoryInput]) -> tuple[BuildOrder, list[int]]:
    """Return (criterion, indices). Versions outrank member dates, as backports are built late."""
    indices = list(range(len(builds)))
    versions = {build.version for build in builds}
    has_versions = None not in versions and len(versions) >= min(len(builds), 2)
    if has_versions:  # builds of one version are ordered by date
        indices.sort(
            key=lambda index: (builds[index].version, builds[index].date or datetime.date.min)
        )
    is_dated = all(build.date for build in builds) and len({build.date for build in builds}) > 1
    if is_dated and (not has_versions or all(build.has_explicit_date for build in builds)):
        return "date", sorted(indices, key=lambda index: builds[index].date or datetime.date.min)
    return "version" if has_versions else "given", indices


def assign_labels(builds: Sequence[HistoryInput]) -> list[str]:
    """Return each build's label, or else the shortest path suffix that distinguishes it."""
    label_counts = Counter(build.label for build in builds)
    parts = [
        Path(build.path).parts
        if build.path and (not build.label or label_counts[build.label] > 1)
        else ()
        for build in builds
    ]
    depth, distinct = 1, len(set(parts))
    while len({path_parts[-depth:] for path_parts in parts}) < distinct:
        depth += 1
    labels, uses = [], Counter[str]()
    for position, (build, path_parts) in enumerate(zip(builds, parts, strict=True), 1):
        label = (
            "/".join(path_parts[-depth:]) or build.label or str(build.date or f"build {position}")
        )
        uses[label] += 1
        labels.append(label if uses[label] == 1 else f"{label} #{uses[label]}")
    return labels
