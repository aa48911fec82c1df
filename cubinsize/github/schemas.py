"""The fields that the Action reads from GitHub's responses and events."""

from typing import Annotated

from msgspec import Meta, Struct

Sha = Annotated[str, Meta(pattern=r"\A([0-9a-f]{40}|[0-9a-f]{64})\Z")]


class User(Struct):
    login: str


class Repository(Struct):
    id: int
    owner: User | None = None
    default_branch: str = ""


class CommitRef(Struct):
    sha: Sha


class Commit(Struct):
    sha: Sha
    parents: list[CommitRef]


class ChangedFile(Struct):
    filename: str
    status: str
    changes: int  # lines
    sha: str | None = None  # of its blob


class Comparison(Struct):
    merge_base_commit: CommitRef
    commits: list[Commit]  # only on the second side; with pagination, the oldest
    files: list[ChangedFile] = []  # the first 300


class Branch(Struct):
    ref: str
    sha: Sha
    repo: Repository | None = None  # None once a fork is deleted


class PullRequest(Struct):
    number: int
    head: Branch
    base: Branch


class Comment(Struct):
    id: int
    html_url: str
    user: User | None = None
    body: str | None = None


class ArtifactRun(Struct):
    """The run that uploaded an artifact."""

    id: int | None = None
    repository_id: int | None = None
    head_repository_id: int | None = None
    head_sha: str | None = None
    head_branch: str | None = None


class Artifact(Struct):
    id: int
    name: str
    expired: bool
    workflow_run: ArtifactRun | None = None


class ArtifactPage(Struct):
    artifacts: list[Artifact]


class MergeGroup(Struct):
    base_sha: Sha


class WorkflowRun(Struct):
    id: int
    event: str
    head_sha: Sha
    head_branch: str | None = None
    head_repository: Repository | None = None


class EventPayload(Struct):
    """The payload of an event of any kind."""

    pull_request: PullRequest | None = None
    merge_group: MergeGroup | None = None
    workflow_run: WorkflowRun | None = None
    repository: Repository | None = None
    before: Sha | None = None
    forced: bool = False
