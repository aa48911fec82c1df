"""`host-symbols`, `duplicate-files` and `size-limit`."""

import shutil
import struct

import pytest

import cubinsize
from tests.builder import run_check
from tests.conftest import TESTDATA, get_library
from tests.host.test_parts import HOST
from tests.samples import (
    find_section_headers,
    make_archive,
    make_tar,
    make_zip,
    patch_bytes,
    read_sample,
    write_file,
)

GB = 10**9


def get_finding(name, *sources):
    return next(
        (finding for finding in cubinsize.report(sources).findings if finding.id == name), None
    )


def make_host_wheel(suffix=""):
    names = "libscale", "libtool"
    return make_zip({f"{name}.so": (HOST / f"{name}{suffix}.so").read_bytes() for name in names})


def test_host_symbols_saving_matches_strip():
    saving = (HOST / "libscale.so").stat().st_size - (HOST / "libscale-stripped.so").stat().st_size
    finding = get_finding("host-symbols", HOST / "libscale.so")
    assert finding.stored_bytes == finding.saving_bytes == pytest.approx(saving, rel=0.01)
    assert get_finding("host-symbols", HOST / "libscale-stripped.so") is None


def test_host_symbols_includes_wheel_libraries_without_device_code():
    finding = get_finding("host-symbols", make_host_wheel())
    assert len(finding.cases) == 2
    saving = len(make_host_wheel()) - len(make_host_wheel("-stripped"))
    assert finding.package_bytes == finding.saving_bytes == pytest.approx(saving, rel=0.1)


def test_host_symbols_ignores_loose_objects():
    tool, small = (HOST / "tool.o").read_bytes(), read_sample("small.o")
    assert get_finding("host-symbols", tool, small) is None
    assert get_finding("host-symbols", make_archive(("tool.o", tool), ("small.o", small)))
    assert get_finding("host-symbols", make_zip({"tool.o": tool, "small.o": small}))


def test_host_symbols_is_unknown_for_format_1_snapshot():
    old = TESTDATA / "snapshots" / "format-1.snapshot"
    assert "host-symbols" not in [
        finding.id for finding in cubinsize.diff(old, make_host_wheel()).new_findings
    ]
    (violation,) = run_check('deny = ["host-symbols"]', cubinsize.measure(old)).violations
    assert violation.kind == "unknown"


@pytest.mark.parametrize("make_package", [make_zip, make_tar])
def test_duplicate_files_groups_three_copies_of_library(make_package):
    names = "libk.so", "libk.so.1", "libk.so.1.0"
    finding = get_finding(
        "duplicate-files", make_package(dict.fromkeys(names, read_sample("libsmall.so")))
    )
    assert finding.bytes == 2 * len(read_sample("libsmall.so"))
    assert [len(case.files) for case in finding.cases] == [2]


def test_duplicate_files_saving_matches_wheel_without_copy():
    members = dict.fromkeys(["a.so", "b.so"], get_library().read_bytes())
    header = len(make_zip({"b.so": b""})) - len(make_zip({})) - 2  # an empty stream has two bytes
    saving = len(make_zip(members)) - len(make_zip({"a.so": members["a.so"]})) - header
    assert get_finding("duplicate-files", make_zip(members)).package_bytes == saving


def test_duplicate_files_reports_shared_device_code():
    package = make_zip({"a.so": read_sample("libsmall.so"), "b.so": read_sample("libstripped.so")})
    (case,) = get_finding("duplicate-files", package).cases
    assert not case.figures["are_equal"]
    assert 0.8 < case.figures["bytes"] / len(read_sample("zstd.fatbin")) < 1  # less its headers


def test_duplicate_files_does_not_match_ptx_by_names_and_length():
    old = (TESTDATA / "launches/device-ptx.so").read_bytes()
    assert get_finding("duplicate-files", make_zip({"a.so": old, "b.so": old + b"\0"})) is None


def test_duplicate_files_compares_equal_sized_files_by_content(tmp_path):
    for variant in ("ptx", "unroll"):  # of equal size, by the linker's padding
        shutil.copy(get_library(variant), tmp_path / f"{variant}.so")
    finding = get_finding("duplicate-files", tmp_path)
    assert not finding or not any(case.figures["are_equal"] for case in finding.cases)
    shutil.copy(get_library("ptx"), tmp_path / "copy.so")
    assert get_finding("duplicate-files", tmp_path).cases[0].figures["are_equal"]


def test_duplicate_files_ignores_distinct_files_objects_and_other_packages():
    small, other = read_sample("libsmall.so"), read_sample("librdc.so")
    assert get_finding("duplicate-files", make_zip({"a.so": small, "b.so": other})) is None
    # a build directory
    assert get_finding("duplicate-files", read_sample("small.o"), small) is None
    assert (
        get_finding("duplicate-files", make_zip({"a.so": small}), make_zip({"b.so": small})) is None
    )


def copy_with_section_size(name, section, size, directory):
    """Write a sparse copy of the binary `name` in which `section` has `size` bytes."""
    data = (HOST / name).read_bytes()
    header = find_section_headers(data)[section]
    path = write_file(directory / name, patch_bytes(data, header + 24, "QQ", len(data), size))
    if struct.unpack_from("<I", data, header + 4) != (8,):  # SHT_NOBITS
        with path.open("ab") as file:
            file.truncate(len(data) + size)
    return path


def test_size_limit_counts_objects_without_device_code(tmp_path):
    host_only = copy_with_section_size("tool.o", ".bss", 17 * GB // 10, tmp_path)
    for inputs in (
        [host_only, read_sample("small.o")],
        [make_archive(("tool.o", host_only.read_bytes()), ("small.o", read_sample("small.o")))],
    ):
        (case,) = get_finding("size-limit", *inputs).cases
        assert case.figures["bytes"] == pytest.approx(1.7 * GB, abs=50_000)


def test_size_limit_excludes_debug_data(tmp_path, monkeypatch):
    monkeypatch.setattr("cubinsize.findings.compression.LINK_LIMIT", 1_000_000)
    large_library = copy_with_section_size("libscale.so", ".debug_info", 2_000_000, tmp_path)
    assert get_finding("size-limit", large_library) is None
    assert get_finding(
        "size-limit", copy_with_section_size("libscale.so", ".bss", 2_000_000, tmp_path)
    )
