"""Decompression bombs are rejected before they are written to the temporary directory."""

import bz2
import gzip
import io
import lzma
import random
import struct
import tarfile
import zipfile
from compression import zstd
from functools import partial

import pytest

import cubinsize
from cubinsize import limits
from cubinsize.errors import CubinsizeError
from cubinsize.inputs import temp_storage
from cubinsize.inputs.walk import InputWalker
from tests.samples import make_archive, make_tar, make_zip, read_sample

LIBRARY = read_sample("libsmall.so")
NOISE = random.Random(1).randbytes(2 * limits.MIB)
BOMB_BYTES = 24 * limits.MIB
BOMB = LIBRARY.ljust(BOMB_BYTES, b"\0")


class CountingStorage(temp_storage.TempStorage):
    written_bytes = 0

    def write(self, chunks):
        def count_chunks():
            for chunk in chunks:
                self.written_bytes += len(chunk)
                yield chunk

        return super().write(count_chunks())


def extract_binaries(package, storage):
    return [binary.region.open().read() for binary in InputWalker(storage).iter_binaries(package)]


def build_zstd_stream(data):
    compressor = zstd.ZstdCompressor()
    frame = compressor.compress(data) + compressor.flush()
    assert zstd.get_frame_info(frame).decompressed_size is None
    return frame


def build_zstd_frames(data):
    return b"".join(
        zstd.compress(data[offset : offset + limits.MIB])
        for offset in range(0, len(data), limits.MIB)
    )


def build_sparse_tar(data):
    stored = data.rstrip(b"\0")
    info = tarfile.TarInfo("a.so")
    info.size = len(stored)
    info.pax_headers = {"GNU.sparse.map": f"0,{len(stored)}", "GNU.sparse.size": str(len(data))}
    return (info.tobuf() + stored).ljust(-(-len(stored) // 512) * 512 + 4096, b"\0")


def build_tarball(data, compress=gzip.compress):
    return compress(make_tar({"a.so": data}))


PACKAGERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": partial(lzma.compress, preset=0),
    "zstd": zstd.compress,
    "zstd without a size": build_zstd_stream,
    "zstd frames": build_zstd_frames,
    "zip": lambda data: make_zip({"a.so": data}),
    "zstd zip": lambda data: make_zip({"a.so": data}, zipfile.ZIP_ZSTANDARD),
    "sparse tar": build_sparse_tar,
    "tar.gz": build_tarball,
    "gzip in gzip": lambda data: gzip.compress(gzip.compress(data)),
    "conda": lambda data: make_zip({"pkg.tar.zst": build_tarball(data, zstd.compress)}),
    "container layer": lambda data: make_tar({"layer.tar.gz": build_tarball(data)}),
    "deb in a zip": lambda data: make_zip(
        {"a.deb": make_archive(("data.tar.gz", build_tarball(data)))}
    ),
}


@pytest.fixture(autouse=True)
def scale_down_limits(monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_ALLOWANCE_BYTES", BOMB_BYTES // 2)
    monkeypatch.setattr(temp_storage, "_WRITE_THROUGH_BYTES", limits.MIB)


@pytest.mark.parametrize("form", PACKAGERS)
def test_decompression_bomb_is_rejected_before_it_is_written(form):
    with CountingStorage() as storage, pytest.raises(CubinsizeError, match="limit of 100 times"):
        extract_binaries(PACKAGERS[form](BOMB), storage)
    assert storage.written_bytes < BOMB_BYTES // 4


@pytest.mark.parametrize("form", PACKAGERS)
def test_expansion_within_ratio_limit_needs_no_allowance(form, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_ALLOWANCE_BYTES", 2 * limits.MIB)
    expected = LIBRARY + NOISE + bytes(6 * limits.MIB) + NOISE[::-1] + bytes(4 * limits.MIB)
    with temp_storage.TempStorage() as storage:
        assert extract_binaries(PACKAGERS[form](expected), storage) == [expected]


def test_zip_with_entries_sharing_one_member_is_rejected():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as package:
        package.writestr("a.so", LIBRARY)
        package.filelist *= 2
    with pytest.raises(CubinsizeError, match="two directory entries"):
        cubinsize.measure(buffer.getvalue())


def test_expansion_allowance_is_shared_by_all_members():
    member = BOMB[: BOMB_BYTES // 3]
    with temp_storage.TempStorage() as storage:
        assert extract_binaries(make_zip({"a.so": member}), storage) == [member]
    with pytest.raises(CubinsizeError, match=r"b\.so.*limit of 100 times"):
        cubinsize.measure(make_zip({"a.so": member, "b.so": member}))


@pytest.mark.parametrize(
    ("content", "limit"),
    [(LIBRARY, limits.MAX_MEMBER_BYTES), (make_tar({"a.so": LIBRARY}), limits.MAX_EXTRACTED_BYTES)],
    ids=["binary", "tar"],
)
def test_declared_zstd_size_over_limit_is_rejected_before_decompression(content, limit):
    header = b"\x28\xb5\x2f\xfd\xc0\x38" + struct.pack("<Q", limit + 1)
    raw_block = (1 << 17 << 3).to_bytes(3, "little") + content.ljust(1 << 17, b"\0")[: 1 << 17]
    with pytest.raises(CubinsizeError, match=f"limit of {limit // limits.GIB} GiB"):
        cubinsize.measure(header + raw_block)
