"""The page's static sections: the verdict, the findings, the GPUs and the causes."""

from collections.abc import Iterable, Sequence
from html import escape

from cubinsize.commands.diff.command import Diff
from cubinsize.commands.diff.results import Cause
from cubinsize.commands.gpus import Gpus, GpuSupport
from cubinsize.commands.report import Report
from cubinsize.findings.finding import Finding
from cubinsize.output.document import Bullets
from cubinsize.output.html.cells import strip_package_name
from cubinsize.output.html.markup import (
    get_direction_class,
    render_bullets,
    render_capitalized,
    render_code,
    render_metric,
    render_section,
    render_sentence,
    render_table,
    render_table_columns,
)
from cubinsize.output.html.shell import PageHeader
from cubinsize.output.views import diff as diff_view
from cubinsize.output.views import diff_mix, gpu_changes, overview
from cubinsize.output.views import report as report_view
from cubinsize.output.views.cells import NO_VALUE, format_metric, format_subject, get_estimate_mark
from cubinsize.output.views.findings import format_unchecked_findings
from cubinsize.output.views.gpus import format_summary as gpus_line
from cubinsize.text import (
    CodeSpan,
    Sentence,
    escape_unprintable,
    format_count,
    format_size,
    get_items_if,
    get_text_if,
)

_MAX_LISTED_FILES = 8
_STORED_SIZE_COLUMNS = (0, -2, -1)  # the treemap has the uncompressed sizes
_HEADER_METRICS = {
    "package_bytes": "Package",
    "file_bytes": "On disk",
    "bytes": "Device code, uncompressed",
    "kernels": "Kernels",
    "instructions": "Instructions",
}


def render_report_sections(report: Report) -> tuple[PageHeader, str]:
    metrics = [
        render_metric(title, format_metric(name, value))
        for name, title in _HEADER_METRICS.items()
        if (value := getattr(report.totals, name)) is not None
    ]
    scope = get_text_if(report.is_filtered, " The map shows only the selected code.")
    verdict = render_capitalized(
        Sentence(
            t"{report_view.format_summary(report)}{overview.format_platform_limit(report)}{scope}"
        )
    )
    findings = _render_findings(report.findings, is_packaged=report.snapshot.is_packaged)
    notes = list(format_unchecked_findings(report))
    if not report.findings_in_full and any(entry.reason == "unread" for entry in report.unjudged):
        notes.append(Sentence(t"With {CodeSpan('--findings')} the host code is read."))
    unchecked = "".join(_render_note(render_sentence(note)) for note in notes)
    return (
        PageHeader("report", format_subject(report.snapshot), verdict, metrics),
        render_section("Findings", (findings or _render_note("None was found.")) + unchecked)
        + render_section("GPUs", _render_gpus(report.gpus))
        + render_section(
            "Instruction ceiling", f"<p>{render_sentence(report_view.format_ceiling(report))}</p>"
        )
        + render_section(
            "Size by component",
            render_table_columns(report_view.build_composition_table(report), _STORED_SIZE_COLUMNS),
        ),
    )


def render_diff_sections(diff: Diff) -> tuple[PageHeader, str]:
    totals = diff.selected or diff.totals
    metrics = [
        render_metric(title, format_metric(name, growth, signed=True), get_direction_class(growth))
        for name, title in _HEADER_METRICS.items()
        if name in totals and (growth := totals[name].delta) is not None
    ]
    verdict = Sentence(
        t"{gpu_changes.format_loss_summary(diff.gpus)}{diff_view.format_summary(diff)}"
    )
    losses = [
        _render_button(f"lost-{change.gpu}", f"Lost on {change.gpu}")
        for change in diff.gpus
        if change.lost
    ]
    return (
        PageHeader("diff", format_subject(diff.new), render_capitalized(verdict), metrics),
        render_section(
            "GPUs",
            _render_bullet_blocks(gpu_changes.build_detail_blocks(diff.gpus)) + " ".join(losses),
        )
        + render_section(
            "Build settings",
            render_bullets(render_sentence(Sentence(setting.message)) for setting in diff.settings),
        )
        + render_section(
            "New findings", _render_findings(diff.new_findings, is_packaged=diff.new.is_packaged)
        )
        + render_section("Causes", "".join(map(_render_cause, diff.causes)))
        + render_section("Why kernels changed", _render_bullet_blocks(diff_mix.build_blocks(diff)))
        + render_section("Files", _render_files(diff))
        + render_section("Also", _render_bullet_blocks(diff_view.build_minor_changes(diff))),
    )


def _render_bullet_blocks(blocks: Iterable[Bullets]) -> str:
    return render_bullets(render_sentence(item) for block in blocks for item in block.items)


def _render_note(markup: str) -> str:
    return f'<p class="quiet">{markup}</p>'


def _render_button(subset: str, markup: str, style: str = "action") -> str:
    """Render a button that filters the treemap to `subset`, which data.py defines."""
    return f'<button class="{style}" data-only="{escape(subset)}">{markup}</button>'


def _render_findings(findings: Sequence[Finding], *, is_packaged: bool) -> str:
    def render_finding(finding: Finding) -> str:
        container = "package" if is_packaged else "file"
        saving = (
            f"<small>could save ~{format_size(finding.saving_bytes or 0)} of the "
            f"{container}</small>"
        )
        return (
            f'<details class="finding" data-id="{finding.id}"><summary><span><b>{finding.id}</b> '
            f"{get_text_if(finding.saving_bytes, saving)}</span> "
            f"{render_sentence(finding.message)}</summary>"
            f"{render_bullets(map(render_sentence, finding.evidence))}"
            f"<p><b>Fix:</b> {render_sentence(finding.fix)}</p>"
            f"<p><b>Trade-off:</b> {render_sentence(finding.price)}</p>"
            f"{_render_button(finding.id, 'Show these kernels')}</details>"
        )

    return "".join(
        map(render_finding, sorted(findings, key=lambda finding: -finding.recoverable_bytes))
    )


def _render_gpus(gpus: Gpus) -> str:
    def render_count(gpu: GpuSupport, kind: str, kernels: list[str] | None) -> str:
        if not kernels:
            return NO_VALUE if kernels is None else "0"
        return _render_button(f"{kind}-{gpu.gpu}", f"{len(kernels):,}", "link")

    rows = [
        [
            f"{escape(support.gpu)} <small>{escape(support.products.partition(',')[0])}</small>",
            support.status.replace("jit", "PTX JIT"),
            render_count(support, "missing", support.missing),
            render_count(support, "stubs", support.stubs),
            escape(support.driver or NO_VALUE),
        ]
        for support in gpus.gpus
        if support.status != "none"
    ]
    if not rows:
        return _render_note(render_sentence(gpus_line(gpus)))
    notes = ["A stub only traps or does nothing. Driver is the minimum driver version."]
    notes += get_items_if(len(rows) < len(gpus.gpus), "Other GPUs can load nothing.")
    return render_table(["GPU", "Code", "Missing", "Stubs", "Driver"], rows) + _render_note(
        " ".join(notes)
    )


def _render_cause(cause: Cause) -> str:
    sizes = {
        "in the package": (cause.package_bytes, cause.package_bytes_is_estimate),
        "on disk": (cause.file_bytes, cause.file_bytes_is_estimate),
    }
    amounts = [
        f'<b class="{get_direction_class(delta)}">'
        f"{format_metric('bytes', delta, get_estimate_mark(is_estimate), signed=True)}</b>"
        f" {container}"
        for container, (delta, is_estimate) in sizes.items()
        if delta
    ]
    if cause.bytes not in (0, cause.file_bytes):
        amounts.append(f"{format_size(cause.bytes, signed=True)} uncompressed")
    return (
        f'<div class="cause">{_render_note(", ".join(amounts))}'
        f"<p>{_render_button(f'cause-{cause.id}', render_sentence(cause.message), 'link')}</p>"
        f"{render_bullets(map(render_sentence, cause.details))}</div>"
    )


def _render_files(diff: Diff) -> str:
    """Render the added and removed files: those with device code first, then others by size."""
    others = [file for cause in diff.causes for file in cause.facts.files]
    parts = []
    for status, snapshot, with_code in (
        ("added", diff.new, diff.added_files),
        ("removed", diff.old, diff.removed_files),
    ):
        names = [*with_code, *(file.name for file in others if file.status == status)]
        visible = names[: max(len(with_code), _MAX_LISTED_FILES)]
        lines = [
            render_code(escape_unprintable(strip_package_name(snapshot, name))) for name in visible
        ]
        lines += get_items_if(
            len(names) > len(visible), f"and {len(names) - len(visible):,} more in the map"
        )
        parts.append(get_text_if(names, f"<p>{format_count(len(names), 'file')} {status}:</p>"))
        parts.append(render_bullets(lines))
    return "".join(parts)
