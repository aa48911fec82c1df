"""Infer from the binaries which build settings changed."""

from collections.abc import Callable, Collection, Iterable

from cubinsize.commands.diff.compression_changes import sum_equal_image_sizes
from cubinsize.commands.diff.host_changes import HostDiff
from cubinsize.commands.diff.messages import format_setting_message
from cubinsize.commands.diff.results import (
    COMPRESSION,
    DEVICE_DEBUG,
    LINE_INFO,
    PACKAGE_COMPRESSION,
    RDC,
    TOOLKIT,
    Setting,
    SettingData,
)
from cubinsize.images.payload import CUBIN, PTX
from cubinsize.model.architecture import parse_architecture
from cubinsize.model.snapshot import Image, Snapshot

_LEVEL_TOLERANCE = 0.02  # equal images whose sizes differ by more were compressed differently


def list_changed_settings(
    old: Snapshot, new: Snapshot, switched: Collection[str], host_diff: HostDiff
) -> list[Setting]:
    """Return the changed settings. `switched` has the flags that some kernel gained or lost."""

    def describe_move(name: str) -> SettingData | None:
        data = SettingData(name, "some sources", "other sources", has_moved=True)
        return data if name in switched else None

    before, after = _list_code_images(old), _list_code_images(new)
    settings = [
        _compare_flag(DEVICE_DEBUG, Image.is_debug, before, after) or describe_move(DEVICE_DEBUG),
        _compare_flag(LINE_INFO, lambda image: image.debug == "line-info", before, after),
        _compare_flag(RDC, Image.is_rdc, before, after) or describe_move(RDC),
        _compare_toolkits(before, after),
        _compare_targets("architectures", lambda image: image.kind != PTX, old, new),
        _compare_targets("PTX", lambda image: image.kind == PTX, old, new),
        _compare_codecs(before, after) or _compare_image_compression(old, new),
        _compare_package_compression(host_diff),
    ]
    return [
        Setting(**vars(setting), message=format_setting_message(setting))
        for setting in settings
        if setting
    ]


def _list_code_images(snapshot: Snapshot) -> list[Image]:
    images = map(snapshot.images.__getitem__, snapshot.images_with_functions)
    return [image for image in images if not image.was_linked]


def _compare_flag(
    name: str, is_on: Callable[[Image], bool], old: list[Image], new: list[Image]
) -> SettingData | None:
    def describe_state(images: list[Image]) -> tuple[str, int]:
        fatbins = {(image.file, image.fatbin) for image in images}
        count = len({(image.file, image.fatbin) for image in images if is_on(image)})
        if 0 < count < len(fatbins):
            return f"on in {count:,} of {len(fatbins):,} fatbins", count
        return "on" if count else "off", count

    (before, count_before), (after, count_after) = describe_state(old), describe_state(new)
    if before == after or count_before == count_after:
        return None
    return SettingData(name, before, after)


def _compare_values(name: str, old: Iterable[str], new: Iterable[str]) -> SettingData | None:
    before, after = ", ".join(sorted(set(old))), ", ".join(sorted(set(new)))
    if before == after or not before or not after:
        return None
    return SettingData(name, before, after)


def _compare_toolkits(old: list[Image], new: list[Image]) -> SettingData | None:
    return _compare_values(
        TOOLKIT, *((image.toolkit for image in side if image.toolkit) for side in (old, new))
    )


def _compare_codecs(old: list[Image], new: list[Image]) -> SettingData | None:
    """Compare the cubins' codecs first, since PTX is compressed by default in any case."""
    for kind in (CUBIN, PTX):
        codecs = ((image.codec for image in side if image.kind == kind) for side in (old, new))
        if setting := _compare_values(COMPRESSION, *codecs):
            return setting
    return None


def _compare_image_compression(old: Snapshot, new: Snapshot) -> SettingData | None:
    """Detect a new compression level, which no header records, from the sizes of equal images."""
    sides = (
        [
            (image, code, image.stored_bytes)
            for image, code in zip(
                snapshot.images, snapshot.fingerprint_by_image.tolist(), strict=True
            )
            if image.codec != "none"
        ]
        for snapshot in (old, new)
    )
    return _compare_compressed_sizes(COMPRESSION, *sum_equal_image_sizes(*sides))


def _compare_package_compression(host_diff: HostDiff) -> SettingData | None:
    old_size, new_size = (
        sum(pair[side].package_bytes for pair in host_diff.equal_files) for side in (0, 1)
    )
    return _compare_compressed_sizes(PACKAGE_COMPRESSION, old_size, new_size)


def _compare_compressed_sizes(name: str, old_size: int, new_size: int) -> SettingData | None:
    if abs(new_size - old_size) <= _LEVEL_TOLERANCE * old_size + 64:
        return None
    direction = "stronger" if new_size < old_size else "weaker"
    return SettingData(name, "another level", direction, equal_images=(old_size, new_size))


def _compare_targets(
    name: str, is_included: Callable[[Image], bool], old: Snapshot, new: Snapshot
) -> SettingData | None:
    before, after = (
        sorted(
            {image.arch for image in side.images if image.arch and is_included(image)},
            key=parse_architecture,
        )
        for side in (old, new)
    )
    added = [arch for arch in after if arch not in before]
    dropped = [arch for arch in before if arch not in after]
    old_text, new_text = (", ".join(archs) or "none" for archs in (before, after))
    return SettingData(name, old_text, new_text, added, dropped) if added or dropped else None
