"""The `report` command: the size breakdown and the findings of a build."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Unpack

from cubinsize.arrays import Bools
from cubinsize.commands.gpus import Gpus, gpus
from cubinsize.findings.finding import Finding, UncheckedFinding
from cubinsize.findings.registry import (
    detect_findings,
    get_required_passes,
    list_unchecked_findings,
)
from cubinsize.measuring.measure import Inputs, MeasureOptions, measure
from cubinsize.model.metrics import METRICS, ROW_METRICS, AnalysisPass, SortKey
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.composition import Component, compute_composition
from cubinsize.query.group import Grouping, GroupTable, Row, validate_sort_options
from cubinsize.query.keys import compute_operation_key, parse_group_keys
from cubinsize.query.parts import Part, compute_parts
from cubinsize.query.reachability import UnanalyzedKernels, find_unanalyzed_kernels
from cubinsize.query.select import Patterns, require_selection, select_rows
from cubinsize.query.template_sizes import TemplateSize, compute_template_sizes
from cubinsize.query.totals import (
    LargestKernelInstance,
    Totals,
    compute_totals,
    find_largest_kernel,
)

# The mix is measured only for sorting, so it is omitted to make a snapshot match its binary.
_DEFAULT_METRICS = [
    name for name, metric in ROW_METRICS.items() if metric.needs is not AnalysisPass.MIX
]


@dataclass(frozen=True, eq=False)
class Report:
    """The result of `report`. Properties are lazy, so a renderer pays only for what it shows.

    `totals`, `parts`, `gpus` and the findings describe the entire input, regardless of filters.
    """

    view: ClassVar = "report"

    snapshot: Snapshot
    by: tuple[str, ...]  # empty for the overview
    sort: str
    top: int | None
    selection: Bools = field(repr=False)
    is_filtered: bool
    findings_in_full: bool
    is_sorted: bool = False  # `sort` was requested; otherwise the overview ranks by shipped size
    workers: int | None = field(default=None, repr=False)  # a renderer may use as many

    def build_table(
        self,
        by: Sequence[str],
        default_top: int | None = None,
        metrics: Collection[str] = _DEFAULT_METRICS,
    ) -> GroupTable:
        top = default_top if self.top is None else self.top
        return Grouping(self.snapshot, by, self.selection).build_table(
            self.sort, top, {*metrics, self.sort}
        )

    @cached_property
    def main_table(self) -> GroupTable:
        return self.build_table(self.by or ("kernel",))

    @cached_property
    def rows(self) -> list[Row]:
        """The groups. Grouped by kernel, each also has its template, source and arguments."""
        rows = self.main_table.rows
        if "kernel" in self.main_table.by:
            grouping = Grouping(self.snapshot, self.main_table.by, self.selection)
            grouping.add_kernel_details(rows, self.sort)
        return rows

    @property
    def selected(self) -> Row | None:
        """The sum of the rows that pass the filters, or None without filters."""
        return self.main_table.total if self.is_filtered else None

    @cached_property
    def totals(self) -> Totals:
        return compute_totals(self.snapshot)

    @cached_property
    def largest(self) -> LargestKernelInstance | None:
        return find_largest_kernel(self.snapshot, self.selection)

    @cached_property
    def composition(self) -> list[Component]:
        return compute_composition(self.snapshot, self.selection)

    @cached_property
    def templates(self) -> list[TemplateSize]:
        return compute_template_sizes(self.snapshot, self.selection)

    @cached_property
    def parts(self) -> list[Part] | None:
        return compute_parts(self.snapshot)

    @cached_property
    def gpus(self) -> Gpus:
        return gpus(self.snapshot)

    @cached_property
    def findings(self) -> list[Finding]:
        return detect_findings(self.snapshot)

    @cached_property
    def unchecked_findings(self) -> list[UncheckedFinding]:
        return list_unchecked_findings(self.snapshot)

    @cached_property
    def unjudged(self) -> list[UnanalyzedKernels]:
        """The kernels that the `unreachable` finding could not analyze."""
        return find_unanalyzed_kernels(self.snapshot)


def report(
    snapshot: Inputs,
    *,
    by: str | Sequence[str] = (),
    match: Patterns = (),
    arch: Patterns = (),
    sort: SortKey | None = None,
    top: int | None = None,
    findings_in_full: bool = False,
    with_stack: bool = True,
    **options: Unpack[MeasureOptions],
) -> Report:
    """Group a measurement by the keys in `by`. Without any, `rows` has one row per kernel.

    With `with_stack=False` it is slightly faster, and `stack_bytes` may be unknown.
    """
    keys = parse_group_keys(by)
    is_sorted = sort is not None
    sort = sort or "bytes"
    validate_sort_options(sort, top)
    passes = (
        AnalysisPass.RESOURCES
        | AnalysisPass.collect_required([METRICS[sort]])
        | get_required_passes()
    )
    if with_stack:
        passes |= AnalysisPass.STACK
    if not findings_in_full:  # host code analysis adds about 50% to the run time
        passes &= ~AnalysisPass.REACHABILITY
    snapshot = measure(snapshot, passes=passes, **options)
    if match or arch:
        require_selection([snapshot], match, arch)
    selection = select_rows(snapshot, match, arch)
    if "operation" in keys:
        compute_operation_key(snapshot.catalog, options.get("workers"))
    return Report(
        snapshot,
        keys,
        sort,
        top,
        selection,
        bool(match or arch),
        findings_in_full,
        is_sorted,
        options.get("workers"),
    )
