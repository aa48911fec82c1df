"""The types of a finding: its typed data, and the messages that are derived from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import numpy as np

from cubinsize.arrays import Bools, Ints
from cubinsize.model.definitions import SourceLocation
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.arguments import SharedArgument
from cubinsize.query.keys import rank_groups
from cubinsize.text import Sentence, format_size, get_text_if

MAX_CASES = 5


class NoMetrics(TypedDict):
    """The `figures` of a finding or case that has none."""


@dataclass(frozen=True)
class FindingCase[Metrics = dict[str, int]]:
    """One of the templates, kernels, sources or files that contribute most to a finding."""

    subject: str
    figures: Metrics
    arch: str | None = None
    # of a kernel or a template, if source roots were given
    definition: SourceLocation | None = None
    sources: list[str] = field(default_factory=list)
    kernels: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    argument: SharedArgument | None = None


@dataclass(frozen=True)
class SourcePair:
    sources: list[str]
    bytes: int  # the uncompressed size of the kernels that both have


@dataclass(frozen=True)
class FindingData[Metrics = NoMetrics, CaseMetrics = NoMetrics]:
    """A detector's result. Lists are sorted by descending size.

    `Metrics` and `CaseMetrics` are TypedDicts, whose keys docs/findings.md lists.
    """

    bytes: int  # uncompressed
    stored_bytes: int  # on disk; prorated for part of a compressed image
    kernels: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    figures: Metrics = field(kw_only=True)
    cases: list[FindingCase[CaseMetrics]] = field(default_factory=list)
    package_bytes: int | None = None  # their estimated compressed size in the package
    source_pairs: list[SourcePair] = field(default_factory=list)  # only for `duplicates`


@dataclass(frozen=True, kw_only=True)
class FindingMessages:
    message: Sentence  # one line
    evidence: list[Sentence]
    fix: Sentence
    price: Sentence
    # The command that gives more detail and its options, without the input paths.
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Finding(FindingData[dict[str, int], dict[str, int]], FindingMessages):
    id: str
    saving_bytes: int | None  # an estimate: of the package if there is one, else of the files
    recoverable_bytes: int  # the prorated size that the fix affects; only for ranking


@dataclass(frozen=True)
class UncheckedFinding:
    """A finding whose detector could not analyze all kernels."""

    id: str
    is_partly_checked: bool
    requires: str


def get_counted_bytes(snapshot: Snapshot, data: FindingData[Any, Any]) -> int | None:
    return data.package_bytes if snapshot.is_packaged else data.stored_bytes


def is_stored_verbatim(snapshot: Snapshot, data: FindingData[Any, Any]) -> bool:
    """Return False if compression makes the saving differ from the prorated size."""
    return not snapshot.is_packaged and data.stored_bytes == data.bytes


def get_uncompressed_saving(snapshot: Snapshot, data: FindingData[Any, Any]) -> int | None:
    return data.bytes if is_stored_verbatim(snapshot, data) else None


class Detector[Metrics, CaseMetrics](NamedTuple):
    """The declaration of one finding."""

    id: str
    detect: Callable[[Snapshot], FindingData[Metrics, CaseMetrics] | None]
    format_messages: Callable[[FindingData[Metrics, CaseMetrics]], FindingMessages]
    required_column: str = ""  # of `Rows`; a kernel is analyzed only if its value is known
    needs: AnalysisPass | None = None
    is_recorded: Callable[[Snapshot], bool] | None = None  # False for an older snapshot
    is_fully_recoverable: bool = True  # the fix affects all the reported bytes
    # None if only `whatif` or a rebuild can determine the saving of the fix.
    get_saving: Callable[[Snapshot, FindingData[Any, Any]], int | None] | None = get_counted_bytes
    requires: str = "SASS"  # describes `required_column` or `is_recorded` to the user
    metric: str = ""  # displayed next to its kernels
    # Selects its functions' rows, if functions of the same name are counted separately.
    select_rows: Callable[[Snapshot], Bools] | None = None


def sum_uncompressed_and_stored(snapshot: Snapshot, row_bytes: Ints) -> tuple[int, int]:
    """Return the sum of `row_bytes`, and their prorated on-disk size."""
    stored = row_bytes * snapshot.stored_bytes // np.maximum(snapshot.bytes, 1)
    return int(row_bytes.sum()), int(stored.sum())


def estimate_package_bytes(snapshot: Snapshot, row_bytes: Ints) -> int | None:
    """Return the prorated package size of `row_bytes`, or None if there is no package."""
    if not snapshot.is_packaged:
        return None
    return int((row_bytes * snapshot.package_bytes_by_row // np.maximum(snapshot.bytes, 1)).sum())


def format_finding_size(data: FindingData[Any, Any]) -> str:
    is_compressed = data.stored_bytes < data.bytes * 0.9
    return format_size(data.bytes) + get_text_if(
        is_compressed, f" (~{format_size(data.stored_bytes)} on disk)"
    )


def rank_kernels(snapshot: Snapshot, rows: Bools) -> list[str]:
    catalog = snapshot.catalog
    row_bytes = snapshot.bytes * (rows & catalog.is_kernel_instance)
    names = (
        catalog.function.labels[index] for index, _ in rank_groups(catalog.function, row_bytes)
    )
    return list(dict.fromkeys(names))


def rank_sources(snapshot: Snapshot, rows: Bools) -> list[str]:
    key = snapshot.catalog.source
    return [key.labels[index] for index, _ in rank_groups(key, snapshot.bytes * rows)]


def build_finding_data[Metrics, CaseMetrics](
    snapshot: Snapshot,
    rows: Bools,
    row_bytes: Ints,
    metrics: Metrics,
    cases: list[FindingCase[CaseMetrics]],
) -> FindingData[Metrics, CaseMetrics]:
    """Summarize `rows`, counting `row_bytes` bytes for each row."""
    kernels, sources = rank_kernels(snapshot, rows), rank_sources(snapshot, rows)
    sizes = sum_uncompressed_and_stored(snapshot, row_bytes * rows)
    return FindingData(
        *sizes,
        kernels,
        sources,
        cases,
        estimate_package_bytes(snapshot, row_bytes * rows),
        figures=metrics,
    )
