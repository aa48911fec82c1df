"""The host bytes that a change removes: symbol tables, whole files, and launch stubs."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import (
    Ints,
    factorize_columns,
    find_max_by_group,
    find_true_indices,
    look_up_flag,
    sum_by_group,
    to_ints,
)
from cubinsize.commands.whatif.scope import ChangeScope
from cubinsize.model.contents import FileContents, HostPart
from cubinsize.query.parts import sum_parts

# Per kernel and translation unit, from nvcc 13.0 and GCC 12 at -O2: the code of its stub, its
# registration and one launch, and their unwind entries. Each parameter adds to the code.
_CODE_BYTES, _UNWIND_BYTES = 450, 150
_CODE_PER_PARAMETER_BYTE, _MAX_PARAMETER_BYTES = 4, 96  # a large parameter is copied in a loop
_STUB_DEFLATE_RATIO = 0.15  # stubs are nearly identical


class HostSaving(NamedTuple):
    """The bytes removed from one file."""

    code: int = 0
    constants: int = 0  # in the same segment as the fatbins
    unloaded: int = 0
    package_bytes: int = 0  # the compressed size of all three


class _RemovedStubs(NamedTuple):
    """The launch stubs removed from one file."""

    kernel_count: int = 0
    code_bytes: int = 0
    name_fraction: float = 0.0  # a name stays while any translation unit has its kernel
    symbol_fraction: float = 0.0


def estimate_host_savings(scope: ChangeScope) -> tuple[dict[int, HostSaving], Counter[str | None]]:
    """Return the savings by file index, and the package bytes saved in other files by package."""
    stubs = _find_removed_stubs(scope) if scope.edits.removed_rows.any() else {}
    removed_files, removed_parts = scope.edits.removed_files, list(scope.edits.removed_host_parts)
    removed_names, files = {file.name for file in removed_files}, scope.snapshot.files
    savings = {i: HostSaving(unloaded=files[i].bytes) for i in scope.removed_file_indices}
    other_files_saving = Counter[str | None]()
    for file in removed_files:
        other_files_saving[file.package] += file.package_bytes
    for content in scope.snapshot.file_tree.shipped_contents:
        if content.name in removed_names or content.file in scope.removed_file_indices:
            continue
        if content.file is None:
            other_files_saving[content.package] += _estimate_file_saving(
                content, _RemovedStubs(), removed_parts
            ).package_bytes
        elif content.file in stubs or removed_parts:
            savings[content.file] = _estimate_file_saving(
                content, stubs.get(content.file, _RemovedStubs()), removed_parts
            )
    for index, runtime in scope.removed_runtimes.items():
        saving = savings.get(index, HostSaving())
        savings[index] = saving._replace(
            unloaded=saving.unloaded + runtime.file_bytes,
            package_bytes=saving.package_bytes + runtime.package_bytes,
        )
    return savings, other_files_saving


def _estimate_file_saving(
    content: FileContents, stubs: _RemovedStubs, removed_parts: list[HostPart]
) -> HostSaving:
    def scale_parts(parts: Sequence[HostPart], fraction: float) -> list[int]:
        return [round(amount * fraction) for amount in sum_parts([content], parts)]

    if HostPart.KERNEL_NAMES not in content.parts:  # the file registers no kernels
        stubs = _RemovedStubs()
    name_bytes, deflated_name_bytes = scale_parts([HostPart.KERNEL_NAMES], stubs.name_fraction)
    symbol_bytes, deflated_symbol_bytes = scale_parts(removed_parts, 1)
    if HostPart.KERNEL_SYMBOLS not in removed_parts:
        stub_bytes, deflated_stub_bytes = scale_parts(
            [HostPart.KERNEL_SYMBOLS], stubs.symbol_fraction
        )
        symbol_bytes, deflated_symbol_bytes = (
            symbol_bytes + stub_bytes,
            deflated_symbol_bytes + deflated_stub_bytes,
        )
    unwind_bytes = stubs.kernel_count * _UNWIND_BYTES
    is_deflated = sum(content.package_parts.values()) < sum(content.parts.values())
    package_bytes = round(
        (stubs.code_bytes + unwind_bytes) * (_STUB_DEFLATE_RATIO if is_deflated else 1)
    )
    package_bytes = (
        package_bytes + deflated_name_bytes + deflated_symbol_bytes if content.package else 0
    )
    return HostSaving(stubs.code_bytes, unwind_bytes + name_bytes, symbol_bytes, package_bytes)


def _find_removed_stubs(scope: ChangeScope) -> dict[int, _RemovedStubs]:
    snapshot, rows = scope.snapshot, scope.snapshot.rows
    is_registered = [
        not (image.is_application_loaded or image.was_linked) for image in snapshot.images
    ]
    instances = find_true_indices(rows.is_kernel & look_up_flag(is_registered, rows.image))
    file, symbol = snapshot.file_by_row[instances], rows.symbol[instances]
    fatbin = to_ints([image.fatbin for image in snapshot.images])[rows.image[instances]]
    name_length = to_ints([*map(len, snapshot.symbols)])[symbol]

    def sum_per_file(values: Ints, *keys: Ints) -> tuple[Ints, Ints]:
        """Group instances by `keys`; return per-file sums over the removed and over all groups."""
        group, first_indices = factorize_columns(file, *keys)
        value = find_max_by_group(group, values, len(first_indices), empty=0)
        is_removed = (
            sum_by_group(group, ~scope.edits.removed_rows[instances], len(first_indices)) == 0
        )
        return sum_by_group(
            file[first_indices], value * is_removed, len(snapshot.files)
        ), sum_by_group(file[first_indices], value, len(snapshot.files))

    parameters = rows.parameter_bytes[instances].clip(0, _MAX_PARAMETER_BYTES)
    kernel_counts, _ = sum_per_file(np.ones_like(symbol), fatbin, symbol)
    code_bytes, _ = sum_per_file(
        _CODE_BYTES + _CODE_PER_PARAMETER_BYTE * parameters, fatbin, symbol
    )
    name_fractions, symbol_fractions = (
        removed / np.maximum(total, 1)
        for removed, total in (
            sum_per_file(name_length, symbol),
            sum_per_file(name_length, fatbin, symbol),
        )
    )
    return {
        index: _RemovedStubs(
            int(kernel_counts[index]),
            int(code_bytes[index]),
            name_fractions[index],
            symbol_fractions[index],
        )
        for index in find_true_indices(kernel_counts > 0).tolist()
    }
