"""Population of the `launch` column from the analysis of each file's host code."""

from collections.abc import Mapping
from copy import replace

import numpy as np

from cubinsize.arrays import (
    Bools,
    factorize_columns,
    find_true_indices,
    look_up,
    look_up_flag,
    sum_by_group,
    to_ints,
)
from cubinsize.host.reachability.analysis import KernelReachability
from cubinsize.model.rows import NONE, UNKNOWN, Reachability
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.stable import decode_symbol


def add_reachability(
    snapshot: Snapshot, results_by_name: Mapping[str, KernelReachability]
) -> Snapshot:
    """Return `snapshot` with each kernel's reachability, keeping references from device code."""
    rows = snapshot.rows
    results_by_file = {
        index: results_by_name[file.name]
        for index, file in enumerate(snapshot.files)
        if file.name in results_by_name
    }

    # All instances of a symbol in a file get the same status.
    instance_rows = find_true_indices(
        rows.is_kernel & np.isin(snapshot.file_by_row, [*results_by_file])
    )
    kernel, first_indices = factorize_columns(
        snapshot.file_by_row[instance_rows], rows.symbol[instance_rows]
    )
    statuses_by_file = {
        file: _map_statuses_by_symbol(result) for file, result in results_by_file.items()
    }
    pairs = np.column_stack([snapshot.file_by_row, rows.symbol])[
        instance_rows[first_indices]
    ].tolist()
    statuses = to_ints(
        [statuses_by_file[file].get(snapshot.symbols[symbol], UNKNOWN) for file, symbol in pairs]
    )
    is_uncertain = (
        sum_by_group(kernel, _find_uncertain_rows(snapshot)[instance_rows], len(first_indices)) > 0
    )
    statuses[is_uncertain & (statuses == Reachability.UNREACHABLE)] = UNKNOWN
    statuses[kernel[rows.launch[instance_rows] == Reachability.REACHABLE]] = Reachability.REACHABLE

    launch = rows.launch.copy()
    launch[instance_rows] = look_up(statuses, kernel)
    files = [
        replace(file, reachability_status=results_by_file[index].unanalyzed_reason or "read")
        if index in results_by_file
        else file
        for index, file in enumerate(snapshot.files)
    ]
    return replace(snapshot, files=files, rows=replace(rows, launch=launch))


def _find_uncertain_rows(snapshot: Snapshot) -> Bools:
    """Return a mask of the rows that can be launched without a reference in any code."""
    rows = snapshot.rows
    # PTX that launches another module's kernels has UNKNOWN in its unattributed row.
    launches_external = (rows.symbol == NONE) & (rows.launch == UNKNOWN)
    has_external_launches = np.isin(snapshot.file_by_row, snapshot.file_by_row[launches_external])
    # An application that loads an image itself looks up its kernels by name.
    return has_external_launches | look_up_flag(
        (image.is_application_loaded for image in snapshot.images), rows.image
    )


def _map_statuses_by_symbol(result: KernelReachability) -> dict[str, Reachability]:
    reachable = dict.fromkeys(map(decode_symbol, result.reachable), Reachability.REACHABLE)
    return (
        dict.fromkeys(map(decode_symbol, result.unreachable), Reachability.UNREACHABLE) | reachable
    )
