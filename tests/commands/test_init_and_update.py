"""Writing a budget file with `init`, and maintaining it with `--update` and `--tighten`."""

import shutil
from pathlib import Path

import pytest

import cubinsize
from tests.conftest import TESTDATA, get_library, get_snapshot

BUDGET_FILE = Path("cubinsize.toml")
VARIANTS = sorted(path.parent.name for path in TESTDATA.glob("attention/*/libattention.so"))


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    (tmp_path / "project" / "build").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")


def install_variant(variant):
    shutil.copy(get_library(variant), "build")


@pytest.fixture
def initialized_project(cli):
    install_variant("base")
    assert cli("init", Path("build/libattention.so").absolute()).exit_code == 0


def get_violations(cli):
    result = cli("check", "--format", "json")
    assert result.exit_code == 1
    return result.json["violations"]


def test_new_budget_passes_for_a_rebuild_in_a_moved_directory(
    cli, initialized_project, tmp_path, monkeypatch
):
    install_variant("moved")
    monkeypatch.chdir(tmp_path)
    Path("project").rename("elsewhere")
    result = cli("check", "--budget", "elsewhere/cubinsize.toml", "--format", "json")
    assert (result.exit_code, result.json["warnings"], result.json["unchecked"]) == (0, [], [])


def test_new_budget_fails_for_new_instantiations(cli, initialized_project):
    install_variant("head-dim")
    (violation,) = (entry for entry in get_violations(cli) if entry["metric"] == "instantiations")
    assert violation["subject"] == "demo::attention_kernel"
    assert (violation["value"], violation["limit"]) == (18, 14)


def test_new_budget_fails_for_a_larger_unroll_factor(cli, initialized_project):
    install_variant("unroll")
    actual = {
        (entry["template"], entry["metric"]) for entry in get_violations(cli) if entry["template"]
    }
    assert ("demo::smooth_kernel", "instructions") in actual
    assert {template for template, _ in actual} == {"demo::smooth_kernel"}


def test_new_budget_passes_for_a_rename(cli, initialized_project):
    install_variant("namespace")
    assert cli("check").exit_code == 0


@pytest.mark.parametrize("headroom", [None, "5%", "0%"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_new_budget_passes_without_warnings_and_is_tight(variant, headroom):
    budget = cubinsize.init_budget(get_snapshot(variant), headroom=headroom)
    result = cubinsize.check(get_snapshot(variant), budget)
    assert (result.violations, result.warnings) == ([], [])
    assert budget.deny == (() if variant == "debug" else ("device-debug",))
    assert cubinsize.update_budget(get_snapshot(variant), tighten=True) == []


def test_new_budget_passes_for_a_ptx_only_build():
    ptx = cubinsize.measure(b".version 8.0\n.target sm_80\n.visible .entry k()\n{\nret;\n}\n")
    budget = cubinsize.init_budget(ptx)
    assert cubinsize.check(ptx, budget).passed
    assert [limit.metric for limit in budget.rules[-1].limits] == ["instantiations", "bytes"]


def test_init_does_not_overwrite_a_file(cli):
    BUDGET_FILE.write_text("# mine")
    result = cli("init", get_library())
    assert (result.exit_code, BUDGET_FILE.read_text()) == (2, "# mine")
    assert "exists already" in result.stderr


def test_invalid_headroom_writes_no_file(cli):
    assert "percent sign" in cli("init", get_library(), "--headroom", "10").stderr
    assert not BUDGET_FILE.exists()


# With head-dim there are 24 kernels, 18 of them attention_kernel, and 256 shared bytes at most.
BEFORE = """\
# Ours.
[[template]]
match = "attention"
instantiations   =   12   # was 8

[[total]]  # all of it
kernels = "18"
file_bytes = '1 KiB'

[[template]]
match = "for_each"
instantiations = 100
[kernel]
shared_bytes = 300"""


@pytest.mark.parametrize(
    "transform", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"]
)
def test_update_and_tighten_change_only_values(cli, transform):
    BUDGET_FILE.write_bytes(transform(BEFORE).encode())
    assert cli("check", get_library("head-dim"), "--update").exit_code == 0
    kibibytes = -(-get_library("head-dim").stat().st_size * 11 // 10240)
    raised = BEFORE.replace("12 ", "20 ").replace('"18"', "27")
    raised = raised.replace("'1 KiB'", f'"{kibibytes} KiB"')
    assert BUDGET_FILE.read_bytes() == transform(raised).encode()

    result = cli("check", get_library("head-dim"), "--tighten", "--format", "json")
    assert [(change["old"], change["new"]) for change in result.json["changes"]] == [
        (100, 5),
        (300, 282),
    ]
    assert (
        BUDGET_FILE.read_bytes()
        == transform(raised.replace("100", "5").replace("300", "282")).encode()
    )


def test_update_edits_inline_rules():
    BUDGET_FILE.write_text(
        "total = [\n  { kernels = 1, growth = { kernels = 0 } },  # a\n  {kernels=2, arch=90},\n]"
    )
    cubinsize.update_budget(get_snapshot(), headroom="0%")
    expected = (
        "total = [\n  { kernels = 18, growth = { kernels = 0 } },  # a\n  {kernels=18, arch=90},\n]"
    )
    assert BUDGET_FILE.read_text() == expected


def test_update_raises_a_rule_only_for_the_effective_subjects():
    BUDGET_FILE.write_text(
        '[[template]]\ninstantiations = 1\n[[template]]\nmatch = "attention"\ninstantiations = 50'
    )
    (change,) = cubinsize.update_budget(get_snapshot(), headroom="0%")
    assert (change.subject, change.old, change.new) == (
        "demo::(anonymous namespace)::for_each_kernel",
        1,
        4,
    )


def test_tighten_alone_raises_no_limit(cli):
    BUDGET_FILE.write_text("[[total]]\nkernels = 1")
    assert cli("check", get_library(), "--tighten").exit_code == 1
    assert BUDGET_FILE.read_text() == "[[total]]\nkernels = 1"


def test_update_leaves_hard_and_growth_limits_failing(cli):
    text = (
        'ceiling = 10\ndeny = ["device-debug"]\n[[total]]\nkernels = 1\nbytes = "9 GB"\n'
        "fixed = true\n[[template]]\ngrowth = { bytes = 0, instantiations = 99 }\n"
    )
    BUDGET_FILE.write_text(text)
    arguments = ("--baseline", get_library(), "--update", "--tighten", "--format", "json")
    result = cli("check", get_library("debug"), *arguments)
    assert (result.exit_code, BUDGET_FILE.read_text(), result.json["update_command"]) == (
        1,
        text,
        None,
    )
    kinds = {entry["kind"] for entry in result.json["violations"]}
    assert kinds == {"ceiling", "denied", "limit", "growth"}


@pytest.mark.parametrize("kind", [str, Path])
def test_paths_accepts_a_single_path(kind):
    install_variant("base")
    path = kind("build/libattention.so")
    cubinsize.init_budget(path, paths=path)
    assert cubinsize.load_budget().paths == ("build/libattention.so",)
    violation = cubinsize.check(get_snapshot("unroll"), BUDGET_FILE, paths=path).violations[0]
    assert violation.arguments[1] == "build/libattention.so"


@pytest.mark.parametrize("headroom", [0.1, 10])
def test_numeric_headroom_is_rejected(headroom):
    with pytest.raises(cubinsize.UsageError, match="needs a percent sign"):
        cubinsize.init_budget(get_snapshot("base"), headroom=headroom)
