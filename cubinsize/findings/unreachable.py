"""`unreachable`: kernels that no code can launch."""

import re
from collections import Counter
from copy import replace
from typing import Any, NotRequired, TypedDict

from cubinsize.arrays import Bools, Ints, find_true_indices, look_up_flag
from cubinsize.findings.finding import (
    MAX_CASES,
    Detector,
    FindingCase,
    FindingData,
    FindingMessages,
    build_finding_data,
    format_finding_size,
    is_stored_verbatim,
    rank_sources,
    sum_uncompressed_and_stored,
)
from cubinsize.model.definitions import format_location_suffix
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.arguments import SharedArgument, find_varying_arguments
from cubinsize.query.definitions import DefinitionIndex
from cubinsize.query.keys import rank_groups
from cubinsize.query.reachability import find_unreachable_kernels, find_unreachable_rows
from cubinsize.query.shared_argument import format_argument_values
from cubinsize.text import CodeSpan, Name, Sentence, format_count, format_names, format_size

_MAX_REACHABLE_SAMPLES = 200
_MIN_FREQUENCY_DIFFERENCE = 0.3  # of an argument value, between unreachable and reachable kernels
_TOOLKIT_NAMESPACE = re.compile(r"(?:\w+::)*?(?:cub|thrust)::|cuda::")


class _UnreachableMetrics(TypedDict):
    kernels: int
    templates: int


class _UnreachableTemplateMetrics(TypedDict):
    kernels: int
    instantiations: int
    bytes: int
    stored_bytes: int
    with_argument: NotRequired[int]


def find_removable_rows(snapshot: Snapshot) -> Bools:
    """Return the unreachable rows, except those that CUB's or Thrust's own code instantiates."""
    templates = snapshot.catalog.template
    is_toolkit_code = (bool(_TOOLKIT_NAMESPACE.match(label)) for label in templates.labels)
    return find_unreachable_rows(snapshot) & ~look_up_flag(is_toolkit_code, templates.by_row)


def _estimate_saving(snapshot: Snapshot, data: FindingData[Any, Any]) -> int | None:
    if not is_stored_verbatim(snapshot, data):
        return None
    functions = snapshot.catalog.function
    kernels = set(data.kernels)
    is_listed = look_up_flag((label in kernels for label in functions.labels), functions.by_row)
    return int(snapshot.bytes[find_removable_rows(snapshot) & is_listed].sum()) or None


def describe_unreachable_kernels(
    snapshot: Snapshot, is_unreachable: Bools
) -> FindingData[_UnreachableMetrics, _UnreachableTemplateMetrics] | None:
    catalog = snapshot.catalog
    if not is_unreachable.any():
        return None
    rows = look_up_flag(is_unreachable, catalog.function.by_row)
    templates = rank_groups(catalog.template, snapshot.stored_bytes * rows)
    cases = [
        _build_template_case(snapshot, template, is_unreachable, rows)
        for template, _ in templates[:MAX_CASES]
    ]
    metrics = _UnreachableMetrics(kernels=int(is_unreachable.sum()), templates=len(templates))
    return build_finding_data(snapshot, rows, snapshot.bytes, metrics, cases)


def _build_template_case(
    snapshot: Snapshot, template: int, is_unreachable: Bools, is_unreachable_row: Bools
) -> FindingCase[_UnreachableTemplateMetrics]:
    catalog = snapshot.catalog
    is_instantiation = catalog.is_kernel & (catalog.template_by_function == template)
    rows = is_unreachable_row & (catalog.template.by_row == template)
    uncompressed, stored = sum_uncompressed_and_stored(snapshot, snapshot.bytes * rows)
    unreachable, reachable = (
        find_true_indices(is_instantiation & is_unreachable),
        find_true_indices(is_instantiation & ~is_unreachable),
    )
    metrics = _UnreachableTemplateMetrics(
        kernels=len(unreachable),
        instantiations=int(is_instantiation.sum()),
        bytes=uncompressed,
        stored_bytes=stored,
    )
    named = {unit.label for unit in catalog.translation_units if unit.is_named}
    sources = [source for source in rank_sources(snapshot, rows) if source in named]
    case = FindingCase(catalog.template.labels[template], metrics, sources=sources)
    if (
        len(unreachable) > 1
        and len(reachable)
        and (
            shared := _find_distinguishing_argument(catalog.function.labels, unreachable, reachable)
        )
    ):
        argument, count = shared
        kernels = [catalog.function.labels[index] for index in unreachable.tolist()]
        naming = DefinitionIndex(snapshot.definitions).match_template(kernels, [argument.position])
        argument = replace(argument, name=naming.names.get(argument.position))
        return replace(case, argument=argument, figures={**metrics, "with_argument": count})
    return case


def _find_distinguishing_argument(
    labels: list[str], unreachable: Ints, reachable: Ints
) -> tuple[SharedArgument, int] | None:
    """Return the argument value that best separates `unreachable` from `reachable`, and its
    count.
    """
    sample = reachable[:: -(-len(reachable) // _MAX_REACHABLE_SAMPLES)]
    best, max_difference = None, _MIN_FREQUENCY_DIFFERENCE
    for position, _, values in find_varying_arguments(
        [labels[index] for index in (*unreachable, *sample)]
    ):
        reachable_counts = Counter(values[len(unreachable) :])
        for value, count in Counter(values[: len(unreachable)]).items():
            difference = count / len(unreachable) - reachable_counts[value] / len(sample)
            if difference > max_difference and count > 1:
                best, max_difference = (SharedArgument(position, [value]), count), difference
    return best


def _format_unreachable(
    data: FindingData[_UnreachableMetrics, _UnreachableTemplateMetrics],
) -> FindingMessages:
    def format_case(case: FindingCase[_UnreachableTemplateMetrics]) -> Sentence:
        metrics, shared = case.figures, Sentence()
        count = f"{metrics['kernels']:,} of {format_count(metrics['instantiations'], 'kernel')}"
        if argument := case.argument:
            shared = Sentence(
                t", {metrics['with_argument']:,} with {format_argument_values(argument)}"
            )
        location = Sentence(t", in {format_names(case.sources, 2)}") if case.sources else Sentence()
        stored_size = f" (~{format_size(metrics['stored_bytes'])} on disk)"
        return Sentence(
            t"{Name(case.subject)}{format_location_suffix(case.definition)}: "
            t"{count}{stored_size}{shared}{location}"
        )

    kernels = format_count(data.figures["kernels"], "kernel")
    evidence = [*map(format_case, data.cases)]
    if omitted_count := data.figures["templates"] - len(data.cases):
        evidence.append(Sentence(t"And {format_count(omitted_count, 'more template')}."))
    fix = Sentence(
        t"guard the launch with {CodeSpan('if constexpr')}, shorten the list of instantiations, "
        t"or delete the unused launcher."
    )
    if toolkit_count := sum(bool(_TOOLKIT_NAMESPACE.match(kernel)) for kernel in data.kernels):
        evidence.append(Sentence(t"CUB or Thrust instantiates {toolkit_count:,} of them."))
    if toolkit_count == len(data.kernels):
        fix = Sentence("none in this project's source.")
    return FindingMessages(
        message=Sentence(
            t"{kernels} can never be launched: {format_finding_size(data)}, in "
            t"{format_names([case.subject for case in data.cases[:1]])}"
            t"{(f' and {data.figures["templates"] - 1:,} more' if len(data.cases) > 1 else '')}"
        ),
        evidence=evidence,
        fix=fix,
        price=Sentence("a build with other options or macros can still need them."),
        arguments=("whatif", "--drop-unreachable"),
    )


UNREACHABLE = Detector(
    "unreachable",
    lambda snapshot: describe_unreachable_kernels(snapshot, find_unreachable_kernels(snapshot)),
    _format_unreachable,
    "launch",
    AnalysisPass.REACHABILITY,
    get_saving=_estimate_saving,
    select_rows=find_unreachable_rows,
    requires="analyzable host code",
)
