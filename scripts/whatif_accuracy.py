"""Apply the `actions` of `whatif` to real builds, and compare each rebuild with its prediction.

The exit code is 1 if a rebuild fails, or is neither within 3% nor within the stated bounds.
"""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import cubinsize
from cubinsize.commands.whatif.actions import Action

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
TOLERANCE = 0.03
COMPRESS_ALL = "-Xfatbin=-compress-all"
# These macros stand for the source edits, which have no action.
MACRO_BY_CHANGE = {"drop": "-DFEWER", "drop_unreachable": "-DFIXED", "drop_duplicates": "-DONCE"}
CMAKE_PROJECT = """cmake_minimum_required(VERSION 3.18)
project(demo CUDA)
add_library(demo ${KIND} ${SOURCES})
install(TARGETS demo DESTINATION .)
"""
TORCH_BUILD = """import sys
from torch.utils.cpp_extension import load
load("libdemo", sys.argv[1].split(";"), extra_cuda_cflags=sys.argv[2:], build_directory=".",
     is_python_module=False)
"""


def include_source(path: str, **macros: int) -> str:
    defines = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    return f'{defines}#include "{TESTDATA / path}"\n'


def format_gencodes(*pairs: tuple[str, str]) -> list[str]:
    return [f"-gencode=arch=compute_{virtual},code={code}" for virtual, code in pairs]


MATH = {"math.cu": include_source("whatif/math.cu")}
LINKED = {f"part{part}.cu": include_source("whatif/linked.cu", PART=part) for part in (1, 2, 3, 4)}
TEMPLATES = {f"user{user}.cu": include_source("whatif/users.cu", USER=user) for user in (1, 2)}
TEMPLATES["sizes.cu"] = include_source("launches/sizes.cu")
TARGETS = format_gencodes(("80", "sm_80"), ("90", "sm_90"), ("90", "compute_90"))
FAMILY_TARGETS = format_gencodes(("80", "sm_86"), ("100f", "sm_103"), ("120f", "sm_120f"))


@dataclass
class Build:
    tool: str
    flags: list[str]
    variables: dict[str, str] = field(default_factory=dict)  # of CMake, or PyTorch's environment
    sources: dict[str, str] = field(default_factory=MATH.copy)
    members: Sequence[str] = ("libdemo.so",)  # of the wheel; all are copies of the library
    flags_by_source: dict[str, list[str]] = field(default_factory=dict)  # replaces `flags`
    install_arguments: Sequence[str] = ("--install", "build")
    commands: list[list[str]] = field(default_factory=list)
    nvcc: Path = Path()


def list_starting_builds() -> dict[str, Build]:
    shared, size_mode = [*TARGETS, "--cudart=shared"], [COMPRESS_ALL, "--compress-mode=size"]
    cmake = {"CMAKE_CUDA_ARCHITECTURES": "80-real;90-real;90-virtual"}
    cmake_off = {"CMAKE_CUDA_ARCHITECTURES": "OFF", "CMAKE_CUDA_RUNTIME_LIBRARY": "Shared"}
    torch = {"TORCH_CUDA_ARCH_LIST": "8.0;9.0+PTX"}
    archive, copies = ["libdemo.a"], ["libdemo.so", "libdemo.so.1"]
    one_target = [TARGETS[0], "--cudart=shared"]
    return {
        "nvcc-default": Build("nvcc", TARGETS),
        "nvcc-no-compress": Build("nvcc", [*shared, "--no-compress"]),
        "nvcc-none": Build("nvcc", [*shared, "--compress-mode=none"]),
        "nvcc-speed": Build("nvcc", [*shared, COMPRESS_ALL, "--compress-mode=speed"]),
        "nvcc-balance": Build("nvcc", [*shared, COMPRESS_ALL, "--compress-mode=balance"]),
        "nvcc-size": Build("nvcc", [*shared, "--compress-mode=size", "-lineinfo"]),
        "nvcc-family": Build("nvcc", [*FAMILY_TARGETS, "--cudart=shared", *size_mode]),
        "nvcc-archive": Build("nvcc", [*TARGETS, "-g", "-lineinfo"], members=archive),
        "nvcc-debug": Build("nvcc", [*one_target, "-G", *size_mode]),
        "nvcc-rdc": Build("nvcc", [*one_target, "-rdc=true", *size_mode], sources=LINKED),
        "nvcc-device-runtime": Build(
            "nvcc",
            [*one_target, "-rdc=true", *size_mode],
            sources={"parent.cu": include_source("findings/parent.cu")},
        ),
        "nvcc-templates": Build("nvcc", one_target, sources=TEMPLATES, members=copies),
        "cmake-default": Build("cmake", [], cmake),
        "cmake-archive": Build("cmake", ["--no-compress", "-g"], cmake, members=archive),
        "cmake-family": Build("cmake", [*FAMILY_TARGETS, *size_mode, "-lineinfo"], cmake_off),
        "cmake-rdc": Build(
            "cmake",
            [TARGETS[0], *size_mode],
            cmake_off | {"CMAKE_CUDA_SEPARABLE_COMPILATION": "ON"},
        ),
        "torch-no-compress": Build("torch", ["--no-compress"], torch),
        "torch-family": Build("torch", [*FAMILY_TARGETS, *size_mode, "-lineinfo"], torch),
    }


def edit_flags(flags: list[str], remove: list[str], add: list[str]) -> list[str]:
    return sorted({*(flag for flag in flags if flag not in remove), *add})


def apply_action(build: Build, action: Action) -> None:
    """Modify `build` as docs/whatif.md specifies."""

    def split_flags(arguments: list[str]) -> list[str]:
        return " ".join(arguments).replace("-DCMAKE_CUDA_FLAGS=", "").split()

    first_argument = [*action.add, *action.remove][0]
    assignment = re.fullmatch(r"(?:-D)?([A-Z_]+)=(.*)", first_argument)
    if action.tool == "shell":
        build.commands.append(action.add)
    elif first_argument == "--install":
        build.install_arguments = action.add
    elif assignment and assignment[1] != "CMAKE_CUDA_FLAGS":
        name, value = assignment.groups()
        if not action.add:
            value = ";".join(edit_flags(build.variables[name].split(";"), value.split(";"), []))
        build.variables[name] = value
    else:
        flags = edit_flags(build.flags, split_flags(action.remove), split_flags(action.add))
        build.flags_by_source |= dict.fromkeys(action.sources, flags)
        if not action.sources:
            build.flags = flags


def apply_advice(build: Build, result: cubinsize.WhatIf) -> Build:
    build = deepcopy(build)
    for action in result.actions:
        if action.tool in (build.tool, "shell"):
            apply_action(build, action)
    macros = [macro for name, macro in MACRO_BY_CHANGE.items() if getattr(result.change, name)]
    build.flags = edit_flags(build.flags, [], macros)
    return build


def run_command(directory: Path, *command: str | Path, **environment: str) -> None:
    subprocess.run(
        command, cwd=directory, env=os.environ | environment, check=True, capture_output=True
    )


def compile_library(build: Build, directory: Path, torch_python: str) -> None:
    """Write the first of `build.members` to `directory`."""
    library, sources = build.members[0], list(build.sources)
    for name, text in build.sources.items():
        (directory / name).write_text(text)
    if build.tool == "nvcc":
        for name in sources:
            flags = build.flags_by_source.get(name, build.flags)
            run_command(directory, build.nvcc, "-O2", "-Xcompiler=-fPIC", *flags, "-c", name)
        objects = [name.replace(".cu", ".o") for name in sources]
        kind = "-lib" if library.endswith(".a") else "-shared"
        run_command(directory, build.nvcc, kind, *build.flags, *objects, "-o", library)
    elif build.tool == "cmake":
        (directory / "CMakeLists.txt").write_text(CMAKE_PROJECT)
        variables = build.variables | {
            "CMAKE_CUDA_COMPILER": build.nvcc,
            "CMAKE_CUDA_FLAGS": " ".join(build.flags),
            "CMAKE_INSTALL_PREFIX": directory,
            "KIND": "STATIC" if library.endswith(".a") else "SHARED",
            "SOURCES": ";".join(sources),
        }
        definitions = (f"-D{name}={value}" for name, value in variables.items())
        run_command(directory, "cmake", "-S", ".", "-B", "build", *definitions)
        run_command(directory, "cmake", "--build", "build")
        run_command(directory, "cmake", *build.install_arguments)
    else:
        toolkit = build.nvcc.parent.parent
        environment = {"CUDA_HOME": str(toolkit), "LD_LIBRARY_PATH": str(toolkit / "lib")}
        command = [torch_python, "-c", TORCH_BUILD, ";".join(sources), *build.flags]
        run_command(directory, *command, **environment, **build.variables)


def build_wheel(build: Build, cache: Path, torch_python: str) -> Path:
    """Return the wheel of `build`. Builds that are already in `cache` are reused."""
    compilation = vars(build) | {"commands": None, "flags": sorted(build.flags)}
    directory = cache / hashlib.sha256(repr(compilation).encode()).hexdigest()[:12]
    if not (library := directory / build.members[0]).exists():
        directory.mkdir(exist_ok=True)
        compile_library(build, directory, torch_python)
    shutil.rmtree(stage := directory / "stage", ignore_errors=True)
    stage.mkdir()
    for member in build.members:
        shutil.copy(library, stage / member)
    for command in build.commands:
        run_command(stage, *command)
    wheel = directory / f"{len(build.commands)}" / "demo.whl"
    wheel.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as package:
        for path in sorted(stage.iterdir()):
            package.write(path, path.name)
    return wheel


def iter_predictions(build: Build, wheel: Path) -> Iterator[cubinsize.WhatIf]:
    """Yield the menu's entries, the changes that it does not offer, and a plan."""
    yield from cubinsize.whatif(wheel, exact=True).menu
    if "--compress-mode=balance" in build.flags:
        yield cubinsize.whatif(wheel, exact=True, compress="none")
        yield cubinsize.whatif(wheel, exact=True, drop="filter_kernel<4>")
    if "-lineinfo" in build.flags:
        yield cubinsize.whatif(wheel, exact=True, fit=wheel.stat().st_size * 2 // 5)


def compare_sizes(result: cubinsize.WhatIf, wheel: Path) -> tuple[str, bool]:
    """Return the errors of the file and package sizes, and whether both are acceptable."""
    with zipfile.ZipFile(wheel) as package:
        file_bytes = sum(member.file_size for member in package.infolist())
    package_bytes, cells = wheel.stat().st_size, []
    is_accurate = not result.fits or package_bytes <= (result.cap or 0)
    for size, actual in ((result.file_bytes, file_bytes), (result.package_bytes, package_bytes)):
        cells.append("-" if size.new is None else f"{size.new / actual - 1:+.1%}")
        if size.new is not None and not (size.low or 0) <= actual <= (size.high or -1):
            is_accurate &= abs(size.new - actual) <= TOLERANCE * actual
    return " ".join(f"{cell:>7}" for cell in cells), is_accurate


def check_build(build: Build, title: str, cache: Path, torch_python: str) -> int:
    """Print a line per rebuild, and return the number of failures."""
    wheel, failure_count = build_wheel(build, cache, torch_python), 0
    for result in list(iter_predictions(build, wheel)):
        try:
            rebuilt = build_wheel(apply_advice(build, result), cache, torch_python)
            errors, is_accurate = compare_sizes(result, rebuilt)
        except subprocess.CalledProcessError as error:
            errors, is_accurate = error.stderr.decode()[-300:], False
        changes = ", ".join(f"{key}={value}" for key, value in vars(result.change).items() if value)
        print(f"{'ok' if is_accurate else 'FAIL':4} {errors} {title}: {changes}", flush=True)
        failure_count += not is_accurate
    return failure_count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nvcc", nargs="+", type=Path, help="the nvcc of each toolkit to test")
    parser.add_argument("--cache", type=Path, help="a directory in which to keep the builds")
    parser.add_argument("--only", default="", help="a regular expression for the builds' names")
    parser.add_argument("--torch-python", default=sys.executable, help="a Python with PyTorch")
    options, failure_count = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as temp_directory:
        cache = Path(options.cache or temp_directory).resolve()
        cache.mkdir(parents=True, exist_ok=True)
        for name, build in list_starting_builds().items():
            for nvcc in options.nvcc if re.search(options.only, name) else ():
                build.nvcc = nvcc.absolute()
                failure_count += check_build(build, f"{name}, {nvcc}", cache, options.torch_python)
    return bool(failure_count)


if __name__ == "__main__":
    sys.exit(main())
