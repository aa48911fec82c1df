"""The `report` command's output."""

from collections.abc import Iterator
from dataclasses import fields
from operator import attrgetter

from cubinsize.commands.report import Report
from cubinsize.constants import CEILING_WARNING_RATIO, GROUP_KEYS, INSTRUCTION_CEILING
from cubinsize.model.metrics import ROW_METRICS
from cubinsize.names.parser import parse_name
from cubinsize.output.document import Block, Bullets, Cell, Column, Document, Paragraph, Table
from cubinsize.output.shorten import shorten_names
from cubinsize.output.views import gpus, overview
from cubinsize.output.views.cells import (
    TITLES,
    format_function_name,
    format_group_key,
    format_metric,
    format_metric_with_unit,
    format_subject,
)
from cubinsize.output.views.findings import build_detailed_findings
from cubinsize.query import group
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    format_count,
    format_percentage,
    format_size,
    get_items_if,
)

_OVERVIEW_ROWS = 5
_PART_ROWS = 10
_TABLE_ROWS = 30
_MAX_HINT_NAME_LENGTH = 48
_CEILING_NAME_WIDTH = 30  # so that the line fits 100 columns
_TEMPLATE_METRICS = ["kernels", "bytes", "instructions"]
_KERNEL_METRICS = ["bytes", "instructions", "max_instructions"]

_HIDDEN_FIELDS = {*GROUP_KEYS, "template_arguments"}


def build_document(report: Report) -> Document:
    if report.findings_in_full:
        return [
            Paragraph(_format_verdict(report), is_verdict=True),
            *build_detailed_findings(report),
        ]
    return list(_build_grouped_blocks(report) if report.by else _build_overview(report))


def build_json(report: Report) -> dict[str, object]:
    table = report.main_table
    snapshot = report.snapshot
    names = _list_field_names(table)
    get_values = attrgetter(*names)
    sums = {
        name: {metric: getattr(row, metric) for metric in ROW_METRICS}
        for name, row in (
            ("selected", report.selected),
            ("remainder", table.remainder),
            ("unattributed", table.unattributed),
        )
        if row
    }
    return {
        "label": snapshot.label,
        "date": snapshot.date,
        "commit": snapshot.commit,
        "totals": report.totals,
        "largest": report.largest,
        "composition": report.composition,
        "parts": report.parts,
        "files": [
            {
                "name": file.name,
                "bytes": file.bytes,
                "package": file.package,
                "packed_bytes": file.compressed_size,
                "archive": file.archive,
                "member": file.member,
            }
            for file in snapshot.files
        ],
        "findings": report.findings,
        "unchecked_findings": report.unchecked_findings,
        "unjudged": report.unjudged if report.findings_in_full else None,
        **gpus.get_summary_data(report.gpus),
        **sums,
        "by": table.by,
        "rows": [dict(zip(names, get_values(row), strict=True)) for row in table.rows],
    }


def build_csv(report: Report) -> tuple[list[str], list[tuple[object, ...]]]:
    """Return (header, rows). Rows beyond `--top` are summed, so that totals are preserved."""
    table = report.main_table
    names = _list_field_names(table)
    get_values = attrgetter(*names)

    def build_row(row: group.Row) -> tuple[object, ...]:
        *values, marks = get_values(row)
        return *values, " ".join(f"{name}:{mark}" for name, mark in marks.items())

    rows = [*map(build_row, table.rows)]
    if table.remainder:
        rows.append((f"({table.remainder_count} more)", *build_row(table.remainder)[1:]))
    if table.unattributed:
        rows.append(build_row(table.unattributed))
    return names, rows


def _list_field_names(table: group.GroupTable) -> list[str]:
    names = (field.name for field in fields(group.Row))
    return [*table.by, *(name for name in names if name not in _HIDDEN_FIELDS)]


def _build_overview(report: Report) -> Iterator[Block]:
    verdict = Sentence(t"{_format_verdict(report)}{overview.format_platform_limit(report)}")
    yield Paragraph(verdict, is_verdict=True)
    yield overview.build_composition_table(report, None if report.top == 0 else _PART_ROWS)
    if report.is_sorted:
        templates = report.build_table(["template"], _OVERVIEW_ROWS, _TEMPLATE_METRICS)
        yield _build_table(report, templates, _TEMPLATE_METRICS)
    elif report.templates:
        yield overview.build_templates_table(report)
    if report.is_sorted or report.is_filtered:
        kernels = report.build_table(["kernel"], _OVERVIEW_ROWS, _KERNEL_METRICS)
        yield _build_table(report, kernels, _KERNEL_METRICS)
    elif report.findings:
        yield overview.build_findings_block(report)
    yield Bullets([gpus.format_summary(report.gpus), *_list_notes(report), _format_hint(report)])


def _build_grouped_blocks(report: Report) -> Iterator[Block]:
    if {"kernel", "symbol"} & set(report.by):
        metrics = ["bytes", "instructions", "registers", "stack_bytes", "shared_bytes"]
        metrics.append("max_threads")
    elif "category" in report.by:
        metrics = ["bytes", "stored_bytes"]
    else:
        metrics = ["kernels", "bytes", "stored_bytes", "instructions"]
        metrics += get_items_if(report.by == ("arch",), "loaded_bytes")
    yield Paragraph(_format_verdict(report), is_verdict=True)
    yield _build_table(report, report.build_table(report.by, _TABLE_ROWS, metrics), metrics)
    yield Bullets(_list_notes(report))


def _format_verdict(report: Report) -> Sentence:
    return Sentence(t"{format_subject(report.snapshot)}: {format_summary(report)}")


def format_summary(report: Report) -> Sentence:
    totals = report.totals
    device_code = format_size(totals.stored_bytes)
    kernels = format_count(totals.kernels, "kernel")
    if totals.package_bytes:
        package = format_size(totals.package_bytes)
        return Sentence(f"{package} package, {device_code} of device code on disk, {kernels}.")
    total = format_size(totals.file_bytes)
    return Sentence(f"{total} on disk, {device_code} of it device code, {kernels}.")


def _list_notes(report: Report) -> list[Sentence]:
    count = report.totals.files_passed_over
    skipped = Sentence(f"Skipped: {format_count(count, 'file')} without device code.")
    return [format_ceiling(report), *get_items_if(count, skipped)]


def format_ceiling(report: Report) -> Sentence:
    largest = report.largest
    if largest is None:
        return Sentence("No instruction counts: no kernel has SASS for sm_35 or later.")
    count = largest.reachable_instructions
    is_near = count >= CEILING_WARNING_RATIO * INSTRUCTION_CEILING
    (short_name,) = shorten_names([parse_name(largest.kernel).leaf.name], _CEILING_NAME_WIDTH)
    name = Name(largest.kernel if is_near else short_name)
    amount = format_metric("instructions", count, "lower-bound" if largest.indirect_calls else None)
    return Sentence(
        t"Ceiling: {name} has {amount} of {INSTRUCTION_CEILING:,} instructions on {largest.arch} "
        t"({format_percentage(count, INSTRUCTION_CEILING)})."
    )


def _format_hint(report: Report) -> Sentence:
    """Suggest arguments instead of a command, since the report does not record its paths."""
    options = Sentence(t"Next: add {CodeSpan('--findings')} or {CodeSpan('--by kernel')}")
    for entry in report.templates[:1]:
        name = parse_name(entry.template or "").leaf.name
        if name.isidentifier() and len(name) <= _MAX_HINT_NAME_LENGTH and name[:2] != "_Z":
            command = CodeSpan(f"explain --match {name}")
            return Sentence(t"{options}, or replace {CodeSpan('report')} with {command}")
    return options


def build_composition_table(report: Report) -> Table:
    return overview.build_composition_table(report, max_rows=None)


def _build_table(report: Report, table: group.GroupTable, metrics: list[str]) -> Table:
    if report.sort not in metrics:
        metrics = [*metrics, report.sort]
    files = {file.name: file for file in report.snapshot.files}
    has_arch = "arch" in table.by
    shows_compressed = table.by == ("file",) and any(
        file.compressed_size for file in files.values()
    )

    def build_row(keys: list[Cell], values: group.Row) -> list[Cell]:
        cells = [*keys, *[""] * (len(table.by) - len(keys))]
        for metric in metrics:
            value = getattr(values, metric)
            if metric == "loaded_bytes":  # a GPU loads one architecture, and PTX only once compiled
                value = value or None if values.arch or not has_arch else None
            cells.append(format_metric_with_unit(metric, value, values.marks.get(metric)))
        cells.append(format_percentage(values.bytes, report.totals.bytes))
        if shows_compressed:
            cells.append(
                format_metric("bytes", files[values.file].compressed_size) if values.file else ""
            )
        return cells

    footer = []
    if table.remainder:
        footer.append(build_row([f"({table.remainder_count:,} more)"], table.remainder))
    if table.unattributed:
        footer.append(build_row([format_group_key(table.by[0], None)], table.unattributed))
    footer.append(build_row(["Selected" if report.is_filtered else "Total"], table.total))
    titles = [TITLES[metric] for metric in metrics]
    if table.by[0] == "template":
        titles = ["Instantiations" if title == "Kernels" else title for title in titles]
    required_titles = {TITLES[metric] for metric in ("bytes", "instructions", report.sort)}
    return Table(
        [
            *(Column(key.capitalize(), is_number=False) for key in table.by),
            *(
                Column(
                    title,
                    is_optional=title not in required_titles,
                )
                for title in [
                    *titles,
                    "Share",
                    *get_items_if(shows_compressed, TITLES["package_bytes"]),
                ]
            ),
        ],
        [
            build_row([_format_key(key, group_row) for key in table.by], group_row)
            for group_row in table.rows
        ],
        footer,
    )


def _format_key(key: str, row: group.Row) -> Cell:
    label = getattr(row, key)
    if label and key in ("kernel", "symbol"):
        return format_function_name(label, row.defined_in, is_kernel=not row.device_function)
    return format_group_key(key, label)
