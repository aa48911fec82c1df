"""The series that each push passes to the next, and its display in the summary and the comment."""

import datetime
import io
import json
import zipfile
from dataclasses import replace
from itertools import pairwise

import pytest

from cubinsize.commands.history.points import make_point
from cubinsize.review import trend
from tests.conftest import get_library, get_snapshot
from tests.github.fake.job import get_bot_comment
from tests.github.fake.server import FORK, make_error_response, make_zip

TODAY = datetime.date(2026, 6, 1)
SIZE = get_library().stat().st_size


@pytest.fixture(autouse=True)
def fixed_date(monkeypatch):
    monkeypatch.setattr(trend, "get_current_date", lambda: TODAY)


def find_artifact_id(github, commit):
    return next(
        artifact["id"] for artifact in github.artifacts if artifact["name"].endswith(commit)
    )


def read_members(github, commit):
    artifact = zipfile.ZipFile(io.BytesIO(github.blobs[find_artifact_id(github, commit)]))
    return {name: artifact.read(name) for name in artifact.namelist()}


def list_series_commits(github, commit):
    return [point["commit"] for point in json.loads(read_members(github, commit)["series.json"])]


def put_series(github, commit, data):
    github.blobs[find_artifact_id(github, commit)] = make_zip(
        read_members(github, commit) | {"series.json": data}
    )


def make_series_entry(days_ago=1, **changes):
    """Return a point of a series that grows by 100 bytes a day."""
    date, size = TODAY - datetime.timedelta(days_ago), SIZE - 100 * days_ago
    point = {"commit": f"{days_ago:040x}", "date": str(date), "totals": {"file_bytes": size}}
    return point | {"capped": {}} | changes


def push_child_commit(github, jobs, parent, variant="base"):
    commit = github.add_commit(parent)
    return commit, jobs.run_push(commit, variant)


def test_five_pushes_make_a_series_of_five(github, jobs, base):
    commits, variants = [base], ["base", "unroll", "ptx", "head-dim", "arch"]
    for variant in variants[1:]:
        commit, result = push_child_commit(github, jobs, commits[-1], variant)
        commits.append(commit)
    series = json.loads(read_members(github, commit)["series.json"])
    assert [(point["commit"], point["totals"]["file_bytes"]) for point in series] == [
        (sha, get_library(variant).stat().st_size)
        for sha, variant in zip(commits, variants, strict=True)
    ]
    rows = [line for line in result.summary.splitlines() if "█" in line]
    assert [row.split("`")[1] for row in rows] == [sha[:7] for sha in commits]


@pytest.mark.parametrize("skipped", [2, 30])  # within the search for a baseline, and past it
def test_skipped_pushes_lose_only_the_points(github, jobs, base, skipped):
    tip = second = push_child_commit(github, jobs, base)[0]
    for _ in range(skipped):
        tip = github.add_commit(tip)
    github.exchanges.clear()
    last, _ = push_child_commit(github, jobs, tip)
    assert list_series_commits(github, last) == [base, second, last]
    assert len(github.exchanges) <= 6


def test_push_with_api_error_loses_only_the_point(github, jobs, base):
    github.inject_fault("GET", "/artifacts", make_error_response(500, "Down"), times=3)
    failed_commit, result = push_child_commit(github, jobs, base)
    assert "failed" in result.get_annotations("warning")
    last, _ = push_child_commit(github, jobs, failed_commit)
    assert list_series_commits(github, last) == [base, last]


def test_fork_series_is_never_used(github, jobs, base):
    fork_commit = github.add_commit()
    data = make_zip(
        read_members(github, base) | {"series.json": json.dumps([make_series_entry()]).encode()}
    )
    for name in (f"cubinsize-ci.build-{fork_commit}", "cubinsize_saved-ci.build"):
        github.upload_artifact(name, data, 900, fork_commit, FORK)
    last, _ = push_child_commit(github, jobs, fork_commit)
    assert list_series_commits(github, last) == [base, last]


@pytest.mark.parametrize(
    "series",
    [
        b"\xff[",
        b"[" * 100_000,
        b" " * (5 << 20) + b"[]",
        {"commit": "x"},
        [make_series_entry()] * 101,
        [make_series_entry(commit="@octo <img>")],
        [make_series_entry(date="2026-13-01")],
        [make_series_entry(totals={})],
        [make_series_entry(totals={"file_bytes": -1})],
        [make_series_entry(totals={"file_bytes": 10**30})],
        [make_series_entry(capped={str(index): 1 for index in range(31)})],
    ],
    ids=lambda series: repr(series)[-30:],
)
def test_corrupt_series_is_skipped_and_the_snapshot_used(github, jobs, base, series):
    second, _ = push_child_commit(github, jobs, base)
    put_series(github, second, series if isinstance(series, bytes) else json.dumps(series).encode())
    last, result = push_child_commit(github, jobs, second)
    assert (result.exit_code, result.outputs["baseline-commit"]) == (0, second)
    assert "Skipped the series" in result.get_annotations("warning")
    assert list_series_commits(github, last) == [base, last]


def test_extreme_values_in_series_are_accepted(github, jobs, base):
    jobs.write_budget('[[total]]\nfile_bytes = "1 MB"\nfixed = true\n')
    dates = ["0001-01-01", "0001-01-02", "9999-12-31", "1000-01-01", "2000-01-01", "2000-01-02"]
    sizes = [0, 1 << 48, 0, 0, 1 << 48, 0]
    series = [
        make_series_entry(date=d, totals={"file_bytes": s})
        for d, s in zip(dates, sizes, strict=True)
    ]
    put_series(github, base, json.dumps(series).encode())
    _, result = push_child_commit(github, jobs, base)
    assert result.exit_code == 0
    assert "over 7 builds" in result.summary


@pytest.mark.parametrize("repo", [{}, {"repo": FORK}], ids=["own", "fork"])
@pytest.mark.parametrize(("days", "is_mentioned"), [(80, True), (100, False)])
def test_comment_names_size_limit_that_is_near(github, jobs, base, days, is_mentioned, repo):
    jobs.write_budget(f"[[total]]\nfile_bytes = {SIZE + 100 * days + 50}\nfixed = true\n")
    put_series(
        github, base, json.dumps([make_series_entry(ago) for ago in range(60, 0, -10)]).encode()
    )
    result = jobs.run_pull_request(base, "base", comment="always", **repo)
    if repo:
        jobs.run_workflow_run(result.id)
    date = f"between {TODAY + datetime.timedelta(days)} and"
    assert date in result.summary
    assert sum(date in line for line in get_bot_comment(github).splitlines()) == is_mentioned
    assert "█" not in get_bot_comment(github)


def test_downsampling_keeps_first_and_newest_points_without_wide_intervals():
    first, points = make_point(get_snapshot()), []
    for push in range(1500):  # three a day
        date = TODAY + datetime.timedelta(push // 3)
        points = trend.reduce_points([*points, replace(first, label=push, date=date)])
    pushes = [point.label for point in points]
    assert (len(pushes), pushes[0], pushes[-10:]) == (100, 0, [*range(1490, 1500)])
    assert max(new - old for old, new in pairwise(pushes)) < 30 * 3
