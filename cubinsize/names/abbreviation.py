"""Abbreviations of a name, which tables print and `--match` accepts."""

import re
from collections.abc import Callable

from cubinsize.names.parser import parse_name, strip_namespaces
from cubinsize.names.patterns import compile_name_pattern

ELLIPSIS = "…"

_CALL_OPERATOR = re.compile(r"::operator\(\)(?:<[^<>]*>)?\([^()]*\)(?: const)?(?=::)")
_LAMBDA = re.compile(r"'lambda(\d*)'")
_PLAIN_PARAMETERS = re.compile(r"(?<=[\w>])\((?:[^()]|\(anonymous namespace\))++\)")
_ROW_NUMBER = re.compile(r" #\d+$")
_TOKEN = re.compile(r"\w+")


def _strip_parameters(name: str) -> str:
    parameters = parse_name(name).leaf.parameters
    return name.removesuffix(f"({', '.join(parameters)})") if parameters is not None else name


def _abbreviate_lambdas(name: str) -> str:
    name = _LAMBDA.sub(r"lambda\1", _CALL_OPERATOR.sub("", name))
    return _PLAIN_PARAMETERS.sub(f"({ELLIPSIS})", name) if "lambda" in name else name


def _remove_comma_spaces(name: str) -> str:
    return name.replace(", ", ",")


# In order of increasing information loss.
ABBREVIATION_STEPS: tuple[Callable[[str], str], ...] = (
    _strip_parameters,
    _abbreviate_lambdas,
    strip_namespaces,
    _remove_comma_spaces,
)


def make_abbreviation_matcher(abbreviation: str) -> Callable[[str], bool]:
    """Return a predicate for the names that a table could print as `abbreviation`."""
    pattern = _remove_comma_spaces(_ROW_NUMBER.sub("", abbreviation)).replace(ELLIPSIS, "*")
    has_tokens = compile_name_pattern("*".join(_TOKEN.findall(pattern)))
    matches_pattern = compile_name_pattern(pattern)

    def matches(name: str) -> bool:
        return has_tokens(name) and any(
            matches_pattern(_remove_comma_spaces(variant))
            or matches_pattern(_remove_comma_spaces(strip_namespaces(variant)))
            for variant in (name, _abbreviate_lambdas(name))
        )

    return matches
