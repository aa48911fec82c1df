"""Parses and formats sizes, counts and percentages."""

import math
import re
from fractions import Fraction

from cubinsize.errors import FormatError, UsageError
from cubinsize.model.metrics import METRICS

MAX_AMOUNT = 10**15
_MAX_REGISTERS = 255  # per thread, on every architecture since sm_35
_MIN_REGISTER_LIMIT = 40
# The range of the margin above a value. Within it, the margin lets a value almost double.
_MARGINS = {
    **dict.fromkeys(["instructions", "reachable_instructions", "fp64_instructions"], (32, 256)),
    **dict.fromkeys(["bytes", "code_bytes", "file_bytes", "package_bytes"], (8_000, 32_000)),
    "instantiations": (1, 2),
    "kernels": (4, 4),
    "stack_bytes": (64, 64),
    "spills": (16, 16),
}
_MAX_THREADS = 1024  # per block

_DECIMAL_UNITS = {"B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
_BINARY_UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
_SIZE_UNITS = {"": 1, "byte": 1, "bytes": 1} | {
    unit.lower(): factor for unit, factor in (_DECIMAL_UNITS | _BINARY_UNITS).items()
}
_COUNT_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}

_QUANTITY = re.compile(r"\+?(?P<number>[0-9.][0-9.,_'\s]{0,40}?(?:e\+?\d\d?)?)\s*(?P<unit>[a-z%]*)")
_NUMBER = re.compile(r"(\d+(_\d+)*|[1-9]\d{0,2}([,'\s]\d{3})+|(?=\.))(\.\d+)?(e\+?\d+)?")
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")


def parse_amount(metric: str, text: str) -> int:
    """Parse `text` as a size or a count, according to the unit of `metric`."""
    is_size = METRICS[metric].unit != "count"
    example = 'a size like "512 KiB" or "1.5 GB"' if is_size else 'a count like 50_000 or "2M"'
    digits, magnitude, unit = _split_quantity(text, example)
    units = _SIZE_UNITS if is_size else _COUNT_UNITS
    if unit == "%":
        raise FormatError(f'a percentage limits growth; write growth = {{ {metric} = "{text}" }}')
    if is_size and unit in ("k", "m", "g", "t"):
        letter = unit.upper()
        raise FormatError(f'is ambiguous; write "{digits} {letter}B" or "{digits} {letter}iB"')
    if unit not in units:
        raise FormatError(f"has the wrong unit; write {example}")
    if units[unit] == 1 and (magnitude.denominator != 1 or _DOTTED_THOUSANDS.fullmatch(digits)):
        raise FormatError(f"is not an unambiguous integer; write {example}")
    if magnitude * units[unit] > (
        MAX_AMOUNT if METRICS[metric].regression_sign > 0 else _MAX_THREADS
    ):
        raise FormatError("is too large to be a limit")
    return math.floor(magnitude * units[unit])


def parse_percentage(text: str) -> Fraction:
    example = 'a percentage like "10%"'
    _, magnitude, unit = _split_quantity(text, example)
    if unit != "%":
        raise FormatError(f"needs a percent sign; write {example}")
    if magnitude > 100_000:
        raise FormatError("is too large to be a limit")
    return magnitude / 100


def parse_size_limit(size: int | str, option_name: str) -> int:
    text = str(size)
    try:
        return parse_amount("bytes", text)
    except FormatError as error:
        problem = "is not a size" if "%" in text else error
        raise UsageError(f"{option_name} {text[:60]!r} {problem}") from None


def parse_headroom(text: str | None, default: Fraction) -> Fraction:
    try:  # a Python caller may pass a number
        return default if text is None else parse_percentage(str(text))
    except FormatError as error:
        raise UsageError(f"the headroom {text!r} {error}") from None


def _split_quantity(text: str, example: str) -> tuple[str, Fraction, str]:
    match = _QUANTITY.fullmatch(text.strip().lower())
    if match is None:
        cause = "cannot be negative" if text.lstrip().startswith("-") else "is not a number"
        raise FormatError(f"{cause}; write {example}")
    digits, unit = match["number"], match["unit"]
    # With a decimal comma, "1,500 MB" is 1.5 MB.
    may_be_decimal_comma = unit and digits.count(",") == 1 and "." not in digits
    if may_be_decimal_comma or not _NUMBER.fullmatch(digits):
        raise FormatError("is ambiguous; use a point for decimals, and _ between thousands")
    return digits, Fraction(re.sub(r"[,_'\s]", "", digits)), unit


def format_fraction(fraction: Fraction) -> str:
    return f"{float(fraction * 100):g}%"


def compute_limit(
    metric: str, value: int, headroom: Fraction, old_text: str = ""
) -> tuple[int, str]:
    """Return a round maximum at least `headroom` above `value`, and its TOML.

    It uses binary units if `old_text`, the TOML that it replaces, does.
    """
    minimum = _clamp_limit(metric, value, math.ceil(value * (1 + headroom)))
    if METRICS[metric].unit == "count" or minimum < 1000 or not headroom:
        limit = int(_round_up_to_three_digits(Fraction(minimum))) if headroom else minimum
        return limit, f"{limit:_}" if limit >= 10_000 else str(limit)
    units = _BINARY_UNITS if "ib" in old_text.lower() else _DECIMAL_UNITS
    unit = [unit for unit, factor in units.items() if factor <= minimum][-1]
    magnitude = _round_up_to_three_digits(Fraction(minimum, units[unit]))
    return math.floor(magnitude * units[unit]), f'"{float(magnitude):g} {unit}"'


def compute_generous_limit(
    metric: str, value: int, headroom: Fraction, old_text: str = ""
) -> tuple[int, str]:
    """Like `compute_limit`, with a minimum margin so that ordinary edits pass.

    A value of 0 stays 0, which makes the first spill or FP64 instruction fail.
    """
    limit = math.ceil(value * (1 + headroom))
    if headroom and metric == "registers":
        # An SM has 512 registers per thread of four warps, allocated in multiples of 8.
        warp_groups = 512 // min(math.ceil(max(limit, _MIN_REGISTER_LIMIT) / 8) * 8, 256)
        return compute_limit(
            metric, _clamp_limit(metric, value, 512 // warp_groups // 8 * 8), Fraction(0)
        )
    smallest, largest = _MARGINS.get(metric, (0, 0))
    margin = min(max(value - 1, smallest), largest) if value and headroom else 0
    return compute_limit(metric, value, max(headroom, Fraction(margin, value or 1)), old_text)


def _clamp_limit(metric: str, value: int, limit: int) -> int:
    return max(value, min(limit, _MAX_REGISTERS)) if metric == "registers" else limit


def _round_up_to_three_digits(magnitude: Fraction) -> Fraction:
    step = Fraction(10) ** (len(str(int(magnitude))) - 3)
    return math.ceil(magnitude / step) * step
