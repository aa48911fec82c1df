"""Each detector on a real build that has the finding, and on one that does not."""

import shutil
import zipfile

import pytest

import cubinsize
from cubinsize.findings.registry import DETECTORS
from tests.conftest import ROOT, TESTDATA, get_library


def get_findings(*inputs):
    return {
        finding.id: finding for finding in cubinsize.report(cubinsize.measure(*inputs)).findings
    }


@pytest.mark.parametrize(
    "path",
    [
        get_library(),
        get_library("compressed"),
        get_library("ptx"),
        TESTDATA / "findings/release-executable",
    ],
)
def test_release_build_has_no_findings(path):
    assert not get_findings(path)


@pytest.mark.parametrize(
    ("variant", "finding"), [("debug", "device-debug"), ("lineinfo", "line-info")]
)
def test_debug_build_has_matching_finding(variant, finding):
    findings = get_findings(get_library(variant))
    assert list(findings) == [finding]
    assert len(findings[finding].kernels) == 18
    assert findings[finding].sources == ["attention.cu"]


def test_device_debug_is_detected_in_standalone_ptx():
    ptx = b".version 8.0\n.target sm_90%s\n.visible .entry k()\n{\nret;\n}\n"
    assert list(get_findings(ptx % b", debug")) == ["device-debug"]
    assert not get_findings(ptx % b"")


def test_relocatable_separates_sources_that_need_rdc():
    finding = get_findings(TESTDATA / "findings/librdc.so")["relocatable"]
    assert sorted(finding.kernels) == ["greet()", "stays_home(int*)"]
    assert finding.sources == ["main.cu"]
    assert [case.subject for case in finding.cases] == ["caller.cu", "callee.cu"]


def test_dynamic_parallelism_lists_parent_kernel():
    finding = get_findings(TESTDATA / "findings/parent.o")["dynamic-parallelism"]
    assert finding.kernels == ["parent(int*, long)"]
    assert finding.cases[0].figures["parameter_bytes"] == 16
    assert "dynamic-parallelism" not in get_findings(TESTDATA / "findings/librdc.so")


def test_duplicates_rank_source_pairs_by_shared_bytes():
    finding = get_findings(TESTDATA / "names/libsources.so")["duplicates"]
    # Three sources have the same kernel, so each pair shares one of the two redundant instances.
    assert len({tuple(pair.sources) for pair in finding.source_pairs}) == 3
    assert finding.source_pairs[0].bytes == pytest.approx(finding.bytes / 2, rel=0.02)


def test_duplicates_are_compared_by_content():
    path = TESTDATA / "names/libsources.so"
    finding = get_findings(path)["duplicates"]
    (row,) = cubinsize.report(cubinsize.measure(path), match="fill").rows
    assert finding.kernels == ["fill<int>(int*, int)"]  # and not `same`, which differs
    assert finding.bytes == pytest.approx(row.bytes * 2 / 3, rel=0.02)
    assert {"alpha.cu", "util.cu#2"} <= set(finding.cases[0].sources)
    assert "duplicates" not in get_findings(TESTDATA / "names/librdc.so")


def test_duplicates_ignores_kernels_in_separate_libraries(tmp_path):
    with zipfile.ZipFile(tmp_path / "app.whl", "w") as wheel:
        wheel.write(get_library(), "app/libapp_cu12.so")
        wheel.write(get_library(), "app/libapp_cu13.so")
    assert "duplicates" not in get_findings(tmp_path / "app.whl")


def test_identical_code_lists_instantiations_with_unused_argument():
    kernels = get_findings(TESTDATA / "names/shapes.fatbin")["identical-code"].kernels
    assert sum("tiled<" in name for name in kernels) == 12  # its flag is unused
    assert not any("sparse<" in name for name in kernels)


def test_template_explosion_counts_instantiations():
    finding = get_findings(TESTDATA / "findings/explosion.fatbin")["template-explosion"]
    (case,) = finding.cases
    assert (case.subject, case.figures["instantiations"]) == ("tile", 64)


def test_spills_lists_spilling_kernel():
    assert get_findings(TESTDATA / "findings/spill.fatbin")["spills"].kernels == ["crowded(float*)"]


def test_uncompressed_is_reported_only_without_compression(tmp_path):
    for variant, expected in (("base", True), ("compressed", False)):
        for index in range(12):
            shutil.copy(get_library(variant), tmp_path / f"lib{index}.so")
        assert ("uncompressed" in get_findings(tmp_path)) is expected


def test_near_ceiling_lists_large_kernel():
    assert (
        len(get_findings(TESTDATA / "budgets/under-ceiling.cubin.zst")["near-ceiling"].kernels) == 1
    )


def test_size_limit_reports_wheel_over_pypi_limit(tmp_path):
    with zipfile.ZipFile(tmp_path / "app.whl", "w") as wheel:
        wheel.write(get_library(), "app/libapp.so")
        wheel.writestr("app/weights.bin", bytes(100 << 20))
    (case,) = get_findings(tmp_path / "app.whl")["size-limit"].cases
    assert case.figures["excess"] == (tmp_path / "app.whl").stat().st_size - (100 << 20)


def test_findings_are_sorted_by_stored_size():
    inputs = [get_library("lineinfo"), TESTDATA / "findings/spill.fatbin"]
    assert list(get_findings(inputs)) == ["line-info", "spills"]


def test_every_finding_is_documented():
    page = (ROOT / "docs/findings.md").read_text()
    assert all(f"`{name}`" in page for name in DETECTORS)
