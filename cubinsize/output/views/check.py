"""The output of `check`. With a baseline it is the review, which the Action posts as a comment."""

from collections.abc import Iterator, Sequence
from copy import replace

from cubinsize.budget.messages import format_amount, format_subject
from cubinsize.budget.schema import DEFAULT_FILE
from cubinsize.commands.check import Check, Entry, shorten_check_paths
from cubinsize.output.document import (
    Block,
    Cell,
    Column,
    Details,
    Document,
    Heading,
    Paragraph,
    Status,
    Table,
)
from cubinsize.output.markdown import render_markdown
from cubinsize.output.terminal import render_terminal
from cubinsize.output.views import cells, violations
from cubinsize.output.views.budget_changes import build_change_list
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    Text,
    format_count,
    format_percentage,
    format_size,
    get_items_if,
    get_text_if,
    join_text,
)
lazy from cubinsize.output.views import diff, diff_summary, gpu_changes

MAX_VISIBLE_WORDS = 120  # of a comment, above its collapsed sections
_SCREEN_WIDTH, _SCREEN_HEIGHT = 80, 40
_ROW_LIMITS = (8, 6, 4, 2, 1)  # tried in turn until the output fits
_MAX_HEADROOM_ROWS = 8
_MAX_COLLAPSED_ROWS = 25
_MAX_NOTES = 3


def build_document(check: Check, notes: Sequence[Text] = ()) -> Document:
    """`notes` follow the headline. The rows that do not fit go into a collapsed section."""
    opening = [_build_headline(check, is_review=bool(notes)), *_iter_summary(check, bool(notes))]
    opening += map(Paragraph, notes)
    for max_rows in _ROW_LIMITS:
        visible = [
            *opening,
            *violations.build_blocks(check, max_rows),
            *violations.build_acceptance_hints(check),
        ]
        if count_words(render_markdown(visible, _SCREEN_WIDTH)) <= MAX_VISIBLE_WORDS:
            break
    sections = [section for section in _iter_sections(check) if section.blocks]
    # A terminal cannot collapse a section, so it shows only those that fit.
    height = _count_lines(visible)
    for index, section in enumerate(sections):
        if section.in_terminal:
            fits = (new_height := height + 1 + _count_lines(section.blocks)) <= _SCREEN_HEIGHT
            sections[index] = replace(section, in_terminal=fits)
            height = new_height if fits else height
    return [*visible, *build_change_list(check), *sections]


def count_words(markdown: str) -> int:
    return sum(any(map(str.isalnum, token)) for token in markdown.split())


def _count_lines(blocks: Document) -> int:
    return render_terminal(blocks, _SCREEN_WIDTH).count("\n")


def build_json(check: Check) -> dict[str, object]:
    change = check.diff
    check = shorten_check_paths(check)
    return {
        "passed": check.passed,
        "budget": check.budget.name,
        "violation_count": check.violation_count,
        "violations": [*map(Entry.flatten, check.violations)],
        "warnings": [*map(Entry.flatten, check.warnings)],
        "unchecked": [{**entry.flatten(), "reason": entry.fact} for entry in check.unchecked],
        "headroom": [*map(Entry.flatten, check.headroom)],
        "update_command": check.update_command,
        "fit_command": check.fit_command,
        "changes": check.changes,
        "diff": change and diff.build_json(change),
    }


def format_main_cause(check: Check) -> Sentence:
    causes = check.diff.causes if check.diff else []
    return Sentence(t"Cause: {causes[0].message}.") if causes else Sentence()


def _build_headline(check: Check, *, is_review: bool) -> Block:
    concern = _format_concern(check)
    if not check.passed:
        headline = violations.format_headline(check)
        # FP64 can cost more than any size, and an earlier use of it leaves no limit to exceed.
        if "FP64" not in str(headline) and (fp64 := _format_first_use(check, "fp64_instructions")):
            headline = Sentence(t"{headline}; {fp64}")
    elif check.budget.name is None:
        headline = concern or Sentence(f"Within the ceiling; there is no {DEFAULT_FILE}")
    else:
        headline = Sentence(t"Within budget, but {concern}" if concern else "Within budget")
    if is_review or check.baseline:
        symbol = "❌" if not check.passed else "⚠️" if concern else "✅"
        return Heading(t"{symbol} {headline}")
    if not check.passed:
        return Paragraph(t"Budget check failed: {headline}.", is_verdict=True, status="failure")
    suffix = t", but {concern}." if concern else "."
    status: Status = "warning" if concern else "success"
    return Paragraph(t"{_format_passed_limits(check)}{suffix}", is_verdict=True, status=status)


def _format_passed_limits(check: Check) -> str:
    if count := sum(
        result.status == "pass" and not result.rule.setting for result in check.results
    ):
        return f"{format_count(count, 'limit')} passed"
    reason = (
        "no limit of the budget applies" if check.budget.name else f"there is no {DEFAULT_FILE}"
    )
    return f"Only the ceiling was checked, as {reason}"


def _format_concern(check: Check) -> Sentence:
    """Return the worst thing that fails no limit. With a baseline, it is about this change."""
    change = check.diff
    if change and (losses := gpu_changes.format_loss_summary(change.gpus)):
        *parts, last = losses.parts
        return join_text([*parts, last.rstrip(". ")])
    for metric in ("fp64_instructions", "spills"):
        if first_use := _format_first_use(check, metric):
            return first_use
    if change and change.new_findings:
        return Sentence(t"there is a new finding, {CodeSpan(change.new_findings[0].id)}")
    counts = {
        ("subject has a warning", "subjects have warnings"): check.warnings,
        ("limit was not checked", "limits were not checked"): check.unchecked,
    }
    texts = [
        format_count(count, *nouns)
        for nouns, entries in counts.items()
        if (
            count := len(
                {
                    (entry.subject_key, entry.why and entry.metric)
                    for entry in entries
                    if not entry.is_preexisting
                }
            )
        )
    ]
    return Sentence(" and ".join(texts))


def _format_first_use(check: Check, metric: str) -> Sentence:
    for change in check.diff.kernels if check.diff else ():
        old, new = change.metrics[metric]
        is_indicated = metric == "fp64_instructions" and change.code and "fp64" in change.code.signs
        if change.status == "changed" and ((old == 0 and new) or is_indicated):
            return Sentence(t"{Name(change.template)} {violations.FIRST_USES[metric]}")
    return Sentence()


def _iter_summary(check: Check, is_review: bool) -> Iterator[Paragraph]:
    """Yield the change in size and its main cause."""
    snapshot, change = check.snapshot, check.diff
    subject = cells.format_subject(snapshot)
    if not change:
        size = format_size(getattr(snapshot, snapshot.size_metric))
        yield from get_items_if(is_review, Paragraph(t"{subject}: {size}"))
        return
    total = change.totals["package_bytes"]
    total = change.totals["file_bytes"] if total.delta is None else total
    sizes = f"still {format_size(total.new or 0)}"
    if delta := total.delta:
        percentage = f"{'+' if delta > 0 else '-'}{format_percentage(abs(delta), total.old or 0)}"
        amounts = f"{format_size(delta, signed=True)}, {percentage}"
        sizes = f"{format_size(total.old or 0)} → {format_size(total.new or 0)} ({amounts})"
    builds = diff_summary.format_builds(change)
    yield Paragraph(t"{subject if str(builds).endswith('old -> new') else builds}: {sizes}")
    if cause := format_main_cause(check):
        yield Paragraph(cause)


def _iter_sections(check: Check) -> Iterator[Details]:
    """Yield the collapsed sections, in the order of their claim to a terminal's lines."""
    notes = [
        *violations.build_bullets(check.warnings, _MAX_NOTES, "Warnings"),
        *violations.build_bullets(check.unchecked, _MAX_NOTES, "Not checked"),
    ]
    yield Details("Warnings, and limits that were not checked", notes)
    yield Details("Commands to run next", [*violations.build_next_steps(check)])
    if len(check.violations) > 1:
        all_violations = violations.build_blocks(check, _MAX_COLLAPSED_ROWS, with_totals=True)
        yield Details("All violations", [*all_violations], in_terminal=False)
    if change := check.diff:
        yield Details("Causes", [*diff.build_explanation_blocks(change)])
        blocks: list[Block] = [
            Paragraph(diff.format_verdict(change)),
            *diff.build_templates_table(change, _MAX_COLLAPSED_ROWS),
            *diff.build_kernels_table(change, _MAX_COLLAPSED_ROWS),
            *diff.build_minor_changes(change),
        ]
        yield Details("Templates and kernels that changed", blocks, in_terminal=False)
    in_terminal = check.passed and not change
    yield Details("Budget headroom", [*_build_headroom_table(check)], in_terminal=in_terminal)


def _build_headroom_table(check: Check) -> Iterator[Table]:
    """Tabulate the limits that are closest to being exceeded."""
    # A table entry can be at its limit from the start, as with 255 registers. One that grew to its
    # limit has a warning instead.
    entries = [
        entry
        for entry in check.headroom
        if not (entry.source_rule.table and entry.utilization >= entry.source_rule.warn_at)
        if entry.kind != "ceiling" or not check.budget.rules or entry.utilization > 0.1
        if (entry.headroom or 0) >= 0
    ]
    rows: list[list[Cell]] = [
        [
            format_subject(replace(entry, arch=None if entry.template else entry.arch)),
            violations.format_metric_name(entry),
            format_amount(entry.metric, entry.limit or 0),
            violations.format_value(entry),
            get_text_if(
                entry.limit and not entry.is_minimum,
                format_percentage(max(entry.value or 0, 0), entry.limit or 0),
            ),
        ]
        for entry in entries[:_MAX_HEADROOM_ROWS]
    ]
    columns = [Column("Closest to its limit", False), Column("Metric", False)]
    columns += [Column("Limit"), Column("Now"), Column("Used", is_optional=True)]
    yield from get_items_if(rows, Table(columns, rows))
