"""Traversal from the user's inputs down to the binaries that may contain device code."""

import datetime
import stat
from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import IO, NamedTuple, cast

lazy from isal.isal_zlib import crc32

from cubinsize import limits
from cubinsize.errors import FormatError, wrap_input_errors, wrap_parser_errors
from cubinsize.file_names import NameDeduplicator
from cubinsize.inputs import archives, paths, unreadable
from cubinsize.inputs.kinds import (
    HEAD_BYTES,
    LTO_ERROR_MESSAGE,
    REGISTRATION_PREFIX,
    FileKind,
    detect_file_kind,
)
from cubinsize.inputs.offset_map import (
    CompressedOffsetMap,
    ZeroSizeOffsetMap,
    make_stored_offset_map,
)
from cubinsize.inputs.region import FileRegion, get_input_name
from cubinsize.inputs.temp_storage import TempStorage
lazy from cubinsize.inputs import packages  # its imports take 30 ms
lazy from cubinsize.inputs.packages import PackageMember, ReadableStream, iter_chunks

_BINARIES = {
    FileKind.CUBIN,
    FileKind.ELF,
    FileKind.FATBIN,
    FileKind.PTX,
    FileKind.CUPY,
    FileKind.PE,
    FileKind.COFF,
}
_ARCHIVES = {FileKind.ARCHIVE, FileKind.THIN_ARCHIVE}
_PACKAGES = {FileKind.ZIP, FileKind.TAR, FileKind.GZIP, FileKind.BZIP2, FileKind.XZ, FileKind.ZSTD}
_READABLE = _BINARIES | _ARCHIVES | _PACKAGES | {FileKind.BITCODE, FileKind.SNAPSHOT}


@dataclass(frozen=True)
class FileEntry:
    """A node of the input tree: a file, with links to the package and archive that contain it."""

    name: str  # such as dist/app.whl/app/libapp.a(kernels.o)
    package: FileEntry | None = None  # the outermost one
    compressed_size: int | None = None  # in a zip
    offset_map: CompressedOffsetMap | None = None  # in the outermost package
    checksum: int | None = None  # the CRC-32 of a package's member, if it is known
    archive: FileEntry | None = None  # the outermost static archive
    member: str | None = None  # its name in the archive
    size: int = 0  # this and `is_archive` are set when the file is opened
    is_archive: bool = False
    named_by_user: bool = False
    is_in_memory: bool = False
    depth: int = 0

    def create_child(self, name: str) -> FileEntry:
        if self.depth == limits.MAX_NESTING_DEPTH:
            raise FormatError(
                f"nested deeper than the limit of {limits.MAX_NESTING_DEPTH} packages"
            )
        return FileEntry(name, self.package, depth=self.depth + 1)


class BinaryFile(NamedTuple):
    entry: FileEntry
    kind: FileKind
    region: FileRegion


def compute_checksum(region: FileRegion) -> int:
    checksum = 0
    with region.open() as file:
        while chunk := file.read(1 << 18):
            checksum = crc32(chunk, checksum)
    return checksum


class InputWalker:
    """Yields each binary once. Their regions are readable while `storage` is open."""

    def __init__(self, storage: TempStorage, *, accepts_snapshots: bool = False) -> None:
        self._accepts_snapshots = accepts_snapshots
        self.snapshots: list[BinaryFile] = []  # the snapshot files among the inputs
        self._storage = storage
        self._visited_files: set[tuple[int, int]] = set()
        self._names = NameDeduplicator()  # archives and packages may repeat a member name
        self.skipped_count = 0
        self.entries: list[FileEntry] = []  # every file except packages, in stored order
        self.member_dates: set[datetime.date] = set()

    def iter_binaries(self, source: str | bytes) -> Iterator[BinaryFile]:
        if isinstance(source, bytes):
            entry = FileEntry(
                self._names.make_unique(_escape_file_name(get_input_name(source))),
                named_by_user=True,
                is_in_memory=True,
            )
            yield from self._visit_region(entry, self._storage.write([source]))
            return
        for path in paths.expand_pattern(source):
            if paths.is_directory(path):
                for file in paths.iter_files(path):
                    yield from self._visit_file(FileEntry(_escape_file_name(file)), file)
            else:
                yield from self._visit_file(
                    FileEntry(_escape_file_name(path), named_by_user=path == source), path
                )

    def discard(self, binary: BinaryFile) -> None:
        """Count `binary`, which has no device code, as skipped, and delete its temporary file."""
        self.skipped_count += 1
        self._storage.discard(binary.region)

    def _visit_file(self, entry: FileEntry, path: str) -> Iterator[BinaryFile]:
        status = paths.get_input_status(path)
        if status is None or not stat.S_ISREG(status.st_mode):
            with wrap_input_errors(entry.name):
                is_named = entry.named_by_user or entry.member is not None
                unreadable.check_special_file(path, named_by_user=is_named)
        elif (identity := paths.get_file_identity(status)) not in self._visited_files:
            self._visited_files.add(identity)
            yield from self._visit_region(entry, FileRegion(path, 0, status.st_size))

    def _visit_region(self, entry: FileEntry, region: FileRegion) -> Iterator[BinaryFile]:
        with wrap_input_errors(entry.name):
            with region.open() as file:
                kind = detect_file_kind(head := file.read(HEAD_BYTES))
                is_bitcode = kind is FileKind.BITCODE
                if is_bitcode and REGISTRATION_PREFIX in file.read_up_to(0, file.size):
                    raise FormatError(LTO_ERROR_MESSAGE)
            entry = replace(entry, size=region.size, is_archive=kind is FileKind.ARCHIVE)
            if kind not in _PACKAGES:
                self.entries.append(entry)
            if kind in _BINARIES:
                yield BinaryFile(entry, kind, region)
            elif kind in _ARCHIVES:
                yield from self._visit_archive(entry, region, thin=kind is FileKind.THIN_ARCHIVE)
            elif kind in _PACKAGES:
                yield from self._visit_package(entry, region, kind)
            elif kind is not FileKind.SNAPSHOT:
                self._skip_file(entry, kind, head)
            elif entry.package or entry.archive:
                raise FormatError("a snapshot inside a package; extract or remove it")
            elif self._accepts_snapshots:
                self.snapshots.append(BinaryFile(entry, kind, region))
            else:
                raise FormatError("a snapshot, which contains no code; pass the binary")

    def _skip_file(self, entry: FileEntry, kind: FileKind, head: bytes) -> None:
        name = entry.member or entry.name
        unreadable.check_content(name, kind, head, named_by_user=entry.named_by_user)
        self.skipped_count += 1

    def _visit_archive(
        self, entry: FileEntry, region: FileRegion, *, thin: bool
    ) -> Iterator[BinaryFile]:
        with region.open() as file:
            members = list(archives.iter_archive_members(file, thin=thin))
        if thin and entry.package:
            self.skipped_count += 1  # its members are files of the package, and are read as such
            return
        archive = entry.archive or (None if thin else entry)
        for member in members:
            label = _escape_file_name(member.name)
            child = entry.create_child(self._names.make_unique(f"{entry.name}({label})"))
            child = replace(child, archive=archive, member=label)
            if thin:
                yield from self._visit_file(child, str(Path(region.path).parent / member.name))
            else:
                if entry.offset_map:
                    offset_map = make_stored_offset_map(
                        member.offset, member.size, entry.offset_map
                    )
                    child = replace(child, offset_map=offset_map)
                yield from self._visit_region(child, region.slice(member.offset, member.size))

    def _visit_package(
        self, entry: FileEntry, region: FileRegion, kind: FileKind
    ) -> Iterator[BinaryFile]:
        entry = replace(entry, package=entry.package or entry)
        if entry.archive and entry.offset_map:  # its compressed size is counted in the archive's
            entry = replace(entry, offset_map=ZeroSizeOffsetMap(entry.offset_map))
        with region.open() as reader:
            file = cast("IO[bytes]", reader)
            if kind is FileKind.ZIP:
                yield from self._visit_members(
                    entry, packages.iter_zip_members(file, entry.offset_map)
                )
            elif kind is FileKind.TAR:
                yield from self._visit_members(
                    entry, packages.iter_tar_members(file, entry.offset_map)
                )
            else:
                with wrap_parser_errors("compressed data"):
                    head = packages.open_decompressor(kind, file).read(HEAD_BYTES)
                    declared_size = packages.read_declared_size(kind, reader)
                file.seek(0)
                offset_map = CompressedOffsetMap(0, entry.offset_map)
                stream = packages.wrap_with_offset_tracking(
                    packages.open_decompressor(kind, file), file, offset_map
                )
                if (inner_kind := detect_file_kind(head)) is FileKind.TAR:
                    self._storage.check_tarball_size(declared_size)
                    stream = packages.MeteredStream(stream, self._storage.count_decompressed_bytes)
                    yield from self._visit_members(
                        entry, packages.iter_tar_members(stream, offset_map)
                    )
                else:
                    if inner_kind in _READABLE:
                        self._storage.check_member_size(declared_size)
                    child = replace(
                        entry.create_child(entry.name), named_by_user=entry.named_by_user
                    )
                    child = replace(child, compressed_size=region.size, offset_map=offset_map)
                    yield from self._visit_stream(child, stream, region.size, offset_map)
                    offset_map.advance(0, region.size)

    def _visit_members(
        self, entry: FileEntry, members: Iterator[PackageMember]
    ) -> Iterator[BinaryFile]:
        start = len(self.entries)
        positioned_entries: list[tuple[int, FileEntry]] = []
        for member in members:
            if member.date:
                self.member_dates.add(member.date)
            child = entry.create_child(
                self._names.make_unique(f"{entry.name}/{_escape_file_name(member.name)}")
            )
            with wrap_input_errors(child.name):
                self._storage.check_member_size(member.size)
                child = replace(
                    child,
                    compressed_size=member.compressed_size,
                    offset_map=member.offset_map,
                    checksum=member.checksum,
                )
                yield from self._visit_stream(child, member.stream, member.size, member.offset_map)
            positioned_entries += [
                (member.position, child_entry) for child_entry in self.entries[start:]
            ]
            del self.entries[start:]
        self.entries += [
            child_entry for _, child_entry in sorted(positioned_entries, key=itemgetter(0))
        ]

    def _visit_stream(
        self, entry: FileEntry, stream: ReadableStream, size: int, offset_map: CompressedOffsetMap
    ) -> Iterator[BinaryFile]:
        """Extract `stream` in full only if its first bytes are of a readable kind."""
        with wrap_parser_errors("compressed data"):
            head = stream.read(HEAD_BYTES)
        if (kind := detect_file_kind(head)) in _READABLE:
            content = chain([head], iter_chunks(stream, size))
            region = self._storage.write(self._storage.limit_expansion(content, offset_map))
            if entry.checksum is None:
                entry = replace(entry, checksum=compute_checksum(region))
            yield from self._visit_region(entry, region)
        else:
            self.entries.append(replace(entry, size=size))
            self._skip_file(entry, kind, head)


def _escape_file_name(path: str) -> str:
    """Escape the bytes of `path` that are not UTF-8, so that it can be printed and saved."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")
