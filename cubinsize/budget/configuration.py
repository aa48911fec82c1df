"""Compares the architectures and toolkits of a build with those that its budget expects."""

from dataclasses import dataclass

from cubinsize.arrays import list_unique
from cubinsize.budget.subjects import BudgetContext
from cubinsize.model.architecture import parse_architecture


@dataclass(frozen=True)
class Configuration:
    archs: tuple[str, ...]
    toolkits: tuple[str, ...]  # empty if the build records none, as with PTX alone


@dataclass(frozen=True)
class Mismatch:
    budget: Configuration
    build: Configuration
    lost_archs: tuple[str, ...]
    new_archs: tuple[str, ...]
    has_other_toolkit: bool


def detect_configuration(context: BudgetContext) -> Configuration:
    """Use only images with kernels, because nvcc links in empty cubins for other targets."""
    snapshot, catalog = context.snapshot, context.catalog
    indices = list_unique(
        snapshot.rows.image[catalog.is_kernel_instance | catalog.has_opaque_kernels]
    )
    images = [snapshot.images[index] for index in indices]
    return Configuration(
        tuple(sorted({image.arch for image in images if image.arch}, key=parse_architecture)),
        tuple(sorted({image.toolkit for image in images if image.toolkit})),
    )


def find_mismatch(context: BudgetContext) -> Mismatch | None:
    """Return None for a partial build. A setting that the budget omits accepts any build."""
    expected = Configuration(context.budget.archs, context.budget.toolkits)
    actual = detect_configuration(context)
    lost = tuple(arch for arch in expected.archs if arch not in actual.archs)
    new = tuple(arch for arch in actual.archs if expected.archs and arch not in expected.archs)
    other_toolkit = (
        bool(expected.toolkits and actual.toolkits) and expected.toolkits != actual.toolkits
    )
    differs = (lost or new or other_toolkit) and not context.is_partial
    return Mismatch(expected, actual, lost, new, other_toolkit) if differs else None
