"""Text from a binary or a user never reaches a CI log as a workflow command."""

import json
import re
from xml.etree import ElementTree

import pytest

import cubinsize
from tests.builder import make_kernel, make_snapshot
from tests.conftest import TESTDATA

LOG_COMMAND = re.compile(r"^\s*::|##(vso|teamcity)?\[", re.MULTILINE | re.IGNORECASE)
NAMES = [
    "::error::injected",
    "  ::stop-commands::token",
    "a\n::error::injected",
    "a\r::error::injected",
    "###[error]injected",
    "a ##vso[task.complete]",
    "##VSO[task.complete]",
    "##teamcity[buildProblem]",
]
FORMATS = {
    "report": ["table", "markdown", "json", "csv", "html"],
    "diff": ["table", "markdown", "json", "csv", "html"],
    "explain": ["table", "markdown", "json"],
    "check": ["table", "markdown", "json", "junit"],
    "history": ["table", "markdown", "json", "csv", "html"],
}


def render_all_formats(name, budget_path):
    old = make_snapshot(make_kernel("other()"))
    new = make_snapshot(make_kernel("other()"), make_kernel(name, 500, source=f"{name}.cu"))
    budget_path.write_text('[[kernel]]\nmatch = "*"\ninstructions = 100\n')
    results = {
        "report": cubinsize.report(new, by="symbol,kernel,source"),
        "diff": cubinsize.diff(old, new),
        "explain": cubinsize.explain(new, match="*"),
        "check": cubinsize.check(new, budget_path),
        "history": cubinsize.history(old, new),
    }
    return {
        (command, format): cubinsize.render(results[command], format)
        for command, formats in FORMATS.items()
        for format in formats
    }


@pytest.mark.parametrize("name", NAMES)
def test_kernel_name_is_not_a_log_command_in_any_format(name, tmp_path):
    outputs = render_all_formats(name, tmp_path / "cubinsize.toml")
    assert [key for key, text in outputs.items() if LOG_COMMAND.search(text)] == []


def test_json_and_junit_escapes_preserve_the_name(tmp_path):
    name = "##vso[task.complete]"
    outputs = render_all_formats(name, tmp_path / "cubinsize.toml")
    assert json.loads(outputs["report", "json"])["rows"][0]["kernel"] == name
    assert name in "".join(ElementTree.fromstring(outputs["check", "junit"]).itertext())


@pytest.mark.parametrize("name", ["::error::injected", "##[error]injected"])
def test_file_name_is_not_a_log_command(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes((TESTDATA / "questions/warp.cubin").read_bytes())
    for arguments in (
        ["report", name],
        ["gpus", name],
        ["whatif", name],
        ["report", f"{name}.missing"],
        ["extract", name, "-o", f"{name}.out"],
        ["init", name, "--budget", f"{name}.toml"],
    ):
        result = cli(*arguments)
        assert not LOG_COMMAND.search(result.stdout + result.stderr), arguments
