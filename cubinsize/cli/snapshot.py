"""Save a measurement, to use later instead of the binary."""

import argparse

import cubinsize
from cubinsize.cli.options import (
    add_paths,
    add_source_roots,
    open_measure_options,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add_source_roots(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the file to write")
    parser.add_argument("--label", metavar="TEXT", help="a name for this build, such as v2.1")
    parser.add_argument("--date", metavar="DATE", help="the build's ISO 8601 date or timestamp")
    parser.add_argument("--commit", metavar="SHA", help="the commit that was built")


def run_command(options: argparse.Namespace) -> int:
    with open_measure_options(options) as measure_options:
        cubinsize.save_snapshot(
            options.paths,
            options.output,
            label=options.label,
            date=options.date,
            commit=options.commit,
            **measure_options,
        )
    return 0
