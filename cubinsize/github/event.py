"""The event that triggered this run."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import msgspec

from cubinsize.errors import UsageError, wrap_input_errors, wrap_parser_errors
from cubinsize.github.runner import get_variable
from cubinsize.github.schemas import EventPayload, PullRequest


@dataclass(frozen=True)
class WorkflowEvent:
    name: str
    sha: str  # on a pull request, GitHub's test merge
    payload: EventPayload
    branch: str = ""  # empty for a tag, and on a pull request

    @property
    def pull_request(self) -> PullRequest | None:
        return self.payload.pull_request

    @property
    def copied_pull_request(self) -> int | None:
        """The number in a `pull-request/N` branch, to which copy-pr-bot pushes approved changes."""
        match = re.fullmatch(r"pull-request/([0-9]{1,10})", self.branch)
        return int(match[1]) if match else None

    @property
    def target_branch(self) -> str:
        """The default branch, for a push to any other branch; otherwise empty."""
        repository = self.payload.repository
        default = repository.default_branch if repository and self.branch else ""
        return "" if default == self.branch else default


def read_event() -> WorkflowEvent:
    name, path = get_variable("GITHUB_EVENT_NAME"), get_variable("GITHUB_EVENT_PATH")
    if name == "pull_request_target":
        raise UsageError(
            "building a pull request under pull_request_target gives its code your secrets; "
            "use pull_request, and for forks a second workflow with `mode: post`"
        )
    with wrap_input_errors(path), wrap_parser_errors("event"):
        payload = msgspec.json.decode(Path(path).read_bytes(), type=EventPayload)
    ref = os.environ.get("GITHUB_REF", "")
    branch = ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else ""
    return WorkflowEvent(name, get_variable("GITHUB_SHA"), payload, branch)


def format_run_url(run: int | str) -> str:
    return (
        f"{get_variable('GITHUB_SERVER_URL')}/"
        f"{get_variable('GITHUB_REPOSITORY')}/actions/runs/{run}"
    )
