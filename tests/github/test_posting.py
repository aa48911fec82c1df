"""When a comment is created or updated, and how API errors are handled."""

import socket
import time

import pytest

from cubinsize.github import api
from cubinsize.output.views import review as comment
from tests.github.fake import openapi
from tests.github.fake.job import format_marker, get_bot_comment
from tests.github.fake.server import (
    APP_TOKEN,
    BOT,
    NOT_FOUND,
    READ_TOKEN,
    USER_TOKEN,
    MockResponse,
    make_error_response,
)

EXCEEDED_BUDGET = '[[total]]\nfile_bytes = "1 kB"\n'


def test_second_push_updates_comment_even_without_change(github, jobs, base):
    first = jobs.run_pull_request(base, "head-dim")
    assert get_bot_comment(github).startswith(format_marker() + "\n")
    assert "grew by" in get_bot_comment(github)
    second = jobs.run_pull_request(base, "base")
    assert "stayed at" in get_bot_comment(github)
    assert first.outputs["comment-url"] == second.outputs["comment-url"]


def test_unchanged_comment_is_not_updated(github, jobs, base):
    jobs.uploads_succeed, head = False, github.add_commit(base)
    for _ in range(2):
        jobs.run_pull_request(base, "head-dim", head=head, run=7)
    assert len(github.list_comment_bodies(1)) == 1
    assert not github.list_requests("PATCH")


@pytest.mark.parametrize(
    ("variant", "inputs", "comments"),
    [
        ("base", {}, 0),
        ("base", {"comment": "Always"}, 1),
        ("head-dim", {"comment": "never"}, 0),
        ("namespace", {"threshold": "0%", "kernel_threshold": "0%"}, 0),  # renames grow the file
        ("defaulted", {"threshold": "0%", "kernel_threshold": "0%"}, 0),
        ("head-dim", {"threshold": "30 kB"}, 1),
        ("head-dim", {"threshold": "50 kB"}, 0),
        ("head-dim", {"threshold": "90%"}, 0),
        ("unroll", {"threshold": "90%"}, 1),
        ("unroll", {"threshold": "90%", "kernel_threshold": "900%"}, 0),
        ("debug", {"threshold": "1 GB", "kernel_threshold": "90000%"}, 1),
    ],
)
def test_thresholds_decide_whether_to_comment(github, jobs, base, variant, inputs, comments):
    result = jobs.run_pull_request(base, variant, **inputs)
    assert (result.exit_code, len(github.list_comment_bodies(1))) == (0, comments)
    assert "libattention.so" in result.summary


def test_action_comment_is_found_on_second_page_among_similar_ones(github, jobs, base):
    pasted = f"{format_marker()}\nnot ours"
    others = [
        ("stranger", pasted),
        (None, pasted),
        (BOT, None),
        (BOT, f"quoted:\n{format_marker()}"),
    ]
    others += [(BOT, format_marker("ci.build-2")), *[("stranger", "+1")] * 100]
    for login, body in [*others, (BOT, f"{format_marker()}\r\nold")]:
        github.add_comment(1, login, body)
    jobs.run_pull_request(base, "head-dim")
    *before, last = github.list_comment_bodies(1)
    assert before == [body for _, body in others]
    assert "grew by" in last
    assert "/repositories/700/" in github.list_requests("GET", "/comments")[-1].path


def test_matrix_jobs_have_separate_baselines_and_comments(github, jobs):
    commit = github.add_commit()
    head = github.add_commit(commit)
    # equal as slugs
    matrices = {"base": {"image": "cuda:13/0"}, "head-dim": {"image": "cuda:13:0"}}
    for variant, matrix in matrices.items():
        jobs.run_push(commit, variant, matrix=matrix, run=1)
    for matrix in matrices.values():
        jobs.run_pull_request(commit, "unroll", head=head, matrix=matrix, run=2)
    first, second = github.list_comment_bodies(1)
    assert "grew by" in first
    assert "shrank by" in second


def test_duplicate_key_is_reported_and_does_not_overwrite(github, jobs, base):
    head = github.add_commit(base)
    jobs.run_pull_request(base, "head-dim", head=head, run=2)
    result = jobs.run_pull_request(base, "base", head=head, run=2)
    assert "its own `key`" in result.get_annotations("error")
    assert "grew by" in get_bot_comment(github)


def test_late_run_does_not_replace_comment_of_newer_commit(github, jobs, base):
    old_head = github.add_commit(base)
    stale = github.open_pull(1, old_head, base)
    jobs.run_pull_request(base, "head-dim")
    newer = get_bot_comment(github)
    inputs = {"paths": jobs.run_pull_request(base, "base", number=2).outputs["snapshot"]}
    result = jobs.run_event(
        "pull_request", {"pull_request": stale}, github.add_commit(base, old_head), inputs
    )
    assert get_bot_comment(github) == newer
    assert "newer commit" in result.log


@pytest.mark.parametrize(
    "inputs", [{"token": USER_TOKEN}, {"token": f"{APP_TOKEN}\n", "comment_author": "sizes[bot]"}]
)
def test_other_tokens_find_the_comment(github, jobs, base, inputs):
    for variant in ("head-dim", "unroll"):
        assert not jobs.run_pull_request(base, variant, **inputs).get_annotations("warning")
    assert len(github.list_comment_bodies(1)) == 1


def test_app_token_without_author_warns_with_required_input(jobs, base):
    result = jobs.run_pull_request(base, "head-dim", token=APP_TOKEN)
    assert "comment-author: sizes[bot]" in result.get_annotations("warning")


@pytest.mark.parametrize(("budget", "code"), [("format = 3", 0), (EXCEEDED_BUDGET, 1)])
def test_read_only_token_still_writes_summary_outputs_and_exit_code(
    github, jobs, base, budget, code
):
    jobs.write_budget(budget)
    result = jobs.run_pull_request(base, "head-dim", token=READ_TOKEN)
    assert (result.exit_code, result.outputs["violations"]) == (code, str(code))
    assert "grew by" in result.summary
    assert "pull-requests: write" in result.get_annotations("warning")
    assert not github.comments
    assert not jobs.sleep_durations


def test_concurrently_deleted_comment_is_recreated(github, jobs, base):
    github.add_comment(1, BOT, format_marker())
    github.inject_fault("PATCH", "", NOT_FOUND)
    jobs.run_pull_request(base, "head-dim")
    assert "grew by" in github.list_comment_bodies(1)[1]


@pytest.mark.parametrize("takes_effect", [True, False])
@pytest.mark.parametrize("reply", [None, MockResponse(502, b"<html>Unicorn</html>")])
def test_post_without_response_never_duplicates_comment(github, jobs, base, reply, takes_effect):
    github.inject_fault("POST", "/comments", reply, takes_effect=takes_effect)
    assert "comment-url" in jobs.run_pull_request(base, "head-dim").outputs
    assert len(github.list_comment_bodies(1)) == 1


@pytest.mark.parametrize(
    ("reply", "wait"),
    [
        (make_error_response(429, "Too many requests", {"retry-after": "7"}), 7),
        (
            make_error_response(
                403, "You have exceeded a secondary rate limit", {"retry-after": "9"}
            ),
            9,
        ),
        (make_error_response(403, "You have exceeded a secondary rate limit"), 60),
        (
            make_error_response(
                403, "Limit", {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1"}
            ),
            1,
        ),
    ],
)
def test_rate_limit_is_retried_after_the_delay(github, jobs, base, reply, wait):
    github.inject_fault("POST", "/comments", reply)
    jobs.run_pull_request(base, "head-dim")
    assert jobs.sleep_durations == [wait]
    assert len(github.list_comment_bodies(1)) == 1


def test_one_hour_rate_limit_is_not_retried(github, jobs, base):
    headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 3600)}
    github.inject_fault(
        "POST", "/comments", make_error_response(403, "API rate limit exceeded", headers)
    )
    result = jobs.run_pull_request(base, "head-dim")
    assert (result.exit_code, jobs.sleep_durations) == (0, [])
    assert "rate limit" in result.get_annotations("warning")
    assert "Grant" not in result.get_annotations("warning")


@pytest.mark.parametrize(
    "reply", [None, MockResponse(500, b"<html>"), MockResponse(200, b"<html>"), NOT_FOUND]
)
def test_persistent_error_is_warning_after_bounded_retries(github, jobs, base, reply):
    jobs.write_budget(EXCEEDED_BUDGET)
    github.inject_fault("GET", "/comments", reply, times=100)
    result = jobs.run_pull_request(base, "head-dim")
    assert result.exit_code == 1
    assert "Could not comment" in result.get_annotations("warning")
    assert len(github.list_requests("GET", "/comments")) <= 9


def test_unresponsive_server_times_out(github, jobs, base, monkeypatch):
    monkeypatch.setattr(api, "TIMEOUT_SECONDS", 0.02)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        github.url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        result = jobs.run_pull_request(base, "head-dim")
    assert result.exit_code == 0
    assert "ReadTimeout" in result.get_annotations("warning")


def test_bad_credentials_do_not_change_exit_code(jobs, base):
    result = jobs.run_pull_request(base, "head-dim", token="secret-revoked")
    assert result.exit_code == 0
    assert "401 Bad credentials" in result.get_annotations("warning")


@pytest.mark.parametrize("has_comment", [False, True])
def test_rejected_body_is_a_warning(github, jobs, base, monkeypatch, has_comment):
    if has_comment:
        github.add_comment(1, BOT, format_marker())
    monkeypatch.setattr(comment, "truncate_markdown", lambda text, _: text + "x" * 65536)
    result = jobs.run_pull_request(base, "head-dim")
    assert result.exit_code == 0
    assert "422 Validation Failed" in result.get_annotations("warning")


def test_token_is_not_sent_to_another_origin(github, jobs, base):
    link = {"Link": f'<{github.blob_origin}/api/v3/1>; rel="next"'}
    github.inject_fault("GET", "/comments", MockResponse(200, [], link))
    result = jobs.run_pull_request(base, "head-dim")
    assert "not under GITHUB_API_URL" in result.get_annotations("warning")
    assert len(github.blob_headers) == 1  # the baseline


def test_failed_download_does_not_log_signed_url(github, jobs, base):
    github.blobs.clear()
    result = jobs.run_pull_request(base, "head-dim")
    assert "503" in result.get_annotations("warning")
    assert "sig=" not in result.log + result.summary


@pytest.mark.skipif(not openapi.PATH, reason="set GITHUB_OPENAPI to hold the fake to the real API")
def test_openapi_check_detects_invalid_request_or_response(github, jobs, base):
    jobs.run_pull_request(base, "head-dim")
    call, reply = github.exchanges[-1]
    openapi.check_exchange(call, reply)
    for exchange in [
        (call, reply._replace(body={**reply.body, "id": "text"})),
        (call, reply._replace(status=200)),
        (call._replace(query={"sort": "id"}), reply),
        (call._replace(body={"text": ""}), reply),
    ]:
        with pytest.raises(AssertionError, match=r"integer|never answers|takes only|required"):
            openapi.check_exchange(*exchange)
