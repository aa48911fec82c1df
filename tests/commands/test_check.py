"""The semantics of rules. attention.cu has 12 + 4 + 1 + 1 kernels, each for sm_80 and sm_90."""

import shlex
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cubinsize
from cubinsize.budget.parser import parse_budget
from cubinsize.model.rows import UNKNOWN
from tests.conftest import TESTDATA, get_library, get_snapshot

SMOOTH = "demo::smooth_kernel(float*, int)"  # with `__shared__ float window[64]`
OVER_CEILING, UNDER_CEILING = (
    TESTDATA / "budgets" / f"{prefix}-ceiling.cubin.zst" for prefix in ("over", "under")
)


def run_check(text, build="base", baseline=None, **options):
    """Check `build` against the budget `text`, whose lines are separated by `; `."""
    build, baseline = (
        get_snapshot(source) if isinstance(source, str) else source for source in (build, baseline)
    )
    budget = parse_budget(text.replace("; ", "\n"))
    return cubinsize.check(build, budget, baseline=baseline, **options)


def get_kinds(entries):
    return [entry.kind for entry in entries]


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_violation_has_location_subject_and_amounts(cli, tmp_path):
    budget = '[[kernel]]\narch = "sm_80"\nshared_bytes = 200\nreason = "Two blocks per SM"\n'
    (tmp_path / "cubinsize.toml").write_text(budget)
    result = cli("check", get_library(), "--format", "json")
    (violation,) = result.json["violations"]
    assert result.exit_code == 1
    fields = ("rule", "line", "subject", "arch", "metric", "limit", "value")
    expected = ["[[kernel]] at cubinsize.toml:3", 3, SMOOTH, "sm_80", "shared_bytes", 200, 256]
    assert [violation[field] for field in fields] == expected
    assert violation["rule_reason"] == "Two blocks per SM"


def test_suggested_commands_run_unchanged(cli, tmp_path):
    path = "-it's $(a) lib.so"
    shutil.copy(get_library(), path)
    budget = "[[total]]\nkernels = 1\n[[template]]\nbytes = 1\n[[kernel]]\nshared_bytes = 1"
    (tmp_path / "my budget").write_text(budget)
    result = cli("check", "--budget", "my budget", "--format", "json", "--", path).json
    for command in [
        *(entry["command"] for entry in result["violations"]),
        result["update_command"],
    ]:
        assert cli(*shlex.split(command)[1:]).exit_code == 0


@pytest.mark.parametrize(
    ("rule", "metric", "value"),
    [
        ("[[total]]", "file_bytes", get_library().stat().st_size),
        ("[[total]]", "kernels", 18),
        ('[[total]]; arch = "sm_90"', "kernels", 18),
        ('[[template]]; name = "demo::attention_kernel"', "instantiations", 12),
        ('[[template]]; match = "for_*_kernel"', "instantiations", 4),
        (f'[[kernel]]; name = "{SMOOTH}"', "shared_bytes", 256),
        ('[[kernel]]; name = "demo::smooth_kernel"', "shared_bytes", 256),
        ('[[kernel]]; match = "_ZN4demo13smooth_kernelEPfi"', "shared_bytes", 256),
        ('[[kernel]]; match = "smooth*float*, int"', "parameter_bytes", 12),
        ("[[kernel]]", "copies", 1),
    ],
)
def test_limit_passes_at_the_value_and_fails_below(rule, metric, value):
    assert run_check(f"{rule}; {metric} = {value}").passed
    violations = run_check(f"{rule}; {metric} = {value - 1}").violations
    assert {entry.value for entry in violations} == {value}


@pytest.mark.parametrize("metric", ["bytes", "code_bytes", "instructions"])
def test_checked_values_equal_reported_values(metric):
    for kind, by in (("template", ["template"]), ("kernel", ["kernel", "arch"])):
        rows = cubinsize.report(get_snapshot(), by=by).main_table.rows
        expected = {
            (getattr(row, kind), row.arch): getattr(row, metric) for row in rows if row.kernels
        }
        violations = run_check(f"[[{kind}]]; {metric} = 0").violations
        assert {(entry.subject, entry.arch): entry.value for entry in violations} == expected


def test_kernel_limit_is_per_instance_and_template_limit_is_a_sum():
    with zipfile.ZipFile("app.whl", "w") as wheel:
        wheel.write(get_library(), "app/liba.so")
        wheel.write(get_library("moved"), "app/libb.so")
    both = cubinsize.measure("app.whl")

    def get_value(rule, build):
        return run_check(f"{rule} = 0", build).violations[0].value

    kernel, template = (f'[[{kind}]]; match = "smooth"' for kind in ("kernel", "template"))
    assert get_value(f"{kernel}; instructions", both) == get_value(
        f"{kernel}; instructions", "base"
    )
    single_value = get_value(f"{template}; instructions", "base")
    assert get_value(f"{template}; instructions", both) == 2 * single_value
    assert get_value(f'{template}; file = "libb"; instructions', both) == single_value
    assert (
        get_value('[[total]]; file = "liba.so"; file_bytes', both) == get_library().stat().st_size
    )
    assert get_value("[[total]]; package_bytes", both) == Path("app.whl").stat().st_size


def test_last_rule_takes_precedence_per_metric():
    general = "[[kernel]]; shared_bytes = 0; copies = 0"
    result = run_check(
        f'{general}; [[kernel]]; match = "smooth"; arch = "sm_90"; shared_bytes = 999'
    )
    assert [entry.arch for entry in result.violations if entry.metric == "shared_bytes"] == [
        "sm_80"
    ]
    assert sum(entry.metric == "copies" for entry in result.violations) == 36
    assert not result.warnings


def test_fully_overridden_rule_gets_a_warning():
    result = run_check(
        '[[kernel]]; match = "smooth"; shared_bytes = 0; [[kernel]]; shared_bytes = 999'
    )
    assert result.passed
    assert [(entry.kind, entry.line) for entry in result.warnings] == [("overridden", 1)]


def test_total_is_overridden_only_by_the_same_scope_unless_fixed():
    assert not run_check("[[total]]; kernels = 1; [[total]]; arch = 90; kernels = 99").passed
    assert not run_check("[[total]]; kernels = 1; fixed = true; [[total]]; kernels = 99").passed
    assert run_check("[[total]]; kernels = 1; [[total]]; kernels = 99").passed


def test_warning_starts_at_95_percent():
    assert not run_check("[[kernel]]; shared_bytes = 270; spills = 0").warnings
    warning = run_check("[[kernel]]; shared_bytes = 269").warnings[0]
    assert warning.headroom == 13
    assert run_check('warn_at = "50%"; [[kernel]]; shared_bytes = 512').warnings
    assert not run_check('[[kernel]]; shared_bytes = 256; warn_at = "100%"').warnings


def test_headroom_is_sorted_closest_first():
    result = run_check("[[total]]; kernels = 36; [[kernel]]; shared_bytes = 300")
    assert [entry.headroom for entry in result.headroom[:2]] == [44, 18]
    assert get_kinds(result.headroom) == ["limit", "limit", "ceiling"]


@pytest.mark.parametrize(
    ("rule", "nearest"),
    [
        ('[[kernel]]; name = "smooth_kernel"', "demo::smooth_kernel"),
        ('[[kernel]]; match = "atention"', "demo::attention_kernel"),
        (
            '[[kernel]]; name = "demo::attention_kernel<float, 64, true>"',
            "demo::attention_kernel<float, 64, true>(float const*, float const*, float*, int)",
        ),
        ('[[template]]; match = ["smooth", "claer_kernel"]', "demo::clear_kernel"),
        ('[[total]]; arch = "sm_75"', None),
        ('[[total]]; file = "libatention.so"', "libattention.so"),
    ],
)
def test_unmatched_rule_fails_unless_optional(rule, nearest):
    (violation,) = run_check(f'{rule}; bytes = "1 GB"').violations
    assert (violation.kind, violation.line) == ("no-match", 1)
    assert violation.nearest == nearest
    optional = run_check(f'{rule}; bytes = "1 GB"; optional = true')
    assert optional.passed
    assert get_kinds(optional.unchecked) == ["no-match"]


@pytest.mark.parametrize(
    "rule",
    [
        '[[kernel]]; arch = "compute_90"; instructions = 99',
        '[[template]]; arch = "compute_90"; code_bytes = 99',
        "[[total]]; package_bytes = 99",
    ],
)
def test_unmeasurable_limit_fails_unless_optional(rule):
    assert get_kinds(run_check(rule, "ptx").violations) == ["unknown"]
    optional = run_check(f"{rule}; optional = true", "ptx")
    assert (optional.passed, get_kinds(optional.unchecked)) == (True, ["unknown"])


PTX = b".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry only_ptx()\n{\nret;\n}\n"


def test_ptx_is_unchecked_only_for_a_kernel_without_sass():
    assert not run_check("[[kernel]]; instructions = 999", "ptx").unchecked
    result = run_check("[[kernel]]; instructions = 999", cubinsize.measure(get_library(), PTX))
    assert [entry.line for entry in result.unchecked] == [None, 2]  # the ceiling, and the rule
    assert result.unchecked[1].example.template == "only_ptx"


def test_ptx_only_build_fails_without_rules():
    build = cubinsize.measure(PTX)
    assert get_kinds(cubinsize.check(build).violations) == ["unknown"]
    result = run_check("[[total]]; kernels = 5", build)
    assert (result.passed, get_kinds(result.unchecked)) == (True, ["unknown"])


def test_partly_unknown_sum_can_exceed_the_limit():
    base = get_snapshot()
    counts = base.rows.instructions.copy()
    counts[np.flatnonzero(base.rows.is_kernel)[0]] = UNKNOWN
    build = replace(base, rows=replace(base.rows, instructions=counts))
    assert get_kinds(run_check("[[total]]; instructions = 99_999", build).unchecked) == ["unknown"]
    assert run_check("[[total]]; instructions = 9", build).violations[0].is_lower_bound


def test_unreadable_kernels_do_not_count_as_zero():
    lto = TESTDATA / "budgets" / "only-lto.fatbin"
    assert get_kinds(run_check("[[total]]; kernels = 5", cubinsize.measure(lto)).violations) == [
        "unknown"
    ]
    mixed = run_check("[[total]]; kernels = 99", cubinsize.measure(lto, get_library()))
    assert (mixed.passed, [entry.line for entry in mixed.unchecked]) == (True, [None, 2])


def test_share_of_a_compressed_stream_is_an_estimate():
    build = cubinsize.measure(TESTDATA / "reading" / "built" / "concat.fatbin")
    arch = next(image.arch for image in build.images if image.shares_stream)
    budget = f'[[total]]; stored_bytes = 1; [[total]]; arch = "{arch}"; stored_bytes = 1'
    assert [entry.is_estimate for entry in run_check(budget, build).violations] == [False, True]
    assert not run_check(budget.replace(arch, "sm_80"), "compressed").violations[1].is_estimate


def test_new_kernels_count_as_template_and_total_growth():
    budget = '[[total]]; growth.kernels = 5; [[template]]; growth.instantiations = "49%"'
    total, template = run_check(budget, "head-dim", "base").violations
    assert (total.baseline, total.value, total.limit) == (18, 6, 5)
    assert (template.subject, template.value, template.limit) == ("demo::attention_kernel", 6, 5)
    assert run_check(budget.replace("5", "6").replace("49", "50"), "head-dim", "base").passed
    assert run_check(budget, "base", "head-dim").passed


def test_kernel_growth_limit_fails_only_the_grown_kernel():
    budget = "[[kernel]]; growth = { instructions = 0 }"
    violations = run_check(budget, "unroll", "base").violations
    assert {(entry.subject, entry.arch) for entry in violations} == {
        (SMOOTH, "sm_80"),
        (SMOOTH, "sm_90"),
    }
    assert run_check(budget, "moved", "base").passed
    added = run_check(budget, "head-dim", "base")
    assert added.passed
    assert (added.unchecked[0].why, added.unchecked[0].count) == ("not-in-baseline", 6)


def test_growth_without_a_baseline_is_unchecked_or_fails(cli, tmp_path):
    (tmp_path / "cubinsize.toml").write_text('[[total]]\ngrowth = { file_bytes = "2%" }')
    result = cli("check", get_library(), "--format", "json")
    assert result.exit_code == 0
    assert [entry["kind"] for entry in result.json["unchecked"]] == ["no-baseline"]
    assert cli("check", get_library(), "--require-baseline").exit_code == 1
    assert (
        cli(
            "check", get_library(), "--require-baseline", "--baseline", get_library("moved")
        ).exit_code
        == 0
    )
    assert cli("check", get_library("head-dim"), "--baseline", get_library()).exit_code == 1


def test_file_selector_matches_a_baseline_in_another_directory(tmp_path):
    for directory, version, variant in (("old", "1.9", "base"), ("build", "2.0", "head-dim")):
        (tmp_path / directory).mkdir()
        shutil.copy(get_library(variant), f"{directory}/libcore.so.{version}")
        shutil.copy(get_library("unroll"), f"{directory}/libextra.so")
    new, old = cubinsize.measure("build"), cubinsize.measure("old")
    (violation,) = run_check(
        '[[total]]; file = "build/libcore"; growth.kernels = 0', new, old
    ).violations
    assert (violation.baseline, violation.value) == (18, 6)


def test_growth_limit_follows_a_rename():
    budget = "[[kernel]]; growth.instructions = 0; [[template]]; growth.instructions = 0"
    renamed = run_check(budget, "namespace", "base")
    assert (renamed.violations, renamed.unchecked) == ([], [])
    grown = run_check(budget, "unroll-renamed", "base").violations
    assert [entry.template for entry in grown] == ["transformer::smooth_kernel"] * 3


def test_renumbered_lambdas_are_not_growth():
    result = run_check(
        "[[kernel]]; growth = { instructions = 0, registers = 0 }", "element-type", "base"
    )
    assert result.passed


def test_new_template_grows_from_zero():
    new = cubinsize.measure(get_library(), PTX)
    (violation,) = run_check('[[template]]; growth.bytes = "500%"', new, "base").violations
    assert (violation.subject, violation.baseline) == ("only_ptx", 0)


def test_denied_finding_fails():
    assert run_check('deny = ["device-debug"]', "lineinfo").passed
    (violation,) = run_check('; deny = ["device-debug"]', "debug").violations
    assert (violation.kind, violation.subject, violation.line) == ("denied", "device-debug", 2)


def test_kernel_over_the_ceiling_fails_without_a_budget(cli):
    over, under = (cli("check", path, "--format", "json") for path in (OVER_CEILING, UNDER_CEILING))
    assert (over.exit_code, under.exit_code) == (1, 0)
    assert [(entry["value"], entry["limit"]) for entry in over.json["violations"]] == [
        (2_000_001, 2_000_000)
    ]
    assert [entry["headroom"] for entry in under.json["warnings"]] == [1]


def test_only_the_ceiling_setting_changes_the_ceiling():
    build = cubinsize.measure(OVER_CEILING)
    generous = '[[kernel]]; instructions = "9M"; reachable_instructions = "9M"'
    assert get_kinds(run_check(generous, build).violations) == ["ceiling"]
    assert get_kinds(run_check("ceiling = 8_000_004", build).warnings) == ["ceiling"]
    result = run_check("ceiling = 8_000_005", build)
    assert (result.violations, result.warnings) == ([], [])


def test_usage_errors_exit_with_2(cli, tmp_path):
    assert "cubinsize init" in cli("check").stderr
    assert cli("check", get_library(), "--budget", "absent.toml").exit_code == 2
    assert cli("check", get_library(), "--update").exit_code == 2
    (tmp_path / "cubinsize.toml").write_text("ceiling = 99")
    assert "set `paths`" in cli("check").stderr
    assert cli("check", get_library(), "-o", "cubinsize.toml").exit_code == 2
    assert (tmp_path / "cubinsize.toml").read_text() == "ceiling = 99"
