"""Hashes and counters in symbols that change with an edit or a rebuild.

Stable names omit such a tag, but it may be all that distinguishes two kernels.
"""

import re

OPENMP_FILE_ID = re.compile(r"(?<=__omp_offloading_)[0-9a-f]+_[0-9a-f]+_")  # device and inode

# Each key is a substring that cheaply rules out most symbols.
_TAG_PATTERNS = {
    "__omp_offloading_": OPENMP_FILE_ID,
    "_cuda_kernel_": re.compile(r"_[0-9a-f]{8}(?=_cuda_kernel_(?:for|back)ward$)"),  # Warp
    "17h": re.compile(r"17h[0-9a-f]{16}(?=E$)"),  # Rust, before its _R symbols
    "B": re.compile(r"B(?:2v\d|3v\d\d|4v\d{3}|5v\d{4})(?=B\d)"),  # Numba's first ABI tag
}


def search_tag(symbol: str) -> re.Match[str] | None:
    for substring, pattern in _TAG_PATTERNS.items():
        if substring in symbol and (match := pattern.search(symbol)):
            return match
    return None


def get_tag(symbol: str) -> str:
    return match[0] if (match := search_tag(symbol)) else ""
