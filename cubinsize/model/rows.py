"""The result of measuring images: a columnar table, the call graph, and build information."""

from collections.abc import Iterable, Sequence
from copy import replace
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from msgspec import Struct

from cubinsize.arrays import Bools, Hashes, Ints, narrow_ints, to_ints
from cubinsize.model.mix import COLUMNS as MIX_COLUMNS

# Increment this when the input of a fingerprint changes, so that diffs ignore older fingerprints.
FINGERPRINT_VERSION = 1

NONE = -1  # not applicable, like the registers of PTX; also the null index
UNKNOWN = -2  # applicable, but not recorded in the binary

# The driver provides these functions to every build.
SYSTEM_CALLS = ("vprintf", "malloc", "free", "__assertfail", "__cuda_syscall")


class Category(IntEnum):
    """The category of a byte of device code. docs/numbers.md describes each."""

    CODE = 0
    MERCURY = 1
    CONSTANTS = 2
    DATA = 3
    ATTRIBUTES = 4
    RELOCATIONS = 5
    SYMBOLS = 6
    HEADERS = 7
    UNWIND = 8
    DEBUG = 9
    PTX = 10
    OPAQUE = 11
    RELOCATABLE = 12
    FATBIN = 13

    @property
    def label(self) -> str:
        return self.name.lower()


class BodyKind(IntEnum):
    """The behavior of a kernel instance, from which driver/stubs.py detects stubs."""

    NONTRIVIAL = 0  # writes to memory, calls a function, or is long
    NO_OP = 1  # is short, and at most prints, asserts or waits
    TRAPS = 2  # is short, and aborts unconditionally
    INCONCLUSIVE = 3  # has no visible effect, but is too long or too unusual to be NO_OP


class Reachability(IntEnum):
    """Whether any code in a kernel's file can launch it."""

    REACHABLE = 0
    UNREACHABLE = 1


@dataclass(frozen=True)
class Rows:
    """A columnar table: a row per function and image, plus one per image for its other bytes."""

    image: Ints
    symbol: Ints  # NONE in the row for an image's other bytes
    sizes: Ints  # two-dimensional: a column per Category
    is_kernel: Bools
    is_internal: Bools  # static, or in an anonymous namespace
    calls_indirectly: Bools
    calls_outside: Ints  # 1 if it reaches a function that the device link has not resolved yet
    awaits_callees: Ints  # 1 if the device link may raise its resources to those of a callee
    instructions: Ints
    reachable_instructions: Ints
    registers: Ints
    stack_bytes: Ints
    least_stack_bytes: Ints  # the known part of an unknown `stack_bytes`
    shared_bytes: Ints
    constant_bytes: Ints
    parameter_bytes: Ints
    spills: Ints
    max_threads: Ints
    fp64_instructions: Ints  # including a kernel's callees
    mix: Ints  # two-dimensional: the columns of model/mix.py, or none if not measured
    ptx_lines: Ints
    body: Ints  # a `BodyKind`, for kernels
    launch: Ints  # a `Reachability`, for kernels
    fingerprint: Hashes  # 0 for anything but SASS

    def __len__(self) -> int:
        return len(self.image)

    def __reduce__(self) -> tuple[object, ...]:
        """Narrow the integer columns, which makes a worker's pickled result four times smaller."""
        columns = vars(self).values()
        return _restore_rows, tuple(
            narrow_ints(column) if column.dtype.kind == "i" else column for column in columns
        )

    @classmethod
    def create(cls, image: Ints, sizes: Ints, **values: Ints | Bools | Hashes) -> Self:
        """Create rows from `values`. Every other column is NONE, False or 0."""
        count = len(image)
        defaults = {
            Ints: np.full(count, NONE),
            Bools: np.zeros(count, np.bool_),
            Hashes: np.zeros(count, np.uint64),
        }
        columns = {field.name: defaults[field.type] for field in fields(cls)}  # type: ignore[index]
        columns["mix"] = np.empty((count, 0), np.int64)
        return cls(**columns | values | {"image": image, "sizes": sizes})  # type: ignore[arg-type]

    @classmethod
    def concatenate(cls, parts: Sequence[Rows]) -> Rows:
        if any(part.mix.shape[1] for part in parts):
            parts = [replace(part, mix=part.get_full_mix()) for part in parts]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(column) for column in columns))

    def get_column(self, name: str) -> Ints:
        """Look up a column by the name that a metric declaration or a snapshot uses."""
        column: Ints = vars(self)[name]
        return column

    def get_full_mix(self) -> Ints:
        """Return `mix` with all its columns, which are UNKNOWN if it was not measured."""
        shape = len(self), len(MIX_COLUMNS)
        return self.mix if self.mix.shape[1] else np.broadcast_to(to_ints(UNKNOWN), shape)

    def mark_unknown(self, names: Iterable[str]) -> Rows:
        """Return a copy in which the columns `names` are UNKNOWN for every function."""
        unknown: Any = np.where(self.symbol == NONE, NONE, UNKNOWN)
        return replace(self, **dict.fromkeys(names, unknown))

    def take(self, rows: Ints) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))


def _restore_rows(*columns: Any) -> Rows:
    return Rows(
        *(column.astype(np.int64) if column.dtype.kind == "i" else column for column in columns)
    )


def make_zero_sizes(count: int) -> Ints:
    return np.zeros((count, len(Category)), np.int64)


def make_empty_calls() -> Ints:
    """Return an empty table of direct calls, with columns for image, caller and callee symbol."""
    return np.zeros((0, 3), np.int64)


DebugLevel = Literal["none", "line-info", "device-debug"]


class LinkInterface(Struct, frozen=True):
    """The external symbols of a relocatable cubin, apart from the functions that it defines."""

    imports: tuple[str, ...]
    variables: tuple[str, ...]


class ImageBuildInfo(Struct, frozen=True):
    """The build settings that an image records."""

    arch: str | None = None
    toolkit: str | None = None
    debug: DebugLevel = "none"
    is_relocatable: bool = False
    is_linked: bool = False  # by the device linker, so it may span translation units
    unit_id: str | None = None  # the first one in any of its symbols
    ptx_version: str | None = None
    virtual_capability: int | None = None
    link_interface: LinkInterface | None = None


class SymbolInterner(dict[bytes, int]):
    """Assigns each symbol the next index on its first lookup."""

    def __missing__(self, symbol: bytes) -> int:
        index = self[symbol] = len(self)
        return index


class ImageMeasurements(NamedTuple):
    rows: Rows
    builds: list[ImageBuildInfo]  # one per image
    calls: Ints
