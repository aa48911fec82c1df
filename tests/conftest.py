import json
from contextlib import chdir
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

import cubinsize
from cubinsize.cli.main import main

ROOT = Path(__file__).parent.parent
TESTDATA = ROOT / "testdata"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def get_library(variant="base"):
    """Return the path of a build of testdata/attention/attention.cu."""
    return TESTDATA / "attention" / variant / "libattention.so"


@cache
def get_snapshot(variant="base"):
    with chdir(ROOT):  # file names depend on the working directory, and the result is cached
        return cubinsize.measure(get_library(variant))


class CliResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def unwrapped_stdout(self):
        return " ".join(self.stdout.split())


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command line in this process, at 100 columns."""
    monkeypatch.setenv("COLUMNS", "100")

    def run(*arguments):
        exit_code = main([str(argument) for argument in arguments])
        return CliResult(exit_code, *capsys.readouterr())

    return run
