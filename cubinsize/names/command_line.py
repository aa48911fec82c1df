"""Formats the command lines that results suggest."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from cubinsize.names.paths import find_root, is_external, is_project_directory, shorten_paths

_ARGUMENT = re.compile(r"(--[a-z-]+=)?(.*)", re.DOTALL)


def format_command(arguments: Iterable[str]) -> str:
    return shlex.join(["cubinsize", *arguments])


def map_short_arguments(arguments: Iterable[str]) -> dict[str, str]:
    """Map each of `arguments` to a form that does not reveal the directories of this machine."""
    parts = {argument: _ARGUMENT.findall(argument)[0] for argument in arguments}
    short_paths = shorten_paths(
        (value for _, value in parts.values() if is_external(value)),
        lambda path: find_root(path, [Path()]) if is_project_directory(Path()) else None,
    )
    if short_paths:
        short_paths[str(Path.cwd())] = "."
    return {
        # `/` and `../` name no directory.
        argument: prefix + short_paths.get(value, value) if value.strip("./") else argument
        for argument, (prefix, value) in parts.items()
    }
