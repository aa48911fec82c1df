"""Detection of relocatable images that a device link has already consumed.

They remain in the linked file, so each -rdc kernel is there twice. They count as bytes, but toward
no kernel. Until they are linked, they are the kernels. Their PTX still counts, since the driver
links it for a GPU that the device link did not cover.
"""

from collections import defaultdict
from collections.abc import Sequence
from copy import replace

import numpy as np

from cubinsize.arrays import find_true_indices
from cubinsize.host.layout import HostLayout
from cubinsize.images.payload import PTX
from cubinsize.model.rows import UNKNOWN, Category, Rows, make_zero_sizes
from cubinsize.model.snapshot import CONTAINERS, Snapshot


def mark_link_inputs(
    snapshot: Snapshot, hosts: Sequence[HostLayout], in_link_section: set[int]
) -> Snapshot:
    """Flag the consumed link inputs. `hosts` is per file, and the rows are modified in place."""
    if not any(image.is_relocatable for image in snapshot.images):
        return snapshot
    kernels = _group_kernels_by_image(snapshot)
    candidates = in_link_section | _infer_link_inputs(snapshot, hosts, kernels)
    has_other_code = {
        image.file
        for index, image in enumerate(snapshot.images)
        if index not in candidates and image.kind != CONTAINERS
    }
    linked_units = frozenset[str]().union(*(host.linked_units for host in hosts))

    def is_file_linked(file: int) -> bool:
        host = hosts[file]
        if host.is_object:
            return bool((host.unlinked_units | host.linked_units) & linked_units)
        # A library can be linked without a device link, and still contain whole-program code.
        return file in has_other_code and host.unlinked_units <= linked_units

    link_inputs = {index for index in candidates if is_file_linked(snapshot.images[index].file)}
    input_kernels_by_file: defaultdict[int, set[int]] = defaultdict(set)
    for index in link_inputs:
        input_kernels_by_file[snapshot.images[index].file] |= kernels[index]

    images = list(snapshot.images)
    for index, image in enumerate(images):
        if index in link_inputs:
            images[index] = replace(
                image, was_linked=True, is_retained_link_input=image.kind != PTX
            )
        elif kernels[index] and kernels[index] <= input_kernels_by_file[image.file]:
            images[index] = replace(image, is_linked=True)  # CUDA 12's linker does not record it
    marked = replace(snapshot, images=images)
    _clear_link_input_metrics(marked)
    return marked


def _group_kernels_by_image(snapshot: Snapshot) -> defaultdict[int, set[int]]:
    rows = snapshot.rows
    kernels: defaultdict[int, set[int]] = defaultdict(set)
    for image, symbol in np.column_stack([rows.image, rows.symbol])[rows.is_kernel].tolist():
        kernels[image].add(symbol)
    return kernels


def _infer_link_inputs(
    snapshot: Snapshot, hosts: Sequence[HostLayout], kernels: defaultdict[int, set[int]]
) -> set[int]:
    """Without a section table: return the relocatable images if a linked one repeats a kernel."""
    relocatable: defaultdict[int, set[int]] = defaultdict(set)
    final: defaultdict[int, set[int]] = defaultdict(set)
    for index, image in enumerate(snapshot.images):
        if not hosts[image.file].has_section_table:
            (relocatable if image.is_relocatable else final)[image.file] |= kernels[index]
    files = {file for file, symbols in relocatable.items() if symbols & final[file]}
    return {
        index
        for index, image in enumerate(snapshot.images)
        if image.is_relocatable and image.file in files
    }


def _clear_link_input_metrics(snapshot: Snapshot) -> None:
    """Reduce retained link inputs to their sizes, in place. Symbols stay, to identify sources."""
    rows, input_rows = snapshot.rows, find_true_indices(snapshot.is_retained_link_input)
    sizes = make_zero_sizes(len(input_rows))
    sizes[:, Category.FATBIN] = rows.sizes[input_rows, Category.FATBIN]
    sizes[:, Category.RELOCATABLE] = snapshot.bytes[input_rows] - sizes[:, Category.FATBIN]
    cleared_rows = Rows.create(
        rows.image[input_rows],
        sizes,
        symbol=rows.symbol[input_rows],
        is_kernel=rows.is_kernel[input_rows],
        calls_indirectly=rows.calls_indirectly[input_rows],
        body=rows.body[input_rows],
    )
    for name, column in vars(rows).items():
        column[input_rows] = UNKNOWN if name == "mix" else cleared_rows.get_column(name)
