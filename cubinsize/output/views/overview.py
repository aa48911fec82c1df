"""The first screen of `report`, which fits 40 lines of 100 columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from cubinsize.commands.report import Report
from cubinsize.model.architecture import parse_architecture
from cubinsize.output.document import Bullets, Cell, Column, Table
from cubinsize.output.views.cells import TITLES, format_group_key, format_metric, get_estimate_mark
from cubinsize.query.composition import Component
from cubinsize.query.platform_limits import (
    LINK_LIMIT,
    PYPI_LIMIT,
    PYPI_MAX_LIMIT,
    compute_link_sizes,
    get_wheels,
)
from cubinsize.query.template_sizes import TemplateSize
from cubinsize.text import (
    CodeSpan,
    Sentence,
    format_count,
    format_percentage,
    format_size,
    get_items_if,
    get_text_if,
)

_TEMPLATE_ROWS = 5
_FINDING_ROWS = 3
_NOTABLE_LINK_BYTES = LINK_LIMIT // 100

_COMPONENTS = {
    "host": "host code and data",
    "debug": "device debug data",
    "relocatable": "relocatable device code",
    "fatbin": "fatbin headers",
}
_ARCH_NOTES = {"compute": " (PTX)", "lto": " (LTO-IR)", "tile": " (Tile IR)"}
PART_TITLES = {
    "host-code": "host code",
    "host-data": "host data",
    "kernel-names": "host data: kernel names",
    "linker-symbols": "linker symbols",
    "symbols": "symbol tables",
    "kernel-symbols": "symbol tables: kernel stubs",
    "host-debug": "host debug data",
    "other-binaries": "binaries without device code",
    "python": "Python files",
    "sources": "C++ and CUDA sources",
    "other-files": "other files",
    "package-headers": "package headers",
}


@dataclass(frozen=True)
class _OverviewRow:
    label: Cell
    stored_size: int  # in the files, as installed
    limited_size: int  # in the package if there is one, or else `stored_size`
    stored_is_estimate: bool = False
    limited_is_estimate: bool = False
    uncompressed_size: int | None = None
    kernels: int | None = None
    is_arch: bool = False


def format_platform_limit(report: Report) -> str:
    """Return a sentence to append to the verdict, if a platform limit is relevant."""
    if sizes := [wheel.bytes for wheel in get_wheels(report.snapshot)]:
        subject = "The largest wheel" if len(sizes) > 1 else "The wheel"
        limit, title = PYPI_LIMIT, "100 MiB default limit"
        if max(sizes) > PYPI_MAX_LIMIT // 2:  # such a project has had its limit raised
            limit, title = PYPI_MAX_LIMIT, "1 GiB maximum"
        return f" {subject} is {format_percentage(max(sizes), limit)} of PyPI's {title}."
    (_, loaded_bytes), *others = compute_link_sizes(report.snapshot)
    if loaded_bytes < _NOTABLE_LINK_BYTES or report.snapshot.contents is None:
        return ""
    subject = "The largest link" if others else "It"
    return f" {subject} uses {format_percentage(loaded_bytes, LINK_LIMIT)} of the 2 GiB link limit."


def build_composition_table(report: Report, max_rows: int | None) -> Table:
    """Build the table of components. Beyond `max_rows`, the smallest are merged."""
    parts = [] if report.is_filtered else report.parts or []
    rows = [
        _make_component_row(component)
        for component in report.composition
        if component.kind != "host" or not parts
    ]
    is_packaged = report.snapshot.is_packaged
    for part in parts:
        stored = part.file_bytes + (part.other_file_bytes if is_packaged else 0)
        limited_size = (part.package_bytes or 0) if is_packaged else stored
        if part.part in PART_TITLES and (stored or limited_size):
            is_estimate = is_packaged and part.package_bytes_is_estimate
            rows.append(
                _OverviewRow(
                    PART_TITLES[part.part], stored, limited_size, limited_is_estimate=is_estimate
                )
            )
    total = _sum_rows(
        "Selected" if report.is_filtered else "Total", rows, is_exact=not report.is_filtered
    )
    return _build_table(report, "Component", "Kernels", _merge_small_rows(rows, max_rows), [total])


def build_templates_table(report: Report) -> Table:
    """Build the table of templates, ranked by their size in the package, or else in the files."""
    rows = [*map(_make_template_row, report.templates)]
    max_rows = _TEMPLATE_ROWS if report.top is None else report.top or len(rows)
    if len(rows) > max_rows + 1 or (report.top and len(rows) > max_rows):
        rows[max_rows:] = [_sum_rows(f"({len(rows) - max_rows:,} more)", rows[max_rows:])]
    return _build_table(report, "Template", "Instantiations", rows)


def build_findings_block(report: Report) -> Bullets:
    """List the findings whose fixes affect the most bytes."""
    ranked = sorted(report.findings, key=lambda finding: -finding.recoverable_bytes)
    visible = ranked[: _FINDING_ROWS if report.top is None else report.top or None]
    items = []
    for finding in visible:
        size = get_text_if(
            finding.recoverable_bytes, f"~{format_size(finding.recoverable_bytes)}, "
        )
        items.append(Sentence(t"{size}{CodeSpan(finding.id)}: {finding.message}"))
    count = get_text_if(len(visible) < len(ranked), f" ({len(visible)} of {len(ranked)})")
    scope = "in the package" if report.snapshot.is_packaged else "on disk"
    return Bullets(items, f"Findings{count}, by size {scope}")


def _make_component_row(part: Component) -> _OverviewRow:
    note = _ARCH_NOTES.get(parse_architecture(part.arch or "").prefix, "")
    return _make_device_row(
        f"{part.arch}{note}" if part.arch else _COMPONENTS[part.kind], part, is_arch=bool(part.arch)
    )


def _make_template_row(template: TemplateSize) -> _OverviewRow:
    return _make_device_row(
        format_group_key("template", template.template), template, is_arch=False
    )


def _make_device_row(label: str, code: Component | TemplateSize, *, is_arch: bool) -> _OverviewRow:
    limited_size = code.stored_bytes if code.package_bytes is None else code.package_bytes
    marks = code.stored_is_estimate, code.stored_is_estimate or code.package_bytes is not None
    return _OverviewRow(
        label, code.stored_bytes, limited_size, *marks, code.bytes, code.kernels, is_arch
    )


def _merge_small_rows(rows: list[_OverviewRow], max_rows: int | None) -> list[_OverviewRow]:
    if max_rows is None or len(rows) <= max_rows:
        return rows
    largest = sorted(rows, key=lambda row: -row.limited_size)[: max_rows - 2]
    merged = []
    for is_arch in (True, False):
        group = [row for row in rows if row.is_arch == is_arch]
        minor = [row for row in group if row not in largest]
        label = format_count(len(minor), "smaller architecture" if is_arch else "smaller component")
        major = [row for row in group if row in largest]
        merged += group if len(minor) < 2 else [*major, _sum_rows(f"({label})", minor)]
    return merged


def _sum_rows(label: str, rows: Sequence[_OverviewRow], *, is_exact: bool = False) -> _OverviewRow:
    return _OverviewRow(
        label,
        sum(row.stored_size for row in rows),
        sum(row.limited_size for row in rows),
        not is_exact and any(row.stored_is_estimate for row in rows),
        not is_exact and any(row.limited_is_estimate for row in rows),
        sum(row.uncompressed_size or 0 for row in rows),
    )


def _build_table(
    report: Report,
    title: str,
    count_title: str,
    rows: Sequence[_OverviewRow],
    footer: Sequence[_OverviewRow] = (),
) -> Table:
    is_packaged = report.snapshot.is_packaged
    total = (report.totals.package_bytes or 0) if is_packaged else report.totals.file_bytes

    def build_row(row: _OverviewRow) -> list[Cell]:
        stored = format_metric("bytes", row.stored_size, get_estimate_mark(row.stored_is_estimate))
        return [
            row.label,
            f"{row.kernels:,}" if row.kernels else "",
            format_size(row.uncompressed_size) if row.uncompressed_size else "",
            *get_items_if(is_packaged, stored if row.stored_size else ""),
            format_metric("bytes", row.limited_size, get_estimate_mark(row.limited_is_estimate)),
            format_percentage(row.limited_size, total),
        ]

    columns = [
        Column(title, is_number=False),
        Column(count_title, is_optional=True),
        Column(TITLES["bytes"], is_optional=True),
        Column(TITLES["stored_bytes"], is_optional=is_packaged),
        *get_items_if(is_packaged, Column(TITLES["package_bytes"])),
    ]
    return Table([*columns, Column("Share")], [*map(build_row, rows)], [*map(build_row, footer)])
