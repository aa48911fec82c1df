"""Byte ranges of files on disk, and bounds-checked reading from them.

Files are read, never mapped: mapped pages count as memory, and a file that shrinks under a mapping
kills the process.
"""

import io
from collections.abc import Buffer
from pathlib import Path
from typing import NamedTuple

from cubinsize.errors import FormatError


class NamedBytes(bytes):
    """An in-memory input with a file name to display."""

    name: str

    @classmethod
    def create(cls, name: str, data: bytes | bytearray | memoryview) -> NamedBytes:
        named = cls(data)
        named.name = name
        return named


def get_input_name(source: str | bytes) -> str:
    return source if isinstance(source, str) else getattr(source, "name", "<bytes>")


class FileRegion(NamedTuple):
    """An entire file, or an uncompressed member inside one. It is cheap to send to a worker."""

    path: str
    start: int
    size: int

    def slice(self, offset: int, size: int) -> FileRegion:
        return FileRegion(self.path, self.start + offset, size)

    def open(self) -> RegionReader:
        return RegionReader(self)


class RegionReader(io.RawIOBase):
    """A seekable stream over one region, so that libraries see a member as a file."""

    def __init__(self, region: FileRegion) -> None:
        self._file: io.BufferedIOBase = Path(region.path).open("rb")  # noqa: SIM115
        self._start = region.start
        self._position = 0
        self.size = region.size

    def require_range(self, offset: int, size: int, description: str) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise FormatError(
                f"truncated: {description} at offset {offset:#x} needs {size:,} bytes, "
                f"and the file ends at {self.size:#x}"
            )

    def read_exact(self, offset: int, size: int, description: str) -> bytes:
        self.require_range(offset, size, description)
        self._file.seek(self._start + offset)
        data = self._file.read(size)
        if len(data) != size:
            raise FormatError("the file shrank while it was being read")
        return data

    def read_up_to(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        return self.read_exact(offset, size, "data") if size > 0 else b""

    def read(self, size: int | None = -1, /) -> bytes:
        data = self.read_up_to(self._position, self.size if size is None or size < 0 else size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Buffer, /) -> int:
        remaining_bytes = self.size - self._position
        if remaining_bytes <= 0:
            return 0
        self._file.seek(self._start + self._position)
        count = self._file.readinto(memoryview(buffer)[:remaining_bytes])
        self._position += count
        return count

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        if hasattr(self, "_file"):  # absent when opening it failed
            self._file.close()
        super().close()


class MemoryReader(RegionReader):
    def __init__(self, data: bytes) -> None:
        self._file = io.BytesIO(data)
        self._start = self._position = 0
        self.size = len(data)
