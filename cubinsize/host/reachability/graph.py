"""The reference graph of the host code's blocks, and reachability in it."""

from collections import defaultdict

import numpy as np

from cubinsize.arrays import Bools, Ints, compute_run_offsets, find_reachable, list_unique, to_ints
from cubinsize.host.reachability.blocks import CodeBlocks
from cubinsize.host.reachability.program import LoadedProgram
from cubinsize.host.reachability.references import References
from cubinsize.host.reachability.tables import CodePointers
from cubinsize.host.reachability.unwind import UnwindInfo


class _AdjacencyList:
    """Each node's neighbors, in compressed sparse row form."""

    def __init__(self, node_count: int, sources: Ints, targets: Ints) -> None:
        pairs = np.sort(sources * node_count + targets)
        sources, self._targets = np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], node_count)
        self._offsets = sources.searchsorted(np.arange(node_count + 1))

    def get_neighbors(self, node: int) -> list[int]:
        return list(self._targets[self._offsets[node] : self._offsets[node + 1]].tolist())

    def gather_neighbors(self, nodes: Ints) -> Ints:
        counts = self._offsets[nodes + 1] - self._offsets[nodes]
        return to_ints(
            self._targets[self._offsets[nodes].repeat(counts) + compute_run_offsets(counts)]
        )


class ReferenceGraph:
    """A graph whose nodes are the code blocks, followed by the jump tables.

    An apparent jump into the middle of a block is usually part of another instruction. Such an edge
    is tentative, and counts only once disassembly confirms it.
    """

    def __init__(
        self,
        program: LoadedProgram,
        blocks: CodeBlocks,
        references: References,
        code_pointers: CodePointers,
        unwind: UnwindInfo,
    ) -> None:
        self.blocks = blocks
        table, case = code_pointers.table, code_pointers.case
        tables = to_ints(list_unique(table))
        self.size = len(blocks) + len(tables)

        to_code = references.take(program.is_code(references.target))
        source, target = blocks.locate(to_code.site), blocks.locate(to_code.target)
        is_start = (blocks.start[target] == to_code.target) & blocks.is_function[target]
        is_certain = to_code.is_address | is_start
        to_table = references.take(np.isin(references.target, tables))
        is_valid_pad = program.is_code(unwind.thrower) & program.is_code(unwind.landing_pad)
        certain_source, certain_target = np.concatenate(
            [
                (source[is_certain], target[is_certain]),
                (blocks.locate(to_table.site), len(blocks) + tables.searchsorted(to_table.target)),
                (len(blocks) + tables.searchsorted(table), blocks.locate(case)),
                (
                    blocks.locate(unwind.thrower[is_valid_pad]),
                    blocks.locate(unwind.landing_pad[is_valid_pad]),
                ),
            ],
            axis=1,
        )
        self.successors = _AdjacencyList(self.size, certain_source, certain_target)
        self._predecessors = _AdjacencyList(self.size, certain_target, certain_source)
        is_tentative = ~is_certain & (source != target)
        self._tentative = _AdjacencyList(self.size, target[is_tentative], source[is_tentative])

    def find_predecessors(self, node: int) -> list[int]:
        certain = self._predecessors.get_neighbors(node)
        if node >= len(self.blocks):
            return certain
        tentative = {*self._tentative.get_neighbors(node), *self.blocks.find_neighbors(node)} - {
            node,
            *certain,
        }
        return certain + [block for block in tentative if self.blocks.can_reach(block, node)]


def find_reachable_targets(graph: ReferenceGraph, roots: Ints, targets: Ints) -> Bools:
    """Return a mask of the `targets` that are reachable from `roots`.

    Disassembly is slow, so certain edges are followed first. Tentative edges are searched
    backwards, and only from the targets that remain.
    """
    is_reached = np.zeros(graph.size, np.bool_)
    frontier = to_ints(list_unique(roots))
    while len(frontier):
        is_reached[frontier] = True
        neighbors = graph.successors.gather_neighbors(frontier)
        frontier = to_ints(list_unique(neighbors[~is_reached[neighbors]]))

    pending = list_unique(targets[~is_reached[targets]])
    visited = set(pending)
    successors: defaultdict[int, list[int]] = defaultdict(list)
    while pending:
        node = pending.pop()
        for predecessor in graph.find_predecessors(node):
            successors[predecessor].append(node)
            if predecessor not in visited and not is_reached[predecessor]:
                visited.add(predecessor)
                pending.append(predecessor)
    is_reached[
        list(find_reachable([source for source in successors if is_reached[source]], successors))
    ] = True
    return is_reached[targets]
