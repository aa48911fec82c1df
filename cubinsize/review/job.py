"""The review by a job of the Action, and whether it warrants a comment."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from msgspec import Struct

from cubinsize.budget.quantities import parse_amount, parse_percentage
from cubinsize.budget.schema import Budget
from cubinsize.commands.check import check
from cubinsize.commands.diff.command import Diff
from cubinsize.commands.diff.kernels import KernelChange
from cubinsize.commands.diff.results import CauseKind
from cubinsize.errors import FormatError, UsageError
from cubinsize.model.snapshot import Snapshot
from cubinsize.review.comparison import BaselineSource, ChangeReview
from cubinsize.review.trend import BuildTrend, compute_trend

TriggerMode = Literal["auto", "always", "never"]

# Renaming or recompiling changes symbol tables and padding. Up to this much is attributed to that.
_PADDING_BYTES = 1 << 16
_BYTES_PER_NAME = 20_000
_INCIDENTAL_CAUSES = (
    CauseKind.HOST.label,
    CauseKind.HOST_SYMBOLS.label,
    CauseKind.OTHER.label,
    CauseKind.COMPRESSION_RATIO.label,
)


class ReviewPolicy(Struct, frozen=True, forbid_unknown_fields=True):
    """The Action's inputs that affect a comment, unparsed because a fork's artifact stores them."""

    paths: tuple[str, ...]
    comment: TriggerMode
    threshold: str
    kernel_threshold: str
    require_baseline: bool
    fail: bool

    def parse_thresholds(self) -> tuple[int | Fraction, Fraction]:
        name, text = "threshold", self.threshold
        try:
            total = parse_percentage(text) if "%" in text else parse_amount("bytes", text)
            name, text = "kernel-threshold", self.kernel_threshold
            return total, parse_percentage(text)
        except FormatError as error:
            raise UsageError(f"the `{name}` input {text[:60]!r} {error}") from None


@dataclass(frozen=True)
class JobReview(ChangeReview):
    key: str
    commit: str  # the head commit, for a pull request
    policy: ReviewPolicy
    trend: BuildTrend


def create_job_review(
    key: str,
    commit: str,
    snapshot: Snapshot,
    baseline: BaselineSource,
    budget: Budget,
    policy: ReviewPolicy,
) -> JobReview:
    # A baseline that could not be fetched may exist, so limits on growth must not pass without it.
    is_required = policy.require_baseline or bool(baseline.error_message and not baseline.snapshot)
    result = check(
        snapshot,
        budget,
        baseline=baseline.snapshot,
        require_baseline=is_required,
        paths=policy.paths,
    )
    trend = compute_trend(baseline.series, snapshot, commit, budget)
    return JobReview(result, baseline, key, commit, policy, trend)


def should_post_comment(review: JobReview) -> bool:
    """Return whether to create a comment. An existing comment is always updated."""
    if review.policy.comment == "always" or not review.check.passed:
        return True
    if (diff := review.check.diff) is None:
        return any(entry.kind == "no-baseline" for entry in review.check.unchecked)
    size_threshold, kernel_threshold = review.policy.parse_thresholds()
    return bool(
        diff.new_findings
        or diff.settings
        or any(change.is_worse for change in diff.gpus)
        or _is_size_change_significant(diff, size_threshold)
        or any(_is_kernel_change_significant(change, kernel_threshold) for change in diff.kernels)
    )


def _is_size_change_significant(diff: Diff, threshold: int | Fraction) -> bool:
    """Test each cause separately too, so that two that cancel out are detected."""
    statuses = [change.status for change in diff.kernels]
    tolerance = _BYTES_PER_NAME * statuses.count("renamed")
    tolerance += _PADDING_BYTES * ("renamed" in statuses or "recompiled" in statuses)
    for metric in ("bytes", "file_bytes", "package_bytes"):
        old = diff.totals[metric].old or 0
        allowed = threshold * old if isinstance(threshold, Fraction) else threshold
        deltas = [
            (cause.id in _INCIDENTAL_CAUSES, getattr(cause, metric) or 0) for cause in diff.causes
        ]
        incidental = sum(delta for is_incidental, delta in deltas if is_incidental)
        other_deltas = [delta for is_incidental, delta in deltas if not is_incidental]
        if (
            max(abs(incidental) - tolerance, abs(sum(other_deltas)), *map(abs, other_deltas))
            > allowed
        ):
            return True
    return False


def _is_kernel_change_significant(change: KernelChange, threshold: Fraction) -> bool:
    """Test one kernel, which can double without affecting the totals of a large library."""
    if change.status != "changed":
        return False
    instructions = change.metrics["instructions"]
    has_new_resource_use = any(
        old == 0 and new
        for old, new in map(change.metrics.__getitem__, ("spills", "fp64_instructions"))
    )
    if (
        has_new_resource_use
        or (change.code and "fp64" in change.code.signs)
        or (change.metrics["max_threads"].delta or 0) < 0
    ):  # a lower `max_threads` can make a launch fail
        return True
    return abs(instructions.delta or 0) > threshold * (instructions.old or 0)
