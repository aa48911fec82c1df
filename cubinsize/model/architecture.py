"""The target of an image, such as sm_90a or compute_80."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, total_ordering

from cubinsize.errors import UsageError

_SASS_PREFIX, _PTX_PREFIX = "sm", "compute"
_SELECTOR = re.compile(r"(?:(sm|compute|lto|tile)_?)??(\d{1,10})(?:\.(\d))?([af]?)")


@total_ordering
@dataclass(frozen=True)
class Architecture:
    """A parsed architecture label. Snapshots and results store only the label.

    SASS sorts first, and sm_90 before sm_100.
    """

    label: str
    prefix: str  # sm, compute, lto, tile, or kind-0x... for an unknown IR
    capability: int  # 90 for compute capability 9.0
    suffix: str  # "a" if architecture-specific, "f" if family-specific, else empty

    @property
    def is_sass(self) -> bool:
        return self.prefix == _SASS_PREFIX

    @property
    def is_ptx(self) -> bool:
        return self.prefix == _PTX_PREFIX

    @property
    def is_ir(self) -> bool:
        """Whether it is an opaque IR, such as LTO-IR, which the driver cannot load."""
        return not (self.is_sass or self.is_ptx)

    @property
    def version(self) -> str:
        """The label without its prefix, as CMake spells it: `90a`."""
        return self.label.rpartition("_")[2]

    @property
    def dotted_version(self) -> str:
        """The version as PyTorch spells it: `9.0a`."""
        return f"{self.capability // 10}.{self.capability % 10}{self.suffix}"

    @property
    def counterpart(self) -> Architecture:
        """The PTX architecture of a SASS one, and vice versa."""
        return parse_architecture(f"{_PTX_PREFIX if self.is_sass else _SASS_PREFIX}_{self.version}")

    def matches_any(self, selectors: Iterable[str]) -> bool:
        """Test normalized `selectors`: `sm_90` matches `sm_90a`, and never `compute_90`."""
        return not {self.label, self.label.removesuffix(self.suffix)}.isdisjoint(selectors)

    def __lt__(self, other: Architecture) -> bool:
        return self._sort_key < other._sort_key

    def __str__(self) -> str:
        return self.label

    @property
    def _sort_key(self) -> tuple[bool, str, int, str]:
        return not self.is_sass, self.prefix, self.capability, self.label


@cache
def parse_architecture(label: str) -> Architecture:
    """Parse a normalized `label`. This is also the sort key for labels."""
    prefix, _, version = label.rpartition("_")
    digits = version.rstrip("af")
    capability = int(digits) if digits.isdecimal() else 0
    return Architecture(label, prefix, capability, version.removeprefix(digits))


def normalize_arch_selector(text: str) -> str:
    """Return the label that a user means: `sm_90a` for `sm90a`, `SM_90a`, `90a` or `9.0a`."""
    match = _SELECTOR.fullmatch(text.strip().lower())
    if match is None:
        raise UsageError(f"{text!r} is not an architecture such as sm_90, sm_90a or compute_90")
    prefix, major, minor, suffix = match.groups("")
    return f"{prefix or _SASS_PREFIX}_{major}{minor}{suffix}"
