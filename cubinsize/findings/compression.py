"""`uncompressed` and `size-limit`."""

from typing import TypedDict

from cubinsize.file_names import shorten_file_name
from cubinsize.findings.finding import (
    MAX_CASES,
    Detector,
    FindingCase,
    FindingData,
    FindingMessages,
    NoMetrics,
)
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.platform_limits import (
    LINK_LIMIT,
    PYPI_LIMIT,
    PYPI_MAX_LIMIT,
    compute_link_sizes,
    get_wheels,
)
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    format_count,
    format_percentage,
    format_size,
    get_text_if,
)

_MIN_UNCOMPRESSED_BYTES = 1_000_000
_LINK_LIMIT_FRACTION = 0.75


class _UncompressedMetrics(TypedDict):
    images: int
    file_bytes: int


class _SizeLimitMetrics(TypedDict):
    bytes: int
    limit: int
    excess: int


def _detect_uncompressed(snapshot: Snapshot) -> FindingData[_UncompressedMetrics] | None:
    # Only a fatbin entry, which has overhead, can be compressed.
    uncompressed_images = [
        image
        for image in snapshot.images
        if image.codec == "none" and image.overhead and image.bytes
    ]
    total = sum(image.bytes for image in uncompressed_images)
    if total < _MIN_UNCOMPRESSED_BYTES:
        return None
    return FindingData(
        total,
        total,
        figures={"images": len(uncompressed_images), "file_bytes": snapshot.file_bytes},
    )


def _format_uncompressed(data: FindingData[_UncompressedMetrics]) -> FindingMessages:
    percentage = format_percentage(data.bytes, data.figures["file_bytes"])
    return FindingMessages(
        message=Sentence(t"{format_size(data.bytes)} ({percentage} of the file) is not compressed"),
        evidence=[Sentence(t"In {format_count(data.figures['images'], 'image')}.")],
        fix=Sentence(
            t"add {CodeSpan('-Xfatbin -compress-all')}, without {CodeSpan('--no-compress')}."
        ),
        price=Sentence("decompression at load time. A compressed package can grow."),
        arguments=("whatif", "--compress", "balance"),
    )


def _detect_size_limit(snapshot: Snapshot) -> FindingData[NoMetrics, _SizeLimitMetrics] | None:
    threshold = int(LINK_LIMIT * _LINK_LIMIT_FRACTION)
    cases: list[FindingCase[_SizeLimitMetrics]] = [
        FindingCase(name, {"bytes": total, "limit": LINK_LIMIT, "excess": total - threshold})
        for name, total in compute_link_sizes(snapshot)
        if total >= threshold
    ]
    cases += [
        FindingCase(wheel.name, {"bytes": wheel.bytes, "limit": PYPI_LIMIT, "excess": excess})
        for wheel in get_wheels(snapshot)
        if (excess := wheel.bytes - PYPI_LIMIT) > 0
    ]
    total = sum(case.figures["excess"] for case in cases)
    return FindingData(total, total, figures={}, cases=cases) if cases else None


def _format_size_limit(data: FindingData[NoMetrics, _SizeLimitMetrics]) -> FindingMessages:
    def format_case(case: FindingCase[_SizeLimitMetrics]) -> Sentence:
        total, limit = case.figures["bytes"], case.figures["limit"]
        if limit == PYPI_LIMIT:
            excess = f": {format_size(total - limit)} over PyPI's default limit of 100 MiB"
            if total > PYPI_MAX_LIMIT:
                excess = (
                    f": {format_size(total - PYPI_MAX_LIMIT)} over PyPI's highest limit of 1 GiB"
                )
            return Sentence(t"{Name(shorten_file_name(case.subject))}{excess}")
        return Sentence(
            t"{(Name(case.subject) if case.subject else 'linked together, the objects')}: "
            t"{format_size(total)} loaded, {format_size(abs(limit - total))} "
            t"{('below' if total < limit else 'past')} the 2 GiB at which links overflow"
        )

    has_wheel = any(case.figures["limit"] == PYPI_LIMIT for case in data.cases)
    return FindingMessages(
        message=format_case(data.cases[0]),
        evidence=[*map(format_case, data.cases[1:MAX_CASES])],
        fix=Sentence(
            "drop an architecture, compress more or split the library."
            + get_text_if(has_wheel, " PyPI raises its limit on request, up to 1 GiB.")
        ),
        price=Sentence("older GPUs, older drivers, or one more library."),
        arguments=("whatif",),
    )


UNCOMPRESSED = Detector("uncompressed", _detect_uncompressed, _format_uncompressed, get_saving=None)
SIZE_LIMIT = Detector(
    "size-limit", _detect_size_limit, _format_size_limit, is_fully_recoverable=False
)
