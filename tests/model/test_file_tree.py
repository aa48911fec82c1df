"""The shipped files of a snapshot, and which total is its size."""

import pytest

import cubinsize
from tests.conftest import TESTDATA
from tests.samples import make_archive, make_zip, read_sample

LIBRARY = read_sample("libsmall.so")
WHEEL = make_zip({"libsmall.so": LIBRARY})


def test_static_archive_is_one_node_with_all_members():
    archive = make_archive(("a.o", read_sample("small.o")), ("b.o", read_sample("helper.o")))
    snapshot = cubinsize.measure({"lib.a": archive})
    (node,) = snapshot.file_tree.shipped_files
    assert (node.name, node.bytes, node.is_link_input) == ("lib.a", len(archive), True)
    assert snapshot.file_tree.node_by_file == [node] * 3  # two members and the remainder


def test_equally_named_files_of_joined_snapshots_are_separate_nodes():
    snapshot = cubinsize.measure([cubinsize.measure({"lib.so": LIBRARY}) for _ in range(2)])
    nodes = [(node.name, node.bytes) for node in snapshot.file_tree.shipped_files]
    assert nodes == [("lib.so", len(LIBRARY)), ("lib.so#2", len(LIBRARY))]


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [([LIBRARY], "file_bytes"), ([WHEEL], "package_bytes"), ([WHEEL, LIBRARY], "file_bytes")],
    ids=["loose", "packaged", "mixed"],
)
def test_size_metric_is_package_bytes_only_if_every_file_is_packaged(inputs, expected):
    assert cubinsize.measure(inputs).size_metric == expected


def test_format_1_snapshot_has_package_size_without_breakdown():
    snapshot = cubinsize.load_snapshot(TESTDATA / "snapshots" / "format-1.snapshot")
    assert (snapshot.size_metric, snapshot.is_packaged) == ("package_bytes", False)
    assert snapshot.file_tree.shipped_files == []
