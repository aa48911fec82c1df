"""Write the uncompressed cubins and PTX to a directory."""

import argparse

import cubinsize
from cubinsize.cli.options import (
    add_filters,
    add_paths,
    open_measure_options,
    write_stdout,
)
from cubinsize.text import escape_unprintable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the output directory")
    add_filters(parser)


def run_command(options: argparse.Namespace) -> int:
    with open_measure_options(options) as measure_options:
        written = cubinsize.extract(
            options.paths,
            folder=options.output,
            match=options.match,
            arch=options.arch,
            **measure_options,
        )
    write_stdout("".join(f"{escape_unprintable(str(path))}\n" for path in written))
    return 0
