"""Resolves a budget's `paths` and `source_roots`, which are relative to its file."""

import glob
import os
import re
from pathlib import Path

from cubinsize.budget.schema import Budget
from cubinsize.budget.subjects import BudgetContext
from cubinsize.errors import InputError
from cubinsize.file_names import get_base_name
from cubinsize.inputs.paths import iter_files, match_glob

# NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl
_WHEEL = re.compile(r"([^-/\\]+)-(\d[^-/\\]*(?:-\d[^-/\\]*)?)(?:-[^-/\\]+){3}\.whl$")
_ANY_VERSION = re.compile(r"-\*(?:-[^-/*]+){3}\.whl$")


def resolve_paths(budget: Budget) -> list[str]:
    """Return the inputs for `measure`. Raise `InputError` if an entry matches no file."""
    return [_resolve_path(budget, entry) for entry in budget.paths]


def resolve_source_roots(budget: Budget) -> list[Path]:
    for entry in budget.source_roots:
        if not os.path.isdir(budget.directory / entry):  # noqa: PTH112 - it never raises
            raise InputError(
                f"{budget.name}:{budget.setting_lines['source_roots']}: there is no directory "
                f"{entry!r} in {budget.directory.absolute()}; correct `source_roots`"
            )
    return [budget.directory / entry for entry in budget.source_roots]


def _resolve_path(budget: Budget, entry: str) -> str:
    path, location = _make_glob(budget, entry), f"{budget.name}:{budget.setting_lines['paths']}"
    matching_paths = match_glob(path)
    if not any(next(iter_files(match), None) for match in matching_paths):
        raise InputError(
            f"{location}: no file matches {entry!r} in "
            f"{budget.directory.absolute()}; build it first, or correct `paths`"
        )
    versions = {wheel.groups() for match in matching_paths if (wheel := _WHEEL.search(match))}
    if _ANY_VERSION.search(entry) and len(versions) > len({name for name, _ in versions}):
        raise InputError(
            f"{location}: {entry!r} matches several versions of one wheel; remove the old ones"
        )
    return path


def may_omit_paths(context: BudgetContext) -> bool:
    """Return whether the build has files of the budget's `paths`, and may lack others."""
    snapshot, budget = context.snapshot, context.budget
    contents = snapshot.contents or ()
    names = {get_base_name(file.input_path) for file in snapshot.files}
    names.update(get_base_name(content.package or content.name) for content in contents)
    matches = [bool(context.find_files((entry,))) or entry in names for entry in budget.paths]
    files = (
        file
        for entry in budget.paths
        for match in match_glob(_make_glob(budget, entry))
        for file in iter_files(match)
    )
    return any(matches) and not (all(matches) and names.issuperset(map(get_base_name, files)))


def _make_glob(budget: Budget, entry: str) -> str:
    path = budget.directory / entry
    return str(path if os.path.lexists(path) else Path(glob.escape(str(budget.directory)), entry))


def make_path_pattern(path: str, directory: Path) -> str:
    """Return the entry of `paths` for `path` in a budget in `directory`."""
    relative = Path(os.path.relpath(path, directory))
    if relative.parts[:1] == ("..",):
        # `..` is resolved against the real directory, not against a symbolic link to it.
        relative = Path(os.path.relpath(path, directory.resolve()))
    entry = relative.as_posix()
    if Path(path).is_file() and (wheel := _WHEEL.search(entry)):  # match any version
        return f"{glob.escape(entry[: wheel.start(2)])}*{glob.escape(entry[wheel.end(2) :])}"
    return entry
