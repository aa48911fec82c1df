"""The subprocess of demangle.py: read a symbol per line, and write its CPU seconds and name.

It runs as a script, so that it starts in 15 ms. Its arguments are the directory that contains
pycxxfilt, and the length at which to truncate a name.
"""

import faulthandler
import signal
import sys
import time

# The longest accepted name takes a hundredth of this. Memory grows by 1 MB per millisecond.
TIMEOUT_CPU_SECONDS = 0.1


def _set_timeout(seconds: float) -> None:
    """Terminate this process after `seconds`, unless called again. 0 cancels the timeout."""
    if sys.platform != "win32":
        if seconds:  # waiting for the next symbol takes no CPU time
            signal.setitimer(signal.ITIMER_PROF, seconds)
    elif seconds:  # Windows has no timer for CPU time
        faulthandler.dump_traceback_later(10 * seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _serve_requests(package_directory: str, max_length: str) -> None:
    sys.path.append(package_directory)
    from pycxxfilt import itanium_demangle, rust_demangle

    if sys.platform != "win32":
        signal.signal(signal.SIGPROF, signal.SIG_DFL)  # the caller may have ignored it
    print("ready", flush=True)
    for line in sys.stdin:
        demangle = rust_demangle if line.startswith("_R") else itanium_demangle
        _set_timeout(TIMEOUT_CPU_SECONDS)
        start = time.process_time()
        try:
            name = demangle(line[:-1]) or ""
        except ValueError:
            name = ""
        _set_timeout(0)
        print(time.process_time() - start, name[: int(max_length)].replace("\n", " "), flush=True)


if __name__ == "__main__":
    _serve_requests(*sys.argv[1:])
