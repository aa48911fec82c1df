"""The interface that each build change implements.

The command line imports every change to build `--help`, so the modules of this package use
`lazy import` for anything that loads numpy.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, ClassVar, Literal, NamedTuple, get_args

from cubinsize.commands.whatif.actions import Action
from cubinsize.model.metrics import AnalysisPass
from cubinsize.text import Text
lazy from cubinsize.commands.whatif.estimator.prediction import EstimatorOutput
lazy from cubinsize.commands.whatif.payloads import PayloadIndex
lazy from cubinsize.commands.whatif.result import GpuTradeoff
lazy from cubinsize.commands.whatif.scope import BuildEdits, ChangeScope

# What a change costs the users of the build, in ascending order. A "risk" can break code in a way
# that the binary does not show, such as a file that is opened by name.
Cost = Literal["nothing", "time", "driver", "risk", "gpu", "kernels"]
COSTS: tuple[Cost, ...] = get_args(Cost)

# The order in which options and advice are listed.
BuildStage = IntEnum("BuildStage", "TARGETS SOURCES FLAGS COMPRESSION")

# Notes are listed in this order. The first two kinds make a result inexact.
NoteKind = IntEnum("NoteKind", "UNPREDICTABLE ESTIMATE NO_EFFECT REMARK")

type Note = tuple[NoteKind, Text]


class ChangeImpact(NamedTuple):
    """The effect of a change on the users of the build, which the planner minimizes."""

    cost: Cost = "nothing"
    required_driver: tuple[int, int] | None = None  # on every GPU, if newer than today's
    overhead_rank: int = 0  # orders changes of the same cost; lower is preferred


class Advice(NamedTuple):
    """The build edits that implement a change, and their trade-offs."""

    actions: Sequence[Action]
    tradeoffs: Sequence[Text]
    short_tradeoff: Text
    source_edit: Text = ""  # if no script can apply the change
    kernels: Sequence[str] = ()  # the subjects of `source_edit`


class WhatIfChange[Value](ABC):
    """One option of `whatif`, bound to a build and to the option's value."""

    option_help: ClassVar[str]
    metavar: ClassVar[str | None] = None  # None for a switch
    stage: ClassVar = BuildStage.FLAGS
    effort: ClassVar = 0  # the planner prefers lower values among changes of equal impact
    needs: ClassVar[AnalysisPass | None] = None
    sampling_weight: ClassVar = 1  # its share of the CPU budget; high if its results vary widely
    rewrites_images: ClassVar = False  # so the result is an estimate if there is unreadable IR
    estimates_host_bytes: ClassVar = False  # so the result is never exact
    no_effect_note: Text = ""  # shown if the change is requested but not applicable

    def __init__(self, payloads: PayloadIndex, value: Value) -> None:
        self.payloads, self.snapshot, self.value = payloads, payloads.snapshot, value

    @classmethod
    def parse_value(cls, value: Any) -> Any:
        """Normalize the caller's `value`, or raise `UsageError`, before any input is read."""
        return value

    @classmethod
    def get_candidates(cls, payloads: PayloadIndex) -> Iterable[Any]:
        """Return the option values that the menu and the planner evaluate."""
        return [True]

    def validate_value(self) -> None:  # noqa: B027
        """Raise `UsageError` if the requested value matches nothing in the build."""

    @abstractmethod
    def add_edits(self, edits: BuildEdits) -> None:
        """Add to `edits`. Changes are applied in the order of the fields of `BuildChange`."""

    def is_applicable(self, scope: ChangeScope) -> bool:
        return True

    def get_impact(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> ChangeImpact:
        return ChangeImpact()

    @abstractmethod
    def get_advice(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> Iterable[Advice]:
        """Return the build steps. Called only if the change is applicable."""

    def get_notes(self, scope: ChangeScope, sizes: EstimatorOutput) -> Iterable[Note]:
        return ()
