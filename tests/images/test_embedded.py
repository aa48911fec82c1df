"""Device code embedded in a program's data: as text, compressed, or as clang's bitcode."""

import gzip
import struct

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import cubinsize
from cubinsize.images import scan
from tests.conftest import TESTDATA
from tests.samples import (
    SAMPLES_DIRECTORY,
    append_to_host_object,
    corrupt_bytes,
    get_kernel_metrics,
    get_totals,
    patch_bytes,
    read_sample,
    write_file,
)

EMBEDDED = TESTDATA / "embedded"
PTX, CUBIN, FATBIN = (
    read_sample("small.ptx"),
    read_sample("small.sm_80.cubin"),
    read_sample("zstd.fatbin"),
)
MODULES = [*sorted(SAMPLES_DIRECTORY.glob("*.ptx")), EMBEDDED / "gcc.ptx", EMBEDDED / "rust.ptx"]
HEADER = b".version 8.0\n.target sm_80\n.address_size 64\n"
BITCODE = (EMBEDDED / "openmp-bitcode").read_bytes()
CONTAINER = BITCODE.index(b"\x10\xff\x10\xad")
COMPRESSORS = {
    "gzip": lambda data: gzip.compress(data, mtime=0),
    "zstd": zstandard.compress,
    "zstd without a size": zstandard.ZstdCompressor(write_content_size=False).compress,
}


def measure_images(source):
    return [image for image in cubinsize.measure(source).images if image.bytes]


@pytest.mark.parametrize("after", [b"\0", b"cannot launch {}; giving up", b"{0}", b".so"])
@pytest.mark.parametrize("path", MODULES, ids=lambda path: path.name)
def test_embedded_ptx_measures_the_same_as_the_file(path, after):
    before = b"\0" if path.name == "gcc.ptx" else b"see https://example.com"
    host = append_to_host_object(before + path.read_bytes() + after)
    assert get_kernel_metrics(host) == get_kernel_metrics(path)
    (embedded,), (standalone,) = measure_images(host), measure_images(path)
    assert (embedded.stored_bytes, embedded.toolkit) == (path.stat().st_size, standalone.toolkit)


def test_handwritten_ptx_is_found():
    path = TESTDATA / "reading" / "handwritten.ptx"
    assert get_kernel_metrics(append_to_host_object(path.read_bytes())) == get_kernel_metrics(path)


def test_ptx_in_a_rust_object_is_found():
    (image,) = measure_images(EMBEDDED / "rust.o")
    assert (image.arch, image.bytes) == ("compute_80", (EMBEDDED / "rust.ptx").stat().st_size)


def test_adjacent_ptx_modules_are_split():
    assert [image.bytes for image in measure_images(append_to_host_object(PTX * 3))] == [
        len(PTX)
    ] * 3


def test_declared_register_is_not_a_placeholder():
    module = HEADER + b".entry k() { .reg .u32 %r, %s; mov.u32 %s, 1; // 100%%\n ret; }"
    assert get_totals(append_to_host_object(module)).kernels == 1


@pytest.mark.parametrize(
    "text",
    [
        b".version %d.%d\n.target sm_%d\n.entry k() { ret; }",
        b".version 8.0\n.target %s\n.entry k() { ret; }",
        b".version 8.0\0.target sm_80\0.entry k() { ret; }",
        b"needs .version 8.0 and .target sm_80 or later",
        HEADER,
        HEADER + b".extern .func f();\n.global .u32 x[2] = {1, 2};",
        HEADER + b".visible .entry k(",
        HEADER + b".visible .entry k() { .reg .u32 %r<4>;",
        HEADER + b".entry %s() { ret; }",
        HEADER + b".entry {name}() { ret; }",
        HEADER + b".entry ${name}() { ret; }",
        HEADER + b".entry k() { .reg .u32 %%r<%d>; ret; }",
        HEADER + b".entry k() { .reg .u32 %r; mov.u32 %r, %lu; ret; }",
        HEADER + b".entry k() { @BODY@ }",
        HEADER + b".func f().func0f { ret; }",
        HEADER + b".func helper() { ret; }\n.visible .entry ",
    ],
)
def test_ptx_like_text_is_host_data(text):
    for decoy in (text + b"\0", gzip.compress(text)):
        assert get_totals(append_to_host_object(decoy, FATBIN)).stored_bytes == len(FATBIN)


TOKENS = b'.entry .func .visible .global .section .pragma .file k x ( ) { } ; = " // /* */ 1 .reg'


@given(st.lists(st.sampled_from([*TOKENS.split(), b"\n", b" ", b".entry k(){}"]), max_size=12))
def test_arbitrary_host_text_is_not_corruption(tokens):
    assert (
        get_totals(append_to_host_object(HEADER + b" ".join(tokens) + b"\0", FATBIN)).kernels >= 2
    )


@pytest.mark.parametrize("blob", [PTX, FATBIN, gzip.compress(CUBIN)], ids=["ptx", "fatbin", "gzip"])
def test_code_is_found_across_chunk_boundaries(blob, monkeypatch):
    monkeypatch.setattr(scan, "_CHUNK_BYTES", 16)
    for shift in range(16):
        assert get_totals(append_to_host_object(b"\0" * shift + blob)).stored_bytes == len(blob)


@pytest.mark.parametrize("compressor", COMPRESSORS)
@pytest.mark.parametrize(
    "name",
    ["small.sm_80.cubin", "small.ptx", "none.fatbin", "lz4.fatbin", "concat.fatbin", "lto.fatbin"],
)
def test_compressed_code_yields_the_same_kernels(name, compressor):
    stream = COMPRESSORS[compressor](read_sample(name))
    assert get_kernel_metrics(append_to_host_object(stream)) == get_kernel_metrics(
        SAMPLES_DIRECTORY / name
    )
    assert get_totals(append_to_host_object(stream, stream)).stored_bytes == 2 * len(stream)


@pytest.mark.parametrize("content", [CUBIN, PTX, FATBIN], ids=["cubin", "ptx", "fatbin"])
def test_corrupt_code_stream_raises_input_error(content):
    stream = gzip.compress(content * 20, 0)
    for host in (
        append_to_host_object(corrupt_bytes(stream, len(stream) - 8)),
        append_to_host_object(stream)[:-200],
    ):
        with pytest.raises(cubinsize.InputError, match="gzip data at offset"):
            cubinsize.measure(host)


@pytest.mark.parametrize("compressor", COMPRESSORS)
def test_other_compressed_data_is_host_data(compressor):
    asset = COMPRESSORS[compressor](b"/* a script */ function f() {}" * 9)
    assert get_totals(append_to_host_object(asset, FATBIN, asset[:-9])).stored_bytes == len(FATBIN)


def test_clang_bitcode_is_an_opaque_image(tmp_path):
    cubinsize.save_snapshot(cubinsize.measure(BITCODE), tmp_path / "saved")
    (image,) = measure_images(tmp_path / "saved")
    assert (image.kind, image.arch) == ("llvm-ir", "sm_80")
    assert BITCODE[image.offset :][: image.bytes] == (EMBEDDED / "openmp.bc").read_bytes()


def test_report_shows_unknown_gpus_for_bitcode(cli):
    assert "GPUs: unknown" in cli("report", EMBEDDED / "openmp-bitcode").unwrapped_stdout


def test_offload_container_version_2_holds_several_images():
    strings = b"triple\0arch\0nvptx64-nvidia-cuda\0sm_90a\0amdgcn-amd-amdhsa\0"
    triple, arch, nvidia, sm, amd = (184 + offset for offset in (0, 7, 12, 32, 39))
    tables = struct.pack("<9Q", triple, amd, 17, triple, nvidia, 19, arch, sm, 6)
    entries = struct.pack("<H6x4QH6x4Q", 2, 112, 1, 248, 8, 2, 136, 2, 256, 24)
    header = struct.pack("<4sI3Q", b"\x10\xff\x10\xad", 2, 280, 32, 2)
    (image,) = measure_images(
        append_to_host_object((header + entries + tables + strings).ljust(280, b"\1"))
    )
    assert (image.arch, image.bytes) == ("sm_90a", 24)


def test_bitcode_beyond_the_container_raises_input_error():
    with pytest.raises(cubinsize.InputError, match="bitcode at offset"):
        cubinsize.measure(patch_bytes(BITCODE, CONTAINER + 64, "Q", 1 << 40))


def test_unlinked_gcc_offload_object_raises_input_error():
    with pytest.raises(cubinsize.InputError, match="pass the linked binary"):
        cubinsize.measure(EMBEDDED / "gcc-offload.o")


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS.values()], ids=["plain", *COMPRESSORS])
def test_extract_writes_embedded_images(compress, tmp_path):
    host = append_to_host_object(
        compress(PTX), compress(CUBIN), compress(FATBIN), BITCODE[CONTAINER:]
    )
    direct = cubinsize.extract(FATBIN, folder=tmp_path / "direct")
    written = cubinsize.extract(host, folder=tmp_path / "embedded")
    expected = [PTX, CUBIN, *(path.read_bytes() for path in direct)]
    assert [path.read_bytes() for path in written] == expected


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS.values()], ids=["plain", *COMPRESSORS])
def test_whatif_accepts_embedded_images(compress, cli, tmp_path):
    cubin = compress(read_sample("small.sm_90a.cubin"))
    host = write_file(
        tmp_path / "host.o",
        append_to_host_object(compress(PTX), cubin, compress(FATBIN), BITCODE[CONTAINER:]),
    )
    for change in ([], ["--drop", "fill"], ["--compress", "size"], ["--drop-arch", "sm_80"]):
        assert cli("whatif", host, *change).exit_code == 0
    # No -gencode removes a precompiled cubin.
    assert cubinsize.whatif(host, drop_arch="sm_90a").file_bytes.saving == 0


def test_gcc_offload_regions_are_separate_kernels():
    assert get_totals(append_to_host_object((EMBEDDED / "gcc.ptx").read_bytes())).kernels == 2
