"""The options that commands share, and their handling."""

import argparse
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

lazy from tqdm import tqdm

import cubinsize
from cubinsize.atomic import write_atomically
from cubinsize.constants import GROUP_KEYS
from cubinsize.errors import OutputError
from cubinsize.text import escape_log_commands
lazy from cubinsize.measuring.measure import MeasureOptions, Progress

_WIDTH_WITHOUT_TERMINAL = 120


def add_paths(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "paths",
        nargs="+" if required else "*",
        metavar="PATH",
        help="a library, executable, object, fatbin, cubin, PTX, archive, package, directory "
        "or glob",
    )
    add_jobs(parser)


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-j", "--jobs", type=int, metavar="N", help="workers (default: one per usable CPU)"
    )


def add_source_roots(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--source-root",
        action="append",
        default=[],
        metavar="DIR",
        help="take parameter names and lines from the source in DIR; may be repeated",
    )


def add_grouping(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="KEY,...",
        help=f"group by {', '.join(GROUP_KEYS)}",
    )
    parser.add_argument("--top", type=int, metavar="N", help="show N rows; 0 shows all")


def add_match(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument(
        "--match",
        action="append",
        default=[],
        required=required,
        metavar="PATTERN",
        help="only kernels whose name contains this; * is a wildcard; may be repeated",
    )


def add_filters(parser: argparse.ArgumentParser, *, match_required: bool = False) -> None:
    add_match(parser, required=match_required)
    parser.add_argument(
        "--arch", action="append", default=[], help="only this architecture, such as sm_90"
    )


def add_output(parser: argparse.ArgumentParser, formats: Sequence[str]) -> None:
    parser.add_argument("--format", choices=formats, default="table", help="default: table")
    parser.add_argument(
        "--color",
        choices=("auto", "always", "never"),
        default="auto",
        help="color the table format (default: auto, which is on a terminal)",
    )
    parser.add_argument("--full-names", action="store_true", help="do not shorten names")
    parser.add_argument("-o", "--output", metavar="FILE", help="write to FILE")


@contextmanager
def open_measure_options(options: argparse.Namespace) -> Iterator[MeasureOptions]:
    """Yield the keyword arguments for a function that measures, with a progress bar."""
    roots = getattr(options, "source_root", ())
    with _open_progress_bar("images") as progress:
        yield {"workers": options.jobs, "progress": progress, "source_roots": roots}


@contextmanager
def _open_progress_bar(unit: str) -> Iterator[Progress | None]:
    """Yield a progress callback. The bar appears on a terminal, after one second."""
    if not sys.stderr.isatty():
        yield None
        return
    tqdm.monitor_interval = 0  # its thread would keep the workers from being forked
    with tqdm(unit=f" {unit}", delay=1, leave=False, miniters=1) as bar:

        def update_progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield update_progress


def write_result(result: object, options: argparse.Namespace) -> None:
    width = shutil.get_terminal_size((_WIDTH_WITHOUT_TERMINAL, 0)).columns
    if options.format != "table":
        width = _WIDTH_WITHOUT_TERMINAL
    text = cubinsize.render(
        result,
        options.format,
        width=None if options.full_names else width,
        color=_should_use_color(options),
    )
    if options.output:
        write_atomically(options.output, text.encode())
    else:
        write_stdout(text)


def _should_use_color(options: argparse.Namespace) -> bool:
    """`--color` overrides `NO_COLOR`, which overrides `FORCE_COLOR`. Neither applies to `-o`."""
    if options.color != "auto":
        return bool(options.color == "always")
    if options.output or os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR"):
        return True
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def write_stdout(text: str) -> None:
    """Write `text` to standard output. A closed pipe, as after `head`, is not an error."""
    try:
        sys.stdout.write(escape_log_commands(text))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        raise OutputError(f"cannot write the output: {error.strerror}") from None
