"""The text of `check`: its verdict, its messages and its tables."""

import re

import pytest

import cubinsize
from cubinsize.model.rows import UNKNOWN, BodyKind
from tests.builder import make_kernel, make_snapshot, run_check
from tests.conftest import TESTDATA, get_library, get_snapshot
from tests.driver.test_choice import get_gpu_build_path

KERNEL = make_kernel("ns::k<1>()", 100, registers=40, max_threads=256, body=BodyKind.NONTRIVIAL)
SNAPSHOT = make_snapshot(KERNEL)
PARTLY_UNKNOWN = make_snapshot(
    KERNEL, make_kernel("ns::k<2>()", spills=UNKNOWN), make_kernel("m()", spills=5)
)
OLD_TOOLKIT = TESTDATA / "lines/lineinfo-12.4-sm_70.cubin"


def render_prose(result, format="table"):
    return " ".join(cubinsize.render(result, format, width=None).split()).replace("\\", "")


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        ("format = 3", "Only the ceiling was checked, as no limit of the budget applies."),
        ('[generated]\n"gone()" = { registers = 1 }', "no limit of the budget applies"),
        ("[[kernel]]\nregisters = 99", "1 limit passed."),
        ("[[kernel]]\nregisters = 41", "97.6% of the limit of 41, with 1 of headroom."),
        ("[[template]]\ninstantiations = 0", "failed: ns::k is over budget."),
        ("[[kernel]]\nmax_threads = 512", "Threads per block on sm_80 512 256"),
        ("[[total]]\ngrowth.kernels = 0", "but 1 limit was not checked"),
        ('[[kernel]]\nname = "k"\nspills = 0', "No kernel is named k. Did you mean ns::k?"),
        ('[[total]]\narch = "sm_75"\nbytes = 1', "no code for sm_75, only for sm_80"),
        ('archs = "sm_90"', "This build is for sm_80, and the budget for sm_90."),
        (
            'archs = "sm_90"\n[[gpu]]\nname = "sm_75"\njit = 0',
            "can run no kernel of this build",
        ),
        ('toolkit = "12.0"\n[[kernel]]\nregisters = 1', "first this: ns::k<1>() on sm_80 has 40"),
    ],
)
def test_result_is_described(budget, expected):
    assert expected in render_prose(run_check(budget, SNAPSHOT))


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_violation_has_amounts_reason_and_command(format):
    budget = '[[kernel]]\narch = "sm_80"\nshared_bytes = 200\nreason = "Two blocks per SM"\n'
    result = run_check(budget, get_snapshot())
    prose = render_prose(result, format)
    assert re.search(r"Shared memory on sm_80\W+200\S* ?B\W+256", prose)
    assert "Two blocks per SM" in prose
    assert result.violations[0].command in prose


def test_partly_unknown_limit_is_not_counted_as_passed():
    prose = render_prose(
        run_check('[generated]\n"ns::k" = { spills = 5, optional = true }', PARTLY_UNKNOWN)
    )
    assert "limit passed" not in prose
    assert "is unknown for ns::k<2>()" in prose


def test_lower_bound_is_qualified():
    snapshot = make_snapshot(make_kernel("k()", 100, calls_indirectly=True))
    (violation,) = run_check("[[kernel]]\nreachable_instructions = 9", snapshot).violations
    assert "has at least 100 reachable instructions" in str(violation.message)


def test_ambiguous_group_has_one_message():
    old = make_snapshot(make_kernel("run<f()::'lambda'()>()", 100))
    new = make_snapshot(
        make_kernel("run<f()::'lambda'()>()", 101), make_kernel("run<f()::'lambda0'()>()", 900)
    )
    (violation,) = run_check("[[kernel]]\ngrowth.instructions = 5", new, baseline=old).violations
    assert "and 1 ambiguous match on sm_80 together grew by 901" in str(violation.message)


def test_gpu_violation_names_the_products_and_the_kernels():
    snapshot = make_snapshot(KERNEL, make_kernel("other()", arch="sm_90", source="other.cu"))
    (violation,) = run_check('[[gpu]]\nname = "sm_90"\nmissing = 0', snapshot).violations
    assert str(violation.fact) == "sm_90 GPUs (H100, H200) have no code for 1 kernel: ns::k<1>()."


def test_driver_violation_names_the_cause():
    (violation,) = run_check(
        '[[gpu]]\nname = "sm_90"\ndriver = 13.0', get_gpu_build_path("newer-ptx")
    ).violations
    expected = "need a CUDA 13.5 driver for the PTX version, and the limit is 13.0"
    assert expected in str(violation.fact)


def test_one_cause_is_one_violation_with_a_row_per_metric(tmp_path):
    cubinsize.init_budget(get_snapshot(), budget := tmp_path / "cubinsize.toml")
    result = cubinsize.check(get_snapshot("head-dim"), budget, baseline=get_snapshot())
    assert result.violation_count == 2  # the template and the total
    lines = cubinsize.render(result, "markdown").partition("<details>")[0].splitlines()
    assert lines[0] == "### ❌ `demo::attention_kernel` is over budget"
    assert "6 new instantiations" in lines[4]
    assert any(line.startswith("| Instantiations | 14 | 18 |") for line in lines)


@pytest.mark.parametrize(
    "budget",
    ["format = 3", "[[kernel]]\nfp64_instructions = 0\nmatch = 'scale'", "[[total]]\nbytes = 1"],
)
def test_new_fp64_is_in_the_first_line(budget):
    old, new = (TESTDATA / "regressions" / f"{name}.fatbin" for name in ("base", "double"))
    assert "new FP64" in cubinsize.render(run_check(budget, new, baseline=old)).partition("\n\n")[0]


def test_unknown_value_that_the_baseline_shares_is_not_in_the_first_line():
    result = run_check("[[kernel]]\nspills = 5", PARTLY_UNKNOWN, baseline=PARTLY_UNKNOWN)
    assert result.unchecked
    assert cubinsize.render(result).startswith("✅ Within budget\n")


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_hard_limit_is_named_first_with_the_reason(format):
    rules = "".join(f'[[kernel]]\nname = "k{n}"\ninstructions = 1\n' for n in range(40))
    hard_limit = '[[total]]\npackage_bytes = 999\nfixed = true\nreason = "The index refuses more"'
    snapshot = make_snapshot(*(make_kernel(f"k{n}()") for n in range(40)), package=("a.whl", 1000))
    text = cubinsize.render(run_check(rules + hard_limit, snapshot), format).partition("<details>")[
        0
    ]
    assert "The total is over a hard limit, and 40 more failed" in text.partition("\n")[0]
    assert "The index refuses more" in text


def test_toolkit_mismatch_is_a_warning():
    assert "the budget for CUDA 12.0" in render_prose(run_check('toolkit = "12.0"', SNAPSHOT))


def test_build_without_kernels_has_no_architecture():
    (violation,) = run_check(
        'archs = "sm_80"', make_snapshot(make_kernel("f()", is_kernel=False))
    ).violations
    assert "is for no architecture, and the budget for sm_80" in str(violation.message)


def test_difference_of_long_architecture_lists_is_spelled_out():
    snapshot = make_snapshot(*(make_kernel("k()", arch=f"sm_{n}") for n in (80, 86, 89, 90, 100)))
    (violation,) = run_check("archs = [75, 80, 86, 89, 90]", snapshot).violations
    assert "This build lacks sm_75, and adds sm_100." in str(violation.message)


def test_fit_is_suggested_for_a_binary_but_not_for_its_snapshot(cli, tmp_path):
    (budget := tmp_path / "b.toml").write_text("[[total]]\nfile_bytes = 1000\n")
    cubinsize.save_snapshot(get_library(), snapshot := tmp_path / "a.snap")
    options = "--budget", budget, "--format", "json"
    assert "whatif" in cli("check", get_library(), *options).json["fit_command"]
    assert cli("check", snapshot, *options).json["fit_command"] is None


def test_update_lists_the_changed_settings_and_limits(cli, tmp_path):
    budget, snapshot = tmp_path / "cubinsize.toml", tmp_path / "build.snap"
    cubinsize.init_budget(make_snapshot(make_kernel("k()", 100)), budget)
    cubinsize.save_snapshot(
        make_snapshot(make_kernel("k()", 100), make_kernel("k()", 500, arch="sm_90")), snapshot
    )
    output = cli("check", snapshot, "--budget", budget, "--update")
    assert "is now sm_80, sm_90" in output.unwrapped_stdout
    rows = [line.split()[:4] for line in output.stdout.splitlines()]
    assert ["k", "instructions", "199", "756"] in rows


def test_update_of_a_denied_build_gives_the_reason(cli, tmp_path):
    budget = tmp_path / "cubinsize.toml"
    cubinsize.init_budget(get_snapshot(), budget)
    prose = cli("check", get_library("debug"), "--budget", budget, "--update").unwrapped_stdout
    assert "this build is denied" in prose
    assert "To accept" not in prose


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ([OLD_TOOLKIT], "spills was not checked: that needs SASS from nvcc 12.9"),
        ([OLD_TOOLKIT, get_library()], "spills was not checked in all kernels"),
        (
            [TESTDATA / "budgets/only-lto.fatbin"],
            "identical-code and near-ceiling were not checked",
        ),
    ],
)
def test_undetectable_finding_is_not_reported_as_absent(cli, inputs, expected):
    prose = cli("report", *inputs, "--findings").unwrapped_stdout
    assert expected in prose
    assert "No findings" not in prose
