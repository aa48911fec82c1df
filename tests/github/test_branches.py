"""Pushes to a feature branch, such as copy-pr-bot's copy of a pull request."""

import pytest

from tests.conftest import get_library
from tests.github.fake.job import get_bot_comment
from tests.github.fake.server import FORK, make_error_response

GROWTH = '[[total]]\ngrowth = { bytes = "1%" }\n'


def push_pull_request_copy(github, jobs, head, stated_base, variant, into="main"):
    github.open_pull(7, head, stated_base, FORK, into=into)
    return jobs.run_push(head, variant, branch="pull-request/7")


def test_copy_gets_comment_and_still_fails_on_second_push(github, jobs, base):
    jobs.write_budget(GROWTH)
    head = base
    for _ in range(2):
        head = github.add_commit(head)
        result = push_pull_request_copy(github, jobs, head, base, "head-dim")
        assert (result.exit_code, result.outputs["baseline-commit"]) == (1, base)
        assert "❌" in get_bot_comment(github, 7)
        assert f"`{head[:7]}` against `{base[:7]}`" in get_bot_comment(github, 7)


def test_copy_is_compared_with_merge_base_of_the_target(github, jobs, base):
    synced = github.add_commit(base)
    tip = github.add_commit(synced)
    for commit in (synced, tip):
        jobs.run_push(commit, branch="release/1.0")
    result = push_pull_request_copy(
        github, jobs, github.add_commit(synced), base, "base", into="release/1.0"
    )
    assert result.outputs["baseline-commit"] == synced


def test_copy_of_untrusted_code_is_never_a_baseline(github, jobs, base):
    head = github.add_commit(base)
    push_pull_request_copy(github, jobs, head, base, "head-dim")
    assert jobs.run_pull_request(head, "base").outputs["baseline-commit"] == base


def test_outdated_copy_does_not_comment(github, jobs, base):
    copied = github.add_commit(base)
    github.open_pull(7, github.add_commit(copied), base, FORK)
    result = jobs.run_push(copied, "head-dim", branch="pull-request/7")
    assert not github.comments
    assert "newer commit" in result.log


def test_copy_still_fails_if_pull_request_lookup_fails(github, jobs, base):
    jobs.write_budget(GROWTH)
    first = github.add_commit(base)
    push_pull_request_copy(github, jobs, first, base, "head-dim")
    github.inject_fault(
        "GET", "{pull_number}", make_error_response(403, "Resource not accessible by integration")
    )
    result = push_pull_request_copy(github, jobs, github.add_commit(first), base, "head-dim")
    assert result.exit_code == 1
    assert "Could not look up the pull request" in result.get_annotations("warning")


@pytest.mark.parametrize("event", ["push", "workflow_dispatch"])
def test_growth_on_a_branch_accumulates_across_pushes(github, jobs, base, event):
    jobs.write_budget(GROWTH)
    first = github.add_commit(base)
    assert jobs.run_push(first, "head-dim", branch="feature").exit_code == 1
    inputs = {"paths": get_library("head-dim"), "ref": "refs/heads/feature"}
    result = jobs.run_event(event, {"before": first}, github.add_commit(first), inputs)
    assert (result.exit_code, result.outputs["baseline-commit"]) == (1, base)


def test_branch_without_commits_is_not_compared_with_itself(github, jobs, base):
    tip = github.add_commit(base)
    jobs.run_push(tip)
    result = jobs.run_push(tip, payload={"before": "0" * 40}, branch="feature")
    assert result.outputs["baseline-commit"] == base


@pytest.mark.parametrize("base_name", ["release", "refs/heads/release"])
def test_base_input_selects_another_long_lived_branch(github, jobs, base, base_name):
    first = github.add_commit(base)
    second = github.add_commit(first)
    jobs.run_push(first, branch="release", base=base_name)
    assert (
        jobs.run_push(second, branch="release", base=base_name).outputs["baseline-commit"] == first
    )
    fix = github.add_commit(github.add_commit(second))
    assert jobs.run_push(fix, branch="fix", base=base_name).outputs["baseline-commit"] == second


@pytest.mark.parametrize("builds", ["head", "merge"])
def test_pull_request_input_applies_to_any_event(github, jobs, base, builds):
    tip, head = github.add_commit(base), github.add_commit(base)
    jobs.run_push(tip)
    github.open_pull(3, head, base)
    built_commit = head if builds == "head" else github.add_commit(tip, head)
    inputs = {"paths": get_library("head-dim"), "pull_request": "3", "commit": built_commit}
    jobs.run_event("workflow_dispatch", {}, tip, inputs)
    expected_base = base if builds == "head" else tip
    assert f"`{head[:7]}` against `{expected_base[:7]}`" in get_bot_comment(github, 3)
