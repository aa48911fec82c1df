"""Evaluates all limits of a budget, and decides which results fail the check."""

from cubinsize.budget.configuration import Mismatch, detect_configuration, find_mismatch
from cubinsize.budget.kinds.interface import EvaluationInputs
from cubinsize.budget.kinds.registry import LIMIT_KINDS
from cubinsize.budget.messages import format_mismatch
from cubinsize.budget.results import (
    LimitResult,
    SubjectResult,
    collect_subjects,
    create_setting_result,
)
from cubinsize.budget.schema import Budget

# These reasons never fail the check by themselves.
_TOLERATED_REASONS = ("partial-build", "gpus")


def evaluate_budget(inputs: EvaluationInputs, *, require_baseline: bool) -> list[LimitResult]:
    context = inputs.context
    results = [result for kind in LIMIT_KINDS for result in kind.evaluate(inputs)]
    unchecked = collect_subjects(results, "unchecked")
    failures = [
        subject
        for subject in unchecked
        if _is_required(subject, is_partial=context.is_partial, require_baseline=require_baseline)
    ]
    # A partial build to which no limit could be applied must not pass.
    if context.is_partial and not (
        failures or collect_subjects(results, "violation") or collect_subjects(results, "headroom")
    ):
        failures = unchecked
    for subject in failures:
        subject.outcome = "violation"
    if mismatch := find_mismatch(context):
        results.append(_apply_mismatch(context.budget, mismatch, results))
        if inputs.baseline and detect_configuration(inputs.baseline.context) == mismatch.build:
            results[-1].subjects[0].is_preexisting = True
    return results


def _is_required(subject: SubjectResult, *, is_partial: bool, require_baseline: bool) -> bool:
    """Return whether `subject`, which could not be checked, fails the check."""
    rule = subject.source_rule
    if subject.requires_value:
        return rule.fixed or not is_partial
    if subject.why == "gpu-fact":
        return rule.fixed and not rule.optional
    if subject.is_partly_checked or subject.why in _TOLERATED_REASONS:
        return False
    if subject.kind == "no-baseline" or subject.why == "not-in-baseline":
        return require_baseline
    needs_full_build = is_partial and subject.kind != "gpu" and rule.setting != "ceiling"
    return not (rule.optional or subject.metric in rule.optional_keys or needs_full_build)


def _apply_mismatch(budget: Budget, mismatch: Mismatch, results: list[LimitResult]) -> LimitResult:
    """Replace the violations in `results` that `mismatch` may explain with the returned result.

    It explains no hard limit, and a different toolkit does not explain an unsupported GPU.
    """
    setting = "archs" if mismatch.lost_archs or mismatch.new_archs else "toolkit"
    summary = create_setting_result(setting, "configuration", budget.setting_lines[setting])
    violations = collect_subjects(results, "violation")
    exceeded = [
        subject
        for subject in violations
        if (subject.is_adjustable and subject.kind != "binary")
        or (subject.kind == "gpu" and setting == "archs" and not subject.is_cap)
    ]
    if setting == "toolkit" and not exceeded:
        summary.add_subject("warning", "configuration", format_mismatch, mismatch=mismatch)
        return summary
    summary.add_subject(
        "violation",
        "configuration",
        format_mismatch,
        mismatch=mismatch,
        count=len({(subject.line, subject.metric) for subject in exceeded}),
        example=max(exceeded, key=lambda subject: subject.severity, default=None),
    )
    for subject in exceeded:
        subject.outcome = "suppressed"
    dropped = {subject for subject in violations if subject.why in ("arch", "scope")}
    dropped.update(collect_subjects(results, "warning"))
    for result in results:
        result.subjects = [subject for subject in result.subjects if subject not in dropped]
    return summary
