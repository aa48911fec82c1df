"""Split the host code into blocks: functions, their outlined parts, and the gaps between them."""

from collections.abc import Iterable

import numpy as np

from cubinsize.arrays import Bools, Ints, to_ints
from cubinsize.host.reachability.instructions import (
    NUMBER,
    Instruction,
    disassemble,
    strip_prefixes,
)
from cubinsize.host.reachability.program import LoadedProgram
from cubinsize.host.reachability.unwind import UnwindInfo

_SHORT_JUMP_REACH = 130  # from the start of a two-byte jump
_BRANCHES = ("j", "call", "loop", "xbegin")  # mnemonic prefixes
_TERMINATORS = ("ret", "jmp", "ud0", "ud1", "ud2", "hlt")
_PADDING = ("nop", "int3")
_ZERO_BYTES_INSTRUCTION = ("add", "byte ptr [rax], al")


class CodeBlocks:
    def __init__(self, program: LoadedProgram, unwind: UnwindInfo) -> None:
        self._program = program
        start, end = _find_function_bounds(program, unwind)
        bounds = to_ints([(section.address, section.end) for section in program.code]).ravel()
        # lld keeps the old end of a function that it shortens, which then lies inside the next.
        is_within = np.sort(start).searchsorted(end) > np.sort(end).searchsorted(end, "right")
        boundaries = np.sort(np.concatenate([start, end[~is_within], bounds]))
        boundaries = boundaries[np.diff(boundaries, prepend=-1) != 0]
        is_code = program.is_code(boundaries[:-1])
        self.start, self.end = boundaries[:-1][is_code], boundaries[1:][is_code]
        self.is_function = np.isin(self.start, start)
        self.continues_frame = np.isin(self.start, unwind.start[unwind.continues_frame])
        self._exits: dict[int, set[int] | None] = {}

    def __len__(self) -> int:
        return len(self.start)

    def locate(self, addresses: Ints) -> Ints:
        """Return the block index of each of `addresses`, which must be in code."""
        return to_ints(self.start.searchsorted(addresses, "right") - 1)

    def is_function_start(self, addresses: Ints) -> Bools:
        block = self.locate(addresses)
        return np.asarray((self.start[block] == addresses) & self.is_function[block])

    def disassemble(self, block: int) -> list[Instruction]:
        start, end = int(self.start[block]), int(self.end[block])
        return list(disassemble(self._program.read(start, end - start), start))

    def find_neighbors(self, block: int) -> range:
        """Return the blocks close enough to enter `block` by a short jump or by falling through."""
        first = self.end.searchsorted(self.start[block] - _SHORT_JUMP_REACH)
        return range(first, self.start.searchsorted(self.end[block] + _SHORT_JUMP_REACH))

    def can_reach(self, block: int, target: int) -> bool:
        """Return whether `block` can jump to `target`, or cannot be fully disassembled."""
        if block not in self._exits:
            self._exits[block] = self._find_exits(block)
        exits = self._exits[block]
        return exits is None or target in exits

    def _find_exits(self, block: int) -> set[int] | None:
        instructions = self.disassemble(block)
        # Inline data would desynchronize the disassembler.
        if sum(size for _, size, _, _ in instructions) != self.end[block] - self.start[block]:
            return None
        if any(instruction[2:] == _ZERO_BYTES_INSTRUCTION for instruction in instructions):
            return None
        targets = self._parse_code_addresses(
            operands
            for _, _, mnemonic, operands in instructions
            if operands.startswith("0x") and strip_prefixes(mnemonic).startswith(_BRANCHES)
        )
        # any immediate may be a label; function starts are certain edges
        if self._program.has_fixed_address:
            immediates = self._parse_code_addresses(operands for *_, operands in instructions)
            targets = np.append(targets, immediates[~self.is_function_start(immediates)])
        exits = set(self.locate(targets).tolist())
        return exits | {block + 1} if self._can_fall_through(block, instructions) else exits

    def _parse_code_addresses(self, operands: Iterable[str]) -> Ints:
        values = to_ints(
            [int(literal, 0) % (1 << 63) for literal in NUMBER.findall(" ".join(operands))]
        )
        return to_ints(values[self._program.is_code(values)])

    def _can_fall_through(self, block: int, instructions: list[Instruction]) -> bool:
        operations = (strip_prefixes(mnemonic) for _, _, mnemonic, _ in reversed(instructions))
        last = next((name for name in operations if name not in _PADDING), None)
        if last == "call" and self.is_function[block]:
            # Such a call never returns, unless lld has dropped a jump to the function's next part.
            following = slice(block + 1, block + 3)  # padding may come first
            has_continuation = self.continues_frame[following][self.is_function[following]][
                :1
            ].any()
            return bool(has_continuation) and self._program.may_lack_jumps
        return last not in _TERMINATORS


def _find_function_bounds(program: LoadedProgram, unwind: UnwindInfo) -> tuple[Ints, Ints]:
    """Return (starts, ends) from the unwind tables, and from symbols for code that they omit."""
    unwind_bounds = _filter_code_ranges(program, unwind.start, unwind.end)
    start, end = _filter_code_ranges(program, *program.read_function_bounds())
    started_count = np.sort(unwind_bounds[0]).searchsorted(end)
    ended_count = np.sort(unwind_bounds[1]).searchsorted(start, "right")
    is_disjoint = started_count == ended_count
    return np.append(unwind_bounds[0], start[is_disjoint]), np.append(
        unwind_bounds[1], end[is_disjoint]
    )


def _filter_code_ranges(program: LoadedProgram, start: Ints, end: Ints) -> tuple[Ints, Ints]:
    is_valid = (start < end) & program.is_code(start) & program.is_code(end - 1)
    return start[is_valid], end[is_valid]
