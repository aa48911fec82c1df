"""Describe why kernels changed."""

from collections.abc import Iterator

from cubinsize.commands.diff.command import Diff
from cubinsize.commands.diff.kernels import KernelChange, group_similar_changes
from cubinsize.commands.diff.mix import CodeChange, Indicator
from cubinsize.file_names import get_base_name
from cubinsize.model.definitions import format_location_suffix
from cubinsize.model.mix import CLASSES
from cubinsize.names.operation import find_operation
from cubinsize.output.document import Bullets
from cubinsize.output.views.cells import format_function_name, format_instruction_class
from cubinsize.pairing.functions import get_unqualified_name
from cubinsize.query.definitions import locate_definition
from cubinsize.text import Name, Sentence, format_count, format_list, get_text_if, join_text

_MIN_BULLETS = 2
_MAX_CLASSES = 3
_MAX_PHRASES_LENGTH = 50  # so that a bullet fits in two lines
_MAX_KERNEL_NAME_LENGTH = 40  # a longer name is replaced by its template and operation
_INDICATOR_MESSAGES: dict[Indicator, str] = {
    "fp64": "new FP64",
    "local-memory": "new use of local memory",
    "integer-division": "a new integer division",
    "routine": "a new compiler helper function",
    "call": "new calls",
    "tensor": "fewer tensor-core instructions",
    "rolled": "less loop unrolling",
    "unrolled": "more loop unrolling",
}


def format_main_indicator(diff: Diff) -> str:
    """Return the verdict's sentence on the most notable change of an exact match, or ""."""
    groups = [group for group in group_similar_changes(diff.kernels) if not group[0][0].is_guess]
    if not groups or not (indicators := groups[0][0][1].signs):
        return ""
    count = sum(len(group) for group in groups if indicators[0] in group[0][1].signs)
    subject = format_count(count, "kernel has", "kernels have")
    return f" {subject} {_INDICATOR_MESSAGES[indicators[0]]}."


def build_blocks(
    diff: Diff, max_items: int | None = 5, *, include_heuristic: bool = True
) -> Iterator[Bullets]:
    """Yield one bullet per group of similar changes, with the metrics of its first kernel."""
    groups = [
        group
        for group in group_similar_changes(diff.kernels)
        if include_heuristic or not group[0][0].is_guess
    ]
    notable_count = sum(bool(group[0][1].signs) for group in groups)
    if visible := groups[: max(notable_count, _MIN_BULLETS)][:max_items]:
        hidden_note = get_text_if(
            notable_count > len(visible), f" ({len(visible)} of {notable_count:,})"
        )
        yield Bullets(
            [format_change_group(diff, group) for group in visible],
            f"Why kernels changed{hidden_note}",
        )


def format_change_group(diff: Diff, group: list[tuple[KernelChange, CodeChange]]) -> Sentence:
    change, code = group[0]
    name = change.kernel
    if len(name) > _MAX_KERNEL_NAME_LENGTH:
        name = get_unqualified_name(change.template)
        if operation := find_operation(change.kernel):
            name += f"<…{get_unqualified_name(operation)}…>"
    subject = format_function_name(name, change.defined_in, is_kernel=not change.device_function)
    location = format_location_suffix(locate_definition(diff.new, change.kernel, change.defined_in))
    others = get_text_if(group[1:], f" and {len(group) - 1:,} more")
    return Sentence(t"{subject}{location}{others}{format_code_change(code)}")


def format_code_change(code: CodeChange) -> Sentence:
    """Describe `code`, as a continuation of the kernel's name."""
    phrases = [
        f"a new helper function for {format_list(code.new_routines, 2)}"
        if indicator == "routine"
        else _INDICATOR_MESSAGES[indicator]
        for indicator in code.signs[:2]
    ]
    if sum(map(len, phrases)) > _MAX_PHRASES_LENGTH:
        phrases = phrases[:1]
    opening = f": {format_list(phrases)}. On" if phrases else ", on"
    line = join_text(
        t"; most at {Name(get_base_name(gain.file))}:{gain.line} (+{gain.instructions:,})"
        for gain in code.lines[:1]
    )
    max_classes = _MAX_CLASSES if len(phrases) < 2 else _MAX_CLASSES - 1
    return Sentence(t"{opening} {code.arch}: {_format_mix_change(code, max_classes)}{line}.")


def _format_mix_change(code: CodeChange, max_classes: int) -> str:
    deltas = [
        f"{counts['new'] - counts['old']:+,} {format_instruction_class(name)}"
        for name, counts in code.mix.items()
        if name in CLASSES
    ]
    if not deltas:
        return "same instruction counts"
    return f"{format_list(deltas[:max_classes])} instructions"
