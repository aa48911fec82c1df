"""The relocations of each function's code and constants."""

from dataclasses import dataclass

import numpy as np

from cubinsize.arrays import Ints, to_ints
from cubinsize.cubin.tables import Cubins
from cubinsize.inputs import elf_layout as elf


@dataclass(frozen=True)
class Relocations:
    function: Ints
    offset: Ints
    type: Ints
    symbol: Ints
    addend: Ints


def read_relocations(cubins: Cubins, sections: Ints, function_by_section: Ints) -> Relocations:
    """Read the entries of the REL and RELA tables among `sections`."""
    parts = []
    for kind, layout in ((elf.SHT_REL, elf.REL), (elf.SHT_RELA, elf.RELA)):
        tables = sections[cubins.sections.type[sections] == kind]
        tables = tables[cubins.sections.file_size[tables] > 0]
        raw, counts = cubins.read_records(tables, layout)
        table = tables.repeat(counts)
        symbol = cubins.resolve_symbols(table, to_ints(raw["symbol"]))
        addend = raw["addend"] if layout is elf.RELA else np.zeros_like(symbol)
        parts.append(
            (function_by_section[table], raw["offset"], to_ints(raw["type"]), symbol, addend)
        )
    return Relocations(*(np.concatenate(column) for column in zip(*parts, strict=True)))
