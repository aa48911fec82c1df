"""`unchanged = true` in a `[[kernel]]` rule: the selected kernels have the baseline's code."""

from collections.abc import Iterator

import numpy as np

from cubinsize.budget.baseline import BaselineValues
from cubinsize.budget.kinds.interface import EvaluationInputs, LimitKind
from cubinsize.budget.kinds.metric import describe_unmatched_selector
from cubinsize.budget.messages import format_no_baseline, format_subject
from cubinsize.budget.results import LimitResult, SubjectResult
from cubinsize.pairing.code_changes import find_code_changes
from cubinsize.text import Sentence

_MESSAGES = {
    "added": "is not in the baseline",
    "removed": "was removed",
    "changed": "has other code than in the baseline",
    "unknown": "cannot be compared with the baseline: that takes SASS, measured by one release",
}


def _evaluate_rules(inputs: EvaluationInputs) -> Iterator[LimitResult]:
    for rule in inputs.context.budget.rules:
        if rule.unchanged:
            yield (result := LimitResult(rule, rule.unchanged))
            if inputs.baseline:
                _compare_code(inputs, inputs.baseline, result)
            else:
                result.add_subject(
                    "unchecked", "no-baseline", format_no_baseline, metric="unchanged"
                )


def _compare_code(inputs: EvaluationInputs, baseline: BaselineValues, result: LimitResult) -> None:
    rule, alignment = result.rule, baseline.alignment
    sides = [
        (alignment.old, baseline.context, inputs.selector.baseline_selector),
        (alignment.new, inputs.context, inputs.selector),
    ]
    # Either build's name selects a renamed kernel.
    functions = np.concatenate(
        [
            side.function[subjects.row[selector.select_subjects(rule, subjects)]]
            for side, context, selector in sides
            for subjects in [context.get_subjects(rule)]
        ]
    )
    old_unmatched, new_unmatched = (
        selector.find_unmatched_selectors(rule, functions) for _, _, selector in sides
    )
    old_selectors = {unmatched[:2] for unmatched in old_unmatched}
    result.subjects += [
        describe_unmatched_selector(inputs, rule, unmatched)
        for unmatched in new_unmatched
        if unmatched[:2] in old_selectors
    ]
    selections = [
        np.isin(side.function, functions) & context.get_scope_mask(rule.arch, rule.file)
        for side, context, _ in sides
    ]
    for change in find_code_changes(alignment, *selections):
        is_unknown = change.status == "unknown"
        if is_unknown or not (inputs.context.is_partial and change.status == "removed"):
            result.add_subject(
                "unchecked" if is_unknown else "violation",
                "unchanged",
                _format_change,
                subject=alignment.new_name[change.function] or alignment.old_name[change.function],
                template=alignment.template[change.function],
                arch=change.arch,
                metric="unchanged",
                about=(change.status,),
            )
    if len(functions):
        result.add_subject("satisfied", "unchanged", _format_change)


def _format_change(result: SubjectResult) -> Sentence:
    return Sentence(t"{format_subject(result)} {_MESSAGES[result.about[0]]}.")


KIND = LimitKind(_evaluate_rules)
