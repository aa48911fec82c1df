"""The instance of each kernel that the driver launches on a GPU.

The driver loads one image from each fatbin and ignores the others. A kernel therefore needs code in
every fatbin that contains it. Each such (kernel, fatbin) pair is a *slot*.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    factorize_columns,
    find_max_by_group,
    find_true_indices,
    look_up,
    sum_by_group,
    to_ints,
)
from cubinsize.driver.generations import NOT_LOADABLE, Gpu, is_loadable, list_gpus_for_archs
from cubinsize.driver.stubs import find_stub_rows
from cubinsize.images.payload import CUBIN, PTX
from cubinsize.model.catalog import factorize_labels
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot


class ImageSelection(NamedTuple):
    """The driver's selection for one GPU."""

    row: Ints  # per slot: the row of the launched instance, or NONE
    is_jit: Bools  # per slot: PTX must be compiled first
    link_inputs: Ints  # the images that the driver links, if it must relink


class DriverModel:
    """The slots of a snapshot's kernels. `select_images` fills them for a GPU."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        rows, images, catalog = snapshot.rows, snapshot.images, snapshot.catalog
        self.is_stub = find_stub_rows(snapshot)
        self.function_count = len(catalog.is_kernel)
        loadable = set(filter(is_loadable, catalog.arch.labels))
        self._arch, self._archs = factorize_labels(
            image.arch if image.kind in (CUBIN, PTX) and image.arch in loadable else None
            for image in images
        )
        self._fatbin, _ = factorize_labels((image.file, image.fatbin) for image in images)
        self._is_ptx = np.array([image.kind == PTX for image in images])
        self._links = _DeviceLinks(snapshot, self._fatbin)

        self._instance_rows = find_true_indices(
            catalog.is_kernel_instance & ~self._links.is_input[rows.image]
        )
        image = rows.image[self._instance_rows]
        # The application selects among its precompiled images, so they share one slot.
        is_precompiled = np.array([record.is_application_loaded for record in images])[image]
        function = catalog.function.by_row[self._instance_rows]
        owner = np.where(is_precompiled, NONE, self._fatbin[image])
        self._slot, first_indices = factorize_columns(owner, function)

        # These are per slot.
        self.function: Ints = function[first_indices]
        self.example_row: Ints = self._instance_rows[first_indices]  # any row of the slot
        # The target GPUs of precompiled code are unknown, so it is analyzed only if there is no
        # other code.
        self.is_analyzed: Bools = ~is_precompiled[first_indices] | is_precompiled.all()

    def list_gpus(self) -> list[Gpu]:
        return list_gpus_for_archs(arch for arch in self._archs if arch)

    def select_images(self, gpu: Gpu, dropped_images: Collection[int] = ()) -> ImageSelection:
        image_of_row = self.snapshot.rows.image
        priority: Ints = to_ints([gpu.get_image_priority(arch) for arch in self._archs])[self._arch]
        priority[list(dropped_images)] = NOT_LOADABLE
        best = find_max_by_group(self._fatbin, priority, len(priority), empty=NOT_LOADABLE)[
            self._fatbin
        ]
        is_selected = (priority == best) & (priority != NOT_LOADABLE)

        selected = find_true_indices(is_selected[image_of_row[self._instance_rows]])
        selected = selected[
            priority[image_of_row[self._instance_rows[selected]]].argsort(kind="stable")
        ]
        row: Ints = np.full(len(self.function), NONE)
        # among precompiled instances, the last has the highest priority
        row[self._slot[selected]] = self._instance_rows[selected]
        is_jit = (row != NONE) & self._is_ptx[image_of_row[row]]

        image = image_of_row[self.example_row]
        relinked = find_true_indices(self._links.is_output[image] & (best[image] == NOT_LOADABLE))
        if not len(relinked):
            return ImageSelection(row, is_jit, to_ints([]))
        row[relinked] = self._links.find_relinked_rows(
            self.example_row[relinked], is_selected, best != NOT_LOADABLE
        )
        relinked = relinked[row[relinked] != NONE]
        scope = self._links.scope
        inputs = find_true_indices(
            self._links.is_input & is_selected & np.isin(scope, scope[image[relinked]])
        )
        is_jit[relinked] = np.isin(scope[image[relinked]], scope[inputs[self._is_ptx[inputs]]])
        return ImageSelection(row, is_jit, inputs)

    def get_kernel_names(self, slots: Ints | list[int]) -> list[str]:
        """Return the distinct kernel names of `slots`."""
        labels = self.snapshot.catalog.function.labels
        return [
            labels[function]
            for function in find_true_indices(np.bincount(self.function[slots]) > 0).tolist()
        ]

    def get_source_names(self, slots: Ints | list[int]) -> list[str]:
        """Return the named sources of `slots`, by descending slot count."""
        catalog = self.snapshot.catalog
        counts = Counter(catalog.source.by_row[self.example_row[slots]].tolist())
        named = [
            unit for unit, _ in counts.most_common() if catalog.translation_units[unit].is_named
        ]
        return [catalog.source.labels[unit] for unit in named]

    def has_named_sources(self, slots: Ints) -> bool:
        catalog = self.snapshot.catalog
        units = catalog.source.by_row[self.example_row[slots]].tolist()
        return all(catalog.translation_units[unit].is_named for unit in units)

    def count_per_function(self, is_counted: Bools) -> Ints:
        """Return, per function, the number of its slots in `is_counted`."""
        return sum_by_group(self.function, is_counted, self.function_count)


class _DeviceLinks:
    """The links that the driver repeats for a GPU for which the device link wrote no cubin.

    The driver selects the best image of each input, and omits the inputs that have none.
    """

    def __init__(self, snapshot: Snapshot, fatbin: Ints) -> None:
        self._rows, self._fatbin = snapshot.rows, fatbin
        rows, images = snapshot.rows, snapshot.images
        file = to_ints([image.file for image in images])
        was_linked = np.array([image.was_linked for image in images])
        is_linked = np.array([image.is_linked for image in images])
        has_kernels = sum_by_group(rows.image, rows.is_kernel, len(images)) > 0

        # These are per image. A library contains its link's inputs; loose objects share one scope.
        self.is_output: Bools = is_linked & has_kernels & ~was_linked
        is_self_contained = np.isin(file, file[self.is_output]) & np.isin(file, file[was_linked])
        self.scope: Ints = np.where(is_self_contained, file, NONE)
        self.is_input: Bools = was_linked & np.isin(self.scope, self.scope[self.is_output])

        self._defined = find_true_indices(self.is_input[rows.image] & (rows.symbol != NONE))
        self._calls = snapshot.calls[self.is_output[snapshot.calls[:, 0]]]

    def find_relinked_rows(self, kernels: Ints, is_selected: Bools, has_code: Bools) -> Ints:
        """Return, for each linked row in `kernels`, the input row that replaces it, or NONE.

        `is_selected` and `has_code` are per image; `has_code` applies to the image's whole fatbin.
        """
        image, symbol = self._rows.image, self._rows.symbol
        call_images, callers, callees = self._calls.T
        parts = [
            (image[self._defined], symbol[self._defined]),
            (image[kernels], symbol[kernels]),
            (call_images, callers),
            (call_images, callees),
        ]
        images, symbols = map(np.concatenate, zip(*parts, strict=True))
        symbol_ids, _ = factorize_columns(self.scope[images], symbols)
        ends = np.cumsum([len(part_images) for part_images, _ in parts])
        defined, kernel, caller, callee = np.split(symbol_ids, ends[:-1])

        is_defined = sum_by_group(defined, np.ones_like(defined), len(symbol_ids)) > 0
        is_supplied = sum_by_group(defined, has_code[image[self._defined]], len(symbol_ids)) > 0
        # One call to an omitted function fails the whole link.
        is_unresolved = is_supplied[caller] & is_defined[callee] & ~is_supplied[callee]
        fails = np.isin(self._fatbin[image[kernels]], self._fatbin[call_images[is_unresolved]])

        selected = np.where(is_selected[image[self._defined]], self._defined, NONE)
        row = look_up(find_max_by_group(defined, selected, len(symbol_ids), empty=NONE), kernel)
        return np.where(fails, NONE, row)
