"""Every byte of a package belongs to a part. Expected sizes come from zipfile and binutils."""

import gzip
import io
import random
import zipfile
from contextlib import suppress

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

import cubinsize
from tests.conftest import TESTDATA, get_library
from tests.host.test_parts import HOST, ORACLE
from tests.samples import corrupt_bytes, make_archive, make_tar, make_zip, read_sample

SCALE, TOOL = (HOST / "libscale.so").read_bytes(), (HOST / "libtool.so").read_bytes()
MEMBERS = {
    "app/libscale.so": SCALE,
    "app/libtool.so": TOOL,
    "app/main.py": b"print('hello')\n" * 300,
    "app/include/scale.cuh": b"#pragma once\n" * 100,
    "app/weights.bin": random.Random(1).randbytes(5000),
}
UNUSUAL_MEMBERS = MEMBERS | {
    "app/libboth.a": make_archive(
        ("small.o", read_sample("small.o")),
        ("tool.o", (HOST / "tool.o").read_bytes()),
        ("inner.a", read_sample("libsmall.a")),
        ("packed.gz", gzip.compress(read_sample("small.o"))),
    ),
    "app/small.dll": read_sample("small.dll"),
    "app/concat.fatbin": read_sample("concat.fatbin"),
    "app/small.cubin.gz": gzip.compress(read_sample("small.sm_80.cubin")),
    "app/headerless.so": read_sample("libheaderless.so"),
    "app/empty.txt": b"",
}
PACKAGES = {
    "wheel": lambda members: make_zip(members),
    "stored": lambda members: make_zip(members, zipfile.ZIP_STORED),
    "bzip2": lambda members: make_zip(members, zipfile.ZIP_BZIP2),
    "tar": make_tar,
    "tarball": lambda members: gzip.compress(make_tar(members)),
    "conda": lambda members: make_zip({"pkg.tar.zst": zstandard.compress(make_tar(members))}),
}


def get_parts(source):
    return {part.part: part for part in cubinsize.report(source).parts}


@pytest.mark.parametrize("kind", PACKAGES)
def test_parts_sum_to_package_size_and_round_trip_through_snapshot(kind, tmp_path):
    package = PACKAGES[kind](UNUSUAL_MEMBERS)
    report = cubinsize.report(package)
    assert sum(part.package_bytes for part in report.parts) == len(package)
    assert min(part.package_bytes for part in report.parts) >= 0
    assert sum(part.file_bytes for part in report.parts) == report.totals.file_bytes
    cubinsize.save_snapshot(report.snapshot, tmp_path / "saved")
    assert cubinsize.report(tmp_path / "saved").parts == report.parts


def test_other_files_have_compressed_size_from_zip_directory():
    package = make_zip(MEMBERS)
    parts, directory = get_parts(package), zipfile.ZipFile(io.BytesIO(package))
    for part, name in [
        ("python", "app/main.py"),
        ("sources", "app/include/scale.cuh"),
        ("other-files", "app/weights.bin"),
    ]:
        info, actual = directory.getinfo(name), parts[part]
        assert (actual.other_file_bytes, actual.package_bytes) == (
            info.file_size,
            info.compress_size,
        )
        assert not actual.package_bytes_is_estimate
    members = sum(info.compress_size for info in directory.infolist())
    assert parts["package-headers"].package_bytes == len(package) - members
    assert parts["host-code"].package_bytes_is_estimate
    assert sum(part.other_file_bytes + part.file_bytes for part in parts.values()) == sum(
        map(len, MEMBERS.values())
    )


def test_tarball_part_sizes_are_estimates():
    parts = get_parts(PACKAGES["tarball"](MEMBERS)).values()
    assert all(part.package_bytes_is_estimate for part in parts)


def test_host_part_sizes_match_binutils():
    parts = get_parts(SCALE)
    assert parts["kernel-names"].file_bytes == ORACLE["names"]
    assert parts["kernel-symbols"].file_bytes == ORACLE["stubs"]
    assert parts["host-code"].file_bytes == ORACLE["code"]
    assert {part.package_bytes for part in parts.values()} == {None}
    # Nothing registers its fatbin.
    assert "kernel-names" not in get_parts(read_sample("libaarch64.so"))


def test_totals_count_only_files_with_device_code():
    totals = cubinsize.report(make_zip(MEMBERS)).totals
    assert (totals.file_bytes, totals.files, totals.files_passed_over) == (len(SCALE), 1, 4)


def test_format_1_snapshot_has_no_parts():
    old = TESTDATA / "snapshots" / "format-1.snapshot"
    assert cubinsize.report(old).parts is None
    assert cubinsize.report([old, get_library()]).parts is None


def test_merged_snapshots_keep_parts():
    packages = make_zip(MEMBERS), make_zip(UNUSUAL_MEMBERS)
    report = cubinsize.report([cubinsize.measure(part) for part in packages])
    assert sum(part.package_bytes for part in report.parts) == sum(map(len, packages))
    assert sum(part.file_bytes for part in report.parts) == report.totals.file_bytes


@pytest.mark.parametrize(
    "corrupt_fields",
    [
        {"file": 5},
        {"file": None},
        {"parts": {"host-code": 1}},
        {"parts": {"\x1b[31m": 1}},
        {"package_parts": {"host-code": -1}},
        {"package_parts": {"host-code": 10**9}},
        {"loaded_bytes": 1 << 62},
    ],
)
def test_snapshot_with_inconsistent_parts_is_rejected(corrupt_fields, tmp_path):
    snapshot = cubinsize.measure(make_zip(MEMBERS))
    snapshot.contents[0] = structs.replace(snapshot.contents[0], **corrupt_fields)
    cubinsize.save_snapshot(snapshot, tmp_path / "saved")
    with pytest.raises(cubinsize.InputError, match="corrupt"):
        cubinsize.load_snapshot(tmp_path / "saved")


def test_file_node_sizes_match_zip_directory_for_every_format(tmp_path):
    members = {}
    for path in sorted(TESTDATA.glob("[a-r]*/**/*")):
        is_plain = "thin" not in path.name and path.suffix not in (".snapshot", ".zst", ".gz")
        if path.is_file() and path.stat().st_size < 30_000 and is_plain:
            with suppress(cubinsize.CubinsizeError):
                cubinsize.measure(path, workers=1)
                members[str(path.relative_to(TESTDATA))] = path.read_bytes()
    package = make_zip(members)
    cubinsize.save_snapshot(package, tmp_path / "saved")
    snapshot = cubinsize.load_snapshot(tmp_path / "saved")
    directory = zipfile.ZipFile(io.BytesIO(package))
    nodes = {node.name.partition("/")[2]: node for node in snapshot.file_tree.shipped_files}
    for name in members.keys() & nodes.keys():
        info = directory.getinfo(name)
        assert nodes[name].package_bytes == info.compress_size
        assert nodes[name].bytes == info.file_size
    assert len(members.keys() & nodes.keys()) > 80


@given(st.sampled_from(["libsmall.so", "libheaderless.so", "small.o", "small.dll"]), st.data())
def test_corrupt_headers_are_rejected_or_parts_sum_to_package_size(tmp_path_factory, name, data):
    binary, saved = read_sample(name), tmp_path_factory.getbasetemp() / "corrupt.snapshot"
    in_tables = st.integers(0, 700) | st.integers(len(binary) - 1500, len(binary) - 8)
    for offset in data.draw(st.lists(in_tables, min_size=1, max_size=3)):
        binary = corrupt_bytes(binary, offset, 1)
    package = make_zip({name: binary})
    try:
        cubinsize.save_snapshot(package, saved)
    except cubinsize.InputError, cubinsize.NoDeviceCodeError:
        return
    assert sum(part.package_bytes for part in cubinsize.report(saved).parts) == len(package)
