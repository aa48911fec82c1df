"""The effect of a compression change, which is factored out before other causes are attributed."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Ints, sum_by_group, to_ints
from cubinsize.model.snapshot import Image
from cubinsize.pairing.alignment import AlignedSnapshot, SnapshotAlignment


class _CompressedImage(NamedTuple):
    image: Image
    file: int  # the aligned file index
    fingerprint: int
    compressed_size: int

    @property
    def group_keys(self) -> list[Hashable]:
        """Its group keys, from the most to the least similar in compression ratio."""
        image = self.image
        is_precompiled = image.codec == "none" and not image.overhead  # no flag compresses it
        kind = self.file, image.kind, is_precompiled
        return [(kind, image.arch), kind, (image.codec, is_precompiled)]


def normalize_compression(
    sides: SnapshotAlignment, row_sizes: tuple[Ints, Ints]
) -> tuple[Ints, Ints]:
    """Scale the old and new `row_sizes` as if both builds used the stronger compression.

    The compression change is thus charged for all the code of the less compressed build, changed or
    not, and no cause is measured in bytes that neither build has.
    """
    old, new = (
        _list_compressed_images(sides.old, row_sizes[0]),
        _list_compressed_images(sides.new, row_sizes[1]),
    )
    members: defaultdict[Hashable, tuple[list[_CompressedImage], list[_CompressedImage]]]
    members = defaultdict(lambda: ([], []))
    for side, images in enumerate((old, new)):
        for entry in images:
            if entry.image.bytes and not entry.image.is_retained_link_input:
                for group in entry.group_keys:
                    members[group][side].append(entry)
    fatbin_ratios = {group: _compute_fatbin_ratio(*pair) for group, pair in members.items()}
    package_ratios = {group: _compute_package_ratio(*pair) for group, pair in members.items()}

    def get_size_ratio(entry: _CompressedImage) -> float:
        """Return the new compressed size of the same bytes divided by the old."""
        candidates = (
            filter(None, map(ratios.get, entry.group_keys))
            for ratios in (fatbin_ratios, package_ratios)
        )
        return (
            1.0
            if entry.image.is_retained_link_input
            else math.prod(next(matches, 1.0) for matches in candidates)
        )

    old_scale = np.minimum([*map(get_size_ratio, old)], 1)[sides.old.snapshot.rows.image]
    new_scale = 1 / np.maximum([*map(get_size_ratio, new)], 1)[sides.new.snapshot.rows.image]
    return to_ints(np.rint(row_sizes[0] * old_scale)), to_ints(np.rint(row_sizes[1] * new_scale))


def sum_equal_image_sizes(*sides: Iterable[tuple[Image, int, int]]) -> tuple[int, int]:
    """Return the old and new total size of the images that both `sides` have.

    Each side has (image, code fingerprint, on-disk size) tuples. No header records the compression
    level, so a change of level shows only as a difference between these totals.
    """
    old, new = (
        {(image.arch, image.bytes, code): size for image, code, size in side} for side in sides
    )
    common_keys = old.keys() & new.keys()
    return sum(old[key] for key in common_keys), sum(new[key] for key in common_keys)


def _list_compressed_images(side: AlignedSnapshot, row_sizes: Ints) -> list[_CompressedImage]:
    snapshot, count = side.snapshot, len(side.snapshot.images)
    files = side.file[snapshot.rows.image.searchsorted(np.arange(count))]
    columns = (
        files,
        snapshot.fingerprint_by_image,
        sum_by_group(snapshot.rows.image, row_sizes, count),
    )
    return [
        *map(
            _CompressedImage, snapshot.images, *(column.tolist() for column in columns), strict=True
        )
    ]


def _compute_fatbin_ratio(old: list[_CompressedImage], new: list[_CompressedImage]) -> float | None:
    if not old or not new:
        return None
    if _find_main_codec(old) != _find_main_codec(new):
        old_size, new_size = (
            _sum_stored_bytes(side) / sum(entry.image.bytes for entry in side)
            for side in (old, new)
        )
    else:  # two levels can differ by less than two sources do, so compare only equal images
        old_size, new_size = sum_equal_image_sizes(
            *(
                [(entry.image, entry.fingerprint, _sum_stored_bytes([entry])) for entry in side]
                for side in (old, new)
            )
        )
    return new_size / old_size if old_size and new_size else None


def _compute_package_ratio(
    old: list[_CompressedImage], new: list[_CompressedImage]
) -> float | None:
    """Compare the package's own compression, over all images: small ones are imprecise there."""
    old_size, new_size = (
        sum(entry.compressed_size for entry in side) / max(_sum_stored_bytes(side), 1)
        for side in (old, new)
    )
    return new_size / old_size if old_size and new_size else None


def _sum_stored_bytes(images: list[_CompressedImage]) -> int:
    return sum(entry.image.stored_bytes + entry.image.overhead for entry in images)


def _find_main_codec(images: list[_CompressedImage]) -> str:
    bytes_by_codec = Counter[str]()
    for entry in images:
        bytes_by_codec[entry.image.codec] += entry.image.bytes
    return bytes_by_codec.most_common(1)[0][0]
