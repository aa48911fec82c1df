"""How `explain` resolves a pattern, and what it reports for each kind of input."""

import json
import shutil
from dataclasses import replace

import pytest

import cubinsize
from cubinsize.commands.explain.pattern import build_match_pattern
from cubinsize.query.select import select_rows_by_name
from tests.conftest import TESTDATA, get_library, get_snapshot

QUESTIONS = TESTDATA / "questions"
LINES = TESTDATA / "lines" / "lineinfo-13.0-sm_90.cubin"
INSTANTIATION = "attention_kernel<float, 64, true>"


def list_kernel_names(explanation):
    return sorted(kernel.kernel for kernel in explanation.kernels)


def test_kernel_has_row_per_architecture_equal_to_report(cli):
    (kernel,) = cli(
        "explain", get_library("ptx"), "--match", INSTANTIATION, "--format", "json"
    ).json["kernels"]
    report = cli(
        "report", get_library("ptx"), "--match", INSTANTIATION, "--by", "arch", "--format", "json"
    )
    rows = {row["arch"]: row for row in report.json["rows"]}
    assert [cost["arch"] for cost in kernel["archs"]] == ["sm_80", "sm_90", "compute_90"]
    for cost in kernel["archs"]:
        for metric in ("bytes", "instructions", "registers", "parameter_bytes", "ptx_lines"):
            assert cost[metric] == rows[cost["arch"]][metric]
        assert sum(cost["categories"].values()) == cost["bytes"]
        assert (cost["code"] is None) == (cost["arch"] == "compute_90")


def test_path_and_bytes_give_same_code():
    from_path, from_bytes = (
        cubinsize.explain(source, match="inlined").kernels[0].largest.code
        for source in (LINES, LINES.read_bytes())
    )
    assert from_path == from_bytes
    assert from_path.source


def test_snapshot_gives_everything_but_code(cli, tmp_path):
    binary, saved = QUESTIONS / "librdc.so", tmp_path / "saved.snap"
    cli("snapshot", binary, "-o", saved)
    from_binary = cubinsize.explain(binary, match="relax").kernels[0].largest
    assert from_binary.code
    assert from_binary.calls
    for source in (saved, saved.read_bytes(), cubinsize.measure(binary)):
        cost = cubinsize.explain(source, match="relax").kernels[0].largest
        assert cost == replace(from_binary, code=None)
    assert sum(from_binary.mix.values()) == from_binary.instructions


def test_binary_is_read_beside_a_snapshot():
    expected = cubinsize.explain(LINES, match="inlined")
    assert cubinsize.explain(get_snapshot(), LINES, match="inlined").kernels == expected.kernels


def test_instances_sum_in_bytes_but_not_in_instructions(tmp_path):
    shutil.copy(LINES, tmp_path / "again.cubin")
    one = cubinsize.explain(LINES, match="inlined").kernels[0].largest
    two = cubinsize.explain(LINES, tmp_path, match="inlined").kernels[0].largest
    assert (two.copies, two.bytes, two.instructions) == (2, 2 * one.bytes, one.instructions)


def test_calls_name_targets_and_sum_to_reachable_count():
    linked = TESTDATA / "lines" / "linked-13.5-sm_100.cubin"
    cost = cubinsize.explain(linked, match="calls").kernels[0].largest
    (call,) = cost.calls
    assert (call.function, call.is_direct) == ("collatz(int)", True)
    assert cost.reachable_instructions == cost.instructions + call.instructions

    unlinked = TESTDATA / "lines" / "object-13.0-sm_90.cubin"
    (call,) = cubinsize.explain(unlinked, match="calls").kernels[0].largest.calls
    assert (call.function, call.instructions) == ("collatz(int)", None)


def test_device_function_can_be_explained():
    (function,) = cubinsize.explain(QUESTIONS / "librdc.so", match="damped").kernels
    assert function.device_function
    assert function.largest.code.mix["fp32"] > 0


def test_few_non_template_kernels_are_all_explained():
    assert list_kernel_names(cubinsize.explain(LINES, match="ed")) == ["inlined", "unrolled"]


def test_individually_named_instantiations_are_kernels():
    both = cubinsize.explain(
        get_library(), match=[INSTANTIATION, "attention_kernel<float, 32, true>"]
    )
    assert (len(both.kernels), both.templates) == (2, [])


def test_exact_name_or_symbol_takes_precedence_over_substring():
    data = LINES.read_bytes().replace(b"unrolled", b"calls_on")
    exact = cubinsize.explain(data, match="calls")
    assert (list_kernel_names(exact), exact.other_templates) == (["calls"], ["calls_on"])
    assert list_kernel_names(cubinsize.explain(data, match="_Z7in_bothIfEvPT_")) == [
        "in_both<float>(float*)"
    ]


def test_static_kernels_with_one_name_are_separate():
    kernels = cubinsize.explain(QUESTIONS / "libwhole.so", match="reset").kernels
    assert sorted(kernel.defined_in for kernel in kernels) == ["solver.cu", "trivial.cu"]
    assert len({kernel.largest.fingerprint for kernel in kernels}) == 2


def test_pattern_for_long_name_is_short_and_unique():
    snapshot = get_snapshot()
    padding = "library::detail::Policy<library::detail::Tag, 128>, " * 20
    snapshot = replace(
        snapshot, names=[name.replace("<", f"<{padding}", 1) for name in snapshot.names]
    )
    functions = snapshot.catalog.function
    assert max(map(len, functions.labels)) > 1000
    for function in range(len(functions.labels)):
        pattern = build_match_pattern(snapshot, function)
        assert len(pattern) <= 80
        assert set(functions.by_row[select_rows_by_name(snapshot, pattern)]) == {function}


def test_ptx_gives_bytes_and_lines():
    ptx = (QUESTIONS / "warp.ptx").read_text()
    body = ptx[ptx.index(".visible .entry warp_by_shift") : ptx.rindex("}") + 1]
    result = cubinsize.explain(ptx.encode(), match="warp_by_shift")
    (cost,) = json.loads(cubinsize.render(result, "json"))["kernels"][0]["archs"]
    assert (cost["bytes"], cost["ptx_lines"]) == (len(body), len(body.splitlines()))
    assert (cost["instructions"], cost["debug"]) == (None, "none")


def test_missing_pattern_or_path_is_usage_error():
    with pytest.raises(cubinsize.UsageError, match="needs a pattern"):
        cubinsize.explain(LINES, match=[])
    with pytest.raises(cubinsize.UsageError, match="at least one path"):
        cubinsize.explain(match="calls")


def test_fp64_in_callee_counts_for_kernel_but_not_the_mix():
    binary = TESTDATA / "regressions" / "callee-rdc.fatbin"
    cost = cubinsize.explain(binary, match="settle").kernels[0].largest
    assert cost.fp64_instructions > cost.mix["fp64"]
