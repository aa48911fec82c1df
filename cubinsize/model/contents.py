"""The per-file breakdown of all input bytes that are not device code."""

from enum import StrEnum

from msgspec import Struct


class HostPart(StrEnum):
    """The category of a byte that is not device code. docs/numbers.md describes each."""

    CODE = "host-code"
    DATA = "host-data"
    KERNEL_NAMES = "kernel-names"
    LINKER_SYMBOLS = "linker-symbols"
    SYMBOLS = "symbols"
    KERNEL_SYMBOLS = "kernel-symbols"
    DEBUG = "host-debug"
    OTHER = "other"  # of a file that is not a host binary


STRIPPED_PARTS = (HostPart.SYMBOLS, HostPart.KERNEL_SYMBOLS, HostPart.DEBUG)
SizeByPart = dict[HostPart, int]  # omits empty parts


class FileContents(Struct, frozen=True, omit_defaults=True):
    """The host bytes of a binary with device code, another package member, or a loose host binary.

    A static archive has a record for everything except its members with device code.
    """

    name: str
    parts: SizeByPart
    file: int | None = None  # the index in `Snapshot.files`, if it has device code
    package: str | None = None
    package_parts: SizeByPart = {}  # compressed; only the sum is exact, and only in a zip
    loaded_bytes: int = 0  # including device code, excluding debug data
    is_link_input: bool = False  # an object or a static archive
    checksum: int | None = None  # CRC-32, if known
    has_static_runtime: bool | None = None  # of a file with device code, if recorded
