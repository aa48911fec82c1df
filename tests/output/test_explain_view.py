"""The text that `explain` prints."""

import shlex
import shutil

import pytest

import cubinsize
from tests.builder import make_kernel, make_snapshot
from tests.commands.test_explain_kernel import INSTANTIATION, LINES, QUESTIONS
from tests.commands.test_explain_lines import find_section
from tests.commands.test_explain_template import SHAPES
from tests.commands.test_source_roots import ROOT, find_definition_line
from tests.conftest import TESTDATA, get_library, get_snapshot


def render_unwrapped(source, match, **options):
    return " ".join(cubinsize.render(cubinsize.explain(source, match=match, **options)).split())


def test_summary_comes_first_and_output_fits_a_screen(cli):
    outcome = cli("explain", QUESTIONS / "chemistry.fatbin", "--match", "react")
    verdict = " ".join(outcome.stdout.partition("\n\n")[0].split())
    assert "instructions on sm_90" in verdict
    assert "chemistry.cu:3" in outcome.stdout.split("\n\n")[1]
    assert "ceiling" not in outcome.stdout
    assert len(outcome.stdout.splitlines()) <= 40
    assert max(map(len, outcome.stdout.splitlines())) <= 100


def test_details_cover_largest_or_requested_architecture(cli):
    (kernel,) = cubinsize.explain(get_library(), match=INSTANTIATION).kernels
    small, large = sorted(kernel.archs, key=lambda cost: cost.instructions)
    assert small.instructions < large.instructions
    assert f"On {large.arch}\n" in cli("explain", get_library(), "--match", INSTANTIATION).stdout
    filtered = cli("explain", get_library(), "--match", INSTANTIATION, "--arch", small.arch).stdout
    assert f"On {small.arch}\n" in filtered
    assert large.arch not in filtered


def test_missing_line_info_suggests_lineinfo_flag(cli):
    assert (
        "build with -lineinfo"
        in cli("explain", get_library(), "--match", INSTANTIATION).unwrapped_stdout
    )
    with_lines = cli("explain", get_library("lineinfo"), "--match", INSTANTIATION).unwrapped_stdout
    assert "build with -lineinfo" not in with_lines
    assert "attention.cu:" in with_lines


def test_mix_is_unknown_before_sm_70(cli):
    old = TESTDATA / "lines" / "lineinfo-12.4-sm_52.cubin"
    assert (
        "Instruction mix: unknown before sm_70"
        in cli("explain", old, "--match", "inlined").unwrapped_stdout
    )


@pytest.mark.parametrize("name", ["a directory's name", "-dash"])
def test_template_output_ends_with_command_for_largest_kernel(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(get_library(), name)
    outcome = cli("explain", "--match", "attention_kernel", "--arch", "80", "--", name)
    program, *arguments = shlex.split(outcome.stdout[outcome.stdout.rindex("cubinsize explain") :])
    assert program == "cubinsize"
    (kernel,) = cli(*arguments, "--format", "json").json["kernels"]
    report = cubinsize.report(get_snapshot(), by=["kernel"], match="attention_kernel", arch="sm_80")
    assert kernel["bytes"] == max(row.bytes for row in report.main_table.rows)
    assert [cost["arch"] for cost in kernel["archs"]] == ["sm_80"]


@pytest.mark.parametrize("kind", ["cubin", "ptx"])
def test_nvrtc_output_reports_debug_build(kind):
    def render_explanation(stem):
        data = (QUESTIONS / f"{stem}.{kind}").read_bytes()
        return " ".join(cubinsize.render(cubinsize.explain(data, match="warp_by")).split())

    assert "This is a -G build" in render_explanation("warp-debug")
    assert "This is a -G build" not in render_explanation("warp")
    assert ("not a -G build" in render_explanation("warp")) == (kind == "ptx")
    assert ("Both have the same code" in render_explanation("warp")) == (kind == "cubin")
    assert "the same code" not in render_explanation("warp-debug")


@pytest.mark.parametrize("format", ["table", "markdown", "json"])
def test_file_name_from_line_table_is_escaped(format):
    data = LINES.read_bytes().replace(b"lines.cuh", b"\x1b[2J|a.cu")
    text = cubinsize.render(cubinsize.explain(data, match="inlined"), format)
    assert "a.cu" in text
    assert "\x1b" not in text


def test_partial_product_of_arguments(cli):
    assert (
        "4 of the 6 combinations of 3 sizes x 2 values"
        in cli("explain", SHAPES, "--match", "sparse").unwrapped_stdout
    )


def test_argument_without_effect_is_reported(cli):
    assert (
        "Argument 3 never changes the generated code"
        in cli("explain", SHAPES, "--match", "tiled").unwrapped_stdout
    )
    assert (
        "never changes"
        not in cli("explain", get_library(), "--match", "attention_kernel").unwrapped_stdout
    )


def test_template_shows_location_and_product_of_named_arguments():
    text = render_unwrapped(get_library(), "attention_kernel", source_roots=ROOT)
    line = find_definition_line("attention_kernel")
    assert text.startswith(f"demo::attention_kernel (attention.cu:{line}): 12 instantiations, ")
    assert "3 types (T) x 2 sizes (HeadDim) x 2 flag settings (Causal)." in text


def test_source_root_is_suggested_only_if_it_was_not_passed(tmp_path):
    assert "add --source-root" in render_unwrapped(get_snapshot(), "attention_kernel")
    text = render_unwrapped(get_snapshot(), "attention_kernel", source_roots=tmp_path)
    assert "--source-root DIR" not in text
    assert "No matching definition" in text


def test_ceiling_is_shown_for_kernel_near_it():
    snapshot = make_snapshot(make_kernel("k()", 1_000_000))
    assert "50.0% of the 2,000,000 ceiling" in render_unwrapped(snapshot, "k")


def test_snapshot_shows_mix_and_suggests_the_binary():
    text = render_unwrapped(cubinsize.measure(QUESTIONS / "librdc.so"), "relax")
    assert "pass the binary" in text
    assert "Instruction mix: " in text
    assert "-lineinfo" not in text


def test_unlinked_callee_has_no_instruction_count():
    unlinked = TESTDATA / "lines" / "object-13.0-sm_90.cubin"
    assert "collatz(int) (defined elsewhere)" in render_unwrapped(unlinked, "calls")


def test_corrupt_line_table_is_named_instead_of_lineinfo_hint():
    offset, size = find_section(LINES, ".debug_line")
    data = bytearray(LINES.read_bytes())
    data[offset : offset + size] = b"\xff" * size
    text = render_unwrapped(data, "inlined")
    assert "the line table is corrupt: a unit runs past its end" in text
    assert "-lineinfo" not in text
