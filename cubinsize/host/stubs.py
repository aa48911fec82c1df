"""The size of the kernels' launch stubs in an ELF symbol table.

nvcc gives each kernel a host function named `__device_stub_` plus the kernel's symbol. Its static
variables repeat that name. In PyTorch these are half of all that `strip` removes.
"""

import numpy as np
from numpy.typing import NDArray

from cubinsize.arrays import find_true_indices, to_ints
from cubinsize.inputs.region import RegionReader

_MARKER_WORDS = int.from_bytes(b"_device_", "little"), int.from_bytes(b"ce_stub_", "little")
_SECOND_WORD_OFFSET = 5
_MARKER_OFFSETS = range(5, 13)  # after `_Z`, up to `GVZL`, the name's length and an underscore
_HEAD_BYTES = 32
_CHUNK_BYTES = 1 << 20


def measure_stub_symbols(
    file: RegionReader, symbols: NDArray[np.void], offset: int, size: int
) -> int:
    """Return the bytes of the stubs' entries and names.

    `offset` and `size` locate the string table.
    """
    starts = np.sort(to_ints(symbols["name"]))
    starts = starts[starts < size]
    lengths = np.diff(starts, append=size)  # a shared name counts for one of its symbols
    total = 0
    for base in range(0, size, _CHUNK_BYTES):
        first, last = starts.searchsorted([base, base + _CHUNK_BYTES])
        chunk = file.read_up_to(offset + base, _CHUNK_BYTES + _HEAD_BYTES)
        chunk = chunk.ljust(_CHUNK_BYTES + _HEAD_BYTES)
        # The 64-bit word at every byte offset.
        words: NDArray[np.int64] = np.ndarray(len(chunk) - 7, "<i8", chunk, strides=(1,))
        offsets = (starts[first:last, None] - base + _MARKER_OFFSETS).ravel()
        hits = find_true_indices(words[offsets] == _MARKER_WORDS[0])
        hits = hits[words[offsets[hits] + _SECOND_WORD_OFFSET] == _MARKER_WORDS[1]]
        total += (
            int(lengths[first + hits // len(_MARKER_OFFSETS)].sum()) + len(hits) * symbols.itemsize
        )
    return total
