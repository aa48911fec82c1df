"""Show what changed between two builds, and why."""

import argparse
import sys

import cubinsize
from cubinsize.cli.options import (
    add_filters,
    add_grouping,
    add_jobs,
    add_output,
    add_source_roots,
    open_measure_options,
    write_result,
)
from cubinsize.constants import FORMATS
from cubinsize.text import format_count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for side in ("old", "new"):
        parser.add_argument(
            side, metavar=side.upper(), help="a binary, package, directory or snapshot"
        )
    add_jobs(parser)
    add_source_roots(parser)
    add_grouping(parser)
    add_filters(parser)
    parser.add_argument(
        "--exit-code",
        action="store_true",
        help="exit with 1 unless every kernel has the same code; renames do not count",
    )
    add_output(parser, FORMATS)


def run_command(options: argparse.Namespace) -> int:
    old, new = options.old, options.new
    with open_measure_options(options) as measure_options:
        result = cubinsize.diff(
            old,
            new,
            by=options.by,
            match=options.match,
            arch=options.arch,
            top=options.top,
            **measure_options,
        )
    write_result(result, options)
    if options.exit_code and (differences := result.code_differences):
        count = format_count(len({difference.function for difference in differences}), "function")
        is_unknown = all(difference.status == "unknown" for difference in differences)
        cause = (
            "cannot be compared: that takes SASS, measured by one release"
            if is_unknown
            else "differs"
        )
        print(f"cubinsize: the code of {count} {cause}", file=sys.stderr)
        return 1
    return 0
