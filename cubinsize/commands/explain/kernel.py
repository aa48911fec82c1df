"""The cost of one kernel or device function on each architecture."""

from collections import defaultdict
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

from cubinsize.arrays import Bools, Ints, find_reachable, find_true_indices, to_ints
from cubinsize.cubin.helper_functions import get_helper_purpose
from cubinsize.errors import wrap_input_errors
from cubinsize.images.payload import PayloadImage
from cubinsize.measuring.batch import PayloadJob
from cubinsize.model.definitions import SourceLocation
from cubinsize.model.metrics import RESOURCES, Qualifier, ResourceMetrics
from cubinsize.model.rows import Category, DebugLevel
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.aggregate import find_lower_bound_rows, to_optional_list
from cubinsize.query.definitions import locate_definition
from cubinsize.query.function_code import (
    CodeCost,
    compute_code_cost,
    count_by_class,
    read_function_code,
)
from cubinsize.query.line_attribution import shorten_source_paths
from cubinsize.query.reachability import is_unreachable


@dataclass(frozen=True)
class Call:
    """A callee with its own code, which is not included in the caller's instructions."""

    function: str
    purpose: str | None
    instructions: int | None  # None if it is defined outside the cubin
    is_direct: bool  # False if only reached through other calls


@dataclass
class ArchCost(ResourceMetrics):
    arch: str
    copies: int
    bytes: int  # this and `categories` are summed over instances; other fields are the largest's
    categories: dict[str, int]  # descending
    file: str
    symbol: str
    debug: DebugLevel
    fingerprint: str | None
    instructions: int | None
    reachable_instructions: int | None
    ptx_lines: int | None
    marks: dict[str, Qualifier]  # for the metrics that are not exact
    calls: list[Call]  # largest first
    indirect_calls: bool
    mix: dict[str, int] | None  # by class, descending
    code: CodeCost | None  # None from a snapshot, and where instructions cannot be counted


# These are columns of `Rows`, under the same names.
_ROW_METRICS = ["instructions", "reachable_instructions", "ptx_lines", *RESOURCES]


@dataclass(frozen=True)
class KernelCost:
    kernel: str
    defined_in: str | None  # the source, if another kernel has the same name
    definition: SourceLocation | None
    device_function: bool
    bytes: int
    archs: list[ArchCost]
    unreachable: bool | None  # None if not analyzed, and for a device function

    @property
    def largest(self) -> ArchCost:
        """The architecture with the most instructions, or else the most PTX."""
        return max(self.archs, key=lambda cost: (cost.instructions or 0, cost.ptx_lines or 0))


def compute_kernel_cost(
    snapshot: Snapshot,
    function: int,
    selected: Bools,
    images: Sequence[tuple[PayloadJob, PayloadImage]],
    roots: Sequence[str],
) -> KernelCost:
    """Return the cost of `function`. `images` locates the snapshot's leading, readable images."""
    catalog = snapshot.catalog
    rows = find_true_indices(selected & (catalog.function.by_row == function))
    arch = catalog.arch.by_row[rows]
    name, source = catalog.function.labels[function], catalog.source.by_row[rows[0]]
    return KernelCost(
        kernel=name,
        definition=locate_definition(snapshot, name, catalog.source.labels[source]),
        defined_in=catalog.get_distinguishing_sources(to_ints([function]))[0],
        device_function=not catalog.is_kernel[function],
        bytes=int(snapshot.bytes[rows].sum()),
        archs=[
            _compute_arch_cost(snapshot, rows[arch == arch_index], images, roots)
            for arch_index in sorted(set(arch))
        ],
        unreachable=is_unreachable(snapshot, function),
    )


def _compute_arch_cost(
    snapshot: Snapshot,
    instances: Ints,
    images: Sequence[tuple[PayloadJob, PayloadImage]],
    roots: Sequence[str],
) -> ArchCost:
    rows = snapshot.rows
    row = max(
        instances.tolist(), key=lambda index: (rows.instructions[index], rows.ptx_lines[index])
    )
    image = snapshot.images[rows.image[row]]
    sizes = rows.sizes[instances].sum(axis=0).tolist()
    by_size = sorted(Category, key=lambda category: -sizes[category])
    values = {name: rows.get_column(name)[row] for name in _ROW_METRICS} | {
        "mix": rows.get_full_mix()[row]
    }
    code = None
    if rows.image[row] < len(images) and rows.instructions[row] >= 0:
        job, part = images[rows.image[row]]
        body = read_function_code(snapshot, row, job, part)
        with wrap_input_errors(job.format_location(part)):
            code, values = compute_code_cost(body), values | body.mix_columns
        if code.source:
            code = replace(code, source=shorten_source_paths(code.source, roots))
    metrics = to_optional_list(to_ints([values[name] for name in _ROW_METRICS]))
    return ArchCost(
        arch=str(image.arch),
        copies=len(instances),
        bytes=sum(sizes),
        categories={category.label: sizes[category] for category in by_size if sizes[category]},
        file=snapshot.files[image.file].name,
        symbol=snapshot.symbols[rows.symbol[row]],
        debug=image.debug,
        fingerprint=f"{rows.fingerprint[row]:016x}" if rows.fingerprint[row] else None,
        **dict(zip(_ROW_METRICS, metrics, strict=True)),
        marks={
            name: "lower-bound"
            for name in _ROW_METRICS
            if find_lower_bound_rows(snapshot, name)[row]
        },
        calls=_list_calls(snapshot, row),
        indirect_calls=bool(rows.calls_indirectly[row]),
        mix=count_by_class(values["mix"]),
        code=code,
    )


def _list_calls(snapshot: Snapshot, row: int) -> list[Call]:
    rows = snapshot.rows
    image, symbol = rows.image[row], int(rows.symbol[row])
    callees: defaultdict[int, set[int]] = defaultdict(set)
    for _, caller, callee in snapshot.calls[snapshot.calls[:, 0] == image].tolist():
        callees[caller].add(callee)
    reached = find_reachable(callees[symbol], callees)
    image_rows = find_true_indices(rows.image == image)
    counts = dict(
        zip(
            rows.symbol[image_rows].tolist(),
            to_optional_list(rows.instructions[image_rows]),
            strict=True,
        )
    )
    names = snapshot.names
    calls = [
        Call(
            names[index],
            get_helper_purpose(names[index]),
            counts.get(index),
            index in callees[symbol],
        )
        for index in reached
    ]
    return sorted(calls, key=lambda call: (-(call.instructions or 0), call.function))
