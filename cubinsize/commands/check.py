"""The `check` command: evaluates a budget against a build, or updates it."""

import os
from collections.abc import Iterable
from copy import replace
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import ClassVar, Unpack

from cubinsize.atomic import protect_inputs
from cubinsize.budget.baseline import BaselineValues
from cubinsize.budget.evaluator import evaluate_budget
from cubinsize.budget.kinds.binaries import find_missing_binaries
from cubinsize.budget.kinds.interface import EvaluationInputs, UpdateMode
from cubinsize.budget.parser import resolve_budget
from cubinsize.budget.paths import resolve_source_roots
from cubinsize.budget.results import (
    LimitChange,
    LimitResult,
    Outcome,
    SubjectResult,
    collect_subjects,
    get_exit_code,
)
from cubinsize.budget.schema import DEFAULT_FILE, Budget
from cubinsize.budget.selectors import SubjectSelector
from cubinsize.budget.subjects import BudgetContext
from cubinsize.budget.suggestions import CommandBuilder, format_options, get_budget_option
from cubinsize.errors import UsageError
from cubinsize.file_names import get_base_name
from cubinsize.inputs.paths import Paths, to_path_list
from cubinsize.measuring.measure import Inputs, MeasureOptions, measure
from cubinsize.model.metrics import ALL_PASSES
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.command_line import format_command, map_short_arguments
from cubinsize.query.definitions import DefinitionIndex
from cubinsize.query.shared_argument import find_shared_argument
from cubinsize.text import CodeSpan, Sentence
lazy from cubinsize.budget.updater import update_budget_file
lazy from cubinsize.commands.diff.command import Diff, diff

_MAX_DEFINITION_LOOKUPS = 2000  # bounds the work that a fork's artifact can cause


@dataclass(kw_only=True)
class Entry(SubjectResult):
    """A violation, a warning, something that was not checked, or the headroom of a limit."""

    rule: str  # such as `[[kernel]] at cubinsize.toml:12`

    @property
    def rule_reason(self) -> str | None:
        return self.source_rule.reason or None

    @property
    def command(self) -> str | None:
        return format_command(self.arguments) if self.arguments else None

    @property
    def message(self) -> Sentence:
        return Sentence(t"{CodeSpan(self.rule)}: {self.fact}")

    def flatten(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in _ENTRY_KEYS}


_ENTRY_KEYS = dict.fromkeys(
    [
        *("kind", "rule", "line"),
        *(declaration.name for declaration in fields(Entry) if declaration.repr),
        *("headroom", "is_cap", "rule_reason", "message", "command"),
    ]
)


@dataclass(frozen=True)
class Check:
    view: ClassVar = "check"

    budget: Budget
    results: list[LimitResult] = field(repr=False, compare=False)  # the source of the four lists
    # A configuration mismatch is first, then the hard limits, then the others. Each part is in
    # file order, and the subjects of a limit are worst first.
    violations: list[Entry]
    warnings: list[Entry]
    unchecked: list[Entry]
    headroom: list[Entry]  # the closest subject of each limit, tightest limit first
    update_arguments: tuple[str, ...]  # empty unless an update would accept a violation
    fit_arguments: tuple[str, ...]  # empty unless a limit on the total size is exceeded
    snapshot: Snapshot = field(repr=False, compare=False)
    baseline: Snapshot | None = field(repr=False, compare=False)
    changes: list[LimitChange] | None = None  # set if the file was updated before this check

    @cached_property
    def diff(self) -> Diff | None:
        """The change since the baseline, if there is one."""
        return diff(self.baseline, self.snapshot) if self.baseline else None

    @property
    def violation_count(self) -> int:
        """The number of subjects with a violation, however many metrics and architectures fail."""
        return len({entry.subject_key for entry in self.violations})

    @property
    def update_command(self) -> str | None:
        return format_command(self.update_arguments) if self.update_arguments else None

    @property
    def fit_command(self) -> str | None:
        return format_command(self.fit_arguments) if self.fit_arguments else None

    @cached_property
    def exit_code(self) -> int:
        return get_exit_code(result.status for result in self.results)

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    def __bool__(self) -> bool:
        """Return `passed`, so that `assert check(...)` can fail."""
        return self.passed


def check(
    snapshot: Inputs,
    budget: Budget | str | os.PathLike[str] | None = None,
    *,
    baseline: Inputs | None = None,
    require_baseline: bool = False,
    partial: bool = False,
    paths: Paths = (),
    **measuring: Unpack[MeasureOptions],
) -> Check:
    """Check `snapshot` against `budget` or, without one, against the ceiling.

    A `partial` build has only some of the budget's architectures. `paths` are not read: they name
    the build in the suggested commands.
    """
    budget = resolve_budget(budget)
    # An untrusted budget comes with a Snapshot, and must not cause files to be read.
    roots = measuring.pop("source_roots", ())
    roots = roots or (() if isinstance(snapshot, Snapshot) else resolve_source_roots(budget))
    options: MeasureOptions = {**measuring, "source_roots": roots}
    passes = budget.extras if baseline is None else ALL_PASSES  # for the diff
    new = measure(snapshot, passes=passes, **options)
    old = None if baseline is None else measure(baseline, passes=passes, **measuring)
    requested_paths = to_path_list(
        paths or (snapshot if isinstance(snapshot, str | os.PathLike) else ())
    )
    context = BudgetContext(
        new, budget, is_partial=partial, is_subset=_is_subset(new, budget, requested_paths)
    )
    old_values = BaselineValues(old, context) if old else None
    selector = SubjectSelector(context, old_values)
    commands = CommandBuilder(new, to_path_list(paths))
    inputs = EvaluationInputs(context, old_values, selector, commands)

    results = evaluate_budget(inputs, require_baseline=require_baseline)
    violations = collect_subjects(results, "violation")
    _add_definitions(inputs, [*violations, *collect_subjects(results, "warning")])
    find_new_name = cache(lambda rule: rule.table and selector.resolve_entry(rule).new_name)
    for violation in violations:
        if find_new_name(violation.source_rule):
            violation.renamed_from = violation.source_rule.name[0]
    fit_arguments = commands.build("whatif", budget=get_budget_option(budget), fit=True)
    return Check(
        budget,
        results,
        violations=create_entries(budget, results, "violation"),
        warnings=create_entries(budget, results, "warning"),
        unchecked=create_entries(budget, results, "unchecked"),
        headroom=sorted(
            create_entries(budget, results, "headroom"), key=lambda entry: -entry.utilization
        ),
        update_arguments=_suggest_update(inputs) if _can_update(violations) else (),
        fit_arguments=fit_arguments if any(map(_is_total_size, violations)) else (),
        snapshot=new,
        baseline=old,
    )


def _is_subset(snapshot: Snapshot, budget: Budget, paths: list[str]) -> bool:
    """Return whether `paths` name single files, and leave out some of the budget's `binaries`."""
    names = {get_base_name(file.input_path) for file in snapshot.files}
    return (
        bool(paths and budget.binaries)
        and names.issuperset(map(get_base_name, paths))
        and (not snapshot.packages or len(paths) < len(budget.paths))
        and bool(find_missing_binaries(snapshot, budget)[1])
    )


def update_budget(
    snapshot: Inputs,
    path: str | os.PathLike[str] = DEFAULT_FILE,
    *,
    update: bool = True,
    tighten: bool = False,
    headroom: str | None = None,
    partial: bool = False,
    baseline: Inputs | None = None,
    **measuring: Unpack[MeasureOptions],
) -> list[LimitChange]:
    """Raise the exceeded limits and, with `tighten`, lower those that have excess headroom.

    `headroom` is a percentage such as "10%", by default the file's. `baseline` reveals renames.
    """
    if partial and tighten:
        raise UsageError(
            "--tighten cannot be combined with --partial: limits lowered from a subset of "
            "architectures may fail the full build"
        )
    if not isinstance(path, str | os.PathLike):
        raise UsageError("update_budget rewrites a file; give the budget's path")
    with protect_inputs(path):
        new = measure(snapshot, **measuring)
        old = None if baseline is None else measure(baseline, **measuring)
    mode = UpdateMode(update, tighten)
    return update_budget_file(
        os.fspath(path),
        new,
        old,
        mode,
        headroom=headroom,
        is_partial=partial,
        measure_paths=lambda paths: measure(paths, workers=measuring.get("workers")),
    )


def create_entries(budget: Budget, results: Iterable[LimitResult], outcome: Outcome) -> list[Entry]:
    return [
        Entry(
            *vars(subject).values(),
            rule=budget.format_location(subject.source_rule.header, subject.line),
        )
        for subject in collect_subjects(results, outcome)
    ]


def shorten_check_paths(check: Check) -> Check:
    """Return `check` with short paths in the budget's name and in the suggested commands."""
    name = check.budget.name or ""
    entries = (*check.violations, *check.warnings, *check.unchecked, *check.headroom)
    arguments = {argument for entry in entries for argument in entry.arguments}
    short = map_short_arguments({*arguments, *check.update_arguments, *check.fit_arguments, name})

    def shorten_entry(entry: Entry) -> Entry:
        arguments = tuple(map(short.__getitem__, entry.arguments))
        return replace(entry, rule=entry.rule.replace(name, short[name], 1), arguments=arguments)

    return replace(
        check,
        budget=replace(check.budget, name=short[name] or None),
        violations=[*map(shorten_entry, check.violations)],
        warnings=[*map(shorten_entry, check.warnings)],
        unchecked=[*map(shorten_entry, check.unchecked)],
        headroom=[*map(shorten_entry, check.headroom)],
        update_arguments=tuple(map(short.__getitem__, check.update_arguments)),
        fit_arguments=tuple(map(short.__getitem__, check.fit_arguments)),
        changes=check.changes
        and [
            replace(change, rule=change.rule.replace(name, short[name], 1))
            for change in check.changes
        ],
    )


def _add_definitions(inputs: EvaluationInputs, results: list[SubjectResult]) -> None:
    """Set the source location of each subject, and the new instantiations of each template."""
    snapshot, baseline = inputs.context.snapshot, inputs.baseline
    definitions = DefinitionIndex(snapshot.definitions)
    find_location = cache(
        lambda subject, source: definitions.locate_subject(snapshot, subject, source)
    )
    for result in results:
        if not (result.template and result.subject):
            continue
        if find_location.cache_info().currsize >= _MAX_DEFINITION_LOOKUPS:
            return
        result.definition = find_location(result.subject, result.defined_in)
        if baseline and result.subject == result.template:
            added = baseline.instantiations.get((result.template, True))
            if added and (retained := baseline.instantiations.get((result.template, False))):
                result.new_instantiations = len(added)
                result.argument = find_shared_argument(added, retained, definitions)


def _is_total_size(violation: SubjectResult) -> bool:
    covers_all_files = violation.kind == "limit" and not violation.source_rule.file
    return covers_all_files and violation.metric in ("package_bytes", "file_bytes")


def _can_update(violations: list[SubjectResult]) -> bool:
    """Return whether `--update` accepts any of `violations`.

    It changes nothing for a build that has a denied finding or lacks an architecture.
    """
    if any(
        result.finding or (result.mismatch and result.mismatch.lost_archs) for result in violations
    ):
        return False
    blocked = {
        (result.subject, result.arch, result.metric) for result in violations if result.is_cap
    }
    return any(
        result.mismatch
        or (result.is_adjustable and (result.subject, result.arch, result.metric) not in blocked)
        for result in violations
    )


def _suggest_update(inputs: EvaluationInputs) -> tuple[str, ...]:
    context, commands = inputs.context, inputs.commands
    options = format_options(
        budget=get_budget_option(context.budget), partial=context.is_partial, update=True
    )
    return (
        "check",
        *(commands.input_paths if context.budget.paths else commands.all_paths),
        *options,
    )
