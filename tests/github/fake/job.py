"""Run the Action's two Python steps as action.yml does, with a mock runner and mock uploads."""

import json
import re
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

import pytest
import yaml

from cubinsize.github import api
from cubinsize.github.__main__ import main
from tests.conftest import ROOT, get_library
from tests.github.fake import objects, openapi, server
from tests.github.fake.server import FORK, READ_TOKEN, UPSTREAM, WRITE_TOKEN, FakeGitHub, make_zip


@cache
def load_action():
    return yaml.safe_load((ROOT / "action.yml").read_text())


def list_workflow_commands(log):
    """Return the lines of `log` that the runner would execute as commands."""
    executed, resume = [], None
    for line in re.split(r"\r\n|\r|\n", log):
        if resume:
            resume = None if line == resume else resume
        elif line.startswith("::stop-commands::"):
            resume = f"::{line.removeprefix('::stop-commands::')}::"
        elif line.lstrip().startswith("::") or "##[" in line:
            executed.append(line)
    assert resume is None
    return executed


@dataclass
class JobResult:
    id: int
    exit_code: int
    log: str
    outputs: dict
    summary: str

    def get_annotations(self, level):
        return "\n".join(
            line for line in list_workflow_commands(self.log) if line.startswith(f"::{level} ")
        )


class JobRunner:
    def __init__(self, github, workspace, monkeypatch, capsys):
        self.github, self.workspace = github, workspace
        self._monkeypatch, self._capsys = monkeypatch, capsys
        self._runs = count(100)
        self.sleep_durations = []
        self.uploads_succeed = True
        self.host_workspace = workspace  # differs in a container
        monkeypatch.setattr(api.time, "sleep", self.sleep_durations.append)
        monkeypatch.chdir(workspace)

    def write_budget(self, text):
        (self.workspace / "cubinsize.toml").write_text(text)

    def run_push(self, sha, variant="base", payload=None, branch="main", **inputs):
        before = next(iter(self.github.parents[sha]), "0" * 40)
        self.github.branches[branch] = sha
        inputs = _make_paths_input(variant) | inputs | {"ref": f"refs/heads/{branch}"}
        return self.run_event("push", payload or {"before": before}, sha, inputs)

    def run_pull_request(
        self, base, variant, /, *, repo=UPSTREAM, number=1, head=None, stated_base=None, **inputs
    ):
        """Open a pull request or push to it, and build its merge with `base`."""
        head = head or self.github.add_commit(base)
        pull = self.github.open_pull(number, head, stated_base or base, repo)
        inputs = (
            {"token": READ_TOKEN if repo is FORK else WRITE_TOKEN}
            | _make_paths_input(variant)
            | inputs
        )
        merge = inputs.pop("merge", None) or self.github.add_commit(base, head)
        return self.run_event("pull_request", {"pull_request": pull}, merge, inputs, head, repo)

    def run_workflow_run(self, run, number=1, **changes):
        """Run the workflow_run job that follows a pull request's run."""
        head = self.github.pulls[number]["head"]
        finished = {"id": run, "event": "pull_request", "pull_requests": []}
        finished |= {"head_sha": head["sha"], "head_branch": head["ref"]}
        payload = {"workflow_run": finished | {"head_repository": head["repo"]} | changes}
        return self.run_event(
            "workflow_run", payload, next(iter(self.github.parents)), {"mode": "post"}
        )

    def run_event(self, event, payload, sha, inputs, head=None, repo=UPSTREAM):
        directory = Path(tempfile.mkdtemp(dir=self.workspace.parent))
        (directory / "event.json").write_text(json.dumps(payload | {"repository": UPSTREAM}))
        inputs = {"token": WRITE_TOKEN} | inputs
        run_id = inputs.pop("run", None) or next(self._runs)
        variables = {
            "API_URL": self.github.url,
            "SERVER_URL": objects.WEB,
            "REPOSITORY": "octo/app",
            "WORKFLOW_REF": f"octo/app/.github/workflows/ci.yml@refs/heads/{event}",
            "JOB": "build",
            "RUN_ID": run_id,
            "SHA": sha,
            "REF": inputs.pop("ref", "refs/pull/1/merge" if head else "refs/heads/main"),
            "WORKSPACE": self.workspace,
            "EVENT_NAME": event,
            "EVENT_PATH": directory / "event.json",
            "OUTPUT": directory / "output",
            "STEP_SUMMARY": directory / "summary",
        }
        for name, value in variables.items():
            self._monkeypatch.setenv(f"GITHUB_{name}", str(value))
        for name in ("output", "summary"):
            (directory / name).touch()
        context = {
            f"inputs.{name}": declaration["default"]
            for name, declaration in load_action()["inputs"].items()
        }
        context["inputs.matrix"] = json.dumps(inputs.pop("matrix", None))
        context |= {f"inputs.{name.replace('_', '-')}": value for name, value in inputs.items()}
        (directory / "work").mkdir()
        context |= {"steps.install.outputs.directory": directory / "work"}
        context |= {"steps.install.outputs.python": "", "github.workspace": self.host_workspace}

        exit_code = self._run_step("prepare", context)
        if exit_code == 0:
            context |= self._upload_artifacts(_read_outputs(directory), run_id, head or sha, repo)
            exit_code = self._run_step("publish", context)
        shutil.rmtree(directory / "work")
        log, errors = self._capsys.readouterr()
        summary = (directory / "summary").read_text(encoding="utf-8")
        assert not errors, log + errors
        assert "Traceback" not in log, log + errors
        assert "secret-" not in log + summary + (directory / "output").read_text()
        return JobResult(run_id, exit_code, log, _read_outputs(directory), summary)

    def _run_step(self, name, context):
        """Run a step with exactly the variables that action.yml gives it."""
        (step,) = (step for step in load_action()["runs"]["steps"] if step.get("id") == name)
        with self._monkeypatch.context() as patch:
            for variable, value in step["env"].items():
                patch.setenv(variable, re.sub(r"\${{ (.*) }}", lambda m: str(context[m[1]]), value))
            return main([name])

    def _upload_artifacts(self, outputs, *origin):
        def upload_path(name, path, is_zip):
            files = (
                {member.name: member.read_bytes() for member in path.iterdir()} if is_zip else None
            )
            data = make_zip(files) if is_zip else path.read_bytes()
            return self.uploads_succeed and self.github.upload_artifact(name, data, *origin)

        outcome, url = "skipped", None
        if "artifact" in outputs:
            uploaded = upload_path(outputs["artifact"], Path(outputs["data"]), True)
            outcome = "success" if uploaded else "failure"
        if "receipt" in outputs and outcome == "success":
            upload_path(outputs["receipt"], Path(outputs["receipt-data"]), True)
        if "pages" in outputs:
            pages, is_zip = Path(outputs["pages"]), outputs["zip-pages"] == "true"
            url = upload_path("cubinsize-reports" if is_zip else pages.name, pages, is_zip)
        return {"steps.upload.outcome": outcome, "steps.page.outputs.artifact-url": url or ""}


def _make_paths_input(variant):
    return {"paths": get_library(variant) if isinstance(variant, str) else variant or ""}


def _read_outputs(directory):
    blocks = re.findall(r"(?ms)^([\w-]+)<<(\w+)\n(.*?)\n\2\n", (directory / "output").read_text())
    return {name: value for name, _, value in blocks}


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    fake = FakeGitHub()
    yield fake
    fake.close()
    assert not any("Authorization" in headers for headers in fake.blob_headers)
    if openapi.PATH:
        for exchange in fake.exchanges:
            openapi.check_exchange(*exchange)


@pytest.fixture
def jobs(github, tmp_path, monkeypatch, capsys):
    (tmp_path / "workspace").mkdir()
    return JobRunner(github, tmp_path / "workspace", monkeypatch, capsys)


@pytest.fixture
def base(github, jobs):
    """A commit on main whose snapshot is uploaded."""
    commit = github.add_commit()
    assert jobs.run_push(commit).exit_code == 0
    return commit


def format_marker(key="ci.build"):
    return f"<!-- cubinsize:{key} -->"


def get_bot_comment(github, pull=1):
    """Return the body of the bot's only comment."""
    (comment,) = (
        candidate
        for candidate in github.comments[pull]
        if (candidate["user"] or {}).get("login") == server.BOT
    )
    return comment["body"]
