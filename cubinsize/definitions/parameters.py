"""Parse a template's parameter list into the name and kind of each parameter."""

import re

from cubinsize.definitions.brackets import split_list
from cubinsize.definitions.macros import TOKEN
from cubinsize.model.definitions import MAX_TEXT_LENGTH, PACK, ParameterKind, TemplateParameter

_LESS_THAN = re.compile(r"(\w++|[)\]>])(\s*+)<(?![<=])")
_NESTED_START = re.compile(r"\[\[|<|\b(?:decltype|typeof|__typeof__|__attribute__)\s*+\(|=")
_TYPE_PARAMETER = re.compile(r"(?:template\s*+<>\s*+)?(?:typename|class)\b\s*+(\w*+)")
_PARENTHESIZED_NAME = re.compile(r"\(\s*+(\w++)\s*+\)(?=\s*+[(\[])")
# A `(` starts a function's parameters, unless it groups a pointer or a reference.
_DECLARATOR_SUFFIX = re.compile(r"[)\[]|\((?!\s*+(?:[*&]|(?:\w++(?:<>)?\s*+::\s*+)++\*))")
_TRAILING_NAME = re.compile(r"(.*[^:\s])\s*+\b(\w++)")
_INTEGERS = {"signed", "unsigned", "char", "short", "int", "long"}
_SPECIFIERS = {"const", "volatile", "typename", "enum", "struct", "class"}
_KEYWORDS = _INTEGERS | _SPECIFIERS | {"bool", "float", "double", "auto", "__restrict__"}
_INTEGER_ALIAS = re.compile(r"u?int\d+_t|size_t")


def parse_parameter_list(head: str, start: int) -> tuple[tuple[TemplateParameter, ...], int] | None:
    """Return (parameters, end offset) of the list that opens at `start`, or None if unknown."""
    split = split_list(head, start) or split_list(_mask_comparisons(head, start), start)
    if split is None:
        return None
    items, end = split
    parsed = [_parse_parameter(" ".join(item.split())) for item in items]
    parameters = tuple(filter(None, parsed))
    return (parameters, end) if len(parameters) == len(parsed) else None


def _mask_comparisons(head: str, start: int) -> str:
    """Replace each `<` after `start` that is an operator, as in `bool Small = N < 4`."""
    values = {"value", *re.findall(r"\b(?!class\b|typename\b)\w++\s++(\w++)\s*+[,=]", head)}

    def mask_operator(match: re.Match[str]) -> str:
        operand, space = match.groups()
        is_operator = space or not operand.isidentifier() or operand in values
        return f"{operand}{space}+" if is_operator and operand != "template" else match[0]

    return head[: start + 1] + _LESS_THAN.sub(mask_operator, head[start + 1 :])


def _parse_parameter(text: str) -> TemplateParameter | None:
    """Parse one template parameter. Return None if it may expand to several, as a macro can."""
    if len(text) > MAX_TEXT_LENGTH:
        return None
    declaration, has_default = _simplify_declaration(text)
    # `(...)` is a variadic function's parameter list, so only a `...` before the suffix is a pack.
    declaration = _PARENTHESIZED_NAME.sub(r" \1", declaration)
    prefix, *suffixes = _DECLARATOR_SUFFIX.split(declaration)
    is_pack = PACK in prefix
    prefix = prefix.replace(PACK, " ").replace("(", " ").strip()
    if match := _TYPE_PARAMETER.fullmatch(prefix):
        return TemplateParameter(match[1] or None, "type", is_pack)

    type_name, name = prefix, None
    match = _TRAILING_NAME.fullmatch(prefix)
    if match and match[2] not in _KEYWORDS and set(TOKEN.findall(match[1])) - _SPECIFIERS:
        type_name, name = match.groups()
    if not name and not has_default and len(prefix) > 2 and prefix.isupper():
        return None
    kind = "value" if suffixes else _classify_type(type_name)
    is_function_pointer = "(" in declaration and "[" not in declaration and "&" not in prefix
    return TemplateParameter(name, kind, is_pack, kind == "value" and not is_function_pointer)


def _simplify_declaration(text: str) -> tuple[str, bool]:
    """Return (`text` without its default, arguments and attributes, whether it has a default)."""
    simplified, offset = "", 0
    while match := _NESTED_START.search(text, offset):
        simplified += text[offset : match.start()]
        if match[0] == "=":
            return simplified, True
        if match[0] == "[[":
            offset = len(text) - len(text[match.end() :].partition("]]")[2])
            continue
        nested = split_list(text, match.end() - 1)
        offset = nested[1] if nested else len(text)
        if "__attribute__" not in match[0]:
            simplified += "<>" if match[0] == "<" else " auto "
    return simplified + text[offset:], False


def _classify_type(type_name: str) -> ParameterKind:
    tokens = set(TOKEN.findall(type_name)) - {"const", "std"}
    if "*" in type_name or "&" in type_name:
        return "value"
    if tokens == {"bool"}:
        return "flag"
    is_integer = all(token in _INTEGERS or _INTEGER_ALIAS.fullmatch(token) for token in tokens)
    return "number" if is_integer else "value"
