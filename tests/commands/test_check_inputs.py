"""The inputs that a budget covers, and checks or updates of only some of them."""

import shutil
import zipfile
from pathlib import Path

import pytest

import cubinsize
from tests.conftest import TESTDATA, get_library

BUDGET_FILE = Path("cubinsize.toml")
HOST_LIBRARY = TESTDATA / "host" / "libtool.so"
OTHER_LIBRARY = TESTDATA / "names" / "libsources.so"


@pytest.fixture(autouse=True)
def build_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("build").mkdir()
    shutil.copy(get_library(), "build/liba.so")
    shutil.copy(OTHER_LIBRARY, "build/libb.so")
    shutil.copy(HOST_LIBRARY, "build/libhost.so")


def list_binary_violations(result):
    return [entry["subject"] for entry in result.json["violations"] if entry["kind"] == "binary"]


@pytest.mark.parametrize("paths", [["build"], ["build/*.so"], ["build/liba.so", "build/libb.so"]])
def test_library_that_loses_device_code_fails_until_update(cli, paths):
    cli("init", *paths)
    assert cli("check").exit_code == 0
    shutil.copy(HOST_LIBRARY, "build/libb.so")
    cli("snapshot", *paths, "-o", "new.snap")
    for arguments in ([], paths, ["new.snap"]):
        assert list_binary_violations(cli("check", *arguments, "--format", "json")) == ["libb"]
    assert cli("check", "--update").exit_code == 0
    assert cubinsize.load_budget().binaries == ("liba",)


def test_wheel_member_that_is_removed_fails_and_one_that_is_renamed_passes(cli):
    def write_wheel(*names):
        with zipfile.ZipFile("app-1.0-py3-none-any.whl", "w") as wheel:
            for source, name in zip((get_library(), OTHER_LIBRARY), names, strict=False):
                wheel.write(source, f"app/{name}")
        return "app-1.0-py3-none-any.whl"

    cli("init", write_wheel("_C.cpython-314-x86_64-linux-gnu.so", "libb-0a1b2c3d.so.1.2"))
    assert cli("check", write_wheel("_C.abi3.so", "libb-ffffffff.so.2")).exit_code == 0
    assert cli("check", write_wheel("_C.abi3.so", "librenamed.so")).exit_code == 0
    result = cli("check", write_wheel("_C.abi3.so"), "--format", "json")
    assert list_binary_violations(result) == ["libb"]


def test_check_of_one_library_lists_the_other_as_unchecked(cli):
    cli("init", "build")
    result = cli("check", "build/liba.so", "--format", "json")
    assert result.exit_code == 0
    assert "libb" in [entry["subject"] for entry in result.json["unchecked"]]


def test_baseline_shows_lost_device_code_to_a_budget_without_binaries(cli):
    BUDGET_FILE.write_text('paths = ["build"]\n[[total]]\nkernels = 999\n')
    cli("snapshot", "build", "-o", "old.snap")
    shutil.copy(HOST_LIBRARY, "build/libb.so")
    arguments = "check", "--baseline", "old.snap", "--format", "json"
    assert list_binary_violations(cli(*arguments)) == ["libb"]
    assert cli(*arguments, "--update").exit_code == 0


@pytest.mark.parametrize("paths", [["build"], ["build/*.so"], ["build/liba.so", "build/libb.so"]])
@pytest.mark.parametrize("subset", ["build/liba.so", "a.snap"])
def test_tighten_of_a_subset_lowers_only_the_entries_of_that_subset(cli, paths, subset):
    shutil.copy(get_library("unroll"), "build/liba.so")
    cli("init", *paths)
    shutil.copy(get_library(), "build/liba.so")
    cli("snapshot", "build/liba.so", "-o", "a.snap")
    changes = cli("check", subset, "--tighten", "--format", "json").json["changes"]
    assert {change["subject"] for change in changes} == {"demo::smooth_kernel"}
    assert cli("check").exit_code == 0


def test_tighten_of_a_subset_keeps_a_template_that_is_larger_in_another_library(cli):
    shutil.copy(get_library("unroll"), "build/libb.so")
    cli("init", "build")
    assert cubinsize.update_budget("build/liba.so", tighten=True) == []


def test_tighten_of_a_subset_needs_the_other_paths(cli):
    cli("init", "build/liba.so", "build/libb.so")
    Path("build/libb.so").unlink()
    before = BUDGET_FILE.read_text()
    assert cli("check", "build/liba.so", "--tighten").exit_code == 2
    assert BUDGET_FILE.read_text() == before


@pytest.mark.parametrize("content", [b"", b"\r\n \n", b"\xef\xbb\xbf", b"# Limits on CUDA bin"])
def test_empty_budget_is_an_error(cli, content):
    BUDGET_FILE.write_bytes(content)
    result = cli("check", "build")
    assert result.exit_code == 2
    assert "the budget is empty" in result.stderr


def test_init_writes_relative_paths(cli, tmp_path):
    Path("ci").mkdir()
    cli("init", tmp_path / "build", "--budget", "ci/b.toml")
    assert cubinsize.load_budget("ci/b.toml").paths == ("../build",)
