"""Annotate a check's results on its budget file, and on the definitions of its kernels."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from cubinsize.commands.check import Check, Entry
from cubinsize.commands.diff.command import Diff
from cubinsize.commands.diff.kernels import group_similar_changes
from cubinsize.commands.diff.messages import format_template_change
from cubinsize.github import runner
from cubinsize.model.definitions import SourceLocation
from cubinsize.output.layout import render_text
from cubinsize.output.views.diff_mix import format_change_group
from cubinsize.query.definitions import locate_definition
from cubinsize.text import Sentence

_MAX_ANNOTATIONS = 8  # the runner shows 10 per level and step; two are left for other errors
_MAX_NOTICES = 3  # of each kind
_NAME_WIDTH = 120

_FileLine = tuple[str | None, int | None]


def annotate_budget(check: Check, *, fail: bool) -> None:
    file = check.budget.name and _make_workspace_relative(check.budget.name)
    warnings = [entry for entry in (*check.warnings, *check.unchecked) if not entry.is_preexisting]
    _annotate_entries("error", check.violations if fail else [], file)
    _annotate_entries("warning", warnings if fail else [*check.violations, *warnings], file)


def annotate_growth(diff: Diff) -> None:
    """Annotate the kernels that changed notably, and the templates that grew most."""
    notable = [group for group in group_similar_changes(diff.kernels) if group[0][1].signs][
        :_MAX_NOTICES
    ]
    notes = [
        (
            locate_definition(diff.new, group[0][0].kernel, group[0][0].defined_in),
            format_change_group(diff, group),
        )
        for group in notable
    ]
    grown = [
        change for cause in diff.causes for change in cause.facts.costliest if change.bytes > 0
    ]
    grown.sort(key=lambda change: -change.bytes)
    notes += [
        (change.definition, format_template_change(change)) for change in grown[:_MAX_NOTICES]
    ]
    by_line: dict[_FileLine, Sentence] = {}
    for location, note in notes:
        if line := _locate_in_checkout(location):
            by_line.setdefault(line, note)
    for line, note in by_line.items():
        runner.annotate("notice", render_text(note, _NAME_WIDTH, str, str), *line)


def _annotate_entries(level: runner.Level, entries: Sequence[Entry], file: str | None) -> None:
    by_line: defaultdict[_FileLine, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_line[file, entry.line].append(entry)
    for entry in entries:
        if line := _locate_in_checkout(entry.definition):
            by_line[line].append(entry)
    for line, (worst, *others) in list(by_line.items())[:_MAX_ANNOTATIONS]:
        more = f" And {len(others):,} more." if others else ""
        runner.annotate(level, render_text(worst.fact, _NAME_WIDTH, str, str) + more, *line)


def _locate_in_checkout(location: SourceLocation | None) -> _FileLine | None:
    """Return `location` relative to the workspace, or None if its file does not exist."""
    exists = location and os.path.isfile(location.file)  # noqa: PTH113 - it never raises
    return (_make_workspace_relative(location.file), location.line) if location and exists else None


def _make_workspace_relative(name: str) -> str:
    path, workspace = (
        Path(os.path.realpath(name)),
        os.path.realpath(runner.get_variable("GITHUB_WORKSPACE")),
    )
    return (path.relative_to(workspace) if path.is_relative_to(workspace) else path).as_posix()
