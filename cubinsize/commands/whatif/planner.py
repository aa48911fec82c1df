"""The search for the changes with the lowest impact that meet the size limits."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import replace
from itertools import chain, pairwise, starmap

from cubinsize.arrays import to_ints
from cubinsize.commands.whatif.changes.base import COSTS, BuildStage
from cubinsize.commands.whatif.changes.registry import BuildChange, format_option
from cubinsize.commands.whatif.constraints import FitTarget, SizeLimit
from cubinsize.commands.whatif.estimator.combination import (
    CombinedSizeEstimator,
    SizeTotal,
    get_build_total,
)
from cubinsize.commands.whatif.estimator.prediction import Prediction
from cubinsize.commands.whatif.impact import ImpactEvaluator
from cubinsize.commands.whatif.payloads import PayloadIndex
from cubinsize.commands.whatif.result import LimitOutcome, RemainingTemplate, SizeChange, WhatIf
from cubinsize.model.snapshot import SizeMetric
from cubinsize.query.keys import rank_groups
from cubinsize.text import CodeSpan, Sentence, format_list

_MAX_ATTEMPTS = 3
_MAX_SEARCH_NODES = 4000
_MAX_REMAINING_TEMPLATES = 5
_ZIP_MARGIN = 0.01  # of the saving, since deflate is predicted from segments of the files
_MIN_HEADROOM = 0.01  # of the size limit

Steps = list[Prediction]


def find_plan(
    payloads: PayloadIndex,
    candidates: Steps,
    target: FitTarget,
    predict_plan: Callable[[BuildChange], Prediction],
) -> WhatIf:
    """Combine `candidates`, each of which was predicted alone."""
    search = _PlanSearch(payloads, candidates, target)

    # The search only estimates. Predicting each plan as a whole calibrates the next search.
    attempts: dict[BuildChange, tuple[Steps, Prediction, list[float]]] = {}
    amounts = [float(limit.amount) for limit in target.limits]
    while len(attempts) < _MAX_ATTEMPTS:
        steps = search.find_steps(amounts)
        request = sum((step.result.change for step in steps), BuildChange())
        if request in attempts:
            break
        total = predict_plan(request)
        max_sizes = [_get_max_size(payloads, total, limit.total) for limit in target.limits]
        ratios = [
            size / max(limit.amount, 1)
            for size, limit in zip(max_sizes, target.limits, strict=True)
        ]
        attempts[request] = steps, total, ratios
        amounts = [
            estimator.estimate_size(steps) / ratio if ratio else amount
            for estimator, ratio, amount in zip(search.estimators, ratios, amounts, strict=True)
        ]
    steps, total, ratios = min(
        attempts.values(), key=lambda plan: (max(1, *plan[2]), search.get_rank(plan[0]))
    )

    outcomes = [
        _build_outcome(payloads, total, limit, fits=ratio <= 1)
        for limit, ratio in zip(target.limits, ratios, strict=True)
    ]
    tightest = target.limits[ratios.index(max(ratios))]
    fits = max(ratios) <= 1
    return replace(
        total.result,
        notes=[*_get_notes(total, candidates, target, search, max(ratios)), *total.result.notes],
        capped=target.limits[0].total.predicted_metric,
        cap=target.limits[0].amount,
        fits=fits,
        limits=outcomes,
        plan=_build_step_results(payloads, steps, total.result),
        remaining=[] if fits else _find_largest_templates(payloads, steps, tightest.total),
    )


class _PlanSearch:
    """A branch-and-bound search, which takes at most one step from each group of alternatives."""

    def __init__(self, payloads: PayloadIndex, candidates: Steps, target: FitTarget) -> None:
        self.evaluator = ImpactEvaluator(payloads.driver, target.constraints)
        self.estimators = [
            CombinedSizeEstimator(payloads.snapshot, limit.total) for limit in target.limits
        ]
        self._ranks: dict[frozenset[BuildChange], tuple[int, ...]] = {}
        groups: defaultdict[object, Steps] = defaultdict(list)
        for step in candidates:
            # The impact of losing kernels, or IR that is linked at run time, is unknown.
            if step.result.cost != "kernels" and self._is_useful(step) and self.get_rank([step]):
                groups[_get_group_key(step)].append(step)
        # Deciding the worst steps first makes the first plan that fits a mild one.
        self._groups = [sorted(g, key=lambda step: self.get_rank([step])) for g in groups.values()]
        self._groups.sort(key=lambda group: self.get_rank(group[:1]), reverse=True)
        # Per limit and group: the alternative that saves the most, if any saves.
        self._best_steps = [
            [
                min([[], *([step] for step in group)], key=estimator.estimate_size)
                for group in self._groups
            ]
            for estimator in self.estimators
        ]

    def get_rank(self, steps: Steps) -> tuple[int, ...]:
        """Return the impact, the length and the effort of `steps`; () if they are not allowed."""
        if (key := frozenset(step.result.change for step in steps)) not in self._ranks:
            score = self.evaluator.score_steps(steps)
            effort = sum(change.effort for step in steps for change in step.scope.changes)
            self._ranks[key] = (*score, len(steps), effort) if score else ()
        return self._ranks[key]

    def find_steps(self, amounts: list[float]) -> Steps:
        """Return the steps of the lowest rank that meet `amounts`, or else that come nearest."""

        def compute_excess(steps: Steps, depth: int) -> float:
            """Return the lowest factor over a limit that the groups from `depth` on can reach."""
            excess = 1.0
            for estimator, best, amount in zip(
                self.estimators, self._best_steps, amounts, strict=True
            ):
                size = estimator.estimate_size([*steps, *chain.from_iterable(best[depth:])])
                excess = max(excess, size / max(amount, 1))
            return excess

        group_count = len(self._groups)
        best_steps: Steps = []
        best_key = compute_excess([], group_count), self.get_rank([])
        stack = [(compute_excess([], 0), 0, best_steps)]
        for _ in range(_MAX_SEARCH_NODES):
            if not stack:
                break
            bound, depth, steps = stack.pop()
            # A further step never lowers the rank.
            if bound > best_key[0] or not (rank := self.get_rank(steps)):
                continue
            if (key := (compute_excess(steps, group_count), rank)) < best_key:
                best_key, best_steps = key, steps
            if depth < group_count and (bound, rank) < best_key:
                plans = [steps, *([*steps, step] for step in self._groups[depth])]
                children = [(compute_excess(plan, depth + 1), depth + 1, plan) for plan in plans]
                stack += sorted(children, key=lambda child: child[0])[::-1]
        return best_steps

    def _is_useful(self, step: Prediction) -> bool:
        return bool(step.scope.applicable_changes) and any(
            step.result.get_size(estimator.total.predicted_metric).new is not None
            and estimator.estimate_size([step]) < estimator.total.old
            for estimator in self.estimators
        )


def _get_group_key(step: Prediction) -> object:
    """Return a key that alternatives share. Dropping sm_90 includes sm_90a."""
    if archs := step.scope.dropped_archs:
        return archs[0].prefix, archs[0].capability
    change = step.scope.changes[0]
    return change.stage if change.stage is BuildStage.COMPRESSION else type(change)


def _estimate_size(payloads: PayloadIndex, plan: Prediction, total: SizeTotal) -> int:
    return CombinedSizeEstimator(payloads.snapshot, total).estimate_size([plan])


def _get_max_size(payloads: PayloadIndex, plan: Prediction, total: SizeTotal) -> int:
    new, size = _estimate_size(payloads, plan, total), plan.sizes.get_size(total.predicted_metric)
    margin = abs(total.old - new) * _ZIP_MARGIN if total.metric == "package_bytes" else 0
    if size.high is not None and size.new is not None and new != total.old:
        margin += size.high - size.new
    return new + round(margin)


def _build_outcome(
    payloads: PayloadIndex, plan: Prediction, limit: SizeLimit, *, fits: bool
) -> LimitOutcome:
    total = limit.total
    new = _estimate_size(payloads, plan, total)
    return LimitOutcome(total.metric, list(limit.selectors), limit.amount, total.old, new, fits)


def _build_step_results(payloads: PayloadIndex, steps: Steps, total: WhatIf) -> list[WhatIf]:
    """Return one result per step, by cost. The steps share the saving of `total`."""
    steps = [_update_tradeoffs(step, total) for step in reversed(steps)]
    steps.sort(key=lambda step: COSTS.index(step.result.cost))

    def split_saving(metric: SizeMetric) -> list[SizeChange]:
        size = total.get_size(metric)
        if size.old is None or size.saving is None or len(steps) < 2:
            return [size] * len(steps)
        snapshot = payloads.snapshot
        estimator = CombinedSizeEstimator(snapshot, get_build_total(snapshot, metric))
        savings = [size.old - estimator.estimate_size(steps[: i + 1]) for i in range(len(steps))]
        scale = size.saving / savings[-1] if savings[-1] else 1
        sizes = [size.old - round(saving * scale) for saving in (0, *savings)]
        return list(starmap(SizeChange, pairwise(sizes)))

    exact = total.exact and len(steps) == 1
    return [
        replace(step.result, file_bytes=file_size, package_bytes=package_size, exact=exact)
        for step, file_size, package_size in zip(
            steps, split_saving("file_bytes"), split_saving("package_bytes"), strict=True
        )
    ]


def _update_tradeoffs(step: Prediction, total: WhatIf) -> Prediction:
    """Charge `step` with what the whole plan costs each GPU that the step affects."""
    affected_gpus = {tradeoff.gpu for tradeoff in step.result.gpus}
    gpus = [tradeoff for tradeoff in total.gpus if tradeoff.gpu in affected_gpus]
    result = step.scope.add_cost_and_advice(replace(step.result, gpus=gpus, notes=[], files=[]))
    if step.scope.dropped_archs:  # only the whole plan determines the remaining architectures
        actions = [action for action in result.actions if action.tool == "nvcc"]
        result = replace(result, actions=actions, cmake=[], torch_cuda_arch_list=[])
    return step._replace(result=result)


def _find_largest_templates(
    payloads: PayloadIndex, steps: Steps, total: SizeTotal
) -> list[RemainingTemplate]:
    snapshot, templates = payloads.snapshot, payloads.snapshot.catalog.template
    estimator = CombinedSizeEstimator(snapshot, total)
    image_steps = [step for step in steps if not step.scope.edits.removed_rows.any()]
    ratios = estimator.compute_size_ratios(image_steps)
    new_sizes = estimator.row_sizes * total.is_selected_row * ratios[snapshot.rows.image]
    for step in steps:
        new_sizes[step.scope.edits.removed_rows] = 0
    largest = rank_groups(templates, to_ints(new_sizes))[:_MAX_REMAINING_TEMPLATES]
    return [RemainingTemplate(templates.labels[index], size) for index, size in largest]


def _get_notes(
    total: Prediction, candidates: Steps, target: FitTarget, search: _PlanSearch, ratio: float
) -> Iterator[Sentence]:
    if unsupported := sorted(
        set(target.constraints.required_gpus).difference(search.evaluator.supported_gpus)
    ):
        yield Sentence(
            t"{format_list([gpu.name for gpu in unsupported])} already cannot run this build."
        )
    if metrics := target.other_exceeded_metrics:
        yield Sentence(
            t"Limits on {format_list(metrics)} are also exceeded; the plan covers only total sizes."
        )
    for candidate in candidates:
        if candidate.result.changes_code and ratio > 1:
            (name,) = (name for name, value in vars(candidate.result.change).items() if value)
            yield Sentence(
                t"Not planned: {CodeSpan(format_option(name))}, which only a rebuild can measure."
            )
    is_exact = total.result.exact and all(
        limit.total.metric == "file_bytes" for limit in target.limits
    )
    if total.result.change and not is_exact and 1 - _MIN_HEADROOM < ratio <= 1:
        yield Sentence("The headroom is under 1%, and the size after is an estimate.")
