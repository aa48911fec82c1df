"""Fail if a build exceeds its budget, or a kernel the instruction ceiling."""

import argparse
from copy import replace

import cubinsize
from cubinsize.atomic import protect_inputs
from cubinsize.cli.options import (
    add_output,
    add_paths,
    add_source_roots,
    open_measure_options,
    write_result,
)
from cubinsize.errors import UsageError
lazy from cubinsize.budget.parser import find_budget_path, resolve_budget
lazy from cubinsize.budget.paths import resolve_paths, resolve_source_roots
lazy from cubinsize.budget.schema import DEFAULT_FILE
lazy from cubinsize.budget.storage import require_rewritable
lazy from cubinsize.inputs.paths import match_glob
lazy from cubinsize.model.metrics import ALL_PASSES
lazy from cubinsize.review.comparison import BaselineSource, ChangeReview
lazy from cubinsize.snapshot.store import is_snapshot_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser, required=False)
    add_source_roots(parser)
    parser.add_argument("--budget", metavar="FILE", help="default: cubinsize.toml, if there is one")
    parser.add_argument(
        "--baseline",
        action="append",
        metavar="OLD",
        help="the earlier build or its snapshot, to check growth and say why; may be repeated",
    )
    without_baseline = parser.add_mutually_exclusive_group()
    without_baseline.add_argument(
        "--require-baseline", action="store_true", help="fail if growth cannot be checked"
    )
    without_baseline.add_argument(
        "--allow-missing-baseline",
        action="store_true",
        help="for a first run: if OLD does not exist, say so and check the rest",
    )
    parser.add_argument(
        "--partial",
        action="store_true",
        help="for a build of fewer architectures: apply only the limits that it can evaluate",
    )
    parser.add_argument("--update", action="store_true", help="raise the exceeded limits")
    parser.add_argument(
        "--tighten", action="store_true", help="lower the limits that have excess headroom"
    )
    parser.add_argument(
        "--headroom", metavar="PERCENT", help="for --update and --tighten (default: the file's)"
    )
    add_output(parser, ("table", "markdown", "json", "junit"))


def run_command(options: argparse.Namespace) -> int:
    rewrites_budget = options.update or options.tighten
    if options.headroom is not None and not rewrites_budget:
        raise UsageError("--headroom goes with --update or --tighten")
    missing_paths = _find_missing_baseline(options)
    file = find_budget_path(options.budget)
    if file is None and (rewrites_budget or not options.paths):
        raise UsageError(f"there is no {DEFAULT_FILE} here; write one with `cubinsize init PATH`")
    if file and rewrites_budget:
        require_rewritable(file)  # before reading it, since a pipe can be read only once
    budget = resolve_budget(file)
    paths = options.paths or resolve_paths(budget)
    if not paths:
        raise UsageError(f"nothing to check: give a path, or set `paths` in {file or DEFAULT_FILE}")

    old_paths = () if missing_paths else options.baseline or ()
    extras = ALL_PASSES if old_paths else budget.extras
    with (
        protect_inputs(*([file] if file and rewrites_budget else [])),
        open_measure_options(options) as measure_options,
    ):
        measure_options["source_roots"] = options.source_root or resolve_source_roots(budget)
        snapshot = cubinsize.measure(paths, passes=extras, **measure_options)
        measure_options["source_roots"] = ()  # the baseline was built from different source files
        baseline = (
            cubinsize.measure(old_paths, passes=extras, **measure_options) if old_paths else None
        )
    changes = None
    if file and rewrites_budget:
        changes = cubinsize.update_budget(
            snapshot,
            file,
            update=options.update,
            tighten=options.tighten,
            headroom=options.headroom,
            partial=options.partial,
            baseline=baseline,
        )
        budget = cubinsize.load_budget(file)
    result = cubinsize.check(
        snapshot,
        budget,
        baseline=baseline,
        require_baseline=options.require_baseline,
        partial=options.partial,
        paths=options.paths,
    )
    result = replace(result, changes=changes)
    if result.fit_arguments and any(map(is_snapshot_file, options.paths)):
        result = replace(result, fit_arguments=())  # `whatif` needs the binary
    source = BaselineSource(missing_paths=missing_paths)
    write_result(ChangeReview(result, source) if missing_paths else result, options)
    return result.exit_code


def _find_missing_baseline(options: argparse.Namespace) -> tuple[str, ...]:
    """Return the baseline paths if none exists. Part of a baseline would make the rest look new."""
    if not options.allow_missing_baseline:
        return ()
    if not options.baseline:
        raise UsageError("--allow-missing-baseline goes with --baseline")
    return () if any(map(match_glob, options.baseline)) else tuple(options.baseline)
