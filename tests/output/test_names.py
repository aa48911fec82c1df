"""Abbreviated names are distinct and valid as patterns, and tables fit a narrow terminal."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cubinsize
from cubinsize.names.abbreviation import make_abbreviation_matcher
from cubinsize.output.document import Column, Table
from cubinsize.output.shorten import shorten_names
from cubinsize.output.terminal import render_terminal
from cubinsize.text import Name
from tests.builder import make_kernel, make_snapshot, run_check
from tests.conftest import TESTDATA, get_library

GEMMS = [
    f"gemm_4bit_sm80_m16n8k16<{element}, {rows}, 128, 64>({element} const*, int)"
    for element in ("__half", "__nv_bfloat16")
    for rows in (32, 64, 128)
]
WRAPPERS = [
    f"at::native::vectorized_elementwise_kernel<{size}, at::native::{operation}(at::Iterator&)::"
    "'lambda'()::operator()() const::'lambda0'(float), std::array<char*, 2ul>>(int)"
    for operation in ("asinh_kernel_cuda", "launch_dirichlet_grad_kernel")
    for size in (2, 4)
]
ARGUMENTS = ["unsigned long", "64", "true", "a::Tile<1, a::B>", "a::f(int)::'lambda'(float)"]


def list_printed_names(snapshot, width):
    out = cubinsize.render(cubinsize.report(snapshot, by="kernel"), width=width)
    assert max(map(len, out.splitlines())) <= width
    rows = out[out.index("\n---") :].splitlines()
    return [re.split("  +", row)[0] for row in rows if "<" in row[:50] and row[0] != " "]


@pytest.mark.parametrize("width", [80, 100])
@pytest.mark.parametrize("names", [GEMMS, WRAPPERS], ids=["gemms", "wrappers"])
def test_every_printed_name_selects_only_the_kernel(names, width):
    snapshot = make_snapshot(*(make_kernel(name, 900 - index) for index, name in enumerate(names)))
    matches = [
        cubinsize.report(snapshot, match=pattern).rows
        for pattern in list_printed_names(snapshot, width)
    ]
    assert [[row.kernel for row in rows] for rows in matches] == [[name] for name in names]


def test_wrapper_name_shows_the_operation():
    for name in list_printed_names(make_snapshot(*map(make_kernel, WRAPPERS)), 80):
        assert re.match(r"vectorized_elementwise_kernel<[24],(asinh|launch_dirichlet_grad)_k", name)


@given(st.lists(st.lists(st.sampled_from(ARGUMENTS), max_size=6), max_size=9), st.integers(16, 70))
def test_abbreviated_name_matches_original_and_has_ellipsis(lists, width):
    names = [
        f"lib::a_kernel_with_a_long_name<{', '.join(arguments)}>(float*)" for arguments in lists
    ]
    for name, short in zip(names, shorten_names(names, width), strict=True):
        assert make_abbreviation_matcher(short)(name)
        assert "…" in short or short.count("<") == short.count(">") == name.count("<")


def test_optional_columns_are_retained_if_names_wrap_regardless():
    columns = [Column("Kernel", False), Column("Size" * 8), Column("Regs", is_optional=True)]
    assert "Regs" in render_terminal(
        [Table(columns, [[Name(name), "1", "2"] for name in WRAPPERS])], 80
    )


def test_adjacent_text_does_not_truncate_names():
    snapshot = make_snapshot(
        *(make_kernel(name, 900 - index) for index, name in enumerate(GEMMS[:3]))
    )
    out = cubinsize.render(run_check("[[kernel]]\ninstructions = 10", snapshot), width=80)
    (table,) = [block for block in out.split("\n\n") if "\n---" in block]
    assert all(f"{rows}," in table for rows in (32, 64, 128))
    assert "#" not in table
    assert max(map(len, table.splitlines())) <= 80


def test_wide_table_is_split_without_losing_cells():
    cells = [f"{index:011}" for index in range(9)]
    columns = [Column("Name", False), *(Column(f"C{index}") for index in range(9))]
    out = render_terminal([Table(columns, [[Name("kernel"), *cells]])], 80)
    assert max(map(len, out.splitlines())) <= 80
    assert re.findall(r"\d{11}", out) == cells


@pytest.mark.parametrize(
    "arguments",
    [
        ("report", TESTDATA / "names" / "thrust-80-90.fatbin"),
        ("report", TESTDATA / "names" / "thrust-80-90.fatbin", "--by", "kernel,source,file,arch"),
        ("explain", get_library("ptx"), "--match", "smooth_kernel"),
        ("explain", get_library(), "--match", "attention_kernel"),
        ("explain", TESTDATA / "lines" / "cub-13.0-sm_90.cubin", "--match", "running_sum"),
        ("diff", get_library(), get_library("unroll-renamed")),
        ("diff", get_library(), get_library("element-type"), "--by", "kernel,arch"),
        ("whatif", get_library("ptx")),
    ],
    ids=lambda arguments: arguments[0],
)
def test_every_table_fits_80_columns(cli, monkeypatch, arguments):
    monkeypatch.setenv("COLUMNS", "80")
    tables = [block for block in cli(*arguments).stdout.split("\n\n") if "\n---" in block]
    assert tables
    assert max(len(line) for table in tables for line in table.splitlines()) <= 80
