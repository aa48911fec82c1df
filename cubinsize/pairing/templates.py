"""Follows templates through a rename, by their paired functions or by their names alone."""

from collections.abc import Callable, Iterable

import numpy as np

from cubinsize.arrays import Ints, group_pairs, to_ints
from cubinsize.model.rows import NONE
from cubinsize.pairing.alignment import SnapshotAlignment
from cubinsize.pairing.functions import get_unqualified_name


def pair_renamed_names(
    old_names: Iterable[str],
    new_names: Iterable[str],
    get_key: Callable[[str], str] = get_unqualified_name,
) -> dict[str, str]:
    """Map each of `old_names` to the element of `new_names` with the same key, if it is unique."""
    candidates = group_pairs((get_key(name), name) for name in new_names)
    return {
        name: matches[0]
        for name in old_names
        if len(matches := candidates.get(get_key(name), [])) == 1
    }


def map_template_names(alignment: SnapshotAlignment) -> dict[str, str]:
    """Map each template to its new name, which differs only if it moved to another namespace."""
    old, new = (
        set(side.snapshot.catalog.template.labels) for side in (alignment.old, alignment.new)
    )
    names = {name: name for name in alignment.template}
    return names | pair_renamed_names(names.keys() - new, new - old)


def pair_templates(alignment: SnapshotAlignment) -> Ints:
    """Return the new index of each old template: by name, or else through its paired functions.

    A removed template gets the index that follows those of the new templates.
    """
    old, new = alignment.old.snapshot.catalog, alignment.new.snapshot.catalog
    index_by_name = {name: index for index, name in enumerate(new.template.labels)}
    by_name = to_ints([index_by_name.get(name, NONE) for name in old.template.labels])
    functions = alignment.old.function_ids
    is_paired = functions < len(new.function.labels)
    by_function: Ints = np.full(len(by_name), len(index_by_name))
    by_function[old.template_by_function[is_paired]] = new.template_by_function[
        functions[is_paired]
    ]
    return np.where(by_name != NONE, by_name, by_function)
