"""Explain the size of a template or a kernel."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Unpack

import numpy as np

from cubinsize.arrays import Bools
from cubinsize.commands.explain.kernel import KernelCost, compute_kernel_cost
from cubinsize.commands.explain.pattern import build_match_pattern
from cubinsize.errors import UsageError
from cubinsize.images.payload import PayloadImage
from cubinsize.measuring.batch import PayloadJob
from cubinsize.measuring.measure import (
    Inputs,
    MeasureOptions,
    flatten_inputs,
    open_measurement,
    validate_source_roots,
)
from cubinsize.model.catalog import GroupKey
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.demangle import TimeLimit
from cubinsize.query.keys import rank_groups
from cubinsize.query.select import (
    Patterns,
    parse_arch_selectors,
    require_selection,
    select_rows,
    to_pattern_list,
)
from cubinsize.query.template_cost import TemplateCost, compute_template_cost

_MAX_TEMPLATES = 3
_MAX_KERNELS = 6
_PASSES = ~AnalysisPass.MIX  # the mix is measured later, only for the displayed kernels


@dataclass(frozen=True)
class LargestKernel:
    """The largest function of the templates, and the arguments that explain it alone."""

    kernel: str
    bytes: int
    arguments: list[str]  # for `cubinsize explain`


@dataclass(frozen=True)
class Explanation:
    """The explanation of either kernels or templates. All lists are sorted by descending size."""

    view: ClassVar = "explain"

    kernels: list[KernelCost] = field(default_factory=list)
    more_kernels: int = 0  # of the same names, in other sources
    templates: list[TemplateCost] = field(default_factory=list)
    largest: LargestKernel | None = None
    other_templates: list[str] = field(default_factory=list)  # matched, but not explained
    has_source_roots: bool = False  # not in the JSON


def explain(
    *inputs: Inputs,
    match: Patterns,
    arch: Patterns = (),
    **options: Unpack[MeasureOptions],
) -> Explanation:
    """Explain the kernel, the few kernels or the templates that `match` selects.

    Helper functions and source lines need a binary, not a snapshot.
    """
    if not match:
        raise UsageError("explain needs a pattern that names a template or a kernel")
    flat_inputs = flatten_inputs(inputs)
    paths = [path for path in flat_inputs if isinstance(path, str)]
    if len(paths) < len(flat_inputs):
        paths = ["PATH"]

    roots = [*map(str, validate_source_roots(options.get("source_roots", ())))]
    with (
        open_measurement(flat_inputs, accepts_snapshots=True, passes=_PASSES, **options) as code,
        TimeLimit().activate(),  # for the names of helper and inlined functions
    ):
        return _build_explanation(
            code.snapshot, code.images, to_pattern_list(match), arch, paths, roots
        )


def _build_explanation(
    snapshot: Snapshot,
    images: Sequence[tuple[PayloadJob, PayloadImage]],
    patterns: list[str],
    arch: Patterns,
    paths: list[str],
    roots: list[str],
) -> Explanation:
    require_selection([snapshot], patterns, arch)
    catalog = snapshot.catalog
    selected_rows = np.logical_or.reduce(
        [_select_best_match(snapshot, pattern, arch) for pattern in patterns]
    )
    functions = _rank_by_size(snapshot, catalog.function, selected_rows)
    templates = _rank_by_size(snapshot, catalog.template, selected_rows)
    matching = _rank_by_size(snapshot, catalog.template, select_rows(snapshot, patterns, arch))

    def list_other_templates(explained: list[int]) -> list[str]:
        return [
            catalog.template.labels[template] for template in matching if template not in explained
        ]

    if _should_explain_kernels(snapshot, functions, len(patterns)):
        visible = functions[:_MAX_KERNELS]
        return Explanation(
            kernels=[
                compute_kernel_cost(snapshot, function, selected_rows, images, roots)
                for function in visible
            ],
            more_kernels=len(functions) - len(visible),
            other_templates=list_other_templates(templates),
        )
    visible = templates[:_MAX_TEMPLATES]
    largest = next(
        function for function in functions if catalog.template_by_function[function] in visible
    )
    return Explanation(
        templates=[
            compute_template_cost(snapshot, template, selected_rows) for template in visible
        ],
        largest=LargestKernel(
            catalog.function.labels[largest],
            int(snapshot.bytes[selected_rows & (catalog.function.by_row == largest)].sum()),
            _build_arguments(paths, build_match_pattern(snapshot, largest), arch, roots),
        ),
        other_templates=list_other_templates(visible),
        has_source_roots=bool(roots or snapshot.definitions),
    )


def _select_best_match(snapshot: Snapshot, pattern: str, arch: Patterns) -> Bools:
    """Return a row mask for `pattern`, preferring an exact name to the names that contain it."""
    catalog, selected = snapshot.catalog, select_rows(snapshot, pattern, arch)
    interpretations = (
        (catalog.function, pattern.__eq__),
        (catalog.template, pattern.__eq__),
        (catalog.template, lambda name: name.endswith(f"::{pattern}")),
    )
    for key, is_named in interpretations:
        if (named := selected & key.match_rows(is_named)).any():
            return named
    return selected


def _rank_by_size(snapshot: Snapshot, key: GroupKey, selected: Bools) -> list[int]:
    return [index for index, _ in rank_groups(key, snapshot.bytes * selected)]


def _should_explain_kernels(snapshot: Snapshot, functions: list[int], pattern_count: int) -> bool:
    """Return whether there are few names, and no template has unrequested instantiations."""
    catalog = snapshot.catalog
    names = {
        catalog.function.labels[function]: catalog.template_by_function[function]
        for function in functions
    }
    if len(names) > _MAX_KERNELS:
        return False
    instantiated = [
        template
        for name, template in names.items()
        if not name.startswith(f"{catalog.template.labels[template]}(")
    ]
    return len(names) <= pattern_count or len(instantiated) == len(set(instantiated))


def _build_arguments(paths: list[str], pattern: str, arch: Patterns, roots: list[str]) -> list[str]:
    """Return the arguments of `cubinsize explain`, such that no value is parsed as an option."""
    return [
        *(f"{os.curdir}{os.sep}{path}" if path.startswith("-") else path for path in paths),
        *([f"--match={pattern}"] if pattern.startswith("-") else ["--match", pattern]),
        *(["--arch", ",".join(parse_arch_selectors(arch))] if arch else []),
        *(f"--source-root={root}" for root in roots),
    ]
