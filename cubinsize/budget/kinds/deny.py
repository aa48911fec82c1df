"""The `deny` setting: findings that fail the check."""

from cubinsize.budget.kinds.interface import EvaluationInputs, LimitKind
from cubinsize.budget.results import LimitResult, SubjectResult, create_setting_result
from cubinsize.findings.registry import DETECTORS, detect_findings, list_unchecked_findings
from cubinsize.text import CodeSpan, Sentence, get_text_if


def _evaluate_denials(inputs: EvaluationInputs) -> list[LimitResult]:
    """Return the results of the present findings, largest first, and then of the others."""
    snapshot, budget = inputs.context.snapshot, inputs.context.budget
    present = {finding.id: finding for finding in detect_findings(snapshot, only=budget.deny)}
    unchecked = {
        gap.id: gap for gap in list_unchecked_findings(snapshot, {*budget.deny} - {*present})
    }
    results = []
    for name in dict.fromkeys([*present, *unchecked, *budget.deny]):
        results.append(result := create_setting_result("deny", name, budget.setting_lines["deny"]))
        if gap := unchecked.get(name):
            result.add_subject(
                "unchecked",
                "unknown",
                _format_denial,
                subject=name,
                why="partly-visible-finding" if gap.is_partly_checked else "invisible-finding",
                is_partly_checked=gap.is_partly_checked,
            )
        else:
            result.add_subject(
                "violation" if name in present else "satisfied",
                "denied",
                _format_denial,
                subject=name,
                finding=present.get(name),
                arguments=inputs.commands.build("report", findings=True),
            )
    return results


def _format_denial(result: SubjectResult) -> Sentence:
    if finding := result.finding:
        return Sentence(t"Found {CodeSpan(finding.id)}: {finding.message}.")
    name, scope = result.subject or "", get_text_if(result.is_partly_checked, " in all kernels")
    return Sentence(
        t"{CodeSpan(name)} could not be looked for{scope}: it needs {DETECTORS[name].requires}."
    )


KIND = LimitKind(_evaluate_denials)
