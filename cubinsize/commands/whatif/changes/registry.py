"""The registry of build changes. A new change is a module and a field of `BuildChange`."""

from dataclasses import dataclass
from typing import Annotated, Any

from cubinsize.commands.whatif.changes.architecture import DropArchitectures
from cubinsize.commands.whatif.changes.base import WhatIfChange
from cubinsize.commands.whatif.changes.compression import SetCompression
from cubinsize.commands.whatif.changes.concat import ConcatenateImages
from cubinsize.commands.whatif.changes.debug import StripDebug
from cubinsize.commands.whatif.changes.files import DropDuplicateFiles
from cubinsize.commands.whatif.changes.host import StripHost
from cubinsize.commands.whatif.changes.kernels import (
    DropDuplicateKernels,
    DropMatchingKernels,
    DropUnreachableKernels,
)
from cubinsize.commands.whatif.changes.prune import PruneDeviceRuntime
from cubinsize.commands.whatif.changes.rdc import DisableRdc
from cubinsize.commands.whatif.changes.runtime import UseSharedRuntime


@dataclass(frozen=True)
class BuildChange:
    """The requested value of each change.

    A field's name is its keyword, option, JSON key and CSV column, so new fields go last.
    """

    drop_arch: Annotated[tuple[str, ...], DropArchitectures] = ()
    drop: Annotated[tuple[str, ...], DropMatchingKernels] = ()
    strip_debug: Annotated[bool, StripDebug] = False
    compress: Annotated[str | None, SetCompression] = None
    drop_unreachable: Annotated[bool, DropUnreachableKernels] = False
    drop_duplicates: Annotated[bool, DropDuplicateKernels] = False
    drop_duplicate_files: Annotated[bool, DropDuplicateFiles] = False
    strip_host: Annotated[bool, StripHost] = False
    no_rdc: Annotated[bool, DisableRdc] = False
    shared_cudart: Annotated[bool, UseSharedRuntime] = False
    concat: Annotated[bool, ConcatenateImages] = False
    prune: Annotated[bool, PruneDeviceRuntime] = False

    def __add__(self, other: BuildChange) -> BuildChange:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return BuildChange(*(a + b if isinstance(a, tuple) else a or b for a, b in pairs))

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def get_requested(self) -> dict[type[WhatIfChange[Any]], Any]:
        """Return the value of each requested change, by its class."""
        return {CHANGES[name]: value for name, value in vars(self).items() if value}


CHANGES: dict[str, type[WhatIfChange[Any]]] = {
    name: hint.__metadata__[0] for name, hint in BuildChange.__annotations__.items()
}


def format_option(name: str) -> str:
    return f"--{name.replace('_', '-')}"
