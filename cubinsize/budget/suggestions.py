"""The arguments of the commands that a check suggests."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from cubinsize.budget.schema import DEFAULT_FILE, Budget, Rule
from cubinsize.model.snapshot import Snapshot


class CommandBuilder:
    def __init__(self, snapshot: Snapshot, paths: Sequence[str]) -> None:
        """Name the build by `paths` or, if they are empty, by the files of `snapshot`."""
        self.input_paths = [*map(_escape_path, paths)]
        self._container_paths = [
            _escape_path(file.directory + (file.package or file.archive or file.name))
            for file in snapshot.files
        ]
        self.all_paths = self.input_paths or [*dict.fromkeys(self._container_paths)]
        self.build = cache(self._build_arguments)

    def _build_arguments(
        self, command: str, file_index: int | None = None, **options: str | bool | None
    ) -> tuple[str, ...]:
        """Return the arguments that run `command` on the build, or on one of its files."""
        is_single = file_index is not None and not self.input_paths
        paths = [self._container_paths[file_index or 0]] if is_single else self.all_paths
        return (command, *paths, *format_options(**options))

    def build_listing(self, rule: Rule) -> tuple[str, ...]:
        """Return the arguments of a report that lists what the selectors of `rule` can match."""
        selectors = {"template": rule.name or rule.match, "arch": rule.arch, "file": rule.file}
        return self.build("report", by=",".join(filter(selectors.get, selectors)) or None)


def format_options(**options: str | bool | None) -> list[str]:
    """Return `options` as command-line arguments. True is a flag; False and None are omitted."""
    arguments = []
    for name, value in options.items():
        if isinstance(value, str):
            arguments += [f"--{name}={value}"] if value.startswith("-") else [f"--{name}", value]
        elif value:
            arguments.append(f"--{name}")
    return arguments


def get_budget_option(budget: Budget) -> str | None:
    """Return the value for `--budget`, or None for the default file."""
    return None if Path(budget.name or DEFAULT_FILE) == Path(DEFAULT_FILE) else budget.name


def _escape_path(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path
