"""`host-symbols` and `duplicate-files`: redundant data in a package."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import TypedDict

import numpy as np

from cubinsize.arrays import to_ints
from cubinsize.file_names import get_base_name
from cubinsize.findings.finding import (
    MAX_CASES,
    Detector,
    FindingCase,
    FindingData,
    FindingMessages,
    NoMetrics,
)
from cubinsize.model.contents import STRIPPED_PARTS, FileContents, HostPart
from cubinsize.model.file_tree import FileNode
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.parts import sum_parts
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    format_count,
    format_names,
    format_size,
    get_text_if,
)

_MIN_STRIPPABLE_BYTES = 10_000
_MIN_DUPLICATE_BYTES = 100_000
_MIN_SHARED_FRACTION = 0.1
_LIBRARY_SUFFIX = r"\.(so(\.\d+)*|dll|a)$"


class _FileMetrics(TypedDict):
    bytes: int
    package_bytes: int


class _HostSymbolMetrics(TypedDict):
    debug_bytes: int


class _StrippedFileMetrics(_FileMetrics):
    debug_bytes: int


class _DuplicateFileMetrics(_FileMetrics):
    are_equal: bool  # False if the files only share device code


def _detect_host_symbols(
    snapshot: Snapshot,
) -> FindingData[_HostSymbolMetrics, _StrippedFileMetrics] | None:
    cases = []
    for content in snapshot.file_tree.shipped_contents:
        is_loose_object = (
            content.is_link_input and not content.package and not _is_archived(snapshot, content)
        )
        if not is_loose_object and not content.parts.keys().isdisjoint(STRIPPED_PARTS):
            file_bytes, package_bytes = sum_parts([content], STRIPPED_PARTS)
            debug = content.parts.get(HostPart.DEBUG, 0)
            metrics = _StrippedFileMetrics(
                bytes=file_bytes, package_bytes=package_bytes, debug_bytes=debug
            )
            cases.append(FindingCase(content.name, metrics))
    debug_bytes = sum(case.figures["debug_bytes"] for case in cases)
    data = _summarize_file_cases(snapshot, _HostSymbolMetrics(debug_bytes=debug_bytes), cases)
    return data if data.bytes >= _MIN_STRIPPABLE_BYTES else None


def _is_archived(snapshot: Snapshot, content: FileContents) -> bool:
    """A static archive may be shipped, whereas a loose object is only a linker input."""
    return content.file is not None and snapshot.files[content.file].archive is not None


def _format_host_symbols(
    data: FindingData[_HostSymbolMetrics, _StrippedFileMetrics],
) -> FindingMessages:
    debug = data.figures["debug_bytes"]
    kinds = {"symbols": data.bytes - debug, "debug data": debug}
    summary = " and ".join(kind for kind, amount in kinds.items() if amount)
    files = get_text_if(len(data.cases) > 1, f" in {len(data.cases):,} files")
    order = get_text_if(any(".whl/" in case.subject for case in data.cases), " before auditwheel")
    return FindingMessages(
        message=Sentence(
            t"{CodeSpan('strip')} removes {format_size(data.bytes)} of host {summary}{files}"
        ),
        evidence=[
            Sentence(t"{Name(get_base_name(case.subject))}: {_format_file_sizes(case.figures)}")
            for case in data.cases[:MAX_CASES]
        ],
        fix=Sentence(
            t"run {CodeSpan('strip --strip-unneeded')} on libraries and executables{order}, and "
            t"{CodeSpan('strip --strip-debug')} on static archives."
        ),
        price=Sentence("host backtraces and profiles lose the names of internal functions."),
        arguments=("whatif", "--strip-host"),
    )


def find_duplicate_files(snapshot: Snapshot) -> list[list[FileNode]]:
    """Return the groups of equal files that have device code or waste a significant size."""
    return [
        [first, *copies]
        for first, *copies in _group_equal_files(snapshot)
        if copies and (first.file_indices or first.bytes * len(copies) >= _MIN_DUPLICATE_BYTES)
    ]


def find_duplicate_libraries(snapshot: Snapshot) -> list[FileNode]:
    """Return the redundant copies of libraries. A data file is always opened by its own name."""
    return [
        file
        for _, *copies in find_duplicate_files(snapshot)
        for file in copies
        if file.file_indices or re.search(_LIBRARY_SUFFIX, file.name)
    ]


def _group_equal_files(snapshot: Snapshot) -> list[list[FileNode]]:
    groups: defaultdict[Hashable, list[FileNode]] = defaultdict(list)
    for file in snapshot.file_tree.shipped_files:
        # A build directory holds both objects and the library that was linked from them.
        if file.package or not file.is_link_input:
            content = file.name if file.checksum is None else file.checksum
            groups[file.package, file.bytes, content].append(file)
    return list(groups.values())


def _detect_duplicate_files(
    snapshot: Snapshot,
) -> FindingData[NoMetrics, _DuplicateFileMetrics] | None:
    cases = [
        FindingCase(
            first.name,
            _DuplicateFileMetrics(
                bytes=first.bytes * len(copies),
                package_bytes=sum(file.package_bytes for file in copies),
                are_equal=True,
            ),
            files=[file.name for file in copies],
        )
        for first, *copies in find_duplicate_files(snapshot)
    ]
    binaries = [first for first, *_ in _group_equal_files(snapshot) if first.file_indices]
    cases += _find_shared_device_code(snapshot, binaries)
    return _summarize_file_cases(snapshot, NoMetrics(), cases) if cases else None


def _find_shared_device_code(
    snapshot: Snapshot, files: list[FileNode]
) -> Iterator[FindingCase[_DuplicateFileMetrics]]:
    """Yield a case for each file that shares images with a larger file of the same package."""
    if len(files) < 2:
        return
    # PTX has no fingerprint, and other constants or options can leave its function names and length
    # unchanged. It is therefore equal only if the SASS of its fatbin is equal too.
    code_by_fatbin: defaultdict[tuple[int, int], int] = defaultdict(int)
    for image, code in zip(snapshot.images, snapshot.fingerprint_by_image.tolist(), strict=True):
        code_by_fatbin[image.file, image.fatbin] += code
    identity = snapshot.fingerprint_by_image.copy()
    name_hashes = to_ints([*map(hash, snapshot.names), 0]).view(np.uint64)
    np.add.at(identity, snapshot.rows.image, name_hashes[snapshot.rows.symbol])
    images = defaultdict(list)
    for index in sorted(snapshot.images_with_functions):
        image = snapshot.images[index]
        sass = int(snapshot.fingerprint_by_image[index]) or code_by_fatbin[image.file, image.fatbin]
        key = (image.arch, image.bytes, int(identity[index]), sass) if sass else index
        images[image.file].append((key, image))

    owners: dict[Hashable, str] = {}
    for file in sorted(files, key=lambda file: -file.bytes):
        file_images = [pair for index in file.file_indices for pair in images[index]]
        image_owners = [
            (owners.setdefault((file.package, key), file.name), image) for key, image in file_images
        ]
        duplicates = [image for owner, image in image_owners if owner != file.name]
        stored = sum(image.stored_bytes for image in duplicates)
        total = sum(image.stored_bytes for _, image in file_images)
        if duplicates and stored >= min(_MIN_DUPLICATE_BYTES, total * _MIN_SHARED_FRACTION):
            package_bytes = sum(image.package_bytes for image in duplicates)
            other_files = dict.fromkeys(owner for owner, _ in image_owners if owner != file.name)
            metrics = _DuplicateFileMetrics(
                bytes=stored, package_bytes=package_bytes, are_equal=False
            )
            yield FindingCase(file.name, metrics, files=list(other_files))


def _format_duplicate_files(data: FindingData[NoMetrics, _DuplicateFileMetrics]) -> FindingMessages:
    def format_case(case: FindingCase[_DuplicateFileMetrics]) -> Sentence:
        other_files = format_names(map(get_base_name, case.files))
        relation = (
            " is also there as " if case.figures["are_equal"] else " shares device code with "
        )
        return Sentence(
            t"{Name(get_base_name(case.subject))}{relation}{other_files}: "
            t"{_format_file_sizes(case.figures)}"
        )

    copy_count = sum(len(case.files) for case in data.cases if case.figures["are_equal"])
    sharing_count = sum(not case.figures["are_equal"] for case in data.cases)
    kinds = {
        f"{format_count(copy_count, 'file')} equal to another": copy_count,
        f"{format_count(sharing_count, 'file')} with another's device code": sharing_count,
    }
    summary = ", and ".join(kind for kind, count in kinds.items() if count)
    return FindingMessages(
        message=Sentence(t"{summary}: {format_size(data.bytes)}"),
        evidence=[*map(format_case, data.cases[:MAX_CASES])],
        fix=Sentence(
            "ship each library once, under its SONAME, and keep shared device code in one library."
        ),
        price=Sentence("code that links or opens a removed file by name breaks."),
        arguments=("whatif", "--drop-duplicate-files") if copy_count else (),
    )


def _summarize_file_cases[Metrics, CaseMetrics: _FileMetrics](
    snapshot: Snapshot, metrics: Metrics, cases: list[FindingCase[CaseMetrics]]
) -> FindingData[Metrics, CaseMetrics]:
    cases = sorted(cases, key=lambda case: (-case.figures["package_bytes"], -case.figures["bytes"]))
    total = sum(case.figures["bytes"] for case in cases)
    package_bytes = (
        sum(case.figures["package_bytes"] for case in cases) if snapshot.packages else None
    )
    return FindingData(total, total, figures=metrics, cases=cases, package_bytes=package_bytes)


def _format_file_sizes(metrics: _FileMetrics) -> str:
    package_bytes = metrics["package_bytes"]
    return format_size(metrics["bytes"]) + get_text_if(
        package_bytes, f" (~{format_size(package_bytes)} in the package)"
    )


def _get_duplicate_library_saving(snapshot: Snapshot, _: object) -> int | None:
    copies = find_duplicate_libraries(snapshot)
    return (
        sum(file.package_bytes if snapshot.is_packaged else file.bytes for file in copies) or None
    )


def _has_contents(snapshot: Snapshot) -> bool:
    return snapshot.contents is not None


_CONTENTS_REQUIREMENT = "the files' parts, which a snapshot of format 1 lacks"
HOST_SYMBOLS = Detector(
    "host-symbols",
    _detect_host_symbols,
    _format_host_symbols,
    is_recorded=_has_contents,
    requires=_CONTENTS_REQUIREMENT,
)
DUPLICATE_FILES = Detector(
    "duplicate-files",
    _detect_duplicate_files,
    _format_duplicate_files,
    get_saving=_get_duplicate_library_saving,
    is_recorded=_has_contents,
    requires=_CONTENTS_REQUIREMENT,
)
