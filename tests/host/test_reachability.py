"""The expected sets come from the kernels' names, and from what a run of each build launched."""

import gc
import re
import struct
import zipfile

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from cubinsize.host.reachability.analysis import analyze_reachability
from cubinsize.host.reachability.program import LoadedProgram
from cubinsize.inputs.region import FileRegion
from tests.conftest import TESTDATA

BUILD_DIRECTORY = TESTDATA / "launches"
BUILDS = sorted(path.stem for path in BUILD_DIRECTORY.glob("*.launched"))
SOURCE = "".join((BUILD_DIRECTORY / name).read_text() for name in ("routes.cu", "routes.h"))


def analyze_file(path):
    with FileRegion(str(path), 0, path.stat().st_size).open() as file:
        return analyze_reachability(file)


def extract_kernel_names(names):
    return {
        re.search(r"(live|dead|kept)_[a-z_]+?(?=v?$|I|Ev)", symbol.decode())[0] for symbol in names
    }


def analyze_patched_build(tmp_path, build, edits):
    content = bytearray((BUILD_DIRECTORY / build).read_bytes())
    for offset, new in edits.items():
        content[offset : offset + len(new)] = new
    (tmp_path / "edited").write_bytes(content)
    return analyze_file(tmp_path / "edited")


def find_section_offsets(build, name):
    """Return the offsets of the content and the header of the section `name`."""
    with (BUILD_DIRECTORY / build).open("rb") as file:
        binary = ELFFile(file)
        index = binary.get_section_index(name)
        return binary.get_section(index)["sh_offset"], binary["e_shoff"] + 64 * index


@pytest.mark.parametrize("build", BUILDS)
def test_launched_kernel_is_never_unreachable(build):
    launched = set((BUILD_DIRECTORY / f"{build}.launched").read_bytes().split())
    unreachable = analyze_file(BUILD_DIRECTORY / build).unreachable
    assert not unreachable & launched
    assert all(
        name.startswith("dead_") or "indirect" in name for name in extract_kernel_names(unreachable)
    )


@pytest.mark.parametrize(
    "build", ["gcc-relr.so", "gcc-fixed", "gcc-unoptimised", "clang-split.so", "clang-vtables.so"]
)
def test_every_unreachable_kernel_is_found_and_all_others_are_analyzed(build):
    result, unreachable = (
        analyze_file(BUILD_DIRECTORY / build),
        set(re.findall(r"dead_\w+", SOURCE)),
    )
    if "clang" in build:  # unlike nvcc, it compiles no kernel for a branch that it has folded
        unreachable -= {"dead_size", "dead_in_both_units"}
    assert extract_kernel_names(result.unreachable) == unreachable
    assert extract_kernel_names(result.reachable) >= {
        *re.findall(r"live_\w+", SOURCE),
        "kept_by_name",
    }


def test_unrecognized_registration_keeps_the_kernel_reachable():
    """The second unit is built for the large code model, and registers this kernel too."""
    result = analyze_file(BUILD_DIRECTORY / "gcc-other-large.so")
    assert set(re.findall(r"dead_\w+", SOURCE)) - extract_kernel_names(result.unreachable) == {
        "dead_in_both_units"
    }


def test_stubs_without_unwind_entries_or_symbols_are_not_analyzed():
    assert analyze_file(BUILD_DIRECTORY / "gcc-no-unwind.so")[:2] == ({b"kept_exported"}, set())


@pytest.mark.parametrize(
    "edit", [{18: struct.pack("<H", 183)}, {16: b"\1"}, {4: b"\1"}, {0: b"MZ"}], ids=repr
)
def test_other_machine_or_object_file_is_not_analyzed(tmp_path, edit):
    assert analyze_patched_build(tmp_path, "gcc-relr.so", edit) == (set(), set(), "other-format")


def test_missing_or_unknown_tables_prevent_analysis(tmp_path):
    _, relocations = find_section_offsets("gcc-relr.so", ".relr.dyn")
    android = {relocations + 4: struct.pack("<I", 0x6FFFFF00)}
    for edit in (android, {60: b"\0\0"}):
        assert analyze_patched_build(tmp_path, "gcc-relr.so", edit) == (
            set(),
            set(),
            "unknown-tables",
        )


def test_corrupt_unwind_table_prevents_analysis(tmp_path):
    edit = {find_section_offsets("gcc-relr.so", ".eh_frame")[0]: struct.pack("<I", 1 << 30)}
    assert analyze_patched_build(tmp_path, "gcc-relr.so", edit) == (set(), set(), "damaged-tables")


def test_import_of_a_module_lookup_prevents_analysis(tmp_path):
    imported = (BUILD_DIRECTORY / "gcc-relr.so").read_bytes().index(b"__cudaLaunchKernel\0")
    result = analyze_patched_build(tmp_path, "gcc-relr.so", {imported: b"cuFuncGetModule\0"})
    assert result == (set(), set(), "by-name")


@pytest.mark.parametrize("build", zipfile.ZipFile(BUILD_DIRECTORY / "lookup.zip").namelist())
def test_resolving_a_lookup_function_by_name_prevents_the_finding(tmp_path, build):
    """Each build is named after the driver function that it resolves."""
    with zipfile.ZipFile(BUILD_DIRECTORY / "lookup.zip") as archive:
        archive.extract(build, tmp_path)
    if build.endswith("cuCtxGetDevice"):
        assert analyze_file(tmp_path / build).unreachable == {b"_Z10unlaunchedPi"}
    else:
        assert analyze_file(tmp_path / build) == (set(), set(), "by-name")


@given(st.data())
def test_corruption_raises_no_exception(tmp_path_factory, data):
    build = data.draw(st.sampled_from(BUILDS))
    names = st.sampled_from([".eh_frame", ".dynsym", ".text", ".rodata", ".dynamic", ".got"])
    offset = data.draw(st.sampled_from(find_section_offsets(build, data.draw(names))))
    edit = {offset + data.draw(st.integers(0, 63)): data.draw(st.binary(min_size=1, max_size=8))}
    result = analyze_patched_build(tmp_path_factory.getbasetemp(), build, edit)
    assert not result.reachable & result.unreachable


def test_analysis_creates_no_reference_cycles():
    """The command line disables the collector, and a wheel may have a thousand libraries."""
    gc.collect()
    gc.disable()
    try:
        analyze_file(BUILD_DIRECTORY / "gcc-relr.so")
        assert not [value for value in gc.get_objects() if type(value) is LoadedProgram]
    finally:
        gc.enable()
