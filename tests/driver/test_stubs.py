"""Stub detection. Each kernel's name in testdata/gpus/bodies.cu gives its expected class."""

import pytest

import cubinsize
from cubinsize.driver.stubs import find_stub_rows
from cubinsize.model.rows import BodyKind
from tests.builder import make_kernel, make_snapshot
from tests.driver.test_choice import RECORDED_RESULTS, get_gpu_build_path


@pytest.mark.parametrize(
    ("fatbin", "arch", "prefixes"),
    [
        ("bodies", "sm_75", ("stub_", "always_")),
        ("bodies", "sm_86", ("stub_", "always_")),
        ("bodies", "compute_80", ("stub_", "always_")),
        ("bodies", "sm_90", ("always_",)),
        ("bodies-rdc", "sm_80", ("stub_", "always_")),
        ("bodies-52", "sm_52", ("stub_", "always_")),
        ("bodies-52", "sm_120", ("always_",)),
    ],
)
def test_stub_detection_separates_stubs_from_small_kernels(fatbin, arch, prefixes):
    snapshot = cubinsize.measure(get_gpu_build_path(f"{fatbin}.fatbin"))
    rows = snapshot.rows
    is_stub_by_name = {
        snapshot.names[rows.symbol[row]]: is_stub
        for row, is_stub in enumerate(find_stub_rows(snapshot).tolist())
        if rows.is_kernel[row] and snapshot.images[rows.image[row]].arch == arch
    }
    assert len(is_stub_by_name) == 24
    assert is_stub_by_name == {name: name.startswith(prefixes) for name in is_stub_by_name}


def test_identical_code_excludes_stubs():
    def get_finding_ids(body):
        equal_kernels = [
            make_kernel(name, 20_000, code="same", body=body) for name in ("a()", "b()")
        ]
        return [finding.id for finding in cubinsize.report(make_snapshot(*equal_kernels)).findings]

    assert "identical-code" in get_finding_ids(BodyKind.NONTRIVIAL)
    assert "identical-code" not in get_finding_ids(BodyKind.TRAPS)


def test_max_threads_matches_largest_block_launched_on_gpu():
    rows = cubinsize.report(get_gpu_build_path("bounds.fatbin"), sort="max_threads").rows
    max_threads = {row.kernel: row.max_threads for row in rows if row.kernel}
    assert max_threads == RECORDED_RESULTS["largest_launch"]
    assert list(max_threads.values()) == sorted(max_threads.values())


def test_max_threads_of_group_is_minimum_over_instances():
    snapshot = make_snapshot(
        make_kernel("k()", max_threads=896), make_kernel("k()", arch="sm_90", max_threads=512)
    )
    assert cubinsize.report(snapshot).rows[0].max_threads == 512
