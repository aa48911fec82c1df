"""The top of the `diff` output: the two builds, the answer and the totals."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from cubinsize.arrays import list_unique
from cubinsize.commands.diff.command import Diff
from cubinsize.commands.diff.kernels import OldAndNew
from cubinsize.file_names import get_base_name
from cubinsize.model.architecture import parse_architecture
from cubinsize.model.metrics import METRICS
from cubinsize.model.rows import Category
from cubinsize.model.snapshot import Snapshot
from cubinsize.output.document import Block, Comparison, MetricChange, Paragraph
from cubinsize.output.views import diff_mix, gpu_changes
from cubinsize.output.views.cells import format_metric, format_subject
from cubinsize.text import Name, Sentence, format_percentage, format_size, get_text_if

_METRICS = ("package_bytes", "file_bytes", "bytes", "instructions")
_WHEEL_NAME = re.compile(r"([^-]+)-([^-]+)-.*\.whl")


def build_blocks(diff: Diff) -> Iterator[Block]:
    if losses := gpu_changes.format_loss_summary(diff.gpus):
        yield Paragraph(losses, is_verdict=True, status="failure")
    yield Paragraph(t"{format_builds(diff)}: {format_answer(diff)}", is_verdict=True)
    totals = diff.selected or diff.totals
    scopes = {"bytes": "device code", "instructions": _format_sass_architectures(diff)}
    changes = [
        MetricChange(
            METRICS[name].title,
            format_metric(name, totals[name].old),
            format_metric(name, totals[name].new),
            format_metric(name, totals[name].delta, signed=True),
            _format_relative_change(totals[name]),
            scopes.get(name, ""),
        )
        for name in _METRICS
        if name in totals and totals[name].delta is not None
    ]
    # A setting that is a cause has its line in the table of causes.
    messages = [str(cause.message) for cause in diff.causes]
    settings = [
        ("Setting", setting.message)
        for setting in diff.settings
        if not any(message.startswith(setting.message) for message in messages)
    ]
    yield Comparison(changes, [("Kernels", format_kernel_counts(diff)), *settings])


def format_builds(diff: Diff) -> Sentence:
    """Name both builds by the first property that differs: label, version, name, commit or path."""
    sides = diff.old, diff.new
    old, new = map(format_subject, sides)
    old_wheel, new_wheel = map(_parse_wheel_name, sides)
    subject = Sentence(t"{new} ") if old == new and isinstance(new, Name) else ""
    candidates = [(subject, *(side.label for side in sides))]
    if old_wheel and new_wheel and old_wheel[1] == new_wheel[1]:
        candidates.append((Sentence(t"{Name(new_wheel[1])} "), old_wheel[2], new_wheel[2]))
    if isinstance(old, Name) and isinstance(new, Name):
        candidates.append(("", old, new))
    candidates.append((subject, *((side.commit or "")[:7] for side in sides)))
    candidates.append((subject, *_find_differing_path_parts(*diff.input_paths)))
    for prefix, old_name, new_name in candidates:
        if old_name and new_name and old_name != new_name:
            return Sentence(t"{prefix}{Name(old_name)} -> {Name(new_name)}")
    return Sentence(t"{subject}old -> new")


def _parse_wheel_name(snapshot: Snapshot) -> re.Match[str] | None:
    names = [get_base_name(package.name) for package in snapshot.packages]
    return _WHEEL_NAME.fullmatch(names[0]) if len(names) == 1 else None


def _find_differing_path_parts(old_path: str, new_path: str) -> tuple[str, str]:
    """Return both paths without their common leading and trailing components."""
    old, new = list(PurePath(old_path).parts), list(PurePath(new_path).parts)
    for end in (0, -1):
        while len(old) > 1 and len(new) > 1 and old[end] == new[end]:
            del old[end], new[end]
    return str(PurePath(*old)) if old else "old", str(PurePath(*new)) if new else "new"


def format_answer(diff: Diff) -> str:
    """Return the change of the limited size, and the most notable change of code."""
    if diff.selected:
        subject, change = "the selected code", diff.selected["bytes"]
    elif diff.totals["package_bytes"].delta is not None:
        subject, change = "the package", diff.totals["package_bytes"]
    else:
        subject, change = "the size on disk", diff.totals["file_bytes"]
    predicate = f"stayed at {format_size(change.new or 0)}"
    if delta := change.delta:
        percentage = get_text_if(change.old, f" ({format_percentage(abs(delta), change.old or 0)})")
        predicate = f"{'grew' if delta > 0 else 'shrank'} by {format_size(abs(delta))}{percentage}"
    return f"{subject} {predicate}.{diff_mix.format_main_indicator(diff)}"


def format_kernel_counts(diff: Diff) -> str:
    counts = Counter[str](change.status for change in diff.kernels if not change.device_function)
    parts = [f"{counts[status]:,} {status}" for status in ("added", "removed", "changed")]
    other_counts = {
        "recompiled": counts["recompiled"],
        "lost on some GPU": len({kernel for change in diff.gpus for kernel in change.lost}),
        "not compared (no common architecture)": diff.uncompared_kernels,
    }
    parts += [f"{count:,} {label}" for label, count in other_counts.items() if count]
    has_ir = any(side.rows.sizes[:, Category.OPAQUE].any() for side in (diff.old, diff.new))
    return ", ".join(parts) + get_text_if(has_ir, "; those in IR cannot be read")


def _format_relative_change(change: OldAndNew) -> str:
    if not (change.delta and change.old):
        return ""
    percentage = format_percentage(abs(change.delta), change.old)
    return percentage if percentage[0] == "<" else f"{change.delta / change.old:+,.1%}"


def _format_sass_architectures(diff: Diff) -> str:
    """Name the architectures over which the instructions are summed."""
    archs = {
        diff.alignment.archs[index]
        for side in (diff.alignment.old, diff.alignment.new)
        for index in list_unique(side.arch[side.selected & (side.snapshot.rows.instructions > 0)])
    }
    if len(archs) > 2:
        return f"{len(archs)} architectures"
    return " + ".join(sorted(archs, key=parse_architecture))
