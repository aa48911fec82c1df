"""Every file of a package is listed, with the compressed size of any of its byte ranges."""

import gzip
import io
import random
import zipfile
import zlib

import pytest
import zstandard
from isal import isal_zlib

from cubinsize.arrays import to_ints
from cubinsize.inputs import packages
from cubinsize.inputs.temp_storage import TempStorage
from cubinsize.inputs.walk import FileEntry, InputWalker
from tests.samples import make_archive, make_tar, make_zip, read_sample

NOISE = random.Random(1).randbytes(1_500_000)
# Random bytes are incompressible, and zeros compress to almost nothing.
LIBRARY = read_sample("host-only.o").ljust(3_000_000, b"\0") + NOISE + bytes(3_000_000)
MEMBERS = {"app/a.py": b"print(1)\n" * 9000, "app/lib.so": LIBRARY, "app/empty": b""}


def list_entries(package) -> dict[str, FileEntry]:
    with TempStorage() as storage:
        walker = InputWalker(storage)
        list(walker.iter_binaries(package))
    return {entry.name.rpartition("/")[2]: entry for entry in walker.entries}


def test_zip_entries_match_sizes_and_checksums_in_directory():
    package = make_zip(MEMBERS)
    actual = [
        (entry.size, entry.offset_map.compressed_size, entry.checksum)
        for entry in list_entries(package).values()
    ]
    directory = zipfile.ZipFile(io.BytesIO(package)).infolist()
    assert actual == [(info.file_size, info.compress_size, info.CRC) for info in directory]


@pytest.mark.parametrize(
    ("make_package", "tolerance"),
    [
        (lambda: make_zip(MEMBERS), 0.04),
        (lambda: make_zip({"inner.whl": make_zip(MEMBERS, zipfile.ZIP_STORED)}), 0.04),
        # Where its blocks end depends on the version of zstd: 4% with 1.6.0, and 10% with 1.5.6.
        (lambda: make_zip({"pkg.tar.zst": zstandard.compress(make_tar(MEMBERS))}), 0.12),
        (lambda: make_zip({"lib.so": make_archive(("a.o", LIBRARY))}), 0.04),
        (lambda: gzip.compress(make_tar(MEMBERS), 1), 0.1),
    ],
    ids=["zip", "nested", "conda", "archive", "tarball"],
)
def test_offset_map_gives_compressed_size_of_incompressible_range(make_package, tolerance):
    entry = [
        entry for entry in list_entries(make_package()).values() if entry.size == len(LIBRARY)
    ][-1]
    start, end = entry.offset_map.map_offsets(to_ints([3_000_000, 3_000_000 + len(NOISE)]))
    assert end - start == pytest.approx(len(NOISE), rel=tolerance)


def test_zipfile_inflates_large_member_with_injected_decompressor(monkeypatch):
    """Fails when zipfile stops using its private attribute `_decompressor`."""
    inflater = isal_zlib.decompressobj(-zlib.MAX_WBITS)
    monkeypatch.setattr(packages.isal_zlib, "decompressobj", lambda _: inflater)
    assert list_entries(make_zip({"lib.so": LIBRARY}))["lib.so"].size == len(LIBRARY)
    assert inflater.eof


def test_binary_in_tar_has_checksum():
    assert list_entries(make_tar(MEMBERS))["lib.so"].checksum == zlib.crc32(LIBRARY)


def test_compressed_non_binary_is_listed_with_stored_size():
    data = gzip.compress(NOISE)
    entry = list_entries(make_zip({"data.gz": data}, zipfile.ZIP_STORED))["data.gz"]
    assert entry.size == entry.offset_map.compressed_size == len(data)
