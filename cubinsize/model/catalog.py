"""The indices that assign each row to a function, template, architecture, file and source."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import (
    Bools,
    Ints,
    factorize_columns,
    find_true_indices,
    look_up,
    look_up_flag,
    sum_by_group,
    to_ints,
)
from cubinsize.model.architecture import Architecture, parse_architecture
from cubinsize.model.rows import NONE, Category
from cubinsize.model.snapshot import Snapshot
from cubinsize.model.symbol_tags import get_tag
from cubinsize.model.translation_units import find_translation_units


class GroupKey(NamedTuple):
    """A partition of the rows into labeled groups."""

    by_row: Ints  # an index into `labels`, or NONE
    labels: list[str]

    def match_rows(self, predicate: Callable[[str], bool]) -> Bools:
        """Return a mask of the rows whose label satisfies `predicate`."""
        return look_up_flag(map(predicate, self.labels), self.by_row)


def factorize_labels[Label: Hashable](labels: Iterable[Label]) -> tuple[Ints, list[Label]]:
    """Return each label's index and the distinct labels, in order of first occurrence."""
    indices: dict[Label, int] = {}
    return to_ints([indices.setdefault(label, len(indices)) for label in labels]), [*indices]


class Catalog:
    """The group keys of a snapshot, cached as `Snapshot.catalog`.

    A function is a kernel or a device function.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        # Cached by query/keys.py, since it parses every name.
        self.operation: GroupKey | None = None
        self.partial_rows: dict[str, Bools] = {}  # by metric; cached by query/aggregate.py
        rows = snapshot.rows
        self.symbol = GroupKey(
            np.where(snapshot.is_retained_link_input, NONE, rows.symbol), snapshot.symbols
        )
        unit_by_row, self.translation_units = find_translation_units(snapshot)
        self.source = GroupKey(unit_by_row, [unit.label for unit in self.translation_units])

        name_by_symbol, names = factorize_labels(snapshot.names)
        function_rows = find_true_indices(self.symbol.by_row != NONE)
        name_indices = name_by_symbol[rows.symbol[function_rows]]
        is_kernel = rows.is_kernel[function_rows]
        # Kernels with internal linkage are distinct if their translation units differ.
        is_internal = np.zeros(len(names), np.bool_)
        is_internal[name_indices[rows.is_internal[function_rows] & is_kernel]] = True
        source_indices = np.where(
            is_internal[name_indices] & is_kernel, self.source.by_row[function_rows], NONE
        )
        # Kernels are also distinct if they differ in a tag that their stable names omit.
        ambiguous_symbols = find_true_indices(np.bincount(name_by_symbol)[name_by_symbol] > 1)
        tag_indices = np.zeros_like(name_by_symbol)
        tag_indices[ambiguous_symbols] = factorize_labels(
            get_tag(snapshot.symbols[symbol]) for symbol in ambiguous_symbols.tolist()
        )[0]
        tag_indices = tag_indices[rows.symbol[function_rows]] * is_kernel
        function_indices, first_indices = factorize_columns(
            name_indices, source_indices, to_ints(is_kernel), tag_indices
        )

        function_by_row = np.full(len(rows), NONE)
        function_by_row[function_rows] = function_indices
        self.function = GroupKey(
            function_by_row, [names[index] for index in name_indices[first_indices].tolist()]
        )

        # These arrays are indexed by function.
        self.is_kernel: Bools = is_kernel[first_indices]
        self.name_by_function: Ints = name_indices[first_indices]
        # NONE unless it has internal linkage.
        self.source_by_function: Ints = source_indices[first_indices]
        self.has_duplicate_name: Bools = (
            np.bincount(self.name_by_function)[self.name_by_function] > 1
        )
        symbols = rows.symbol[function_rows[first_indices]].tolist()
        self.template_by_function, templates = factorize_labels(
            snapshot.templates[index] for index in symbols
        )

        self.template = GroupKey(look_up(self.template_by_function, function_by_row), templates)

    def get_distinguishing_sources(self, functions: Ints) -> list[str | None]:
        """Return the source of each of `functions` that shares its name with another, else None."""
        sources = look_up(
            np.where(self.has_duplicate_name, self.source_by_function, NONE), functions
        )
        return [
            self.source.labels[source] if source != NONE else None for source in sources.tolist()
        ]

    @cached_property
    def is_kernel_instance(self) -> Bools:
        return self._snapshot.rows.is_kernel & ~self._snapshot.is_retained_link_input

    @cached_property
    def has_opaque_kernels(self) -> Bools:
        """A row mask of opaque code, such as LTO-IR, in fatbins without a readable kernel."""
        snapshot = self._snapshot
        fatbin, first_indices = factorize_columns(
            *to_ints([(image.file, image.fatbin) for image in snapshot.images]).T
        )
        fatbin = fatbin[snapshot.rows.image]
        is_opaque: Bools = snapshot.rows.sizes[:, Category.OPAQUE] > 0
        has_no_kernel: Bools = (
            sum_by_group(fatbin, self.is_kernel_instance, len(first_indices)) == 0
        )
        return is_opaque & has_no_kernel[fatbin]

    @cached_property
    def function_in_file(self) -> Ints:
        """Per row: the index of its (function, file) pair."""
        return factorize_columns(self.function.by_row, self._snapshot.file_by_row)[0]

    @cached_property
    def architectures(self) -> list[Architecture]:
        """Sorted, and parallel to the labels of `arch`."""
        labels = {image.arch for image in self._snapshot.images if image.arch}
        return sorted(map(parse_architecture, labels))

    @cached_property
    def arch(self) -> GroupKey:
        indices = {arch.label: index for index, arch in enumerate(self.architectures)}
        arch_by_image = to_ints(
            [indices.get(image.arch or "", NONE) for image in self._snapshot.images]
        )
        return GroupKey(arch_by_image[self._snapshot.rows.image], list(indices))

    @cached_property
    def file(self) -> GroupKey:
        return GroupKey(self._snapshot.file_by_row, [file.name for file in self._snapshot.files])
