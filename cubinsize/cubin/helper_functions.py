"""The functions that are compiled into a kernel's section, after its code.

A whole-program build gives each kernel a copy of every callee that was not inlined. Its symbol is
`$KERNEL$CALLEE`, or `$__internal_N_$CALLEE` for a compiler helper function.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Ints, find_true_indices, to_ints
from cubinsize.cubin.calls import CallGraph
from cubinsize.cubin.tables import Cubins
from cubinsize.inputs import elf_layout as elf
from cubinsize.model.mix import HELPER_FUNCTIONS
from cubinsize.model.rows import NONE
from cubinsize.names.stable import decode_symbol, get_stable_name

_COMPILER_PREFIX = re.compile(r"^\$__internal_\d+_\$")


class HelperSpan(NamedTuple):
    """A helper function, which extends to the next one or to the end of the section."""

    start: int
    name: str


def get_helper_purpose(name: str) -> str | None:
    return next(
        (purpose for pattern, purpose in HELPER_FUNCTIONS.items() if re.match(pattern, name)), None
    )


def compute_helper_bits(cubins: Cubins, graph: CallGraph) -> Ints:
    """Return a bit mask per function of the compiler helper functions that it contains or calls."""
    symbols = cubins.symbols
    function_by_section: Ints = np.full(len(cubins.sections.type), NONE)
    function_by_section[cubins.functions.section] = np.arange(len(cubins.functions))
    embedded = find_true_indices(
        (symbols.type == elf.STT_FUNC) & (symbols.value > 0) & (symbols.section != NONE)
    )
    embedded = embedded[function_by_section[symbols.section[embedded]] != NONE]
    callers = np.concatenate([function_by_section[symbols.section[embedded]], graph.caller])
    callees, callee_indices = np.unique(
        np.concatenate([embedded, graph.callee_symbol]), return_inverse=True
    )
    callee_bits = to_ints(
        [_get_helper_bit(name.rpartition(b"$")[2]) for name in cubins.read_symbol_names(callees)]
    )
    bits = np.zeros(len(cubins.functions), np.int64)
    np.bitwise_or.at(bits, callers, callee_bits[callee_indices])
    return bits


@lru_cache(maxsize=4096)
def _get_helper_bit(symbol: bytes) -> int:
    purpose = get_helper_purpose(decode_symbol(symbol))
    return 0 if purpose is None else 1 << [*HELPER_FUNCTIONS.values()].index(purpose)


def find_helper_spans(cubins: Cubins, section: int, owner: str) -> list[HelperSpan]:
    """Return the helper functions in `section`, by address.

    `owner` is its main function's symbol.
    """
    symbols = cubins.symbols
    embedded = find_true_indices(
        (symbols.section == section) & (symbols.type == elf.STT_FUNC) & (symbols.value > 0)
    )
    spans = []
    for start, symbol in zip(
        symbols.value[embedded].tolist(), cubins.read_symbol_names(embedded), strict=True
    ):
        callee = _COMPILER_PREFIX.sub("", decode_symbol(symbol).removeprefix(f"${owner}$"))
        spans.append(HelperSpan(start, get_stable_name(callee, is_kernel=False).name))
    return sorted(spans)
