"""A check, with the origin of its baseline or the reason that it has none."""

from dataclasses import dataclass
from typing import ClassVar

from cubinsize.commands.check import Check
from cubinsize.model.snapshot import Snapshot
lazy from cubinsize.commands.history.points import Point

MAX_ANCESTORS = 20  # the number of commits that are searched for a baseline


@dataclass(frozen=True)
class BaselineSource:
    """The result of a baseline search. A `snapshot` without a `commit` was given as a file."""

    snapshot: Snapshot | None = None
    base: str | None = None  # the requested commit
    commit: str | None = None  # the commit that has the snapshot
    distance: int = 0  # the number of commits between the two
    error_message: str | None = None  # the error that ended the search
    missing_paths: tuple[str, ...] = ()  # baseline paths that do not exist yet
    series: tuple[Point, ...] = ()  # the known earlier builds


@dataclass(frozen=True)
class ChangeReview:
    view: ClassVar = "review"

    check: Check
    baseline: BaselineSource
