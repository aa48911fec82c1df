"""The template arguments that vary among the instantiations of one template."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cubinsize.names.parser import QualifiedName, parse_leading_arguments, parse_name

ABSENT = "(none)"  # where an instantiation has fewer arguments than others

_MAX_DEPTH = 16
_CONTAINER = re.compile(r"\w{1,3}|tuple|pair|array|integral_constant")  # uninformative names
_INTEGER_LITERAL = re.compile(r"(?:\([\w ]+\))?(-?\d+)u?l{0,2}")  # 64, 64ul, (unsigned char)64
_INTEGER_CAST = re.compile(r"\((?:unsigned |signed )?(?:char|short|int|long|long long)\)")


class VaryingArgument(NamedTuple):
    position: str  # "2", or "1.3" for the third argument of the first
    enclosing_template: str | None  # the nearest enclosing class template below the top level
    values: list[str]  # one per instantiation


@dataclass(frozen=True)
class SharedArgument:
    """The argument values that distinguish some instantiations from the rest of their template."""

    position: str
    values: list[str]
    name: str | None = None  # of its parameter in the source


def find_varying_arguments(
    names: Sequence[str], *, are_kernels: bool = False
) -> list[VaryingArgument]:
    """Return the arguments that differ among `names`.

    An argument whose values all instantiate one class template is compared by its own arguments.
    """
    argument_lists = [
        parse_leading_arguments(name) if are_kernels else get_all_arguments(parse_name(name))
        for name in names
    ]
    return list(_iter_varying_arguments(argument_lists, "", None, 0))


def classify_values(values: Sequence[str]) -> str:
    """Return "flag", "size", "value" or "type" for the `values` of one argument."""
    values = [value for value in values if value != ABSENT]
    if all(value in ("true", "false") for value in values):
        return "flag"
    if all(value[:1] != "(" or _INTEGER_CAST.match(value) for value in values) and all(
        map(_INTEGER_LITERAL.fullmatch, values)
    ):
        return "size"
    is_value = (
        value[:1] in "&-" or value[:1].isdigit() or (value[-1:].isdigit() and ")" in value)
        for value in values
    )
    return "value" if all(is_value) else "type"


def get_value_sort_key(value: str) -> tuple[int, str]:
    match = _INTEGER_LITERAL.fullmatch(value[:40])
    return int(match[1]) if match else 0, value


def get_all_arguments(name: QualifiedName) -> tuple[str, ...]:
    return tuple(argument for scope in name.scopes for argument in scope.arguments or ())


def strip_arguments(value: str) -> str:
    """Return `value` without its template arguments, such as `lib::Tile`."""
    return parse_name(value).template if "<" in value or "'lambda" in value else value


def _iter_varying_arguments(
    argument_lists: Sequence[tuple[str, ...]],
    prefix: str,
    enclosing_template: str | None,
    depth: int,
) -> Iterator[VaryingArgument]:
    for index in range(max(map(len, argument_lists), default=0)):
        values = [
            arguments[index] if index < len(arguments) else ABSENT for arguments in argument_lists
        ]
        distinct = dict.fromkeys(values)
        if len(distinct) == 1:
            continue
        position = f"{prefix}{index + 1}"
        if depth < _MAX_DEPTH and (template := _find_common_template(list(distinct))):
            inner = {value: get_all_arguments(parse_name(value)) for value in distinct}
            # Descend only if the values differ in their arguments, not elsewhere.
            if len(set(inner.values())) == len(distinct):
                template = (
                    enclosing_template
                    if enclosing_template and _CONTAINER.fullmatch(template)
                    else template
                )
                yield from _iter_varying_arguments(
                    [inner[value] for value in values], f"{position}.", template, depth + 1
                )
                continue
        yield VaryingArgument(position, enclosing_template, values)


def _find_common_template(values: list[str]) -> str | None:
    """Return the class template that all `values` instantiate. Its last scope may be variadic."""
    common_structure = None
    for value in values:
        if "<" not in value:
            return None
        name = parse_name(value)
        counts = [len(scope.arguments or ()) for scope in name.scopes]
        structure = name.prefix, name.template, counts[:-1], name.suffix
        if not any(counts) or (common_structure := common_structure or structure) != structure:
            return None
    return next(scope.name for scope in reversed(name.scopes) if scope.arguments)
