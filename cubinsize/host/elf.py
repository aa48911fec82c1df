"""Read the layout of ELF executables, shared libraries and objects."""

import re
from collections.abc import Iterator
from copy import replace
from typing import IO, NamedTuple, cast

import numpy as np
from elftools.common.utils import struct_parse
from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section, StringTableSection, SymbolTableSection
from numpy.typing import NDArray

from cubinsize.errors import FormatError, wrap_parser_errors
from cubinsize.host.layout import REGISTRATION_SECTION, FatbinSection, HostLayout, HostSpan
from cubinsize.host.static_runtime import has_static_runtime
from cubinsize.host.stubs import measure_stub_symbols
from cubinsize.inputs import elf_layout as elf
from cubinsize.inputs.kinds import LTO_ERROR_MESSAGE, REGISTRATION_PREFIX
from cubinsize.inputs.region import RegionReader
from cubinsize.model.contents import STRIPPED_PARTS, HostPart

_AWAITS_LINK = {".nv_fatbin": False, "__nv_relfatbin": True}
# Each -rdc object calls this function, and the device link's object defines it.
_REGISTER_UNIT = re.compile(rb"\0__cudaRegisterLinkedBinary(\w+)")

_TABLES = ("SHT_SYMTAB", "SHT_DYNSYM", "SHT_STRTAB", "SHT_RELA")  # half of PyTorch's host bytes
_SYMBOL_TABLES = ("SHT_SYMTAB", "SHT_SYMTAB_SHNDX", "SHT_DYNSYM", "SHT_STRTAB")
_SYMBOL_INDEXES = ("SHT_HASH", "SHT_GNU_HASH", "SHT_GNU_versym")
_RELOCATIONS = ("SHT_REL", "SHT_RELA")
_TYPES_WITHOUT_CONTENT = ("SHT_NOBITS", "SHT_NULL")
_DEBUG_NAMES = (".debug", ".zdebug", ".gnu.debuglto_", ".gdb_index", ".stab")  # as in strip
_SHF_X86_64_LARGE = 0x10000000  # -mcmodel=medium reaches such a section by 64-bit addresses


class _SectionHeader(NamedTuple):
    name: str
    type: str
    span: tuple[int, int]  # offset and size
    flags: int
    info: int

    @property
    def is_loaded(self) -> bool:
        return bool(self.flags & SH_FLAGS.SHF_ALLOC)


def read_elf_layout(file: RegionReader) -> HostLayout:
    with wrap_parser_errors("ELF file"):
        binary = ELFFile(cast("IO[bytes]", file))
        _require_tables(file, binary)
        headers = _read_section_headers(file, binary)
        fatbin_sections = {
            index: binary.get_section(index)
            for index, (name, kind, *_) in enumerate(headers)
            # A separate debug file keeps the section's header but not its content.
            if name in _AWAITS_LINK and kind != "SHT_NOBITS"
        }
        if not fatbin_sections and _has_lto_kernels(binary, headers):
            raise FormatError(LTO_ERROR_MESSAGE)
        if any(header.name.startswith(".gnu.offload_lto_.decls") for header in headers):
            raise FormatError("GCC generates its GPU code at link time; pass the linked binary")
        host = HostLayout(
            sections=[_make_fatbin_section(section) for section in fatbin_sections.values()],
            tables=[header.span for header in headers if header.type in _TABLES],
            has_section_table=bool(headers),
            is_object=binary["e_type"] == "ET_REL",
            spans=list(_iter_spans(binary, headers)),
            registers_kernels=any(header.name == REGISTRATION_SECTION for header in headers),
            loaded_bytes=_sum_loaded_bytes(binary, headers),
        )
        if not fatbin_sections or binary.elfclass != 64 or not binary.little_endian:
            return host
        if not host.is_object and has_static_runtime(file, {h.name: h.span for h in headers}):
            host = replace(host, has_static_runtime=True)
        index_by_type = {kind: index for index, (_, kind, *_) in enumerate(headers)}
        tables = {
            kind: cast("SymbolTableSection", binary.get_section(index_by_type[kind]))
            for kind in index_by_type.keys() & {"SHT_SYMTAB", "SHT_DYNSYM"}
        }
        if table := tables.get("SHT_SYMTAB"):
            # PyTorch has 226,000 symbols: numpy selects the few whose names pyelftools reads.
            symbols = np.frombuffer(table.data(), elf.SYMBOL)
            host = replace(host, file_symbols=_read_file_symbols(symbols, table, fatbin_sections))
            if not host.is_object:
                names = table.stringtable["sh_offset"], table.stringtable["sh_size"]
                host = replace(host, stub_symbol_bytes=measure_stub_symbols(file, symbols, *names))
        if table := tables.get("SHT_SYMTAB" if host.is_object else "SHT_DYNSYM"):
            host = _add_rdc_units(host, table)
        return host


def _read_section_headers(file: RegionReader, binary: ELFFile) -> list[_SectionHeader]:
    """Read only the headers: `iter_sections` would also parse the large hash tables."""
    if not binary.num_sections():
        return []
    names = cast("StringTableSection", binary.get_section(binary.get_shstrndx()))
    headers = []
    for index in range(binary.num_sections()):
        offset = binary["e_shoff"] + index * binary["e_shentsize"]
        header = struct_parse(binary.structs.Elf_Shdr, binary.stream, offset)
        name = names.get_string(header["sh_name"])
        if header["sh_type"] not in _TYPES_WITHOUT_CONTENT:
            file.require_range(header["sh_offset"], header["sh_size"], f"section {name}")
        span = header["sh_offset"], header["sh_size"]
        headers.append(
            _SectionHeader(name, header["sh_type"], span, header["sh_flags"], header["sh_info"])
        )
    return headers


def _iter_spans(binary: ELFFile, headers: list[_SectionHeader]) -> Iterator[HostSpan]:
    if not headers:
        for segment in binary.iter_segments("PT_LOAD"):
            if segment["p_flags"] & P_FLAGS.PF_X:
                yield HostSpan(HostPart.CODE, segment["p_offset"], segment["p_filesz"])
        return
    is_object, names = binary["e_type"] == "ET_REL", binary.get_shstrndx()
    entry_size, table = binary["e_shentsize"], binary["e_shoff"]
    for index, header in enumerate(headers):
        if header.type in _TYPES_WITHOUT_CONTENT or index == names:
            continue
        part = _classify_section(header, headers, is_object)
        if part is not HostPart.DATA:
            yield HostSpan(part, *header.span)
        if part in STRIPPED_PARTS:  # strip removes the section's header too
            yield HostSpan(part, table + index * entry_size, entry_size)


def _classify_section(
    header: _SectionHeader, headers: list[_SectionHeader], is_object: bool
) -> HostPart:
    if header.flags & SH_FLAGS.SHF_EXECINSTR:
        return HostPart.CODE
    is_relocation = header.type in _RELOCATIONS and header.info < len(headers)
    subject = headers[header.info] if is_relocation else header
    if subject.name.startswith(_DEBUG_NAMES) and not subject.is_loaded:
        return HostPart.DEBUG
    if header.type in _SYMBOL_TABLES + _SYMBOL_INDEXES:
        return HostPart.LINKER_SYMBOLS if header.is_loaded or is_object else HostPart.SYMBOLS
    return HostPart.DATA


def _sum_loaded_bytes(binary: ELFFile, headers: list[_SectionHeader]) -> int:
    if not headers:
        return sum(segment["p_memsz"] for segment in binary.iter_segments("PT_LOAD"))
    large = _SHF_X86_64_LARGE if binary["e_machine"] == "EM_X86_64" else 0
    return sum(
        header.span[1] for header in headers if header.is_loaded and not header.flags & large
    )


def _has_lto_kernels(binary: ELFFile, headers: list[_SectionHeader]) -> bool:
    """Return whether the symbol table of GCC's -flto section registers kernels."""
    return any(
        name.startswith(".gnu.lto_.symtab")
        and REGISTRATION_PREFIX in binary.get_section(index).data()
        for index, (name, *_) in enumerate(headers)
    )


def _require_tables(file: RegionReader, binary: ELFFile) -> None:
    if binary["e_shoff"] and binary["e_shentsize"] < binary.structs.Elf_Shdr.sizeof():
        raise FormatError("corrupt ELF header: its section headers are too small")
    size = binary["e_shnum"] * binary["e_shentsize"]
    file.require_range(binary["e_shoff"], size, "the section table")
    if binary["e_shoff"] == 0:  # only the segments can then reveal truncation
        for segment in binary.iter_segments("PT_LOAD"):
            file.require_range(segment["p_offset"], segment["p_filesz"], "a segment")


def _make_fatbin_section(section: Section) -> FatbinSection:
    return FatbinSection(
        section.name,
        section["sh_offset"],
        section["sh_size"],
        _AWAITS_LINK[section.name],
        max_padding=max(section["sh_addralign"], 256),
    )


def _read_file_symbols(
    symbols: NDArray[np.void], table: SymbolTableSection, sections: dict[int, Section]
) -> dict[int, str]:
    strings = table.stringtable
    files = np.flatnonzero(symbols["info"] == elf.STT_FILE)

    # An object's local symbols follow its FILE symbol, and one of them labels its fatbin.
    file_symbols = {}
    is_label = (symbols["info"] == elf.STT_NOTYPE) & np.isin(symbols["section"], list(sections))
    for label in np.flatnonzero(is_label):
        if preceding := files.searchsorted(label):
            section = sections[int(symbols["section"][label])]
            offset = int(symbols["value"][label]) - section["sh_addr"] + section["sh_offset"]
            file_symbols[offset] = strings.get_string(int(symbols["name"][files[preceding - 1]]))
    return file_symbols


def _add_rdc_units(host: HostLayout, table: SymbolTableSection) -> HostLayout:
    names = table.stringtable.data()
    units = {match.start() + 1: match[1].decode() for match in _REGISTER_UNIT.finditer(names)}
    symbols = np.frombuffer(table.data(), elf.SYMBOL)
    registrars = symbols[np.isin(symbols["name"], list(units))]
    is_defined = registrars["section"] != 0
    return replace(
        host,
        linked_units=frozenset(units[name] for name in registrars["name"][is_defined].tolist()),
        unlinked_units=frozenset(units[name] for name in registrars["name"][~is_defined].tolist()),
    )
