"""The findings section of the report and the diff."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from cubinsize.commands.report import Report
from cubinsize.file_names import get_base_name
from cubinsize.findings.finding import Finding
from cubinsize.findings.unreachable import UNREACHABLE
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.command_line import format_command
from cubinsize.output.document import Block, Bullets, Column, Paragraph, Table
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    Text,
    format_count,
    format_list,
    format_names,
    get_text_if,
)

_MAX_UNREACHABLE_KERNELS = 10
_MAX_COMMAND_PATHS = 3
_UNANALYZED_REASONS = {
    "unread": "the snapshot was made without reading the host code",
    "read": "they are loaded by name, or their launch stubs could not be followed",
    "other-format": "only linked x86-64 ELF files can be analyzed",
    "by-name": "the program can load kernels by name",
    "unknown-tables": "the host code's tables are missing or of an unknown form",
    "damaged-tables": "the host code's tables are corrupt",
}


def build_findings_block(findings: Sequence[Finding], title: str) -> Bullets:
    return Bullets([_format_finding(finding) for finding in findings], title)


def build_detailed_findings(report: Report) -> Iterator[Block]:
    paths = _get_input_paths(report.snapshot)
    for finding in report.findings:
        yield Paragraph(_format_finding(finding), is_verdict=True)
        items: list[Text] = [
            *finding.evidence,
            t"Fix: {finding.fix}",
            t"Trade-off: {finding.price}",
        ]
        if finding.arguments and paths:
            command, *options = finding.arguments
            items.append(t"Details: {CodeSpan(format_command([command, *paths, *options]))}")
        yield Bullets(items)
        yield from _build_kernel_list(finding, report.top)
    unchecked_notes = list(format_unchecked_findings(report))
    if not report.findings:
        yield Paragraph("The checks that ran found nothing." if unchecked_notes else "No findings.")
    yield from map(Paragraph, unchecked_notes)


def _build_kernel_list(finding: Finding, top: int | None) -> Iterator[Table]:
    """List the kernels of `finding`: by default only unreachable ones, and with `--top` any."""
    if finding.kernels and (top is not None or finding.id == UNREACHABLE.id):
        kernels = finding.kernels[: _MAX_UNREACHABLE_KERNELS if top is None else top or None]
        omitted_count = len(finding.kernels) - len(kernels)
        footer = [[t"({omitted_count:,} more; {CodeSpan('--top 0')} lists all)"]]
        rows = [[Name(kernel)] for kernel in kernels]
        yield Table([Column("Kernel", False)], rows, footer if omitted_count else ())


def _get_input_paths(snapshot: Snapshot) -> list[str]:
    """Return the paths of the measured files, or none if they are not on disk."""
    paths = sorted({Path(file.directory + file.input_path).absolute() for file in snapshot.files})
    if not all(map(os.path.isfile, paths)):
        return []
    if len(paths) > _MAX_COMMAND_PATHS:
        paths = [Path(os.path.commonpath(paths))]
    return [
        str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
        for path in paths
    ]


def format_unchecked_findings(report: Report) -> Iterator[Sentence]:
    ids_by_reason = defaultdict(list)
    for unchecked in report.unchecked_findings:
        if not (unchecked.id == UNREACHABLE.id and report.unjudged):  # its reasons follow below
            ids_by_reason[unchecked.is_partly_checked, unchecked.requires].append(
                Sentence(CodeSpan(unchecked.id))
            )
    for (is_partly_checked, requires), ids in ids_by_reason.items():
        verb = f" {'was' if len(ids) == 1 else 'were'} not checked"
        partly = get_text_if(is_partly_checked, " in all kernels")
        yield Sentence(t"{format_list(ids, len(ids))}{verb}{partly}: that needs {requires}.")
    for group in report.unjudged:
        subject = Sentence(
            t"{format_count(group.kernels, 'kernel')} of "
            t"{format_names(map(get_base_name, group.files), 2)}"
        )
        reason = _UNANALYZED_REASONS[group.reason]
        yield Sentence(t"{CodeSpan('unreachable')} was not checked for {subject}: {reason}.")


def _format_finding(finding: Finding) -> Sentence:
    return Sentence(t"{CodeSpan(finding.id)}: {finding.message}")
