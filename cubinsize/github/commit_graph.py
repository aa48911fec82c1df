"""A repository's commit graph, fetched in as few requests as possible."""

from collections.abc import Iterator
from urllib.parse import quote

from cubinsize.github.api import GitHubClient
from cubinsize.github.schemas import ChangedFile, Commit, Comparison

_MAX_LISTINGS = 2  # per traversal, so that long merged branches do not cost a request each


class CommitGraph:
    def __init__(self, api: GitHubClient) -> None:
        self._api = api
        self._parents: dict[str, list[str]] = {}
        self._listing_count = 0

    def get_parents(self, commit: str) -> list[str]:
        if commit not in self._parents:
            self._listing_count += 1
            path = f"{self._api.repository}/commits"
            self._cache_parents(self._api.get(path, list[Commit], sha=commit, per_page=100))
        return self._parents.get(commit, [])

    def iter_ancestors(self, commit: str) -> Iterator[str]:
        """Yield first parents only: a merged branch's commits lack the base branch's changes."""
        while commit in self._parents or self._listing_count < _MAX_LISTINGS:
            if not (parents := self.get_parents(commit)):
                return
            commit = parents[0]
            yield commit

    def find_merge_target(self, commit: str, head: str) -> str | None:
        """Return the other parent of `commit` if it is a merge of `head`, or else None."""
        parents = [] if commit == head else self.get_parents(commit)
        return parents[0] if parents[1:] == [head] else None

    def find_merge_base(self, branch_or_commit: str, commit: str) -> str:
        return self._compare(branch_or_commit, commit, per_page=1).merge_base_commit.sha

    def list_changed_files(self, old: str, new: str) -> list[ChangedFile]:
        """List the changed files.

        Unpaginated, the response includes `new`, which caches its parents.
        """
        return self._compare(old, new).files

    def _compare(self, old: str, new: str, **query: int) -> Comparison:
        path = f"{self._api.repository}/compare/{quote(old, safe='')}...{new}"
        comparison = self._api.get(path, Comparison, **query)
        self._cache_parents(comparison.commits)
        return comparison

    def _cache_parents(self, commits: list[Commit]) -> None:
        self._parents |= {
            commit.sha: [parent.sha for parent in commit.parents] for commit in commits
        }
