"""Classify short kernels by whether they have side effects: a store, or a call that may store.

Length alone is not enough. One real kernel of ONNX Runtime has 22 instructions on sm_80 and 255
where its loop is unrolled, while a stub that prints a message and traps has 21.
"""

from dataclasses import dataclass
from enum import IntFlag

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    compute_run_offsets,
    compute_run_starts,
    find_true_indices,
    sum_by_group,
    to_ints,
)
from cubinsize.cubin.calls import CallGraph
from cubinsize.cubin.instructions import get_encoding
from cubinsize.cubin.tables import Cubins
from cubinsize.model.rows import NONE, UNKNOWN, BodyKind

ASSERT_FUNCTION = b"__assertfail"
DIAGNOSTIC_FUNCTIONS = (ASSERT_FUNCTION, b"vprintf")  # the only functions that a stub may call
MAX_STUB_INSTRUCTIONS = 40  # about twice the longest stub in PyTorch, vLLM and ONNX Runtime
# Decode longer kernels too, or one just over the limit would make its siblings stubs.
_MAX_DECODED_INSTRUCTIONS = 2 * MAX_STUB_INSTRUCTIONS
_TRUE_PREDICATE = 7  # PT


class _Effect(IntFlag):
    WRITE = 1  # to memory that outlives the kernel
    TRAP = 2
    BRANCH = 4
    CALL = 8
    UNKNOWN = 16


@dataclass(frozen=True)
class _EffectDecoder:
    """The position of the opcode and predicate in an instruction's first 64 bits, per nvdisasm."""

    sm_range: range
    opcode_shift: int
    opcode_bits: int
    predicate_shift: int | None  # None if only branches make traps and calls conditional
    opcodes: list[tuple[_Effect, list[int | slice]]]  # later entries override earlier ones

    def decode_effects(self, words: Ints) -> Ints:
        table = np.zeros(1 << self.opcode_bits, np.int64)
        for effect, opcodes in self.opcodes:
            for opcode in opcodes:
                table[opcode] = effect
        effects = to_ints(table[words >> self.opcode_shift & len(table) - 1])
        if self.predicate_shift is not None:
            effects[words >> self.predicate_shift & 0xF != _TRUE_PREDICATE] |= _Effect.BRANCH
        return effects


_MAXWELL = _EffectDecoder(
    range(50, 70), 51, 13, None,
    [
        # ST, SUATOM to SURED, RED, ATOM, STG, ATOM.CAS
        (_Effect.WRITE, [slice(0x1400, 0x1800), slice(0x1D40, 0x1D60), slice(0x1D64, 0x1D6C),
                         0x1D7F, slice(0x1DA0, 0x1DC0), 0x1DDB, slice(0x1DDE, 0x1DE0)]),
        (_Effect.BRANCH, [0x1C48, 0x1C60, 0x1C68, 0x1E1F]),  # BRA, EXIT, BRK, SYNC
        (_Effect.CALL, [0x1C40, 0x1C44, 0x1C4A, 0x1C4C]),  # JMX, JCAL, BRX, CAL
        (_Effect.TRAP, [0x1C74]),
    ],
)  # fmt: skip
_VOLTA = _EffectDecoder(
    range(70, 1 << 16), 0, 9, 12,
    [
        (_Effect.UNKNOWN, [slice(0x180, 0x200)]),  # memory operations, unless listed below
        # Loads, STL, STS, SHFL, CCTL, MEMBAR, ERRBAR, LDCU, R2UR, S2UR, REDUX
        (_Effect(0), [slice(0x180, 0x185), slice(0x187, 0x18A), 0x18F, 0x192, 0x1AB, 0x1AC,
                    slice(0x1C2, 0x1C5)]),
        # STG, ST, ATOM, RED, SUST, SURED, ATOMG, REDG, UTMASTG, UBLKCP, UBLKRED
        (_Effect.WRITE, [0x17F, 0x185, 0x186, 0x18A, 0x18B, 0x18E, 0x19D, 0x19F, 0x1A2, 0x1A3,
                         0x1A6, 0x1A8, 0x1A9, 0x1B5, 0x1BA, 0x1BB]),
        (_Effect.BRANCH, [0x147, 0x149, 0x14D, 0x158]),  # BRA, BRX, EXIT, BRXU
        (_Effect.CALL, [0x143, 0x144]),
        (_Effect.TRAP, [0x15C]),
    ],
)  # fmt: skip


def classify_bodies(cubins: Cubins, sm: Ints, instructions: Ints, graph: CallGraph) -> Ints:
    """Return a `BodyKind` per function. `sm` and `instructions` are per function."""
    is_kernel = cubins.functions.is_kernel
    bodies = np.where(
        is_kernel, np.where(sm < _MAXWELL.sm_range.start, UNKNOWN, BodyKind.NONTRIVIAL), NONE
    )
    is_short = is_kernel & (instructions > 0) & (instructions <= _MAX_DECODED_INSTRUCTIONS)
    asserts, reports, calls_others = _classify_calls(cubins, graph, is_short)
    for decoder in (_MAXWELL, _VOLTA):
        candidates = find_true_indices(
            is_short & ~calls_others & (sm >= decoder.sm_range.start) & (sm < decoder.sm_range.stop)
        )
        effects = _combine_effects(cubins, decoder, candidates, instructions[candidates])
        aborts = (effects & _Effect.TRAP != 0) | asserts[candidates]
        # The call graph of a whole-program build omits indirect calls.
        effects[(effects & _Effect.CALL != 0) & ~reports[candidates]] |= _Effect.UNKNOWN
        bodies[candidates] = np.select(
            [
                effects & _Effect.WRITE != 0,
                (effects & _Effect.UNKNOWN != 0)
                | (instructions[candidates] > MAX_STUB_INSTRUCTIONS),
                aborts & (effects & _Effect.BRANCH == 0),
            ],
            [BodyKind.NONTRIVIAL, BodyKind.INCONCLUSIVE, BodyKind.TRAPS],
            BodyKind.NO_OP,
        )
    return bodies


def _combine_effects(
    cubins: Cubins, decoder: _EffectDecoder, functions: Ints, counts: Ints
) -> Ints:
    """Return the union of the effects of each function's instructions."""
    encoding = get_encoding(decoder.sm_range.start)
    assert encoding
    start = cubins.sections.start[cubins.functions.section[functions]]
    offsets = start.repeat(counts) + encoding.get_offset(compute_run_offsets(counts))
    effects = decoder.decode_effects(cubins.arena.words[offsets].view(np.int64))
    effects[counts.cumsum() - 1] &= ~int(_Effect.BRANCH)  # the final EXIT is no conditional branch
    return to_ints(np.bitwise_or.reduceat(effects, compute_run_starts(counts)))


def _classify_calls(
    cubins: Cubins, graph: CallGraph, is_selected: Bools
) -> tuple[Bools, Bools, Bools]:
    """Return masks of the functions that call assert, assert or printf, and anything else."""
    calls = find_true_indices(is_selected[graph.caller])
    callees, callee_indices = np.unique(graph.callee_symbol[calls], return_inverse=True)
    names = cubins.read_symbol_names(callees)

    def find_callers(is_target: list[bool]) -> Bools:
        return (
            sum_by_group(graph.caller[calls], to_ints(is_target)[callee_indices], len(is_selected))
            > 0
        )

    return (
        find_callers([name == ASSERT_FUNCTION for name in names]),
        find_callers([name in DIAGNOSTIC_FUNCTIONS for name in names]),
        find_callers([name not in DIAGNOSTIC_FUNCTIONS for name in names]) | graph.calls_indirectly,
    )
