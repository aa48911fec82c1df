"""Splitting of PTX text into functions.

A function is a top-level `{ }` block after `.entry` or `.func`. Only braces, comments and line ends
are found in bulk; the text between two top-level blocks is short, and is parsed with regexes.
"""

import re
from collections.abc import Sequence
from copy import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Ints, find_true_indices, sum_by_group, to_ints
from cubinsize.images.arena import Arena, ImageError, ImageSpan, require_valid
from cubinsize.inputs.kinds import PTX_START, SEPARATOR
from cubinsize.measuring.ptx_bodies import MAX_STUB_LINES, classify_ptx_body
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.rows import (
    NONE,
    UNKNOWN,
    BodyKind,
    Category,
    DebugLevel,
    ImageBuildInfo,
    ImageMeasurements,
    Reachability,
    Rows,
    SymbolInterner,
    make_empty_calls,
    make_zero_sizes,
)
from cubinsize.model.unit_ids import find_unit_id

_CHUNK_BYTES = 1 << 18  # stays in the second-level cache

_COMMENT_OR_STRING = re.compile(rb'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"?', re.DOTALL)
_BARE_COMMENT = int.from_bytes(b"//\n", "little")
_TARGET = re.compile(
    PTX_START + rb"\d*" + SEPARATOR + rb"\.target\s+(?:sm|compute)_(\d{1,4}[af]?)([\w \t,]*)",
    re.DOTALL,
)
_RELEASE = re.compile(rb"release (\d{1,2}\.\d{1,2})")
_VERSION = re.compile(rb"\.version\s+(\d{1,2}\.\d{1,2})")
_FUNCTION = re.compile(
    rb"\.(entry|func)\b\s*(?:\.attribute\s*\(.{0,200}?\)\s*\)\s*)?(?:\([^()]*\)\s*)?([\w$%]+)"
)
_EXTERNAL = (b".visible", b".weak")
_NEEDS_NO_SEMICOLON = re.compile(rb"\s*(?:\.(?:target|address_size|file|loc)\s|@@DWARF|#|\Z)")
_LOC_DIRECTIVE = re.compile(rb"\.loc[ \t][^\n]*\n")
_FILE_DIRECTIVE = re.compile(rb"\.file[ \t]+\d[^\n]*\n")
_TAKES_ADDRESS = re.compile(rb"mov\.[ub]64\s+[%\w]+\s*,\s*([A-Za-z_$][\w$]*)")
_INITIAL_VALUE = re.compile(rb"=[^;]*")
_NAME = re.compile(rb"[A-Za-z_$][\w$]*")
_EXTERN_KERNEL = re.compile(rb"\.extern\s+\.entry")

_BlockRange = tuple[int, int]


class PtxFunction(NamedTuple):
    symbol: bytes
    is_kernel: bool
    is_internal: bool
    start: int  # in the arena
    end: int


class PtxModule(NamedTuple):
    functions: list[PtxFunction]
    debug_bytes: int  # outside functions: `.file` lines and `.section` blocks
    build: ImageBuildInfo


def measure_ptx(
    arena: Arena, spans: Sequence[ImageSpan], symbols: SymbolInterner, passes: AnalysisPass
) -> ImageMeasurements:
    modules = read_modules(arena, spans)
    records = []  # per function: its module, symbol, flags, bytes, lines and body
    debug_bytes = to_ints([module.debug_bytes for module in modules])
    for index, module in enumerate(modules):
        for function in module.functions:
            size = function.end - function.start
            line_count = np.count_nonzero(arena.bytes[function.start : function.end] == ord("\n"))
            if module.build.debug != "none":
                directives = _LOC_DIRECTIVE.findall(arena.data, function.start, function.end)
                directive_bytes = sum(map(len, directives))
                debug_bytes[index] += directive_bytes
                size, line_count = size - directive_bytes, line_count - len(directives)
            body = (
                _classify_kernel(arena, function, int(line_count)) if function.is_kernel else NONE
            )
            flags = function.is_kernel, function.is_internal
            records.append((index, symbols[function.symbol], *flags, size, line_count + 1, body))
    module_indices, symbol, is_kernel, is_internal, function_sizes, line_counts, bodies = (
        to_ints(records).reshape(-1, 7).T
    )

    image, _, image_bytes = to_ints(spans).T
    sizes, unattributed_sizes = make_zero_sizes(len(records)), make_zero_sizes(len(spans))
    sizes[:, Category.PTX] = function_sizes
    unattributed_sizes[:, Category.DEBUG] = debug_bytes
    unattributed_sizes[:, Category.PTX] = image_bytes - debug_bytes
    np.subtract.at(unattributed_sizes[:, Category.PTX], module_indices, function_sizes)
    rows = Rows.create(
        image[module_indices],
        sizes,
        symbol=symbol,
        is_kernel=is_kernel != 0,
        is_internal=is_internal != 0,
        ptx_lines=line_counts,
        body=bodies,
        launch=np.where(is_kernel, UNKNOWN, NONE),
    )
    unattributed_rows = Rows.create(image, unattributed_sizes)
    # the host code analysis resolves the kernels that stay UNKNOWN
    if AnalysisPass.REACHABILITY in passes:
        references = [
            _find_address_references(arena, *span_and_module)
            for span_and_module in zip(spans, modules, strict=True)
        ]
        is_used = np.array(
            [flag for module_flags, _ in references for flag in module_flags], np.bool_
        )
        rows.launch[rows.is_kernel & is_used] = Reachability.REACHABLE
        unattributed_rows = replace(
            unattributed_rows,
            launch=to_ints(
                [UNKNOWN if has_extern_kernel else NONE for _, has_extern_kernel in references]
            ),
        )
    builds = [module.build for module in modules]
    return ImageMeasurements(
        Rows.concatenate([rows, unattributed_rows]), builds, make_empty_calls()
    )


def _find_address_references(
    arena: Arena, span: ImageSpan, module: PtxModule
) -> tuple[list[bool], bool]:
    """Return whether each function's address is taken, and whether an extern kernel is declared."""
    end = span.start + span.size
    starts = [span.start, *(function.end for function in module.functions)]
    ends = [*(function.start for function in module.functions), end]
    global_text = b"".join(arena.data[start:stop] for start, stop in zip(starts, ends, strict=True))
    used = set(_TAKES_ADDRESS.findall(arena.data, span.start, end))
    used.update(
        name for value in _INITIAL_VALUE.findall(global_text) for name in _NAME.findall(value)
    )
    return [function.symbol in used for function in module.functions], bool(
        _EXTERN_KERNEL.search(global_text)
    )


def _classify_kernel(arena: Arena, kernel: PtxFunction, line_count: int) -> BodyKind:
    if line_count > MAX_STUB_LINES:
        return BodyKind.NONTRIVIAL
    return classify_ptx_body(_mask_comments(arena.data[kernel.start : kernel.end]))


def read_modules(arena: Arena, spans: Sequence[ImageSpan]) -> list[PtxModule]:
    """Parse each of `spans`, which must be sorted by arena offset."""
    blocks = _find_top_level_blocks(arena, spans)
    return [
        _read_module(arena, *span_and_blocks) for span_and_blocks in zip(spans, blocks, strict=True)
    ]


def _read_module(arena: Arena, span: ImageSpan, blocks: list[_BlockRange]) -> PtxModule:
    data, end = arena.data, span.start + span.size
    target = _TARGET.match(data, span.start, end)
    if target is None:
        raise ImageError(span.image_index, "it has no .target line")

    functions = []
    debug_bytes = 0
    unit_id = None
    for (_, previous_end), (opening, block_end) in pairwise([(0, span.start), *blocks, (end, end)]):
        raw_text = data[previous_end:opening]
        debug_bytes += sum(map(len, _FILE_DIRECTIVE.findall(raw_text)))
        unit_id = unit_id or find_unit_id(raw_text, 0, len(raw_text))
        prelude = _mask_comments(raw_text)
        if opening == end:
            last_line = prelude.rpartition(b";")[2].rstrip(b"\0\x1a \t\r\n").rpartition(b"\n")[2]
            if not _NEEDS_NO_SEMICOLON.match(last_line):
                raise ImageError(span.image_index, "truncated: it ends inside a declaration")
        elif (section := prelude.rfind(b".section")) >= 0:
            debug_bytes += block_end - (previous_end + section)
        elif not prelude.rstrip().endswith(b"="):  # otherwise it is a variable's initializer
            keyword = max(prelude.rfind(b".entry"), prelude.rfind(b".func"), 0)
            if (header := _FUNCTION.match(prelude, keyword)) is None:
                raise ImageError(span.image_index, "a block of code belongs to no function")
            linkage_text = prelude[:keyword].rstrip()
            is_internal = not linkage_text.endswith(_EXTERNAL)
            declaration_offset = keyword if is_internal else len(linkage_text)
            line_offset = (
                max(
                    prelude.rfind(b"\n", 0, declaration_offset),
                    prelude.rfind(b";", 0, declaration_offset),
                )
                + 1
            )
            is_kernel = header[1] == b"entry"
            start = previous_end + line_offset
            functions.append(PtxFunction(header[2], is_kernel, is_internal, start, block_end))

    debug: DebugLevel = "device-debug" if b"debug" in target[2] else "none"
    if debug == "none" and debug_bytes:
        debug = "line-info"
    release = _RELEASE.search(target[0])  # a fatbin's PTX has no comments
    toolkit = release[1].decode() if release else None
    version = _VERSION.search(_mask_comments(target[0]))
    build = ImageBuildInfo(
        f"compute_{target[1].decode()}",
        toolkit,
        debug,
        unit_id=unit_id,
        ptx_version=version and version[1].decode(),
    )
    return PtxModule(functions, debug_bytes, build)


def _mask_comments(text: bytes) -> bytes:
    """Replace comments and strings with spaces, which preserves offsets."""
    if b"/" not in text and b'"' not in text:
        return text
    return _COMMENT_OR_STRING.sub(lambda match: b" " * len(match[0]), text)


def _find_top_level_blocks(arena: Arena, spans: Sequence[ImageSpan]) -> list[list[_BlockRange]]:
    image, starts, sizes = to_ints(spans).T
    braces = _find_braces(arena, starts, starts + sizes)
    span_indices = starts.searchsorted(braces, "right") - 1
    step = np.where(arena.bytes.take(braces) == ord("{"), 1, -1)
    depth = step.cumsum()
    cause = "truncated or corrupt: its braces do not match"
    require_valid(sum_by_group(span_indices, step, len(spans)) == 0, image, cause)
    require_valid(depth >= 0, image[span_indices], cause)

    blocks: list[list[_BlockRange]] = [[] for _ in spans]
    openings = find_true_indices((depth == 1) & (step == 1))
    closings = find_true_indices(depth == 0)
    block_ranges = zip(braces[openings].tolist(), (braces[closings] + 1).tolist(), strict=True)
    for span_index, block_range in zip(span_indices[openings].tolist(), block_ranges, strict=True):
        blocks[span_index].append(block_range)
    return blocks


def _find_braces(arena: Arena, starts: Ints, ends: Ints) -> Ints:
    """Return the offsets of the braces that are outside comments and strings."""
    chunk_offsets = []
    for text_start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        for start in range(text_start, end, _CHUNK_BYTES):
            stop = min(start + _CHUNK_BYTES, end)
            chunk = arena.bytes[start:stop]
            is_candidate = chunk >= ord("{")
            for delimiter in (b"/", b'"'):
                # much faster than a numpy comparison
                if arena.data.find(delimiter, start, stop) >= 0:
                    is_candidate |= chunk == ord(delimiter)
            chunk_offsets.append(start + find_true_indices(is_candidate))
    offsets = np.concatenate(chunk_offsets)
    character = arena.bytes.take(offsets)
    braces = offsets[(character == ord("{")) | (character == ord("}"))]

    # Skip the bare `//` that a fatbin's PTX has for each stripped comment: there are millions.
    delimiter_offsets = offsets[character < ord("{")]
    delimiter_offsets = delimiter_offsets[arena.bytes.take(delimiter_offsets + 1) != ord("\n")]
    delimiter_offsets = delimiter_offsets[
        arena.words[delimiter_offsets] & 0xFFFFFF != _BARE_COMMENT
    ]
    masked_bounds = [0]  # followed by the start and end of each comment or string
    for offset, end in zip(
        delimiter_offsets.tolist(),
        ends[ends.searchsorted(delimiter_offsets, "right")].tolist(),
        strict=True,
    ):
        if offset >= masked_bounds[-1] and (
            comment := _COMMENT_OR_STRING.match(arena.data, offset, end)
        ):
            masked_bounds += comment.span()
    return to_ints(braces[to_ints(masked_bounds).searchsorted(braces, "right") % 2 == 1])
