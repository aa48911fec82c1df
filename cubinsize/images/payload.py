"""The location of an image in its binary, and its container's metadata.

cuFFT has 24,000 images. Structs are several times faster than named tuples to create and pickle.
"""

from msgspec import Struct

from cubinsize import limits
from cubinsize.constants import Codec
from cubinsize.errors import FormatError

CUBIN = "cubin"
PTX = "ptx"


class PayloadImage(Struct, frozen=True):
    """One image inside a decompressed payload."""

    kind: str  # CUBIN, PTX, or the name of an opaque kind
    arch: str | None  # None for a bare image, whose own header has it
    start: int
    size: int
    identifier: str = ""
    options: str = ""

    @property
    def is_readable(self) -> bool:
        return self.kind in (CUBIN, PTX)


class Payload(Struct, frozen=True):
    """Bytes that are decompressed together: one image, or several after `nvcc --concat`."""

    offset: int  # in the binary
    size: int  # as stored, without padding
    uncompressed_size: int
    codec: Codec
    images: tuple[PayloadImage, ...]
    overhead: int = 0  # its fatbin entry's header and padding
    # For a stream that the application compressed: (output offset, payload) of its contents.
    inner: tuple[tuple[int, Payload], ...] = ()

    @property
    def is_readable(self) -> bool:
        return len(self.images) > 1 or self.images[0].is_readable


class Fatbin(Struct, frozen=True):
    """A fatbin container, or a single image without one."""

    offset: int
    size: int
    payloads: tuple[Payload, ...]
    awaits_link: bool = False  # it lies in the section for the device linker's input

    @property
    def header_bytes(self) -> int:
        return self.size - sum(payload.size + payload.overhead for payload in self.payloads)


def wrap_bare_image(
    kind: str, offset: int, size: int, uncompressed_size: int, codec: Codec, arch: str | None = None
) -> Fatbin:
    check_image_size(uncompressed_size, offset)
    part = PayloadImage(kind, arch, 0, uncompressed_size)
    return Fatbin(offset, size, (Payload(offset, size, uncompressed_size, codec, (part,)),))


def check_image_size(size: int, offset: int) -> None:
    if size >= limits.MAX_IMAGE_BYTES:
        raise FormatError(
            f"the image at offset {offset:#x} claims {size:,} bytes, "
            f"over the limit of {limits.MAX_IMAGE_BYTES // limits.GIB} GiB"
        )
