"""The state that the step before the uploads passes to the step after them."""

from pathlib import Path

import msgspec

from cubinsize.atomic import write_atomically
from cubinsize.errors import wrap_input_errors
from cubinsize.github.runner import get_variable


class CommentDraft(msgspec.Struct):
    """A comment that lacks only its links."""

    key: str
    text: str
    commit: str
    number: int | None  # of the pull request; None for the summary alone
    may_create: bool
    is_current: bool = False  # the API has just confirmed `commit` as the pull request's head
    trend: str = ""  # for the summary alone


class StepState(msgspec.Struct):
    exit_code: int
    drafts: list[CommentDraft]
    run_url: str  # of the run that built the binaries
    artifact: str | None = None  # the name that the snapshot is uploaded under
    must_comment: bool = False  # commenting is the job's only purpose


def get_work_directory() -> Path:
    return Path(get_variable("CUBINSIZE_DIRECTORY"))


def save_step_state(state: StepState) -> None:
    write_atomically(get_work_directory() / "handover.json", msgspec.json.encode(state))


def load_step_state() -> StepState:
    path = get_work_directory() / "handover.json"
    with wrap_input_errors(str(path)):
        return msgspec.json.decode(path.read_bytes(), type=StepState)
