"""The status of each limit, and the registration of a new kind of limit."""

import pytest
from junitparser import JUnitXml

import cubinsize
from cubinsize.budget.kinds.interface import LimitKind
from cubinsize.budget.kinds.registry import LIMIT_KINDS
from cubinsize.budget.results import LimitChange, LimitResult, get_exit_code
from cubinsize.budget.schema import Rule
from cubinsize.budget.value_parsers import parse_limit_amount
from cubinsize.model.rows import UNKNOWN, BodyKind
from cubinsize.text import Sentence
from tests.builder import make_kernel, make_snapshot, run_check

SNAPSHOT = make_snapshot(
    make_kernel("k()", 100, spills=UNKNOWN, body=BodyKind.TRAPS), make_kernel("m()", 10)
)
ONE_FILE = make_snapshot(make_kernel("k()", file="a.so"))
TWO_FILES = make_snapshot(make_kernel("k()", file="a.so"), make_kernel("k()", file="b.so"))


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        ("[[kernel]]\ninstructions = 100", "pass"),
        ("[[kernel]]\ninstructions = 99", "fail"),
        ("[[kernel]]\nspills = 0", "unknown"),
        ('[generated]\n"k" = { spills = 0, optional = true }', "unknown"),
        ("[[kernel]]\ngrowth.instructions = 0", "unknown"),
        ('[[kernel]]\nmatch = "absent"\nregisters = 1', "fail"),
        ('[[kernel]]\nmatch = "absent"\nregisters = 1\noptional = true', "unknown"),
        ('[generated]\n"absent()" = { registers = 1 }', "skipped"),
        ('[[gpu]]\nname = "sm_80"\nmissing = 0', "pass"),
        ('[[gpu]]\nname = "sm_75"\nmissing = 0', "fail"),
        ('deny = ["device-debug"]', "pass"),
    ],
)
def test_limit_status_determines_the_exit_code(budget, expected):
    check = run_check(budget, SNAPSHOT)
    assert [result.status for result in check.results] == ["pass", expected]  # the ceiling is first
    assert check.exit_code == (expected == "fail")
    assert check.passed == (not check.violations)


def test_exit_code_is_nonzero_only_if_a_limit_fails():
    assert get_exit_code(["pass", "unknown", "skipped"]) == 0
    assert get_exit_code(["pass", "fail"]) == 1


def parse_file_rule(table, _warn_at):
    table.check_keys(["count"])
    limits = table.parse_limits(["count"], lambda _, value: parse_limit_amount("kernels", value))
    yield Rule("files", tuple(limits), table.get_line())


def iter_file_limits(context):
    for rule in context.budget.rules:
        if rule.kind == "files":
            yield rule, rule.limits[0], len(context.snapshot.files)


def evaluate_file_rules(inputs):
    for rule, limit, count in iter_file_limits(inputs.context):
        result = LimitResult(rule, limit)
        result.add_subject(
            "violation" if count > limit.amount else "satisfied",
            "limit",
            lambda subject: Sentence(t"The build has {subject.value} files."),
            metric=limit.metric,
            value=count,
            limit=limit.amount,
        )
        yield result


def update_file_rules(inputs, editor, _mode):
    context = inputs.context
    for rule, limit, count in iter_file_limits(context):
        editor.replace_value(limit.address, str(count))
        yield LimitChange(rule.header, limit.line, None, "count", limit.amount, count, rule.kind)


@pytest.fixture
def file_count_kind():
    LIMIT_KINDS.append(
        LimitKind(
            evaluate_file_rules,
            {"files": ["count"]},
            parse_file_rule,
            update_file_rules,
            generate=lambda context: ["[[files]]", f"count = {len(context.snapshot.files)}"],
        )
    )
    yield
    LIMIT_KINDS.pop()


@pytest.mark.usefixtures("file_count_kind")
def test_a_registered_kind_is_in_every_format_and_the_exit_code(cli, tmp_path):
    budget, snapshot = tmp_path / "cubinsize.toml", tmp_path / "build.snap"
    budget.write_text("[[files]]\ncount = 1\n")
    cubinsize.save_snapshot(TWO_FILES, snapshot)
    outputs = {
        format: cli("check", snapshot, "--budget", budget, "--format", format)
        for format in ("json", "table", "markdown", "junit")
    }
    for output in outputs.values():
        assert output.exit_code == 1
    for format in ("json", "junit"):
        assert "The build has 2 files." in outputs[format].unwrapped_stdout
    assert "Count 1 2" in outputs["table"].unwrapped_stdout
    (violation,) = outputs["json"].json["violations"]
    assert (violation["line"], violation["value"], violation["limit"]) == (2, 2, 1)
    (suite,) = JUnitXml.fromstring(outputs["junit"].stdout.encode())
    assert [case.classname for case in suite if case.is_failure] == ["cubinsize.files"]


@pytest.mark.usefixtures("file_count_kind")
def test_a_registered_kind_is_generated_and_updated(tmp_path):
    budget = tmp_path / "cubinsize.toml"
    cubinsize.init_budget(ONE_FILE, budget)
    assert "count" in [entry.metric for entry in cubinsize.check(TWO_FILES, budget).violations]
    cubinsize.update_budget(TWO_FILES, budget)
    assert "[[files]]\ncount = 2\n" in budget.read_text()
    assert cubinsize.check(TWO_FILES, budget).passed


def test_history_does_not_treat_a_minimum_as_a_size_limit(tmp_path):
    budget = tmp_path / "cubinsize.toml"
    budget.write_text("[[kernel]]\nmax_threads = 256\nregisters = 64\nfixed = true\n")
    snapshot = make_snapshot(make_kernel("k()", max_threads=1024, registers=40))
    projections = cubinsize.history(snapshot, snapshot, budget=budget).caps
    assert [(projection.cap.metric, projection.value) for projection in projections] == [
        ("registers", 40)
    ]
