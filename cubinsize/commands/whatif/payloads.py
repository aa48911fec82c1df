"""An index of the binaries' payloads, with their toolkit, compression and package storage."""

import re
from collections import Counter, defaultdict
from functools import cached_property
from itertools import groupby
from typing import IO, Literal, NamedTuple, cast

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from cubinsize.arrays import list_unique
from cubinsize.commands.whatif.compression_settings import (
    NO_COMPRESSION,
    CompressionModel,
    ToolkitVersion,
    detect_compression,
)
from cubinsize.driver.choice import DriverModel
from cubinsize.driver.versions import parse_version
from cubinsize.errors import wrap_input_errors, wrap_parser_errors
from cubinsize.inputs.kinds import HEAD_BYTES, FileKind, detect_file_kind
from cubinsize.linkage.call_graph import find_device_runtime_rows
from cubinsize.measuring.batch import PayloadJob
from cubinsize.measuring.measure import MeasuredImages
from cubinsize.model.file_tree import FileNode
from cubinsize.text import format_count, format_size

# How a file is stored in its package. For "other", its size there is unknown.
PackageStorage = Literal["none", "stored", "deflate", "zstd", "xz", "bzip2", "other"]
_STORAGE_BY_SUFFIX: dict[str, PackageStorage] = {
    "conda": "zstd", "zst": "zstd", "tzst": "zstd", "gz": "deflate", "tgz": "deflate",
    "xz": "xz", "txz": "xz", "bz2": "bzip2", "tbz2": "bzip2", "tar": "stored",
}  # fmt: skip
_PACKAGE_SUFFIX = re.compile(rf"\.({'|'.join(_STORAGE_BY_SUFFIX)})(?:/|$)")
_TORCH_LIBRARIES = ("libtorch", "libc10")
# the recorded package size of a smaller payload is only approximate
_MIN_RELIABLE_PAYLOAD_BYTES = 256 << 10


class PayloadEntry(NamedTuple):
    job: PayloadJob
    file: int
    fatbin: int
    images: list[int]  # snapshot image indices, one per part
    package_bytes: int  # approximate

    @property
    def is_bare(self) -> bool:
        """Whether it is outside any fatbin, so that nvcc's compression flags do not affect it."""
        return self.job.payload.overhead == 0

    @property
    def is_opaque(self) -> bool:
        return not all(part.is_readable for part in self.job.payload.images)


class PayloadIndex:
    def __init__(self, code: MeasuredImages, workers: int | None) -> None:
        self.snapshot, self._workers = code.snapshot, workers
        self.entries: list[PayloadEntry] = []
        for job, run in groupby(range(len(code.images)), key=lambda index: code.images[index][0]):
            indices = list(run)
            image = self.snapshot.images[indices[0]]
            package_bytes = sum(self.snapshot.images[index].package_bytes for index in indices)
            # deflate rarely halves data that is already compressed
            if job.payload.size < _MIN_RELIABLE_PAYLOAD_BYTES:
                package_bytes = max(
                    package_bytes, job.payload.size // (20 if job.payload.codec == "none" else 2), 1
                )
            self.entries.append(PayloadEntry(job, image.file, image.fatbin, indices, package_bytes))

    @cached_property
    def driver(self) -> DriverModel:
        return DriverModel(self.snapshot)

    @cached_property
    def embedded_images(self) -> set[int]:
        """The precompiled images that are embedded in a larger file."""
        images, files = self.snapshot.images, self.snapshot.files
        runtime_rows = find_device_runtime_rows(self.snapshot)
        runtime_images = [
            images[index] for index in list_unique(self.snapshot.rows.image[runtime_rows])
        ]
        # The device runtime is an input of the device link, and is prebuilt for every GPU.
        fatbins = {(image.file, image.fatbin) for image in runtime_images if image.was_linked}
        return {
            index
            for index, image in enumerate(images)
            if (image.file, image.fatbin) in fatbins
            or (image.is_application_loaded and image.stored_bytes < files[image.file].bytes)
        }

    @cached_property
    def prebuilt_images(self) -> set[int]:
        """The images that no `-gencode` of this build produced: embedded or standalone ones."""
        return self.embedded_images | {
            index for index, image in enumerate(self.snapshot.images) if image.is_application_loaded
        }

    @cached_property
    def compiled_entries(self) -> list[PayloadEntry]:
        return [entry for entry in self.entries if entry.images[0] not in self.prebuilt_images]

    def get_toolkit(self, entry: PayloadEntry) -> ToolkitVersion:
        """Return the toolkit of `entry`. PTX records none, so use that of its fatbin's cubins."""
        return self._toolkit_by_fatbin.get((entry.file, entry.fatbin)) or self.main_toolkit

    @cached_property
    def main_toolkit(self) -> ToolkitVersion:
        """The toolkit that built most images."""
        counts = Counter(image.toolkit for image in self.snapshot.images if image.toolkit)
        return parse_version(counts.most_common(1)[0][0]) if counts else ()

    @cached_property
    def _toolkit_by_fatbin(self) -> dict[tuple[int, int], ToolkitVersion]:
        images = self.snapshot.images
        return {
            (image.file, image.fatbin): parse_version(image.toolkit)
            for image in images
            if image.toolkit
        }

    def get_compression(self, entry: PayloadEntry) -> CompressionModel:
        if entry.job.payload.codec == "none":
            return CompressionModel(NO_COMPRESSION)
        return self._compression_models[_get_compression_key(entry)]

    @cached_property
    def _compression_models(self) -> dict[object, CompressionModel]:
        groups: defaultdict[object, list[PayloadEntry]] = defaultdict(list)
        for entry in self.entries:
            if entry.job.payload.codec != "none" and not entry.is_opaque:
                groups[_get_compression_key(entry)].append(entry)
        models = detect_compression(
            [
                (self.get_toolkit(group[0]), [entry.job for entry in group])
                for group in groups.values()
            ],
            self._workers,
        )
        return dict(zip(groups, models, strict=True))

    @cached_property
    def storage_by_file(self) -> list[PackageStorage]:
        file_by_name = {file.name: file for file in self.snapshot.files}

        def get_storage(node: FileNode) -> PackageStorage:
            file = file_by_name[node.name]
            if file.package is None:
                return "none"
            if file.compressed_size is None or file.name == file.package:
                # A tarball is one stream, whose codec only its name tells.
                suffixes = _PACKAGE_SUFFIX.findall(file.name)
                storages = [_STORAGE_BY_SUFFIX[suffix] for suffix in reversed(suffixes)]
                if storages == ["stored"] and not file.package.endswith(".tar"):
                    return "deflate"  # a tar file in a zip
                return min(storages, key="stored".__eq__, default="other")
            return "stored" if file.compressed_size == node.bytes else "deflate"

        return list(map(get_storage, self.snapshot.file_tree.node_by_file))

    @property
    def is_wheel(self) -> bool:
        return any(package.name.endswith(".whl") for package in self.snapshot.packages)

    @cached_property
    def uses_pytorch(self) -> bool:
        """Whether the build is a wheel, or has a library that links PyTorch."""
        jobs = {entry.file: entry.job for entry in self.entries}.values()
        return self.is_wheel or any(
            name.startswith(_TORCH_LIBRARIES) for job in jobs for name in _read_dependencies(job)
        )

    def get_path(self, node: FileNode) -> str:
        """Return the path of `node` in its package, or on disk if it has none."""
        if node.package:
            return (
                _PACKAGE_SUFFIX.split(node.name.removeprefix(f"{node.package}/"))[-1] or node.name
            )
        return self.snapshot.files[node.file_indices[0]].directory + node.name


def _read_dependencies(job: PayloadJob) -> list[str]:
    with wrap_input_errors(job.file), job.region.open() as file, wrap_parser_errors("ELF file"):
        if detect_file_kind(file.read(HEAD_BYTES)) is not FileKind.ELF:
            return []
        segments = ELFFile(cast("IO[bytes]", file)).iter_segments("PT_DYNAMIC")
        return [
            vars(tag)["needed"]
            for segment in segments
            for tag in cast("DynamicSegment", segment).iter_tags("DT_NEEDED")
        ]


def format_images(entries: list[PayloadEntry]) -> str:
    count = format_count(sum(len(entry.images) for entry in entries), "image")
    return f"{count} ({format_size(sum(entry.job.payload.size for entry in entries))})"


def _get_compression_key(entry: PayloadEntry) -> object:
    return entry.file, entry.fatbin, entry.job.payload.codec
