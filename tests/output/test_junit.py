"""`check --format junit`, parsed with junitparser."""

import json
from dataclasses import replace

import pytest
from junitparser import Failure, JUnitXml, Skipped

import cubinsize
from tests.conftest import get_library, get_snapshot

BUDGET = """\
deny = ["device-debug"]

[[total]]
file_bytes = "1 MB"
growth = { file_bytes = "1%", instructions = "500%" }

[[template]]
match = "attention"
arch = ["sm_80", "sm_90"]
bytes = "60 kB"

[[kernel]]
match = "gone"
optional = true
registers = 32
"""
NAMES = [
    ("cubinsize.budget", "ceiling"),
    ("cubinsize.deny", "device-debug"),
    ("cubinsize.total", "file_bytes"),
    ("cubinsize.total", "file_bytes growth"),
    ("cubinsize.total", "instructions growth"),
    ("cubinsize.template", "bytes matching attention on sm_80, sm_90"),
    ("cubinsize.kernel", "registers matching gone"),
]
HOSTILE = "</testcase>]]><!-- &amp; \"'\x01\x1b[31m\r\n\ufffe\u202e\U0001f600"


@pytest.fixture
def junit(cli, tmp_path):
    def run_check(budget, *arguments):
        (tmp_path / "budget.toml").write_text(budget)
        options = "--budget", tmp_path / "budget.toml", "--format", "junit"
        exit_code, stdout, stderr = cli("check", *arguments, *options)
        assert not stderr
        (suite,) = JUnitXml.fromstring(stdout.encode())
        cases = list(suite)
        assert (suite.tests, suite.failures) == (len(cases), len(filter_cases(cases, Failure)))
        assert exit_code == bool(suite.failures)
        return cases

    return run_check


def filter_cases(cases, outcome):
    return {
        case.name: case.result[0].text
        for case in cases
        if case.result and isinstance(case.result[0], outcome)
    }


def test_case_names_are_independent_of_results_lines_and_amounts(junit):
    edited = "\n\n" + BUDGET.replace("60 kB", "1 kB")
    for budget, variant in [(BUDGET, "base"), (BUDGET, "head-dim"), (edited, "debug")]:
        assert [
            (case.classname, case.name) for case in junit(budget, get_library(variant))
        ] == NAMES


def test_failure_has_the_violation_and_cause(junit):
    cases = junit(BUDGET, get_library("head-dim"), "--baseline", get_library())
    failures = filter_cases(cases, Failure)
    assert [*failures] == ["file_bytes growth", NAMES[5][1]]
    for part in ("attention_kernel", "over the limit of 60", "6 new instantiations", "explain"):
        assert part in failures[NAMES[5][1]]
    assert [*filter_cases(cases, Skipped)] == ["registers matching gone"]


def test_unchecked_limit_is_skipped(junit, tmp_path):
    cases = junit(
        BUDGET, get_library(), "--baseline", tmp_path / "none", "--allow-missing-baseline"
    )
    assert [*filter_cases(cases, Skipped)] == [NAMES[3][1], NAMES[4][1], NAMES[6][1]]
    required = junit(BUDGET, get_library(), "--require-baseline")
    assert [*filter_cases(required, Failure)] == [NAMES[3][1], NAMES[4][1]]


def test_finding_unmatched_rule_and_ceiling_fail_the_cases(junit):
    budget = 'ceiling = 10\ndeny = ["device-debug"]\n[[kernel]]\nmatch = "gone"\nregisters = 1\n'
    failures = filter_cases(junit(budget, get_library("debug")), Failure)
    assert [*failures] == ["ceiling", "device-debug", "registers matching gone"]
    assert "more; --format json lists all" in failures["ceiling"]


def test_violation_explained_by_a_mismatch_is_skipped(junit, cli, tmp_path):
    cli("init", get_library(), "--budget", tmp_path / "made.toml", "--headroom", "0%")
    cases = junit((tmp_path / "made.toml").read_text(), get_library("arch"))
    assert [*filter_cases(cases, Failure)] == ["configuration"]
    assert "over the limit" in filter_cases(cases, Skipped)["file_bytes"]


@pytest.mark.parametrize(
    ("gpu", "failed"),
    [
        ("sm_90", ["driver on sm_90"]),
        ("sm_75", ["missing on sm_75", "driver on sm_75"]),
    ],
)
def test_gpu_violations_fail_gpu_cases(junit, gpu, failed):
    cases = junit(f'[[gpu]]\nname = "{gpu}"\ndriver = "11.0"\nmissing = 0\n', get_library())
    assert [case.classname for case in cases] == ["cubinsize.budget", *["cubinsize.gpu"] * 2]
    assert [*filter_cases(cases, Failure)] == failed


def test_duplicate_case_names_are_numbered(junit):
    cases = junit('[[total]]\nbytes = 1\nfixed = true\n[[total]]\nbytes = "1 GB"\n', get_library())
    assert [case.name for case in cases] == ["ceiling", "bytes", "bytes (2)"]
    assert [*filter_cases(cases, Failure)] == ["bytes"]


def test_hostile_names_are_escaped(junit, tmp_path):
    snapshot = get_snapshot()
    texts = {
        name: [HOSTILE + text for text in getattr(snapshot, name)]
        for name in ("names", "templates")
    }
    cubinsize.save_snapshot(replace(snapshot, **texts), tmp_path / "new.snap")
    pattern = json.dumps(HOSTILE, ensure_ascii=False)
    budget = f"[[kernel]]\nmatch = {pattern}\nregisters = 1\n"
    _, case = junit(budget, tmp_path / "new.snap", "--baseline", get_library())
    escaped = "</testcase>]]><!-- &amp; \"'\\x01\\x1b[31m\\r\\n\\ufffe\\u202e\U0001f600"
    assert case.name == f"registers matching {escaped}"
    assert escaped in case.result[0].message


def test_junit_rejects_results_of_other_commands():
    with pytest.raises(cubinsize.UsageError, match="only check"):
        cubinsize.render(cubinsize.report(get_snapshot()), "junit")
