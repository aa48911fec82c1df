"""The declaration of every metric. docs/numbers.md defines each.

Result records inherit their metric fields from here. This module has no heavy imports, so that
`--help` stays fast.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Flag, auto
from functools import partial, reduce
from operator import or_
from typing import Annotated, Any, Literal

from cubinsize.text import format_size

Qualifier = Literal["lower-bound", "estimate", "guess"]  # a value without one is exact
RuleKind = Literal["total", "kernel", "template"]

# For type checkers, which cannot read names from the classes below.
SortKey = Literal[
    "bytes", "code_bytes", "stored_bytes", "loaded_bytes", "ptx_bytes", "ptx_lines", "instructions",
    "kernels", "copies", "max_instructions", "reachable_instructions", "registers", "stack_bytes",
    "shared_bytes", "constant_bytes", "parameter_bytes", "spills", "max_threads",
    "fp64_instructions",
]  # fmt: skip


class AnalysisPass(Flag):
    """An optional, expensive measuring pass. Its columns are unknown unless it is requested."""

    RESOURCES = auto()
    STACK = auto()  # requires RESOURCES; this and MIX decode every instruction
    MIX = auto()
    REACHABILITY = auto()  # reads all the host code

    @classmethod
    def collect_required(cls, declarations: Iterable[Any]) -> AnalysisPass:
        """Return the union of the passes that `declarations` (metrics or findings) need."""
        return reduce(
            or_, (declaration.needs for declaration in declarations if declaration.needs), cls(0)
        )


ALL_PASSES = ~AnalysisPass(0)


@dataclass(frozen=True)
class Metric:
    title: str  # of its column in a table
    noun: str  # as in "3 kB of stack" or "7 registers"
    limited_by: tuple[RuleKind, ...] = ()
    unit: Literal["count", "size", "exact-size"] = "count"
    adds_up: Literal["sum", "largest", "smallest", "distinct", "whole-files"] = "sum"
    column: str = ""  # the `Rows` column, if its name differs from the metric's
    categories: tuple[str, ...] = ()  # instead of a column: the byte categories to sum
    is_estimate: bool = False
    lower_bound_if: tuple[str, ...] = ()  # `Rows` flags that make the value a lower bound
    floor: str = ""  # a `Rows` column with the known part of an unknown value
    needs: AnalysisPass | None = None

    @property
    def regression_sign(self) -> Literal[1, -1]:
        """The sign of a change that is a regression."""
        return -1 if self.adds_up == "smallest" else 1

    def format_value(
        self, value: int, qualifier: Qualifier | None = None, *, signed: bool = False
    ) -> str:
        prefix = {"lower-bound": "≥", "estimate": "~", "guess": "?", None: ""}[qualifier]
        if self.unit == "size":
            return prefix + format_size(value, signed=signed)
        return prefix + (f"{value:+,}" if signed and value else f"{value:,}")


_Size = partial(Metric, unit="size")
_Largest = partial(Metric, adds_up="largest")
_Resource = partial(_Largest, limited_by=("kernel",), needs=AnalysisPass.RESOURCES)
_Memory = partial(_Resource, unit="exact-size")
_FileTotal = partial(_Size, limited_by=("total",), adds_up="whole-files")
_UNLINKED = ("awaits_callees",)
_ANY_RULE: tuple[RuleKind, ...] = ("total", "kernel", "template")


@dataclass
class AmountMetrics:
    """Sizes and counts. A value is None if it is unknown for any instance, or applies to none."""

    bytes: Annotated[int, _Size("Uncompressed", "uncompressed device code", _ANY_RULE)]
    code_bytes: Annotated[int, _Size("Code", "SASS", _ANY_RULE, categories=("code",))]
    stored_bytes: Annotated[int, _Size("On disk", "device code on disk", ("total",))]
    loaded_bytes: Annotated[
        int,
        _Size(
            "GPU memory", "GPU memory", categories=("code", "constants", "data"), is_estimate=True
        ),
    ]
    ptx_bytes: Annotated[int, _Size("PTX", "PTX", categories=("ptx",))]
    ptx_lines: Annotated[int | None, Metric("PTX lines", "PTX lines")]
    instructions: Annotated[int | None, Metric("Instructions", "instructions", _ANY_RULE)]
    kernels: Annotated[int, Metric("Kernels", "kernels", ("total",), adds_up="distinct")]
    copies: Annotated[int, Metric("Instances", "instances", ("kernel",))]
    max_instructions: Annotated[
        int | None, _Largest("Max instructions", "instructions", column="instructions")
    ]
    reachable_instructions: Annotated[
        int | None,
        _Largest(
            "Reachable",
            "reachable instructions",
            ("kernel",),
            lower_bound_if=("calls_indirectly", "calls_outside"),
        ),
    ]


@dataclass
class ResourceMetrics:
    """The resource usage of the worst instance.

    A change in any of these marks a kernel as changed.
    """

    registers: Annotated[int | None, _Resource("Registers", "registers", lower_bound_if=_UNLINKED)]
    stack_bytes: Annotated[
        int | None,
        _Memory(
            "Stack",
            "stack",
            lower_bound_if=("calls_indirectly",),
            floor="least_stack_bytes",
            needs=AnalysisPass.RESOURCES | AnalysisPass.STACK,
        ),
    ]
    shared_bytes: Annotated[
        int | None, _Memory("Shared", "shared memory", lower_bound_if=_UNLINKED)
    ]
    constant_bytes: Annotated[
        int | None, _Memory("Constants", "constants", lower_bound_if=_UNLINKED)
    ]
    parameter_bytes: Annotated[int | None, _Memory("Parameters", "parameters")]
    spills: Annotated[int | None, _Resource("Spills", "spills")]
    max_threads: Annotated[
        int | None,
        _Resource("Max threads", "threads per block", adds_up="smallest"),
    ]
    fp64_instructions: Annotated[
        int | None,
        _Resource(
            "FP64",
            "FP64 instructions",
            lower_bound_if=("calls_indirectly", "calls_outside"),
            needs=AnalysisPass.MIX,
        ),
    ]


def _collect_metrics(record: type) -> dict[str, Metric]:
    return {name: hint.__metadata__[0] for name, hint in record.__annotations__.items()}


RESOURCES = _collect_metrics(ResourceMetrics)
ROW_METRICS = _collect_metrics(AmountMetrics) | RESOURCES
METRICS = {
    "package_bytes": _FileTotal("Package", "package size"),
    "file_bytes": _FileTotal("On disk", "size on disk"),
    "host_bytes": _FileTotal("Host", "host code and data"),
    "instantiations": Metric("Instantiations", "instantiations", ("template",), adds_up="distinct"),
    **ROW_METRICS,
}
