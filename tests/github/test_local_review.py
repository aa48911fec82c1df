"""`check --baseline` prints the same review as the Action's comment."""

import pytest

from tests.conftest import get_library
from tests.github.fake.job import get_bot_comment

BUDGET = '[[template]]\nmatch = "*"\nbytes = "60 kB"\ngrowth = { instructions = "10%" }\n'


@pytest.mark.parametrize("variant", ["base", "head-dim", "unroll", "debug"])
def test_markdown_equals_comment_except_first_and_last_line(github, jobs, base, cli, variant):
    jobs.write_budget(BUDGET)
    job = jobs.run_pull_request(base, variant, comment="always")
    code, out, _ = cli(
        "check", get_library(variant), "--baseline", get_library(), "--format", "markdown"
    )
    assert (code, out.splitlines()) == (job.exit_code, get_bot_comment(github).splitlines()[1:-2])


def test_terminal_shows_violation_and_the_cause(jobs, cli):
    jobs.write_budget(BUDGET)
    outcome = cli("check", get_library("head-dim"), "--baseline", get_library())
    assert outcome.exit_code == 1
    assert outcome.stdout.startswith("❌ demo::attention_kernel is over budget")
    assert "6 new instantiations" in outcome.unwrapped_stdout
    assert "Instructions growth" in outcome.unwrapped_stdout


def test_update_is_reported_with_review(jobs, cli):
    jobs.write_budget(BUDGET)
    outcome = cli("check", get_library("head-dim"), "--baseline", get_library(), "--update")
    assert "Changed 1 limit" in outcome.unwrapped_stdout
    assert "6 new instantiations" in outcome.unwrapped_stdout


@pytest.mark.parametrize("name", ["main.snap", "old/*.so"])
def test_allowed_missing_baseline_is_reported(jobs, cli, name):
    jobs.write_budget(BUDGET)
    command = "check", get_library(), "--baseline", name
    assert cli(*command).exit_code == 2
    outcome = cli(*command, "--allow-missing-baseline")
    assert outcome.exit_code == 0
    assert f"{name} does not exist yet" in outcome.unwrapped_stdout
    as_json = cli(*command, "--allow-missing-baseline", "--format", "json")
    assert [entry["kind"] for entry in as_json.json["unchecked"]] == ["no-baseline"]


@pytest.mark.parametrize(
    "arguments",
    [
        ("--baseline", "cubinsize.toml"),  # it exists, and is no build
        ("--baseline", "none.so", "--baseline", get_library()),
        ("--baseline", "none.so", "--require-baseline"),
        (),
    ],
)
def test_only_entirely_missing_baseline_is_allowed(jobs, cli, arguments):
    jobs.write_budget(BUDGET)
    assert cli("check", get_library(), "--allow-missing-baseline", *arguments).exit_code == 2
