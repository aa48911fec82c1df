"""Find the kernels and class templates that one file declares at namespace level.

This is not a C++ parser. It removes all bodies, expands macros in the remainder, and parses each
statement's head. A head that it cannot parse yields nothing.
"""

import re
from collections.abc import Iterator, Set
from typing import NamedTuple

import msgspec

from cubinsize.definitions.brackets import split_list
from cubinsize.definitions.macros import BUILD_DEFINED_NAMESPACE, TOKEN, MacroIndex
from cubinsize.definitions.parameters import parse_parameter_list
from cubinsize.definitions.preprocess import expand_conditionals
from cubinsize.definitions.tree import SourceFile
from cubinsize.model.definitions import (
    ANY_SCOPE,
    PACK,
    Definition,
    SourceLocation,
    TemplateParameter,
)
from cubinsize.names.parser import ANONYMOUS

# An unknown macro, such as RAFT_KERNEL, marks a kernel if its name contains one of these.
KERNEL_MARKERS = ("__global__", "KERNEL", "GLOBAL")

_BRACE = re.compile(r"[{}]")
_OPENS_SCOPE = re.compile(r'\bnamespace\b|\bextern\s*+""\s*+\Z')
_BODY_PLACEHOLDER = "@"  # not a C++ token
_END = re.compile(r"[{};]|@(?!\s*+[,>)&|.(=])")  # not the braces of `Trait<T>{}`
# The body of a requires-expression in a constraint does not end the declaration.
_REQUIRES_BODY = re.compile(r"((?:\brequires|&&|\|\|)\s*+requires\s*+(?:\([^()]*+\)\s*+)?)@")
_NAMESPACE = re.compile(r"(\binline\s++)?\bnamespace\b(.*)", re.DOTALL)
_ATTRIBUTE = re.compile(r"\[\[[^\[\]]*+\]\]|\b__attribute__\s*+\(\((?:[^()]|\([^()]*+\))*+\)\)")
_TEMPLATE = re.compile(r"\btemplate\s*+<")
_QUALIFIED = re.compile(r"(\w++(?:\s*+::\s*+\w++)*+)\s*+")
_CLASS = re.compile(
    r"\b(?:struct|class)\s++(?:\w++\s*+(?:\([^()]*+\)\s*+)?){0,4}?(\w++)\s*+(?:final\s*+)?(?::(?!:)|\Z)"
)
_DEFAULT = re.compile(r"(?<![=!<])=(?!=)")
_MAX_HEAD_LENGTH = 20_000
_MAX_NAMESPACE_DEPTH = 64


class RequestedNames(NamedTuple):
    """The unqualified names to search for."""

    kernels: Set[str]
    classes: Set[str]


class _Statement(NamedTuple):
    head: str
    line: int
    namespace: tuple[str, ...]
    has_body: bool

    def get_location(self, file: SourceFile, offset: int) -> SourceLocation:
        return SourceLocation(file.name, self.line + self.head.count("\n", 0, offset))


def iter_definitions(
    file: SourceFile, macros: MacroIndex, requested: RequestedNames
) -> Iterator[Definition]:
    # Remove bodies first, as most macros are used there, and again, as macros can create some.
    code = _remove_bodies(macros.expand(_remove_bodies(macros.get_source(file).code), file))
    for statement in _iter_statements(_REQUIRES_BODY.sub(r"\1 ", code)):
        head = statement.head
        may_be_kernel = statement.has_body and any(marker in head for marker in KERNEL_MARKERS)
        may_be_class = "template" in head and ("struct" in head or "class" in head)
        if len(head) > _MAX_HEAD_LENGTH or not (may_be_kernel or may_be_class):
            continue
        tokens = TOKEN.findall(head)
        if requested.kernels.isdisjoint(tokens) and requested.classes.isdisjoint(tokens):
            continue
        for variant in expand_conditionals(head):
            definition = _parse_definition(statement._replace(head=variant), file, requested)
            if definition and _is_serializable(definition):
                yield definition


def _is_serializable(definition: Definition) -> bool:
    try:
        msgspec.msgpack.decode(msgspec.msgpack.encode(definition), type=Definition)
    except msgspec.ValidationError:
        return False
    return True


def _remove_bodies(code: str) -> str:
    segments: list[str] = []
    copied_end = after_brace = depth = 0
    for brace in _BRACE.finditer(code):
        offset = brace.start()
        if depth:
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                segments += _BODY_PLACEHOLDER, "\n" * code.count("\n", copied_end, offset)
                copied_end = offset + 1
        elif brace[0] == "{" and not _OPENS_SCOPE.search(
            code[after_brace:offset].rpartition(";")[2]
        ):
            segments.append(code[copied_end:offset])
            copied_end, depth = offset, 1
        after_brace = offset + 1
    return "".join(segments) + ("" if depth else code[copied_end:])


def _iter_statements(code: str) -> Iterator[_Statement]:
    namespaces: list[tuple[str, ...]] = [()]  # one for each open brace
    start, line = 0, 1
    for end in _END.finditer(code):
        head = code[start : end.start()]
        if end[0] == "{":
            namespaces.append((*namespaces[-1], *_parse_scopes(head)))
        elif end[0] == "}":
            namespaces.pop()
        else:
            yield _Statement(head, line, namespaces[-1], end[0] == _BODY_PLACEHOLDER)
        if not namespaces or len(namespaces[-1]) > _MAX_NAMESPACE_DEPTH:
            return  # a macro from elsewhere opened a namespace, so no later one is known
        start, line = end.end(), line + head.count("\n")


def _parse_scopes(head: str) -> list[str]:
    match = _NAMESPACE.search(head)
    if match is None:  # extern "C"
        return []
    text = _ATTRIBUTE.sub(" ", match[2])
    # The name of such an inline namespace is generated from a version number.
    if match[1] and ("(" in text or text.strip().startswith("_")):
        return [ANY_SCOPE]
    # Take the last token of each part, since an export macro may precede it.
    scopes = [(TOKEN.findall(part) or [ANONYMOUS])[-1] for part in text.split("::")]
    return [ANY_SCOPE if BUILD_DEFINED_NAMESPACE in scope else scope for scope in scopes]


def _parse_definition(
    statement: _Statement, file: SourceFile, requested: RequestedNames
) -> Definition | None:
    head, parameters, offset = statement.head, None, 0
    if template := _TEMPLATE.search(head):
        parameter_list = parse_parameter_list(head, template.end() - 1)
        # A second template head belongs to a member.
        if parameter_list is None or _TEMPLATE.search(head, parameter_list[1]):
            return None
        parameters, offset = parameter_list
        if parameters and (class_match := _CLASS.search(head, offset)):
            name, location = class_match[1], statement.get_location(file, class_match.start(1))
            if name not in requested.classes:
                return None
            return Definition(
                name, statement.namespace, location, parameters, None, has_body=statement.has_body
            )
    return (
        _parse_kernel(statement, offset, parameters, file, requested)
        if statement.has_body
        else None
    )


def _parse_kernel(
    statement: _Statement,
    offset: int,
    parameters: tuple[TemplateParameter, ...] | None,
    file: SourceFile,
    requested: RequestedNames,
) -> Definition | None:
    head, is_marked = statement.head, False
    while identifier := _QUALIFIED.search(head, offset):
        offset, lists = identifier.end(), {}
        for bracket in "<(":
            if head.startswith(bracket, offset):
                if not (bracketed := split_list(head, offset)):
                    return None
                lists[bracket] = tuple(" ".join(item.split()) for item in bracketed[0])
                offset = len(head) - len(head[bracketed[1] :].lstrip())
        *qualifier, name = TOKEN.findall(identifier[1])
        if is_marked and name in requested.kernels and "(" in lists:
            signature = () if lists["("] == ("void",) else lists["("]
            # Each `auto` in the signature adds an unnamed template parameter.
            if implicit := [text for text in signature if "auto" in TOKEN.findall(text)]:
                unnamed = (TemplateParameter(None, "type", PACK in text) for text in implicit)
                parameters = (*(parameters or ()), *unnamed)
            return Definition(
                name,
                (*statement.namespace, *qualifier),
                statement.get_location(file, identifier.end(1)),
                parameters,
                tuple(_DEFAULT.split(parameter)[0].strip() for parameter in signature),
                lists.get("<", ()) if parameters == () else None,
            )
        is_marked |= "(" not in lists and any(marker in name for marker in KERNEL_MARKERS)
    return None
