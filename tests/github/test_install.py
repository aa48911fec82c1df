"""The calls that install.sh makes to a mock of uv. scripts/act runs the real one."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.github.fake.job import load_action
from tests.samples import write_file

MIRROR = "http://127.0.0.1:1/simple"  # never contacted
UV = """#!/usr/bin/env bash
echo "$* $(env | grep -E '^(UV_|SSL_CERT_FILE|HATCH_)' | tr '\\n' ' ')" >> "$RUNNER_TEMP/../calls"
[[ $1 != pip || ${UV_INDEX_URL:-} != */not-a-mirror ]]
"""
# From src/download/checksum/known-checksums.json at each commit of astral-sh/setup-uv.
NEWEST_UV_WITH_A_CHECKSUM = {"36300bab3f61b84e19f32b6bd26b7897f3c7e951": "0.13.12"}


def write_executable(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture
def install(tmp_path):
    """Run install.sh, and return each call of `uv pip` as a list of its arguments and settings."""
    (tmp_path / "temp").mkdir()
    # As pip does for a key that is not set.
    write_executable(tmp_path / "pip3", "#!/bin/sh\nexit 1\n")

    def run_install(**variables):
        variables |= {"RUNNER_TEMP": tmp_path / "temp", "GITHUB_OUTPUT": tmp_path / "output"}
        variables |= {
            "CUBINSIZE_UV": write_executable(tmp_path / "uv", UV),
            "GITHUB_ACTION_PATH": ROOT,
        }
        variables |= {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}", "HOME": tmp_path}
        script = ROOT / "cubinsize" / "github" / "install.sh"
        subprocess.run([shutil.which("bash"), script], env=variables, check=True)
        calls = (tmp_path / "calls").read_text().splitlines()
        return [call.split() for call in calls if call.startswith("pip ")]

    return run_install


def test_only_locked_wheels_are_installed_regardless_of_job_settings(install):
    settings = dict.fromkeys(["UV_NO_BINARY", "UV_NO_VERIFY_HASHES", "UV_OFFLINE", "HATCH_X"], "1")
    locked, project = install(**settings, SSL_CERT_FILE="/missing.pem", UV_DEFAULT_INDEX=MIRROR)
    assert {"--require-hashes", "--only-binary", "cubinsize/github/lock.txt"} <= set(locked)
    assert {"--no-index", "--no-build-isolation", "--no-deps"} <= set(project)
    assert not {*settings, "SSL_CERT_FILE"} & {
        token.partition("=")[0] for token in locked + project
    }
    assert f"UV_DEFAULT_INDEX={MIRROR}" in locked


def test_pip_settings_follow_pip_precedence(install, tmp_path):
    write_executable(tmp_path / "pip3", f'#!/bin/sh\nexec "{sys.executable}" -m pip "$@"\n')
    global_file = write_file(
        tmp_path / "xdg" / "pip" / "pip.conf",
        b"[install]\nindex-url = overridden\ntrusted-host = first.example\n  second.example\n",
    )
    user_settings = f"[global]\ntrusted-host = x\n[install]\nindex_url = {MIRROR}\ncert = x\n"
    write_file(tmp_path / ".pip" / "pip.conf", user_settings.encode())
    locked, _ = install(XDG_CONFIG_DIRS=tmp_path / "xdg", PIP_CERT=global_file)
    assert {f"UV_INDEX_URL={MIRROR}", f"SSL_CERT_FILE={global_file}"} <= set(locked)
    assert "UV_INSECURE_HOST=first.example second.example" in " ".join(locked)


def test_both_attempts_request_the_required_python_with_a_gil(install, tmp_path):
    install(PIP_INDEX_URL=f"{MIRROR}/not-a-mirror")
    requests = re.findall(r"(?m)^venv .*--python (\S+)", (tmp_path / "calls").read_text())
    assert requests == [f"cpython@{(ROOT / '.python-version').read_text().strip()}+gil"] * 2


def test_index_without_locked_packages_falls_back_to_default(install):
    first, second, _ = install(PIP_INDEX_URL=f"{MIRROR}/not-a-mirror")
    assert f"UV_INDEX_URL={MIRROR}/not-a-mirror" in first
    assert "--require-hashes" in second
    assert MIRROR not in " ".join(second)


def test_setup_uv_has_checksum_of_requested_version():
    (step,) = (
        step for step in load_action()["runs"]["steps"] if "setup-uv" in step.get("uses", "")
    )
    assert step["with"]["version"] == NEWEST_UV_WITH_A_CHECKSUM[step["uses"].partition("@")[2]]


def test_lock_has_build_backend_and_no_index_url():
    lock = (ROOT / "cubinsize" / "github" / "lock.txt").read_text()
    assert re.search(r"(?m)^hatchling==\S+ \\\n +--hash=sha256:", lock)
    assert "://" not in lock
