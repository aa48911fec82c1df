"""The table entries that `init` and `--update` write, and the budget's build configuration."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import cubinsize
from cubinsize.model.rows import UNKNOWN
from tests.builder import make_kernel, make_snapshot, make_static_kernel, run_check
from tests.conftest import get_library

BUDGET_FILE = Path("cubinsize.toml")
SMALL, LARGE = (
    make_kernel("ns::small<1>()", 100),
    make_kernel("ns::large<1>()", 1000, registers=200),
)
SIBLING = make_kernel("ns::small<2>()", 90)
KERNEL_ENTRY = '"ns::small<1>()" = { instructions = 550 }\n'  # as a format 2 budget has


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_initial_budget(*kernels, extra_rules=""):
    """Write a budget without limits on totals, which every change would exceed."""
    cubinsize.init_budget(make_snapshot(*kernels))
    head, _, tail = BUDGET_FILE.read_text().partition("[[total]]")
    BUDGET_FILE.write_text(head + tail[tail.index("[generated]") :] + extra_rules)


def get_exceeded_limits(*kernels, **options):
    violations = cubinsize.check(make_snapshot(*kernels), BUDGET_FILE, **options).violations
    return {(entry.subject, entry.metric) for entry in violations if entry.metric != "bytes"}


def read_entry_names():
    return [
        line.split('"')[1] for line in BUDGET_FILE.read_text().splitlines() if line.startswith('"')
    ]


def test_default_entry_limits_a_new_template():
    write_initial_budget(SMALL, LARGE)
    assert read_entry_names() == ["*", "ns::large", "ns::small"]
    assert not get_exceeded_limits(SMALL, LARGE, make_kernel("new()", 1260, registers=255))
    assert get_exceeded_limits(SMALL, LARGE, make_kernel("new()", 1261)) == {
        ("new()", "instructions")
    }


def test_update_adds_a_complete_entry_and_keeps_the_default():
    write_initial_budget(SMALL, LARGE)
    cubinsize.update_budget(
        make_snapshot(SMALL, LARGE, make_kernel("ns::new()", 5000), make_kernel("tiny()", 1))
    )
    assert read_entry_names() == ["*", "ns::large", "ns::new", "ns::small"]
    assert get_exceeded_limits(
        make_kernel("ns::new()", 5500, registers=41), make_kernel("next()", 1261)
    ) == {
        ("ns::new()", "registers"),
        ("next()", "instructions"),
    }


def test_tighten_removes_unused_entries():
    write_initial_budget(SMALL, LARGE)
    result = cubinsize.check(make_snapshot(SMALL), BUDGET_FILE)
    assert (result.violations, result.unchecked) == ([], [])
    changes = cubinsize.update_budget(make_snapshot(SMALL), update=False, tighten=True)
    assert read_entry_names() == ["*", "ns::small"]
    assert "\n\n\n" not in BUDGET_FILE.read_text()
    assert {change.subject for change in changes if change.new is None} == {"ns::large"}
    assert get_exceeded_limits(SMALL, make_kernel("next()", 200)) == {("next()", "instructions")}


def test_tighten_adds_entries_for_new_templates():
    write_initial_budget(SMALL)
    build = make_snapshot(SMALL, make_kernel("tiny()", 10))
    cubinsize.update_budget(build, update=False, tighten=True)
    assert read_entry_names() == ["*", "ns::small", "tiny"]
    assert get_exceeded_limits(SMALL, make_kernel("tiny()", 43)) == {("tiny()", "instructions")}


@pytest.mark.parametrize("baseline", [None, make_snapshot(SMALL, LARGE)])
def test_entry_follows_a_rename(baseline):
    write_initial_budget(SMALL, LARGE)
    renamed = make_kernel("ns::little<1>()", 100, code=("ns::small<1>()", 100), registers=140)
    result = cubinsize.check(make_snapshot(renamed, LARGE), BUDGET_FILE, baseline=baseline)
    assert [(entry.template, entry.metric, entry.renamed_from) for entry in result.violations] == [
        ("ns::little", "registers", "ns::small")
    ]


def test_removed_template_does_not_limit_one_that_the_baseline_had():
    write_initial_budget(SMALL, LARGE)
    added = make_kernel("added()", 900)
    old, new = make_snapshot(SMALL, LARGE, added), make_snapshot(LARGE, added)
    assert cubinsize.check(new, BUDGET_FILE, baseline=old).passed
    assert cubinsize.check(new, BUDGET_FILE, baseline=new).passed


def test_kernel_entry_follows_the_rename_of_its_template():
    write_initial_budget(SMALL, SIBLING, extra_rules=KERNEL_ENTRY)
    renamed = make_kernel("ns::tiny<1>()", 500), make_kernel("ns::tiny<2>()", 90)
    assert not get_exceeded_limits(*renamed)
    assert get_exceeded_limits(make_kernel("ns::tiny<2>()", 500)) == {
        ("ns::tiny<2>()", "instructions")
    }


def test_tighten_renames_an_entry_and_keeps_the_limits():
    write_initial_budget(SMALL, LARGE)
    moved = make_kernel("other::small<1>()", 100, registers=140)
    cubinsize.update_budget(make_snapshot(moved, LARGE), update=False, tighten=True)
    assert read_entry_names() == ["*", "ns::large", "other::small"]
    assert get_exceeded_limits(moved, LARGE) == {(moved.name, "registers")}


@pytest.mark.parametrize("name", ['k"a\\b\x7f"()', f"{'long::' * 500}k()", "é\u202e()"])
def test_entry_names_are_short_and_printable(name):
    write_initial_budget(make_kernel(name), LARGE)
    assert get_exceeded_limits(make_kernel(name, 500), LARGE) == {(name, "instructions")}
    assert all(
        len(line) < 320 and line.isprintable() for line in BUDGET_FILE.read_text().splitlines()
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"name": "k()", "source": "a.cu"}, {"name": "k()", "source": "b.cu"}),
        ({"name": "k<f()::'lambda'()>()"}, {"name": "k<f()::'lambda0'()>()"}),
        ({"name": "__omp_offloading_main_l4"}, {"name": "__omp_offloading_main_l9"}),
    ],
)
@pytest.mark.parametrize("rules", ["", "[[kernel]]\ninstructions = 150\n"])
def test_update_writes_no_key_that_depends_on_a_position(first, second, rules):
    write_initial_budget(
        make_static_kernel(**first), make_static_kernel(**second), extra_rules=rules
    )
    cubinsize.update_budget(
        make_snapshot(make_static_kernel(size=500, **first), make_static_kernel(**second))
    )
    assert len(set(read_entry_names())) == 2
    assert not get_exceeded_limits(
        make_static_kernel(**first), make_static_kernel(size=500, **second)
    )


def test_exception_does_not_override_a_stricter_rule_for_another_kernel():
    rules = '[[kernel]]\nregisters = 40\n[[kernel]]\nmatch = "<2>"\nregisters = 32\n'
    BUDGET_FILE.write_text(rules)
    grown = make_kernel(SMALL.name, registers=90)
    cubinsize.update_budget(make_snapshot(grown, SIBLING, make_kernel("other()")))
    larger = make_kernel(SIBLING.name, registers=33)
    assert get_exceeded_limits(grown, larger) == {(SIBLING.name, "registers")}


@pytest.mark.parametrize("metric", ["spills", "fp64_instructions", "stack_bytes"])
def test_first_use_fails_and_is_accepted_in_one_line(metric):
    write_initial_budget(make_kernel("k()", **{metric: 0}), make_kernel("m()", **{metric: 90}))
    before = BUDGET_FILE.read_text().splitlines()
    kernels = make_kernel("k()", **{metric: 1}), make_kernel("m()", **{metric: 99})
    assert get_exceeded_limits(*kernels) == {("k()", metric)}
    cubinsize.update_budget(make_snapshot(*kernels))
    assert not get_exceeded_limits(*kernels)
    assert len(set(BUDGET_FILE.read_text().splitlines()) - set(before)) == 1


@pytest.mark.parametrize(
    ("registers", "limit"), [(8, 40), (37, 48), (58, 64), (80, 96), (160, 255)]
)
def test_register_limit_is_the_top_of_an_occupancy_step(registers, limit):
    """An SM holds 4 * (512 // registers rounded up to 8) warps."""
    write_initial_budget(make_kernel("k()", registers=registers))
    assert not get_exceeded_limits(make_kernel("k()", registers=limit))
    assert get_exceeded_limits(make_kernel("k()", registers=limit + 1))


@pytest.mark.parametrize("count", [2, 200])
def test_independent_updates_merge_in_git(count):
    kernels = [make_kernel(f"k{index:03}()") for index in range(count)]
    write_initial_budget(*kernels)
    assert len(BUDGET_FILE.read_text().splitlines()) < count + 20
    shutil.copy(BUDGET_FILE, "base")
    for side, index in (("ours", 0), ("theirs", count // 2)):
        shutil.copy("base", side)
        kernels[index] = make_kernel(kernels[index].name, registers=99)
        cubinsize.update_budget(make_snapshot(kernels[index]), side)
    subprocess.run(["git", "merge-file", "ours", "base", "theirs"], check=True)
    assert cubinsize.check(make_snapshot(*kernels), "ours").passed


@pytest.mark.parametrize(
    ("rule", "overrides"),
    [
        ('name = "ns::small"', True),
        ('match = "small"', True),
        ('match = "*"', False),
        ("", False),
        ('name = "ns::small"\nfixed = true', False),
    ],
)
def test_only_a_specific_rule_overrides_an_entry(rule, overrides):
    write_initial_budget(SMALL, extra_rules=f"[[kernel]]\n{rule}\nregisters = 255\n")
    assert bool(get_exceeded_limits(make_kernel(SMALL.name, registers=140))) is not overrides


def test_stricter_rule_applies_at_any_position():
    write_initial_budget(SMALL)
    BUDGET_FILE.write_text(
        BUDGET_FILE.read_text().replace("[generated]", "[[kernel]]\nregisters = 9\n[generated]")
    )
    assert get_exceeded_limits(SMALL) == {(SMALL.name, "registers")}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_exceptions_are_written_below_the_rule(newline):
    BUDGET_FILE.write_bytes(f"kernel = [{{ instructions = 100 }}]{newline}# The end".encode())
    for size in (200, 400):
        grown = make_kernel(SMALL.name, size)
        cubinsize.update_budget(make_snapshot(grown, SIBLING))
        assert get_exceeded_limits(grown, make_kernel("k()", 101)) == {("k()", "instructions")}
    cubinsize.update_budget(make_snapshot(grown, SIBLING, LARGE, make_kernel("k()")))
    assert BUDGET_FILE.read_bytes().decode().split(newline)[1:] == [
        *("# The end", "", "[[exceptions]]", ""),
        *('"ns::large" = { instructions = 1260 }', ""),
        *('"ns::small" = { instructions = 656 }', ""),
    ]
    BUDGET_FILE.write_text(BUDGET_FILE.read_text() + "[[template]]\ninstantiations = 1\n")
    cubinsize.update_budget(make_snapshot(grown, SIBLING, LARGE))
    assert not get_exceeded_limits(grown, SIBLING, LARGE)
    assert get_exceeded_limits(LARGE, make_kernel("ns::large<2>()")) == {
        ("ns::large", "instantiations")
    }


def test_exception_keeps_the_architectures_of_the_rule():
    rules = '[[kernel]]\nregisters = 40\n[[kernel]]\narch = "sm_90"\nregisters = 168\n'
    BUDGET_FILE.write_text(rules)
    others = [make_kernel("other()", arch=arch) for arch in ("sm_80", "sm_90")]
    both = make_kernel("k()", registers=50), make_kernel("k()", arch="sm_90", registers=200)
    cubinsize.update_budget(make_snapshot(*both, *others))
    assert not get_exceeded_limits(*both, *others)
    assert get_exceeded_limits(make_kernel("k()", registers=57), both[1], *others) == {
        ("k()", "registers")
    }


def test_unknown_metric_in_many_entries_is_reported_once():
    kernels = [make_kernel(f"k{n}()", stack_bytes=UNKNOWN, least_stack_bytes=8) for n in range(5)]
    write_initial_budget(*kernels)
    (entry,) = cubinsize.check(make_snapshot(*kernels), BUDGET_FILE).unchecked
    assert (entry.metric, entry.count) == ("stack_bytes", 5)


@pytest.mark.parametrize(("format", "passes"), [(1, True), (2, False)])
def test_ordinary_rule_overrides_a_hard_limit_only_in_format_1(format, passes):
    hard_limit = f"format = {format}\n[[kernel]]\ninstructions = 99\nfixed = true\n"
    later = '[[kernel]]\nmatch = "small"\ninstructions = 500\n'
    assert run_check(hard_limit + later, make_snapshot(SMALL)).passed is passes
    assert run_check(hard_limit + later + "fixed = true", make_snapshot(SMALL)).passed


def test_hard_limit_violations_are_listed_first():
    rules = "".join(f'[[kernel]]\nname = "k{n}"\ninstructions = 1\n' for n in range(40))
    hard_limit = '[[total]]\npackage_bytes = 999\nfixed = true\nreason = "The index refuses more"'
    build = make_snapshot(*(make_kernel(f"k{n}()") for n in range(40)), package=("a.whl", 1000))
    first = run_check(rules + hard_limit, build).violations[0]
    assert (first.metric, first.rule_reason) == ("package_bytes", "The index refuses more")


def test_update_changes_nothing_for_a_denied_build(cli):
    cli("init", get_library())
    before = BUDGET_FILE.read_text()
    result = cli("check", get_library("debug"), "--update", "--tighten", "--format", "json")
    assert (result.exit_code, BUDGET_FILE.read_text()) == (1, before)
    assert (result.json["changes"], result.json["update_command"]) == ([], None)


BOTH_ARCHS = [make_kernel("k()", arch=arch) for arch in ("sm_80", "sm_90")]


def test_lost_architecture_is_reported_first_and_not_accepted():
    cubinsize.init_budget(make_snapshot(*BOTH_ARCHS))
    BUDGET_FILE.write_text(
        before := BUDGET_FILE.read_text() + '[[kernel]]\narch = "sm_90"\nspills = 0\n'
    )
    small = make_snapshot(make_kernel("k()", 999))
    result = cubinsize.check(small, BUDGET_FILE)
    assert [entry.mismatch.lost_archs for entry in result.violations] == [("sm_90",)]
    assert result.update_command is None
    assert cubinsize.update_budget(small, tighten=True) == []
    assert BUDGET_FILE.read_text() == before


def test_partial_build_applies_the_remaining_limits():
    cubinsize.init_budget(make_snapshot(*BOTH_ARCHS))
    BUDGET_FILE.write_text(BUDGET_FILE.read_text() + '[[kernel]]\narch = "sm_90"\nspills = 0\n')
    result = cubinsize.check(make_snapshot(BOTH_ARCHS[0]), BUDGET_FILE, partial=True)
    assert result.passed
    assert [entry.why for entry in result.unchecked] == ["partial-build", "gpus"]
    assert get_exceeded_limits(make_kernel("k()", 200), partial=True) == {("k()", "instructions")}
    assert ("total", "instructions") in get_exceeded_limits(make_kernel("k()", 400), partial=True)
    cubinsize.update_budget(make_snapshot(make_kernel("k()", 200)), partial=True)
    assert not get_exceeded_limits(make_kernel("k()", 200), BOTH_ARCHS[1])
    with pytest.raises(cubinsize.UsageError):
        cubinsize.update_budget(make_snapshot(BOTH_ARCHS[0]), partial=True, tighten=True)


def test_update_accepts_an_added_architecture():
    cubinsize.init_budget(make_snapshot(BOTH_ARCHS[0]))
    result = cubinsize.check(make_snapshot(*BOTH_ARCHS), BUDGET_FILE)
    assert [entry.kind for entry in result.violations] == ["configuration"]
    assert result.update_command
    assert cubinsize.update_budget(make_snapshot(*BOTH_ARCHS), update=False, tighten=True) == []
    cubinsize.update_budget(make_snapshot(*BOTH_ARCHS))
    assert not get_exceeded_limits(*BOTH_ARCHS)


def test_different_toolkit_fails_only_with_an_exceeded_limit():
    cubinsize.init_budget(make_snapshot(SMALL))
    same, larger = (
        make_snapshot(make_kernel(SMALL.name, n, image={"toolkit": "13.1"})) for n in (100, 200)
    )
    result = cubinsize.check(same, BUDGET_FILE)
    assert result.passed
    assert result.warnings[0].mismatch.build.toolkits == ("13.1",)
    (violation,) = cubinsize.check(larger, BUDGET_FILE).violations
    assert violation.mismatch.has_other_toolkit
    assert violation.example.template == "ns::small"
    cubinsize.update_budget(larger)
    assert cubinsize.load_budget().toolkits == ("13.1",)


def test_wheel_pattern_matches_the_next_version(cli):
    Path("di[s]t").mkdir()
    wheels = [
        Path(f"di[s]t/app-{version}-py3-none-any.whl") for version in ("1.9", "2.0rc1+cu130-1")
    ]
    with zipfile.ZipFile(wheels[0], "w") as wheel:
        wheel.write(get_library(), "app/lib.so")
    cli("init", wheels[0])
    shutil.copy(*wheels)
    assert "several versions" in cli("check").stderr
    wheels[0].unlink()
    assert cli("check").exit_code == 0


@pytest.mark.parametrize(
    ("directory", "path"),
    [
        ("flash", []),
        (".", []),
        ("flash/build", ["."]),
        (".", ["{root}/flash/build/*.so"]),
        (".", ["link/build"]),
        ("flash", ["../flash/./build/libcore.so", "build/libflash.so"]),
        ("flash", ["../outside.snap"]),
        (".", ["absolute.snap"]),
    ],
)
@pytest.mark.parametrize("pattern", ["flash", "build/libflash", "{root}/flash/build/libf"])
def test_path_spelling_does_not_change_the_verdict(cli, tmp_path, directory, path, pattern):
    Path("flash/build").mkdir(parents=True)
    Path("link").symlink_to("flash")
    shutil.copy(get_library("unroll"), "flash/build/libcore.so")
    shutil.copy(get_library("unroll"), "flash/build/libflash.so")
    cli("snapshot", "flash/build", "-o", "outside.snap")
    cli("snapshot", tmp_path / "flash/build", "-o", "absolute.snap")
    budget = tmp_path / "flash" / BUDGET_FILE
    budget.write_text(
        'paths = ["build"]\n[[kernel]]\ninstructions = 100\n'
        f'[[kernel]]\nfile = "{pattern.format(root=tmp_path)}"\ninstructions = 1000'
    )
    os.chdir(directory)
    arguments = [argument.format(root=tmp_path) for argument in path]
    result = cli("check", *arguments, "--budget", os.path.relpath(budget), "--format", "json")
    assert [Path(entry["file"]).name for entry in result.json["violations"]] == ["libcore.so"] * 2


def test_concurrent_updates_are_all_applied():
    rule = '[[total]]\nfile = "{}"\noptional = true\nkernels = 1\n'
    names = [f"lib{letter}.so" for letter in "abcd"]
    BUDGET_FILE.write_text("".join(map(rule.format, names)))
    for name in names:
        shutil.copy(get_library(), name)
    command = [sys.executable, "-m", "cubinsize", "check", "--update", "-o", os.devnull]
    assert [process.wait() for process in [subprocess.Popen([*command, n]) for n in names]] == [
        0
    ] * 4
    assert BUDGET_FILE.read_text().count("kernels = 20") == 4


def test_update_rejects_a_pipe(cli):
    os.mkfifo("pipe")
    assert (
        "not a regular file" in cli("check", get_library(), "--budget", "pipe", "--update").stderr
    )


def test_selectors_match_either_unicode_normalization():
    build = make_snapshot(make_kernel("caf\xe9()", file="cafe\u0301.so"))
    for rule in ('[[kernel]]\nname = "cafe\u0301"', '[[kernel]]\nfile = "caf\xe9"'):
        assert [entry.kind for entry in run_check(f"{rule}\nregisters = 1", build).violations] == [
            "limit"
        ]
    assert not run_check('[generated]\n"cafe\u0301" = { registers = 1 }', build).passed


@pytest.mark.parametrize("partial", [False, True])
def test_kernel_entry_follows_a_namespace_change(partial):
    write_initial_budget(SMALL, SIBLING, extra_rules=KERNEL_ENTRY)
    moved = make_kernel("v2::small<1>()", 500), make_kernel("v2::small<2>()", 90)
    assert not get_exceeded_limits(*moved)
    cubinsize.update_budget(make_snapshot(*moved), partial=partial)
    assert read_entry_names() == ["*", "v2::small", "v2::small<1>()"]
    assert not get_exceeded_limits(*moved)


def test_removed_kernel_entry_does_not_apply_to_a_duplicate_name():
    duplicate_name = make_kernel("v2::small<1>()")
    write_initial_budget(SMALL, SIBLING, duplicate_name, extra_rules=KERNEL_ENTRY)
    assert get_exceeded_limits(SIBLING, make_kernel(duplicate_name.name, 500)) == {
        (duplicate_name.name, "instructions")
    }


@pytest.mark.parametrize("end", ["", "\n", "\r\n"])
def test_update_persists_a_rename_detected_from_the_baseline(end):
    write_initial_budget(SMALL, LARGE)
    text = BUDGET_FILE.read_text().rstrip().removesuffix(" }") + ', reason = "Hot" }  # tuned\n'
    BUDGET_FILE.write_bytes(text.rstrip("" if end else "\n").replace("\n", end or "\n").encode())
    renamed = make_kernel("ns::a<1>()", 100, code=(SMALL.name, 100), registers=250)
    cubinsize.update_budget(make_snapshot(renamed, LARGE), baseline=make_snapshot(SMALL, LARGE))
    assert read_entry_names() == ["*", "ns::a", "ns::large"]
    assert not get_exceeded_limits(renamed, LARGE)
    assert get_exceeded_limits(make_kernel(renamed.name, 200), LARGE) == {
        (renamed.name, "instructions")
    }
    assert f'reason = "Hot" }}  # tuned{end}' in BUDGET_FILE.read_bytes().decode()


def test_fixed_entry_fails_if_the_template_is_renamed():
    BUDGET_FILE.write_text('[generated]\n"ns::small" = { registers = 32, fixed = true }\n')
    assert cubinsize.check(make_snapshot(SMALL), BUDGET_FILE).passed
    (entry,) = cubinsize.check(
        make_snapshot(make_kernel("ns::tiny()", registers=99)), BUDGET_FILE
    ).violations
    assert (entry.kind, entry.subject) == ("no-match", "ns::small")


@pytest.mark.parametrize("scope", ['arch = "sm_90"', 'file = "a.so"'])
def test_generated_entry_rejects_arch_and_file(scope):
    with pytest.raises(cubinsize.InputError, match=r":2: .*write a \[\[kernel"):
        run_check(f'[generated]\n"k" = {{ {scope}, registers = 32 }}', make_snapshot(SMALL))


@pytest.mark.parametrize(
    "rules",
    [
        # The exception to the first rule also covers the instance that the second rule allowed
        # more.
        '[[kernel]]\nregisters = 40\n[[kernel]]\nfile = "b.so"\nregisters = 200\n',
        # One entry covers instances with and without a hard limit.
        '[generated]\n"k" = { registers = 40 }\n[[kernel]]\nfile = "a.so"\nregisters = 60\n'
        "fixed = true",
        # A later hard limit overrides the first.
        '[generated]\n"k" = { registers = 40 }\n[[kernel]]\nregisters = 45\nfixed = true\n'
        '[[kernel]]\nname = "k"\nregisters = 200\nfixed = true',
    ],
)
def test_update_passes_with_overlapping_rules(rules):
    BUDGET_FILE.write_text(f"format = 2\n{rules}")
    kernels = [make_kernel("k()", file=f, registers=n) for f, n in (("a.so", 50), ("b.so", 150))]
    kernels.append(make_kernel("other()", file="a.so"))
    cubinsize.update_budget(make_snapshot(*kernels))
    assert not get_exceeded_limits(*kernels)


@pytest.mark.parametrize("rule", ["[[template]]\nname", "[[kernel]]\nname", "[[kernel]]\nmatch"])
@pytest.mark.parametrize(
    ("hashed_name", "stable_name"),
    [
        ("__omp_offloading_fe00_22403c_main_l4", "__omp_offloading_main_l4"),
        ("step_0a1b2c3d_cuda_kernel_forward", "step_cuda_kernel_forward"),
    ],
)
def test_rule_may_name_a_kernel_with_the_hash(rule, hashed_name, stable_name):
    (entry,) = run_check(
        f'{rule} = "{hashed_name}"\ninstructions = 99', make_snapshot(make_kernel(stable_name))
    ).violations
    assert (entry.kind, entry.value) == ("limit", 100)


def test_suggested_update_works_without_the_baseline(cli):
    write_initial_budget(SMALL, LARGE)
    old = make_snapshot(SMALL, LARGE)
    new = make_snapshot(
        make_kernel("ns::little<1>()", code=(SMALL.name, 100), registers=140), LARGE
    )
    cubinsize.save_snapshot(new, "new.snap")
    cli(
        *cubinsize.check(new, BUDGET_FILE, baseline=old, paths=["new.snap"]).update_command.split()[
            1:
        ]
    )
    assert cubinsize.check(new, BUDGET_FILE, baseline=old).passed


def test_build_without_kernels_reports_lost_architectures():
    write_initial_budget(SMALL)
    (entry,) = cubinsize.check(
        make_snapshot(make_kernel("f()", is_kernel=False)), BUDGET_FILE
    ).violations
    assert (entry.mismatch.build.archs, entry.mismatch.lost_archs) == ((), ("sm_80",))


def test_callee_growth_exceeds_reachable_instructions_with_rdc():
    linked = {"image": {"is_linked": True}}
    write_initial_budget(make_kernel("k()", **linked))
    calling = make_kernel("k()", reachable_instructions=5000, **linked)
    assert get_exceeded_limits(calling) == {("k()", "reachable_instructions")}


def test_mismatch_lists_lost_and_new_architectures():
    kernels = [make_kernel("k()", arch=f"sm_{n}") for n in (75, 80, 86, 89, 90, 100, 103, 120, 121)]
    cubinsize.init_budget(make_snapshot(*kernels))
    extended = [*kernels, make_kernel("k()", 500, arch="sm_90a")]
    (entry,) = cubinsize.check(make_snapshot(*extended[1:]), BUDGET_FILE).violations
    assert (entry.mismatch.lost_archs, entry.mismatch.new_archs) == (("sm_75",), ("sm_90a",))
    changes = cubinsize.update_budget(make_snapshot(*extended))
    assert changes[0].metric == "archs"
    assert ("k", 199, 756) in [(change.subject, change.old, change.new) for change in changes]


def test_partial_update_does_not_loosen_a_rule_for_absent_templates():
    BUDGET_FILE.write_text("[[kernel]]\nregisters = 35\n")
    grown = make_kernel(SMALL.name, registers=64)
    cubinsize.update_budget(make_snapshot(grown), partial=True)
    absent = make_kernel("absent()", arch="sm_90", registers=64)
    assert get_exceeded_limits(grown, absent) == {("absent()", "registers")}
