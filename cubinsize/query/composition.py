"""The breakdown of files into host code, architectures, debug data and retained link inputs."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cubinsize.arrays import Bools, find_true_indices, sum_by_group, to_ints
from cubinsize.model.contents import HostPart
from cubinsize.model.rows import NONE, Category
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.aggregate import Cells, aggregate_metric, to_optional_list
from cubinsize.query.parts import sum_parts

ComponentKind = Literal["host", "arch", "debug", "relocatable", "fatbin"]


@dataclass(frozen=True)
class Component:
    kind: ComponentKind
    arch: str | None
    bytes: int | None  # None for the host
    stored_bytes: int
    stored_is_estimate: bool
    kernels: int
    instructions: int | None
    package_bytes: int | None  # an estimate


def compute_composition(snapshot: Snapshot, selected: Bools) -> list[Component]:
    """Return the components of the `selected` rows.

    Unfiltered, they sum to the size of the files.
    """
    arch = snapshot.catalog.arch
    kinds: list[ComponentKind] = ["arch"] * len(arch.labels)
    kinds += "debug", "relocatable", "fatbin"
    debug_index, link_input_index, header_index = range(len(arch.labels), len(kinds))

    rows = find_true_indices(selected)
    component_by_row = np.where(arch.by_row[rows] == NONE, header_index, arch.by_row[rows])
    component_by_row[snapshot.is_retained_link_input[rows]] = link_input_index
    size, stored = snapshot.bytes[rows], snapshot.stored_bytes[rows]
    overhead, debug = (
        snapshot.rows.sizes[rows, category] for category in (Category.FATBIN, Category.DEBUG)
    )
    debug_stored = (stored - overhead) * debug // np.maximum(size - overhead, 1)
    debug_rows = find_true_indices(debug > 0)
    cells = Cells(
        np.append(rows, rows[debug_rows]),
        np.append(np.full(len(rows), NONE), np.full(len(debug_rows), Category.DEBUG)),
        np.append(size - debug, debug[debug_rows]),
        np.append(stored - debug_stored, debug_stored[debug_rows]),
    )
    groups = np.append(component_by_row, np.full(len(debug_rows), debug_index))

    shares_stream = to_ints([image.shares_stream for image in snapshot.images])[snapshot.rows.image]
    is_compressed = snapshot.stream_by_row != NONE
    is_split = np.zeros(len(snapshot.images), np.bool_)
    is_split[snapshot.rows.image[~selected | (snapshot.rows.sizes[:, Category.DEBUG] > 0)]] = True
    is_apportioned = is_compressed & (is_split[snapshot.rows.image] | (shares_stream != 0))
    estimated = set(groups[is_apportioned[cells.row]].tolist())

    sizes, stored_sizes, kernels, instructions = (
        aggregate_metric(snapshot, cells, groups, len(kinds), name).values
        for name in ("bytes", "stored_bytes", "kernels", "instructions")
    )
    package_sizes = snapshot.package_bytes_by_row[rows]
    debug_package_sizes = package_sizes * debug // np.maximum(size, 1)
    package_sizes = sum_by_group(
        groups,
        np.append(package_sizes - debug_package_sizes, debug_package_sizes[debug_rows]),
        len(kinds),
    )
    components = [
        Component(
            kind,
            arch.labels[index] if kind == "arch" else None,
            int(sizes[index]),
            int(stored_sizes[index]),
            index in estimated,
            int(kernels[index]),
            to_optional_list(instructions)[index],
            int(package_sizes[index]) if snapshot.is_packaged else None,
        )
        for index, kind in enumerate(kinds)
        if sizes[index]
    ]
    if selected.all() and snapshot.host_bytes:
        hosts = (content for content in snapshot.contents or () if content.file is not None)
        package_size = sum_parts(hosts, list(HostPart))[1] if snapshot.is_packaged else None
        host = Component("host", None, None, snapshot.host_bytes, False, 0, None, package_size)
        components.insert(0, host)
    return components
