"""The parts of little-endian ELF64 that are read in bulk. Names follow the System V ABI."""

import struct
from typing import NamedTuple

import numpy as np

HEADER = struct.Struct("<4sBBBB8xHHI8xQQIHHHHHH")


class ElfHeader(NamedTuple):
    magic: bytes
    bits: int  # 2 is 64-bit
    byte_order: int  # 1 is little-endian
    ident_version: int
    os_abi: int
    type: int
    machine: int
    version: int
    program_table: int
    section_table: int
    flags: int
    header_size: int
    program_size: int
    program_count: int
    section_size: int
    section_count: int  # 0: the count is section 0's size
    names_section: int  # SHN_XINDEX: the index is section 0's link

    @property
    def is_cubin(self) -> bool:
        identity = (self.magic, self.bits, self.byte_order, self.machine, self.section_size)
        return identity == (b"\x7fELF", 2, 1, EM_CUDA, SECTION.itemsize)

    @property
    def tables_end(self) -> int:
        """The end offset of the section and program header tables, which end NVIDIA's cubins."""
        return max(
            self.section_table + self.section_count * self.section_size,
            self.program_table + self.program_count * self.program_size,
        )


def parse_cubin_header(head: bytes) -> ElfHeader | None:
    if len(head) < HEADER.size:
        return None
    header = ElfHeader._make(HEADER.unpack_from(head))
    return header if header.is_cubin else None


SECTION = np.dtype(
    [
        ("name", "<u4"),
        ("type", "<u4"),
        ("flags", "<i8"),
        ("address", "<i8"),
        ("offset", "<i8"),  # signed, so that numpy never mixes u8 and i8 into floats
        ("size", "<i8"),
        ("link", "<u4"),
        ("info", "<u4"),
        ("alignment", "<i8"),
        ("entry_size", "<i8"),
    ]
)
SYMBOL = np.dtype(
    [
        ("name", "<u4"),
        ("info", "u1"),  # binding << 4 | type
        ("other", "u1"),
        ("section", "<u2"),
        ("value", "<i8"),
        ("size", "<i8"),
    ]
)
REL = np.dtype([("offset", "<i8"), ("type", "<u4"), ("symbol", "<u4")])
RELA = np.dtype([*REL.descr, ("addend", "<i8")])

EM_CUDA = 190
ET_EXEC = 2

SHT_PROGBITS = 1
SHT_SYMTAB = 2
SHT_STRTAB = 3
SHT_RELA = 4
SHT_NOBITS = 8
SHT_REL = 9
SHT_SYMTAB_SHNDX = 18
# Besides SHT_NOBITS: a relocatable cubin's global, local, shared and reserved shared memory.
NOBITS_SECTION_TYPES = (0, SHT_NOBITS, 0x70000007, 0x70000009, 0x7000000A, 0x70000015)
SHF_EXECINSTR = 0x4

SHN_LORESERVE = 0xFF00
SHN_XINDEX = 0xFFFF

STB_LOCAL = 0
STT_NOTYPE = 0
STT_FUNC = 2
STT_SECTION = 3
STT_FILE = 4
STO_SHARED = 0x40  # NVIDIA's `st_other` flag for a variable in shared memory
