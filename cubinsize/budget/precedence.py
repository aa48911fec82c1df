"""Resolves which limits apply to which subjects, after later rules override earlier ones.

Up to three limits apply to a subject at once: a hard limit, the last ordinary rule that matches,
and the most specific entry of [generated]. Only a rule that names its subjects overrides an entry,
so that a broad rule cannot silently disable hundreds of them.

Amounts are compared after multiplication by `Limit.sign`, so that larger always means looser.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Ints
from cubinsize.budget.quantities import MAX_AMOUNT
from cubinsize.budget.schema import GENERATED, Limit, Rule
from cubinsize.budget.selectors import SubjectSelector
from cubinsize.budget.subjects import BudgetContext, SubjectTable


class EffectiveLimit(NamedTuple):
    rule: Rule
    limit: Limit
    subjects: SubjectTable
    indices: Ints  # the subjects for which no other rule overrides it
    hard_limits: Ints  # the strictest signed hard limit of each of `subjects`


class ResolvedRule(NamedTuple):
    rule: Rule
    matched: Ints  # the indices of all subjects that its selectors match
    limits: list[EffectiveLimit]


def resolve_rules(context: BudgetContext, selector: SubjectSelector) -> list[ResolvedRule]:
    """Return the metric rules of the budget, highest precedence first."""
    states: dict[object, _PrecedenceState] = {}
    resolved = []
    for rule in _sort_by_precedence(context.budget.metric_rules, selector):
        subjects = context.get_subjects(rule)
        matched, limits = selector.select_subjects(rule, subjects), []
        for limit in rule.limits:
            if (key := (subjects, limit.metric, limit.is_growth)) not in states:
                states[key] = _PrecedenceState(len(subjects), context.budget.format)
            indices = states[key].assign_subjects(rule, limit, matched)
            limits.append(EffectiveLimit(rule, limit, subjects, indices, states[key].hard_limits))
        resolved.append(ResolvedRule(rule, matched, limits))
    return resolved


def _sort_by_precedence(rules: list[Rule], selector: SubjectSelector) -> list[Rule]:
    def get_rank(rule: Rule) -> tuple[bool, int, int]:
        specificity = selector.resolve_entry(rule).specificity if rule.table else 0
        return rule.table != GENERATED, rule.table_line or rule.line or 0, specificity

    return sorted(rules, key=get_rank)[::-1]


class _PrecedenceState:
    """The assignments of higher-precedence rules, per subject, for one metric."""

    def __init__(self, subject_count: int, format: int) -> None:
        self._is_format_1 = format == 1
        self._has_rule, self._has_entry = np.zeros((2, subject_count), np.bool_)
        # The amount of the last rule that may override a hard limit.
        self._exemptions: Ints = np.full(subject_count, -MAX_AMOUNT)
        self.hard_limits: Ints = np.full(subject_count, MAX_AMOUNT)

    def assign_subjects(self, rule: Rule, limit: Limit, matched: Ints) -> Ints:
        """Return the indices in `matched` that no earlier call overrides, and mark them."""
        amount = MAX_AMOUNT if isinstance(limit.amount, Fraction) else limit.sign * limit.amount
        is_generated = rule.table == GENERATED
        if rule.fixed:
            indices = (
                matched if rule.kind == "total" else matched[self._exemptions[matched] <= amount]
            )
            # In format 1 an ordinary rule can override a hard limit, but is not raised past it.
            limited = matched if self._is_format_1 else indices
            self.hard_limits[limited] = np.minimum(self.hard_limits[limited], amount)
        else:
            indices = matched[~(self._has_entry if is_generated else self._has_rule)[matched]]

        # In format 1 a hard limit and an ordinary rule override each other, like any two rules.
        if not rule.table and (rule.fixed or self._is_format_1):
            unset = matched[self._exemptions[matched] == -MAX_AMOUNT]
            self._exemptions[unset] = MAX_AMOUNT + 1 if limit.is_growth else amount
        if not is_generated and (not rule.fixed or self._is_format_1):
            self._has_rule[matched] = True
        if is_generated or (_is_specific(rule) and not rule.fixed and not rule.table):
            self._has_entry[matched] = True
        return indices


def _is_specific(rule: Rule) -> bool:
    return bool(rule.name or (rule.match and all(pattern.strip("*") for pattern in rule.match)))
