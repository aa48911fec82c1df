"""The findings that a change introduces."""

import numpy as np

from cubinsize.arrays import list_unique
from cubinsize.findings.finding import Finding
from cubinsize.findings.registry import DETECTORS, build_finding, detect_findings, is_detectable
from cubinsize.findings.unreachable import UNREACHABLE, describe_unreachable_kernels
from cubinsize.model.rows import NONE, UNKNOWN
from cubinsize.pairing.alignment import AlignedSnapshot, SnapshotAlignment
from cubinsize.query.reachability import find_unreachable_kernels, find_unreachable_rows


def find_new_findings(sides: SnapshotAlignment) -> list[Finding]:
    """Return the findings that the old build is known to lack, and newly unreachable kernels."""
    old, new = sides.old.snapshot, sides.new.snapshot
    current = _filter_by_selection(
        sides.new, detect_findings(new, only=DETECTORS.keys() - {UNREACHABLE.id})
    )
    previous = _filter_by_selection(
        sides.old, detect_findings(old, only={finding.id for finding in current})
    )
    previous_ids = {finding.id for finding in previous}
    added = [
        finding
        for finding in current
        if finding.id not in previous_ids and is_detectable(old, finding.id)
    ]
    return sorted(
        [*added, *_find_newly_unreachable(sides)], key=lambda finding: -finding.stored_bytes
    )


def _filter_by_selection(side: AlignedSnapshot, findings: list[Finding]) -> list[Finding]:
    """Return the `findings` that involve a selected kernel of `side`."""
    if side.selected.all():
        return findings
    key = side.snapshot.catalog.function
    names = {
        key.labels[function]
        for function in list_unique(key.by_row[side.selected])
        if function != NONE
    }
    return [finding for finding in findings if not names.isdisjoint(finding.kernels)]


def _find_newly_unreachable(sides: SnapshotAlignment) -> list[Finding]:
    """Compare by kernel rather than by finding, since most libraries have unreachable kernels."""
    old, new = sides.old.snapshot, sides.new.snapshot
    is_unreachable = find_unreachable_kernels(new)
    if not is_unreachable.any() or not is_detectable(old, UNREACHABLE.id):
        return []
    was_unknown = old.catalog.is_kernel_instance & (old.rows.launch == UNKNOWN)
    is_excluded = np.isin(
        sides.new.function, sides.old.function[find_unreachable_rows(old) | was_unknown]
    )
    is_excluded |= ~np.isin(sides.new.function, sides.new.function[sides.new.selected])
    is_unreachable[new.catalog.function.by_row[is_excluded & new.catalog.is_kernel_instance]] = (
        False
    )
    data = describe_unreachable_kernels(new, is_unreachable)
    return [build_finding(new, UNREACHABLE, data)] if data else []
