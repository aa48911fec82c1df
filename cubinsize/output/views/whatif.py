"""The `whatif` command's output."""

import shlex
from collections.abc import Iterator
from itertools import groupby

from cubinsize.commands.whatif.changes.registry import BuildChange, format_option
from cubinsize.commands.whatif.gpu_tradeoffs import format_tradeoffs
from cubinsize.commands.whatif.result import FileChange, LimitOutcome, SizeChange, WhatIf
from cubinsize.output.document import Block, Bullets, Cell, Column, Document, Paragraph, Table
from cubinsize.output.views.cells import NO_VALUE
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    format_count,
    format_list,
    format_names,
    format_percentage,
    format_size,
    get_items_if,
    get_text_if,
)

_MAX_FILES = 5
_MAX_KERNELS = 10
_SAMPLING_NOTE = Sentence(t"± is an error bound. {CodeSpan('--exact')} turns sampling off.")
_METRIC_TITLES = {
    "package_bytes": "Package",
    "file_bytes": "On disk",
    "host_bytes": "Host code on disk",
    "stored_bytes": "Device code on disk",
    "bytes": "Uncompressed",
}
_IMPACT_TITLES = {"nothing": "none", "risk": "can break", "gpu": "GPU"}
# The options before the size columns and before `cost`. Newer ones go last, for compatibility.
_LEADING_OPTION_COUNT, _COST_COLUMN_OPTION_COUNT = 4, 9


def build_document(result: WhatIf) -> Document:
    if result.cap is not None:
        return list(_build_plan_blocks(result))
    return list(_build_prediction_blocks(result) if result.change else _build_menu_blocks(result))


def build_json(result: WhatIf) -> dict[str, object]:
    return vars(result)


def build_csv(result: WhatIf) -> tuple[list[str], list[list[object]]]:
    sizes = [
        f"{prefix}_bytes_{field}"
        for prefix in ("file", "package")
        for field in vars(SizeChange(0, 0))
    ]
    rows: list[list[object]] = [
        [
            " ".join(prediction.change.drop_arch),
            shlex.join(prediction.change.drop),
            prediction.change.strip_debug,
            prediction.change.compress,
            *vars(prediction.file_bytes).values(),
            *vars(prediction.package_bytes).values(),
            prediction.exact,
            str(format_list(prediction.flags, len(prediction.flags))),
            " ".join(map(str, prediction.price)),
            *[*vars(prediction.change).values()][_LEADING_OPTION_COUNT:_COST_COLUMN_OPTION_COUNT],
            prediction.cost,
            *[*vars(prediction.change).values()][_COST_COLUMN_OPTION_COUNT:],
        ]
        for prediction in result.plan or result.menu or get_items_if(result.change, result)
    ]
    options = [*vars(BuildChange())]
    options.insert(_COST_COLUMN_OPTION_COUNT, "cost")
    options[_LEADING_OPTION_COUNT:_LEADING_OPTION_COUNT] = [*sizes, "exact", "flags", "price"]
    return options, rows


def _format_options(change: BuildChange) -> CodeSpan:
    repeated, switches, valued = [], [], []
    for name, value in vars(change).items():
        option = format_option(name)
        if isinstance(value, tuple):
            repeated += [token for element in value for token in (option, element)]
        elif value is True:
            switches.append(option)
        elif value:
            valued += [option, value]
    return CodeSpan(shlex.join(repeated + switches + valued))


def _build_prediction_blocks(result: WhatIf) -> Iterator[Block]:
    sizes = [("On disk", "on disk", result.file_bytes, result.exact)]
    if result.package_bytes.old is not None:
        is_unchanged = result.package_bytes.saving == 0
        sizes.insert(0, ("Package", "in the package", result.package_bytes, is_unchanged))
    effects = [
        _format_effect(size, where, exact)
        for _, where, size, exact in sizes
        if size.new is not None
    ]
    verdict = " and ".join(effects) or "has an effect that is too small to tell"
    if result.changes_code:
        verdict = "changes the generated code, so only a rebuild can tell the size"
    yield Paragraph(t"{_format_options(result.change)} {verdict}.", is_verdict=True)

    rows: list[list[Cell]] = [
        [title, *_format_size_cells(size.old or 0, size.new, exact=exact)]
        for title, _, size, exact in sizes
        if size.new is not None
    ]
    if result.files and (len(result.files) > 1 or result.files[0].old != result.file_bytes.old):
        rows += _build_file_rows(result.files, exact=result.exact)
    if rows:
        yield Table([Column("", False), *map(Column, ("Size now", "Size after", "Change"))], rows)
    yield from _build_advice_blocks(result, result.price)
    if result.kernels:
        omitted_count = len(result.kernels) - _MAX_KERNELS
        footer = [t"({omitted_count:,} more; {CodeSpan('--format json')} lists all)"]
        rows = [[Name(kernel)] for kernel in result.kernels[:_MAX_KERNELS]]
        yield Table([Column("Kernel", False)], rows, get_items_if(omitted_count > 0, footer))


def _build_advice_blocks(result: WhatIf, tradeoffs: list[Sentence]) -> Iterator[Block]:
    """List the build edits. One that only repeats nvcc's flags for another tool is omitted."""
    build = list(result.flags)
    nvcc_texts = tuple(
        str(action.description) for action in result.actions if action.tool == "nvcc"
    )
    for tool, title in (("cmake", "CMake"), ("torch", "PyTorch")):
        build += [
            Sentence(t"{title}: {action.description}")
            for action in result.actions
            if action.tool == tool and not str(action.description).endswith(nvcc_texts)
        ]
    notes = [*result.notes, *get_items_if(_has_bounds(result), _SAMPLING_NOTE)]
    for title, items in (("Build", build), ("Trade-off", tradeoffs), ("Notes", notes)):
        if items:
            yield Bullets(items, title)


def _format_effect(size: SizeChange, where: str, exact: bool) -> str:
    if not (saving := size.saving):
        return f"saves nothing {where}"
    amount = _format_estimate(abs(saving), size, exact)
    percentage = format_percentage(abs(saving), size.old or 0)
    return f"{'saves' if saving > 0 else 'adds'} {amount} ({percentage}) {where}"


def _format_estimate(byte_count: int, sizes: SizeChange, exact: bool) -> str:
    if sizes.high is not None and sizes.new is not None:
        return f"{format_size(byte_count)} ± {format_size(sizes.high - sizes.new)}"
    return get_text_if(not exact, "~") + format_size(byte_count)


def _has_bounds(result: WhatIf) -> bool:
    return result.file_bytes.high is not None or result.package_bytes.high is not None


def _format_size_cells(old: int, new: int, *, exact: bool) -> list[str]:
    prefix = get_text_if(not exact, "~")
    return [
        format_size(old),
        prefix + format_size(new),
        prefix + format_size(new - old, signed=True),
    ]


def _build_file_rows(files: list[FileChange], *, exact: bool) -> list[list[Cell]]:
    def format_cells(group: list[FileChange]) -> list[str]:
        old, new = sum(file.old for file in group), sum(file.new for file in group)
        return _format_size_cells(old, new, exact=exact)

    sorted_files = sorted(files, key=lambda file: -abs(file.new - file.old))
    rows: list[list[Cell]] = [
        [Name(file.file), *format_cells([file])] for file in sorted_files[:_MAX_FILES]
    ]
    if omitted_files := sorted_files[_MAX_FILES:]:
        rows.append(
            [f"({format_count(len(omitted_files), 'more file')})", *format_cells(omitted_files)]
        )
    return rows


def _build_menu_blocks(result: WhatIf) -> Iterator[Block]:
    is_package = result.capped == "package_bytes"
    size = format_size(result.get_size(result.capped).old or 0)
    total = f"the {size} package" if is_package else f"the {size} on disk"
    if not result.menu:
        verdict = t"No build option shrinks {total}. {CodeSpan('--drop PATTERN')} removes kernels."
        yield Paragraph(verdict, is_verdict=True)
        return
    verdict = t"{format_count(len(result.menu), 'change')} can shrink {total}."
    if result.free_saving:
        verdict += t" Those without impact save ~{format_size(result.free_saving)}."
    yield Paragraph(verdict, is_verdict=True)

    has_package = result.package_bytes.old is not None
    columns = [Column("Impact", False), Column("Change", False)]
    columns += get_items_if(has_package, Column("Package saving", is_optional=not is_package))
    columns += [
        Column("On-disk saving", is_optional=is_package),
        Column("Trade-off", False, is_prose=True),
    ]
    rows: list[list[Cell]] = [
        [
            _format_impact(offer) if index == 0 else "",
            _format_options(offer.change),
            *get_items_if(has_package, _format_saving(offer, offer.package_bytes, exact=False)),
            _format_saving(offer, offer.file_bytes, exact=offer.exact),
            offer.brief_price,
        ]
        for _, offers in groupby(result.menu, key=lambda offer: offer.cost)
        for index, offer in enumerate(offers)
    ]
    yield Table(columns, rows)
    hint = t"Savings overlap. Add a change for its flags, or {CodeSpan('--fit SIZE')} for a plan."
    yield Bullets([hint, *get_items_if(any(map(_has_bounds, result.menu)), _SAMPLING_NOTE)])


def _format_impact(result: WhatIf) -> str:
    return _IMPACT_TITLES.get(result.cost, result.cost)


def _format_saving(offer: WhatIf, sizes: SizeChange, *, exact: bool) -> str:
    if sizes.saving is None:
        return "needs a rebuild" if offer.changes_code else "too small to tell"
    return _format_estimate(sizes.saving, sizes, exact)


def _build_plan_blocks(result: WhatIf) -> Iterator[Block]:
    # The verdict is about the limit that is exceeded most, after the plan if it does not fit.
    limit = min(result.limits, key=lambda outcome: outcome.fits)
    is_whole_size = limit.metric == result.capped and not limit.selectors
    sizes = result.get_size(result.capped) if is_whole_size else SizeChange(None, None)
    exact = not result.plan or (result.exact and limit.metric == "file_bytes")
    change = Sentence(t"{_format_limit(limit)}: {format_size(limit.old)}")
    if result.plan:
        steps = format_count(len(result.plan), "step")
        change = Sentence(t"{change} -> {_format_estimate(limit.new, sizes, exact)} in {steps}")
    verdict = "Nothing fits" if not result.fits else "Fits" if result.plan else "Already fits"
    yield Paragraph(t"{verdict} in {format_size(limit.limit)}. {change}.", is_verdict=True)
    if result.plan:
        yield _build_steps_table(result)
    if len(result.limits) > 1:
        columns = [Column("Limit on", False), *map(Column, ("Limit", "Size now", "Size after"))]
        rows: list[list[Cell]] = [
            [
                _format_limit(outcome),
                format_size(outcome.limit),
                *_format_size_cells(outcome.old, outcome.new, exact=not result.plan)[:2],
                "fits" if outcome.fits else "over",
            ]
            for outcome in result.limits
        ]
        yield Table([*columns, Column("Status", False)], rows)
    if result.remaining:
        rows = [
            [Name(entry.template), f"~{format_size(entry.bytes)}"] for entry in result.remaining
        ]
        yield Table([Column("Largest templates that remain", False), Column("Size after")], rows)
    yield from _build_advice_blocks(result, [*format_tradeoffs(result.gpus)])


def _format_limit(limit: LimitOutcome) -> Sentence:
    scope = t" ({format_names(limit.selectors)})" if limit.selectors else ""
    return Sentence(t"{_METRIC_TITLES[limit.metric]}{scope}")


def _build_steps_table(result: WhatIf) -> Table:
    rows: list[list[Cell]] = []
    for step in result.plan:
        size = step.get_size(result.capped)
        prefix = get_text_if(not step.exact or result.capped == "package_bytes", "~")
        cells = (
            NO_VALUE if n is None else prefix + format_size(n) for n in (size.saving, size.new)
        )
        rows.append([_format_options(step.change), *cells, _format_impact(step), step.brief_price])
    columns = [
        Column("Step", False),
        Column("Saving"),
        Column("Size after", is_optional=True),
        Column("Impact", False),
    ]
    return Table([*columns, Column("Trade-off", False, is_prose=True)], rows)
