"""The Action reads the workspace's source, and annotates definitions."""

import json
import shutil

import pytest

import cubinsize
from cubinsize.budget.parser import parse_budget
from cubinsize.github import forks
from tests.commands.test_diff_mix import REGRESSIONS, get_fatbin
from tests.commands.test_source_roots import ROOT, find_definition_line
from tests.conftest import get_library, get_snapshot

LIMIT = '[[template]]\nmatch = "attention_kernel"\ninstantiations = 12\n'
LOCATION = f"file=src/attention.cu,line={find_definition_line('attention_kernel')}::"


@pytest.fixture
def checkout(jobs):
    (jobs.workspace / "src").mkdir()
    for source in (ROOT / "attention.cu", REGRESSIONS / "kernels.cu"):
        shutil.copy(source, jobs.workspace / "src")


def test_violations_and_largest_growth_are_annotated(github, jobs, checkout):
    jobs.run_push(base := github.add_commit())
    jobs.write_budget(LIMIT)
    result = jobs.run_pull_request(base, "head-dim")
    for level in ("error", "notice"):
        (annotation,) = [
            line for line in result.get_annotations(level).splitlines() if LOCATION in line
        ]
        assert "6 new instantiations, all with HeadDim = 128" in annotation
    assert "HeadDim" in result.summary


def test_new_fp64_triggers_comment_regardless_of_size(github, jobs, checkout):
    jobs.run_push(base := github.add_commit(), None, paths=get_fatbin("base"))
    thresholds = {"threshold": "90%", "kernel-threshold": "900%"}
    result = jobs.run_pull_request(base, None, paths=get_fatbin("double"), **thresholds)
    assert result.outputs["comment-url"]
    assert "new FP64" in result.summary
    assert "file=src/kernels.cu,line=5::" in result.get_annotations("notice")


def test_source_roots_are_relative_to_budget_directory(cli, tmp_path):
    shutil.copy(ROOT / "attention.cu", tmp_path)
    (tmp_path / "ci").mkdir()
    (budget := tmp_path / "ci" / "b.toml").write_text(f'source_roots = [".."]\n{LIMIT}')
    location = f"(attention.cu:{find_definition_line('attention_kernel')})"
    assert location in cli("check", get_library("head-dim"), "--budget", budget).unwrapped_stdout
    assert location in str(cubinsize.check(get_library("head-dim"), budget).violations[0].message)
    budget.write_text('source_roots = ["nowhere"]')
    assert (
        "b.toml:1: there is no directory 'nowhere'"
        in cli("check", get_library(), "--budget", budget).stderr
    )


def test_fork_budget_reads_no_source():
    budget = parse_budget(f"source_roots = ['{ROOT}']\n{LIMIT}")
    assert cubinsize.check(get_snapshot("head-dim"), budget).violations[0].definition is None


def test_empty_source_roots_disable_the_source_scan(github, jobs, checkout):
    jobs.run_push(base := github.add_commit())
    jobs.write_budget(f"source_roots = []\n{LIMIT}")
    result = jobs.run_pull_request(base, "head-dim")
    assert "attention_kernel" in result.get_annotations("error")
    assert LOCATION not in result.get_annotations("error")
    assert not cubinsize.load_snapshot(result.outputs["snapshot"]).definitions


def test_artifacts_have_no_absolute_paths(github, jobs, checkout, monkeypatch):
    jobs.run_push(base := github.add_commit())
    jobs.write_budget(LIMIT)
    requests, write = [], forks.write_atomically
    monkeypatch.setattr(
        forks, "write_atomically", lambda path, data: requests.append(data) or write(path, data)
    )
    shutil.copy(get_library(), path := jobs.workspace / "src/lib.so")
    result = jobs.run_pull_request(base, None, paths=path, budget=jobs.workspace / "cubinsize.toml")
    request = json.loads(requests[0])
    assert (request["budget_name"], request["policy"]["paths"]) == (
        "cubinsize.toml",
        ["src/lib.so"],
    )
    (file,) = cubinsize.load_snapshot(result.outputs["snapshot"]).files
    assert (file.directory, file.name) == ("", "src/lib.so")
