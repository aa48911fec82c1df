"""Format-independent text. Each renderer shortens and escapes the untrusted parts."""

import re
from collections.abc import Iterable, Iterator
from string.templatelib import Interpolation, Template, convert

lazy from humanize import naturalsize

type Text = str | Template | Sentence

# GitHub Actions executes `::command::` at the start of a line and `##[command]` anywhere. Azure
# Pipelines executes `##vso[command]`, and TeamCity `##teamcity[command]`.
# Each pattern starts with a literal, which `re` searches for quickly.
_LOG_COMMAND_MARKERS = re.compile(r"\n *+::"), re.compile(r"##[A-Za-z]*+\[")
TEXT_ESCAPE = r"\x{:02x}"  # as in `escape_unprintable`


class Name(str):
    """Text from a binary or a user, such as a kernel, a file or a pattern. It may be shortened."""

    __slots__ = ()


class CodeSpan(str):
    """A command or option to copy. It is never shortened or wrapped."""

    __slots__ = ()


class Sentence:
    """Text in which each interpolated `Name` or `CodeSpan` keeps its type, for renderers to escape.

    It is not a dataclass, so that JSON encodes it as a string.
    """

    def __init__(self, text: Text = "") -> None:
        parts: list[str] = []
        for part in _iter_parts(text):
            if parts and type(parts[-1]) is type(part) is str:
                parts[-1] += part
            else:
                parts.append(part)
        self.parts = tuple(parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sentence) and self.parts == other.parts

    def __hash__(self) -> int:
        return hash(self.parts)

    def __repr__(self) -> str:
        return repr(str(self))

    def __str__(self) -> str:
        return "".join(self.parts)

    def __bool__(self) -> bool:
        return any(self.parts)


def _iter_parts(text: Text) -> Iterator[str]:
    if isinstance(text, Sentence):
        yield from text.parts
    elif isinstance(text, str):
        yield text
    else:
        for item in text:
            if isinstance(item, str):
                yield item
            elif isinstance(item.value, str | Template | Sentence) and not (
                item.conversion or item.format_spec
            ):
                yield from _iter_parts(item.value)
            else:
                yield format(convert(item.value, item.conversion), item.format_spec)


def join_text(texts: Iterable[Text], separator: str = "") -> Sentence:
    parts = [part for text in texts for part in (separator, Interpolation(text))]
    return Sentence(Template(*parts[1:]))


def get_text_if(condition: object, text: str) -> str:
    return text if condition else ""


def get_items_if[Item](condition: object, *items: Item) -> list[Item]:
    return list(items) if condition else []


def format_list(items: list[str] | list[Name] | list[Sentence], max_items: int = 3) -> Sentence:
    """Format `items` as `a, b and c`, or as `a, b, c and 4 more` beyond `max_items`."""
    visible: list[str | Sentence] = [*items[:max_items]]
    if len(items) > max_items:
        visible.append(f"{len(items) - max_items:,} more")
    if len(visible) < 2:
        return join_text(visible)
    return Sentence(t"{join_text(visible[:-1], ', ')} and {visible[-1]}")


def format_names(texts: Iterable[str], max_items: int = 3) -> Sentence:
    return format_list([*map(Name, texts)], max_items)


def format_size(byte_count: int, *, signed: bool = False) -> str:
    """Format `byte_count` in decimal units: 1 kB is 1,000 bytes."""
    sign = "-" if byte_count < 0 else "+" if signed and byte_count else ""
    return sign + (
        naturalsize(abs(byte_count)) if abs(byte_count) >= 1000 else f"{abs(byte_count)} B"
    )


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_percentage(part: int, total: int) -> str:
    """Format `part` / `total` without rounding a nonzero part to 0% or a proper part to 100%."""
    fraction = part / total if total else 0
    if 0 < fraction < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= fraction < 1 else f"{fraction:.1%}"


def escape_unprintable(text: str) -> str:
    """Replace control characters, and others that move or hide text, with visible escapes."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )


def escape_log_commands(text: str, escape: str = TEXT_ESCAPE) -> str:
    """Escape the last character of each CI command marker in `text`, so that logs only display it.

    `escape` formats a code point in the syntax of `text`.
    """
    text = "\n" + text
    for marker in _LOG_COMMAND_MARKERS:
        text = marker.sub(lambda match: match[0][:-1] + escape.format(ord(match[0][-1])), text)
    return text[1:]
