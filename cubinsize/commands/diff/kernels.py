"""Classify the change of each kernel."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    find_max_by_group,
    find_true_indices,
    sum_by_group,
    to_ints,
)
from cubinsize.commands.diff.mix import INDICATORS, CodeChange, MixChanges
from cubinsize.commands.diff.results import DEVICE_DEBUG, RDC
from cubinsize.model.metrics import METRICS, RESOURCES
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Image, Snapshot
from cubinsize.pairing.alignment import AlignedSnapshot, SnapshotAlignment
from cubinsize.query.aggregate import aggregate_metric, make_row_cells, to_optional_list

KernelStatus = Literal["added", "removed", "changed", "renamed", "recompiled"]

_SUMS = ("bytes", "code_bytes", "instructions", "ptx_lines")
_MINOR_RATIO, _MINOR_COUNT = 0.15, 24  # of instructions
_REGRESSION_RATIO = 1.25
_CRITICAL_RESOURCES = ("spills", "stack_bytes", "max_threads")  # any change for the worse counts
SETTINGS_THAT_CHANGE_CODE = {DEVICE_DEBUG: Image.is_debug, RDC: Image.is_rdc}


class OldAndNew(NamedTuple):
    old: int | None  # None if it is unknown, or the side is absent
    new: int | None

    @property
    def delta(self) -> int | None:
        return None if self.old is None or self.new is None else self.new - self.old

    def flatten(self) -> dict[str, int | None]:
        return self._asdict()


@dataclass(frozen=True)
class KernelChange:
    """The change of one kernel.

    If both sides have it, metrics cover only their common instances.
    """

    status: KernelStatus
    kernel: str
    old_kernel: str | None
    template: str
    defined_in: str | None  # the source, if another kernel has the same name
    device_function: bool
    is_guess: bool  # the pairing is a heuristic match
    setting: str | None  # -G or -rdc, if switching that explains it
    metrics: dict[str, OldAndNew]  # a resource comes from the instance where it changed most
    code: CodeChange | None  # None if the instruction mix is unchanged or unknown
    resource_archs: dict[str, str]  # the architecture of each changed resource
    has_new_toolkit: bool  # another toolkit compiled each instance that changed

    @property
    def is_compiler_change(self) -> bool:
        """Whether the toolkit can explain the change. It adds no parameter and no first FP64."""
        fp64 = self.metrics["fp64_instructions"]
        is_edited = self.metrics["parameter_bytes"].delta or (fp64.old == 0 and fp64.new)
        return self.has_new_toolkit and not is_edited

    @property
    def is_regression(self) -> bool:
        """Whether the kernel got worse in a way that its size may not show."""
        if self.status != "changed":
            return False
        old, new = self.metrics["instructions"]
        has_grown = (
            old is not None and new is not None and new > _REGRESSION_RATIO * old + _MINOR_COUNT
        )
        deltas = (
            (self.metrics[name].delta or 0) * RESOURCES[name].regression_sign
            for name in _CRITICAL_RESOURCES
        )
        return has_grown or max(deltas) > 0 or bool(self.code and self.code.signs)

    @property
    def changed_resources(self) -> list[str]:
        return [name for name in RESOURCES if self.metrics[name].delta]

    def flatten(self) -> dict[str, object]:
        fields = {name: value for name, value in vars(self).items() if name != "metrics"}
        return fields | {"code": self.code and self.code.flatten()} | flatten_metrics(self.metrics)

    def get_growth(self, name: str) -> int:
        """Return the change of a summed metric such as `bytes`. An absent side counts as 0."""
        old, new = self.metrics[name]
        is_unknown = (old is None or new is None) and self.status not in ("added", "removed")
        return 0 if is_unknown else (new or 0) - (old or 0)


def flatten_metrics(metrics: dict[str, OldAndNew]) -> dict[str, object]:
    return {name: {"old": old, "new": new} for name, (old, new) in metrics.items()}


class InstanceChanges(NamedTuple):
    # Per paired instance, in the order of the alignment's pairs:
    is_changed: Bools
    is_recompiled: Bools
    # Per old and new row: the index in SETTINGS_THAT_CHANGE_CODE that explains it, or NONE.
    setting: tuple[Ints, Ints]
    mix: MixChanges


def compare_instances(alignment: SnapshotAlignment) -> InstanceChanges:
    old_rows, new_rows = alignment.get_paired_rows()
    old, new = alignment.old.snapshot.rows, alignment.new.snapshot.rows

    def has_changed(name: str) -> Bools:
        before, after = old.get_column(name)[old_rows], new.get_column(name)[new_rows]
        return np.asarray((before != after) & (before >= 0) & (after >= 0))

    is_changed = np.any([has_changed(name) for name in ("instructions", *RESOURCES)], axis=0)
    mix = MixChanges(alignment)
    is_changed[mix.notable_pairs] = True
    # The length of PTX decides only for a kernel without SASS.
    function = alignment.new.function[new_rows]
    has_sass = sum_by_group(function, new.instructions[new_rows] >= 0, len(alignment.template)) > 0
    is_changed |= has_changed("ptx_lines") & ~has_sass[function]
    is_recompiled = has_changed("ptx_lines") | (
        has_changed("fingerprint") & alignment.has_comparable_fingerprints
    )

    return InstanceChanges(is_changed, is_recompiled, _assign_row_settings(alignment), mix)


def _assign_row_settings(alignment: SnapshotAlignment) -> tuple[Ints, Ints]:
    """Return the setting that explains each old and new row: instances, tables and device
    functions.

    Both settings keep device functions separate that were previously inlined.
    """
    both, pairs = (alignment.old, alignment.new), alignment.get_paired_rows()
    setting_by_pair, is_explained = np.full(len(pairs[0]), NONE), np.ones(len(pairs[0]), np.bool_)
    for index, (name, is_on) in reversed(list(enumerate(SETTINGS_THAT_CHANGE_CODE.items()))):
        before, after = (
            np.array([*map(is_on, side.snapshot.images)])[side.snapshot.rows.image[rows]]
            for side, rows in zip(both, pairs, strict=True)
        )
        setting_by_pair[before != after] = index
        is_explained[before != after] = _can_explain(alignment, name)[before != after]
    # An edit affects the kernel as a whole, so one unexplained instance is enough.
    function = alignment.new.function[pairs[1]]
    is_edited = sum_by_group(function, ~is_explained, len(alignment.template))[function] > 0

    def expand_to_rows(side: AlignedSnapshot, paired: Ints) -> Ints:
        rows = side.snapshot.rows
        setting_by_image = find_max_by_group(
            rows.image[paired], setting_by_pair, len(side.snapshot.images), empty=NONE
        )
        setting = np.where(rows.is_kernel, NONE, setting_by_image[rows.image])
        setting[paired] = np.where(is_edited, NONE, setting_by_pair)
        return setting

    return expand_to_rows(alignment.old, pairs[0]), expand_to_rows(alignment.new, pairs[1])


def _can_explain(alignment: SnapshotAlignment, setting: str) -> Bools:
    """Return a mask of the paired instances whose change `setting` can explain.

    No setting changes a kernel's parameters, and -G can change everything else. -rdc turns inlined
    functions into calls; in a kernel without any, it changes only how global variables are
    addressed.
    """
    old_rows, new_rows = alignment.get_paired_rows()
    old, new = alignment.old.snapshot.rows, alignment.new.snapshot.rows
    before, after = old.parameter_bytes[old_rows], new.parameter_bytes[new_rows]
    can_explain = (before == after) | (before < 0) | (after < 0)
    if setting == RDC:
        before, after = old.instructions[old_rows], new.instructions[new_rows]
        is_minor = np.abs(after - before) <= np.maximum(before * _MINOR_RATIO, _MINOR_COUNT)
        calls = (
            _has_calls(alignment.old.snapshot)[old_rows]
            | _has_calls(alignment.new.snapshot)[new_rows]
        )
        can_explain &= is_minor | calls | (before < 0) | (after < 0)
    return np.asarray(can_explain)


def _has_calls(snapshot: Snapshot) -> Bools:
    rows, calls, radix = snapshot.rows, snapshot.calls, len(snapshot.symbols) + 1
    is_caller = np.isin(rows.image * radix + rows.symbol, calls[:, 0] * radix + calls[:, 1])
    return np.asarray(is_caller | rows.calls_indirectly)


def list_switched_settings(instances: InstanceChanges) -> list[str]:
    names = enumerate(SETTINGS_THAT_CHANGE_CODE)
    return [name for index, name in names if index in instances.setting[1]]


def count_uncompared(alignment: SnapshotAlignment) -> int:
    """Count the kernels that both sides have, but on no common architecture."""
    old, new = (side.function[side.selected] for side in (alignment.old, alignment.new))
    paired = alignment.new.function[alignment.new.partner != NONE]
    counts = [
        np.bincount(functions + 1, minlength=len(alignment.template) + 1)[1:]
        for functions in (old, new, paired)
    ]
    return int((alignment.is_kernel & (counts[0] > 0) & (counts[1] > 0) & (counts[2] == 0)).sum())


def list_uncompared_metrics(alignment: SnapshotAlignment) -> list[str]:
    """Return the metrics that only one side knows, as when the other is an older snapshot."""
    both, uncompared = (
        list(zip((alignment.old, alignment.new), alignment.get_paired_rows(), strict=True)),
        [],
    )
    for name in filter(vars(alignment.new.snapshot.rows).__contains__, METRICS):
        columns = [side.snapshot.rows.get_column(name)[rows] for side, rows in both]
        has_any = {bool((column >= 0).any()) for column in columns}
        if len(has_any) > 1:
            uncompared.append(name)
    return uncompared


def list_kernel_changes(
    alignment: SnapshotAlignment, instances: InstanceChanges
) -> list[KernelChange]:
    """Return the kernels that differ, largest change first."""
    count = len(alignment.template)
    old_rows, new_rows = alignment.get_paired_rows()
    function = alignment.new.function[new_rows]
    is_selected = alignment.new.selected[new_rows]
    is_changed, is_recompiled = (
        (sum_by_group(function, flag & is_selected, count) > 0).tolist() for flag in instances[:2]
    )
    setting = np.full(count, NONE)
    is_edited = instances.is_changed & is_selected & ~_find_toolkit_changes(alignment)
    has_same_toolkit = (sum_by_group(function, is_edited, count) > 0).tolist()

    metric_rows, is_present = [], np.zeros(count, np.bool_)
    is_paired = sum_by_group(function, is_selected, count) > 0
    for side, row_settings in zip((alignment.old, alignment.new), instances.setting, strict=True):
        owned = find_true_indices((side.function != NONE) & side.selected)
        is_present[side.function[owned]] = True
        np.maximum.at(setting, side.function[owned], row_settings[owned])
        metric_rows.append(owned[(side.partner[owned] != NONE) | ~is_paired[side.function[owned]]])

    statuses: dict[int, KernelStatus] = {}
    for index in find_true_indices(is_present).tolist():
        old_name, new_name = alignment.old_name[index], alignment.new_name[index]
        if old_name is None or new_name is None:
            statuses[index] = "removed" if old_name else "added"
        elif is_changed[index]:
            statuses[index] = "changed"
        elif old_name != new_name:
            statuses[index] = "renamed"
        elif is_recompiled[index]:
            statuses[index] = "recompiled"

    functions = to_ints(list(statuses))
    values, resource_archs = _compare_metrics(
        alignment, metric_rows, functions, (old_rows[is_selected], new_rows[is_selected])
    )
    names, notable = [*SETTINGS_THAT_CHANGE_CODE, None], instances.mix.find_notable_instances()
    changes = [
        KernelChange(
            status,
            alignment.new_name[index] or alignment.old_name[index] or "",
            alignment.old_name[index],
            alignment.template[index],
            alignment.defined_in[index],
            not alignment.is_kernel[index],
            index in alignment.heuristic_matches,
            names[setting[index]] if status != "renamed" else None,
            dict(zip(values, metrics, strict=True)),
            instances.mix.describe_change(notable[index]) if index in notable else None,
            resource_archs.get(index, {}),
            status == "changed" and not has_same_toolkit[index],
        )
        for (index, status), *metrics in zip(statuses.items(), *values.values(), strict=True)
    ]
    return sorted(changes, key=_get_sort_key, reverse=True)


def _find_toolkit_changes(alignment: SnapshotAlignment) -> Bools:
    """Return a mask of the paired instances whose toolkits are both known, and differ."""
    old, new = (
        np.array([image.toolkit or "" for image in side.snapshot.images])[
            side.snapshot.rows.image[rows]
        ]
        for side, rows in zip(
            (alignment.old, alignment.new), alignment.get_paired_rows(), strict=True
        )
    )
    return np.asarray((old != new) & (old != "") & (new != ""))


def group_similar_changes(
    kernels: list[KernelChange],
) -> list[list[tuple[KernelChange, CodeChange]]]:
    """Group edited kernels by template and indicators, most notable first."""
    groups = defaultdict(list)
    for change in kernels:
        if (
            change.code
            and change.status == "changed"
            and not (change.setting or change.is_compiler_change)
        ):
            groups[change.template, change.is_guess, *change.code.signs].append(
                (change, change.code)
            )
    return sorted(
        groups.values(),
        key=lambda group: (
            not group[0][1].signs,
            group[0][0].is_guess,
            [indicator not in group[0][1].signs for indicator in INDICATORS],
        ),
    )


def _get_sort_key(change: KernelChange) -> tuple[bool, int, int]:
    is_significant = change.status in ("added", "removed", "changed")
    return is_significant, abs(change.get_growth("bytes")), abs(change.get_growth("instructions"))


def _compare_metrics(
    alignment: SnapshotAlignment, rows: list[Ints], functions: Ints, pairs: tuple[Ints, Ints]
) -> tuple[dict[str, list[OldAndNew]], dict[int, dict[str, str]]]:
    """Return each metric for each of `functions`, from the old and new `rows`, and the architecture
    of each changed resource by function.
    """
    position = np.full(len(alignment.template), NONE)
    position[functions] = np.arange(len(functions))
    columns: list[dict[str, Ints]] = []
    for side, side_rows in zip((alignment.old, alignment.new), rows, strict=True):
        side_rows = side_rows[position[side.function[side_rows]] != NONE]
        group, cells = position[side.function[side_rows]], make_row_cells(side.snapshot, side_rows)
        is_absent = np.bincount(group, minlength=len(functions)) == 0
        columns.append(
            {
                name: np.where(
                    is_absent,
                    NONE,
                    aggregate_metric(side.snapshot, cells, group, len(functions), name).values,
                )
                for name in (*_SUMS, *RESOURCES)
            }
        )

    group = position[alignment.new.function[pairs[1]]]
    resource_archs: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for name in RESOURCES:
        before = alignment.old.snapshot.rows.get_column(name)[pairs[0]]
        after = alignment.new.snapshot.rows.get_column(name)[pairs[1]]
        changed = find_true_indices(
            (before != after) & (before >= 0) & (after >= 0) & (group != NONE)
        )
        # the last assignment wins
        changed = changed[np.abs(after - before)[changed].argsort(kind="stable")]
        columns[0][name][group[changed]], columns[1][name][group[changed]] = (
            before[changed],
            after[changed],
        )
        for row in pairs[1][changed].tolist():
            resource_archs[int(alignment.new.function[row])][name] = alignment.archs[
                alignment.new.arch[row]
            ]
    return {
        name: list(
            map(
                OldAndNew,
                to_optional_list(columns[0][name]),
                to_optional_list(columns[1][name]),
                strict=True,
            )
        )
        for name in columns[0]
    }, resource_archs
