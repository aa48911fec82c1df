"""Summarizes a set of kernel changes by template."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import replace

from cubinsize.arrays import group_pairs
from cubinsize.commands.diff.kernels import KernelChange
from cubinsize.commands.diff.netting import NettedTemplate
from cubinsize.commands.diff.results import CauseData, TemplateChange
from cubinsize.model.metrics import RESOURCES
from cubinsize.names.operation import find_operation
from cubinsize.pairing.alignment import SnapshotAlignment
from cubinsize.query.definitions import DefinitionIndex
from cubinsize.query.shared_argument import find_shared_argument, sample_names

_MAX_TEMPLATES = 3
_MIN_CHANGE_FRACTION = 0.1  # of the largest template's change
_OPPOSITE_STATUS = {"added": "removed", "removed": "added"}


def summarize_kernel_changes(
    alignment: SnapshotAlignment,
    changes: list[KernelChange],
    status: str,
    netted: Mapping[str, NettedTemplate],
) -> CauseData:
    """Summarize `changes`, describing the largest templates by their functions with `status`."""
    direct_changes = [change for change in changes if change.status != _OPPOSITE_STATUS.get(status)]
    by_template = group_pairs(
        (netted[change.template].template if change.template in netted else change.template, change)
        for change in sorted(changes, key=lambda change: change.status != status)
        if change.status in (status, _OPPOSITE_STATUS.get(status))
    )
    groups = sorted(by_template.values(), key=lambda group: -abs(_sum_growth(group, "bytes")))
    kernel_count = sum(not change.device_function for change in direct_changes)
    return CauseData(
        kernels=kernel_count,
        device_functions=len(direct_changes) - kernel_count,
        instructions=_sum_growth(changes, "instructions"),
        templates=[group[0].template for group in groups],
        costliest=[
            _summarize_net_change(alignment, group)
            for group in groups[:_MAX_TEMPLATES]
            if abs(_sum_growth(group, "bytes"))
            >= abs(_sum_growth(groups[0], "bytes")) * _MIN_CHANGE_FRACTION
        ],
        netted=len(changes) - len(direct_changes),
    )


def _summarize_net_change(
    alignment: SnapshotAlignment, changes: list[KernelChange]
) -> TemplateChange:
    direct_changes = [change for change in changes if change.status == changes[0].status]
    return replace(
        _summarize_template(alignment, direct_changes),
        bytes=_sum_growth(changes, "bytes"),
        instructions=_sum_growth(changes, "instructions"),
        netted=len(changes) - len(direct_changes),
    )


def _sum_growth(changes: Sequence[KernelChange], metric: str) -> int:
    return sum(change.get_growth(metric) for change in changes)


def _summarize_template(
    alignment: SnapshotAlignment, changes: list[KernelChange]
) -> TemplateChange:
    first, kernel_count = changes[0], sum(not change.device_function for change in changes)
    increased_resources = (
        name
        for change in changes
        for name, metric in RESOURCES.items()
        if (change.metrics[name].delta or 0) * metric.regression_sign > 0
    )
    summary = TemplateChange(
        first.template,
        first.status,
        kernel_count,
        device_functions=len(changes) - kernel_count,
        bytes=_sum_growth(changes, "bytes"),
        instructions=_sum_growth(changes, "instructions"),
        spilling=sum(
            change.status == "added" and bool(change.metrics["spills"].new) for change in changes
        ),
        resources_grew=dict(Counter(increased_resources)),
    )
    # The baseline's definitions still give parameter names, but valid lines only for removed
    # kernels.
    old, new = alignment.old.snapshot.definitions, alignment.new.snapshot.definitions
    definitions, has_lines = DefinitionIndex(new or old), bool(new) or first.status == "removed"
    if len(changes) == 1:
        return replace(
            summary,
            kernel=first.kernel,
            defined_in=first.defined_in,
            definition=definitions.match_kernel(first.kernel, first.defined_in).location
            if has_lines
            else None,
            resources={name: first.metrics[name].flatten() for name in first.changed_resources},
            resource_archs=first.resource_archs,
        )
    names = [change.kernel for change in changes]
    sampled_names = sample_names(names)
    summary = replace(
        summary,
        definition=definitions.match_template(sampled_names).location if has_lines else None,
    )
    operations = Counter(map(find_operation, sampled_names))
    if None in operations:
        return replace(
            summary,
            argument=find_shared_argument(
                names, _list_other_instantiations(alignment, changes), definitions
            ),
        )
    ranked_operations = [str(operation) for operation, _ in operations.most_common()]
    return replace(
        summary,
        operations=ranked_operations,
        operations_are_sampled=len(sampled_names) < len(changes),
    )


def _list_other_instantiations(
    alignment: SnapshotAlignment, changes: list[KernelChange]
) -> list[str]:
    changed_names, template = {change.kernel for change in changes}, changes[0].template
    all_names = alignment.old_name if changes[0].status == "removed" else alignment.new_name
    functions = zip(all_names, alignment.template, strict=True)
    return [
        name
        for name, function_template in functions
        if function_template == template and name and name not in changed_names
    ]
