"""Two builds that are measured together each give the same result as alone."""

import numpy as np
import pytest

import cubinsize
from cubinsize.measuring import batch
from cubinsize.measuring.pair import measure_pair
from cubinsize.model.rows import UNKNOWN
from tests.conftest import TESTDATA, get_library
from tests.samples import make_zip

A, B, C = (
    (TESTDATA / name).read_bytes()
    for name in (
        "findings/explosion.fatbin",
        "findings/spill.fatbin",
        "reading/built/calls-debug.fatbin",
    )
)
ONLY_WHERE_CHANGED = {"mix", "fp64_instructions"}


@pytest.mark.parametrize("batch_bytes", [1, 1 << 26])
@pytest.mark.parametrize(
    "fatbins",
    [([A, B], [B, A]), ([A, B], [C, A]), ([A, A, B], [B, A]), ([A], [A, C, A]), ([A], [B])],
    ids=["swapped", "replaced", "fewer-twins", "more-twins", "nothing-shared"],
)
def test_pair_measurement_equals_separate_measurements(fatbins, batch_bytes, monkeypatch):
    builds = [b"".join(build_fatbins) for build_fatbins in fatbins]
    alone = [*map(cubinsize.measure, builds)]
    monkeypatch.setattr(batch, "_BATCH_BYTES", batch_bytes)
    with measure_pair(*builds, workers=1) as pair:
        for (snapshot, _), expected in zip(pair, alone, strict=True):
            assert (snapshot.images, snapshot.symbols) == (expected.images, expected.symbols)
            assert np.array_equal(snapshot.calls, expected.calls)
            for name in vars(expected.rows).keys() - ONLY_WHERE_CHANGED:
                assert np.array_equal(getattr(snapshot.rows, name), getattr(expected.rows, name))
            is_known = snapshot.rows.fp64_instructions != UNKNOWN
            assert (snapshot.rows.fp64_instructions == expected.rows.fp64_instructions)[
                is_known
            ].all()


def test_fatbin_in_both_builds_is_decompressed_once(monkeypatch):
    # Less the headers.
    images = sum(len(cubinsize.measure(fatbin).images) - 1 for fatbin in (A, B, C))
    decompress_calls, decompress = [], batch.decompress_into
    monkeypatch.setattr(
        batch, "decompress_into", lambda *arguments: decompress_calls.append(decompress(*arguments))
    )
    cubinsize.diff(A + B, C + A, workers=1)
    assert len(decompress_calls) == images


def test_host_code_is_analyzed_only_if_file_changed():
    def get_statuses(old, new):
        with measure_pair(old, new) as pair:
            return [
                measured_images.snapshot.files[0].reachability_status for measured_images in pair
            ]

    assert get_statuses(get_library(), get_library("head-dim")) == ["read", "read"]
    assert get_statuses(get_library(), get_library()) == ["unread", "unread"]


def test_only_files_with_changed_host_code_are_analyzed():
    same = TESTDATA / "findings/librdc.so"
    with measure_pair([get_library(), same], [get_library("head-dim"), same]) as (_, (new, _)):
        assert [file.reachability_status for file in new.files] == ["read", "unread"]


def test_host_code_of_equal_size_is_analyzed_if_kernels_changed():
    old = (TESTDATA / "launches/sizes.so").read_bytes()
    new = old.replace(b"4copyIiL", b"4copyIjL")  # unsigned int in the place of int
    with measure_pair(old, new) as pair:
        assert [
            measured_images.snapshot.files[0].reachability_status for measured_images in pair
        ] == ["read", "read"]


def test_host_code_is_analyzed_if_kernels_and_size_are_equal():
    old = get_library().read_bytes()
    new = old.replace(b"GCC: (", b"gcc: (")
    with measure_pair(old, new) as pair:
        assert [images.snapshot.files[0].reachability_status for images in pair] == ["read", "read"]


def test_package_member_without_device_code_is_not_reopened():
    host_library = (TESTDATA / "host/libtool.so").read_bytes()
    package = make_zip({"libtool.so": host_library, "libattention.so": get_library().read_bytes()})
    assert not cubinsize.diff(package, package).causes
