"""The support status of a build on one GPU."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cubinsize.arrays import Bools, Ints, find_true_indices
from cubinsize.driver.choice import DriverModel, ImageSelection
from cubinsize.driver.generations import Gpu
from cubinsize.driver.versions import DriverRequirement, compute_required_driver
from cubinsize.images.payload import PTX
from cubinsize.model.rows import NONE, UNKNOWN, BodyKind
from cubinsize.model.snapshot import Image

SupportStatus = Literal["native", "jit", "partial", "none"]


@dataclass(frozen=True)
class SlotSupport:
    """One GPU's support. Kernels are given as slot indices; one kernel may have several slots."""

    gpu: Gpu
    status: SupportStatus
    missing: Ints
    stubs: Ints | None  # None if the snapshot does not record bodies
    idle: Ints | None  # the stubs, and kernels that do nothing on any GPU
    jit: Ints
    images: list[Image]  # loaded by the driver
    driver: DriverRequirement | None  # None if unknown, or if nothing loads

    @property
    def ptx_bytes(self) -> int:
        return sum(image.bytes for image in self.images if image.kind == PTX)


def compute_gpu_support(
    driver: DriverModel, gpu: Gpu, slot_mask: Bools | None = None
) -> SlotSupport:
    """Analyze the slots in `slot_mask`, which defaults to `driver.is_analyzed`."""
    slot_mask = driver.is_analyzed if slot_mask is None else slot_mask
    selection = driver.select_images(gpu)
    is_loaded = slot_mask & (selection.row != NONE)
    missing, jit = (
        find_true_indices(slot_mask & ~is_loaded),
        find_true_indices(slot_mask & selection.is_jit),
    )
    status: SupportStatus = "jit" if len(jit) else "native"
    if not is_loaded.any():
        status = "none"
    elif len(missing):
        status = "partial"
    body = np.where(is_loaded, driver.snapshot.rows.body[selection.row], NONE)
    is_known = not (body == UNKNOWN).any()
    idle = (
        find_true_indices((body == BodyKind.NO_OP) | (body == BodyKind.TRAPS)) if is_known else None
    )
    stubs = find_true_indices(is_loaded & driver.is_stub[selection.row]) if is_known else None
    images = list_loaded_images(driver, selection, slot_mask)
    return SlotSupport(
        gpu, status, missing, stubs, idle, jit, images, compute_required_driver(images)
    )


def list_loaded_images(
    driver: DriverModel, selection: ImageSelection, slot_mask: Bools
) -> list[Image]:
    snapshot = driver.snapshot
    indices = snapshot.rows.image[selection.row[slot_mask & (selection.row != NONE)]]
    if selection.is_jit[slot_mask].any():
        indices = np.append(indices, selection.link_inputs)
    return [
        snapshot.images[index] for index in find_true_indices(np.bincount(indices) > 0).tolist()
    ]
