"""Queries for unreachable kernels, and for kernels whose reachability is unknown."""

from dataclasses import dataclass

from cubinsize.arrays import Bools, list_unique, look_up_flag
from cubinsize.model.rows import UNKNOWN, Reachability
from cubinsize.model.snapshot import ReachabilityStatus, Snapshot


@dataclass(frozen=True)
class UnanalyzedKernels:
    """Kernels whose reachability is unknown for one reason."""

    reason: ReachabilityStatus  # "read" if the file's other kernels could be analyzed
    kernels: int
    files: list[str]


def find_unreachable_kernels(snapshot: Snapshot) -> Bools:
    """Return a function mask of the kernels that are unreachable in every file that has them."""
    catalog = snapshot.catalog
    may_launch = catalog.is_kernel_instance & (snapshot.rows.launch != Reachability.UNREACHABLE)
    kernel_mask = catalog.is_kernel.copy()
    kernel_mask[catalog.function.by_row[may_launch]] = False
    return kernel_mask


def find_unreachable_rows(snapshot: Snapshot) -> Bools:
    return look_up_flag(find_unreachable_kernels(snapshot), snapshot.catalog.function.by_row)


def is_unreachable(snapshot: Snapshot, function: int) -> bool | None:
    statuses = set(snapshot.rows.launch[snapshot.catalog.function.by_row == function].tolist())
    if Reachability.REACHABLE in statuses:
        return False
    return statuses == {Reachability.UNREACHABLE} or None


def find_unanalyzed_kernels(snapshot: Snapshot) -> list[UnanalyzedKernels]:
    catalog = snapshot.catalog
    is_unknown = catalog.is_kernel_instance & (snapshot.rows.launch == UNKNOWN)
    files = [snapshot.files[index] for index in list_unique(snapshot.file_by_row[is_unknown])]
    groups = []
    for reason in dict.fromkeys(file.reachability_status for file in files):
        has_reason = (file.reachability_status == reason for file in snapshot.files)
        row_mask = is_unknown & look_up_flag(has_reason, snapshot.file_by_row)
        names = dict.fromkeys(
            file.shipped_name for file in files if file.reachability_status == reason
        )
        groups.append(
            UnanalyzedKernels(reason, len(list_unique(catalog.function.by_row[row_mask])), [*names])
        )
    return sorted(groups, key=lambda group: -group.kernels)
