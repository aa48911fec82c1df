"""The totals of a measurement."""

from dataclasses import dataclass

import numpy as np

from cubinsize.arrays import Bools
from cubinsize.model.snapshot import CONTAINERS, Snapshot
from cubinsize.query.aggregate import aggregate_total


@dataclass(frozen=True)
class Totals:
    package_bytes: int | None
    file_bytes: int
    host_bytes: int
    stored_bytes: int
    bytes: int
    code_bytes: int
    instructions: int | None
    kernels: int
    copies: int
    images: int
    files: int
    files_passed_over: int


@dataclass(frozen=True)
class LargestKernelInstance:
    """The kernel instance with the most reachable instructions."""

    kernel: str
    arch: str | None
    reachable_instructions: int
    indirect_calls: bool


def compute_totals(snapshot: Snapshot) -> Totals:
    all_rows = np.ones(len(snapshot.rows), np.bool_)
    catalog = snapshot.catalog
    return Totals(
        package_bytes=snapshot.package_bytes,
        file_bytes=snapshot.file_bytes,
        host_bytes=snapshot.host_bytes,
        stored_bytes=int(snapshot.stored_bytes.sum()),
        bytes=int(snapshot.bytes.sum()),
        code_bytes=aggregate_total(snapshot, all_rows, "code_bytes") or 0,
        instructions=aggregate_total(snapshot, all_rows, "instructions"),
        kernels=int(catalog.is_kernel.sum()),
        copies=int(catalog.is_kernel_instance.sum()),
        images=sum(image.kind != CONTAINERS for image in snapshot.images),
        files=len({file.shipped_name for file in snapshot.files}),
        files_passed_over=snapshot.skipped_file_count,
    )


def find_largest_kernel(snapshot: Snapshot, selected: Bools) -> LargestKernelInstance | None:
    """Return None if no `selected` kernel has an instruction count, as in a PTX-only build."""
    rows, catalog = snapshot.rows, snapshot.catalog
    counts = np.where(selected & catalog.is_kernel_instance, rows.reachable_instructions, -1)
    row = counts.argmax()
    if counts[row] < 0:
        return None
    return LargestKernelInstance(
        catalog.function.labels[catalog.function.by_row[row]],
        snapshot.images[rows.image[row]].arch,
        int(counts[row]),
        bool(rows.calls_indirectly[row]),
    )
