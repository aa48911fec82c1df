"""The mapping from offsets in a file to offsets in the package that contains it.

While a member is decompressed, checkpoints record how far its compressed stream has been read. They
give the compressed size of any byte range without recompressing it.
"""

from array import array

import numpy as np

from cubinsize.arrays import Ints, to_ints


class CompressedOffsetMap:
    """Maps offsets in a file to offsets in the outermost package."""

    def __init__(self, start: int, outer_map: CompressedOffsetMap | None) -> None:
        """Start a map at offset `start` of the container, whose own map is `outer_map`."""
        self._file_offsets, self._container_offsets = array("d", [0]), array("d", [start])
        self._outer_map = outer_map

    def advance(self, count: int, container_offset: int) -> None:
        """Record that `count` more bytes were decompressed, reading up to `container_offset`."""
        self.add_checkpoint(int(self._file_offsets[-1]) + count, container_offset)

    def add_checkpoint(self, file_offset: int, container_offset: int) -> None:
        # A decompressor reads ahead, so of two checkpoints at one offset the later is better.
        if len(self._file_offsets) > 1 and (
            container_offset == self._container_offsets[-1] or file_offset == self._file_offsets[-1]
        ):
            del self._file_offsets[-1], self._container_offsets[-1]
        self._file_offsets.append(file_offset)
        self._container_offsets.append(container_offset)

    def map_offsets(self, file_offsets: Ints) -> Ints:
        container_offsets = to_ints(
            np.interp(file_offsets, self._file_offsets, self._container_offsets)
        )
        return (
            self._outer_map.map_offsets(container_offsets) if self._outer_map else container_offsets
        )

    def get_input_offset(self, file_offset: float) -> float:
        """Return how far the outermost package must be read to decompress `file_offset` bytes."""
        container_offset = float(
            np.interp(file_offset, self._file_offsets, self._container_offsets)
        )
        return (
            self._outer_map.get_input_offset(container_offset)
            if self._outer_map
            else container_offset
        )

    @property
    def compressed_size(self) -> int:
        """The size of the entire file in the outermost package."""
        start, end = self._container_offsets[0], self._container_offsets[-1]
        if self._outer_map:
            start, end = self._outer_map.map_offsets(to_ints([start, end]))
        return int(end - start)


class ZeroSizeOffsetMap(CompressedOffsetMap):
    """The map of a file at `actual` whose compressed size is already counted in its container's."""

    def __init__(self, actual: CompressedOffsetMap) -> None:
        super().__init__(0, None)
        self._actual = actual

    def get_input_offset(self, file_offset: float) -> float:
        return self._actual.get_input_offset(file_offset)


def make_stored_offset_map(
    start: int, size: int, outer_map: CompressedOffsetMap | None
) -> CompressedOffsetMap:
    """Return the map of a file that its container stores uncompressed."""
    offset_map = CompressedOffsetMap(start, outer_map)
    offset_map.add_checkpoint(size, start + size)
    return offset_map
