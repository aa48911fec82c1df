"""Count SASS instructions without disassembling them.

Every function ends in padding: a branch to itself, then NOPs up to an alignment. Exactly one such
branch is dropped, because `for (;;);` compiles to the same one and is real code.
"""

from dataclasses import dataclass

import numpy as np

from cubinsize.arrays import Bools, Ints, find_true_indices
from cubinsize.images.arena import Arena
from cubinsize.model.rows import UNKNOWN

_WINDOW = 16  # ptxas pads with up to 15 NOPs, so one window usually contains the end


@dataclass(frozen=True)
class InstructionEncoding:
    """An instruction layout. Before sm_70, each group starts with an 8-byte control word."""

    sm_range: range
    group_bytes: int
    instructions_per_group: int
    nop: int  # the first 64 bits of the instruction, as in `self_branches`
    self_branches: tuple[int, ...]

    def get_offset(self, index: Ints) -> Ints:
        if self.instructions_per_group == 1:
            return index * self.group_bytes
        return (
            index // self.instructions_per_group * self.group_bytes
            + 8
            + index % self.instructions_per_group * 8
        )

    def is_self_branch(self, arena: Arena, offsets: Ints) -> Bools:
        return np.isin(arena.words[offsets], np.array(self.self_branches, np.uint64))


_ENCODINGS = (
    InstructionEncoding(range(35, 50), 64, 7, 0x85800000001C3C02, (0x12007FFFFC1C003C,)),
    InstructionEncoding(
        range(50, 70), 32, 3, 0x50B0000000070F00, (0xE2400FFFFF87000F, 0xE2400FFFFF07000F)
    ),
    InstructionEncoding(range(70, 90), 16, 1, 0x7918, (0xFFFFFFF000007947,)),
    InstructionEncoding(range(90, 1 << 16), 16, 1, 0x7918, (0xFFFFFFFC00FC7947,)),
)


def get_encoding(sm: int) -> InstructionEncoding | None:
    return next((encoding for encoding in _ENCODINGS if sm in encoding.sm_range), None)


def count_instructions(arena: Arena, sm: Ints, start: Ints, size: Ints) -> Ints:
    counts = np.full(len(sm), UNKNOWN)
    for encoding in _ENCODINGS:
        functions = find_true_indices(
            (sm >= encoding.sm_range.start) & (sm < encoding.sm_range.stop)
        )
        if len(functions):
            counts[functions] = _count_without_padding(
                arena, encoding, start[functions], size[functions]
            )
    return counts


def _count_without_padding(
    arena: Arena, encoding: InstructionEncoding, start: Ints, size: Ints
) -> Ints:
    groups = size // encoding.group_bytes
    count = groups * encoding.instructions_per_group

    padded = find_true_indices(count > 0)
    while len(padded):
        backwards = count[padded, None] - 1 - np.arange(_WINDOW)
        offsets = start[padded, None] + encoding.get_offset(np.maximum(backwards, 0))
        is_nop = (arena.words[offsets] == encoding.nop) & (backwards >= 0)
        all_nops = is_nop.all(axis=1)
        count[padded] -= np.where(all_nops, _WINDOW, is_nop.argmin(axis=1))
        padded = padded[all_nops]
    last = start + encoding.get_offset(np.maximum(count - 1, 0))
    count -= (count > 0) & encoding.is_self_branch(arena, last)

    if encoding.instructions_per_group > 1:
        # On sm_35, a last group that is all padding has the branch in place of a control word.
        last_group = start + np.maximum(groups - 1, 0) * encoding.group_bytes
        is_all_padding = (groups > 0) & encoding.is_self_branch(arena, last_group)
        count = np.where(is_all_padding, (groups - 1) * encoding.instructions_per_group, count)
    return count
