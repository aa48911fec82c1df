"""Array and graph helpers shared by all stages."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Hashes = NDArray[np.uint64]


def raise_mmap_threshold() -> None:
    """Raise glibc's dynamic mmap threshold by freeing one large block; see mallopt(3).

    Otherwise each of numpy's temporaries is mapped afresh, which costs a tenth of a run.
    """
    np.empty(31 << 20, np.uint8)


def to_ints(values: object) -> Ints:
    return np.asarray(values, np.int64)


def narrow_ints(values: Ints) -> NDArray[np.signedinteger[Any]]:
    """Return `values` in the smallest signed integer type that holds them."""
    largest = max(int(values.max(initial=0)), -1 - int(values.min(initial=0)))
    return values.astype(np.min_scalar_type(-1 - largest))


def find_true_indices(mask: Bools) -> Ints:
    return mask.nonzero()[0]


def look_up(table: Ints | Sequence[int], index: Ints) -> Ints:
    """Return `table[index]`, where an index of -1 (none) yields -1."""
    return to_ints(np.append(to_ints(table), -1)[index])


def look_up_flag(table: Bools | Iterable[bool], index: Ints) -> Bools:
    """Return `table[index]`, where an index of -1 (none) yields False."""
    return np.asarray(np.append(np.fromiter(table, np.bool_), False)[index], np.bool_)


def compute_run_starts(lengths: Ints) -> Ints:
    """Return the start index of each consecutive run: [2, 3, 1] -> [0, 2, 5]."""
    return to_ints(lengths.cumsum() - lengths)


def expand_run_indices(lengths: Ints) -> Ints:
    """Return the index of each element's run: [2, 3, 1] -> [0, 0, 1, 1, 1, 2]."""
    return np.arange(len(lengths)).repeat(lengths)


def compute_run_offsets(lengths: Ints) -> Ints:
    """Return each element's offset within its run: [2, 3, 1] -> [0, 1, 0, 1, 2, 0]."""
    return np.arange(lengths.sum()) - compute_run_starts(lengths).repeat(lengths)


def sum_by_group(groups: Ints, values: Ints | Bools, group_count: int) -> Ints:
    sums = np.zeros(group_count, np.int64)
    np.add.at(sums, groups, to_ints(values))
    return sums


def find_max_by_group(groups: Ints, values: Ints, group_count: int, *, empty: int) -> Ints:
    maxima = np.full(group_count, empty, np.int64)
    np.maximum.at(maxima, groups, values)
    return maxima


def group_pairs[Key: Hashable, Value](pairs: Iterable[tuple[Key, Value]]) -> dict[Key, list[Value]]:
    """Return the values of `pairs` by key, both in order of first appearance."""
    groups: dict[Key, list[Value]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def list_unique(values: Ints) -> list[int]:
    """Return the sorted unique `values`.

    Unlike np.unique, this avoids the slow import of numpy.ma.
    """
    return sorted(set(values.tolist()))


def hash_sets_by_group(groups: Ints, hashes: Hashes, group_count: int) -> Hashes:
    """Return one hash per group for its set of `hashes`, ignoring order and repetition."""
    # 30 bits are unique enough within a group
    _, unique_indices = factorize_columns(groups, to_ints(hashes >> 34))
    sums = np.zeros(group_count, np.uint64)
    np.add.at(sums, groups[unique_indices], hashes[unique_indices])
    return sums


def factorize_columns(*columns: Ints) -> tuple[Ints, Ints]:
    """Assign a code to each distinct tuple of `columns`, in sorted order. Values must be >= -1.

    Return (each element's code, each code's first element index).
    """
    count = len(columns[0])
    codes = np.zeros(count, np.int64)
    # The element index is the last digit: sorting packed integers is faster than argsort.
    for column in (*columns, np.arange(count)):
        if int(column.max(initial=0)) >= 1 << 31:  # a hash
            column = np.unique(column, return_inverse=True)[1]
        radix = int(column.max(initial=0)) + 2
        if int(codes.max(initial=0)) >= (1 << 62) // radix:
            codes = np.unique(codes, return_inverse=True)[1]
        codes = codes * radix + (column + 1)
    tuples, order = np.divmod(np.sort(codes), radix)
    order -= 1
    is_first = np.diff(tuples, prepend=-1) != 0
    codes[order] = is_first.cumsum() - 1
    return codes, order[is_first]


def distribute_by_weight(amounts: Ints, groups: Ints, weights: Ints) -> Ints:
    """Distribute each group's amount among its elements by weight, in integers that sum exactly.

    `groups` must be sorted. Rounding the running total, not each share, keeps the sum exact.
    """
    totals = sum_by_group(groups, weights, len(amounts))
    cumulative = weights.cumsum() - compute_run_starts(totals)[groups]
    amount, total = amounts[groups], np.maximum(totals, 1)[groups]
    return to_ints(cumulative * amount // total - (cumulative - weights) * amount // total)


def find_reachable[Node: Hashable](
    starts: Iterable[Node], edges: Mapping[Node, Iterable[Node]]
) -> set[Node]:
    """Return `starts` and all nodes reachable from them through `edges`, which may have cycles."""
    reached = set(starts)
    pending = list(reached)
    while pending:
        successors = set(edges.get(pending.pop(), ())) - reached
        reached |= successors
        pending += successors
    return reached
