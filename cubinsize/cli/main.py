"""The command line's entry point. Each command is a module that calls the public API."""

import argparse
import gc
import io
import os
import re
import signal
import sys
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, Protocol
lazy from difflib import get_close_matches

from cubinsize import temporary
from cubinsize.atomic import protect_inputs
from cubinsize.cli import (
    check,
    diff,
    explain,
    extract,
    gpus,
    history,
    init,
    report,
    snapshot,
    whatif,
)
from cubinsize.errors import CubinsizeError, UsageError, make_internal_error
from cubinsize.text import escape_log_commands, escape_unprintable
from cubinsize.version import __version__
from cubinsize.workers import STOP_SIGNALS

_SUGGESTION = re.compile(r", maybe you meant (\S+)\? \(choose from .*")


class _CommandModule(Protocol):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...
    def run_command(self, options: argparse.Namespace) -> int: ...


_COMMANDS: dict[str, _CommandModule] = {
    "report": report,
    "explain": explain,
    "gpus": gpus,
    "diff": diff,
    "history": history,
    "init": init,
    "check": check,
    "whatif": whatif,
    "extract": extract,
    "snapshot": snapshot,
}


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # `suggest_on_error`, which is on by default, makes the list of choices redundant.
        message = _SUGGESTION.sub(r" (did you mean \1?)", message)
        raise UsageError(f"{message}; see `{self.prog} --help`")


def build_parser(selected: Container[str] = _COMMANDS) -> argparse.ArgumentParser:
    """Only the `selected` commands get their options, since some import modules to define them."""
    parser = _ArgumentParser(
        prog="cubinsize",
        description="Binary size and instruction budget monitor for CUDA.",
        epilog="Exit codes: 0 success, 1 over budget, 2 bad usage or input, 3 no device code.",
    )
    parser.add_argument("--version", action="version", version=f"cubinsize {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run_command, parser=command)
        if name in selected:
            module.add_arguments(command)
    return parser


def _parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    options, unknown = build_parser(arguments or sys.argv).parse_known_args(arguments)
    if unknown:
        known = re.findall(r"--[\w-]+", options.parser.format_help())
        nearest = get_close_matches(unknown[0].partition("=")[0], known, n=1, cutoff=0.7)
        hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
        options.parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    try:
        options = _parse_arguments(arguments)
        with protect_inputs(getattr(options, "output", None) or "/dev/stdout"):
            return int(options.run(options))
    except CubinsizeError as error:
        return _report_error(error)
    except MemoryError:
        return _report_error(CubinsizeError("out of memory; try again with --jobs 1"))


def run_process() -> NoReturn:
    """Run the command line and exit. Unlike a library call, this may change process-wide state."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # numpy would start a busy thread per CPU
    os.environ["NUMPY_MADVISE_HUGEPAGE"] = "0"  # clearing huge pages costs more than they save
    gc.disable()  # a run is short, and creates many objects but few cycles
    for signal_number in STOP_SIGNALS:
        if signal.getsignal(signal_number) is not signal.SIG_IGN:  # as SIGHUP is under nohup
            signal.signal(signal_number, _handle_stop_signal)
    # A stream that the shell has closed is None.
    sys.stdout, sys.stderr = (
        stream or Path(os.devnull).open("w")  # noqa: SIM115
        for stream in (sys.stdout, sys.stderr)
    )
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        code = main()
    except Exception as error:  # Python would exit with 1, which means "over budget"
        code = _report_error(make_internal_error(error))
    os._exit(code)  # all output is flushed, and freeing the objects one by one takes 50 ms


def _report_error(error: CubinsizeError) -> int:
    with suppress(OSError):
        print(
            escape_log_commands(f"cubinsize: {escape_unprintable(str(error))}"),
            file=sys.stderr,
            flush=True,
        )
    return error.exit_code


def _handle_stop_signal(signal_number: int, _: object) -> NoReturn:
    """Exit without unwinding, which would wait for the workers and could be interrupted."""
    temporary.remove_temp_paths()
    os._exit(128 + signal_number)  # the workers end with this process
