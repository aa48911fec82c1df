"""Pairing of kernels whose template arguments name a renamed type."""

import pytest

import cubinsize
from tests.builder import make_kernel, make_snapshot

TYPES = ["float", "double", "int", "long", "short"]


def diff_instantiations(old, new, types=TYPES):
    """Diff builds in which all code differs, and pairing by size would give another order."""
    return cubinsize.diff(
        make_snapshot(
            *(
                make_kernel(old.replace("T", type_name), 100 + 10 * index)
                for index, type_name in enumerate(types)
            )
        ),
        make_snapshot(
            *(
                make_kernel(new.replace("T", type_name), 201 - 10 * index)
                for index, type_name in enumerate(types)
            )
        ),
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("cub::k<cub::Policy<T>::P600>(T*)", "cub::detail::k<cub::detail::hub<T>::P1000>(T*)"),
        ("k<Policy<T>, T*>()", "k<hub<T, T, false>, T*>()"),
        ("k<Policy<T>>()", "k<Policy<T, (Mode)1>>()"),
    ],
)
def test_every_kernel_pairs_with_the_renamed_instantiation(old, new):
    pairs = {
        (change.old_kernel, change.kernel, change.is_guess)
        for change in diff_instantiations(old, new).kernels
    }
    assert pairs == {
        (old.replace("T", type_name), new.replace("T", type_name), True) for type_name in TYPES
    }


def test_diff_reports_the_type_rename():
    result = diff_instantiations("k<Policy<T>>()", "k<hub<T>>()")
    assert [(rename.old, rename.new, rename.kernels) for rename in result.renames] == [
        (["Policy"], ["hub"], 5)
    ]
    assert "5 kernels paired across renamed types, such as Policy to hub" in cubinsize.render(
        result
    )


@pytest.mark.parametrize(
    ("old", "new", "types"),
    [
        ("k<Relu, T>()", "k<Gelu, T>()", TYPES[:2]),
        ("k<__half, T>()", "k<__nv_bfloat16, T>()", TYPES),
        ("k<Policy<64>, T>()", "k<Policy<128>, T>()", TYPES),
        ("k<Policy<T>>()", "other<hub<T>>()", TYPES),
    ],
)
def test_different_instantiations_are_not_a_rename(old, new, types):
    assert {change.status for change in diff_instantiations(old, new, types).kernels} == {
        "added",
        "removed",
    }


def test_type_that_is_still_used_is_not_renamed():
    old = [
        make_kernel(f"k<Relu, {type_name}>()", 100 + index)
        for index, type_name in enumerate([*TYPES, "char"])
    ]
    new = [
        make_kernel(f"k<Gelu, {type_name}>()", 200 + index) for index, type_name in enumerate(TYPES)
    ]
    result = cubinsize.diff(make_snapshot(*old), make_snapshot(*new, old[-1]))
    assert {change.status for change in result.kernels} == {"added", "removed"}
