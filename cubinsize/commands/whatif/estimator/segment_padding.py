"""The effect of the host linker's segment padding on a file size delta.

GNU ld pads the file after the segment that holds the fatbins, so that the next segment keeps its
offset within a page. The file size then changes by whole pages. lld does not pad.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import IO, NamedTuple, cast

from elftools.elf.elffile import ELFFile

from cubinsize.errors import wrap_input_errors, wrap_parser_errors
from cubinsize.inputs.kinds import HEAD_BYTES, FileKind, detect_file_kind
from cubinsize.measuring.batch import PayloadJob

_PF_X = 0x1


class PaddedSegment(NamedTuple):
    start: int
    end: int
    padding: int
    page_size: int
    is_code: bool


def read_padded_segments(job: PayloadJob) -> list[PaddedSegment]:
    """Return the padded load segments of the binary that contains `job`."""
    with wrap_input_errors(job.file), job.region.open() as file, wrap_parser_errors("ELF file"):
        if detect_file_kind(file.read(HEAD_BYTES)) is not FileKind.ELF:
            return []
        segments = list(ELFFile(cast("IO[bytes]", file)).iter_segments())
    loads, relro = (
        sorted(
            (segment["p_offset"], segment["p_offset"] + segment["p_filesz"], segment["p_align"])
            for segment in segments
            if segment["p_type"] == kind
        )
        for kind in ("PT_LOAD", "PT_GNU_RELRO")
    )
    # Either a segment's start or the end of its RELRO part is page-aligned.
    relro_end = {start: end for start, end, _ in relro}
    code_offsets = {segment["p_offset"] for segment in segments if segment["p_flags"] & _PF_X}
    return [
        PaddedSegment(start, end, (next_start - end) % page_size, page_size, start in code_offsets)
        for (start, end, _), (next_start, _, page_size) in pairwise(loads)
        if page_size
        and (next_start % page_size == 0 or relro_end.get(next_start, next_start) % page_size == 0)
    ]


def compute_padded_delta(
    segments: Sequence[PaddedSegment], deltas: Sequence[tuple[int, float]]
) -> int:
    """Return the file size delta for `deltas`, which are (file offset, size delta) pairs."""
    total = sum(delta for _, delta in deltas)
    for start, end, padding, page_size, _ in segments:
        segment_delta = sum(delta for offset, delta in deltas if start <= offset < end)
        total += (padding - segment_delta) % page_size - padding
    return round(total)
