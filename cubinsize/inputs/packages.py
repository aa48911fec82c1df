"""Zip files (wheels, .conda), tar files and compressed streams, read as streams of members."""

import bz2
import datetime
import io
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Buffer, Callable, Iterator
from compression import zstd
from contextlib import suppress
from typing import IO, NamedTuple, Protocol, cast

from isal import igzip, isal_zlib

from cubinsize import limits
from cubinsize.errors import FormatError, wrap_parser_errors
from cubinsize.inputs.kinds import FileKind
from cubinsize.inputs.offset_map import CompressedOffsetMap, make_stored_offset_map
from cubinsize.inputs.region import RegionReader

# Each chunk adds a checkpoint to the offset map, so a small file needs short chunks. ISA-L inflates
# faster than zlib, but reads up to 32 KiB ahead of a short chunk.
_SMALL_FILE_BYTES, _SHORT_CHUNK_BYTES, _CHUNK_BYTES = 1 << 20, 1 << 12, 1 << 16
_SIZE_CLASS_BYTES = 1 << 22
_ZSTD_HEADER_BYTES = 18  # the longest frame header
_EMPTY_ZIP_MAGIC = b"PK\x05\x06"
_LONG_HEADERS = b"LKxgX"  # the types of GNU's long names, and of pax records
# Reproducible builds set member dates to an old epoch, or to the constant of Poetry, Flit or Hatch.
_FIRST_CUDA_YEAR = 2007
_FIXED_DATES = ("2016-01-01", "2020-02-02")


class ReadableStream(Protocol):
    def read(self, size: int, /) -> bytes: ...


class PackageMember(NamedTuple):
    """A file in a package. Its stream is valid until the next member is requested."""

    name: str
    stream: ReadableStream
    size: int
    compressed_size: int | None  # None in a tarball, which is compressed as one stream
    offset_map: CompressedOffsetMap
    date: datetime.date | None
    checksum: int | None = None  # its CRC-32, which only a zip records
    position: int = 0  # the index in a zip's directory; members are yielded in another order


class MeteredStream(NamedTuple):
    """A stream that reports the size of each read."""

    stream: ReadableStream
    on_read: Callable[[int], None]

    def read(self, size: int, /) -> bytes:
        data = self.stream.read(size)
        self.on_read(len(data))
        return data


def iter_chunks(stream: ReadableStream, size_hint: int) -> Iterator[bytes]:
    length = _SHORT_CHUNK_BYTES if size_hint < _SMALL_FILE_BYTES else _CHUNK_BYTES
    with wrap_parser_errors("compressed data"):
        while chunk := stream.read(length):
            yield chunk


def iter_zip_members(
    file: IO[bytes], outer_map: CompressedOffsetMap | None
) -> Iterator[PackageMember]:
    with wrap_parser_errors("zip file"), zipfile.ZipFile(file) as package:
        # In a truncated zip, zipfile can find the directory of a zip that is stored inside it.
        file.seek(0)
        is_empty = file.read(len(_EMPTY_ZIP_MAGIC)) == _EMPTY_ZIP_MAGIC
        offsets = [info.header_offset for info in package.infolist()]
        if not (min(offsets) == 0 if offsets else is_empty):
            raise FormatError("corrupt or truncated zip file (its directory does not match it)")
        if len(set(offsets)) != len(offsets):  # zipfile only warns, and extracts each copy
            raise FormatError("corrupt zip file (two directory entries share one member's data)")
        # Large members come first, so that the workers have images while the rest is decompressed.
        members = enumerate(package.infolist())
        for position, info in sorted(
            members, key=lambda member: -(member[1].compress_size // _SIZE_CLASS_BYTES)
        ):
            if info.is_dir() or stat.S_ISLNK(info.external_attr >> 16):
                continue
            with wrap_parser_errors(f"zip member {info.filename}"), package.open(info) as stream:
                yield from _open_zip_member(file, info, stream, position, outer_map)


def _open_zip_member(
    file: IO[bytes],
    info: zipfile.ZipInfo,
    stream: ReadableStream,
    position: int,
    outer_map: CompressedOffsetMap | None,
) -> Iterator[PackageMember]:
    start = file.tell()
    offset_map = CompressedOffsetMap(start, outer_map)
    library = zlib if info.file_size < _SMALL_FILE_BYTES else isal_zlib
    inflater = library.decompressobj(-zlib.MAX_WBITS)
    if info.compress_type == zipfile.ZIP_DEFLATED:
        # zipfile has no public way to choose an inflater, or to ask it how far it has read.
        # ISA-L inflates PyTorch's libtorch_cpu.so in 1.5 s, and zlib in 2.5 s.
        vars(stream)["_decompressor"] = inflater
    metered_stream = MeteredStream(
        stream, lambda count: offset_map.advance(count, file.tell() - len(inflater.unconsumed_tail))
    )
    date = _read_plausible_date(lambda: datetime.date(*info.date_time[:3]))
    yield PackageMember(
        info.filename,
        metered_stream,
        info.file_size,
        info.compress_size,
        offset_map,
        date,
        info.CRC,
        position,
    )
    offset_map.add_checkpoint(info.file_size, start + info.compress_size)


def _read_tar_date(info: tarfile.TarInfo) -> datetime.date | None:
    return _read_plausible_date(
        lambda: datetime.datetime.fromtimestamp(info.mtime, datetime.UTC).date()
    )


def _read_plausible_date(read: Callable[[], datetime.date]) -> datetime.date | None:
    with suppress(ValueError, OverflowError, OSError):  # member dates are not validated
        if (date := read()).year >= _FIRST_CUDA_YEAR and str(date) not in _FIXED_DATES:
            return date
    return None


class _StrictTarInfo(tarfile.TarInfo):
    """Rejects a truncated or corrupt header, which tarfile treats as the end of the file."""

    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        """Limit the size of a long header, in the only hook that tarfile calls before reading one.

        Without this check, a 0.5 MB tarball with a 512 MiB name takes 1.1 GB of memory.
        """
        if self.type in _LONG_HEADERS and self.size > limits.MAX_TAR_HEADER_BYTES:
            raise FormatError(
                f"the tar header at offset {tar.offset:#x} claims {self.size:,} bytes, "
                f"over the limit of {limits.MAX_TAR_HEADER_BYTES // limits.MIB} MiB"
            )
        return cast("tarfile.TarInfo", super()._proc_member(tar))  # type: ignore[misc]

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> _StrictTarInfo:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # the block of zeros that ends a tar
                raise
            raise FormatError(
                f"corrupt or truncated tar file: {error} at offset {tar.offset:#x}"
            ) from None


def iter_tar_members(
    stream: ReadableStream, outer_map: CompressedOffsetMap | None
) -> Iterator[PackageMember]:
    file = cast("IO[bytes]", stream)  # mode "r|" only calls read()
    with (
        wrap_parser_errors("tar file"),
        tarfile.open(fileobj=file, mode="r|", bufsize=1 << 16, tarinfo=_StrictTarInfo) as package,
    ):
        for info in package:
            if info.isfile() and (content := package.extractfile(info)):
                # A sparse member stores less than its size.
                stored_size = min(info.size, package.offset - info.offset_data)
                offset_map = make_stored_offset_map(info.offset_data, stored_size, outer_map)
                name = info.name.removeprefix("./")
                yield PackageMember(
                    name, content, info.size, None, offset_map, _read_tar_date(info)
                )
        # Reading to the end also verifies a compressed stream's checksum.
        trailing_chunks = iter_chunks(cast("ReadableStream", package.fileobj), package.offset)
        if any(chunk.strip(b"\0") for chunk in trailing_chunks):
            raise FormatError(f"corrupt tar file: data follows its end at {package.offset:#x}")


class _ShortReadStream(io.RawIOBase):
    """Limits reads, since the 128 KiB reads of gzip and zstd would make the offset map coarse."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = cast("io.RawIOBase", file)

    def readinto(self, buffer: Buffer, /) -> int | None:
        return self._file.readinto(memoryview(buffer)[: 4 * _SHORT_CHUNK_BYTES])


def wrap_with_offset_tracking(
    stream: ReadableStream, file: IO[bytes], offset_map: CompressedOffsetMap
) -> ReadableStream:
    """Wrap `stream`, which decompresses `file`, so that each read advances `offset_map`."""
    return MeteredStream(stream, lambda count: offset_map.advance(count, file.tell()))


def open_decompressor(kind: FileKind, file: IO[bytes]) -> ReadableStream:
    match kind:
        case FileKind.GZIP:
            return cast("ReadableStream", igzip.open(_ShortReadStream(file)))  # type: ignore[no-untyped-call]
        case FileKind.BZIP2:
            return bz2.open(file)
        case FileKind.XZ:
            return lzma.open(file)
        case _:
            # The default limit rejects the window of `zstd --long=28` and above.
            window = zstd.DecompressionParameter.window_log_max
            return zstd.open(_ShortReadStream(file), options={window: window.bounds()[1]})


def read_declared_size(kind: FileKind, file: RegionReader) -> int:
    """Return a lower bound of the uncompressed size. Only zstd declares one, per frame."""
    if kind is not FileKind.ZSTD:
        return 0
    return zstd.get_frame_info(file.read_up_to(0, _ZSTD_HEADER_BYTES)).decompressed_size or 0
