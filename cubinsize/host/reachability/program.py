"""A linked x86-64 ELF file as loaded: its bytes by address, and its relocated pointers.

Layouts and constants follow the System V ABI and its x86-64 supplement.
"""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Bools, Ints, find_true_indices, to_ints
from cubinsize.constants import UnanalyzedReason
from cubinsize.errors import FormatError
from cubinsize.inputs import elf_layout as elf
from cubinsize.inputs.region import RegionReader

_ENTRY_POINT = slice(24, 32)  # in the file's header
_SHF_ALLOC = 0x2
_SHT_DYNAMIC, _SHT_DYNSYM, _SHT_RELR = 6, 11, 19
_DATA_TYPES = (elf.SHT_PROGBITS, 14, 15, 16)  # and the three arrays of constructors and destructors
_OTHER_RELOCATIONS = (0x60000001, 0x60000002, 0x6FFFFF00, 0x40000014)  # Android's three, and CREL
_DT_INIT, _DT_FINI = 12, 13
_R_IRELATIVE = 37
_DEVICE_CODE = (".nv_fatbin", "__nv_relfatbin")
_UNWIND_TABLES = (".eh_frame", ".eh_frame_hdr", ".gcc_except_table")
_HIGHEST_ADDRESS = 1 << 47


class UnanalyzableError(Exception):
    """The file may be valid, but its host code cannot be analyzed."""

    def __init__(self, reason: UnanalyzedReason) -> None:
        self.reason = reason


class LoadedSection(NamedTuple):
    name: str
    address: int
    content: bytes
    is_code: bool
    is_data: bool  # program data, as opposed to a loader or unwinder table

    @property
    def end(self) -> int:
        return self.address + len(self.content)

    def contains(self, addresses: Ints) -> Bools:
        return (addresses >= self.address) & (addresses < self.end)

    def get_unaligned_view(self, dtype: str) -> np.ndarray:
        """Return an array whose element N is the `dtype` value that starts at byte N."""
        count = max(len(self.content) - np.dtype(dtype).itemsize + 1, 0)
        return np.ndarray(count, dtype, self.content, strides=(1,))


class LoadedProgram:
    def __init__(self, file: RegionReader, header: elf.ElfHeader) -> None:
        self._file = file
        self._table = self._read_section_table(header)
        if np.isin(self._table["type"], _OTHER_RELOCATIONS).any():
            raise UnanalyzableError("unknown-tables")
        self.has_fixed_address = header.type == elf.ET_EXEC  # pointers need no relocation
        self._names = self._read_section_names(header)
        self.sections = self._read_loaded_sections()
        # `ld.lld --optimize-bb-jumps` drops jumps between clang's basic block sections.
        tools = b"".join(map(self._read_content, self._table[np.array(self._names) == ".comment"]))
        self.may_lack_jumps = not tools or (b"LLD" in tools and b"clang" in tools)
        self.code = [section for section in self.sections if section.is_code]
        self.data = [section for section in self.sections if section.is_data]
        self._starts = [section.address for section in self.sections]
        self._code_bounds = to_ints(
            [(section.address, section.end) for section in self.code]
        ).ravel()
        self._symbols = self._read_records(_SHT_DYNSYM, elf.SYMBOL)

    def find_sections(self, name: str) -> list[LoadedSection]:
        return [section for section in self.sections if section.name == name]

    def is_in_section(self, name: str, addresses: Ints) -> Bools:
        inside = np.zeros(len(addresses), np.bool_)
        for section in self.find_sections(name):
            inside |= section.contains(addresses)
        return inside

    def is_code(self, addresses: Ints) -> Bools:
        return np.asarray(self._code_bounds.searchsorted(addresses, "right") & 1, np.bool_)

    def read(self, address: int, size: int) -> bytes:
        """Read up to `size` bytes at `address`, stopping at the end of its section."""
        if (index := bisect_right(self._starts, address) - 1) < 0:
            return b""
        section = self.sections[index]
        return section.content[address - section.address : address - section.address + size]

    def read_string(self, address: int, max_length: int) -> bytes:
        if (index := bisect_right(self._starts, address) - 1) < 0:
            return b""
        content, start = self.sections[index].content, address - self._starts[index]
        return content[start : max(content.find(b"\0", start, start + max_length + 1), start)]

    def read_values(self, addresses: Ints, dtype: str) -> Ints:
        """Return the `dtype` value at each of `addresses`, or 0 outside all sections."""
        values = np.zeros(len(addresses), np.int64)
        for section in self.sections:
            view, offsets = section.get_unaligned_view(dtype), addresses - section.address
            inside = find_true_indices((offsets >= 0) & (offsets < len(view)))
            values[inside] = view[offsets[inside]]
        return values

    def find_entry_points(self) -> Ints:
        """Return the addresses that the loader calls, and those of exported symbols."""
        start = int.from_bytes(self._file.read_exact(0, 32, "the header")[_ENTRY_POINT], "little")
        tag, value = self._read_dynamic_section()
        exported = self._symbols["value"][self._symbols["section"] != 0]
        called = value[np.isin(tag, (_DT_INIT, _DT_FINI))]
        relocations = self._read_records(elf.SHT_RELA, elf.RELA)
        resolvers = relocations["addend"][relocations["type"] == _R_IRELATIVE]
        return np.concatenate([[start % _HIGHEST_ADDRESS], exported, called, resolvers])

    def has_import(self, name: bytes) -> bool:
        return any(b"%s\0" % name in section.content for section in self.find_sections(".dynstr"))

    def find_offset_table(self) -> Ints:
        """Return the address of _GLOBAL_OFFSET_TABLE_, if any: the base of the large code model."""
        tables = self.find_sections(".got.plt") or self.find_sections(".got")
        return to_ints([section.address for section in tables[:1]])

    def read_function_bounds(self) -> tuple[Ints, Ints]:
        """Return (starts, ends) of the function symbols that remain after stripping."""
        symbols = np.concatenate([self._symbols, self._read_records(elf.SHT_SYMTAB, elf.SYMBOL)])
        symbols = symbols[(symbols["info"] & 0xF == elf.STT_FUNC) & (symbols["size"] > 0)]
        return symbols["value"], symbols["value"] + symbols["size"]

    def read_relocated_pointers(self) -> tuple[Ints, Ints]:
        """Return (each address that the loader writes a pointer to, that pointer)."""
        explicit = self._read_records(elf.SHT_RELA, elf.RELA)
        implicit = self._read_records(elf.SHT_REL, elf.REL)
        relr_locations = _decode_relr(self._read_records(_SHT_RELR, np.dtype("<i8")))
        locations = np.concatenate([explicit["offset"], implicit["offset"], relr_locations])
        implicit_addends = self.read_values(locations[len(explicit) :], "<i8")
        symbol = np.concatenate(
            [explicit["symbol"], implicit["symbol"], np.zeros_like(relr_locations)]
        )
        values = self._symbols["value"] if len(self._symbols) else to_ints([0])
        if symbol.max(initial=0) >= len(values):
            raise FormatError("a relocation names a symbol that does not exist")
        return locations, values[symbol] + np.concatenate([explicit["addend"], implicit_addends])

    def _read_dynamic_section(self) -> tuple[Ints, Ints]:
        entries = self._read_records(_SHT_DYNAMIC, np.dtype([("tag", "<i8"), ("value", "<i8")]))
        return entries["tag"], entries["value"]

    def _read_section_table(self, header: elf.ElfHeader) -> np.ndarray:
        if not header.section_count:
            raise UnanalyzableError("unknown-tables")
        size = header.section_count * elf.SECTION.itemsize
        content = self._file.read_exact(header.section_table, size, "the section table")
        table = np.frombuffer(content, elf.SECTION)
        if sum(table["size"][table["type"] != elf.SHT_NOBITS].tolist()) > self._file.size:
            raise FormatError("its sections overlap")
        return table

    def _read_content(self, header: np.void) -> bytes:
        return self._file.read_exact(int(header["offset"]), int(header["size"]), "a section")

    def _read_records(self, kind: int, layout: np.dtype) -> np.ndarray:
        headers = self._table[self._table["type"] == kind]
        if kind != elf.SHT_SYMTAB:  # --emit-relocs keeps the linker's input, which is not loaded
            headers = headers[headers["flags"] & _SHF_ALLOC != 0]
        if (headers["size"] % layout.itemsize).any():
            raise FormatError("a table ends within an entry")
        return np.frombuffer(b"".join(map(self._read_content, headers)), layout)

    def _read_section_names(self, header: elf.ElfHeader) -> list[str]:
        """Return the section names, truncated to 32 bytes, since only known names matter."""
        if header.names_section >= len(self._table):
            raise FormatError("its sections have no names")
        names = self._read_content(self._table[header.names_section])
        starts = self._table["name"].tolist()
        return [names[start : start + 32].partition(b"\0")[0].decode("latin-1") for start in starts]

    def _read_loaded_sections(self) -> list[LoadedSection]:
        table = self._table
        is_loaded = (table["flags"] & _SHF_ALLOC != 0) & (table["type"] != elf.SHT_NOBITS)
        loaded = find_true_indices(is_loaded & (table["size"] > 0))
        sections: list[LoadedSection] = []
        for index in loaded[table["address"][loaded].argsort(kind="stable")]:
            header, name, address = table[index], self._names[index], int(table["address"][index])
            if not (sections[-1].end if sections else 0) <= address < _HIGHEST_ADDRESS:
                raise FormatError("its sections overlap")
            if name not in _DEVICE_CODE:
                is_code = bool(header["flags"] & elf.SHF_EXECINSTR)
                is_data = (
                    header["type"] in _DATA_TYPES and not is_code and name not in _UNWIND_TABLES
                )
                sections.append(
                    LoadedSection(name, address, self._read_content(header), is_code, is_data)
                )
        return sections


def _decode_relr(words: Ints) -> Ints:
    """Decode RELR: an even word is an address, and an odd one a bitmap of the next 63 words."""
    is_address = words & 1 == 0
    index = np.arange(len(words))
    last_address_index = np.maximum.accumulate(np.where(is_address, index, 0))
    first = words[last_address_index] + 8 + (index - last_address_index - 1) * 63 * 8
    bits = np.unpackbits(words.view(np.uint8), bitorder="little").reshape(-1, 64)
    word, bit = (bits[:, 1:] & ~is_address[:, None]).nonzero()
    return np.concatenate([words[is_address], first[word] + 8 * bit])
