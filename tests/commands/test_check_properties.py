"""Seeded property tests of `init`, `check` and `--update`."""

import json
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from junitparser import JUnitXml

import cubinsize
from tests.builder import make_kernel, make_snapshot, make_static_kernel

METRICS = ("size", "registers", "stack_bytes", "spills")
few_examples = settings(max_examples=30)

kernel_values = st.fixed_dictionaries(
    {
        "size": st.integers(1, 3000),
        "registers": st.integers(8, 120),
        "stack_bytes": st.sampled_from([0, 8, 400]),
        "spills": st.sampled_from([0, 0, 3, 50]),
    }
)
kernel_keys = st.tuples(
    st.sampled_from("abcd"), st.integers(0, 2), st.sampled_from(["sm_80", "sm_90"])
)
# By template, instantiation and architecture.
builds = st.dictionaries(kernel_keys, kernel_values, min_size=1, max_size=10)
metrics = st.sampled_from(METRICS)
broad_rules = st.sampled_from(
    [
        "",
        '[[kernel]]\nmatch = "*"\ninstructions = 3000\nregisters = 120\n',
        "[[kernel]]\nregisters = 120\n[[kernel]]\narch = 80\nregisters = 121\noptional = true",
        "[[template]]\ninstructions = 20_000\n[kernel]\nspills = 50\nstack_bytes = 400",
    ]
)


def format_kernel_name(kernel_key, scope="ns"):
    return f"{scope}::{kernel_key[0]}<{kernel_key[1]}>()"


def make_build_snapshot(build, scope="ns", **options):
    kernels = [
        make_kernel(format_kernel_name(key, scope), arch=key[2], **values, **options)
        for key, values in build.items()
    ]
    return make_snapshot(*kernels)


def replace_value(build, kernel_key, metric, value):
    return {**build, kernel_key: {**build[kernel_key], metric: value}}


@contextmanager
def create_budget(build, extra_rules=""):
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "cubinsize.toml")
        cubinsize.init_budget(make_build_snapshot(build), file)
        file.write_text(file.read_text() + extra_rules)
        yield file


def get_kernel_violations(result):
    """Return the violated kernel limits, with kernel names that have no namespace."""
    entries = [
        entry for entry in result.violations if entry.subject != entry.template and entry.template
    ]
    return {(entry.subject.partition("::")[2], entry.arch, entry.metric) for entry in entries}


def get_effective_limits(build, file):
    """Return the lowest limit on each kernel, by checking a build that exceeds all limits."""
    huge = {kernel_key: dict.fromkeys(METRICS, 10**6) for kernel_key in build}
    lowest = {}
    for entry in cubinsize.check(make_build_snapshot(huge), file).violations:
        if entry.kind == "limit" and entry.template and entry.subject != entry.template:
            key = entry.subject, entry.arch, entry.metric
            lowest[key] = min(entry.limit, lowest.get(key, entry.limit))
    return lowest


@few_examples
@given(builds)
def test_new_budget_passes_without_warnings_and_is_tight(build):
    with create_budget(build) as file:
        result = cubinsize.check(make_build_snapshot(build), file)
        assert (result.violations, result.warnings, result.unchecked) == ([], [], [])
        assert cubinsize.update_budget(make_build_snapshot(build), file, tighten=True) == []


@few_examples
@given(builds, metrics, st.data())
def test_ordinary_growth_passes_and_a_regression_fails_for_that_kernel(build, metric, data):
    kernel_key = data.draw(st.sampled_from(sorted(build)))
    largest = max(values[metric] for key, values in build.items() if key[0] == kernel_key[0])
    expected = {
        (format_kernel_name(kernel_key)[4:], kernel_key[2], metric.replace("size", "instructions"))
    }
    with create_budget(build) as file:
        for value, violations in ((largest * 11 // 10, set()), (2 * largest + 65, expected)):
            new = replace_value(build, kernel_key, metric, value)
            assert (
                get_kernel_violations(cubinsize.check(make_build_snapshot(new), file)) == violations
            )
            moved = make_build_snapshot(new, "renamed", file="other.so", source="other.cu")
            assert get_kernel_violations(cubinsize.check(moved, file)) == violations


@few_examples
@given(builds, broad_rules, metrics, st.data())
def test_update_passes_and_loosens_only_one_metric_of_one_template(build, rules, metric, data):
    kernel_key = data.draw(st.sampled_from(sorted(build)))
    new = replace_value(build, kernel_key, metric, data.draw(st.sampled_from([200, 30_000])))
    with create_budget(build, rules) as file:
        before = get_effective_limits(build, file)
        cubinsize.update_budget(make_build_snapshot(new), file)
        assert cubinsize.check(make_build_snapshot(new), file).passed
        after = get_effective_limits(build, file)
        assert cubinsize.update_budget(make_build_snapshot(new), file) == []
    assert before.keys() == after.keys()
    loosened = {
        (name.partition("<")[0], metric_name)
        for name, arch, metric_name in before
        if after[name, arch, metric_name] > before[name, arch, metric_name]
    }
    assert loosened <= {(f"ns::{kernel_key[0]}", metric.replace("size", "instructions"))}


@few_examples
@given(builds, st.sampled_from(["kernel", "template", "total"]), st.integers(1, 2), st.data())
def test_update_never_exceeds_a_hard_limit(build, kind, format, data):
    kernel_key = data.draw(st.sampled_from(sorted(build)))
    hard_limit = (
        f"[[{kind}]]\ninstructions = 30_000\nfixed = true\n[[{kind}]]\ninstructions = 29_000\n"
    )
    with create_budget(build, hard_limit) as file:
        file.write_text(file.read_text().replace("format = 3", f"format = {format}"))
        for size in data.draw(st.lists(st.integers(25_000, 40_000), min_size=1, max_size=3)):
            new = make_build_snapshot(replace_value(build, kernel_key, "size", size))
            cubinsize.update_budget(new, file, tighten=data.draw(st.booleans()))
            result = cubinsize.check(
                make_build_snapshot(replace_value(build, kernel_key, "size", 30_001)), file
            )
            assert any(entry.is_cap for entry in result.violations)


def make_disguised_snapshot(build, disguise):
    """Return `build` after changes that must not matter. `disguise` has a value for each."""
    renamed_templates, is_reversed, lambda_offset = disguise
    kernels = [
        make_static_kernel(
            f"{template * (1 + (template in renamed_templates))}<f()::'lambda"
            f"{index + lambda_offset}'()>()",
            arch=arch,
            source=f"{template}{'z' if is_reversed == (template < 'c') else 'a'}"[::-1] + ".cu",
            code=(template, index, values["size"]),
            **values,
        )
        for (template, index, arch), values in build.items()
    ]
    return make_snapshot(*kernels)


NO_DISGUISE = (set(), False, 0)
disguises = st.tuples(st.sets(st.sampled_from("abcd")), st.booleans(), st.integers(0, 3))


@few_examples
@given(builds, st.booleans(), st.data())
def test_rename_relink_and_lambda_change_no_verdict_in_a_chain(build, has_baseline, data):
    """Each step grows one kernel. One history also renames, relinks and renumbers as it goes."""
    with tempfile.TemporaryDirectory() as directory:
        files = [Path(directory, name) for name in ("plain.toml", "disguised.toml")]
        snapshots = [make_disguised_snapshot(build, NO_DISGUISE)] * 2
        for file in files:
            cubinsize.init_budget(snapshots[0], file)
        for _ in range(4):
            key, metric = data.draw(st.sampled_from(sorted(build))), data.draw(metrics)
            factor = data.draw(st.sampled_from([1, 1.05, 40]))
            build = replace_value(build, key, metric, int(build[key][metric] * factor))
            disguise = data.draw(disguises)
            baselines = snapshots if has_baseline else [None, None]
            snapshots = [make_disguised_snapshot(build, value) for value in (NO_DISGUISE, disguise)]
            verdicts = []
            for snapshot, baseline, file in zip(snapshots, baselines, files, strict=True):
                verdicts.append(cubinsize.check(snapshot, file, baseline=baseline).passed)
                if not verdicts[-1]:
                    cubinsize.update_budget(snapshot, file, baseline=baseline)
            assert verdicts[0] == verdicts[1]


@few_examples
@given(builds, builds, broad_rules, st.booleans())
def test_all_formats_give_one_verdict(old, new, rules, has_baseline):
    with create_budget(old, rules) as file:
        baseline = make_build_snapshot(old) if has_baseline else None
        result = cubinsize.check(make_build_snapshot(new), file, baseline=baseline)
    failures = [
        not json.loads(cubinsize.render(result, "json"))["passed"],
        JUnitXml.fromstring(cubinsize.render(result, "junit").encode()).failures > 0,
        *(
            bool(re.search("❌|check failed", cubinsize.render(result, format).partition("\n")[0]))
            for format in ("table", "markdown")
        ),
    ]
    assert failures == [result.exit_code == 1] * 4
    visible_text = cubinsize.render(result, "markdown").partition("<details>")[0]
    assert len(re.findall(r"\S*\w\S*", visible_text)) <= 120
    assert cubinsize.render(result, width=80).count("\n") <= 40
