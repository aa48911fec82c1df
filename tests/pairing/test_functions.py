"""Each pairing pass, on builds in which only that pass gives the expected result."""

from dataclasses import replace

import pytest

import cubinsize
from tests.builder import make_kernel, make_snapshot, make_static_kernel


def make_lambda_kernel(suffix, size, **options):
    return make_kernel(f"run<host()::'lambda{suffix}'(int)>()", size, **options)


def pair_kernels(old, new):
    """Return (status, old instructions, new instructions), with a ? for a heuristic match."""
    return sorted(
        (
            (change.status + "?" * change.is_guess, *change.metrics["instructions"])
            for change in cubinsize.diff(make_snapshot(*old), make_snapshot(*new)).kernels
        ),
        key=str,
    )


def test_static_kernels_with_equal_code_pair_by_source():
    old = (
        make_static_kernel("k()", source="b.cu", file="z.so"),
        make_static_kernel("k()", source="c.cu", file="z.so"),
    )
    (removed,) = cubinsize.diff(make_snapshot(*old), make_snapshot(old[1])).kernels
    assert (removed.status, removed.defined_in) == ("removed", "b.cu")


def test_equal_code_takes_precedence_over_source():
    old = make_static_kernel("k()", 10, source="a.cu"), make_static_kernel("k()", 90, source="b.cu")
    assert (
        pair_kernels(
            old,
            [
                make_static_kernel("k()", 90, source="a.cu"),
                make_static_kernel("k()", 10, source="b.cu"),
            ],
        )
        == []
    )


def test_lambdas_with_equal_code_pair_by_name():
    old = [make_lambda_kernel(n, 10, code="same") for n in ("", 0)]
    assert pair_kernels(old, old[::-1]) == []


def test_lambda_shifted_by_an_insertion_pairs_by_code():
    old = [make_lambda_kernel("", 10, code="first")]
    new = make_lambda_kernel("", 11), make_lambda_kernel(0, 10, code="first")
    assert pair_kernels(old, new) == [("added", None, 11), ("renamed", 10, 10)]


def test_changed_lambda_next_to_an_insertion_pairs_by_size():
    new = make_lambda_kernel("", 500), make_lambda_kernel(0, 12)
    assert pair_kernels([make_lambda_kernel("", 10)], new) == [
        ("added", None, 500),
        ("changed?", 10, 12),
    ]


def test_lambdas_with_equal_size_distance_pair_by_name():
    new = make_lambda_kernel(0, 8), make_lambda_kernel("", 12)
    assert pair_kernels([make_lambda_kernel("", 10)], new) == [
        ("added", None, 8),
        ("changed?", 10, 12),
    ]


def test_lambdas_pair_by_name_if_the_count_is_unchanged():
    old = make_lambda_kernel("", 10), make_lambda_kernel(0, 90)
    new = make_lambda_kernel("", 91), make_lambda_kernel(0, 11)
    assert pair_kernels(old, new) == [("changed", 10, 91), ("changed", 90, 11)]


def test_single_renumbered_lambda_is_an_exact_match():
    assert pair_kernels([make_lambda_kernel("", 10)], [make_lambda_kernel(0, 20)]) == [
        ("changed", 10, 20)
    ]


def test_changed_static_kernels_pair_by_source():
    old = make_static_kernel("k()", 10, source="a.cu"), make_static_kernel("k()", 90, source="b.cu")
    new = make_static_kernel("k()", 91, source="a.cu"), make_static_kernel("k()", 11, source="b.cu")
    assert pair_kernels(old, new) == [("changed", 10, 91), ("changed", 90, 11)]
    third = make_static_kernel("k()", 10, source="c.cu", code="other")
    assert pair_kernels(old, [*new, third]) == [
        ("added", None, 10),
        ("changed", 10, 91),
        ("changed", 90, 11),
    ]


@pytest.mark.parametrize("make_sibling", [make_kernel, make_static_kernel])
def test_static_kernels_in_unnamed_sources_pair_by_siblings(make_sibling):
    siblings = make_sibling("left()", source="1"), make_sibling("right()", source="2")
    old = (
        make_static_kernel("k()", 10, source="1"),
        make_static_kernel("k()", 90, source="2"),
        *siblings,
    )
    new = (
        make_static_kernel("k()", 91, source="1"),
        make_static_kernel("k()", 11, source="2"),
        *siblings,
    )
    assert pair_kernels(old, new) == [("changed", 10, 91), ("changed", 90, 11)]


def test_static_kernels_without_evidence_pair_heuristically_by_size():
    old = make_static_kernel("k()", 10, source="1"), make_static_kernel("k()", 90, source="2")
    new = make_static_kernel("k()", 91, source="1"), make_static_kernel("k()", 11, source="2")
    assert pair_kernels(old, new) == [("changed?", 10, 11), ("changed?", 90, 91)]
    assert pair_kernels(old[:1], new) == [("added", None, 91), ("changed?", 10, 11)]


def test_single_moved_static_kernel_is_an_exact_match():
    new = make_static_kernel("k()", 20, source="b.cu"), make_kernel("other()", 7, source="b.cu")
    assert pair_kernels([make_static_kernel("k()", 10)], new) == [
        ("added", None, 7),
        ("changed", 10, 20),
    ]


def test_namespace_change_with_equal_code_is_an_exact_match():
    old, new = (
        [make_kernel(f"{n}::k<{n}::T, {i}>()", code="same") for i in (1, 2)] for n in ("v1", "v2")
    )
    changes = cubinsize.diff(make_snapshot(*old), make_snapshot(*new[::-1])).kernels
    assert {(change.old_kernel, change.kernel, change.is_guess) for change in changes} == {
        (f"v1::k<v1::T, {i}>()", f"v2::k<v2::T, {i}>()", False) for i in (1, 2)
    }


def test_namespace_change_with_different_code_is_a_heuristic_match():
    assert pair_kernels([make_kernel("v1::k<1>()", 10)], [make_kernel("v2::k<1>()", 20)]) == [
        ("changed?", 10, 20)
    ]
    assert len(pair_kernels([make_kernel("v1::k<1>()", 10)], [make_kernel("v2::k<2>()", 20)])) == 2


@pytest.mark.parametrize("longer", ["k<true, {}, int>()", "k<{}, true, int>()", "k<{}, int, 0>()"])
def test_added_or_removed_template_parameter_is_paired(longer):
    short = [make_kernel(f"k<{n}, int>()", n) for n in (10, 90)]
    long = [make_kernel(longer.format(n), 101 - n) for n in (10, 90)]
    assert pair_kernels(short, long) == [("changed?", 10, 91), ("changed?", 90, 11)]
    assert pair_kernels(long, short) == [("changed?", 11, 90), ("changed?", 91, 10)]


def test_ambiguous_added_parameter_is_assumed_to_be_last():
    old = make_kernel("k<1>()", 10), make_kernel("k<2>()", 90)
    new = make_kernel("k<1, 2>()", 91), make_kernel("k<2, 1>()", 11)
    assert pair_kernels(old, new) == [("changed?", 10, 91), ("changed?", 90, 11)]


def test_unique_equal_code_is_a_rename():
    old = make_kernel("before<1>()", code="x")
    assert pair_kernels([old], [make_kernel("after<2>()", code="x")]) == [("renamed", 100, 100)]
    assert pair_kernels([old], [make_kernel("before<2>()", code="x")]) == [("renamed", 100, 100)]
    duplicates = make_kernel("after<2>()", code="x"), make_kernel("after<3>()", code="x")
    assert [status for status, *_ in pair_kernels([old], duplicates)] == [
        "added",
        "added",
        "removed",
    ]
    assert [status for status, *_ in pair_kernels(duplicates, [old])] == [
        "added",
        "removed",
        "removed",
    ]


def test_template_that_still_exists_is_not_renamed():
    unchanged = make_kernel("before<0>()")
    old, new = make_kernel("before<1>()", code="x"), make_kernel("after<2>()", code="x")
    assert pair_kernels([unchanged, old], [unchanged, new]) == [
        ("added", None, 100),
        ("removed", 100, None),
    ]


def test_kernel_never_pairs_with_a_device_function():
    for name in ("k()", "moved::k()"):
        assert (
            len(
                pair_kernels(
                    [make_kernel("k()", code="x")], [make_kernel(name, code="x", is_kernel=False)]
                )
            )
            == 2
        )


def test_code_is_compared_on_common_architectures():
    new = [make_kernel("after()", code="x", arch=arch) for arch in ("sm_80", "sm_90")]
    assert pair_kernels([make_kernel("before()", code="x")], new) == [("renamed", 100, 100)]


def test_ptx_is_never_paired_by_code():
    old, new = (
        make_snapshot(make_kernel(name, arch="compute_80")) for name in ("before()", "after()")
    )
    assert len(cubinsize.diff(old, new).kernels) == 2


@pytest.mark.parametrize("versions", [(0, 1), (None, None)])
def test_fingerprints_of_different_versions_are_ignored(versions):
    old, new = (
        replace(make_snapshot(make_kernel(name, code="x")), fingerprint_version=version)
        for name, version in zip(("before()", "after()"), versions, strict=True)
    )
    assert len(cubinsize.diff(old, new).kernels) == 2


def test_equal_code_and_name_take_precedence_over_equal_code():
    old = [
        make_static_kernel(make_lambda_kernel(n, 1).name, code="x", source=f"{n}.cu")
        for n in (0, 1)
    ]
    new = [
        make_static_kernel(make_lambda_kernel(n, 1).name, code="x", source=f"new{n}.cu")
        for n in (1, 0)
    ]
    new[0].place = ("libk.so", "a.cu", "sm_80")  # so that it comes first
    assert pair_kernels(old, new) == []


def test_oversized_ambiguous_group_is_paired_in_order():
    old, new = (
        [make_lambda_kernel(n + shift, n + shift) for n in range(101)] for shift in (1, 500)
    )
    assert {status for status, *_ in pair_kernels(old, new)} == {"changed"}


def test_device_functions_are_not_siblings():
    def make_kernels(first, second, device):
        siblings = make_kernel("left()", source="1"), make_kernel("right()", source="2")
        helper = (
            make_kernel(device, source="1", is_kernel=False),
            make_kernel(device, source="2", is_kernel=False),
        )
        return (
            make_static_kernel("k()", first, source="1"),
            make_static_kernel("k()", second, source="2"),
            *siblings,
            *helper,
        )

    changes = pair_kernels(make_kernels(10, 90, "f()"), make_kernels(91, 11, "g(int)"))
    assert changes[1:3] == [("changed", 10, 91), ("changed", 90, 11)]


def is_rename_detected(old, new, sizes=(10, 20, 30, 40)):
    """Return whether changed kernels are paired when their arguments go from `old` to `new`."""
    before = [make_kernel(f"k<{old.format(size)}>()", size) for size in sizes]
    after = [make_kernel(f"k<{new.format(size)}>()", 101 - size) for size in sizes]
    return pair_kernels(before, after) == [("changed?", size, 101 - size) for size in sizes]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Policy<{}>", "hub<{}>"),
        ("Policy<int>, {}", "hub<int, long>, {}"),
        ("Pair<Policy<int>, {}>, char", "Pair<hub<int, long>, {}>, char"),
        ("Pair<{}, Tile<1>>, Policy<int>", "Pair<{}, Tile<1>>, hub<int, long>"),
    ],
)
def test_type_rename_needs_four_pairs(old, new):
    assert is_rename_detected(old, new)
    assert not is_rename_detected(old, new, sizes=(10, 20, 30))


def test_masking_preserves_argument_boundaries():
    old = [make_kernel(f"k<Policy<int>, {n}, A<B>, C>()", n) for n in range(1, 5)]
    for arguments in ("A<B, C>", "A, <B>C", "A<B>C"):
        new = [make_kernel(f"k<hub<int, long>, {n}, {arguments}>()", 50 + n) for n in range(1, 5)]
        assert {status for status, *_ in pair_kernels(old, new)} == {"added", "removed"}


def test_established_type_rename_pairs_further_kernels():
    old = [make_kernel(f"k<Policy<{n}>, {n}>()", n) for n in range(1, 6)]
    new = [make_kernel(f"k<hub<{n}{', 0' * (n == 5)}>, {n}>()", 50 + n) for n in range(1, 6)]
    assert ("changed?", 5, 55) in pair_kernels(old, new)


def test_surplus_identical_kernel_is_added():
    old, new = (
        [make_static_kernel("k()", source=str(n)) for n in range(count)] for count in (1, 2)
    )
    assert pair_kernels(old, new) == [("added", None, 100)]


def test_renumbered_changed_lambdas_pair_by_size():
    old = make_lambda_kernel(0, 10), make_lambda_kernel(1, 90)
    new = make_lambda_kernel(2, 91), make_lambda_kernel(3, 11)
    assert pair_kernels(old, new) == [("changed?", 10, 11), ("changed?", 90, 91)]
