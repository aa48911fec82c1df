"""The symbols through which a relocatable cubin can depend on another."""

from collections import defaultdict

from cubinsize.arrays import find_true_indices
from cubinsize.cubin.tables import Cubins
from cubinsize.inputs import elf_layout as elf
from cubinsize.model.rows import NONE, SYSTEM_CALLS, LinkInterface
from cubinsize.names.stable import decode_symbol

# The driver or the device linker supplies these symbols to any cubin.
_BUILTIN_PREFIXES = (*(name.encode() for name in SYSTEM_CALLS), b".nv.", b"__nv_reserved", b"__U")


def read_link_interfaces(cubins: Cubins) -> list[LinkInterface | None]:
    """Return the interface of each relocatable cubin, and None for each final one."""
    is_relocatable = [header.type != elf.ET_EXEC for header in cubins.headers]
    if not any(is_relocatable):
        return [None] * len(is_relocatable)
    symbols = cubins.symbols
    is_external = ~symbols.is_local & (symbols.type != elf.STT_SECTION)
    is_external &= ~cubins.sections.is_mercury[symbols.table]
    # Dynamic shared memory is `extern`, and defined nowhere.
    is_external &= symbols.other & elf.STO_SHARED == 0
    indices = find_true_indices(
        is_external & ((symbols.section == NONE) | (symbols.type != elf.STT_FUNC))
    )
    names: defaultdict[tuple[int, bool], list[str]] = defaultdict(list)
    for cubin, section, name in zip(
        cubins.sections.cubin[symbols.table[indices]].tolist(),
        symbols.section[indices].tolist(),
        cubins.read_symbol_names(indices),
        strict=True,
    ):
        if name and not name.startswith(_BUILTIN_PREFIXES):
            names[cubin, section != NONE].append(decode_symbol(name))
    return [
        LinkInterface(tuple(names[cubin, False]), tuple(names[cubin, True])) if is_input else None
        for cubin, is_input in enumerate(is_relocatable)
    ]
