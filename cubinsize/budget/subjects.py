"""The subjects of rules (kernels, templates and totals), and their values in one build."""

import re
from collections.abc import Collection, Sequence
from functools import cache, cached_property, partial

import numpy as np
from xxhash import xxh3_64_hexdigest

from cubinsize.arrays import (
    Bools,
    Ints,
    compute_run_offsets,
    factorize_columns,
    find_max_by_group,
    find_true_indices,
    to_ints,
)
from cubinsize.budget.file_patterns import FileIndex, list_file_paths
from cubinsize.budget.schema import DEFAULT_ENTRY, Budget, Rule
from cubinsize.model.metrics import METRICS
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.patterns import normalize_unicode
from cubinsize.query.aggregate import Aggregate, aggregate_metric, make_row_cells
from cubinsize.query.select import select_rows_by_arch
from cubinsize.text import escape_unprintable

_MAX_ENTRY_NAME_LENGTH = 160
# A lambda's number, OpenMP's line and PyTorch's counter shift with an edit above them.
_POSITIONAL_NUMBER = re.compile(r"('lambda)\d*(?=')|^(__omp_offloading_.+_l|triton_\w+_)\d+$")


class BudgetContext:
    """A build and its budget, with caches for the values that rules request."""

    def __init__(
        self,
        snapshot: Snapshot,
        budget: Budget,
        *,
        is_partial: bool = False,
        is_subset: bool = False,
    ) -> None:
        self.snapshot, self.catalog, self.budget = snapshot, snapshot.catalog, budget
        self.is_partial = is_partial  # the build has only some of the budget's architectures
        self.is_subset = is_subset  # it has only some of the budget's paths
        self._subjects: dict[object, SubjectTable] = {}
        self.find_files = cache(self._search_files)
        self.get_scope = cache(self._compute_scope)
        self._get_arch_mask = cache(partial(select_rows_by_arch, snapshot))

    def get_subjects(self, rule: Rule) -> SubjectTable:
        """Return the subjects that `rule` selects from. Rules that share them can override it."""
        key = rule.kind if rule.kind == "kernel" else (rule.kind, rule.arch, frozenset(rule.file))
        if key not in self._subjects:
            self._subjects[key] = SubjectTable(self, rule)
        return self._subjects[key]

    @cached_property
    def file_names(self) -> list[list[str]]:
        """The paths of each file that `file` patterns are matched against."""
        return list_file_paths(self.snapshot, self.budget)

    @cached_property
    def defined_in(self) -> list[str | None]:
        """The source file of each function whose name is not unique."""
        return self.catalog.get_distinguishing_sources(
            to_ints(np.arange(len(self.catalog.function.labels)))
        )

    def get_kernel_entry(self, function: int, old_template: str = "") -> str:
        """Return the entry name of `function`, or its name before its template was renamed."""
        name, source = self.catalog.function.labels[function], self.defined_in[function]
        if old_template:
            template = self.catalog.template.labels[self.catalog.template_by_function[function]]
            name = name.replace(template, old_template, 1)
        return _make_entry_name(f"{name} in {source}" if source else name)

    def get_template_entry(self, template: int, *, exact: bool = False) -> str:
        """Return the entry name of `template`. Unless `exact`, `*` replaces a positional number."""
        name = self.catalog.template.labels[template]
        return _make_entry_name(name if exact else _POSITIONAL_NUMBER.sub(r"\1\2*", name))

    def has_stable_name(self, function: int) -> bool:
        """Return whether the kernel's entry name survives a relink and a new lambda."""
        name = self.catalog.function.labels[function]
        return not (self.defined_in[function] or _POSITIONAL_NUMBER.search(name))

    def get_template_maxima(self, rule_kind: str, metric: str) -> Ints:
        """Return the largest known value of each template's subjects."""
        subjects = self.get_subjects(Rule(rule_kind))
        return subjects.find_template_maxima(subjects.get_values(metric).values)

    def get_scope_mask(self, archs: tuple[str, ...], file_patterns: tuple[str, ...]) -> Bools:
        mask = np.zeros(len(self.snapshot.rows), np.bool_)
        mask[self.get_scope(archs, file_patterns)] = True
        return mask

    def _search_files(self, patterns: tuple[str, ...]) -> Sequence[int]:
        if not patterns:
            return range(len(self.snapshot.files))
        return sorted({index for text in patterns for index in self._file_index.find_files(text)})

    def _compute_scope(self, archs: tuple[str, ...], file_patterns: tuple[str, ...]) -> Ints:
        """Return the sorted rows that a rule's `arch` and `file` select."""
        order, files = self._rows_by_file
        rows = np.sort(order[_find_runs(files, self.find_files(file_patterns))])
        return to_ints(rows[self._get_arch_mask(archs)[rows]] if archs else rows)

    @cached_property
    def _file_index(self) -> FileIndex:
        return FileIndex(self.file_names, self.budget)

    @cached_property
    def _rows_by_file(self) -> tuple[Ints, Ints]:
        """The rows in order of their files, and those files."""
        order = to_ints(self.catalog.file.by_row.argsort(kind="stable"))
        return order, self.catalog.file.by_row[order]


def _find_runs(sorted_values: Ints, keys: Collection[int]) -> Ints:
    """Return the ascending indices at which `sorted_values` has one of `keys`."""
    sorted_keys = to_ints(sorted(keys))
    starts = sorted_values.searchsorted(sorted_keys)
    counts = sorted_values.searchsorted(sorted_keys, "right") - starts
    return to_ints(starts.repeat(counts) + compute_run_offsets(counts))


def _make_entry_name(name: str) -> str:
    """Return the key of a table entry for `name`. A long name is truncated and ends in a hash."""
    name = normalize_unicode(name)
    if 0 < len(name) <= _MAX_ENTRY_NAME_LENGTH and name.isprintable() and name != DEFAULT_ENTRY:
        return name
    digest = xxh3_64_hexdigest(ascii(name).encode())[:12]
    return f"{escape_unprintable(name[: _MAX_ENTRY_NAME_LENGTH - 20])}…#{digest}"


class SubjectTable:
    """Each kernel per file and architecture, or each template or the total in a rule's scope."""

    def __init__(self, context: BudgetContext, rule: Rule) -> None:
        self._context, self.rule = context, rule
        catalog = context.catalog
        if rule.kind == "kernel":
            rows = find_true_indices(catalog.is_kernel_instance)
            keys = [key.by_row[rows] for key in (catalog.function, catalog.file, catalog.arch)]
        elif rule.kind == "template":
            rows = context.get_scope(rule.arch, rule.file)
            rows = rows[catalog.template.by_row[rows] != NONE]
            keys = [catalog.template.by_row[rows]]
        else:
            rows = context.get_scope(rule.arch, rule.file)
            keys = [np.zeros_like(rows)]
        self._rows = rows
        self._groups, first_indices = factorize_columns(*keys)
        self.row: Ints = rows[first_indices]  # one row of each subject
        self.key: Ints = keys[0][first_indices]  # its function or template index, ascending
        self.template: Ints = catalog.template.by_row[self.row]
        self.get_values = cache(self._compute_values)

    def __len__(self) -> int:
        return len(self.row)

    @cached_property
    def subject_by_row(self) -> Ints:
        """NONE for a row that belongs to no subject."""
        subjects: Ints = np.full(len(self._context.snapshot.rows), NONE)
        subjects[self._rows] = self._groups
        return subjects

    def find_indices(self, keys: Collection[int]) -> Ints:
        """Return the sorted indices of the subjects of the functions or templates `keys`."""
        return _find_runs(self.key, keys)

    def find_template_maxima(self, values: Ints) -> Ints:
        """Reduce `values`, which are per subject, to the largest of each template."""
        count = len(self._context.catalog.template.labels)
        return find_max_by_group(self.template, values, count, empty=NONE)

    def _compute_values(self, metric: str) -> Aggregate:
        """Return the known part of `metric` per subject, which is NONE if no part is known."""
        snapshot, count = self._context.snapshot, len(self)
        if METRICS[metric].adds_up == "whole-files":
            return Aggregate(
                to_ints([self._sum_file_sizes(metric)] * count), np.zeros(count, np.bool_)
            )
        return aggregate_metric(
            snapshot,
            make_row_cells(snapshot, self._rows),
            self._groups,
            count,
            metric,
            per_instance=self.rule.kind == "kernel",
            keep_partial=True,
        )

    def _sum_file_sizes(self, metric: str) -> int:
        snapshot, patterns = self._context.snapshot, self.rule.file
        files = [snapshot.files[index] for index in self._context.find_files(patterns)]
        if metric == "package_bytes":
            names = {file.package for file in files}
            sizes = [
                package.bytes
                for package in snapshot.packages
                if not patterns or package.name in names
            ]
            return sum(sizes) if sizes else NONE
        device_bytes = int(snapshot.stored_bytes[self._rows].sum()) if metric == "host_bytes" else 0
        return sum(file.bytes for file in files) - device_bytes
