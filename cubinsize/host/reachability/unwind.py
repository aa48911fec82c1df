"""Read function bounds and landing pads from the unwind tables.

`.eh_frame` is specified in the Linux Standard Base, "Exception Frames". It has an entry (FDE) for
each function, and one for each part that the compiler moved out of its function.
"""

import struct
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Bools, Ints, find_true_indices, list_unique, to_ints
from cubinsize.errors import FormatError
from cubinsize.host.reachability.program import LoadedProgram, LoadedSection, UnanalyzableError

# A pointer's encoding: the low four bits give its format, and the next three its base.
_POINTER_DTYPES = {0x0: "<i8", 0x3: "<u4", 0x4: "<i8", 0xB: "<i4", 0xC: "<i8"}
_ULEB128, _PC_RELATIVE, _OMITTED = 0x01, 0x10, 0xFF
# An entry that starts with one of these leaves the frame as it is at function entry.
_KEEPS_FRAME = [0x00, 0x02, 0x03, 0x04, *range(0x40, 0x80)]  # DW_CFA_nop, DW_CFA_advance_loc*
_LENGTH_AND_ID = struct.Struct("<II")


class UnwindInfo(NamedTuple):
    start: Ints
    end: Ints
    continues_frame: Bools  # starts with a frame set up, so it is an outlined part of a function
    thrower: Ints  # per landing pad: the start of the function whose exceptions it handles
    landing_pad: Ints
    personalities: Ints  # functions that the unwinder calls


class _Cie(NamedTuple):
    """The properties that a common information entry (CIE) gives its FDEs."""

    encoding: int = 0
    handlers_encoding: int = _OMITTED
    has_augmentation: bool = False
    personality: int = 0


class _Cursor:
    def __init__(self, content: bytes, address: int) -> None:
        self.content, self.address, self.position = content, address, 0

    def read_bytes(self, size: int) -> bytes:
        self.position += size
        if self.position > len(self.content):
            raise FormatError("an unwind entry is truncated")
        return self.content[self.position - size : self.position]

    def read_byte(self) -> int:
        return self.read_bytes(1)[0]

    def read_uleb128(self) -> int:
        value = 0
        for shift in range(0, 56, 7):
            byte = self.read_byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise FormatError("a number in an unwind entry is too long")

    def read_pointer(self, encoding: int) -> int:
        if encoding == _ULEB128:
            return self.read_uleb128()
        location, dtype = self.address + self.position, np.dtype(_get_pointer_dtype(encoding))
        value = int(np.frombuffer(self.read_bytes(dtype.itemsize), dtype)[0])
        return (value + (location if encoding & _PC_RELATIVE else 0)) % (1 << 56)


def read_unwind(program: LoadedProgram) -> UnwindInfo:
    fields, cie_addresses = _read_entries(program.find_sections(".eh_frame"))
    cies = {address: _read_cie(program, address) for address in list_unique(cie_addresses)}
    kinds = {address: cie._replace(personality=0) for address, cie in cies.items()}
    start, end, handlers, first_rule = np.zeros((4, len(fields)), np.int64)
    for kind in set(kinds.values()):
        entries = find_true_indices(
            np.isin(cie_addresses, [address for address in kinds if kinds[address] == kind])
        )
        addresses, width = fields[entries], np.dtype(_get_pointer_dtype(kind.encoding)).itemsize
        start[entries] = _read_pointers(program, addresses, kind.encoding)
        end[entries] = start[entries] + program.read_values(
            addresses + width, _get_pointer_dtype(kind.encoding)
        )
        addresses = addresses + 2 * width
        if kind.handlers_encoding != _OMITTED:
            handlers[entries] = _read_pointers(program, addresses + 1, kind.handlers_encoding)
        first_rule[entries] = (
            addresses + 1 + program.read_values(addresses, "u1")
            if kind.has_augmentation
            else addresses
        )
    entry_end = fields - 4 + program.read_values(fields - 8, "<u4")
    changes_frame = ~np.isin(program.read_values(first_rule, "u1"), _KEEPS_FRAME)
    return UnwindInfo(
        start,
        end,
        changes_frame & (first_rule < entry_end),
        *_find_external_landing_pads(program, start[handlers != 0], handlers[handlers != 0]),
        to_ints([cie.personality for cie in cies.values()]),
    )


def _read_entries(sections: list[LoadedSection]) -> tuple[Ints, Ints]:
    """Return (the address of each FDE's fields, the address of its CIE)."""
    fields, cies = [], []
    for section in sections:
        position = 0
        while position + _LENGTH_AND_ID.size <= len(section.content):
            length, cie_offset = _LENGTH_AND_ID.unpack_from(section.content, position)
            if position + 4 + length > len(section.content):
                raise FormatError("an unwind entry is truncated")
            if length and cie_offset:
                fields.append(section.address + position + 8)
                cies.append(section.address + position + 4 - cie_offset)
            position += 4 + length
    return to_ints(fields), to_ints(cies)


def _read_cie(program: LoadedProgram, address: int) -> _Cie:
    cursor = _Cursor(program.read(address, 64), address)
    cursor.read_bytes(_LENGTH_AND_ID.size + 1)  # and the version
    augmentation = bytes(iter(cursor.read_byte, 0))
    if augmentation.strip(b"zPLRS") or augmentation[:1] not in b"z":
        raise UnanalyzableError("unknown-tables")
    for _ in ("code alignment", "data alignment", "return register"):
        cursor.read_uleb128()
    cie = _Cie()
    for letter in augmentation.decode("latin-1"):
        if letter == "z":
            cursor.read_uleb128()
            cie = cie._replace(has_augmentation=True)
        elif letter == "P":
            cie = cie._replace(personality=cursor.read_pointer(cursor.read_byte()))
        elif letter == "L":
            cie = cie._replace(handlers_encoding=cursor.read_byte())
        elif letter == "R":
            cie = cie._replace(encoding=cursor.read_byte())
    return cie


def _get_pointer_dtype(encoding: int) -> str:
    if encoding & 0xF not in _POINTER_DTYPES or encoding & 0x70 not in (0, _PC_RELATIVE):
        raise UnanalyzableError("unknown-tables")
    return _POINTER_DTYPES[encoding & 0xF]


def _read_pointers(program: LoadedProgram, locations: Ints, encoding: int) -> Ints:
    if not encoding & _PC_RELATIVE and not program.has_fixed_address:  # they would need relocation
        raise UnanalyzableError("unknown-tables")
    values = program.read_values(locations, _get_pointer_dtype(encoding))
    return np.where(values != 0, values + locations, 0) if encoding & _PC_RELATIVE else values


def _find_external_landing_pads(
    program: LoadedProgram, starts: Ints, handlers: Ints
) -> tuple[Ints, Ints]:
    """Return (function start, landing pad) for the handler tables that specify a base address.

    Only then can a pad lie outside its function: clang and BOLT move pads this way.
    """
    tables = np.sort(handlers)
    with_base = find_true_indices(program.read_values(handlers, "u1") != _OMITTED)
    if len(set(handlers[with_base].tolist())) < len(with_base):
        raise UnanalyzableError("unknown-tables")
    limits = np.append(tables, 1 << 62)[tables.searchsorted(handlers[with_base], "right")]
    pads = [
        (start, pad)
        for start, table, limit in np.c_[starts[with_base], handlers[with_base], limits].tolist()
        for pad in _read_landing_pads(_Cursor(program.read(table, limit - table), table))
    ]
    thrower, landing_pad = to_ints(pads).reshape(-1, 2).T
    return thrower, landing_pad


def _read_landing_pads(cursor: _Cursor) -> list[int]:
    base = cursor.read_pointer(cursor.read_byte())
    if cursor.read_byte() != _OMITTED:
        cursor.read_uleb128()  # the offset of the type table
    encoding, length = cursor.read_byte(), cursor.read_uleb128()
    # clang's length includes the tables of the function's other parts, after padding.
    end = min(cursor.position + length, len(cursor.content) - 3)
    pads = [base]
    while cursor.position < end:
        _start, _length, pad = (cursor.read_pointer(encoding) for _ in range(3))
        cursor.read_uleb128()  # the action
        pads.append(base + pad)
    return pads
