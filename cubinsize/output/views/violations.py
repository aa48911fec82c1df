"""The violations of a check: a headline, a table by subject, and how to accept them."""

from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from string.templatelib import Template

from cubinsize.arrays import group_pairs
from cubinsize.budget.configuration import Mismatch
from cubinsize.budget.messages import format_amount, format_subject, get_metric
from cubinsize.budget.schema import DEFAULT_FILE
from cubinsize.commands.check import Check, Entry
from cubinsize.model.definitions import format_location_suffix
from cubinsize.output.document import Block, Bullets, Cell, Column, Paragraph, Table
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    format_count,
    format_list,
    get_items_if,
    get_text_if,
)

# The predicate of a subject that exceeds a limit of 0.
FIRST_USES = {
    "fp64_instructions": "has new FP64 instructions",
    "spills": "now spills registers",
    "stack_bytes": "now uses local memory",
}
_MAX_COMMANDS = 3


def format_headline(check: Check) -> Sentence:
    """Name the worst violation, and count the other subjects but the totals."""
    worst = _sort_by_severity(check.violations)[0]
    # With a baseline, the cause has the location.
    location = "" if check.baseline else format_location_suffix(worst.definition)
    name = t"{_format_name(worst)}{location}"
    if worst.mismatch:
        headline = _format_mismatch(worst.mismatch)
    elif worst.finding:
        headline = t"The build has the denied finding {CodeSpan(worst.finding.id)}"
    elif worst.kind == "binary":
        headline = t"{Name(worst.subject or '')} lost its device code"
    elif worst.gpu:
        headline = t"{name} {'lose kernels' if worst.metric != 'driver' else 'need a newer driver'}"
    elif worst.kind == "unchanged":
        headline = t"{name} is not unchanged"
    elif worst.limit is None:
        headline = t"{CodeSpan(worst.source_rule.header)} has a limit that cannot be checked"
    elif _is_first_use(worst):
        headline = t"{name} {FIRST_USES[worst.metric or '']}"
    else:
        bound = "the ceiling" if worst.kind == "ceiling" else "a hard limit"
        headline = t"{name} is over {bound if worst.is_cap else 'budget'}"
    others = {entry.subject_key for entry in check.violations if entry.subject != "total"}
    count = len(others - {worst.subject_key})
    return Sentence(t"{headline}{get_text_if(count, f', and {count:,} more failed')}")


def _format_mismatch(mismatch: Mismatch) -> Template:
    if mismatch.lost_archs:
        return t"The build lacks {format_list([*mismatch.lost_archs])}"
    if mismatch.new_archs:
        return t"The build adds {format_list([*mismatch.new_archs])}"
    return t"The build exceeds limits with CUDA {format_list([*mismatch.build.toolkits])}"


def _format_name(entry: Entry) -> Sentence:
    """A table entry limits a template, whichever of its kernels is the worst."""
    if entry.source_rule.table and entry.template:
        return Sentence(Name(entry.template))
    return format_subject(
        replace(entry, definition=None, arch=None if entry.template else entry.arch)
    )


def _is_first_use(entry: Entry) -> bool:
    return entry.metric in FIRST_USES and entry.limit == 0 and not entry.baseline


def _sort_by_severity(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(
        entries,
        key=lambda entry: (
            entry.kind == "configuration",
            entry.kind in ("denied", "binary"),
            entry.severity[:-1],
            _is_first_use(entry) and -[*FIRST_USES].index(entry.metric or "") + len(FIRST_USES),
            entry.utilization,
        ),
        reverse=True,
    )


def build_blocks(check: Check, max_rows: int, *, with_totals: bool = False) -> Iterator[Block]:
    """Yield about `max_rows` bullets and rows. If a template fails, totals are only counted."""
    in_prose, in_table, totals = list[Entry](), list[Entry](), list[Entry]()
    has_templates = any(entry.template and entry.limit is not None for entry in check.violations)
    for entry in _sort_by_severity(check.violations):
        if entry.limit is None or entry.gpu or entry.is_guess:
            in_prose.append(entry)
        elif entry.template or entry.is_cap or with_totals or not has_templates:
            in_table.append(entry)
        else:
            totals.append(entry)
    yield from build_bullets(in_prose, max(max_rows // 2, 1))
    if rows := _group_rows(in_table):
        yield _build_table(rows, max_rows, bool(in_prose))
    worst_entries = [group[0] for group in rows[:max_rows]]
    notes = [
        t"{Name(template)} has the limits of {Name(old_name)}, which is gone."
        for template, old_name in dict.fromkeys(
            (entry.template or "", entry.renamed_from) for entry in worst_entries
        )
        if old_name
    ]
    reasons = (
        (entry.source_rule.line, entry.rule_reason)
        for entry in (*worst_entries, *in_prose[:max_rows])
    )
    notes += [
        t"Line {line}: {CodeSpan(reason)}" for line, reason in dict.fromkeys(reasons) if reason
    ]
    yield from get_items_if(notes, Bullets(notes[:max_rows]))
    if totals:
        yield Paragraph(f"It also exceeds {format_count(len(totals), 'limit')} on totals.")


def build_bullets(entries: Sequence[Entry], max_items: int, title: str = "") -> Iterator[Bullets]:
    """Yield a list with a bullet per limit and reason, if there are `entries`."""
    keys = (
        (entry.rule, entry.source_limit, entry.kind, entry.gpu, entry.why, entry.about)
        + ((entry.subject,) if entry.why or entry.kind == "binary" else ())
        for entry in entries
    )
    groups = [*group_pairs(zip(keys, entries, strict=True)).values()]
    bullets = [
        t"{group[0].message}{get_text_if(group[1:], f' And {len(group) - 1:,} more.')}"
        for group in groups[:max_items]
    ]
    if omitted_count := sum(map(len, groups[max_items:])):
        bullets.append(t"And {omitted_count:,} more; {CodeSpan('--format json')} lists all.")
    yield from get_items_if(bullets, Bullets(bullets, title))


def _group_rows(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Group `entries` by subject and limit. The rows of a subject are adjacent."""
    instruction_counts = {
        (entry.subject, entry.value) for entry in entries if entry.metric == "instructions"
    }
    by_subject = group_pairs(
        (entry.subject_key, entry)
        for entry in entries
        if entry.is_cap
        or entry.metric != "reachable_instructions"
        or (entry.subject, entry.value) not in instruction_counts
    )
    return [
        group
        for subject_entries in by_subject.values()
        for group in group_pairs((entry.source_limit, entry) for entry in subject_entries).values()
    ]


def _build_table(groups: Sequence[Sequence[Entry]], max_rows: int, has_prose: bool) -> Table:
    """Tabulate the worst entry of each of `groups`. The headline names a single subject."""
    has_names = has_prose or len({str(_format_name(group[0])) for group in groups}) > 1
    rows: list[list[Cell]] = [
        [
            *get_items_if(has_names, _format_name(worst)),
            format_metric_name(worst),
            format_amount(worst.metric, worst.limit or 0) + get_text_if(worst.is_cap, " (hard)"),
            format_value(worst),
            str(worst.line or ""),
        ]
        for worst, *_ in groups[:max_rows]
    ]
    columns = [*get_items_if(has_names, Column("Over budget", False)), Column("Metric", False)]
    columns += [Column("Limit"), Column("Now"), Column("Line", is_optional=True)]
    footer = [f"({len(groups) - len(rows):,} more)", *[""] * (len(columns) - 1)]
    return Table(columns, rows + get_items_if(groups[max_rows:], [*footer]))


def format_metric_name(entry: Entry) -> str:
    noun = get_metric(entry.metric).noun
    arch = get_text_if(entry.arch and entry.template, f" on {entry.arch}")
    return f"{noun[0].upper()}{noun[1:]}{get_text_if(entry.kind == 'growth', ' growth')}{arch}"


def format_value(entry: Entry) -> str:
    bound = get_text_if(entry.is_lower_bound, "≤" if entry.is_minimum else "≥")
    return (
        bound + get_text_if(entry.is_estimate, "~") + format_amount(entry.metric, entry.value or 0)
    )


def build_next_steps(check: Check) -> Iterator[Bullets]:
    entries = _sort_by_severity(check.violations)
    commands = {entry.template: entry.command for entry in reversed(entries) if entry.command}
    ordered = dict.fromkeys(commands[entry.template] for entry in entries if entry.command)
    steps = [*ordered][:_MAX_COMMANDS] + get_items_if(check.fit_command, check.fit_command or "")
    yield from get_items_if(steps, Bullets([*map(CodeSpan, steps)], "Run next"))


def build_acceptance_hints(check: Check) -> Iterator[Paragraph]:
    file = Name(check.budget.name or DEFAULT_FILE)
    manual = [
        entry
        for entry in check.violations
        if not entry.is_adjustable and (entry.limit is not None or entry.requires_value)
    ]
    if lines := sorted({entry.line for entry in manual if entry.line}):
        noun = "lines" if lines[1:] else "line"
        yield Paragraph(t"To allow it, edit {noun} {format_list([*map(str, lines)])} of {file}.")
    if any(entry.line is None for entry in manual):
        yield Paragraph(t"To allow a larger kernel, set {CodeSpan('ceiling')} in {file}.")
    if any(entry.mismatch and entry.mismatch.lost_archs for entry in check.violations):
        yield Paragraph(
            t"For a developer's build, add {CodeSpan('--partial')}. To drop an architecture, edit "
            t"{CodeSpan('archs')} in {file}."
        )
    if check.update_command:
        subject = "the rest" if manual else "it"
        yield Paragraph(t"To accept {subject}: {CodeSpan(check.update_command)}")
