"""Find the source lines that gained instructions, if both builds have line info."""

from collections import Counter, defaultdict
from copy import replace
from difflib import SequenceMatcher

from cubinsize.commands.diff.kernels import KernelChange, group_similar_changes
from cubinsize.commands.diff.mix import LineGain
from cubinsize.file_names import get_base_name
from cubinsize.measuring.measure import MeasuredImages
from cubinsize.names.demangle import TimeLimit
from cubinsize.names.paths import shorten_paths
from cubinsize.query.function_code import compute_code_cost, read_function_code

_MAX_KERNELS = 10
_MAX_LINES = 3
_MAX_ALIGNED_LINES = 2000  # per file and kernel; alignment is quadratic

_Lines = dict[int, int]  # instructions by line number


def add_lines(
    kernels: list[KernelChange], old: MeasuredImages, new: MeasuredImages
) -> list[KernelChange]:
    """Return `kernels` with line gains for the most notable few. Each decompresses two cubins."""
    updated = {
        id(change): replace(change, code=replace(code, lines=_find_line_gains(old, new, code.rows)))
        for (change, code), *_ in group_similar_changes(kernels)[:_MAX_KERNELS]
    }
    return [updated.get(id(change), change) for change in kernels]


def _find_line_gains(
    old: MeasuredImages, new: MeasuredImages, rows: tuple[int, int]
) -> list[LineGain]:
    before, after = _read_line_counts(old, rows[0]), _read_line_counts(new, rows[1])
    # The two builds may have been made in different directories.
    by_base_name = {get_base_name(file): lines for file, lines in before.items()}
    short_paths = shorten_paths(after)
    gains = [
        LineGain(short_paths[file], line, gain)
        for file, lines in (after.items() if before else ())
        for line, gain in _compute_line_deltas(
            before.get(file) or by_base_name.get(get_base_name(file), {}), lines
        )
        if gain > 0
    ]
    return sorted(gains, key=lambda gain: -gain.instructions)[:_MAX_LINES]


def _read_line_counts(code: MeasuredImages, row: int) -> dict[str, _Lines]:
    image = code.snapshot.rows.image[row]
    if image >= len(code.images) or code.snapshot.images[image].debug == "none":
        return {}
    with TimeLimit().activate():
        source = compute_code_cost(
            read_function_code(code.snapshot, row, *code.images[image])
        ).source
    files: defaultdict[str, _Lines] = defaultdict(dict)
    for cost in source.lines if source else ():
        if cost.file and cost.line:
            files[cost.file][cost.line] = cost.instructions
    return files


def _compute_line_deltas(old: _Lines, new: _Lines) -> list[tuple[int, int]]:
    """Return (line number, instruction delta) pairs, using the alignment of `old` to `new` with the
    smallest total absolute delta.
    """

    def compute_deltas(old_line_by_new: dict[int, int]) -> Counter[int]:
        deltas = Counter(new)
        deltas.subtract({line: old.get(before, 0) for line, before in old_line_by_new.items()})
        return deltas

    pairings = [{line: line for line in new}]
    if old and max(len(old), len(new)) <= _MAX_ALIGNED_LINES:
        shifts = {min(new) - min(old), max(new) - max(old)}
        pairings += [{line: line - shift for line in new} for shift in sorted(shifts)]
        pairings.append(_align_lines(old, new))
    return [
        *min(
            map(compute_deltas, pairings), key=lambda deltas: sum(map(abs, deltas.values()))
        ).items()
    ]


def _align_lines(old: _Lines, new: _Lines) -> dict[int, int]:
    """Map new lines to old ones: runs of equal counts match, and lines between them pair in
    order.
    """
    before, after = sorted(old), sorted(new)
    matcher = SequenceMatcher(
        None, [old[line] for line in before], [new[line] for line in after], False
    )
    return {
        line: old_line
        for _, old_start, old_end, start, end in matcher.get_opcodes()
        for line, old_line in zip(after[start:end], before[old_start:old_end], strict=False)
    }
