"""Find the functions whose stack is larger than nvcc records, from their writes to R1.

R1 is the stack pointer. The patterns are from nvdisasm's listings of nvcc 12.9 and 13.0, for sm_52
to sm_120. Earlier toolkits record such a stack as unbounded.
"""

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    compute_run_offsets,
    find_max_by_group,
    find_true_indices,
    sum_by_group,
    to_ints,
)
from cubinsize.cubin.ownership import Ownership
from cubinsize.cubin.tables import Cubins, is_any
from cubinsize.inputs import elf_layout as elf
from cubinsize.model.rows import NONE

_R1_FROM_R1 = 0x0101  # an instruction's destination and first source
_FRAME_ALLOCATIONS = (0x01017810, 0x01017836)  # the low 32 bits of `IADD3 R1, R1, n` and `VIADD`
_PROLOGUE_INSTRUCTIONS = 32  # a function allocates its frame within these

# From sm_70 on, the low 12 bits: IADD3, IADD and LEA with a register, a uniform register or a
# parameter, and IMAD, whose addend is never a literal.
_ADDS_VARIABLE = (0x210, 0xA10, 0xC10, 0x235, 0xC35, 0x236, 0xC36, 0x211, 0x224, 0x824, 0xE24)
_ADDS_VARIABLE_BEFORE_70 = (0x5C1, 0x4C1)  # the top 12 bits of IADD and ISCADD


def uses_alloca(cubins: Cubins, sm: Ints) -> Bools:
    """Return a mask of the functions that add a variable to R1. `sm` is per cubin."""
    functions, arena = cubins.functions, cubins.arena
    start = cubins.sections.start[functions.section]
    end = start + cubins.sections.size[functions.section]
    last = find_max_by_group(functions.cubin, end, len(sm), empty=0)
    first = -find_max_by_group(functions.cubin, -start, len(sm), empty=-arena.size)

    # A cubin's code sections are contiguous and aligned, so one strided view has all instructions.
    matches = [to_ints([])]
    for begin, stop, is_wide in zip(
        first.tolist(), last.tolist(), (sm >= 70).tolist(), strict=True
    ):
        width, operands = (16, 2) if is_wide else (8, 0)
        if (count := (stop - begin) // width) > 0:
            pairs = np.ndarray((count,), "<u2", arena.data, begin + operands, (width,))
            matches.append(begin + width * find_true_indices(pairs == _R1_FROM_R1))
    offsets = np.concatenate(matches)

    order = start.argsort()
    function = order[start.searchsorted(offsets, "right", sorter=order) - 1]
    words = arena.words[offsets]
    is_variable = np.where(
        sm[functions.cubin[function]] >= 70,
        is_any(to_ints(words & 0xFFF), _ADDS_VARIABLE),
        is_any(to_ints(words >> 52), _ADDS_VARIABLE_BEFORE_70),
    )
    return sum_by_group(function, is_variable & (offsets < end[function]), len(functions)) > 0


def has_callee_frame(cubins: Cubins, owners: Ownership, is_selected: Bools) -> Bools:
    """Detect recursion, for which nvcc 13.0 records only the kernel's frame as its stack.

    Other callees that are compiled into a kernel use that frame, and allocate none.
    """
    sections, symbols = cubins.sections, cubins.symbols
    callees = find_true_indices(
        (symbols.type == elf.STT_FUNC) & (symbols.value > 0) & (owners.symbol != NONE)
    )
    function = owners.symbol[callees]
    callees = callees[
        is_selected[function]
        & sections.is_code[symbols.section[callees]]
        & (cubins.arena.bytes[symbols.name[callees] + 2] != ord("_"))  # not $__internal_
    ]
    section = symbols.section[callees]
    lengths = np.clip(
        (sections.size[section] - symbols.value[callees]) // 16, 0, _PROLOGUE_INSTRUCTIONS
    )
    first = sections.start[section] + symbols.value[callees]
    words = cubins.arena.words[first.repeat(lengths) + 16 * compute_run_offsets(lengths)]
    allocates_frame = is_any(to_ints(words & 0xFFFFFFFF), _FRAME_ALLOCATIONS)
    return (
        sum_by_group(owners.symbol[callees].repeat(lengths), allocates_frame, len(cubins.functions))
        > 0
    )
