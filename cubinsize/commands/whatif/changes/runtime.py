"""`--shared-cudart`: link the CUDA runtime dynamically."""

from collections.abc import Iterator

from cubinsize.commands.whatif.actions import make_flag_actions, make_variable_action
from cubinsize.commands.whatif.changes.base import Advice, ChangeImpact, WhatIfChange
lazy from cubinsize.commands.whatif.result import GpuTradeoff
lazy from cubinsize.commands.whatif.scope import BuildEdits, ChangeScope
lazy from cubinsize.findings.runtime import estimate_runtime_sizes


class UseSharedRuntime(WhatIfChange[bool]):
    option_help = "with the CUDA runtime as a shared library"
    effort = 2
    estimates_host_bytes = True
    no_effect_note = "No file links the CUDA runtime statically."

    def add_edits(self, edits: BuildEdits) -> None:
        edits.removed_runtimes = estimate_runtime_sizes(self.snapshot)

    def is_applicable(self, scope: ChangeScope) -> bool:
        return bool(scope.edits.removed_runtimes)

    def get_impact(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> ChangeImpact:
        return ChangeImpact("risk")

    def get_advice(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> Iterator[Advice]:
        # A PyTorch extension already links the shared runtime.
        actions = make_flag_actions(
            remove_if_present=["--cudart=static"], add=["--cudart=shared"], tools=["nvcc"]
        )
        actions.append(make_variable_action("cmake", "CMAKE_CUDA_RUNTIME_LIBRARY", "", "Shared"))
        yield Advice(
            actions,
            ["Loading fails unless libcudart.so of the same major release is installed."],
            "needs libcudart.so at run time",
        )
