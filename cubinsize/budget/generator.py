"""Generates the text of a first budget from a build."""

from collections.abc import Iterator
from fractions import Fraction

from cubinsize.arrays import group_pairs, list_unique, to_ints
from cubinsize.budget.configuration import detect_configuration
from cubinsize.budget.editor import NewEntry, format_table_entries, format_toml
from cubinsize.budget.kinds.binaries import generate_setting
from cubinsize.budget.kinds.registry import LIMIT_KINDS
from cubinsize.budget.quantities import compute_generous_limit, format_fraction
from cubinsize.budget.schema import (
    DEFAULT_ENTRY,
    DEFAULT_WARN_AT,
    FORMAT,
    GENERATED,
    Budget,
    Rule,
    get_entry_key,
)
from cubinsize.budget.subjects import BudgetContext
from cubinsize.findings.registry import detect_findings
from cubinsize.model.metrics import METRICS, AnalysisPass
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Snapshot
from cubinsize.text import get_items_if

_TOTAL_METRICS = ("package_bytes", "file_bytes", "bytes", "instructions", "kernels")
_ENTRY_METRICS = {
    "kernel": (
        "instructions",
        "reachable_instructions",
        "registers",
        "stack_bytes",
        "spills",
        "fp64_instructions",
    ),
    "template": ("instantiations", "bytes"),
}
REQUIRED_EXTRAS = AnalysisPass.collect_required(METRICS[name] for name in _ENTRY_METRICS["kernel"])


def generate_budget(snapshot: Snapshot, paths: list[str], headroom: Fraction) -> str:
    context = BudgetContext(snapshot, Budget())
    lines = [
        *_generate_settings(context, paths, headroom),
        *_generate_totals(context, headroom),
        *(line for kind in LIMIT_KINDS for line in kind.generate(context)),
        *_generate_entries(context, headroom),
    ]
    return "".join(f"{line}\n" for line in lines)


def _generate_settings(
    context: BudgetContext, paths: list[str], headroom: Fraction
) -> Iterator[str]:
    yield (
        "# Limits on CUDA binary size. `cubinsize check` fails if a build exceeds one.\n"
        "# `cubinsize check --update` raises those that are exceeded, and `--tighten` lowers\n"
        "# those with excess headroom. Both leave a limit with `fixed = true` alone."
    )
    yield f"format = {FORMAT}"
    if paths:
        yield f"paths = {format_toml(paths)}  # relative to this file; globs allowed"
    yield from generate_setting(context.snapshot)
    configuration = detect_configuration(context)
    if configuration.archs:
        yield f"archs = {format_toml(configuration.archs)}"
    if toolkits := configuration.toolkits:
        yield f"toolkit = {format_toml(toolkits if toolkits[1:] else toolkits[0])}"
    yield (
        f'headroom = "{format_fraction(headroom)}"'
        "  # what --update and --tighten leave above a value"
    )
    if 1 / (1 + headroom) >= DEFAULT_WARN_AT:
        yield 'warn_at = "100%"  # no early warnings: with so little headroom, all would have one'
    if not detect_findings(context.snapshot, only=["device-debug"]):
        yield 'deny = ["device-debug"]  # a build with -G fails'


def _generate_totals(context: BudgetContext, headroom: Fraction) -> Iterator[str]:
    yield "\n[[total]]"
    for metric in _TOTAL_METRICS:
        (known,), (is_lower_bound,) = context.get_subjects(Rule("total")).get_values(metric)
        if known != NONE and (metric == "instructions" or not is_lower_bound):
            yield f"{metric} = {compute_generous_limit(metric, int(known), headroom)[1]}"
            if is_lower_bound:
                yield f"optional = {format_toml([metric])}  # its value is partly unknown"
    yield (
        '# growth = { file_bytes = ["2%", "32 kB"] }  # against --baseline; the larger applies\n'
        "\n# [[kernel]]\n"
        '# growth = { instructions = ["25%", 256] }'
    )


def _generate_entries(context: BudgetContext, headroom: Fraction) -> Iterator[str]:
    catalog, maxima, is_unknown = context.catalog, {}, {}
    for kind, metrics in _ENTRY_METRICS.items():
        subjects = context.get_subjects(Rule(kind))
        for metric in metrics:
            known, is_lower_bound = subjects.get_values(metric)
            maxima[kind, metric] = subjects.find_template_maxima(known)
            is_unknown[kind, metric] = subjects.find_template_maxima(to_ints(is_lower_bound)) > 0
    # Without -rdc a kernel contains its callees, so the two instruction counts are equal.
    is_equal = maxima["kernel", "reachable_instructions"] == maxima["kernel", "instructions"]
    is_equal &= not any(image.is_rdc() for image in context.snapshot.images)

    def format_limits(templates: list[int]) -> dict[str, str]:
        limits, optional_keys = {}, []
        for (kind, metric), values in maxima.items():
            is_redundant = metric == "reachable_instructions" and is_equal[templates].all()
            if (value := int(values[templates].max())) != NONE and not is_redundant:
                key = get_entry_key(kind, metric)
                limits[key] = compute_generous_limit(metric, value, headroom)[1]
                optional_keys += get_items_if(is_unknown[kind, metric][templates].any(), key)
        return limits | ({"optional": format_toml(optional_keys)} if optional_keys else {})

    if templates := list_unique(catalog.template_by_function[catalog.is_kernel]):
        groups = group_pairs((context.get_template_entry(index), index) for index in templates)
        default = format_limits(templates)
        default.pop("optional", None)
        for metric in ("spills", "fp64_instructions"):
            if 2 * (maxima["kernel", metric][templates] == 0).sum() > len(templates):
                default[metric] = "0"  # as for most templates
        yield (
            "\n"
            '# An entry per template, and "*" for a new one. instantiations and\n'
            "# template_bytes limit the whole template, and the other keys each kernel.\n"
            f"[{GENERATED}]"
        )
        entries = {NewEntry(name): format_limits(group) for name, group in groups.items()}
        yield from format_table_entries({NewEntry(DEFAULT_ENTRY): default, **entries})
