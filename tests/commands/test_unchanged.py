"""`unchanged = true` and `diff --exit-code`, which must agree."""

import pytest

import cubinsize
from tests.builder import make_kernel, make_snapshot, run_check
from tests.conftest import TESTDATA, get_library, get_snapshot

RULE = "[[kernel]]\nunchanged = true\n"
REGRESSIONS = TESTDATA / "regressions"


@pytest.mark.parametrize(
    ("old", "new", "is_unchanged"),
    [
        *(
            ("base", name, True)
            for name in ("base", "moved", "namespace", "defaulted", "compressed")
        ),
        *(("base", name, False) for name in ("unroll", "unroll-renamed", "head-dim", "arch")),
        ("head-dim", "base", False),
        ("ptx", "ptx", True),
    ],
)
def test_rule_and_exit_code_fail_only_if_code_differs(cli, old, new, is_unchanged):
    assert run_check(RULE, get_snapshot(new), baseline=get_snapshot(old)).passed is is_unchanged
    exit_code = cli("diff", get_library(old), get_library(new), "--exit-code").exit_code
    assert exit_code == int(not is_unchanged)


def test_other_code_of_equal_size_on_one_architecture_fails():
    old, new = (
        make_snapshot(make_kernel("k()"), make_kernel("k()", arch="sm_90", code=code))
        for code in ("old", "new")
    )
    (violation,) = run_check(RULE, new, baseline=old).violations
    assert (violation.subject, violation.arch, violation.about) == ("k()", "sm_90", ("changed",))
    assert run_check(RULE + "arch = 80", new, baseline=old).passed


@pytest.mark.parametrize("selector", ["demo::clear", "transformer::clear"])
def test_either_name_selects_a_renamed_kernel(selector):
    rule = f'{RULE}match = "{selector}"'
    assert run_check(rule, get_snapshot("unroll-renamed"), baseline=get_snapshot()).passed
    rule = rule.replace("clear", "smooth")
    assert not run_check(rule, get_snapshot("unroll-renamed"), baseline=get_snapshot()).passed


def test_selector_that_matches_neither_build_fails():
    result = run_check(RULE + 'match = "absent"', get_snapshot(), baseline=get_snapshot())
    assert [entry.kind for entry in result.violations] == ["no-match"]


def test_changed_callee_fails_the_rule_of_the_kernel():
    old, new = (REGRESSIONS / f"{name}-rdc.fatbin" for name in ("base", "callee"))
    assert not run_check(RULE + 'name = "settle"', new, baseline=old).passed
    assert run_check(RULE + 'name = "scale"', new, baseline=old).passed


def test_ptx_without_sass_is_no_proof(cli, tmp_path):
    build = make_snapshot(make_kernel("k()", arch="compute_80"))
    assert not run_check(RULE, build, baseline=build).passed
    cubinsize.save_snapshot(build, path := tmp_path / "a.snap")
    assert cli("diff", path, path, "--exit-code").exit_code == 1


def test_function_that_exists_only_in_ptx_is_covered_by_its_kernels(cli):
    path = TESTDATA / "questions" / "chemistry.fatbin"  # its SASS has `pow` inside the kernel
    assert cli("diff", path, path, "--exit-code").exit_code == 0
    assert cli("diff", path, path, "--exit-code", "--match", "accurate_pow").exit_code == 1


@pytest.mark.parametrize(("was_linked", "exit_code"), [(True, 0), (False, 1)])
def test_ptx_function_of_another_source_passes_only_after_a_device_link(
    cli, tmp_path, was_linked, exit_code
):
    function = make_kernel(
        "f()", arch="compute_80", source="f.cu", image={"was_linked": was_linked}, is_kernel=False
    )
    cubinsize.save_snapshot(make_snapshot(make_kernel("k()"), function), path := tmp_path / "a")
    assert cli("diff", path, path, "--exit-code").exit_code == exit_code


def test_rule_without_a_baseline_is_like_a_growth_limit():
    assert [entry.kind for entry in run_check(RULE, get_snapshot()).unchecked] == ["no-baseline"]
    assert not run_check(RULE, get_snapshot(), require_baseline=True).passed
