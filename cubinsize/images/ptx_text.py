"""Find a PTX module stored as a string in host data, as Rust, OptiX and GCC's OpenMP do.

Nothing marks its end: Rust puts the next string directly after it. So the module extends while the
text parses as top-level PTX statements. Compilers contain text that starts the same way but is no
module: it has no complete function, or has placeholders.
"""

import re

from cubinsize.images.payload import PTX, Fatbin, check_image_size, wrap_bare_image
from cubinsize.inputs.kinds import HEAD_BYTES, SEPARATOR
from cubinsize.inputs.region import RegionReader

_HEADER_BYTES = 4096
_MAX_BLOCK_DEPTH = 16  # nvcc nests three or four

_HEADER = re.compile(
    rb"\.version\s{1,9}\d{1,2}\.\d{1,2}(?>\s{1,99}|//[^\n]{0,200}\n|/\*.{0,200}?\*/){0,16}+"
    rb"\.target\s{1,9}(?:sm|compute)_\d{2,4}[af]?(?:[ \t]{0,9},[ \t]{0,9}\w{1,30}){0,4}(?![\w%{$])",
    re.DOTALL,
)
_COMMENT_OR_STRING = rb'//[^\n]*+|/\*.*?\*/|"[^"\n]*+"'
_INSIDE = rb'\{(?:[^{}/"]++|%s|/(?!\*)' % _COMMENT_OR_STRING
_BLOCK = b"|".join([_INSIDE] * _MAX_BLOCK_DEPTH) + rb")*+\}" * _MAX_BLOCK_DEPTH
# A token of a declaration, excluding the keywords that start another.
_TOKEN = rb"(?:[\w\s,$%%\[\]<>+*-]++|\.(?!entry|func|section)|%s)" % _COMMENT_OR_STRING
_LIST = rb"\(%s*+\)" % _TOKEN
_NAME = rb"(?:[A-Za-z][\w$]*+|[_$%][\w$]++)"
_ATTRIBUTE = rb"\.attribute\s*+\(\s*+\.unified\s*+\([\w\s,]{1,99}\)\s*+\)\s*+"
_FUNCTION = (
    rb"\.(?:(?P<kernel>entry)|func)\b\s*+(?:%s)?(?:%s\s*+)?" % (_ATTRIBUTE, _LIST)
    + rb"%s%s(?:%s)?" % (_NAME, SEPARATOR, _LIST)
    + rb'(?:%s|(?<=");(?=\s*+\{))*+(?:;|(?P<body>%s))' % (_TOKEN, _BLOCK)  # a .pragma has its `;`
)
_VARIABLE = (
    rb"\.(?:global|const|shared|local|tex\w*|s\w+ref|alias|pragma)\b"
    rb"(?:%s|[()]|=(?!\s*+\{))*+(?:=\s*+%s%s)?;" % (_TOKEN, _BLOCK, SEPARATOR)
)
_STATEMENT = re.compile(
    SEPARATOR
    + rb"(?:(?:\.(?:visible|extern|weak|common)\s*+)?(?:%s|%s)" % (_FUNCTION, _VARIABLE)
    + rb"|\.section\s++[\w.]++\s*+%s" % _BLOCK
    + rb'|\.address_size\s++\d\d|\.file[ \t]++\d++[ \t]++"[^"\n]*+"[\d, \t]*+)',
    re.DOTALL,
)
_NEXT_DIRECTIVE = re.compile(SEPARATOR + rb"\.(?:visible|weak|entry|func)\b", re.DOTALL)

_PLACEHOLDER = re.compile(rb"%(?:%|[-\d.]*l*[sdiux]\b)|\$\{|@\w+@")  # of printf, a shell, or CMake
_COMMENT_OR_STRING_PATTERN = re.compile(_COMMENT_OR_STRING, re.DOTALL)
_REGISTER_LIST = re.compile(rb"\.reg\b[^;]*+")


def read_ptx_module(file: RegionReader, offset: int, start: int, end: int) -> list[Fatbin]:
    """Return the module whose `.version` is at `offset`, if there is one from `start` to `end`."""
    header = _HEADER.match(file.read_up_to(offset, min(_HEADER_BYTES, end - offset)))
    if header is None:
        return []
    text = _read_string(file, offset, end)
    size, has_function, has_kernel = header.end(), False, False
    while statement := _STATEMENT.match(text, size):
        size = statement.end()
        has_function |= statement.start("body") >= 0
        has_kernel |= min(statement.start("body"), statement.start("kernel")) >= 0
    is_prologue = not has_kernel and _NEXT_DIRECTIVE.match(text, size)
    if not has_function or is_prologue or _has_placeholders(text[:size]):
        return []
    size += len(text[size : size + 8]) - len(text[size : size + 8].lstrip(b"\r\n"))
    before = min(offset - start, HEAD_BYTES)
    comment = _measure_leading_comment(file.read_up_to(offset - before, before))
    return [wrap_bare_image(PTX, offset - comment, size + comment, size + comment, "none")]


def _read_string(file: RegionReader, offset: int, end: int) -> bytes:
    """Read from `offset` up to a NUL or the next module."""
    size = _HEADER_BYTES
    while True:
        text = file.read_up_to(offset, min(size, end - offset)).partition(b"\0")[0]
        if next_header := _HEADER.search(text, 1):
            return text[: next_header.start()]
        if len(text) < size:
            return text
        check_image_size(size, offset)
        size *= 2


def _has_placeholders(text: bytes) -> bool:
    """Return whether `text` has a placeholder. A `%s` that is declared as a register is none."""
    if not _PLACEHOLDER.search(text):
        return False
    code = _COMMENT_OR_STRING_PATTERN.sub(b"", text)
    declared = re.findall(rb"[\s,](%\w+)", b" ".join(_REGISTER_LIST.findall(code)))
    return not set(_PLACEHOLDER.findall(code)) <= set(declared)


def _measure_leading_comment(before: bytes) -> int:
    """Return the size of the trailing `//` lines of `before`, which name the compiler."""
    *lines, indent = before.rpartition(b"\0")[2].split(b"\n")
    if indent.strip():
        return 0
    size, length = 0, len(indent)
    for line in reversed(lines):
        if line.strip() and not line.lstrip().startswith(b"//"):
            # The string before this one may end on the same line.
            return length + len(b"//\n") if line.endswith(b"//") else size
        length += len(line) + 1
        size = length if line.strip() else size
    return size
