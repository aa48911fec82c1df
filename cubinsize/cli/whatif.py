"""Predict the size after a change to the build, list the changes that help, or plan for a limit."""

import argparse
import re
from functools import partial
from pathlib import Path

import cubinsize
from cubinsize.cli.options import (
    add_output,
    add_paths,
    open_measure_options,
    write_result,
)
lazy from cubinsize.commands.whatif.changes.registry import CHANGES, BuildChange, format_option

_SIZE = re.compile(r"\d[\d.,_]* ?[a-zA-Z%]*")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser, required=False)  # --fit may consume the only one
    for name, change in sorted(CHANGES.items(), key=lambda item: item[1].stage):
        add_option = partial(parser.add_argument, format_option(name), help=change.option_help)
        if change.metavar is None:
            add_option(action="store_true")
        elif isinstance(getattr(BuildChange, name), tuple):
            add_option(action="append", default=[], metavar=change.metavar)
        else:
            add_option(metavar=change.metavar)
    parser.add_argument(
        "--fit",
        nargs="?",
        const=True,
        metavar="SIZE",
        help="plan the lowest-impact changes that meet SIZE, or else the budget's size limits",
    )
    parser.add_argument(
        "--keep-gpus",
        action="append",
        default=[],
        metavar="GPUS",
        help="for --fit: no kernel may break on these, such as H100,sm_80,future",
    )
    parser.add_argument(
        "--budget", metavar="FILE", help="for --fit: the size limits and [[gpu]] rules to meet"
    )
    parser.add_argument(
        "--exact", action="store_true", help="never sample, however long recompressing takes"
    )
    add_output(parser, ("table", "markdown", "json", "csv"))


def run_command(options: argparse.Namespace) -> int:
    paths, fit = options.paths, options.fit
    # argparse takes the path in `--fit PATH` for the optional SIZE.
    if isinstance(fit, str) and not _SIZE.fullmatch(fit) and (not paths or Path(fit).exists()):
        paths = [fit, *paths]
        fit = True
    with open_measure_options(options) as measure_options:
        result = cubinsize.whatif(
            paths,
            **{name: getattr(options, name) for name in CHANGES},
            fit=fit,
            keep_gpus=options.keep_gpus,
            budget=options.budget,
            exact=options.exact,
            **measure_options,
        )
    write_result(result, options)
    return 1 if result.fits is False else 0
