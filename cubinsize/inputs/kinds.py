"""Detection of a file's kind from its first bytes."""

import re
from enum import Enum

HEAD_BYTES = 16_384  # enough for the license comment of a handwritten PTX file

ELF_MAGIC = b"\x7fELF"
FATBIN_MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"  # with version 1 and header size 16
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
GZIP_MAGIC = b"\x1f\x8b\x08"
SNAPSHOT_MAGIC = b"cubinsize snapshot "
CUPY_HASH_BYTES = 40  # CuPy writes a cubin's SHA-1, in hex, in front of it

# Host code with kernels calls __cudaRegisterFatBinary or __cudaRegisterLinkedBinary. Until it is
# linked, an object built with -flto keeps its fatbin inside the host compiler's own IR.
REGISTRATION_PREFIX = b"__cudaRegister"
LTO_ERROR_MESSAGE = "built with -flto or /GL, which hides its device code; pass the linked binary"

_EM_CUDA = b"\xbe\x00"


class FileKind(Enum):
    CUBIN = "a cubin"
    ELF = "an ELF file"
    FATBIN = "a fatbin"
    PTX = "PTX"
    CUPY = "a CuPy cache file"
    PE = "a Windows executable or DLL"
    COFF = "a Windows object"
    ARCHIVE = "a static archive"
    THIN_ARCHIVE = "a thin archive"
    ZIP = "a zip file"
    TAR = "a tar file"
    GZIP = "a gzip file"
    BZIP2 = "a bzip2 file"
    XZ = "an xz file"
    ZSTD = "a zstd file"
    UNSUPPORTED_ARCHIVE = "an archive in a format that is not read"
    SNAPSHOT = "a snapshot"
    MACH_O = "a macOS binary"
    FOREIGN = "a WebAssembly or Go object, a stub of an import library, or macOS's file attributes"
    BITCODE = "an object for link-time optimization"
    LFS_POINTER = "a Git LFS pointer"
    LINKER_SCRIPT = "a linker script"
    EMPTY = "an empty file"
    ZEROED = "a file that is zeroed, or truncated inside its magic number"
    UNKNOWN = "an unknown kind of file"


SEPARATOR = rb"(?:\s|//[^\n]*+|/\*.*?\*/)*+"  # white space and comments
_BOM = rb"(?:\xef\xbb\xbf)?"
PTX_START = _BOM + SEPARATOR + rb"\.version\s+\d+\.\d"
_CUBIN = ELF_MAGIC + b".{14}" + _EM_CUDA
_BIG_OBJECT = re.escape(bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8"))  # /bigobj's class id

# Archive formats that may contain device code, but that no maintained Python library reads safely.
_UNSUPPORTED_ARCHIVES = {
    "an RPM package": rb"\xed\xab\xee\xdb",
    "a 7-Zip archive": rb"7z\xbc\xaf\x27\x1c",
    "a RAR archive": rb"Rar!\x1a\x07",
    "a cpio archive": rb"07070[127][0-9A-Fa-f]{70}",
    "a Windows cabinet": rb"MSCF\x00{4}",
    "a SquashFS image": rb"hsqs.{24}\x04\x00",
    "an AppImage": ELF_MAGIC + rb".{4}AI[\x01\x02]",
    "a Singularity image": rb".{32}SIF_MAGIC",
    "a self-extracting installer": rb"#!.{0,200}(?:using Makeself|Created by constructor)",
    "an LZ4 file": rb"\x04\x22\x4d\x18",
    "an lzip file": rb"LZIP[\x00\x01]",
    "an lzop file": rb"\x89LZO\x00",
    "a file made by `compress`": rb"\x1f\x9d[\x89-\x90]",
}

# The first match wins. Tar comes first: its first bytes are a member's name, which can be anything.
_SIGNATURES = {
    FileKind.TAR: rb".{257}ustar(?:\x0000|  \x00)",
    FileKind.UNSUPPORTED_ARCHIVE: b"|".join(_UNSUPPORTED_ARCHIVES.values()),
    FileKind.CUBIN: _CUBIN,
    FileKind.ELF: ELF_MAGIC,
    FileKind.FATBIN: FATBIN_MAGIC[:4],
    FileKind.CUPY: rb"[0-9a-f]{%d}(?:%s|%s|%s)"
    % (CUPY_HASH_BYTES, ELF_MAGIC, FATBIN_MAGIC, PTX_START),
    FileKind.PE: rb"MZ(?:.{60}\x00\x00|.{0,60}\x00\Z)",  # the PE header's offset is small
    FileKind.COFF: rb"\x64[\x86\xaa](?!\x00\x00).{14}\x00\x00|\x00\x00\xff\xff.{8}" + _BIG_OBJECT,
    FileKind.ARCHIVE: rb"!<arch>\n",
    FileKind.THIN_ARCHIVE: rb"!<thin>\n",
    FileKind.ZIP: rb"PK(?:\x03\x04|\x05\x06)",
    FileKind.GZIP: GZIP_MAGIC,
    FileKind.BZIP2: rb"BZh[1-9]1AY&SY",
    FileKind.XZ: rb"\xfd7zXZ\x00|\x5d\x00\x00..\xff{8}",  # or its predecessor, .lzma
    FileKind.ZSTD: re.escape(ZSTD_MAGIC) + rb"|[\x50-\x5f]\x2a\x4d\x18",  # or a skippable frame
    FileKind.SNAPSHOT: SNAPSHOT_MAGIC,
    FileKind.MACH_O: rb"[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe",
    FileKind.FOREIGN: rb"\x00asm|go object |\x00\x00\xff\xff\x00\x00|\x00\x05\x16\x07",
    FileKind.BITCODE: rb"BC\xc0\xde|\x00\x00\xff\xff[\x01\x02]\x00",  # LLVM's, and MSVC's /GL
    FileKind.LFS_POINTER: rb"version https://git-lfs\.",
    FileKind.PTX: PTX_START,
    FileKind.LINKER_SCRIPT: SEPARATOR + rb"(?:INPUT|GROUP|OUTPUT_FORMAT)\s*\(",
    FileKind.EMPTY: rb"\Z",
    FileKind.ZEROED: rb"\x00{16}|.{1,19}\Z",
}
_ANY_SIGNATURE = re.compile(
    b"|".join(
        b"(?P<%s>%s)" % (kind.name.encode(), signature) for kind, signature in _SIGNATURES.items()
    ),
    re.DOTALL,
)


def detect_file_kind(head: bytes) -> FileKind:
    match = _ANY_SIGNATURE.match(head)
    return FileKind[str(match.lastgroup)] if match else FileKind.UNKNOWN


def format_unsupported_archive_error(head: bytes) -> str:
    name = next(
        name
        for name, signature in _UNSUPPORTED_ARCHIVES.items()
        if re.match(signature, head, re.DOTALL)
    )
    remedy = "convert it with `rpm2archive`" if "RPM" in name else "extract it"
    return f"{name}, which cubinsize cannot open; {remedy}, and pass the result instead"
