"""The registry of detectors, and the functions that run them."""

from collections.abc import Collection
from copy import replace
from typing import Any

import numpy as np

from cubinsize.findings import (
    compression,
    debug,
    duplicates,
    kernels,
    linking,
    packaging,
    runtime,
    unreachable,
)
from cubinsize.findings.finding import (
    Detector,
    Finding,
    FindingData,
    UncheckedFinding,
    get_counted_bytes,
)
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.rows import UNKNOWN
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.definitions import locate_definition

DETECTORS: dict[str, Detector[Any, Any]] = {
    detector.id: detector
    for detector in (
        debug.DEVICE_DEBUG,
        debug.LINE_INFO,
        linking.RELOCATABLE,
        linking.DYNAMIC_PARALLELISM,
        unreachable.UNREACHABLE,
        duplicates.DUPLICATES,
        duplicates.IDENTICAL_CODE,
        kernels.TEMPLATE_EXPLOSION,
        kernels.SPILLS,
        compression.UNCOMPRESSED,
        kernels.NEAR_CEILING,
        compression.SIZE_LIMIT,
        packaging.HOST_SYMBOLS,
        packaging.DUPLICATE_FILES,
        runtime.STATIC_CUDART,
    )
}


def detect_findings(snapshot: Snapshot, only: Collection[str] = DETECTORS) -> list[Finding]:
    """Run the detectors whose ids are in `only`, and sort the findings by on-disk size."""
    results = [
        build_finding(snapshot, detector, data)
        for detector in DETECTORS.values()
        if detector.id in only and (data := detector.detect(snapshot))
    ]
    return sorted(results, key=lambda finding: -finding.stored_bytes)


def build_finding[Metrics, CaseMetrics](
    snapshot: Snapshot,
    detector: Detector[Metrics, CaseMetrics],
    data: FindingData[Metrics, CaseMetrics],
) -> Finding:
    """Add the source locations, the saving and the messages to a detector's `data`."""
    if snapshot.definitions:
        cases = [
            replace(case, definition=locate_definition(snapshot, case.subject))
            for case in data.cases
        ]
        data = replace(data, cases=cases)
    recoverable_bytes, saving = 0, None
    if detector.is_fully_recoverable:
        recoverable_bytes = get_counted_bytes(snapshot, data) or 0
        saving = detector.get_saving(snapshot, data) if detector.get_saving else None
    return Finding(
        id=detector.id,
        saving_bytes=saving,
        recoverable_bytes=recoverable_bytes,
        **vars(data),
        **vars(detector.format_messages(data)),
    )


def get_required_passes(names: Collection[str] = DETECTORS) -> AnalysisPass:
    return AnalysisPass.collect_required(DETECTORS[name] for name in names)


def list_unchecked_findings(
    snapshot: Snapshot, only: Collection[str] = DETECTORS
) -> list[UncheckedFinding]:
    """Return the findings that could not be detected in some or all of the kernels."""
    unchecked = []
    for name in filter(only.__contains__, DETECTORS):
        has_analyzed, has_unanalyzed = _get_detector_coverage(snapshot, DETECTORS[name])
        if has_unanalyzed:
            unchecked.append(UncheckedFinding(name, has_analyzed, DETECTORS[name].requires))
    return unchecked


def is_detectable(snapshot: Snapshot, finding_id: str) -> bool:
    """Return whether the detector for `finding_id` can analyze any kernel of `snapshot`."""
    return all(
        unchecked.is_partly_checked for unchecked in list_unchecked_findings(snapshot, [finding_id])
    )


def _get_detector_coverage(snapshot: Snapshot, detector: Detector[Any, Any]) -> tuple[bool, bool]:
    """Return whether any kernel can be analyzed by `detector`, and whether any cannot."""
    if not detector.required_column:
        is_recorded = not detector.is_recorded or detector.is_recorded(snapshot)
        return is_recorded, not is_recorded
    catalog = snapshot.catalog
    values = getattr(snapshot.rows, detector.required_column)[catalog.is_kernel_instance]
    kernel, count = catalog.function.by_row[catalog.is_kernel_instance], len(catalog.is_kernel)
    is_analyzed = np.zeros(count, np.bool_)
    is_analyzed[kernel[values >= 0]] = True
    is_analyzed[kernel[values == UNKNOWN]] = False
    has_unanalyzed = (catalog.is_kernel & ~is_analyzed).any() or catalog.has_opaque_kernels.any()
    return bool(is_analyzed.any()), bool(has_unanalyzed)
