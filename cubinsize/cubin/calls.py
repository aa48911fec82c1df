"""The call graph, and the instructions that each kernel reaches through it.

`.nv.callgraph` holds lists of i32 pairs, each opened by a marker (0, -N). List 1 holds (caller,
callee) symbols, and list 3 the functions that make indirect calls.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from cubinsize.arrays import Bools, Ints, find_reachable, find_true_indices, look_up_flag, to_ints
from cubinsize.cubin.tables import SHT_CALL_GRAPH, Cubins
from cubinsize.model.rows import NONE, SYSTEM_CALLS, UNKNOWN
from cubinsize.names.stable import decode_symbol

_PAIR = np.dtype([("first", "<i4"), ("second", "<i4")])
_DIRECT = -1
_INDIRECT = -3


@dataclass(frozen=True)
class CallGraph:
    caller: Ints  # a function index per call
    callee_symbol: Ints
    callee: Ints  # a function index, or NONE if it is defined elsewhere
    calls_indirectly: Bools  # per function

    def find_non_leaf_functions(self) -> Bools:
        is_caller = self.calls_indirectly.copy()
        is_caller[self.caller] = True
        return is_caller

    def find_transitive_callers(self, is_target: Bools) -> Bools:
        """Return a mask of the functions that are targets, or reach one by direct calls."""
        callers = defaultdict(list)
        if is_target.any():
            for caller, callee in zip(self.caller.tolist(), self.callee.tolist(), strict=True):
                callers[callee].append(caller)
        reaches = np.zeros_like(is_target)
        reaches[list(find_reachable(find_true_indices(is_target).tolist(), callers))] = True
        return reaches


def find_unlinked_calls(cubins: Cubins, graph: CallGraph) -> dict[str, Ints]:
    """Return the `Rows` columns that flag metrics which exclude callees until the device link."""
    calls = find_true_indices(~cubins.is_final[cubins.functions.cubin[graph.caller]])
    symbols, symbol_indices = np.unique(graph.callee_symbol[calls], return_inverse=True)
    is_linked_in = [
        not decode_symbol(name).startswith(SYSTEM_CALLS)
        for name in cubins.read_symbol_names(symbols)
    ]
    calls = calls[look_up_flag(is_linked_in, symbol_indices)]
    awaits_callees = graph.calls_indirectly & ~cubins.is_final[cubins.functions.cubin]
    awaits_callees[graph.caller[calls]] = True
    calls_external = np.zeros_like(awaits_callees)
    calls_external[graph.caller[calls[graph.callee[calls] == NONE]]] = True
    return {
        "awaits_callees": to_ints(awaits_callees),
        "calls_outside": to_ints(graph.find_transitive_callers(calls_external)),
    }


def read_call_graph(cubins: Cubins) -> CallGraph:
    sections = cubins.sections.find_by_type(SHT_CALL_GRAPH)
    pairs, counts = cubins.read_records(sections, _PAIR)
    section = sections.repeat(counts)
    first = to_ints(pairs["first"])
    second = to_ints(pairs["second"])
    is_marker = (first == 0) & (second < 0)
    list_id = second[np.maximum.accumulate(np.arange(len(pairs)) * is_marker)] * ~is_marker
    # A callee that is compiled into its kernel has a symbol but no section, and so no row.
    function_by_symbol = cubins.map_symbols_to_functions()

    direct = find_true_indices(list_id == _DIRECT)
    caller = function_by_symbol[cubins.resolve_symbols(section[direct], first[direct])]
    direct, caller = direct[caller != NONE], caller[caller != NONE]
    callee_symbol = cubins.resolve_symbols(section[direct], second[direct])

    indirect = find_true_indices(list_id == _INDIRECT)
    indirect_caller = function_by_symbol[cubins.resolve_symbols(section[indirect], first[indirect])]
    calls_indirectly = np.zeros(len(cubins.functions), np.bool_)
    calls_indirectly[indirect_caller[indirect_caller != NONE]] = True
    return CallGraph(caller, callee_symbol, function_by_symbol[callee_symbol], calls_indirectly)


def follow_calls(graph: CallGraph, is_kernel: Bools, instructions: Ints) -> tuple[Ints, Bools]:
    """Return each kernel's instructions including direct callees, and whether it calls indirectly.

    Indirect calls are not followed: through them an ordinary NCCL kernel would count 6 million.
    """
    callees: defaultdict[int, set[int]] = defaultdict(set)
    is_local = graph.callee != NONE
    edges = zip(graph.caller[is_local].tolist(), graph.callee[is_local].tolist(), strict=True)
    for caller, callee in edges:
        callees[caller].add(callee)

    @cache  # the instantiations of a template mostly call the same functions
    def measure_callees(direct_callees: frozenset[int]) -> tuple[int, bool]:
        functions = to_ints(list(find_reachable(direct_callees, callees)))
        functions = functions[~is_kernel[functions]]  # a kernel is launched, not called
        return int(instructions[functions].sum()), bool(graph.calls_indirectly[functions].any())

    reachable = np.where(is_kernel, instructions, NONE)
    calls_indirectly = graph.calls_indirectly.copy()
    for caller, direct_callees in callees.items():
        if is_kernel[caller] and instructions[caller] != UNKNOWN:
            callee_instructions, has_indirect = measure_callees(frozenset(direct_callees))
            reachable[caller] += callee_instructions
            calls_indirectly[caller] |= has_indirect
    return reachable, calls_indirectly
