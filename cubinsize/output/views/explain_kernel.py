"""The output of `explain` for one kernel, or for a few."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from cubinsize.commands.explain.kernel import ArchCost, Call, KernelCost
from cubinsize.constants import CEILING_WARNING_RATIO, INSTRUCTION_CEILING
from cubinsize.file_names import get_base_name
from cubinsize.model.definitions import format_location_suffix
from cubinsize.names.parser import parse_name
from cubinsize.output.document import Block, Bullets, Cell, Column, Paragraph, Table
from cubinsize.output.views.cells import (
    TITLES,
    format_function_name,
    format_instruction_class,
    format_metric,
    format_metric_with_unit,
)
from cubinsize.query.function_code import HelperFunction
from cubinsize.query.line_attribution import LineCost, SourceAttribution
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    format_count,
    format_list,
    format_percentage,
    format_size,
    get_items_if,
    get_text_if,
)

_MAX_LINES = 6
_MAX_INLINED = 4
_MAX_CLASSES = 4
_MAX_FUNCTIONS = 2
_NOTABLE_CLASSES = ("fp64", "local_memory", "call")  # shown whenever they occur
_NOTABLE_SHARE = 0.1
_LARGE_SHARE = 0.4
_MAX_SIGNATURE_LENGTH = 32
_RESOURCES = ("registers", "stack_bytes", "shared_bytes", "parameter_bytes", "spills")
_OPTIONAL_METRICS = ("code_bytes", "parameter_bytes")
_NO_MIX = "unknown before sm_70 and after sm_121"


def build_detail_blocks(kernel: KernelCost) -> Iterator[Block]:
    cost = kernel.largest
    yield Paragraph(
        t"{_format_name(kernel)}{format_location_suffix(kernel.definition)}: "
        t"{_format_length(cost)}{_format_reachable_count(cost)}.",
        is_verdict=True,
    )
    if cause := _format_debug_note(cost) or _format_largest_contributor(cost):
        yield Paragraph(cause)
    rows: list[list[Cell]] = [
        [
            arch_cost.arch
            + get_text_if(arch_cost.copies > 1, f" ({arch_cost.copies:,} instances)"),
            format_size(arch_cost.bytes),
            format_metric("code_bytes", arch_cost.categories.get("code")),
            *_format_metrics(arch_cost, _RESOURCES),
        ]
        for arch_cost in kernel.archs
    ]
    columns = _make_columns("bytes", "code_bytes", "instructions", *_RESOURCES)
    yield Table([Column("Arch", is_number=False), *columns], rows)
    yield Bullets([*_format_details(cost), *_format_missing_data([cost])], f"On {cost.arch}")
    if cost.code and (source := cost.code.source):
        yield _build_lines_table(source)
        if source.inlined:
            yield _build_inlined_table(source)


def build_summary_blocks(kernels: Sequence[KernelCost]) -> Iterator[Block]:
    noun = "functions" if any(kernel.device_function for kernel in kernels) else "kernels"
    yield Paragraph(
        t"{len(kernels)} {noun} match. The largest, {_format_name(kernels[0])}, has "
        t"{_format_length(kernels[0].largest)}.",
        is_verdict=True,
    )
    debug_notes = {_format_debug_note(kernel.largest) for kernel in kernels}
    common_note = debug_notes.pop() if len(debug_notes) == 1 else None
    yield from map(Paragraph, filter(None, [*_format_identical_code(kernels), common_note]))

    has_varying_threads = len({kernel.largest.max_threads for kernel in kernels}) > 1
    resources = ["registers", "stack_bytes", "parameter_bytes"]
    resources += get_items_if(has_varying_threads, "max_threads")
    columns = [Column("Kernel", is_number=False), Column("Largest on", is_number=False)]
    yield Table(
        [*columns, *_make_columns("bytes", "instructions", *resources)],
        [
            [
                _format_name(kernel),
                kernel.largest.arch,
                format_size(kernel.bytes),
                *_format_metrics(kernel.largest, resources),
            ]
            for kernel in kernels
        ],
    )
    items = [
        Sentence(t"{_format_name(kernel)}{format_location_suffix(kernel.definition)}: {cause}")
        for kernel in kernels
        if (cause := _format_main_cause(kernel.largest, include_debug_note=not common_note))
    ]
    if items := [*items, *_format_missing_data([kernel.largest for kernel in kernels])]:
        yield Bullets(items)


def _make_columns(*metrics: str) -> list[Column]:
    return [Column(TITLES[name], is_optional=name in _OPTIONAL_METRICS) for name in metrics]


def _format_name(kernel: KernelCost) -> Sentence:
    name = format_function_name(
        kernel.kernel, kernel.defined_in, is_kernel=not kernel.device_function
    )
    return Sentence(t"{name}{get_text_if(kernel.unreachable, ' (unreachable)')}")


def _format_length(cost: ArchCost) -> str:
    if cost.instructions is not None:
        return f"{format_count(cost.instructions, 'instruction')} on {cost.arch}"
    if cost.ptx_lines is not None:
        size = format_size(cost.bytes) + get_text_if(cost.copies > 1, " in all instances")
        return f"{format_count(cost.ptx_lines, 'line')} of PTX ({size}) for {cost.arch}"
    return f"{format_size(cost.bytes)} on {cost.arch}"


def _format_reachable_count(cost: ArchCost) -> str:
    """Return the count that includes callees, and its share of the ceiling if that is near."""
    count = cost.reachable_instructions
    if count is None:
        return ""
    text = get_text_if(count != cost.instructions, f", {count:,} with its callees")
    if count >= CEILING_WARNING_RATIO * INSTRUCTION_CEILING:
        share = format_percentage(count, INSTRUCTION_CEILING)
        text += f", {share} of the {INSTRUCTION_CEILING:,} ceiling"
    return text


def _format_debug_note(cost: ArchCost) -> Sentence:
    """Report a -G build, which outweighs any other cause. For PTX, also report its absence."""
    if cost.debug == "device-debug":
        return Sentence(t"This is a {CodeSpan('-G')} build, which is not optimized.")
    if cost.ptx_lines is not None:
        return Sentence(t"This is not a {CodeSpan('-G')} build.")
    return Sentence()


def _format_largest_contributor(cost: ArchCost) -> Sentence:
    if cost.code is None or not (total := cost.instructions):
        return Sentence()
    helpers = cost.code.routines
    if cost.code.source:
        count, origin = _find_largest_origin(cost.code.source, total)
    elif (count := sum(helper.instructions for helper in helpers)) >= _NOTABLE_SHARE * total:
        names = dict.fromkeys(helper.purpose or Name(helper.name) for helper in helpers)
        origin = Sentence(t"helper functions: {format_list([*names])}")
    else:
        return Sentence()
    return Sentence(t"{format_percentage(count, total)} of the instructions come from {origin}.")


def _find_largest_origin(source: SourceAttribution, total: int) -> tuple[int, Sentence]:
    """Return (instruction count, description) of the largest inlined function or source line."""
    candidates = [inlined for inlined in source.inlined if not inlined.is_wrapper]
    large = [inlined for inlined in candidates if inlined.instructions >= _LARGE_SHARE * total]
    # The innermost large function is the most specific: in CUB, the outermost is the whole kernel.
    inlined = large[-1] if large else next(iter(candidates), None)
    if inlined and inlined.instructions >= source.lines[0].instructions:
        name = _format_inlined_name(inlined.function)
        call_site = _format_location(source, inlined.call_file, inlined.call_line)
        others = format_count(inlined.places - 1, "other call site")
        suffix = get_text_if(inlined.places > 1, f" and {others}")
        return inlined.instructions, Sentence(t"{name}, inlined at {call_site}{suffix}")
    line = max(source.lines[0], source.outer_lines[0], key=lambda cost: cost.instructions)
    return line.instructions, _format_origin(source, line)


def _format_main_cause(cost: ArchCost, *, include_debug_note: bool) -> Sentence:
    if include_debug_note and (note := _format_debug_note(cost)):
        return note
    if contributor := _format_largest_contributor(cost):
        return contributor
    if calls := [call for call in cost.calls if call.is_direct]:
        return Sentence(t"calls {_format_functions(calls, 2)}.")
    return Sentence(f"{_format_mix(cost.mix, 3)} instructions." if cost.mix else "")


def _format_identical_code(kernels: Sequence[KernelCost]) -> Iterator[Sentence]:
    groups = defaultdict(list)
    for kernel in kernels:
        code = [(cost.arch, cost.fingerprint) for cost in kernel.archs if cost.fingerprint]
        if code:
            groups[tuple(code)].append(_format_name(kernel))
    for names in groups.values():
        if len(names) == len(kernels):
            subject = "Both" if len(names) == 2 else "All"
            yield Sentence(f"{subject} have the same code.")
        elif len(names) > 1:
            yield Sentence(t"{format_list(names)} have the same code.")


def _format_metrics(cost: ArchCost, resources: Sequence[str]) -> list[str]:
    lines = cost.ptx_lines
    return [
        format_metric("instructions", cost.instructions)
        if lines is None
        else f"{lines:,} PTX lines",
        *(
            format_metric_with_unit(name, getattr(cost, name), cost.marks.get(name))
            for name in resources
        ),
    ]


def _format_details(cost: ArchCost) -> Iterator[Sentence]:
    parts = [f"{category} {format_size(count)}" for category, count in cost.categories.items()]
    scope = get_text_if(cost.copies > 1, " of all instances")
    yield Sentence(f"Uncompressed size{scope}: {', '.join(parts)}.")
    if cost.max_threads is not None:
        yield Sentence(f"Max threads: {cost.max_threads:,} per block.")
    if cost.mix or cost.code:
        mix = _format_mix(cost.mix, _MAX_CLASSES) if cost.mix else _NO_MIX
        yield Sentence(f"Instruction mix: {mix}.")
    if (code := cost.code) and code.routines:
        yield Sentence(t"Helper functions: {_format_functions(code.routines, _MAX_FUNCTIONS)}.")
    for label, is_direct in (("Calls", True), ("Transitive calls", False)):
        if calls := [call for call in cost.calls if call.is_direct == is_direct]:
            yield Sentence(t"{label}: {_format_functions(calls, _MAX_FUNCTIONS)}.")
    if cost.indirect_calls:
        yield Sentence("The targets of its indirect calls are not counted.")
    if code and (source := code.source) and source.inlined and len(source.outer_lines) > 1:
        total = sum(line.instructions for line in source.lines)
        lines = [
            Sentence(
                t"{_format_origin(source, line)} ({format_percentage(line.instructions, total)})"
            )
            for line in source.outer_lines[:3]
            if line is source.outer_lines[0] or line.instructions >= total / 50
        ]
        yield Sentence(t"By outermost call site: {format_list(lines)}.")


def _format_mix(mix: dict[str, int], max_items: int) -> str:
    present = [name for name, count in mix.items() if count]
    visible = [name for name in present if name in present[:max_items] or name in _NOTABLE_CLASSES]
    visible = [name for name in visible if name != "other"]
    parts = [f"{mix[name]:,} {format_instruction_class(name)}" for name in visible]
    other_count = sum(mix[name] for name in present if name not in visible)
    parts += get_items_if(other_count, f"{other_count:,} other")
    return ", ".join(parts)


def _format_functions(
    functions: Sequence[HelperFunction] | Sequence[Call], max_items: int
) -> Sentence:
    """List `functions` with their instruction counts. Only the first count has its unit."""
    items: list[Sentence] = []
    for function in functions:
        name = Name(function.name if isinstance(function, HelperFunction) else function.function)
        count = function.instructions
        if count is None:
            note = "defined elsewhere"
        else:
            note = f"{count:,}" if items else format_count(count, "instruction")
        purpose = get_text_if(function.purpose, f", for {function.purpose}")
        items.append(Sentence(t"{name} ({note}{purpose})"))
    return format_list(items, max_items)


def _format_missing_data(costs: Sequence[ArchCost]) -> Iterator[Sentence]:
    codes = [cost.code for cost in costs if cost.code]
    if any(cost.ptx_lines is not None for cost in costs):
        yield Sentence("For instructions and registers, pass a cubin instead of PTX.")
    if any(cost.instructions is not None and not cost.code for cost in costs):
        yield Sentence("For helper functions and source lines, pass the binary, not a snapshot.")
    if error := next((code.line_table_damage for code in codes if code.line_table_damage), None):
        yield Sentence(t"No source lines, because the line table is corrupt: {error}.")
    elif any(not code.source for code in codes):
        flag = CodeSpan("-lineinfo")
        yield Sentence(t"For source lines and inlined functions, build with {flag}.")


def _format_location(source: SourceAttribution, file: str, line: int | None) -> Sentence:
    """Format `file`:`line`, with the file's base name if that is unique."""
    files = {cost.file for cost in (*source.lines, *source.outer_lines) if cost.file} | {file}
    is_unique = Counter(map(get_base_name, files))[get_base_name(file)] == 1
    return Sentence(t"{Name(get_base_name(file) if is_unique else file)}:{line}")


def _format_inlined_name(function: str) -> Name:
    """Reduce a long name to its class and method; generic shortening would keep the arguments."""
    if len(function) <= _MAX_SIGNATURE_LENGTH:
        return Name(function)
    return Name("::".join(scope.name for scope in parse_name(function).scopes[-2:]))


def _format_origin(source: SourceAttribution, cost: LineCost) -> Sentence:
    if cost.file is None:
        return Sentence(Name(cost.function)) if cost.function else Sentence("code without a line")
    location = _format_location(source, cost.file, cost.line)
    return (
        Sentence(t"{location} in {_format_inlined_name(cost.function)}")
        if cost.function
        else Sentence(location)
    )


def _build_lines_table(source: SourceAttribution) -> Table:
    total = sum(cost.instructions for cost in source.lines)

    def build_row(line: Cell, function: str | None, count: int) -> list[Cell]:
        return [
            line,
            _format_inlined_name(function) if function else "",
            f"{count:,}",
            format_percentage(count, total),
        ]

    rows = [
        build_row(
            _format_location(source, cost.file, cost.line) if cost.file else "(no line)",
            cost.function,
            cost.instructions,
        )
        for cost in source.lines[:_MAX_LINES]
    ]
    footer = [build_row("Total", None, total)]
    if hidden := source.lines[_MAX_LINES:]:
        count = sum(cost.instructions for cost in hidden)
        footer.insert(0, build_row(f"({len(hidden):,} more)", None, count))
    columns = [Column("Source line", False), Column("Function", False)]
    return Table([*columns, Column("Instructions"), Column("Share")], rows, footer)


def _build_inlined_table(source: SourceAttribution) -> Table:
    total = sum(cost.instructions for cost in source.lines)
    visible = [cost for cost in source.inlined if not cost.is_wrapper][:_MAX_INLINED]
    rows: list[list[Cell]] = [
        [
            _format_inlined_name(cost.function),
            _format_location(source, cost.call_file, cost.call_line),
            f"{cost.places:,}",
            f"{cost.instructions:,}",
            format_percentage(cost.instructions, total),
        ]
        for cost in visible
    ]
    if hidden := len(source.inlined) - len(visible):
        rows.append([f"({hidden:,} more)", "", "", "", ""])
    columns = [Column("Inlined function", False), Column("Largest call site", False)]
    return Table([*columns, *map(Column, ("Call sites", "Instructions", "Share"))], rows)
