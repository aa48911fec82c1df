"""Run action.yml and the example workflows under act, against the tests' mock GitHub.

Run it as `python -m scripts.act.run`. It needs act, uv and git on PATH, and a package index for the
Action's install, but no Docker. The mock and act listen on loopback only.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from itertools import count
from pathlib import Path

import yaml

from scripts.act.mirror import PackageMirror
from tests.conftest import get_library
from tests.github.fake import objects
from tests.github.fake.server import FORK, READ_TOKEN, UPSTREAM, WRITE_TOKEN, FakeGitHub

SCRIPT_DIRECTORY = Path(__file__).parent.resolve()
ROOT = SCRIPT_DIRECTORY.parent.parent
BUDGET = '[[template]]\nmatch = "*"\nbytes = "60 kB"\n'
GROWTH = '[[total]]\ngrowth = { bytes = "1%" }\n'
# A job's own settings, each of which would break the install or the API's client.
CONFLICTING_VARIABLES = {
    "UV_NO_BINARY": "1",
    "UV_EXCLUDE_NEWER": "2020-01-01",
    "UV_OFFLINE": "1",
    "UV_MANAGED_PYTHON": "1",
    "SSL_CERT_FILE": "/missing.pem",
    "no_proxy": "127.0.0.1,fd00::/8",
}
BUILD = 'command -v python3 > "$RUNNER_TEMP/python-before"; mkdir build; cp app.bin build/libapp.so'
VERIFICATION_STEP = {
    "if": "always()",
    "env": {
        "CHANGE": "${{ steps.size.outputs.file-bytes-change }}",
        "SNAPSHOT": "${{ steps.size.outputs.snapshot }}",
    },
    "run": """
        test "$(command -v python3)" = "$(cat "$RUNNER_TEMP/python-before")"
        echo "Same Python; the change is [$CHANGE]."
        test -s "$SNAPSHOT"
        echo "Directories left: [$(find "$RUNNER_TEMP" "$HOME" -mindepth 1 -type d)]."
    """,
}


class ActProject:
    """A repository that uses the Action, and the runs of its workflows."""

    def __init__(self, scratch: Path, github: FakeGitHub) -> None:
        self.mirror = PackageMirror(scratch / "mirror", ROOT / "cubinsize" / "github" / "lock.txt")
        self.scratch, self.github, self.runs = scratch, github, count(1)
        self.directory, self.action = scratch / "app", scratch / "action"
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "cubinsize", self.action / "cubinsize", ignore=skipped)
        for name in ("action.yml", "pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, self.action)

        workflows = self.directory / ".github" / "workflows"
        shutil.copytree(ROOT / "docs" / "examples", workflows)
        workflow = yaml.safe_load((workflows / "cuda-size.yml").read_text())
        workflow["on"] = workflow.pop(True)  # as YAML 1.1 reads `on`
        workflow["on"]["push"]["branches"].append("pull-request/[0-9]+")
        job = workflow["jobs"]["build"]
        del job["container"]
        job["strategy"] = {"matrix": {"cuda": ["13.0"]}}
        job["steps"][-2:] = {"run": BUILD}, {**job["steps"][-1], "id": "size"}, VERIFICATION_STEP
        (workflows / "cuda-size.yml").write_text(yaml.safe_dump(workflow))
        (self.directory / "cubinsize.toml").write_text(BUDGET)
        (self.directory / "httpx.py").write_text("raise SystemExit('imported from the workspace')")
        self.run_git("init", "--quiet", "--initial-branch=main")
        self.run_git("remote", "add", "origin", f"{objects.WEB}/octo/app")

    def run_git(self, *arguments: str) -> str:
        command = ["git", "-c", "user.name=octo", "-c", "user.email=octo@github.example"]
        return subprocess.check_output(
            [*command, *arguments], cwd=self.directory, text=True
        ).strip()

    def create_commit(self, variant: str, *parents: str) -> str:
        """Check out a new commit, whose build gives `variant` of the test library."""
        shutil.copy(get_library(variant), self.directory / "app.bin")
        self.run_git("add", ".")
        options = [argument for parent in parents for argument in ("-p", parent)]
        sha = self.run_git("commit-tree", self.run_git("write-tree"), *options, "-m", variant)
        self.run_git("update-ref", "HEAD", sha)
        return self.github.add_commit(*parents, sha=sha)

    def run_pull_request(self, number: int, variant: str, base: str, repo: dict) -> tuple[int, str]:
        head = self.create_commit(variant, base)
        self.create_commit(variant, base, head)
        event = {"action": "synchronize", "number": number}
        event["pull_request"] = self.github.open_pull(number, head, base, repo)
        return self.run_event("pull_request", event, head, repo)

    def run_push(self, branch: str, commit: str, before: str) -> tuple[int, str]:
        self.github.branches[branch] = commit
        event = {"before": before, "after": commit, "ref": f"refs/heads/{branch}"}
        return self.run_event("push", event, commit)

    def run_event(
        self, name: str, event: dict, head: str, repo: dict = UPSTREAM
    ) -> tuple[int, str]:
        """Return the exit code and the log. Only workflow_run has uv on its PATH."""
        self.last_run = next(self.runs)
        spool = Path(tempfile.mkdtemp(dir=self.scratch))
        (self.scratch / "event.json").write_text(json.dumps({**event, "repository": UPSTREAM}))
        directories = os.environ["PATH"].split(os.pathsep)
        if name != "workflow_run":
            directories = [
                directory for directory in directories if not shutil.which("uv", path=directory)
            ]
        variables = {
            "GITHUB_API_URL": self.github.url,
            "GITHUB_GRAPHQL_URL": self.github.url,
            "GITHUB_SERVER_URL": objects.WEB,
            "GITHUB_REPOSITORY": "octo/app",
            "GITHUB_RUN_ID": self.last_run,
            "GITHUB_WORKFLOW_REF": "octo/app/.github/workflows/cuda-size.yml@refs/heads/main",
            "SPOOL": spool,
            "HIDDEN_UV": shutil.which("uv"),
            "PYTHONPATH": ".",
            "HOME": tempfile.mkdtemp(dir=self.scratch),
            "PIP_INDEX_URL": self.mirror.url,
            "PIP_CERT": self.mirror.certificate,
            **CONFLICTING_VARIABLES,
        }
        command = [
            *(shutil.which("act"), name, "--eventpath", self.scratch / "event.json"),
            *("--platform", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-"),
            *("--action-offline-mode", "--action-cache-path", self.scratch / "cache"),
            *("--no-cache-server", "--cache-server-addr", "127.0.0.1"),
            *("--artifact-server-addr", "127.0.0.1", "--insecure-secrets"),  # so a leak shows
            f"--secret=GITHUB_TOKEN={READ_TOKEN if repo is FORK else WRITE_TOKEN}",
            *(f"--env={variable}={value}" for variable, value in variables.items()),
            *(
                f"--local-repository={use}={directory}"
                for use, directory in self._get_mock_actions().items()
            ),
        ]
        environment = {"PATH": os.pathsep.join(directories), "ACT_DISABLE_VERSION_CHECK": "1"}
        process = subprocess.run(
            command,
            cwd=self.directory,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(process.stdout, file=sys.stderr)
        for file in spool.iterdir():
            self.github.upload_artifact(file.name, file.read_bytes(), self.last_run, head, repo)
        check_condition("secret-" not in process.stdout, f"{name}: the log holds no token")
        return process.returncode, process.stdout

    def _get_mock_actions(self) -> dict[str, Path]:
        uses = re.findall(r"uses: (\S+/(\S+)@\w+)", (ROOT / "action.yml").read_text())
        return {"OWNER/cubinsize@main": self.action} | {
            use: SCRIPT_DIRECTORY / name for use, name in uses
        }


def check_condition(condition: object, description: str) -> None:
    print("ok    " if condition else "FAILED", description, flush=True)
    if not condition:
        sys.exit(1)


def run_scenario(project: ActProject, github: FakeGitHub) -> None:
    base = project.create_commit("base")
    exit_code, log = project.run_push("main", base, "0" * 40)
    names = [artifact["name"] for artifact in github.artifacts]
    check_condition(
        exit_code == 0 and "Same Python; the change is []" in log, "push: passes, with no baseline"
    )
    check_condition("stand-in for setup-uv ran" in log, "push: uv is fetched, as the job has none")
    check_condition(
        any("13.0" in name and name.endswith(base) for name in names), "push: saves a snapshot"
    )
    check_condition(
        len(names) == 2 and "_saved-" in "".join(names), "push: and a receipt, but no page"
    )
    check_condition(
        project.mirror.served == set(project.mirror.wheels), "push: installs from pip's mirror"
    )
    check_condition(
        "Trying again" not in log, "push: at the first attempt, whatever the job sets for uv"
    )
    check_condition("Directories left: []" in log, "push: leaves the snapshot, and no directory")

    exit_code, log = project.run_pull_request(1, "head-dim", base, UPSTREAM)
    (comment,) = github.list_comment_bodies(1)
    check_condition(
        exit_code != 0 and "file=cubinsize.toml,line=3" in log, "pull request: fails on its line"
    )
    check_condition(
        "❌" in comment and base[:7] in comment, "pull request: comments, against the base"
    )
    check_condition("[Full report]" in comment, "pull request: links to the page")
    check_condition(
        re.search(r"the change is \[\d+\]", log), "pull request: has outputs though it failed"
    )
    check_condition("Directories left: []" in log, "pull request: cleans up though it failed")

    exit_code, log = project.run_pull_request(1, "unroll", base, UPSTREAM)
    check_condition(
        exit_code == 0 and len(github.list_comment_bodies(1)) == 1,
        "second push: passes, and adds no comment",
    )
    check_condition("✅" in github.list_comment_bodies(1)[0], "second push: updates the comment")

    exit_code, log = project.run_pull_request(2, "debug", base, FORK)
    check_condition(
        exit_code != 0 and not github.list_comment_bodies(2),
        "fork: fails its budget, and cannot comment",
    )
    check_condition(
        "cannot comment" in log and "device-debug" in log, "fork: warns, and has the result"
    )

    head = github.pulls[2]["head"]
    run = {"id": project.last_run, "name": "CUDA size", "event": "pull_request"}
    run |= {"head_sha": head["sha"], "head_branch": head["ref"], "head_repository": FORK}
    exit_code, log = project.run_event(
        "workflow_run", {"action": "completed", "workflow_run": run}, base
    )
    check_condition(
        exit_code == 0 and "device-debug" in github.list_comment_bodies(2)[0],
        "workflow_run: comments for it",
    )
    check_condition("stand-in for setup-uv ran" not in log, "workflow_run: uses the job's own uv")

    (project.directory / "cubinsize.toml").write_text(GROWTH)
    before = base
    for push in ("copy-pr-bot", "copy-pr-bot, again"):
        head = project.create_commit("head-dim", before)
        github.open_pull(3, head, base, FORK)
        exit_code, log = project.run_push("pull-request/3", head, before)
        (comment,), before = github.list_comment_bodies(3), head
        check_condition(exit_code != 0 and "❌" in comment, f"{push}: fails the limit on growth")
        check_condition(
            f"`{head[:7]}` against `{base[:7]}`" in comment, f"{push}: against the merge base"
        )

    run_five_pushes(project, github, base)

    wheels = project.mirror.wheels
    altered = next(name for name in wheels if name.startswith("humanize"))
    wheels[altered] = wheels[altered][:-2] + b"\1\0!"  # still a valid zip, with a comment
    exit_code, log = project.run_push("main", project.create_commit("base", base), base)
    check_condition("Hash mismatch" in log, "altered wheel: is refused")


def run_five_pushes(project: ActProject, github: FakeGitHub, first: str) -> None:
    (project.directory / "cubinsize.toml").write_text("format = 3")
    commits, variants = [first], ["base", "unroll", "ptx", "head-dim", "arch"]
    for variant in variants[1:]:
        commits.append(project.create_commit(variant, commits[-1]))
        _, log = project.run_push("main", commits[-1], commits[-2])
    artifact = next(
        candidate for candidate in github.artifacts if candidate["name"].endswith(commits[-1])
    )
    series = json.loads(
        zipfile.ZipFile(io.BytesIO(github.blobs[artifact["id"]])).read("series.json")
    )
    points = [(point["commit"], point["totals"]["file_bytes"]) for point in series]
    sizes = [get_library(variant).stat().st_size for variant in variants]
    check_condition(
        points == [*zip(commits, sizes, strict=True)], "five pushes: make a series of five"
    )
    check_condition("over 5 builds" in log, "five pushes: the summary draws it")


if __name__ == "__main__":
    if missing := [tool for tool in ("act", "uv", "git") if not shutil.which(tool)]:
        sys.exit(f"not on PATH: {', '.join(missing)}")
    with tempfile.TemporaryDirectory() as scratch, closing(FakeGitHub()) as fake:
        run_scenario(ActProject(Path(scratch), fake), fake)
