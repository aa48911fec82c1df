"""The result of one measurement, and its stored records."""

import datetime
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal
from weakref import proxy

import numpy as np
from msgspec import Struct, field

from cubinsize.arrays import Bools, Hashes, Ints, distribute_by_weight, find_true_indices, to_ints
from cubinsize.constants import Codec, UnanalyzedReason
from cubinsize.model.contents import FileContents
from cubinsize.model.definitions import Definition
from cubinsize.model.rows import (
    FINGERPRINT_VERSION,
    NONE,
    Category,
    DebugLevel,
    LinkInterface,
    Rows,
)
lazy from cubinsize.model.catalog import Catalog
lazy from cubinsize.model.file_tree import FileTree

CONTAINERS = "containers"  # the kind of the per-file pseudo-image that holds its fatbin headers

ReachabilityStatus = Literal["unread", "read", UnanalyzedReason]
SizeMetric = Literal["package_bytes", "file_bytes"]


# Snapshots store the fields of these three structs by name, and ignore unknown keys: a renamed
# field must keep its key with `field(name=...)`. A new field needs a default that means "unknown".
class Package(Struct, frozen=True):
    name: str
    bytes: int
    has_exact_members: bool = False  # a zip records each compressed size; a tarball does not


class File(Struct, frozen=True):
    """A binary with device code, or the bytes of a static archive outside such members."""

    name: str
    bytes: int
    package: str | None = None
    compressed_size: int | None = field(default=None, name="packed_bytes")  # in a zip
    archive: str | None = None
    member: str | None = None
    # The outcome of analyzing its host code for unreachable kernels.
    reachability_status: ReachabilityStatus = field(default="unread", name="launches")
    directory: str = ""  # the prefix removed from `name`, `package` and `archive`; never saved

    @property
    def shipped_name(self) -> str:
        """The name of its node in the file tree: an archive member's is the archive's."""
        return self.archive or self.name

    @property
    def input_path(self) -> str:
        """The file on disk that contains it. A thin archive's member has no `archive`."""
        return self.package or self.archive or self.name.partition(f"({self.member})")[0]

    @property
    def is_link_input(self) -> bool:
        """Whether it is an object file or part of a static archive."""
        return self.archive is not None or self.name.endswith((".o", ".obj"))


class Image(Struct, frozen=True, omit_defaults=True):
    file: int
    fatbin: int  # the 1-based position among the file's fatbins and bare images
    kind: str
    arch: str | None
    bytes: int  # uncompressed; neither size includes `overhead`
    stored_bytes: int
    overhead: int  # its fatbin entry's header and padding
    offset: int = 0
    codec: Codec = "none"
    shares_stream: bool = False  # built with --concat, so `stored_bytes` is an estimate
    toolkit: str | None = None
    debug: DebugLevel = "none"
    is_relocatable: bool = False  # compiled for the device linker
    is_linked: bool = False  # written by the device linker
    was_linked: bool = False  # relocatable, and already linked into another image
    # `was_linked`, except for PTX, which the driver may still link.
    is_retained_link_input: bool = field(default=False, name="is_leftover")
    # Outside the fatbin sections, so the application loads it, not the CUDA runtime.
    is_application_loaded: bool = field(default=False, name="is_ready_made")
    ptx_version: str | None = None
    identifier: str = ""  # this and the next two fields identify its translation unit
    unit_id: str | None = None
    file_symbol: str | None = None
    package_bytes: int = 0  # its compressed size; unknown if `Snapshot.contents` is None
    virtual_capability: int | None = None  # 80 for a cubin that was compiled from compute_80
    link_interface: LinkInterface | None = None  # of a relocatable cubin

    def is_debug(self) -> bool:
        return self.debug == "device-debug"

    def is_rdc(self) -> bool:
        return self.is_relocatable or self.is_linked


@dataclass(frozen=True, eq=False)
class Snapshot:
    packages: list[Package]
    files: list[File]
    images: list[Image]
    rows: Rows  # sorted by image
    calls: Ints  # image, caller's symbol, callee's symbol
    symbols: list[str]  # as in the binary
    names: list[str]  # per symbol, as is `templates`
    templates: list[str]
    definitions: tuple[Definition, ...] = ()  # scanned from the source roots, if any
    skipped_file_count: int = 0
    fingerprint_version: int | None = FINGERPRINT_VERSION  # None if several are mixed
    contents: list[FileContents] | None = None  # None if they were not recorded
    label: str | None = None  # `label`, `date` and `commit` are supplied by the user
    date: datetime.date | None = None
    commit: str | None = None
    package_date: datetime.date | None = None  # the date of the newest package member; never saved

    @property
    def file_bytes(self) -> int:
        return sum(file.bytes for file in self.files)

    @property
    def package_bytes(self) -> int | None:
        return sum(package.bytes for package in self.packages) if self.packages else None

    @property
    def size_metric(self) -> SizeMetric:
        """The total that is the size of the build: the packages, if they contain every file."""
        return "package_bytes" if all(file.package for file in self.files) else "file_bytes"

    @property
    def is_packaged(self) -> bool:
        """Whether `size_metric` is the packages' size, and its breakdown is recorded."""
        return self.size_metric == "package_bytes" and self.contents is not None

    @property
    def host_bytes(self) -> int:
        return self.file_bytes - int(self.stored_bytes.sum())

    @cached_property
    def file_tree(self) -> FileTree:
        return FileTree(self)

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(proxy(self))  # a reference cycle would delay freeing the snapshot

    @cached_property
    def bytes(self) -> Ints:
        """The uncompressed size of each row."""
        return to_ints(self.rows.sizes.sum(axis=1))

    @cached_property
    def stored_bytes(self) -> Ints:
        """The on-disk size of each row."""
        overhead = self.rows.sizes[:, Category.FATBIN]
        stored = to_ints([image.stored_bytes for image in self.images])
        return distribute_by_weight(stored, self.rows.image, self.bytes - overhead) + overhead

    @cached_property
    def package_bytes_by_row(self) -> Ints:
        package_sizes = to_ints([image.package_bytes for image in self.images])
        return distribute_by_weight(package_sizes, self.rows.image, self.bytes)

    @cached_property
    def file_by_row(self) -> Ints:
        return to_ints([image.file for image in self.images])[self.rows.image]

    @cached_property
    def stream_by_row(self) -> Ints:
        """Per row: the index of the first image in its compressed stream, or NONE."""
        first_images: dict[tuple[int, int], int] = {}
        streams = [
            NONE
            if image.codec == "none"
            else first_images.setdefault((image.file, image.offset), index)
            for index, image in enumerate(self.images)
        ]
        return to_ints(streams)[self.rows.image]

    @cached_property
    def is_retained_link_input(self) -> Bools:
        return np.array([image.is_retained_link_input for image in self.images]).take(
            self.rows.image
        )

    @cached_property
    def images_with_functions(self) -> set[int]:
        """The indices of non-empty images. nvcc links an empty cubin into every executable."""
        counts = np.bincount(self.rows.image)  # each image has one row for its other bytes
        return set(find_true_indices(counts > 1).tolist())

    @cached_property
    def fingerprint_by_image(self) -> Hashes:
        fingerprints = np.zeros(len(self.images), np.uint64)
        np.add.at(fingerprints, self.rows.image, self.rows.fingerprint)
        return fingerprints

    @cached_property
    def fingerprint_with_resources(self) -> Hashes:
        """Per row: a hash of code and memory usage, which must both match to merge kernels."""
        rows = self.rows
        hashes = rows.fingerprint
        stack = np.maximum(rows.stack_bytes, rows.least_stack_bytes)
        for column in (rows.shared_bytes, stack, rows.parameter_bytes):
            hashes = hashes * np.uint64(1_000_003) + column.astype(np.uint64)
        return np.where(rows.fingerprint == 0, rows.fingerprint, hashes)

    def select_image_rows(self, image_indices: Iterable[int]) -> Bools:
        image_mask = np.zeros(len(self.images), np.bool_)
        image_mask[list(image_indices)] = True
        return image_mask[self.rows.image]

    def __repr__(self) -> str:
        return f"<Snapshot of {len(self.files)} files, {self.file_bytes:,} bytes>"
