"""Show which GPUs run a build, with which driver, and which kernels they lack."""

import argparse

import cubinsize
from cubinsize.cli.options import (
    add_match,
    add_output,
    add_paths,
    open_measure_options,
    write_result,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add_match(parser)
    parser.add_argument(
        "--top", type=int, metavar="N", help="show N rows of missing kernels and stubs; 0 shows all"
    )
    add_output(parser, ("table", "markdown", "json", "csv"))


def run_command(options: argparse.Namespace) -> int:
    with open_measure_options(options) as measure_options:
        result = cubinsize.gpus(
            options.paths, match=options.match, top=options.top, **measure_options
        )
    write_result(result, options)
    return 0
