"""The forecast, on series whose true date is known from how they were made."""

import datetime
from dataclasses import replace

import numpy as np
import pytest

from cubinsize.commands.history.forecast import Cap, compute_projections
from cubinsize.commands.history.points import make_point
from tests.builder import make_kernel, make_snapshot

START = datetime.date(2025, 1, 1)
BLANK = make_point(make_snapshot(make_kernel("k()")))
PER_DAY = 1000


def get_date(day_offset):
    return START + datetime.timedelta(int(day_offset))


def compute_projection(days, sizes, size_limit):
    points = [
        replace(
            BLANK,
            label=f"b{index}",
            date=None if day_offset is None else get_date(day_offset),
            file_bytes=int(size),
        )
        for index, (day_offset, size) in enumerate(zip(days, sizes, strict=True))
    ]
    return compute_projections(points, [Cap("option", "file_bytes", int(size_limit))])[0]


def run_trial(seed, noise, build_count):
    """Return (projection after `build_count` builds, last day, day of reaching the limit)."""
    random = np.random.default_rng(seed)
    days = random.integers(4, 11, build_count * 20).cumsum()
    week = 7 * PER_DAY
    trend = 10**7 + days * float(PER_DAY)
    if noise == "lasting":
        trend += random.normal(0, week / 2, len(days)).cumsum()
    elif noise == "bursts":  # half of the builds add nothing
        trend = (
            10**7
            + (
                random.integers(2, size=len(days)) * random.exponential(2 * week, len(days))
            ).cumsum()
        )
    for index in random.choice(np.arange(1, build_count), random.integers(3), replace=False):
        trend[index:] += random.choice([-1, 1]) * random.uniform(10, 60) * week
    sizes = trend + random.normal(0, week, len(days)) * (noise == "passing")
    size_limit = trend[build_count - 1] + random.uniform(0.5, 1.5) * build_count * week
    crossing = build_count + np.argmax(trend[build_count:] > size_limit)
    true_day = np.interp(
        size_limit, trend[crossing - 1 : crossing + 1], days[crossing - 1 : crossing + 1]
    )
    return (
        compute_projection(days[:build_count], sizes[:build_count], size_limit),
        days[build_count - 1],
        true_day,
    )


@pytest.mark.parametrize(
    ("noise", "build_count"),
    [("passing", 15), ("passing", 50), ("lasting", 15), ("lasting", 50), ("bursts", 50)],
)
def test_range_contains_true_date_in_80_percent_of_trials(noise, build_count):
    trials = [run_trial(seed, noise, build_count) for seed in range(200)]
    dated = [
        (projection.forecast, last, true_day)
        for projection, last, true_day in trials
        if projection.forecast
    ]
    hit_count = sum(
        forecast.earliest <= get_date(true_day) <= forecast.latest
        for forecast, _, true_day in dated
    )
    widths = [
        (forecast.latest - forecast.earliest).days / (true_day - last)
        for forecast, last, true_day in dated
    ]
    print(
        f"{hit_count} of {len(dated)} ranges held; median width {np.median(widths):.2f} of the wait"
    )
    assert hit_count >= 0.8 * len(trials)
    assert np.median(widths) < 2


@pytest.mark.parametrize("step", [-400_000, 400_000])
@pytest.mark.parametrize("step_index", [1, 5, 9])
def test_step_shifts_level_but_not_trend(step, step_index):
    days = np.arange(10) * 10
    sizes = 10**6 + days * PER_DAY + step * (np.arange(10) >= step_index)
    projection = compute_projection(days, sizes, sizes[-1] + 50_500)
    assert (projection.forecast.earliest, projection.forecast.latest) == (
        get_date(140),
        get_date(141),
    )
    assert (projection.per_month, projection.steps_left_out) == (pytest.approx(30_437.5, abs=1), 1)


def test_long_interval_is_not_a_step():
    days = np.array([0, 1, 2, 3, 200, 201, 202, 203])
    projection = compute_projection(
        days, 10**6 + days * PER_DAY + [0, 9, -7, 3, 40, 31, 45, 38], 1_303_000
    )
    assert projection.steps_left_out == 0
    assert projection.forecast.earliest <= get_date(303) <= projection.forecast.latest


def test_late_backport_is_excluded():
    days = np.array([0, 10, 45, 20, 30, 40, 50])
    sizes = 10**6 + np.array([0, 10, 11, 20, 30, 40, 50]) * PER_DAY
    projection = compute_projection(days, sizes, 1_100_500)
    assert (projection.days, projection.forecast.earliest) == (6, get_date(100))


@pytest.mark.parametrize(
    ("days", "sizes", "status"),
    [
        ([0, 1, 2, 3], [10, 20, 30, 40], "too-few-points"),
        ([0, 0, 0, 1, 1, 1], [10, 20, 30, 40, 50, 60], "too-few-points"),
        ([None] * 6, [10, 20, 30, 40, 50, 60], "too-few-points"),
        (range(6), [50] * 6, "no-trend"),
        (range(6), [60, 50, 40, 30, 20, 10], "no-trend"),
        (range(6), [10, 10, 10, 90, 90, 90], "no-trend"),
        (range(6), [50, 58, 45, 56, 47, 55], "no-trend"),
        (range(0, 6000, 1000), [1, 2, 3, 4, 5, 6], "distant"),
        (range(6), [10, 20, 30, 40, 50, 101], "over"),
    ],
)
def test_insufficient_data_gives_no_date(days, sizes, status):
    projection = compute_projection(days, sizes, 100)
    assert (projection.status, projection.forecast) == (status, None)


def test_noise_is_rarely_a_trend():
    flat = (np.random.default_rng(seed).normal(10**6, 1000, 20) for seed in range(100))
    assert (
        sum(compute_projection(range(20), sizes, 1_010_000).forecast is not None for sizes in flat)
        <= 5
    )


def test_over_since_is_the_last_crossing():
    assert compute_projection(range(5), [101, 90, 100, 102, 103], 100).over_since == "b3"
