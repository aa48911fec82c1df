"""Write the lock that the Action installs from: every package's version and hashes.

    python scripts/lock.py            # after a change to pyproject.toml; keeps the other versions
    python scripts/lock.py --upgrade  # take the newest of everything
    python scripts/lock.py --check    # fail if the lock is out of date, or a platform lacks a wheel

Needs uv on PATH, and a package index.
"""

import argparse
import difflib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LOCK = ROOT / "cubinsize" / "github" / "lock.txt"
HEADER = "# What the Action installs. Written by `python scripts/lock.py`.\n"
PYTHON = (ROOT / ".python-version").read_text().strip()
PLATFORMS = (
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
)


def run_uv(*arguments: str | Path, stdin: str = "") -> bool:
    common = ["--quiet", "--no-config", "--python", sys.executable, "--only-binary", ":all:"]
    return not subprocess.run(["uv", "pip", *arguments, *common], input=stdin, text=True).returncode


def resolve_lock(scratch: Path, *, upgrade: bool) -> str:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    requirements = [
        *project["build-system"]["requires"],
        *project["project"]["dependencies"],
        *project["project"]["optional-dependencies"]["action"],
    ]
    output = scratch / LOCK.name
    if not upgrade:
        shutil.copy(LOCK, output)  # uv keeps the versions that it finds there
    options = ["--universal", "--python-version", PYTHON, "--generate-hashes"]
    options += ["--no-header", "--no-annotate"]
    if not run_uv("compile", "-", "--output-file", output, *options, stdin="\n".join(requirements)):
        sys.exit("The dependencies in pyproject.toml cannot be met with wheels.")
    return HEADER + output.read_text()


def find_platforms_without_wheels(scratch: Path) -> list[str]:
    """Return the platforms that lack a wheel. Offline, as resolving has cached the file lists."""
    install = ["install", "--dry-run", "--offline", "--no-deps", "--target", scratch, "-r", LOCK]
    return [
        platform
        for platform in PLATFORMS
        if not run_uv(*install, "--python-version", PYTHON, "--python-platform", platform)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--upgrade", action="store_true")
    mode.add_argument("--check", action="store_true")
    options = parser.parse_args()
    os.environ["MACOSX_DEPLOYMENT_TARGET"] = "11.0"  # the oldest that lief has wheels for
    with tempfile.TemporaryDirectory() as scratch:
        new = resolve_lock(Path(scratch), upgrade=options.upgrade)
        if not options.check:
            LOCK.write_text(new, newline="\n")
        elif new != (old := LOCK.read_text()):
            changes = difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm="")
            print(*(line for line in changes if "==" in line), sep="\n")
            sys.exit("The lock does not agree with pyproject.toml. Run: python scripts/lock.py")
        if platforms := find_platforms_without_wheels(Path(scratch)):
            sys.exit(f"A package has no wheel for {', '.join(platforms)}.")


if __name__ == "__main__":
    main()
