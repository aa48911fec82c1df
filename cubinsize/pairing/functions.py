"""Pairs old and new functions, in passes from strict keys to loose ones."""

import re
from collections.abc import Callable, Hashable
from functools import lru_cache
from itertools import product, zip_longest
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import (
    find_max_by_group,
    find_true_indices,
    hash_sets_by_group,
    look_up,
    look_up_flag,
    to_ints,
)
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.parser import parse_leading_arguments, strip_lambda_numbers, strip_namespaces
from cubinsize.pairing.matching import NEW, OLD, BipartiteMatching, KeyFunction
from cubinsize.pairing.substitution import pair_by_substitution

_MAX_COMPARISONS = 10_000  # per ambiguous group; beyond this a heuristic match is unreliable
# Like a lambda's number, OpenMP's line and PyTorch's counter shift with an edit above them.
_POSITIONAL_SUFFIX = re.compile(r"(__omp_offloading_.+_l|triton_\w+_)\d+")


class FunctionIdentity(NamedTuple):
    name: str
    template: str
    is_kernel: bool
    source: str | None  # for internal linkage, if known
    # a hash of the kernel names in that source, which identifies it even if it is unnamed
    sibling_hash: int
    code_hash: int  # of its fingerprints on the common architectures; 0 if there are none
    size: int  # instructions, or lines of PTX if there is no SASS


def are_fingerprints_comparable(old: Snapshot, new: Snapshot) -> bool:
    return old.fingerprint_version == new.fingerprint_version is not None


class FunctionPairing:
    """The pairing of the functions of two snapshots. Each pass sees only unpaired functions."""

    def __init__(self, old: Snapshot, new: Snapshot) -> None:
        archs = set(old.catalog.arch.labels) & set(new.catalog.arch.labels)
        self._sides = [
            _list_function_identities(snapshot, archs, are_fingerprints_comparable(old, new))
            for snapshot in (old, new)
        ]
        self.matching = BipartiteMatching(*map(len, self._sides))
        self.heuristic_matches: set[int] = set()  # indices of new functions
        # Could be paired in other ways.
        self.ambiguous_matches: list[tuple[list[int], list[int]]] = []
        self._pair_by_code_and_name()
        self._pair_shifted_lambdas()
        self._pair_by_name()
        self._pair_renamed_functions()
        names = [[function.name for function in side] for side in self._sides]
        get_template = self._wrap_key_function(
            lambda function: get_unqualified_name(function.template)
        )
        self.substitutions = pair_by_substitution(self.matching, names, get_template)
        self.heuristic_matches.update(self.substitutions)

    def _pair_by_code_and_name(self) -> None:
        self._pair_by_key(
            lambda function: (
                function.code_hash and (function.code_hash, function.name, function.source)
            )
        )
        self._pair_by_key(
            lambda function: function.code_hash and (function.code_hash, function.name)
        )
        # This precedes pairing by name: after a lambda is inserted, an old name can mean a new
        # lambda.
        self._pair_by_key(
            lambda function: (
                function.code_hash and (function.code_hash, _strip_position_numbers(function))
            )
        )

    def _pair_shifted_lambdas(self) -> None:
        """Pair by size where a lambda was added or removed, since the numbers may have shifted."""
        for old_indices, new_indices in self.matching.group_unpaired(
            self._wrap_key_function(_strip_position_numbers)
        ):
            if (
                len(old_indices) != len(new_indices)
                and "'lambda" in self._sides[NEW][new_indices[0]].name
            ):
                self.heuristic_matches.update(self._pair_by_size(old_indices, new_indices))

    def _pair_by_name(self) -> None:
        self._pair_by_key(lambda function: (function.name, function.source), unique=True)
        self._pair_by_key(lambda function: (function.name, function.sibling_hash), unique=True)
        for get_key in (lambda function: function.name), _strip_position_numbers:
            for old_indices, new_indices in self.matching.group_unpaired(
                self._wrap_key_function(get_key)
            ):
                paired = self._pair_by_size(old_indices, new_indices)
                self.heuristic_matches.update(
                    paired if len(old_indices) + len(new_indices) > 2 else ()
                )
        self._pair_by_key(_strip_position_numbers)  # the groups that were too large to compare

    def _pair_renamed_functions(self) -> None:
        """Pair by signature and code, then by unique code, then by signature alone."""
        sides, matching = self._sides, self.matching
        signatures = _compute_signatures(sides, matching)
        codes = {
            (side, index): (signatures[side, index], code)
            for side, index in signatures
            if (code := sides[side][index].code_hash)
        }
        matching.pair_by_key(lambda side, index: codes.get((side, index)))
        new_templates = {function.template for function in sides[NEW]}
        for old_indices, new_indices in matching.group_unpaired(
            self._wrap_key_function(lambda function: function.code_hash)
        ):
            old_template, new_template = (
                sides[OLD][old_indices[0]].template,
                sides[NEW][new_indices[0]].template,
            )
            if len(old_indices) == len(new_indices) == 1 and (
                old_template == new_template or old_template not in new_templates
            ):
                matching.add_pair(old_indices[0], new_indices[0])
        for old_indices, new_indices in matching.group_unpaired(
            lambda side, index: signatures.get((side, index))
        ):
            paired = self._pair_by_size(old_indices, new_indices)
            # Only the function parameters differ, and there is no other candidate.
            old, new = sides[OLD][old_indices[0]], sides[NEW][new_indices[0]]
            is_only_candidate = (
                len(old_indices) == len(new_indices) == 1
                and old.template == new.template
                and parse_leading_arguments(old.name) == parse_leading_arguments(new.name)
            )
            self.heuristic_matches.update(() if is_only_candidate else paired)

    def _wrap_key_function(self, get_key: Callable[[FunctionIdentity], Hashable]) -> KeyFunction:
        """Wrap `get_key`, so that kernels pair only with kernels and an empty key pairs with
        nothing.
        """

        def get_pairing_key(side: int, index: int) -> Hashable:
            function = self._sides[side][index]
            return (function.is_kernel, key) if (key := get_key(function)) else None

        return get_pairing_key

    def _pair_by_key(
        self, get_key: Callable[[FunctionIdentity], Hashable], *, unique: bool = False
    ) -> None:
        self.matching.pair_by_key(self._wrap_key_function(get_key), unique=unique)

    def _pair_by_size(self, old_indices: list[int], new_indices: list[int]) -> list[int]:
        """Pair the functions closest in size first, and return the new ones that were paired."""

        def compute_distance(pair: tuple[int, int]) -> tuple[int, bool]:
            before, after = self._sides[OLD][pair[OLD]], self._sides[NEW][pair[NEW]]
            return abs(before.size - after.size), before.name != after.name

        if len(old_indices) + len(new_indices) > 2:
            self.ambiguous_matches.append((old_indices, new_indices))
        paired, partner = [], self.matching.partner
        if len(old_indices) * len(new_indices) <= _MAX_COMPARISONS:
            for old, new in sorted(product(old_indices, new_indices), key=compute_distance):
                if partner[OLD][old] == partner[NEW][new] == NONE:
                    self.matching.add_pair(old, new)
                    paired.append(new)
        return paired


def _strip_position_numbers(function: FunctionIdentity) -> str:
    match = _POSITIONAL_SUFFIX.fullmatch(function.name)
    return match[1] if match else strip_lambda_numbers(function.name)


def get_unqualified_name(name: str) -> str:
    return name.rpartition("::")[2]


def _list_function_identities(
    snapshot: Snapshot, archs: set[str], with_code: bool
) -> list[FunctionIdentity]:
    catalog, rows = snapshot.catalog, snapshot.rows
    count = len(catalog.function.labels)
    is_common = catalog.arch.match_rows(archs.__contains__)
    common_rows = find_true_indices(is_common & (catalog.function.by_row != NONE))
    function = catalog.function.by_row[common_rows]
    code_hashes = hash_sets_by_group(
        function, rows.fingerprint[common_rows] * np.uint64(with_code), count
    )
    sources = {
        index: unit.label for index, unit in enumerate(catalog.translation_units) if unit.is_named
    }
    static_rows = find_true_indices(
        look_up(catalog.source_by_function, catalog.function.by_row) != NONE
    )
    sibling_rows = find_true_indices(
        np.isin(catalog.source.by_row, catalog.source.by_row[static_rows])
        & catalog.is_kernel_instance
    )
    name_hashes = to_ints([*map(hash, catalog.function.labels)]).view(np.uint64)[
        catalog.function.by_row[sibling_rows]
    ]
    sibling_hashes = hash_sets_by_group(
        catalog.source.by_row[sibling_rows],
        name_hashes,
        len(catalog.source.labels) + 1,
    )
    has_sass = look_up_flag(code_hashes != 0, catalog.function.by_row)
    size = np.where(has_sass, rows.instructions, np.maximum(rows.instructions, rows.ptx_lines))
    columns = (
        catalog.function.labels,
        [catalog.template.labels[index] for index in catalog.template_by_function.tolist()],
        catalog.is_kernel.tolist(),
        [*map(sources.get, catalog.source_by_function.tolist())],
        sibling_hashes[catalog.source_by_function].tolist(),
        code_hashes.tolist(),
        find_max_by_group(function, size[common_rows], count, empty=0).tolist(),
    )
    return list(map(FunctionIdentity._make, zip(*columns, strict=True)))


def _compute_signatures(
    sides: list[list[FunctionIdentity]], matching: BipartiteMatching
) -> dict[tuple[int, int], Hashable]:
    """Return the unqualified name and the template arguments, by side and unpaired function."""

    def get_name_key(side: int, index: int) -> tuple[bool, str]:
        function = sides[side][index]
        return function.is_kernel, get_unqualified_name(function.template)

    signatures: dict[tuple[int, int], Hashable] = {}
    for group in matching.group_unpaired(get_name_key):
        arguments = [
            [
                tuple(map(_normalize_argument, parse_leading_arguments(sides[side][index].name)))
                for index in indices
            ]
            for side, indices in enumerate(group)
        ]
        longer_side, start, count = _find_added_parameters(arguments)
        for side, indices in enumerate(group):
            for index, common_arguments in zip(indices, arguments[side], strict=True):
                if side == longer_side:
                    common_arguments = common_arguments[:start] + common_arguments[start + count :]
                signatures[side, index] = get_name_key(side, index), common_arguments
    return signatures


@lru_cache(maxsize=1 << 14)
def _normalize_argument(argument: str) -> str:
    return strip_lambda_numbers(strip_namespaces(argument))


def _find_added_parameters(arguments: list[list[tuple[str, ...]]]) -> tuple[int, int, int]:
    """Return the side whose template has more parameters, their start index and their count."""
    values = [[set(column) for column in zip_longest(*side)] for side in arguments]
    longer_side = int(len(values[NEW]) > len(values[OLD]))
    longer_columns, shorter_columns = values[longer_side], values[1 - longer_side]
    count = len(longer_columns) - len(shorter_columns)

    def count_common_values(start: int) -> int:
        remaining_columns = longer_columns[:start] + longer_columns[start + count :]
        return sum(
            len(longer_values & shorter_values)
            for longer_values, shorter_values in zip(
                remaining_columns, shorter_columns, strict=True
            )
        )

    # Prefer the end, where a parameter with a default value is added.
    return (
        longer_side,
        max(range(len(shorter_columns), -1, -1), key=count_common_values) if count else 0,
        count,
    )
