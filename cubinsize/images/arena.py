"""One buffer that holds many decompressed images, so that numpy runs once over all of them.

A typical cubin has 50 functions. Running numpy on each alone would spend more time in call overhead
than decompression takes.
"""

import mmap
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Bools, Ints
from cubinsize.errors import FormatError

_PADDING_BYTES = 64  # lets a fixed-width read start at any byte of an image


class ImageError(FormatError):
    """Corruption in one of an arena's images."""

    def __init__(self, image: int, cause: str) -> None:
        super().__init__(cause)
        self.image = image


def require_valid(is_valid: Bools, image: Ints, cause: str) -> None:
    """Raise ImageError for the image of the first element that is not valid."""
    if not is_valid.all():
        raise ImageError(int(image[is_valid.argmin()]), cause)


class ImageSpan(NamedTuple):
    """The position of an image in an arena."""

    image_index: int  # within its batch
    start: int
    size: int


class Arena:
    def __init__(self, size: int) -> None:
        self.size = size
        # Unlike a bytearray, an anonymous mapping costs nothing until it is written.
        self.data = mmap.mmap(-1, size + _PADDING_BYTES, access=mmap.ACCESS_COPY)
        self.view = memoryview(self.data)
        self.bytes = np.frombuffer(self.data, np.uint8)
        # Element i is the 64-bit word that starts at byte i, aligned or not.
        self.words = np.ndarray((size + _PADDING_BYTES - 7,), "<u8", self.data, strides=(1,))

    def concatenate_spans(self, starts: Ints, sizes: Ints) -> bytes:
        """Concatenate spans. Adjacent spans are copied in one operation."""
        ends = starts + sizes
        is_first, is_last = np.ones((2, len(starts)), np.bool_)
        is_first[1:] = is_last[:-1] = starts[1:] != ends[:-1]
        spans = zip(starts[is_first].tolist(), ends[is_last].tolist(), strict=True)
        return b"".join([self.view[start:end] for start, end in spans])
