"""Temporary files for extracted package members, so that memory use is independent of size."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
lazy from compression import zstd

from cubinsize import limits
from cubinsize.errors import FormatError, OutputError
from cubinsize.inputs.offset_map import CompressedOffsetMap
from cubinsize.inputs.region import FileRegion
from cubinsize.temporary import allocate_temp_path

_CHECK_INTERVAL_BYTES = limits.MIB
_WRITE_THROUGH_BYTES = 16 * limits.MIB  # the start of a file, which is never buffered
_MAX_BUFFER_BYTES = 64 * limits.MIB


class TempStorage(ExitStack):
    """Owns a temporary directory, which is created on the first write and removed on exit."""

    def __init__(self) -> None:
        super().__init__()
        self._directory: Path | None = None
        self._file_count = 0
        self._written_bytes = 0
        self._decompressed_bytes = 0
        self._excess_bytes = 0.0  # decompressed beyond MAX_EXPANSION_RATIO; usually negative

    def write(self, chunks: Iterable[bytes]) -> FileRegion:
        size = 0
        try:
            if self._directory is None:
                directory = allocate_temp_path(Path(tempfile.gettempdir()), "cubinsize-")
                self._directory = self.enter_context(directory)
                self._directory.mkdir(mode=0o700)
            self._file_count += 1
            path = self._directory / str(self._file_count)
            with path.open("wb") as file:
                for chunk in chunks:
                    size += len(chunk)
                    self.check_member_size(size)
                    file.write(chunk)
        except OSError as error:
            raise OutputError(
                f"cannot extract into {self._directory or 'the temporary directory'}: "
                f"{error.strerror}; set TMPDIR to a directory with free space"
            ) from None
        self._written_bytes += size
        return FileRegion(str(path), 0, size)

    def limit_expansion(
        self, chunks: Iterable[bytes], offset_map: CompressedOffsetMap
    ) -> Iterator[bytes]:
        """Yield `chunks`, and reject a decompression bomb before it is written.

        Data that exceeds MAX_EXPANSION_RATIO is recompressed and buffered in memory until the
        ratio falls, the stream ends or a limit is exceeded.
        """
        size, checked_size, input_offset = 0, 0, offset_map.get_input_offset(0)
        buffer, buffer_bytes, buffer_excess = list[bytes](), 0, 0.0
        for chunk in chain(chunks, [b""]):  # the empty chunk forces a last check
            size += len(chunk)
            if not chunk or size - checked_size >= _CHECK_INTERVAL_BYTES:
                input_bytes = offset_map.get_input_offset(size) - input_offset
                excess = size - checked_size - limits.MAX_EXPANSION_RATIO * input_bytes
                self.check_member_size(size)
                self._count_excess(excess)
                checked_size, input_offset = size, input_offset + input_bytes
                buffer_excess += excess
                can_buffer = size > _WRITE_THROUGH_BYTES and buffer_bytes < _MAX_BUFFER_BYTES
                if not (chunk and can_buffer and buffer_excess > 0):
                    yield from (zstd.decompress(frame) for frame in buffer)
                    buffer, buffer_bytes, buffer_excess = [], 0, 0.0
            if buffer_excess > 0:
                buffer.append(zstd.compress(chunk, level=1))
                buffer_bytes += len(buffer[-1])
            else:
                yield chunk

    def _count_excess(self, size: float) -> None:
        self._excess_bytes += size
        if self._excess_bytes > limits.EXPANSION_ALLOWANCE_BYTES:
            raise FormatError(
                f"decompresses to more than the limit of {limits.MAX_EXPANSION_RATIO} times its "
                f"compressed size plus {limits.EXPANSION_ALLOWANCE_BYTES // limits.GIB} GiB; "
                "if it is trusted, extract it and pass the result"
            )

    def discard(self, region: FileRegion) -> None:
        """Delete the file of `region`, if it is an entire file in this directory."""
        if region.start == 0 and Path(region.path).parent == self._directory:
            Path(region.path).unlink()

    def check_member_size(self, size: int) -> None:
        """Reject a member whose `size` exceeds MAX_MEMBER_BYTES or MAX_EXTRACTED_BYTES."""
        if size > limits.MAX_MEMBER_BYTES:
            raise FormatError(
                "decompresses to more than the limit of "
                f"{limits.MAX_MEMBER_BYTES // limits.GIB} GiB"
            )
        _check_total(self._written_bytes + size)

    def check_tarball_size(self, size: int) -> None:
        """Reject a tarball whose uncompressed `size` exceeds MAX_EXTRACTED_BYTES."""
        _check_total(self._decompressed_bytes + size)

    def count_decompressed_bytes(self, size: int) -> None:
        """Count `size` toward the total limit: skipped tar members are decompressed too."""
        self._decompressed_bytes += size
        _check_total(self._decompressed_bytes)


def _check_total(size: int) -> None:
    if size > limits.MAX_EXTRACTED_BYTES:
        raise FormatError(
            "the packages decompress to more than the limit of "
            f"{limits.MAX_EXTRACTED_BYTES // limits.GIB} GiB in total"
        )
