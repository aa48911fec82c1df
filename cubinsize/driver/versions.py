"""The minimum driver that can load an image, identified by its CUDA version."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from cubinsize.images.payload import PTX
from cubinsize.model.architecture import parse_architecture
from cubinsize.model.snapshot import Image

Version = tuple[int, int]
RequirementCause = Literal["toolkit", "arch", "ptx", "zstd", "concat"]
CAUSE_DESCRIPTIONS: dict[str, str] = {
    "toolkit": "the toolkit",
    "arch": "the architecture",
    "ptx": "the PTX version",
    "zstd": "zstd compression",
    "concat": "--concat",
}

ZSTD_DRIVER = (12, 4)  # the nvcc manual, on --compress-mode
# The first nvcc with --concat; the 13.0 driver finds no image in such an entry.
CONCAT_RELEASE = (13, 4)
# The architectures that were added within a major release, with the first toolkit for each.
_RELEASE_BY_ARCH = {
    86: (11, 1), 87: (11, 4), 89: (11, 8), 90: (11, 8),
    100: (12, 8), 101: (12, 8), 120: (12, 8), 103: (12, 9), 121: (12, 9), 107: (13, 4),
}  # fmt: skip
_FIRST_WITH_MINOR_COMPATIBILITY = 11
# From the PTX manual's release history. Other versions from 7.0 on are 4.0 below their release.
_RELEASE_BY_PTX_VERSION = {
    (4, 0): (6, 0), (4, 1): (6, 5), (4, 2): (7, 0), (4, 3): (7, 5), (5, 0): (8, 0), (6, 0): (9, 0),
    (6, 1): (9, 1), (6, 2): (9, 2), (6, 3): (10, 0), (6, 4): (10, 1), (6, 5): (10, 2),
    (8, 6): (12, 7), (8, 7): (12, 8), (8, 8): (12, 9),
}  # fmt: skip


class DriverRequirement(NamedTuple):
    version: Version
    cause: RequirementCause


def parse_version(text: str) -> Version:
    major, _, minor = text.partition(".")
    return int(major), int(minor or 0)


def format_version(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def compute_required_driver(images: Iterable[Image]) -> DriverRequirement | None:
    """Return the highest requirement of `images`; None if there are none or one is unknown."""
    requirements = []
    distinct_images = {
        (image.arch, image.toolkit, image.ptx_version, image.codec, image.shares_stream): image
        for image in images
    }
    for image in distinct_images.values():
        version, get_requirement = (
            (image.ptx_version, _get_ptx_requirement)
            if image.kind == PTX
            else (image.toolkit, _get_sass_requirement)
        )
        if version is None:
            return None
        requirements.append(get_requirement(parse_version(version)))
        if release := _RELEASE_BY_ARCH.get(parse_architecture(image.arch or "").capability):
            requirements.append(DriverRequirement(release, "arch"))
        if image.codec == "zstd":
            requirements.append(DriverRequirement(ZSTD_DRIVER, "zstd"))
        if image.shares_stream:
            requirements.append(DriverRequirement(CONCAT_RELEASE, "concat"))
    return max(requirements, default=None)


def _get_sass_requirement(toolkit: Version) -> DriverRequirement:
    """SASS runs on every driver of its toolkit's major release."""
    major, minor = toolkit
    return DriverRequirement(
        (major, 0 if major >= _FIRST_WITH_MINOR_COMPATIBILITY else minor), "toolkit"
    )


def _get_ptx_requirement(isa: Version) -> DriverRequirement:
    """The driver's JIT compiler must support `isa`; minor version compatibility does not apply."""
    isa = max(isa, min(_RELEASE_BY_PTX_VERSION))
    return DriverRequirement(_RELEASE_BY_PTX_VERSION.get(isa, (isa[0] + 4, isa[1])), "ptx")
