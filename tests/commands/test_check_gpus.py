"""`[[gpu]]` rules, and the minimum on `max_threads`."""

import tomllib

import pytest

import cubinsize
from cubinsize.budget.parser import parse_budget
from cubinsize.model.rows import BodyKind
from tests.builder import make_kernel, make_snapshot, run_check
from tests.conftest import TESTDATA
from tests.driver.test_choice import get_gpu_build_path


def make_gemm_snapshot(*archs, stub_on=(), body=BodyKind.TRAPS, **options):
    """Add a second source with both architectures, so that the configuration is constant."""
    others = [
        make_kernel("fill()", arch=a, source="fill.cu", body=BodyKind.NONTRIVIAL)
        for a in ("sm_80", "sm_90")
    ]
    bodies = {arch: body if arch in stub_on else BodyKind.NONTRIVIAL for arch in archs}
    return make_snapshot(
        *others, *(make_kernel("gemm()", arch=a, body=b, **options) for a, b in bodies.items())
    )


def get_violations(result):
    return [(entry.gpu, entry.metric, entry.value) for entry in result.violations]


@pytest.fixture
def budget(tmp_path):
    return tmp_path / "cubinsize.toml"


def test_init_writes_a_rule_per_supported_gpu(budget):
    cubinsize.init_budget(get_gpu_build_path("mixed"), budget)
    tables = tomllib.loads(budget.read_text())["gpu"]
    names = [table.pop("name") for table in tables]
    assert all(tables.count(table) == 1 for table in tables)  # equal rules are one rule
    rules = {
        name: table
        for group, table in zip(names, tables, strict=True)
        for name in ([group] if isinstance(group, str) else group)
    }
    assert "sm_75" not in rules
    assert rules["sm_86"] == {"missing": 0, "stubs": 2, "idle": 2, "jit": 0, "driver": "13.0"}
    assert rules["sm_120"]["missing"] == 3
    assert rules["future"].keys() == {"stubs", "idle", "driver"}
    result = cubinsize.check(get_gpu_build_path("mixed"), budget)
    assert result.passed
    assert not result.warnings
    assert len(rules) == 9


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (make_gemm_snapshot("sm_80"), ("sm_90", "missing", 1)),
        (make_gemm_snapshot("sm_80", "sm_90", stub_on=["sm_90"]), ("sm_90", "stubs", 1)),
    ],
)
def test_lost_kernel_fails_without_a_baseline_until_updated(budget, new, expected):
    cubinsize.init_budget(make_gemm_snapshot("sm_80", "sm_90"), budget)
    result = cubinsize.check(new, budget)
    assert get_violations(result) == [expected]
    assert result.violations[0].about == ("gemm()",)
    [change] = cubinsize.update_budget(new, budget)
    assert (change.subject, change.metric, change.old, change.new) == (*expected[:2], 0, 1)
    assert cubinsize.check(new, budget).passed
    cubinsize.update_budget(
        make_gemm_snapshot("sm_80", "sm_90"), budget, update=False, tighten=True
    )
    assert expected in get_violations(cubinsize.check(new, budget))


def test_losing_the_only_working_instance_fails(budget):
    """The empty instance is no longer a stub, because no working instance is left to compare
    with.
    """
    old = make_gemm_snapshot("sm_80", "sm_89", stub_on=["sm_80"], body=BodyKind.NO_OP)
    cubinsize.init_budget(old, budget)
    budget.write_text(budget.read_text().replace("\narchs =", "\n# archs ="))
    new = make_gemm_snapshot("sm_80", stub_on=["sm_80"], body=BodyKind.NO_OP)
    assert get_violations(cubinsize.check(new, budget)) == [("sm_89", "idle", 1)]


def test_unsupported_gpu_fails_and_update_does_not_accept_it(budget):
    budget.write_text('[[gpu]]\nname = ["sm_75", 8.0]\nstubs = 5\n')
    result = cubinsize.check(make_gemm_snapshot("sm_80"), budget)
    assert (get_violations(result), result.update_command) == ([("sm_75", None, None)], None)
    assert cubinsize.update_budget(make_gemm_snapshot("sm_80"), budget, tighten=True) == []
    assert run_check(
        '[[gpu]]\nname = "sm_75"\nstubs = 5\noptional = true', make_gemm_snapshot("sm_80")
    ).passed


def test_mismatch_names_the_unsupported_gpu(budget):
    cubinsize.init_budget(get_gpu_build_path("sm_80+sm_89"), budget)
    [violation] = cubinsize.check(get_gpu_build_path("sm_90"), budget).violations
    assert (violation.kind, violation.example.kind) == ("configuration", "gpu")
    assert violation.example.gpu == "sm_80"


def test_newer_driver_requirement_fails_until_updated(budget):
    budget.write_text('[[gpu]]\nname = "sm_90"\ndriver = 13.0  # the cluster\n')
    assert cubinsize.check(get_gpu_build_path("newer-sass"), budget).passed
    [violation] = cubinsize.check(get_gpu_build_path("newer-ptx"), budget).violations
    assert violation.about == ("13.5", "13.0", "ptx")
    cubinsize.update_budget(get_gpu_build_path("newer-ptx"), budget)
    assert budget.read_text().endswith('driver = "13.5"  # the cluster\n')


def test_fixed_gpu_rule_is_a_hard_limit(budget):
    budget.write_text('[[gpu]]\nname = "sm_90"\njit = 0\ndriver = "13.0"\nfixed = true\n')
    assert cubinsize.update_budget(get_gpu_build_path("newer-ptx"), budget) == []
    result = cubinsize.check(get_gpu_build_path("newer-ptx"), budget)
    assert [(entry.metric, entry.is_cap) for entry in result.violations] == [
        ("jit", True),
        ("driver", True),
    ]


def test_partial_build_checks_only_fully_covered_gpus(budget):
    cubinsize.init_budget(make_gemm_snapshot("sm_80", "sm_90"), budget)
    only_90 = make_snapshot(make_kernel("gemm()", arch="sm_90", body=BodyKind.TRAPS))
    result = cubinsize.check(only_90, budget, partial=True)
    assert get_violations(result) == [("sm_90", "stubs", 1)]
    assert ("sm_80", "sm_86", "sm_89") in [entry.about for entry in result.unchecked]


def test_values_missing_from_a_format_1_snapshot_are_unchecked():
    old = cubinsize.load_snapshot(TESTDATA / "gpus" / "rdc-ptx.format-1.snapshot")
    result = run_check('[[gpu]]\nname = "sm_90"\nmissing = 0\nstubs = 0\ndriver = "12.0"', old)
    assert result.passed
    assert [entry.metric for entry in result.unchecked] == ["stubs", "driver"]


def test_init_omits_values_missing_from_a_format_1_snapshot(budget):
    cubinsize.init_budget(TESTDATA / "snapshots" / "format-1.snapshot", budget)
    rules = tomllib.loads(budget.read_text())["gpu"]
    assert rules
    assert not any("stubs" in rule for rule in rules)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[gpu]]\nmissing = 0", ":1: this rule needs a GPU"),
        ('[[gpu]]\nname = "sm_90"', ":1: this rule limits nothing"),
        ('[[gpu]]\nname = "sm_90a"\njit = 0', ":2: .*no GPU; write it like sm_90"),
        ('[[gpu]]\nname = "sm_90"\ndriver = 550', ":3: .*CUDA version of a driver"),
        ('[[gpu]]\nname = "sm_90"\nstub = 0', ":3: .*did you mean 'stubs'"),
        ("[[total]]\nmissing = 0", r":2: .*belongs in a \[\[gpu\]\] rule"),
        ("[[kernel]]\ngrowth = { max_threads = 0 }", ":2: .*is a minimum"),
        ("[[kernel]]\nmax_threads = 2048", ":2: .*too large"),
    ],
)
def test_invalid_rule_raises_input_error(text, message):
    with pytest.raises(cubinsize.InputError, match=message):
        parse_budget(text)


def test_max_threads_is_a_minimum():
    result = run_check(
        "[[kernel]]\nmatch = 'registers_*'\nmax_threads = 512",
        cubinsize.measure(get_gpu_build_path("bounds.fatbin")),
    )
    actual = [(entry.value, entry.headroom) for entry in result.violations]
    assert actual == [(256, -256)] * 2 + [(384, -128)] * 2
    exact = run_check(
        "[[kernel]]\nmax_threads = 896", make_snapshot(make_kernel("k()", max_threads=896))
    )
    assert exact.passed
    assert not exact.warnings


def test_update_lowers_a_minimum_only_for_the_failing_kernel(budget):
    def make_two_kernels(a, b):
        return make_snapshot(make_kernel("a()", max_threads=a), make_kernel("b()", max_threads=b))

    budget.write_text("format = 2\n[[kernel]]\nmax_threads = 1024\n")
    [change] = cubinsize.update_budget(make_two_kernels(896, 1024), budget)
    assert (change.subject, change.old, change.new) == ("a", 1024, 896)
    assert cubinsize.check(make_two_kernels(896, 1024), budget).passed
    assert [
        entry.subject for entry in cubinsize.check(make_two_kernels(896, 896), budget).violations
    ] == ["b()"]
    [change] = cubinsize.update_budget(
        make_two_kernels(1024, 1024), budget, update=False, tighten=True
    )
    assert (change.old, change.new) == (896, 1024)


@pytest.mark.parametrize("extra_gpus", ["", ', "sm_75"'])
def test_update_keeps_the_limit_of_other_gpus_in_a_list(budget, extra_gpus):
    budget.write_text(
        f'[[gpu]]\nname = ["sm_80", "sm_90"{extra_gpus}]\nmissing = 0\noptional = true'
    )
    [change] = cubinsize.update_budget(make_gemm_snapshot("sm_80"), budget)
    assert change.subject == "sm_90"
    assert cubinsize.check(make_gemm_snapshot("sm_80"), budget).passed
    assert get_violations(cubinsize.check(make_gemm_snapshot("sm_90"), budget)) == [
        ("sm_80", "missing", 1)
    ]


def test_update_does_not_exceed_a_fixed_gpu_limit(budget):
    rule = '[[gpu]]\nname = "sm_90"\nmissing = 0\n'
    budget.write_text(f"{rule}{rule}fixed = true\n")
    assert cubinsize.update_budget(make_gemm_snapshot("sm_80"), budget) == []
