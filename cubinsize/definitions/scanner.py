"""Find the definitions in a project's source that its kernel names may refer to.

query/definitions.py resolves each name to one of them.
"""

import re
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path

from cubinsize.definitions.declarations import KERNEL_MARKERS, RequestedNames, iter_definitions
from cubinsize.definitions.macros import MacroIndex, find_defines
from cubinsize.definitions.toolkit import read_toolkit_headers
from cubinsize.definitions.tree import SourceFile, read_source_roots, warn_skipped_source
from cubinsize.errors import FormatError, UsageError
from cubinsize.model.definitions import MAX_DEFINITIONS, Definition

_TOKEN = re.compile(rb"\w+")
_CLASS_HEAD = re.compile(rb">\s*+(?://[^\n]*+\s*+){0,9}(?:struct|class)\s([^;{<:]{1,200}+)(?!<)")
_LEADING_TOKEN = re.compile(r"\w*")
_MAX_NAME_DISTANCE = 600  # bytes from a kernel marker to the kernel's name
_MAX_PASSES = 16  # over the tree, for kernel macros whose names contain no marker


def find_definitions(
    roots: list[Path], symbols: list[str], names: Sequence[str], templates: Sequence[str]
) -> list[Definition]:
    files = read_source_roots(roots)
    files += read_toolkit_headers(symbols, files)
    kernels = {template.rpartition("::")[2] for template in set(templates)}
    return scan_files(files, RequestedNames(kernels, _extract_class_templates(names)))


def scan_files(files: list[SourceFile], requested: RequestedNames) -> list[Definition]:
    """Return the `requested` definitions.

    Parsing is slow, so text searches filter `files` first.
    """
    macros = MacroIndex(files)
    kernel_files = _find_kernel_files(files, _encode_names(requested.kernels))
    classes = _encode_names(requested.classes)
    definitions: list[Definition] = []
    for file in files:
        if file in kernel_files or _has_class(file, classes):
            try:
                definitions += iter_definitions(file, macros, requested)
            except FormatError as error:
                warn_skipped_source(file.name, error)
    if len(definitions := [*dict.fromkeys(definitions)]) > MAX_DEFINITIONS:
        raise UsageError(
            f"the source roots contain over {MAX_DEFINITIONS:,} matching definitions; "
            "pass a narrower --source-root"
        )
    return definitions


def _extract_class_templates(names: Sequence[str]) -> set[str]:
    before_brackets = {prefix for name in names for prefix in name.split("<")[1:-1]}
    reversed_matches = (_LEADING_TOKEN.match(prefix[::-1]) for prefix in before_brackets)
    return {match[0][::-1] for match in reversed_matches if match and match[0]}


def _encode_names(names: Set[str]) -> set[bytes]:
    return {name.encode() for name in names}


def _has_class(file: SourceFile, classes: set[bytes]) -> bool:
    heads = b" ".join(_CLASS_HEAD.findall(file.content)) if classes else b""
    return not classes.isdisjoint(_TOKEN.findall(heads))


def _find_kernel_files(files: list[SourceFile], kernels: set[bytes]) -> set[SourceFile]:
    """Return the files with one of `kernels` near a kernel marker, or with a kernel macro."""
    markers = [marker.encode() for marker in KERNEL_MARKERS]
    marked = {file for file in files for marker in markers if marker in file.content}
    known_macros, new_macros = set[bytes](), {b"__global__"}
    # these take arguments, and may build a kernel's name by token pasting
    generator_macros = set[bytes]()
    selected = set[SourceFile]()
    for _ in range(_MAX_PASSES):
        known_macros |= new_macros
        macros = [macro for file in marked for macro in _find_macros_using(new_macros, file)]
        new_macros = {name for _, name, _ in macros} - known_macros
        for file, name, takes_arguments in sorted(macros, key=lambda macro: macro[1]):
            selected.add(file)
            if file.is_header and takes_arguments:
                generator_macros.add(name)
            if file.is_header and len(markers) < _MAX_PASSES and not _has_any(name, markers):
                markers.append(name)
                marked |= {candidate for candidate in files if name in candidate.content}

    def has_kernel_name(content: bytes) -> bool:
        windows = (
            after[:_MAX_NAME_DISTANCE] for marker in markers for after in content.split(marker)[1:]
        )
        return any(not kernels.isdisjoint(_TOKEN.findall(window)) for window in windows)

    return selected | {
        file
        for file in marked
        if _has_any(file.content, generator_macros) or has_kernel_name(file.content)
    }


def _find_macros_using(
    tokens: set[bytes], file: SourceFile
) -> Iterator[tuple[SourceFile, bytes, bool]]:
    """Yield (file, name, whether it takes arguments) for each macro that uses one of `tokens`."""
    for name, text in find_defines(file) if _has_any(file.content, tokens) else ():
        if _has_any(text, tokens) and not tokens.isdisjoint(_TOKEN.findall(text)):
            yield file, name, text.startswith(b"(")


def _has_any(text: bytes, parts: Iterable[bytes]) -> bool:
    return any(part in text for part in parts)
