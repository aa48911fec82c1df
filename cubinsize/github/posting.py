"""Keep one comment per key on a pull request."""

from collections.abc import Sequence

from cubinsize.github import runner
from cubinsize.github.api import ApiError, GitHubClient, TransientError, call_with_retries
from cubinsize.github.inputs import read_text_input
from cubinsize.github.schemas import Comment, PullRequest, User
from cubinsize.github.step_state import CommentDraft

DEFAULT_AUTHOR = "github-actions[bot]"


class OutdatedError(Exception):
    """The pull request has a newer commit.

    Builds finish in any order, so a late one must not post.
    """


def post_comment(
    api: GitHubClient, pull_number: int, draft: CommentDraft, text: str
) -> Comment | None:
    marker = f"<!-- cubinsize:{draft.key} -->"
    body = f"{marker}\n{text}"
    path = f"{api.repository}/issues/{pull_number}/comments"
    author = read_text_input("comment-author") or DEFAULT_AUTHOR

    def try_post() -> Comment | None:
        comments = (comment for page in api.iter_pages(path, list[Comment]) for comment in page)
        existing = _find_action_comment(
            api, [comment for comment in comments if _get_first_line(comment) == marker], author
        )
        if not existing and not draft.may_create:
            return None
        if not draft.is_current and _fetch_head_commit(api, pull_number) != draft.commit:
            raise OutdatedError
        if existing and (updated := _update_comment(api, existing, body)):
            return updated
        return api.write("POST", path, Comment, body=body) if draft.may_create else None

    # A POST without a response may have taken effect, so each attempt first lists the comments.
    comment = call_with_retries(try_post, TransientError)
    login = comment.user.login if comment and comment.user else ""
    if login.endswith("[bot]") and login.lower() != author.lower():
        fix = f"set `comment-author: {login}`, or each run will add a comment"
        runner.annotate("warning", f"The token does not post as {author}; {fix}.")
    return comment


def _fetch_head_commit(api: GitHubClient, pull_number: int) -> str:
    return api.get(f"{api.repository}/pulls/{pull_number}", PullRequest).head.sha


def _get_first_line(comment: Comment) -> str:
    return (comment.body or "").partition("\n")[0].rstrip()


def _find_action_comment(
    api: GitHubClient, marked: Sequence[Comment], author: str
) -> Comment | None:
    """Return the comment that this Action wrote. Anyone can paste the marker into theirs."""
    by_login = {comment.user.login.lower(): comment for comment in reversed(marked) if comment.user}
    if author.lower() in by_login or not by_login:
        return by_login.get(author.lower())
    try:
        return by_login.get(api.get("user", User).login.lower())
    except ApiError as error:
        if error.status == 403:  # the workflow's token, like any App's, has no user
            return None
        raise


def _update_comment(api: GitHubClient, existing: Comment, body: str) -> Comment | None:
    """Set the body of `existing`. Return None if it has just been deleted."""
    if (existing.body or "").strip() == body.strip():
        return existing
    try:
        return api.write(
            "PATCH", f"{api.repository}/issues/comments/{existing.id}", Comment, body=body
        )
    except ApiError as error:
        if error.status == 404:
            return None
        raise
