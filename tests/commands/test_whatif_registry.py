"""A new change needs only its own module and its registration."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT, get_library

TOY_CHANGE = """
from cubinsize.commands.whatif.changes.base import Advice, WhatIfChange, ChangeImpact


class DropTuring(WhatIfChange[bool]):
    option_help = "without the code for Turing"

    def add_edits(self, edits):
        images = self.snapshot.images
        edits.emptied_images |= {i for i, image in enumerate(images) if image.arch == "sm_75"}

    def get_impact(self, scope, gpus):
        return ChangeImpact("time")

    def get_advice(self, scope, gpus):
        yield Advice([], ["the trade-off"], "the summary", "the action")
"""


def run_python(directory, *arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def run_whatif(tmp_path_factory):
    """Runs `whatif` from a copy of the package in which `--drop-turing` is registered."""
    directory = tmp_path_factory.mktemp("package")
    changes = (
        shutil.copytree(ROOT / "cubinsize", directory / "cubinsize") / "commands/whatif/changes"
    )
    (changes / "toy.py").write_text(TOY_CHANGE)
    source = (changes / "registry.py").read_text()
    for anchor, line in (
        ("@dataclass", "from cubinsize.commands.whatif.changes.toy import DropTuring\n"),
        ("    def __add__", "    drop_turing: Annotated[bool, DropTuring] = False\n"),
    ):
        source = source.replace(anchor, line + anchor)
    (changes / "registry.py").write_text(source)
    return lambda *options: run_python(
        directory, "-m", "cubinsize", "whatif", get_library("arch"), *options
    )


def test_registered_change_is_predicted(run_whatif):
    result = json.loads(run_whatif("--drop-turing", "--format", "json"))
    assert result["change"]["drop_turing"] is True
    assert result["file_bytes"]["new"] == get_library("base").stat().st_size  # built without sm_75
    assert (result["cost"], result["flags"]) == ("time", ["the action"])


def test_registered_change_appears_in_help_and_menu(run_whatif):
    assert "without the code for Turing" in run_whatif("--help")
    assert "--drop-turing" in run_whatif()


def test_registered_change_is_used_by_planner(run_whatif):
    result = json.loads(run_whatif("--fit", get_library("base").stat().st_size, "--format", "json"))
    assert [step["change"]["drop_turing"] for step in result["plan"]] == [True]


def test_registry_import_does_not_load_numpy():
    code = "import sys, cubinsize.commands.whatif.changes.registry; print('numpy' in sys.modules)"
    assert run_python(ROOT, "-c", code) == "False\n"
