"""Why a kernel changed. Each build of testdata/regressions has one known edit."""

from collections import Counter
from functools import cache

import pytest

import cubinsize
from cubinsize.commands.diff.lines import _compute_line_deltas
from cubinsize.model.mix import CLASSES, COLUMNS
from tests.builder import make_kernel, make_snapshot, run_check
from tests.conftest import TESTDATA, get_library

REGRESSIONS = TESTDATA / "regressions"


def get_fatbin(name):
    return REGRESSIONS / f"{name}.fatbin"


@cache
def diff_builds(name, base="base"):
    return cubinsize.diff(get_fatbin(base), get_fatbin(name))


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    path = tmp_path_factory.mktemp("mix") / "base.snap"
    cubinsize.save_snapshot(get_fatbin("base"), path)
    return path


@pytest.mark.parametrize(
    ("edit", "template", "indicators"),
    [
        ("double", "scale", ["fp64"]),
        ("rolled", "convolve", ["rolled"]),
        ("division", "rows", ["integer-division"]),
        ("local", "window", ["local-memory"]),
        ("routine", "settle", ["integer-division", "routine"]),
        ("no_tensor", "multiply", ["tensor"]),
    ],
)
def test_every_edit_has_its_indicators(baseline, tmp_path, edit, template, indicators):
    cubinsize.save_snapshot(get_fatbin(edit), tmp_path / "new.snap")
    result = cubinsize.diff(baseline, tmp_path / "new.snap")
    assert [(change.template, change.code.signs) for change in result.kernels] == [
        (template, indicators)
    ]


@pytest.mark.parametrize(
    ("edit", "indicators"),
    [
        ({"loops": 1, "fp32": -15, "global_memory": -15}, ["rolled"]),  # one loop of a long kernel
        ({"loops": 1, "call": 1, "integer": -300, "fp32": -200}, ["rolled"]),
        ({"loops": 1, "fp32": 9, "global_memory": 9}, []),  # a loop that was added
        ({"fp64": 1, "conversion": 2, "fp32": -1}, ["fp64"]),
        ({"fp64": 50, "fp32": 400, "global_memory": 200, "integer": 400}, []),  # more of all
    ],
)
def test_indicators_in_a_large_kernel(edit, indicators):
    def make_mix_snapshot(mix):
        size = sum(mix[name] for name in CLASSES)
        row = [mix[name] for name in COLUMNS]
        return make_snapshot(make_kernel("k()", size, mix=row, fp64_instructions=mix["fp64"]))

    old = Counter(fp64=50, fp32=400, global_memory=200, integer=400)
    new = Counter({name: old[name] + edit.get(name, 0) for name in COLUMNS})
    assert (
        cubinsize.diff(make_mix_snapshot(old), make_mix_snapshot(new)).kernels[0].code.signs
        == indicators
    )


def test_reverted_edit_is_no_regression():
    for edit in ("double", "division", "local", "routine"):
        assert not any(change.is_regression for change in diff_builds("base", edit).kernels)
    assert diff_builds("base", "rolled").kernels[0].code.signs == ["unrolled"]


def test_json_has_mix_with_notable_classes_first(cli):
    (change,) = cli("diff", get_fatbin("base"), get_fatbin("double"), "--format", "json").json[
        "kernels"
    ]
    assert next(iter(change["code"]["mix"].items())) == ("fp64", {"old": 0, "new": 1})
    assert change["fp64_instructions"] == {"old": 0, "new": 1}


def test_callees_count_towards_indicators():
    (settle,) = [
        change
        for change in diff_builds("callee-rdc", "base-rdc").kernels
        if change.template == "settle"
    ]
    assert "fp64" in settle.code.signs
    assert settle.code.new_routines == ["64-bit integer division"]


def test_source_line_with_largest_growth_is_first():
    source = (REGRESSIONS / "kernels.cu").read_text().splitlines()
    (change,) = diff_builds("double-lineinfo", "base-lineinfo").kernels
    assert source[change.code.lines[0].line - 1].endswith("* 1.0001;")
    assert not diff_builds("double").kernels[0].code.lines


def test_moved_lines_have_no_growth():
    old = {10: 4, 11: 30, 12: 7, 14: 90, 15: 2}
    new = {13: 4, 14: 30, 15: 16, 16: 7, 18: 90, 19: 2}
    assert {line: gain for line, gain in _compute_line_deltas(old, new) if gain} == {15: 16}


def test_code_change_is_unknown_against_snapshot_without_mix():
    old = cubinsize.report(get_fatbin("base")).snapshot  # a report does not measure it
    assert old.rows.mix.size == 0
    result = cubinsize.diff(old, get_fatbin("double"))
    assert [change.code for change in result.kernels] == [None]
    assert "fp64_instructions" in result.uncompared_metrics


def test_fp64_count_is_unknown_before_sm_70():
    (row, *_) = cubinsize.report(
        TESTDATA / "lines" / "lineinfo-12.4-sm_52.cubin", sort="fp64_instructions"
    ).rows
    assert row.instructions
    assert row.fp64_instructions is None


def test_fp64_limit_fails_on_new_fp64(cli, tmp_path):
    budget = '[[kernel]]\nmatch = "scale"\nfp64_instructions = 0\n'
    assert run_check(budget, get_fatbin("base")).passed
    assert {
        violation.value for violation in run_check(budget, get_fatbin("double")).violations
    } == {1}
    assert not run_check(budget.replace("scale", "settle"), get_fatbin("callee-rdc")).passed


def test_match_filters_new_findings():
    old = make_snapshot(make_kernel("a()"), make_kernel("b()"), make_kernel("c()", spills=1))
    new = make_snapshot(
        make_kernel("a()", spills=9), make_kernel("b()"), make_kernel("c()", spills=1)
    )
    finding_ids = {
        name: [finding.id for finding in cubinsize.diff(old, new, match=name).new_findings]
        for name in "abc"
    }
    assert finding_ids == {"a": ["spills"], "b": [], "c": []}


def test_new_instantiations_use_parameter_names_from_source():
    root = TESTDATA / "attention"
    result = cubinsize.diff(get_library(), get_library("head-dim"), source_roots=root)
    (template,) = result.causes[0].facts.costliest
    assert (template.argument.name, template.definition.line) == ("HeadDim", 19)
    # A baseline's lines may have moved.
    old = cubinsize.measure(get_library(), source_roots=root)
    (template,) = cubinsize.diff(old, get_library("head-dim")).causes[0].facts.costliest
    assert (template.argument.name, template.definition) == ("HeadDim", None)


def test_finding_has_source_location(tmp_path):
    (tmp_path / "k.cu").write_text("\n\n__global__ void tight() {}")
    result = cubinsize.report(
        make_snapshot(make_kernel("tight()", spills=4)), source_roots=tmp_path
    )
    assert "k.cu:3" in str(result.findings[0].evidence[0])


def test_only_possible_pairing_is_not_heuristic():
    def list_heuristic_flags(*names):
        new = make_snapshot(*(make_kernel(name, 200) for name in names))
        changes = cubinsize.diff(make_snapshot(make_kernel("a::k<1>(float*)")), new).kernels
        return [change.is_guess for change in changes if change.status == "changed"]

    assert list_heuristic_flags("a::k<1>(float*, int)") == [False]
    assert list_heuristic_flags("a::k<1>(float*, int)", "a::k<1>(float*, long)") == [True]
    assert list_heuristic_flags("b::k<1>(float*)") == [True]
