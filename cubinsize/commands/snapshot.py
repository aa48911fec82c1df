"""The `snapshot` command: saves a measurement for later use instead of the binary."""

import datetime
import os
from copy import replace
from typing import Unpack

from cubinsize.atomic import protect_inputs
from cubinsize.errors import UsageError
from cubinsize.measuring.measure import Inputs, MeasureOptions, measure
from cubinsize.snapshot import store


def save_snapshot(
    snapshot: Inputs,
    path: str | os.PathLike[str],
    *,
    label: str | None = None,
    date: datetime.date | str | None = None,
    commit: str | None = None,
    **options: Unpack[MeasureOptions],
) -> None:
    """Write a snapshot to `path`. The output is deterministic: no timestamp is added."""
    for name, text in (("label", label), ("commit", commit)):
        if text and (len(text) > store.MAX_LABEL_LENGTH or not text.isprintable()):
            raise UsageError(
                f"the {name} must be one line of at most {store.MAX_LABEL_LENGTH} characters"
            )
    parsed_date = None if date is None else _parse_date(str(date))
    with protect_inputs(path):
        measured = measure(snapshot, **options)
    labeled = replace(
        measured,
        label=label or measured.label,
        date=parsed_date or measured.date,
        commit=commit or measured.commit,
    )
    store.write_snapshot(labeled, path)


def _parse_date(text: str) -> datetime.date:
    """Return the date of an ISO 8601 date or timestamp, in its own time zone."""
    try:
        return datetime.datetime.fromisoformat(text.strip().partition(" ")[0]).date()
    except ValueError:
        raise UsageError(
            f"invalid date {text!r}; expected ISO 8601, such as 2026-03-31 or 2026-03-31T10:00:00Z"
        ) from None
