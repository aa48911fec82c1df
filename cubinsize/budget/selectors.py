"""Resolves the `name`, `match`, `arch` and `file` selectors of a rule to subjects."""

import re
from collections.abc import Iterator
from functools import cache, cached_property, partial
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from cubinsize.arrays import Ints, find_true_indices, group_pairs, list_unique, to_ints
from cubinsize.budget.baseline import BaselineValues
from cubinsize.budget.pattern_index import PatternIndex
from cubinsize.budget.renames import pair_orphaned_entries
from cubinsize.budget.schema import DEFAULT_ENTRY, GENERATED, Rule
from cubinsize.budget.subjects import BudgetContext, SubjectTable
from cubinsize.file_names import get_base_name
from cubinsize.model.rows import NONE
from cubinsize.model.symbol_tags import get_tag
from cubinsize.pairing.functions import get_unqualified_name
from cubinsize.pairing.templates import pair_renamed_names
from cubinsize.query.select import find_nearest_name

_MAX_HINTS = 50  # each hint searches all names
_KERNEL_ENTRY = re.compile(r"[)>]$|\) in |…#")  # a parameter list, or a truncated name
_NAMESPACE = re.compile(r"(?:\b\w+|\(anonymous namespace\))::")


class UnmatchedSelector(NamedTuple):
    key: Literal["arch", "file", "name", "match", "scope"]  # "scope": only the combination fails
    text: str = ""
    nearest: str | None = None


class ResolvedEntry(NamedTuple):
    """The kernels or templates that a table entry applies to."""

    specificity: int  # 0 for the default entry, 1 with a `*`, 2 for a template, 3 for a kernel
    keys: list[int]  # function or template indices, according to the rule's kind
    new_name: str | None = None  # set if the subject was renamed


class SubjectSelector:
    def __init__(self, context: BudgetContext, baseline: BaselineValues | None) -> None:
        self._context, self._baseline, self._catalog = context, baseline, context.catalog
        self._entry_names = {rule.name[0] for rule in context.budget.rules if rule.table}
        self._templates = dict(enumerate(self._catalog.template.labels))
        self._find_keys = cache(self._search_keys)
        self._hint_counter = count()

    def select_subjects(self, rule: Rule, subjects: SubjectTable) -> Ints:
        if rule.table:
            indices = subjects.find_indices(self.resolve_entry(rule).keys)
        elif texts := rule.name or rule.match:
            keys = {
                key for text in texts for key in self._find_keys(rule.kind, bool(rule.name), text)
            }
            indices = subjects.find_indices(keys)
        else:
            indices = None
        if rule.kind != "kernel" or not (rule.arch or rule.file):  # other tables are per scope
            return to_ints(np.arange(len(subjects))) if indices is None else indices
        in_scope = subjects.subject_by_row[self._context.get_scope(rule.arch, rule.file)]
        in_scope = np.unique(in_scope[in_scope != NONE])
        return (
            in_scope if indices is None else np.intersect1d(indices, in_scope, assume_unique=True)
        )

    @cached_property
    def baseline_selector(self) -> SubjectSelector:
        assert self._baseline
        return SubjectSelector(self._baseline.context, None)

    def resolve_entry(self, rule: Rule) -> ResolvedEntry:
        (name,), is_kernel_rule = rule.name, rule.kind == "kernel"
        if name == DEFAULT_ENTRY:
            return ResolvedEntry(
                0, [*(self._kernels if is_kernel_rule else self.kernels_by_template)]
            )
        new_name = None
        if name not in self._templates_by_entry:
            if is_kernel_rule and (kernels := self._kernels_by_entry.get(name)):
                return ResolvedEntry(3, kernels)
            if (new_name := self._template_renames.get(name)) is None:
                new_name = self._kernel_renames.get(name) if is_kernel_rule else None
                return ResolvedEntry(
                    3, self._kernels_by_entry[new_name] if new_name else [], new_name
                )
        keys = self._templates_by_entry[new_name or name]
        if is_kernel_rule:
            keys = [kernel for key in keys for kernel in self.kernels_by_template.get(key, [])]
        return ResolvedEntry(1 if "*" in name else 2, keys, new_name)

    def find_unmatched_selectors(self, rule: Rule, matched: Ints) -> list[UnmatchedSelector]:
        """Test each element of a list too, so that a renamed kernel cannot escape its limit."""
        if rule.table:  # an entry may outlive its subject, unless it is a hard limit
            is_unmatched = rule.fixed and not self.resolve_entry(rule).keys
            return [UnmatchedSelector("name", rule.name[0])] if is_unmatched else []
        unmatched = list(self._iter_unmatched_elements(rule))
        return unmatched or ([] if len(matched) else [UnmatchedSelector("scope")])

    def _iter_unmatched_elements(self, rule: Rule) -> Iterator[UnmatchedSelector]:
        for arch in rule.arch:
            if not any(present.matches_any([arch]) for present in self._catalog.architectures):
                yield UnmatchedSelector("arch", arch)
        for pattern in rule.file:
            if not self._context.find_files((pattern,)):
                nearest = None
                if next(self._hint_counter) < _MAX_HINTS:
                    names = [get_base_name(file.name) for file in self._context.snapshot.files]
                    nearest = find_nearest_name(pattern, names)
                yield UnmatchedSelector("file", pattern, nearest)
        for text in rule.name or rule.match:
            if not self._find_keys(rule.kind, bool(rule.name), text):
                wants_hint = next(self._hint_counter) < _MAX_HINTS
                nearest = self._find_nearest_name(rule, text) if wants_hint else None
                yield UnmatchedSelector("name" if rule.name else "match", text, nearest)

    def _search_keys(self, rule_kind: str, is_exact: bool, text: str) -> list[int]:
        """Return the kernels or templates that one `name` (`is_exact`) or `match` selects."""
        if rule_kind == "kernel":
            keys = (
                self._kernels_by_name.get(text)
                if is_exact
                else self._kernel_index.find_matches(text)
            )
            keys = keys or self._kernels_by_symbol.get(text, [])
        else:
            keys = (
                self._templates_by_name.get(text, [])
                if is_exact
                else self._template_index.find_matches(text)
            )
        # A format 1 budget may name a kernel with the hash that names now omit.
        if not keys and (tag := get_tag(text)):
            return self._find_keys(rule_kind, is_exact, text.replace(tag, "", 1))
        return keys

    @cached_property
    def kernels_by_template(self) -> dict[int, list[int]]:
        templates = self._catalog.template_by_function.tolist()
        return group_pairs((templates[kernel], kernel) for kernel in self._kernels)

    @cached_property
    def _kernels(self) -> dict[int, str]:
        names = self._catalog.function.labels
        return {
            kernel: names[kernel] for kernel in find_true_indices(self._catalog.is_kernel).tolist()
        }

    @cached_property
    def _kernel_index(self) -> PatternIndex[int]:
        return PatternIndex(self._kernels)

    @cached_property
    def _template_index(self) -> PatternIndex[int]:
        return PatternIndex(self._templates)

    @cached_property
    def _templates_by_name(self) -> dict[str, list[int]]:
        return {name: [template] for template, name in self._templates.items()}

    @cached_property
    def _templates_by_unqualified_name(self) -> dict[str, list[str]]:
        return group_pairs((get_unqualified_name(name), name) for name in self._templates.values())

    @cached_property
    def _kernels_by_name(self) -> dict[str, list[int]]:
        """Each kernel, under its name and under its template's name."""
        return group_pairs((name, kernel) for kernel, name in self._kernels.items()) | {
            self._templates[template]: kernels
            for template, kernels in self.kernels_by_template.items()
        }

    @cached_property
    def _kernels_by_symbol(self) -> dict[str, list[int]]:
        catalog, rows = self._catalog, self._catalog.is_kernel_instance
        radix = len(catalog.function.labels)
        pairs = list_unique(catalog.symbol.by_row[rows] * radix + catalog.function.by_row[rows])
        return group_pairs((catalog.symbol.labels[pair // radix], pair % radix) for pair in pairs)

    @cached_property
    def _templates_by_entry(self) -> dict[str, list[int]]:
        return group_pairs(
            (name, index)
            for index in self._templates
            for name in {
                self._context.get_template_entry(index, exact=exact) for exact in (True, False)
            }
        )

    @cached_property
    def _kernels_by_entry(self) -> dict[str, list[int]]:
        return group_pairs(
            (self._context.get_kernel_entry(index), index) for index in self._kernels
        )

    @cached_property
    def _template_renames(self) -> dict[str, str]:
        """The new name of each entry whose template was renamed to one without an entry."""
        context, baseline = self._context, self._baseline
        unlisted = {
            context.get_template_entry(index): index
            for index in self._templates
            if index not in self._listed_templates
        }
        orphans = self._entry_names - self._templates_by_entry.keys() - {DEFAULT_ENTRY}
        paired = baseline.pair_template_entries() if baseline else ()
        renames = pair_renamed_names(orphans, unlisted) | {
            old: new for old, new in paired if old in orphans and new in unlisted
        }
        # In part of a build, or one with unreadable kernels, an entry's template may still exist.
        if context.is_partial or context.is_subset or self._catalog.has_opaque_kernels.any():
            return renames
        orphans -= renames.keys() | self._kernels_by_entry.keys()
        rules = group_pairs(
            (rule.name[0], rule)
            for rule in context.budget.rules
            if rule.table == GENERATED and rule.name[0] in orphans and not rule.fixed
            if rule.kind == "template" or not _KERNEL_ENTRY.search(rule.name[0])
        )
        for name in renames.values():
            unlisted.pop(name, None)
        if rules and (templates := [t for t in unlisted.values() if t in self.kernels_by_template]):
            pairs = pair_orphaned_entries(context, baseline, rules, templates)
            renames |= {old: context.get_template_entry(new) for old, new in pairs.items()}
        return renames

    @cached_property
    def _listed_templates(self) -> set[int]:
        return {key for name in self._entry_names for key in self._templates_by_entry.get(name, ())}

    @cached_property
    def _kernel_renames(self) -> dict[str, str]:
        """Likewise for kernels. Without a baseline, the new template must have no entry either."""
        names = self._kernels_by_entry.keys() - self._entry_names
        templates = self._catalog.template_by_function.tolist()
        candidates = {
            name
            for name in names
            if templates[self._kernels_by_entry[name][0]] not in self._listed_templates
        }
        renames = pair_renamed_names(self._entry_names, candidates, partial(_NAMESPACE.sub, ""))
        paired = [
            (self._context.get_kernel_entry(kernel, old), self._context.get_kernel_entry(kernel))
            for old, new in self._template_renames.items()
            for template in self._templates_by_entry[new]
            for kernel in self.kernels_by_template.get(template, ())
        ]
        paired += self._baseline.pair_kernel_entries() if self._baseline else ()
        return renames | {old: new for old, new in paired if new in names}

    def _find_nearest_name(self, rule: Rule, text: str) -> str | None:
        if rule.kind == "kernel" and "<" in text:  # may be a kernel without its parameter list
            for name in self._kernels.values():
                if text in name:
                    return name
        template, candidates = text.partition("<")[0], self._templates_by_unqualified_name
        key = get_unqualified_name(template)
        names = candidates.get(key) or candidates.get(find_nearest_name(key, candidates) or "")
        return (find_nearest_name(template, names) or names[0]) if names else None
