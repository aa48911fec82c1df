"""Atomic writes preserve existing files and streams."""

import os
import stat
import subprocess
import sys

import pytest

from cubinsize import OutputError
from cubinsize.atomic import write_atomically
from tests.samples import write_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and Unix owners")
requires_root = pytest.mark.skipif(
    sys.platform != "linux" or os.getuid(), reason="gives files away"
)


@pytest.mark.parametrize("mode", ["ab", "wb"], ids=[">>", ">"])
@pytest.mark.parametrize(
    "name", ["/dev/stdout", "/dev/stderr", "/dev/fd/1", "/proc/self/fd/2", "link"]
)
def test_write_to_open_descriptor_continues_at_the_offset(name, mode, tmp_path):
    (tmp_path / "link").symlink_to("/dev/stdout")
    code = f"from cubinsize.atomic import write_atomically as write; write({name!r}, b'ours ')"
    with (tmp_path / "log").open(mode, buffering=0) as log:
        log.write(b"earlier ")
        subprocess.run([sys.executable, "-c", code], stdout=log, stderr=log, cwd=tmp_path)
        log.write(b"later")
    assert (tmp_path / "log").read_bytes() == b"earlier ours later"


def test_read_only_file_is_refused(tmp_path):
    path = write_file(tmp_path / "budget", b"old")
    path.chmod(0o444)
    with pytest.raises(OutputError, match="it is read-only"):
        write_atomically(path, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_write_preserves_mode_and_symlink_and_updates_mtime(tmp_path):
    path = write_file(tmp_path / "budget", b"old")
    path.chmod(0o640)
    os.utime(path, (0, 0))
    (tmp_path / "link").symlink_to("budget")
    write_atomically(tmp_path / "link", b"new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", 0o640)
    assert (tmp_path / "link").is_symlink()
    assert path.stat().st_mtime > 0


@requires_root
@pytest.mark.parametrize("can_chown", [True, False])
def test_write_preserves_owner_and_group(can_chown, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    path = write_file(tmp_path / "budget", b"the old text")
    os.chown(path, 1234, 5678)
    if not can_chown:
        monkeypatch.setattr(os, "chown", refuse)
    write_atomically(path, b"new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"new"]


def test_symlink_loop_raises_output_error(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OutputError, match="symbolic links"):
        write_atomically(tmp_path / "loop", b"new")
