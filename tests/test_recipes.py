"""The recipes of docs/ci.md, read from that page and run by the real tools where possible."""

import os
import shutil
import subprocess
import sys
from urllib.parse import parse_qsl, urlsplit

import pytest
from junitparser import JUnitXml

import cubinsize
from tests.conftest import ROOT, get_library, get_snapshot
from tests.github.fake.server import MockResponse, start_server
from tests.test_docs import read_code_blocks

BUDGET = '[[template]]\nmatch = "*"\ngrowth = { bytes = "10%" }\n'


def read_ci_example(language):
    (text,) = read_code_blocks(ROOT / "docs" / "ci.md", language)
    return text


def require_tools(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        abort = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        abort(f"this recipe needs {' and '.join(missing)} on PATH")


def has_violation_and_cause(log):
    """head-dim adds the kernels of attention_kernel with a head dimension of 128."""
    text = " ".join(log.split())
    parts = ["attention_kernel is over budget", "growth", "6 new instantiations", "= 128"]
    return all(part in text for part in parts)


class ExampleProject:
    def __init__(self, directory):
        self.directory, self.tools = directory / "my project", directory / "tools"
        (self.directory / "build").mkdir(parents=True)
        self.tools.mkdir()
        self.write("cubinsize.toml", BUDGET)
        self.add_tool("cubinsize", f'PYTHONPATH="{ROOT}" exec "{sys.executable}" -m cubinsize "$@"')

    def write(self, name, text):
        (self.directory / name).write_text(text)

    def add_tool(self, name, script):
        (self.tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.tools / name).chmod(0o755)

    def build(self, variant):
        shutil.copy(get_library(variant), self.directory / "build" / "libapp.so")

    def run(self, *command, **variables):
        variables |= {"PATH": f"{self.tools}{os.pathsep}{os.environ['PATH']}", "no_proxy": "*"}
        process = subprocess.run(
            command,
            cwd=self.directory,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return process.returncode, process.stdout

    def run_git(self, *arguments):
        exit_code, output = self.run(
            "git", "-c", "user.name=a", "-c", "user.email=a@b.example", *arguments
        )
        assert exit_code == 0, output

    def commit(self, message):
        self.run_git("commit", "--quiet", "--no-gpg-sign", "--allow-empty", "-m", message)


@pytest.fixture
def project(tmp_path):
    return ExampleProject(tmp_path)


@pytest.fixture
def gitlab(project):
    """A function that runs a merge request's pipeline, given the response of GitLab's API."""
    require_tools("gitlab-ci-local", "rsync", "curl")
    project.write(".gitlab-ci.yml", read_ci_example("yaml"))
    project.add_tool("make", "true")
    project.build("head-dim")
    project.run_git("init", "--quiet", "--initial-branch=feature")
    project.commit("first")
    project.run_git("add", ".gitlab-ci.yml")
    project.commit("add the job")
    replies = []

    def handle_request(request, _):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        is_expected = url.path == "/projects/7/jobs/artifacts/release/1/raw/size.snap"
        is_expected &= query.pop("job") == "cuda-size"
        if not is_expected:
            return MockResponse(400, b"")
        return MockResponse(403, b"") if query.get("job_token") == "fork-token" else replies[-1]

    server = start_server(handle_request)
    variables = {
        "CI_API_V4_URL": f"http://127.0.0.1:{server.server_port}",
        "CI_PROJECT_ID": 7,
        "CI_JOB_TOKEN": "a-token",
        "CI_PIPELINE_SOURCE": "merge_request_event",
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "release/1",
    }

    def run(reply, base="HEAD", **overrides):
        replies.append(reply)
        overrides["CI_MERGE_REQUEST_DIFF_BASE_SHA"] = project.run("git", "rev-parse", base)[
            1
        ].strip()
        options = [f"--variable={name}={value}" for name, value in (variables | overrides).items()]
        return project.run("gitlab-ci-local", "--force-shell-executor", "--no-color", *options)

    yield run
    server.shutdown()
    server.server_close()


FORK = {"CI_PROJECT_ID": 8, "CI_MERGE_REQUEST_PROJECT_ID": 7, "CI_JOB_TOKEN": "fork-token"}


@pytest.mark.parametrize("variables", [{}, FORK], ids=["branch", "fork"])
def test_gitlab_job_fails_and_reports_the_cause(project, gitlab, tmp_path, variables):
    cubinsize.save_snapshot(get_snapshot(), tmp_path / "old.snap")
    exit_code, log = gitlab(MockResponse(200, (tmp_path / "old.snap").read_bytes()), **variables)
    assert exit_code == 1, log
    assert has_violation_and_cause(log.replace("cuda-size >", "")), log
    assert JUnitXml.fromfile(str(project.directory / "size.xml")).failures == 1
    assert "6 new instantiations" in (project.directory / "size.md").read_text()


@pytest.mark.parametrize(
    ("status", "base", "exit_code", "expected_message"),
    [(404, "HEAD^", 0, "No baseline"), (404, "HEAD", 1, "HTTP 404"), (500, "HEAD^", 1, "HTTP 500")],
)
def test_gitlab_passes_without_a_baseline_only_if_there_is_none(
    gitlab, status, base, exit_code, expected_message
):
    actual_exit_code, log = gitlab(MockResponse(status, b'{"message": "error"}'), base)
    assert actual_exit_code == exit_code, log
    assert expected_message in log, log


def test_buildkite_job_compares_with_the_merge_base(project, tmp_path):
    def run_job(branch, variant, pull_request):
        project.commit(variant)
        project.build(variant)
        return project.run(
            *("bash", "size.sh"),
            SNAPSHOTS=str(tmp_path / "snapshots"),
            BUILDKITE_BRANCH=branch,
            BUILDKITE_PIPELINE_DEFAULT_BRANCH="main",
            BUILDKITE_PULL_REQUEST=pull_request,
            BUILDKITE_PULL_REQUEST_BASE_BRANCH="" if pull_request == "false" else "main",
        )

    project.write("size.sh", read_ci_example("bash"))
    project.add_tool("buildkite-agent", '{ echo "$@"; cat; } > annotation')
    annotation = project.directory / "annotation"
    project.run_git("init", "--quiet", "--initial-branch=main")
    project.run_git("remote", "add", "origin", project.directory)
    project.commit("first")

    assert run_job("main", "base", "false")[0] == 1  # the storage is not mounted
    (tmp_path / "snapshots").mkdir()
    exit_code, log = run_job("main", "base", "false")
    assert exit_code == 0, log
    assert "No baseline" in log, log
    assert annotation.read_text().startswith("annotate --context cubinsize --style success\n")
    project.run_git("switch", "--quiet", "--create", "feature")
    project.commit("an earlier push")
    exit_code, log = run_job("feature", "head-dim", "5")
    assert exit_code == 1, log
    assert has_violation_and_cause(log), log
    assert annotation.read_text().startswith("annotate --context cubinsize --style error\n### ❌")


def test_cmake_targets_check_against_the_baseline(project):
    require_tools("cmake", "ctest", "make")
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.19)\nproject(app NONE)\n"
        "add_library(app UNKNOWN IMPORTED)\n"
        "set_target_properties(app PROPERTIES IMPORTED_LOCATION ${CMAKE_BINARY_DIR}/libapp.so)\n"
        + read_ci_example("cmake"),
    )
    target = "cmake", "--build", "build", "--target"
    test = "ctest", "--test-dir", "build", "--output-on-failure"
    project.build("base")
    for command in (("cmake", "-B", "build"), test, (*target, "cuda-size-baseline")):
        exit_code, log = project.run(*command)
        assert exit_code == 0, log
    project.build("head-dim")
    for command in (test, (*target, "cuda-size")):
        exit_code, log = project.run(*command)
        assert exit_code != 0, log
        assert has_violation_and_cause(log), log
