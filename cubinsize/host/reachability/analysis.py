"""Find the kernels that the host code of a linked x86-64 ELF file can launch.

The host launches a kernel by the address of its stub. A kernel is unreachable if no reachable code,
no data and no exported symbol refers to that stub. An uncertain reference counts as real.
"""

from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Bools, Ints, list_unique, to_ints
from cubinsize.constants import UnanalyzedReason
from cubinsize.errors import FormatError
from cubinsize.host.reachability.blocks import CodeBlocks
from cubinsize.host.reachability.graph import ReferenceGraph, find_reachable_targets
from cubinsize.host.reachability.lookups import has_kernel_lookup
from cubinsize.host.reachability.program import LoadedProgram, UnanalyzableError
from cubinsize.host.reachability.references import DataPointers, References, find_code_references
from cubinsize.host.reachability.registrations import Registration, find_registrations
from cubinsize.host.reachability.tables import read_code_pointers
from cubinsize.host.reachability.unwind import read_unwind
from cubinsize.inputs import elf_layout as elf
from cubinsize.inputs.region import RegionReader

_ET_DYN, _EM_X86_64 = 3, 62
_MAX_NAME_LENGTH = 1 << 20


class KernelReachability(NamedTuple):
    """Kernel symbols by reachability. A kernel in neither set could not be analyzed."""

    reachable: frozenset[bytes] = frozenset()
    unreachable: frozenset[bytes] = frozenset()
    unanalyzed_reason: UnanalyzedReason | None = None  # set if no kernel could be analyzed


def analyze_reachability(file: RegionReader) -> KernelReachability:
    try:
        return _analyze_program(_open_program(file))
    except UnanalyzableError as error:
        return KernelReachability(unanalyzed_reason=error.reason)
    except FormatError:
        return KernelReachability(unanalyzed_reason="damaged-tables")


def _open_program(file: RegionReader) -> LoadedProgram:
    head = file.read_up_to(0, elf.HEADER.size).ljust(elf.HEADER.size, b"\0")
    header = elf.ElfHeader._make(elf.HEADER.unpack(head))
    identity = (header.magic, header.bits, header.byte_order, header.machine)
    if identity != (b"\x7fELF", 2, 1, _EM_X86_64) or header.type not in (elf.ET_EXEC, _ET_DYN):
        raise UnanalyzableError("other-format")
    program = LoadedProgram(file, header)
    if not (program.code and program.find_sections(".nvFatBinSegment")):
        raise UnanalyzableError("by-name")
    return program


def _analyze_program(program: LoadedProgram) -> KernelReachability:
    unwind = read_unwind(program)
    blocks = CodeBlocks(program, unwind)
    pointers = DataPointers(program, blocks)
    references = find_code_references(program, pointers)
    if has_kernel_lookup(program, blocks, pointers, references):
        raise UnanalyzableError("by-name")
    registering = _find_registration_blocks(program, blocks, references)
    registrations = find_registrations(
        map(blocks.disassemble, registering),
        lambda addresses: program.is_code(pointers.resolve_got_slots(addresses)[0]),
    )
    references = references.take(~_is_registration_only(references.site, registrations))

    stubs, _ = pointers.resolve_got_slots(
        to_ints([registration.stub for registration in registrations])
    )
    names = [
        program.read_string(registration.name, _MAX_NAME_LENGTH) for registration in registrations
    ]
    # A stub with unknown bounds shares a block with the surrounding code.
    is_analyzed = blocks.is_function_start(stubs)

    tables = read_code_pointers(program, blocks, pointers, references)
    entries = np.append(program.find_entry_points(), unwind.personalities)
    roots = np.append(entries[program.is_code(entries)], tables.others)
    graph = ReferenceGraph(program, blocks, references, tables, unwind)
    is_reached = np.zeros(len(stubs), np.bool_)
    is_reached[is_analyzed] = find_reachable_targets(
        graph, blocks.locate(roots), blocks.locate(stubs[is_analyzed])
    )

    def select_names(mask: Bools) -> frozenset[bytes]:
        return frozenset(names[index] for index in mask.nonzero()[0])

    reachable = select_names(is_reached)
    unreached = select_names(is_analyzed) - reachable - select_names(~is_analyzed)
    addresses = np.concatenate([references.target, pointers.target, entries])
    referenced = _find_referenced_names(program, unreached, addresses)
    return KernelReachability(reachable | referenced, unreached - referenced)


def _find_registration_blocks(
    program: LoadedProgram, blocks: CodeBlocks, references: References
) -> list[int]:
    """Return the blocks that reference a string, among fatbin registrations and their callees."""
    source = blocks.locate(references.site)
    registrars = source[program.is_in_section(".nvFatBinSegment", references.target)]
    targets = references.target[np.isin(source, registrars)]
    candidates = np.append(registrars, blocks.locate(targets[blocks.is_function_start(targets)]))
    data_references = references.take(
        np.isin(source, candidates) & ~program.is_code(references.target)
    )
    is_text = np.isin(
        program.read_values(data_references.target, "u1"), range(ord("$"), ord("z") + 1)
    )
    return list_unique(blocks.locate(data_references.site[is_text]))


def _is_registration_only(sites: Ints, registrations: list[Registration]) -> Bools:
    spans = {
        (value.start, value.end)
        for registration in registrations
        for value in registration.exclusive_arguments
    }
    return np.asarray(to_ints(sorted(spans)).ravel().searchsorted(sites, "right") & 1, np.bool_)


def _find_referenced_names(
    program: LoadedProgram, names: frozenset[bytes], addresses: Ints
) -> frozenset[bytes]:
    """Return the `names` that are used elsewhere: in a lookup, or an unrecognized registration."""
    if not names:
        return names
    addresses = to_ints(list_unique(addresses[~program.is_code(addresses)]))
    is_candidate = np.isin(
        program.read_values(addresses, "u1"), [name[0] for name in names if name]
    )
    max_length = max(map(len, names))
    return names & {
        program.read_string(address, max_length) for address in addresses[is_candidate].tolist()
    }
