"""`relocatable` and `dynamic-parallelism`: the size of `-rdc` input, and which code needs it."""

from copy import replace
from typing import NotRequired, TypedDict

import numpy as np

from cubinsize.arrays import find_true_indices, list_unique
from cubinsize.findings.finding import (
    MAX_CASES,
    Detector,
    FindingCase,
    FindingData,
    FindingMessages,
    NoMetrics,
    build_finding_data,
    estimate_package_bytes,
    sum_uncompressed_and_stored,
)
from cubinsize.linkage.call_graph import (
    analyze_rdc_usage,
    find_callers,
    find_device_runtime_rows,
    find_link_inputs,
)
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.rows import Category
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.keys import rank_groups
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    format_count,
    format_names,
    format_percentage,
    format_size,
    get_text_if,
)

_DEVICE_LAUNCH_FUNCTIONS = (
    "cudaLaunchDevice",
    "cudaGetParameterBuffer",
    "__cudaCDP2LaunchDevice",
    "__cudaCDP2GetParameterBuffer",
)


class _RdcMetrics(TypedDict):
    all_kernels: NotRequired[int]  # absent if the input of the device link has no SASS
    file_bytes: int
    linked_images: int


class _ParentKernelMetrics(TypedDict):
    parameter_bytes: int
    registers: int
    code_bytes: int


def _detect_relocatable(snapshot: Snapshot) -> FindingData[_RdcMetrics] | None:
    if not (inputs := find_link_inputs(snapshot)):
        return None
    linked_count = sum(image.was_linked for image in snapshot.images)
    metrics = _RdcMetrics(file_bytes=snapshot.file_bytes, linked_images=linked_count)
    link_input_bytes = snapshot.bytes * snapshot.is_retained_link_input
    data: FindingData[_RdcMetrics] = FindingData(
        *sum_uncompressed_and_stored(snapshot, link_input_bytes),
        figures=metrics,
        package_bytes=estimate_package_bytes(snapshot, link_input_bytes),
    )
    is_input, source = snapshot.select_image_rows(inputs), snapshot.catalog.source
    if (usage := analyze_rdc_usage(snapshot, is_input)) is None:
        return data
    units = [unit for unit, _ in rank_groups(source, snapshot.bytes * is_input)]
    return replace(
        data,
        kernels=[snapshot.names[symbol] for symbol in usage.independent_kernels],
        sources=[source.labels[unit] for unit in units if unit in usage.independent_units],
        figures={"all_kernels": usage.kernel_count, **metrics},
        cases=[
            FindingCase(source.labels[unit], NoMetrics())
            for unit in units
            if unit in usage.rdc_units
        ],
    )


def _format_relocatable(data: FindingData[_RdcMetrics]) -> FindingMessages:
    unlinked = get_text_if(not data.figures["linked_images"], " and not yet linked")
    message = Sentence(t"built with {CodeSpan('-rdc')} or {CodeSpan('-dlto')}{unlinked}")
    if data.bytes:
        percentage = format_percentage(data.stored_bytes, data.figures["file_bytes"])
        description = "relocatable device code that is already linked"
        message = Sentence(
            t"{format_size(data.stored_bytes)} ({percentage} of the file) is {description}"
        )
    evidence = [
        Sentence(
            "The symbols of the linker's input are unknown: it has no SASS, or the snapshot is old."
        )
    ]
    if (count := data.figures.get("all_kernels")) is not None:
        kernels = f"{len(data.kernels):,} of {format_count(count, 'kernel')}"
        evidence = [Sentence(t"{kernels} make no call that needs {CodeSpan('-rdc')}.")]
        for qualifier, sources in (
            ("that do not need it", data.sources),
            ("that share a function or variable", [case.subject for case in data.cases]),
        ):
            prefix = f"Source files {qualifier} ({len(sources):,}): "
            evidence.append(Sentence(t"{prefix}{format_names(sources, 4) or 'none'}"))
    return FindingMessages(
        message=message,
        evidence=evidence,
        fix=Sentence(t"compile the source files that do not need {CodeSpan('-rdc')} without it."),
        price=Sentence("each kernel gets its own copy of its callees, so the size can also grow."),
        arguments=("whatif", "--no-rdc"),
    )


def _detect_dynamic_parallelism(
    snapshot: Snapshot,
) -> FindingData[NoMetrics, _ParentKernelMetrics] | None:
    symbols = snapshot.symbols
    launch_symbols = {
        symbol
        for symbol in list_unique(snapshot.calls[:, 2])
        if symbols[symbol].startswith(_DEVICE_LAUNCH_FUNCTIONS)
    }
    if not launch_symbols:
        return None
    catalog, rows = snapshot.catalog, snapshot.rows
    launchers = find_callers(snapshot, lambda _, symbol: symbol in launch_symbols)
    is_runtime = find_device_runtime_rows(snapshot)
    instances = find_true_indices(catalog.is_kernel_instance & ~is_runtime)
    nodes = zip(rows.image[instances].tolist(), rows.symbol[instances].tolist(), strict=True)
    is_parent = np.zeros(len(rows), np.bool_)
    is_parent[instances] = [node in launchers for node in nodes]
    if not is_parent.any():
        return None

    def build_case(function: int) -> FindingCase[_ParentKernelMetrics]:
        is_instance = is_parent & (catalog.function.by_row == function)
        metrics = _ParentKernelMetrics(
            parameter_bytes=int(rows.parameter_bytes[is_instance].max()),
            registers=int(rows.registers[is_instance].max()),
            code_bytes=int(rows.sizes[is_instance, Category.CODE].max()),
        )
        return FindingCase(catalog.function.labels[function], metrics)

    parents = rank_groups(catalog.function, snapshot.bytes * is_parent)[: 4 * MAX_CASES]
    data = build_finding_data(
        snapshot,
        is_parent,
        snapshot.bytes,
        NoMetrics(),
        [build_case(function) for function, _ in parents],
    )
    uncompressed, stored = sum_uncompressed_and_stored(
        snapshot, snapshot.bytes * (is_parent | is_runtime)
    )
    return replace(data, bytes=uncompressed, stored_bytes=stored)


def _format_dynamic_parallelism(
    data: FindingData[NoMetrics, _ParentKernelMetrics],
) -> FindingMessages:
    subject = format_count(len(data.kernels), "kernel launches", "kernels launch")
    return FindingMessages(
        message=Sentence(t"{subject} kernels: {format_names(data.kernels, 2)}"),
        evidence=[
            Sentence(
                t"{Name(case.subject)}: {format_size(case.figures['code_bytes'])} of code, "
                t"{case.figures['parameter_bytes']:,} bytes of parameters, "
                t"{case.figures['registers']} registers"
            )
            for case in data.cases
        ],
        fix=Sentence("launch the child kernels from the host."),
        price=Sentence("a round trip to the host per launch."),
    )


RELOCATABLE = Detector("relocatable", _detect_relocatable, _format_relocatable, get_saving=None)
DYNAMIC_PARALLELISM = Detector(
    "dynamic-parallelism",
    _detect_dynamic_parallelism,
    _format_dynamic_parallelism,
    "registers",
    AnalysisPass.RESOURCES,
    is_fully_recoverable=False,
)
