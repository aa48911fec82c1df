"""The GPU results of `gpus`, `diff` and `whatif`.

testdata/gpus/build.sh shows how each library was built.
"""

import csv
from dataclasses import replace

import pytest

import cubinsize
from tests.builder import make_kernel, make_snapshot
from tests.conftest import TESTDATA
from tests.driver.test_choice import get_gpu_build_path

GEMM_KERNELS = ["everywhere(int*)", "needs_90(int*)", "needs_90a(int*)"]


def index_by_gpu(result):
    return {entry.gpu: entry for entry in result.gpus}


def test_gpus_reports_status_per_gpu(cli):
    rows = {
        row["gpu"]: row
        for row in cli("gpus", get_gpu_build_path("mixed"), "--format", "json").json["gpus"]
    }
    assert {gpu: row["status"] for gpu, row in rows.items() if row["status"] != "none"} == {
        **dict.fromkeys(["sm_80", "sm_86", "sm_89"], "native"),
        "sm_90": "jit",
        **dict.fromkeys(["sm_100", "sm_103", "sm_120", "sm_121", "future"], "partial"),
    }
    assert sorted(rows["sm_86"]["stubs"]) == GEMM_KERNELS[1:]
    assert (rows["sm_90"]["jit"], rows["sm_90"]["stubs"]) == (["tiny(int*)"], [])
    assert sorted(rows["future"]["missing"]) == GEMM_KERNELS
    assert (rows["sm_90"]["driver"], rows["sm_75"]["driver"]) == ("13.0", None)


def test_gaps_list_source_and_gpus():
    gaps = cubinsize.gpus(get_gpu_build_path("sm_80+sm_89"), match="everywhere*").gaps
    assert gaps == []  # a GPU that lacks it runs no selected kernel
    gaps = cubinsize.gpus(get_gpu_build_path("sm_80+sm_89")).gaps
    assert cubinsize.CoverageGap("missing", "everywhere", ["gemm.cu"], 1, ["sm_90"]) in gaps
    assert (
        cubinsize.CoverageGap("missing", "tiny", ["fill.cu"], 1, ["sm_80", "sm_86", "sm_89"])
        in gaps
    )


@pytest.mark.parametrize(
    ("name", "driver", "cause"),
    [
        ("newer-sass", "13.0", "toolkit"),
        ("newer-ptx", "13.5", "ptx"),
        ("newer-concat", "13.4", "concat"),
    ],
)
def test_gpus_reports_required_driver_for_newer_toolkit(name, driver, cause):
    h100 = index_by_gpu(cubinsize.gpus(get_gpu_build_path(name)))["sm_90"]
    assert (h100.driver, h100.driver_cause) == (driver, cause)


def test_gpus_excludes_precompiled_images_unless_selected():
    result = cubinsize.gpus(get_gpu_build_path("ready-made"))
    assert [entry.gpu for entry in result.gpus if entry.status != "none"] == ["sm_90"]
    assert (index_by_gpu(result)["sm_90"].status, result.ready_made_kernels) == ("native", 4)
    assert (
        index_by_gpu(cubinsize.gpus(get_gpu_build_path("ready-made"), match="twin"))["sm_86"].status
        == "native"
    )


def test_gpus_counts_ptx_of_rdc_build():
    rows = {
        row.arch: row for row in cubinsize.report(get_gpu_build_path("rdc-ptx"), by="arch").rows
    }
    assert rows["compute_80"].kernels == 2
    assert (
        index_by_gpu(cubinsize.gpus(get_gpu_build_path("rdc-ptx")))["sm_90"].ptx_bytes
        == rows["compute_80"].ptx_bytes
    )


def test_gpus_lists_no_gpu_for_build_with_only_ir():
    result = cubinsize.gpus(TESTDATA / "budgets" / "only-lto.fatbin")
    assert (result.gpus, result.has_ir) == ([], True)


def test_gpus_csv_has_kernel_counts(cli):
    rows = csv.DictReader(
        cli("gpus", get_gpu_build_path("mixed"), "--format", "csv").stdout.splitlines()
    )
    assert [(row["missing"], row["stubs"]) for row in rows if row["gpu"] == "sm_80"] == [("0", "2")]


def test_diff_lists_lost_and_gained_kernels_per_gpu(cli):
    paths = get_gpu_build_path("sm_90a"), get_gpu_build_path("sm_80+sm_89")
    changes = {
        entry["gpu"]: entry for entry in cli("diff", *paths, "--format", "json").json["gpus"]
    }
    assert (sorted(changes["sm_90"]["lost"]), changes["sm_90"]["gained"]) == (GEMM_KERNELS, [])
    assert (changes["sm_80"]["lost"], sorted(changes["sm_80"]["gained"])) == ([], GEMM_KERNELS[:2])


def test_diff_counts_kernel_reduced_to_stub_as_lost():
    h100 = index_by_gpu(
        cubinsize.diff(get_gpu_build_path("sm_90+sm_90a"), get_gpu_build_path("sm_90"))
    )["sm_90"]
    assert h100.lost == h100.stubs == ["needs_90a(int*)"]
    # In this build, the empty instance of needs_90 has no working counterpart.
    h100 = index_by_gpu(
        cubinsize.diff(get_gpu_build_path("sm_90"), get_gpu_build_path("compute_80"))
    )["sm_90"]
    assert (h100.stubs, h100.jit) == (["needs_90(int*)"], ["everywhere(int*)", "needs_90a(int*)"])


def test_diff_filter_restricts_lost_kernels():
    result = cubinsize.diff(
        get_gpu_build_path("sm_90a"), get_gpu_build_path("sm_80+sm_89"), match="everywhere"
    )
    assert index_by_gpu(result)["sm_90"].lost == GEMM_KERNELS[:1]


def test_diff_reports_no_loss_for_added_or_removed_kernel():
    old, new = (
        make_snapshot(make_kernel("a()"), make_kernel("b()")),
        make_snapshot(make_kernel("a()"), make_kernel("c()", arch="sm_90")),
    )
    assert cubinsize.diff(old, new).gpus == []


def test_diff_reports_no_loss_when_snapshot_lacks_bodies():
    new = cubinsize.measure(get_gpu_build_path("sm_80+compute_80+compute_100"))
    old = replace(new, rows=new.rows.mark_unknown(["body", "max_threads"]))
    assert index_by_gpu(cubinsize.gpus(old))["sm_80"].stubs is None
    assert cubinsize.diff(old, new).gpus == cubinsize.diff(new, old).gpus == []


def test_format_1_rdc_ptx_is_loaded_as_code():
    """The snapshot was saved by 0.1.0, from built/rdc-ptx.so."""
    old = cubinsize.load_snapshot(TESTDATA / "gpus" / "rdc-ptx.format-1.snapshot")
    h100 = index_by_gpu(cubinsize.gpus(old))["sm_90"]
    assert (h100.status, h100.driver, h100.stubs) == ("jit", None, None)
    result = cubinsize.diff(old, get_gpu_build_path("rdc-ptx"))
    assert (result.gpus, result.kernels, result.causes, result.settings) == ([], [], [], [])


def test_whatif_lists_kernels_reduced_to_stubs():
    result = cubinsize.whatif(get_gpu_build_path("bodies.fatbin"), drop_arch="sm_90")
    [h100] = result.gpus
    assert (len(h100.stubs), h100.missing) == (7, [])
    assert all(name.startswith("stub_") for name in h100.stubs)


@pytest.mark.parametrize("name", ["rdc-ptx", "empty-fatbin"])
def test_whatif_falls_back_to_ptx_after_device_link(name):
    result = cubinsize.whatif(get_gpu_build_path(name), drop_arch="sm_80")
    assert {tuple(tradeoff.archs) for tradeoff in result.gpus} == {("compute_80",)}
    assert not any(entry.loses_all or entry.missing for entry in result.gpus)


def test_report_json_summarizes_gpus(cli):
    data = cli("report", get_gpu_build_path("newer-ptx"), "--format", "json").json
    assert (data["ptx_versions"], data["gpus"][-1]["jit"]) == (["9.5"], 1)
