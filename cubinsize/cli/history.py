"""Show how a series of builds grew, why, and when it will reach its size limit."""

import argparse

import cubinsize
from cubinsize.atomic import require_not_output
from cubinsize.cli.options import (
    add_filters,
    add_jobs,
    add_output,
    open_measure_options,
    write_result,
)
from cubinsize.constants import FORMATS
lazy from cubinsize.budget.parser import find_budget_path
lazy from cubinsize.budget.schema import DEFAULT_FILE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a build (package, binary, directory or snapshot), or a glob or directory of builds",
    )
    add_jobs(parser)
    parser.add_argument(
        "--cap", metavar="SIZE", help='forecast when it reaches SIZE, such as "100 MiB"'
    )
    parser.add_argument(
        "--budget",
        metavar="FILE",
        help="forecast when it reaches FILE's hard limits (default without --cap or a filter: "
        "cubinsize.toml, if there is one)",
    )
    add_filters(parser)
    parser.add_argument("--top", type=int, metavar="N", help="show N builds; 0 shows all")
    add_output(parser, FORMATS)


def run_command(options: argparse.Namespace) -> int:
    ignores_default = options.cap or options.match or options.arch
    budget = options.budget if ignores_default else find_budget_path(options.budget)
    require_not_output(budget or DEFAULT_FILE)  # also if --cap or a filter leaves it unread
    with open_measure_options(options) as measure_options:
        result = cubinsize.history(
            options.paths,
            cap=options.cap,
            budget=budget,
            match=options.match,
            arch=options.arch,
            top=options.top,
            **measure_options,
        )
    write_result(result, options)
    return 0
