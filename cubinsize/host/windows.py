"""Read the layout of Windows executables and DLLs (PE) and objects (COFF)."""

import re
from collections.abc import Iterable
from contextlib import suppress

import lief

from cubinsize.errors import FormatError, wrap_parser_errors
from cubinsize.host.layout import REGISTRATION_SECTION, FatbinSection, HostLayout, HostSpan
from cubinsize.inputs.region import RegionReader
from cubinsize.model.contents import HostPart

# A linked file keeps the first 8 characters of .nv_fatbin and __nv_relfatbin.
_AWAITS_LINK = {".nv_fatb": False, "__nv_rel": True}
_REGISTER_UNIT = re.compile(r"__cudaRegisterLinkedBinary(\w+)")
_SYMBOL_BYTES, _BIG_SYMBOL_BYTES = 18, 20
# IMAGE_SCN_MEM_EXECUTE, and IMAGE_SCN_LNK_REMOVE with IMAGE_SCN_MEM_DISCARDABLE
_EXECUTABLE, _NOT_LOADED = 0x20000000, 0x02000800

LiefSection = lief.PE.Section | lief.COFF.Section

lief.logging.disable()


def read_pe_layout(file: RegionReader) -> HostLayout:
    config = lief.PE.ParserConfig()
    config.parse_exports = config.parse_imports = config.parse_reloc = False
    config.parse_rsrc = config.parse_signature = config.parse_exceptions = False
    with wrap_parser_errors("PE file"):
        # `binary` must outlive every use of its sections.
        binary = lief.PE.parse(file.read_exact(0, file.size, "the file"), config)
        if binary is None or len(binary.sections) != binary.header.numberof_sections:
            raise FormatError("corrupt or truncated PE headers")
        sections, spans = _read_sections(file, binary.sections)
        # MinGW leaves a symbol table. Nothing reads it, so one that strip has truncated is valid.
        with suppress(FormatError):
            table, count = binary.header.pointerto_symbol_table, binary.header.numberof_symbols
            spans += _read_symbol_table_span(file, HostPart.SYMBOLS, table, count * _SYMBOL_BYTES)
        if signature := binary.cert_dir:  # it ends the file, and its address is an offset
            file.require_range(signature.rva, signature.size, "the signature")
        return HostLayout(
            sections,
            spans=spans,
            registers_kernels=_has_registration_section(binary.sections),
            loaded_bytes=sum(
                section.virtual_size for section in binary.sections if _is_loaded(section)
            ),
        )


def read_coff_layout(file: RegionReader) -> HostLayout:
    with wrap_parser_errors("COFF object"):
        binary = lief.COFF.parse(file.read_exact(0, file.size, "the file"))
        if binary is None or len(binary.sections) != binary.header.nb_sections:
            raise FormatError("corrupt or truncated COFF headers")
        header = binary.header
        width = _BIG_SYMBOL_BYTES if isinstance(header, lief.COFF.BigObjHeader) else _SYMBOL_BYTES
        symbols = _read_symbol_table_span(
            file, HostPart.LINKER_SYMBOLS, header.pointerto_symbol_table, header.nb_symbols * width
        )
        sections, spans = _read_sections(file, binary.sections)
        units = {
            match[1]: symbol.section_idx != 0
            for symbol in (binary.symbols if sections else [])
            if (match := _REGISTER_UNIT.fullmatch(str(symbol.name)))
        }
        return HostLayout(
            sections,
            is_object=True,
            spans=spans + symbols,
            registers_kernels=_has_registration_section(binary.sections),
            loaded_bytes=sum(
                section.sizeof_raw_data for section in binary.sections if _is_loaded(section)
            ),
            linked_units=frozenset(unit for unit, is_defined in units.items() if is_defined),
            unlinked_units=frozenset(unit for unit, is_defined in units.items() if not is_defined),
        )


def _read_sections(
    file: RegionReader, sections: Iterable[LiefSection]
) -> tuple[list[FatbinSection], list[HostSpan]]:
    fatbin_sections, spans = [], []
    for section in sections:
        name = _get_section_name(section)
        offset, size = section.pointerto_raw_data, section.sizeof_raw_data
        if not offset:  # .bss has a size and no bytes
            continue
        file.require_range(offset, size, f"section {name}")
        if name[:8] in _AWAITS_LINK:
            fatbin_sections.append(FatbinSection(name, offset, size, _AWAITS_LINK[name[:8]]))
        elif section.characteristics & _EXECUTABLE:
            spans.append(HostSpan(HostPart.CODE, offset, size))
        elif name.startswith(".debug"):  # DWARF, or CodeView's .debug$S and .debug$T
            spans.append(HostSpan(HostPart.DEBUG, offset, size))
    return fatbin_sections, spans


def _get_section_name(section: LiefSection) -> str:
    return section.coff_string.string if section.coff_string else str(section.name)


def _has_registration_section(sections: Iterable[LiefSection]) -> bool:
    return any(_get_section_name(section)[:8] == REGISTRATION_SECTION[:8] for section in sections)


def _is_loaded(section: LiefSection) -> bool:
    return not section.characteristics & _NOT_LOADED


def _read_symbol_table_span(
    file: RegionReader, part: HostPart, offset: int, size: int
) -> list[HostSpan]:
    """Return the span of the symbol table and of the length-prefixed string table after it."""
    if not offset:
        return []
    string_table_size = int.from_bytes(
        file.read_exact(offset + size, 4, "the string table"), "little"
    )
    file.require_range(offset + size, string_table_size, "the string table")
    return [HostSpan(part, offset, size + string_table_size)]
