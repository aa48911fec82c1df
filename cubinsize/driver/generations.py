"""The GPU generations, and which architectures each can load."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from cubinsize.errors import UsageError
from cubinsize.model.architecture import Architecture, normalize_arch_selector, parse_architecture

_PRODUCTS = {
    50: "GTX 750",
    52: "M40, GTX 900",
    60: "P100",
    61: "P40, GTX 10",
    70: "V100",
    75: "T4, RTX 20",
    80: "A100, A30",
    86: "A10, RTX 30",
    89: "L4, L40, RTX 40",
    90: "H100, H200",
    100: "B200",
    103: "B300",
    120: "RTX 50",
    121: "DGX Spark",
}
# NVIDIA guarantees no binary compatibility to or from these. They are listed only if a build
# targets them, since they also need a host library for their own CPU.
_TEGRA = {
    53: "Jetson Nano",
    62: "Jetson TX2",
    72: "Jetson Xavier",
    87: "Jetson Orin",
    88: "",  # it has no public product, and nvlink treats it as it does 87
    110: "Jetson Thor",
}
# Products that the tables above omit for brevity.
_OTHER_PRODUCTS = {86: "A40, A10G, A16", 89: "L40S", 90: "GH200, H20, H800", 100: "B100, GB200"}
_RENUMBERED = {101: 110}  # by CUDA 13
NOT_LOADABLE = -1
_SUFFIXES = ("", "f", "a")  # in ascending order of the driver's preference


class Gpu(NamedTuple):
    capability: int  # 90 for compute capability 9.0

    @property
    def name(self) -> str:
        return "future" if self == FUTURE else f"sm_{self.capability}"

    @property
    def products(self) -> str:
        return _PRODUCTS.get(self.capability) or _TEGRA.get(self.capability, "")

    @property
    def title(self) -> str:
        if self == FUTURE:
            return "Future GPUs"
        return f"{self.name} GPUs ({self.products})" if self.products else f"{self.name} GPUs"

    def get_image_priority(self, arch: str | None) -> int:
        """Return the priority of `arch`. The driver loads a fatbin's highest-priority image."""
        target = parse_architecture(arch or "")
        capability, suffix = _get_capability(target), target.suffix
        if not is_loadable(arch) or capability > self.capability:
            return NOT_LOADABLE
        if capability != self.capability and (suffix or target.is_sass):
            is_same_family = capability // 10 == self.capability // 10
            if suffix == "a" or not is_same_family or _TEGRA.keys() & {capability, self.capability}:
                return NOT_LOADABLE
        # Any SASS before any PTX.
        rank = capability + FUTURE.capability if target.is_sass else capability
        return rank * len(_SUFFIXES) + _SUFFIXES.index(suffix)


FUTURE = Gpu(1000)  # of a family that no build targets


def is_loadable(arch: str | None) -> bool:
    """Return whether `arch` is SASS or PTX. The capability bound also bounds the list of GPUs."""
    target = parse_architecture(arch or "")
    return not target.is_ir and target.capability < FUTURE.capability


def parse_gpu(text: str) -> Gpu:
    """Parse `sm_90`, `90`, `9.0`, a product such as `H100` or `RTX 4090`, or `future`."""
    if text.strip().lower() == FUTURE.name:
        return FUTURE
    for capability, products in (*_PRODUCTS.items(), *_TEGRA.items(), *_OTHER_PRODUCTS.items()):
        if products and _normalize_product(text) in map(_normalize_product, products.split(",")):
            return Gpu(capability)
    try:
        target = parse_architecture(normalize_arch_selector(text))
    except UsageError:
        target = parse_architecture("")
    capability = _get_capability(target)
    if not target.is_sass or target.suffix or not 10 <= capability < FUTURE.capability:
        example = f"sm_{capability}" if 10 <= capability < FUTURE.capability else "sm_90"
        raise UsageError(f"{text!r} is no GPU; write it like {example}, or future")
    return Gpu(capability)


def _normalize_product(name: str) -> str:
    """Reduce a GeForce model to its series. The RTX 4000 and 5000 are in other generations."""
    return re.sub(r"^([rg]tx\d\d)[5-9]0(ti)?$", r"\1", re.sub(r"[ _-]", "", name.lower()))


def list_gpus_for_archs(archs: Iterable[str]) -> list[Gpu]:
    """Return the known generations, those that `archs` target, and `FUTURE`, oldest first."""
    capabilities = {
        _get_capability(parse_architecture(arch)) for arch in archs if is_loadable(arch)
    }
    return sorted({*map(Gpu, capabilities | _PRODUCTS.keys()), FUTURE})


def _get_capability(arch: Architecture) -> int:
    return _RENUMBERED.get(arch.capability, arch.capability)
