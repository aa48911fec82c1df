"""Regression of size over time, to forecast when a limit is reached. See docs/history.md.

The fit is to the deltas between consecutive builds, so a one-time step is a single outlier. Each
remaining delta is the trend, plus persistent noise (a merged feature), plus transient noise
(compression variance). The ratio of the two is unknown, so several mixtures are averaged.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cubinsize.student_t import compute_t_critical_value

Floats = NDArray[np.float64]

MIN_DAYS = 5
_RECENT_DAYS, _RECENT_BUILDS = 365, 12  # the fit takes whichever reaches further back
_MAX_STEPS = 5  # more steps are part of the trend
_STEP_CONFIDENCE = math.erf(3.5 / math.sqrt(2))  # a step is a 3.5-sigma outlier
_MIN_STEP_RATIO = 2  # relative to the largest other residual
_PERSISTENT_FRACTIONS = (0.0, 0.05, 0.3, 0.7, 0.9, 1.0)
_RANGE_CONFIDENCE = 0.95


class TrendFit(NamedTuple):
    rate: float  # per day
    first_day: int
    step_count: int  # excluded as outliers
    # After d days the interval is rate * d, plus or minus the square root of this polynomial in d.
    interval_coefficients: tuple[float, float, float]

    @property
    def is_rising(self) -> bool:
        return self.rate > max(self.interval_coefficients[0] ** 0.5, 1e-9)

    def compute_days_to_grow(self, amount: float) -> tuple[float, float]:
        """Return the minimum and maximum days to grow by `amount`. The trend must be rising."""
        a = self.rate**2 - self.interval_coefficients[0]
        b = self.rate * amount + self.interval_coefficients[1] / 2
        root = max(b * b - a * (amount**2 - self.interval_coefficients[2]), 0) ** 0.5
        return max((b - root) / a, 0), (b + root) / a


def fit_trend(value_by_day: dict[int, int]) -> TrendFit | None:
    """Return None if there are fewer than `MIN_DAYS` days."""
    if len(value_by_day) < MIN_DAYS:
        return None
    days, values = np.array(sorted(value_by_day.items()), np.float64).T
    count = max(int((days >= days[-1] - _RECENT_DAYS).sum()), _RECENT_BUILDS)
    intervals, deltas = np.diff(days[-count:]), np.diff(values[-count:])
    inliers = _find_inliers(intervals, deltas)

    mixtures = [
        _fit_mixture(intervals, deltas, inliers, fraction) for fraction in _PERSISTENT_FRACTIONS
    ]
    log_likelihoods, rates, *variances = np.array(mixtures).T
    weights = np.exp(log_likelihoods - log_likelihoods.max())
    weights /= weights.sum()
    rate = float(weights @ rates)
    variances[0] += (rates - rate) ** 2
    a, b, c = (
        np.array(variances)
        @ weights
        * compute_t_critical_value(_RANGE_CONFIDENCE, len(inliers) - 1) ** 2
    )
    return TrendFit(
        rate, int(days[-count:][0]), len(intervals) - len(inliers), (float(a), float(b), float(c))
    )


def _find_inliers(intervals: Floats, deltas: Floats) -> NDArray[np.intp]:
    """Return the indices of non-step deltas.

    Steps are tested jointly, since one can mask another.
    """
    # The variance grows with the interval.
    scales = np.sqrt(np.maximum(intervals, np.median(intervals)))

    def compute_residuals(rate: float) -> Floats:
        return np.asarray(np.abs(deltas - rate * intervals) / scales)

    order = compute_residuals(float(np.median(deltas / intervals))).argsort(kind="stable")
    for step_count in range(min(_MAX_STEPS, len(order) // 3), 0, -1):
        inliers = order[:-step_count]
        residuals = compute_residuals(deltas[inliers].sum() / intervals[inliers].sum())
        if residuals[order[-step_count:]].min() > _compute_step_threshold(residuals[inliers]):
            return np.sort(inliers)
    return np.arange(len(order))


def _compute_step_threshold(residuals: Floats) -> float:
    """Use an effective sample size, since days without change say nothing about the variance."""
    squares = residuals**2 + 1e-12
    # This equals len(residuals) if they are normally distributed.
    effective_count = min(3 * squares.sum() ** 2 / (squares**2).sum(), len(residuals))
    deviation = np.sqrt(squares.sum() / (effective_count - 1))
    return float(
        max(
            deviation * compute_t_critical_value(_STEP_CONFIDENCE, effective_count - 1),
            residuals.max() * _MIN_STEP_RATIO,
        )
    )


def _fit_mixture(
    intervals: Floats, deltas: Floats, inliers: NDArray[np.intp], persistent_fraction: float
) -> tuple[float, float, float, float, float]:
    """Return the restricted log-likelihood, rate and variances of a generalized least squares fit.

    The variances are of the rate, one day's persistent noise and two builds' transient noise.
    """
    persistent, transient = persistent_fraction / intervals.mean(), 1 - persistent_fraction
    intervals, deltas = intervals[inliers], deltas[inliers]
    is_adjacent = np.abs(inliers[:, None] - inliers) == 1
    covariance = np.diag(persistent * intervals + transient) - is_adjacent * (transient / 2)
    lower = np.linalg.cholesky(covariance)
    x, y = np.linalg.solve(lower, np.column_stack([intervals, deltas])).T
    rate, degrees_of_freedom = x @ y / (x @ x), len(inliers) - 1
    scale = max(((y - rate * x) ** 2).sum() / degrees_of_freedom, 1e-12)
    log_likelihood = (
        -np.log(lower.diagonal()).sum() - (np.log(x @ x) + degrees_of_freedom * np.log(scale)) / 2
    )
    return log_likelihood, rate, scale / (x @ x), scale * persistent, scale * transient
