"""Explain a kernel's change by its instruction mix."""

from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from cubinsize.arrays import Bools, Ints, find_true_indices, to_ints
from cubinsize.model.mix import CLASSES, COLUMNS, DIVISIONS, HELPER_BITS, LOOPS, decode_helper_bits
from cubinsize.pairing.alignment import SnapshotAlignment

# Most notable first. The last two are heuristic.
Indicator = Literal[
    "fp64", "local-memory", "integer-division", "routine", "call", "tensor", "rolled", "unrolled"
]
INDICATORS: tuple[Indicator, ...] = get_args(Indicator)

_NOTABLE_COLUMNS = ("fp64", "local_memory", DIVISIONS, "call", "tensor", LOOPS)
_WORK_CLASSES = ("fp64", "fp32", "fp16", "tensor", "global_memory", "shared_memory")
_SIGNIFICANT_RATIO = 1.25


@dataclass(frozen=True)
class LineGain:
    file: str
    line: int  # in the new build
    instructions: int


@dataclass(frozen=True)
class CodeChange:
    """The change in the instruction mix of the instance that changed most notably."""

    arch: str
    signs: list[Indicator]
    mix: dict[str, dict[str, int]]  # old and new: notable classes first, then by amount
    new_routines: list[str]  # named by the source construct that needs them
    rows: tuple[int, int] = field(repr=False)  # of the two snapshots
    lines: list[LineGain] = field(default_factory=list)  # descending

    def flatten(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "rows"}


class _MixCounts:
    """The instruction mix of some rows, by column name."""

    def __init__(self, mix: Ints, fp64: Ints) -> None:
        self.columns = dict(zip(COLUMNS, mix.T, strict=True))
        self.total = mix[:, : len(CLASSES)].sum(axis=1)
        self.work = sum(self.columns[name] for name in _WORK_CLASSES)
        self.reached_fp64 = fp64


class MixChanges:
    """The paired instances whose instruction mix is known on both sides, and differs."""

    def __init__(self, alignment: SnapshotAlignment) -> None:
        self._alignment, pairs = alignment, alignment.get_paired_rows()
        old, new = alignment.old.snapshot.rows, alignment.new.snapshot.rows
        before, after = old.get_full_mix()[pairs[0]], new.get_full_mix()[pairs[1]]
        fp64 = old.fp64_instructions[pairs[0]], new.fp64_instructions[pairs[1]]
        differs = (before != after).any(axis=1) | (fp64[0] != fp64[1])
        self.pairs = find_true_indices(
            differs & (before.min(axis=1) >= 0) & (after.min(axis=1) >= 0)
        )
        self.rows = pairs[0][self.pairs], pairs[1][self.pairs]
        self._old = _MixCounts(before[self.pairs], fp64[0][self.pairs])
        self._new = _MixCounts(after[self.pairs], fp64[1][self.pairs])
        indicators = _detect_indicators(self._old, self._new)
        self._indicators = np.column_stack([indicators[name] for name in INDICATORS])

    @property
    def notable_pairs(self) -> Ints:
        return to_ints(self.pairs[self._indicators.any(axis=1)])

    def find_notable_instances(self) -> dict[int, int]:
        """Map each selected function to the index of its most notable change."""
        weight = to_ints(self._indicators @ (1 << np.arange(len(INDICATORS)))[::-1])
        order = to_ints(np.lexsort((np.abs(self._new.total - self._old.total), weight)))
        order = order[self._alignment.new.selected[self.rows[1][order]]]
        functions = self._alignment.new.function[self.rows[1][order]]
        return dict(zip(functions.tolist(), order.tolist(), strict=True))  # the last one wins

    def describe_change(self, index: int) -> CodeChange:
        counts = {
            name: (int(self._old.columns[name][index]), int(self._new.columns[name][index]))
            for name in COLUMNS
        }
        old_bits, new_bits = counts.pop(HELPER_BITS)
        deltas = {name: new - old for name, (old, new) in counts.items() if old != new}
        notable = [name for name in _NOTABLE_COLUMNS if name in deltas]
        order = dict.fromkeys(
            [*notable, *sorted(deltas, key=lambda name: (name == "other", -abs(deltas[name])))]
        )
        return CodeChange(
            self._alignment.archs[self._alignment.new.arch[self.rows[1][index]]],
            [INDICATORS[column] for column in find_true_indices(self._indicators[index])],
            {name: {"old": counts[name][0], "new": counts[name][1]} for name in order},
            decode_helper_bits(new_bits & ~old_bits),
            (int(self.rows[0][index]), int(self.rows[1][index])),
        )


def _detect_indicators(old: _MixCounts, new: _MixCounts) -> dict[Indicator, Bools]:
    def has_grown(before: Ints, after: Ints) -> Bools:
        """Return whether the count grew, both in absolute terms and as a share of all
        instructions.
        """
        has_larger_share = after * old.total > _SIGNIFICANT_RATIO * before * new.total
        return np.asarray((after > before) & has_larger_share)

    has_new_helper = new.columns[HELPER_BITS] & ~old.columns[HELPER_BITS] != 0
    rolled, unrolled = _is_rolled(old, new), _is_rolled(new, old)
    tensor = old.columns["tensor"], new.columns["tensor"]
    # Beside intended FP64, an accidental double appears as floats that are converted, not used.
    grew = {
        name: new.columns[name] > old.columns[name]
        for name in ("fp64", "conversion", "fp32", LOOPS)
    }
    is_promoted = grew["fp64"] & grew["conversion"] & ~grew["fp32"] & ~unrolled
    return {
        "fp64": has_grown(old.reached_fp64, new.reached_fp64) | is_promoted,
        "local-memory": has_grown(old.columns["local_memory"], new.columns["local_memory"]),
        "integer-division": (new.columns[DIVISIONS] > old.columns[DIVISIONS]) & ~unrolled,
        "routine": has_new_helper,
        # The compiler exits a long loop with a call.
        "call": has_grown(old.columns["call"], new.columns["call"])
        & ~has_new_helper
        & ~grew[LOOPS],
        "tensor": (tensor[0] > _SIGNIFICANT_RATIO * tensor[1]) & ((tensor[1] == 0) | ~rolled),
        "rolled": rolled,
        "unrolled": unrolled,
    }


def _is_rolled(long: _MixCounts, short: _MixCounts) -> Bools:
    """Return whether a loop replaced repeated work, or a loop's work shrank by half."""
    has_new_loop = short.columns[LOOPS] > long.columns[LOOPS]
    is_halved = (long.work >= 2 * short.work) & (short.work > 0) & (short.columns[LOOPS] > 0)
    is_shorter = long.total > _SIGNIFICANT_RATIO * short.total
    return np.asarray(
        (has_new_loop & ((short.work < long.work) | is_shorter)) | (is_halved & is_shorter)
    )
