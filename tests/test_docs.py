"""The manual's commands and examples run, and print the documented output."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.conftest import ROOT, TESTDATA

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GUIDE, GUIDE_WHEELS = ROOT / "docs/guide.md", os.environ.get("GUIDE_WHEELS")


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def list_pages(language):
    pages = [page for page in PAGES if read_code_blocks(page, language) and page != GUIDE]
    return [pytest.param(page, id=page.name) for page in pages]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    shutil.copytree(TESTDATA, tmp_path / "testdata")
    monkeypatch.chdir(tmp_path)


def run_commands(block, cli):
    """Run each command of `block` and compare its output. A line of `...` matches any lines."""
    for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        program, *arguments = shlex.split(command)
        assert program == "cubinsize"
        _, out, err = cli(*arguments)
        lines = expected.rstrip("\n").splitlines()
        pattern = "".join(
            r"(?:.*\n)*" if line == "..." else f"{re.escape(line)} *\n" for line in lines
        )
        assert re.fullmatch(pattern, out + err), f"$ {command}\n{out}{err}"


@pytest.mark.parametrize("page", list_pages("console"))
def test_console_examples_print_documented_output(page, cli, working_directory):
    for block in read_code_blocks(page, "console"):
        run_commands(block, cli)


@pytest.mark.skipif(not GUIDE_WHEELS, reason="set GUIDE_WHEELS to a folder with old/ and dist/")
def test_guide_prints_documented_output(cli, tmp_path, monkeypatch):
    for name in ("old", "dist"):
        shutil.copytree(Path(GUIDE_WHEELS, name), tmp_path / name)
    monkeypatch.chdir(tmp_path)
    *before, checks = read_code_blocks(GUIDE, "console")
    for block in before:
        run_commands(block, cli)
    with Path("cubinsize.toml").open("a") as budget:
        budget.writelines(read_code_blocks(GUIDE, "toml"))
    run_commands(checks, cli)


@pytest.mark.parametrize("page", list_pages("python"))
def test_python_examples_print_documented_output(page, working_directory, capsys):
    """Each example is followed by a `text` block with its output."""
    examples = re.findall(
        r"(?ms)^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", page.read_text()
    )
    namespace = {}
    for program, expected in examples:
        exec(program, namespace)
        assert capsys.readouterr().out == expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
            assert anchor in slugs, f"{path}#{anchor}"
