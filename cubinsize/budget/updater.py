"""Moves a budget's limits to a build's values, one template at a time.

Values and amounts are multiplied by `Limit.sign`, so that raising always means loosening.
"""

from collections.abc import Callable, Iterator
from copy import replace
from fractions import Fraction
from pathlib import Path

import numpy as np

from cubinsize.arrays import Ints, group_pairs, list_unique, to_ints
from cubinsize.budget.baseline import BaselineValues
from cubinsize.budget.configuration import Mismatch, find_mismatch
from cubinsize.budget.editor import BudgetEditor, NewEntry, format_toml
from cubinsize.budget.kinds.interface import UpdateInputs, UpdateMode
from cubinsize.budget.kinds.metric import requires_known_value
from cubinsize.budget.kinds.registry import LIMIT_KINDS
from cubinsize.budget.parser import decode_budget, parse_budget
from cubinsize.budget.paths import may_omit_paths, resolve_paths
from cubinsize.budget.precedence import EffectiveLimit, resolve_rules
from cubinsize.budget.quantities import (
    MAX_AMOUNT,
    compute_generous_limit,
    compute_limit,
    parse_headroom,
)
from cubinsize.budget.results import LimitChange
from cubinsize.budget.schema import EXCEPTIONS, GENERATED, Address, Limit, Rule, get_entry_key
from cubinsize.budget.selectors import SubjectSelector
from cubinsize.budget.storage import lock_budget, rewrite_budget
from cubinsize.budget.subjects import BudgetContext
from cubinsize.findings.registry import detect_findings
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot

_MAX_PASSES = 4
_UNKNOWN = -MAX_AMOUNT  # below every signed value

# Maps (table, entry, key) to the overridden limit, the new signed amount and its TOML.
type _NewLimits = dict[tuple[str, NewEntry, str], tuple[EffectiveLimit, int, str]]


def update_budget_file(
    path: str,
    snapshot: Snapshot,
    baseline: Snapshot | None,
    mode: UpdateMode,
    *,
    headroom: str | None,
    is_partial: bool,
    measure_paths: Callable[[list[str]], Snapshot],
) -> list[LimitChange]:
    """`measure_paths` measures the budget's own paths, if `snapshot` may have only some of them."""
    with lock_budget(path) as content:
        budget = parse_budget(content, path, directory=Path(path).parent)
        fraction = parse_headroom(headroom, budget.headroom)
        context = BudgetContext(snapshot, budget, is_partial=is_partial)
        full_build = None
        if may_omit_paths(context):
            full_build = measure_paths(resolve_paths(budget)) if mode.tighten else None
            context.is_subset = not full_build or len(full_build.files) > len(snapshot.files)
        mismatch = find_mismatch(context)
        is_rejected = mismatch and (mismatch.lost_archs or not mode.update)
        if is_rejected or detect_findings(snapshot, only=budget.deny):
            return []
        first_mode = mode._replace(tighten=False) if context.is_subset else mode
        updater = _BudgetUpdater(
            context, baseline, decode_budget(content, path), first_mode, fraction
        )
        updater.edit_budget(mismatch)
        if full_build and context.is_subset:
            updater.tighten_subset(full_build)
        if updater.changes:
            rewrite_budget(path, content, updater.editor.apply_edits())
    return updater.changes


class _BudgetUpdater:
    def __init__(
        self,
        context: BudgetContext,
        baseline: Snapshot | None,
        text: str,
        mode: UpdateMode,
        headroom: Fraction,
    ) -> None:
        self._context, self._catalog = context, context.catalog
        self._baseline = BaselineValues(baseline, context) if baseline else None
        self._mode, self._headroom = mode, headroom
        self.changes: list[LimitChange] = []
        self._start_pass(text)

    def _start_pass(self, text: str) -> None:
        self.editor = BudgetEditor(text, self._context.budget)
        self._selector = SubjectSelector(self._context, self._baseline)
        self._raised_limits: _NewLimits = {}
        self._inherited_limits: _NewLimits = {}  # from the default entry
        self._optional_keys: dict[Address, list[str]] = {}  # the new `optional` of each rule
        self._raised_templates: set[str] = set()  # those that exceeded the default entry

    def _apply_edits(self) -> None:
        text, budget = self.editor.apply_edits(), self._context.budget
        self._context.budget = parse_budget(text, budget.name or "", directory=budget.directory)
        self._start_pass(text)

    def edit_budget(self, mismatch: Mismatch | None) -> None:
        self._rename_entries()
        if mismatch:
            self._accept_configuration(mismatch)
        for kind in LIMIT_KINDS:
            baseline = self._baseline.snapshot if self._baseline else None
            self.changes += kind.update(
                UpdateInputs(self._context, baseline), self.editor, self._mode
            )
        # A new exception overrides every rule above it, including one that allowed more.
        for _ in range(_MAX_PASSES):
            self._adjust_limits()
            if not any(table == EXCEPTIONS for table, _, _ in self._raised_limits):
                break
            self._apply_edits()

    def tighten_subset(self, full_build: Snapshot) -> None:
        """Lower the entries of the build's templates, which may have kernels in other files too."""
        self._apply_edits()
        selector, context = self._selector, BudgetContext(full_build, self._context.budget)
        for rule, _, limits in resolve_rules(context, SubjectSelector(context, None)):
            is_entry = rule.table and not rule.is_default and not rule.fixed
            if is_entry and selector.resolve_entry(rule).keys:
                for effective in limits:
                    self._lower_limit(effective, effective.indices)

    def _rename_entries(self) -> None:
        """Record renames in the file, because the next baseline will not show them."""
        renames = {
            (rule.address[:-1], name): rule  # an entry can be two rules, and a name is used once
            for rule in self._context.budget.rules
            if rule.table and (name := (entry := self._selector.resolve_entry(rule)).new_name)
            if entry.specificity < 3 or all(map(self._context.has_stable_name, entry.keys))
        }
        for (_, name), rule in sorted(renames.items(), key=lambda rename: rename[0][1]):
            self.editor.rename_entry(rule, name)
            location = self._context.budget.format_location(rule.header, rule.line)
            self.changes.append(
                LimitChange(location, rule.line, name, "name", rule.name[0], name, rule.kind)
            )
        if renames:
            self._apply_edits()

    def _accept_configuration(self, mismatch: Mismatch) -> None:
        budget, expected, actual = self._context.budget, mismatch.budget, mismatch.build
        for key, old, new, differs in (
            ("archs", expected.archs, actual.archs, mismatch.new_archs),
            ("toolkit", expected.toolkits, actual.toolkits, mismatch.has_other_toolkit),
        ):
            if differs:
                self.editor.replace_value(
                    (key,), format_toml(new[0] if key == "toolkit" and not new[1:] else new)
                )
                line = budget.setting_lines[key]
                location = budget.format_location(key, line)
                texts = ", ".join(old), ", ".join(new)
                self.changes.append(LimitChange(location, line, None, key, *texts, "setting"))

    def _adjust_limits(self) -> None:
        resolved_rules = resolve_rules(self._context, self._selector)
        # An entry that seems unused may be for a kernel that cannot be read.
        removes_unused = self._mode.tighten and not self._catalog.has_opaque_kernels.any()
        used_addresses = {
            rule.address
            for rule, _, _ in resolved_rules
            if rule.fixed or not rule.table or self._selector.resolve_entry(rule).keys
        }
        for rule, matched, limits in sorted(
            resolved_rules, key=lambda resolved: resolved.rule.line or 0
        ):
            if removes_unused and rule.address not in used_addresses:
                self.editor.remove_entry(rule)
                for limit in rule.limits:
                    self._record_change(rule, limit, None)
            for effective in limits:
                if rule.fixed or effective.limit.is_growth:
                    continue
                if rule.is_default:
                    self._inherit_default(effective)
                remaining = effective.indices
                if self._mode.update:
                    remaining = self._raise_limit(effective)
                    self._accept_unknown_values(effective)
                if self._mode.tighten:
                    # The default entry is for future templates, so it follows the largest of all.
                    self._lower_limit(effective, matched if rule.is_default else remaining)
        for address, keys in self._optional_keys.items():
            self.editor.set_value((*address, "optional"), format_toml(keys))
        self._optional_keys = {}
        self._add_entries()

    def _accept_unknown_values(self, effective: EffectiveLimit) -> None:
        rule, limit, subjects, indices, _ = effective
        known, is_lower_bound = subjects.get_values(limit.metric).select(indices)
        budget, key = self._context.budget, str(limit.address[-1])
        if (
            is_lower_bound.any()
            and not self._context.is_partial
            and requires_known_value(budget, rule, limit, known)
        ):
            self._optional_keys.setdefault(rule.address, [*rule.optional_keys]).append(key)
            location, subject = (
                budget.format_location(rule.header, limit.line),
                ", ".join(rule.name) or None,
            )
            self.changes.append(
                LimitChange(
                    location,
                    limit.line,
                    subject,
                    limit.metric,
                    int(limit.amount),
                    "optional",
                    rule.kind,
                )
            )

    def _add_entries(self) -> None:
        listed = {rule.name[0] for rule in self._context.budget.rules if rule.table == GENERATED}
        inherited = {
            key: new_limit
            for key, new_limit in self._inherited_limits.items()
            if self._mode.tighten or key[1].name in self._raised_templates
            if key[1].name not in listed
        }
        tables: dict[str, dict[NewEntry, dict[str, str]]] = {GENERATED: {}, EXCEPTIONS: {}}
        last_overridden_line = 0
        unknown_keys: dict[NewEntry, list[str]] = {}
        for (table, entry, key), (old, amount, text) in (inherited | self._raised_limits).items():
            tables[table].setdefault(entry, {})[key] = text
            if table == GENERATED and self._is_partly_unknown(old, entry):
                unknown_keys.setdefault(entry, []).append(key)
            self._record_change(old.rule, old.limit, amount, entry.name)
            if table == EXCEPTIONS:
                last_overridden_line = max(last_overridden_line, old.rule.line or 0)
        for entry, keys in unknown_keys.items():
            if entry.name not in listed:
                tables[GENERATED][entry]["optional"] = format_toml(keys)
        self.editor.add_entries((GENERATED,), tables[GENERATED])
        # An exception must follow the rule that it overrides.
        later_tables = [
            rule.address[:-1]
            for rule in self._context.budget.rules
            if rule.table == EXCEPTIONS and (rule.line or 0) >= last_overridden_line
        ]
        self.editor.add_entries(later_tables[-1] if later_tables else None, tables[EXCEPTIONS])

    def _is_partly_unknown(self, effective: EffectiveLimit, entry: NewEntry) -> bool:
        rule = replace(effective.rule, name=(entry.name,))
        indices = self._selector.select_subjects(rule, effective.subjects)
        return bool(
            effective.subjects.get_values(effective.limit.metric).is_lower_bound[indices].any()
        )

    def _raise_limit(self, effective: EffectiveLimit) -> Ints:
        """Raise an entry, or a rule that all its subjects exceed. Otherwise add entries.

        Return the indices of the subjects that remain under the old limit.
        """
        rule, limit, subjects, indices, _ = effective
        values, hard_limits = _get_signed_values(effective, indices), effective.hard_limits[indices]
        is_exceeded = (values > limit.sign * int(limit.amount)) & (values <= hard_limits)
        if not is_exceeded.any():
            return indices
        keys, largest = subjects.key[indices], int(values[is_exceeded].max())
        remains = ~np.isin(keys, keys[is_exceeded])
        may_cover_others = rule.is_default or (rule.kind == "kernel" and self._context.is_partial)
        is_entry = rule.table and not rule.is_default
        is_all = not may_cover_others and (values[remains] == _UNKNOWN).all()
        if is_entry or (is_all and largest <= hard_limits.min()):
            hard_limit = int(hard_limits[is_exceeded].min())
            self._replace_limit(effective, *self._compute_amount(effective, largest, hard_limit))
            return to_ints([])
        table = GENERATED if rule.table == GENERATED else EXCEPTIONS
        for entry, members in self._plan_entries(effective, list_unique(keys[is_exceeded])):
            exceeded = members[is_exceeded[members]]
            largest, hard_limit = int(values[exceeded].max()), int(hard_limits[exceeded].min())
            amount, text = self._compute_amount(effective, largest, hard_limit, is_new_entry=True)
            key = get_entry_key(rule.kind, limit.metric)
            self._raised_limits[table, entry, key] = effective, amount, text
        if rule.is_default:
            templates = subjects.template[indices[is_exceeded]].tolist()
            self._raised_templates.update(map(self._context.get_template_entry, templates))
        return to_ints(indices[remains])

    def _plan_entries(
        self, effective: EffectiveLimit, exceeded_keys: list[int]
    ) -> Iterator[tuple[NewEntry, Ints]]:
        """Yield an entry per template, with the positions of its subjects in `effective.indices`.

        An exception overrides every rule. So if another rule applies to some kernels of a template,
        the entries are per kernel, provided that their names are stable.
        """
        rule, _, subjects, indices, _ = effective
        context, keys, is_kernel_rule = self._context, subjects.key[indices], rule.kind == "kernel"
        covered = set(keys.tolist())
        for template_name, template_keys in group_pairs(
            (
                context.get_template_entry(
                    self._catalog.template_by_function[key] if is_kernel_rule else key
                ),
                key,
            )
            for key in exceeded_keys
        ).items():
            groups = [(template_name, template_keys)]
            if (
                is_kernel_rule
                and not rule.table
                and all(map(context.has_stable_name, template_keys))
            ):
                template = int(self._catalog.template_by_function[template_keys[0]])
                if not covered.issuperset(self._selector.kernels_by_template[template]):
                    groups = [(context.get_kernel_entry(key), [key]) for key in template_keys]
            for name, group in groups:
                members = np.concatenate(
                    [np.arange(*keys.searchsorted([key, key + 1])) for key in group]
                )
                archs = rule.arch
                if (
                    is_kernel_rule
                    and rule.table != GENERATED
                    and len(members) < len(subjects.find_indices(group))
                ):
                    # Another rule applies on its other architectures.
                    arch_indices = list_unique(
                        self._catalog.arch.by_row[subjects.row[indices[members]]]
                    )
                    archs = tuple(
                        sorted(self._catalog.arch.labels[index] for index in arch_indices)
                    )
                yield NewEntry(name, archs, rule.file), members

    def _inherit_default(self, default: EffectiveLimit) -> None:
        """Plan an entry for each template that has none, no looser than the default entry."""
        rule, limit, subjects, indices, _ = default
        old_amount = limit.sign * int(limit.amount)
        is_lower_bound = subjects.get_values(limit.metric).is_lower_bound
        names = map(self._context.get_template_entry, subjects.template[indices].tolist())
        for name, members in group_pairs(zip(names, indices.tolist(), strict=True)).items():
            if (largest := int(_get_signed_values(default, to_ints(members)).max())) != _UNKNOWN:
                amount, text = self._compute_amount(default, largest)
                if amount >= old_amount or is_lower_bound[members].any():
                    amount, text = old_amount, self.editor.get_value_text(limit.address)
                key = get_entry_key(rule.kind, limit.metric)
                self._inherited_limits[GENERATED, NewEntry(name), key] = default, amount, text

    def _lower_limit(self, effective: EffectiveLimit, indices: Ints) -> None:
        _, limit, subjects, _, _ = effective
        largest = int(_get_signed_values(effective, indices).max(initial=_UNKNOWN))
        # Do not lower the limit if any value is a lower bound: the true value may exceed it.
        if (
            largest != _UNKNOWN
            and not subjects.get_values(limit.metric).is_lower_bound[indices].any()
        ):
            amount, text = self._compute_amount(effective, largest)
            if amount < limit.sign * int(limit.amount):
                self._replace_limit(effective, amount, text)

    def _compute_amount(
        self,
        effective: EffectiveLimit,
        value: int,
        hard_limit: int | None = None,
        *,
        is_new_entry: bool = False,
    ) -> tuple[int, str]:
        """Return the new signed amount for the signed `value`, and its TOML."""
        rule, limit = effective.rule, effective.limit
        if limit.sign < 0:  # a minimum block size needs no headroom
            return value, str(-value)
        is_generous = is_new_entry or rule.table or self._context.budget.is_generated(rule)
        compute = compute_generous_limit if is_generous else compute_limit
        amount, text = compute(
            limit.metric, value, self._headroom, self.editor.get_value_text(limit.address)
        )
        if hard_limit is not None and amount > hard_limit:
            return compute_limit(limit.metric, max(hard_limit, value), Fraction(0))
        return amount, text

    def _replace_limit(self, effective: EffectiveLimit, amount: int, text: str) -> None:
        self.editor.replace_value(effective.limit.address, text)
        self._record_change(effective.rule, effective.limit, amount)

    def _record_change(
        self, rule: Rule, limit: Limit, amount: int | None, new_entry: str = ""
    ) -> None:
        self.changes.append(
            LimitChange(
                rule=self._context.budget.format_location(rule.header, limit.line),
                line=None if new_entry else limit.line,
                subject=new_entry or ", ".join(rule.name or rule.match) or None,
                metric=limit.metric,
                old=int(limit.amount),
                new=None if amount is None else limit.sign * amount,
                kind=rule.kind,
            )
        )


def _get_signed_values(effective: EffectiveLimit, indices: Ints) -> Ints:
    known = effective.subjects.get_values(effective.limit.metric).values[indices]
    return np.where(known == NONE, _UNKNOWN, effective.limit.sign * known)
