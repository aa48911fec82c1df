"""The changes to evaluate when none is requested, and the menu of those that save bytes."""

from collections.abc import Sequence
from itertools import combinations

from cubinsize.commands.whatif.changes.base import COSTS, BuildStage
from cubinsize.commands.whatif.changes.registry import CHANGES, BuildChange
from cubinsize.commands.whatif.constraints import get_default_metric
from cubinsize.commands.whatif.estimator.combination import CombinedSizeEstimator, get_build_total
from cubinsize.commands.whatif.estimator.prediction import Prediction
from cubinsize.commands.whatif.payloads import PayloadIndex
from cubinsize.commands.whatif.result import SizeChange, WhatIf
from cubinsize.model.snapshot import SizeMetric


def list_candidates(payloads: PayloadIndex) -> list[BuildChange]:
    """Return one request per candidate value of each change, in ascending order of effort."""
    return [
        BuildChange(**{name: value})
        for name in sorted(CHANGES, key=lambda name: CHANGES[name].effort)
        for value in CHANGES[name].get_candidates(payloads)
    ]


def list_joint_candidates(candidates: Sequence[Prediction]) -> list[BuildChange]:
    """Return the pairs of compression changes, whose ratios do not multiply."""
    steps = [
        (type(change), candidate.result.change)
        for candidate in candidates
        for change in candidate.scope.applicable_changes
        if change.stage is BuildStage.COMPRESSION
    ]
    return [a + b for (a_type, a), (b_type, b) in combinations(steps, 2) if a_type is not b_type]


def get_menu_metric(payloads: PayloadIndex) -> SizeMetric:
    if "other" in payloads.storage_by_file:
        return "file_bytes"
    return get_default_metric(payloads.snapshot)


def build_menu(payloads: PayloadIndex, candidates: Sequence[Prediction]) -> WhatIf:
    snapshot = payloads.snapshot
    metric = get_menu_metric(payloads)
    offers = [candidate for candidate in candidates if _may_save_bytes(candidate, metric)]
    offers.sort(key=lambda offer: (COSTS.index(offer.result.cost), -offer.get_saving(metric)))
    # Dropping an architecture is free only while the other architectures stay.
    free_offers = [
        offer
        for offer in offers
        if offer.result.cost == "nothing" and offer.get_saving(metric) > 0
        if not offer.scope.dropped_archs
    ]
    size_after_free = CombinedSizeEstimator(
        snapshot, get_build_total(snapshot, metric)
    ).estimate_size(free_offers)
    return WhatIf(
        BuildChange(),
        SizeChange(snapshot.file_bytes, snapshot.file_bytes),
        SizeChange(snapshot.package_bytes, snapshot.package_bytes),
        exact=all(offer.result.exact for offer in offers),
        menu=[offer.result for offer in offers],
        capped=metric,
        free_saving=getattr(snapshot, metric) - size_after_free,
    )


def _may_save_bytes(candidate: Prediction, metric: SizeMetric) -> bool:
    savings = (candidate.sizes.get_size(name).saving or 0 for name in ("file_bytes", metric))
    return bool(candidate.scope.applicable_changes) and (
        candidate.result.changes_code or max(savings) > 0
    )
