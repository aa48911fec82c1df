"""Renders a check as JUnit XML, with one test case per limit.

CI systems identify a test by its name. A name therefore has the metric and the selectors, and no
line number, amount or failing kernel.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from cubinsize.budget.results import LimitResult
from cubinsize.budget.schema import Budget, GpuRule
from cubinsize.commands.check import Check, Entry, create_entries
from cubinsize.errors import UsageError
from cubinsize.output.layout import render_text
from cubinsize.output.views.check import format_main_cause
from cubinsize.review.comparison import ChangeReview
from cubinsize.text import CodeSpan, Sentence, escape_unprintable, get_text_if

_NAME_WIDTH = 300
_MAX_ENTRIES_PER_CASE = 20
_NOT_APPLIED = "This limit was not applied to anything in this build."


def render_junit(result: object) -> str:
    if not isinstance(result, Check | ChangeReview):
        raise UsageError("only check has junit output")
    check = result if isinstance(result, Check) else result.check
    cause = format_main_cause(check)
    suites = Element("testsuites", name="cubinsize")
    suite = SubElement(suites, "testsuite", name="cubinsize")
    name_counts: Counter[tuple[str, str]] = Counter()
    for limit_result in _sort_results(check):
        group, name = _get_case_name(limit_result)
        name_counts[group, name] += 1  # GitLab keeps only the first test of a name
        name += get_text_if(name_counts[group, name] > 1, f" ({name_counts[group, name]})")
        case = SubElement(suite, "testcase", classname=f"cubinsize.{group}", name=name)
        if check.budget.name:
            case.set("file", escape_unprintable(check.budget.name))
        _add_outcome(case, check.budget, limit_result, cause)
    failures, skipped = (len(suite.findall(f"*/{tag}")) for tag in ("failure", "skipped"))
    counts = {"tests": len(suite), "failures": failures, "errors": 0, "skipped": skipped}
    for element in (suites, suite):
        element.attrib |= {name: str(count) for name, count in counts.items()}
    indent(suites)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(suites, encoding="unicode")}\n'


def _sort_results(check: Check) -> list[LimitResult]:
    """Return the summaries, the ceiling, the denied findings, and then the rules in file order."""
    order = ["reachable_instructions", *check.budget.deny, *check.budget.rules]
    ranks = {key: rank for rank, key in enumerate(order)}
    return sorted(
        check.results,
        key=lambda result: ranks.get(
            result.limit.metric if result.rule.setting else result.rule, -1
        ),
    )


def _get_case_name(result: LimitResult) -> tuple[str, str]:
    """Return the suffix of the class name, and the name."""
    rule, limit = result.rule, result.limit
    if rule.setting:
        name = "ceiling" if rule.setting == "ceiling" else limit.metric
        return "deny" if rule.setting == "deny" else "budget", name
    targets = [gpu.name for gpu in rule.gpus] if isinstance(rule, GpuRule) else rule.arch
    selectors = {"of": rule.name, "matching": rule.match, "on": targets, "in": rule.file}
    parts = [
        f"{preposition} {', '.join(texts)}" for preposition, texts in selectors.items() if texts
    ]
    return rule.kind, escape_unprintable(
        " ".join([limit.metric + get_text_if(limit.is_growth, " growth"), *parts])
    )


def _add_outcome(case: Element, budget: Budget, result: LimitResult, cause: Sentence) -> None:
    get_entries = partial(create_entries, budget, [result])
    notes = [*get_entries("warning"), *get_entries("headroom")]
    if result.status == "fail":
        violations = get_entries("violation")
        command = violations[0].command
        next_step = Sentence(t"Run next: {CodeSpan(command)}") if command else Sentence()
        lines = [*_format_entries(violations), *map(_to_text, filter(None, (cause, next_step)))]
        SubElement(case, "failure", message=lines[0]).text = "\n".join(lines)
    elif result.status != "pass":
        entries = get_entries("unchecked") or notes or get_entries("suppressed")
        lines = _format_entries(entries) or [_NOT_APPLIED]
        SubElement(case, "skipped", message=lines[0]).text = "\n".join(lines)
    elif notes:
        SubElement(case, "system-out").text = "\n".join(dict.fromkeys(_format_entries(notes)))


def _format_entries(entries: Sequence[Entry]) -> list[str]:
    lines = [_to_text(entry.message) for entry in entries[:_MAX_ENTRIES_PER_CASE]]
    omitted_count = len(entries) - len(lines)
    return (
        [*lines, f"And {omitted_count:,} more; --format json lists all."]
        if omitted_count
        else lines
    )


def _to_text(sentence: Sentence) -> str:
    return render_text(sentence, _NAME_WIDTH, str, str)
