"""The `init` command: writes a first budget from a build."""

import os
from pathlib import Path
from typing import Unpack

from cubinsize.atomic import write_atomically
from cubinsize.budget.generator import REQUIRED_EXTRAS, generate_budget
from cubinsize.budget.parser import parse_budget
from cubinsize.budget.paths import make_path_pattern
from cubinsize.budget.quantities import parse_headroom
from cubinsize.budget.schema import DEFAULT_FILE, DEFAULT_HEADROOM, Budget
from cubinsize.errors import OutputError, UsageError
from cubinsize.inputs.paths import Paths, to_path_list
from cubinsize.measuring.measure import Inputs, MeasureOptions, measure


def init_budget(
    snapshot: Inputs,
    path: str | os.PathLike[str] = DEFAULT_FILE,
    *,
    paths: Paths = (),
    headroom: str | None = None,
    **measuring: Unpack[MeasureOptions],
) -> Budget:
    """Write a budget that `snapshot` passes. `paths` are the inputs for a later `check`."""
    _require_absent(path)  # before measuring, which may be slow
    fraction, directory = parse_headroom(headroom, DEFAULT_HEADROOM), Path(path).parent
    patterns = [make_path_pattern(input_path, directory) for input_path in to_path_list(paths)]
    text = generate_budget(
        measure(snapshot, passes=REQUIRED_EXTRAS, **measuring), patterns, fraction
    )
    try:
        content = text.encode()
    except UnicodeEncodeError:
        raise UsageError("a budget file cannot contain a path that is not UTF-8") from None
    budget = parse_budget(content, os.fspath(path), directory=directory)
    _require_absent(path)
    write_atomically(path, content)
    return budget


def _require_absent(path: str | os.PathLike[str]) -> None:
    if os.path.lexists(path):
        raise OutputError(
            f"{os.fspath(path)} exists already; adjust it with `cubinsize check --update`, "
            "or remove it to start again"
        )
