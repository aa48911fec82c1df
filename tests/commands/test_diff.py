"""Each variant of the test library differs from `base` in one way, which the diff must name."""

import shutil
import zipfile
from collections import Counter
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cubinsize
from tests.builder import make_kernel, make_snapshot
from tests.conftest import TESTDATA, get_library, get_snapshot

VARIANTS = sorted(path.parent.name for path in TESTDATA.glob("attention/*/*.so"))
BUILDS = [
    *map(get_library, VARIANTS),
    *sorted(TESTDATA.glob("names/lib*")),
    TESTDATA / "findings/librdc.so",
]
KERNEL_CAUSES = {"new-kernels", "removed-kernels", "changed-kernels", "copies"}
measure = cache(cubinsize.measure)


def diff_variants(new, old="base", **options):
    return cubinsize.diff(get_snapshot(old), get_snapshot(new), **options)


def count_statuses(result):
    return Counter(change.status for change in result.kernels)


def list_cause_ids(result):
    return [cause.id for cause in result.causes]


def test_moved_source_and_comment_change_nothing():
    result = diff_variants("moved")
    assert not result.kernels
    assert not result.settings
    assert set(list_cause_ids(result)) <= {"other", "host"}


def test_added_argument_value_is_named():
    result = diff_variants("head-dim")
    assert count_statuses(result) == {"added": 6}
    assert all(", 128, " in change.kernel for change in result.kernels)
    assert list_cause_ids(result)[0] == "new-kernels"
    (template,) = result.causes[0].facts.costliest
    assert (template.kernels, template.argument.position, template.argument.values) == (
        6,
        "2",
        ["128"],
    )


def test_removed_argument_value_is_named():
    result = diff_variants("base", old="head-dim")
    assert count_statuses(result) == {"removed": 6}
    (template,) = result.causes[0].facts.costliest
    assert (template.status, template.argument.values) == ("removed", ["128"])


def test_shifted_lambda_numbers_add_only_the_new_kernels():
    result = diff_variants("element-type")
    assert count_statuses(result) == {"added": 2, "renamed": 4}
    # The new type comes first, so it takes the lambda names that have no number.
    assert not any(
        "'lambda0'" in change.kernel or "'lambda1'" in change.kernel
        for change in result.kernels[:2]
    )
    assert not any(change.is_guess for change in result.kernels)


@pytest.mark.parametrize(("variant", "count"), [("defaulted", 12), ("namespace", 18)])
def test_renamed_kernels_are_not_added_or_removed(variant, count):
    result = diff_variants(variant)
    assert count_statuses(result) == {"renamed": count}
    assert not KERNEL_CAUSES & set(list_cause_ids(result))
    for change in result.kernels:
        restored = change.kernel.replace("transformer::", "demo::").replace(", 2>", ">")
        assert (restored, change.is_guess) == (change.old_kernel, False)


@pytest.mark.parametrize(
    ("old", "new"),
    [("base", "unroll"), ("compressed", "compressed-unroll"), ("base", "unroll-renamed")],
)
def test_raised_unroll_factor_changes_one_kernel(old, new):
    result = diff_variants(new, old)
    (change,) = (candidate for candidate in result.kernels if candidate.status != "renamed")
    assert (change.status, change.old_kernel) == ("changed", "demo::smooth_kernel(float*, int)")
    assert change.is_guess == (new == "unroll-renamed")
    assert change.metrics["instructions"].delta == result.totals["instructions"].delta > 2 * 28
    assert change.metrics["registers"].delta > 0
    (cause,) = (candidate for candidate in result.causes if candidate.id in KERNEL_CAUSES)
    assert cause.id == "changed-kernels"
    assert cause.file_bytes_is_estimate == (old == "compressed")
    assert not result.settings


@pytest.mark.parametrize(
    ("variant", "cause", "arch"), [("arch", "architectures", "sm_75"), ("ptx", "ptx", "compute_90")]
)
def test_added_target_changes_no_kernel(variant, cause, arch):
    result = diff_variants(variant)
    (row,) = cubinsize.report(get_snapshot(variant), by="arch", arch=arch).rows
    assert not result.kernels
    assert result.settings[0].added == [arch]
    first = result.causes[0]
    assert (first.id, first.bytes, first.file_bytes) == (cause, row.bytes, row.stored_bytes)
    assert not first.file_bytes_is_estimate


@pytest.mark.parametrize(
    ("variant", "setting", "cause"),
    [
        ("debug", "-G", "debug-info"),
        ("lineinfo", "-lineinfo", "debug-info"),
        ("rdc", "-rdc", "relocatable"),
        ("compressed", "compression", "compression"),
    ],
)
@pytest.mark.parametrize("is_reversed", [False, True])
def test_changed_setting_is_first_cause_and_no_kernel_is(cli, variant, setting, cause, is_reversed):
    pair = [get_library(), get_library(variant)][:: -1 if is_reversed else 1]
    data = cli("diff", *pair, "--format", "json").json
    assert (data["settings"][0]["name"], data["causes"][0]["id"]) == (setting, cause)
    assert not KERNEL_CAUSES & {entry["id"] for entry in data["causes"]}


def test_stronger_compression_is_a_setting():
    result = diff_variants("compressed-size", old="compressed")
    assert [(setting.name, setting.new) for setting in result.settings] == [
        ("compression", "stronger")
    ]
    assert "compression" in list_cause_ids(result)


def test_only_introduced_findings_are_new():
    assert [finding.id for finding in diff_variants("debug").new_findings] == ["device-debug"]
    assert not diff_variants("base", old="debug").new_findings


def test_second_instance_is_not_a_new_kernel():
    first, second = (make_kernel("k()", source=source) for source in ("a.cu", "b.cu"))
    result = cubinsize.diff(make_snapshot(first), make_snapshot(first, second))
    assert not result.kernels
    assert list_cause_ids(result) == ["copies"]


def test_files_are_paired_across_versions(tmp_path):
    for version, first, second in (("1.0", "base", "arch"), ("2.1", "unroll", "arch")):
        with zipfile.ZipFile(tmp_path / f"app-{version}.whl", "w") as wheel:
            wheel.write(get_library(first), f"app/libfirst.so.{version}")
            wheel.write(get_library(second), f"app-{version}.data/libsecond-{version}.so")
    old, new = (cubinsize.measure(path) for path in sorted(tmp_path.iterdir()))
    (group,) = cubinsize.diff(old, new, by="file").groups()
    assert group.keys["file"].endswith("libfirst.so.2.1")
    assert group.metrics["kernels"] == (18, 18)


def test_static_kernels_with_one_name_are_paired_one_to_one():
    old, new = (measure(TESTDATA / "names" / name) for name in ("libsources.so", "librdc.so"))
    assert not cubinsize.diff(old, new, match=["same", "hidden"]).kernels


def test_different_code_of_equal_size_is_recompiled():
    rows = get_snapshot().rows
    other = replace(get_snapshot(), rows=replace(rows, fingerprint=rows.fingerprint * 3))
    result = cubinsize.diff(get_snapshot(), other)
    assert count_statuses(result) == {"recompiled": 18}
    assert not result.causes
    assert not cubinsize.diff(get_snapshot(), replace(other, fingerprint_version=99)).kernels


def test_filter_selects_renamed_kernel_by_either_name():
    for pattern in ("demo::smooth", "transformer::smooth"):
        result = diff_variants("unroll-renamed", match=pattern)
        assert count_statuses(result) == {"changed": 1}
        assert sum(cause.bytes for cause in result.causes) == result.selected["bytes"].delta


@pytest.mark.parametrize("path", BUILDS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_self_diff_is_empty(path):
    result = cubinsize.diff(measure(path), cubinsize.measure(path))
    assert (result.settings, result.causes, result.kernels, result.groups()) == ([], [], [], [])


inputs = st.lists(st.sampled_from(BUILDS), min_size=1, max_size=3, unique=True).map(tuple)


@given(
    inputs,
    inputs,
    st.sampled_from(["kernel", "template,arch", "source", "file,category", "operation"]),
)
def test_causes_and_groups_sum_to_the_change(old, new, by):
    result = cubinsize.diff(measure(old), measure(new), by=by)
    on_disk = sum(path.stat().st_size for path in new) - sum(path.stat().st_size for path in old)
    assert sum(cause.file_bytes for cause in result.causes) == on_disk
    assert sum(cause.bytes for cause in result.causes) == result.totals["bytes"].delta
    assert (
        sum(group.metrics["bytes"].delta for group in result.groups())
        == result.totals["bytes"].delta
    )
    kernels = Counter(change.status for change in result.kernels if not change.device_function)
    assert kernels["added"] - kernels["removed"] == result.totals["kernels"].delta
    for cause in result.causes:
        if cause.file_bytes_is_estimate and not cause.id.startswith(("compression", "libraries")):
            assert abs(cause.file_bytes) <= abs(cause.bytes)


def test_csv_has_a_record_per_kernel(cli):
    lines = cli(
        "diff", get_library(), get_library("head-dim"), "--format", "csv"
    ).stdout.splitlines()
    assert [line.partition(",")[0] for line in lines] == ["status", *["added"] * 6]


def test_changed_kernel_cause_includes_the_ptx():
    old, new = get_snapshot("ptx"), get_snapshot("ptx-unroll")
    before, after = (cubinsize.report(snapshot, match="smooth").rows[0] for snapshot in (old, new))
    assert after.ptx_bytes > before.ptx_bytes
    (cause,) = (
        candidate for candidate in cubinsize.diff(old, new).causes if candidate.id in KERNEL_CAUSES
    )
    assert (cause.id, cause.bytes) == ("changed-kernels", after.bytes - before.bytes)


def measure_directory(path, **libraries):
    path.mkdir()
    for name, source in libraries.items():
        shutil.copy(source, path / name)
    return cubinsize.measure(path)


def test_setting_explains_only_code_built_with_it(tmp_path):
    old = measure_directory(tmp_path / "old", a=get_library(), b=TESTDATA / "names/libsources.so")
    new = measure_directory(
        tmp_path / "new",
        a=get_library("debug"),
        b=TESTDATA / "names/libstripped.so",
        c=TESTDATA / "findings/spill.fatbin",
    )
    result = cubinsize.diff(old, new)
    assert result.causes[0].bytes == diff_variants("debug").causes[0].bytes
    assert (result.added_files, result.removed_files) == (["c"], [])


def test_setting_that_moves_to_another_source_is_reported(tmp_path):
    old = measure_directory(tmp_path / "old", a=get_library(), b=get_library("debug"))
    new = measure_directory(tmp_path / "new", a=get_library("debug"), b=get_library())
    assert cubinsize.diff(old, new).settings[0].has_moved


def measure_ptx(target, line_count):
    body = "mov.u32 %r1, 0;\n" * line_count
    return cubinsize.measure(
        f".version 8.0\n.target {target}\n.visible .entry k()\n{{\n{body}}}\n".encode()
    )


def test_kernels_without_common_architecture_are_uncompared():
    result = cubinsize.diff(measure_ptx("sm_80", 1), measure_ptx("sm_90", 50))
    assert result.uncompared_kernels == 1


def test_instructions_are_unknown_without_sass():
    result = cubinsize.diff(measure_ptx("sm_80", 1), measure_ptx("sm_80", 50))
    assert result.kernels[0].metrics["ptx_lines"].delta == 49
    assert result.groups()[0].metrics["instructions"] == (None, None)


def test_builds_without_functions_can_be_compared():
    empty = cubinsize.measure(b".version 8.0\n.target sm_80\n")
    assert not cubinsize.diff(empty, empty).kernels
    assert count_statuses(cubinsize.diff(empty, measure_ptx("sm_80", 1))) == {"added": 1}
