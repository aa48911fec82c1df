"""`--strip-debug`: build without `-lineinfo` and `-G`."""

from collections.abc import Iterator

from cubinsize.commands.whatif.actions import make_flag_actions
from cubinsize.commands.whatif.changes.base import Advice, Note, NoteKind, WhatIfChange
from cubinsize.commands.whatif.changes.compression import COMPRESS_ALL
from cubinsize.text import CodeSpan, get_items_if
lazy from cubinsize.commands.whatif.estimator.prediction import EstimatorOutput
lazy from cubinsize.commands.whatif.result import GpuTradeoff
lazy from cubinsize.commands.whatif.scope import BuildEdits, ChangeScope
lazy from cubinsize.model.rows import Category


class StripDebug(WhatIfChange[bool]):
    option_help = "without -lineinfo and -G"
    effort = 1
    rewrites_images = True
    no_effect_note = "There is no line info or debug data to remove."

    def add_edits(self, edits: BuildEdits) -> None:
        images, sizes = self.snapshot.images, self.snapshot.rows.sizes
        with_debug_data = {index for index, image in enumerate(images) if image.debug != "none"}
        stripped = with_debug_data - self.payloads.embedded_images
        edits.stripped_images |= stripped
        edits.changes_code |= any(
            images[index].is_debug() for index in stripped - edits.dropped_images
        )
        # All bytes of a linker input are in one category; assume that half are debug data.
        edits.trimmed_bytes += sizes[:, Category.DEBUG] + sizes[:, Category.RELOCATABLE] // 2

    def is_applicable(self, scope: ChangeScope) -> bool:
        return bool(self._get_debug_kinds(scope))

    def get_advice(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> Iterator[Advice]:
        kinds = self._get_debug_kinds(scope)
        if "device-debug" in kinds:
            # nvcc compresses a -G cubin by default, so without this flag the file would grow.
            add = get_items_if(not scope.request.compress, COMPRESS_ALL)
            yield Advice(
                make_flag_actions(remove=["-G"], add=add),
                ["cuda-gdb can no longer step through kernels."],
                "no stepping in cuda-gdb",
            )
        if "line-info" in kinds:
            yield Advice(
                make_flag_actions(remove=["-lineinfo"]),
                ["Profilers and compute-sanitizer show no source lines."],
                "no source lines in profiles",
            )

    def get_notes(self, scope: ChangeScope, sizes: EstimatorOutput) -> Iterator[Note]:
        if "device-debug" in self._get_debug_kinds(scope):
            yield (
                NoteKind.UNPREDICTABLE,
                t"Without {CodeSpan('-G')} the code is optimized, so it can shrink or grow.",
            )

    def _get_debug_kinds(self, scope: ChangeScope) -> set[str]:
        readable = {
            index for entry in scope.entries if not entry.is_opaque for index in entry.images
        }
        stripped = (scope.edits.stripped_images & readable) - scope.dropped_images
        return {self.snapshot.images[index].debug for index in stripped}
