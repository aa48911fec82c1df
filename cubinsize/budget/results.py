"""The result of evaluating a limit. Every output format and the exit code derive from it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from cubinsize.budget.configuration import Mismatch
from cubinsize.budget.schema import Limit, Rule
from cubinsize.findings.finding import Finding
from cubinsize.model.definitions import SourceLocation
from cubinsize.query.arguments import SharedArgument
from cubinsize.text import Sentence

LimitStatus = Literal["pass", "fail", "unknown", "skipped"]

Outcome = Literal[
    "violation",
    "unchecked",
    "warning",
    "headroom",  # the subject that is closest to the limit
    "satisfied",  # within a limit that reports no headroom
    "suppressed",  # exceeded or unchecked, and summarized by another result
]
EntryKind = Literal[
    "limit",  # `limit`, `growth` and `ceiling` compare `value` with `limit`
    "growth",
    "ceiling",
    "configuration",
    "gpu",  # the GPU runs no kernel or, with the metric `driver`, requires a newer driver
    "denied",
    "binary",  # a file lost its device code
    "unchanged",
    "no-match",
    "unknown",
    "no-baseline",
    "overridden",
]
# The first row is for `no-match`, and names the selector. The others are for `unknown`.
ReasonCode = Literal[
    "arch", "file", "name", "match", "scope",
    "unmeasurable", "partly-unknown", "not-in-baseline", "unreadable-kernels", "invisible-finding",
    "partly-visible-finding", "partial-build", "gpus", "gpu-fact",
]  # fmt: skip

type Formatter = Callable[[SubjectResult], Sentence]


@dataclass(eq=False)
class SubjectResult:
    """The outcome of a limit for one subject. The fields in its repr are JSON keys."""

    source_rule: Rule = field(repr=False)
    source_limit: Limit | None = field(repr=False)  # None if shared by all limits of the rule
    outcome: Outcome = field(repr=False)
    kind: EntryKind
    formatter: Formatter = field(repr=False)  # called on demand, as most results are not printed
    subject: str | None = None  # a kernel, a template, a GPU, a finding, or "total"
    template: str | None = None
    defined_in: str | None = None  # the source file, if another kernel has the same name
    arch: str | None = None
    gpu: str | None = None
    file: str | None = None  # set only if the build has several files
    metric: str | None = None
    limit: int | None = None  # for growth, `limit` and `value` are relative to `baseline`
    value: int | None = None
    baseline: int | None = None
    is_lower_bound: bool = False  # part of `value` is unknown
    is_estimate: bool = False  # one architecture's share of a stream compressed with --concat
    is_guess: bool = False  # covers `count` kernels whose pairing is ambiguous
    why: ReasonCode | None = None
    about: tuple[str, ...] = ()  # the names that `why` or a GPU limit refers to
    nearest: str | None = None  # the closest existing name
    count: int | None = None  # the number of subjects or limits that it summarizes
    definition: SourceLocation | None = None  # set only with source roots
    new_instantiations: int | None = None  # of a template, since the baseline
    argument: SharedArgument | None = None  # distinguishes the new instantiations
    renamed_from: str | None = None  # the name of its entry, if no template has that name now
    mismatch: Mismatch | None = None
    example: SubjectResult | None = field(default=None, repr=False)  # the first or worst of `count`
    finding: Finding | None = field(default=None, repr=False)
    arguments: tuple[str, ...] = field(default=(), repr=False)  # of the suggested command
    requires_value: bool = field(default=False, repr=False)  # so a partly unknown value fails
    is_preexisting: bool = field(default=False, repr=False)  # the baseline has this result too
    is_partly_checked: bool = field(default=False, repr=False)  # the limit applied to a part

    @property
    def line(self) -> int | None:
        return (self.source_limit or self.source_rule).line

    @property
    def fact(self) -> Sentence:
        """The message, without the rule's location."""
        return self.formatter(self)

    @property
    def is_minimum(self) -> bool:
        return self.source_limit is not None and self.source_limit.sign < 0

    @property
    def headroom(self) -> int | None:
        """The distance to the limit, which is negative if the limit is exceeded."""
        if self.limit is None or self.value is None:
            return None
        return self.value - self.limit if self.is_minimum else self.limit - self.value

    @property
    def utilization(self) -> float:
        value, limit = max(self.value or 0, 0), self.limit or 0
        if self.is_minimum:
            value, limit = limit, value
        return value / limit if limit else math.inf if value else 0.0

    @property
    def is_cap(self) -> bool:
        """Whether it is a hard limit: `fixed`, a denied finding, or the ceiling."""
        is_limit = self.limit is not None or self.kind == "gpu"
        return (is_limit and self.source_rule.fixed) or self.kind in ("denied", "ceiling")

    @property
    def is_adjustable(self) -> bool:
        is_driver = self.kind == "gpu" and self.metric is not None
        is_unknown = self.requires_value and not self.source_rule.fixed
        return (self.kind in ("limit", "binary") or is_driver or is_unknown) and not self.is_cap

    @property
    def subject_key(self) -> tuple[str | None, ...]:
        """Identifies the subject across metrics and architectures. An entry's is its template."""
        if self.source_rule.table and self.template:
            return (self.template,)
        return (self.subject or self.kind, *filter(None, [self.defined_in]))

    @property
    def severity(self) -> tuple[bool, bool, bool, bool, float]:
        """A sort key: hard limits, then GPUs, then kernels and templates, then totals."""
        is_unsupported_gpu = self.kind == "gpu" and self.metric is None
        has_gpu, has_template = self.gpu is not None, self.template is not None
        return self.is_cap, is_unsupported_gpu, has_gpu, has_template, self.utilization


@dataclass
class LimitResult:
    rule: Rule
    limit: Limit
    subjects: list[SubjectResult] = field(default_factory=list)

    @property
    def status(self) -> LimitStatus:
        outcomes = {subject.outcome for subject in self.subjects}
        if "violation" in outcomes:
            return "fail"
        if outcomes & {"unchecked", "suppressed"}:
            return "unknown"
        return "pass" if outcomes & {"headroom", "satisfied"} else "skipped"

    def add_subject(
        self, outcome: Outcome, kind: EntryKind, formatter: Formatter, **fields: Any
    ) -> None:
        self.subjects.append(
            SubjectResult(self.rule, self.limit, outcome, kind, formatter, **fields)
        )


def create_setting_result(setting: str, name: str, line: int | None = None) -> LimitResult:
    """Create the result of the limit `name` that a setting or a command-line option implies."""
    limit: Limit = Limit(name, 0, line=line)
    return LimitResult(Rule("setting", (limit,), line, setting=setting), limit)


def get_exit_code(statuses: Iterable[LimitStatus]) -> int:
    return int("fail" in statuses)


def collect_subjects(results: Iterable[LimitResult], outcome: Outcome) -> list[SubjectResult]:
    """Return the distinct subjects with `outcome`.

    A configuration mismatch is first, then the violated hard limits, then the others in file order.
    """
    subjects = dict.fromkeys(
        subject for result in results for subject in result.subjects if subject.outcome == outcome
    )
    return sorted(
        subjects,
        key=lambda subject: (
            subject.kind != "configuration",
            outcome == "violation" and not subject.is_cap,
            subject.line or 0,
        ),
    )


@dataclass(frozen=True)
class LimitChange:
    """A limit or setting that `update_budget` rewrote, added or removed."""

    rule: str
    line: int | None  # before the update; None for a new entry
    subject: str | None
    metric: str
    old: int | str
    new: int | str | None  # None if it was removed
    kind: str  # the rule's kind, or "setting"
