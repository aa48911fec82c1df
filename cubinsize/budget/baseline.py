"""The baseline's value for each subject. Files, kernels and instances are paired as in `diff`."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    factorize_columns,
    find_max_by_group,
    find_true_indices,
    group_pairs,
    look_up,
    sum_by_group,
    to_ints,
)
from cubinsize.budget.schema import Rule
from cubinsize.budget.subjects import BudgetContext, SubjectTable
from cubinsize.model.metrics import METRICS
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot
from cubinsize.pairing.alignment import AlignedSnapshot, SnapshotAlignment, align_snapshots
from cubinsize.pairing.templates import pair_templates
from cubinsize.query.aggregate import Aggregate

_NO_COUNTERPART = NONE - 1  # NONE means that the counterpart has no value


class AmbiguousGroups(NamedTuple):
    """Groups of kernels that could be paired in other ways, per architecture."""

    group_by_subject: Ints  # NONE if the kernel's pairing is exact
    old: Ints  # per group; NONE unless the value is known for all its kernels
    new: Ints


class BaselineValues:
    def __init__(self, snapshot: Snapshot, new: BudgetContext) -> None:
        self.snapshot, self._new = snapshot, new
        self.get_values = cache(self._compute_values)
        self.get_groups = cache(self._compute_groups)

    @cached_property
    def alignment(self) -> SnapshotAlignment:
        return align_snapshots(self.snapshot, self._new.snapshot, (), ())

    @cached_property
    def context(self) -> BudgetContext:
        # `file` patterns describe the new build, so each old file takes its counterpart's names.
        old = BudgetContext(self.snapshot, self._new.budget)
        new_names = dict(enumerate(self._new.file_names))
        pairs = zip(self.alignment.old.file_ids.tolist(), old.file_names, strict=True)
        old.file_names = [new_names.get(file_id, names) for file_id, names in pairs]
        return old

    @cached_property
    def _new_templates(self) -> Ints:
        return pair_templates(self.alignment)

    @cached_property
    def instantiations(self) -> dict[tuple[str, bool], list[str]]:
        """The names of the new build's functions, by template and by whether they were added."""
        alignment = self.alignment
        functions = zip(alignment.template, alignment.old_name, alignment.new_name, strict=True)
        return group_pairs(((template, not old), new) for template, old, new in functions if new)

    @cached_property
    def template_names(self) -> set[str]:
        """The entry names of the baseline's templates."""
        count = len(self.context.catalog.template.labels)
        return set(map(self.context.get_template_entry, range(count)))

    def get_template_maxima(self, rule_kind: str, metric: str) -> Ints:
        """Return the largest old value of the subjects of each of the new build's templates."""
        subjects = self._new.get_subjects(Rule(rule_kind))
        return subjects.find_template_maxima(self.get_values(subjects, metric).values)

    def pair_template_entries(self) -> list[tuple[str, str]]:
        """Return the old and the new entry name of each template that both builds have."""
        return [
            (self.context.get_template_entry(old), self._new.get_template_entry(new))
            for old, new in enumerate(self._new_templates.tolist())
            if new < len(self._new.catalog.template.labels)
        ]

    def pair_kernel_entries(self) -> list[tuple[str, str]]:
        return [
            (self.context.get_kernel_entry(old), self._new.get_kernel_entry(new))
            for old, new in enumerate(self.alignment.old.function_ids.tolist())
            if new < len(self._new.catalog.function.labels)
        ]

    def _compute_values(self, new: SubjectTable, metric: str) -> Aggregate:
        """Return the old value of each of `new`: NONE for a new kernel, and 0 for a new sum."""
        old = self.context.get_subjects(new.rule)
        known, is_lower_bound = old.get_values(metric)
        if new.rule.kind == "kernel":
            known, flags = self._map_kernel_columns(old, new, known, to_ints(is_lower_bound))
            return Aggregate(known, flags > 0)
        keys = self._new_templates[old.key] if new.rule.kind == "template" else old.key
        old_ids, new_ids, count = _factorize_jointly([keys], [new.key])
        sums = sum_by_group(old_ids, np.maximum(known, 0), count)
        existed = np.bincount(old_ids, minlength=count) > 0
        sums[existed & (find_max_by_group(old_ids, known, count, empty=NONE) == NONE)] = NONE
        return Aggregate(sums[new_ids], sum_by_group(old_ids, is_lower_bound, count)[new_ids] > 0)

    def _map_kernel_columns(
        self, old: SubjectTable, new: SubjectTable, *columns: Ints
    ) -> Iterator[Ints]:
        """Yield each of `columns`, which are per subject of `old`, per subject of `new`.

        The counterpart is in the same file, or else has the paired instances, or is in any file.
        """
        before, after = self.alignment.old, self.alignment.new
        paired_rows = find_true_indices((after.partner != NONE) & (new.subject_by_row != NONE))
        partners = old.subject_by_row[after.partner[paired_rows]]
        joins = [
            _factorize_jointly(_get_keys(before, old)[:length], _get_keys(after, new)[:length])
            for length in (3, 2)  # with and without the file
        ]
        for column in columns:
            values, in_any_file = (
                find_max_by_group(old_ids, column, count, empty=_NO_COUNTERPART)[new_ids]
                for old_ids, new_ids, count in joins
            )
            by_partner = find_max_by_group(
                new.subject_by_row[paired_rows],
                look_up(column, partners),
                len(new),
                empty=_NO_COUNTERPART,
            )
            for fallback in (by_partner, in_any_file):
                values = np.where(values == _NO_COUNTERPART, fallback, values)
            yield np.maximum(values, NONE)

    def _compute_groups(self, new: SubjectTable, metric: str) -> AmbiguousGroups:
        alignment, old = self.alignment, self.context.get_subjects(new.rule)
        old_keys, new_keys = (
            [alignment.ambiguous_group[side.function[subjects.row]], side.arch[subjects.row]]
            for side, subjects in ((alignment.old, old), (alignment.new, new))
        )
        old_ids, new_ids, count = _factorize_jointly(old_keys, new_keys)

        def aggregate_groups(subjects: SubjectTable, group_ids: Ints) -> Ints:
            known, is_lower_bound = subjects.get_values(metric)
            totals = find_max_by_group(group_ids, known, count, empty=NONE)
            if METRICS[metric].adds_up == "sum":
                totals = np.where(totals == NONE, NONE, sum_by_group(group_ids, known, count))
            is_unknown: Bools = sum_by_group(group_ids, is_lower_bound | (known == NONE), count) > 0
            return np.where(is_unknown, NONE, totals)

        return AmbiguousGroups(
            np.where(new_keys[0] == NONE, NONE, new_ids),
            aggregate_groups(old, old_ids),
            aggregate_groups(new, new_ids),
        )


def _get_keys(side: AlignedSnapshot, subjects: SubjectTable) -> list[Ints]:
    return [column[subjects.row] for column in (side.function, side.arch, side.file)]


def _factorize_jointly(old: list[Ints], new: list[Ints]) -> tuple[Ints, Ints, int]:
    """Return common ids for the keys in the columns `old` and `new`, and the number of ids."""
    ids, first_indices = factorize_columns(*map(np.concatenate, zip(old, new, strict=True)))
    return ids[: len(old[0])], ids[len(old[0]) :], len(first_indices)
