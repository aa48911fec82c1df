"""`static-cudart`: the CUDA runtime, which nvcc and CMake link statically by default."""

from typing import NamedTuple, TypedDict

from cubinsize.driver.versions import parse_version
from cubinsize.file_names import get_base_name
from cubinsize.findings.finding import (
    MAX_CASES,
    Detector,
    FindingCase,
    FindingData,
    FindingMessages,
    NoMetrics,
)
from cubinsize.model.contents import HostPart
from cubinsize.model.snapshot import Snapshot
from cubinsize.text import CodeSpan, Name, Sentence, format_count, format_size

# The loaded bytes and the symbol bytes that `--cudart=shared` removed from an x86-64 library.
_SIZES_BY_RELEASE = {
    (12, 9): (710_000, 286_800),
    (13, 0): (673_100, 289_400),
    (13, 5): (771_500, 317_500),
}
_LOADED_DEFLATE_RATIO, _SYMBOL_DEFLATE_RATIO = 0.287, 0.373
_MEASURED_RELEASE_ERROR, _OTHER_RELEASE_ERROR = 0.02, 0.25


class RuntimeSize(NamedTuple):
    """The estimated size of the static runtime in one file."""

    loaded_bytes: int
    symbol_bytes: int  # 0 in a stripped file
    is_deflated: bool
    relative_error: float

    @property
    def file_bytes(self) -> int:
        return self.loaded_bytes + self.symbol_bytes

    @property
    def package_bytes(self) -> int:
        deflated = (
            self.loaded_bytes * _LOADED_DEFLATE_RATIO + self.symbol_bytes * _SYMBOL_DEFLATE_RATIO
        )
        return round(deflated) if self.is_deflated else self.file_bytes


class _RuntimeMetrics(TypedDict):
    bytes: int


def estimate_runtime_sizes(snapshot: Snapshot) -> dict[int, RuntimeSize]:
    """Return the size of the static runtime by file index. It depends on the file's toolkit."""
    toolkits = {image.file: image.toolkit for image in snapshot.images if image.toolkit}
    sizes = {}
    for content in snapshot.contents or ():
        if content.has_static_runtime and content.file is not None:
            major, minor = release = parse_version(toolkits.get(content.file, "0"))
            nearest = min(
                _SIZES_BY_RELEASE, key=lambda known: abs(10 * (known[0] - major) + known[1] - minor)
            )
            loaded_bytes, symbol_bytes = _SIZES_BY_RELEASE[nearest]
            parts = content.parts
            host_bytes = parts.get(HostPart.CODE, 0) + parts.get(HostPart.DATA, 0)
            file_symbol_bytes = parts.get(HostPart.SYMBOLS, 0)
            sizes[content.file] = RuntimeSize(
                min(loaded_bytes, host_bytes),
                min(symbol_bytes, file_symbol_bytes) if file_symbol_bytes > symbol_bytes / 2 else 0,
                sum(content.package_parts.values()) < sum(parts.values()),
                _MEASURED_RELEASE_ERROR if nearest == release else _OTHER_RELEASE_ERROR,
            )
    return sizes


def _detect_static_runtime(snapshot: Snapshot) -> FindingData[NoMetrics, _RuntimeMetrics] | None:
    if not (sizes := estimate_runtime_sizes(snapshot)):
        return None
    cases = [
        FindingCase(snapshot.files[file].name, _RuntimeMetrics(bytes=size.file_bytes))
        for file, size in sorted(sizes.items(), key=lambda item: -item[1].file_bytes)
    ]
    total = sum(size.file_bytes for size in sizes.values())
    package_bytes = sum(size.package_bytes for size in sizes.values())
    return FindingData(
        total,
        total,
        figures={},
        cases=cases,
        package_bytes=package_bytes if snapshot.is_packaged else None,
    )


def _format_static_runtime(data: FindingData[NoMetrics, _RuntimeMetrics]) -> FindingMessages:
    return FindingMessages(
        message=Sentence(
            t"the CUDA runtime is statically linked into {format_count(len(data.cases), 'file')}: "
            t"~{format_size(data.bytes)}"
        ),
        evidence=[
            Sentence(t"{Name(get_base_name(case.subject))}: ~{format_size(case.figures['bytes'])}")
            for case in data.cases[:MAX_CASES]
        ],
        fix=Sentence(t"link with {CodeSpan('--cudart=shared')}."),
        price=Sentence("libcudart.so of the same major release must be installed at run time."),
        arguments=("whatif", "--shared-cudart"),
    )


def _is_runtime_recorded(snapshot: Snapshot) -> bool:
    return any(content.has_static_runtime is not None for content in snapshot.contents or ())


STATIC_CUDART = Detector(
    "static-cudart",
    _detect_static_runtime,
    _format_static_runtime,
    is_recorded=_is_runtime_recorded,
    requires="a snapshot that is newer than release 0.2.0",
)
