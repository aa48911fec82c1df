"""A template's instantiations as a product of its arguments, and the cost of each argument."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    factorize_columns,
    find_max_by_group,
    find_true_indices,
    hash_sets_by_group,
    sum_by_group,
)
from cubinsize.model.catalog import factorize_labels
from cubinsize.model.definitions import SourceLocation
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.operation import find_operation
from cubinsize.names.parser import parse_name
from cubinsize.query.aggregate import aggregate_metric, make_row_cells
from cubinsize.query.arguments import (
    VaryingArgument,
    classify_values,
    find_varying_arguments,
    get_value_sort_key,
    strip_arguments,
)
from cubinsize.query.definitions import DefinitionIndex
from cubinsize.query.reachability import find_unreachable_kernels

# Pseudo-positions that distinguish instantiations whose template arguments are equal.
_PARAMETERS = "parameters"
_SOURCE = "source"

_MAX_CLASSES_WITHOUT_SPLIT = 8
_MAX_FAMILY_DEPTH = 4


@dataclass(frozen=True)
class ValueCost:
    value: str
    instantiations: int
    bytes: int
    instructions: int | None
    unreachable: int | None  # a count of instantiations, as in TemplateCost


@dataclass(frozen=True)
class ArgumentCost:
    position: str  # "2", "1.3", or "parameters" or "source" where the arguments are equal
    name: str | None  # of its parameter in the source
    inside: str | None
    kind: str  # type, size, flag or value
    varies_with: list[str]  # the positions that always vary together with it
    is_factor: bool  # False if the factors determine its value
    values: list[ValueCost]  # they sum to the template's totals
    # The saving as a runtime argument, if a merged kernel is as large as its largest member.
    saves_at_most_bytes: int
    saves_at_most_instantiations: int
    never_changes_code: bool


@dataclass(frozen=True)
class TemplateCost:
    template: str
    definition: SourceLocation | None
    names: dict[str, str]  # of the parameters, by position, where they are known
    instantiations: int
    bytes: int
    instructions: int | None
    archs: list[str]
    unreachable: int | None  # a count of instantiations; None if none was analyzed
    product: int  # of the factors' value counts
    arguments: list[ArgumentCost]
    # If an argument takes many unrelated classes, the product is uninformative. The instantiations
    # are then split into families, and the largest family is analyzed recursively.
    families: list[ValueCost]
    costliest_family: TemplateCost | None
    family: list[str]  # for a family's analysis: the path of family labels, outermost first


@dataclass
class _Axis:
    argument: VaryingArgument
    value_indices: Ints  # per instantiation: an index into `values`
    values: list[str]
    varies_with: list[str]


def compute_template_cost(
    snapshot: Snapshot, template: int, selected: Bools, family: Sequence[str] = ()
) -> TemplateCost:
    """Analyze the `selected` rows, at least one, of the template with catalog index `template`."""
    catalog = snapshot.catalog
    rows = find_true_indices(selected & (catalog.template.by_row == template))
    functions, instantiation_by_row = np.unique(catalog.function.by_row[rows], return_inverse=True)
    cells = make_row_cells(snapshot, rows)
    sizes = sum_by_group(instantiation_by_row, cells.bytes, len(functions))
    # The hash is 0 for an instantiation without SASS.
    fingerprints = hash_sets_by_group(
        instantiation_by_row, snapshot.fingerprint_with_resources[rows], len(functions)
    )

    names = [catalog.function.labels[function] for function in functions.tolist()]
    arguments = find_varying_arguments(names, are_kernels=bool(catalog.is_kernel[functions].all()))
    match = DefinitionIndex(snapshot.definitions).match_template(
        names, (argument.position for argument in arguments)
    )
    sources = [source or "(one source)" for source in catalog.get_distinguishing_sources(functions)]
    axes = _merge_correlated_arguments(arguments)
    tie_breakers = [VaryingArgument(_SOURCE, None, sources)]
    if _count_combinations(axes, len(names)) < len(set(names)):  # there are overloads
        parameters = [f"({', '.join(parse_name(name).leaf.parameters or ())})" for name in names]
        tie_breakers.insert(0, VaryingArgument(_PARAMETERS, None, parameters))
    for tie_breaker in _merge_correlated_arguments(tie_breakers):
        if _count_combinations([*axes, tie_breaker], len(names)) > _count_combinations(
            axes, len(names)
        ):
            axes.append(tie_breaker)
    factors = _find_factors(axes, len(names))

    is_analyzed = bool((snapshot.rows.launch[rows] >= 0).any())
    unreachable_mask = find_unreachable_kernels(snapshot)[functions] if is_analyzed else None

    def count_unreachable(group: Ints, count: int) -> list[int | None]:
        return (
            [None] * count
            if unreachable_mask is None
            else sum_by_group(group, unreachable_mask, count).tolist()
        )

    def compute_value_costs(axis: _Axis) -> list[ValueCost]:
        value = axis.value_indices[instantiation_by_row]
        columns = (
            axis.values,
            np.bincount(axis.value_indices).tolist(),
            sum_by_group(value, cells.bytes, len(axis.values)).tolist(),
            aggregate_metric(snapshot, cells, value, len(axis.values), "instructions").to_list(),
            count_unreachable(axis.value_indices, len(axis.values)),
        )
        values = [ValueCost(*fields) for fields in zip(*columns, strict=True)]
        return sorted(values, key=lambda cost: -cost.bytes)

    def compute_argument_cost(axis: _Axis) -> ArgumentCost:
        values = compute_value_costs(axis)
        kind = classify_values(axis.values)
        if kind != "type":
            values.sort(key=lambda cost: get_value_sort_key(cost.value))
        # Instantiations that differ only in this argument would be merged.
        merged, first_indices = _factorize_axes(
            [factor for factor in factors if factor is not axis], len(names)
        )
        merged_bytes = int(find_max_by_group(merged, sizes, len(first_indices), empty=0).sum())
        is_same_code = bool(
            fingerprints.all() and (fingerprints[first_indices][merged] == fingerprints).all()
        )
        return ArgumentCost(
            position=axis.argument.position,
            name=match.names.get(axis.argument.position),
            inside=axis.argument.enclosing_template,
            kind=axis.argument.position if axis.argument.position.isalpha() else kind,
            varies_with=axis.varies_with,
            is_factor=any(factor is axis for factor in factors),
            values=values,
            saves_at_most_bytes=int(sizes.sum()) - merged_bytes,
            saves_at_most_instantiations=len(names) - len(first_indices),
            never_changes_code=is_same_code and len(first_indices) < len(names),
        )

    families, largest_family = [], None
    if len(family) < _MAX_FAMILY_DEPTH and (split := _split_into_families(names, factors)):
        families = compute_value_costs(split)
        label = families[0].value
        members = np.zeros_like(selected)
        members[rows[split.value_indices[instantiation_by_row] == split.values.index(label)]] = True
        largest_family = compute_template_cost(snapshot, template, members, [*family, label])
        largest_family = largest_family.costliest_family or largest_family

    archs = np.unique(catalog.arch.by_row[rows]).tolist()
    return TemplateCost(
        template=catalog.template.labels[template],
        definition=match.location,
        names=match.names,
        instantiations=len(names),
        bytes=int(sizes.sum()),
        instructions=aggregate_metric(
            snapshot, cells, np.zeros_like(rows), 1, "instructions"
        ).to_list()[0],
        archs=[catalog.arch.labels[arch] for arch in archs],
        unreachable=count_unreachable(np.zeros_like(functions), 1)[0],
        product=math.prod(len(axis.values) for axis in factors),
        arguments=[compute_argument_cost(axis) for axis in axes],
        families=families,
        costliest_family=largest_family,
        family=list(family),
    )


def _split_into_families(names: list[str], factors: list[_Axis]) -> _Axis | None:
    """Split by operation, or else by the class of the most varied argument, if either varies."""
    varied = [
        axis
        for axis in factors
        if len(axis.values) > _MAX_CLASSES_WITHOUT_SPLIT and not _is_simple(axis)
    ]
    if not varied:
        return None
    argument = max(varied, key=lambda axis: len(axis.values)).argument
    shapes = [strip_arguments(value) for value in argument.values]
    operations = [find_operation(name) or shape for name, shape in zip(names, shapes, strict=True)]
    for labels in (operations, shapes):
        if axes := _merge_correlated_arguments([argument._replace(values=labels)]):
            return axes[0]
    return None


def _merge_correlated_arguments(arguments: Sequence[VaryingArgument]) -> list[_Axis]:
    """Return one axis per set of `arguments` that always vary together, named for its simplest."""
    axes_by_partition: dict[bytes, list[_Axis]] = {}
    for argument in arguments:
        value_indices, values = factorize_labels(argument.values)
        if len(values) > 1:
            axes_by_partition.setdefault(value_indices.tobytes(), []).append(
                _Axis(argument, value_indices, values, [])
            )
    axes = []
    for group in axes_by_partition.values():
        axis = min(
            group, key=lambda member: (not _is_simple(member), member.argument.position.count("."))
        )
        axis.varies_with = [member.argument.position for member in group if member is not axis]
        axes.append(axis)
    return axes


def _is_simple(axis: _Axis) -> bool:
    return not any("'lambda" in value or value.count("<") > 1 for value in axis.values)


def _is_element_type(axis: _Axis) -> bool:
    """Test for a type argument, which stays a factor even if a size happens to determine it."""
    is_shallow = axis.argument.position.count(".") < 2 and not axis.argument.position.isalpha()
    return is_shallow and _is_simple(axis) and classify_values(axis.values) == "type"


def _factorize_axes(axes: Sequence[_Axis], count: int) -> tuple[Ints, Ints]:
    return factorize_columns(np.zeros(count, np.int64), *(axis.value_indices for axis in axes))


def _count_combinations(axes: Sequence[_Axis], count: int) -> int:
    return len(_factorize_axes(axes, count)[1])


def _find_factors(axes: list[_Axis], count: int) -> list[_Axis]:
    """Return a minimal subset of `axes` that distinguishes the instantiations.

    First drop each axis that one simple axis determines, as a head dimension determines a tile
    size. Then drop those that the remaining axes determine together, the most complex first.
    """
    factors = [
        axis
        for axis in axes
        if not any(
            len(other.values) > len(axis.values)
            and (_is_element_type(other) or not _is_element_type(axis))
            and _is_simple(other)
            and _count_combinations([axis, other], count) == len(other.values)
            for other in axes
        )
    ]
    combination_count = _count_combinations(factors, count)
    for axis in sorted(factors, key=lambda factor: (_is_simple(factor), len(factor.values))):
        others = [factor for factor in factors if factor is not axis]
        if not _is_element_type(axis) and _count_combinations(others, count) == combination_count:
            factors = others
    return factors
