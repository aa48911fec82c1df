"""Removal of functions or debug data from an image, in memory.

The result only has to compress like a rebuilt image: its offsets and indices are left stale.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Bools, Ints, find_true_indices, look_up_flag, to_ints
from cubinsize.cubin.ownership import Ownership, find_owners
from cubinsize.cubin.tables import Cubins
from cubinsize.images.arena import Arena, ImageSpan
from cubinsize.images.payload import CUBIN, PayloadImage
from cubinsize.inputs import elf_layout as elf
from cubinsize.measuring.ptx import read_modules
from cubinsize.model.rows import NONE, Category
from cubinsize.names.stable import decode_symbol

ByteRanges = tuple[Ints, Ints]  # start and end offsets in the arena

# Line directives, the labels that debug sections refer to, and those sections.
_PTX_DEBUG = re.compile(
    rb"\n[ \t]*(?:\.(?:loc|file)[ \t][^\n]*|\$L__(?:tmp|func_begin|func_end)\d+:"
    rb"|\.section\s+\.debug_\w+\s*\{[^{}]*\})"
)
_SHARED_ATTRIBUTE_SECTIONS = (b".nv.info", b".nv.merc.nv.info")


class ImageEdit(NamedTuple):
    """A retained image, and the data to remove from it."""

    part: PayloadImage
    removed_symbols: frozenset[str] = frozenset()
    strip_debug: bool = False

    @property
    def changes_image(self) -> bool:
        return bool(self.removed_symbols) or self.strip_debug


def build_stripped_image(arena: Arena, payload_start: int, edit: ImageEdit) -> bytes:
    image = ImageSpan(0, payload_start + edit.part.start, edit.part.size)
    if edit.part.kind == CUBIN:
        return _remove_ranges(arena, image, list(_iter_removed_cubin_ranges(arena, image, edit)))
    functions = read_modules(arena, [image])[0].functions if edit.removed_symbols else []
    removed_ranges = [
        (function.start, function.end)
        for function in functions
        if decode_symbol(function.symbol) in edit.removed_symbols
    ]
    starts, ends = to_ints(removed_ranges).reshape(-1, 2).T
    text = _remove_ranges(arena, image, [(starts, ends)])
    if text.endswith(b"\0"):  # nvcc compresses one NUL, and not the padding after it
        text = text.rstrip(b"\0") + b"\0"
    return _PTX_DEBUG.sub(b"", text) if edit.strip_debug else text


def _remove_ranges(arena: Arena, image: ImageSpan, ranges: list[ByteRanges]) -> bytes:
    image_start, image_end = to_ints([image.start]), to_ints([image.start + image.size])
    starts, ends = map(
        np.concatenate,
        zip((image_start, image_start), *ranges, (image_end, image_end), strict=True),
    )
    order = starts.argsort(kind="stable")
    retained_starts = np.maximum.accumulate(ends[order])[:-1]
    retained_sizes = starts[order][1:] - retained_starts
    return arena.concatenate_spans(
        retained_starts[retained_sizes > 0], retained_sizes[retained_sizes > 0]
    )


def _iter_removed_cubin_ranges(
    arena: Arena, image: ImageSpan, edit: ImageEdit
) -> Iterator[ByteRanges]:
    if not edit.changes_image:
        return
    cubin = Cubins(arena, [image])
    sections, symbols, owners = cubin.sections, cubin.symbols, find_owners(cubin)
    names = cubin.read_symbol_names(cubin.functions.symbol)
    is_removed_function = np.array(
        [decode_symbol(name) in edit.removed_symbols for name in names], np.bool_
    )
    is_removed_section = look_up_flag(is_removed_function, owners.section)
    if edit.strip_debug:
        is_removed_section |= owners.category == Category.DEBUG
    is_removed_symbol = look_up_flag(is_removed_section, symbols.section)

    table = image.start + cubin.headers[0].section_table
    ends = _compute_padded_ends(cubin, table)
    yield sections.start[is_removed_section], ends[is_removed_section]

    headers = table + find_true_indices(is_removed_section) * elf.SECTION.itemsize
    yield headers, headers + elf.SECTION.itemsize

    tables = symbols.table[is_removed_symbol]
    entry_indices = find_true_indices(is_removed_symbol) - symbols.first[tables]
    entries = sections.start[tables] + entry_indices * elf.SYMBOL.itemsize
    yield entries, entries + elf.SYMBOL.itemsize

    yield _find_string_ranges(cubin, np.concatenate([is_removed_section, is_removed_symbol]))
    if is_removed_function.any():
        yield from _iter_shared_table_ranges(cubin, owners, is_removed_function, ends)


def _compute_padded_ends(cubin: Cubins, section_table: int) -> Ints:
    """Return, per section, the offset of the next data in the file."""
    sections = cubin.sections
    has_bytes = sections.file_size > 0
    trailing_offsets = [section_table, *(cubin.start + cubin.size)]
    starts = np.sort(np.append(sections.start[has_bytes], trailing_offsets))
    next_starts = starts[starts.searchsorted(sections.start + sections.file_size)]
    return to_ints(np.where(has_bytes, next_starts, sections.start))


def _find_string_ranges(cubin: Cubins, is_removed_name: Bools) -> ByteRanges:
    """Return the ranges of the removed names, each extending to the next referenced string."""
    sections = cubin.sections
    names = np.concatenate([sections.name, cubin.symbols.name])
    tables = sections.find_by_type(elf.SHT_STRTAB)
    stops = np.unique(np.append(names, sections.start[tables] + sections.file_size[tables]))
    starts = np.setdiff1d(names[is_removed_name], names[~is_removed_name])
    return starts, stops[stops.searchsorted(starts, "right")]


def _iter_shared_table_ranges(
    cubin: Cubins, owners: Ownership, is_removed_function: Bools, ends: Ints
) -> Iterator[ByteRanges]:
    """Yield a proportional suffix of each table that has similar records for every function."""
    sections = cubin.sections
    code_sizes = sections.size[cubin.functions.section]
    function_fraction = is_removed_function.mean()
    fractions = np.zeros(len(ends))
    fractions[owners.category == Category.DEBUG] = code_sizes[is_removed_function].sum() / max(
        int(code_sizes.sum()), 1
    )
    fractions[owners.category == Category.UNWIND] = function_fraction
    fractions[
        [index for index, name in owners.shared_names.items() if name in _SHARED_ATTRIBUTE_SECTIONS]
    ] = function_fraction
    shared = find_true_indices((owners.section == NONE) & (fractions > 0))
    yield ends[shared] - to_ints(sections.file_size * fractions)[shared], ends[shared]

    # ptxas reserves padding after the section names, for one more name per kernel.
    names = to_ints([cubin.headers[0].names_section])
    padding = ends[names] - sections.start[names] - sections.file_size[names]
    yield ends[names] - to_ints(padding * function_fraction), ends[names]
