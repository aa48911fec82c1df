"""The translation unit of each row, inferred from the names that the binary retains."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Ints, find_true_indices, to_ints
from cubinsize.file_names import NameDeduplicator, get_base_name
from cubinsize.model import unit_ids
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import CONTAINERS, File, Snapshot


class TranslationUnit(NamedTuple):
    """A compiled source file. Binaries record at most its base name."""

    label: str  # unique in a snapshot: a/util.cu and b/util.cu become util.cu and util.cu#2
    is_named: bool  # False if `label` is a placeholder, such as "(device link)"


class _UnitRegistry:
    def __init__(self) -> None:
        self.units: list[TranslationUnit] = []
        self._indices: dict[Hashable, int] = {}
        self._labels = NameDeduplicator()

    def register(self, identity: Hashable, name: str, *, is_named: bool = True) -> int:
        """Return the index of the unit with `identity`, adding it if it is new."""
        if identity not in self._indices:
            self._indices[identity] = len(self.units)
            self.units.append(TranslationUnit(self._labels.make_unique(name), is_named))
        return self._indices[identity]


def find_translation_units(snapshot: Snapshot) -> tuple[Ints, list[TranslationUnit]]:
    """Return each row's unit index, which is NONE for fatbin headers, and the units."""
    rows = snapshot.rows
    images_by_fatbin: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
    for image_index, image in enumerate(snapshot.images):
        if image.kind != CONTAINERS:
            images_by_fatbin[image.file, image.fatbin].append(image_index)
    fatbin_counts = Counter(file for file, _ in images_by_fatbin)
    fingerprints = snapshot.fingerprint_by_image.tolist()

    registry = _UnitRegistry()
    unit_by_image = [NONE] * len(snapshot.images)
    linked_images = []
    occurrence_counts: Counter[Hashable] = Counter()
    base_names = [get_base_name(file.name) for file in snapshot.files]
    for (file, position), image_indices in images_by_fatbin.items():
        unit_id, identifier, is_linked = None, "", False
        for image_index in reversed(image_indices):
            image = snapshot.images[image_index]
            unit_id, is_linked = image.unit_id or unit_id, image.is_linked or is_linked
            identifier = image.identifier if "." in image.identifier else identifier
        identity: Hashable
        source_name = None
        if is_linked:
            linked_images += image_indices
            identity = name = "(device link)"
        elif source_name := _infer_source_name(
            snapshot.files[file], identifier, unit_id, image.file_symbol
        ):
            name = source_name
            # Without a unit id, equal code identifies the same translation unit in two files.
            identity = name, sum(fingerprints[image_index] for image_index in image_indices)
            occurrence_counts[file, identity] += 1
            identity = unit_id or (identity, occurrence_counts[file, identity])
        else:
            position_prefix = f"fatbin {position} of " if fatbin_counts[file] > 1 else ""
            name = f"(unknown: {position_prefix}{base_names[file]})"
            identity = file, position
        unit_index = registry.register(identity, name, is_named=bool(source_name))
        for image_index in image_indices:
            unit_by_image[image_index] = unit_index

    unit_by_row = to_ints(unit_by_image)[rows.image]
    if linked_images:
        _assign_linked_rows(
            snapshot, unit_by_row, find_true_indices(np.isin(rows.image, linked_images)), registry
        )
    return unit_by_row, registry.units


def _infer_source_name(
    file: File, identifier: str, unit_id: str | None, symbol: str | None
) -> str | None:
    if identifier:
        return get_base_name(identifier.strip())
    from_symbol = unit_ids.infer_source_from_file_symbol(symbol) if symbol else None
    if unit_id:
        # The unit id preserves the extension, and the FILE symbol the punctuation.
        from_id = unit_ids.infer_source_from_unit_id(unit_id)
        if from_symbol and re.sub(r"\W", "_", from_symbol) == from_id.replace(".", "_"):
            return from_symbol
        return from_id
    if from_symbol:
        return from_symbol
    name = file.member or file.name
    return unit_ids.infer_source_from_object(name) if file.member or file.is_link_input else None


def _assign_linked_rows(
    snapshot: Snapshot, unit_by_row: Ints, linked_rows: Ints, registry: _UnitRegistry
) -> None:
    """Assign each function of `linked_rows` to the unit of the linker input that defined it."""
    symbol = snapshot.rows.symbol
    is_input = snapshot.select_image_rows(
        index for index, image in enumerate(snapshot.images) if image.was_linked
    )
    inputs = find_true_indices(is_input & (symbol != NONE))[::-1]  # the first definition wins
    unit_by_symbol = dict(zip(symbol[inputs].tolist(), unit_by_row[inputs].tolist(), strict=True))
    linked_rows = linked_rows[symbol[linked_rows] != NONE]
    for symbol_index in dict.fromkeys(symbol[linked_rows].tolist()):
        encoded_symbol = snapshot.symbols[symbol_index].encode()
        if symbol_index not in unit_by_symbol and (
            unit_id := unit_ids.find_unit_id(encoded_symbol, 0, len(encoded_symbol))
        ):
            unit_by_symbol[symbol_index] = registry.register(
                unit_id, unit_ids.infer_source_from_unit_id(unit_id)
            )
    units = to_ints(
        [unit_by_symbol.get(symbol_index, NONE) for symbol_index in symbol[linked_rows].tolist()]
    )
    unit_by_row[linked_rows] = np.where(units == NONE, unit_by_row[linked_rows], units)
