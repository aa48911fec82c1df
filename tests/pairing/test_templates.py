"""Following a template through a rename."""

import pytest

from cubinsize.pairing.alignment import align_snapshots
from cubinsize.pairing.templates import map_template_names, pair_templates
from tests.builder import make_kernel, make_snapshot


def align_kernels(old, new):
    return align_snapshots(make_snapshot(*old), make_snapshot(*new), (), ())


@pytest.mark.parametrize(
    ("new_names", "expected"),
    [
        (["v2::k<2>()"], "v2::k"),
        (["v2::k<2>()", "v3::k<3>()"], "v1::k"),
        (["v1::k<2>()", "v2::k<3>()"], "v1::k"),
    ],
)
def test_unqualified_name_pairs_only_a_unique_successor(new_names, expected):
    alignment = align_kernels([make_kernel("v1::k<1>()")], map(make_kernel, new_names))
    assert map_template_names(alignment)["v1::k"] == expected


def test_template_is_paired_by_name_or_else_by_functions():
    old = [
        make_kernel("before()", code="x"),
        make_kernel("removed()", 7),
        make_kernel("same<1>()", 10),
    ]
    alignment = align_kernels(old, [make_kernel("after()", code="x"), make_kernel("same<2>()", 20)])
    old_names, new_names = (
        side.snapshot.catalog.template.labels for side in (alignment.old, alignment.new)
    )
    paired = [[*new_names, None][index] for index in pair_templates(alignment)]
    assert dict(zip(old_names, paired, strict=True)) == {
        "before": "after",
        "removed": None,
        "same": "same",
    }
