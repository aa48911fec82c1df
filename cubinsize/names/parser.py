"""Parse a demangled C++ name, as LLVM's demangler prints it.

`parse_name` splits one level and leaves arguments as text, so a caller pays only for the depth that
it visits. The same text recurs in thousands of names, and is parsed once.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

ANONYMOUS = "(anonymous namespace)"

# Text whose brackets, commas or spaces are not structural. The first kind is in most names. The
# pattern for the others is slow, and runs only if one of its indicators is present.
_COMMON_NOISE = {
    ANONYMOUS: "_" * len(ANONYMOUS),
    "::operator()": "::__________",
    ") const::": ")______::",
}
_NOISE_INDICATORS = ("operator", " <", " >", "->", "&::", "volatile::", "restrict::")
_NOISE = re.compile(
    r"operator(?<!\woperator)(?:"
    r"\(\)|\[\]|<=>|<<=|>>=|<<(?=[<(])|>>(?=[<(])|->\*?|[<>]=?|,|[*&]+"
    r'| (?:new|delete)\[\]|(?:"")? [\w :*&]+'
    r")"
    r"| (?:<=>|<<=?|>>=?|[<>]=?) |->"
    r"|(?<=\))(?: const| volatile| restrict| &&?)++(?=::)"
)
_STRUCTURE = re.compile(r"[<>()\[\]{},]")
_LAST_QUALIFIER = re.compile(
    r"(?: const| volatile| restrict| noexcept| ?[*&]|(?<=\)) \(\0*\)| \[\0*\])\Z"
)
_QUALIFIER_CHARACTERS = 64
_SCOPE = re.compile(r"([^<(\[]+)(?:\[\0*\])*(<\0*>)?(?:\[\0*\])*(\(\0*\))?(?:\[\0*\]|_)*")
_KERNEL_HEAD = re.compile(r"(?:void )?((?:[\w:]++|\(anonymous namespace\))++)[<(]")
_NAMESPACE = re.compile(r"(?<![\w>):'])(?:(?:\w++|\(anonymous namespace\))::)+(?=\w)")
_LAMBDA_NUMBER = re.compile(r"'lambda\d+'")


class NameScope(NamedTuple):
    """One part of a qualified name: `name<arguments>(parameters)`."""

    name: str
    arguments: tuple[str, ...] | None
    parameters: tuple[str, ...] | None

    @property
    def is_lambda(self) -> bool:
        return self.name.startswith(("'lambda", "{lambda", "$_"))


class QualifiedName(NamedTuple):
    """`prefix scope::scope::scope suffix`. A value such as `128` or `(Mode)2` is one scope."""

    prefix: str  # a return type, or the `unsigned` of `unsigned int`
    scopes: tuple[NameScope, ...]
    suffix: str  # such as ` const*`

    @property
    def leaf(self) -> NameScope:
        return self.scopes[-1]

    @property
    def namespace(self) -> str:
        return "::".join(scope.name for scope in self.scopes[:-1])

    @property
    def template(self) -> str:
        return "::".join(scope.name for scope in self.scopes)


class _BracketGroup(NamedTuple):
    """A top-level pair of brackets, and the commas directly inside it."""

    delimiter_offsets: list[int]

    def split_items(self, text: str) -> tuple[str, ...]:
        items = tuple(
            [text[start + 1 : end].strip() for start, end in pairwise(self.delimiter_offsets)]
        )
        return () if items == ("",) else items


def split_function(text: str, *, is_kernel: bool) -> tuple[str, str]:
    """Return (the function's name without its return type, its template's name)."""
    # nvcc lets no kernel be a member or a local, so its template ends at the first bracket.
    head = _KERNEL_HEAD.match(text) if is_kernel else None
    if head and text.startswith("void ") == head[0].endswith("<"):
        return text[head.start(1) :], head[1]
    name = parse_name(text)
    return text[len(name.prefix) :], name.template


@lru_cache(maxsize=1 << 16)
def parse_leading_arguments(text: str) -> tuple[str, ...]:
    """Return the first list of template arguments, which is a kernel's only one."""
    with suppress(ValueError):
        for group in _iter_top_level_groups(_mask_noise(text)):
            if text[group.delimiter_offsets[0]] == "<":
                return group.split_items(text)
    return ()


def strip_namespaces(text: str) -> str:
    return _NAMESPACE.sub("", text)


def strip_lambda_numbers(name: str) -> str:
    return _LAMBDA_NUMBER.sub("'lambda'", name)


@lru_cache(maxsize=1 << 16)
def parse_name(text: str) -> QualifiedName:
    """Parse one level of `text`. Text that is not a name becomes a single scope."""
    masked = _mask_noise(text)
    try:
        groups = {group.delimiter_offsets[0]: group for group in _iter_top_level_groups(masked)}
    except ValueError:
        return QualifiedName("", (NameScope(text, None, None),), "")
    outline = _mask_groups(masked, groups)

    # The name is the last token that is not a qualifier.
    end = len(outline.partition(" requires ")[0])
    while qualifier := _LAST_QUALIFIER.search(outline, max(end - _QUALIFIER_CHARACTERS, 1), end):
        end = qualifier.start()
    start = outline.rfind(" ", 0, end) + 1
    scopes = []
    offset = start
    for part in outline[start:end].split("::"):
        scopes.append(_parse_scope(text, outline, offset, offset + len(part), groups))
        offset += len(part) + len("::")
    return QualifiedName(text[:start], tuple(scopes), text[end:])


def _mask_noise(text: str) -> str:
    for noise, filler in _COMMON_NOISE.items():
        text = text.replace(noise, filler)
    if any(indicator in text for indicator in _NOISE_INDICATORS):
        text = _NOISE.sub(lambda match: "_" * len(match[0]), text)
    return text


def _iter_top_level_groups(masked: str) -> Iterator[_BracketGroup]:
    """Yield the top-level bracket groups. Raise ValueError if the brackets are unbalanced."""
    offsets: list[int] = []
    depth = 0
    for match in _STRUCTURE.finditer(masked):
        delimiter = match[0]
        if delimiter == ",":
            if depth == 1:
                offsets.append(match.start())
        elif delimiter in "<([{":
            depth += 1
            if depth == 1:
                offsets = [match.start()]
        else:
            depth -= 1
            if depth == 0:
                yield _BracketGroup([*offsets, match.start()])
            elif depth < 0:
                break
    if depth:
        raise ValueError("the brackets do not match")


def _mask_groups(masked: str, groups: dict[int, _BracketGroup]) -> str:
    """Return `masked` with the inside of each group blanked, leaving only the top level."""
    segments: list[str] = []
    offset = 0
    for opening, group in groups.items():
        segments += masked[offset : opening + 1], "\0" * (group.delimiter_offsets[-1] - opening - 1)
        offset = group.delimiter_offsets[-1]
    return "".join(segments) + masked[offset:]


def _parse_scope(
    text: str, outline: str, start: int, end: int, groups: dict[int, _BracketGroup]
) -> NameScope:
    match = _SCOPE.fullmatch(outline, start, end)
    if match is None:  # a cast, an expression or a function type
        return NameScope(text[start:end], None, None)
    arguments = groups[match.start(2)].split_items(text) if match[2] else None
    parameters = groups[match.start(3)].split_items(text) if match[3] else None
    return NameScope(text[start : match.end(1)], arguments, parameters)
