"""The kernels that each GPU lost and gained, among those that both builds have."""

from dataclasses import dataclass

import numpy as np

from cubinsize.arrays import Bools, Ints, find_true_indices, look_up, to_ints
from cubinsize.driver.choice import DriverModel
from cubinsize.driver.losses import GpuState, compute_losses, find_driver_change
from cubinsize.driver.versions import format_version
from cubinsize.model.rows import NONE, BodyKind
from cubinsize.pairing.alignment import AlignedSnapshot, SnapshotAlignment


@dataclass(frozen=True)
class GpuChange:
    """The changes on one GPU. Kernels are listed by their new names."""

    gpu: str
    products: str
    lost: list[str]  # have no code any more, or only a stub
    gained: list[str]
    stubs: list[str]  # those of `lost` that are now stubs
    sources: list[str] | None  # of `lost`; None unless all are known
    guesses: int  # the number of kernels in `lost` that were paired heuristically
    jit: list[str]  # had SASS, and now need PTX JIT
    old_driver: str | None  # these two are set only if both are known, and differ
    new_driver: str | None
    needs_newer_driver: bool

    @property
    def is_worse(self) -> bool:
        return bool(self.lost or self.jit or self.needs_newer_driver)


def compute_gpu_changes(sides: SnapshotAlignment) -> list[GpuChange]:
    """Return the GPUs on which anything changed, oldest first."""
    old, new = DriverModel(sides.old.snapshot), DriverModel(sides.new.snapshot)
    common, old_function, new_function = _find_common_kernels(sides, old, new)
    is_heuristic = np.isin(common, list(sides.heuristic_matches))
    is_analyzed = new.count_per_function(new.is_analyzed)[new_function] > 0

    def select_slots(kernel_mask: Bools) -> Bools:
        return np.isin(new.function, new_function[kernel_mask])

    changes = []
    for gpu in sorted({*old.list_gpus(), *new.list_gpus()}):
        old_state, new_state = GpuState(old, gpu), GpuState(new, gpu)
        before = old_state.status_counts[..., old_function]
        after = new_state.status_counts[..., new_function]
        lost = compute_losses(before, after)
        # A format 1 snapshot does not identify precompiled fatbins, so it overstates missing
        # kernels.
        gained = compute_losses(after, before).stops_working & is_analyzed
        versions = find_driver_change(old_state, new_state)
        if not (versions or (lost.stops_working | lost.sass | gained).any()):
            continue
        body = look_up(new.snapshot.rows.body, new_state.selection.row)
        failing = find_true_indices(
            select_slots(lost.stops_working) & (body != BodyKind.NONTRIVIAL)
        )
        changes.append(
            GpuChange(
                gpu.name,
                gpu.products,
                lost=new.get_kernel_names(failing),
                gained=new.get_kernel_names(find_true_indices(select_slots(gained))),
                stubs=new.get_kernel_names(find_true_indices(select_slots(lost.body))),
                sources=new.get_source_names(failing) if new.has_named_sources(failing) else None,
                guesses=int((lost.stops_working & is_heuristic).sum()),
                jit=new.get_kernel_names(find_true_indices(select_slots(lost.sass))),
                old_driver=format_version(versions[0]) if versions else None,
                new_driver=format_version(versions[1]) if versions else None,
                needs_newer_driver=versions is not None and versions[1] > versions[0],
            )
        )
    return changes


def _find_common_kernels(
    sides: SnapshotAlignment, old: DriverModel, new: DriverModel
) -> tuple[Ints, Ints, Ints]:
    """Return the aligned, old and new function indices of the selected kernels in both builds."""

    def map_function_indices(side: AlignedSnapshot, driver: DriverModel) -> Ints:
        indices = np.full(len(sides.template), NONE)
        indices[side.function[driver.example_row]] = driver.function
        return indices

    before, after = map_function_indices(sides.old, old), map_function_indices(sides.new, new)
    selected = np.concatenate([side.function[side.selected] for side in (sides.old, sides.new)])
    is_common = (before != NONE) & (after != NONE) & np.isin(np.arange(len(before)), selected)
    return find_true_indices(is_common), to_ints(before[is_common]), to_ints(after[is_common])
