"""The layout and sentences of `diff`."""

import re
from copy import replace

import pytest
from hypothesis import given

import cubinsize
from tests.builder import make_kernel, make_snapshot
from tests.commands.test_diff import diff_variants, inputs, measure, measure_ptx
from tests.commands.test_diff_causes import NOISE, make_members, make_toolkit_upgrade
from tests.commands.test_diff_mix import diff_builds
from tests.conftest import TESTDATA, get_library, get_snapshot
from tests.samples import make_zip


def render_unwrapped(result):
    return " ".join(cubinsize.render(result).split())


def render_first_line(old, new):
    return cubinsize.render(cubinsize.diff(old, new), width=200).splitlines()[0]


def assert_fits_screen(result):
    lines = cubinsize.render(result, width=80).splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 80


@given(inputs, inputs)
def test_any_pair_fits_40_lines_of_80_columns(old, new):
    assert_fits_screen(cubinsize.diff(measure(old), measure(new)))


def test_top_shows_the_rows_that_do_not_fit():
    old = make_snapshot(make_kernel("k()"))
    new = make_snapshot(
        *(make_kernel(f"added{index}_kernel()", 200 + index) for index in range(90))
    )
    assert_fits_screen(cubinsize.diff(old, new))
    assert "--top 0" in render_unwrapped(cubinsize.diff(old, new))
    text = render_unwrapped(cubinsize.diff(old, new, top=0))
    assert all(f"added{index}_kernel()" in text for index in range(90))


def test_first_line_names_both_builds_and_the_change():
    old, new = get_library(), get_library("head-dim")
    growth = (new.stat().st_size - old.stat().st_size) / 1000
    assert render_first_line(old, new).startswith(
        f"libattention.so base -> head-dim: the size on disk grew by {growth:.1f} kB"
    )
    wheels = (
        make_snapshot(make_kernel("k()"), package=(f"app-{version}-py3-none-any.whl", 500))
        for version in ("1.4.0", "1.5.0")
    )
    assert render_first_line(*wheels) == "app 1.4.0 -> 1.5.0: the package stayed at 500 B."
    labeled = (replace(get_snapshot(), label=label) for label in ("v1", "v2"))
    assert render_first_line(*labeled).startswith("libattention.so v1 -> v2:")


def test_instruction_counts_name_their_architectures():
    text = render_unwrapped(diff_variants("unroll"))
    assert re.search(r"Instructions 937 -> 1,119 \+182 \+19.4% sm_80 \+ sm_90", text)
    assert "registers 20 -> 40 on sm_90" in text
    assert "on sm_90: +28 FP32, +28 integer and +28 global memory instructions." in text


def test_cause_names_the_shared_argument():
    result = cubinsize.diff(
        get_library(), get_library("head-dim"), source_roots=TESTDATA / "attention"
    )
    assert str(result.causes[0].message) == (
        "attention_kernel has 6 new instantiations, all with HeadDim = 128 (attention.cu:19)"
    )
    assert str(diff_variants("base", old="head-dim").causes[0].message) == (
        "attention_kernel lost 6 instantiations, all with argument 2 = 128"
    )


def test_new_kernel_has_the_same_size_in_column_and_sentence():
    old = make_kernel("first()")
    new = make_kernel("second()", 50, source="new.cu")
    text = render_unwrapped(cubinsize.diff(make_snapshot(old), make_snapshot(old, new)))
    assert "+900 B second() is new, +900 B uncompressed with its images' tables" in text


def test_libraries_are_named_without_their_common_prefix():
    old, new = (
        make_snapshot(*(make_kernel("k()", file=f"libk_cuda{version}.so") for version in versions))
        for versions in ((121, 128), (128, 134, 135))
    )
    assert "libraries: cuda134 and cuda135 added, cuda121 removed" in render_unwrapped(
        cubinsize.diff(old, new)
    )


def test_file_without_device_code_is_named():
    result = cubinsize.diff(make_zip(make_members()), make_zip(make_members(weights=NOISE)))
    assert "1 file without CUDA code: weights (added)" in render_unwrapped(result)


@pytest.mark.parametrize(
    ("edit", "phrase"),
    [
        ("double", "new FP64"),
        ("rolled", "less loop unrolling"),
        ("division", "a new integer division"),
        ("local", "new use of local memory"),
        ("no_tensor", "fewer tensor-core instructions"),
    ],
)
def test_answer_names_the_indicator(edit, phrase):
    answer = cubinsize.render(diff_builds(edit), width=80).partition("\n\n")[0].splitlines()
    assert len(answer) <= 2
    assert " ".join(answer).endswith(f"1 kernel has {phrase}.")


def test_heuristic_match_is_marked_once():
    assert render_unwrapped(diff_variants("unroll-renamed")).count("heuristic") == 1
    assert "heuristic" not in render_unwrapped(diff_variants("unroll"))


def test_compiler_changes_are_one_line():
    text = render_unwrapped(make_toolkit_upgrade())
    assert "31 kernels changed, 30 of them with toolkit 13.0 (was 12.9)" in text
    assert "edited()" in text
    assert not re.search(r"k\d", text)


def test_regressions_are_listed_first():
    large = [make_kernel(f"large{index}()", 9000) for index in range(9)]
    old = make_snapshot(make_kernel("small()"))
    new = make_snapshot(make_kernel("small()", spills=2), *large)
    table = cubinsize.render(cubinsize.diff(old, new)).split("\nStatus")[1]
    assert "small()" in table.splitlines()[2]


def test_setting_appears_once_with_finding_and_without_kernels():
    text = render_unwrapped(diff_variants("debug"))
    assert text.count("-G is now on (was off)") == 1
    assert "device-debug" in text
    assert "attention_kernel<" not in text


def test_recompiled_kernels_are_counted():
    old, new = (make_snapshot(make_kernel("k()", code=code)) for code in ("old", "new"))
    assert "0 changed, 1 recompiled" in render_unwrapped(cubinsize.diff(old, new))


def test_unknown_metrics_are_not_zero():
    assert "1 not compared (no common architecture)" in render_unwrapped(
        cubinsize.diff(measure_ptx("sm_80", 1), measure_ptx("sm_90", 50))
    )
    assert render_unwrapped(
        cubinsize.diff(measure_ptx("sm_80", 1), measure_ptx("sm_80", 50))
    ).endswith(" -")
    directory = TESTDATA / "snapshots"
    result = cubinsize.diff(directory / "format-1.snapshot", directory / "app.whl")
    assert "could not be compared" in render_unwrapped(result)
