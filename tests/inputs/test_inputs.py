"""Every supported container format yields the same kernels as the plain library."""

import bz2
import gzip
import json
import lzma
import os
import shutil
import tempfile
import zipfile

import pytest
import zstandard

import cubinsize
from cubinsize.measuring.measure import open_measurement
from tests.conftest import TESTDATA
from tests.samples import (
    SAMPLES_DIRECTORY,
    get_function_rows,
    get_kernel_metrics,
    get_totals,
    make_archive,
    make_tar,
    make_zip,
    read_sample,
    write_file,
)


def compress_with_max_window(data):
    """Compress as a stream, since a compressor that knows the size shrinks the window to fit."""
    settings = zstandard.ZstdCompressionParameters(window_log=31, compression_level=1)
    compressor = zstandard.ZstdCompressor(compression_params=settings).compressobj()
    frame = compressor.compress(data) + compressor.flush()
    assert zstandard.get_frame_parameters(frame).window_size == 1 << 31
    return frame


LIBRARY = read_sample("libsmall.so")
MEMBERS = {
    "app/libsmall.so": LIBRARY,
    "app/__init__.py": b"",
    "app/host.o": read_sample("host-only.o"),
}
TAR = make_tar(MEMBERS)
PACKAGES = {
    "wheel": make_zip(MEMBERS),
    "stored zip": make_zip(MEMBERS, zipfile.ZIP_STORED),
    "lzma zip": make_zip(MEMBERS, zipfile.ZIP_LZMA),
    "tar": TAR,
    "tar.gz": gzip.compress(TAR, mtime=0),
    "tar.bz2": bz2.compress(TAR),
    "tar.xz": lzma.compress(TAR),
    "tar.zst": zstandard.compress(TAR),
    "two zstd frames": zstandard.compress(TAR[:5000]) + zstandard.compress(TAR[5000:]),
    "tar.lzma": lzma.compress(TAR, lzma.FORMAT_ALONE),
    "zstd --long=31": compress_with_max_window(TAR),
    "pzstd": b"\x50\x2a\x4d\x18\x04\0\0\0size" + zstandard.compress(TAR),
    "container image": make_tar(
        {
            "1/layer.tar": TAR,
            "2/layer.tar": make_tar({"app/.wh.libold.so": b"", "app/.wh..wh..opq": b""}),
            "3/layer.tar": make_tar({}),
        }
    ),
    "tar made on macOS": make_tar({**MEMBERS, "app/._libsmall.so": b"\0\5\x16\7" + bytes(99)}),
    "so.gz": gzip.compress(LIBRARY, mtime=0),
    "conda": make_zip(
        {
            "metadata.json": b"{}",
            "info-app.tar.zst": zstandard.compress(make_tar({"info/index.json": b"{}"})),
            "pkg-app.tar.zst": zstandard.compress(TAR),
        },
        zipfile.ZIP_STORED,
    ),
    "wheel in a zip": make_zip({"app.whl": make_zip(MEMBERS)}, zipfile.ZIP_STORED),
    "archive in a wheel": make_zip({"libsmall.a": read_sample("libsmall.a")}),
    "thin archive in a tar": make_tar(
        {name: read_sample(name) for name in ("libthin.a", "small.o")}
    ),
    "tar with symlinks": make_tar({"liba.so": "liba.so.1", "liba.so.1": LIBRARY, "loop": "."}),
}
BINARIES = [
    "small.o",
    "small-program",
    "libstripped.so",
    "libheaderless.so",
    "libaarch64.so",
    "small.dll",
    "small.exe",
    "small.obj",
    "small.lib",
    "libsmall.a",
    "liblong.a",
    "libbsd.a",
    "libthin.a",
    "libthin-nested.a",
]
JIT = TESTDATA / "jit"


def get_file_names(*sources):
    return [file.name for file in cubinsize.measure(*sources).files]


@pytest.mark.parametrize("name", BINARIES)
def test_every_binary_format_yields_same_kernels(name):
    assert get_kernel_metrics(SAMPLES_DIRECTORY / name) == get_kernel_metrics(LIBRARY)
    assert get_totals(SAMPLES_DIRECTORY / name).package_bytes is None


@pytest.mark.parametrize("form", PACKAGES)
def test_every_package_format_yields_same_kernels_regardless_of_name(form, tmp_path):
    path = write_file(tmp_path / "download", PACKAGES[form])
    assert get_kernel_metrics(path) == get_kernel_metrics(LIBRARY)
    assert get_totals(path).package_bytes == len(PACKAGES[form])


def test_debian_package_yields_same_kernels():
    deb = make_archive(("debian-binary", b"2.0\n"), ("data.tar.xz", PACKAGES["tar.xz"]))
    assert get_kernel_metrics(deb) == get_kernel_metrics(LIBRARY)


def test_wheel_member_has_name_and_compressed_size(tmp_path):
    wheel = write_file(tmp_path / "app.whl", PACKAGES["wheel"])
    (file,) = cubinsize.measure(wheel).files
    with zipfile.ZipFile(wheel) as package:
        assert file.compressed_size == package.getinfo("app/libsmall.so").compress_size
    assert (file.name, file.bytes) == ("app.whl/app/libsmall.so", len(LIBRARY))
    assert get_totals(wheel).files_passed_over == 2


@pytest.mark.parametrize("name", ["liblong.a", "libbsd.a"])
def test_archive_resolves_long_member_names(name, monkeypatch):
    monkeypatch.chdir(SAMPLES_DIRECTORY)
    assert get_file_names(name)[0] == f"{name}(a-name-of-more-than-sixteen-characters.o)"


def test_archive_members_with_equal_names_are_both_counted():
    archive = make_archive(
        ("a.o", read_sample("small.o")), ("odd.txt", b"odd"), ("a.o", read_sample("helper.o"))
    )
    assert get_file_names(archive)[:2] == ["<bytes>(a.o)", "<bytes>(a.o)#2"]
    assert (get_totals(archive).kernels, get_totals(archive).file_bytes) == (3, len(archive))


def test_linked_and_repeated_paths_count_once_under_real_name(tmp_path):
    real = write_file(tmp_path / "lib" / "libz.so.1.2", LIBRARY)
    (tmp_path / "lib" / "libz.so.1").symlink_to("libz.so.1.2")
    (tmp_path / "lib" / "libz.so").symlink_to("libz.so.1")
    (tmp_path / "alias").symlink_to("lib")
    (tmp_path / "lib" / "zhard.so").hardlink_to(real)
    assert get_file_names(tmp_path) == [f"lib/{real.name}"]
    assert get_file_names(f"{tmp_path}/lib/libz.so*") == get_file_names(real, real) == [real.name]


def test_directory_walk_skips_symlink_cycles_and_special_files(tmp_path):
    write_file(tmp_path / "beside.o", read_sample("helper.o"))
    real = write_file(tmp_path / "lib" / "libz.so", LIBRARY)
    for name, target in {
        "here": ".",
        "again": ".",
        "up": "..",
        "self": "self",
        "gone.json": "x.json",
        ".#kernels.cu": "an editor's lock",
    }.items():
        (tmp_path / "lib" / name).symlink_to(target)
    os.mkfifo(tmp_path / "lib" / "pipe")
    for spelling in ("lib", "**/*.so", "lib/**", "lib/[!u]*"):
        (name,) = get_file_names(f"{tmp_path}/{spelling}")
        assert str(real).endswith(f"/{name}")


def test_globs_match_recursively_and_skip_hidden_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("top.so", "a/b/deep.so", "a/[x]/odd.so", ".venv/hidden.so"):
        write_file(tmp_path / name, LIBRARY)
    write_file(tmp_path / "a" / "notes.txt", b"Text that is not a binary.")
    assert get_file_names("**/*.so") == ["a/[x]/odd.so", "a/b/deep.so", "top.so"]
    assert get_file_names("a/**") == get_file_names("a/*/*.so") == ["a/[x]/odd.so", "a/b/deep.so"]
    assert get_file_names("a/[x]/odd.so") == ["a/[x]/odd.so"]


def test_non_cuda_files_in_directory_are_skipped_and_counted(tmp_path):
    others = {
        "libc.so": b"/* GNU ld script */\nGROUP ( libc.so.6 )\n",
        "libmac.so": b"\xcf\xfa\xed\xfe" + bytes(60),
        "wasm.o": b"\0asm\1\0\0\0" + bytes(60),
        "lto.o": read_sample("host-only-lto.o"),
        "teapot.obj": b"v 0.0 1.0 2.0\nv 1.0 2.0 3.0\n",
        "stamp": b"",
        "weights.bin": b"MZ\0" + b"\x7f" * 99,
        "counts.bin": (0x8664).to_bytes(8, "little") * 99,
        "data.json.gz": gzip.compress(b"{}"),
    }
    for name, data in {**others, "libz.so": LIBRARY}.items():
        write_file(tmp_path / name, data)
    assert get_kernel_metrics(tmp_path) == get_kernel_metrics(LIBRARY)
    assert get_totals(tmp_path).files_passed_over == len(others)


def test_windows_import_library_adds_no_kernels():
    wheel = make_zip(
        {"small.dll": read_sample("small.dll"), "small.lib": read_sample("import.lib")}
    )
    assert get_kernel_metrics(wheel) == get_kernel_metrics(LIBRARY)


def test_non_utf8_file_name_is_escaped(cli, tmp_path):
    write_file(tmp_path / os.fsdecode(b"caf\xe9.so"), LIBRARY)
    outcome = cli("report", tmp_path, "--by", "file", "--format", "json")
    assert outcome.json["rows"][0]["file"].endswith("caf\\xe9.so")


def test_non_utf8_arguments_are_escaped_in_json(cli, tmp_path):
    path = write_file(tmp_path / os.fsdecode(b"caf\xe9.so"), LIBRARY)
    budget = write_file(tmp_path / os.fsdecode(b"b\xe9.toml"), b"[[kernel]]\ninstructions = 1\n")
    outcome = cli("check", path, "--budget", budget, "--format", "json")
    assert (outcome.exit_code, outcome.json["budget"]) == (1, "b\\xe9.toml")
    assert "caf\\xe9.so" in outcome.json["update_command"]


@pytest.mark.parametrize("cache", ["triton", "cupy"])
def test_jit_cache_metrics_match_driver(cache):
    driver = json.loads((JIT / "driver.json").read_text())[cache]
    function_rows = get_function_rows(JIT / cache, arch="sm_90")
    assert function_rows.keys() == driver.keys()
    for name, expected_metrics in driver.items():
        assert {
            metric: getattr(function_rows[name], metric) for metric in expected_metrics
        } == expected_metrics


def test_cubin_truncated_by_cupy_is_restored(tmp_path):
    cubin = read_sample("small.sm_80.cubin")
    assert get_kernel_metrics(cubin[:-1]) == get_kernel_metrics(cubin)
    (written,) = cubinsize.extract(cubin[:-1], folder=tmp_path)
    assert written.read_bytes() == cubin


def test_temporary_files_without_device_code_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with open_measurement(PACKAGES["wheel"]):
        sizes = sorted(path.stat().st_size for path in tmp_path.glob("*/*"))
    assert sizes == sorted([len(PACKAGES["wheel"]), len(LIBRARY)])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["host-only.o", "host-only-lto.o", "import.lib", None])
def test_valid_input_without_device_code_exits_with_3(name, cli, tmp_path):
    path = shutil.copy(SAMPLES_DIRECTORY / name, tmp_path) if name else tmp_path
    outcome = cli("report", path)
    assert (outcome.exit_code, outcome.stdout) == (3, "")
    assert outcome.stderr.startswith(f"cubinsize: {path}: no CUDA device code found")
