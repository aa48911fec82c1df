"""Split a bracketed list of C++ source at its top-level commas."""

import re

_DELIMITERS = re.compile(r"->|<<|<=|>=|[<>()\[\]{},]")
_MACRO_DELIMITERS = re.compile(r"[(),]")


def split_list(text: str, start: int, *, as_macro: bool = False) -> tuple[list[str], int] | None:
    """Return (items, end offset) of the list that opens at `start`, or None if it does not close.

    With `as_macro` only parentheses nest. Otherwise angle brackets do too, except inside other
    brackets, where they may be comparisons.
    """
    items, item_start = [], start + 1
    is_angled = text[start] == "<"
    depth = angle_depth = 0
    for match in (_MACRO_DELIMITERS if as_macro else _DELIMITERS).finditer(text, start + 1):
        delimiter = match[0]
        if delimiter in "([{":
            depth += 1
        elif depth:
            depth -= delimiter in ")]}"
        elif delimiter == "<":
            angle_depth += 1
        elif delimiter == ">" and angle_depth:
            angle_depth -= 1
        elif (delimiter == "," and not angle_depth) or delimiter == (">" if is_angled else ")"):
            items.append(text[item_start : match.start()].strip())
            item_start = match.end()
            if delimiter != ",":
                return [] if items == [""] else items, item_start
    return None
