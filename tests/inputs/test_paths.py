"""Everything under an input path is measured or is an error, however the path is spelled."""

import glob
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cubinsize
from cubinsize.inputs.paths import match_glob
from tests.inputs.test_inputs import LIBRARY, get_file_names
from tests.samples import make_zip, write_file

SPELLINGS = ["build", "build/*", "build/**", "build/**/*", "**/*", "b*/"]


@pytest.fixture(autouse=True)
def build_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_file(Path("build/libsound.so"), LIBRARY).parent


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("libbig.so", "../gone/libbig.so"),
        ("program", "gone"),
        ("cuda-13.0", "gone"),
        ("plugin.node", "libgone.so.1"),
        ("libself.so", "libself.so"),
    ],
)
def test_dangling_symlink_that_may_be_binary_is_error(name, target, spelling, build_directory):
    (build_directory / name).symlink_to(target)
    with pytest.raises(cubinsize.InputError, match=f"{name}: a link to {target}"):
        cubinsize.measure(spelling)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_pipe_with_library_name_is_error(spelling, build_directory):
    os.mkfifo(build_directory / "libpipe.so")
    with pytest.raises(cubinsize.InputError, match="not a regular file"):
        cubinsize.measure(spelling)


@pytest.mark.parametrize("spelling", [*SPELLINGS, "build/**/*.so", "build/*/*.so", "*/*/libbig.so"])
def test_unreadable_directory_is_error(spelling, build_directory, monkeypatch, cli):
    write_file(build_directory / "locked" / "libbig.so", LIBRARY)

    def make_denying_wrapper(call, denied_suffix):  # file modes do not restrict root
        def call_unless_denied(path, **options):
            if os.fspath(path).rstrip("/").endswith(denied_suffix):
                raise PermissionError(13, "Permission denied")
            return call(path, **options)

        return call_unless_denied

    monkeypatch.setattr(os, "scandir", make_denying_wrapper(os.scandir, "locked"))
    monkeypatch.setattr(os, "stat", make_denying_wrapper(os.stat, "libbig.so"))
    with pytest.raises(cubinsize.InputError, match=r"build/locked.*: Permission denied"):
        cubinsize.measure(spelling)
    write_file(Path("cubinsize.toml"), f"paths = ['{spelling}']".encode())
    assert "Permission denied" in cli("check").stderr


@pytest.mark.parametrize("spelling", ["build", "build/**/*.so"])
def test_directory_symlink_is_followed(spelling, build_directory):
    write_file(Path("elsewhere/deep/libbig.so"), LIBRARY)
    (build_directory / "lib").symlink_to("../elsewhere")
    assert sorted(get_file_names(spelling)) == ["build/lib/deep/libbig.so", "build/libsound.so"]


@pytest.mark.parametrize("spelling", ["build", "build/*", "**/*.s*", ["build/big.snap", "build"]])
def test_snapshot_matched_by_any_spelling_is_loaded_once(spelling, build_directory):
    cubinsize.save_snapshot(cubinsize.measure({"libbig.so": LIBRARY}), build_directory / "big.snap")
    assert sorted(get_file_names(spelling)) == ["build/libsound.so", "libbig.so"]
    assert cubinsize.explain(spelling, match="fill").kernels
    with pytest.raises(
        cubinsize.InputError, match=r"big\.snap: a snapshot, which contains no code"
    ):
        cubinsize.extract(spelling, folder="out")


def test_snapshot_next_to_measured_binary_is_error(build_directory):
    cubinsize.save_snapshot(cubinsize.measure("build"), build_directory / "last.snap")
    with pytest.raises(cubinsize.InputError, match="would count twice"):
        cubinsize.measure(build_directory.absolute())


def test_snapshot_in_package_is_error(build_directory):
    cubinsize.save_snapshot(cubinsize.measure("build"), "saved")
    write_file(build_directory / "artifact.zip", make_zip({"saved": Path("saved").read_bytes()}))
    with pytest.raises(cubinsize.InputError, match="a snapshot inside a package"):
        cubinsize.measure("build")


def test_walk_handles_directories_deeper_than_recursion_limit():
    directories = ["/".join("d" * depth) for depth in range(1, 1101)]
    for directory in directories:
        Path(directory).mkdir()
    library = write_file(Path(directories[-1], "libdeep.so"), LIBRARY)
    try:
        assert get_file_names("d") == get_file_names("d/**/*.so") == [str(library)]
    finally:  # pytest's own cleanup is recursive
        library.unlink()
        for directory in reversed(directories):
            Path(directory).rmdir()


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("tree")
    for name in ("x.so", ".y.so", "a/x.so", "a/a/x.o", "a/b/a/x.so", "b/.h/x.so", ".h/a/x.so"):
        write_file(root / name, b"")
    return root


DIRECTORY_PATTERNS = st.lists(
    st.sampled_from(["a", "*", "**", "[ab]", ".*", ".h", "?"]), max_size=3
)


@given(DIRECTORY_PATTERNS, st.sampled_from(["*.so", "x.*", "*", "x.so", ".*", "a"]))
def test_glob_matches_agree_with_standard_library(tree, directories, last):
    pattern = "/".join([str(tree), *directories, last])
    assert match_glob(pattern) == sorted(set(glob.glob(pattern, recursive=True)))  # noqa: PTH207
