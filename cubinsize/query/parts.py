"""The breakdown of all file and package bytes into parts. docs/numbers.md describes each."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cubinsize.model.contents import STRIPPED_PARTS, FileContents, HostPart
from cubinsize.model.snapshot import Snapshot

DEVICE_CODE, OTHER_BINARIES, OTHER_FILES = "device-code", "other-binaries", "other-files"
PYTHON, SOURCES, HEADERS = "python", "sources", "package-headers"

_FILE_NAME_PATTERNS = {
    PYTHON: re.compile(r"\.py[cix]?$"),
    SOURCES: re.compile(r"\.(c|cc|cpp|cxx|cu|h|hh|hpp|hxx|cuh|inl|inc|ipp|cmake)$"),
}
_ORDER = [DEVICE_CODE, *(part.value for part in HostPart if part is not HostPart.OTHER)]
_ORDER += [OTHER_BINARIES, PYTHON, SOURCES, OTHER_FILES, HEADERS]


@dataclass(frozen=True)
class Part:
    part: str
    file_bytes: int  # in the files with device code; sums to the total `file_bytes`
    other_file_bytes: int  # in a package's other files, as installed
    package_bytes: int | None  # sums to the total `package_bytes`
    package_bytes_is_estimate: bool


def compute_parts(snapshot: Snapshot) -> list[Part] | None:
    """Return the non-empty parts, or None if `snapshot` does not record its contents."""
    if snapshot.contents is None:
        return None
    file_sizes, other_file_sizes, package_sizes = Counter[str](), Counter[str](), Counter[str]()
    file_sizes[DEVICE_CODE] = int(snapshot.stored_bytes.sum())
    package_sizes[DEVICE_CODE] = sum(image.package_bytes for image in snapshot.images)
    apportioned_parts = {DEVICE_CODE}  # those that cover only some of a package member
    for content in snapshot.file_tree.shipped_contents:
        sizes = other_file_sizes if content.file is None else file_sizes
        labels = {
            part: get_part_label(content, part) for part in {*content.parts, *content.package_parts}
        }
        for part, label in labels.items():
            sizes[label] += content.parts.get(part, 0)
            package_sizes[label] += content.package_parts.get(part, 0)
        if content.file is not None or len({*labels.values()}) > 1:
            apportioned_parts.update(labels.values())
    package_sizes[HEADERS] = (snapshot.package_bytes or 0) - package_sizes.total()
    return [
        Part(
            name,
            file_sizes[name],
            other_file_sizes[name],
            package_sizes[name] if snapshot.packages else None,
            bool(snapshot.packages)
            and (name in apportioned_parts or not snapshot.file_tree.has_exact_members),
        )
        for name in _ORDER
        if file_sizes[name] or other_file_sizes[name] or package_sizes[name]
    ]


def sum_parts(contents: Iterable[FileContents], parts: Sequence[HostPart]) -> tuple[int, int]:
    """Return the total size of `parts` in `contents`, as (on disk, compressed) bytes."""
    pairs = [(content, part) for content in contents for part in parts]
    return (
        sum(content.parts.get(part, 0) for content, part in pairs),
        sum(content.package_parts.get(part, 0) for content, part in pairs),
    )


def get_part_label(content: FileContents, part: HostPart) -> str:
    if part is HostPart.OTHER:
        kinds = (
            kind for kind, pattern in _FILE_NAME_PATTERNS.items() if pattern.search(content.name)
        )
        return next(kinds, OTHER_FILES)
    return part.value if content.file is not None or part in STRIPPED_PARTS else OTHER_BINARIES
