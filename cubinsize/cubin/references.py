"""Find the kernels that device code launches or takes the address of."""

import numpy as np

from cubinsize.arrays import Bools, find_true_indices
from cubinsize.cubin.ownership import Ownership
from cubinsize.cubin.relocations import read_relocations
from cubinsize.cubin.tables import Cubins
from cubinsize.model.rows import NONE, Category


def is_used_by_device(cubins: Cubins, owners: Ownership) -> Bools:
    """Return a mask of the functions that other code or data references, ignoring debug data."""
    is_table = ~cubins.sections.is_mercury  # Mercury sections repeat the ordinary ones
    is_table &= (owners.category != Category.DEBUG) & (owners.category != Category.UNWIND)
    relocations = read_relocations(cubins, find_true_indices(is_table), owners.section)
    targets = cubins.map_symbols_to_functions()[relocations.symbol]
    is_used = np.zeros(len(cubins.functions), np.bool_)
    is_used[targets[(targets != NONE) & (targets != relocations.function)]] = True
    return is_used
