"""Parsers for the values in a budget file. Each raises `FormatError` with the likely fix."""

import re
from collections.abc import Callable, Collection
from fractions import Fraction
from typing import Any, NamedTuple
lazy from difflib import get_close_matches

from cubinsize.budget.quantities import parse_amount, parse_percentage
from cubinsize.budget.schema import FORMAT
from cubinsize.errors import FormatError
from cubinsize.findings.registry import DETECTORS
from cubinsize.model.architecture import normalize_arch_selector, parse_architecture
from cubinsize.model.metrics import METRICS
from cubinsize.names.patterns import normalize_unicode

_UNKNOWN_IMAGE_KIND = re.compile(r"kind-0x[0-9a-f]+_\d+[af]?")


class FloatLiteral(NamedTuple):
    """The source text of a TOML float, because 50.000 may mean 50,000."""

    text: str


def format_value(value: object) -> str:
    """Return ` = VALUE` for an error message, or nothing if `value` is not a scalar."""
    if isinstance(value, str):
        return f' = "{value[:60]}"'
    return f" = {get_number_text(value)[:60]}" if type(value) in (int, FloatLiteral) else ""


def format_choices(text: str, choices: Collection[str]) -> str:
    matches = get_close_matches(text[:60].lower(), choices, n=1)
    return f"did you mean {matches[0]!r}?" if matches else f"the choices are {', '.join(choices)}"


def get_number_text(value: object) -> str:
    if isinstance(value, FloatLiteral):
        return value.text
    if isinstance(value, bool) or not isinstance(value, int | str):
        raise FormatError('must be a number like 50_000, or text like "512 KiB" or "10%"')
    return value if isinstance(value, str) else str(min(value, 10**30))


def parse_limit_amount(metric: str, value: object) -> int:
    return parse_amount(metric, get_number_text(value))


def parse_fraction(value: object) -> Fraction:
    return parse_percentage(get_number_text(value))


def parse_growth(metric: str, value: object) -> tuple[int | Fraction, int]:
    """Return the allowed growth and its minimum, which only `["10%", 256]` has."""
    match sorted(
        (_parse_growth_amount(metric, element) for element in _wrap_in_list(value)),
        key=lambda amount: isinstance(amount, int),
    ):
        case [amount]:
            return amount, 0
        case [Fraction() as percentage, int(minimum)]:
            return percentage, minimum
    raise FormatError('must be a percentage, an amount, or one of each like ["10%", 256]')


def _parse_growth_amount(metric: str, value: object) -> int | Fraction:
    if METRICS[metric].regression_sign < 0:
        raise FormatError(f"is a minimum, and has no limit on growth; write {metric} = 256")
    if isinstance(value, FloatLiteral) and 0 < float(value.text) < 1:
        raise FormatError(f'is ambiguous; write a percentage like "{float(value.text) * 100:g}%"')
    text = get_number_text(value)
    return parse_percentage(text) if "%" in text else parse_amount(metric, text)


def parse_growth_table(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise FormatError('must name what may grow, like growth = { bytes = "2%" }')
    return value


def parse_warn_at(value: object) -> Fraction:
    if not 0 < (fraction := parse_fraction(value)) <= 1:
        raise FormatError('must be above "0%" and at most "100%", which turns warnings off')
    return fraction


def parse_ceiling(value: object) -> int:
    if not (ceiling := parse_limit_amount("instructions", value)):
        raise FormatError("cannot be turned off; write a higher one, like 4_000_000")
    return ceiling


def parse_format(value: object) -> int:
    if type(value) is not int or value < 1:
        raise FormatError(f"must be an integer; write format = {FORMAT}")
    if value > FORMAT:
        raise FormatError(f"this release reads up to format {FORMAT}; upgrade cubinsize")
    return value


def parse_bool(value: object) -> bool:
    if not isinstance(value, bool):
        raise FormatError("must be true or false, without quotes")
    return value


def _parse_string(value: object) -> str:
    if not isinstance(value, str):
        raise FormatError("must be text in quotes")
    return value


def parse_strings(value: object) -> tuple[str, ...]:
    """Parse a string or a non-empty list of strings."""
    strings = tuple(_parse_string(element).strip() for element in _wrap_in_list(value))
    if not strings or not all(strings):
        raise FormatError("is empty; fill it in, or leave the key out")
    if "\0" in "".join(strings):
        raise FormatError("contains a NUL character")
    return strings


def parse_optional_strings(value: object) -> tuple[str, ...]:
    return () if value == [] else parse_strings(value)


def _parse_names(value: object) -> tuple[str, ...]:
    return tuple(map(normalize_unicode, parse_strings(value)))


def parse_tokens(value: object) -> list[str]:
    """Parse like `parse_strings`, but accept unquoted numbers and split at commas."""
    elements = [
        get_number_text(element) if type(element) in (int, FloatLiteral) else element
        for element in _wrap_in_list(value)
    ]
    return [token for string in parse_strings(elements) for token in string.split(",")]


def _wrap_in_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _parse_archs(value: object) -> tuple[str, ...]:
    return tuple(sorted(set(map(normalize_arch_selector, parse_tokens(value)))))


def parse_build_archs(value: object) -> tuple[str, ...]:
    """Parse the `archs` setting, which unlike `arch` may name an unknown kind of image."""
    archs = {
        token if _UNKNOWN_IMAGE_KIND.fullmatch(token) else normalize_arch_selector(token)
        for token in parse_tokens(value)
    }
    return tuple(sorted(archs, key=parse_architecture))


def parse_toolkits(value: object) -> tuple[str, ...]:
    versions = {get_number_text(element).strip() for element in _wrap_in_list(value)}
    if not versions or not all(re.fullmatch(r"\d{1,10}\.\d{1,2}", text) for text in versions):
        raise FormatError('must be a CUDA version like "12.9", or a list of them')
    return tuple(sorted(versions))


def parse_finding_ids(value: object) -> tuple[str, ...]:
    names = parse_optional_strings(value)
    for name in names:
        if name not in DETECTORS:
            raise FormatError(
                f"there is no finding {name[:60]!r}; {format_choices(name, DETECTORS)}"
            )
    return tuple(dict.fromkeys(names))


# The parser for each key that sets the field of `Rule` with the same name.
RULE_OPTIONS: dict[str, Callable[[object], object]] = {
    "name": _parse_names,
    "match": _parse_names,
    "warn_at": parse_warn_at,
    "optional": parse_bool,
    "arch": _parse_archs,
    "file": parse_strings,
    "fixed": parse_bool,
    "reason": _parse_string,
}
