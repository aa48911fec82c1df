"""Limits on the metrics of kernels, templates and totals, including the ceiling."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    find_max_by_group,
    find_true_indices,
    group_pairs,
    list_unique,
    look_up,
    to_ints,
)
from cubinsize.budget import messages
from cubinsize.budget.kinds.interface import EvaluationInputs, LimitKind
from cubinsize.budget.kinds.metric_parser import parse_metric_table
from cubinsize.budget.precedence import ResolvedRule, resolve_rules
from cubinsize.budget.quantities import MAX_AMOUNT
from cubinsize.budget.results import (
    EntryKind,
    Formatter,
    LimitResult,
    Outcome,
    ReasonCode,
    SubjectResult,
    create_setting_result,
)
from cubinsize.budget.schema import (
    EXCEPTIONS,
    GENERATED,
    METRICS_BY_RULE_KIND,
    Budget,
    Limit,
    Rule,
)
from cubinsize.budget.selectors import UnmatchedSelector
from cubinsize.constants import CEILING_WARNING_RATIO
from cubinsize.model.metrics import METRICS
from cubinsize.model.rows import NONE

_MAX_PATTERN_LENGTH = 80  # a suggested command names the template of a longer kernel name


def _evaluate_rules(inputs: EvaluationInputs) -> Iterator[LimitResult]:
    evaluators = [_evaluate_ceiling(inputs)]
    for resolved in resolve_rules(inputs.context, inputs.selector):
        evaluators += _evaluate_rule(inputs, resolved)
    # Hundreds of table entries can lack the same metric, which is reported once.
    for group in group_pairs(
        ((evaluator.subjects, evaluator.limit.metric), evaluator)
        for evaluator in evaluators
        if len(evaluator.unreported_indices)
    ).values():
        indices = np.concatenate([evaluator.unreported_indices for evaluator in group])
        group[0].add_unknown_subjects("unchecked", indices, "partly-unknown")
    yield from (evaluator.result for evaluator in evaluators)
    if count := sum(evaluator.needs_full_build for evaluator in evaluators):
        result = create_setting_result("--partial", "partial-build")
        result.add_subject(
            "unchecked", "unknown", messages.format_partial_build, why="partial-build", count=count
        )
        yield result


def _evaluate_ceiling(inputs: EvaluationInputs) -> LimitEvaluator:
    budget, snapshot = inputs.context.budget, inputs.context.snapshot
    line = budget.setting_lines.get("ceiling")
    limit: Limit = Limit("reachable_instructions", budget.ceiling, line=line)
    rule = Rule(
        "kernel",
        (limit,),
        warn_at=Fraction(CEILING_WARNING_RATIO),
        optional=bool(budget.rules),  # otherwise a pass would have checked nothing
        setting="ceiling",
    )
    evaluator = LimitEvaluator(inputs, rule, limit)
    indices = to_ints(np.arange(len(evaluator.subjects)))
    evaluator.evaluate(indices, indices)
    if (is_unreadable := snapshot.catalog.has_opaque_kernels).any():
        file_indices = list_unique(snapshot.file_by_row[is_unreadable])
        evaluator.add_subject(
            "unchecked",
            "unknown",
            messages.format_unreadable_kernels,
            why="unreadable-kernels",
            about=tuple(snapshot.files[index].name for index in file_indices),
            is_partly_checked=bool(len(indices)),
            is_preexisting=bool(
                inputs.baseline and inputs.baseline.context.catalog.has_opaque_kernels.any()
            ),
        )
    return evaluator


def _evaluate_rule(inputs: EvaluationInputs, resolved: ResolvedRule) -> list[LimitEvaluator]:
    rule, matched, effective_limits = resolved
    unmatched = inputs.selector.find_unmatched_selectors(rule, matched)
    lacks_arch = inputs.context.is_partial and any(selector.key == "arch" for selector in unmatched)
    shared_subjects = [
        describe_unmatched_selector(inputs, rule, selector)
        for selector in unmatched
        if not (lacks_arch and selector.key == "arch")
    ]
    evaluators, is_overridden = [], len(matched) and not rule.table
    for effective in effective_limits:
        evaluators.append(evaluator := LimitEvaluator(inputs, rule, effective.limit))
        evaluator.needs_full_build = lacks_arch and not len(matched)
        if evaluator.evaluate(matched, effective.indices):
            is_overridden = False
    if is_overridden:
        formatter, fields = messages.format_overridden, _get_selector_fields(rule)
        shared_subjects.append(
            SubjectResult(rule, None, "warning", "overridden", formatter, **fields)
        )
    for evaluator in evaluators:
        evaluator.result.subjects[:0] = shared_subjects
    return evaluators


def describe_unmatched_selector(
    inputs: EvaluationInputs, rule: Rule, selector: UnmatchedSelector
) -> SubjectResult:
    key, text, nearest = selector
    return SubjectResult(
        rule,
        None,
        "unchecked",
        "no-match",
        messages.format_no_match,
        **_get_selector_fields(rule),
        why=key,
        about=(text, *inputs.context.catalog.arch.labels) if key == "arch" else (text,),
        nearest=nearest,
        arguments=inputs.commands.build_listing(rule),
    )


def _get_selector_fields(rule: Rule) -> dict[str, Any]:
    return {
        "subject": ", ".join(rule.name or rule.match) or None,
        "arch": ",".join(rule.arch) or None,
        "file": ", ".join(rule.file) or None,
    }


def requires_known_value(budget: Budget, rule: Rule, limit: Limit, known: Ints) -> bool:
    """Return whether `limit` fails if its subjects, with the `known` values, are partly unknown."""
    if rule.optional or limit.address[-1:] in [(key,) for key in rule.optional_keys]:
        return False
    # Format 2 has entries for lower bounds too, so only the loss of all values is a sure change.
    was_known = budget.format >= 3 or bool((known == NONE).all())
    is_generated = budget.is_generated(rule) and not rule.is_default and not limit.is_growth
    return rule.fixed or (is_generated and was_known)


class LimitEvaluator:
    """Compares the subjects of one limit with it. All indices refer to `subjects`."""

    def __init__(self, inputs: EvaluationInputs, rule: Rule, limit: Limit) -> None:
        self._context, self._baseline, _, self._commands = inputs
        self.rule, self.limit, self.result = rule, limit, LimitResult(rule, limit)
        self.subjects = self._context.get_subjects(rule)
        self.unreported_indices = to_ints([])  # the partly unknown subjects of a table entry
        self.needs_full_build = self.requires_value = False
        self._selector_fields = _get_selector_fields(rule)

    def evaluate(self, matched: Ints, indices: Ints) -> bool:
        """Apply the limit to `indices`, the part of `matched` that no other rule overrides.

        Return False if there is nothing to apply it to.
        """
        if not len(indices):
            return False
        known, is_lower_bound = self.subjects.get_values(self.limit.metric)
        if not self.rule.table and (known[matched] == NONE).all():
            arguments = self._commands.build("report")
            self.add_subject(
                "unchecked",
                "unknown",
                messages.format_unmeasurable,
                why="unmeasurable",
                arguments=arguments,
            )
        elif not (is_lower_bound[indices] | (known[indices] != NONE)).any():
            return False
        elif self.limit.is_growth and self._baseline is None:
            self.add_subject("unchecked", "no-baseline", messages.format_no_baseline)
        else:
            self._apply_limit(indices, known[indices], is_lower_bound[indices])
        return True

    def add_subject(
        self, outcome: Outcome, kind: EntryKind, formatter: Formatter, **fields: Any
    ) -> None:
        fields = self._selector_fields | fields
        self.result.add_subject(outcome, kind, formatter, metric=self.limit.metric, **fields)

    def add_unknown_subjects(
        self, outcome: Outcome, indices: Ints, why: ReasonCode, *, is_partly_checked: bool = True
    ) -> None:
        example = self._describe_subject(outcome, int(indices[0]))
        is_partly_unknown = why == "partly-unknown"
        self.add_subject(
            outcome,
            "unknown",
            messages.format_unknown_value,
            why=why,
            template=example.template if self.requires_value else None,
            count=len(list_unique(self.subjects.key[indices])),
            example=example,
            is_partly_checked=is_partly_checked,
            requires_value=is_partly_unknown and self.requires_value,
            is_preexisting=is_partly_unknown and self._was_lower_bound(indices),
        )

    def _was_lower_bound(self, indices: Ints) -> bool:
        old = self._baseline and self._baseline.get_values(self.subjects, self.limit.metric)
        return bool(old and old.is_lower_bound[indices].all())

    def _apply_limit(self, indices: Ints, known: Ints, is_lower_bound: Bools) -> None:
        if has_unknowns := bool(is_lower_bound.any()):
            self.requires_value = requires_known_value(
                self._context.budget, self.rule, self.limit, known
            )
            is_summarized = self.rule.table and not self.requires_value
            outcome: Outcome = "suppressed" if is_summarized else "unchecked"
            self.add_unknown_subjects(outcome, indices[is_lower_bound], "partly-unknown")
            if is_summarized:
                self.unreported_indices = indices[is_lower_bound]
        is_comparable, old = known != NONE, np.zeros_like(known)
        if self.limit.is_growth and self._baseline:
            aggregate = self._baseline.get_values(self.subjects, self.limit.metric)
            old, was_lower_bound = aggregate.select(indices)
            lacks_old = is_comparable & ((old == NONE) | (was_lower_bound & ~is_lower_bound))
            is_comparable &= ~lacks_old
            if lacks_old.any():
                self.add_unknown_subjects(
                    "unchecked",
                    indices[lacks_old],
                    "not-in-baseline",
                    is_partly_checked=bool(is_comparable.any()),
                )
        if self.limit.is_growth and self.rule.kind == "kernel":
            is_exceeded = is_comparable & (known - old > self._compute_allowed(old))
            self._check_ambiguous_groups(indices, known, is_exceeded)
        if is_comparable.any():
            old = old[is_comparable]
            self._compare_values(
                indices[is_comparable], known[is_comparable] - old, old, has_unknowns
            )

    def _compare_values(self, indices: Ints, values: Ints, old: Ints, has_unknowns: bool) -> None:
        """Add the violations, the warnings and the headroom. `values` are relative to `old`."""
        rule, allowed, is_maximum = self.rule, self._compute_allowed(old), self.limit.sign > 0
        is_exceeded = values > allowed if is_maximum else values < allowed
        divisors = np.maximum(allowed, 0.5)
        utilization = values / divisors if is_maximum else divisors / np.maximum(values, 0.5)
        closest = int(utilization.argmax())

        def get_row(position: int) -> tuple[int, int, int, int]:
            return (
                indices.item(position),
                values.item(position),
                allowed.item(position),
                old.item(position),
            )

        def sort_rows(mask: Bools) -> Iterator[tuple[int, int, int, int]]:
            return map(
                get_row,
                sorted(find_true_indices(mask).tolist(), key=utilization.item, reverse=True),
            )

        for row in sort_rows(is_exceeded):
            self._add_comparison("violation", *row)
        is_partial_sum = self._context.is_partial and rule.kind != "kernel"
        if is_partial_sum and not (
            rule.arch and {*rule.arch} <= {*self._context.catalog.arch.labels}
        ):
            self.needs_full_build = not is_exceeded.any()  # the full build's sum may be larger
            return
        # A minimum block size is normally met exactly, so it gets no warning.
        is_near = (utilization >= float(rule.warn_at)) & ~is_exceeded
        if is_maximum and rule.warn_at < 1 and is_near.any():
            if self._baseline and not self.limit.is_growth:
                is_near &= (
                    values
                    > self._baseline.get_values(self.subjects, self.limit.metric).values[indices]
                )
            for row in sort_rows(is_near):
                if not rule.table or self._has_grown(row[1], row[2]):
                    self._add_comparison("warning", *row)
        self._add_comparison("headroom", *get_row(closest)).is_lower_bound = has_unknowns

    def _has_grown(self, value: int, allowed: int) -> bool:
        """Return False for a value that may have been this close to its limit from the start."""
        if self.limit.metric == "registers":  # any count up to the limit has the same occupancy
            return False
        return int(value * (1 + self._context.budget.headroom)) > allowed

    def _check_ambiguous_groups(self, indices: Ints, known: Ints, is_exceeded: Bools) -> None:
        """Limit each group of ambiguously paired kernels, since a wrong pairing can hide growth."""
        assert self._baseline
        group_by_subject, old, new = self._baseline.get_groups(self.subjects, self.limit.metric)
        groups, allowed = group_by_subject[indices], self._compute_allowed(np.maximum(old, 0))
        has_grown = (old != NONE) & (new != NONE) & (new - old > allowed)
        has_grown[groups[is_exceeded & (groups != NONE)]] = False  # already reported
        members = find_true_indices(look_up(to_ints(has_grown), groups) == 1)
        maxima = find_max_by_group(groups[members], known[members], len(old), empty=NONE)
        sizes = np.bincount(group_by_subject[group_by_subject != NONE], minlength=len(old))
        largest = members[known[members] == maxima[groups[members]]]
        for group, index in dict(
            zip(groups[largest].tolist(), indices[largest].tolist(), strict=True)
        ).items():
            amounts = int(new[group] - old[group]), int(allowed[group]), int(old[group])
            result = self._add_comparison("violation", index, *amounts)
            result.is_guess, result.count = True, int(sizes[group])

    def _compute_allowed(self, old: Ints) -> Ints:
        amount = self.limit.amount
        if not isinstance(amount, Fraction):
            return np.full(len(old), amount)
        # Python's integers neither round nor overflow.
        numerator, denominator = amount.as_integer_ratio()
        allowed = to_ints(
            [min(value * numerator // denominator, MAX_AMOUNT) for value in old.tolist()]
        )
        return np.maximum(allowed, self.limit.minimum_growth)

    def _add_comparison(
        self, outcome: Outcome, index: int, value: int, allowed: int, old: int
    ) -> SubjectResult:
        result, limit = self._describe_subject(outcome, index), self.limit
        result.limit, result.value = allowed, value
        result.baseline = old if limit.is_growth else None
        result.is_lower_bound = self.subjects.get_values(limit.metric).is_lower_bound.item(index)
        result.is_estimate = limit.metric == "stored_bytes" and self._is_stream_shared()
        self.result.subjects.append(result)
        return result

    def _describe_subject(self, outcome: Outcome, index: int) -> SubjectResult:
        """Return a result that identifies the subject `index` and suggests a command."""
        rule, limit, build_command = self.rule, self.limit, self._commands.build
        catalog, snapshot = self._context.catalog, self._context.snapshot
        kind: EntryKind = "ceiling" if rule.setting else "growth" if limit.is_growth else "limit"
        result = SubjectResult(
            rule,
            limit,
            outcome,
            kind,
            messages.format_comparison,
            metric=limit.metric,
            **self._selector_fields,
        )
        if rule.kind == "total":
            by = None if METRICS[limit.metric].adds_up == "whole-files" else "template"
            result.subject, result.arguments = (
                "total",
                build_command("report", by=by, arch=result.arch),
            )
            return result
        result.subject = result.template = catalog.template.labels[self.subjects.template[index]]
        if rule.kind == "template":
            result.arguments = build_command("explain", match=result.template, arch=result.arch)
            return result
        row, function = self.subjects.row.item(index), self.subjects.key.item(index)
        image = snapshot.images[snapshot.rows.image[row]]
        result.subject, result.arch = catalog.function.labels[function], image.arch
        result.defined_in = self._context.defined_in[function]
        result.file = snapshot.files[image.file].name if len(snapshot.files) > 1 else None
        is_named = not rule.table and len(result.subject) <= _MAX_PATTERN_LENGTH
        pattern = result.subject if is_named else result.template
        result.arguments = build_command(
            "explain", image.file, match=pattern, arch=image.arch or None
        )
        return result

    def _is_stream_shared(self) -> bool:
        streams = self._context.snapshot.stream_by_row
        inside = streams[self._context.get_scope(self.rule.arch, self.rule.file)]
        inside = inside[inside != NONE]
        return bool(len(inside)) and int(np.isin(streams, inside).sum()) > len(inside)


KIND = LimitKind(
    _evaluate_rules, {**METRICS_BY_RULE_KIND, GENERATED: (), EXCEPTIONS: ()}, parse_metric_table
)
