"""Locate images in fatbins and among host bytes, and separate link inputs from kernels."""

import struct
from itertools import combinations

import pytest
import zstandard

import cubinsize
from cubinsize.constants import GROUP_KEYS
from tests.conftest import TESTDATA, get_library
from tests.samples import (
    FILL,
    KIND,
    REVERSE,
    SAMPLES_DIRECTORY,
    SM,
    append_to_host_object,
    get_function_rows,
    get_kernel_metrics,
    get_section_span,
    get_totals,
    make_archive,
    make_zip,
    patch_bytes,
    read_sample,
)

CUBIN = read_sample("small.sm_80.cubin")
FATBIN = read_sample("zstd.fatbin")
RDC_KERNELS = 7  # in calls.cu and helper.cu


def group_rows(source, key):
    table = cubinsize.report(cubinsize.measure(source), by=key).rows
    return {getattr(row, key): row for row in table}


@pytest.mark.parametrize("codec", ["none", "lz4", "zstd"])
def test_every_codec_yields_the_same_kernels(codec):
    images = cubinsize.measure(SAMPLES_DIRECTORY / f"{codec}.fatbin").images
    assert {image.codec for image in images if image.arch} == {codec}
    assert get_kernel_metrics(SAMPLES_DIRECTORY / f"{codec}.fatbin") == get_kernel_metrics(
        SAMPLES_DIRECTORY / "libsmall.so"
    )


def test_concatenated_images_are_split_with_estimated_stored_size():
    assert get_kernel_metrics(SAMPLES_DIRECTORY / "concat.fatbin") == get_kernel_metrics(
        SAMPLES_DIRECTORY / "apart.fatbin"
    )
    assert group_rows(SAMPLES_DIRECTORY / "concat.fatbin", "arch")["sm_80"].stored_is_estimate
    assert not group_rows(SAMPLES_DIRECTORY / "apart.fatbin", "arch")["sm_80"].stored_is_estimate


def test_suffixed_and_unknown_architectures_are_named():
    assert set(group_rows(SAMPLES_DIRECTORY / "resources-13.5.fatbin", "arch")) == {
        "sm_90a",
        "sm_100f",
        "sm_120a",
        None,
    }
    assert "sm_230" in group_rows(patch_bytes(FATBIN, SM, "I", 230), "arch")


def test_lto_ir_counts_as_opaque_bytes():
    row = group_rows(SAMPLES_DIRECTORY / "lto.fatbin", "arch")["lto_80"]
    assert (row.kernels, row.instructions) == (0, None)
    assert 0 < group_rows(SAMPLES_DIRECTORY / "lto.fatbin", "category")["opaque"].bytes <= row.bytes


def test_unknown_entry_kind_is_counted_and_skipped():
    fatbin = patch_bytes(FATBIN, KIND, "H", 0x40)
    assert (
        group_rows(fatbin, "arch")["kind-0x40_80"].bytes
        == group_rows(FATBIN, "arch")["sm_80"].bytes
    )
    assert get_function_rows(fatbin, "symbol,arch").keys() == {
        (name, arch) for name in (FILL, REVERSE) for arch in ("sm_90", "compute_90")
    }


@pytest.mark.parametrize(
    ("blob", "plain"),
    [
        (FATBIN, FATBIN),
        (CUBIN, CUBIN),
        (zstandard.compress(CUBIN), CUBIN),
        (zstandard.ZstdCompressor(write_content_size=False).compress(CUBIN), CUBIN),
        (zstandard.ZstdCompressor(write_checksum=True).compress(CUBIN), CUBIN),
    ],
    ids=["fatbin", "cubin", "zstd", "zstd without a size", "zstd with a checksum"],
)
def test_code_outside_the_fatbin_section_is_found(blob, plain):
    assert get_kernel_metrics(append_to_host_object(blob)) == get_kernel_metrics(plain)
    assert get_totals(append_to_host_object(blob, blob + blob)).stored_bytes == 3 * len(blob)


@pytest.mark.parametrize("before_boundary", range(5))
def test_magic_across_a_chunk_boundary_is_found(before_boundary):
    host = read_sample("host-only.o").ljust((1 << 18) - before_boundary, b"\x90")
    assert get_totals(host + FATBIN).stored_bytes == len(FATBIN)


@pytest.mark.parametrize(
    "decoy",
    [
        FATBIN[:4],
        FATBIN[:8] + b"\xff" * 80,
        FATBIN[:16] + bytes(80),
        CUBIN[:64] + bytes(len(CUBIN)),
        read_sample("host-only.o"),
        zstandard.compress(b"a table of numbers" * 99),
        b"\x28\xb5\x2f\xfd" + b"\xff" * 40,
    ],
    ids=range(7),
)
def test_accidental_magic_counts_as_host_bytes(decoy):
    result = get_totals(append_to_host_object(decoy, FATBIN, decoy))
    assert (result.stored_bytes, result.kernels) == (len(FATBIN), 2)


@pytest.mark.parametrize(
    "name", ["librdc.so", "librdc-12.4.so", "librdc-headerless.so", "libdlto.so"]
)
def test_relocatable_images_of_a_linked_file_have_no_kernels(name):
    result = get_totals(SAMPLES_DIRECTORY / name)
    assert (result.kernels, result.copies) == (RDC_KERNELS, RDC_KERNELS)
    relocatable = group_rows(SAMPLES_DIRECTORY / name, "category")["relocatable"]
    assert (relocatable.kernels, relocatable.instructions) == (0, None)


def test_relocatable_bytes_equal_the_link_inputs():
    relocatable = group_rows(SAMPLES_DIRECTORY / "librdc.so", "category")["relocatable"]
    inputs = cubinsize.measure(SAMPLES_DIRECTORY / "calls.o", SAMPLES_DIRECTORY / "helper.o").images
    assert relocatable.bytes == sum(image.bytes for image in inputs)
    assert (
        get_totals(SAMPLES_DIRECTORY / "librdc.so").instructions
        == get_totals(SAMPLES_DIRECTORY / "dlink.o").instructions
    )


def test_missing_section_headers_do_not_change_kernels():
    assert get_kernel_metrics(SAMPLES_DIRECTORY / "librdc-headerless.so") == get_kernel_metrics(
        SAMPLES_DIRECTORY / "librdc.so"
    )


@pytest.mark.parametrize("is_linked", [False, True])
def test_object_kernels_count_once_with_or_without_a_device_link(is_linked):
    names = ["calls.o", "helper.o", *["dlink.o"] * is_linked]
    archive = make_archive(*((name, read_sample(name)) for name in names))
    for source in (archive, [SAMPLES_DIRECTORY / name for name in names]):
        assert get_totals(source).copies == RDC_KERNELS
        assert ("relocatable" in group_rows(source, "category")) == is_linked


def test_library_without_a_device_link_keeps_the_kernels():
    assert get_totals(SAMPLES_DIRECTORY / "libunlinked.so").kernels == RDC_KERNELS + 2


@pytest.mark.parametrize("name", ["libsmall.so", "small.o", "librdc.so", "libaarch64.so"])
def test_stored_bytes_equal_the_fatbin_sections(name):
    sections = [".nv_fatbin", *["__nv_relfatbin"] * ("rdc" in name)]
    expected = sum(get_section_span(read_sample(name), section)[1] for section in sections)
    assert get_totals(SAMPLES_DIRECTORY / name).stored_bytes == expected


def test_image_sizes_equal_those_in_the_header():
    header_size, stored = struct.unpack_from("<IQ", FATBIN, KIND + 4)
    row = group_rows(FATBIN, "arch")["sm_80"]
    assert row.stored_bytes == header_size + stored
    assert cubinsize.measure(FATBIN).images[0].bytes == len(CUBIN)


@pytest.mark.parametrize(
    "keys", [*combinations(GROUP_KEYS, 1), *combinations(GROUP_KEYS, 2), GROUP_KEYS], ids=str
)
def test_rows_sum_to_the_totals_for_every_grouping(keys, mixture):
    snapshot, file_bytes = mixture
    report = cubinsize.report(snapshot, by=keys)
    assert sum(row.stored_bytes for row in report.rows) + report.totals.host_bytes == file_bytes
    uncompressed = sum(image.bytes + image.overhead for image in snapshot.images)
    assert sum(row.bytes for row in report.rows) == report.totals.bytes == uncompressed
    assert all(row.bytes > 0 and row.stored_bytes >= 0 for row in report.rows)


@pytest.fixture(scope="module")
def mixture():
    paths = [
        *SAMPLES_DIRECTORY.glob("*.fatbin"),
        *SAMPLES_DIRECTORY.glob("*.so"),
        *SAMPLES_DIRECTORY.glob("small*"),
        *TESTDATA.glob("jit/cupy/*"),
        SAMPLES_DIRECTORY / "debug.ptx",
        SAMPLES_DIRECTORY / "libsmall.a",
        get_library("debug"),
    ]
    hidden = append_to_host_object(zstandard.compress(CUBIN))
    snapshot = cubinsize.measure(paths, make_zip({"hidden.o": hidden}))
    return snapshot, sum(path.stat().st_size for path in paths) + len(hidden)


def test_bare_cubin_may_end_in_any_section():
    """The hand-assembled cubins in CUPTI's libcheckpoint.so do."""
    cubin = bytearray((TESTDATA / "questions/warp.cubin").read_bytes())
    (table,) = struct.unpack_from("<Q", cubin, 0x28)
    header = next(
        offset
        for offset in range(table, len(cubin), 64)
        if cubin[offset + 4 : offset + 8] == b"\0\0\0\x70"
    )
    offset, size = struct.unpack_from("<QQ", cubin, header + 24)  # of .nv.info
    struct.pack_into("<Q", cubin, header + 24, len(cubin))
    cubin += cubin[offset : offset + size]
    host = get_library().read_bytes()
    without_cubin, with_cubin = (
        cubinsize.report(cubinsize.measure(content)).totals for content in (host, host + cubin)
    )
    assert with_cubin.kernels == without_cubin.kernels + 2
    assert with_cubin.bytes == without_cubin.bytes + len(cubin)


def test_code_section_without_symbol_index_is_read():
    original = (TESTDATA / "questions/warp.cubin").read_bytes()
    cubin = bytearray(original)
    (table,), (count,) = (
        struct.unpack_from("<Q", cubin, 0x28),
        struct.unpack_from("<H", cubin, 0x3C),
    )
    code = [offset for offset in range(table, table + 64 * count, 64) if cubin[offset + 8] & 4]
    for header in code:
        cubin[header + 44 : header + 47] = bytes(3)  # the symbol index in sh_info
    before, after = (
        cubinsize.report(cubinsize.measure(content)).rows for content in (original, cubin)
    )
    assert len(code) == 2
    assert before == after
