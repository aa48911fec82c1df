"""The effect of dropping images on each GPU, as data and as text."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from cubinsize.arrays import Ints
from cubinsize.commands.whatif.changes.base import Cost
from cubinsize.commands.whatif.result import GpuTradeoff
from cubinsize.driver.choice import DriverModel
from cubinsize.driver.generations import FUTURE
from cubinsize.driver.losses import compute_fallbacks
from cubinsize.driver.versions import format_version, parse_version
from cubinsize.model.architecture import parse_architecture
from cubinsize.text import Sentence, format_count, format_list, format_names, get_text_if

_MAX_GPUS_WITH_PRODUCTS = 3


def compute_gpu_tradeoffs(
    driver: DriverModel, dropped_images: Collection[int]
) -> list[GpuTradeoff]:
    """Return a trade-off for each GPU that currently loads one of `dropped_images`."""
    catalog = driver.snapshot.catalog

    def get_kernel_names(functions: Ints) -> list[str]:
        return [catalog.function.labels[function] for function in functions.tolist()]

    tradeoffs = []
    for fallback in compute_fallbacks(driver, dropped_images, driver.list_gpus()):
        missing = fallback.missing if fallback.has_code else fallback.missing[:0]
        counts = np.bincount(catalog.template_by_function[np.append(missing, fallback.stubs)])
        sorted_templates = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        tradeoffs.append(
            GpuTradeoff(
                fallback.gpu.name,
                fallback.gpu.products,
                loses_all=not fallback.has_code,
                missing=get_kernel_names(missing),
                stubs=get_kernel_names(fallback.stubs),
                templates=[catalog.template.labels[index] for index in sorted_templates.tolist()],
                jit=len(fallback.jit),
                same=len(fallback.same),
                different=len(fallback.different),
                archs=fallback.archs,
                driver=fallback.driver and format_version(fallback.driver),
            )
        )
    return tradeoffs


def format_tradeoffs(tradeoffs: list[GpuTradeoff]) -> Iterator[Sentence]:
    """Yield one sentence per group of GPUs with the same outcome, most severe first."""
    gpus_by_outcome: defaultdict[Sentence, list[GpuTradeoff]] = defaultdict(list)
    for tradeoff in sorted(tradeoffs, key=lambda entry: (not entry.loses_all, not entry.templates)):
        gpus_by_outcome[_format_outcome(tradeoff)].append(tradeoff)
    for outcome, gpus in gpus_by_outcome.items():
        yield Sentence(t"{_format_gpu_names(gpus)} {outcome}.")


def _format_gpu_names(gpus: list[GpuTradeoff]) -> str:
    if [tradeoff.gpu for tradeoff in gpus] == [FUTURE.name]:
        return "Future GPUs"
    products = ", ".join(tradeoff.products for tradeoff in gpus if tradeoff.products)
    examples = get_text_if(products and len(gpus) <= _MAX_GPUS_WITH_PRODUCTS, f" ({products})")
    return f"{format_list([tradeoff.gpu for tradeoff in gpus], len(gpus))} GPUs{examples}"


def _format_outcome(tradeoff: GpuTradeoff) -> Sentence:
    if tradeoff.loses_all:
        return Sentence("can no longer run this code")
    if not tradeoff.templates:
        return Sentence(_format_fallback(tradeoff))
    missing_count, stub_count = len(tradeoff.missing), len(tradeoff.stubs)
    reason = f"{missing_count:,} without code and {stub_count:,} with only a stub"
    if not (missing_count and stub_count):
        reason = "no code is left" if missing_count else "only a stub is left"
    broken = f"can no longer run {format_count(missing_count + stub_count, 'kernel')} ({reason}): "
    return Sentence(t"{broken}{format_names(tradeoff.templates, 1)}")


def _format_fallback(tradeoff: GpuTradeoff) -> str:
    """Describe the images that the kernels which still work fall back to."""
    sass = [arch for arch in tradeoff.archs if parse_architecture(arch).is_sass]
    ptx = [arch for arch in tradeoff.archs if arch not in sass]
    parts = []
    if sass:
        kernels = format_count(tradeoff.same + tradeoff.different, "kernel")
        same = f", where {tradeoff.same:,} of {kernels} have identical instructions"
        parts.append(
            f"the {format_list(sass)} code{get_text_if(tradeoff.same + tradeoff.different, same)}"
        )
    if ptx:
        kernels = get_text_if(sass and tradeoff.jit, f" for {format_count(tradeoff.jit, 'kernel')}")
        parts.append(f"PTX JIT from {format_list(ptx)}{kernels}")
    driver = get_text_if(tradeoff.driver, f", and then need a CUDA {tradeoff.driver} driver")
    return f"fall back to {', and to '.join(parts)}{driver}" if parts else "lose only stubs"


def classify_cost(tradeoffs: list[GpuTradeoff]) -> Cost:
    if any(tradeoff.breaks_kernels for tradeoff in tradeoffs):
        return "gpu"
    if any(tradeoff.driver for tradeoff in tradeoffs):
        return "driver"
    return (
        "time" if any(tradeoff.jit or tradeoff.different for tradeoff in tradeoffs) else "nothing"
    )


def format_short_tradeoff(tradeoffs: list[GpuTradeoff]) -> str:
    """Describe only the most severe effect on any GPU."""

    def format_gpus(group: list[GpuTradeoff]) -> Sentence:
        return format_list([tradeoff.gpu for tradeoff in group])

    if lost := [tradeoff for tradeoff in tradeoffs if tradeoff.loses_all]:
        products = get_text_if(len(lost) == 1 and lost[0].products, f" ({lost[0].products})")
        return f"loses {format_gpus(lost)}{products or ' GPUs'}"
    if broken := [tradeoff for tradeoff in tradeoffs if tradeoff.breaks_kernels]:
        max_kernel_count = max(len(tradeoff.missing) + len(tradeoff.stubs) for tradeoff in broken)
        return (
            f"breaks {get_text_if(len(broken) > 1, 'up to ')}"
            f"{format_count(max_kernel_count, 'kernel')} on {format_gpus(broken)}"
        )
    if jit_gpus := [tradeoff for tradeoff in tradeoffs if tradeoff.jit]:
        driver = max(
            filter(None, (tradeoff.driver for tradeoff in jit_gpus)), key=parse_version, default=""
        )
        return f"PTX JIT on {format_gpus(jit_gpus)}{get_text_if(driver, f', by a {driver} driver')}"
    if fallback_gpus := [tradeoff for tradeoff in tradeoffs if tradeoff.different]:
        archs = format_list(
            [*dict.fromkeys(arch for tradeoff in fallback_gpus for arch in tradeoff.archs)]
        )
        return f"{archs} code runs on {format_gpus(fallback_gpus)}"
    return (
        f"the same instructions run on {format_gpus(tradeoffs)}" if tradeoffs else "no GPU loads it"
    )
