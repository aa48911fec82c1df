"""The output of `explain` for a template: the cost of each argument."""

import math
from collections.abc import Iterator

from cubinsize.model.architecture import parse_architecture
from cubinsize.model.definitions import format_location_suffix
from cubinsize.names.parser import strip_namespaces
from cubinsize.output.document import Block, Bullets, Cell, Column, Paragraph, Table
from cubinsize.output.views.cells import TITLES, format_metric
from cubinsize.query.template_cost import ArgumentCost, TemplateCost, ValueCost
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    format_count,
    format_list,
    format_names,
    format_size,
    get_items_if,
    get_text_if,
    join_text,
)

_KIND_NOUNS = {
    "type": "type",
    "size": "size",
    "value": "value",
    "flag": "flag setting",
    "parameters": "parameter list",
    "source": "source file",
}
_MAX_VALUES = 8
_MAX_ARGUMENTS = 10
_MAX_NOTE_ITEMS = 3
_MAX_DISPLAYED_FACTORS = 5
_MAX_DISPLAYED_PRODUCT = 10**9


def build_blocks(template: TemplateCost, *, has_source_roots: bool) -> Iterator[Block]:
    subject = Sentence(t"{Name(template.template)}{format_location_suffix(template.definition)}")
    yield Paragraph(t"{subject}: {_format_totals(template)}", is_verdict=True)
    if largest := template.costliest_family:
        visible, hidden = split_largest_values(template.families)
        footer = {f"({len(hidden):,} more)": hidden, "Total": template.families}
        yield Table(
            [Column("Family", is_number=False), *_make_metric_columns(template)],
            [[Name(family.value), *_format_metrics(template, [family])] for family in visible],
            [
                [label, *_format_metrics(template, group)]
                for label, group in footer.items()
                if group
            ],
        )
        path = [strip_namespaces(scope) for scope in largest.family]
        yield Paragraph(t"Largest family: {format_names(path, 2)}, {format_size(largest.bytes)}.")
    yield from _build_argument_blocks(largest or template, has_source_roots=has_source_roots)


def format_summary(template: TemplateCost) -> Sentence:
    factors = _format_factors(template)
    return join_text([_format_totals(template), *get_items_if(factors, factors)], " ")


def _format_totals(template: TemplateCost) -> str:
    sass_count = sum(parse_architecture(arch).is_sass for arch in template.archs)
    archs = get_items_if(sass_count, format_count(sass_count, "architecture"))
    archs += get_items_if(sass_count < len(template.archs), "PTX")
    parts = [
        format_count(template.instantiations, "instantiation")
        + get_text_if(template.unreachable, f" ({template.unreachable or 0:,} unreachable)"),
        f"{format_size(template.bytes)} uncompressed",
    ]
    if template.instructions is not None:
        parts.append(format_count(template.instructions, "instruction"))
    scope = template.archs[0] if len(template.archs) == 1 else " and ".join(archs)
    return f"{', '.join(parts)} on {scope}."


def format_argument_label(template: TemplateCost, position: str) -> str:
    """Return the parameter's name, or else `position`. A duplicate name includes the position."""
    name = template.names.get(position)
    if name is None:
        return position
    is_shared = any(
        argument.name == name and argument.position != position for argument in template.arguments
    )
    return Name(f"{name} ({position})" if is_shared else name)


def list_covarying_positions(template: TemplateCost, argument: ArgumentCost) -> list[str]:
    """Return the positions that always vary with `argument`, except those that have its name."""
    name = argument.name
    return [
        position
        for position in argument.varies_with
        if not name or template.names.get(position) != name
    ]


def _build_argument_blocks(template: TemplateCost, *, has_source_roots: bool) -> Iterator[Block]:
    factors = [argument for argument in template.arguments if argument.is_factor]
    if not factors:
        return
    largest = sorted(factors, key=lambda argument: -argument.saves_at_most_bytes)[:_MAX_ARGUMENTS]
    visible = [argument for argument in factors if argument in largest]
    columns = [
        Column("Argument", False),
        Column("Value", False),
        *_make_metric_columns(template),
        Column("Max saving"),
    ]
    yield Table(
        columns, [row for argument in visible for row in _build_argument_rows(argument, template)]
    )
    notes = [_format_factors(template), *_format_notes(template, visible)]
    if not template.names and not template.definition:
        notes.append(
            Sentence("No matching definition in the source roots, so arguments are numbered.")
            if has_source_roots
            else Sentence(t"For parameter names, add {CodeSpan('--source-root DIR')}.")
        )
    yield Bullets([*filter(None, notes)])


def _make_metric_columns(template: TemplateCost) -> list[Column]:
    return [
        Column("Kernels"),
        *get_items_if(template.unreachable, Column("Unreachable", is_optional=True)),
        Column(TITLES["bytes"]),
        Column(TITLES["instructions"], is_optional=True),
    ]


def split_largest_values(values: list[ValueCost]) -> tuple[list[ValueCost], list[ValueCost]]:
    """Return (the largest `values` in their original order, the others)."""
    if len(values) <= _MAX_VALUES:
        return values, []
    by_cost = sorted(values, key=lambda value: -value.bytes)
    retained = by_cost[: _MAX_VALUES - 1]
    return [value for value in values if value in retained], by_cost[len(retained) :]


def _format_factors(template: TemplateCost) -> Sentence:
    """Describe the instantiations as a product of the value counts of their arguments."""
    factors = [argument for argument in template.arguments if argument.is_factor]
    if template.families or not factors:
        return Sentence()
    flags = [factor for factor in factors if factor.kind == "flag"]
    terms = [
        Sentence(
            t"{format_count(len(factor.values), _KIND_NOUNS[factor.kind])}"
            t"{_format_parameter_name(factor)}"
        )
        for factor in factors
        if factor.kind != "flag" or len(flags) == 1
    ]
    if len(flags) > 1:
        settings = math.prod(len(flag.values) for flag in flags)
        terms.append(Sentence(t"{settings:,} settings of {len(flags)} flags"))
    if template.product > _MAX_DISPLAYED_PRODUCT or len(terms) > _MAX_DISPLAYED_FACTORS:
        return Sentence(f"Instantiations: distinguished by {len(factors)} arguments.")
    subset = get_text_if(
        template.product != template.instantiations,
        f"{template.instantiations:,} of the {template.product:,} combinations of ",
    )
    return Sentence(t"Instantiations: {subset}{join_text(terms, ' x ')}.")


def _format_parameter_name(argument: ArgumentCost) -> Sentence:
    return Sentence(t" ({Name(argument.name)})") if argument.name else Sentence()


def _build_argument_rows(argument: ArgumentCost, template: TemplateCost) -> Iterator[list[Cell]]:
    values, hidden = split_largest_values(argument.values)
    marker = get_text_if(list_covarying_positions(template, argument), " *")
    label: Cell = Sentence(t"{format_argument_label(template, argument.position)}{marker}")
    saved_bytes = argument.saves_at_most_bytes
    saving = f"{format_size(saved_bytes)} ({saved_bytes / template.bytes:.0%})"
    for value in values:
        yield [label, Name(value.value), *_format_metrics(template, [value]), saving]
        label = saving = ""
    if hidden:
        yield ["", f"({len(hidden):,} more)", *_format_metrics(template, hidden), ""]


def _format_metrics(template: TemplateCost, values: list[ValueCost]) -> list[Cell]:
    counts = [value.instructions for value in values]
    instructions = None if None in counts else sum(count or 0 for count in counts)
    unreachable_count = sum(value.unreachable or 0 for value in values)
    return [
        f"{sum(value.instantiations for value in values):,}",
        *get_items_if(template.unreachable, f"{unreachable_count:,}"),
        format_size(sum(value.bytes for value in values)),
        format_metric("instructions", instructions),
    ]


def _format_notes(template: TemplateCost, visible: list[ArgumentCost]) -> Iterator[Sentence]:
    def format_labels(positions: list[str], max_items: int) -> Sentence:
        return format_list(
            [format_argument_label(template, position) for position in positions], max_items
        )

    for argument in visible:
        if argument.never_changes_code:
            yield Sentence(
                t"Argument {format_argument_label(template, argument.position)} "
                t"never changes the generated code; removing it saves "
                t"{format_size(argument.saves_at_most_bytes)} unless it sets launch bounds."
            )
    yield Sentence("Max saving: uncompressed, if that one argument becomes a runtime value.")
    by_owner: dict[str, list[str]] = {}
    for argument in visible:
        if argument.inside:
            by_owner.setdefault(argument.inside, []).append(argument.position)
    if by_owner:
        nested = [
            Sentence(t"{format_labels(positions, 3)} in {Name(owner)}")
            for owner, positions in by_owner.items()
        ]
        yield Sentence(t"Nested: {_join_notes(nested)}.")
    together = [
        Sentence(
            t"{format_argument_label(template, argument.position)} with {format_labels(others, 2)}"
        )
        for argument in visible
        if (others := list_covarying_positions(template, argument))
    ]
    if together:
        yield Sentence(t"* Vary together: {_join_notes(together)}.")
    if dependent := [
        argument.position for argument in template.arguments if not argument.is_factor
    ]:
        yield Sentence(t"Determined by the arguments above: {format_labels(dependent, 6)}.")
    if hidden_count := sum(argument.is_factor for argument in template.arguments) - len(visible):
        arguments = format_count(hidden_count, "smaller argument")
        yield Sentence(t"Not shown: {arguments}; see {CodeSpan('--format json')}.")


def _join_notes(notes: list[Sentence]) -> Sentence:
    hidden_count = len(notes) - _MAX_NOTE_ITEMS
    remainder = get_items_if(hidden_count > 0, f"{hidden_count} more")
    return join_text([*notes[:_MAX_NOTE_ITEMS], *remainder], "; ")
