"""The `binaries` setting: the libraries and executables that must contain device code."""

import re
from collections import Counter
from collections.abc import Iterator

from cubinsize.arrays import list_unique
from cubinsize.budget.editor import BudgetEditor, format_toml
from cubinsize.budget.kinds.interface import EvaluationInputs, LimitKind, UpdateInputs, UpdateMode
from cubinsize.budget.results import (
    LimitChange,
    LimitResult,
    Outcome,
    SubjectResult,
    create_setting_result,
)
from cubinsize.budget.schema import Budget
from cubinsize.file_names import get_base_name
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.patterns import normalize_unicode
from cubinsize.text import Name, Sentence

_SETTING = "binaries"
_MAX_GENERATED = 200
# These come and go with source files or with a cache's content.
_INTERMEDIATE_FILE = re.compile(r"\.(o|obj|cubin|ptx|fatbin|ltoir)(\.\w+)?$")
# A version, an ABI tag and auditwheel's hash change between builds.
_VARIABLE_SUFFIX = re.compile(r"(?<=.)(-[0-9a-f]{8}|-\d\w*)?\..*")


def _get_stem(path: str) -> str:
    return normalize_unicode(_VARIABLE_SUFFIX.sub("", get_base_name(path)))


def _count_binaries(snapshot: Snapshot) -> Counter[str]:
    """Count the stems of the files with functions. nvcc links empty cubins into any file."""
    catalog = snapshot.catalog
    rows = (catalog.function.by_row != NONE) | catalog.has_opaque_kernels
    names = {
        snapshot.files[index].shipped_name for index in list_unique(snapshot.file_by_row[rows])
    }
    return Counter(_get_stem(name) for name in names if not _INTERMEDIATE_FILE.search(name))


def find_missing_binaries(
    snapshot: Snapshot, budget: Budget, baseline: Snapshot | None = None
) -> tuple[list[str], list[str]]:
    """Return the stems of the expected binaries that have no device code, and of the absent ones.

    Without the setting, only `baseline` shows which binaries had device code.
    """
    expected = Counter(map(_get_stem, budget.binaries))
    if baseline and budget.name and _SETTING not in budget.setting_lines:
        expected = _count_binaries(baseline)
    actual = _count_binaries(snapshot)
    missing = expected - actual
    names = {file.shipped_name for file in snapshot.files}
    names.update(content.name for content in snapshot.contents or () if content.file is None)
    present = Counter(_get_stem(name) for name in names if not _INTERMEDIATE_FILE.search(name))
    emptied = missing & (present - actual)
    absent = missing - emptied
    may_be_renamed = absent.total() <= (actual - expected).total()
    return sorted(emptied), [] if may_be_renamed or not budget.binaries else sorted(absent)


def _evaluate_binaries(inputs: EvaluationInputs) -> Iterator[LimitResult]:
    context, budget = inputs.context, inputs.context.budget
    baseline = inputs.baseline.snapshot if inputs.baseline else None
    emptied, absent = find_missing_binaries(context.snapshot, budget, baseline)
    result = create_setting_result(_SETTING, _SETTING, budget.setting_lines.get(_SETTING))
    arguments = inputs.commands.build("report", by="file")
    for name in emptied:
        result.add_subject(
            "violation", "binary", _format_emptied, subject=name, arguments=arguments
        )
    for name in absent:
        outcome: Outcome = "unchecked" if context.is_subset or context.is_partial else "violation"
        result.add_subject(outcome, "binary", _format_absent, subject=name, is_partly_checked=True)
    if budget.binaries:
        result.add_subject("satisfied", "binary", _format_emptied)
    if result.subjects:
        yield result


def _format_emptied(result: SubjectResult) -> Sentence:
    return Sentence(t"{Name(result.subject or '')} no longer has device code.")


def _format_absent(result: SubjectResult) -> Sentence:
    return Sentence(t"{Name(result.subject or '')} is not among the inputs.")


def _update_setting(
    inputs: UpdateInputs, editor: BudgetEditor, mode: UpdateMode
) -> Iterator[LimitChange]:
    """`--update` accepts a missing binary, and `--tighten` adds new ones to the setting."""
    context, baseline = inputs
    budget, actual = context.budget, _count_binaries(context.snapshot)
    old = Counter(map(_get_stem, budget.binaries))
    emptied, absent = find_missing_binaries(context.snapshot, budget, baseline)
    if context.is_subset or context.is_partial:
        new = old - Counter(emptied) if mode.update else old
    elif emptied or absent:
        new = actual if mode.update else old
    else:
        new = actual if mode.tighten and old else old
    if new != old or (emptied and mode.update and not old):
        names, line = sorted(new.elements()), budget.setting_lines.get(_SETTING)
        editor.set_value((_SETTING,), format_toml(names))
        texts = ", ".join(budget.binaries), ", ".join(names)
        yield LimitChange(
            budget.format_location(_SETTING, line), line, None, _SETTING, *texts, "setting"
        )


def generate_setting(snapshot: Snapshot) -> Iterator[str]:
    """Yield the setting, unless there is only one file: without its code a check fails anyway."""
    names = sorted(_count_binaries(snapshot).elements())
    if 0 < len(names) <= _MAX_GENERATED and len({file.shipped_name for file in snapshot.files}) > 1:
        yield f"{_SETTING} = {format_toml(names)}  # each must keep its device code"


KIND = LimitKind(_evaluate_binaries, update=_update_setting)
