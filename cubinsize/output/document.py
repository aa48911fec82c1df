"""The format-independent layout of a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cubinsize.text import Text

type Cell = Text  # a `Name` is shortened so that it differs from the others in its column
type Status = Literal["success", "warning", "failure"]


class Column(NamedTuple):
    """A terminal draws bars beside a column titled "Share", and color.py colors the cells."""

    title: str
    is_number: bool = True
    is_optional: bool = False  # omitted in a narrow terminal
    is_prose: bool = False  # its cells are sentences, which wrap


@dataclass(frozen=True)
class Heading:
    text: Text


@dataclass(frozen=True)
class Paragraph:
    text: Text
    is_verdict: bool = False  # the answer, which is emphasized
    status: Status | None = None  # selects its color; the text must state it too


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]
    title: str = ""


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    footer: Sequence[Sequence[Cell]] = ()  # remainder and total
    title: str = ""


class MetricChange(NamedTuple):
    label: str
    old: str
    new: str
    change: str
    percentage: str
    scope: str  # what the figures cover


@dataclass(frozen=True)
class Comparison:
    """Aligned old and new figures, followed by labeled lines of text."""

    changes: Sequence[MetricChange]
    notes: Sequence[tuple[str, Text]] = ()


@dataclass(frozen=True)
class Details:
    """Blocks that are collapsed, in formats that support it."""

    summary: str
    blocks: Sequence[Block]
    in_terminal: bool = True  # a terminal shows the blocks expanded, or not at all


Block = Heading | Paragraph | Bullets | Table | Comparison | Details
Document = Sequence[Block]
