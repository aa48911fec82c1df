"""Count a template that both lost and gained kernels once, by the net difference.

Most such kernels replace one another in ways that pairing cannot follow. Two large causes that
nearly cancel would hide the ones that matter.
"""

from typing import NamedTuple

import numpy as np

from cubinsize.arrays import Ints, find_max_by_group, find_true_indices, look_up, sum_by_group
from cubinsize.commands.diff.results import CauseKind
from cubinsize.model.catalog import factorize_labels
from cubinsize.model.rows import NONE
from cubinsize.pairing.alignment import AlignedSnapshot, SnapshotAlignment
from cubinsize.pairing.templates import map_template_names


class NettedTemplate(NamedTuple):
    template: str  # its new name
    cause: CauseKind  # NEW_KERNELS if it grew, and else REMOVED_KERNELS


def merge_offsetting_causes(
    alignment: SnapshotAlignment, old: Ints, new: Ints
) -> tuple[tuple[Ints, Ints], dict[str, NettedTemplate]]:
    """Return (the old and new rows' causes after netting, the netted templates by either name)."""
    new_name = map_template_names(alignment)
    template_by_function, templates = factorize_labels(
        map(new_name.__getitem__, alignment.template)
    )
    row_templates, amounts = [], []
    for side, is_unmatched in (
        (alignment.old, old == CauseKind.REMOVED_KERNELS),
        (alignment.new, new == CauseKind.NEW_KERNELS),
    ):
        template = np.where(is_unmatched, look_up(template_by_function, side.function), NONE)
        is_counted = (template != NONE) & side.selected
        amounts.append(
            sum_by_group(template[is_counted], side.snapshot.bytes[is_counted], len(templates))
        )
        image_template = get_image_consensus(side, template, default=NONE)
        row_templates.append(np.where(is_unmatched & (template == NONE), image_template, template))

    lost, gained = amounts
    cause = np.where(gained >= lost, CauseKind.NEW_KERNELS, CauseKind.REMOVED_KERNELS)
    cause[(lost == 0) | (gained == 0)] = NONE
    netted = {
        templates[index]: CauseKind(cause[index])
        for index in find_true_indices(cause != NONE).tolist()
    }
    old, new = (
        np.where(look_up(cause, template) == NONE, before, look_up(cause, template))
        for template, before in zip(row_templates, (old, new), strict=True)
    )
    return (old, new), {
        name: NettedTemplate(current_name, netted[current_name])
        for name, current_name in new_name.items()
        if current_name in netted
    }


def get_image_consensus(side: AlignedSnapshot, values: Ints, *, default: int) -> Ints:
    """Return, per row, the value that all functions of its image share, or else `default`."""
    image, count = side.snapshot.rows.image, len(side.snapshot.images)
    owned = side.function != NONE
    highest = find_max_by_group(image[owned], values[owned], count, empty=NONE)
    lowest = -find_max_by_group(image[owned], -values[owned], count, empty=-int(values.max()) - 1)
    return np.where(highest == lowest, highest, default)[image]
