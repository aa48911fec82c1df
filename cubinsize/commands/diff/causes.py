"""Collect the data about each cause of a change."""

from collections import Counter, defaultdict
from copy import replace

import numpy as np

from cubinsize.arrays import Ints, list_unique, sum_by_group
from cubinsize.commands.diff.attribution import GLOBAL_DATA, CauseAttribution, sum_shared_bytes
from cubinsize.commands.diff.host_changes import HostGrowth
from cubinsize.commands.diff.kernels import KernelChange
from cubinsize.commands.diff.messages import format_cause_messages
from cubinsize.commands.diff.results import (
    COMPRESSION,
    DEVICE_DEBUG,
    LINE_INFO,
    PACKAGE_COMPRESSION,
    RDC,
    TOOLKIT,
    Cause,
    CauseData,
    CauseKind,
    Setting,
    TargetChange,
)
from cubinsize.commands.diff.templates import summarize_kernel_changes
from cubinsize.model.rows import NONE, Category
from cubinsize.pairing.alignment import AlignedSnapshot, SnapshotAlignment

_STATUS_BY_CAUSE = {
    CauseKind.NEW_KERNELS: "added",
    CauseKind.REMOVED_KERNELS: "removed",
    CauseKind.CHANGED_KERNELS: "changed",
}
_RESIDUAL_CAUSES = (CauseKind.OTHER.label, CauseKind.COMPRESSION_RATIO.label)
_SETTING_BY_CAUSE = {CauseKind.DEBUG_INFO: DEVICE_DEBUG, CauseKind.RELOCATABLE: RDC}


def list_causes(
    alignment: SnapshotAlignment,
    attribution: CauseAttribution,
    settings: list[Setting],
    kernels: list[KernelChange],
    host_growth: dict[CauseKind, HostGrowth],
) -> list[Cause]:
    """Return the causes, largest first. The residuals are last unless they have details."""
    by_name = {setting.name: setting for setting in settings}
    by_reason = defaultdict(list)
    library_functions = _find_library_functions(alignment, attribution)
    for change in kernels:
        if change.kernel in library_functions:
            continue
        status: str = change.status
        if status in ("added", "removed") and change.template in attribution.netted:
            status = _STATUS_BY_CAUSE[attribution.netted[change.template].cause]
        by_reason[change.setting or status].append(change)

    def build_cause_data(cause: CauseKind) -> CauseData:
        match cause:
            case CauseKind.DEBUG_INFO | CauseKind.RELOCATABLE:
                name = _SETTING_BY_CAUSE[cause]
                changes = [change for change in by_reason[name] if change.status != "recompiled"]
                setting = by_name.get(name) or by_name.get(
                    LINE_INFO if name == DEVICE_DEBUG else ""
                )
                return replace(
                    summarize_kernel_changes(alignment, changes, "changed", {}), setting=setting
                )
            case CauseKind.CHANGED_KERNELS:
                return _summarize_changed_kernels(
                    alignment, by_reason["changed"], by_name.get(TOOLKIT)
                )
            case CauseKind.LIBRARIES:
                return CauseData(
                    added_libraries=_list_libraries(alignment.new),
                    removed_libraries=_list_libraries(alignment.old),
                )
            case CauseKind.COMPRESSION_RATIO:
                return CauseData()
            case CauseKind.NEW_KERNELS | CauseKind.REMOVED_KERNELS:
                status = _STATUS_BY_CAUSE[cause]
                return summarize_kernel_changes(
                    alignment, by_reason[status], status, attribution.netted
                )
            case CauseKind.ARCHITECTURES | CauseKind.PTX:
                return CauseData(targets=_list_target_changes(alignment, attribution, cause))
            case CauseKind.COPIES:
                return _describe_instance_changes(alignment, attribution)
            case CauseKind.COMPRESSION:
                return CauseData(setting=by_name.get(COMPRESSION) or by_name[PACKAGE_COMPRESSION])
            case CauseKind.OTHER:
                data = _sum_shared_growth(alignment, attribution, *GLOBAL_DATA)
                ir = _sum_shared_growth(alignment, attribution, Category.OPAQUE)
                return CauseData(data_bytes=data, ir_bytes=ir)
        return host_growth[cause].data

    causes = []
    for cause in CauseKind:
        host = host_growth.get(cause, HostGrowth())
        growth = int(attribution.bytes[cause])
        in_file = int(attribution.in_files.growth[cause]) + host.file_bytes
        in_package, is_package_estimate = None, False
        if package_delta := attribution.in_packages:
            in_package = int(package_delta.growth[cause]) + host.package_bytes
            is_package_estimate = bool(package_delta.is_estimate[cause] or host.is_estimate)
        # New or removed kernels have no bytes here if a whole architecture was added or dropped
        # with them.
        if (
            growth
            or in_file
            or in_package
            or (cause is CauseKind.CHANGED_KERNELS and by_reason["changed"])
        ):
            data, is_estimate = (
                build_cause_data(cause),
                bool(attribution.in_files.is_estimate[cause]),
            )
            message, details = format_cause_messages(cause, data, growth)
            sizes = growth, in_file, is_estimate
            causes.append(
                Cause(cause.label, message, *sizes, details, data, in_package, is_package_estimate)
            )
    # These two settings explain other changes: both enable compression, for example.
    first = [kind.label for kind, name in _SETTING_BY_CAUSE.items() if name in by_name]

    def get_sort_key(cause: Cause) -> tuple[bool, bool, int]:
        amount = max(abs(cause.bytes), abs(cause.file_bytes))
        if alignment.old.snapshot.is_packaged and alignment.new.snapshot.is_packaged:
            amount = abs(cause.package_bytes or 0)
        return (
            cause.id not in first,
            cause.id in _RESIDUAL_CAUSES and not cause.details,
            -amount,
        )

    return sorted(causes, key=get_sort_key)


def _find_library_functions(
    alignment: SnapshotAlignment, attribution: CauseAttribution
) -> set[str | None]:
    """Return the names of the functions that an added or removed library wholly explains."""
    inside: set[str | None] = set()
    outside: set[str | None] = set()
    for _, side, causes in _list_signed_sides(alignment, attribution):
        for names, mask in (
            (inside, causes == CauseKind.LIBRARIES),
            (outside, causes != CauseKind.LIBRARIES),
        ):
            functions = list_unique(side.function[mask & (side.function != NONE)])
            names.update(
                alignment.new_name[index] or alignment.old_name[index] for index in functions
            )
    return inside - outside


def _list_libraries(side: AlignedSnapshot) -> list[str]:
    files = (side.snapshot.files[index] for index in side.unpaired_libraries)
    return [file.name for file in sorted(files, key=lambda file: -file.bytes)]


def _summarize_changed_kernels(
    alignment: SnapshotAlignment, changes: list[KernelChange], toolkit: Setting | None
) -> CauseData:
    """Summarize `changes`. Those that the new toolkit explains are only counted."""
    data = summarize_kernel_changes(alignment, changes, "changed", {})
    edits = [change for change in changes if not change.is_compiler_change]
    if len(edits) == len(changes):
        return data
    return replace(
        data,
        setting=toolkit,
        compiler_changes=len(changes) - len(edits),
        costliest=summarize_kernel_changes(alignment, edits, "changed", {}).costliest,
    )


def _list_signed_sides(
    alignment: SnapshotAlignment, attribution: CauseAttribution
) -> list[tuple[int, AlignedSnapshot, Ints]]:
    """Return (sign in the change, side, cause of each row) for the old and the new side."""
    return list(zip((-1, 1), (alignment.old, alignment.new), attribution.cause_by_row, strict=True))


def _sum_shared_growth(
    alignment: SnapshotAlignment, attribution: CauseAttribution, *categories: Category
) -> int:
    return sum(
        sign * int(sum_shared_bytes(side, causes, categories)[side.selected].sum())
        for sign, side, causes in _list_signed_sides(alignment, attribution)
    )


def _list_target_changes(
    alignment: SnapshotAlignment, attribution: CauseAttribution, cause: CauseKind
) -> list[TargetChange]:
    growth = np.zeros(len(alignment.archs), np.int64)
    for sign, side, causes in _list_signed_sides(alignment, attribution):
        rows = (causes == cause) & side.selected
        growth += sign * sum_by_group(side.arch[rows], side.snapshot.bytes[rows], len(growth))

    def describe_target(index: int) -> TargetChange:
        arch, amount = alignment.archs[index], int(growth[index])
        if index in alignment.old.arch and index in alignment.new.arch:
            return TargetChange(arch, "more" if amount > 0 else "fewer", amount)
        return TargetChange(arch, "added" if index in alignment.new.arch else "dropped", amount)

    order = np.argsort(-np.abs(growth), kind="stable")[: np.count_nonzero(growth)]
    return [*map(describe_target, order.tolist())]


def _describe_instance_changes(
    alignment: SnapshotAlignment, attribution: CauseAttribution
) -> CauseData:
    deltas: Counter[int] = Counter()
    for sign, side, causes in _list_signed_sides(alignment, attribution):
        rows = (causes == CauseKind.COPIES) & side.selected & (side.function != NONE)
        for function in side.function[rows].tolist():
            deltas[function] += sign
    templates = Counter(alignment.template[function] for function in deltas).most_common()
    return CauseData(
        kernels=len(deltas),
        copies=deltas.total(),
        templates=[template for template, _ in templates],
    )
