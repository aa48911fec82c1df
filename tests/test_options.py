"""Options as users type them, and the suggestions for mistyped ones."""

import datetime

import pytest

import cubinsize
from tests.conftest import get_library, get_snapshot


@pytest.mark.parametrize(
    "text",
    ["2026-03-31", "2026-03-31T23:00:00-05:00", "2026-03-31T10:00Z", "2026-03-31 01:00:00 +0200"],
)
def test_snapshot_date_accepts_iso_timestamp(tmp_path, text):
    cubinsize.save_snapshot(get_snapshot(), tmp_path / "a.snap", date=text)
    assert cubinsize.load_snapshot(tmp_path / "a.snap").date == datetime.date(2026, 3, 31)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["reprot"], "report"),
        (["report", "--by", "kernel,templat"], "template"),
        (["report", "--sort", "register"], "registers"),
        (["report", "--format", "jsno"], "json"),
        (["report", "--findigns"], "--findings"),
    ],
)
def test_mistyped_argument_gets_nearest_suggestion(cli, arguments, expected):
    outcome = cli(*arguments, get_library())
    assert (outcome.exit_code, outcome.stderr.count("\n")) == (2, 1)
    assert f"did you mean {expected!r}?" in outcome.stderr
