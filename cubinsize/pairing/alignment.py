"""Gives two snapshots common ids, and pairs each function instance with its counterpart."""

from dataclasses import dataclass

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    compute_run_starts,
    factorize_columns,
    find_true_indices,
    look_up,
    to_ints,
)
from cubinsize.model.architecture import parse_architecture
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot
from cubinsize.pairing.files import find_unpaired_libraries, pair_files
from cubinsize.pairing.functions import FunctionPairing, are_fingerprints_comparable
from cubinsize.pairing.matching import NEW, OLD
from cubinsize.pairing.substitution import TypeSubstitution
from cubinsize.query.select import Patterns, select_rows, select_rows_by_name


@dataclass(frozen=True)
class AlignedSnapshot:
    """One side of an alignment. The arrays are per row, and their ids are common to both sides."""

    snapshot: Snapshot
    function: Ints
    arch: Ints
    file: Ints
    selected: Bools
    partner: Ints  # the row on the other side, or NONE
    file_ids: Ints  # the common id of each file
    function_ids: Ints  # the common id of each function in the catalog
    unpaired_libraries: list[int]  # indices of the files that were added or removed


@dataclass(frozen=True)
class SnapshotAlignment:
    old: AlignedSnapshot
    new: AlignedSnapshot
    archs: list[str]
    # Indexed by common function id:
    old_name: list[str | None]
    new_name: list[str | None]
    template: list[str]  # the new one, if there is one
    defined_in: list[str | None]  # likewise
    is_kernel: Bools
    heuristic_matches: set[int]
    substitutions: dict[int, TypeSubstitution]  # the renamed types that paired them
    ambiguous_group: Ints  # the group within which the pairing is ambiguous, or NONE
    has_comparable_fingerprints: bool

    def get_paired_rows(self) -> tuple[Ints, Ints]:
        """Return the old and the new row of each paired instance."""
        new_rows = find_true_indices(self.new.partner != NONE)
        return self.new.partner[new_rows], new_rows


def align_snapshots(
    old: Snapshot, new: Snapshot, match: Patterns, arch: Patterns
) -> SnapshotAlignment:
    snapshots, pairing = (old, new), FunctionPairing(old, new)
    function_ids = pairing.matching.assign_common_ids()
    contents = [
        (snapshot.file_by_row, look_up(ids, snapshot.catalog.function.by_row))
        for snapshot, ids in zip(snapshots, function_ids, strict=True)
    ]
    file_ids = pair_files(old.files, new.files, contents)
    archs = sorted({*old.catalog.arch.labels, *new.catalog.arch.labels}, key=parse_architecture)
    sides = [
        AlignedSnapshot(
            snapshot,
            function=contents[index][1],
            arch=look_up(
                [*map(archs.index, snapshot.catalog.arch.labels)], snapshot.catalog.arch.by_row
            ),
            file=file_ids[index][snapshot.file_by_row],
            selected=select_rows(snapshot, (), arch),
            partner=np.full(len(snapshot.rows), NONE),
            file_ids=file_ids[index],
            function_ids=function_ids[index],
            unpaired_libraries=find_unpaired_libraries(
                snapshot.files, file_ids[index], file_ids[1 - index]
            ),
        )
        for index, snapshot in enumerate(snapshots)
    ]
    _pair_instances(*sides)

    count = sum(map(len, function_ids))
    is_matched = np.full(count + 1, not match)
    for side in sides:
        is_matched[side.function[select_rows_by_name(side.snapshot, match)]] = True
    names: list[list[str | None]] = [[None] * count, [None] * count]
    defined_in: list[str | None] = [None] * count
    templates, is_kernel = [""] * count, np.zeros(count, np.bool_)
    for side, side_names in zip(sides, names, strict=True):
        side.selected[:] &= is_matched[side.function]  # either name selects a renamed kernel
        catalog, ids = side.snapshot.catalog, side.function_ids
        is_kernel[ids] = catalog.is_kernel
        duplicates = find_true_indices(catalog.has_duplicate_name)
        for function_id, source in zip(
            ids[duplicates], catalog.get_distinguishing_sources(duplicates), strict=True
        ):
            defined_in[function_id] = source
        functions = zip(
            ids.tolist(),
            catalog.function.labels,
            catalog.template_by_function.tolist(),
            strict=True,
        )
        for function_id, name, template in functions:
            side_names[function_id], templates[function_id] = (
                name,
                catalog.template.labels[template],
            )
    return SnapshotAlignment(
        sides[OLD],
        sides[NEW],
        archs,
        names[OLD],
        names[NEW],
        templates,
        defined_in,
        is_kernel,
        pairing.heuristic_matches,
        pairing.substitutions,
        _merge_ambiguous_groups(pairing.ambiguous_matches, function_ids, count),
        are_fingerprints_comparable(old, new),
    )


def _merge_ambiguous_groups(
    ambiguous_matches: list[tuple[list[int], list[int]]],
    function_ids: tuple[Ints, Ints],
    count: int,
) -> Ints:
    """Return the group of each function. Ambiguous matches that share a function are merged."""
    group = np.full(count, NONE)
    for group_id, (old_indices, new_indices) in enumerate(ambiguous_matches):
        members = np.append(function_ids[OLD][old_indices], function_ids[NEW][new_indices])
        if (earlier := group[members]).max() != NONE:
            group[np.isin(group, earlier[earlier != NONE])] = group_id
        group[members] = group_id
    return group


def _pair_instances(old: AlignedSnapshot, new: AlignedSnapshot) -> None:
    """Pair rows per function and architecture, preferring paired files and then equal code."""
    for by_file, by_code in ((True, True), (True, False), (False, True), (False, False)):
        unpaired_rows = [
            find_true_indices((side.function != NONE) & (side.partner == NONE))
            for side in (old, new)
        ]
        columns = [
            (
                side.function[rows],
                side.arch[rows],
                side.file[rows] * by_file,
                to_ints(side.snapshot.rows.fingerprint[rows] >> 40) * by_code,
            )
            for side, rows in zip((old, new), unpaired_rows, strict=True)
        ]
        key, first_indices = factorize_columns(*map(np.concatenate, zip(*columns, strict=True)))
        old_key, new_key = np.split(key, [len(unpaired_rows[OLD])])
        old_count, new_count = (
            np.bincount(side_keys, minlength=len(first_indices)) for side_keys in (old_key, new_key)
        )

        # Pair the n-th new row of each key with the n-th old row.
        old_order, new_order = old_key.argsort(kind="stable"), new_key.argsort(kind="stable")
        key = new_key[new_order]
        rank = np.arange(len(key)) - compute_run_starts(new_count)[key]
        has_partner = rank < old_count[key]
        new_rows = unpaired_rows[NEW][new_order[has_partner]]
        old_rows = unpaired_rows[OLD][
            old_order[(compute_run_starts(old_count)[key] + rank)[has_partner]]
        ]
        old.partner[old_rows], new.partner[new_rows] = new_rows, old_rows
