"""Edge cases of `diff` and `check` that need synthetic snapshots."""

import zipfile

import pytest

import cubinsize
from cubinsize.model.rows import UNKNOWN
from tests.builder import INSTRUCTION_BYTES, TABLE_BYTES, make_kernel, make_snapshot, run_check
from tests.conftest import get_library
from tests.samples import make_zip, read_sample


@pytest.mark.parametrize(
    "metric",
    ["registers", "stack_bytes", "spills", "shared_bytes", "constant_bytes", "parameter_bytes"],
)
def test_diff_marks_kernel_changed_when_only_resource_differs(metric):
    old, new = (make_snapshot(make_kernel("k()", **{metric: value})) for value in (40, 48))
    (change,) = cubinsize.diff(old, new).kernels
    assert change.status == "changed"
    assert tuple(change.metrics[metric]) == (40, 48)
    assert not cubinsize.diff(make_snapshot(make_kernel("k()", **{metric: UNKNOWN})), new).kernels


def test_diff_attributes_non_kernel_bytes_to_other_cause():
    old = make_snapshot(make_kernel("a()"), make_kernel("b()"))
    (cause,) = cubinsize.diff(
        old, make_snapshot(make_kernel("a()"), make_kernel("b()", source="b.cu"))
    ).causes
    assert (cause.id, cause.bytes, cause.file_bytes) == ("other", TABLE_BYTES, TABLE_BYTES)


def test_diff_attributes_compression_noise_to_other_cause():
    old, new = (
        make_snapshot(
            make_kernel("k()", image={"codec": "zstd", "stored_bytes": size}), host_bytes=size
        )
        for size in (500, 510)
    )
    result = cubinsize.diff(old, new)
    assert [(cause.id, cause.file_bytes) for cause in result.causes] == [("other", 10)]


def test_check_limits_kernel_by_largest_instance_and_template_by_sum():
    build = make_snapshot(
        make_kernel("k()", 60, source="a.cu"), make_kernel("k()", 70, source="b.cu")
    )
    assert run_check("[[kernel]]\ninstructions = 70", build).passed
    assert run_check("[[kernel]]\ninstructions = 69", build).violations[0].value == 70
    assert run_check("[[template]]\ninstructions = 129", build).violations[0].value == 130


@pytest.mark.parametrize(("other_stack_bytes", "limit"), [(UNKNOWN, 900), (8, 110)])
def test_tighten_keeps_limit_when_value_is_partly_unknown(tmp_path, other_stack_bytes, limit):
    file = tmp_path / "cubinsize.toml"
    file.write_text("[[kernel]]\nstack_bytes = 900\n")
    build = make_snapshot(
        make_kernel("a()", stack_bytes=100), make_kernel("b()", stack_bytes=other_stack_bytes)
    )
    cubinsize.update_budget(build, file, update=False, tighten=True)
    assert file.read_text() == f"[[kernel]]\nstack_bytes = {limit}\n"


def test_growth_limit_is_unchecked_when_baseline_is_partly_unknown():
    old = make_snapshot(make_kernel("a()"), make_kernel("b()", arch="compute_80"))
    rule = '[[total]]\ngrowth = { instructions = "1%" }'
    result = run_check(rule, make_snapshot(make_kernel("a()"), make_kernel("b()")), baseline=old)
    assert result.passed
    assert [entry.metric for entry in result.unchecked] == ["instructions"]


def test_diff_attributes_retained_link_input_to_relocatable_cause():
    link_input_fields = {"is_relocatable": True, "was_linked": True, "is_retained_link_input": True}
    linked = make_kernel("k()", source="link", image={"is_linked": True})
    old, new = (
        make_snapshot(linked, make_kernel("k()", size, image=link_input_fields))
        for size in (100, 110)
    )
    (cause,) = cubinsize.diff(old, new).causes
    assert (cause.id, cause.bytes) == ("relocatable", 10 * INSTRUCTION_BYTES)


def test_template_violation_has_argument_shared_by_new_instantiations():
    old, new = (
        make_snapshot(
            *(make_kernel(f"k<{kind}, {size}>()") for kind in ("int", "float") for size in sizes)
        )
        for sizes in ((32, 64), (32, 64, 128))
    )
    (violation,) = run_check("[[template]]\ninstantiations = 4", new, baseline=old).violations
    assert (violation.value, violation.limit) == (6, 4)
    assert (violation.argument.position, violation.argument.values) == ("2", ["128"])


def test_diff_ranks_causes_by_file_size_when_some_file_is_not_packaged():
    wheels = [
        make_zip({"lib.so": read_sample("libsmall.so"), "a.py": bytes(size)}, zipfile.ZIP_STORED)
        for size in (100, 200)
    ]
    result = cubinsize.diff([wheels[0], get_library()], [wheels[1], get_library("head-dim")])
    ids = [cause.id for cause in result.causes]
    assert ids.index("new-kernels") < ids.index("other-files")
