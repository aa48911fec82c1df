"""The step after the uploads: write the summary and the comment, and return the exit code."""

from cubinsize.errors import CubinsizeError
from cubinsize.github import artifacts, posting, runner
from cubinsize.github.api import ApiError, GitHubClient
from cubinsize.github.inputs import read_text_input
from cubinsize.github.step_state import CommentDraft, StepState, load_step_state
from cubinsize.output.views.review import append_links

_READ_ONLY_MESSAGE = (
    "The token cannot comment, so the result is only in the job summary. Grant "
    "`pull-requests: write`; for forks, add the second workflow with `mode: post`."
)
_KEY_CONFLICT_MESSAGE = (
    "Another job or step of this run uses the key {}, so they would take each other's baseline "
    "and comment. Give each its own `key` input."
)
_MAX_SUMMARY_BYTES = 1_000_000  # the runner drops a summary of over 1 MiB


def run_publish_step() -> int:
    state = load_step_state()
    page_url = read_text_input("page-url")
    texts = [append_links(draft.text, state.run_url, page_url) for draft in state.drafts]
    remaining_bytes = _MAX_SUMMARY_BYTES
    for text in filter(None, [*texts, *(draft.trend for draft in state.drafts)]):
        if (remaining_bytes := remaining_bytes - len(text.encode()) - 1) >= 0:
            runner.add_to_summary(text)
    succeeded = [_try_comment(state, *pair) for pair in zip(state.drafts, texts, strict=True)]
    if state.must_comment and not all(succeeded):
        return CubinsizeError.exit_code
    return state.exit_code


def _try_comment(state: StepState, draft: CommentDraft, text: str) -> bool:
    """Post `text`, and return whether that succeeded. An error is reported, never raised."""
    try:
        with GitHubClient() as api:
            if _is_key_in_use(api, state):
                runner.annotate("error", _KEY_CONFLICT_MESSAGE.format(draft.key))
            elif draft.number is not None:
                _post_and_log(api, draft, draft.number, text)
    except Exception as error:  # not even a bug here may change the check's exit code
        cause = str(error) if isinstance(error, CubinsizeError) else type(error).__name__
        is_read_only = isinstance(error, ApiError) and error.status == 403
        message = (
            f"{_READ_ONLY_MESSAGE} ({cause})" if is_read_only else f"Could not comment: {cause}"
        )
        runner.annotate("error" if state.must_comment else "warning", message)
        return False
    return True


def _is_key_in_use(api: GitHubClient, state: StepState) -> bool:
    """Return whether another job uses the key.

    Artifact names are unique per run, so its upload fails.
    """
    if state.artifact is None or read_text_input("upload") != "failure":
        return False
    return bool(
        artifacts.list_artifacts(api, runner.get_variable("GITHUB_RUN_ID"), name=state.artifact)
    )


def _post_and_log(api: GitHubClient, draft: CommentDraft, pull_number: int, text: str) -> None:
    try:
        comment = posting.post_comment(api, pull_number, draft, text)
    except posting.OutdatedError:
        runner.log("No comment: the pull request has a newer commit.")
        return
    if comment:
        runner.set_outputs({"comment-url": comment.html_url})
        runner.log(f"Comment: {comment.html_url}")
    else:
        runner.log("No comment: nothing is known to have moved past the thresholds.")
