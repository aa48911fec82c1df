"""The combined edits of the requested changes."""

from copy import replace

import numpy as np

from cubinsize.arrays import Bools, Ints
from cubinsize.commands.whatif.actions import Tool
from cubinsize.commands.whatif.changes.base import COSTS
from cubinsize.commands.whatif.changes.registry import BuildChange
from cubinsize.commands.whatif.compression_settings import CompressionModel
from cubinsize.commands.whatif.payloads import PayloadIndex
from cubinsize.commands.whatif.result import WhatIf
from cubinsize.findings.runtime import RuntimeSize
from cubinsize.model.architecture import parse_architecture
from cubinsize.model.contents import HostPart
from cubinsize.model.file_tree import FileNode
from cubinsize.text import Sentence


class BuildEdits:
    """The input of the estimator. Images and rows are indexed as in the snapshot."""

    def __init__(self, row_count: int) -> None:
        self.removed_files: list[FileNode] = []
        self.removed_host_parts: set[HostPart] = set()
        self.dropped_images: set[int] = set()  # so GPUs must load other images
        self.emptied_images: set[int] = set()  # removed without an effect on any GPU
        self.stripped_images: set[int] = set()  # lose their debug data
        self.changes_code = False  # the compiler generates other code, of unknown size
        self.removed_runtimes: dict[int, RuntimeSize] = {}  # by file
        self.new_compression: dict[int, CompressionModel] = {}  # by the first image of a payload
        # The payloads that join each payload's stream, all given by their first image.
        self.concatenated_payloads: dict[int, list[int]] = {}
        self.removed_rows: Bools = np.zeros(row_count, np.bool_)  # with their host stubs
        self.trimmed_bytes: Ints = np.zeros(row_count, np.int64)  # approximate, per row


class ChangeScope:
    """The changes of `request`, their edits, and the payloads that they affect."""

    def __init__(self, payloads: PayloadIndex, request: BuildChange) -> None:
        self.payloads, self.request, self.snapshot = payloads, request, payloads.snapshot
        self.changes = [cls(payloads, value) for cls, value in request.get_requested().items()]
        self.edits = BuildEdits(len(self.snapshot.rows))
        for change in self.changes:
            change.add_edits(self.edits)

        self.removed_file_indices = {
            i for file in self.edits.removed_files for i in file.file_indices
        }
        # The attributes below exclude the removed files.
        self.entries = [e for e in payloads.entries if e.file not in self.removed_file_indices]
        images = self.snapshot.images
        self.dropped_images = {
            index
            for index in self.edits.dropped_images
            if images[index].file not in self.removed_file_indices
        }
        self.dropped_archs = sorted(
            {parse_architecture(str(images[i].arch)) for i in self.dropped_images}
        )
        self.retained_entries = [
            entry for entry in self.entries if not self.dropped_images.issuperset(entry.images)
        ]
        # Stripping the host already removes the runtime's symbols.
        self.removed_runtimes = {
            file: size._replace(symbol_bytes=0) if self.edits.removed_host_parts else size
            for file, size in self.edits.removed_runtimes.items()
            if file not in self.removed_file_indices
        }
        self.applicable_changes = [change for change in self.changes if change.is_applicable(self)]

    def add_cost_and_advice(self, result: WhatIf) -> WhatIf:
        """Return `result` with the cost and advice of the changes, given `result.gpus`."""
        changes = sorted(self.applicable_changes, key=lambda change: change.stage)
        if not changes:
            return result
        costs = {change: change.get_impact(self, result.gpus).cost for change in changes}
        highest_cost_change = max(changes, key=lambda change: COSTS.index(costs[change]))
        advice = {change: list(change.get_advice(self, result.gpus)) for change in changes}
        steps = [step for change in changes for step in advice[change]]
        actions = [
            action
            for step in steps
            for action in step.actions
            if action.tool != "torch" or self.payloads.uses_pytorch
        ]

        def list_descriptions(*tools: Tool) -> list[Sentence]:
            return [action.description for action in actions if action.tool in tools]

        source_edits = [Sentence(step.source_edit) for step in steps if step.source_edit]
        return replace(
            result,
            cost=costs[highest_cost_change],
            brief_price=Sentence(advice[highest_cost_change][0].short_tradeoff),
            actions=actions,
            flags=[*list_descriptions("nvcc", "shell"), *source_edits],
            cmake=list_descriptions("cmake"),
            torch_cuda_arch_list=list_descriptions("torch"),
            price=[Sentence(text) for step in steps for text in step.tradeoffs],
            kernels=list(dict.fromkeys(kernel for step in steps for kernel in step.kernels)),
        )
