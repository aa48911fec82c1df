"""Growth that a move, a rename or an ambiguous pairing could hide."""

import pytest

import cubinsize
from cubinsize.model.rows import UNKNOWN
from tests.builder import make_kernel, make_snapshot, make_static_kernel, run_check

RULE = '[[kernel]]\ngrowth = { instructions = "5%" }'
UNCHANGED_KERNELS = [make_kernel("a()", file="a.so"), make_kernel("b()", file="b.so")]


def get_growth_violations(old, new, rule=RULE):
    result = run_check(rule, make_snapshot(*new), baseline=make_snapshot(*old))
    return [(entry.baseline, entry.value) for entry in result.violations]


def test_growth_limit_follows_a_kernel_to_another_file():
    old = [*UNCHANGED_KERNELS, make_kernel("k()", 100, file="a.so")]
    assert get_growth_violations(
        old, [*UNCHANGED_KERNELS, make_kernel("k()", 106, file="b.so")]
    ) == [(100, 6)]
    assert (
        get_growth_violations(old, [*UNCHANGED_KERNELS, make_kernel("k()", 105, file="b.so")]) == []
    )


def test_moved_instance_is_compared_with_the_partner():
    old = [
        *UNCHANGED_KERNELS,
        make_kernel("k()", 100, file="a.so"),
        make_kernel("k()", 900, file="c.so"),
    ]
    assert get_growth_violations(
        old, [*UNCHANGED_KERNELS, make_kernel("k()", 200, file="b.so"), old[-1]]
    ) == [(100, 100)]


def test_additional_instance_is_compared_with_another_file():
    old = [*UNCHANGED_KERNELS, make_kernel("k()", 100, file="a.so")]
    assert get_growth_violations(old, [*old, make_kernel("k()", 300, file="b.so")]) == [(100, 200)]


def test_kernel_is_compared_within_the_file_and_architecture():
    instances = [("a.so", "sm_80", 100), ("b.so", "sm_80", 500), ("a.so", "sm_90", 900)]
    old = [make_kernel("k()", size, file=file, arch=arch) for file, arch, size in instances]
    assert get_growth_violations(old, [make_kernel("k()", 200, file="a.so"), *old[1:]]) == [
        (100, 100)
    ]


@pytest.mark.parametrize("rule", [RULE, '[[total]]\nfile = "new_x"\ngrowth = { instructions = 0 }'])
def test_growth_limit_follows_renamed_libraries(rule):
    old = [make_kernel("x()", 100, file="old_x.so"), make_kernel("y()", 700, file="old_y.so")]
    new = [make_kernel("x()", 150, file="new_x.so"), make_kernel("y()", 700, file="new_y.so")]
    assert get_growth_violations(old, new, rule) == [(100, 50)]


def test_ambiguous_pairing_does_not_hide_growth():
    old = [make_kernel("run<f()::'lambda'()>()", 100)]
    new = [make_kernel("run<f()::'lambda'()>()", 101), make_kernel("run<f()::'lambda0'()>()", 900)]
    (violation,) = run_check(RULE, make_snapshot(*new), baseline=make_snapshot(*old)).violations
    assert (violation.is_guess, violation.count, violation.subject) == (True, 2, new[1].name)
    assert (violation.baseline, violation.value) == (100, 901)


def test_ambiguous_group_uses_the_maximum_of_resources():
    old = [make_static_kernel("k()", 10, source="1"), make_static_kernel("k()", 90, source="2")]
    new = [make_static_kernel("k()", size, source=str(size)) for size in (11, 91)]
    rule = "[[kernel]]\ngrowth = { registers = 0 }"
    assert (
        get_growth_violations(old, [*new, make_static_kernel("k()", 500, source="3")], rule) == []
    )
    assert get_growth_violations(
        old, [*new, make_static_kernel("k()", 500, source="3", registers=33)], rule
    ) == [(32, 1)]
    assert (
        get_growth_violations(
            old, [*new, make_static_kernel("k()", 500, source="3", registers=UNKNOWN)], rule
        )
        == []
    )


def test_ambiguous_group_is_not_reported_if_a_member_is():
    old = [make_static_kernel("k()", 10, source="1"), make_static_kernel("k()", 90, source="2")]
    assert get_growth_violations(
        old, [make_static_kernel("k()", 11, source="1"), make_static_kernel("k()", 200, source="2")]
    ) == [
        (90, 110),
        (10, 1),
    ]


def test_identical_rebuild_passes_with_ambiguous_pairing():
    build = [
        make_static_kernel("k()", size, source=str(size), arch="compute_80")
        for size in (10, 20, 30)
    ]
    assert (
        get_growth_violations(build, build, "[[kernel]]\ngrowth = { bytes = 0, copies = 0 }") == []
    )


def test_template_without_a_baseline_value_is_unchecked():
    rule = "[[template]]\ngrowth = { instructions = 0 }"
    result = run_check(
        rule,
        make_snapshot(make_kernel("k()")),
        baseline=make_snapshot(make_kernel("k()", arch="compute_80")),
    )
    assert result.passed
    assert [entry.why for entry in result.unchecked] == ["not-in-baseline"]


def test_duplicate_ptx_names_pair_by_length_in_any_order():
    old, new = (
        [
            make_static_kernel("k()", size, source=str(index), arch="compute_80")
            for index, size in enumerate(sizes)
        ]
        for sizes in ((10, 20), (20, 10))
    )
    assert get_growth_violations(old, new, "[[kernel]]\ngrowth = { bytes = 0 }") == []


def test_ambiguous_group_may_grow_by_the_percentage():
    old = [make_kernel("run<f()::'lambda'()>()", 1000)]
    new = [make_kernel("run<f()::'lambda'()>()", 1001)]
    assert get_growth_violations(old, [*new, make_kernel("run<f()::'lambda0'()>()", 49)]) == []
    assert get_growth_violations(old, [*new, make_kernel("run<f()::'lambda0'()>()", 50)]) == [
        (1000, 51)
    ]


def test_partly_unknown_group_is_not_compared():
    old = [
        make_static_kernel("k()", 10, source="1", calls_indirectly=True),
        make_static_kernel("k()", 90, source="2"),
    ]
    new = [make_static_kernel("k()", size, source=str(size)) for size in (11, 91, 500)]
    assert (
        get_growth_violations(old, new, '[[kernel]]\ngrowth = { reachable_instructions = "50%" }')
        == []
    )


def test_overlapping_ambiguous_groups_are_merged():
    old = [make_kernel(f"v1::run<f()::'lambda{n}'()>()", size) for n, size in ((0, 100), (1, 500))]
    new = [make_kernel("v1::run<f()::'lambda0'()>()", 101)]
    new += [make_kernel(f"v2::run<f()::'lambda{n}'()>()", size) for n, size in ((1, 501), (2, 900))]
    assert get_growth_violations(old, new) == [(600, 902)]


def test_new_kernel_does_not_affect_the_verdict_of_another():
    old = make_snapshot(make_kernel("k()"))
    for size, passes in ((100, True), (200, False)):
        result = run_check(
            RULE,
            make_snapshot(make_kernel("k()", size), make_kernel("new()")),
            baseline=old,
            require_baseline=True,
        )
        assert (result.passed, len(result.unchecked)) == (passes, 1)


def test_removed_templates_and_kernels_cause_no_violation():
    rule = '[[template]]\ngrowth = { bytes = 0 }\n[generated]\n"gone(int)" = { registers = 1 }'
    assert (
        get_growth_violations(
            [make_kernel("gone(int)", 7), make_kernel("k()")], [make_kernel("k()")], rule
        )
        == []
    )


def test_device_function_that_was_only_ptx_does_not_grow_from_zero():
    old, new = (make_kernel("f()", arch=arch, is_kernel=False) for arch in ("compute_80", "sm_80"))
    assert get_growth_violations([old], [new], "[[template]]\ngrowth = { instructions = 0 }") == []


@pytest.mark.parametrize(
    ("old", "new", "passes"),
    [(100, 356, True), (100, 357, False), (4000, 5000, True), (4000, 5001, False)],
)
def test_growth_must_exceed_both_the_percentage_and_the_minimum(old, new, passes):
    old, new = (make_snapshot(make_kernel("k()", size)) for size in (old, new))
    rule = '[[kernel]]\ngrowth = { instructions = ["25%", 256] }'
    assert run_check(rule, new, baseline=old).passed is passes


def test_only_a_value_that_rose_gets_a_warning():
    old = make_snapshot(make_kernel("same()", 99), make_kernel("grows()", 96))
    new = make_snapshot(make_kernel("same()", 99), make_kernel("grows()", 97))
    result = run_check("[[kernel]]\ninstructions = 100", new, baseline=old)
    assert [entry.subject for entry in result.warnings] == ["grows()"]


def test_check_with_a_baseline_has_the_diff():
    old, new = make_snapshot(make_kernel("k()", 10)), make_snapshot(make_kernel("k()", 99))
    result = run_check("[[kernel]]\ninstructions = 50", new, baseline=old)
    assert cubinsize.as_dict(result)["diff"] == cubinsize.as_dict(cubinsize.diff(old, new))
    assert run_check("[[kernel]]\ninstructions = 50", new).diff is None
