"""Linkage from the call graph and the recorded external symbols of relocatable cubins."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from cubinsize.arrays import Bools, find_reachable, list_unique, look_up_flag
from cubinsize.linkage.rules import UnitInterface, find_rdc_units
from cubinsize.model.rows import NONE, SYSTEM_CALLS
from cubinsize.model.snapshot import Snapshot

type CallNode = tuple[int, int]  # an image index and a symbol index


class RdcUsage(NamedTuple):
    """Units are indices of the catalog's sources, and kernels are symbol indices."""

    rdc_units: set[int]
    independent_units: set[int]
    kernel_count: int
    independent_kernels: list[int]  # make no call that needs `-rdc`


def find_link_inputs(snapshot: Snapshot) -> set[int]:
    """Return the images that a device link has consumed, or that still await one."""
    # cuBLAS and others also ship relocatable cubins beside final ones, to link at run time.
    files_with_final_code = {
        image.file for image in snapshot.images if image.bytes and not image.is_relocatable
    }
    return {
        index
        for index, image in enumerate(snapshot.images)
        if image.was_linked or (image.is_relocatable and image.file not in files_with_final_code)
    }


def analyze_rdc_usage(snapshot: Snapshot, is_link_input: Bools) -> RdcUsage | None:
    """Classify the rows in `is_link_input`. Return None if no cubin's symbols are recorded."""
    rows, unit_of_row = snapshot.rows, snapshot.catalog.source.by_row
    is_recorded = look_up_flag(
        (image.link_interface is not None for image in snapshot.images), rows.image
    )
    if not (is_cubin := is_link_input & is_recorded).any():
        return None
    # Each linked file is its own device link, and all objects together are another.
    link_by_file = [NONE if file.is_link_input else i for i, file in enumerate(snapshot.files)]
    interfaces: defaultdict[int, UnitInterface] = defaultdict(UnitInterface)
    nodes: set[CallNode] = set()
    columns = (rows.image, rows.symbol, unit_of_row)
    for index, symbol, unit in zip(*(column[is_cubin].tolist() for column in columns), strict=True):
        image, interface = snapshot.images[index], interfaces[unit]
        link = link_by_file[image.file]
        if symbol != NONE:
            nodes.add((index, symbol))
            interface.functions.add((link, snapshot.symbols[symbol]))
        elif recorded := image.link_interface:
            interface.imports.update((link, name) for name in recorded.imports)
            interface.variables.update((link, name) for name in recorded.variables)

    is_function = is_cubin & (rows.symbol != NONE)
    # The device runtime is prebuilt, and no source file of this build.
    units = set(list_unique(unit_of_row[is_link_input])).difference(
        list_unique(unit_of_row[find_device_runtime_rows(snapshot) & is_link_input])
    )
    # A unit without SASS kernels has no symbol table, or exists for others to use.
    independent_units = units.intersection(list_unique(unit_of_row[is_function & rows.is_kernel]))
    independent_units -= find_rdc_units(interfaces, rows, unit_of_row, is_function)

    input_images = {image for image, _ in nodes}

    def is_import(image: int, symbol: int) -> bool:
        is_undefined = image in input_images and (image, symbol) not in nodes
        return is_undefined and not snapshot.symbols[symbol].startswith(SYSTEM_CALLS)

    # With -rdc, even static kernels of the same name have different symbols.
    kernels = list_unique(rows.symbol[is_function & rows.is_kernel])
    dependent = {symbol for _, symbol in find_callers(snapshot, is_import) & nodes}
    dependent.update(list_unique(rows.symbol[is_function & rows.calls_indirectly]))
    independent_kernels = [symbol for symbol in kernels if symbol not in dependent]
    return RdcUsage(units - independent_units, independent_units, len(kernels), independent_kernels)


def find_callers(snapshot: Snapshot, is_target: Callable[[int, int], bool]) -> set[CallNode]:
    """Return the callees that satisfy `is_target`, and all that reach one by direct calls."""
    callers: defaultdict[CallNode, list[CallNode]] = defaultdict(list)
    for image, caller, callee in snapshot.calls.tolist():
        callers[image, callee].append((image, caller))
    return find_reachable((node for node in callers if is_target(*node)), callers)


def find_device_runtime_rows(snapshot: Snapshot) -> Bools:
    is_runtime = ("cuda_device_runtime" in symbol for symbol in snapshot.symbols)
    return look_up_flag(is_runtime, snapshot.rows.symbol)
