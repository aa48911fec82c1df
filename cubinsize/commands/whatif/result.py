"""The result types of `whatif`."""

from dataclasses import dataclass, field
from typing import ClassVar

from cubinsize.commands.whatif.actions import Action
from cubinsize.commands.whatif.changes.base import Cost
from cubinsize.commands.whatif.changes.registry import BuildChange
from cubinsize.model.snapshot import SizeMetric
from cubinsize.text import Sentence


@dataclass(frozen=True)
class SizeChange:
    old: int | None  # None for the package size if there is no package
    new: int | None  # also None if the code changes, or the saving is too small to tell
    low: int | None = None  # the 99% bounds of `new`, if it comes from a sample
    high: int | None = None

    @property
    def saving(self) -> int | None:
        return None if self.old is None or self.new is None else self.old - self.new


@dataclass(frozen=True)
class FileChange:
    file: str
    old: int
    new: int


@dataclass(frozen=True)
class GpuTradeoff:
    """The outcome for the kernels that one GPU currently loads from a dropped image."""

    gpu: str
    products: str
    loses_all: bool  # if set, no kernel is listed
    missing: list[str]  # kernels that are left without code
    stubs: list[str]  # kernels that are left with a stub
    templates: list[str]  # of `missing` and `stubs`, by descending kernel count
    jit: int  # kernels that are compiled from PTX instead
    same: int  # kernels whose fallback SASS has identical instructions
    different: int
    archs: list[str]  # of the fallback images
    driver: str | None  # if a newer one is needed

    @property
    def breaks_kernels(self) -> bool:
        return self.loses_all or bool(self.missing or self.stubs)


@dataclass(frozen=True)
class RemainingTemplate:
    """The approximate size of a template after the plan, in the metric that is limited."""

    template: str
    bytes: int


@dataclass(frozen=True)
class LimitOutcome:
    """One size limit of `--fit`, and its value before and after the plan."""

    metric: str
    selectors: list[str]  # the rule's `file` and `arch`; empty for the whole build
    limit: int
    old: int
    new: int
    fits: bool  # by the upper bound of `new`


@dataclass(frozen=True)
class WhatIf:
    """One prediction. If no change was requested, the predictions are in `menu`."""

    view: ClassVar = "whatif"

    change: BuildChange
    file_bytes: SizeChange
    package_bytes: SizeChange
    exact: bool  # `file_bytes` is neither sampled nor estimated; see docs/whatif.md
    files: list[FileChange] = field(default_factory=list)  # the changed files, by saving
    flags: list[Sentence] = field(default_factory=list)  # edits to the nvcc command
    price: list[Sentence] = field(default_factory=list)
    notes: list[Sentence] = field(default_factory=list)
    menu: list[WhatIf] = field(default_factory=list)  # by cost, and then by saving
    gpus: list[GpuTradeoff] = field(default_factory=list)  # those that load a dropped image
    cost: Cost = "nothing"
    brief_price: Sentence = field(default_factory=Sentence)
    cmake: list[Sentence] = field(default_factory=list)  # `flags`, as CMake spells them
    torch_cuda_arch_list: list[Sentence] = field(default_factory=list)
    capped: SizeMetric = "file_bytes"  # the size metric of the menu or the plan
    free_saving: int | None = None  # menu only: the estimated combined saving of the free changes
    cap: int | None = None  # this and the following fields are for `fit`
    fits: bool | None = None
    plan: list[WhatIf] = field(default_factory=list)  # each step's `old` is the previous `new`
    remaining: list[RemainingTemplate] = field(default_factory=list)  # if nothing fits
    limits: list[LimitOutcome] = field(default_factory=list)  # the most exceeded first
    actions: list[Action] = field(default_factory=list)  # the source of `flags` and `cmake`
    kernels: list[str] = field(default_factory=list)  # those that a source edit removes, by size
    changes_code: bool = False  # so only a rebuild can determine the sizes

    def get_size(self, metric: SizeMetric) -> SizeChange:
        return self.file_bytes if metric == "file_bytes" else self.package_bytes
