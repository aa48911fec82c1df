"""The runner's interface: variables, the log, annotations, outputs and the job summary."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from cubinsize.errors import OutputError, UsageError
from cubinsize.text import escape_log_commands, escape_unprintable

Level = Literal["error", "warning", "notice"]

_MAX_MESSAGE_LENGTH = 2000  # the runner truncates at 4,096


def get_variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise UsageError(f"{name} is not set; this runs only as a step of the GitHub Action")
    return value


def log(text: str) -> None:
    """Print `text` with workflow commands disabled."""
    token = secrets.token_hex(16)
    lines = map(escape_unprintable, text.rstrip().split("\n"))
    print(f"::stop-commands::{token}", *lines, f"::{token}::", sep="\n", flush=True)


def annotate(level: Level, message: str, file: str | None = None, line: int | None = None) -> None:
    properties = "title=cubinsize"
    if file and line:
        properties += (
            f",file={_escape_command_data(file).replace(':', '%3A').replace(',', '%2C')},line="
            f"{line}"
        )
    print(
        f"::{level} {properties}::{_escape_command_data(message[:_MAX_MESSAGE_LENGTH])}", flush=True
    )


def set_outputs(outputs: Mapping[str, object]) -> None:
    """Write step outputs. None (unknown) becomes the empty string."""
    delimiter = secrets.token_hex(16)
    for name, value in outputs.items():
        text = "" if value is None else str(value).lower() if isinstance(value, bool) else value
        _append_to_runner_file("GITHUB_OUTPUT", f"{name}<<{delimiter}\n{text}\n{delimiter}\n")


def add_to_summary(markdown: str) -> None:
    _append_to_runner_file("GITHUB_STEP_SUMMARY", f"{markdown}\n")


def _escape_command_data(text: str) -> str:
    return escape_log_commands(escape_unprintable(text)).replace("%", "%25")


def _append_to_runner_file(name: str, text: str) -> None:
    try:
        with Path(get_variable(name)).open("a", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise OutputError(f"cannot write to {name}: {error.strerror}") from None
