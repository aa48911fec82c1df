"""The layout of a host binary (ELF, PE or COFF), as its own tables describe it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cubinsize.model.contents import HostPart

REGISTRATION_SECTION = ".nvFatBinSegment"  # lists the fatbins for the CUDA runtime


class HostSpan(NamedTuple):
    part: HostPart
    offset: int
    size: int


class FatbinSection(NamedTuple):
    name: str
    offset: int
    size: int
    awaits_link: bool  # it holds the input of the device linker
    max_padding: int | None = None  # between two fatbins; None if unbounded


@dataclass(frozen=True)
class HostLayout:
    sections: list[FatbinSection] = field(default_factory=list)
    # (offset, size); never hold device code
    tables: list[tuple[int, int]] = field(default_factory=list)
    has_section_table: bool = True
    is_object: bool = False
    # By fatbin offset: the FILE symbol of the object that contributed it.
    file_symbols: dict[int, str] = field(default_factory=dict)
    # IDs of the -rdc translation units that this object has device-linked, and that it references.
    linked_units: frozenset[str] = frozenset()
    unlinked_units: frozenset[str] = frozenset()
    spans: list[HostSpan] = field(default_factory=list)  # bytes outside all spans are host data
    registers_kernels: bool = False  # by name, at load time
    stub_symbol_bytes: int = 0  # the launch stubs' share of HostPart.SYMBOLS
    loaded_bytes: int = 0  # in memory, within the range of 32-bit offsets
    has_static_runtime: bool = False
