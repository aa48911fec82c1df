"""Show a binary's size by component and template, and its findings."""

import argparse

import cubinsize
from cubinsize.cli.options import (
    add_filters,
    add_grouping,
    add_output,
    add_paths,
    add_source_roots,
    open_measure_options,
    write_result,
)
from cubinsize.constants import FORMATS
from cubinsize.model.metrics import ROW_METRICS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add_source_roots(parser)
    add_grouping(parser)
    add_filters(parser)
    parser.add_argument(
        "--sort",
        choices=ROW_METRICS,
        metavar="METRIC",
        help=", ".join(ROW_METRICS),
    )
    parser.add_argument(
        "--findings",
        action="store_true",
        help="show each finding's evidence, fix and trade-off",
    )
    add_output(parser, FORMATS)


def run_command(options: argparse.Namespace) -> int:
    has_kernel_rows = any("kernel" in keys or "symbol" in keys for keys in options.by)
    with open_measure_options(options) as measure_options:
        result = cubinsize.report(
            options.paths,
            by=options.by,
            match=options.match,
            arch=options.arch,
            sort=options.sort,
            top=options.top,
            findings_in_full=options.findings,
            with_stack=has_kernel_rows or options.format not in ("table", "markdown"),
            **measure_options,
        )
    write_result(result, options)
    return 0
