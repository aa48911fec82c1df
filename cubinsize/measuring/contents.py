"""Attribution of each byte of each file to a part, with its compressed size in the package."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from copy import replace
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Ints, factorize_columns, find_true_indices, sum_by_group, to_ints
from cubinsize.host.layout import HostLayout
from cubinsize.images.payload import Fatbin
from cubinsize.inputs.offset_map import CompressedOffsetMap
from cubinsize.inputs.walk import BinaryFile, FileEntry, compute_checksum
from cubinsize.model.contents import FileContents, HostPart, SizeByPart
from cubinsize.model.snapshot import CONTAINERS, Image, Snapshot

_PARTS = list(HostPart)
_DATA, _DEVICE = _PARTS.index(HostPart.DATA), len(_PARTS)
_MAX_LOADED_BYTES = 1 << 36  # a header can claim any size for .bss


class ParsedBinary(NamedTuple):
    """A binary whose headers were parsed, whether or not it has device code."""

    binary: BinaryFile
    host: HostLayout
    fatbins: list[Fatbin]


def add_contents(
    snapshot: Snapshot, entries: Sequence[FileEntry], binaries: Mapping[str, ParsedBinary]
) -> Snapshot:
    """Return `snapshot` with its contents and compressed sizes. `binaries` is keyed by name."""
    inexact_packages = {
        entry.package.name
        for entry in entries
        if entry.package
        and not entry.archive
        and (entry.depth > 1 or entry.compressed_size is None)
    }
    return replace(
        snapshot,
        packages=[
            replace(package, has_exact_members=package.name not in inexact_packages)
            for package in snapshot.packages
        ],
        images=_set_image_package_sizes(snapshot, binaries),
        contents=_create_contents(snapshot, entries, binaries),
    )


def _set_image_package_sizes(
    snapshot: Snapshot, binaries: Mapping[str, ParsedBinary]
) -> list[Image]:
    """Return the images with `package_bytes`. Entry headers count toward the containers image."""
    images, indices_by_file = list(snapshot.images), defaultdict(list)
    for index, image in enumerate(images if snapshot.packages else ()):
        indices_by_file[image.file].append(index)
    for file, indices in indices_by_file.items():
        binary, _, fatbins = binaries[snapshot.files[file].name]
        if offset_map := binary.entry.offset_map:
            file_images = [images[index] for index in indices]
            package_sizes = _compute_compressed_sizes(
                offset_map,
                _compute_image_offsets(file_images),
                to_ints([image.stored_bytes for image in file_images]),
            )
            is_containers = np.array([image.kind == CONTAINERS for image in file_images])
            package_sizes[is_containers] = (
                _compute_compressed_sizes(offset_map, *_get_fatbin_extents(fatbins)).sum()
                - package_sizes.sum()
            )
            for index, package_size in zip(indices, package_sizes.tolist(), strict=True):
                images[index] = replace(images[index], package_bytes=package_size)
    return images


def _create_contents(
    snapshot: Snapshot, entries: Sequence[FileEntry], binaries: Mapping[str, ParsedBinary]
) -> list[FileContents]:
    """Return a record per file. A package without device code is omitted, as in `package_bytes`."""
    file_indices = {file.name: index for index, file in enumerate(snapshot.files)}
    packages = {package.name for package in snapshot.packages}
    name_bytes = _count_kernel_name_bytes(snapshot, binaries)
    size_counts = Counter(file.bytes for file in snapshot.files)

    contents: dict[str, FileContents] = {}
    for entry in entries:
        size, is_archive = entry.size, entry.is_archive
        name, package = entry.name, entry.package.name if entry.package else None
        parsed, file = binaries.get(name), file_indices.get(name)
        is_included = package in packages if package else parsed or is_archive or entry.archive
        # A nested archive is represented by its members.
        if not is_included or (is_archive and entry.archive):
            continue
        package_size = entry.offset_map.compressed_size if entry.offset_map else 0
        loaded_bytes, is_link_input, checksum = 0, is_archive, entry.checksum
        if parsed:
            parts, package_sizes = _compute_binary_parts(
                parsed, 0 if file is None else name_bytes[file]
            )
            loaded_bytes = min(parsed.host.loaded_bytes, _MAX_LOADED_BYTES)
            is_link_input = parsed.host.is_object
            if not package and not is_link_input and size_counts[size] > 1:
                checksum = compute_checksum(parsed.binary.region)
        else:  # an archive's members are subtracted below, which leaves its index
            part = HostPart.LINKER_SYMBOLS if is_archive else HostPart.OTHER
            parts, package_sizes = {part: size}, {part: package_size}
        parts, package_sizes = _drop_empty_parts(parts), _drop_empty_parts(package_sizes)
        content = FileContents(
            name, parts, file, package, package_sizes, loaded_bytes, is_link_input, checksum
        )
        if parsed and file is not None:
            content = replace(content, has_static_runtime=parsed.host.has_static_runtime)
        if archive := entry.archive:
            contents[archive.name] = _apply_archive_member(
                contents[archive.name], content, size, package_size
            )
        if file is not None or not archive:
            contents[name] = content
    return list(contents.values())


def _apply_archive_member(
    archive: FileContents, member: FileContents, size: int, package_size: int
) -> FileContents:
    """Subtract `member` from `archive`, and add its parts back if it has no device code."""
    parts, package_sizes = Counter(archive.parts), Counter(archive.package_parts)
    parts[HostPart.LINKER_SYMBOLS] -= size
    package_sizes[HostPart.LINKER_SYMBOLS] -= package_size
    loaded_bytes = archive.loaded_bytes
    if member.file is None:
        parts.update(member.parts)
        package_sizes.update(member.package_parts)
        loaded_bytes += member.loaded_bytes
    return replace(
        archive,
        parts=_drop_empty_parts(parts),
        package_parts=_drop_empty_parts(package_sizes),
        loaded_bytes=loaded_bytes,
    )


def _compute_binary_parts(parsed: ParsedBinary, name_bytes: int) -> tuple[SizeByPart, SizeByPart]:
    """Return the size of each host part on disk, and in the package."""
    binary, host, fatbins = parsed
    size = binary.region.size
    spans = [span for span in host.spans if span.offset + span.size <= size]
    spans.sort(key=lambda span: span.offset)
    starts, sizes = to_ints([span.offset for span in spans]), to_ints([span.size for span in spans])
    labels = to_ints([*(_PARTS.index(span.part) for span in spans), _DATA])
    fatbin_starts, fatbin_sizes = _get_fatbin_extents(fatbins)

    # Split the file at every edge, so that each segment is in one part even if sections overlap.
    edges = [
        to_ints([0, size]),
        starts,
        starts + sizes,
        fatbin_starts,
        fatbin_starts + fatbin_sizes,
    ]
    boundaries = np.sort(np.concatenate(edges))
    part = labels[_find_covering_spans(starts, sizes, boundaries[:-1])]
    part[_find_covering_spans(fatbin_starts, fatbin_sizes, boundaries[:-1]) >= 0] = _DEVICE

    offset_map = binary.entry.offset_map
    parts, package_sizes = (
        dict(zip(_PARTS, sum_by_group(part, np.diff(offsets), _DEVICE + 1).tolist(), strict=False))
        for offsets in (
            boundaries,
            offset_map.map_offsets(boundaries) if offset_map else np.zeros_like(boundaries),
        )
    )
    for parent_part, kernel_part, amount in (
        (HostPart.DATA, HostPart.KERNEL_NAMES, name_bytes),
        (HostPart.SYMBOLS, HostPart.KERNEL_SYMBOLS, host.stub_symbol_bytes),
    ):
        parts[kernel_part] = min(amount, parts[parent_part])
        package_sizes[kernel_part] = (
            package_sizes[parent_part] * parts[kernel_part] // max(parts[parent_part], 1)
        )
        parts[parent_part] -= parts[kernel_part]
        package_sizes[parent_part] -= package_sizes[kernel_part]
    return parts, package_sizes


def _count_kernel_name_bytes(snapshot: Snapshot, binaries: Mapping[str, ParsedBinary]) -> list[int]:
    """Return, per file, the size of the symbol strings with which it registers kernels."""
    hosts = [
        binaries[file.name].host if file.name in binaries else HostLayout()
        for file in snapshot.files
    ]
    is_registered = np.array(
        [
            hosts[image.file].registers_kernels
            and any(
                0 <= image.offset - offset < size
                for _, offset, size, *_ in hosts[image.file].sections
            )
            for image in snapshot.images
        ]
    )
    rows = snapshot.rows
    kernel_rows = find_true_indices(rows.is_kernel & is_registered[rows.image])
    unique_rows = kernel_rows[
        factorize_columns(snapshot.file_by_row[kernel_rows], rows.symbol[kernel_rows])[1]
    ]
    lengths = to_ints([len(symbol) + 1 for symbol in snapshot.symbols])[rows.symbol[unique_rows]]
    amounts: list[int] = sum_by_group(
        snapshot.file_by_row[unique_rows], lengths, len(hosts)
    ).tolist()
    return amounts


def _get_fatbin_extents(fatbins: list[Fatbin]) -> tuple[Ints, Ints]:
    ordered = sorted(fatbins, key=lambda fatbin: fatbin.offset)
    offsets = to_ints([fatbin.offset for fatbin in ordered])
    return offsets, to_ints([fatbin.size for fatbin in ordered])


def _find_covering_spans(starts: Ints, sizes: Ints, offsets: Ints) -> Ints:
    """Return, per offset, the index of the last span that covers it, or -1."""
    span_indices = starts.searchsorted(offsets, side="right") - 1
    return np.where(offsets < np.append(starts + sizes, 0)[span_indices], span_indices, -1)


def _compute_image_offsets(images: list[Image]) -> Ints:
    """Return each image's file offset. The images of one compressed stream are consecutive."""
    ends: dict[int, int] = {}
    starts = []
    for image in images:
        starts.append(ends.get(image.offset, image.offset))
        ends[image.offset] = starts[-1] + image.stored_bytes
    return to_ints(starts)


def _compute_compressed_sizes(offset_map: CompressedOffsetMap, starts: Ints, sizes: Ints) -> Ints:
    return offset_map.map_offsets(starts + sizes) - offset_map.map_offsets(starts)


def _drop_empty_parts(parts: Mapping[HostPart, int]) -> SizeByPart:
    return {part: amount for part, amount in parts.items() if amount}
