"""Determine which commit is checked out in the workspace."""

import hashlib
import subprocess
from pathlib import Path

from cubinsize.github.commit_graph import CommitGraph
from cubinsize.github.runner import get_variable
from cubinsize.github.schemas import ChangedFile


def read_head_commit() -> str | None:
    # --git-dir skips git's ownership check, which fails in a container.
    command = ["git", f"--git-dir={_get_workspace() / '.git'}", "rev-parse", "--verify", "HEAD"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except OSError, subprocess.CalledProcessError:  # no git, or no repository
        return None


def infer_checked_out_commit(graph: CommitGraph, head: str, merge: str) -> str:
    """Return `head` or `merge`, from the workspace's files in which these two differ.

    Without git, actions/checkout extracts an archive and records no commit. With no sources at all,
    as in a job that only downloads binaries, the result is the default checkout: `merge`.
    """
    workspace = _get_workspace()
    files = graph.list_changed_files(head, merge)
    differing = [file for file in files if file.changes or file.status != "modified"]  # not a chmod
    present = [file for file in differing if (workspace / file.filename).is_file()]
    if any(_matches_merge(workspace, file) for file in present):
        return merge
    expects_files = any(file.status != "removed" for file in differing)
    return head if present or (expects_files and (workspace / ".github").is_dir()) else merge


def _matches_merge(workspace: Path, file: ChangedFile) -> bool:
    if file.status == "removed":
        return False
    data = (workspace / file.filename).read_bytes()
    blob = hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False)
    return blob.hexdigest() == file.sha


def _get_workspace() -> Path:
    return Path(get_variable("GITHUB_WORKSPACE"))
