"""The `gpus` command: which GPUs run a build, with which driver, and which kernels fail."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, Unpack

from cubinsize.arrays import Bools, Ints, list_unique
from cubinsize.driver.choice import DriverModel
from cubinsize.driver.generations import FUTURE, Gpu
from cubinsize.driver.support import SlotSupport, SupportStatus, compute_gpu_support
from cubinsize.driver.versions import RequirementCause, format_version, parse_version
from cubinsize.images.payload import CUBIN, PTX
from cubinsize.measuring.measure import Inputs, MeasureOptions, measure
from cubinsize.model.architecture import parse_architecture
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.snapshot import Image, Snapshot
from cubinsize.query.group import validate_sort_options
from cubinsize.query.select import Patterns, require_selection, select_rows


@dataclass(frozen=True)
class GpuSupport:
    gpu: str
    products: str
    status: SupportStatus
    missing: list[str]  # names of kernels, as are the next two
    stubs: list[str] | None  # None if the snapshot does not record them
    jit: list[str]
    ptx_bytes: int  # JIT-compiled once all kernels have been used
    archs: list[str]  # of the images that it loads
    driver: str | None  # the minimum CUDA version; None if unknown, or if nothing loads
    driver_cause: RequirementCause | None


@dataclass(frozen=True)
class CoverageGap:
    """Kernels of one template that fail on the same GPUs in the same way."""

    kind: Literal["missing", "stub"]
    template: str
    sources: list[str]
    kernels: int
    gpus: list[str]


@dataclass(frozen=True)
class Toolchain:
    """The toolkits, PTX versions and codecs of the images that some GPU loads."""

    toolkits: list[str]
    ptx_versions: list[str]
    codecs: list[str]


@dataclass(frozen=True, eq=False)
class Gpus:
    """The result of `gpus`. Properties are computed on first access, since a report uses few."""

    view: ClassVar = "gpus"

    snapshot: Snapshot
    is_filtered: bool
    top: int | None  # how many gaps to show
    _driver: DriverModel = field(repr=False)
    _selected: Bools = field(repr=False)  # per slot

    @cached_property
    def _analyzed(self) -> Bools:
        """The slots to analyze. Precompiled kernels count only if the filter selects no others."""
        analyzed = self._selected & self._driver.is_analyzed
        return analyzed if analyzed.any() else self._selected

    @cached_property
    def _supports(self) -> list[SlotSupport]:
        gpus = self._driver.list_gpus() if self._analyzed.any() else []
        return [compute_gpu_support(self._driver, gpu, self._analyzed) for gpu in gpus]

    @cached_property
    def kernels(self) -> int:
        return len(list_unique(self._driver.function[self._analyzed]))

    @cached_property
    def ready_made_kernels(self) -> int:
        """The number of kernels excluded because the application selects their images."""
        return len(list_unique(self._driver.function[self._selected & ~self._analyzed]))

    @property
    def has_ir(self) -> bool:
        """Whether there is unlinked IR, whose kernels cannot be read."""
        return any(
            image.arch and image.kind not in (CUBIN, PTX) and not image.was_linked
            for image in self.snapshot.images
        )

    def iter_failing_functions(self) -> Iterator[tuple[str, str, list[int]]]:
        """Yield each GPU's `missing` and `stubs` as function indices: names are not unique."""
        for support in self._supports:
            for kind, slots in (("missing", support.missing), ("stubs", support.stubs)):
                if slots is not None and len(slots) and support.status != "none":
                    yield support.gpu.name, kind, list_unique(self._driver.function[slots])

    @cached_property
    def gpus(self) -> list[GpuSupport]:
        """Oldest first. Empty if the build has no readable kernel."""
        return [
            GpuSupport(
                support.gpu.name,
                support.gpu.products,
                support.status,
                missing=self._driver.get_kernel_names(support.missing),
                stubs=None
                if support.stubs is None
                else self._driver.get_kernel_names(support.stubs),
                jit=self._driver.get_kernel_names(support.jit),
                ptx_bytes=support.ptx_bytes,
                archs=sorted(
                    {image.arch or "" for image in support.images}, key=parse_architecture
                ),
                driver=support.driver and format_version(support.driver.version),
                driver_cause=support.driver and support.driver.cause,
            )
            for support in self._supports
        ]

    @cached_property
    def toolchain(self) -> Toolchain:
        images: list[Image] = [image for support in self._supports for image in support.images]
        toolkits = {image.toolkit for image in images if image.toolkit}
        versions = {image.ptx_version for image in images if image.ptx_version}
        return Toolchain(
            sorted(toolkits, key=parse_version),
            sorted(versions, key=parse_version),
            sorted({image.codec for image in images}),
        )

    @cached_property
    def gaps(self) -> list[CoverageGap]:
        """The gaps on GPUs that run any kernel: missing kernels first, then by descending count."""
        supported = [support for support in self._supports if support.status != "none"]
        stubs = {support.gpu: support.stubs for support in supported if support.stubs is not None}
        return [
            *self._group_gaps("missing", {support.gpu: support.missing for support in supported}),
            *self._group_gaps("stub", stubs),
        ]

    def _group_gaps(
        self, kind: Literal["missing", "stub"], slots_by_gpu: dict[Gpu, Ints]
    ) -> list[CoverageGap]:
        driver, catalog = self._driver, self.snapshot.catalog
        gpus_by_slot: defaultdict[int, list[Gpu]] = defaultdict(list)
        for gpu, slots in slots_by_gpu.items():
            for slot in slots.tolist():
                gpus_by_slot[slot].append(gpu)
        template = catalog.template.by_row[driver.example_row].tolist()
        groups: defaultdict[tuple[int, tuple[Gpu, ...]], list[int]] = defaultdict(list)
        for slot, gpus in gpus_by_slot.items():
            groups[template[slot], tuple(gpus)].append(slot)
        gaps = [
            CoverageGap(
                kind,
                catalog.template.labels[index],
                driver.get_source_names(slots),
                len(driver.get_kernel_names(slots)),
                [gpu.name for gpu in gpus],
            )
            for (index, gpus), slots in groups.items()
        ]
        return sorted(gaps, key=lambda gap: (gap.gpus == [FUTURE.name], -gap.kernels, gap.template))


def gpus(
    snapshot: Inputs,
    *,
    match: Patterns = (),
    top: int | None = None,
    **options: Unpack[MeasureOptions],
) -> Gpus:
    """Determine, for each GPU generation, which images the driver loads and which kernels fail."""
    validate_sort_options("bytes", top)
    snapshot = measure(snapshot, passes=AnalysisPass(0), **options)
    if match:
        require_selection([snapshot], match, ())
    driver = DriverModel(snapshot)
    return Gpus(
        snapshot, bool(match), top, driver, select_rows(snapshot, match)[driver.example_row]
    )
