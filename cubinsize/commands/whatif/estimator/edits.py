"""Translation of a change's edits into one edit per payload."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import sum_by_group
from cubinsize.commands.whatif.compression_settings import NO_COMPRESSION, CompressionModel
from cubinsize.commands.whatif.estimator.image_stripping import ImageEdit
from cubinsize.commands.whatif.payloads import PayloadEntry, PayloadIndex
from cubinsize.commands.whatif.scope import ChangeScope
from cubinsize.images.payload import Payload

_MIN_HEADER_BYTES = 64
_CONCAT_HEADER_BYTES = 72  # precedes the headers of the members
_DEBUG_OPTIONS = ("--generate-line-info", "-g", "--dont-merge-basicblocks", "--return-at-end")


class PayloadEdit(NamedTuple):
    entry: PayloadEntry
    retained_images: tuple[ImageEdit, ...] = ()  # empty if the whole payload is removed
    compression: CompressionModel = CompressionModel(NO_COMPRESSION)
    remaining_bytes: int = 0  # approximate uncompressed size after the edit
    # the fraction that is removed; 1 if it is recompressed differently
    changed_fraction: float = 1.0
    appended: tuple[PayloadEdit, ...] = ()  # the payloads that --concat adds to this stream
    is_appended: bool = False  # so it is measured with an earlier payload

    @property
    def payload(self) -> Payload:
        return self.entry.job.payload

    @property
    def header_bytes(self) -> int:
        """The new header size. A debug build's header also has the source name and ptxas
        options.
        """
        removed_bytes = _MIN_HEADER_BYTES * (len(self.payload.images) - len(self.retained_images))
        for part in (
            image_edit.part for image_edit in self.retained_images if image_edit.strip_debug
        ):
            options = " ".join(
                option for option in part.options.split() if option not in _DEBUG_OPTIONS
            )
            removed_bytes += _align_to_8(len(part.options) + 1) - _align_to_8(len(options) + 1)
            removed_bytes += _align_to_8(len(part.identifier) + 1) if part.identifier else 0
        header_bytes = max(get_header_size(self.payload) - removed_bytes, 0)
        if self.appended:
            header_bytes += _CONCAT_HEADER_BYTES + sum(edit.header_bytes for edit in self.appended)
        return header_bytes

    def compute_delta(self, new_size: int) -> int:
        """Return the file size delta if the payload's new size is `new_size` bytes."""
        entry_size = new_size if self.entry.is_bare else self.header_bytes + _align_to_8(new_size)
        return entry_size - self.payload.size - self.payload.overhead

    @property
    def known_delta(self) -> int | None:
        """The file size delta, or None if it requires stripping or compressing the payload."""
        if self.is_appended:
            return None
        if not self.retained_images:
            return -self.payload.size - self.payload.overhead
        if self.compression.settings.codec == "none" and not any(
            image_edit.changes_image for image_edit in self.retained_images
        ):
            return self.compute_delta(
                sum(image_edit.part.size for image_edit in self.retained_images)
            )
        return None


def get_header_size(payload: Payload) -> int:
    return max(payload.overhead - -payload.size % 8, 0)


def _align_to_8(size: int) -> int:
    return size + -size % 8


def plan_payload_edits(scope: ChangeScope) -> list[PayloadEdit | None]:
    """Return an edit for each of `scope.entries`, or None where the payload is unchanged."""
    payloads, removed_images = scope.payloads, scope.dropped_images | scope.edits.emptied_images
    symbols, removed_bytes = _collect_removals(scope)

    streams = scope.edits.concatenated_payloads
    appended_payloads = {index for indices in streams.values() for index in indices}

    def plan_edit(entry: PayloadEntry) -> PayloadEdit | None:
        parts = entry.job.payload.images
        retained = {
            index: ImageEdit(
                part,
                frozenset(symbols.get(index, ())),
                index in scope.edits.stripped_images,
            )
            for index, part in zip(entry.images, parts, strict=True)
            if index not in removed_images
        }
        if not retained:
            return PayloadEdit(entry)
        if entry.is_opaque:
            return None
        image_edits = tuple(retained.values())
        remaining_bytes = sum(
            max(image_edit.part.size - removed_bytes[index], 0)
            for index, image_edit in retained.items()
        )
        compression = scope.edits.new_compression.get(entry.images[0])
        if entry.images[0] in appended_payloads:
            return PayloadEdit(
                entry, image_edits, remaining_bytes=remaining_bytes, is_appended=True
            )
        if compression and (
            entry.images[0] in streams or not _has_compression(payloads, entry, compression)
        ):
            return PayloadEdit(entry, image_edits, compression, remaining_bytes)
        if len(image_edits) == len(parts) and not any(
            image_edit.changes_image for image_edit in image_edits
        ):
            return None
        changed_fraction = min(
            max(1 - remaining_bytes / entry.job.payload.uncompressed_size, 1e-6), 1 - 1e-6
        )
        return PayloadEdit(
            entry, image_edits, payloads.get_compression(entry), remaining_bytes, changed_fraction
        )

    edits = {entry.images[0]: plan_edit(entry) for entry in scope.entries}
    for first, others in streams.items():
        if edit := edits.get(first):
            appended = tuple(filter(None, map(edits.get, others)))
            total_bytes = sum(member.remaining_bytes for member in (edit, *appended))
            edits[first] = edit._replace(appended=appended, remaining_bytes=total_bytes)
    return list(edits.values())


def _has_compression(
    payloads: PayloadIndex, entry: PayloadEntry, compression: CompressionModel
) -> bool:
    codec = entry.job.payload.codec
    if codec != compression.settings.codec:
        return False
    if codec != "zstd":
        return True  # LZ4 means `speed` in every toolkit, regardless of its level
    current = payloads.get_compression(entry)
    return current.settings == compression.settings and current.has_matching_level


def _collect_removals(scope: ChangeScope) -> tuple[dict[int, set[str]], list[int]]:
    """Return the removed symbols and the approximate removed uncompressed bytes, per image."""
    snapshot, rows = scope.snapshot, scope.snapshot.rows
    is_dropped = scope.edits.removed_rows
    symbols: defaultdict[int, set[str]] = defaultdict(set)
    for image, symbol in np.column_stack([rows.image, rows.symbol])[is_dropped].tolist():
        symbols[image].add(snapshot.symbols[symbol])
    removed_bytes = np.where(is_dropped, snapshot.bytes, 0) + scope.edits.trimmed_bytes
    return symbols, sum_by_group(rows.image, removed_bytes, len(snapshot.images)).tolist()
