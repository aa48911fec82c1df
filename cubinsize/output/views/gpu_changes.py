"""The GPU section of a diff."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from cubinsize.commands.diff.gpus import GpuChange
from cubinsize.driver.generations import FUTURE
from cubinsize.output.document import Bullets
from cubinsize.text import (
    Name,
    Sentence,
    format_count,
    format_list,
    format_names,
    get_text_if,
)

_MAX_PRODUCTS = 4
_MAX_ARCHS = 5


def format_loss_summary(changes: Sequence[GpuChange]) -> Sentence:
    """Return the diff's opening sentences, largest loss first, each followed by a space."""
    sorted_changes = sorted(
        changes, key=lambda change: (change.gpu == FUTURE.name, -len(change.lost))
    )
    groups = list(_group_by_message(sorted_changes, _format_short_loss).items())
    if not groups:
        return Sentence()
    (loss, gpus), *others = groups
    other_count = sum(len(other_gpus) for _, other_gpus in others)
    note = get_text_if(others, f"{format_count(other_count, 'more GPU')} lost kernels. ")
    return Sentence(t"{_format_products(gpus)}: {loss}. {note}")


def build_detail_blocks(changes: Sequence[GpuChange]) -> Iterator[Bullets]:
    items = [
        Sentence(t"{str(format_list([change.gpu for change in gpus], _MAX_ARCHS))}: {message}")
        for format_message in (
            _format_lost_kernels,
            _format_jit_kernels,
            _format_driver_change,
            _format_gained_kernels,
        )
        for message, gpus in _group_by_message(changes, format_message).items()
    ]
    if items:
        yield Bullets(items, "GPUs")


def _group_by_message(
    changes: Sequence[GpuChange], format_message: Callable[[GpuChange], Sentence | None]
) -> dict[Sentence, list[GpuChange]]:
    groups = defaultdict(list)
    for change in changes:
        if message := format_message(change):
            groups[message].append(change)
    return groups


def _format_products(gpus: list[GpuChange]) -> str:
    labels = [
        "future GPUs"
        if change.gpu == FUTURE.name
        else change.products.partition(",")[0] or change.gpu
        for change in gpus
    ]
    text = str(format_list(labels, _MAX_PRODUCTS))
    return text.capitalize() if text == "future GPUs" else text


def _format_short_loss(change: GpuChange) -> Sentence | None:
    if not change.lost:
        return None
    is_singular = len(change.lost) == 1
    predicate = "lost its code" if is_singular else "lost their code"
    if len(change.stubs) == len(change.lost):
        predicate += " and is now a stub" if is_singular else " and are now stubs"
    origin = Sentence()
    if change.sources and len(change.sources) == 1:
        origin = Sentence(t"{', from ' if is_singular else ', all from '}{Name(change.sources[0])}")
    elif change.sources:
        origin = Sentence(t", from {format_names(change.sources, 1 if change.sources[2:] else 2)}")
    return Sentence(t"{format_count(len(change.lost), 'kernel')} {predicate}{origin}")


def _format_lost_kernels(change: GpuChange) -> Sentence | None:
    if not change.lost:
        return None
    stubs = len(change.stubs)
    counts = {"no code for": len(change.lost) - stubs, "only a stub for": stubs}
    parts = [f"{label} {format_count(count, 'kernel')}" for label, count in counts.items() if count]
    return Sentence(t"{' and '.join(parts)}: {format_names(change.lost, 1)}")


def _format_jit_kernels(change: GpuChange) -> Sentence | None:
    if not change.jit:
        return None
    return Sentence(t"{format_count(len(change.jit), 'kernel')} went from SASS to PTX JIT")


def _format_driver_change(change: GpuChange) -> Sentence | None:
    if not change.new_driver:
        return None
    return Sentence(t"the oldest driver is now CUDA {change.new_driver} (was {change.old_driver})")


def _format_gained_kernels(change: GpuChange) -> Sentence | None:
    return (
        Sentence(t"{format_count(len(change.gained), 'kernel')} gained code")
        if change.gained
        else None
    )
