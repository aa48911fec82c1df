"""Reread one function instance from its cubin, and attribute each of its instructions."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cubinsize.arrays import Ints, find_true_indices, to_ints
from cubinsize.cubin.build import read_toolchains
from cubinsize.cubin.calls import read_call_graph
from cubinsize.cubin.helper_functions import find_helper_spans, get_helper_purpose
from cubinsize.cubin.instructions import count_instructions, get_encoding
from cubinsize.cubin.line_program import LineRow, read_line_rows
from cubinsize.cubin.mix import measure_mix
from cubinsize.cubin.ownership import find_owners
from cubinsize.cubin.relocations import read_relocations
from cubinsize.cubin.tables import Cubins
from cubinsize.errors import FormatError, wrap_input_errors
from cubinsize.images.arena import ImageSpan
from cubinsize.images.payload import PayloadImage
from cubinsize.measuring.batch import PayloadJob, decompress_jobs, release_arena
from cubinsize.model.mix import CLASSES
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.stable import decode_symbol
from cubinsize.query.line_attribution import (
    InstructionOrigin,
    SourceAttribution,
    attribute_instructions,
)


@dataclass(frozen=True)
class HelperFunction:
    name: str
    purpose: str | None  # for a compiler helper function: the source construct that needs it
    instructions: int


@dataclass(frozen=True)
class CodeCost:
    mix: dict[str, int] | None  # by class, descending; None if the opcodes are unknown
    routines: list[HelperFunction]  # largest first; included in the function's instructions
    source: SourceAttribution | None  # None without line info
    line_table_damage: str | None  # the cause, if that is why `source` is None


class FunctionCode:
    """A function's instructions without padding. The arrays have one element per instruction."""

    def __init__(self, cubins: Cubins, symbol: str, occurrence: int, instructions: int) -> None:
        """`occurrence` indexes the functions named `symbol`, which a link can repeat."""
        self._cubins = cubins
        functions = cubins.functions
        owners = find_owners(cubins)
        self._section_by_name = {name: section for section, name in owners.shared_names.items()}
        self.sm = int(read_toolchains(cubins, owners).sm[0])
        names = map(decode_symbol, cubins.read_symbol_names(functions.symbol))
        matches = [index for index, name in enumerate(names) if name == symbol][occurrence:]
        if not matches or (encoding := get_encoding(self.sm)) is None:
            raise FormatError("it changed while it was being read")
        self._function, self._section = matches[0], int(functions.section[matches[0]])

        self.offsets = encoding.get_offset(np.arange(instructions))
        spans = find_helper_spans(cubins, self._section, symbol)
        self.helper_names = [None, *(span.name for span in spans)]
        self._starts = to_ints([0, *(span.start for span in spans)])
        self.helper_index = self._starts.searchsorted(self.offsets, "right") - 1

    @cached_property
    def mix_columns(self) -> dict[str, Ints]:
        """This function's values in the mix columns of `Rows`, which depend on its callees."""
        cubins, section = self._cubins, self._cubins.functions.section
        sm = np.full(len(section), self.sm)
        start, size = cubins.sections.start[section], cubins.sections.size[section]
        instructions = count_instructions(cubins.arena, sm, start, size)
        columns = measure_mix(cubins, read_call_graph(cubins), sm, instructions)
        return {name: column[self._function] for name, column in columns.items()}

    def read_line_rows(self) -> list[LineRow]:
        cubins = self._cubins
        tables = [
            self._section_by_name.get(name) for name in (b".rel.debug_line", b".rela.debug_line")
        ]
        present = to_ints([table for table in tables if table is not None])
        relocations = read_relocations(cubins, present, np.full(len(cubins.sections.type), NONE))
        matches = find_true_indices(cubins.symbols.section[relocations.symbol] == self._section)
        addends = relocations.addend[matches] + cubins.symbols.value[relocations.symbol[matches]]
        return read_line_rows(
            self._read_section(b".debug_line"),
            self._read_section(b".debug_str"),
            zip(relocations.offset[matches].tolist(), addends.tolist(), strict=True),
            int(cubins.sections.size[self._section]),
        )

    def map_instructions_to_rows(self, rows: list[LineRow]) -> Ints:
        """Return each instruction's index in `rows`, or NONE. At one address, the last applies."""
        addresses = to_ints([row.address for row in rows])
        row = addresses.searchsorted(self.offsets, "right") - 1
        # Compiler helper functions have no rows, and must not inherit the preceding line.
        is_same_function = addresses[row] >= self._starts[self.helper_index]
        return np.where(
            is_same_function & (to_ints([line_row.line for line_row in rows])[row] > 0), row, NONE
        )

    def _read_section(self, name: bytes) -> bytes:
        section = to_ints([self._section_by_name.get(name, 0)])  # section 0 is empty
        sections = self._cubins.sections
        return self._cubins.arena.concatenate_spans(
            sections.start[section], sections.file_size[section]
        )


def read_function_code(
    snapshot: Snapshot, row: int, job: PayloadJob, part: PayloadImage
) -> FunctionCode:
    """Decompress the cubin that contains `row`, and return that function's instructions."""
    rows = snapshot.rows
    is_earlier_instance = (rows.image[:row] == rows.image[row]) & (
        rows.symbol[:row] == rows.symbol[row]
    )
    arena, (start,) = decompress_jobs([job])
    release_arena()  # the returned cubin now owns the arena
    with wrap_input_errors(job.format_location(part)):
        cubins = Cubins(arena, [ImageSpan(0, start + part.start, part.size)])
        symbol = snapshot.symbols[rows.symbol[row]]
        return FunctionCode(
            cubins, symbol, int(is_earlier_instance.sum()), int(rows.instructions[row])
        )


def count_by_class(mix: Ints) -> dict[str, int] | None:
    """Return one function's instruction counts by class, descending, or None if unknown."""
    counts = Counter(dict(zip(CLASSES, mix.tolist(), strict=False)))
    return dict(counts.most_common()) if mix.min() >= 0 else None


def compute_code_cost(code: FunctionCode) -> CodeCost:
    counts = Counter[str]()  # a link can leave a kernel two copies of one helper function
    for name, count in zip(
        code.helper_names, np.bincount(code.helper_index).tolist(), strict=False
    ):
        if name is not None:
            counts[name] += count
    source = error_message = None
    try:
        if rows := code.read_line_rows():
            source = attribute_instructions(rows, _count_origins(code, rows))
    except FormatError as error:
        error_message = str(error)
    return CodeCost(
        count_by_class(code.mix_columns["mix"]),
        [
            HelperFunction(name, get_helper_purpose(name), count)
            for name, count in counts.most_common()
        ],
        source,
        error_message,
    )


def _count_origins(code: FunctionCode, rows: list[LineRow]) -> dict[InstructionOrigin, int]:
    origins = Counter[InstructionOrigin]()
    pairs = Counter(
        zip(code.map_instructions_to_rows(rows).tolist(), code.helper_index.tolist(), strict=True)
    )
    for (row, helper_index), count in pairs.items():
        helper = code.helper_names[helper_index]
        origins[InstructionOrigin(None if row == NONE else row, helper)] += count
    return origins
