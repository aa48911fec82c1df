"""The binaries of testdata/reading, and helpers that package or corrupt them."""

import io
import struct
import tarfile
import zipfile
from dataclasses import replace
from functools import cache

import cubinsize
from tests.conftest import TESTDATA

SAMPLES_DIRECTORY = TESTDATA / "reading" / "built"
FILL, REVERSE = "fill", "_Z7reverseILi64EEvPi"  # the kernels of small.cu

# Offsets in a fatbin whose first entry follows its 16-byte header.
FATBIN_SIZE, KIND, HEADER_SIZE, PAYLOAD_SIZE, COMPRESSED_SIZE = 8, 16, 20, 24, 32
SM, FLAGS, UNCOMPRESSED_SIZE = 44, 56, 72


@cache
def read_sample(name):
    return (SAMPLES_DIRECTORY / name).read_bytes()


def get_function_rows(source, by="symbol", **filters):
    """Return the report rows that have a function, keyed by `by`."""
    table = cubinsize.report(cubinsize.measure(source), by=by, **filters).rows
    keys = by.split(",")
    return {
        getattr(row, by) if len(keys) == 1 else tuple(getattr(row, key) for key in keys): row
        for row in table
        if row.symbol
    }


def get_kernel_metrics(source):
    """Return the metrics of each kernel instance that must not depend on its container."""
    function_rows = get_function_rows(source, "symbol,arch")
    assert function_rows
    return {
        key: replace(row, stored_bytes=0, stored_is_estimate=False, marks={})
        for key, row in function_rows.items()
    }


def get_totals(*sources):
    return cubinsize.report(cubinsize.measure(*sources)).totals


def write_file(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def patch_bytes(data, offset, layout, *values):
    data = bytearray(data)
    struct.pack_into(f"<{layout}", data, offset, *values)
    return bytes(data)


def corrupt_bytes(data, offset, length=8):
    return patch_bytes(
        data, offset, f"{length}B", *(byte ^ 0xFF for byte in data[offset:][:length])
    )


def make_zip(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as package:
        for name, data in members.items():
            package.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


def make_tar(members):
    """Return a tar of `members`. A member whose content is a string is a symlink."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as package:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
            info.size = len(data)
            package.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def make_archive(*members):
    """Return a static archive of (name, bytes) pairs."""
    return b"!<arch>\n" + b"".join(
        f"{name + '/':48}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2)
        for name, data in members
    )


def append_to_host_object(*blobs):
    """Return a host object without a fatbin section, with `blobs` appended between padding."""
    return (
        read_sample("host-only.o") + b"".join(b"\x90" * 99 + blob for blob in blobs) + b"\x90" * 99
    )


def find_section_headers(elf):
    """Return the offset of each section's header, by name."""
    (table,), (count, names) = struct.unpack_from("<Q", elf, 40), struct.unpack_from("<HH", elf, 60)
    (strings,) = struct.unpack_from("<Q", elf, table + 64 * names + 24)
    return {
        elf[strings + struct.unpack_from("<I", elf, offset)[0] :]
        .partition(b"\0")[0]
        .decode(): offset
        for offset in range(table, table + 64 * count, 64)
    }


def get_section_span(elf, name):
    return struct.unpack_from("<QQ", elf, find_section_headers(elf)[name] + 24)
