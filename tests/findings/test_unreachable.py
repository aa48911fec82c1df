"""testdata/launches/sizes.cu folds away the launch of `copy<T, 8>` for every T but short."""

import zipfile

import pytest

import cubinsize
from cubinsize.model.rows import UNKNOWN, Reachability
from tests.builder import make_kernel, make_snapshot, run_check
from tests.conftest import TESTDATA

LAUNCHES_DIRECTORY = TESTDATA / "launches"
SIZES_LIBRARY, EXTENDED_LIBRARY, FIXED_LIBRARY = (
    LAUNCHES_DIRECTORY / f"sizes{suffix}.so" for suffix in ("", "-more", "-fixed")
)
DENY_BUDGET = 'deny = ["unreachable"]'


def get_copy_kernel_names(*types):
    return {f"copy<{name}, 8>({name}*, {name} const*)" for name in types}


def get_unreachable_finding(*inputs):
    findings = cubinsize.report(inputs, findings_in_full=True).findings
    return next((finding for finding in findings if finding.id == "unreachable"), None)


def test_unreachable_lists_kernels_absent_from_fixed_build():
    retained, all_kernels = (
        {row.kernel for row in cubinsize.report(path).rows}
        for path in (FIXED_LIBRARY, SIZES_LIBRARY)
    )
    assert (
        set(get_unreachable_finding(SIZES_LIBRARY).kernels)
        == all_kernels - retained
        == get_copy_kernel_names("int", "float")
    )
    assert get_unreachable_finding(FIXED_LIBRARY) is None


def test_unreachable_reports_shared_template_argument():
    (case,) = get_unreachable_finding(EXTENDED_LIBRARY).cases
    assert (case.subject, case.argument.position, case.argument.values) == ("copy", "2", ["8"])
    assert [case.figures[key] for key in ("kernels", "instantiations", "with_argument")] == [
        3,
        12,
        3,
    ]


def test_report_analyzes_reachability_only_with_findings_option(cli):
    assert cli("report", SIZES_LIBRARY, "--format", "json").json["unjudged"] is None
    assert cli("report", SIZES_LIBRARY, "--findings", "--format", "json").json["unjudged"] == []


@pytest.mark.parametrize("build", ["device.so", "device-ptx.so", "device-rdc.zip"])
def test_kernel_referenced_by_device_code_is_reachable(build):
    finding = get_unreachable_finding(LAUNCHES_DIRECTORY / build)
    unexpected = {name for name in finding.kernels if "dead" not in name} if finding else set()
    # Only the -rdc build launches from the device, and its linker removes unreachable kernels.
    assert unexpected == (set() if "rdc" in build else {"live_launched_by_device"})
    assert "rdc" in build or "dead_caller<1>(int*)" in finding.kernels
    assert (
        cubinsize.explain(LAUNCHES_DIRECTORY / build, match="kept_in_constant")
        .kernels[0]
        .unreachable
        is False
    )


def test_file_is_not_analyzed_when_ptx_launches_external_kernel():
    library = bytearray((LAUNCHES_DIRECTORY / "device-ptx.so").read_bytes())
    module = b".version 9.0\n.target sm_80\n.address_size 64\n.extern .entry other();\n"
    module += b".visible .entry parent()\n{\nret;\n}\n\0"
    assert get_unreachable_finding(library)
    assert get_unreachable_finding(library + b"\0" + module) is None


@pytest.mark.parametrize("path", ["reading/built/calls.o", "whatif/none.fatbin"])
def test_denied_unreachable_fails_for_unsupported_format(path):
    (group,) = cubinsize.report(TESTDATA / path, findings_in_full=True).unjudged
    assert group.reason == "other-format"
    assert not run_check(DENY_BUDGET, TESTDATA / path).passed


def test_unreachable_excludes_kernel_launched_by_another_library():
    unreachable, reachable = Reachability.UNREACHABLE, Reachability.REACHABLE
    snapshot = make_snapshot(
        *(make_kernel(name, file="a.so", launch=unreachable) for name in ("f()", "g()", "h()")),
        make_kernel("f()", file="b.so", launch=reachable),
        make_kernel("g()", file="b.so", launch=UNKNOWN),
    )
    assert get_unreachable_finding(snapshot).kernels == ["h()"]


def test_unreachable_is_detected_in_snapshot_of_wheel(cli, tmp_path):
    with zipfile.ZipFile(tmp_path / "demo.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(SIZES_LIBRARY, "demo/sizes.so")
    assert cli("snapshot", tmp_path / "demo.whl", "-o", tmp_path / "saved").exit_code == 0
    assert set(get_unreachable_finding(tmp_path / "saved").kernels) == get_copy_kernel_names(
        "int", "float"
    )


def test_budget_can_deny_unreachable():
    assert [entry.kind for entry in run_check(DENY_BUDGET, SIZES_LIBRARY).violations] == ["denied"]
    assert run_check(DENY_BUDGET, SIZES_LIBRARY).violations[0].command.endswith(" --findings")
    assert run_check(DENY_BUDGET, FIXED_LIBRARY).passed


def test_explain_counts_unreachable_instantiations():
    (template,) = cubinsize.explain(EXTENDED_LIBRARY, match="copy").templates
    widths = {entry.value: entry.unreachable for entry in template.arguments[1].values}
    assert (template.unreachable, widths) == (3, {"1": 0, "4": 0, "8": 3})


def test_diff_lists_only_newly_unreachable_kernels():
    (added,) = [
        finding
        for finding in cubinsize.diff(SIZES_LIBRARY, EXTENDED_LIBRARY).new_findings
        if finding.id == "unreachable"
    ]
    assert set(added.kernels) == get_copy_kernel_names("double")
    assert "unreachable" not in [
        finding.id for finding in cubinsize.diff(EXTENDED_LIBRARY, SIZES_LIBRARY).new_findings
    ]


def test_diff_reports_unreachable_kernel_only_if_previously_reachable():
    old = make_snapshot(
        make_kernel("f()", launch=Reachability.REACHABLE), make_kernel("g()", launch=UNKNOWN)
    )
    new = make_snapshot(
        *(make_kernel(name, launch=Reachability.UNREACHABLE) for name in ("f()", "g()"))
    )
    assert [finding.kernels for finding in cubinsize.diff(old, new).new_findings] == [["f()"]]
