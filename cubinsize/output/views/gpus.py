"""The `gpus` command's output, and the report's one-line GPU summary."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from cubinsize.commands.gpus import CoverageGap, Gpus, GpuSupport, Toolchain
from cubinsize.driver.generations import FUTURE
from cubinsize.driver.versions import CAUSE_DESCRIPTIONS, parse_version
from cubinsize.model.architecture import parse_architecture
from cubinsize.output.document import Block, Bullets, Cell, Column, Document, Paragraph, Table
from cubinsize.output.views.cells import NO_VALUE, format_subject
from cubinsize.text import (
    CodeSpan,
    Name,
    Sentence,
    format_count,
    format_list,
    format_size,
    get_items_if,
    get_text_if,
)

_MAX_GAP_ROWS = 4
_STATUS_LABELS = {"native": "native", "jit": "PTX JIT", "partial": "partial", "none": "none"}
_STATUS_FORMATS = {"native": "{} natively", "jit": "{} by PTX JIT", "partial": "{} partially"}


def build_document(result: Gpus) -> Document:
    subject = "Selected code" if result.is_filtered else format_subject(result.snapshot)
    support = _format_support(result)
    verdict = f"runs on {support}" if support else "no kernel that a GPU can load"
    blocks: list[Block] = [Paragraph(t"{subject}: {verdict}.", is_verdict=True)]
    if result.gpus:
        blocks.append(_build_gpus_table(result))
    for kind, title in (("missing", "Missing kernels"), ("stub", "Stubs")):
        if gaps := [gap for gap in result.gaps if gap.kind == kind]:
            blocks.append(_build_gaps_table(result, gaps, title))
    notes = list(_iter_notes(result))
    return [*blocks, *get_items_if(notes, Bullets(notes))]


def build_json(result: Gpus) -> dict[str, object]:
    return {
        "kernels": result.kernels,
        "ready_made_kernels": result.ready_made_kernels,
        **vars(result.toolchain),
        "gpus": result.gpus,
        "gaps": result.gaps,
    }


def build_csv(result: Gpus) -> tuple[list[str], list[list[object]]]:
    header = ["gpu", "products", "status", "missing", "stubs", "jit", "ptx_bytes", "driver"]
    return header, [[*map(_convert_to_counts(support).get, header)] for support in result.gpus]


def get_summary_data(result: Gpus) -> dict[str, object]:
    """Return the report's JSON fields, with kernel counts instead of names."""
    return {**vars(result.toolchain), "gpus": [*map(_convert_to_counts, result.gpus)]}


def _convert_to_counts(gpu: GpuSupport) -> dict[str, object]:
    stubs = None if gpu.stubs is None else len(gpu.stubs)
    return vars(gpu) | {"missing": len(gpu.missing), "stubs": stubs, "jit": len(gpu.jit)}


def format_summary(result: Gpus) -> Sentence:
    if support := _format_support(result):
        return Sentence(f"GPUs: {support}.")
    if result.has_ir:
        return Sentence("GPUs: unknown, because the code is opaque IR.")
    return Sentence("GPUs: none can load any kernel.")


def _format_support(result: Gpus) -> str:
    """List the GPUs by status, and the minimum driver. Return "" if no GPU loads a kernel."""
    ranges = [
        template.format(_format_gpu_ranges(result, names))
        for status, template in _STATUS_FORMATS.items()
        if (names := [support.gpu for support in result.gpus if support.status == status])
    ]
    if not ranges:
        return ""
    versions = {support.driver for support in result.gpus if support.status != "none"}
    known = sorted(filter(None, versions), key=parse_version)
    driver = "unknown"
    if len(known) == len(versions):
        driver = f"{known[0]}+" + get_text_if(len(known) > 1, f" ({known[-1]}+ for some)")
    stubs = get_text_if(any(support.stubs for support in result.gpus), ", with stubs")
    # "natively" is implied if it is the only status.
    return f"{', '.join(ranges).removesuffix(' natively')}{stubs}; driver {driver}"


def _list_toolchain_parts(toolchain: Toolchain) -> list[str]:
    versions = {"CUDA": toolchain.toolkits, "PTX": toolchain.ptx_versions}
    return [
        *(f"{name} {_format_version_range(values)}" for name, values in versions.items() if values),
        *("uncompressed" if codec == "none" else codec for codec in toolchain.codecs),
    ]


def _format_version_range(versions: Sequence[str]) -> str:
    return versions[0] if len(versions) == 1 else f"{versions[0]}-{versions[-1]}"


def _format_gpu_ranges(result: Gpus, names: Collection[str]) -> str:
    """Format `names` as ranges of GPUs that are adjacent in `result.gpus`."""
    runs = groupby((support.gpu for support in result.gpus), names.__contains__)
    return " and ".join(_format_gpu_range([*run]) for is_named, run in runs if is_named)


def _format_gpu_range(run: Sequence[str]) -> str:
    if len(run) == 1:
        return "future GPUs" if run[0] == FUTURE.name else run[0]
    return run[0] + ("+" if run[-1] == FUTURE.name else f"-{parse_architecture(run[-1]).version}")


def _build_gpus_table(result: Gpus) -> Table:
    rows: list[list[Cell]] = []
    for is_unsupported, group in groupby(result.gpus, lambda support: support.status == "none"):
        run = list(group)
        known = [support for support in run if support.gpu != FUTURE.name]
        if is_unsupported and len(known) > 2:
            products = [support.products.partition(",")[0] for support in known if support.products]
            label = _format_gpu_range([support.gpu for support in known])
            rows.append([label, " to ".join(products[:1] + products[-1:]), "none", *[""] * 5])
            run = run[len(known) :]
        rows += map(_build_gpu_row, run)
    columns = [
        *(Column(title, is_number=False) for title in ("GPU", "Examples", "Status")),
        Column("Loads", is_number=False, is_optional=True),
        *map(Column, ("Missing", "Stubs", "PTX", "Driver")),
    ]
    used = [index for index in range(len(columns)) if any(row[index] for row in rows)]
    return Table(
        [columns[index] for index in used], [[row[index] for index in used] for row in rows]
    )


def _build_gpu_row(gpu: GpuSupport) -> list[Cell]:
    cells: list[Cell] = [
        gpu.gpu,
        gpu.products or get_text_if(gpu.gpu == FUTURE.name, "future GPUs"),
    ]
    cells.append(_STATUS_LABELS[gpu.status])
    if gpu.status == "none":
        return [*cells, *[""] * 5]
    sass = [arch.label for arch in map(parse_architecture, gpu.archs) if arch.is_sass]
    return [
        *cells,
        " ".join([*sass, *get_items_if(gpu.ptx_bytes, "PTX")]),
        get_text_if(gpu.missing, f"{len(gpu.missing):,}"),
        NO_VALUE if gpu.stubs is None else get_text_if(gpu.stubs, f"{len(gpu.stubs):,}"),
        get_text_if(gpu.ptx_bytes, format_size(gpu.ptx_bytes)),
        gpu.driver or NO_VALUE,
    ]


def _build_gaps_table(result: Gpus, gaps: list[CoverageGap], title: str) -> Table:
    def build_row(gap: CoverageGap) -> list[Cell]:
        suffix = get_text_if(len(gap.sources) > 1, f" +{len(gap.sources) - 1}")
        source = Sentence(t"{Name(gap.sources[0])}{suffix}") if gap.sources else NO_VALUE
        return [
            Name(gap.template),
            source,
            f"{gap.kernels:,}",
            _format_gpu_ranges(result, gap.gpus),
        ]

    max_rows = _MAX_GAP_ROWS if result.top is None else result.top or len(gaps)
    omitted_gaps = gaps[max_rows:]
    remainder_row: list[Cell] = [
        f"({len(omitted_gaps):,} more)",
        "",
        f"{sum(gap.kernels for gap in omitted_gaps):,}",
        "",
    ]
    columns = [Column(title, False), Column("Source", False), Column("Kernels")]
    rows = [*map(build_row, gaps[:max_rows]), *get_items_if(omitted_gaps, remainder_row)]
    return Table([*columns, Column("On", False)], rows)


def _iter_notes(result: Gpus) -> Iterator[Sentence]:
    supported = [support for support in result.gpus if support.status != "none"]
    if result.gaps:
        has_stubs = any(gap.kind == "stub" for gap in result.gaps)
        stub = get_text_if(has_stubs, "A stub only traps or returns. ")
        yield Sentence(f"{stub}These kernels fail only if launched on those GPUs.")
    if causes := dict.fromkeys(filter(None, (support.driver_cause for support in supported))):
        reasons = format_list([CAUSE_DESCRIPTIONS[cause] for cause in causes], len(causes))
        tool = CodeSpan("nvidia-smi")
        yield Sentence(t"Driver: the minimum CUDA version in {tool}, set by {reasons}.")
    if parts := _list_toolchain_parts(result.toolchain):
        yield Sentence(f"Built with: {', '.join(parts)}.")
    if any(support.stubs is None for support in supported):
        yield Sentence("For stubs and PTX versions, save this snapshot again from the binary.")
    if result.ready_made_kernels:
        kernels = format_count(result.ready_made_kernels, "kernel")
        yield Sentence(f"Skipped: {kernels} in precompiled images that the application loads.")
    if result.has_ir:
        yield Sentence("Skipped: opaque IR, which must be linked before it runs.")
