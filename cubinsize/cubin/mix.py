"""Count each function's instructions by class, for all cubins of an arena."""

from itertools import pairwise

import numpy as np

from cubinsize.arrays import Ints, compute_run_starts, find_true_indices, list_unique
from cubinsize.cubin.calls import CallGraph, follow_calls
from cubinsize.cubin.helper_functions import compute_helper_bits
from cubinsize.cubin.opcodes import OPCODE_COUNT, get_opcode_classes
from cubinsize.cubin.tables import Cubins
from cubinsize.images.arena import Arena
from cubinsize.model.mix import COLUMNS, KNOWN_SMS
from cubinsize.model.rows import UNKNOWN

_INSTRUCTION_BYTES = 16
# The temporaries for this many instructions fit in the CPU cache. Each function adds OPCODE_COUNT.
_CHUNK_INSTRUCTIONS = 1 << 17

# Opcodes, and fields of an instruction's second 64-bit word, as `nvdisasm -hex` shows them.
_BRANCH, _IS_BACKWARD = 0x147, 1 << 17  # BRA, and the sign of its offset
_TO_FLOAT, _UNIFORM_TO_FLOAT, _ROUNDING, _UP = 0x106, 0x05A, 3 << 14, 2 << 14  # I2F.RP, UI2F.RP
_SPECIAL, _FUNCTION, _RECIPROCAL = 0x108, 15 << 10, 4 << 10  # MUFU.RCP


def measure_mix(cubins: Cubins, graph: CallGraph, sm: Ints, instructions: Ints) -> dict[str, Ints]:
    """Return columns of `Rows` by name. `sm` and `instructions` are per function."""
    mix = np.full((len(sm), len(COLUMNS)), UNKNOWN)
    start = cubins.sections.start[cubins.functions.section]
    routines = compute_helper_bits(cubins, graph)
    for sm_version in filter(KNOWN_SMS.__contains__, list_unique(sm)):
        functions = find_true_indices(sm == sm_version)
        counts = count_mix(cubins.arena, sm_version, start[functions], instructions[functions])
        mix[functions] = np.column_stack([counts, routines[functions]])
    fp64, is_kernel = mix[:, COLUMNS.index("fp64")], cubins.functions.is_kernel
    reached, _ = follow_calls(graph, is_kernel, fp64)
    return {"mix": mix, "fp64_instructions": np.where(is_kernel, reached, fp64)}


def count_mix(arena: Arena, sm: int, start: Ints, instructions: Ints) -> Ints:
    """Return all mix columns except the helper function bits, for functions of one architecture."""
    class_by_opcode = get_opcode_classes(sm)
    class_order = class_by_opcode.argsort()
    class_starts = compute_run_starts(np.bincount(class_by_opcode))
    chunk = (instructions + OPCODE_COUNT).cumsum() // _CHUNK_INSTRUCTIONS
    parts = []
    for first, end in pairwise(
        [0, *(find_true_indices(np.diff(chunk) > 0) + 1).tolist(), len(chunk)]
    ):
        opcode_counts, patterns = _count_opcodes(arena, start[first:end], instructions[first:end])
        classes = np.add.reduceat(opcode_counts.take(class_order, axis=1), class_starts, axis=1)
        parts.append(np.column_stack([classes, *patterns]))
    return np.concatenate(parts)


def _count_opcodes(arena: Arena, start: Ints, instructions: Ints) -> tuple[Ints, list[Ints]]:
    """Return each function's opcode histogram, and its counts of loops and integer divisions."""
    half_words = np.ndarray((arena.size,), "<u2", arena.data, strides=(1,))
    spans = zip(start.tolist(), (start + instructions * _INSTRUCTION_BYTES).tolist(), strict=True)
    opcode = np.concatenate([half_words[begin:end:_INSTRUCTION_BYTES] for begin, end in spans])
    opcode &= OPCODE_COUNT - 1
    cell = (np.arange(len(start)) * OPCODE_COUNT).repeat(instructions)
    cell += opcode
    opcode_counts = np.bincount(cell, minlength=len(start) * OPCODE_COUNT).reshape(-1, OPCODE_COUNT)
    origin = start - compute_run_starts(instructions) * _INSTRUCTION_BYTES

    def count_matches(target_opcode: int, field_mask: int, value: int) -> Ints:
        matches = (
            find_true_indices(opcode == target_opcode)
            if opcode_counts[:, target_opcode].any()
            else start[:0]
        )
        function = cell[matches] // OPCODE_COUNT
        second_word = arena.words[origin[function] + matches * _INSTRUCTION_BYTES + 8]
        return np.bincount(function[second_word & field_mask == value], minlength=len(start))

    # A GPU has no divide instruction. The compiler converts the divisor to a float, rounding up,
    # and starts from its reciprocal.
    divisions = count_matches(_TO_FLOAT, _ROUNDING, _UP) + count_matches(
        _UNIFORM_TO_FLOAT, _ROUNDING, _UP
    )
    if divisions.any():
        divisions = np.minimum(divisions, count_matches(_SPECIAL, _FUNCTION, _RECIPROCAL))
    return opcode_counts, [count_matches(_BRANCH, _IS_BACKWARD, _IS_BACKWARD), divisions]
