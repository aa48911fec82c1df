"""The text in which the views present findings."""

import re
import shlex

import pytest

from tests.builder import make_kernel, make_snapshot, run_check
from tests.conftest import TESTDATA, get_library
from tests.findings.test_findings import get_findings
from tests.findings.test_packaging import GB, copy_with_section_size
from tests.findings.test_unreachable import EXTENDED_LIBRARY, LAUNCHES_DIRECTORY, SIZES_LIBRARY
from tests.samples import read_sample


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (get_library("debug"), "source file: attention.cu"),
        (TESTDATA / "findings/librdc.so", "do not need it (1): main.cu"),
        (TESTDATA / "findings/librdc.so", "or variable (2): caller.cu and callee.cu"),
        (TESTDATA / "findings/parent.o", "16 bytes of parameters"),
        (TESTDATA / "findings/explosion.fatbin", "tile: 64 instantiations"),
        (TESTDATA / "names/libsources.so", "util.cu#2"),
        (TESTDATA / "whatif/none.fatbin", "unreachable was not checked for"),
        (TESTDATA / "whatif/none.fatbin", "only linked x86-64 ELF files can be analyzed"),
        (EXTENDED_LIBRARY, "copy: 3 of 12 kernels"),
        (EXTENDED_LIBRARY, "3 with argument 2 = 8"),
        (EXTENDED_LIBRARY, "if constexpr"),
        (EXTENDED_LIBRARY, "copy<int, 8>"),
    ],
)
def test_detailed_findings_show_evidence(cli, path, expected):
    assert expected in cli("report", path, "--findings").unwrapped_stdout


def test_report_shows_tradeoffs_only_with_findings_option(cli):
    inputs = [get_library("lineinfo"), TESTDATA / "findings/spill.fatbin"]
    assert "Trade-off:" not in cli("report", *inputs).stdout
    assert cli("report", *inputs, "--findings").stdout.count("Trade-off:") == 2


@pytest.mark.parametrize("path", [SIZES_LIBRARY, TESTDATA / "findings/explosion.fatbin"])
def test_suggested_command_runs_as_printed(cli, path):
    commands = re.findall(r"cubinsize (.*)", cli("report", path, "--findings").stdout)
    assert {cli(*shlex.split(command)).exit_code for command in commands} == {0}


def test_report_suggests_findings_option_for_unreachable_kernels(cli):
    assert "add --findings" in cli("report", SIZES_LIBRARY).unwrapped_stdout


def test_explain_and_diff_label_unreachable_kernels(cli):
    assert (
        "12 instantiations (3 unreachable)"
        in cli("explain", EXTENDED_LIBRARY, "--match", "copy").unwrapped_stdout
    )
    assert (
        "(unreachable): "
        in cli("explain", EXTENDED_LIBRARY, "--match", "copy<int, 8>").unwrapped_stdout
    )
    assert (
        "unreachable"
        not in cli("explain", EXTENDED_LIBRARY, "--match", "copy<short, 8>").unwrapped_stdout
    )
    assert (
        "unreachable: 1 kernel can never be launched"
        in cli("diff", SIZES_LIBRARY, EXTENDED_LIBRARY).unwrapped_stdout
    )


def test_denied_finding_names_data_missing_from_old_snapshot():
    path = TESTDATA / "snapshots" / "format-1.snapshot"
    (violation,) = run_check('deny = ["host-symbols"]', path).violations
    assert "which a snapshot of format 1 lacks" in str(violation.message)


def test_size_limit_message_gives_link_headroom(tmp_path):
    host_object = copy_with_section_size("tool.o", ".bss", 17 * GB // 10, tmp_path)
    finding = get_findings(host_object, read_sample("small.o"))["size-limit"]
    assert "447.5 MB below the 2 GiB" in str(finding.message)


def test_size_limit_message_names_applicable_pypi_limit():
    def get_message(size):
        return str(
            get_findings(make_snapshot(make_kernel("k()"), package=("k.whl", size)))[
                "size-limit"
            ].message
        )

    assert "default limit of 100 MiB" in get_message(GB)
    assert "highest limit of 1 GiB" in get_message(2 * GB)


def test_unreachable_evidence_uses_parameter_name_from_source(cli):
    assert (
        "3 with Width = 8"
        in cli(
            "report", EXTENDED_LIBRARY, "--findings", "--source-root", LAUNCHES_DIRECTORY
        ).unwrapped_stdout
    )
