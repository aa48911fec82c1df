"""A fork's run cannot comment, so it uploads its data for a trusted run on `workflow_run`.

That data is untrusted. The trusted run validates it, demangles nothing, finds the pull request and
the baseline through the API, and computes and posts the comment itself.
"""

from copy import replace
from pathlib import Path
from typing import Annotated

import msgspec

from cubinsize.atomic import write_atomically
from cubinsize.budget.parser import parse_budget
from cubinsize.budget.schema import Budget
from cubinsize.errors import FormatError, UsageError, wrap_input_errors, wrap_parser_errors
from cubinsize.github import artifacts
from cubinsize.github.api import GitHubClient
from cubinsize.github.baseline import find_baseline
from cubinsize.github.change import BuiltChange
from cubinsize.github.commit_graph import CommitGraph
from cubinsize.github.event import WorkflowEvent
from cubinsize.github.inputs import KEY_PATTERN
from cubinsize.github.schemas import Artifact, EventPayload, PullRequest, Sha, WorkflowRun
from cubinsize.names.paths import find_root, shorten_paths
from cubinsize.review.comparison import BaselineSource
from cubinsize.review.job import JobReview, ReviewPolicy, TriggerMode, create_job_review
from cubinsize.snapshot.store import load_snapshot, write_snapshot

MAX_COMMENTS = 64  # per run

_REQUEST_FILE, _BUDGET_FILE, _BASELINE_FILE = "request.json", "budget.toml", "baseline.snap"
_MAX_REQUEST_BYTES = 1 << 20


class CommentRequest(msgspec.Struct, forbid_unknown_fields=True):
    number: int  # only selects among the pull requests that the API lists for the run's commit
    built: Sha
    merge: Sha
    budget_name: Annotated[str, msgspec.Meta(max_length=1000)] | None
    policy: ReviewPolicy
    base: Sha | None = None  # the commit that the `base` input resolved to
    report: TriggerMode = "auto"


def write_request(
    directory: Path, request: CommentRequest, budget: bytes, baseline: BaselineSource
) -> None:
    """Write `request` and the files that it needs to `directory`, which has the snapshot."""
    write_atomically(
        directory / _REQUEST_FILE, msgspec.json.encode(_shorten_request_paths(request))
    )
    if request.budget_name is not None:
        write_atomically(directory / _BUDGET_FILE, budget)
    if baseline.snapshot and baseline.commit is None:  # a local file, which only this run has
        write_snapshot(baseline.snapshot, directory / _BASELINE_FILE)


def _shorten_request_paths(request: CommentRequest) -> CommentRequest:
    paths = filter(None, (request.budget_name, *request.policy.paths))
    short_paths = shorten_paths(paths, lambda path: find_root(path, [Path()]))
    return replace(
        request,
        budget_name=request.budget_name and short_paths[request.budget_name],
        policy=replace(
            request.policy, paths=tuple(map(short_paths.__getitem__, request.policy.paths))
        ),
    )


def get_finished_run(event: WorkflowEvent) -> WorkflowRun:
    if event.payload.workflow_run is None:
        raise UsageError(f"`mode: post` runs on workflow_run, not on {event.name}")
    return event.payload.workflow_run


def list_open_pull_requests(api: GitHubClient, run: WorkflowRun) -> list[PullRequest]:
    """Return the pull requests whose head is the run's commit. The event omits those of forks."""
    fork = run.head_repository
    if run.event != "pull_request" or fork is None or fork.owner is None:
        return []
    head = f"{fork.owner.login}:{run.head_branch}"
    pages = api.iter_pages(f"{api.repository}/pulls", list[PullRequest], state="open", head=head)
    return [
        pull
        for page in pages
        for pull in page
        if pull.head.sha == run.head_sha and pull.head.repo and pull.head.repo.id == fork.id
    ]


def list_request_artifacts(api: GitHubClient, run: WorkflowRun) -> list[Artifact]:
    """Return the newest request artifact of each name, since a rerun job uploads again."""
    requests = {
        artifact.name: artifact
        for artifact in reversed(artifacts.list_artifacts(api, run.id))
        if artifact.name.startswith(artifacts.REQUEST_PREFIX)
    }
    if len(requests) > MAX_COMMENTS:
        raise UsageError(f"the run asks for {len(requests)} comments; the limit is {MAX_COMMENTS}")
    return list(requests.values())


def create_request_review(
    api: GitHubClient, artifact: Artifact, pulls: list[PullRequest]
) -> tuple[CommentRequest, JobReview] | None:
    """Return the request and its review, or None if it is not for `pulls` or disables comments."""
    key = artifact.name.removeprefix(artifacts.REQUEST_PREFIX)
    with wrap_input_errors(artifact.name):
        if not KEY_PATTERN.fullmatch(key):
            raise FormatError("not the name of a cubinsize artifact")
        files = artifacts.download_members(
            api, artifact, [artifacts.SNAPSHOT_MEMBER, _REQUEST_FILE, _BUDGET_FILE, _BASELINE_FILE]
        )
        with wrap_parser_errors(_REQUEST_FILE):
            request = msgspec.json.decode(
                files.get(_REQUEST_FILE, b"")[:_MAX_REQUEST_BYTES], type=CommentRequest
            )
        pull = next((candidate for candidate in pulls if candidate.number == request.number), None)
        if pull is None or request.policy.comment == "never":
            return None
        budget = _parse_request_budget(request, files)
    snapshot = load_snapshot(files[artifacts.SNAPSHOT_MEMBER], demangle=False)
    input_baseline = (
        load_snapshot(files[_BASELINE_FILE], demangle=False) if _BASELINE_FILE in files else None
    )
    event = WorkflowEvent("pull_request", request.merge, EventPayload(pull_request=pull))
    change = BuiltChange(event, request.built, pull, request.base or "")
    baseline = (
        BaselineSource(input_baseline)
        if input_baseline
        else find_baseline(api, CommitGraph(api), key, change)
    )
    return request, create_job_review(
        key, pull.head.sha, snapshot, baseline, budget, request.policy
    )


def _parse_request_budget(request: CommentRequest, files: dict[str, bytes]) -> Budget:
    if request.budget_name is None:
        return Budget()
    if _BUDGET_FILE not in files:
        raise FormatError(f"it has no {_BUDGET_FILE}")
    return parse_budget(files[_BUDGET_FILE], request.budget_name)
