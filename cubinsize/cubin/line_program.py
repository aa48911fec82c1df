"""Read one function's rows from a cubin's `.debug_line`.

pyelftools parses the headers. Its state machine is unusable here: it cannot relocate a cubin, which
is what distinguishes the functions, and it drops NVIDIA's opcode for inlining. NVIDIA's DWARF
extensions were established on nvcc 11.8 to 13.5, with `nvdisasm -gi` as the oracle.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from io import BytesIO
from typing import NamedTuple

from elftools.dwarf.constants import DW_LNE, DW_LNS
from elftools.dwarf.structs import DWARFStructs

from cubinsize.errors import FormatError, wrap_parser_errors
from cubinsize.names.stable import decode_symbol

_SET_ADDRESS = bytes([0, 9, DW_LNE.set_address])  # starts each sequence; 8 bytes follow
# NVIDIA's extended opcode. Its operands are the number of the call site's row in this sequence,
# from 1 (0: not inlined), and the offset of the inlined function's name in `.debug_str`.
_INLINED = 0x90
_FIXED_HEADER_BYTES = 10  # the unit's length, its version and the header's length
_MAX_LEB128_BYTES = 10  # for a 64-bit value
_UNTERMINATED_LEB128 = re.compile(rb"[\x80-\xff]{4096}")  # pyelftools would take quadratic time


class LineRow(NamedTuple):
    """A source location that applies from `address` to the next row's address."""

    address: int  # in the function's section
    file: str
    line: int
    call_site: int | None  # for inlined code: the index of an earlier row
    inlined: str | None  # for inlined code: the symbol of the inlined function


class _LineProgramHeader(NamedTuple):
    """The header of one translation unit's line program."""

    end: int
    files: dict[int, str]
    names_start: int  # in `.debug_str`
    instruction_bytes: int
    line_base: int
    line_range: int
    opcode_base: int
    operand_counts: list[int]


class _LineSequence(NamedTuple):
    rows: list[LineRow]
    end_address: int
    end_offset: int  # in the table


def read_line_rows(
    table: bytes, names: bytes, relocations: Iterable[tuple[int, int]], size: int
) -> list[LineRow]:
    """Return the rows of a function of `size` bytes, ordered by address.

    `relocations` has the (offset, addend) of each relocation in `table` that names the function.
    """
    starts = list(_iter_unit_starts(table))
    get_unit = cache(lambda start: _read_unit(table, start))
    get_name = cache(lambda offset: _read_name(names, offset))
    sequences: list[_LineSequence] = []
    for offset, addend in sorted(relocations):
        first = offset - len(_SET_ADDRESS)
        if first < (sequences[-1].end_offset if sequences else 0):
            raise FormatError("its sequences overlap")
        if table[first:offset] != _SET_ADDRESS:
            raise FormatError("a function's lines are not where its relocation says")
        unit = get_unit(starts[bisect_right(starts, first) - 1])
        sequences.append(
            _decode_sequence(_DwarfReader(table, first, unit.end), unit, addend, get_name)
        )
    # CUDA 12's linker keeps the sequences of the duplicate instantiations that it drops.
    matching = [sequence for sequence in sequences if sequence.end_address == size] or sequences
    return matching[0].rows if matching else []


def _iter_unit_starts(table: bytes) -> Iterator[int]:
    start = 0
    while start < len(table):
        yield start
        start += 4 + int.from_bytes(table[start : start + 4], "little")
    if start != len(table):
        raise FormatError("a unit runs past its end")


def _read_unit(table: bytes, start: int) -> _LineProgramHeader:
    reader = _DwarfReader(table, start, len(table))
    end = start + 4 + reader.read_uint(4)
    version = reader.read_uint(2)
    program = start + _FIXED_HEADER_BYTES + reader.read_uint(4)
    if not 2 <= version <= 4:
        raise FormatError(f"it claims DWARF version {version}")
    if program > end or _UNTERMINATED_LEB128.search(table, start, program):
        raise FormatError("a header is invalid")
    stream = BytesIO(table[start:program])
    with wrap_parser_errors("header"):
        structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
        header = structs.Dwarf_lineprog_header.parse_stream(stream)
        directories = [b"", *(directory + b"/" for directory in header.include_directory)]
        paths = [directories[entry.dir_index] + entry.name for entry in header.file_entry]
    if not header.line_range or not header.opcode_base:
        raise FormatError("a header is invalid")
    return _LineProgramHeader(
        end=end,
        files=dict(enumerate(map(decode_symbol, paths), start=1)),
        # NVIDIA's; present if code is inlined
        names_start=int.from_bytes(stream.read(4), "little"),
        instruction_bytes=header.minimum_instruction_length,
        line_base=header.line_base,
        line_range=header.line_range,
        opcode_base=header.opcode_base,
        operand_counts=list(header.standard_opcode_lengths),
    )


def _read_name(names: bytes, offset: int) -> str:
    is_start = offset == 0 or names[offset - 1 : offset] == b"\0"
    if not is_start or (end := names.find(b"\0", offset)) < 0:
        raise FormatError("an inlined function has no name")
    return decode_symbol(names[offset:end])


class _DwarfReader:
    def __init__(self, data: bytes, offset: int, end: int) -> None:
        self._data, self.offset, self._end = data, offset, end

    def read_byte(self) -> int:
        if self.offset >= self._end:
            raise FormatError("it is truncated")
        self.offset += 1
        return self._data[self.offset - 1]

    def read_uint(self, size: int) -> int:
        return sum(self.read_byte() << 8 * index for index in range(size))

    def read_leb128(self, *, signed: bool = False) -> int:
        """Read a LEB128 value. Unlike pyelftools, refuse one that is longer than 64 bits."""
        value = 0
        for shift in range(0, 7 * _MAX_LEB128_BYTES, 7):
            byte = self.read_byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (1 << shift + 7) if signed and byte & 0x40 else value
        raise FormatError("a LEB128 number is unterminated")


def _decode_sequence(
    reader: _DwarfReader, unit: _LineProgramHeader, addend: int, get_name: Callable[[int], str]
) -> _LineSequence:
    """Run the state machine of DWARF 3, section 6.2, to the end of one sequence."""
    rows: list[LineRow] = []
    address, file, line = 0, 1, 1
    call_site = inlined = None
    while True:
        opcode = reader.read_byte()
        if opcode >= unit.opcode_base:
            steps, lines = divmod(opcode - unit.opcode_base, unit.line_range)
            address += steps * unit.instruction_bytes
            line += unit.line_base + lines
        elif opcode == 0:
            end = reader.read_leb128() + reader.offset
            extended = reader.read_byte()
            if extended == DW_LNE.end_sequence:
                return _LineSequence(rows, address, reader.offset)
            if extended == DW_LNE.set_address:
                address = reader.read_uint(8) + addend
            elif extended == _INLINED:
                row, name = reader.read_leb128(), reader.read_leb128()
                if row > len(rows):
                    raise FormatError("code is inlined at a row that does not exist")
                call_site = row - 1 if row else None
                inlined = get_name(unit.names_start + name) if row else None
            reader.offset = max(reader.offset, end)
        elif opcode == DW_LNS.advance_pc:
            address += reader.read_leb128() * unit.instruction_bytes
        elif opcode == DW_LNS.advance_line:
            line += reader.read_leb128(signed=True)
        elif opcode == DW_LNS.set_file:
            file = reader.read_leb128()
        elif opcode == DW_LNS.const_add_pc:
            address += (255 - unit.opcode_base) // unit.line_range * unit.instruction_bytes
        elif opcode == DW_LNS.fixed_advance_pc:
            address += reader.read_uint(2)
        else:
            for _ in range(unit.operand_counts[opcode - 1]):
                reader.read_leb128()

        if opcode >= unit.opcode_base or opcode == DW_LNS.copy:
            is_ordered = (rows[-1].address if rows else 0) <= address < 1 << 32
            if file not in unit.files or not 0 <= line < 1 << 32 or not is_ordered:
                raise FormatError("a row has an invalid file, line or address")
            rows.append(LineRow(address, unit.files[file], line, call_site, inlined))
