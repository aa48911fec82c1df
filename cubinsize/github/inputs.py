"""The Action's inputs, which action.yml passes as CUBINSIZE_* variables."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import PurePath

from cubinsize.errors import UsageError, wrap_input_errors, wrap_parser_errors
from cubinsize.github.runner import get_variable
from cubinsize.review.job import ReviewPolicy, TriggerMode

KEY_PATTERN = re.compile(r"[A-Za-z0-9_.-]{1,100}")


@dataclass(frozen=True)
class ActionInputs:
    policy: ReviewPolicy
    budget: str
    baseline: tuple[str, ...]
    commit: str
    pull_request: int | None
    base: str
    report: TriggerMode
    key: str


def read_text_input(name: str) -> str:
    return os.environ.get(f"CUBINSIZE_{name.upper().replace('-', '_')}", "").strip()


def read_choice_input[Word: str](name: str, *choices: Word) -> Word:
    text = read_text_input(name)
    for choice in choices:
        if choice == text.lower():
            return choice
    raise UsageError(f"the `{name}` input must be {' or '.join(choices)}, not {text!r}")


def read_when_input(name: str) -> TriggerMode:
    choices: tuple[TriggerMode, ...] = ("auto", "always", "never")
    return read_choice_input(name, *choices)


def read_inputs() -> ActionInputs:
    policy = ReviewPolicy(
        paths=_read_paths_input("paths"),
        comment=read_when_input("comment"),
        threshold=read_text_input("threshold"),
        kernel_threshold=read_text_input("kernel-threshold"),
        require_baseline=_read_flag_input("require-baseline"),
        fail=_read_flag_input("fail"),
    )
    policy.parse_thresholds()  # validate on every run, not only if there is a baseline
    number = _read_validated_input("pull-request", r"[1-9][0-9]{0,9}", "a pull request's number")
    return ActionInputs(
        policy,
        budget=read_text_input("budget"),
        baseline=_read_paths_input("baseline"),
        commit=_read_validated_input(
            "commit", r"(?i)[0-9a-f]{40}|[0-9a-f]{64}", "a full SHA"
        ).lower(),
        pull_request=int(number) if number else None,
        base=_read_validated_input(
            "base", r"(?!.*\.\.)[^\s~^:?*]+", "a branch or a SHA"
        ).removeprefix("refs/heads/"),
        report=read_when_input("report"),
        key=_compute_key(),
    )


def _read_validated_input(name: str, pattern: str, description: str) -> str:
    if (text := read_text_input(name)) and not re.fullmatch(pattern, text):
        raise UsageError(f"the `{name}` input must be {description}, not {text!r}")
    return text


def _read_flag_input(name: str) -> bool:
    return read_choice_input(name, "true", "false") == "true"


def _read_paths_input(name: str) -> tuple[str, ...]:
    return tuple(
        map(_translate_host_path, filter(None, map(str.strip, read_text_input(name).splitlines())))
    )


def _translate_host_path(path: str) -> str:
    """Translate a host path under the runner's work directory to the container's path.

    `github.workspace` and `runner.temp` are host paths, which the runner translates only at the
    start of a variable.
    """
    workspaces = (
        read_text_input("host-workspace").removeprefix("host:"),
        get_variable("GITHUB_WORKSPACE"),
    )
    host_root, container_root = (PurePath(workspace).parent.parent for workspace in workspaces)
    if host_root != container_root and host_root.name and PurePath(path).is_relative_to(host_root):
        return str(container_root / PurePath(path).relative_to(host_root))
    return path


def _compute_key() -> str:
    """Return the key that distinguishes this job's comment and snapshots from other jobs'."""
    if explicit_key := read_text_input("key"):
        return (
            explicit_key
            if KEY_PATTERN.fullmatch(explicit_key)
            else _append_hash(explicit_key, explicit_key)
        )
    # owner/name/.github/workflows/ci.yml@refs/heads/main
    path = os.environ.get("GITHUB_WORKFLOW_REF", "").partition("@")[0]
    job = f"{path.rpartition('/')[2].rpartition('.')[0]}.{get_variable('GITHUB_JOB')}".lstrip(".")
    with wrap_input_errors("the `matrix` input"), wrap_parser_errors("JSON"):
        matrix = dict(json.loads(read_text_input("matrix") or "null") or {})
    if not matrix:
        return job if KEY_PATTERN.fullmatch(job) else _append_hash(job, job)
    values = [str(value) for _, value in sorted(matrix.items()) if not isinstance(value, dict)]
    return _append_hash("-".join([job, *values]), job + json.dumps(matrix, sort_keys=True))


def _append_hash(label: str, identity: str) -> str:
    readable = re.sub(r"[^A-Za-z0-9_.]+", "-", label)[:60].strip("-")
    return f"{readable}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:8]}"
