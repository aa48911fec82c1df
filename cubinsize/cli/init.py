"""Write a budget file from today's build."""

import argparse

import cubinsize
from cubinsize.cli.options import (
    add_paths,
    open_measure_options,
    write_stdout,
)
from cubinsize.text import escape_unprintable, format_count
lazy from cubinsize.budget.quantities import format_fraction
lazy from cubinsize.budget.schema import DEFAULT_FILE
lazy from cubinsize.budget.suggestions import format_options, get_budget_option
lazy from cubinsize.names.command_line import format_command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("--budget", metavar="FILE", help="default: cubinsize.toml")
    parser.add_argument(
        "--headroom", metavar="PERCENT", help="the margin above today's values (default: 10%%)"
    )


def run_command(options: argparse.Namespace) -> int:
    file = DEFAULT_FILE if options.budget is None else options.budget
    with open_measure_options(options) as measure_options:
        budget = cubinsize.init_budget(
            options.paths, file, paths=options.paths, headroom=options.headroom, **measure_options
        )
    template_count = len({rule.name for rule in budget.rules if rule.table and not rule.is_default})
    command = format_command(["check", *format_options(budget=get_budget_option(budget))])
    write_stdout(
        f"Wrote {escape_unprintable(file)}: limits on the totals, "
        f"{format_count(sum(len(rule.gpus) for rule in budget.gpus), 'GPU')} and "
        f"{format_count(template_count, 'template')}, with "
        f"{format_fraction(budget.headroom)} headroom.\n"
        f"Commit it, and run this after each build: {escape_unprintable(command)}\n"
    )
    return 0
