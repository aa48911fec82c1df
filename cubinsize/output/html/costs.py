"""Each template's operations and argument costs, as the page's panel shows them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from typing import NamedTuple

from cubinsize.arrays import Bools, list_unique
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.operation import find_operation
from cubinsize.names.parser import strip_namespaces
from cubinsize.output.html.items import PageData
from cubinsize.output.shorten import shorten_names
from cubinsize.output.views.explain_template import (
    format_argument_label,
    format_summary,
    list_covarying_positions,
    split_largest_values,
)
from cubinsize.query.arguments import find_varying_arguments
from cubinsize.query.template_cost import (
    ArgumentCost,
    TemplateCost,
    ValueCost,
    compute_template_cost,
)
from cubinsize.text import escape_unprintable, format_list
from cubinsize.workers import map_parallel

_VALUE_WIDTH = 32
_CHARACTERS_PER_BATCH = 1_000_000  # parsing these takes about as long as starting a worker
_CHARACTERS_PER_TEMPLATE = 5_000  # the equivalent cost of a template's sums


class TemplateAnalysis(NamedTuple):
    costs: dict[str, PageData]  # of those with two or more selected instantiations
    operations: dict[int, str | None]  # of their kernels, by function of the catalog


def analyze_templates(
    snapshot: Snapshot, selected: Bools, templates: Collection[str], workers: int | None
) -> TemplateAnalysis:
    """Compute costs and operations together, since both need the slow parsing of names."""
    catalog = snapshot.catalog
    members: dict[int, dict[int, str]] = defaultdict(dict)
    for function in list_unique(catalog.function.by_row[selected]):
        if function != NONE:
            template = int(catalog.template_by_function[function])
            members[template][function] = catalog.function.labels[function]

    def analyze_batch(batch: list[int]) -> TemplateAnalysis:
        analysis = TemplateAnalysis({}, {})
        for template in batch:
            name, names = catalog.template.labels[template], members[template]
            analysis.operations.update(
                {
                    function: find_operation(names[function])
                    for function in names
                    if catalog.is_kernel[function]
                }
            )
            if len(names) > 1:
                cost = compute_template_cost(snapshot, template, selected)
                analysis.costs[escape_unprintable(name)] = _describe_template(
                    cost, names, catalog.is_kernel
                )
        return analysis

    requested = set(templates)
    lengths = {
        template: sum(map(len, names.values())) + _CHARACTERS_PER_TEMPLATE
        for template, names in members.items()
        if catalog.template.labels[template] in requested
    }
    result = TemplateAnalysis({}, {})
    with closing(map_parallel(analyze_batch, _iter_batches(lengths), workers)) as results:
        for batch_result in results:
            result.costs.update(batch_result.costs)
            result.operations.update(batch_result.operations)
    return result


def _iter_batches(lengths: dict[int, int]) -> Iterator[list[int]]:
    """Yield batches of templates, longest first, so that the workers finish together."""
    batch, length = [], 0
    for template in sorted(lengths, key=lambda template: -lengths[template]):
        batch.append(template)
        if (length := length + lengths[template]) >= _CHARACTERS_PER_BATCH:
            yield batch
            batch, length = [], 0
    if batch:
        yield batch


def _describe_template(cost: TemplateCost, kernels: dict[int, str], is_kernel: Bools) -> PageData:
    """Describe `cost`. With families, the arguments are the largest family's, and color no
    tiles.
    """
    family = cost.costliest_family
    are_kernels = bool(is_kernel[[*kernels]].all())
    varying = [] if family else find_varying_arguments([*kernels.values()], are_kernels=are_kernels)
    values_by_position = {argument.position: argument.values for argument in varying}
    factors = [argument for argument in (family or cost).arguments if argument.is_factor]
    location = cost.definition
    defined = f" Defined at {location.file}:{location.line}." if location else ""
    return {
        "summary": escape_unprintable(f"{format_summary(cost)}{defined}"),
        "families": family and _describe_values(cost.families),
        "costliest": family and _format_family(family),
        "bytes": (family or cost).bytes,
        "kernels": [] if family else [*kernels],
        "arguments": [
            _describe_argument(
                family or cost, argument, values_by_position.get(argument.position, [])
            )
            for argument in factors
        ],
    }


def _format_family(family: TemplateCost) -> str:
    path = format_list([strip_namespaces(scope) for scope in family.family], 4)
    return escape_unprintable(f"The costliest, with {path}: {format_summary(family)}")


def _describe_argument(
    cost: TemplateCost, argument: ArgumentCost, kernel_values: list[str]
) -> PageData:
    notes = []
    if argument.inside:
        notes.append(f"In {escape_unprintable(argument.inside)}.")
    if positions := list_covarying_positions(cost, argument):
        others = format_list([format_argument_label(cost, position) for position in positions])
        notes.append(f"Always varies with {others}.")
    if argument.never_changes_code:
        notes.append("It never changes the generated code.")
    index_by_value = {
        value_cost.value: index
        for index, value_cost in enumerate(split_largest_values(argument.values)[0])
    }
    position, title = (
        argument.position,
        f"Argument {format_argument_label(cost, argument.position)}",
    )
    return {
        "position": position,
        "title": position.capitalize() if position.isalpha() else escape_unprintable(title),
        "saves": argument.saves_at_most_bytes,
        "note": escape_unprintable(" ".join(notes)),
        "of_kernel": [index_by_value.get(value, NONE) for value in kernel_values],
        **_describe_values(argument.values),
    }


def _describe_values(values: list[ValueCost]) -> PageData:
    visible, hidden = split_largest_values(values)
    labels = shorten_names([value.value for value in visible], _VALUE_WIDTH)
    return {
        "values": [
            {**vars(value), "value": escape_unprintable(value.value), "label": short}
            for value, short in zip(visible, labels, strict=True)
        ],
        "more": len(hidden),
        "more_bytes": sum(value.bytes for value in hidden),
    }
