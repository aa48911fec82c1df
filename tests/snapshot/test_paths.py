"""No output reveals the directories above the source root. See testdata/paths/build.sh."""

import base64
import re
import shutil
import tarfile
import zlib
from dataclasses import replace

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

import cubinsize
from cubinsize.names.paths import shorten_paths
from cubinsize.snapshot.store import write_snapshot
from tests.conftest import TESTDATA, get_library, get_snapshot

PRIVATE = "home-of-alice"


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path / PRIVATE / "project"
    shutil.copytree(TESTDATA / "paths", root / "build")
    shutil.copytree(TESTDATA / "paths", root / "src")
    (root / "size.toml").write_text("[[total]]\nfile_bytes = 1000000\n")
    monkeypatch.chdir(root)
    return root


@pytest.fixture(params=["relative", "absolute", "absolute from outside", "through the parent"])
def prefix(request, project, tmp_path, monkeypatch):
    """A spelling of the project's directory."""
    if request.param == "absolute from outside":
        monkeypatch.chdir(tmp_path)
    spellings = {"relative": ".", "through the parent": f"../../{PRIVATE}/project"}
    return spellings.get(request.param, str(project))


def read_snapshot_body(path):
    return zstandard.decompress(path.read_bytes().partition(b"\n")[2])


def test_fixture_records_build_directory():
    assert PRIVATE.encode() in (TESTDATA / "paths/steps-1.fatbin").read_bytes()


@pytest.mark.parametrize("has_root", [False, True])
def test_snapshot_has_no_private_directory(cli, prefix, tmp_path, has_root):
    options = ["--source-root", prefix] if has_root else []
    assert cli("snapshot", f"{prefix}/build", "-o", tmp_path / "s", *options).exit_code == 0
    body = read_snapshot_body(tmp_path / "s")
    assert b"scale.cu" in body
    assert PRIVATE.encode() not in body


@pytest.mark.parametrize(
    "command",
    [
        "report {new} --findings --by file,source --source-root {prefix} --format json",
        "report {new} --format html",
        "diff {old} {new} --format json",
        "diff {old} {new} --format html",
        "explain {new} --match scale<2> --format json",
        "explain {new} --match scale --source-root {prefix} --format json",
        "check {new} --budget {prefix}/size.toml --format json",
        "whatif {new} --fit --budget {prefix}/size.toml --format json",
        "history {old} {new} --format json",
        "gpus {new} --format json",
        "whatif {new} --format json",
    ],
)
def test_command_output_has_no_private_directory(cli, prefix, command):
    old, new = f"{prefix}/build/steps-1.fatbin", f"{prefix}/build/steps-9.fatbin"
    code, text, _ = cli(
        *(token.format(old=old, new=new, prefix=prefix) for token in command.split())
    )
    if command.endswith("html"):
        encoded_data = max(re.findall(r"[A-Za-z0-9+/=]{200,}", text), key=len)
        text += zlib.decompress(base64.b64decode(encoded_data), wbits=47).decode("latin-1")
    assert code == 0
    assert text
    assert PRIVATE not in text


def test_source_lines_are_relative_to_a_source_root(monkeypatch):
    monkeypatch.setattr("os.path.isdir", lambda path: str(path).endswith("project"))
    path = TESTDATA / "paths/steps-1.fatbin"
    for roots, expected in (([], "scale.cu"), ([f"/tmp/{PRIVATE}/project"], "src/scale.cu")):
        (kernel,) = cubinsize.explain(path, match="scale<2>", source_roots=roots).kernels
        assert {line.file for line in kernel.largest.code.source.lines} - {None} == {expected}


def test_file_rule_matches_snapshot_of_absolute_paths(project, tmp_path, monkeypatch):
    budget = project / "cubinsize.toml"
    budget.write_text('[[total]]\nfile = "build/steps-9.fatbin"\nfile_bytes = 1\n')
    monkeypatch.chdir(tmp_path)
    cubinsize.save_snapshot(project / "build", tmp_path / "s")
    (violation,) = cubinsize.check(tmp_path / "s", budget).violations
    assert violation.value == (project / "build/steps-9.fatbin").stat().st_size


@pytest.mark.parametrize("root", [f"/{PRIVATE}/x/", f"C:\\{PRIVATE}\\x\\", f"\\\\{PRIVATE}\\x\\"])
def test_stored_absolute_paths_are_shortened_on_loading(tmp_path, root):
    snapshot = get_snapshot()
    stored = replace(
        snapshot,
        files=[structs.replace(snapshot.files[0], name=f"{root}lib.so")],
        images=[structs.replace(record, identifier=f"{root}a.cu") for record in snapshot.images],
        contents=[structs.replace(record, name=f"{root}lib.so") for record in snapshot.contents],
    )
    write_snapshot(stored, tmp_path / "old")
    cubinsize.save_snapshot(tmp_path / "old", tmp_path / "new")
    assert PRIVATE.encode() not in read_snapshot_body(tmp_path / "new")
    assert [file.name for file in cubinsize.load_snapshot(tmp_path / "old").files] == ["lib.so"]
    assert not cubinsize.diff(tmp_path / "old", get_library()).kernels


def test_absolute_members_are_shortened(project, tmp_path):
    path = project / "build/steps-1.fatbin"
    with tarfile.open(project / "app.tar", "w") as archive, path.open("rb") as file:
        member = tarfile.TarInfo(str(path))
        member.size = path.stat().st_size
        archive.addfile(member, file)
    cubinsize.save_snapshot(project / "app.tar", tmp_path / "s")
    assert PRIVATE.encode() not in read_snapshot_body(tmp_path / "s")
    assert cubinsize.load_snapshot(tmp_path / "s").files[0].name == "app.tar/steps-1.fatbin"


def test_shorten_paths_returns_shortest_unique_suffix():
    paths = ["/x/a/util.h", "/x/b/util.h", "/x/b/other.h", "src/main.cu"]
    assert [*shorten_paths(paths).values()] == ["a/util.h", "b/util.h", "other.h", "src/main.cu"]


@given(st.sets(st.text("ab/\\.")))
def test_distinct_paths_get_distinct_suffixes(paths):
    short_paths = shorten_paths(paths)
    assert len(set(short_paths.values())) == len(paths)
    assert all(path.endswith(short) for path, short in short_paths.items())
