"""The data of a diff's causes and settings. messages.py formats their sentences."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from cubinsize.model.definitions import SourceLocation
from cubinsize.query.arguments import SharedArgument
from cubinsize.text import Sentence

DEVICE_DEBUG = "-G"
LINE_INFO = "-lineinfo"
RDC = "-rdc"
TOOLKIT = "toolkit"
COMPRESSION = "compression"
PACKAGE_COMPRESSION = "package compression"


class CauseKind(IntEnum):
    DEBUG_INFO = 0  # the first two are in the order of SETTINGS_THAT_CHANGE_CODE
    RELOCATABLE = 1
    ARCHITECTURES = 2
    PTX = 3
    COMPRESSION = 4
    NEW_KERNELS = 5
    REMOVED_KERNELS = 6
    CHANGED_KERNELS = 7
    COPIES = 8
    LIBRARIES = 9
    OTHER = 10
    COMPRESSION_RATIO = 11
    HOST = 12
    HOST_SYMBOLS = 13
    HOST_DEBUG = 14
    OTHER_FILES = 15

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True)
class SettingData:
    name: str  # -G, -lineinfo, -rdc, toolkit, architectures, PTX or either compression
    old: str
    new: str
    added: list[str] = field(default_factory=list)  # this and the next are architectures
    dropped: list[str] = field(default_factory=list)
    has_moved: bool = False  # a flag is on for as many sources as before, but different ones
    equal_images: tuple[int, int] | None = None  # old and new compressed size of unchanged images


@dataclass(frozen=True, kw_only=True)
class Setting(SettingData):
    message: str


@dataclass(frozen=True)
class TemplateChange:
    """The functions of one template that were added, removed or changed."""

    template: str
    status: str
    kernels: int
    device_functions: int
    bytes: int
    instructions: int
    spilling: int  # how many of the added ones spill
    resources_grew: dict[str, int]  # the number of functions, per resource
    definition: SourceLocation | None = None
    # If it is one function:
    kernel: str | None = None
    defined_in: str | None = None
    resources: dict[str, dict[str, int | None]] = field(default_factory=dict)  # old and new
    resource_archs: dict[str, str] = field(default_factory=dict)  # where each was measured
    # If there are several:
    operations: list[str] = field(default_factory=list)  # of wrappers; most common first
    operations_are_sampled: bool = False
    argument: SharedArgument | None = None
    netted: int = 0  # the number of functions removed while these were added, or the reverse


@dataclass(frozen=True)
class TargetChange:
    arch: str
    status: Literal["added", "dropped", "more", "fewer"]
    bytes: int


@dataclass(frozen=True)
class OtherFileChange:
    """A change to a file without device code."""

    name: str
    status: Literal["added", "removed", "changed"]
    package_bytes: int


@dataclass(frozen=True)
class Rename:
    """Tokens of the kernels' template arguments that were replaced by others."""

    old: list[str]
    new: list[str]
    kernels: int


@dataclass(frozen=True)
class CauseData:
    """The data of a cause. Each kind of cause sets the fields that apply to it."""

    setting: Setting | None = None  # the setting that caused it
    kernels: int = 0
    device_functions: int = 0
    instructions: int = 0
    templates: list[str] = field(default_factory=list)  # all affected templates
    costliest: list[TemplateChange] = field(default_factory=list)  # the largest few
    targets: list[TargetChange] = field(default_factory=list)
    copies: int = 0
    data_bytes: int = 0  # of __device__ and __constant__ variables
    ir_bytes: int = 0
    netted: int = 0  # as in TemplateChange
    parts: dict[str, int] = field(default_factory=dict)  # the change of each host part
    files: list[OtherFileChange] = field(default_factory=list)  # the largest change first
    added_libraries: list[str] = field(default_factory=list)  # this and the next: largest first
    removed_libraries: list[str] = field(default_factory=list)
    compiler_changes: int = 0  # how many of the changed functions `setting`, the toolkit, explains


@dataclass(frozen=True)
class Cause:
    id: str
    message: Sentence
    bytes: int
    file_bytes: int
    file_bytes_is_estimate: bool
    details: list[Sentence]  # the largest templates, if there are several
    facts: CauseData
    package_bytes: int | None  # None unless both sides are packages whose parts are known
    package_bytes_is_estimate: bool
