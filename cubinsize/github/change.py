"""Determine a run's commit, pull request and base."""

from dataclasses import dataclass

from cubinsize.github import runner
from cubinsize.github.api import ApiError, GitHubClient
from cubinsize.github.checkout import infer_checked_out_commit, read_head_commit
from cubinsize.github.commit_graph import CommitGraph
from cubinsize.github.event import WorkflowEvent
from cubinsize.github.inputs import ActionInputs
from cubinsize.github.schemas import PullRequest


@dataclass(frozen=True)
class BuiltChange:
    event: WorkflowEvent
    built_commit: str
    pull: PullRequest | None
    target: str = ""  # the `base` input

    def get_display_commit(self, graph: CommitGraph) -> str:
        """Return the commit to display: for a pull request its head, not the test merge."""
        if self.pull and (self.event.pull_request or self._is_test_merge(self.pull, graph)):
            return self.pull.head.sha
        return self.built_commit

    def find_base(self, graph: CommitGraph) -> str | None:
        """Return the commit at which the change diverged from its target branch."""
        payload, built_commit = self.event.payload, self.built_commit
        if payload.pull_request and not self.target:
            return self._find_pull_request_base(payload.pull_request, graph)
        if payload.merge_group and built_commit == self.event.sha and not self.target:
            return payload.merge_group.base_sha
        target = self.target or (self.pull.base.ref if self.pull else self.event.target_branch)
        is_on_target = not target or (
            target == self.event.branch and built_commit == self.event.sha
        )
        if (
            not is_on_target
            and (base := graph.find_merge_base(target, built_commit)) != built_commit
        ):
            return base
        if built_commit == self.event.sha and payload.before and payload.before.strip("0"):
            return (
                graph.find_merge_base(payload.before, built_commit)
                if payload.forced
                else payload.before
            )
        return next(iter(graph.get_parents(built_commit)), None)

    def _find_pull_request_base(self, pull: PullRequest, graph: CommitGraph) -> str:
        """Return the merge base.

        `pull.base.sha` can lag, which would include other people's merges.
        """
        if base := graph.find_merge_target(self.built_commit, pull.head.sha):
            return base
        tip = graph.find_merge_target(self.event.sha, pull.head.sha) or pull.base.sha
        return graph.find_merge_base(tip, self.built_commit)

    def _is_test_merge(self, pull: PullRequest, graph: CommitGraph) -> bool:
        try:
            return graph.find_merge_target(self.built_commit, pull.head.sha) is not None
        except ApiError:  # the baseline search reports it
            return False


def find_change(
    api: GitHubClient, graph: CommitGraph, event: WorkflowEvent, inputs: ActionInputs
) -> BuiltChange:
    """Return the change that this run built. An API error is reported, not raised."""
    built_commit, pull = inputs.commit or read_head_commit(), event.pull_request
    try:
        if pull:
            built_commit = built_commit or infer_checked_out_commit(graph, pull.head.sha, event.sha)
        elif number := inputs.pull_request or event.copied_pull_request:
            pull = api.get(f"{api.repository}/pulls/{number}", PullRequest)
    except ApiError as error:
        runner.annotate("warning", f"Could not look up the pull request: {error}")
    return BuiltChange(event, built_commit or event.sha, pull, inputs.base)
