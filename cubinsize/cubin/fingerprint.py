"""A hash of each function's code, compiler constants and relocation targets.

It excludes the function's name and location, so it survives a rename or a moved directory.
"""

import numpy as np
from xxhash import xxh3_64_intdigest

from cubinsize.arrays import Hashes, Ints, factorize_columns, find_true_indices
from cubinsize.cubin.ownership import Ownership
from cubinsize.cubin.relocations import Relocations
from cubinsize.cubin.resources import find_compiler_constants
from cubinsize.cubin.tables import Cubins
from cubinsize.names.stable import get_link_name

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # an odd multiplier that spreads every bit upward


def compute_fingerprints(cubins: Cubins, owners: Ownership, relocations: Relocations) -> Hashes:
    # The parts are summed, so their order in the file does not matter.
    hashes = _hash_sections(cubins, cubins.functions.section)
    banks = find_compiler_constants(cubins, owners)
    np.add.at(hashes, owners.section[banks], _combine_hashes(_hash_sections(cubins, banks)))
    target = _hash_relocation_targets(cubins, owners, relocations)
    entries = _combine_hashes(target, relocations.offset, relocations.type, relocations.addend)
    np.add.at(hashes, relocations.function, entries)
    return np.maximum(hashes, 1)  # 0 means no fingerprint


def _hash_sections(cubins: Cubins, sections: Ints) -> Hashes:
    view = cubins.arena.view
    start = cubins.sections.start[sections]
    spans = zip(start.tolist(), (start + cubins.sections.size[sections]).tolist(), strict=True)
    return np.array([xxh3_64_intdigest(view[start:end]) for start, end in spans], np.uint64)


def _hash_relocation_targets(cubins: Cubins, owners: Ownership, relocations: Relocations) -> Hashes:
    """Hash a target inside the function by its offset, and any other by its name."""
    target = cubins.symbols.value[relocations.symbol].astype(np.uint64)
    external = find_true_indices(owners.symbol[relocations.symbol] != relocations.function)
    symbol_codes, first = factorize_columns(relocations.symbol[external])
    names = cubins.read_symbol_names(relocations.symbol[external[first]])
    hashes = [xxh3_64_intdigest(get_link_name(name).encode()) for name in names]
    target[external] = np.array(hashes, np.uint64)[symbol_codes]
    return target


def _combine_hashes(*columns: Hashes | Ints) -> Hashes:
    mixed = np.ones(len(columns[0]), np.uint64)
    for column in columns:
        mixed = (mixed + column.astype(np.uint64)) * _GOLDEN_RATIO
        mixed ^= mixed >> np.uint64(29)
    return mixed
