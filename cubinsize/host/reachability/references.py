"""Find every address that the host code and data may hold, without disassembling.

Wherever a byte could be the opcode of a call, a jump or a RIP-relative operand, the next four bytes
are read as a displacement. That yields all real references, and some false ones.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Bools, Ints, find_true_indices, to_ints
from cubinsize.host.reachability.blocks import CodeBlocks
from cubinsize.host.reachability.program import LoadedProgram, LoadedSection

_CHUNK_BYTES = 1 << 20  # keeps the masks in the cache
_LEA, _CALL_OR_JUMP, _TWO_BYTE_OPCODE = 0x8D, 0xE8, 0x0F


class References(NamedTuple):
    site: Ints  # an address within the instruction
    target: Ints
    is_address: Bools  # the target's address is taken, as opposed to jumped to or loaded from

    def take(self, selection: Ints | Bools) -> References:
        return References(self.site[selection], self.target[selection], self.is_address[selection])


class DataPointers:
    """The addresses in data. Those in the global offset table count only where code loads them."""

    def __init__(self, program: LoadedProgram, blocks: CodeBlocks) -> None:
        location, target = program.read_relocated_pointers()
        if program.has_fixed_address:
            candidates = [
                _find_absolute_pointers(program, blocks, section) for section in program.data
            ]
            location, target = np.concatenate([(location, target), *candidates], axis=1)
        order = location.argsort(kind="stable")
        location, target = location[order], target[order]
        is_slot = program.is_in_section(".got", location) & (location % 8 == 0)
        self.location, self.target = location[~is_slot], target[~is_slot]
        self._slot, self._slot_target = location[is_slot], target[is_slot]

    def resolve_got_slots(self, addresses: Ints) -> tuple[Ints, Bools]:
        """Return (`addresses` with each GOT slot replaced by its content, a mask of the slots)."""
        if not len(self._slot):
            return addresses, np.zeros(len(addresses), np.bool_)
        # An immediate operand after the displacement makes the target appear up to 4 bytes too low.
        is_slot = (addresses >= self._slot[0] - 4) & (addresses <= self._slot[-1])
        candidates = find_true_indices(is_slot)
        slot = self._slot.searchsorted(addresses[candidates])
        is_slot[candidates] = self._slot[slot] - addresses[candidates] <= 4
        resolved = addresses.copy()
        resolved[is_slot] = self._slot_target[slot[is_slot[candidates]]]
        return resolved, is_slot


def find_code_references(program: LoadedProgram, pointers: DataPointers) -> References:
    lowest, highest = program.sections[0].address, program.sections[-1].end
    batches = [References(to_ints([]), to_ints([]), np.zeros(0, np.bool_))]
    for chunk in (chunk for section in program.code for chunk in _iter_chunks(section)):
        for batch in _scan_chunk(program, chunk, lowest, highest):
            batches.append(batch.take((batch.target >= lowest) & (batch.target < highest)))
    site, target, is_address = map(np.concatenate, zip(*batches, strict=True))
    target, is_slot = pointers.resolve_got_slots(target)
    return References(site, target, is_address | is_slot)


def _iter_chunks(section: LoadedSection) -> Iterator[LoadedSection]:
    """Yield chunks that overlap by 1 byte before, and the 12 after that an instruction may need."""
    for start in range(0, len(section.content), _CHUNK_BYTES):
        before = section.content[start - 1 : start] if start else b"\0"
        body = section.content[start : start + _CHUNK_BYTES]
        after = section.content[start + _CHUNK_BYTES : start + _CHUNK_BYTES + 12].ljust(12, b"\0")
        yield section._replace(address=section.address + start - 1, content=before + body + after)


def _scan_chunk(
    program: LoadedProgram, chunk: LoadedSection, lowest: int, highest: int
) -> Iterator[References]:
    content = np.frombuffer(chunk.content, np.uint8)
    byte, before = content[1:-12], content[:-13]
    first = chunk.address + 1

    is_operand = byte & 0xC7 == 0x05  # a ModRM byte that means [rip + displacement]
    is_branch = (byte & 0xFE == _CALL_OR_JUMP) | (before == _TWO_BYTE_OPCODE) & (byte >> 4 == 8)
    offsets = find_true_indices(is_operand | is_branch)
    target = first + offsets + 5 + chunk.get_unaligned_view("<i4")[offsets + 2]
    is_lea = is_operand[offsets] & (before[offsets] == _LEA)
    is_code = program.is_code(target)
    yield References(first + offsets, target, is_lea).take(is_lea | (is_code == is_branch[offsets]))

    # The large code model writes an address, or an offset from the GOT, in 8 bytes.
    offsets = find_true_indices((before & 0xFE == 0x48) & (byte & 0xF8 == 0xB8))
    values = chunk.get_unaligned_view("<i8")[offsets + 2]
    for base in [*program.find_offset_table(), *([0] if program.has_fixed_address else [])]:
        yield References(first + offsets, base + values, np.ones(len(offsets), np.bool_))

    if program.has_fixed_address:
        values = chunk.get_unaligned_view("<u4")[1 : len(byte) + 1]
        offsets = find_true_indices(
            (values >= min(lowest, 1 << 31)) & (values < min(highest, 1 << 31))
        )
        yield References(
            first + offsets, to_ints(values[offsets]), np.zeros(len(offsets), np.bool_)
        )


def _find_absolute_pointers(
    program: LoadedProgram, blocks: CodeBlocks, section: LoadedSection
) -> tuple[Ints, Ints]:
    """Treat every value in the address range as a pointer, since no relocations mark them."""
    lowest, highest = program.sections[0].address, program.sections[-1].end
    wide, narrow = section.get_unaligned_view("<i8"), section.get_unaligned_view("<u4")
    offsets = find_true_indices((wide >= lowest) & (wide < highest))
    # Four bytes are too often in range by chance, unless they hit the start of a function.
    narrow_offsets = find_true_indices(
        (narrow >= min(lowest, 1 << 31)) & (narrow < min(highest, 1 << 31))
    )
    narrow_offsets = narrow_offsets[
        blocks.is_function_start(to_ints(narrow[narrow_offsets]))
        & ~np.isin(narrow_offsets, offsets)
    ]
    return section.address + np.append(offsets, narrow_offsets), np.append(
        wide[offsets], narrow[narrow_offsets]
    )
