"""Read how a cubin was built: architecture, toolkit, debug information and linking."""

import re
from dataclasses import dataclass

from cubinsize.arrays import Ints, to_ints
from cubinsize.cubin.link_interface import read_link_interfaces
from cubinsize.cubin.ownership import Ownership
from cubinsize.cubin.tables import Cubins
from cubinsize.inputs import elf_layout as elf
from cubinsize.model.rows import DebugLevel, ImageBuildInfo, LinkInterface
from cubinsize.model.unit_ids import find_unit_id

# This OS ABI marks the new layout of e_flags: CUDA 13, and 12.8 from sm_100 on.
_NEW_ABI = 0x41
_OLD_SUFFIX_A = 0x800
_NEW_SUFFIX_A = 0x8  # CUDA 12 only
_COMPAT_SUFFIX_A = b"\x02\x09\x01\x00"  # CUDA 13: the record of attribute 9, with value 1

_NOTE_BYTES = 1024  # the first note of .note.nv.tkinfo is that of the last tool to run
_VIRTUAL_SM_OFFSET = 26  # the second u16 of the note .note.nv.cuinfo (.note.nv.cuver in CUDA 12)
_RELEASE = re.compile(rb"release (\d{1,2})\.(\d{1,2})")
_ARCH_OPTION = re.compile(rb"-arch[ =]sm_\d+([af]?)")


@dataclass(frozen=True)
class Toolchains:
    builds: list[ImageBuildInfo]
    sm: Ints  # per cubin
    release: Ints  # 1209 for 12.9; 0 if unknown


def read_toolchains(cubins: Cubins, owners: Ownership) -> Toolchains:
    sections = cubins.sections
    sections_by_name: list[dict[bytes, int]] = [{} for _ in cubins.headers]
    cubin_indices = sections.cubin[list(owners.shared_names)].tolist()
    for cubin, (section, name) in zip(cubin_indices, owners.shared_names.items(), strict=True):
        sections_by_name[cubin][name] = section
    toolchains = [
        _read_toolchain(cubins, *arguments)
        for arguments in zip(
            cubins.headers, sections_by_name, read_link_interfaces(cubins), strict=True
        )
    ]
    builds, sm, release = zip(*toolchains, strict=True)
    return Toolchains(list(builds), to_ints(sm), to_ints(release))


def _read_toolchain(
    cubins: Cubins,
    header: elf.ElfHeader,
    section_by_name: dict[bytes, int],
    link_interface: LinkInterface | None,
) -> tuple[ImageBuildInfo, int, int]:
    def get_span(name: bytes) -> tuple[int, int]:
        section = section_by_name.get(name, 0)  # section 0 is empty
        start = int(cubins.sections.start[section])
        return start, start + int(cubins.sections.file_size[section])

    start, end = get_span(b".note.nv.tkinfo")
    note = cubins.arena.data[start : min(end, start + _NOTE_BYTES)]
    if header.os_abi == _NEW_ABI:
        sm, is_specific = header.flags >> 8 & 0xFF, header.flags & _NEW_SUFFIX_A
        is_specific |= cubins.arena.data.find(_COMPAT_SUFFIX_A, *get_span(b".nv.compat")) >= 0
        version = _RELEASE.search(note)
        major, minor = map(int, version.groups()) if version else (0, 0)
        start, end = max(get_span(b".note.nv.cuinfo"), get_span(b".note.nv.cuver"))
        virtual_sm = int.from_bytes(
            cubins.arena.data[
                start + _VIRTUAL_SM_OFFSET : min(end, start + _VIRTUAL_SM_OFFSET + 2)
            ],
            "little",
        )
    else:
        sm, is_specific = header.flags & 0xFF, header.flags & _OLD_SUFFIX_A
        major, minor = divmod(header.version, 10)  # 124 is 12.4; toolkits before 9 wrote 1
        virtual_sm = header.flags >> 16 & 0xFF
    option = _ARCH_OPTION.search(note)
    suffix = option[1].decode() if option else "a" if is_specific else ""

    # .debug_frame is in every build, and -lineinfo has .debug_line too.
    debug: DebugLevel = "none"
    if b".nv_debug_info_reg_sass" in section_by_name:
        debug = "device-debug"
    elif b".debug_line" in section_by_name:
        debug = "line-info"

    build = ImageBuildInfo(
        arch=f"sm_{sm}{suffix}",
        toolkit=f"{major}.{minor}" if major else None,
        debug=debug,
        is_relocatable=header.type != elf.ET_EXEC,
        is_linked=b"\0nvlink\0" in note,
        unit_id=find_unit_id(cubins.arena.data, *get_span(b".strtab")),
        virtual_capability=virtual_sm or None,
        link_interface=link_interface,
    )
    return build, sm, 100 * major + minor
