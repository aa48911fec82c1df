"""Detect whether a program can obtain its kernels from the driver, without their launch stubs.

To call a driver function, a program imports its name or passes that name to `dlsym`,
`cuGetProcAddress` or `cudaGetDriverEntryPoint`. So the name is searched for, not the resolver.
"""

import numpy as np

from cubinsize.arrays import list_unique, to_ints
from cubinsize.host.reachability.blocks import CodeBlocks
from cubinsize.host.reachability.program import LoadedProgram
from cubinsize.host.reachability.references import DataPointers, References

# The first two return the module of a registered kernel. The static runtime names none of these.
_DRIVER_FUNCTIONS = (b"cuFuncGetModule", b"cuKernelGetLibrary", b"cuModuleEnumerateFunctions")
# The static runtime names both of these, whether or not the program calls them.
_LIBRARY_ENUMERATOR = b"cuLibraryEnumerateKernels"
_RUNTIME_ENUMERATOR = b"cudaLibraryEnumerateKernels"
# The static runtime resolves about 500 driver functions in one function.
_MIN_TABLE_NAME_COUNT = 100
# A compiler may copy a string literal with 16-byte vector loads or 8-byte immediate operands.
_VECTOR_BYTES, _IMMEDIATE_BYTES = 16, 8


def has_kernel_lookup(
    program: LoadedProgram, blocks: CodeBlocks, pointers: DataPointers, references: References
) -> bool:
    if any(_contains_name(program, name) for name in _DRIVER_FUNCTIONS):
        return True
    enumerators = _LIBRARY_ENUMERATOR, _RUNTIME_ENUMERATOR
    if program.has_import(b"__cudaRegisterFatBinary"):  # the shared runtime
        return any(_contains_name(program, name) for name in enumerators)
    if program.has_import(_LIBRARY_ENUMERATOR) or _has_immediates(program, _LIBRARY_ENUMERATOR):
        return True
    # The linker merges equal strings, so only the references tell the program's use apart.
    addresses = to_ints(_find_name(program, _LIBRARY_ENUMERATOR))
    if np.isin(pointers.target, addresses).any():
        return True
    users = list_unique(blocks.locate(references.site[np.isin(references.target, addresses)]))
    return any(
        _count_driver_names(program, blocks, references, block) < _MIN_TABLE_NAME_COUNT
        for block in users
    )


def _contains_name(program: LoadedProgram, name: bytes) -> bool:
    return bool(_find_name(program, name)) or _has_immediates(program, name)


def _find_name(program: LoadedProgram, name: bytes) -> list[int]:
    """Return the addresses of `name`, with any prefix (tail merging) or suffix (`_v2`, `_ptsz`)."""
    addresses = []
    for section in program.sections:
        offset = -1
        while (offset := section.content.find(name[:_VECTOR_BYTES], offset + 1)) >= 0:
            addresses.append(section.address + offset)
    return addresses


def _has_immediates(program: LoadedProgram, name: bytes) -> bool:
    """Return whether code has the first 8 bytes of `name` and the next 8, which may overlap."""
    first = name[:_IMMEDIATE_BYTES]
    continuations = [name[start : start + _IMMEDIATE_BYTES] for start in (7, 8)]
    return any(
        first in section.content
        and any(continuation in section.content for continuation in continuations)
        for section in program.code
    )


def _count_driver_names(
    program: LoadedProgram, blocks: CodeBlocks, references: References, block: int
) -> int:
    is_inside = (references.site >= blocks.start[block]) & (references.site < blocks.end[block])
    targets = list_unique(references.target[is_inside])
    return sum(program.read(target, 2) == b"cu" for target in targets)
