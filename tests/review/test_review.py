"""The changes that warrant a comment."""

import pytest

from cubinsize.budget.schema import Budget
from cubinsize.review.comparison import BaselineSource
from cubinsize.review.job import ReviewPolicy, create_job_review, should_post_comment
from tests.builder import make_kernel, make_snapshot

POLICY = ReviewPolicy((), "auto", "1%", "10%", require_baseline=False, fail=True)


@pytest.mark.parametrize(("before", "after", "expected"), [(0, 4, True), (4, 8, False)])
def test_first_spill_of_a_kernel_creates_a_comment(before, after, expected):
    spilling_kernel = make_kernel("other()", spills=2)  # so that the finding is not new
    old, new = (
        make_snapshot(make_kernel("k()", spills=spills), spilling_kernel)
        for spills in (before, after)
    )
    assert (
        should_post_comment(
            create_job_review("key", "", new, BaselineSource(old), Budget(), POLICY)
        )
        is expected
    )
