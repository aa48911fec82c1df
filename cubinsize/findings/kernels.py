"""`template-explosion`, `spills` and `near-ceiling`."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np

from cubinsize.arrays import Bools, Ints, find_max_by_group, list_unique
from cubinsize.constants import CEILING_WARNING_RATIO, INSTRUCTION_CEILING
from cubinsize.findings.finding import (
    MAX_CASES,
    Detector,
    FindingCase,
    FindingData,
    FindingMessages,
    NoMetrics,
    build_finding_data,
    format_finding_size,
)
from cubinsize.model.definitions import format_location_suffix
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.keys import rank_groups
from cubinsize.text import CodeSpan, Name, Sentence, format_count, format_percentage, format_size

_MIN_INSTANTIATIONS = 64
_MIN_TEMPLATE_FRACTION = 0.02  # of the device code
_INSTRUCTION_BYTES = 16


class _ExplosionMetrics(TypedDict):
    all_bytes: int
    templates: int
    instantiations: int


class _TemplateMetrics(TypedDict):
    instantiations: int
    bytes: int


class _SpillMetrics(TypedDict):
    functions: int


class _SpillCaseMetrics(TypedDict):
    spills: int
    registers: int


class _CeilingMetrics(TypedDict):
    reachable_instructions: int


def _detect_template_explosion(
    snapshot: Snapshot,
) -> FindingData[_ExplosionMetrics, _TemplateMetrics] | None:
    catalog = snapshot.catalog
    key, total = catalog.template, int(snapshot.bytes.sum())
    counts = np.bincount(catalog.template_by_function[catalog.is_kernel], minlength=len(key.labels))
    large_templates = [
        (index, byte_count)
        for index, byte_count in rank_groups(key, snapshot.bytes)
        if counts[index] >= _MIN_INSTANTIATIONS and byte_count >= total * _MIN_TEMPLATE_FRACTION
    ]
    if not large_templates:
        return None
    indices = [index for index, _ in large_templates]
    cases = [
        FindingCase(
            key.labels[index], _TemplateMetrics(instantiations=int(counts[index]), bytes=byte_count)
        )
        for index, byte_count in large_templates[:MAX_CASES]
    ]
    metrics = _ExplosionMetrics(
        all_bytes=total, templates=len(indices), instantiations=int(counts[indices].sum())
    )
    rows = np.isin(key.by_row, indices)
    return build_finding_data(snapshot, rows, snapshot.bytes, metrics, cases)


def _format_template_explosion(
    data: FindingData[_ExplosionMetrics, _TemplateMetrics],
) -> FindingMessages:
    def format_case_size(case: FindingCase[_TemplateMetrics]) -> str:
        return (
            f": {case.figures['instantiations']:,} instantiations, "
            f"{format_size(case.figures['bytes'])}"
        )

    metrics = data.figures
    return FindingMessages(
        message=Sentence(
            t"{format_count(metrics['templates'], 'template')} with {metrics['instantiations']:,} "
            t"instantiations: "
            t"{format_percentage(data.bytes, metrics['all_bytes'])} of the device code"
        ),
        evidence=[
            Sentence(
                t"{Name(case.subject)}{format_location_suffix(case.definition)}"
                t"{format_case_size(case)}"
            )
            for case in data.cases
        ],
        fix=Sentence("make a template argument a run-time value, or remove unused values."),
        price=Sentence("a branch or a variable loop count at run time."),
        arguments=("explain", "--match", data.cases[0].subject),
    )


def _select_spilling_rows(snapshot: Snapshot) -> Bools:
    # -G spills by design, and has its own finding.
    debug_images = {
        index for index, image in enumerate(snapshot.images) if image.debug == "device-debug"
    }
    return (snapshot.rows.spills > 0) & ~snapshot.select_image_rows(debug_images)


def _detect_spills(snapshot: Snapshot) -> FindingData[_SpillMetrics, _SpillCaseMetrics] | None:
    catalog, rows = snapshot.catalog, snapshot.rows
    counts = rows.spills * _select_spilling_rows(snapshot)
    if not counts.any():
        return None
    cases = _build_instance_cases(
        snapshot,
        counts,
        lambda row: _SpillCaseMetrics(spills=int(counts[row]), registers=int(rows.registers[row])),
    )
    row_bytes = np.minimum(counts * _INSTRUCTION_BYTES, snapshot.bytes)
    function_count = len(list_unique(catalog.function.by_row[counts > 0]))
    return build_finding_data(
        snapshot, counts > 0, row_bytes, _SpillMetrics(functions=function_count), cases
    )


def _format_spills(data: FindingData[_SpillMetrics, _SpillCaseMetrics]) -> FindingMessages:
    function_count, max_spills = data.figures["functions"], data.cases[0].figures["spills"]
    subject = format_count(
        function_count, "kernel" if function_count == len(data.kernels) else "function"
    )
    return FindingMessages(
        message=Sentence(
            t"{subject} with register spills, up to {max_spills:,} spill instructions in one"
        ),
        evidence=_format_instance_cases(
            data.cases,
            lambda metrics: (
                f"{metrics['spills']:,} spill instructions at {metrics['registers']} registers"
            ),
        ),
        fix=Sentence(
            t"unroll less or keep fewer values live. Below 255 registers, relax "
            t"{CodeSpan('__launch_bounds__')} or remove {CodeSpan('-maxrregcount')}."
        ),
        price=Sentence("more registers lower the occupancy and the maximum block size."),
    )


def _detect_near_ceiling(snapshot: Snapshot) -> FindingData[NoMetrics, _CeilingMetrics] | None:
    counts = snapshot.rows.reachable_instructions
    is_near = snapshot.catalog.is_kernel_instance & (
        counts >= INSTRUCTION_CEILING * CEILING_WARNING_RATIO
    )
    if not is_near.any():
        return None
    cases = _build_instance_cases(
        snapshot,
        counts * is_near,
        lambda row: _CeilingMetrics(reachable_instructions=int(counts[row])),
    )
    return build_finding_data(snapshot, is_near, snapshot.bytes, NoMetrics(), cases)


def _format_near_ceiling(data: FindingData[NoMetrics, _CeilingMetrics]) -> FindingMessages:
    percentage = format_percentage(
        data.cases[0].figures["reachable_instructions"], INSTRUCTION_CEILING
    )
    return FindingMessages(
        message=Sentence(
            t"{format_count(len(data.kernels), 'kernel')} at up to "
            t"{percentage} of the {INSTRUCTION_CEILING:,}"
            t"-instruction ceiling: {format_finding_size(data)}"
        ),
        evidence=_format_instance_cases(
            data.cases, lambda metrics: f"{metrics['reachable_instructions']:,} instructions"
        ),
        fix=Sentence(
            t"add {CodeSpan('#pragma unroll 1')} to the unrolled loop, or "
            t"{CodeSpan('__noinline__')} to the inlined function."
        ),
        price=Sentence("the overhead of a loop or a call."),
    )


def _build_instance_cases[Metrics](
    snapshot: Snapshot, values: Ints, get_metrics: Callable[[int], Metrics]
) -> list[FindingCase[Metrics]]:
    """Return a case for the worst instance of each function with the largest `values`."""
    key = snapshot.catalog.function
    has_function = key.by_row != NONE
    largest = find_max_by_group(
        key.by_row[has_function], values[has_function], len(key.labels), empty=0
    )
    cases = []
    for function in np.argsort(-largest, kind="stable")[:MAX_CASES][: np.count_nonzero(largest)]:
        row = int((values * (key.by_row == function)).argmax())
        arch = snapshot.images[snapshot.rows.image[row]].arch
        cases.append(FindingCase(key.labels[function], get_metrics(row), arch))
    return cases


def _format_instance_cases[Metrics](
    cases: list[FindingCase[Metrics]], format_metrics: Callable[[Metrics], str]
) -> list[Sentence]:
    return [
        Sentence(
            t"{Name(case.subject)}{format_location_suffix(case.definition)} on {case.arch}: "
            t"{format_metrics(case.figures)}"
        )
        for case in cases
    ]


TEMPLATE_EXPLOSION = Detector(
    "template-explosion",
    _detect_template_explosion,
    _format_template_explosion,
    is_fully_recoverable=False,
    select_rows=lambda snapshot: snapshot.catalog.is_kernel_instance,
)
SPILLS = Detector(
    "spills",
    _detect_spills,
    _format_spills,
    "spills",
    AnalysisPass.RESOURCES,
    is_fully_recoverable=False,
    metric="spills",
    select_rows=_select_spilling_rows,
    requires="SASS from nvcc 12.9 or later",
)
NEAR_CEILING = Detector(
    "near-ceiling",
    _detect_near_ceiling,
    _format_near_ceiling,
    "instructions",
    is_fully_recoverable=False,
    metric="reachable_instructions",
)
