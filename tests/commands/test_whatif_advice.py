"""Predictions compared with builds that follow the advice: see testdata/whatif/build-advice.sh."""

import io
import random
import zlib

import pytest
import zstandard
from elftools.elf.elffile import ELFFile

import cubinsize
from cubinsize.commands.whatif.compression_settings import SIZE_MODE
from cubinsize.commands.whatif.estimator import size_extrapolation
from tests.commands.test_whatif import get_build_path, get_build_size, make_wheel
from tests.conftest import TESTDATA, get_library
from tests.findings.test_findings import get_findings

SIZES_LIBRARY, FIXED_LIBRARY = (
    TESTDATA / "launches" / name for name in ("sizes.so", "sizes-fixed.so")
)
ALL = "-Xfatbin=-compress-all"


def test_drop_unreachable_also_removes_host_stubs():
    result = cubinsize.whatif(SIZES_LIBRARY, drop_unreachable=True)
    assert result.file_bytes.new == pytest.approx(FIXED_LIBRARY.stat().st_size, abs=100)
    assert result.cost == "risk"
    assert cubinsize.whatif(FIXED_LIBRARY, drop_unreachable=True).file_bytes.saving == 0


def test_drop_arch_retains_precompiled_cubin():
    result = cubinsize.whatif(get_build_path("ready-made.so"), drop_arch="sm_80")
    assert result.file_bytes.new == get_build_size("ready-made-90.so")
    assert not cubinsize.whatif(get_build_path("ready-made-90.so"), drop_arch="sm_80").flags


def get_edits(result, tool):
    return [(action.remove, action.add) for action in result.actions if action.tool == tool]


def test_no_rdc_predicts_no_size_and_is_in_no_plan():
    path = get_build_path("rdc-needless.so")
    result = cubinsize.whatif(path, no_rdc=True, compress="size")
    assert (result.file_bytes.new, result.exact, result.changes_code) == (None, False, True)
    assert not cubinsize.whatif(path, fit=1).change.no_rdc


@pytest.mark.parametrize(
    ("path", "independent_count", "dependent_count"),
    [(get_build_path("rdc-all.so"), 1, 2), (TESTDATA / "findings/librdc.so", 1, 2)],
)
def test_no_rdc_and_relocatable_finding_select_same_sources(
    path, independent_count, dependent_count
):
    finding = get_findings(path)["relocatable"]
    action = cubinsize.whatif(path, no_rdc=True).actions[0]
    assert len(action.sources) == len(finding.sources) == independent_count
    assert len(finding.cases) >= dependent_count
    assert finding.saving_bytes is None


@pytest.mark.parametrize(
    ("name", "mode", "remove", "add"),
    [
        ("none.fatbin", "size", ["--no-compress", "--compress-mode=none"],
         [ALL, "--compress-mode=size"]),
        ("speed.fatbin", "size", ["--compress-mode=speed"], ["--compress-mode=size"]),
        ("size.fatbin", "balance", ["--compress-mode=size"], [ALL, "--compress-mode=balance"]),
        ("size.fatbin", "none", ["--compress-mode=size", ALL], ["--no-compress"]),
        ("ptx", "size", [], [ALL, "--compress-mode=size"]),
    ],
)  # fmt: skip
def test_compress_action_replaces_current_flags(name, mode, remove, add):
    assert get_edits(cubinsize.whatif(get_build_path(name), compress=mode), "nvcc") == [
        (remove, add)
    ]


def test_drop_arch_action_uses_recorded_virtual_architecture():
    result = cubinsize.whatif(get_build_path("family.fatbin"), drop_arch="sm_86")
    assert get_edits(result, "nvcc") == [(["-gencode=arch=compute_80,code=sm_86"], [])]


def test_drop_arch_action_puts_family_target_in_flags(tmp_path):
    wheel = make_wheel(tmp_path / "demo.whl", {"k.fatbin": get_build_path("family.fatbin")})
    result, flag = (
        cubinsize.whatif(wheel, drop_arch="sm_86"),
        "-gencode=arch=compute_100f,code=sm_100f",
    )
    assert [add for _, add in get_edits(result, "torch")] == [[flag]]
    assert [add for _, add in get_edits(result, "cmake")] == [
        [f"-DCMAKE_CUDA_FLAGS={flag}"],
        ["-DCMAKE_CUDA_ARCHITECTURES=OFF"],
    ]


@pytest.mark.parametrize(
    ("arch", "cmake", "torch"),
    [
        ("sm_80", "90-real;90-virtual", ["TORCH_CUDA_ARCH_LIST=9.0+PTX"]),
        ("compute_90", "80-real;90-real", ["TORCH_CUDA_ARCH_LIST=8.0;9.0"]),
        (
            "sm_90",
            "80-real;90-virtual",
            ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=compute_90"],
        ),
    ],
)
def test_drop_arch_action_sets_remaining_targets(tmp_path, arch, cmake, torch):
    wheel = make_wheel(tmp_path / "demo.whl", {"lib.so": get_library("ptx")})
    result = cubinsize.whatif(wheel, drop_arch=arch)
    assert get_edits(result, "cmake")[0][1] == [f"-DCMAKE_CUDA_ARCHITECTURES={cmake}"]
    assert get_edits(result, "torch")[0][1] == torch


def test_drop_arch_action_only_removes_when_sources_differ():
    result = cubinsize.whatif(get_library("ptx"), get_library("arch"), drop_arch="sm_80")
    assert get_edits(result, "cmake") == [(["-DCMAKE_CUDA_ARCHITECTURES=80-real"], [])]


def test_torch_action_requires_wheel_or_pytorch_dependency():
    assert not get_edits(cubinsize.whatif(get_library("ptx"), drop_arch="sm_80"), "torch")
    data = get_library("ptx").read_bytes().replace(b"libc.so.6\0", b"libc10.so\0")
    assert get_edits(cubinsize.whatif(data, drop_arch="sm_80"), "torch")


def test_concat_prediction_matches_rebuilt_size():
    result = cubinsize.whatif(get_build_path("concat-apart.fatbin"), concat=True)
    assert result.file_bytes.new == pytest.approx(get_build_size("concat.fatbin"), rel=0.01)
    assert result.cost == "driver"
    assert not cubinsize.whatif(get_library(), concat=True).actions  # nvcc 13.0 lacks the flag


def test_concat_also_compresses_image_that_is_alone_in_its_stream():
    result = cubinsize.whatif(get_build_path("math-none.fatbin"), concat=True)
    assert result.file_bytes.new == pytest.approx(get_build_size("math-concat.fatbin"), rel=0.01)
    assert get_edits(result, "nvcc") == [(["--no-compress", "--compress-mode=none"], ["--concat"])]


def test_shared_cudart_saving_equals_finding():
    # Make a library look as if it had the runtime: the message, and no import.
    data = bytearray(get_build_path("ready-made.so").read_bytes())
    assert "static-cudart" not in get_findings(bytes(data))
    start = ELFFile(io.BytesIO(data)).get_section_by_name(".rodata")["sh_offset"]
    message = b"CUDA driver version is insufficient for CUDA runtime version"
    data[start : start + len(message)] = message
    library = bytes(data).replace(b"__cudaRegisterFatBinary\0", b"__cudaRegisterFatBinarx\0")
    result = cubinsize.whatif(library, shared_cudart=True)
    assert result.file_bytes.saving == get_findings(library)["static-cudart"].saving_bytes > 0
    assert (result.cost, result.exact) == ("risk", False)


def test_drop_duplicate_files_removes_entire_copy(tmp_path):
    old = make_wheel(tmp_path / "old.whl", {"lib.so": get_library(), "lib.so.1": get_library()})
    new = make_wheel(tmp_path / "new.whl", {"lib.so": get_build_path("compressed")})
    result = cubinsize.whatif(old, drop_duplicate_files=True, compress="balance")
    assert result.file_bytes.new == get_build_size("compressed")
    assert result.package_bytes.new == pytest.approx(new.stat().st_size, rel=0.04)


def test_drop_duplicates_retains_one_instance():
    fatbin = get_build_path("none.fatbin").read_bytes()
    result = cubinsize.whatif(fatbin + fatbin, drop_duplicates=True)
    assert len(fatbin) < result.file_bytes.new < 1.1 * len(fatbin)  # two empty images stay


def test_strip_host_saving_equals_host_symbols_finding():
    path = TESTDATA / "launches" / "clang-blocks.so"
    (finding,) = [
        finding for finding in cubinsize.report(path).findings if finding.id == "host-symbols"
    ]
    assert cubinsize.whatif(path, strip_host=True).file_bytes.saving == finding.bytes


@pytest.fixture(scope="module")
def device_code():
    return b"".join(
        get_build_path(name).read_bytes() for name in ("none.fatbin", "rdc-all.so", "arch")
    )


def test_extrapolated_zstd_size_is_within_error_bound(device_code):
    result = size_extrapolation.estimate_compressed_size(SIZE_MODE, device_code, 64 << 10)
    assert len(result.sample) < result.size
    assert abs(result.size - len(zstandard.compress(device_code, 19))) <= result.error_bound


@pytest.mark.parametrize("is_partial_removal", [True, False])
def test_extrapolated_deflate_delta_is_within_error_bound(device_code, is_partial_removal):
    new = (
        device_code[: len(device_code) // 2]
        if is_partial_removal
        else random.Random(0).randbytes(len(device_code) // 20)
    )
    delta, error_bound = size_extrapolation.estimate_package_delta(
        size_extrapolation.PACKAGE_CODECS["deflate"],
        device_code,
        new,
        32 << 10,
        is_partial_removal=is_partial_removal,
    )
    assert 0 < abs(delta - len(zlib.compress(new)) + len(zlib.compress(device_code))) <= error_bound


def test_drop_duplicate_files_retains_data_files(tmp_path):
    (tmp_path / "table").write_bytes(random.Random(0).randbytes(200_000))
    members = {"lib.so": get_library(), "a.json": tmp_path / "table", "b.json": tmp_path / "table"}
    result = cubinsize.whatif(make_wheel(tmp_path / "demo.whl", members), drop_duplicate_files=True)
    assert result.package_bytes.saving == 0
