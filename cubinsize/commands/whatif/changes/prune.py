"""`--prune`: remove the device runtime's code for the architectures that the build lacks."""

from collections.abc import Iterator

from cubinsize.commands.whatif.actions import make_flag_actions
from cubinsize.commands.whatif.changes.base import Advice, ChangeImpact, WhatIfChange
lazy from cubinsize.commands.whatif.result import GpuTradeoff
lazy from cubinsize.commands.whatif.scope import BuildEdits, ChangeScope
lazy from cubinsize.model.architecture import parse_architecture

_FIRST_RELEASE = (13, 5)


class PruneDeviceRuntime(WhatIfChange[bool]):
    option_help = "with nvcc --prune, which removes unused targets of the device runtime"
    effort = 2
    no_effect_note = "--prune needs nvcc 13.5 and a build that links the device runtime."

    def add_edits(self, edits: BuildEdits) -> None:
        """Requires `edits.dropped_images`, which the registry's order guarantees."""
        payloads, images = self.payloads, self.snapshot.images
        targets = {
            parse_architecture(str(images[index].arch))
            for entry in payloads.compiled_entries
            for index in entry.images
            if index not in edits.dropped_images and images[index].was_linked
        }
        self._has_ptx = any(arch.is_ptx for arch in targets)
        self._images = {
            index
            for index in payloads.embedded_images
            if images[index].was_linked and payloads.main_toolkit >= _FIRST_RELEASE
            if parse_architecture(str(images[index].arch)) not in targets
        }
        edits.emptied_images |= self._images

    def is_applicable(self, scope: ChangeScope) -> bool:
        return bool(self._images)

    def get_impact(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> ChangeImpact:
        return ChangeImpact("risk" if self._has_ptx else "nothing")

    def get_advice(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> Iterator[Advice]:
        # CMake and PyTorch link with the host compiler, which has no such option.
        actions = make_flag_actions(add=["--prune"], tools=["nvcc"])
        if self._has_ptx:
            tradeoff = "A GPU that needs PTX JIT has no device runtime to link with."
            yield Advice(actions, [tradeoff], "no device runtime for PTX JIT")
        else:
            yield Advice(actions, ["The link step needs nvprune."], "links with nvprune")
