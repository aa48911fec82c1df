"""An unknown value is never reported as within budget."""

import pytest

import cubinsize
from cubinsize.budget.parser import parse_budget
from cubinsize.model.rows import UNKNOWN
from tests.builder import make_kernel, make_snapshot
from tests.conftest import TESTDATA, get_library, get_snapshot

PTX = b".version 8.0\n.target sm_80\n.visible .entry _ZN4demo13smooth_kernelEPfi()\n{\nret;\n}\n"
OLD_TOOLKIT = TESTDATA / "lines/lineinfo-12.4-sm_70.cubin"


def run_check(text, snapshot, **options):
    return cubinsize.check(snapshot, parse_budget(text, "cubinsize.toml"), **options)


def test_denying_spills_needs_a_toolkit_that_records_them():
    deny = 'deny = ["spills"]'
    assert run_check(deny, get_snapshot()).passed
    assert not run_check(deny, get_snapshot()).unchecked
    assert [entry.kind for entry in run_check(deny, cubinsize.measure(OLD_TOOLKIT)).violations] == [
        "unknown"
    ]
    mixed = run_check(deny, cubinsize.measure(OLD_TOOLKIT, get_library()))
    assert mixed.passed
    assert [entry.subject for entry in mixed.unchecked] == ["spills"]


def test_finding_undetectable_in_the_baseline_is_not_new():
    spilling = cubinsize.measure(TESTDATA / "findings/spill.fatbin")
    assert not cubinsize.diff(cubinsize.measure(OLD_TOOLKIT), spilling).new_findings
    assert cubinsize.diff(get_snapshot(), spilling).new_findings


def test_required_baseline_without_the_metric_fails():
    rule = '[[kernel]]\nmatch = "smooth"\ngrowth = { instructions = "1%" }'
    baseline = cubinsize.measure(PTX)
    assert run_check(rule, get_snapshot("unroll"), baseline=baseline).unchecked
    assert not run_check(
        rule, get_snapshot("unroll"), baseline=baseline, require_baseline=True
    ).passed


def test_ir_next_to_readable_kernels_is_unchecked():
    readable = (TESTDATA / "findings/spill.fatbin").read_bytes()
    ir = readable[:16] + b"\x08" + readable[17:]  # the entry's kind
    assert not cubinsize.check(cubinsize.measure(readable + readable)).unchecked
    assert cubinsize.check(cubinsize.measure(readable + ir)).unchecked


BUDGET_DATA = TESTDATA / "budgets"


@pytest.mark.parametrize("name", ["stacks.fatbin", "stacks-linked.fatbin", "stacks.sm_52.cubin"])
def test_stack_with_alloca_is_a_lower_bound(name):
    build = cubinsize.measure(BUDGET_DATA / name)
    for row in cubinsize.report(build, by="template,arch").rows:
        if row.kernels:
            kind, _, size = row.template.partition("_")
            assert row.stack_bytes == (int(size) if kind == "exact" else None)
    passing = run_check("[[kernel]]\nstack_bytes = 999", build)
    assert passing.passed
    assert [entry.count for entry in passing.unchecked] == [3]
    violations = run_check("[[kernel]]\nstack_bytes = 399", build).violations
    assert {(entry.template, entry.is_lower_bound) for entry in violations} == {
        ("dynamic_beside_400", True),
        ("exact_400", False),
    }


@pytest.mark.parametrize(
    ("metric", "lower_bound_kernels"),
    [
        ("reachable_instructions", {"calls_elsewhere", "calls_relay"}),
        ("registers", {"calls_elsewhere", "calls_relay", "calls_nearby"}),
        ("shared_bytes", {"calls_elsewhere", "calls_relay", "calls_nearby"}),
        ("constant_bytes", {"calls_elsewhere", "calls_relay", "calls_nearby"}),
        ("instructions", set()),
    ],
)
def test_metrics_of_unlinked_callers_are_lower_bounds(metric, lower_bound_kernels):
    build = cubinsize.measure(BUDGET_DATA / "unlinked.cubin")
    rows = cubinsize.report(build, by="template").rows
    assert {
        row.template for row in rows if row.kernels and metric in row.marks
    } == lower_bound_kernels
    result = run_check(f"[[kernel]]\n{metric} = 9999", build)
    assert sum(entry.count for entry in result.unchecked if entry.line) == len(lower_bound_kernels)


def test_lower_bound_above_the_limit_fails():
    rule = '[[kernel]]\nname = "calls_elsewhere"\nstack_bytes = 399\nregisters = 1'
    violations = run_check(rule, cubinsize.measure(BUDGET_DATA / "unlinked.cubin")).violations
    assert [(entry.metric, entry.is_lower_bound) for entry in violations] == [
        ("stack_bytes", True),
        ("registers", True),
    ]


def test_indirect_calls_leave_the_ceiling_unchecked():
    result = run_check("format = 2", make_snapshot(make_kernel("k()", calls_indirectly=True)))
    assert [(entry.rule, entry.why) for entry in result.unchecked] == [
        ("ceiling", "partly-unknown")
    ]


@pytest.mark.parametrize(
    "inputs", [[OLD_TOOLKIT], [OLD_TOOLKIT, get_library()], [BUDGET_DATA / "only-lto.fatbin"]]
)
def test_undetectable_finding_is_listed_as_unchecked(inputs):
    assert "spills" in [finding.id for finding in cubinsize.report(inputs).unchecked_findings]


def test_partial_build_fails_if_no_limit_applies(tmp_path):
    budget = tmp_path / "cubinsize.toml"
    cubinsize.init_budget(get_snapshot(), budget)
    assert cubinsize.check(get_snapshot(), budget, partial=True)
    result = cubinsize.check(PTX, budget, partial=True)
    assert not result
    assert not result.headroom
    assert "partial-build" in [entry.why for entry in result.violations]


def test_update_rejects_a_parsed_budget():
    with pytest.raises(cubinsize.UsageError, match="give the budget's path"):
        cubinsize.update_budget(get_snapshot(), parse_budget("format = 2"))


KNOWN_STACK = make_snapshot(make_kernel("k()"), make_kernel("other()"))
DYNAMIC_STACK = make_snapshot(
    make_kernel("k()", stack_bytes=UNKNOWN, least_stack_bytes=0), make_kernel("other()")
)


@pytest.mark.parametrize(
    ("options", "passes"),
    [
        ("", True),
        ("fixed = true", False),
        ("fixed = true\noptional = true", True),
        ('fixed = true\noptional = ["stack_bytes"]', True),
        ('fixed = true\noptional = ["registers"]', False),
    ],
)
def test_unknown_value_fails_a_hard_limit_unless_optional(options, passes):
    result = run_check(f"[[kernel]]\nstack_bytes = 0\nregisters = 40\n{options}", DYNAMIC_STACK)
    assert result.passed is passes
    assert [entry.metric for entry in result.unchecked + result.violations] == ["stack_bytes"]


def test_value_that_init_knew_must_stay_known_until_update_accepts_it(tmp_path):
    cubinsize.init_budget(KNOWN_STACK, path := tmp_path / "cubinsize.toml")
    before = path.read_text().splitlines()
    result = cubinsize.check(DYNAMIC_STACK, path)
    assert [(entry.template, entry.metric) for entry in result.violations] == [("k", "stack_bytes")]
    assert result.update_command
    cubinsize.update_budget(DYNAMIC_STACK, path)
    assert len(set(path.read_text().splitlines()) - set(before)) == 1
    assert cubinsize.check(DYNAMIC_STACK, path).passed


@pytest.mark.parametrize("tighten", [False, True])
def test_value_that_was_unknown_for_init_or_update_passes(tmp_path, tighten):
    cubinsize.init_budget(DYNAMIC_STACK, path := tmp_path / "cubinsize.toml")
    added = make_kernel("added()", 5000, stack_bytes=UNKNOWN, least_stack_bytes=8)
    larger = make_snapshot(make_kernel("k()"), make_kernel("other()"), added)
    assert cubinsize.check(DYNAMIC_STACK, path).passed
    cubinsize.update_budget(larger, path, tighten=tighten)
    assert cubinsize.check(larger, path).passed


def test_total_that_becomes_partly_unknown_fails_until_update_accepts_it(tmp_path):
    ptx = make_kernel("k()", arch="compute_80")
    cubinsize.init_budget(make_snapshot(make_kernel("k()"), ptx), path := tmp_path / "b.toml")
    new = make_snapshot(make_kernel("k()"), ptx, make_kernel("only_ptx()", 5, arch="compute_80"))
    assert ("unknown", "instructions") in [
        (entry.kind, entry.metric) for entry in cubinsize.check(new, path).violations
    ]
    cubinsize.update_budget(new, path)
    assert cubinsize.check(new, path).passed


@pytest.mark.parametrize(("floor", "passes"), [(0, True), (UNKNOWN, False)])
def test_format_2_entry_fails_only_if_no_value_is_left(floor, passes):
    build = make_snapshot(make_kernel("k()", stack_bytes=UNKNOWN, least_stack_bytes=floor))
    assert run_check('format = 2\n[generated]\n"k" = { stack_bytes = 0 }', build).passed is passes
