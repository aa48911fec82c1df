"""Compares the code of paired functions, for proof that a refactoring changed nothing."""

from collections.abc import Container
from typing import Literal, NamedTuple

import numpy as np

from cubinsize.arrays import Bools, Ints, find_reachable, find_true_indices, group_pairs, to_ints
from cubinsize.images.payload import PTX
from cubinsize.model.architecture import parse_architecture
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot
from cubinsize.pairing.alignment import AlignedSnapshot, SnapshotAlignment


class CodeDifference(NamedTuple):
    function: int  # a common id of the alignment
    arch: str | None
    status: Literal["added", "removed", "changed", "unknown"]


def find_code_changes(
    alignment: SnapshotAlignment, old_selected: Bools, new_selected: Bools
) -> list[CodeDifference]:
    """Return each selected function and architecture whose code is not provably equal.

    The functions that a selected one calls are compared too. PTX has no fingerprint, so it counts
    as equal only if the SASS that was built from it is.
    """
    old = _collect_code(alignment.old, old_selected)
    new = _collect_code(alignment.new, new_selected)
    differences = []
    for key in sorted(old.keys() | new.keys()):
        function, arch = key[0], alignment.archs[key[1]] if key[1] != NONE else None
        if key not in old or key not in new:
            differences.append(CodeDifference(function, arch, "added" if key in new else "removed"))
        elif 0 in old[key] | new[key] or not alignment.has_comparable_fingerprints:
            if not _has_sass_counterpart(alignment, key, new):
                differences.append(CodeDifference(function, arch, "unknown"))
        elif old[key] != new[key]:
            differences.append(CodeDifference(function, arch, "changed"))
    return differences


def _collect_code(side: AlignedSnapshot, selected: Bools) -> dict[tuple[int, int], set[int]]:
    """Return the distinct code hashes by function and architecture. 0 is unknown."""
    snapshot = side.snapshot
    radix = len(snapshot.symbols) + 1
    nodes: Ints = to_ints(snapshot.rows.image) * radix + snapshot.rows.symbol
    callees = group_pairs(
        (image * radix + caller, image * radix + callee)
        for image, caller, callee in snapshot.calls.tolist()
    )
    reached = find_reachable(nodes[selected].tolist(), callees)
    is_compared = np.isin(nodes, list(reached)) & (side.function != NONE)
    rows = find_true_indices(is_compared & ~_select_ptx_callees(snapshot, selected))
    keys = zip(side.function[rows].tolist(), side.arch[rows].tolist(), strict=True)
    hashes = group_pairs(zip(keys, snapshot.fingerprint_with_resources[rows].tolist(), strict=True))
    return {key: set(values) for key, values in hashes.items()}


def _select_ptx_callees(snapshot: Snapshot, selected: Bools) -> Bools:
    """Return the rows of PTX device functions that the comparison of their callers covers.

    In SASS such a function is part of each kernel that calls it, or the device link removed it.
    """
    rows, images = snapshot.rows, snapshot.images
    is_ptx: Bools = np.array([image.kind == PTX for image in images], bool)[rows.image]
    # A caller is in the same image, or after a device link anywhere in the file.
    linked_files = {image.file for image in images if image.was_linked}
    keys = [
        (image.file, parse_architecture(image.arch).version)
        if image.arch and image.file in linked_files
        else index
        for index, image in enumerate(images)
    ]
    index_by_key = {key: index for index, key in enumerate(keys)}
    scope = to_ints([index_by_key[key] for key in keys])[rows.image]
    has_selected_kernel = np.isin(scope, scope[rows.is_kernel & selected])
    has_unselected_kernel = np.isin(scope, scope[rows.is_kernel & ~selected])
    is_covered: Bools = ~selected | (has_selected_kernel & ~has_unselected_kernel)
    return is_ptx & ~rows.is_kernel & is_covered


def _has_sass_counterpart(
    alignment: SnapshotAlignment, key: tuple[int, int], code: Container[tuple[int, int]]
) -> bool:
    function, arch = key[0], parse_architecture(alignment.archs[key[1]])
    label = arch.counterpart.label
    return (
        arch.is_ptx
        and label in alignment.archs
        and (function, alignment.archs.index(label)) in code
    )
