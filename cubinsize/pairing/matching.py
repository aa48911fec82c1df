"""Pairs the items of two sides in passes. Each pass sees only the unpaired items."""

from collections.abc import Callable, Hashable

import numpy as np

from cubinsize.arrays import Ints, to_ints
from cubinsize.model.rows import NONE

OLD, NEW = 0, 1

# takes a side and an index; None skips the item
KeyFunction = Callable[[int, int], Hashable | None]


class BipartiteMatching:
    def __init__(self, old_count: int, new_count: int) -> None:
        self.partner = [NONE] * old_count, [NONE] * new_count

    def list_unpaired(self, side: int) -> list[int]:
        return [index for index, partner in enumerate(self.partner[side]) if partner == NONE]

    def group_unpaired(self, get_key: KeyFunction) -> list[tuple[list[int], list[int]]]:
        """Return the unpaired old and new indices for each key that both sides have."""
        groups: dict[Hashable, tuple[list[int], list[int]]] = {}
        unpaired = self.list_unpaired(OLD), self.list_unpaired(NEW)
        if all(unpaired):
            for index in unpaired[OLD]:
                if (key := get_key(OLD, index)) is not None:
                    groups.setdefault(key, ([], []))[OLD].append(index)
            for index in unpaired[NEW]:
                if group := groups.get(get_key(NEW, index)):
                    group[NEW].append(index)
        return [group for group in groups.values() if all(group)]

    def add_pair(self, old: int, new: int) -> None:
        self.partner[OLD][old], self.partner[NEW][new] = new, old

    def pair_by_key(self, get_key: KeyFunction, *, unique: bool = False) -> None:
        """Pair items with equal keys in order or, with `unique`, only if there is one on each
        side.
        """
        for old_indices, new_indices in self.group_unpaired(get_key):
            if not unique or len(old_indices) == len(new_indices) == 1:
                for old, new in zip(old_indices, new_indices, strict=False):
                    self.add_pair(old, new)

    def assign_common_ids(self) -> tuple[Ints, Ints]:
        """Return ids for the old and the new items. A pair has the index of its new item."""
        partner, new_count = to_ints(self.partner[OLD]), len(self.partner[NEW])
        unpaired_ids = new_count + np.arange(len(partner))
        return np.where(partner == NONE, unpaired_ids, partner), np.arange(new_count)
