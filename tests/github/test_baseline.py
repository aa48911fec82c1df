"""Selection of the baseline snapshot."""

import subprocess

import pytest

import cubinsize
from tests.conftest import get_library, get_snapshot
from tests.github.fake.job import get_bot_comment
from tests.github.fake.server import FORK, make_error_response, make_zip


def format_size_delta(old, new):
    return str(get_library(new).stat().st_size - get_library(old).stat().st_size)


def make_artifact(variant, directory):
    cubinsize.save_snapshot(get_snapshot(variant), directory / "snapshot")
    return make_zip({"build.snap": (directory / "snapshot").read_bytes()})


def test_push_uploads_snapshot_even_if_over_budget(github, jobs):
    jobs.write_budget('[[total]]\nfile_bytes = "1 kB"\n')
    commit = github.add_commit()
    assert jobs.run_push(commit).exit_code == 1
    assert github.artifacts[0]["name"] == f"cubinsize-ci.build-{commit}"
    assert jobs.run_pull_request(commit, "unroll").outputs[
        "file-bytes-change"
    ] == format_size_delta("base", "unroll")


def test_base_is_merge_parent_not_stale_event_base(github, jobs, base):
    tip = github.add_commit(base)
    jobs.run_push(tip, "head-dim")
    result = jobs.run_pull_request(tip, "head-dim", head=github.add_commit(base), stated_base=base)
    assert (result.outputs["baseline-commit"], result.outputs["file-bytes-change"]) == (tip, "0")


def test_head_build_is_compared_with_merge_base(github, jobs, base):
    def run_git(*arguments):
        settings = "-c", "user.name=a", "-c", "user.email=a@github.example"
        return subprocess.check_output(["git", *settings, *arguments], text=True).strip()

    synced = github.add_commit(base)
    tip = github.add_commit(synced)
    jobs.run_push(synced), jobs.run_push(tip, "head-dim")
    run_git("init", "-q"), run_git("commit", "-q", "--no-gpg-sign", "--allow-empty", "-m", "head")
    head = github.add_commit(synced, sha=run_git("rev-parse", "HEAD"))
    result = jobs.run_pull_request(tip, "unroll", head=head, stated_base=base)
    assert result.outputs["baseline-commit"] == synced


@pytest.mark.parametrize(
    ("in_head", "in_merge"),
    [
        ({"a.cu": "old"}, {"a.cu": "new"}),
        ({}, {"src/added.cu": "new"}),
        ({"removed.cu": "old"}, {}),
        ({"a.cu": "old", "built.h": "old"}, {"a.cu": "new", "built.h": "new"}),
    ],
)
@pytest.mark.parametrize("checked_out", ["head", "merge", "nothing"])
def test_workspace_files_distinguish_head_from_merge_without_git(
    github, jobs, base, in_head, in_merge, checked_out
):
    def hash_blob(text):
        command = ["git", "hash-object", "--stdin"]
        return subprocess.check_output(command, input=text, text=True).strip()

    tip, head = github.add_commit(base), github.add_commit(base)
    merge = github.add_commit(tip, head)
    jobs.run_push(tip)
    for commit, files in {head: in_head, merge: in_merge}.items():
        github.trees[commit] = {name: hash_blob(text) for name, text in files.items()}
    if checked_out != "nothing":
        files = {".github/ci.yml": ""} | (in_head if checked_out == "head" else in_merge)
        for name, text in (files | {"built.h": "rewritten by the build"}).items():
            (jobs.workspace / name).parent.mkdir(exist_ok=True)
            (jobs.workspace / name).write_text(text)
    result = jobs.run_pull_request(tip, "base", head=head, merge=merge)
    assert result.outputs["baseline-commit"] == (base if checked_out == "head" else tip)


def test_commit_input_names_built_commit(github, jobs, base):
    tip, head = github.add_commit(base), github.add_commit(base)
    jobs.run_push(tip)
    assert (
        jobs.run_pull_request(tip, "base", head=head, commit=head).outputs["baseline-commit"]
        == base
    )


def test_nearest_first_parent_is_fallback_baseline_and_is_reported(github, jobs, base):
    side = github.add_commit(base)
    jobs.run_push(side, "debug")
    for _ in range(120):  # more than a page of history lies between the merge and its first parent
        side = github.add_commit(side)
    tip = github.add_commit(github.add_commit(base, side))
    assert jobs.run_pull_request(tip, "unroll").outputs["baseline-commit"] == base
    expected = f"`{tip[:7]}` has no snapshot, so this compares with `{base[:7]}`, 2 commits earlier"
    assert expected in get_bot_comment(github)


@pytest.mark.parametrize(("distance", "is_found"), [(20, True), (21, False)])
def test_baseline_search_is_limited_to_twenty_commits(github, jobs, base, distance, is_found):
    tip = base
    for _ in range(distance):
        tip = github.add_commit(tip)
    assert jobs.run_pull_request(tip, "base").outputs["baseline-commit"] == (
        base if is_found else ""
    )


def test_baseline_is_found_after_many_later_pushes(github, jobs, base):
    for run in range(1000, 1200):
        github.upload_artifact("cubinsize_saved-ci.build", b"", run, github.add_commit(base))
    assert jobs.run_pull_request(base, "base").outputs["baseline-commit"] == base


@pytest.mark.parametrize("has_old_snapshot", [False, True])
@pytest.mark.parametrize("flow", ["merge", "no git", "head", "head, no git", "copy", "push"])
def test_missing_baseline_takes_no_more_than_six_requests(github, jobs, flow, has_old_snapshot):
    tip = github.add_commit()
    if has_old_snapshot:
        jobs.run_push(tip)
    for _ in range(150):
        tip = github.branches["main"] = github.add_commit(tip)
    head = github.add_commit(tip)
    merge = github.add_commit(tip, head)
    github.exchanges.clear()
    if flow in ("copy", "push"):
        github.open_pull(1, head, tip)
        result = jobs.run_push(head, branch="pull-request/1" if flow == "copy" else "feature")
    else:
        if flow == "head, no git":
            github.trees[head] = {"gone.cu": "0" * 40}
            (jobs.workspace / "gone.cu").touch()
        commit = {"merge": merge, "head": head}.get(flow, "")
        result = jobs.run_pull_request(tip, "base", head=head, merge=merge, commit=commit)
    assert f"the base commit `{tip[:7]}`" in result.summary
    assert "No baseline" in result.summary
    assert len(github.exchanges) <= 6


@pytest.mark.parametrize("has_git", [True, False])
def test_pull_request_comment_takes_no_more_than_six_requests(github, jobs, has_git):
    jobs.write_budget('[[total]]\ngrowth = { bytes = "1%" }\n')
    tip = github.add_commit()
    merge = github.add_commit(tip, head := github.add_commit(tip))
    github.exchanges.clear()
    jobs.run_pull_request(tip, "base", head=head, merge=merge, commit=merge if has_git else "")
    assert "No baseline" in get_bot_comment(github)
    assert len(github.exchanges) <= 6


def test_missing_baseline_gives_unknown_change_not_zero(github, jobs):
    jobs.write_budget('[[total]]\ngrowth = { bytes = "1%" }\n')
    first = github.add_commit()
    result = jobs.run_pull_request(first, "head-dim")
    assert result.exit_code == 0
    assert result.outputs["bytes-change"] == result.outputs["instructions-change"] == ""
    assert "No baseline, so the change is unknown" in get_bot_comment(github)
    assert "grew" not in get_bot_comment(github)
    assert "line=2" in result.get_annotations("warning")
    assert jobs.run_pull_request(first, "head-dim", require_baseline="true").exit_code == 1


def test_only_unexpired_artifact_of_same_repository_and_commit_is_trusted(
    github, jobs, base, tmp_path
):
    name, other = f"cubinsize-ci.build-{base}", make_artifact("head-dim", tmp_path)
    github.upload_artifact(name, other, 1, base, FORK)
    github.upload_artifact(name, other, 2, base, expired=True)
    github.upload_artifact(name, other, 3, github.add_commit(base))
    assert jobs.run_pull_request(base, "unroll").outputs["file-bytes-change"] == format_size_delta(
        "base", "unroll"
    )


def test_baseline_is_found_behind_a_page_of_fork_artifacts(github, jobs):
    commit = github.add_commit()
    jobs.run_push(commit)
    for run in range(1000, 1101):
        github.upload_artifact(f"cubinsize-ci.build-{commit}", b"", run, commit, FORK)
    assert jobs.run_pull_request(commit, "base").outputs["baseline-commit"] == commit


@pytest.mark.parametrize(
    "data", [b"no zip", make_zip({"other": ""}), make_zip({"build.snap": "x"})]
)
def test_corrupt_artifact_is_skipped_with_warning(github, jobs, base, data):
    tip = github.add_commit(base)
    github.upload_artifact(f"cubinsize-ci.build-{tip}", data, 1, tip)
    result = jobs.run_pull_request(tip, "base")
    assert result.outputs["baseline-commit"] == base
    assert f"Skipped the snapshot of {tip}" in result.get_annotations("warning")


def test_artifact_that_expires_after_listing_is_skipped(github, jobs, base):
    tip = github.add_commit(base)
    jobs.run_push(tip)
    github.inject_fault("GET", "{archive_format}", make_error_response(410, "Artifact has expired"))
    assert jobs.run_pull_request(tip, "base").outputs["baseline-commit"] == base


def test_failed_search_is_distinguished_from_missing_snapshot(github, jobs, base):
    github.inject_fault(
        "GET", "/artifacts", make_error_response(403, "Resource not accessible by integration")
    )
    result = jobs.run_pull_request(base, "unroll")
    assert (result.exit_code, result.outputs["baseline-commit"]) == (0, "")
    assert "it could not be fetched" in result.summary
    assert "403" in result.get_annotations("warning")


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_growth_limit_fails_if_baseline_cannot_be_fetched(github, jobs, base, is_corrupt):
    jobs.write_budget('[[total]]\ngrowth = { bytes = "1%" }\n')
    if is_corrupt:
        github.blobs = dict.fromkeys(github.blobs, b"no zip")
    else:
        github.inject_fault("GET", "/artifacts", make_error_response(500, "Down"), times=9)
    result = jobs.run_pull_request(base, "base")
    assert (result.exit_code, result.outputs["baseline-commit"]) == (1, "")
    assert "could not be fetched" in result.summary


def test_failed_check_is_in_the_log(jobs, base):
    jobs.write_budget("[[total]]\nkernels = 1\n")
    assert "The total is over budget" in jobs.run_pull_request(base, "base").log


def test_baseline_input_replaces_search(github, jobs):
    result = jobs.run_pull_request(github.add_commit(), "unroll", baseline=get_library("base"))
    assert result.outputs["file-bytes-change"] == format_size_delta("base", "unroll")
    assert not github.list_requests("GET", "/artifacts")
    assert (
        jobs.run_pull_request(github.add_commit(), "unroll", baseline="missing.snap").exit_code == 2
    )


def test_push_is_compared_with_previous_branch_tip(github, jobs, base):
    middle = github.add_commit(base)
    jobs.run_push(middle)
    tip = github.add_commit(middle)
    for payload, expected in [
        ({"before": base}, base),
        ({"before": "0" * 40}, middle),
        ({"before": github.add_commit(base), "forced": True}, base),
    ]:
        assert jobs.run_push(tip, payload=payload).outputs["baseline-commit"] == expected


def test_merge_queue_is_checked_against_base_without_comment(github, jobs, base):
    jobs.write_budget('[[total]]\ngrowth = { bytes = "1%" }\n')
    group = github.add_commit(github.add_commit(base))
    inputs = {"paths": get_library("head-dim")}
    result = jobs.run_event("merge_group", {"merge_group": {"base_sha": base}}, group, inputs)
    assert (result.exit_code, result.outputs["baseline-commit"]) == (1, base)
    assert "no snapshot" not in result.summary
    assert not github.comments
