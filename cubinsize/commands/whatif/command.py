"""The entry point of `whatif`: one prediction, the menu of candidates, or a plan."""

import math
import os
from collections.abc import Sequence
from typing import Any, Literal

from cubinsize.budget.schema import Budget
from cubinsize.commands.whatif.candidates import (
    build_menu,
    get_menu_metric,
    list_candidates,
    list_joint_candidates,
)
from cubinsize.commands.whatif.changes.registry import CHANGES, BuildChange
from cubinsize.commands.whatif.constraints import parse_fit_request
from cubinsize.commands.whatif.estimator.prediction import (
    Prediction,
    is_too_uncertain,
    predict_changes,
)
from cubinsize.commands.whatif.payloads import PayloadIndex
from cubinsize.commands.whatif.planner import find_plan
from cubinsize.commands.whatif.result import WhatIf
from cubinsize.errors import UsageError
from cubinsize.measuring.measure import Inputs, open_measurement
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.snapshot import SizeMetric
from cubinsize.query.select import Patterns

# CPU time is computed from sizes, so that every machine gives the same answer. An explicit request
# takes about 20 s on two cores. The menu's budget is proportional to the size of the device code.
CPU_BUDGET_SECONDS = 40.0
_MIN_MENU_SECONDS, _MENU_BYTES_PER_SECOND = 1.5, 500e6
_PLAN_BUDGET_FRACTION = 1 / 4  # for the candidates, and for each of up to three plans
_MIN_RESAMPLED_SAVING = 0.02  # of the size, by the saving's upper bound


def whatif(
    *inputs: Inputs,
    fit: int | str | Literal[True] | None = None,
    keep_gpus: Patterns = (),
    budget: Budget | str | os.PathLike[str] | None = None,
    exact: bool = False,
    **options: Any,
) -> WhatIf:
    """Predict the sizes after the requested changes, or list the applicable changes if none is.

    `options` takes the fields of `BuildChange`, such as `drop_arch="sm_75"` or `strip_host=True`,
    and the options of `measure`. `fit` requests a plan that meets a size limit; `True` means the
    limits in `budget`. Long work is sampled unless `exact` is set. No input is modified.
    """
    values = {name: options.pop(name) for name in CHANGES if name in options}
    request = BuildChange(**{name: CHANGES[name].parse_value(values[name]) for name in values})
    if fit is not None and request:
        raise UsageError("--fit chooses the changes itself; remove it or the other changes")
    if request.concat and request.compress == "none":
        raise UsageError("--concat cannot be combined with --compress none, since it compresses")
    if fit is None and (keep_gpus or budget):
        raise UsageError(f"{'--keep-gpus' if keep_gpus else '--budget'} requires --fit")
    fit_request = None if fit is None else parse_fit_request(fit, keep_gpus, budget)
    extras = AnalysisPass.RESOURCES | AnalysisPass.collect_required(
        request.get_requested() or CHANGES.values()
    )
    if fit_request and fit_request.size_limit is None:
        extras |= fit_request.budget.extras
    workers, progress = options.get("workers"), options.get("progress")
    with open_measurement(*inputs, passes=extras, **options) as code:
        snapshot, payloads = code.snapshot, PayloadIndex(code, workers)

        def predict_requests(requests: Sequence[BuildChange], seconds: float) -> list[Prediction]:
            cpu_budget = math.inf if exact else seconds
            return predict_changes(payloads, requests, cpu_budget, workers, progress)

        if request:
            for cls, value in request.get_requested().items():
                cls(payloads, value).validate_value()
            return predict_requests([request], CPU_BUDGET_SECONDS)[0].result

        def predict_candidates(seconds: float, metric: SizeMetric) -> list[Prediction]:
            """Predict each candidate, with a larger sample for those that are too uncertain."""
            candidates = predict_requests(list_candidates(payloads), seconds)
            uncertain = [c.result.change for c in candidates if _needs_larger_sample(c, metric)]
            retries = dict(zip(uncertain, predict_requests(uncertain, 2 * seconds), strict=True))
            return [retries.get(candidate.result.change, candidate) for candidate in candidates]

        if fit_request:
            target = fit_request.resolve_target(payloads)
            seconds = CPU_BUDGET_SECONDS * _PLAN_BUDGET_FRACTION
            total, amount, _ = target.limits[0]
            candidates = (
                predict_candidates(seconds, total.predicted_metric) if total.old > amount else []
            )
            candidates += predict_requests(list_joint_candidates(candidates), seconds)
            return find_plan(
                payloads, candidates, target, lambda plan: predict_requests([plan], seconds)[0]
            )
        seconds = max(int(snapshot.bytes.sum()) / _MENU_BYTES_PER_SECOND, _MIN_MENU_SECONDS)
        seconds = min(seconds, CPU_BUDGET_SECONDS)
        return build_menu(payloads, predict_candidates(seconds, get_menu_metric(payloads)))


def _needs_larger_sample(candidate: Prediction, metric: SizeMetric) -> bool:
    size = candidate.sizes.get_size(metric)
    return is_too_uncertain(size) and (size.low or 0) < (size.old or 0) * (
        1 - _MIN_RESAMPLED_SAVING
    )
