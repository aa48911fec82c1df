"""Show why a template, or one kernel, is large."""

import argparse

import cubinsize
from cubinsize.cli.options import (
    add_filters,
    add_output,
    add_paths,
    add_source_roots,
    open_measure_options,
    write_result,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add_source_roots(parser)
    add_filters(parser, match_required=True)
    add_output(parser, ("table", "markdown", "json"))


def run_command(options: argparse.Namespace) -> int:
    with open_measure_options(options) as measure_options:
        result = cubinsize.explain(
            options.paths, match=options.match, arch=options.arch, **measure_options
        )
    write_result(result, options)
    return 0
