"""`--drop`, `--drop-unreachable` and `--drop-duplicates`: remove kernels from the source."""

from abc import abstractmethod
from collections.abc import Iterator

lazy import numpy as np

from cubinsize.commands.whatif.changes.base import (
    Advice,
    BuildStage,
    ChangeImpact,
    Note,
    NoteKind,
    WhatIfChange,
)
from cubinsize.errors import UsageError
from cubinsize.model.metrics import AnalysisPass
from cubinsize.text import CodeSpan, Text, format_count, format_list, format_names
lazy from cubinsize.arrays import Bools, factorize_columns, list_unique
lazy from cubinsize.commands.whatif.estimator.prediction import EstimatorOutput
lazy from cubinsize.commands.whatif.payloads import PayloadIndex
lazy from cubinsize.commands.whatif.result import GpuTradeoff
lazy from cubinsize.commands.whatif.scope import BuildEdits, ChangeScope
lazy from cubinsize.findings.duplicates import find_duplicate_instances
lazy from cubinsize.findings.finding import rank_kernels
lazy from cubinsize.findings.unreachable import find_removable_rows
lazy from cubinsize.query.reachability import find_unanalyzed_kernels, find_unreachable_rows
lazy from cubinsize.query.select import (
    Patterns,
    require_selection,
    select_rows_by_name,
    to_pattern_list,
)


class _KernelRemoval[Value](WhatIfChange[Value]):
    stage = BuildStage.SOURCES
    estimates_host_bytes = True
    removes_link_inputs = True  # the functions also leave the device linker's input

    @abstractmethod
    def select_rows(self) -> Bools: ...

    def add_edits(self, edits: BuildEdits) -> None:
        snapshot, rows = self.snapshot, self.select_rows()
        self._rows = rows
        self.functions = list_unique(snapshot.catalog.function.by_row[rows])
        edits.removed_rows |= rows
        if self.functions and self.removes_link_inputs:
            symbols, _ = factorize_columns(snapshot.file_by_row, snapshot.rows.symbol)
            edits.removed_rows |= np.isin(symbols, symbols[rows]) & snapshot.is_retained_link_input

    def is_applicable(self, scope: ChangeScope) -> bool:
        return bool(self.functions)

    def get_impact(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> ChangeImpact:
        return ChangeImpact("risk")

    def make_advice(self, source_edit: Text, tradeoff: Text, short_tradeoff: Text) -> Advice:
        kernels = rank_kernels(self.snapshot, self._rows)
        return Advice((), [tradeoff], short_tradeoff, source_edit, kernels)


class DropMatchingKernels(_KernelRemoval[tuple[str, ...]]):
    option_help = "without the kernels whose name contains this; * is a wildcard; may be repeated"
    metavar = "PATTERN"
    rewrites_images = True

    @classmethod
    def parse_value(cls, value: Patterns) -> tuple[str, ...]:
        if "" in (patterns := tuple(to_pattern_list(value))):
            raise UsageError("an empty pattern would drop every kernel; write '*' if that is meant")
        return patterns

    @classmethod
    def get_candidates(cls, payloads: PayloadIndex) -> list[tuple[str, ...]]:
        return []

    def validate_value(self) -> None:
        for pattern in self.value:
            require_selection([self.snapshot], pattern, ())

    def select_rows(self) -> Bools:
        return select_rows_by_name(self.snapshot, self.value)

    def get_impact(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> ChangeImpact:
        return ChangeImpact("kernels")

    def get_advice(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> Iterator[Advice]:
        catalog = self.snapshot.catalog
        kernel_count = int(catalog.is_kernel[self.functions].sum())
        counts = {"kernel": kernel_count, "device function": len(self.functions) - kernel_count}
        summary = format_list(
            [format_count(count, noun) for noun, count in counts.items() if count]
        )
        templates = {
            catalog.template.labels[index] for index in catalog.template_by_function[self.functions]
        }
        yield self.make_advice(
            "delete the matching code from the source",
            t"The build loses {summary}: {format_names(sorted(templates))}.",
            "loses kernels",
        )


class DropUnreachableKernels(_KernelRemoval[bool]):
    option_help = "without the kernels that nothing can launch"
    effort = 4
    needs = AnalysisPass.REACHABILITY
    no_effect_note = "No kernel of this project is known to be unreachable."

    def select_rows(self) -> Bools:
        is_prebuilt = self.snapshot.select_image_rows(self.payloads.prebuilt_images)
        return find_removable_rows(self.snapshot) & ~is_prebuilt

    def get_advice(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> Iterator[Advice]:
        kernels = format_count(len(self.functions), "kernel")
        yield self.make_advice(
            t"stop instantiating {kernels}, with {CodeSpan('if constexpr')} or a shorter list",
            "A build with other options, or code that loads kernels by name, can still need them.",
            f"deletes {kernels} from the source",
        )

    def get_notes(self, scope: ChangeScope, sizes: EstimatorOutput) -> Iterator[Note]:
        if groups := find_unanalyzed_kernels(self.snapshot):
            kernels = format_count(sum(group.kernels for group in groups), "kernel")
            yield NoteKind.REMARK, f"The host code of {kernels} could not be analyzed."
        is_excluded = find_unreachable_rows(self.snapshot) & ~self._rows
        if count := len(list_unique(self.snapshot.catalog.function.by_row[is_excluded])):
            kernels = format_count(count, "unreachable kernel")
            yield NoteKind.REMARK, f"Not counted: {kernels} of CUB, Thrust or precompiled code."


class DropDuplicateKernels(_KernelRemoval[bool]):
    option_help = "with each kernel compiled in only one source file"
    effort = 5
    removes_link_inputs = False
    no_effect_note = "No kernel of this project is compiled more than once."

    def select_rows(self) -> Bools:
        snapshot = self.snapshot
        is_prebuilt = snapshot.select_image_rows(self.payloads.prebuilt_images)
        return find_duplicate_instances(snapshot)[1] & ~is_prebuilt

    def get_advice(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> Iterator[Advice]:
        kernels = format_count(len(self.functions), "kernel")
        yield self.make_advice(
            t"launch {kernels} from one source file each, behind an {CodeSpan('extern template')}",
            "A kernel that uses a static device variable then sees only one source file's copy.",
            f"moves {kernels} to one source file",
        )
