"""No output overwrites an input, however either of them is named."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cubinsize
from cubinsize.cli.main import build_parser

PTX = ".version 8.0\n.target sm_80\n.visible .entry k()\n{\nret;\n}\n"
BINARY, SNAPSHOT, SOURCE, BUDGET = "build/k.ptx", "saved/1.snap", "src/k.cu", "cubinsize.toml"

# Command lines that read the input {}. Each is completed by the option that names its output.
COMMANDS = [
    "report {} -o",
    "explain {} --match k -o",
    "gpus {} -o",
    "diff {} other.ptx -o",
    "diff other.ptx {} -o",
    "history other.ptx {} -o",
    "init {} --budget",
    "check {} -o",
    "check {} --update -o",
    "check other.ptx --update --baseline {} -o",
    "whatif {} -o",
    "extract {} -o",
    "snapshot {} -o",
]
BINARY_NAMES = [BINARY, "build", "b*/*.ptx", "**/k.ptx", "symlink", "hardlink", "links", "thin.a"]
SNAPSHOT_NAMES = [SNAPSHOT, "saved", "saved/*.snap"]
# For each option that is not a plain value or an output, the file that it makes a command read.
INPUT_OPTIONS = {
    "--budget": (f"--budget {BUDGET}", BUDGET),
    "--source-root": ("--source-root src", SOURCE),
    "--baseline": ("--baseline saved", SNAPSHOT),
}
SUBPARSERS = build_parser()._subparsers._group_actions[0].choices


def generate_cases():
    for template in COMMANDS:
        command = template.split()[0]
        yield from ((template.format(name), BINARY) for name in BINARY_NAMES)
        if command not in ("whatif", "extract"):
            yield from ((template.format(name), SNAPSHOT) for name in SNAPSHOT_NAMES)
        prefix, _, output_option = template.format("other.ptx").rpartition(" ")
        for option, (arguments, path) in INPUT_OPTIONS.items():
            if option in SUBPARSERS[command]._option_string_actions and option != output_option:
                fit = " --fit" if command == "whatif" else ""
                yield f"{prefix}{fit} {arguments} {output_option}", path
    # Inputs that the default budget supplies.
    yield from (("check --update -o", path) for path in (BINARY, SOURCE, BUDGET))
    yield from (("check -o", path) for path in (BINARY, SOURCE, BUDGET))
    yield "history other.ptx build -o", BUDGET
    yield "history other.ptx build --cap 1MB -o", BUDGET
    yield "whatif build --fit -o", BUDGET


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory in ("build", "saved", "src", "links"):
        Path(directory).mkdir()
    Path(BINARY).write_text(PTX)
    Path("other.ptx").write_text(PTX)
    Path(SOURCE).write_text('extern "C" __global__ void k() {}\n')
    # `kernels` is exceeded, so --update has something to write.
    limits = '[[total]]\nkernels = 0\nfile_bytes = "1 MB"\n'
    Path(BUDGET).write_text(f'paths = ["build"]\nsource_roots = ["src"]\n{limits}')
    cubinsize.save_snapshot(PTX.encode(), SNAPSHOT)
    Path("symlink").symlink_to(BINARY)
    Path("hardlink").hardlink_to(BINARY)
    Path("links/build").symlink_to("../build")
    header = f"{BINARY + '/':16}{0:<12}{0:<6}{0:<6}{644:<8}{len(PTX):<10}`\n"
    Path("thin.a").write_text(f"!<thin>\n{header}")


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(("command_line", "path"), list(generate_cases()))
def test_output_that_is_an_input_is_refused(cli, command_line, path):
    Path("output-symlink").symlink_to(path)
    Path("output-hardlink").hardlink_to(path)
    expected = read_files()
    message = "exists already" if command_line.startswith("init") else "would overwrite the input"
    with Path(path).open("ab") as stream:
        descriptor = f"/dev/fd/{stream.fileno()}"
        outputs = [path, Path(path).absolute(), "output-symlink", "output-hardlink", descriptor]
        for output in outputs:
            result = cli(*command_line.split(), output)
            assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1), (
                output
            )
            assert message in result.stderr
            assert read_files() == expected


def test_every_command_and_path_option_is_covered():
    covered = {(tokens[0], tokens[-1]) for tokens in map(str.split, COMMANDS)}
    assert {command for command, _ in covered} == SUBPARSERS.keys()
    for command, parser in SUBPARSERS.items():
        for action in parser._actions:
            if action.option_strings and action.metavar in ("FILE", "DIR", "PATH", "OLD"):
                option = action.option_strings[0]
                assert option in INPUT_OPTIONS or (command, option) in covered


@pytest.mark.parametrize("arguments", [["-o", "/dev/stdout"], []])
def test_standard_output_that_appends_to_an_input_is_refused(arguments):
    with Path(BINARY).open("ab") as stream:
        command = [sys.executable, "-m", "cubinsize", "report", "build", *arguments]
        result = subprocess.run(command, stdout=stream, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, Path(BINARY).read_text()) == (2, PTX)
    assert "would overwrite the input" in result.stderr


def test_an_output_path_through_a_missing_directory_is_refused(cli):
    assert cli("report", "build", "-o", f"missing/../{BINARY}").exit_code == 2
    assert Path(BINARY).read_text() == PTX


def test_a_budget_that_is_also_a_source_file_is_not_updated(cli):
    shutil.copy(BUDGET, "src/budget.h")
    expected = read_files()
    result = cli("check", "build", "--update", "--budget", "src/budget.h", "--source-root", "src")
    assert result.exit_code == 2
    assert "would overwrite the input" in result.stderr
    with pytest.raises(cubinsize.UsageError, match="would overwrite the input"):
        cubinsize.update_budget("build", "src/budget.h", source_roots="src")
    assert read_files() == expected


@pytest.mark.parametrize(
    ("name", "path"),
    [
        *((name, BINARY) for name in BINARY_NAMES),
        *((name, SNAPSHOT) for name in SNAPSHOT_NAMES),
        ("build", SOURCE),
    ],
)
def test_save_snapshot_refuses_to_overwrite_an_input(name, path):
    expected = read_files()
    with pytest.raises(cubinsize.UsageError, match="would overwrite the input"):
        cubinsize.save_snapshot(name, path, source_roots="src", label="new")
    assert read_files() == expected
    assert cubinsize.measure(name, source_roots="src").names == ["k"]  # the protection has ended


@pytest.mark.parametrize("name", ["build", "build/*"])
@pytest.mark.parametrize("output_format", ["table", "markdown", "json", "csv", "html"])
def test_an_earlier_output_that_is_skipped_is_overwritten(cli, name, output_format):
    output = Path("build/report")
    output.touch()
    for _ in range(2):
        arguments = ("--format", output_format, "--source-root", "build", "-o", output)
        assert cli("report", name, *arguments).exit_code == 0
        assert output.stat().st_size > 0


def test_a_budget_in_the_input_directory_is_updated(cli):
    assert (
        cli(
            "check",
            "build",
            "--update",
            "--budget",
            shutil.copy(BUDGET, "build"),
            "--source-root",
            "src",
        ).exit_code
        == 0
    )
    assert "kernels = 2" in Path("build", BUDGET).read_text()  # 1 kernel and 10%, rounded up


def test_a_budget_is_not_updated_through_a_descriptor(cli):
    expected = read_files()
    with Path(BUDGET).open("ab") as stream:
        budget = f"/dev/fd/{stream.fileno()}"
        result = cli("check", "build", "--update", "--budget", budget, "--source-root", "src")
    assert result.exit_code == 2
    assert "it is a file descriptor" in result.stderr
    assert read_files() == expected
