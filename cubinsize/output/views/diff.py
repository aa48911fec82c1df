"""The `diff` command's output. The pull request comment reuses its blocks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cubinsize.commands.diff.command import Diff
from cubinsize.commands.diff.groups import GROUP_METRICS, GroupChange
from cubinsize.commands.diff.kernels import KernelChange, OldAndNew, flatten_metrics
from cubinsize.commands.diff.messages import (
    NOTED_RESOURCES,
    RESOURCES_BY_IMPORTANCE,
    describe_template_change,
    format_resource_change,
)
from cubinsize.commands.diff.results import Cause, CauseKind
from cubinsize.model.metrics import METRICS
from cubinsize.output.document import Block, Bullets, Cell, Column, Document, Paragraph, Table
from cubinsize.output.terminal import render_terminal
from cubinsize.output.views import diff_mix, diff_summary, gpu_changes
from cubinsize.output.views.cells import (
    NO_VALUE,
    format_function_name,
    format_group_key,
    format_metric,
    get_estimate_mark,
)
from cubinsize.output.views.findings import build_findings_block
from cubinsize.pairing.functions import get_unqualified_name
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    format_count,
    format_list,
    format_names,
    get_items_if,
    get_text_if,
)

_SCREEN_WIDTH, _SCREEN_HEIGHT = 80, 40
_GROUP_ROWS = 30
_MAX_CAUSES = 8
_MAX_KERNELS = 10
_SIGNIFICANT_STATUSES = ("added", "removed", "changed")


class _RowLimits(NamedTuple):
    """The maximum number of rows or items of each section. None shows all, and 0 omits it."""

    causes: int | None
    cause_details: int | None
    gpus_and_findings: int | None
    code_changes: int | None
    templates: int | None
    kernels: int | None
    notes: int | None


# The default output uses the first of these that fits the screen.
_ROW_LIMITS = (
    _RowLimits(_MAX_CAUSES, 3, 5, 5, 6, _MAX_KERNELS, 4),
    _RowLimits(8, 2, 4, 3, 4, 5, 2),
    _RowLimits(7, 2, 3, 3, 0, 4, 2),
    _RowLimits(6, 1, 3, 2, 0, 3, 0),
    _RowLimits(6, 2, 3, 2, 0, 0, 0),
    _RowLimits(5, 1, 2, 1, 0, 0, 0),
    _RowLimits(4, 0, 1, 1, 0, 0, 0),
    _RowLimits(2, 0, 1, 0, 0, 0, 0),
)


def build_document(diff: Diff) -> Document:
    summary = [*diff_summary.build_blocks(diff)]
    if diff.by:
        max_rows = _GROUP_ROWS if diff.top is None else diff.top or None
        return [
            *summary,
            *_iter_explanations(diff, _ROW_LIMITS[0]),
            *_build_groups_table(diff.groups(), diff.by, max_rows),
        ]
    templates, kernels = _list_changed_templates(diff), _list_significant_changes(diff)

    def build_blocks(limits: _RowLimits) -> list[Block]:
        return [
            *summary,
            *_iter_explanations(diff, limits),
            *_build_groups_table(templates, ["template"], limits.templates),
            *_build_kernels_table(kernels, limits.kernels),
            *build_minor_changes(diff, limits.notes),
        ]

    if diff.top is not None:
        top = diff.top or None
        return build_blocks(_RowLimits(None, None, None, top, top, top, None))
    hint = Paragraph(
        t"For every row, add {CodeSpan('--top 0')}; to group them, {CodeSpan('--by template')}."
    )
    is_abridged = (
        len(diff.causes) > _MAX_CAUSES + 1
        or len(kernels) > _MAX_KERNELS
        or any(change.is_compiler_change for change in diff.kernels)
    )
    for index, limits in enumerate(_ROW_LIMITS):
        blocks = [*build_blocks(limits), *get_items_if(index or is_abridged, hint)]
        if render_terminal(blocks, _SCREEN_WIDTH).count("\n") <= _SCREEN_HEIGHT:
            break
    return blocks


def build_json(diff: Diff) -> dict[str, object]:
    top = diff.top or None
    return {
        "totals": flatten_metrics(diff.totals),
        **({"selected": flatten_metrics(diff.selected)} if diff.selected else {}),
        "settings": diff.settings,
        "causes": diff.causes,
        "gpus": diff.gpus,
        "uncompared_kernels": diff.uncompared_kernels,
        "uncompared_metrics": diff.uncompared_metrics,
        "renames": diff.renames,
        "added_files": diff.added_files,
        "removed_files": diff.removed_files,
        "new_findings": diff.new_findings,
        "by": diff.by or ("template",),
        "rows": [group.flatten() for group in diff.groups()[:top]],
        "kernels": [kernel.flatten() for kernel in diff.kernels[:top]],
    }


def build_csv(diff: Diff) -> tuple[list[str], list[list[object]]]:
    """Return (header, rows): one row per group with `--by`, and otherwise one per kernel."""
    top = diff.top or None
    if diff.by:
        fields, metrics = list(diff.by), list(GROUP_METRICS)
        items = [
            (list[object](group.keys.values()), group.metrics) for group in diff.groups()[:top]
        ]
    else:
        fields = [
            "status",
            "kernel",
            "old_kernel",
            "template",
            "defined_in",
            "device_function",
            "is_guess",
        ]
        metrics = ["bytes", "instructions", *NOTED_RESOURCES]
        items = [
            ([getattr(change, name) for name in fields], change.metrics)
            for change in diff.kernels[:top]
        ]
    header = [*fields, *(f"{side}_{name}" for name in metrics for side in OldAndNew._fields)]
    return header, [
        [*keys, *(value for name in metrics for value in values[name])] for keys, values in items
    ]


def format_verdict(diff: Diff) -> Sentence:
    losses, builds = gpu_changes.format_loss_summary(diff.gpus), diff_summary.format_builds(diff)
    return Sentence(t"{losses}{builds}: {format_summary(diff)}")


def format_summary(diff: Diff) -> Sentence:
    """Return the verdict without the names of the builds."""
    return Sentence(
        t"{diff_summary.format_answer(diff)} Kernels: {diff_summary.format_kernel_counts(diff)}."
    )


def build_explanation_blocks(diff: Diff) -> Iterator[Block]:
    """Yield the blocks for settings, causes, GPUs, code changes and new findings."""
    if diff.settings:
        yield Bullets([setting.message for setting in diff.settings], "Build settings")
    yield from _iter_explanations(diff, _ROW_LIMITS[0])


def _iter_explanations(diff: Diff, limits: _RowLimits) -> Iterator[Block]:
    if diff.causes:
        yield _build_causes_table(diff, limits)
    lacks_parts = diff.old.contents is None or diff.new.contents is None
    if diff.totals["package_bytes"].delta is not None and lacks_parts:
        yield Paragraph("The package's parts could not be compared: a snapshot lacks them.")
    for bullets in gpu_changes.build_detail_blocks(diff.gpus):
        yield _truncate_bullets(bullets, limits.gpus_and_findings)
    # Only the table of kernels marks a heuristic match.
    yield from diff_mix.build_blocks(
        diff, limits.code_changes, include_heuristic=limits.kernels != 0
    )
    if diff.new_findings:
        bullets = build_findings_block(diff.new_findings, "New findings")
        yield _truncate_bullets(bullets, limits.gpus_and_findings)


def _truncate_bullets(bullets: Bullets, max_items: int | None) -> Bullets:
    items = bullets.items[:max_items]
    note = get_text_if(len(items) < len(bullets.items), f" ({len(items)} of {len(bullets.items)})")
    return Bullets(items, bullets.title + note)


def _build_causes_table(diff: Diff, limits: _RowLimits) -> Table:
    """Build the table in the size that is limited. For files, it also has the uncompressed size."""
    metrics = ["package_bytes" if diff.causes[0].package_bytes is not None else "file_bytes"]
    is_compressed = any(
        cause.bytes and cause.bytes != cause.file_bytes and cause.id != CauseKind.LIBRARIES.label
        for cause in diff.causes
    )
    metrics += get_items_if(metrics == ["file_bytes"] and is_compressed, "bytes")

    def build_row(causes: Sequence[Cause], text: Cell) -> list[Cell]:
        cells = []
        for name in metrics:
            size = sum(getattr(cause, name) for cause in causes)
            is_estimate = any(getattr(cause, f"{name}_is_estimate", False) for cause in causes)
            cell = format_metric(
                "bytes", size, get_estimate_mark(is_estimate and size != 0), signed=True
            )
            cells.append(get_text_if(size or name != "bytes", cell))
        return [*cells, text]

    # A cause can be zero in the package, and not on disk.
    causes = [
        cause
        for cause in diff.causes
        if cause.bytes or cause.facts.kernels or getattr(cause, metrics[0])
    ]
    # A remainder row for a single cause would take the same space as the cause.
    max_rows = limits.causes if len(causes) > (limits.causes or 0) + 1 else None
    visible = causes[:max_rows]
    details = [
        (index, describe_template_change(change))
        for index, cause in enumerate(visible)
        if cause.details and cause.id.endswith("-kernels")
        for change in cause.facts.costliest
    ][: limits.cause_details]
    rows = []
    for index, cause in enumerate(visible):
        rows.append(build_row([cause], cause.message))
        rows += [
            [*[""] * len(metrics), t"· {detail}"] for owner, detail in details if owner == index
        ]
    if hidden := causes[len(visible) :]:
        rows.append(build_row(hidden, f"({len(hidden)} more)"))
    columns = [
        *(Column(METRICS[name].title) for name in metrics),
        Column("Cause", False, is_prose=True),
    ]
    return Table(columns, rows)


def build_templates_table(diff: Diff, max_rows: int | None) -> Iterator[Table]:
    return _build_groups_table(_list_changed_templates(diff), ["template"], max_rows)


def _list_changed_templates(diff: Diff) -> list[GroupChange]:
    """Return the changed templates, unless there is only one, which the causes already name."""
    templates = {change.template for change in _list_significant_changes(diff)}
    if len(templates) < 2:
        return []
    return [group for group in diff.groups("template") if group.keys["template"] in templates]


def build_kernels_table(diff: Diff, max_rows: int | None) -> Iterator[Table]:
    return _build_kernels_table(_list_significant_changes(diff), max_rows)


def _build_kernels_table(changes: list[KernelChange], max_rows: int | None) -> Iterator[Table]:
    visible = changes[:max_rows]
    if not visible:
        return
    hidden = changes[len(visible) :]

    def format_deltas(members: Sequence[KernelChange]) -> list[Cell]:
        return [
            format_metric(name, sum(change.get_growth(name) for change in members), signed=True)
            if any(change.metrics[name] != (None, None) for change in members)
            else NO_VALUE
            for name in ("bytes", "instructions")
        ]

    text_columns = {
        "Match": [get_text_if(change.is_guess, "heuristic") for change in visible],
        "Resources": [*map(_format_main_resource, visible)],
    }
    text_columns = {title: cells for title, cells in text_columns.items() if any(cells)}
    rows = [
        [
            change.status,
            format_function_name(
                change.kernel, change.defined_in, is_kernel=not change.device_function
            ),
            *format_deltas([change]),
            *(cells[index] for cells in text_columns.values()),
        ]
        for index, change in enumerate(visible)
    ]
    if hidden:
        regression_count = sum(change.is_regression for change in hidden)
        note = get_text_if(regression_count, f", {regression_count:,} worse")
        rows.append(
            ["", f"({len(hidden):,} more{note})", *format_deltas(hidden), *[""] * len(text_columns)]
        )
    columns = [
        Column("Status", False),
        Column("Kernel", False),
        Column("Uncompressed"),
        Column("Instructions"),
    ]
    yield Table(
        [
            *columns,
            *(Column(title, False, is_optional=title == "Resources") for title in text_columns),
        ],
        rows,
    )


def build_minor_changes(diff: Diff, max_items: int | None = None) -> Iterator[Bullets]:
    notes = []
    if unknown := [METRICS[name].noun for name in diff.uncompared_metrics]:
        notes.append(t"Known on one side only, so could not be compared: {format_list(unknown, 5)}")
    if renamed := [change for change in diff.kernels if change.status == "renamed"]:
        notes.append(
            t"{format_count(len(renamed), 'kernel')} renamed: "
            t"{Name(renamed[0].old_kernel or '')} is now {Name(renamed[0].kernel)}"
            if len(renamed[0].kernel) <= _SCREEN_WIDTH
            else t"{format_count(len(renamed), 'kernel')} renamed, in {_format_templates(renamed)}"
        )
    if recompiled := [change for change in diff.kernels if change.status == "recompiled"]:
        notes.append(
            t"{format_count(len(recompiled), 'kernel')} recompiled to different code of the same "
            t"size, in {_format_templates(recompiled)}"
        )
    for rename in diff.renames[:1]:
        count = format_count(sum(substitution.kernels for substitution in diff.renames), "kernel")
        old, new = (Name("::".join(tokens)) or "nothing" for tokens in (rename.old, rename.new))
        notes.append(t"{count} paired across renamed types, such as {old} to {new}")
    if notes[:max_items]:
        yield Bullets([*map(Sentence, notes[:max_items])])


def _format_templates(changes: list[KernelChange]) -> Sentence:
    return format_names(
        dict.fromkeys(get_unqualified_name(change.template) for change in changes), 1
    )


def _list_significant_changes(diff: Diff) -> list[KernelChange]:
    """Return the kernels to list, regressions first. Only `--top` lists the compiler's changes."""
    changes = (
        change
        for change in diff.kernels
        if change.status in _SIGNIFICANT_STATUSES
        and not change.setting
        and (diff.top is not None or not change.is_compiler_change)
    )
    return sorted(changes, key=lambda change: not change.is_regression)


def _format_main_resource(change: KernelChange) -> str:
    if change.status == "added":
        return get_text_if(change.metrics["spills"].new, "spills")
    changes = (
        format_resource_change(name, *change.metrics[name], change.resource_archs[name])
        for name in RESOURCES_BY_IMPORTANCE
        if change.metrics[name].delta
    )
    return next(changes, "")


def _build_groups_table(
    groups: list[GroupChange], by: Sequence[str], max_rows: int | None
) -> Iterator[Table]:
    def build_row(keys: list[Cell], members: list[GroupChange]) -> list[Cell]:
        def sum_metric(name: str, side: int) -> int | None:
            values = [group.metrics[name][side] for group in members]
            return None if None in values else sum(value or 0 for value in values)

        sums = {name: OldAndNew(sum_metric(name, 0), sum_metric(name, 1)) for name in GROUP_METRICS}
        counts = "{:,} -> {:,}".format(*sums["kernels"]) if len(members) == 1 else ""
        return [
            *keys,
            *[""] * (len(by) - len(keys)),
            counts,
            format_metric("bytes", sums["bytes"].new),
            format_metric("bytes", sums["bytes"].delta, signed=True),
            format_metric("instructions", sums["instructions"].delta, signed=True),
        ]

    if not (visible := groups[:max_rows]):
        return
    hidden = groups[len(visible) :]
    titles = ("Kernels", "Uncompressed", "Change", "Instructions")
    yield Table(
        [*(Column(key.capitalize(), False) for key in by), *map(Column, titles)],
        [
            build_row([format_group_key(*key) for key in group.keys.items()], [group])
            for group in visible
        ],
        [build_row([f"({len(hidden):,} more)"], hidden), build_row(["Total"], groups)]
        if hidden
        else [],
    )
