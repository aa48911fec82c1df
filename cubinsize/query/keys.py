"""The keys of `--by`, each of which partitions the rows of a snapshot."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import chain

import numpy as np

from cubinsize.arrays import Ints, look_up, sum_by_group
from cubinsize.constants import GROUP_KEYS
from cubinsize.model.catalog import Catalog, GroupKey, factorize_labels
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.operation import find_operation
from cubinsize.query.select import require_choice
from cubinsize.workers import map_parallel

_NAMES_PER_TASK = 3000  # fewer are not worth starting a worker for


def compute_operation_key(catalog: Catalog, workers: int | None = 1) -> GroupKey:
    """Group the rows by operation. The result is cached in `catalog`."""
    names, templates = catalog.function.labels, catalog.template.labels

    def find_operations(start: int) -> list[str]:
        return [
            (catalog.is_kernel[index] and find_operation(names[index]))
            or templates[catalog.template_by_function[index]]
            for index in range(start, min(start + _NAMES_PER_TASK, len(names)))
        ]

    if catalog.operation is None:
        starts = range(0, len(names), _NAMES_PER_TASK)
        with closing(map_parallel(find_operations, starts, workers)) as batches:
            operation_by_function, labels = factorize_labels(chain.from_iterable(batches))
        catalog.operation = GroupKey(
            look_up(operation_by_function, catalog.function.by_row), labels
        )
    return catalog.operation


# All of GROUP_KEYS except `category`, which partitions cells instead of rows.
_KEY_GETTERS: dict[str, Callable[[Catalog], GroupKey]] = {
    "kernel": lambda catalog: catalog.function,
    "symbol": lambda catalog: catalog.symbol,
    "template": lambda catalog: catalog.template,
    "operation": compute_operation_key,
    "source": lambda catalog: catalog.source,
    "arch": lambda catalog: catalog.arch,
    "file": lambda catalog: catalog.file,
}


def get_group_key(snapshot: Snapshot, name: str) -> GroupKey:
    return _KEY_GETTERS[name](snapshot.catalog)


def rank_groups(key: GroupKey, amounts: Ints) -> list[tuple[int, int]]:
    """Return (group index, sum of `amounts`) pairs, largest first, omitting zero sums."""
    has_key = key.by_row != NONE
    sums = sum_by_group(key.by_row[has_key], amounts[has_key], len(key.labels))
    order = np.argsort(-sums, kind="stable")[: np.count_nonzero(sums)]
    return list(zip(order.tolist(), sums[order].tolist(), strict=True))


def parse_group_keys(by: str | Sequence[str]) -> tuple[str, ...]:
    tokens = [token for text in ([by] if isinstance(by, str) else by) for token in text.split(",")]
    keys = tuple(dict.fromkeys(token.strip() for token in tokens))
    for key in keys:
        require_choice("group by", key, GROUP_KEYS)
    return keys
