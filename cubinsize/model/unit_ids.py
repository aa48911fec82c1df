"""The id that nvcc gives each translation unit, and the source file that it names.

An id is `_HASH_LENGTH_FILE_TAIL`, as in `_25ddf6ec_8_names_cu__Z3pubPd`. HASH is of the source's
absolute path, and TAIL can change on every run. It is part of every name with internal linkage.
"""

import mmap
import re

from cubinsize.file_names import get_base_name

# A substring search is fastest if its last character is rare, so these omit the trailing `_`.
_MARKERS = (b"_INTERNAL", b"_GLOBAL__N", b"__nv_static")
_UNIT_ID = re.compile(
    rb"(?:_INTERNAL|_GLOBAL__N_|__nv_static_\d+_)_([0-9a-f]{8})_(\d{1,3})_(\w{1,512})"
)
_EXTENSION = re.compile(r"_(cu|cpp|cc|cxx|c|cuh|hip)$")
# The FILE symbol of nvcc's host code: tmpxft_00001536_00000000-6_NAME.compute_90.cudafe1.cpp
_GENERATED_FILE = re.compile(r"(?:tmpxft_\w+-\d+_)?(.+?)(?:\.compute_\w+)?\.cudafe1\.cpp")
_OBJECT_SUFFIX = re.compile(r"(?<=\.cu|\.cc)\.o(bj)?$|(?<=\.cpp|\.cxx)\.o(bj)?$")

DEVICE_LINK_FILE = "link.stub"  # the FILE symbol of the object that `nvcc -dlink` writes


def find_unit_id(text: bytes | mmap.mmap, start: int, end: int) -> str | None:
    """Return `HASH_FILE` of the first id in `text[start:end]`, which identifies its unit."""
    for marker in _MARKERS:
        offset = text.find(marker, start, end)
        if offset >= 0 and (match := _UNIT_ID.search(text, offset, end)):
            return f"{match[1].decode()}_{match[3][: int(match[2])].decode()}"
    return None


def infer_source_from_unit_id(unit_id: str) -> str:
    """Restore the extension's dot. nvcc replaces all punctuation with `_`, so the rest is lost."""
    return _EXTENSION.sub(r".\1", unit_id.partition("_")[2])


def infer_source_from_file_symbol(symbol: str) -> str | None:
    if symbol == DEVICE_LINK_FILE:
        return None
    generated = _GENERATED_FILE.fullmatch(get_base_name(symbol))
    return f"{generated[1]}.cu" if generated else get_base_name(symbol) or None


def infer_source_from_object(name: str) -> str:
    """Return `a.cu` for CMake's `a.cu.o`, and the base name of any other object."""
    return _OBJECT_SUFFIX.sub("", get_base_name(name))
