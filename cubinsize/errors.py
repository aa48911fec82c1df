"""The errors that a user can cause. Each message is one line that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
lazy from traceback import walk_tb


class CubinsizeError(Exception):
    """The base class of all expected errors."""

    exit_code = 2


class InputError(CubinsizeError):
    """A file is missing, corrupt, of an unknown kind, or exceeds a limit."""


class UsageError(CubinsizeError):
    """The request is invalid, or selects nothing."""


class OutputError(CubinsizeError):
    """A result could not be written."""


class NoDeviceCodeError(CubinsizeError):
    """The inputs are valid, but contain no CUDA device code."""

    exit_code = 3


class FormatError(Exception):
    """A parser error, which names the cause but not the file. See `wrap_input_errors`."""


@contextmanager
def wrap_input_errors(location: str) -> Iterator[None]:
    """Convert read errors into an `InputError` whose message starts with `location`."""
    try:
        yield
    except FormatError as error:
        raise InputError(f"{location}: {error}") from None
    except OSError as error:
        raise InputError(f"{location}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"{location}: not enough memory to read it") from None


@contextmanager
def wrap_parser_errors(format_name: str) -> Iterator[None]:
    """Convert any exception of a library's parser into a `FormatError` that names `format_name`."""
    try:
        yield
    except FormatError, CubinsizeError, MemoryError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise FormatError(f"corrupt or truncated {format_name} ({cause})") from None


def make_internal_error(error: Exception) -> CubinsizeError:
    """Describe the crash `error` in one line, with its innermost location in this package."""
    locations = [
        f" in {module}, line {line}"
        for frame, line in walk_tb(error.__traceback__)
        if (module := frame.f_globals.get("__name__", "")).startswith("cubinsize")
    ]
    cause = str(error).strip().partition("\n")[0][:200]
    return CubinsizeError(
        f"internal error{''.join(locations[-1:])}: {type(error).__name__}: "
        f"{cause}; please report it"
    )
