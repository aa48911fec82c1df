"""The sampler, on synthetic populations whose true sum is known."""

import random

import pytest

from cubinsize.commands.whatif.estimator import sampling


def make_population(seed):
    """Return units over three orders of magnitude; large ones compress better, as cubins do."""
    generator = random.Random(seed)
    weights = [int(10 ** generator.uniform(4, 7)) for _ in range(400)]
    results = [int(weight * generator.gauss(0.9, 0.05) * weight**-0.03) for weight in weights]
    return [sampling.SamplingUnit("cubin", weight / 1e6, weight) for weight in weights], results


def estimate_from_sample(units, results, budget):
    strata = sampling.select_sample(units, budget)
    measured = {unit: results[unit] for stratum in strata for unit in stratum.sampled}
    return sampling.estimate_total(strata, [unit.weight for unit in units], measured), measured


def test_estimate_bounds_cover_true_sum_and_are_narrow():
    covered_count = 0
    for seed in range(200):
        units, results = make_population(seed)
        estimate, measured = estimate_from_sample(units, results, 60)
        covered_count += abs(sum(estimate.values.values()) - sum(results)) <= estimate.error
        assert estimate.error < 0.15 * sum(results)
        assert sum(units[unit].cost for unit in measured) < 80  # of about 600
    assert covered_count >= 194


def test_estimate_is_exact_when_budget_covers_all_units():
    units, results = make_population(0)
    estimate, _ = estimate_from_sample(units, results, sum(unit.cost for unit in units))
    assert (sum(estimate.values.values()), estimate.error) == (sum(results), None)


def test_allocate_budget_redistributes_unused_share():
    assert sampling.allocate_budget([100, 2, 100], 30) == pytest.approx([14, 10, 14])
