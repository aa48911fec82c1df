"""Sum a kernel's instructions by source line, and by inlined function."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from cubinsize.cubin.line_program import LineRow
from cubinsize.names.paths import find_root, shorten_paths
from cubinsize.names.stable import get_stable_name

_WRAPPED_SHARE = 0.9

_Line = tuple[str, int]
_LineKey = tuple[str | None, int | None, str | None]  # file, line and function


@dataclass(frozen=True)
class LineCost:
    file: str | None  # None for instructions without a line, as in compiler helper functions
    line: int | None
    function: str | None  # the inlined or helper function; None in the kernel's body
    instructions: int


@dataclass(frozen=True)
class InlinedCost:
    function: str
    places: int  # distinct call chains, so unrolling a loop adds none
    instructions: int  # including the functions that were inlined into it
    own_instructions: int
    is_wrapper: bool  # nearly all its instructions come from one function that it calls
    call_file: str  # this and `call_line` locate the call site with the most instructions
    call_line: int


@dataclass(frozen=True)
class SourceAttribution:
    """Costs in descending order. Each list of lines sums to the kernel's instructions."""

    lines: list[LineCost]  # each instruction's own line, as in `nvdisasm -g`
    outer_lines: list[LineCost]  # with inlined code counted at its outermost call site
    inlined: list[InlinedCost]


class InstructionOrigin(NamedTuple):
    """The line row and helper function that instructions belong to."""

    row: int | None  # an index into the line rows
    helper: str | None


@dataclass(eq=False)
class _InlineFrame:
    """A chain of calls that ends in an inlined function. The root is the kernel's body."""

    function: str | None = None
    site: _Line = ("", 0)
    callees: dict[tuple[_Line, str], _InlineFrame] = field(default_factory=dict)
    self_instructions: int = 0
    instructions: int = 0


def attribute_instructions(
    rows: Sequence[LineRow], instructions: dict[InstructionOrigin, int]
) -> SourceAttribution:
    root = _InlineFrame()
    frames = _map_rows_to_frames(rows, root)
    outermost: list[LineRow] = []
    for row in rows:
        outermost.append(row if row.call_site is None else outermost[row.call_site])

    lines, outer_lines = Counter[_LineKey](), Counter[_LineKey]()
    for (index, helper), count in instructions.items():
        if index is None:
            lines[None, None, helper] += count
            outer_lines[None, None, helper] += count
        else:
            row, outer, frame = rows[index], outermost[index], frames[index]
            lines[row.file, row.line, frame.function or helper] += count
            outer_lines[outer.file, outer.line, helper] += count
            frame.self_instructions += count
    return SourceAttribution(
        _merge_line_costs(lines), _merge_line_costs(outer_lines), _list_inlined_costs(root)
    )


def shorten_source_paths(source: SourceAttribution, roots: Sequence[str]) -> SourceAttribution:
    paths = [line.file for line in (*source.lines, *source.outer_lines) if line.file]
    paths += [inlined.call_file for inlined in source.inlined]
    short_paths = shorten_paths(paths, lambda path: find_root(path, roots))

    def rename_files(lines: list[LineCost]) -> list[LineCost]:
        return [replace(line, file=line.file and short_paths[line.file]) for line in lines]

    return SourceAttribution(
        rename_files(source.lines),
        rename_files(source.outer_lines),
        [replace(inlined, call_file=short_paths[inlined.call_file]) for inlined in source.inlined],
    )


def _map_rows_to_frames(rows: Sequence[LineRow], root: _InlineFrame) -> list[_InlineFrame]:
    """Return each row's frame. Frames are keyed by line, as ptxas can repeat a call site's row."""
    get_name = cache(lambda symbol: get_stable_name(symbol, is_kernel=False).name)
    frames: list[_InlineFrame] = []
    for row in rows:
        if row.call_site is None:
            frames.append(root)
            continue
        site, function = (rows[row.call_site].file, rows[row.call_site].line), get_name(row.inlined)
        callees = frames[row.call_site].callees
        if (site, function) not in callees:
            callees[site, function] = _InlineFrame(function, site)
        frames.append(callees[site, function])
    return frames


def _merge_line_costs(counts: Counter[_LineKey]) -> list[LineCost]:
    """Merge the instantiations of each template line, under the name of the largest."""
    totals = Counter[_LineKey]()
    largest: dict[object, _LineKey] = {}
    for (file, line, function), count in counts.most_common():
        line_key = (file, line) if file is not None else function
        totals[largest.setdefault(line_key, (file, line, function))] += count
    return [LineCost(*key, count) for key, count in totals.most_common()]


def _list_inlined_costs(root: _InlineFrame) -> list[InlinedCost]:
    frames: defaultdict[str, list[_InlineFrame]] = defaultdict(list)
    instructions = Counter[str]()
    for frame, is_recursive in _walk_postorder(root):
        callee_instructions = sum(callee.instructions for callee in frame.callees.values())
        frame.instructions = frame.self_instructions + callee_instructions
        if frame.function is not None and frame.instructions:
            frames[frame.function].append(frame)
            instructions[frame.function] += 0 if is_recursive else frame.instructions
    # On a tie, a caller precedes its callees.
    ranked = sorted(instructions, key=instructions.__getitem__)[::-1]
    return [
        _compute_inlined_cost(function, instructions[function], frames[function])
        for function in ranked
    ]


def _compute_inlined_cost(
    function: str, instructions: int, frames: list[_InlineFrame]
) -> InlinedCost:
    sites, callees = Counter[_Line](), Counter[str | None]()
    for frame in frames:
        sites[frame.site] += frame.instructions
        for callee in frame.callees.values():
            callees[callee.function] += callee.instructions * (callee.function != function)
    return InlinedCost(
        function,
        len(frames),
        instructions,
        sum(frame.self_instructions for frame in frames),
        max(callees.values(), default=0) >= _WRAPPED_SHARE * instructions,
        *sites.most_common(1)[0][0],
    )


def _walk_postorder(root: _InlineFrame) -> Iterator[tuple[_InlineFrame, bool]]:
    """Yield (frame, whether it is nested in a frame of the same function), callees first."""
    depth = Counter[str | None]()
    pending = [(root, True)]
    while pending:
        frame, is_entered = pending.pop()
        depth[frame.function] += 1 if is_entered else -1
        if is_entered:
            pending += [(frame, False), *((callee, True) for callee in frame.callees.values())]
        else:
            yield frame, depth[frame.function] > 0
