"""Demangle any symbol in bounded time and memory.

A symbol can refer back to its own earlier parts, so that 300 characters demangle to gigabytes, and
LLVM's demangler cannot be interrupted. A symbol with a small worst case is demangled in process.
The others, a tenth of PyTorch's, go to a subprocess that exits on a timeout.
"""

import atexit
import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
lazy from subprocess import DEVNULL, PIPE, Popen

import pycxxfilt

from cubinsize import limits
from cubinsize.errors import CubinsizeError
from cubinsize.names.demangler_process import TIMEOUT_CPU_SECONDS

_MAX_IN_PROCESS_OUTPUT = 1 << 26  # about what the subprocess can write before its timeout
_MAX_IN_PROCESS_SYMBOL = 2048  # the demangler recurses, and a thread's stack may be small
# Both also match inside identifiers, which only overestimates the worst case.
_REFERENCE = re.compile(r"[ST][0-9A-Z]*_")  # to a substitution, or to a template parameter
_PACK_EXPANSION = re.compile(r"Dp|s[pZ]|f[lrLR](?!oa|as)")  # no fold's operator is `oa` or `as`

SECONDS_PER_SYMBOL = 0.005
_INITIAL_SECONDS = 2.0


class TimeLimit:
    """A limit on the total CPU time of demangling, after which symbols stay mangled."""

    def __init__(self, seconds_per_symbol: float = SECONDS_PER_SYMBOL) -> None:
        self.seconds_per_symbol = seconds_per_symbol
        self.remaining_seconds = _INITIAL_SECONDS

    @property
    def is_exceeded(self) -> bool:
        return self.remaining_seconds < 0

    def activate(self) -> AbstractContextManager[object]:
        """Apply this limit to the current thread, for the duration of a `with` block."""
        return _active_limit.set(self)


_active_limit: ContextVar[TimeLimit | None] = ContextVar("time_limit", default=None)


@contextmanager
def charge_symbol() -> Iterator[None]:
    """Charge the block, which names one symbol, to the active `TimeLimit`."""
    start = time.thread_time()
    yield
    if (limit := _active_limit.get()) and not limit.is_exceeded:
        _charge_seconds(time.thread_time() - start - limit.seconds_per_symbol)


def _charge_seconds(seconds: float) -> None:
    if limit := _active_limit.get():
        limit.remaining_seconds -= seconds


def demangle_symbol(symbol: str) -> str | None:
    """Return the demangled `symbol`, or None if it is not C++ or Rust, or exceeds a limit."""
    if (limit := _active_limit.get()) and limit.is_exceeded:
        return None
    is_mangled = symbol.startswith(("_Z", "_R")) and symbol.isprintable()
    if not is_mangled or len(symbol) > limits.MAX_SYMBOL_LENGTH:
        return None
    if symbol.startswith("_Z") and _has_small_worst_case(symbol):
        try:
            name = pycxxfilt.itanium_demangle(symbol)
        except ValueError:
            return None
    else:
        name = _demangle_in_subprocess(symbol)
    return name if name and len(name) <= limits.MAX_NAME_LENGTH else None


def _has_small_worst_case(symbol: str) -> bool:
    """Bound the output's length: a part is printed once per chain of references to it."""
    if len(symbol) > _MAX_IN_PROCESS_SYMBOL:
        return False
    worst_case = len(symbol)
    if "J" in symbol:  # an expansion repeats for each member of a pack, which starts with J
        worst_case *= (len(symbol) - symbol.index("J")) ** len(_PACK_EXPANSION.findall(symbol))
    # else the bound below cannot be exceeded
    if worst_case << symbol.count("_") > _MAX_IN_PROCESS_OUTPUT:
        references = _REFERENCE.findall(symbol)
        for reference in set(references):
            uses = references.count(reference)
            # T_ means something else in each nested function, and SS_ may be a letter and then S_.
            is_ambiguous = "T" in reference or reference.rfind("S")
            worst_case *= 1 << uses if is_ambiguous else 1 + uses
    return worst_case <= _MAX_IN_PROCESS_OUTPUT


class _DemanglerProcess:
    def __init__(self) -> None:
        script = Path(__file__).with_name("demangler_process.py")
        arguments = Path(pycxxfilt.__file__).parent.parent, str(limits.MAX_NAME_LENGTH + 1)
        try:
            process = self._process = Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", script, *arguments],
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,
                encoding="utf-8",
                start_new_session=True,  # not signaled by Ctrl-C; exits at the end of its input
            )
        except OSError as error:
            raise CubinsizeError(f"cannot run {sys.executable}: {error.strerror}") from None
        assert process.stdin
        assert process.stdout
        self._symbols, self._names = process.stdin, process.stdout
        if self._names.readline() != "ready\n":
            self.close()
            raise CubinsizeError(f"cannot run the demangler with {sys.executable}")

    def demangle(self, symbol: str) -> str | None:
        """Return the demangled `symbol`, or None if the process has exited."""
        with suppress(BrokenPipeError):
            print(symbol, file=self._symbols, flush=True)
        line = self._names.readline()
        if not line.endswith("\n"):
            _charge_seconds(TIMEOUT_CPU_SECONDS)
            return None
        seconds, _, name = line[:-1].partition(" ")
        _charge_seconds(float(seconds))
        return name

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


# By process ID, as a forked worker must not use its parent's. A process is removed while in use, so
# that neither another thread nor an interrupt can leave a response unread.
_idle_processes: defaultdict[int, list[_DemanglerProcess]] = defaultdict(list)


def _demangle_in_subprocess(symbol: str) -> str | None:
    idle = _idle_processes[os.getpid()]
    try:
        process = idle.pop()
    except IndexError:
        process = _DemanglerProcess()
    name = process.demangle(symbol)
    if name is None:
        process.close()
    else:
        idle.append(process)
    return name


@atexit.register
def _close_processes() -> None:
    for process in _idle_processes.pop(os.getpid(), []):
        process.close()
