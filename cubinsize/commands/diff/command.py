"""Compare two builds, and attribute their differences to causes."""

import os
from collections import Counter
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass, field
from typing import ClassVar, Unpack

import numpy as np

from cubinsize.arrays import Ints
from cubinsize.commands.diff.attribution import attribute_causes
from cubinsize.commands.diff.causes import list_causes
from cubinsize.commands.diff.findings import find_new_findings
from cubinsize.commands.diff.gpus import GpuChange, compute_gpu_changes
from cubinsize.commands.diff.groups import GroupChange, compute_group_changes
from cubinsize.commands.diff.host_changes import HostDiff
from cubinsize.commands.diff.kernels import (
    KernelChange,
    OldAndNew,
    compare_instances,
    count_uncompared,
    list_kernel_changes,
    list_switched_settings,
    list_uncompared_metrics,
)
from cubinsize.commands.diff.lines import add_lines
from cubinsize.commands.diff.results import COMPRESSION, PACKAGE_COMPRESSION, Cause, Rename, Setting
from cubinsize.commands.diff.settings import list_changed_settings
from cubinsize.findings.finding import Finding
from cubinsize.measuring.measure import Inputs, MeasuredImages, MeasureOptions
from cubinsize.measuring.pair import measure_pair
from cubinsize.model.snapshot import Snapshot
from cubinsize.pairing.alignment import AlignedSnapshot, SnapshotAlignment, align_snapshots
from cubinsize.pairing.code_changes import CodeDifference, find_code_changes
from cubinsize.query.aggregate import aggregate_total
from cubinsize.query.group import validate_sort_options
from cubinsize.query.keys import parse_group_keys
from cubinsize.query.select import Patterns, require_selection
from cubinsize.query.totals import compute_totals

_DEVICE_TOTALS = ("stored_bytes", "bytes", "code_bytes", "instructions", "kernels", "copies")
_TOTALS = ("package_bytes", "file_bytes", "host_bytes", *_DEVICE_TOTALS)


@dataclass(frozen=True, eq=False)
class Diff:
    view: ClassVar = "diff"

    totals: dict[str, OldAndNew]
    selected: dict[str, OldAndNew] | None  # with filters: what the causes and kernels cover
    settings: list[Setting]
    causes: list[Cause]  # they sum to the change in each of their three sizes
    kernels: list[KernelChange]
    gpus: list[GpuChange]  # only those that changed
    uncompared_kernels: int  # on both sides, but on no common architecture
    uncompared_metrics: list[str]  # known on one side only
    renames: list[Rename]
    added_files: list[str]
    removed_files: list[str]
    new_findings: list[Finding]
    by: tuple[str, ...]
    top: int | None  # how many rows of each table to show
    alignment: SnapshotAlignment = field(repr=False)
    cause_by_row: tuple[Ints, Ints] = field(repr=False)  # old and new
    input_paths: tuple[str, str] = ("", "")  # old and new; empty unless the input is one path

    @property
    def old(self) -> Snapshot:
        return self.alignment.old.snapshot

    @property
    def new(self) -> Snapshot:
        return self.alignment.new.snapshot

    @property
    def code_differences(self) -> list[CodeDifference]:
        """The selected functions whose code is not provably the same, by architecture."""
        alignment = self.alignment
        return find_code_changes(alignment, alignment.old.selected, alignment.new.selected)

    def groups(self, by: str | Sequence[str] = ()) -> list[GroupChange]:
        """Group the changes by `by`, or by the keys that the diff was made with, or by template."""
        return compute_group_changes(
            self.alignment, parse_group_keys(by) or self.by or ("template",)
        )


def diff(
    old: Inputs,
    new: Inputs,
    *,
    by: str | Sequence[str] = (),
    match: Patterns = (),
    arch: Patterns = (),
    top: int | None = None,
    **measuring: Unpack[MeasureOptions],
) -> Diff:
    keys = parse_group_keys(by)
    validate_sort_options("bytes", top)
    with measure_pair(old, new, **measuring) as (before, after):
        result = _build_diff(before, after, keys, match, arch, top)
    return replace(result, input_paths=(_get_input_path(old), _get_input_path(new)))


def _get_input_path(inputs: Inputs) -> str:
    return os.fspath(inputs) if isinstance(inputs, str | os.PathLike) else ""


def _build_diff(
    old_code: MeasuredImages,
    new_code: MeasuredImages,
    keys: tuple[str, ...],
    match: Patterns,
    arch: Patterns,
    top: int | None,
) -> Diff:
    old, new = old_code.snapshot, new_code.snapshot
    is_filtered = bool(match or arch)
    if is_filtered:
        require_selection([old, new], match, arch)
    alignment = align_snapshots(old, new, match, arch)
    instances = compare_instances(alignment)
    host_diff = HostDiff(old, new)
    settings = list_changed_settings(old, new, list_switched_settings(instances), host_diff)
    kernels = add_lines(list_kernel_changes(alignment, instances), old_code, new_code)
    names = {setting.name for setting in settings}
    is_package_recompressed = PACKAGE_COMPRESSION in names
    attribution = attribute_causes(
        alignment,
        instances,
        is_recompressed=COMPRESSION in names,
        is_package_recompressed=is_package_recompressed,
    )
    growth = (
        {}
        if is_filtered
        else host_diff.compute_growth(alignment, is_package_recompressed=is_package_recompressed)
    )

    before, after = compute_totals(old), compute_totals(new)
    selected = None
    if is_filtered:
        selected = {
            name: OldAndNew(
                *(
                    aggregate_total(side.snapshot, side.selected, name)
                    for side in (alignment.old, alignment.new)
                )
            )
            for name in _DEVICE_TOTALS
        }
    return Diff(
        totals={name: OldAndNew(getattr(before, name), getattr(after, name)) for name in _TOTALS},
        selected=selected,
        settings=settings,
        causes=list_causes(alignment, attribution, settings, kernels, growth),
        kernels=kernels,
        gpus=compute_gpu_changes(alignment),
        uncompared_kernels=count_uncompared(alignment),
        uncompared_metrics=list_uncompared_metrics(alignment),
        renames=_list_renames(alignment),
        added_files=_list_unmatched_files(alignment.new, alignment.old),
        removed_files=_list_unmatched_files(alignment.old, alignment.new),
        new_findings=find_new_findings(alignment),
        by=keys,
        top=top,
        alignment=alignment,
        cause_by_row=attribution.cause_by_row,
    )


def _list_renames(alignment: SnapshotAlignment) -> list[Rename]:
    selected = set(alignment.new.function[alignment.new.selected].tolist())
    counts = Counter(
        substitution
        for function, substitution in alignment.substitutions.items()
        if function in selected
    )
    return [Rename(list(old), list(new), count) for (old, new), count in counts.most_common()]


def _list_unmatched_files(side: AlignedSnapshot, other: AlignedSnapshot) -> list[str]:
    unmatched = side.snapshot.file_by_row[~np.isin(side.file, other.file)]
    return [side.snapshot.files[file].name for file in dict.fromkeys(unmatched.tolist())]
