"""The messages for metric limits and configuration mismatches, built from result fields alone."""

from cubinsize.budget.configuration import Configuration
from cubinsize.budget.results import SubjectResult
from cubinsize.driver.generations import parse_gpu
from cubinsize.model.definitions import format_location_suffix
from cubinsize.model.metrics import METRICS, Metric
from cubinsize.query.shared_argument import format_shared_argument_clause
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    Text,
    format_count,
    format_list,
    format_names,
    format_percentage,
    get_text_if,
)

_MAX_COMMON_ARCHS = 3  # with more in common, only the difference of the two lists is shown
_OPTIONAL_SASS_METRICS = ("spills", "stack_bytes", "shared_bytes")


def get_metric(name: str | None) -> Metric:
    """Return the declaration of `name`. An undeclared key, such as `stubs`, is a plain count."""
    return METRICS.get(name or "") or Metric("", name or "")


def format_amount(metric_name: str | None, value: int) -> str:
    metric = get_metric(metric_name)
    return metric.format_value(value) + get_text_if(metric.unit == "exact-size", " B")


def _format_amount_with_noun(metric_name: str | None, value: int) -> str:
    metric = get_metric(metric_name)
    if metric.unit != "count":
        return f"{format_amount(metric_name, value)} of {metric.noun}"
    return format_count(value, metric.noun.removesuffix("s"), metric.noun)


def format_subject(result: SubjectResult) -> Sentence:
    """Return the subject's name, with whatever distinguishes it from others of that name."""
    if result.gpu:
        return Sentence(parse_gpu(result.gpu).title)
    name = Name(result.subject or "") if result.template else "The total"
    source = t" of {Name(result.defined_in)}" if result.defined_in else ""
    others = (
        f" and {format_count((result.count or 1) - 1, 'ambiguous match', 'ambiguous matches')}"
        if result.is_guess
        else ""
    )
    return Sentence(
        t"{name}{source}{others}{format_location_suffix(result.definition)}{_format_scope(result)}"
    )


def _format_scope(result: SubjectResult) -> Sentence:
    return Sentence(
        t"{get_text_if(result.arch, f' on {result.arch}')}"
        t"{(t' in {Name(result.file)}' if result.file else '')}"
    )


def format_comparison(result: SubjectResult) -> Sentence:
    """Describe a result that has `value` and `limit`."""
    metric, value, limit = result.metric, result.value or 0, result.limit or 0
    subject, amount = format_subject(result), _format_amount_with_noun(metric, value)
    if result.is_minimum:
        amount = get_text_if(result.is_lower_bound, "at most ") + amount
        verdict = "under" if value < limit else "which meets"
        return Sentence(t"{subject} allows {amount}, {verdict} the minimum of {limit:,}.")
    amount = (
        get_text_if(result.is_lower_bound, "at least ")
        + get_text_if(result.is_estimate, "~")
        + amount
    )
    if result.baseline is None:
        predicate = f"has {amount}" if result.template else f"is {amount}"
    else:
        percentage = (
            f"({format_percentage(value, result.baseline)})" if result.baseline else "from none"
        )
        verb = "grew" if value > 0 else "changed"
        predicate = f"{get_text_if(result.is_guess, 'together ')}{verb} by {amount} {percentage}"
    noun = "ceiling" if result.kind == "ceiling" else "limit"
    bound = f"the {noun} of {format_amount(metric, limit)}"
    distance = format_amount(metric, abs(value - limit))
    if value > limit:
        verdict = f"{distance} over {bound}."
    else:
        verdict = f"{format_percentage(value, limit)} of {bound}, with {distance} of headroom."
    return Sentence(t"{subject} {predicate}, {verdict}{_format_new_instantiations(result)}")


def _format_new_instantiations(result: SubjectResult) -> Sentence:
    if not result.new_instantiations:
        return Sentence()
    count = format_count(result.new_instantiations, "new instantiation")
    return Sentence(t" It has {count}{format_shared_argument_clause(result.argument)}.")


def format_mismatch(result: SubjectResult) -> Sentence:
    mismatch = result.mismatch
    assert mismatch

    def format_configuration(configuration: Configuration) -> str:
        archs = str(format_list([*configuration.archs], 20)) or "no architecture"
        archs = get_text_if(mismatch.lost_archs or mismatch.new_archs, archs)
        toolkits = get_text_if(
            mismatch.has_other_toolkit, f"CUDA {format_list([*configuration.toolkits])}"
        )
        return " with ".join(filter(None, (archs, toolkits)))

    actual, expected = map(format_configuration, (mismatch.build, mismatch.budget))
    summary = f"This build is for {actual}, and the budget for {expected}."
    differences = [
        f"{verb} {format_list([*archs], 20)}"
        for verb, archs in (("lacks", mismatch.lost_archs), ("adds", mismatch.new_archs))
        if archs
    ]
    if differences and len(mismatch.budget.archs) - len(mismatch.lost_archs) > _MAX_COMMON_ARCHS:
        summary = f"This build {', and '.join(differences)}."
        if mismatch.has_other_toolkit:
            actual, expected = (
                str(format_list([*side.toolkits])) for side in (mismatch.build, mismatch.budget)
            )
            summary += f" It is for CUDA {actual}, and the budget for CUDA {expected}."
    if not result.example:
        return Sentence(summary)
    count = format_count(result.count or 0, "limit fails", "limits fail")
    return Sentence(t"{summary} {count}, first this: {result.example.fact}")


def format_no_match(result: SubjectResult) -> Sentence:
    kind = result.source_rule.kind
    if result.why == "scope":
        noun = "device code" if kind == "total" else f"such {kind}"
        return Sentence(t"This build has no {noun}{_format_scope(result)}.")
    selector, *present_archs = result.about
    if result.why == "arch":
        return Sentence(
            t"There is no code for {selector}, only for {format_list(present_archs, 20)}."
        )
    phrases = {"file": "file matches", "name": f"{kind} is named", "match": f"{kind} matches"}
    hint = Sentence(t" Did you mean {Name(result.nearest)}?") if result.nearest else ""
    return Sentence(t"No {phrases[result.why or '']} {Name(selector)}.{hint}")


def format_no_baseline(result: SubjectResult) -> Sentence:
    subject: Text = f"The growth of {get_metric(result.metric).noun}"
    if result.metric == "unchanged":
        subject = CodeSpan("unchanged")
    return Sentence(t"{subject} needs a {CodeSpan('--baseline')}.")


def format_overridden(_result: SubjectResult) -> Sentence:
    return Sentence("Later rules override all of this one; remove it, or move it below them.")


def format_unreadable_kernels(result: SubjectResult) -> Sentence:
    files = format_names(result.about)
    return Sentence(t"Some kernels of {files} are opaque IR, such as LTO-IR.")


def format_partial_build(result: SubjectResult) -> Sentence:
    count = format_count(result.count or 0, "limit needs", "limits need")
    return Sentence(t"{count} the full build, such as those on sums over architectures.")


def format_unknown_value(result: SubjectResult) -> Sentence:
    subjects, count = Sentence(t"the total{_format_scope(result)}"), result.count or 0
    if result.example and result.example.template:
        prefix = get_text_if(count > 1, f"{format_count(count, result.source_rule.kind)}, such as ")
        subjects = Sentence(t"{prefix}{format_subject(result.example)}")
    is_new = result.why == "not-in-baseline"
    problem = "is not in the baseline" if is_new else "is unknown"
    return Sentence(t"The value of {CodeSpan(result.metric or '')} {problem} for {subjects}.")


def format_unmeasurable(result: SubjectResult) -> Sentence:
    reason = "it takes SASS for sm_35 or later, not only PTX or LTO-IR"
    if result.metric == "package_bytes":
        reason = "no wheel or tarball was given"
    elif result.metric in _OPTIONAL_SASS_METRICS:
        reason = "only SASS has it, and not all SASS records it"
    metric = CodeSpan(result.metric or "")
    return Sentence(t"Cannot measure {metric}: {reason}.{_format_fix_hint(result)}")


def _format_fix_hint(result: SubjectResult) -> Sentence:
    if result.source_rule.optional:
        return Sentence()
    if result.source_rule.setting == "ceiling":
        return Sentence(t" Set limits on size with {CodeSpan('cubinsize init')}.")
    return Sentence(t" If that is expected, add {CodeSpan('optional = true')} to the rule.")
