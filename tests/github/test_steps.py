"""Inputs, outputs, annotations, the exit code and the comment's content."""

import re
import shutil
from dataclasses import replace

import pytest
import yaml

import cubinsize
from cubinsize.output.views.review import truncate_markdown
from tests.conftest import ROOT, get_library, get_snapshot
from tests.github.fake.job import get_bot_comment, list_workflow_commands, load_action

BUDGET = """\
[[total]]
file_bytes = "1 MB"

[[template]]
match = "*"
bytes = "60 kB"
"""


def test_comment_has_every_part_in_order(github, jobs, base):
    jobs.write_budget(BUDGET)
    result = jobs.run_pull_request(base, "head-dim")
    parts = ["❌", "new instantiations", "| Limit |", "--update", "<details>", "cubinsize explain"]
    parts += ["| Cause |", "| added |", "Budget headroom", "[Full report]"]
    offsets = [get_bot_comment(github).index(part) for part in parts]
    assert offsets == sorted(offsets)
    old, new = (get_library(variant).stat().st_size for variant in ("base", "head-dim"))
    assert (
        f"+{(new - old) / 1000:.1f} kB, {new / old - 1:+.1%})"
        in get_bot_comment(github).split("\n")[3]
    )
    review, _ = result.summary.split("### Trend")
    assert review.strip() == get_bot_comment(github).partition("\n")[2].strip()


def test_link_points_to_uploaded_page(github, jobs, base):
    jobs.run_pull_request(base, "head-dim")
    artifact_id = re.search(r"\[Full report\]\(\S+/artifacts/(\d+)\)", get_bot_comment(github))[1]
    old, new = (cubinsize.measure(get_library(variant)) for variant in ("base", "head-dim"))
    expected = cubinsize.render(cubinsize.diff(old, new), "html")
    assert github.blobs[int(artifact_id)].decode() == expected


@pytest.mark.parametrize(
    ("variant", "inputs", "has_page"),
    [
        ("base", {}, False),
        ("unroll", {}, True),
        ("unroll", {"comment": "never"}, False),
        ("head-dim", {"comment": "never"}, True),  # over its budget
        ("head-dim", {"report": "never"}, False),
        ("base", {"report": "always"}, True),
    ],
)
def test_page_is_uploaded_only_if_linked(github, jobs, base, variant, inputs, has_page):
    jobs.write_budget(BUDGET)
    result = jobs.run_pull_request(base, variant, **inputs)
    pages = [artifact for artifact in github.artifacts if artifact["name"].endswith(".html")]
    assert len(pages) == has_page == ("[Full report]" in result.summary)


def test_push_within_budget_uploads_no_page(github, jobs, base):
    jobs.run_push(github.add_commit(base), "head-dim")
    assert not [artifact for artifact in github.artifacts if artifact["name"].endswith(".html")]


def test_failed_upload_only_omits_link(github, jobs, base):
    jobs.uploads_succeed = False
    assert jobs.run_pull_request(base, "head-dim").exit_code == 0
    assert "Full report" not in get_bot_comment(github)


def test_finding_is_mentioned_only_if_new(github, jobs, base):
    jobs.run_pull_request(base, "debug")
    assert "`device-debug`" in get_bot_comment(github).partition("<details>")[0]
    debug_commit = github.add_commit(base)
    jobs.run_push(debug_commit, "debug")
    jobs.run_pull_request(debug_commit, "debug")
    assert "device-debug" not in get_bot_comment(github)


def test_recompiled_kernels_trigger_no_comment(github, jobs, base, tmp_path):
    old = get_snapshot()
    rows = replace(old.rows, fingerprint=old.rows.fingerprint * 3)
    cubinsize.save_snapshot(replace(old, rows=rows), tmp_path / "new.snap")
    result = jobs.run_pull_request(
        base, tmp_path / "new.snap", threshold="0", kernel_threshold="0%"
    )
    assert "recompiled" in result.summary
    assert not github.comments


def test_declared_outputs_are_set(jobs, base):
    outputs = jobs.run_pull_request(base, "head-dim").outputs
    assert set(load_action()["outputs"]) <= set(outputs)
    assert outputs["file-bytes"] == str(get_library("head-dim").stat().st_size)
    assert (outputs["passed"], outputs["violations"]) == ("true", "0")
    assert cubinsize.load_snapshot(outputs["snapshot"]).names == get_snapshot("head-dim").names


@pytest.mark.parametrize(("fail", "code", "level"), [("true", 1, "error"), ("false", 0, "warning")])
def test_violation_is_annotated_on_the_line(jobs, base, fail, code, level):
    (jobs.workspace / "ci").mkdir()
    (jobs.workspace / "ci" / "a,b.toml").write_text(BUDGET)
    result = jobs.run_pull_request(
        base, "head-dim", budget=jobs.workspace / "ci" / "a,b.toml", fail=fail
    )
    assert (result.exit_code, result.outputs["passed"]) == (code, "false")
    (annotation,) = list_workflow_commands(result.log)
    assert annotation.startswith(f"::{level} title=cubinsize,file=ci/a%2Cb.toml,line=6::")


def test_paths_come_from_budget_or_one_per_line(github, jobs):
    for name in ("one lib.so", "two.so"):
        shutil.copy(get_library(), jobs.workspace / name)
    jobs.write_budget('paths = ["two.so"]\n')
    size = get_library().stat().st_size
    assert jobs.run_push(github.add_commit(), None).outputs["file-bytes"] == str(size)
    both = jobs.run_push(github.add_commit(), paths=" one lib.so \r\n\n*o.so\n")
    assert both.outputs["file-bytes"] == str(2 * size)


def test_host_paths_are_translated_in_a_container(github, jobs, tmp_path):
    jobs.workspace, jobs.host_workspace = tmp_path / "app" / "app", "/home/runner/work/app/app"
    lines = []
    for name in ("app/app/one.so", "app/app/two.so", "_temp/three.so"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(get_library(), tmp_path / name)
        lines.append(f"/home/runner/work/{name}")
    lines[0] = str(jobs.workspace / "one.so")  # the runner's own translation
    result = jobs.run_push(
        github.add_commit(), paths="\n".join(lines), baseline="\n".join(lines[:2])
    )
    size = get_library().stat().st_size
    assert result.outputs["file-bytes"] == str(3 * size)
    assert result.outputs["file-bytes-change"] == str(size)


@pytest.mark.parametrize(
    ("inputs", "code", "cause"),
    [
        ({"paths": "missing.so"}, 2, "missing.so"),
        ({"paths": ROOT / "docs" / "examples"}, 3, "no CUDA device code"),
        ({"paths": ""}, 2, "nothing to check"),
        ({"budget": "missing.toml"}, 2, "missing.toml"),
        ({"fail": "no"}, 2, "`fail` input must be true or false"),
        ({"comment": "true"}, 2, "`comment` input"),
        ({"threshold": "much"}, 2, "`threshold` input"),
        ({"kernel_threshold": "10"}, 2, "`kernel-threshold` input"),
        ({"commit": "main"}, 2, "full SHA"),
        ({"pull_request": "#1"}, 2, "a pull request's number"),
        ({"base": "../../user"}, 2, "a branch or a SHA"),
        ({"report": "false"}, 2, "`report` input"),
        ({"token": "secret-a\nb"}, 2, "not a token"),
        ({"mode": "post"}, 2, "runs on workflow_run"),
    ],
)
def test_invalid_input_fails_even_with_fail_false(github, jobs, inputs, code, cause):
    result = jobs.run_push(github.add_commit(), **{"fail": "false"} | inputs)
    assert result.exit_code == code
    assert cause in result.get_annotations("error")
    assert cause in result.summary
    assert not github.artifacts


def test_pull_request_target_is_refused(github, jobs):
    result = jobs.run_event(
        "pull_request_target", {}, github.add_commit(), {"paths": get_library()}
    )
    assert result.exit_code == 2
    assert "mode: post" in result.get_annotations("error")


def test_oversized_comment_is_truncated_by_row_and_posted(github, jobs, base):
    jobs.write_budget(f'{BUDGET}reason = "{"é" * 100_000}"\n')
    jobs.run_pull_request(base, "head-dim")
    text = get_bot_comment(github)
    assert "é" not in text
    assert "left out" in text
    assert "| Limit |" in text
    assert "[Workflow run]" in text


def test_truncation_counts_bytes_and_keeps_rows_intact():
    rows = [f"| {index} | {'é' * index} |" for index in range(400)]
    text = truncate_markdown("\n".join(["verdict", "", *rows]), 20_000)
    assert 19_000 < len(text.encode()) <= 20_000
    retained = [line for line in text.split("\n") if line.startswith("|")]
    assert text.startswith("verdict\n")
    assert retained == rows[: len(retained)]


def test_scripts_have_no_expressions_and_actions_are_pinned():
    for step in load_action()["runs"]["steps"]:
        assert "${{" not in step.get("run", "")
        assert "run" in step or re.search(r"@[0-9a-f]{40}$", step["uses"])


def test_manual_and_examples_match_action_inputs():
    manual = (ROOT / "docs" / "action.md").read_text()
    for name in [*load_action()["inputs"], *load_action()["outputs"]]:
        assert f"`{name}`" in manual
    for example in (ROOT / "docs" / "examples").glob("*.yml"):
        assert example.read_text() in manual
        for job in yaml.safe_load(example.read_text())["jobs"].values():
            assert set(job["steps"][-1]["with"]) <= set(load_action()["inputs"])
