"""Stable names, the name parser, operations and patterns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cubinsize
from cubinsize.names.operation import find_operation
from cubinsize.names.parser import parse_name
from cubinsize.names.patterns import compile_name_pattern
from cubinsize.names.stable import get_stable_name
from tests.conftest import TESTDATA, get_snapshot

NAMES = TESTDATA / "names"


def collect_labels(snapshot, key):
    return {getattr(row, key) for row in cubinsize.report(snapshot, by=key).rows if row.kernels}


@pytest.mark.parametrize("variant", ["moved", "rdc", "debug", "lineinfo", "ptx", "arch"])
def test_stable_names_are_equal_across_builds(variant):
    assert collect_labels(get_snapshot(variant), "kernel") == collect_labels(
        get_snapshot(), "kernel"
    )


def test_symbols_differ_across_those_builds():
    for variant in ("moved", "rdc"):
        assert collect_labels(get_snapshot(variant), "symbol") != collect_labels(
            get_snapshot(), "symbol"
        )


def test_stable_names_omit_the_thrust_architecture_list():
    one, two = (cubinsize.measure(NAMES / f"thrust-{archs}.fatbin") for archs in ("90", "80-90"))
    assert collect_labels(one, "symbol").isdisjoint(collect_labels(two, "symbol"))
    assert collect_labels(one, "kernel") == collect_labels(two, "kernel")


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        (
            "_ZN40_GLOBAL__N__25ddf6ec_8_names_cu__Z3pubPd6anon_kEPi",
            "(anonymous namespace)::anon_k(int*)",
        ),
        ("_ZN38_INTERNAL_25ddf6ec_8_names_cu_2520d99a8static_fEi", "static_f(int)"),
        ("__nv_static_29__25ddf6ec_8_names_cu__Z3pubPd__Z8static_kPi", "static_k(int*)"),
        ("_ZL1kPi__intern__0123456789abcdef", "k(int*)"),
        ("_ZN3cub21CUB_200500_750_800_NS1kEv", "cub::k()"),
        ("_ZN6thrust23THRUST_300001_SM_900_NS1kEv", "thrust::k()"),
        ("_Z1kN4cuda3std3__44byteE", "k(cuda::std::byte)"),
        ("_Z1kN3rmm10_RMM_26_106bufferE", "k(rmm::buffer)"),
        ("_Z4bodyPf$2", "body(float*)"),
        ("_ZL1kPi.llvm.1234567", "k(int*)"),
        ("_ZL1kPi_$___uniq_$_1234567", "k(int*)"),
        ("__omp_offloading_fe00_27065c_main_l2", "__omp_offloading_main_l2"),
        ("saxpy_0a1b2c3d_cuda_kernel_forward", "saxpy_cuda_kernel_forward"),
        ("_ZN3app4axpy17h0123456789abcdefE", "app::axpy"),
        ("_RINvCs1a2B3c_3app4axpyfE", "app::axpy<f32>"),
        ("_ZN8__main__4axpyB3v12B4cw51Ef", "__main__::axpy[abi:cw51](float)"),
        ("main$_omp_fn$1", "main$_omp_fn$1"),
        ("triton_poi_fused_add_1", "triton_poi_fused_add_1"),
        ("crc_deadbeef", "crc_deadbeef"),
        ("plain_c", "plain_c"),
        ("_Znot_a_name", "_Znot_a_name"),
    ],
)
def test_unstable_parts_are_removed(symbol, name):
    assert get_stable_name(symbol, is_kernel=True).name == name


def test_openmp_program_passes_the_budget_of_another_checkout(cli, tmp_path):
    first, again = (TESTDATA / "embedded" / f"openmp-{name}" for name in ("first", "again"))
    assert collect_labels(cubinsize.measure(first), "symbol") != collect_labels(
        cubinsize.measure(again), "symbol"
    )
    assert cli("init", first, "--budget", tmp_path / "budget.toml").exit_code == 0
    assert cli("check", again, "--budget", tmp_path / "budget.toml").exit_code == 0


def test_openmp_region_is_paired_after_the_line_moves():
    old, new = (TESTDATA / "embedded" / f"openmp-{name}" for name in ("first", "edited"))
    changes = cubinsize.diff(cubinsize.measure(old), cubinsize.measure(new)).kernels
    grown = [change for change in changes if change.metrics["instructions"].delta]
    assert [(change.old_kernel, change.kernel) for change in grown] == [
        ("__omp_offloading_main_l6", "__omp_offloading_main_l7")
    ]


def measure_warp_module(**lines_by_hash):
    entries = (
        f".visible .entry step_{tag}_cuda_kernel_forward()\n{{\n" + "ret;\n" * lines + "}\n"
        for tag, lines in lines_by_hash.items()
    )
    return cubinsize.measure(f".version 8.0\n.target sm_80\n{''.join(entries)}".encode())


def test_kernels_that_differ_only_in_the_hash_stay_distinct():
    old, new = (
        measure_warp_module(aaaaaaaa=90, bbbbbbbb=10),
        measure_warp_module(aaaaaaaa=90, cccccccc=50),
    )
    assert cubinsize.report(old).totals.kernels == 2
    rows = cubinsize.report(new, by="kernel").rows
    assert [row.kernel for row in rows if row.kernel] == ["step_cuda_kernel_forward"] * 2
    (change,) = cubinsize.diff(old, new).kernels
    assert (change.status, change.metrics["bytes"].delta) == ("changed", 40 * len("ret;\n"))


@pytest.mark.parametrize(
    ("text", "template", "arguments", "parameters"),
    [
        ("a::b::k<int, 3>(int*, float)", "a::b::k", ("int", "3"), ("int*", "float")),
        ("c_kernel", "c_kernel", None, None),
        ("void k<>()", "k", (), ()),
        ("(anonymous namespace)::k()", "(anonymous namespace)::k", None, ()),
        ("void k<(Mode)2, (char)65>()", "k", ("(Mode)2", "(char)65"), ()),
        ("void k<void (int, char)>(int (*)(int))", "k", ("void (int, char)",), ("int (*)(int)",)),
        ("void k<3>(A<3 < 2>, A<(3 > 2)>)", "k", ("3",), ("A<3 < 2>", "A<(3 > 2)>")),
        ("void k<&A::operator->(), 1>()", "k", ("&A::operator->()", "1"), ()),
        ("bool operator<<int>(int, int)", "operator<", ("int",), ("int", "int")),
        ("bool operator<<<int>(int, int)", "operator<<", ("int",), ("int", "int")),
        ("A::operator>(A const&) const", "A::operator>", None, ("A const&",)),
        ("A<int>::operator unsigned long() const", "A::operator unsigned long", None, ()),
        ("A::operator,(int)", "A::operator,", None, ("int",)),
        ("operator new(unsigned long)", "operator new", None, ("unsigned long",)),
        ("my_operator<int>(int)", "my_operator", ("int",), ("int",)),
        ("f[abi:cxx11](int)", "f", None, ("int",)),
        ("std::enable_if<!(1 < 2), void>::type n::k<1>(int)", "n::k", ("1",), ("int",)),
        (
            "f(int)::'lambda'()::operator()() const::'lambda0'(float)::operator()(float) const",
            "f::'lambda'::operator()::'lambda0'::operator()",
            None,
            ("float",),
        ),
        (
            "void k<f()::'lambda'(int, int), 2>(int)",
            "k",
            ("f()::'lambda'(int, int)", "2"),
            ("int",),
        ),
    ],
)
def test_parse_name_splits_template_arguments_and_parameters(text, template, arguments, parameters):
    name = parse_name(text)
    assert (name.template, name.leaf.arguments, name.leaf.parameters) == (
        template,
        arguments,
        parameters,
    )


def test_parse_name_returns_the_namespace():
    assert parse_name("void a::b<int>::k<1>()").namespace == "a::b"


@given(st.text("<>()[],: a'&*-operat", max_size=40))
def test_parse_name_accepts_any_text(text):
    assert parse_name(text).scopes
    assert find_operation(text) is None or "<" in text


def test_real_kernels_have_the_templates_of_the_source():
    leaves = "tiled sparse pack expression function_type elementwise_kernel device_kernel store"
    snapshot = cubinsize.measure(NAMES / "shapes.fatbin")
    assert collect_labels(snapshot, "template") == {
        "c_kernel",
        *(f"lib::{leaf}" for leaf in leaves.split()),
    }


def test_operation_is_found_inside_wrappers_adaptors_and_launchers():
    rows = cubinsize.report(
        cubinsize.measure(NAMES / "shapes.fatbin"), by="template,operation"
    ).rows
    assert {row.operation: row.kernels for row in rows if row.operation != row.template} == {
        "lib::remainder_on_gpu": 2,
        "lib::MultiplyFunctor": 2,
        "lib::Gemm": 1,
    }


def test_operation_of_thrust_foreach_is_the_functor():
    operations = collect_labels(cubinsize.measure(NAMES / "thrust-90.fatbin"), "operation")
    assert {"negate_in_place", "square"} <= operations


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("kern", True),
        ("a::*<int", True),
        ("*", True),
        ("<int*a::", False),
        ("k.rn", False),
        ("KERN", False),
    ],
)
def test_pattern_matches_substrings_with_star_wildcard(pattern, matches):
    assert compile_name_pattern(pattern)("a::kernel<int>(int*)") is matches
