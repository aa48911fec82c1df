"""The workflow_run job, and untrusted text from forks."""

import io
import json
import re
import zipfile
from dataclasses import replace

import cmarkgfm
import pytest
from msgspec import structs

import cubinsize
from cubinsize.github import artifacts, forks
from cubinsize.snapshot import store
from tests.conftest import get_library, get_snapshot
from tests.github.fake.job import get_bot_comment, list_workflow_commands
from tests.github.fake.server import FORK, make_error_response, make_zip

EXCEEDED_BUDGET = '[[template]]\nmatch = "*"\nbytes = "60 kB"\n'
UNTRUSTED_TEXTS = [
    "EVIL @EVIL #1 https://EVIL.example <img src=EVIL> [EVIL](x) **EVIL**",
    "EVIL` EVIL ``EVIL\\| EVIL | EVIL\\\\| EVIL</details>\\",
    "`EVIL\n\n::add-mask::EVIL\r::EVIL:: ##[error]EVIL %0A\u2028# EVIL\u202e`",
]


def change_artifact(github, run, change):
    (artifact,) = (
        artifact
        for artifact in github.artifacts
        if artifact["workflow_run"]["id"] == run and artifact["name"].startswith("cubinsize_pull-")
    )
    with zipfile.ZipFile(io.BytesIO(github.blobs[artifact["id"]])) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    github.blobs[artifact["id"]] = make_zip(files | change(files))


def make_request_edit(**fields):
    return lambda files: {"request.json": json.dumps(json.loads(files["request.json"]) | fields)}


def write_snapshot(snapshot, path):
    cubinsize.save_snapshot(snapshot, path)
    return path


def test_second_workflow_posts_the_comment_of_a_fork_run(github, jobs, base):
    jobs.write_budget(EXCEEDED_BUDGET)
    first = jobs.run_pull_request(base, "head-dim", repo=FORK)
    assert first.exit_code == 1
    assert not github.comments
    (jobs.workspace / "cubinsize.toml").unlink()
    second = jobs.run_workflow_run(first.id)
    assert second.exit_code == 0
    assert not list_workflow_commands(second.log)
    text, page = get_bot_comment(github).partition("\n")[2].split("[Full report]")
    # Outside the workspace, so not in the artifact.
    directory = f"{get_library('head-dim').parent}/"
    assert text == first.summary.partition("[Full report]")[0].replace(directory, "")
    assert f"/runs/{second.id}/artifacts/" in page  # the second workflow's page, not the fork's
    jobs.run_workflow_run(jobs.run_pull_request(base, "base", repo=FORK).id)
    assert "stayed at" in get_bot_comment(github)


def test_every_matrix_job_gets_comment_despite_a_corrupt_artifact(github, jobs, base):
    head = github.add_commit(base)
    for key in ("a", "b"):
        jobs.run_pull_request(
            base, "unroll", repo=FORK, head=head, run=5, key=key, baseline=get_library()
        )
    github.upload_artifact("cubinsize_pull-c", b"no zip", 5, head, FORK)
    github.upload_artifact("cubinsize_pull-d --> @e", b"", 5, head, FORK)
    github.upload_artifact("wheels", b"no zip", 5, head, FORK)
    result = jobs.run_workflow_run(5)
    assert result.exit_code == 2
    assert len(list_workflow_commands(result.log)) == 2
    assert [body.split()[1] for body in github.list_comment_bodies(1)] == [
        "cubinsize:a",
        "cubinsize:b",
    ]
    assert "the file that its run gave" in github.list_comment_bodies(1)[0]
    assert github.artifacts[-1]["name"] == "cubinsize-reports"


@pytest.mark.parametrize("inputs", [{"threshold": "90%"}, {"comment": "never"}])
def test_first_workflow_inputs_decide_whether_to_comment(github, jobs, base, inputs):
    assert (
        jobs.run_workflow_run(
            jobs.run_pull_request(base, "head-dim", repo=FORK, **inputs).id
        ).exit_code
        == 0
    )
    assert not github.comments


def test_first_workflow_base_and_report_inputs_apply_to_second(github, jobs, base):
    tip = github.add_commit(base)
    jobs.run_push(tip)
    jobs.run_workflow_run(
        jobs.run_pull_request(tip, "head-dim", repo=FORK, base=base, report="never").id
    )
    assert f"against `{base[:7]}`" in get_bot_comment(github)
    assert "Full report" not in get_bot_comment(github)


def test_artifact_cannot_target_another_pull_request(github, jobs, base):
    github.open_pull(2, github.add_commit(base), base)
    run = jobs.run_pull_request(base, "head-dim", repo=FORK).id
    change_artifact(github, run, make_request_edit(number=2))
    assert jobs.run_workflow_run(run).exit_code == 0
    assert not github.comments


@pytest.mark.parametrize(
    "changes",
    [
        {"head_sha": "d" * 40},
        {"event": "push"},
        {"head_repository": None},
        {"head_repository": FORK | {"id": 9}},
    ],
)
def test_only_current_head_of_open_pull_request_gets_comment(github, jobs, base, changes):
    run = jobs.run_pull_request(base, "head-dim", repo=FORK).id
    assert jobs.run_workflow_run(run, **changes).exit_code == 0
    assert not github.comments


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: {"build.snap": b"**markdown**"}, "not a cubinsize snapshot"),
        (lambda _: {"request.json": b"["}, "request.json"),
        (lambda _: {"budget.toml": b"::add-mask::x ##[error]"}, "not valid TOML"),
        (
            lambda _: {"budget.toml": f'{EXCEEDED_BUDGET}arch = "call-me_1"'},
            "is not an architecture",
        ),
        (make_request_edit(built="../../user"), "request.json"),
        (make_request_edit(text="**markdown**"), "request.json"),
    ],
)
def test_invalid_artifact_is_refused(github, jobs, base, change, cause):
    jobs.write_budget(EXCEEDED_BUDGET)
    run = jobs.run_pull_request(base, "head-dim", repo=FORK).id
    change_artifact(github, run, change)
    result = jobs.run_workflow_run(run)
    (error,) = list_workflow_commands(result.log)
    assert result.exit_code == 2
    assert cause in error
    assert "##[" not in error
    assert not github.comments


@pytest.mark.parametrize(
    "field", [{"toolkit": "www.example.com"}, {"kind": "@octo"}, {"arch": "call-me_1"}]
)
def test_unquoted_fields_must_have_known_values(github, jobs, base, tmp_path, field):
    run, real = jobs.run_pull_request(base, "head-dim", repo=FORK).id, get_snapshot("head-dim")
    forged = replace(real, images=[structs.replace(image, **field) for image in real.images])
    change_artifact(
        github, run, lambda _: {"build.snap": write_snapshot(forged, tmp_path / "s").read_bytes()}
    )
    assert jobs.run_workflow_run(run).exit_code == 2
    assert not github.comments


def test_artifact_size_and_count_are_limited(github, jobs, base, monkeypatch):
    run = jobs.run_pull_request(base, "head-dim", repo=FORK).id
    change_artifact(github, run, lambda _: {"build.snap": bytes(2 << 20)})
    monkeypatch.setattr(artifacts, "MAX_RESPONSE_BYTES", 1 << 20)
    assert "larger than 1 MiB" in jobs.run_workflow_run(run).get_annotations("error")
    for index in range(forks.MAX_COMMENTS):
        github.upload_artifact(f"cubinsize_pull-{index}", b"", run, base, FORK)
    assert "the limit is 64" in jobs.run_workflow_run(run).get_annotations("error")


def test_fork_symbols_are_never_demangled(github, jobs, monkeypatch):
    run = jobs.run_pull_request(
        github.add_commit(), "head-dim", repo=FORK, baseline=get_library()
    ).id
    monkeypatch.setattr(store, "NAMING_VERSION", -1)
    monkeypatch.setattr(store, "get_stable_name", lambda *_, **__: pytest.fail("demangled"))
    jobs.run_workflow_run(run)
    assert "grew by" in get_bot_comment(github)


def test_second_workflow_fails_if_it_cannot_comment(github, jobs, base):
    run = jobs.run_pull_request(base, "head-dim", repo=FORK).id
    github.inject_fault(
        "POST", "/comments", make_error_response(403, "Resource not accessible by integration")
    )
    assert jobs.run_workflow_run(run).exit_code == 2


@pytest.mark.parametrize("variant", ["head-dim", "unroll-renamed", "debug", "arch"])
@pytest.mark.parametrize("payload", UNTRUSTED_TEXTS)
def test_untrusted_text_stays_in_code_spans_and_out_of_commands(
    github, jobs, tmp_path, payload, variant
):
    def inject_payload(snapshot):
        texts = {
            name: [payload + text for text in getattr(snapshot, name)]
            for name in ("symbols", "names", "templates")
        }
        sources = dict.fromkeys(["identifier", "unit_id", "file_symbol"], payload)
        return replace(
            snapshot,
            files=[structs.replace(file, name=payload, member=payload) for file in snapshot.files],
            images=[structs.replace(image, **sources) for image in snapshot.images],
            **texts,
        )

    quoted = json.dumps(payload)
    jobs.write_budget(
        f'deny = ["device-debug"]\n[[kernel]]\ninstructions = 1\nreason = {quoted}\n'
        f"[[template]]\nfile = {quoted}\nbytes = 1\n[[kernel]]\nname = {quoted}\nbytes = 1\n"
        f"[[total]]\nfile = {quoted}\nbytes = 1\n[[kernel]]\nmatch = {quoted}\nspills = 0\n"
    )
    old, new = (
        write_snapshot(inject_payload(get_snapshot(build_name)), tmp_path / build_name)
        for build_name in ("base", variant)
    )
    first = jobs.run_pull_request(github.add_commit(), new, repo=FORK, baseline=old)
    change_artifact(github, first.id, make_request_edit(budget_name=payload))
    second = jobs.run_workflow_run(first.id)

    for text in (get_bot_comment(github), first.summary):
        html = cmarkgfm.github_flavored_markdown_to_html(text, cmarkgfm.Options.CMARK_OPT_UNSAFE)
        assert html.count("EVIL") > 10
        assert "EVIL" not in re.sub(r"<code>[^<]*</code>", "", html)
    assert not list_workflow_commands(second.log)
    for line in list_workflow_commands(first.log):
        assert re.match(r"::(error|warning) title=cubinsize[,:]", line)
        assert "##[" not in line
        assert "%0A" not in line
