"""Find the CUB and Thrust headers of an installed CUDA toolkit.

Lines and parameters move between versions, so the headers must match the binary's version. Both
libraries encode that version in their symbols.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cubinsize.definitions.tree import SourceFile, read_directory

_SYMBOL_VERSION = re.compile(r"(?:3cub\d+(?:CUB|_V)|6thrust\d+(?:THRUST|_V))_(\d{6})_")
_VERSION_FILE = "cub/version.cuh"
_HEADER_VERSION = re.compile(rb"#\s*define\s+CUB_VERSION\s+(\d+)")
_INCLUDES = ("include/cccl", "include", "targets/*/include/cccl", "targets/*/include")
_DIRECTORIES = ("cub", "thrust", "cuda/std/__cccl")  # the last has their macros


def read_toolkit_headers(symbols: list[str], project: list[SourceFile]) -> list[SourceFile]:
    """Return the toolkit's matching headers, unless `project` has its own copy."""
    versions = set(_SYMBOL_VERSION.findall("\n".join(symbols)))
    if len(versions) != 1:
        return []
    version_files = (file for file in project if file.path.endswith(f"/{_VERSION_FILE}"))
    if any(_parse_version(file.content) in versions for file in version_files):
        return []
    for include in _iter_include_directories():
        with suppress(OSError):
            if _parse_version((include / _VERSION_FILE).read_bytes()) in versions:
                return [
                    file
                    for directory in _DIRECTORIES
                    if (include / directory).is_dir()
                    for file in read_directory(include / directory, include)
                ]
    return []


def _parse_version(header: bytes) -> str | None:
    match = _HEADER_VERSION.search(header)
    return match[1].decode() if match else None


def _iter_include_directories() -> Iterator[Path]:
    variables = (os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"))
    toolkits = [Path(value) for value in variables if value]
    if nvcc := shutil.which("nvcc"):
        toolkits.append(Path(nvcc).resolve().parent.parent)
    for toolkit in (*toolkits, *sorted(Path("/usr/local").glob("cuda*"))):
        for pattern in _INCLUDES:
            yield from toolkit.glob(pattern)
