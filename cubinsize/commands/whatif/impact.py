"""The impact of a combination of changes on the users of the build."""

from collections.abc import Sequence
from typing import NamedTuple

from cubinsize.commands.whatif.constraints import GpuConstraints
from cubinsize.commands.whatif.estimator.prediction import Prediction
from cubinsize.driver.choice import DriverModel
from cubinsize.driver.generations import NOT_LOADABLE, Gpu
from cubinsize.driver.losses import GpuFallback, compute_fallbacks
from cubinsize.driver.support import compute_gpu_support
from cubinsize.model.rows import NONE


class ImpactScore(NamedTuple):
    """Compared lexicographically; lower is better."""

    broken_gpu_count: int
    broken_kernel_count: int
    newest_broken_gpu: int
    risk_count: int
    driver_upgrade_count: int
    jit_gpu_count: int
    fallback_gpu_count: int
    overhead_rank: int


class ImpactEvaluator:
    def __init__(self, driver: DriverModel, constraints: GpuConstraints) -> None:
        self._driver, self._constraints = driver, constraints
        self.supported_gpus = [
            gpu
            for gpu in sorted({*driver.list_gpus(), *constraints.required_gpus})
            if (driver.select_images(gpu).row[driver.is_analyzed] != NONE).any()
        ]
        self._jit_headroom = {
            gpu: max(count - len(compute_gpu_support(driver, gpu).jit), 0)
            for gpu, count in constraints.max_jit_counts.items()
        }
        self._fallbacks: dict[tuple[Gpu, frozenset[str]], list[GpuFallback]] = {}

    def score_steps(self, steps: Sequence[Prediction]) -> ImpactScore | None:
        """Return None if `steps` violate a constraint or break every GPU."""
        affected = [f for gpu in self.supported_gpus for f in self._compute_fallbacks(gpu, steps)]
        broken = [fallback for fallback in affected if fallback.breaks_kernels]
        jit_gpus = {fallback.gpu for fallback in affected if len(fallback.jit)}
        impacts = [impact for step in steps for impact in step.impacts]
        # A change's driver applies to every GPU, and a fallback's only to its own.
        drivers = [impact.required_driver for impact in impacts if impact.required_driver]
        if (
            len(broken) == len(self.supported_gpus) > 0
            or any(map(self._is_violation, affected))
            or any(new > old for new in drivers for old in self._constraints.max_drivers.values())
        ):
            return None
        return ImpactScore(
            len(broken),
            sum(len(fallback.missing) + len(fallback.stubs) for fallback in broken),
            max((fallback.gpu.capability for fallback in broken), default=0),
            sum(impact.cost == "risk" for impact in impacts),
            len(drivers) + sum(bool(fallback.driver) for fallback in affected),
            len(jit_gpus),
            sum(bool(len(fallback.different)) for fallback in affected),
            sum(impact.overhead_rank for impact in impacts),
        )

    def _is_violation(self, fallback: GpuFallback) -> bool:
        gpu, driver = fallback.gpu, fallback.driver
        return (
            (fallback.breaks_kernels and gpu in self._constraints.required_gpus)
            or len(fallback.jit) > self._jit_headroom.get(gpu, len(fallback.jit))
            or (driver is not None and driver > self._constraints.max_drivers.get(gpu, driver))
        )

    def _compute_fallbacks(self, gpu: Gpu, steps: Sequence[Prediction]) -> list[GpuFallback]:
        """Cache by the dropped architectures that `gpu` can load, since no others affect it."""
        scopes = [
            step.scope
            for step in steps
            if any(
                gpu.get_image_priority(arch.label) != NOT_LOADABLE
                for arch in step.scope.dropped_archs
            )
        ]
        key = gpu, frozenset(arch.label for scope in scopes for arch in scope.dropped_archs)
        if key not in self._fallbacks:
            images = {image for scope in scopes for image in scope.dropped_images}
            self._fallbacks[key] = compute_fallbacks(self._driver, images, [gpu]) if images else []
        return self._fallbacks[key]
