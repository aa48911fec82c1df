"""Selection of a sample that fits a CPU budget, and estimation of the total from it.

This is the separate ratio estimator for a stratified random sample (Cochran, Sampling Techniques,
chapter 6). Each unit has a weight that is known in advance and roughly proportional to its result.
"""

import heapq
import math
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cubinsize.student_t import compute_t_critical_value

SEED = 0

_MIN_UNITS_PER_STRATUM = 2  # needed for a variance
_MIN_UNITS_PER_KIND = 4
_COST_STEP = 4  # the costs within a stratum differ by at most this factor
_MIN_COST_SECONDS = 0.005  # all costs below this are one class
_MIN_UNIT_VARIANCE = 0.02**2  # a sample may contain only near-duplicate images
_CONFIDENCE = 0.99


class SamplingUnit(NamedTuple):
    kind: object
    cost: float
    weight: int
    full_cost: float = 0  # without extrapolation; large and small units change differently


class Stratum(NamedTuple):
    kind: object
    sampled: list[int]  # unit indices, as is `unsampled`
    unsampled: list[int]


class SampleEstimate(NamedTuple):
    values: dict[int, float]  # per unit
    error: float | None  # of their sum; None if all were measured


def allocate_budget(
    costs: Sequence[float], budget: float, weights: Sequence[int] = ()
) -> list[float]:
    """Split `budget` by `weights`, redistributing what a cheap task does not use."""
    shares, weights = [0.0] * len(costs), weights or [1] * len(costs)
    remaining_weight = sum(weights)
    for task in sorted(range(len(costs)), key=lambda index: costs[index] / weights[index]):
        shares[task] = budget * weights[task] / remaining_weight
        budget, remaining_weight = (
            budget - min(costs[task], shares[task]),
            remaining_weight - weights[task],
        )
    return shares


def select_sample(units: Sequence[SamplingUnit], budget: float) -> list[Stratum]:
    if sum(unit.cost for unit in units) <= budget:
        return [Stratum(None, list(range(len(units))), [])]
    groups: defaultdict[tuple[object, int], list[int]] = defaultdict(list)
    for index, unit in enumerate(units):
        cost = unit.full_cost or unit.cost
        cost_class = int(math.log(max(cost / _MIN_COST_SECONDS, 1), _COST_STEP))
        groups[unit.kind, cost_class].append(index)
    counts = _allocate_sample_sizes(
        [[units[index] for index in group] for group in groups.values()], budget
    )
    shuffle = random.Random(SEED).shuffle
    strata = []
    for ((kind, _), group), count in zip(groups.items(), counts, strict=True):
        shuffle(group)
        strata.append(Stratum(kind, group[:count], group[count:]))
    return strata


def _allocate_sample_sizes(groups: list[list[SamplingUnit]], budget: float) -> list[int]:
    """Add each further unit to the group where it reduces the variance most per CPU-second."""
    group_count_by_kind = Counter(group[0].kind for group in groups)
    counts = [
        min(
            len(group),
            max(_MIN_UNITS_PER_STRATUM, _MIN_UNITS_PER_KIND // group_count_by_kind[group[0].kind]),
        )
        for group in groups
    ]
    costs = [sum(unit.cost for unit in group) / len(group) for group in groups]
    weights = [sum(unit.weight for unit in group) for group in groups]
    budget -= sum(count * cost for count, cost in zip(counts, costs, strict=True))

    def get_priority(group: int) -> tuple[float, int]:
        count = counts[group]
        return -(weights[group] ** 2) / (count * (count + 1) * costs[group]), group

    queue = sorted(map(get_priority, range(len(groups))))
    while queue:
        _, group = heapq.heappop(queue)
        if counts[group] < len(groups[group]) and costs[group] <= budget:
            counts[group] += 1
            budget -= costs[group]
            heapq.heappush(queue, get_priority(group))
    return counts


class _RatioFit(NamedTuple):
    ratio: float
    unit_variance: float  # the variance of one unit's ratio
    degrees_of_freedom: int
    variance_factor: float  # the variance of the stratum's sum, if `unit_variance` is 1


def estimate_total(
    strata: Sequence[Stratum], weights: Sequence[int], measured: Mapping[int, int]
) -> SampleEstimate:
    values: dict[int, float] = dict(measured)
    fits: defaultdict[object, list[_RatioFit]] = defaultdict(list)
    for stratum in strata:
        if any(weights[unit] for unit in stratum.sampled):
            fit = _fit_ratio(stratum, weights, measured)
            fits[stratum.kind].append(fit)
            values |= {unit: fit.ratio * weights[unit] for unit in stratum.unsampled}
    parts = [
        _compute_pooled_variance(kind_fits)
        for kind_fits in fits.values()
        if any(fit.variance_factor for fit in kind_fits)
    ]
    if not parts:
        return SampleEstimate(values, None)
    variance = sum(part for part, _ in parts)
    # Welch-Satterthwaite
    degrees_of_freedom = variance**2 / sum(part**2 / dof for part, dof in parts)
    t = compute_t_critical_value(_CONFIDENCE, max(degrees_of_freedom, 1))
    return SampleEstimate(values, t * math.sqrt(variance))


def _fit_ratio(stratum: Stratum, weights: Sequence[int], measured: Mapping[int, int]) -> _RatioFit:
    pairs = [(weights[unit], measured[unit]) for unit in stratum.sampled]
    unsampled_weights = [weights[unit] for unit in stratum.unsampled]
    total, squares = sum(x for x, _ in pairs), sum(x * x for x, _ in pairs)
    ratio = sum(y for _, y in pairs) / total
    degrees_of_freedom = len(pairs) - 1
    unit_variance = (
        sum((y - ratio * x) ** 2 for x, y in pairs)
        / squares
        * len(pairs)
        / max(degrees_of_freedom, 1)
    )
    # Both the unsampled units and the fitted ratio vary around the true ratio.
    variance_factor = (
        sum(x * x for x in unsampled_weights) + (sum(unsampled_weights) / total) ** 2 * squares
    )
    return _RatioFit(ratio, unit_variance, degrees_of_freedom, variance_factor)


def _compute_pooled_variance(fits: list[_RatioFit]) -> tuple[float, int]:
    """Return the variance of one kind's sum, and its degrees of freedom.

    Two units can agree by chance, so each stratum's variance is at least the pooled variance.
    """
    degrees_of_freedom = sum(fit.degrees_of_freedom for fit in fits)
    pooled = sum(fit.unit_variance * fit.degrees_of_freedom for fit in fits) / degrees_of_freedom
    variance = sum(
        max(fit.unit_variance, pooled, _MIN_UNIT_VARIANCE) * fit.variance_factor for fit in fits
    )
    return variance, degrees_of_freedom
