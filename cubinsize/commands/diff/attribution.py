"""Attribute every byte of a change to exactly one cause.

Each row of either side gets a cause, and a cause's bytes are its new rows minus its old ones. So
uncompressed bytes sum by construction. So do the stored sizes, in files and in packages: each
image's true change is distributed among the causes in its file and architecture.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cubinsize.arrays import (
    Bools,
    Ints,
    factorize_columns,
    find_true_indices,
    look_up_flag,
    sum_by_group,
    to_ints,
)
from cubinsize.commands.diff.compression_changes import normalize_compression
from cubinsize.commands.diff.kernels import InstanceChanges
from cubinsize.commands.diff.netting import (
    NettedTemplate,
    get_image_consensus,
    merge_offsetting_causes,
)
from cubinsize.commands.diff.results import CauseKind
from cubinsize.model.architecture import parse_architecture
from cubinsize.model.rows import NONE, Category
from cubinsize.pairing.alignment import AlignedSnapshot, SnapshotAlignment
from cubinsize.query.aggregate import Cells

# Outside its functions, PTX consists of variables with their initializers and a short header.
GLOBAL_DATA = (Category.DATA, Category.CONSTANTS, Category.PTX)
_WHOLE_IMAGE_CAUSES = (CauseKind.ARCHITECTURES, CauseKind.PTX, CauseKind.LIBRARIES)
_CAUSE_BY_SHARED_CATEGORIES = {
    (Category.DEBUG,): CauseKind.DEBUG_INFO,
    GLOBAL_DATA: CauseKind.OTHER,
}


class SizeDelta(NamedTuple):
    """The change in the files or in the packages, per CauseKind."""

    growth: Ints
    is_estimate: Bools


@dataclass(frozen=True)
class CauseAttribution:
    cause_by_row: tuple[Ints, Ints]  # old and new
    netted: dict[str, NettedTemplate]  # by template
    # These cover the selected rows.
    bytes: Ints  # per CauseKind
    in_files: SizeDelta
    in_packages: SizeDelta | None


def attribute_causes(
    alignment: SnapshotAlignment,
    instances: InstanceChanges,
    *,
    is_recompressed: bool,
    is_package_recompressed: bool,
) -> CauseAttribution:
    """Attribute the change. The flags say that the images' or the package's compression changed."""
    # A kernel changes as a whole, including its PTX and its instances of unchanged size.
    function = alignment.new.function[alignment.get_paired_rows()[1]]
    is_changed = sum_by_group(function, instances.is_changed, len(alignment.template)) > 0
    causes, netted = merge_offsetting_causes(
        alignment,
        _assign_row_causes(
            alignment,
            alignment.old,
            alignment.new,
            is_changed,
            instances.setting[0],
            CauseKind.REMOVED_KERNELS,
        ),
        _assign_row_causes(
            alignment,
            alignment.new,
            alignment.old,
            is_changed,
            instances.setting[1],
            CauseKind.NEW_KERNELS,
        ),
    )
    old, new = alignment.old.snapshot, alignment.new.snapshot
    growth, in_files = _compute_size_delta(
        alignment, causes, (old.stored_bytes, new.stored_bytes), is_recompressed
    )
    in_files = _limit_estimates(in_files, growth, is_recompressed)
    in_packages = None
    if all(snapshot.packages and snapshot.contents is not None for snapshot in (old, new)):
        stored_sizes = old.package_bytes_by_row, new.package_bytes_by_row
        is_recompressed |= is_package_recompressed
        amounts = _compute_size_delta(alignment, causes, stored_sizes, is_recompressed)[1].growth
        in_packages = _limit_estimates(SizeDelta(amounts, amounts != 0), growth, is_recompressed)
    return CauseAttribution(causes, netted, growth, in_files, in_packages)


def _limit_estimates(delta: SizeDelta, uncompressed: Ints, is_recompressed: bool) -> SizeDelta:
    """Limit each estimate to its `uncompressed` size, and attribute the excess to compression."""
    is_limited = delta.is_estimate.copy()
    is_limited[[CauseKind.COMPRESSION, CauseKind.LIBRARIES]] = False  # not only device code
    upper: Ints = np.abs(uncompressed)
    lower: Ints = -upper
    # Netted kernels can compress differently, which must not make a removal look like growth.
    if uncompressed[CauseKind.NEW_KERNELS] > 0:
        lower[CauseKind.NEW_KERNELS] = 0
    if uncompressed[CauseKind.REMOVED_KERNELS] < 0:
        upper[CauseKind.REMOVED_KERNELS] = 0
    growth: Ints = np.where(is_limited, delta.growth.clip(lower, upper), delta.growth)
    recipient = CauseKind.COMPRESSION if is_recompressed else CauseKind.COMPRESSION_RATIO
    excess = (delta.growth - growth).sum()
    growth[recipient] += excess
    is_estimate = delta.is_estimate.copy()
    is_estimate[recipient] |= excess != 0
    return SizeDelta(growth, is_estimate)


def _compute_size_delta(
    alignment: SnapshotAlignment,
    causes: tuple[Ints, Ints],
    stored_sizes: tuple[Ints, Ints],
    is_recompressed: bool,
) -> tuple[Ints, SizeDelta]:
    """Return the uncompressed growth and the growth in `stored_sizes` (old and new rows) per
    cause.
    """
    normalized = stored_sizes
    if is_recompressed:  # an added or removed library keeps its real size
        scaled = normalize_compression(alignment, stored_sizes)
        old, new = (
            np.where(causes[side] == CauseKind.LIBRARIES, stored_sizes[side], scaled[side])
            for side in (0, 1)
        )
        normalized = old, new
    shares = _compute_contributions(alignment, causes, normalized)
    stored_growth, residual = _estimate_stored_growth(shares, is_recompressed=is_recompressed)

    def sum_by_cause(values: Ints | Bools) -> Ints:
        return sum_by_group(shares.cause, values * shares.is_selected, len(CauseKind))

    growth = sum_by_cause(stored_growth)
    is_wholly_selected = shares.sum_by_group(~shares.is_selected) == 0
    growth[CauseKind.COMPRESSION if is_recompressed else CauseKind.OTHER] += residual[
        is_wholly_selected
    ].sum()
    growth[CauseKind.COMPRESSION] += (stored_sizes[1] - normalized[1])[alignment.new.selected].sum()
    growth[CauseKind.COMPRESSION] -= (stored_sizes[0] - normalized[0])[alignment.old.selected].sum()
    is_estimate = sum_by_cause(_is_estimate(shares) | (is_recompressed & (shares.growth != 0))) > 0
    is_estimate[CauseKind.COMPRESSION] = is_estimate[: CauseKind.OTHER].any()
    return sum_by_cause(shares.growth), SizeDelta(growth, is_estimate)


class _Contributions(NamedTuple):
    """A group is one architecture of one file. A contribution is one cause's growth in a group."""

    group: Ints  # per contribution, as are the next three
    cause: Ints
    is_selected: Bools
    growth: Ints  # uncompressed
    stored_growth: Ints  # per group, as are the following
    is_compressed: Bools
    ratios: list[NDArray[np.float64]]  # old and new: stored / uncompressed bytes, or 0

    @property
    def is_on_both_sides(self) -> Bools:
        return np.asarray((self.ratios[0] > 0) & (self.ratios[1] > 0))

    def sum_by_group(self, values: Ints | Bools) -> Ints:
        return sum_by_group(self.group, values, len(self.is_compressed))


def _compute_contributions(
    alignment: SnapshotAlignment, causes: tuple[Ints, Ints], stored_sizes: tuple[Ints, Ints]
) -> _Contributions:
    old, new = (
        _split_rows(*arguments)
        for arguments in zip((alignment.old, alignment.new), causes, stored_sizes, strict=True)
    )
    file, arch, cause, selected, size, stored, compressed = map(
        np.concatenate, zip(old, new, strict=True)
    )
    sign = np.where(np.arange(len(size)) < len(old[0]), -1, 1)
    contribution, first = factorize_columns(file, arch, cause, selected)
    group, group_first = factorize_columns(file[first], arch[first])

    def sum_groups(values: Ints) -> Ints:
        return sum_by_group(group[contribution], values, len(group_first))

    ratios = [
        sum_groups(stored * is_side) / np.maximum(sum_groups(size * is_side), 1)
        for is_side in (sign < 0, sign > 0)
    ]
    growth, is_selected = sum_by_group(contribution, sign * size, len(first)), selected[first] != 0
    stored_growth, is_compressed = sum_groups(sign * stored), sum_groups(compressed) > 0
    return _Contributions(
        group, cause[first], is_selected, growth, stored_growth, is_compressed, ratios
    )


def _estimate_stored_growth(shares: _Contributions, *, is_recompressed: bool) -> tuple[Ints, Ints]:
    """Return (the stored growth per contribution, the unexplained growth per group)."""
    # First estimate: added bytes compress at the new side's ratio, and removed ones at the old.
    group, (old_ratio, new_ratio) = shares.group, shares.ratios
    ratio = np.where(shares.growth > 0, new_ratio[group], old_ratio[group])
    estimate = to_ints(np.rint(shares.growth * ratio))

    # Distribute the residual among those causes, but limit it if the compression changed too.
    weight = np.abs(estimate)
    residual = shares.stored_growth - shares.sum_by_group(estimate)
    if is_recompressed:
        residual = residual.clip(
            -shares.sum_by_group(weight) // 2, shares.sum_by_group(weight) // 2
        )
    total_weight = np.maximum(shares.sum_by_group(weight), 1)
    estimate += to_ints(np.trunc(residual[group] * (weight / total_weight[group])))
    return estimate, shares.stored_growth - shares.sum_by_group(estimate)


def _is_estimate(shares: _Contributions) -> Bools:
    """Return a mask of the estimates. Compressed bytes are exact only for an entire group."""
    is_entire_group = (shares.sum_by_group(shares.growth != 0) == 1) & ~shares.is_on_both_sides
    return np.asarray(
        (shares.is_compressed & ~is_entire_group)[shares.group] & (shares.growth != 0)
    )


def _assign_row_causes(
    alignment: SnapshotAlignment,
    side: AlignedSnapshot,
    other: AlignedSnapshot,
    is_changed: Bools,
    setting: Ints,
    unmatched_cause: CauseKind,
) -> Ints:
    """Return the cause of each row.

    Later assignments are more specific, and override earlier ones.
    """
    is_unattributed, is_paired = side.function == NONE, side.partner != NONE
    is_ptx = look_up_flag((parse_architecture(arch).is_ptx for arch in alignment.archs), side.arch)
    target_cause: Ints = np.where(is_ptx, CauseKind.PTX, CauseKind.ARCHITECTURES)

    def is_on_other_side(keys: Ints, other_keys: Ints) -> Bools:
        """Return a mask of the `keys` that the other side has on the same architecture."""
        radix = len(alignment.archs) + 1
        return np.isin(keys * radix + side.arch, other_keys * radix + other.arch)

    cause: Ints = np.where(
        is_on_other_side(side.function, other.function), CauseKind.COPIES, target_cause
    )
    cause[~np.isin(side.function, other.function)] = unmatched_cause
    cause[is_paired] = CauseKind.OTHER
    # An instance that moved to or from such a library counts only by its difference.
    is_in_library = _find_library_rows(side)
    is_in_library[is_paired] |= _find_library_rows(other)[side.partner[is_paired]]
    cause[is_in_library] = CauseKind.LIBRARIES

    # An image's tables take the cause of its functions, if these all have the same.
    cause[is_unattributed] = get_image_consensus(side, cause, default=CauseKind.OTHER)[
        is_unattributed
    ]

    cause[is_paired] = np.where(
        is_changed[side.function[is_paired]], CauseKind.CHANGED_KERNELS, CauseKind.OTHER
    )
    cause = np.where(setting == NONE, cause, setting)
    cause[side.snapshot.is_retained_link_input] = CauseKind.RELOCATABLE

    # A file that exists on both sides has its own list of targets.
    is_new_here = np.isin(side.file, other.file) & ~is_on_other_side(side.file, other.file)
    is_new_target = ~np.isin(side.arch, other.arch) | (
        is_new_here & ~is_paired & (cause != unmatched_cause)
    )
    cause = np.where(is_new_target & (side.arch != NONE), target_cause, cause)
    cause[is_in_library] = CauseKind.LIBRARIES
    return cause


def _find_library_rows(side: AlignedSnapshot) -> Bools:
    return np.isin(side.snapshot.file_by_row, side.unpaired_libraries)


def sum_shared_bytes(side: AlignedSnapshot, cause: Ints, categories: tuple[Category, ...]) -> Ints:
    """Return each row's bytes in `categories` that belong to no function and no added or dropped
    target or library.
    """
    is_free = (side.function == NONE) & ~np.isin(cause, _WHOLE_IMAGE_CAUSES)
    return to_ints(side.snapshot.rows.sizes[:, categories].sum(axis=1) * is_free)


def get_cell_causes(side: AlignedSnapshot, cause_by_row: Ints, cells: Cells) -> Ints:
    """Return the cause of each cell. A row without a function must be split by category."""
    cause = cause_by_row[cells.row]
    for categories, shared_cause in _CAUSE_BY_SHARED_CATEGORIES.items():
        is_shared = sum_shared_bytes(side, cause_by_row, categories)[cells.row] > 0
        cause[is_shared & np.isin(cells.category, categories)] = shared_cause
    return cause


def _split_rows(side: AlignedSnapshot, cause: Ints, stored_size: Ints) -> tuple[Ints, ...]:
    """Return columns for the rows of `side`, with debug and global data as separate rows."""
    snapshot = side.snapshot
    shared_sizes = {
        kind: sum_shared_bytes(side, cause, categories)
        for categories, kind in _CAUSE_BY_SHARED_CATEGORIES.items()
    }
    parts = [
        (np.arange(len(cause)), cause, snapshot.bytes - sum(shared_sizes.values())),
        *(
            (
                find_true_indices(sizes > 0),
                np.full(np.count_nonzero(sizes), shared_cause),
                sizes[sizes > 0],
            )
            for shared_cause, sizes in shared_sizes.items()
        ),
    ]
    rows, causes, sizes = map(np.concatenate, zip(*parts, strict=True))
    stored = np.zeros_like(sizes)
    stored[: len(cause)] = stored_size  # only its sums per file and architecture are used
    is_compressed = snapshot.stream_by_row[rows] != NONE
    return (
        side.file[rows],
        side.arch[rows],
        causes,
        to_ints(side.selected[rows]),
        sizes,
        stored,
        to_ints(is_compressed),
    )
