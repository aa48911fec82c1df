"""Measure all cubins of one arena."""

from collections.abc import Sequence
from copy import replace
from typing import Any

import numpy as np

from cubinsize.arrays import find_true_indices, to_ints
from cubinsize.cubin.bodies import classify_bodies
from cubinsize.cubin.build import read_toolchains
from cubinsize.cubin.calls import find_unlinked_calls, follow_calls, read_call_graph
from cubinsize.cubin.fingerprint import compute_fingerprints
from cubinsize.cubin.instructions import count_instructions
from cubinsize.cubin.mix import measure_mix
from cubinsize.cubin.ownership import compute_category_sizes, find_owners
from cubinsize.cubin.references import is_used_by_device
from cubinsize.cubin.relocations import read_relocations
from cubinsize.cubin.resources import measure_resources
from cubinsize.cubin.tables import Cubins
from cubinsize.images.arena import Arena, ImageSpan
from cubinsize.model.metrics import METRICS, AnalysisPass
from cubinsize.model.rows import (
    NONE,
    UNKNOWN,
    ImageMeasurements,
    Reachability,
    Rows,
    SymbolInterner,
)


def measure_cubins(
    arena: Arena, spans: Sequence[ImageSpan], symbols: SymbolInterner, passes: AnalysisPass
) -> ImageMeasurements:
    cubins = Cubins(arena, spans)
    sections, functions = cubins.sections, cubins.functions
    owners = find_owners(cubins)
    toolchains = read_toolchains(cubins, owners)
    relocations = read_relocations(
        cubins, find_true_indices(owners.section != NONE), owners.section
    )
    graph = read_call_graph(cubins)
    sizes = compute_category_sizes(cubins, owners)

    start, size = sections.start[functions.section], sections.size[functions.section]
    sm = toolchains.sm[functions.cubin]
    instructions = count_instructions(arena, sm, start, size)
    reachable, calls_indirectly = follow_calls(graph, functions.is_kernel, instructions)
    image = cubins.image[functions.cubin]
    symbol = to_ints([symbols[name] for name in cubins.read_symbol_names(functions.symbol)])
    rows = Rows.create(
        image,
        sizes[: len(functions)],
        symbol=symbol,
        is_kernel=functions.is_kernel,
        is_internal=cubins.symbols.is_local[functions.symbol],
        calls_indirectly=calls_indirectly,
        instructions=instructions,
        reachable_instructions=reachable,
        body=classify_bodies(cubins, sm, instructions, graph),
        launch=np.where(functions.is_kernel, UNKNOWN, NONE),
        fingerprint=compute_fingerprints(cubins, owners, relocations),
        **find_unlinked_calls(cubins, graph),
    ).mark_unknown(name for name, metric in METRICS.items() if metric.needs)
    columns: dict[str, Any] = {}
    if AnalysisPass.RESOURCES in passes:
        columns |= measure_resources(cubins, owners, toolchains, relocations, graph, passes)
    if AnalysisPass.REACHABILITY in passes:  # the host code determines the others
        is_used = functions.is_kernel & is_used_by_device(cubins, owners)
        columns["launch"] = np.where(is_used, Reachability.REACHABLE, rows.launch)
    if AnalysisPass.MIX in passes:
        columns |= measure_mix(cubins, graph, sm, instructions)
    rows = replace(rows, **columns)
    unattributed_rows = Rows.create(cubins.image, sizes[len(functions) :])

    callee_symbols, callee_indices = np.unique(graph.callee_symbol, return_inverse=True)
    callees = to_ints([symbols[name] for name in cubins.read_symbol_names(callee_symbols)])[
        callee_indices
    ]
    calls = np.column_stack([image[graph.caller], symbol[graph.caller], callees])
    return ImageMeasurements(Rows.concatenate([rows, unattributed_rows]), toolchains.builds, calls)
