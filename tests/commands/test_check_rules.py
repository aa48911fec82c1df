"""The semantics of individual rules, on synthetic snapshots."""

import pytest

import cubinsize
from cubinsize.model.rows import UNKNOWN
from cubinsize.snapshot.merge import merge_snapshots
from tests.builder import HOST_BYTES, make_kernel, make_snapshot, run_check

ONE_KERNEL = make_snapshot(make_kernel("k()"))
TWO_FILES = make_snapshot(make_kernel("k()", file="a.so"), make_kernel("k()", 200, file="b.so"))


def test_every_file_pattern_in_a_list_applies():
    violations = run_check(
        '[[kernel]]\nfile = ["a.so", "b.so"]\ninstructions = 1', TWO_FILES
    ).violations
    assert [(entry.file, entry.value) for entry in violations] == [("b.so", 200), ("a.so", 100)]


def test_file_pattern_matches_a_link_and_the_target(tmp_path):
    (tmp_path / "libk.so.1").touch()
    (tmp_path / "libalias.so").symlink_to("libk.so.1")
    build = make_snapshot(make_kernel("k()", file=str(tmp_path / "libalias.so")))
    for pattern in ("libalias", "libk.so.1"):
        (tmp_path / "b.toml").write_text(f'[[kernel]]\nfile = "{pattern}"\ninstructions = 1')
        assert cubinsize.check(build, tmp_path / "b.toml").violations[0].kind == "limit"


def test_file_and_package_sizes_follow_the_file_selector():
    wheels = merge_snapshots(
        [
            make_snapshot(make_kernel("k()", file=f"{name}/l.so"), package=(name, size))
            for name, size in (("a.whl", 300), ("b.whl", 500))
        ]
    )

    def get_value(rule):
        return run_check(f"[[total]]\n{rule} = 1", wheels).violations[0].value

    assert (get_value("package_bytes"), get_value('file = "b.whl"\npackage_bytes')) == (800, 500)
    assert get_value("host_bytes") == 2 * HOST_BYTES


def test_entry_has_the_selectors_and_suggested_command():
    (entry,) = run_check(
        '[[kernel]]\nmatch = "x"\nfile = "libk"\nspills = 0', ONE_KERNEL
    ).violations
    assert (entry.subject, entry.file) == ("x", "libk")
    assert entry.command == "cubinsize report libk.so --by template,file"
    commands = [
        entry.command
        for entry in run_check(
            "[[total]]\nfile_bytes = 1\nbytes = 1\npackage_bytes = 1", ONE_KERNEL
        ).violations
    ]
    assert commands == [f"cubinsize report libk.so{by}" for by in ("", " --by template", "")]


def test_partly_overridden_rule_gets_no_warning():
    assert not run_check(
        "[[kernel]]\nspills = 9\nregisters = 99\n[[kernel]]\nspills = 8", ONE_KERNEL
    ).warnings


@pytest.mark.parametrize(("format", "kinds"), [(1, []), (2, ["limit"])])
def test_hard_limit_overrides_a_rule_only_in_format_1(format, kinds):
    rules = "[[kernel]]\nregisters = 1\n[[kernel]]\nregisters = 99\nfixed = true"
    assert [
        entry.kind for entry in run_check(f"format = {format}\n{rules}", ONE_KERNEL).violations
    ] == kinds


def test_format_1_hard_limit_is_overridden_by_growth_but_not_by_an_equal_rule():
    hard_limit = "[[kernel]]\nregisters = 1\ngrowth.instructions = '1%'\nfixed = true\n"
    later = "[[kernel]]\nregisters = 1\ngrowth.instructions = '100%'"
    violations = run_check(
        hard_limit + later, ONE_KERNEL, baseline=make_snapshot(make_kernel("k()", 60))
    ).violations
    assert [(entry.metric, entry.is_cap) for entry in violations] == [
        ("registers", True),
        ("registers", False),
    ]


def test_table_entry_with_an_unknown_value_has_unknown_status():
    build = make_snapshot(make_kernel("k<1>()", spills=UNKNOWN), make_kernel("k<2>()"))
    result = run_check('[generated]\n"k" = { spills = 5 }', build)
    assert [entry.count for entry in result.unchecked] == [1]
    assert [limit.status for limit in result.results] == ["pass", "unknown"]  # ceiling, entry


def test_unknown_values_of_several_table_entries_are_merged():
    kernels = [make_kernel(f"{name}<{n}>()", spills=n) for name in "ab" for n in (UNKNOWN, 1)]
    lines = '[generated]\n"a" = { spills = 5 }\n"b" = { spills = 5 }'
    assert [entry.count for entry in run_check(lines, make_snapshot(*kernels)).unchecked] == [2]


def test_table_entry_warns_only_after_growth():
    line = '[generated]\n"k" = { instructions = 104, registers = 32, spills = 2 }'
    warnings = run_check(line, make_snapshot(make_kernel("k()", registers=8, spills=2))).warnings
    assert [entry.metric for entry in warnings] == ["instructions"]


@pytest.mark.parametrize(
    ("rule", "unchecked"),
    [
        ("[[kernel]]\ninstructions = 100", []),
        ("[[total]]\ninstructions = 100\nkernels = 1", [2]),
        ("[[total]]\narch = 80\ninstructions = 100", []),
        ("[[total]]\narch = [80, 90]\ninstructions = 100", [1]),
        ("[[kernel]]\narch = [80, 90]\ninstructions = 100", []),
        ("[[kernel]]\narch = 90\ninstructions = 1\nspills = 0", [2]),
        ("[[total]]\npackage_bytes = 1", [None]),
    ],
)
def test_partial_build_leaves_sums_and_missing_architectures_unchecked(rule, unchecked):
    result = run_check(rule, ONE_KERNEL, partial=True)
    assert result.passed
    assert [entry.count for entry in result.unchecked] == unchecked


def test_partial_build_without_applicable_limits_fails():
    assert not run_check(
        "format = 2", make_snapshot(make_kernel("k()", arch="compute_80")), partial=True
    ).passed


def test_sum_is_an_estimate_if_any_stream_is_shared():
    def make_compressed_kernel(arch, source):
        return make_kernel(
            "k()", arch=arch, source=source, image={"codec": "zstd", "offset": len(source)}
        )

    build = make_snapshot(
        make_compressed_kernel("sm_80", "a.cu"),
        make_compressed_kernel("sm_90", "a.cu"),
        make_compressed_kernel("sm_80", "other.cu"),
    )
    assert run_check("[[total]]\narch = 80\nstored_bytes = 1", build).violations[0].is_estimate
