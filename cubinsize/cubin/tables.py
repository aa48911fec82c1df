"""The section, symbol and function tables of many cubins, concatenated and bounds-checked.

Offsets are relative to the arena, and indices to the concatenated tables.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cubinsize.arrays import (
    Bools,
    Ints,
    compute_run_offsets,
    compute_run_starts,
    expand_run_indices,
    find_true_indices,
    sum_by_group,
    to_ints,
)
from cubinsize.images.arena import Arena, ImageError, ImageSpan, require_valid
from cubinsize.inputs import elf_layout as elf
from cubinsize.model.rows import NONE

SHT_ATTRIBUTES = 0x70000000  # .nv.info and .nv.info.NAME
SHT_CALL_GRAPH = 0x70000001
SHT_MERCURY_CODE = 0x70000016
SHT_MERCURY_SYMTAB = 0x70000085
_SHF_MERCURY = 0x10000000
_STO_KERNEL = 0x10
_SYMBOL_INDEX = 0xFFFFFF  # of a code section's sh_info; before sm_90 the top byte is registers


@dataclass(frozen=True)
class SectionTable:
    cubin: Ints
    image: Ints  # the cubin's index in its batch, for error messages
    name: Ints
    type: Ints
    is_code: Bools
    is_mercury: Bools  # part of the second encoding that each function has from sm_100 on
    start: Ints
    size: Ints
    file_size: Ints  # 0 for memory that is only reserved
    link: Ints
    info: Ints  # as in the file
    first: Ints  # per cubin
    count: Ints  # per cubin

    def find_by_type(self, *types: int) -> Ints:
        return find_true_indices(is_any(self.type, types))


@dataclass(frozen=True)
class SymbolTables:
    table: Ints  # the section that the symbol is listed in
    name: Ints
    type: Ints
    is_local: Bools
    other: Ints
    section: Ints  # NONE if undefined
    value: Ints
    size: Ints
    first: Ints  # per section
    count: Ints  # per section


@dataclass(frozen=True)
class FunctionTable:
    cubin: Ints
    section: Ints
    symbol: Ints
    is_kernel: Bools

    def __len__(self) -> int:
        return len(self.section)


def is_any(values: Ints, candidates: Sequence[int]) -> Bools:
    """Return np.isin(values, candidates), without its overhead for a few candidates."""
    is_match: Bools = values == candidates[0]
    for value in candidates[1:]:
        is_match |= values == value
    return is_match


class Cubins:
    def __init__(self, arena: Arena, spans: Sequence[ImageSpan]) -> None:
        self.arena = arena
        self.image, self.start, self.size = to_ints(spans).T
        self.headers = [_read_header(arena, cubin) for cubin in spans]
        self.is_final = np.array([header.type == elf.ET_EXEC for header in self.headers])
        self.sections = self._read_sections()
        self.symbols = self._read_symbols()
        # Per cubin: the standard symbol table, and the Mercury one.
        self._symbol_tables = np.column_stack([self.sections.first] * 2)
        for column, kind in enumerate((elf.SHT_SYMTAB, SHT_MERCURY_SYMTAB)):
            tables = self.sections.find_by_type(kind)
            self._symbol_tables[self.sections.cubin[tables], column] = tables
        self.functions = self._read_functions()

    def read_records(self, sections: Ints, layout: np.dtype[Any]) -> tuple[NDArray[Any], Ints]:
        """Return the fixed-size records of `sections`, and their count per section."""
        counts = self.sections.file_size[sections] // layout.itemsize
        data = self.arena.concatenate_spans(self.sections.start[sections], counts * layout.itemsize)
        return np.frombuffer(data, layout), counts

    def filter_by_prefix(self, sections: Ints, prefix: bytes) -> Ints:
        """Return the `sections` whose name starts with the first 8 bytes of `prefix`."""
        prefix_word = int.from_bytes(prefix[:8], "little")
        return to_ints(sections[self.arena.words[self.sections.name[sections]] == prefix_word])

    def resolve_symbols(self, sections: Ints, index: Ints) -> Ints:
        """Convert each symbol `index`, read from its entry of `sections`, to a global index."""
        # Not by sh_link, which cuBLAS's hand-assembled and stripped cubins have missing or stale.
        is_mercury = to_ints(self.sections.is_mercury[sections])
        tables = self._symbol_tables[self.sections.cubin[sections], is_mercury]
        is_valid = (index >= 0) & (index < self.symbols.count[tables])
        require_valid(is_valid, self.sections.image[sections], "a symbol index is out of range")
        return self.symbols.first[tables] + index

    def get_defining_symbols(self, code_sections: Ints) -> Ints:
        return self.resolve_symbols(
            code_sections, self.sections.info[code_sections] & _SYMBOL_INDEX
        )

    def map_symbols_to_functions(self) -> Ints:
        function = np.full(len(self.symbols.name), NONE)
        function[self.functions.symbol] = np.arange(len(self.functions))
        return function

    def read_symbol_names(self, symbols: Ints) -> list[bytes]:
        data = self.arena.data
        starts = self.symbols.name[symbols]
        ends = to_ints([data.find(b"\0", start) for start in starts.tolist()])
        cubin = self.sections.cubin[self.symbols.table[symbols]]
        # Overlapping names could need far more memory than the file's size.
        lengths = sum_by_group(cubin, ends - starts, len(self.size))
        require_valid(lengths <= 4 * self.size, self.image, "its symbol names overlap")
        return [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    def _read_sections(self) -> SectionTable:
        table, count, names = to_ints(
            [
                (header.section_table, header.section_count, header.names_section)
                for header in self.headers
            ]
        ).T
        raw = np.frombuffer(
            self.arena.concatenate_spans(self.start + table, count * elf.SECTION.itemsize),
            elf.SECTION,
        )
        cubin, first = expand_run_indices(count), compute_run_starts(count)
        image, cubin_size = self.image[cubin], self.size[cubin]
        kind, offset, size, link = (to_ints(raw[key]) for key in ("type", "offset", "size", "link"))

        file_size = size * ~is_any(kind, elf.NOBITS_SECTION_TYPES)
        offset = offset * (file_size != 0)
        is_inside = (
            (offset >= 0)
            & (size >= 0)
            & (offset <= cubin_size)
            & (file_size <= cubin_size - offset)
        )
        require_valid(is_inside, image, "a section runs past the end of the cubin")
        require_valid(size < 1 << 48, image, "a section has an invalid size")
        # A Mercury section may share bytes with one other. More overlap would multiply the work.
        claimed = np.add.reduceat(file_size, first)
        require_valid(claimed <= 2 * self.size, self.image, "its sections overlap")

        start = self.start[cubin] + offset
        names += first
        self._require_strings(kind[names], start[names], file_size[names], self.image)
        name = to_ints(raw["name"])
        require_valid(name < file_size[names][cubin], image, "a section's name is out of range")
        flags = raw["flags"]
        is_mercury = flags & _SHF_MERCURY != 0
        return SectionTable(
            cubin=cubin,
            image=image,
            name=start[names][cubin] + name,
            type=kind,
            is_code=(flags & elf.SHF_EXECINSTR != 0) & (kind == elf.SHT_PROGBITS) & ~is_mercury,
            is_mercury=is_mercury,
            start=start,
            size=size,
            file_size=file_size,
            link=first[cubin] + np.minimum(link, count[cubin] - 1),
            info=to_ints(raw["info"]),
            first=first,
            count=count,
        )

    def _require_strings(self, kind: Ints, start: Ints, size: Ints, image: Ints) -> None:
        ends_in_nul = self.arena.bytes[start + size - 1] == 0
        is_valid = (kind == elf.SHT_STRTAB) & (size > 0) & ends_in_nul
        require_valid(is_valid, image, "a string table is corrupt")

    def _read_symbols(self) -> SymbolTables:
        sections = self.sections
        tables = sections.find_by_type(elf.SHT_SYMTAB, SHT_MERCURY_SYMTAB)
        strings = sections.link[tables]
        start, size = sections.start[strings], sections.file_size[strings]
        self._require_strings(sections.type[strings], start, size, sections.image[tables])

        raw, counts = self.read_records(tables, elf.SYMBOL)
        count = np.zeros_like(sections.size)
        count[tables] = counts
        first = compute_run_starts(count)
        table = tables.repeat(counts)
        cubin, image = sections.cubin[table], sections.image[table]
        name = to_ints(raw["name"])
        require_valid(name < size.repeat(counts), image, "a symbol's name is out of range")

        # With more than 65,279 sections, the index is in a parallel table.
        index = to_ints(raw["section"])
        is_extended = index == elf.SHN_XINDEX
        # ptxas 12.4 omits section 0xFFF2 from that table, although the index is a reserved one.
        index[(index >= elf.SHN_LORESERVE) & (index >= sections.count[cubin])] = 0
        extended_tables = sections.find_by_type(elf.SHT_SYMTAB_SHNDX)
        extended_indices, lengths = self.read_records(extended_tables, np.dtype("<u4"))
        linked_tables = sections.link[extended_tables]
        require_valid(
            lengths <= count[linked_tables],
            sections.image[linked_tables],
            "its symbol table is corrupt",
        )
        symbol = first[linked_tables].repeat(lengths) + compute_run_offsets(lengths)
        index[symbol] = np.where(is_extended[symbol], extended_indices, index[symbol])
        require_valid(index < sections.count[cubin], image, "a symbol's section does not exist")

        info = to_ints(raw["info"])
        return SymbolTables(
            table=table,
            name=start.repeat(counts) + name,
            type=info & 0xF,
            is_local=info >> 4 == elf.STB_LOCAL,
            other=to_ints(raw["other"]),
            section=np.where(index == 0, NONE, sections.first[cubin] + index),
            value=raw["value"],
            size=raw["size"],
            first=first,
            count=count,
        )

    def _read_functions(self) -> FunctionTable:
        sections, symbols = self.sections, self.symbols
        code = find_true_indices(sections.is_code)
        symbol = self.get_defining_symbols(code)
        # Some hand-assembled cubins leave that index 0; then use the section's first function.
        defined = find_true_indices((symbols.type == elf.STT_FUNC) & (symbols.section != NONE))[
            ::-1
        ]
        first_function = np.zeros_like(sections.size)
        first_function[symbols.section[defined]] = defined
        symbol = np.where(sections.info[code] & _SYMBOL_INDEX == 0, first_function[code], symbol)
        is_valid = (symbols.type[symbol] == elf.STT_FUNC) & (symbols.section[symbol] == code)
        require_valid(is_valid, sections.image[code], "a code section names no function")

        # Check the reverse too, or one corrupt section header would hide a kernel.
        is_kernel = (symbols.type == elf.STT_FUNC) & (symbols.other & _STO_KERNEL != 0)
        kernels = find_true_indices(
            is_kernel & (symbols.section != NONE) & ~sections.is_mercury[symbols.table]
        )
        kernel_sections = symbols.section[kernels]
        has_code = sections.is_code[kernel_sections] & (sections.size[kernel_sections] > 0)
        require_valid(has_code, sections.image[kernel_sections], "a kernel has no code section")
        return FunctionTable(sections.cubin[code], code, symbol, is_kernel[symbol])


def _read_header(arena: Arena, cubin: ImageSpan) -> elf.ElfHeader:
    """Read the ELF header, resolving extended section numbering."""

    def require_inside(offset: int, size: int, description: str) -> None:
        if offset + size > cubin.size:
            raise ImageError(
                cubin.image_index, f"truncated: {description} runs past the end of the cubin"
            )

    require_inside(0, elf.HEADER.size, "the ELF header")
    header = elf.ElfHeader._make(elf.HEADER.unpack_from(arena.data, cubin.start))
    if not header.is_cubin:
        raise ImageError(cubin.image_index, "it does not start with the header of a 64-bit cubin")
    require_inside(header.section_table, header.section_size, "the section table")
    if header.section_count == 0 or header.names_section == elf.SHN_XINDEX:
        null = np.frombuffer(arena.data, elf.SECTION, 1, cubin.start + header.section_table)[0]
        header = header._replace(section_count=header.section_count or int(null["size"]))
        if header.names_section == elf.SHN_XINDEX:
            header = header._replace(names_section=int(null["link"]))
    if not 0 < header.names_section < header.section_count:
        raise ImageError(cubin.image_index, "its section table is corrupt")
    for offset, size, description in (
        (header.section_table, header.section_count * header.section_size, "the section table"),
        (header.program_table, header.program_count * header.program_size, "the program table"),
    ):
        require_inside(offset, size, description)
    return header
