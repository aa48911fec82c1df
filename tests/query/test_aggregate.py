"""Aggregation of metrics whose values are partly unknown."""

import numpy as np
import pytest

from cubinsize.model.rows import UNKNOWN
from cubinsize.query.aggregate import aggregate_metric, make_row_cells
from tests.builder import make_kernel, make_snapshot


def aggregate_all_rows(snapshot, name, **options):
    rows = np.arange(len(snapshot.rows))
    cells, groups = make_row_cells(snapshot, rows), np.zeros_like(rows)
    aggregate = aggregate_metric(snapshot, cells, groups, 1, name, **options)
    return aggregate.to_list()[0], bool(aggregate.is_lower_bound[0])


@pytest.mark.parametrize(("per_instance", "expected"), [(False, 130), (True, 70)])
def test_additive_metric_is_sum_unless_per_instance(per_instance, expected):
    snapshot = make_snapshot(
        make_kernel("k()", 60, source="a.cu"), make_kernel("k()", 70, source="b.cu")
    )
    assert aggregate_all_rows(snapshot, "instructions", per_instance=per_instance) == (
        expected,
        False,
    )


def test_unknown_value_makes_group_unknown_unless_keep_partial():
    recursive = make_kernel("b()", stack_bytes=UNKNOWN, least_stack_bytes=48)
    snapshot = make_snapshot(make_kernel("a()", stack_bytes=16), recursive)
    assert aggregate_all_rows(snapshot, "stack_bytes") == (None, False)
    assert aggregate_all_rows(snapshot, "stack_bytes", keep_partial=True) == (48, True)


@pytest.mark.parametrize(("ptx_kernel", "expected"), [("a()", False), ("b()", True)])
def test_ptx_makes_lower_bound_only_for_kernel_without_sass(ptx_kernel, expected):
    snapshot = make_snapshot(make_kernel("a()", 60), make_kernel(ptx_kernel, arch="compute_80"))
    assert aggregate_all_rows(snapshot, "instructions", keep_partial=True) == (60, expected)


def test_indirect_call_makes_stack_size_lower_bound():
    snapshot = make_snapshot(make_kernel("k()", stack_bytes=16, calls_indirectly=True))
    assert aggregate_all_rows(snapshot, "stack_bytes") == (16, True)
