"""The Action's comment and job summary: a check, with the origin of its baseline."""

from collections.abc import Sequence

from cubinsize.commands.history.points import select_primary_metric
from cubinsize.output import markdown
from cubinsize.output.document import Block, Document, Heading, Paragraph
from cubinsize.output.views import check, history
from cubinsize.review.comparison import MAX_ANCESTORS, ChangeReview
from cubinsize.review.job import JobReview
from cubinsize.text import (
    CodeSpan,
    Sentence,
    Text,
    format_count,
    format_names,
    get_items_if,
)

MAX_COMMENT_BYTES = 63_000  # GitHub accepts 65,536 characters, including the marker and the links

_NAME_WIDTH = 84  # as in `--format markdown`
_MAX_TREND_ROWS = 15


def build_document(review: ChangeReview, notes: Sequence[Text] = ()) -> Document:
    caveat = _format_baseline_caveat(review)
    return check.build_document(review.check, [*get_items_if(caveat, caveat), *notes])


def render_comment(review: JobReview) -> str:
    projection = review.trend.imminent_limit
    notes = [t"⏳ {history.format_limit_status(projection)}"] if projection else []
    blocks = [*build_document(review, notes), Paragraph(_format_footer(review))]
    return truncate_markdown(markdown.render_markdown(blocks, _NAME_WIDTH), MAX_COMMENT_BYTES)


def render_trend(review: JobReview) -> str:
    """Return the trend for the job summary, or "" if there is only one build."""
    points, metric = review.trend.points, select_primary_metric(review.trend.points)
    blocks: list[Block] = [
        Heading("Trend"),
        Paragraph(history.format_period(points, metric)),
        *history.build_forecasts(review.trend.projections),
        history.build_points_table(points, metric, _MAX_TREND_ROWS),
    ]
    return markdown.render_markdown(blocks, _NAME_WIDTH) if len(points) > 1 else ""


def append_links(text: str, run_url: str, page_url: str) -> str:
    page = f"[Full report]({page_url}) · " if page_url else ""
    return f"{text.rstrip()} {page}[Workflow run]({run_url})\n"


def truncate_markdown(text: str, max_bytes: int) -> str:
    """Drop the longest lines until `text` fits in `max_bytes`.

    Each row or paragraph is one line.
    """
    lines = text.split("\n")
    excess = len(text.encode()) - max_bytes
    if excess <= 0:
        return text
    note = "Some rows were too long for a comment, and are left out.\n"
    excess += len(note) + 1
    dropped = set()
    for index in sorted(range(1, len(lines)), key=lambda index: -len(lines[index].encode())):
        if excess <= 0:
            break
        dropped.add(index)
        excess -= len(lines[index].encode()) + 1
    retained = [line for index, line in enumerate(lines) if index not in dropped]
    return "\n".join([*retained[:2], note, *retained[2:]])


def _format_baseline_caveat(review: ChangeReview) -> Sentence:
    baseline = review.baseline
    if baseline.commit and baseline.base and baseline.distance:
        return Sentence(
            t"{_abbreviate_commit(baseline.base)} has no snapshot, so this compares with "
            t"{_abbreviate_commit(baseline.commit)}, {format_count(baseline.distance, 'commit')} "
            t"earlier."
        )
    if baseline.snapshot:
        return Sentence()
    if baseline.missing_paths:
        reason = Sentence(t"{format_names(baseline.missing_paths)} does not exist yet.")
    elif baseline.error_message:
        reason = Sentence(t"it could not be fetched: {CodeSpan(baseline.error_message[:200])}.")
    elif baseline.base:
        reason = Sentence(
            t"this job saved no snapshot for the base commit {_abbreviate_commit(baseline.base)} "
            t"or the {MAX_ANCESTORS} before it. It saves one on each push."
        )
    else:
        reason = Sentence("this is the first commit.")
    return Sentence(t"No baseline, so the change is unknown: {reason}")


def _format_footer(review: JobReview) -> Sentence:
    baseline = review.baseline
    baseline_text = Sentence()
    if baseline.commit:
        baseline_text = Sentence(t" against {_abbreviate_commit(baseline.commit)}")
    elif baseline.snapshot:
        baseline_text = Sentence(t" against the file that its run gave as {CodeSpan('baseline')}")
    failure_note = (
        "" if review.policy.fail or review.check.passed else " This does not fail the job."
    )
    return Sentence(
        t"cubinsize {CodeSpan(review.key)}: "
        t"{_abbreviate_commit(review.commit)}{baseline_text}.{failure_note}"
    )


def _abbreviate_commit(commit: str) -> CodeSpan:
    return CodeSpan(commit[:7])
