"""`duplicates` and `identical-code`: the same instructions, stored more than once."""

import re
from collections import Counter
from copy import replace
from itertools import combinations
from typing import TypedDict

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    factorize_columns,
    find_true_indices,
    group_pairs,
    hash_sets_by_group,
    list_unique,
    look_up,
    look_up_flag,
    to_ints,
)
from cubinsize.driver.stubs import find_stub_rows
from cubinsize.findings.finding import (
    MAX_CASES,
    Detector,
    FindingCase,
    FindingData,
    FindingMessages,
    NoMetrics,
    SourcePair,
    build_finding_data,
    format_finding_size,
    get_uncompressed_saving,
    rank_sources,
)
from cubinsize.model.catalog import factorize_labels
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot
from cubinsize.query.keys import rank_groups
from cubinsize.text import CodeSpan, Name, Sentence, format_count, format_names, format_size

# CUB's headers instantiate this kernel in every source file that includes them.
_CUB_EMPTY_KERNEL = re.compile(r"cub::.*\bEmptyKernel")
_MAX_SOURCE_PAIRS = 3


class _DuplicateMetrics(TypedDict):
    kernels: int
    bytes: int


class _IdenticalCodeMetrics(TypedDict):
    bytes: int


def find_duplicate_instances(snapshot: Snapshot) -> tuple[Ints, Bools]:
    """Return, per row, its group of equal kernel instances and whether it is redundant."""
    catalog = snapshot.catalog
    # PTX has no fingerprint, so its line count approximates its content.
    code = to_ints(snapshot.rows.fingerprint >> 34)  # sufficient among kernels of one name
    content = np.where(code != 0, code, snapshot.rows.ptx_lines)
    name = look_up(catalog.name_by_function, catalog.function.by_row)
    is_comparable = catalog.is_kernel_instance & (
        (snapshot.rows.fingerprint != 0) | ~snapshot.rows.is_internal
    )
    is_cub_kernel = (bool(_CUB_EMPTY_KERNEL.search(label)) for label in catalog.template.labels)
    is_comparable &= ~look_up_flag(is_cub_kernel, catalog.template.by_row)
    # A device link has already merged the duplicates among its inputs.
    is_comparable &= ~look_up_flag((i.was_linked for i in snapshot.images), snapshot.rows.image)
    return _group_equal_rows(snapshot, is_comparable, name, content)


def _rank_source_pairs(snapshot: Snapshot, group: Ints, is_redundant: Bools) -> list[SourcePair]:
    """Return the pairs of translation units that have the most bytes of equal kernels."""
    sources = snapshot.catalog.source
    rows = find_true_indices(np.isin(group, group[is_redundant]))
    units_by_group = group_pairs(
        zip(group[rows].tolist(), sources.by_row[rows].tolist(), strict=True)
    )
    size_by_group = dict(zip(group[rows].tolist(), snapshot.bytes[rows].tolist(), strict=True))
    # Kernels from one header have the same set of units, so sum by set before expanding pairs.
    size_by_units = Counter[tuple[int, ...]]()
    for index, units in units_by_group.items():
        size_by_units[tuple(sorted(set(units)))] += size_by_group[index]
    size_by_pair = Counter[tuple[int, int]]()
    for unit_set, size in size_by_units.items():
        size_by_pair.update(dict.fromkeys(combinations(unit_set, 2), size))
    return [
        SourcePair([sources.labels[unit] for unit in pair], size)
        for pair, size in size_by_pair.most_common(_MAX_SOURCE_PAIRS)
    ]


def _detect_duplicates(snapshot: Snapshot) -> FindingData[NoMetrics, _DuplicateMetrics] | None:
    catalog = snapshot.catalog
    name = look_up(catalog.name_by_function, catalog.function.by_row)
    group, is_redundant = find_duplicate_instances(snapshot)
    if not is_redundant.any():
        return None

    cases = []
    for template, byte_count in rank_groups(catalog.template, snapshot.bytes * is_redundant)[
        :MAX_CASES
    ]:
        redundant_rows = is_redundant & (catalog.template.by_row == template)
        metrics = _DuplicateMetrics(
            kernels=len(list_unique(name[redundant_rows])), bytes=byte_count
        )
        sources = rank_sources(snapshot, np.isin(group, group[redundant_rows]))
        cases.append(FindingCase(catalog.template.labels[template], metrics, sources=sources))
    data = build_finding_data(snapshot, is_redundant, snapshot.bytes, NoMetrics(), cases)
    return replace(
        data,
        sources=rank_sources(snapshot, np.isin(group, group[is_redundant])),
        source_pairs=_rank_source_pairs(snapshot, group, is_redundant),
    )


def _format_duplicates(data: FindingData[NoMetrics, _DuplicateMetrics]) -> FindingMessages:
    def format_case(case: FindingCase[_DuplicateMetrics]) -> Sentence:
        kernels, extra = (
            format_count(case.figures["kernels"], "kernel"),
            format_size(case.figures["bytes"]),
        )
        return Sentence(
            t"{Name(case.subject)}: {kernels}, {extra} extra, in {format_names(case.sources)}"
        )

    kernels = format_count(len(data.kernels), "kernel")
    return FindingMessages(
        message=Sentence(t"{kernels} compiled more than once: {format_finding_size(data)}"),
        evidence=[
            *map(format_case, data.cases),
            *(
                Sentence(t"{format_names(pair.sources)} share {format_size(pair.bytes)}")
                for pair in data.source_pairs
            ),
        ],
        fix=Sentence(
            t"define the host function that launches each kernel in one source file, and declare "
            t"it {CodeSpan('extern template')} in the header."
        ),
        price=Sentence("a list of explicit instantiations to maintain."),
        arguments=("whatif", "--drop-duplicates"),
    )


def _detect_identical_code(
    snapshot: Snapshot,
) -> FindingData[NoMetrics, _IdenticalCodeMetrics] | None:
    catalog = snapshot.catalog
    name = look_up(catalog.name_by_function, catalog.function.by_row)
    is_sass = catalog.is_kernel_instance & (snapshot.rows.fingerprint != 0)
    is_sass &= ~find_stub_rows(snapshot)  # all stubs have the same code
    # Only kernels that are equal on every architecture could be merged.
    function = catalog.function.by_row
    count = len(catalog.function.labels)
    hashes = hash_sets_by_group(
        function[is_sass], snapshot.fingerprint_with_resources[is_sass], count + 1
    )
    code = np.unique(hashes, return_inverse=True)[1][function]
    _, is_duplicate = _group_equal_rows(snapshot, is_sass, name, code)
    group, is_redundant = _group_equal_rows(snapshot, is_sass & ~is_duplicate, code)
    if not is_redundant.any():
        return None

    redundant_bytes = snapshot.bytes * is_redundant
    cases = []
    for template, byte_count in rank_groups(catalog.template, redundant_bytes)[:MAX_CASES]:
        row = (redundant_bytes * (catalog.template.by_row == template)).argmax()
        equal_kernels = [
            catalog.function.labels[index] for index in function[group == group[row]].tolist()
        ]
        cases.append(
            FindingCase(
                catalog.template.labels[template],
                _IdenticalCodeMetrics(bytes=byte_count),
                kernels=equal_kernels,
            )
        )
    return build_finding_data(
        snapshot, np.isin(group, group[is_redundant]), redundant_bytes, NoMetrics(), cases
    )


def _format_identical_code(data: FindingData[NoMetrics, _IdenticalCodeMetrics]) -> FindingMessages:
    kernels = format_count(len(data.kernels), "kernel")
    return FindingMessages(
        message=Sentence(t"{kernels} with the same code as another: {format_finding_size(data)}"),
        evidence=[
            Sentence(
                t"{Name(case.subject)}: {format_size(case.figures['bytes'])}, such as "
                t"{format_names(case.kernels[:2])}"
            )
            for case in data.cases
        ],
        fix=Sentence("launch one kernel for all, such as by dispatching on a type's size."),
        arguments=("explain", "--match", data.cases[0].subject),
        price=Sentence(
            "casts at the launch. Equal code can still differ in its globals or launch bounds."
        ),
    )


def _group_equal_rows(snapshot: Snapshot, rows: Bools, *keys: Ints) -> tuple[Ints, Bools]:
    """Group `rows` by `keys`, binary and architecture, and mark all but the first of each group.

    Two libraries cannot share a kernel, so a wheel with one library per CUDA version has no
    duplicates. Loose objects count as one binary, since they will be linked together.
    """
    binary, _ = factorize_labels(
        file.archive or ("" if file.is_link_input else file.name) for file in snapshot.files
    )
    row_indices = find_true_indices(rows)
    columns = (*keys, binary[snapshot.file_by_row], snapshot.catalog.arch.by_row)
    group_indices, first_indices = factorize_columns(*(column[row_indices] for column in columns))
    group = np.full(len(rows), NONE)
    group[row_indices] = group_indices
    is_redundant = rows.copy()
    is_redundant[row_indices[first_indices]] = False
    return group, is_redundant


DUPLICATES = Detector(
    "duplicates",
    _detect_duplicates,
    _format_duplicates,
    metric="copies",
    get_saving=get_uncompressed_saving,
)
IDENTICAL_CODE = Detector(
    "identical-code",
    _detect_identical_code,
    _format_identical_code,
    "registers",
    AnalysisPass.RESOURCES,
    get_saving=get_uncompressed_saving,
)
