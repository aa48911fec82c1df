"""Atomic file writes that never overwrite an input."""

import errno
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from cubinsize.errors import OutputError, UsageError
from cubinsize.temporary import allocate_temp_path

_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(\d+)(?:/task/\d+)?)/fd/(\d{1,9})")
_MAX_SYMLINK_DEPTH = 40  # as in Linux

# The name and status of each regular file that an enclosing `protect_inputs` is going to write.
_OUTPUTS: ContextVar[tuple[tuple[str, os.stat_result], ...]] = ContextVar("outputs", default=())


@contextmanager
def protect_inputs(*outputs: str | os.PathLike[str]) -> Iterator[None]:
    """Make `require_not_output` refuse the files that `outputs` resolve to, within the context."""
    existing = []
    for output in outputs:
        name = os.fspath(output)
        with suppress(OSError):  # it does not exist yet, or the write will report the error
            if stat.S_ISREG((status := _resolve_symlinks(name).stat()).st_mode):
                existing.append((name, status))
    with _OUTPUTS.set((*_OUTPUTS.get(), *existing)):
        yield


def find_output(status: os.stat_result) -> str | None:
    """Return the name of the pending output with the device and inode of `status`, if any."""
    return next(
        (name for name, output_status in _OUTPUTS.get() if os.path.samestat(output_status, status)),
        None,
    )


def require_not_output(path: str | os.PathLike[str]) -> None:
    """Raise UsageError if the input `path` is a pending output. Every reader calls this."""
    with suppress(OSError):  # the reader reports it
        if _OUTPUTS.get() and (output := find_output(Path(path).stat())):
            raise UsageError(
                f"the output {output} would overwrite the input {os.fspath(path)}; "
                "choose another output file"
            )


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Write `data` to `path`, preserving an existing file's owner, group and mode, and symlinks."""
    try:
        target = _resolve_symlinks(os.fspath(path))
        descriptor = _DESCRIPTOR.fullmatch(str(target))
        if descriptor and descriptor[1] in (None, str(os.getpid())):
            # Reopening /dev/stdout would lose the offset of the shell's redirection.
            with open(int(descriptor[2]), "wb", closefd=False) as stream:
                stream.write(data)
        elif descriptor or (target.exists() and not target.is_file()):
            with target.open("ab") as stream:
                stream.write(data)
        else:
            _replace_file(target, data)
    except OSError as error:
        raise OutputError(f"cannot write {os.fspath(path)}: {error.strerror}") from None


def is_descriptor(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` resolves to a file descriptor, such as /dev/stdin or /dev/fd/3."""
    with suppress(OSError):
        return bool(_DESCRIPTOR.fullmatch(str(_resolve_symlinks(os.fspath(path)))))
    return False


def _resolve_symlinks(path: str) -> Path:
    """Resolve the symlinks in `path`, stopping at one that denotes a file descriptor."""
    target = Path(path)
    for _ in range(_MAX_SYMLINK_DEPTH):
        target = Path(os.path.realpath(target.parent), target.name)
        if _DESCRIPTOR.fullmatch(str(target)) or not target.is_symlink():
            return target
        target = target.parent / target.readlink()
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))


def _replace_file(target: Path, data: bytes) -> None:
    old_status = target.stat() if target.exists() else None
    # Renaming ignores the file's own permissions, and root passes every access check.
    if old_status and not (old_status.st_mode & 0o222 and os.access(target, os.W_OK)):
        raise OSError(errno.EACCES, "it is read-only")
    with allocate_temp_path(target.parent, ".cubinsize-") as temp_path:
        with temp_path.open("xb") as file:
            if old_status:
                shutil.copystat(target, temp_path)  # with its access control list
            file.write(data)
            file.flush()
            if old_status:  # a crash must not lose the old content
                os.utime(temp_path)
                os.fsync(file.fileno())
        if old_status is None or _try_chown(temp_path, old_status):
            temp_path.replace(target)
            return
    # Only root can change a file's owner. The temporary file has shown that the disk has space.
    with target.open("r+b") as file:
        file.write(data)
        file.truncate()


def _try_chown(path: Path, old_status: os.stat_result) -> bool:
    new_status = path.stat()
    if (new_status.st_uid, new_status.st_gid) != (old_status.st_uid, old_status.st_gid):
        try:
            os.chown(path, old_status.st_uid, old_status.st_gid)
        except OSError:
            return False
    return True
