"""The kernels that a GPU loses when images are dropped, or between two builds."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cubinsize.arrays import Bools, Ints, find_true_indices, list_unique, look_up, to_ints
from cubinsize.driver.choice import DriverModel
from cubinsize.driver.generations import Gpu
from cubinsize.driver.support import list_loaded_images
from cubinsize.driver.versions import DriverRequirement, Version, compute_required_driver
from cubinsize.model.architecture import parse_architecture
from cubinsize.model.rows import NONE, UNKNOWN, BodyKind


class GpuState:
    """The images that one GPU loads, without the `dropped` images."""

    def __init__(self, driver: DriverModel, gpu: Gpu, dropped: Collection[int] = ()) -> None:
        self._driver, self.selection = driver, driver.select_images(gpu, dropped)

    @cached_property
    def required_driver(self) -> DriverRequirement | None:
        return compute_required_driver(
            list_loaded_images(self._driver, self.selection, self._driver.is_analyzed)
        )

    @cached_property
    def status_counts(self) -> Ints:
        """Slot counts by (bad, good) status, kind of loss, and function."""
        driver, selection = self._driver, self.selection
        is_loaded = selection.row != NONE
        body = look_up(driver.snapshot.rows.body, selection.row)
        is_stub = is_loaded & driver.is_stub[selection.row]
        masks = (
            (~is_loaded, is_loaded & (body != BodyKind.TRAPS)),
            (is_stub, is_loaded & ~is_stub & (body != UNKNOWN)),  # an unknown body is no loss
            # An empty instance is no longer a stub once the build has lost its last working one.
            (body == BodyKind.NO_OP, body == BodyKind.NONTRIVIAL),
            (selection.is_jit, is_loaded & ~selection.is_jit),
        )
        return to_ints([list(map(driver.count_per_function, pair)) for pair in masks]).swapaxes(
            0, 1
        )


class KernelLosses(NamedTuple):
    """Masks over kernels. At most one is set for each kernel."""

    code: Bools  # no longer has any code
    body: Bools  # is now a stub
    sass: Bools  # now needs PTX JIT

    @property
    def stops_working(self) -> Bools:
        return self.code | self.body


def compute_losses(old_counts: Ints, new_counts: Ints) -> KernelLosses:
    """Compare the `status_counts` of the same kernels. Swap the arguments to get the gains."""
    (old_bad, old_good), (new_bad, new_good) = old_counts, new_counts
    code, stub, idle, sass = (new_bad > old_bad) & (new_good < old_good)
    body = (stub | idle) & ~code
    return KernelLosses(code, body, sass & ~code & ~body)


def find_driver_change(old: GpuState, new: GpuState) -> tuple[Version, Version] | None:
    """Return the old and new minimum driver, if both are known and they differ."""
    before, after = old.required_driver, new.required_driver
    if before and after and before.version != after.version:
        return before.version, after.version
    return None


@dataclass(frozen=True)
class GpuFallback:
    """The outcome for the kernels whose image on one GPU is dropped, as function indices."""

    gpu: Gpu
    missing: Ints  # have no code
    stubs: Ints  # have only a stub
    jit: Ints  # need PTX JIT
    same: Ints  # get other SASS with identical instructions
    different: Ints  # get other SASS, or other PTX
    archs: list[str]  # of the fallback images
    has_code: bool  # at least one kernel still loads
    driver: Version | None  # if the GPU now needs a newer one

    @property
    def breaks_kernels(self) -> bool:
        return bool(len(self.missing) or len(self.stubs))


def compute_fallbacks(
    driver: DriverModel, dropped_images: Collection[int], gpus: Collection[Gpu]
) -> list[GpuFallback]:
    """Return a fallback for each of `gpus` that currently loads one of `dropped_images`."""
    snapshot, results = driver.snapshot, []
    for gpu in gpus:
        old_state, new_state = GpuState(driver, gpu), GpuState(driver, gpu, dropped_images)
        old, new = old_state.selection, new_state.selection
        has_changed = old.row != new.row
        if not has_changed.any():
            continue
        losses = compute_losses(old_state.status_counts, new_state.status_counts)
        has_fallback = has_changed & (new.row != NONE)
        fingerprints = snapshot.rows.fingerprint
        differs = (fingerprints[old.row] != fingerprints[new.row]) | (fingerprints[new.row] == 0)
        still_works = (
            (driver.count_per_function(has_fallback) > 0) & ~losses.stops_working & ~losses.sass
        )
        is_different = driver.count_per_function(has_fallback & differs) > 0
        images = list_unique(snapshot.rows.image[new.row[has_fallback]])
        versions = find_driver_change(old_state, new_state)
        results.append(
            GpuFallback(
                gpu,
                missing=find_true_indices(losses.code),
                stubs=find_true_indices(losses.body),
                jit=find_true_indices(losses.sass),
                same=find_true_indices(still_works & ~is_different),
                different=find_true_indices(still_works & is_different),
                archs=sorted(
                    {snapshot.images[index].arch or "" for index in images}, key=parse_architecture
                ),
                has_code=bool((new.row[driver.is_analyzed] != NONE).any()),
                driver=versions[1] if versions and versions[1] > versions[0] else None,
            )
        )
    return results
