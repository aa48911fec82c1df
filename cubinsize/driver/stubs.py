"""Detection of stubs: kernel instances that only trap, or are empty while another instance
works.
"""

import numpy as np

from cubinsize.arrays import Bools, look_up_flag
from cubinsize.model.rows import BodyKind
from cubinsize.model.snapshot import Snapshot


def find_stub_rows(snapshot: Snapshot) -> Bools:
    """Return a row mask. It is False where the snapshot does not record the instance's body."""
    rows, catalog = snapshot.rows, snapshot.catalog
    function, works = catalog.function.by_row, rows.body == BodyKind.NONTRIVIAL
    function_works = np.zeros(len(catalog.is_kernel), np.bool_)
    function_works[function[works & ~snapshot.is_retained_link_input]] = True
    has_working_instance = look_up_flag(function_works, function)
    # A linker input belongs to no function. Its symbol is unique, or the link would have failed.
    symbol_works = np.zeros(len(snapshot.symbols), np.bool_)
    symbol_works[rows.symbol[works]] = True
    has_working_instance |= snapshot.is_retained_link_input & look_up_flag(
        symbol_works, rows.symbol
    )
    return np.where(rows.body == BodyKind.NO_OP, has_working_instance, rows.body == BodyKind.TRAPS)
