"""`--no-rdc`: compile the translation units that do not need `-rdc` without it.

Each kernel then gets its own copy of its callees and math functions, so no size is predicted.
"""

from collections.abc import Iterator

from cubinsize.commands.whatif.actions import make_flag_actions, make_variable_action
from cubinsize.commands.whatif.changes.base import (
    Advice,
    ChangeImpact,
    Note,
    NoteKind,
    WhatIfChange,
)
from cubinsize.text import CodeSpan, format_count, get_items_if
lazy from cubinsize.commands.whatif.estimator.prediction import EstimatorOutput
lazy from cubinsize.commands.whatif.result import GpuTradeoff
lazy from cubinsize.commands.whatif.scope import BuildEdits, ChangeScope
lazy from cubinsize.linkage.call_graph import analyze_rdc_usage, find_link_inputs
lazy from cubinsize.model.rows import NONE


class DisableRdc(WhatIfChange[bool]):
    option_help = "without -rdc, for the source files that do not need it"
    effort = 2

    def add_edits(self, edits: BuildEdits) -> None:
        inputs = find_link_inputs(self.snapshot)
        self._usage = analyze_rdc_usage(self.snapshot, self.snapshot.select_image_rows(inputs))
        self._units = sorted(self._usage.independent_units if self._usage else ())
        self._has_link_inputs = bool(inputs)
        edits.changes_code |= bool(self._units)

    def is_applicable(self, scope: ChangeScope) -> bool:
        return bool(self._units)

    def get_impact(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> ChangeImpact:
        return ChangeImpact("risk")

    def get_advice(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> Iterator[Advice]:
        is_partial = bool(self._usage and self._usage.rdc_units)
        # Since CUDA 13, a kernel template cannot otherwise be launched from another unit.
        is_cuda_13 = self.payloads.main_toolkit >= (13,)
        actions = make_flag_actions(
            remove=["-rdc=true"],
            add=get_items_if(is_cuda_13, "-static-global-template-stub=false"),
            sources=list(map(self._get_source_label, self._units if is_partial else ())),
        )
        if not is_partial:
            actions.append(
                make_variable_action("cmake", "CMAKE_CUDA_SEPARABLE_COMPILATION", "ON", "OFF")
            )
        yield Advice(
            actions,
            ["Code outside this build can no longer device-link with these source files."],
            f"recompiles {format_count(len(self._units), 'source file')}",
        )

    def get_notes(self, scope: ChangeScope, sizes: EstimatorOutput) -> Iterator[Note]:
        flag = CodeSpan("-rdc")
        if self._units:
            yield (
                NoteKind.UNPREDICTABLE,
                t"Without {flag} each kernel includes its callees, so the size can grow.",
            )
        elif self._usage:
            yield NoteKind.NO_EFFECT, t"Every source file needs {flag}."
        elif self._has_link_inputs:
            yield NoteKind.NO_EFFECT, "The input of the device link has no SASS to analyze."
        else:
            yield NoteKind.NO_EFFECT, t"No code was compiled with {flag}."

    def _get_source_label(self, unit: int) -> str:
        """Return the name of `unit`. An unnamed one is labeled by one of its kernels."""
        snapshot, catalog = self.snapshot, self.snapshot.catalog
        if catalog.translation_units[unit].is_named:
            return catalog.source.labels[unit]
        is_kernel = (catalog.source.by_row == unit) & snapshot.rows.is_kernel
        return f"the source of {snapshot.names[snapshot.rows.symbol[is_kernel].max(initial=NONE)]}"
