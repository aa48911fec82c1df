"""Find the snapshot of a build's base commit, and the series of builds that precedes it."""

from collections.abc import Iterator
from copy import replace
from functools import cached_property
from itertools import islice

from cubinsize.commands.history.points import Point
from cubinsize.errors import FormatError, InputError, wrap_input_errors
from cubinsize.github import artifacts, runner
from cubinsize.github.api import ApiError, GitHubClient
from cubinsize.github.change import BuiltChange
from cubinsize.github.commit_graph import CommitGraph
from cubinsize.github.schemas import Artifact
from cubinsize.review.comparison import MAX_ANCESTORS, BaselineSource
from cubinsize.review.trend import decode_series
from cubinsize.snapshot.store import load_snapshot

_MAX_SERIES_LOOKUPS = 5  # pushes to try if the baseline has no series


def find_baseline(
    api: GitHubClient, graph: CommitGraph, key: str, change: BuiltChange
) -> BaselineSource:
    """Return the baseline of `change`. An API error is reported in the result, not raised."""
    baseline, store = BaselineSource(), _BaselineStore(api, key)
    try:
        baseline = BaselineSource(base=change.find_base(graph))
        baseline = store.find_nearest(graph, baseline.base) if baseline.base else baseline
        if baseline.base and not baseline.series and not change.pull:
            baseline = replace(baseline, series=store.find_latest_series(change, baseline.commit))
    except ApiError as error:
        target = "the series of earlier builds" if baseline.snapshot else "a baseline"
        runner.annotate("warning", f"The search for {target} failed: {error}")
        return replace(baseline, error_message=str(error))
    return baseline


class _BaselineStore:
    """The artifacts that earlier pushes uploaded under one key."""

    def __init__(self, api: GitHubClient, key: str) -> None:
        self._api, self._key = api, key
        self._read_error: str | None = None

    def find_nearest(self, graph: CommitGraph, base: str) -> BaselineSource:
        for distance, commit in self._iter_candidates(graph, base):
            if baseline := self._load_baseline(commit):
                return replace(baseline, base=base, distance=distance)
        return BaselineSource(base=base, error_message=self._read_error)

    def find_latest_series(
        self, change: BuiltChange, excluded_commit: str | None
    ) -> tuple[Point, ...]:
        """Return the series of any recent push to the branch, so that a gap loses only its own
        builds.
        """
        branch = change.event.branch
        commits = dict.fromkeys(
            commit
            for commit, commit_branch in self._indexed_commits
            if commit_branch == branch and commit != excluded_commit
        )
        baselines = map(self._load_baseline, islice(commits, _MAX_SERIES_LOOKUPS))
        return next((baseline.series for baseline in baselines if baseline and baseline.series), ())

    @cached_property
    def _indexed_commits(self) -> list[tuple[str, str | None]]:
        """The (commit, branch) of each index artifact, newest first."""
        return [
            (commit, artifact.workflow_run.head_branch)
            for artifact in artifacts.list_index_artifacts(self._api, self._key)
            if artifact.workflow_run and (commit := _get_trusted_commit(artifact))
        ]

    def _iter_candidates(self, graph: CommitGraph, base: str) -> Iterator[tuple[int, str]]:
        """Yield (distance, commit) for `base`, and then for its ancestors with an index
        artifact.
        """
        yield 0, base
        if indexed := {commit for commit, _ in self._indexed_commits}:
            for distance, commit in enumerate(islice(graph.iter_ancestors(base), MAX_ANCESTORS), 1):
                if commit in indexed:
                    yield distance, commit

    def _load_baseline(self, commit: str) -> BaselineSource | None:
        api, names = self._api, [artifacts.SNAPSHOT_MEMBER, artifacts.SERIES_MEMBER]
        for artifact in artifacts.list_artifacts(
            api, name=artifacts.format_baseline_name(self._key, commit)
        ):
            if _get_trusted_commit(artifact) != commit:
                continue
            try:
                with wrap_input_errors(artifact.name):
                    data = artifacts.download_members(api, artifact, names)
                snapshot = load_snapshot(data[artifacts.SNAPSHOT_MEMBER])
                return BaselineSource(snapshot, commit=commit, series=_read_series(data, commit))
            except InputError as error:
                runner.annotate("warning", f"Skipped the snapshot of {commit}: {error}")
                self._read_error = str(error)
            except ApiError as error:
                if error.status not in (404, 410):  # deleted or expired since it was listed
                    raise
        return None


def _read_series(members: dict[str, bytes], commit: str) -> tuple[Point, ...]:
    """Decode the series in `members`. A corrupt one is reported, and leaves the snapshot usable."""
    try:
        return decode_series(members.get(artifacts.SERIES_MEMBER, b"[]"))
    except FormatError as error:
        runner.annotate("warning", f"Skipped the series of {commit}: {str(error)[:200]}")
        return ()


def _get_trusted_commit(artifact: Artifact) -> str | None:
    """Return the commit of `artifact`, or None for a fork's, which can use any name and branch."""
    run = artifact.workflow_run
    if run is None or run.repository_id is None or run.head_repository_id != run.repository_id:
        return None
    return run.head_sha
