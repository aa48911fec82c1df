"""Find data that refers to code: jump tables, which count only if code uses them, and pointers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    compute_run_offsets,
    find_max_by_group,
    find_true_indices,
    list_unique,
    to_ints,
)
from cubinsize.host.reachability.blocks import CodeBlocks
from cubinsize.host.reachability.program import LoadedProgram, LoadedSection
from cubinsize.host.reachability.references import DataPointers, References


class CodePointers(NamedTuple):
    table: Ints  # per jump table entry: the table's address; `case` has the entry's target
    case: Ints
    others: Ints  # the targets of all other pointers to code


def read_code_pointers(
    program: LoadedProgram, blocks: CodeBlocks, pointers: DataPointers, references: References
) -> CodePointers:
    is_code = program.is_code(pointers.target)
    location, target = pointers.location[is_code], pointers.target[is_code]
    starts = _find_absolute_tables(program, blocks, references, pointers)
    table, is_case = _assign_table_entries(starts, blocks, location, target)
    relative_table, relative_case = _find_relative_tables(program, references)
    return CodePointers(
        np.append(table[is_case], relative_table),
        np.append(target[is_case], relative_case),
        np.append(target[~is_case], _find_relative_pointers(program, blocks)),
    )


def _find_absolute_tables(
    program: LoadedProgram, blocks: CodeBlocks, references: References, pointers: DataPointers
) -> Ints:
    """Return the tables that only code refers to, and whose first entry points into that code."""
    references = references.take(np.isin(references.target, pointers.location))
    first = pointers.target[pointers.location.searchsorted(references.target)]
    is_local = program.is_code(first) & (blocks.locate(first) == blocks.locate(references.site))
    return to_ints(
        list_unique(references.target[is_local & ~np.isin(references.target, pointers.target)])
    )


def _assign_table_entries(
    starts: Ints, blocks: CodeBlocks, location: Ints, target: Ints
) -> tuple[Ints, Bools]:
    """Return (each pointer's preceding table, a mask of the pointers that are certainly its cases).

    Nothing marks a table's end, so it extends only to the last case in the function itself.
    """
    if not len(starts):
        return location, np.zeros(len(location), np.bool_)
    table = np.maximum(starts.searchsorted(location, "right") - 1, 0)
    first = location.searchsorted(starts)[table]
    is_contiguous = (location >= starts[table]) & (
        location - starts[table] == 8 * (np.arange(len(location)) - first)
    )
    is_local = is_contiguous & (blocks.locate(target) == blocks.locate(target[first]))
    last = find_max_by_group(table[is_local], location[is_local], len(starts), empty=0)
    is_label = ~blocks.is_function_start(target) | blocks.continues_frame[blocks.locate(target)]
    return starts[table], is_contiguous & (location <= last[table]) & is_label


def _find_relative_tables(program: LoadedProgram, references: References) -> tuple[Ints, Ints]:
    """Return (table, target) for the tables of offsets from the table's start.

    A table extends while its entries point to code, and up to the next referenced table.
    """
    referenced = np.sort(references.target[references.is_address])
    referenced = referenced[(np.diff(referenced, prepend=-1) != 0) & (referenced % 4 == 0)]
    tables, targets = [to_ints([])], [to_ints([])]
    for section in program.data:
        for dtype, width in (("<i4", 4), ("<i8", 8)):
            view = section.get_unaligned_view(dtype)
            start = referenced[
                (referenced >= section.address) & (referenced < section.address + len(view))
            ]
            start = start[program.is_code(start + view[start - section.address])]
            capacity = np.diff(start, append=section.end) // width
            for table, target in _iter_table_entries(program, section, dtype, start, capacity):
                tables.append(table)
                targets.append(target)
    return np.concatenate(tables), np.concatenate(targets)


def _iter_table_entries(
    program: LoadedProgram, section: LoadedSection, dtype: str, start: Ints, capacity: Ints
) -> Iterator[tuple[Ints, Ints]]:
    """Yield (table, target), reading all tables in parallel with a doubling step."""
    view, width = section.get_unaligned_view(dtype), np.dtype(dtype).itemsize
    read_count, step = 0, 8
    while len(start):
        counts = np.minimum(capacity - read_count, step)
        table, entry = start.repeat(counts), read_count + compute_run_offsets(counts)
        target = table + view[table - section.address + width * entry]
        is_code = program.is_code(target)
        ends = capacity.copy()
        np.minimum.at(ends, start.searchsorted(table[~is_code]), entry[~is_code])
        is_entry = entry < ends.repeat(counts)
        yield table[is_entry], target[is_entry]
        read_count, step = read_count + step, 2 * step
        continues = ends >= read_count
        start = start[continues & (capacity > read_count)]
        capacity = capacity[continues & (capacity > read_count)]


def _find_relative_pointers(program: LoadedProgram, blocks: CodeBlocks) -> Ints:
    """Return the functions that data refers to by offset, without a referenced table.

    The offset is relative to its own location or, in clang's relative vtables, to the first entry.
    """
    targets = [to_ints([])]
    lowest, highest = program.code[0].address, program.code[-1].end
    for section in program.data:
        skipped = -section.address % 4
        words = section.get_unaligned_view("<i4")[skipped::4]
        indices = find_true_indices(
            (words >= lowest - section.end) & (words < highest - section.address)
        )
        location, offset = section.address + skipped + 4 * indices, words[indices]
        starts_run = np.diff(location, prepend=-8) != 4
        starts_run[1:] |= ~program.is_code(location + offset)[:-1]
        first = np.maximum.accumulate(np.where(starts_run, location, 0))
        for target in (location + offset, first + offset):
            targets.append(target[blocks.is_function_start(target)])
    return np.concatenate(targets)
