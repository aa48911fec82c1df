"""`device-debug` and `line-info`."""

from typing import TypedDict

from cubinsize.arrays import Ints
from cubinsize.findings.finding import (
    Detector,
    FindingData,
    FindingMessages,
    build_finding_data,
    format_finding_size,
    get_uncompressed_saving,
)
from cubinsize.model.rows import Category, DebugLevel
from cubinsize.model.snapshot import Snapshot
from cubinsize.text import CodeSpan, Sentence, format_count, format_names, format_percentage


class _DebugMetrics(TypedDict):
    all_sources: int
    all_bytes: int


def _detect_device_debug(snapshot: Snapshot) -> FindingData[_DebugMetrics] | None:
    return _detect_debug_images(snapshot, "device-debug", snapshot.bytes)


def _detect_line_info(snapshot: Snapshot) -> FindingData[_DebugMetrics] | None:
    return _detect_debug_images(snapshot, "line-info", snapshot.rows.sizes[:, Category.DEBUG])


def _detect_debug_images(
    snapshot: Snapshot, debug_kind: DebugLevel, row_bytes: Ints
) -> FindingData[_DebugMetrics] | None:
    images = {
        index
        for index, image in enumerate(snapshot.images)
        if image.debug == debug_kind and not image.is_retained_link_input
    }
    rows = snapshot.select_image_rows(images & snapshot.images_with_functions)
    if not rows.any():
        return None
    source_count, total_bytes = (
        len(snapshot.catalog.source.labels),
        int(snapshot.bytes.sum()),
    )
    return build_finding_data(
        snapshot,
        rows,
        row_bytes,
        _DebugMetrics(all_sources=source_count, all_bytes=total_bytes),
        [],
    )


def _format_device_debug(data: FindingData[_DebugMetrics]) -> FindingMessages:
    effect = f", so not optimized: {format_finding_size(data)} of code and debug data"
    return FindingMessages(
        message=Sentence(
            t"{format_count(len(data.kernels), 'kernel')} built with {CodeSpan('-G')}{effect}"
        ),
        evidence=[_format_sources(data)],
        fix=Sentence(t"remove {CodeSpan('-G')}; a profiler needs only {CodeSpan('-lineinfo')}."),
        price=Sentence("cuda-gdb cannot step through these kernels or show their variables."),
    )


def _format_line_info(data: FindingData[_DebugMetrics]) -> FindingMessages:
    percentage = format_percentage(data.bytes, data.figures["all_bytes"])
    return FindingMessages(
        message=Sentence(
            t"{CodeSpan('-lineinfo')} adds {format_finding_size(data)}, "
            t"{percentage} of the device code"
        ),
        evidence=[_format_sources(data)],
        fix=Sentence(t"remove {CodeSpan('-lineinfo')} from release builds."),
        arguments=("whatif", "--strip-debug"),
        price=Sentence(
            "profilers and compute-sanitizer show no source lines. The code is the same."
        ),
    )


def _format_sources(data: FindingData[_DebugMetrics]) -> Sentence:
    sources = format_count(data.figures["all_sources"], "source file")
    return Sentence(t"In {len(data.sources):,} of {sources}: {format_names(data.sources)}")


DEVICE_DEBUG = Detector("device-debug", _detect_device_debug, _format_device_debug, get_saving=None)
LINE_INFO = Detector(
    "line-info", _detect_line_info, _format_line_info, get_saving=get_uncompressed_saving
)
