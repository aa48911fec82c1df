"""Corrupt input is always an error, since a budget would take a lost kernel for a size
reduction.
"""

import gzip
import struct
import tarfile
import zipfile

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import cubinsize
from cubinsize import limits
from tests.conftest import TESTDATA
from tests.inputs.test_inputs import PACKAGES
from tests.samples import (
    COMPRESSED_SIZE,
    FATBIN_SIZE,
    FLAGS,
    HEADER_SIZE,
    KIND,
    PAYLOAD_SIZE,
    SAMPLES_DIRECTORY,
    UNCOMPRESSED_SIZE,
    append_to_host_object,
    corrupt_bytes,
    find_section_headers,
    get_section_span,
    get_totals,
    make_archive,
    make_tar,
    make_zip,
    patch_bytes,
    read_sample,
    write_file,
)

TIB = 1 << 40
LIBRARY, CUBIN, PTX = (
    read_sample("libsmall.so"),
    read_sample("small.sm_80.cubin"),
    read_sample("small.ptx"),
)
ZSTD, LZ4, UNCOMPRESSED = (
    read_sample("zstd.fatbin"),
    read_sample("lz4.fatbin"),
    read_sample("none.fatbin"),
)
DLL, ARCHIVE = read_sample("small.dll"), read_sample("libsmall.a")
CUPY = next((TESTDATA / "jit" / "cupy").iterdir()).read_bytes()
PAYLOAD = 16 + struct.unpack_from("<I", ZSTD, HEADER_SIZE)[0]
SECTION, SECTION_BYTES = get_section_span(LIBRARY, ".nv_fatbin")
FATBIN_HEADER = find_section_headers(LIBRARY)[".nv_fatbin"]
CODE_HEADER = find_section_headers(CUBIN)[".text.fill"]
TWO_LIBRARIES = {"a.so": LIBRARY, "b.so": LIBRARY}
SECOND_HEADER_OFFSET = 512 + -(-len(LIBRARY) // 512) * 512  # where b.so's header is in a tar
WHEEL = make_zip(TWO_LIBRARIES)
SIGNATURE_ENTRY = struct.unpack_from("<I", DLL, 60)[0] + 24 + 112 + 4 * 8


def make_nested_zip(data, depth):
    return make_nested_zip(make_zip({"inner.zip": data}), depth - 1) if depth else data


def make_tar_with_declared_size(size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo("a.so")
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT) + LIBRARY


# Each case has a file extension, the content, and a substring of the expected error message.
CORRUPT_INPUTS = {
    "empty": ("so", b"", "empty"),
    "zeros": ("so", bytes(4096), "zeros"),
    "LFS pointer": ("so", b"version https://git-lfs.github.com/spec/v1\nsize 5\n", "Git LFS"),
    "error page": ("whl", b"<html><body>404 Not Found</body></html>", "not an ELF"),
    "object without its magic": ("o", corrupt_bytes(read_sample("small.o"), 0), "not an ELF"),
    "GCC -flto": ("o", read_sample("gcc-lto.o"), "-flto"),
    "clang -flto": ("o", read_sample("clang-lto.o"), "-flto"),
    "cut in the ELF header": ("so", LIBRARY[:40], "truncated"),
    "cut in the fatbin": ("so", LIBRARY[: SECTION + 500], "truncated"),
    "cut by one byte": ("so", LIBRARY[:-1], "truncated"),
    "cut without section headers": ("so", read_sample("libheaderless.so")[:-1], "truncated"),
    "section of 1 TiB": ("so", patch_bytes(LIBRARY, FATBIN_HEADER + 32, "Q", TIB), ".nv_fatbin"),
    "section of no size": ("so", patch_bytes(LIBRARY, FATBIN_HEADER + 32, "Q", 0), ".nv_fatbin"),
    "section wiped": ("so", patch_bytes(LIBRARY, SECTION, f"{SECTION_BYTES}x"), "only zeros"),
    "fatbin without its magic": ("so", corrupt_bytes(LIBRARY, SECTION), f"offset {SECTION:#x}"),
    "fatbin of no size": ("so", patch_bytes(LIBRARY, SECTION + FATBIN_SIZE, "Q", 0), "a fatbin"),
    "fatbin of 1 TiB": ("fatbin", patch_bytes(ZSTD, FATBIN_SIZE, "Q", TIB), "truncated"),
    "entry of no size": ("fatbin", patch_bytes(ZSTD, PAYLOAD_SIZE, "Q", 0), "size of zero"),
    "entry of 1 TiB": ("fatbin", patch_bytes(ZSTD, PAYLOAD_SIZE, "Q", TIB), "past the end"),
    "entry header of no size": ("fatbin", patch_bytes(ZSTD, HEADER_SIZE, "I", 0), "corrupt header"),
    "packed size of zero": ("fatbin", patch_bytes(ZSTD, COMPRESSED_SIZE, "I", 0), "size of zero"),
    "packed size too large": (
        "fatbin",
        patch_bytes(ZSTD, COMPRESSED_SIZE, "I", 1 << 31),
        "past its own",
    ),
    "decompresses to 1 TiB": (
        "fatbin",
        patch_bytes(ZSTD, UNCOMPRESSED_SIZE, "Q", TIB),
        "limit of 2 GiB",
    ),
    "zstd claims too much": (
        "fatbin",
        patch_bytes(ZSTD, UNCOMPRESSED_SIZE, "Q", 1 << 30),
        "can hold",
    ),
    "zstd claims a little more": (
        "fatbin",
        patch_bytes(ZSTD, UNCOMPRESSED_SIZE, "Q", 9999),
        "not decompress",
    ),
    "LZ4 claims too much": (
        "fatbin",
        patch_bytes(LZ4, UNCOMPRESSED_SIZE, "Q", 1 << 30),
        "can hold",
    ),
    "zstd claims too little": (
        "fatbin",
        patch_bytes(ZSTD, UNCOMPRESSED_SIZE, "Q", 999),
        "not decompress",
    ),
    "zstd corrupt": ("fatbin", corrupt_bytes(ZSTD, PAYLOAD + 8), "not decompress"),
    "LZ4 corrupt": ("fatbin", corrupt_bytes(LZ4, PAYLOAD), "not decompress"),
    "kind overwritten": ("fatbin", corrupt_bytes(ZSTD, KIND, 4), "corrupt header"),
    "flags overwritten": ("fatbin", patch_bytes(ZSTD, FLAGS, "i", -1), "corrupt header"),
    "unknown codec": ("fatbin", patch_bytes(ZSTD, FLAGS, "Q", 0x1011), "unknown compression"),
    "payload is no cubin": (
        "fatbin",
        corrupt_bytes(UNCOMPRESSED, UNCOMPRESSED.index(b"\x7fELF")),
        "sm_80 cubin",
    ),
    "cubin cut by one byte": ("cubin", CUBIN[:-1], "truncated"),
    "code of 1 TiB": ("cubin", patch_bytes(CUBIN, CODE_HEADER + 32, "Q", TIB), "past the end"),
    "code of no size": ("cubin", patch_bytes(CUBIN, CODE_HEADER + 32, "Q", 0), "no code"),
    "code that is not code": ("cubin", patch_bytes(CUBIN, CODE_HEADER + 8, "Q", 0), "no code"),
    "corrupt attributes": (
        "cubin",
        corrupt_bytes(CUBIN, get_section_span(CUBIN, ".nv.info")[0]),
        "attrib",
    ),
    "hidden fatbin cut": ("o", append_to_host_object(ZSTD)[:-500], "truncated"),
    "hidden fatbin of no size": (
        "o",
        append_to_host_object(patch_bytes(ZSTD, FATBIN_SIZE, "Q", 0)),
        "size of zero",
    ),
    "PTX cut in its comment": ("ptx", PTX[:60], "not an ELF"),
    "PTX cut in a body": ("ptx", PTX[:-20], "truncated"),
    "PTX cut in a head": ("ptx", PTX[: PTX.rindex(b".visible") + 5], "truncated"),
    "CuPy file cut": ("cubin", CUPY[:-1], "hash"),
    "CuPy file corrupt": ("cubin", corrupt_bytes(CUPY, 3000), "hash"),
    "DLL cut": ("dll", DLL[:-1], "truncated"),
    "DLL without its signature": (
        "dll",
        patch_bytes(DLL, SIGNATURE_ENTRY, "II", len(DLL), 8),
        "sign",
    ),
    "COFF cut": ("obj", read_sample("small.obj")[:-1], "truncated"),
    "archive cut in a member": ("a", ARCHIVE[:-100], "truncated"),
    "archive cut between members": ("a", ARCHIVE[: ARCHIVE.index(b"small.o/")], "truncated"),
    "archive with a cut member": ("a", make_archive(("x.o", read_sample("small.o")[:-8])), "(x.o)"),
    "thin archive alone": ("a", read_sample("libthin.a"), "No such file"),
    "wheel cut": ("whl", WHEEL[:-30], "zip"),
    "wheel corrupt": ("whl", corrupt_bytes(WHEEL, 2000), "/a.so"),
    "wheel with an empty library": ("whl", make_zip({**TWO_LIBRARIES, "c.so.1": b""}), "/c.so.1"),
    "zip cut after a zip inside it": (
        "zip",
        make_zip({"a.whl": WHEEL, "b.so": LIBRARY}, zipfile.ZIP_STORED)[: len(WHEEL) + 500],
        "truncated zip",
    ),
    "zips nested too deep": (
        "zip",
        make_nested_zip(LIBRARY, limits.MAX_NESTING_DEPTH + 1),
        "limit of 6",
    ),
    "tar cut between members": ("tar", make_tar(TWO_LIBRARIES)[:SECOND_HEADER_OFFSET], "truncated"),
    "tar with a corrupt header": (
        "tar",
        corrupt_bytes(make_tar(TWO_LIBRARIES), SECOND_HEADER_OFFSET),
        "corrupt",
    ),
    "tar with a wiped header": (
        "tar",
        patch_bytes(make_tar(TWO_LIBRARIES), SECOND_HEADER_OFFSET, "512x"),
        "corrupt",
    ),
    "tar member of 1 TiB": ("tar", make_tar_with_declared_size(TIB), "limit of 16 GiB"),
    "tar header of 1 TiB": (
        "tar",
        make_tar_with_declared_size(TIB, tarfile.XHDTYPE),
        "limit of 16 MiB",
    ),
    "tar.gz that is a web page": ("tar.gz", b"<html>404 Not Found</html>", "not an ELF"),
    "RPM": ("bin", b"\xed\xab\xee\xdb\3\0" + bytes(90), "an RPM package, which"),
    "7-Zip in a wheel": (
        "whl",
        make_zip({**TWO_LIBRARIES, "c": b"7z\xbc\xaf\x27\x1c\0\4"}),
        "/c: a 7-Zip",
    ),
    "gzipped cpio": ("gz", gzip.compress(b"070701" + b"0" * 104 + LIBRARY), "a cpio archive"),
    "AppImage": ("bin", patch_bytes(read_sample("host-only.o"), 8, "3s", b"AI\2"), "an AppImage"),
    "installer": ("run", b"#!/bin/sh\n# This script was generated using Makeself", "installer"),
    "tar.gz without its checksum": (
        "tar.gz",
        gzip.compress(make_tar(TWO_LIBRARIES))[:-8],
        "truncated",
    ),
    "tar.zst cut": ("tar.zst", zstandard.compress(make_tar(TWO_LIBRARIES))[:-1], "truncated"),
}


@pytest.mark.parametrize("location", ["alone", "in a directory"])
@pytest.mark.parametrize("form", CORRUPT_INPUTS)
def test_corrupt_input_reports_file_and_cause_in_one_line(form, location, cli, tmp_path):
    extension, data, cause = CORRUPT_INPUTS[form]
    path = write_file(tmp_path / f"bad.{extension}", data)
    write_file(tmp_path / "a-sound.so", LIBRARY)
    outcome = cli("report", path if location == "alone" else tmp_path)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    (line,) = outcome.stderr.splitlines()
    assert line.startswith(f"cubinsize: {path}")
    assert cause in line.removeprefix(f"cubinsize: {path}")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("script.so", "linker script"), ("gone.so", "No such file"), ("*.dll", "no file matches")],
)
def test_path_without_binary_is_error(name, cause, cli, tmp_path):
    write_file(tmp_path / "script.so", b"INPUT(libapp.so.1)\n")
    outcome = cli("report", tmp_path / name)
    assert outcome.exit_code == 2
    assert cause in outcome.stderr


def test_packages_nested_up_to_limit_are_read():
    assert get_totals(make_nested_zip(LIBRARY, limits.MAX_NESTING_DEPTH)).kernels == 2


@pytest.mark.parametrize(
    ("limit", "size", "package"),
    [
        ("MAX_MEMBER_BYTES", len(LIBRARY), WHEEL),
        ("MAX_MEMBER_BYTES", len(LIBRARY), gzip.compress(LIBRARY)),  # which declares no size
        ("MAX_EXTRACTED_BYTES", 2 * len(LIBRARY), WHEEL),
    ],
    ids=["member", "stream", "all members"],
)
def test_uncompressed_size_over_limit_is_rejected(limit, size, package, monkeypatch, tmp_path):
    path = write_file(tmp_path / "package", package)
    monkeypatch.setattr(limits, limit, size)
    assert get_totals(path).kernels == 2
    monkeypatch.setattr(limits, limit, size - 1)
    with pytest.raises(cubinsize.InputError, match="more than the limit"):
        cubinsize.measure(path)


@pytest.mark.parametrize("padding_location", ["in members", "after the end"])
def test_skipped_tarball_bytes_count_toward_size_limit(padding_location, monkeypatch):
    zeros = {f"{n}.dat": bytes(1 << 19) for n in range(4)}
    tar = (
        make_tar(zeros | TWO_LIBRARIES)
        if padding_location == "in members"
        else make_tar(TWO_LIBRARIES) + bytes(1 << 21)
    )
    monkeypatch.setattr(limits, "MAX_EXTRACTED_BYTES", len(tar))
    assert get_totals(gzip.compress(tar)).kernels == 2
    monkeypatch.setattr(limits, "MAX_EXTRACTED_BYTES", 1 << 20)
    with pytest.raises(cubinsize.InputError, match="more than the limit"):
        cubinsize.measure(gzip.compress(tar))


@pytest.mark.parametrize("length", [2_500, limits.MAX_SYMBOL_LENGTH + 1])
def test_symbol_stays_mangled_only_over_length_limit(length):
    symbol = f"_Z{length}{'k' * length}v"
    snapshot = cubinsize.measure(PTX.replace(b"fill(", f"{symbol}(".encode()))
    assert (symbol if length > 2_500 else f"{'k' * length}()") in snapshot.names


VALID_INPUTS = PACKAGES | {
    name: read_sample(name)
    for name in (
        "libsmall.so",
        "libheaderless.so",
        "librdc.so",
        "small.o",
        "libsmall.a",
        "small.dll",
        "small.obj",
        "none.fatbin",
        "lz4.fatbin",
        "concat.fatbin",
        "small.sm_100f.cubin",
        "twins.cubin",
    )
}


def try_measure_totals(path):
    try:
        return cubinsize.report(cubinsize.measure(path), by="kernel,arch").totals
    except cubinsize.CubinsizeError as error:
        return error


@pytest.fixture(scope="module")
def input_path(tmp_path_factory):
    return tmp_path_factory.mktemp("altered") / "input"


@pytest.mark.parametrize("form", VALID_INPUTS)
@given(data=st.data())
def test_truncated_input_never_yields_smaller_total(form, input_path, data):
    valid_data = VALID_INPUTS[form]
    removed_count = data.draw(st.integers(1, len(valid_data)))
    # The first 8 bytes of an archive are a valid, empty archive.
    outcome = try_measure_totals(write_file(input_path, valid_data[:-removed_count]))
    if (
        not isinstance(outcome, cubinsize.InputError)
        and valid_data[:-removed_count] != b"!<arch>\n"
    ):
        assert form in PACKAGES  # only the padding at the end of a tar may go unnoticed
        assert outcome.bytes == get_totals(valid_data).bytes


@pytest.mark.parametrize(
    "form", [*list(VALID_INPUTS)[len(PACKAGES) :], "wheel", "tar", "debug.ptx"]
)
@given(changes=st.lists(st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=8)), min_size=1))
def test_mutated_input_raises_only_cubinsize_errors(form, input_path, changes):
    data = bytearray(VALID_INPUTS.get(form) or (SAMPLES_DIRECTORY / form).read_bytes())
    for relative_offset, replacement in changes:
        offset = int(relative_offset * (len(data) - len(replacement)))
        data[offset : offset + len(replacement)] = replacement
    outcome = try_measure_totals(write_file(input_path, data))
    if not isinstance(outcome, cubinsize.CubinsizeError):
        assert 0 <= outcome.host_bytes <= outcome.file_bytes
