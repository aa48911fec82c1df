"""The changes that `--update` and `--tighten` made to a budget file."""

from cubinsize.budget.messages import format_amount
from cubinsize.budget.results import LimitChange
from cubinsize.budget.schema import DEFAULT_FILE
from cubinsize.commands.check import Check
from cubinsize.output.document import Block, Bullets, Cell, Column, Paragraph, Table
from cubinsize.text import CodeSpan, Name, Sentence, format_count, get_items_if, get_text_if

_MAX_BULLETS = 8
_MAX_CHANGE_ROWS = 30


def build_change_list(check: Check) -> list[Block]:
    if check.changes is None:
        return []
    file = Name(check.budget.name or DEFAULT_FILE)
    if not check.changes:
        entries = [*check.violations, *check.warnings]
        reason = get_text_if(
            any(entry.mismatch for entry in entries), ": this is another configuration"
        )
        reason = ": this build is denied" if any(entry.finding for entry in entries) else reason
        return [Paragraph(t"No limit in {file} was changed{reason}.")]

    # Names and lists of architectures are too wide for the table.
    text_changes = [
        change for change in check.changes if change.kind == "setting" or change.metric == "name"
    ]
    limit_changes = [
        change for change in check.changes if change.kind != "setting" and change.metric != "name"
    ]
    notes = [*map(_format_text_change, text_changes[:_MAX_BULLETS])]
    notes += get_items_if(
        text_changes[_MAX_BULLETS:],
        Sentence(t"And {len(text_changes) - _MAX_BULLETS:,} more names."),
    )
    blocks: list[Block] = get_items_if(notes, Bullets(notes, "Rewritten in the budget"))
    rows: list[list[Cell]] = [
        [
            Name(change.subject) if change.subject else change.kind,
            change.metric,
            *(
                format_amount(change.metric, value)
                if isinstance(value, int)
                else value or "removed"
                for value in (change.old, change.new)
            ),
            str(change.line or "new"),
        ]
        for change in limit_changes[:_MAX_CHANGE_ROWS]
    ]
    if omitted_count := len(limit_changes) - len(rows):
        rows.append([f"({omitted_count:,} more)", "", "", "", ""])
    columns = [Column("Rule", False), Column("Metric", False), *map(Column, ("Old", "New", "Line"))]
    title = Sentence(t"Changed {format_count(len(limit_changes), 'limit')} in {file}:")
    return [*blocks, Paragraph(title), Table(columns, rows)] if limit_changes else blocks


def _format_text_change(change: LimitChange) -> Sentence:
    old, new = str(change.old), str(change.new)
    if change.kind == "setting":
        return Sentence(t"{CodeSpan(change.metric)} is now {Name(new)}.")
    return Sentence(t"Line {change.line}: {Name(old)} is now {Name(new)}.")
