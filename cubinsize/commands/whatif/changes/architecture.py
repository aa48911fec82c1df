"""`--drop-arch`: remove targets, and spell the new list for nvcc, CMake and PyTorch."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from cubinsize.commands.whatif.actions import Action, Tool, make_flag_actions, make_variable_action
from cubinsize.commands.whatif.changes.base import (
    Advice,
    BuildStage,
    ChangeImpact,
    Note,
    NoteKind,
    WhatIfChange,
)
from cubinsize.text import (
    CodeSpan,
    Text,
    format_count,
    format_list,
    format_size,
    get_items_if,
    get_text_if,
)
lazy from cubinsize.commands.whatif.estimator.prediction import EstimatorOutput
lazy from cubinsize.commands.whatif.gpu_tradeoffs import (
    classify_cost,
    format_short_tradeoff,
    format_tradeoffs,
)
lazy from cubinsize.commands.whatif.payloads import PayloadIndex
lazy from cubinsize.commands.whatif.result import GpuTradeoff
lazy from cubinsize.commands.whatif.scope import BuildEdits, ChangeScope
lazy from cubinsize.model.architecture import Architecture, parse_architecture
lazy from cubinsize.model.snapshot import Image
lazy from cubinsize.query.select import Patterns, parse_arch_selectors, require_selection

_UNKNOWN_TO_TORCH = (88, 101)  # as of PyTorch 2.14


class DropArchitectures(WhatIfChange[tuple[str, ...]]):
    option_help = "without this SASS (sm_75) or PTX (compute_90); may be repeated"
    metavar = "ARCH"
    stage = BuildStage.TARGETS
    effort = 7

    @classmethod
    def parse_value(cls, value: Patterns) -> tuple[str, ...]:
        return tuple(dict.fromkeys(parse_arch_selectors(value)))

    @classmethod
    def get_candidates(cls, payloads: PayloadIndex) -> Iterator[tuple[str, ...]]:
        images = payloads.snapshot.images
        labels = {str(images[i].arch) for entry in payloads.compiled_entries for i in entry.images}
        archs = sorted(map(parse_architecture, labels))
        for arch in archs:
            if not all(other.matches_any([arch.label]) for other in archs):
                yield (arch.label,)

    def validate_value(self) -> None:
        for selector in self.value:
            require_selection([self.snapshot], (), selector)

    def add_edits(self, edits: BuildEdits) -> None:
        images, archs = self.snapshot.images, self.snapshot.catalog.architectures
        labels = {arch.label for arch in archs if arch.matches_any(self.value)}
        self._matches = {index for index, image in enumerate(images) if image.arch in labels}
        edits.dropped_images |= self._matches - self.payloads.prebuilt_images

    def is_applicable(self, scope: ChangeScope) -> bool:
        return bool(scope.dropped_images)

    def get_impact(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> ChangeImpact:
        drops_ir = any(arch.is_ir for arch in scope.dropped_archs)
        return ChangeImpact("kernels" if drops_ir else classify_cost(gpus))

    def get_advice(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> Iterator[Advice]:
        tradeoffs, summary = list[Text](format_tradeoffs(gpus)), format_short_tradeoff(gpus)
        if ir_labels := [arch.label for arch in scope.dropped_archs if arch.is_ir]:
            tradeoffs.append(
                t"The IR for {format_list(ir_labels)} can no longer be linked at run time."
            )
            summary = "no linking at run time"
        dropped, targets = scope.dropped_archs, self._get_common_targets()
        actions = make_flag_actions(remove=self._format_gencodes(dropped), tools=["nvcc"])
        actions += self._make_list_actions("cmake", dropped, targets)
        actions += self._make_list_actions("torch", dropped, targets)
        yield Advice(actions, tradeoffs or ["None: every GPU loads other code."], summary)

    def get_notes(self, scope: ChangeScope, sizes: EstimatorOutput) -> Iterator[Note]:
        prebuilt = self._matches & self.payloads.prebuilt_images
        if indices := [i for entry in scope.entries for i in entry.images if i in prebuilt]:
            stored_size = format_size(
                sum(self.snapshot.images[index].stored_bytes for index in indices)
            )
            subject = format_count(len(indices), "precompiled image")
            yield NoteKind.REMARK, t"No {CodeSpan('-gencode')} removes {subject} ({stored_size})."

    def _get_common_targets(self) -> list[Architecture]:
        """Return the targets if all translation units have the same, and none of them is IR.

        Otherwise a complete new list would add targets to some units.
        """
        labels_by_fatbin: defaultdict[tuple[int, int], set[str]] = defaultdict(set)
        for image in self._compiled_images:
            labels_by_fatbin[image.file, image.fatbin].add(str(image.arch))
        label_sets = set(map(frozenset, labels_by_fatbin.values()))
        archs = sorted(map(parse_architecture, label_sets.pop())) if len(label_sets) == 1 else []
        return [] if any(arch.is_ir for arch in archs) else archs

    @cached_property
    def _compiled_images(self) -> list[Image]:
        """The images that a `-gencode` produced. The device link writes no PTX."""
        indices = self.snapshot.images_with_functions - self.payloads.prebuilt_images
        return [image for index in indices if not (image := self.snapshot.images[index]).is_linked]

    def _get_virtual_capabilities(self, arch: Architecture) -> set[int]:
        return {
            image.virtual_capability
            for image in self._compiled_images
            if image.arch == arch.label and image.virtual_capability
        } or {arch.capability}

    def _format_gencodes(self, archs: list[Architecture]) -> list[str]:
        flags = []
        for arch in archs:
            for capability in sorted(self._get_virtual_capabilities(arch)):
                virtual, code = arch.version, arch.label
                if capability != arch.capability and arch.suffix == "f":
                    virtual, code = f"{capability}f", code.removesuffix("f")
                elif capability != arch.capability:
                    virtual = str(capability)
                flags.append(f"-gencode=arch=compute_{virtual},code={code}")
        return flags

    def _make_list_actions(
        self, tool: Tool, dropped: list[Architecture], targets: list[Architecture]
    ) -> list[Action]:
        """Edit the architecture list of `tool`, or its flags if the list cannot spell a target."""
        variable, format_targets = _LIST_FORMATS[tool]
        retained = [arch for arch in targets if arch not in dropped]
        old = targets if retained else dropped
        old_list, new_list = format_targets(old), format_targets(retained)
        # PyTorch rejects a family target, and so does CMake before 3.31.8.
        is_spellable = all(
            not arch.is_ir
            and arch.suffix != "f"
            and self._get_virtual_capabilities(arch) == {arch.capability}
            for arch in old
        )
        if tool == "torch" and not retained:  # an element such as 9.0+PTX stands for two targets
            archs = self.snapshot.catalog.architectures
            is_spellable &= all(
                (arch.counterpart in archs) <= (arch.counterpart in old) for arch in old
            )
        if is_spellable and old_list and (new_list or not retained):
            return [make_variable_action(tool, variable, old_list, new_list)]
        if not retained:
            return make_flag_actions(remove=self._format_gencodes(dropped), tools=[tool])
        actions = make_flag_actions(
            remove_if_present=self._format_gencodes(targets),
            add=self._format_gencodes(retained),
            tools=[tool],
        )
        # PyTorch ignores its list if a flag names an architecture.
        return actions + get_items_if(
            tool == "cmake", make_variable_action(tool, variable, "", "OFF")
        )


def _format_cmake_list(archs: list[Architecture]) -> str:
    return ";".join(f"{arch.version}-{'real' if arch.is_sass else 'virtual'}" for arch in archs)


def _format_torch_list(archs: list[Architecture]) -> str:
    """Return an empty string for PTX without its SASS, or a target that PyTorch does not know."""
    if any(
        arch.capability in _UNKNOWN_TO_TORCH or not (arch.is_sass or arch.counterpart in archs)
        for arch in archs
    ):
        return ""
    return ";".join(
        arch.dotted_version + get_text_if(arch.counterpart in archs, "+PTX")
        for arch in archs
        if arch.is_sass
    )


_LIST_FORMATS = {
    "cmake": ("CMAKE_CUDA_ARCHITECTURES", _format_cmake_list),
    "torch": ("TORCH_CUDA_ARCH_LIST", _format_torch_list),
}
