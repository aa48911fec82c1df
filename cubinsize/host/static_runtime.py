"""Detection of a statically linked CUDA runtime in an ELF executable or shared library."""

from collections.abc import Mapping

from cubinsize.inputs.region import RegionReader

_RUNTIME_IMPORT = b"\0__cudaRegisterFatBinary\0"  # hidden in libcudart_static.a
_RUNTIME_MESSAGE = b"CUDA driver version is insufficient for CUDA runtime version"
_CHUNK_BYTES = 1 << 20


def has_static_runtime(file: RegionReader, span_by_section: Mapping[str, tuple[int, int]]) -> bool:
    """Return whether `file` has the runtime's error messages, and does not import the runtime."""

    def has_text(section: str, text: bytes) -> bool:
        start, size = span_by_section.get(section, (0, 0))
        # The runtime is linked last, so search from the end.
        offsets = reversed(range(start, start + size, _CHUNK_BYTES))
        return any(
            text in file.read_up_to(offset, min(_CHUNK_BYTES + len(text), start + size - offset))
            for offset in offsets
        )

    return not has_text(".dynstr", _RUNTIME_IMPORT) and has_text(".rodata", _RUNTIME_MESSAGE)
