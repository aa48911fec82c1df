"""Attribute every byte of a cubin to one category and at most one function."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cubinsize.arrays import Bools, Ints, find_true_indices, to_ints
from cubinsize.cubin.tables import (
    SHT_ATTRIBUTES,
    SHT_MERCURY_CODE,
    SHT_MERCURY_SYMTAB,
    Cubins,
    is_any,
)
from cubinsize.images.arena import require_valid
from cubinsize.inputs import elf_layout as elf
from cubinsize.model.rows import NONE, Category, make_zero_sizes

_SYMBOL_TABLES = (elf.SHT_SYMTAB, SHT_MERCURY_SYMTAB)
_NAME_BYTES = 48  # enough to classify any section that no function owns

# For sections that no function owns. The first match wins.
_CATEGORY_BY_NAME = {
    Category.UNWIND: rb".*debug_frame",
    Category.DEBUG: rb".*[._]debug[._]",
    Category.SYMBOLS: rb".*(symtab|strtab)",
    Category.MERCURY: rb"\.nv\.(cap)?merc",
    Category.RELOCATIONS: rb"(\.nv)?\.(resolved)?rela?\b",
    Category.CONSTANTS: rb"\.nv\.constant",
    Category.DATA: rb"\.nv\.global",
    Category.ATTRIBUTES: rb"\.nv\.|\.note",
}


@dataclass(frozen=True)
class Ownership:
    section: Ints  # the function that owns each section, or NONE
    symbol: Ints  # the function that owns each symbol, or NONE
    category: Ints  # of each section
    shared_names: dict[int, bytes]  # the names of the sections that no function owns

    def select_owned(self, mask: Bools) -> Ints:
        return find_true_indices(mask & (self.section != NONE))


def find_owners(cubins: Cubins) -> Ownership:
    sections, symbols = cubins.sections, cubins.symbols
    owner = _find_section_owners(cubins)
    shared = find_true_indices(owner == NONE)
    data = cubins.arena.data
    names = [
        data[offset : offset + _NAME_BYTES].partition(b"\0")[0]
        for offset in sections.name[shared].tolist()
    ]
    category = np.full(len(owner), Category.DATA.value)
    category[sections.type == SHT_ATTRIBUTES] = Category.ATTRIBUTES
    category[is_any(sections.type, (elf.SHT_REL, elf.SHT_RELA))] = Category.RELOCATIONS
    category[sections.is_mercury] = Category.MERCURY
    category[sections.is_code] = Category.CODE
    category[
        cubins.filter_by_prefix(find_true_indices(category == Category.DATA), b".nv.constant")
    ] = Category.CONSTANTS
    category[shared] = [_classify_section(name) for name in names]
    symbol_owner = np.where(symbols.section == NONE, NONE, owner[symbols.section])
    return Ownership(owner, symbol_owner, category, dict(zip(shared.tolist(), names, strict=True)))


@lru_cache(maxsize=1024)
def _classify_section(name: bytes) -> int:
    matches = (key for key, pattern in _CATEGORY_BY_NAME.items() if re.match(pattern, name))
    return next(matches, Category.DATA).value


def _find_section_owners(cubins: Cubins) -> Ints:
    sections, symbols, functions = cubins.sections, cubins.symbols, cubins.functions
    owner = np.full(len(sections.type), NONE)
    if not len(functions):
        return owner
    owner[functions.section] = np.arange(len(functions))

    # A Mercury section has a separate symbol table, which shares the function's name string.
    mercury_sections = sections.find_by_type(SHT_MERCURY_CODE)
    names = symbols.name[functions.symbol]
    mercury_names = symbols.name[cubins.get_defining_symbols(mercury_sections)]
    order = names.argsort()
    nearest = order[names.searchsorted(mercury_names, sorter=order) % len(order)]
    owner[mercury_sections] = np.where(names[nearest] == mercury_names, nearest, NONE)

    # In any other section, sh_info refers to the code, directly or through one more section.
    has_special_info = sections.is_code | is_any(sections.type, (*_SYMBOL_TABLES, SHT_MERCURY_CODE))
    in_range = (sections.info > 0) & (sections.info < sections.count[sections.cubin])
    dependents = find_true_indices(in_range & ~has_special_info)
    targets = sections.first[sections.cubin[dependents]] + sections.info[dependents]
    for _ in range(2):
        owner[dependents] = owner[targets]
    return owner


def compute_category_sizes(cubins: Cubins, owners: Ownership) -> Ints:
    """Return a row of sizes per function, then a row per cubin with its unattributed bytes."""
    sections, functions = cubins.sections, cubins.functions
    sizes = make_zero_sizes(len(functions) + len(cubins.size))
    cells = sizes.reshape(-1)
    unattributed_row = len(functions) + sections.cubin  # per section

    def add_bytes(row: Ints, category: Ints | int, amount: Ints | int) -> None:
        np.add.at(cells, row * len(Category) + category, amount)

    row = np.where(owners.section == NONE, unattributed_row, owners.section)
    add_bytes(row, owners.category, _compute_exclusive_sizes(cubins))
    add_bytes(row, Category.HEADERS.value, elf.SECTION.itemsize)

    # Move symbols and names from the shared tables to the functions that they belong to.
    owned = find_true_indices(owners.symbol != NONE)
    add_bytes(owners.symbol[owned], Category.SYMBOLS.value, elf.SYMBOL.itemsize)
    add_bytes(
        unattributed_row[cubins.symbols.table[owned]], Category.SYMBOLS.value, -elf.SYMBOL.itemsize
    )
    function, length = _find_owned_strings(cubins, owners)
    add_bytes(function, Category.SYMBOLS.value, length)
    add_bytes(len(functions) + functions.cubin[function], Category.SYMBOLS.value, -length)

    # Bytes outside all sections are the ELF header, the program table and alignment.
    cubin = np.concatenate([functions.cubin, np.arange(len(cubins.size))])
    unclaimed = cubins.size.copy()
    np.subtract.at(unclaimed, cubin, sizes.sum(axis=1))
    sizes[len(functions) :, Category.HEADERS] += unclaimed
    require_valid(sizes[len(functions) :].min(axis=1) >= 0, cubins.image, "its sections overlap")
    return sizes


def _compute_exclusive_sizes(cubins: Cubins) -> Ints:
    """Return each section's size without its overlap, since Mercury sections share data."""
    sections = cubins.sections
    order = sections.start.argsort(kind="stable")
    start = sections.start[order]
    end = start + sections.file_size[order]
    start[1:] = np.maximum(start[1:], np.maximum.accumulate(end)[:-1])
    sizes = np.empty_like(start)
    sizes[order] = np.maximum(end - start, 0)
    return sizes


def _find_owned_strings(cubins: Cubins, owners: Ownership) -> tuple[Ints, Ints]:
    """Return the function and length of each string that names a function's section or symbol.

    A string extends to the next referenced one. ptxas also writes names for sections that it then
    omits (`.rel.text.NAME`), directly after the function's other names.
    """
    sections = cubins.sections
    tables = sections.find_by_type(elf.SHT_STRTAB)
    table_ends = sections.start[tables] + sections.file_size[tables]
    offsets = np.concatenate([sections.name, cubins.symbols.name, table_ends])
    owner = np.concatenate([owners.section, owners.symbol, np.full(len(tables), NONE)])
    keys = np.sort(offsets << 28 | owner + 1, kind="stable")  # (offset, owner) pairs; mostly sorted
    offsets, owner = keys >> 28, (keys & (1 << 28) - 1) - 1
    owned = find_true_indices(owner[:-1] != NONE)
    return owner[owned], to_ints(offsets[owned + 1] - offsets[owned])
