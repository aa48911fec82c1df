"""Registers, stack, shared memory, constants, parameters, spills and block size of each function.

docs/numbers.md lists where these differ from `cuobjdump -res-usage`, and why.
"""

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    compute_run_offsets,
    find_max_by_group,
    find_true_indices,
    sum_by_group,
    to_ints,
)
from cubinsize.cubin.attributes import Attributes, read_attributes
from cubinsize.cubin.build import Toolchains
from cubinsize.cubin.calls import CallGraph
from cubinsize.cubin.ownership import Ownership
from cubinsize.cubin.relocations import Relocations
from cubinsize.cubin.stack import has_callee_frame, uses_alloca
from cubinsize.cubin.tables import SHT_ATTRIBUTES, Cubins, is_any
from cubinsize.images.arena import require_valid
from cubinsize.inputs import elf_layout as elf
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.rows import NONE, UNKNOWN, Category

_LAUNCH_BOUNDS = 0x05  # three dimensions, as in _REQUIRED_BLOCK
_REQUIRED_BLOCK = 0x10
_FRAME_SIZE = 0x11  # excluding callees
_STACK_SIZE = 0x12  # including callees
_PARAMETER_SIZE = 0x19
_REGISTERS = 0x2F
_ANNOTATIONS = 0x55  # pairs of (kind, code offset)
_SPILL = 1
_UNBOUNDED = 0xFFFFFFFF

_FIRST_TOOLKIT_WITH_SPILLS = 1209
_RESERVED_SHARED_BYTES = 1024  # the driver's; final cubins include it from sm_90 on
_MAX_BLOCK_THREADS = 1024
_BLOCK_REGISTERS = 1 << 16
_HALF_REGISTER_FILE_SMS = (53, 62)


def find_compiler_constants(cubins: Cubins, owners: Ownership) -> Ints:
    """Return the functions' constant sections, except `.nv.constant0.NAME` (the parameters)."""
    sections = cubins.sections
    banks = owners.select_owned((owners.category == Category.CONSTANTS) & (sections.file_size > 0))
    bank_digit = cubins.arena.bytes[sections.name[banks] + len(".nv.constant")]
    return to_ints(banks[bank_digit != ord("0")])


def measure_resources(
    cubins: Cubins,
    owners: Ownership,
    toolchains: Toolchains,
    relocations: Relocations,
    graph: CallGraph,
    passes: AnalysisPass,
) -> dict[str, Ints]:
    """Return columns of `Rows` by name."""
    sections, functions = cubins.sections, cubins.functions
    count = len(functions)
    # Read separately, since the long chains of the cubin-wide sections take more rounds.
    is_attributes = sections.type == SHT_ATTRIBUTES
    attributes = read_attributes(cubins, owners.select_owned(is_attributes))
    global_attributes = read_attributes(
        cubins, find_true_indices(is_attributes & (owners.section == NONE))
    )

    is_final = cubins.is_final[functions.cubin]
    sm = toolchains.sm[functions.cubin]
    # Before linking, a function's resources depend on callees that may be in another cubin.
    is_resolved = is_final | ~graph.find_non_leaf_functions()

    registers = _read_symbol_attribute(cubins, global_attributes, _REGISTERS)
    header_registers = sections.info[functions.section] >> 24
    registers = np.where(
        (registers == UNKNOWN) & (header_registers > 0), header_registers, registers
    )

    recorded, frame = (
        _read_symbol_attribute(cubins, global_attributes, attribute)
        for attribute in (_STACK_SIZE, _FRAME_SIZE)
    )
    stack = np.where((recorded == UNKNOWN) & is_resolved, frame, recorded)
    min_stack = np.maximum(np.where(stack == _UNBOUNDED, UNKNOWN, stack), frame)
    is_recursive = has_callee_frame(cubins, owners, (stack == frame) & (sm >= 70))
    is_dynamic = np.ones(count, np.bool_)  # assumed unless the code is scanned
    if AnalysisPass.STACK in passes:
        is_dynamic = uses_alloca(cubins, toolchains.sm)
        is_dynamic |= graph.find_transitive_callers(is_dynamic) & functions.is_kernel
    stack[(stack == _UNBOUNDED) | is_recursive | is_dynamic] = UNKNOWN
    local = _sum_reserved_memory(cubins, owners, b".nv.local")  # only PTX without the ABI has any
    stack = np.where(local > 0, local + np.maximum(stack, 0), stack)

    shared = _sum_reserved_memory(cubins, owners, b".nv.shared")
    has_reserve = is_final & (sm >= 90) & (shared >= _RESERVED_SHARED_BYTES)
    shared -= has_reserve * _RESERVED_SHARED_BYTES
    shared[~is_final & _uses_unallocated_shared(cubins, owners, relocations)] = UNKNOWN

    banks = find_compiler_constants(cubins, owners)
    is_size = attributes.attribute == _PARAMETER_SIZE
    parameters = find_max_by_group(
        owners.section[attributes.section[is_size]], attributes.value[is_size], count, empty=0
    )
    return {
        "registers": registers,
        "stack_bytes": stack,
        "least_stack_bytes": np.where(stack == UNKNOWN, min_stack, NONE),
        "shared_bytes": shared,
        "constant_bytes": sum_by_group(owners.section[banks], sections.size[banks], count),
        "parameter_bytes": np.where(functions.is_kernel, parameters, NONE),
        "spills": _count_spills(cubins, owners, attributes, toolchains),
        "max_threads": _compute_max_threads(
            cubins, owners, attributes, sm, np.where(is_resolved, registers, UNKNOWN)
        ),
    }


def _compute_max_threads(
    cubins: Cubins, owners: Ownership, attributes: Attributes, sm: Ints, registers: Ints
) -> Ints:
    """Follow cuda_occupancy.h: registers are allocated in units of 8, and warps in units of 4."""
    available = np.where(
        is_any(sm, _HALF_REGISTER_FILE_SMS), _BLOCK_REGISTERS // 2, _BLOCK_REGISTERS
    )
    per_thread = -(-np.maximum(registers, 1) // 8) * 8
    threads = np.minimum(available // per_thread // 128 * 128, _MAX_BLOCK_THREADS)

    records = find_true_indices(is_any(attributes.attribute, (_LAUNCH_BOUNDS, _REQUIRED_BLOCK)))
    section, payloads = attributes.section[records], attributes.payload[records]
    is_triple = (attributes.value[records] == 12) & (payloads + 3 <= len(attributes.words))
    require_valid(is_triple, cubins.sections.image[section], "its attributes are corrupt")
    sizes = np.minimum(
        to_ints(attributes.words[payloads[:, None] + np.arange(3)]), _MAX_BLOCK_THREADS
    )
    np.minimum.at(threads, owners.section[section], sizes.prod(axis=1))
    threads[registers == UNKNOWN] = UNKNOWN
    return np.where(cubins.functions.is_kernel, threads, NONE)


def _read_symbol_attribute(cubins: Cubins, attributes: Attributes, attribute: int) -> Ints:
    """Read a (symbol, value) attribute per function.

    nvcc 12.4 can write two; the larger applies.
    """
    records = find_true_indices(attributes.attribute == attribute)
    section, payloads = attributes.section[records], attributes.payload[records]
    is_pair = (attributes.value[records] == 8) & (payloads + 2 <= len(attributes.words))
    require_valid(is_pair, cubins.sections.image[section], "its attributes are corrupt")
    symbol = cubins.resolve_symbols(section, to_ints(attributes.words[payloads]))
    values = find_max_by_group(
        symbol, to_ints(attributes.words[payloads + 1]), len(cubins.symbols.name), empty=UNKNOWN
    )
    return values[cubins.functions.symbol]


def _sum_reserved_memory(cubins: Cubins, owners: Ownership, prefix: bytes) -> Ints:
    sections = cubins.filter_by_prefix(
        owners.select_owned(owners.category == Category.DATA), prefix
    )
    return sum_by_group(
        owners.section[sections], cubins.sections.size[sections], len(cubins.functions)
    )


def _uses_unallocated_shared(cubins: Cubins, owners: Ownership, relocations: Relocations) -> Bools:
    """Find users of templates' `__shared__` variables, which no kernel owns before linking."""
    symbols, target = cubins.symbols, relocations.symbol
    is_pooled = (symbols.other[target] & 0xE0 == elf.STO_SHARED) & (symbols.section[target] != NONE)
    is_pooled &= owners.symbol[target] == NONE
    return sum_by_group(relocations.function, is_pooled, len(cubins.functions)) > 0


def _count_spills(
    cubins: Cubins, owners: Ownership, attributes: Attributes, toolchains: Toolchains
) -> Ints:
    functions = cubins.functions
    records = find_true_indices(attributes.attribute == _ANNOTATIONS)
    pairs = np.minimum(
        attributes.value[records] // 8, (len(attributes.words) - attributes.payload[records]) // 2
    )
    kinds = attributes.words[
        attributes.payload[records].repeat(pairs) + 2 * compute_run_offsets(pairs)
    ]
    function = owners.section[attributes.section[records]].repeat(pairs)
    spills = sum_by_group(function, kinds == _SPILL, len(functions))

    # A missing list means no spills only if the toolkit writes such lists.
    is_recorded = toolchains.release >= _FIRST_TOOLKIT_WITH_SPILLS
    is_recorded[functions.cubin[spills > 0]] = True
    spills[~is_recorded[functions.cubin]] = UNKNOWN
    return spills
