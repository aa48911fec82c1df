"""Pairing of old and new files, and of kernel instances."""

import pytest

import cubinsize
from cubinsize.model.snapshot import File
from cubinsize.pairing.files import pair_files
from tests.builder import make_kernel, make_snapshot


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("old/a/lib.so old/b/lib.so", "new/a/lib.so new/b/lib.so"),
        ("x/liba.so.1 x/liba.so.2", "y/liba.so.1 y/liba.so.2"),
        ("a/lib.so.1 b/lib.so.1", "a/lib.so.2 b/lib.so.2"),
        ("a/lib.so.1 b/lib.so.2", "c/lib.so.1 d/lib.so.2"),
        ("a/libx-1.2.so b/liby-3f2a9c1d.so", "c/libx-1.3.so d/liby-00c0ffee.so"),
        ("a\\lib.dll b\\lib.dll", "out/a/lib.dll out/b/lib.dll"),
        ("same.so before.so", "same.so after.so"),
    ],
)
def test_files_are_paired_in_any_order(old, new):
    old, new = ([File(name, 1) for name in names.split()] for names in (old, new))
    assert pair_files(old, new[::-1])[0].tolist() == [1, 0]


def test_paths_are_relative_to_the_package():
    old = [File(f"{wheel}/{path}", 1, wheel) for wheel, path in (("p", "a/l.so"), ("q", "b/l.so"))]
    new = [File(f"r/{path}", 1, "r") for path in ("b/l.so", "a/l.so")]
    assert pair_files(old, new)[0].tolist() == [1, 0]


def test_unrelated_files_are_not_paired():
    old, new = pair_files([File("a.so", 1), File("b.so", 1)], [File("c.so", 1), File("d.so", 1)])
    assert len({*old.tolist(), *new.tolist()}) == 4


def test_instances_pair_by_file_before_code():
    old = make_snapshot(make_kernel("k()", 10, file="a.so"), make_kernel("k()", 90, file="b.so"))
    new = make_snapshot(make_kernel("k()", 90, file="a.so"), make_kernel("k()", 10, file="b.so"))
    assert [change.status for change in cubinsize.diff(old, new).kernels] == ["changed"]


@pytest.mark.parametrize("files", [("l.so", "l.so", "l.so"), ("a.so", "c.so", "d.so")])
def test_instances_with_equal_code_pair_first(files):
    other = [make_kernel("other()", file=name) for name in ("x.so", "y.so")]
    old = make_snapshot(make_kernel("k()", 90, file=files[0]), *other)
    new = make_snapshot(
        make_kernel("k()", 10, file=files[1], source="a.cu"),
        make_kernel("k()", 90, file=files[2], source="b.cu"),
        *other,
    )
    assert not cubinsize.diff(old, new).kernels


def test_moved_and_changed_instance_is_paired():
    other = [make_kernel("other()", file=name) for name in ("a.so", "b.so")]
    old = make_snapshot(make_kernel("k()", 10, file="a.so"), *other)
    (change,) = cubinsize.diff(
        old, make_snapshot(make_kernel("k()", 20, file="b.so"), *other)
    ).kernels
    assert tuple(change.metrics["instructions"]) == (10, 20)


@pytest.mark.parametrize("pattern", ["before", "after"])
def test_renamed_kernel_is_selected_by_either_name(pattern):
    old = make_snapshot(make_kernel("before::k()", 10), make_kernel("other()", 1))
    new = make_snapshot(make_kernel("after::k()", 20), make_kernel("other()", 2))
    assert tuple(cubinsize.diff(old, new, match=pattern).selected["instructions"]) == (10, 20)


def get_removed_and_added_files(old, new):
    old, new = (
        make_snapshot(
            *(make_kernel(f"{name}()", file=file) for file, names in side.items() for name in names)
        )
        for side in (old, new)
    )
    result = cubinsize.diff(old, new)
    return result.removed_files, result.added_files


def test_renamed_library_pairs_by_majority_of_kernels():
    old = {"a.so": "abc", "b.so": "de", "c.so": "f"}
    assert get_removed_and_added_files(old, {"x.so": "f", "y.so": "ab", "z.so": "de"}) == ([], [])
    halves = {"x.so": "f", "y.so": "abc", "z.so": "dq", "w.so": "r"}
    assert get_removed_and_added_files(old, halves) == (["b.so"], ["w.so", "z.so"])


def test_paired_library_is_not_paired_again_by_content():
    result = get_removed_and_added_files(
        {"a.so": "a", "b.so": "b"}, {"a.so": "b", "x.so": "a", "y.so": "c"}
    )
    assert result == (["b.so"], ["x.so", "y.so"])
    merged = get_removed_and_added_files({"a.so": "ab", "b.so": "c"}, {"x.so": "abc"})
    assert merged == (["b.so"], [])


def test_files_with_equal_base_names_are_not_paired_by_order():
    old, new = (
        [File(f"{directory}/lib.so", 1) for directory in directories]
        for directories in ("ab", "cd")
    )
    assert pair_files(old, new)[0].tolist() == [2, 3]


def test_single_file_path_is_relative_to_the_directory():
    old, new = [File("a/b/lib.so", 1)], [File("c/lib.so", 1), File("c/b/lib.so", 1)]
    assert pair_files(old, new)[0].tolist() == [0]


def test_changed_instance_pairs_within_the_file():
    def get_instruction_changes(old, new):
        old, new = (
            make_snapshot(
                *(make_kernel("k()", size, file=file, source=f"{size}.cu") for file, size in side)
            )
            for side in (old, new)
        )
        return [
            tuple(change.metrics["instructions"]) for change in cubinsize.diff(old, new).kernels
        ]

    assert get_instruction_changes([("b.so", 10)], [("a.so", 50), ("b.so", 20)]) == [(10, 20)]
    assert get_instruction_changes(
        [("a.so", 20), ("b.so", 20)], [("a.so", 10), ("b.so", 10), ("b.so", 20)]
    ) == [(40, 30)]


def test_moved_instance_pairs_by_code_or_else_by_name():
    unchanged = [make_kernel(f"in_{name}()", file=f"{name}.so") for name in "abc"]
    old = make_snapshot(make_kernel("k()", 90, file="a.so"), *unchanged)
    twice = make_snapshot(
        make_kernel("k()", 10, file="b.so"), make_kernel("k()", 90, file="c.so"), *unchanged
    )
    assert not cubinsize.diff(old, twice).kernels
    (change,) = cubinsize.diff(
        old, make_snapshot(make_kernel("k()", 10, file="b.so"), *unchanged)
    ).kernels
    assert (change.status, *change.metrics["instructions"]) == ("changed", 90, 10)
