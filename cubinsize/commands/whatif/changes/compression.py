"""`--compress`: build with another `--compress-mode`.

The driver that each mode needs is from the nvcc manual's section on that option.
"""

from collections.abc import Iterator

from cubinsize.commands.whatif.actions import Action, make_flag_actions
from cubinsize.commands.whatif.changes.base import (
    Advice,
    BuildStage,
    ChangeImpact,
    Note,
    NoteKind,
    WhatIfChange,
)
from cubinsize.errors import UsageError
from cubinsize.text import CodeSpan, get_items_if, get_text_if
lazy from cubinsize.commands.whatif.compression_settings import (
    BALANCE_MODE,
    SIZE_MODE,
    ToolkitVersion,
    get_mode_compression,
)
lazy from cubinsize.commands.whatif.estimator.prediction import EstimatorOutput
lazy from cubinsize.commands.whatif.payloads import PayloadEntry, PayloadIndex, format_images
lazy from cubinsize.commands.whatif.result import GpuTradeoff
lazy from cubinsize.commands.whatif.scope import BuildEdits, ChangeScope
lazy from cubinsize.driver.versions import ZSTD_DRIVER
lazy from cubinsize.images.payload import PTX

COMPRESS_ALL = "-Xfatbin=-compress-all"
UNCOMPRESSED_FLAGS = ("--no-compress", "--compress-mode=none")
_MODES = ("none", "speed", "balance", "size")  # in ascending order of overhead
_ZSTD_MODES = ("balance", "size")
_FIRST_RELEASE_WITH_MODES = (12, 8)


class SetCompression(WhatIfChange[str]):
    option_help = "with all code compressed: none, speed, balance or size"
    metavar = "MODE"
    stage = BuildStage.COMPRESSION
    effort = 6
    sampling_weight = 8
    rewrites_images = True

    @classmethod
    def parse_value(cls, value: str | None) -> str | None:
        if value is not None and value not in _MODES:
            raise UsageError(f"unknown mode {value!r}; the modes are {', '.join(_MODES)}")
        return value

    @classmethod
    def get_candidates(cls, payloads: PayloadIndex) -> list[str]:
        readable = (entry for entry in payloads.compiled_entries if not entry.is_opaque)
        settings = {payloads.get_compression(entry).settings for entry in readable}
        codecs = {setting.codec for setting in settings}
        can_shrink = {
            "speed": "none" in codecs,
            "balance": codecs - {"zstd"},
            "size": settings - {SIZE_MODE},
        }
        return [mode for mode in can_shrink if can_shrink[mode]]

    def add_edits(self, edits: BuildEdits) -> None:
        for entry in filter(self._is_affected, self.payloads.entries):
            release = self.payloads.get_toolkit(entry)
            edits.new_compression[entry.images[0]] = get_mode_compression(self.value, release)

    def is_applicable(self, scope: ChangeScope) -> bool:
        return bool(self._get_current_modes(scope) - {self.value})

    def get_impact(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> ChangeImpact:
        rank = _MODES.index(self.value)
        # CUDA 13 already needs a newer driver than any mode does.
        if self.value in _ZSTD_MODES and min(self._get_releases(scope)) < (13,):
            return ChangeImpact("driver", ZSTD_DRIVER, rank)
        return ChangeImpact("time" if rank else "nothing", overhead_rank=rank)

    def get_advice(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> Iterator[Advice]:
        tradeoffs, summary = ["Code is decompressed at load time."], "decompression at load"
        if self.value == "none":
            tradeoffs, summary = [], ""
        elif self.value == "size":
            tradeoffs.append("The build takes longer.")
            summary += ", a longer build"
        if self.get_impact(scope, gpus).required_driver:
            toolkit = get_text_if(() in self._get_releases(scope), "nvcc 12.8 and ")
            tradeoffs.append(f"Needs {toolkit}a CUDA 12.4 driver (550) or newer.")
            summary = "a CUDA 12.4 driver"
        yield Advice(self._make_actions(scope), tradeoffs, summary)

    def _make_actions(self, scope: ChangeScope) -> list[Action]:
        """Replace the flags that the build's current compression implies."""
        releases, modes = self._get_releases(scope), self._get_current_modes(scope)
        is_cuda_12 = all(() < release < (13,) for release in releases)
        default_mode = "speed" if is_cuda_12 else "balance"
        images = [
            self.snapshot.images[entry.images[0]]
            for entry in filter(self._is_affected, scope.entries)
        ]
        # By default nvcc compresses PTX and relocatable or -G cubins, and no other cubins.
        is_compressed_by_kind = {
            (image.kind == PTX or image.is_relocatable or image.is_debug(), image.codec != "none")
            for image in images
        }
        has_compress_all = (False, True) in is_compressed_by_kind
        remove = [
            f"--compress-mode={mode}" for mode in sorted(modes - {"none", default_mode, self.value})
        ]
        optional = get_items_if(
            has_compress_all and default_mode in modes - {self.value},
            f"--compress-mode={default_mode}",
        )
        if self.value == "none":
            remove += get_items_if(any(image.shares_stream for image in images), "--concat")
            optional += get_items_if(has_compress_all, COMPRESS_ALL)
            return make_flag_actions(
                remove=remove, remove_if_present=optional, add=["--no-compress"]
            )
        if (True, False) in is_compressed_by_kind:
            remove.append(UNCOMPRESSED_FLAGS[0])
            optional += UNCOMPRESSED_FLAGS[1:]
        elif modes == {"none"}:
            optional += UNCOMPRESSED_FLAGS
        # `--compress-mode=size` compresses every cubin without that flag.
        add = get_items_if("none" in modes or "size" in modes or not has_compress_all, COMPRESS_ALL)
        # Toolkits before 12.8 have no modes, and every driver reads their default.
        add += get_items_if(
            not (is_cuda_12 and self.value == "speed"), f"--compress-mode={self.value}"
        )
        return make_flag_actions(remove=remove, remove_if_present=optional, add=add)

    def _get_current_modes(self, scope: ChangeScope) -> set[str]:
        """Return the mode of each affected payload. zstd at an unknown level counts as none."""
        modes = set()
        for entry in scope.entries:
            if self._is_affected(entry) and not entry.is_opaque:
                model = self.payloads.get_compression(entry)
                is_zstd_mode = model.settings.codec == "zstd" and model.has_matching_level
                zstd_modes = {BALANCE_MODE: "balance", SIZE_MODE: "size"} if is_zstd_mode else {}
                is_lz4 = model.settings.codec == "lz4"
                modes.add("speed" if is_lz4 else zstd_modes.get(model.settings, "none"))
        return modes

    def get_notes(self, scope: ChangeScope, sizes: EstimatorOutput) -> Iterator[Note]:
        skipped = [entry for entry in scope.retained_entries if not self._is_affected(entry)]
        too_old = [entry for entry in skipped if self._lacks_mode(entry) and not entry.is_bare]
        prebuilt = [entry for entry in skipped if entry.is_bare or not self._lacks_mode(entry)]
        has_affected = len(skipped) < len(scope.retained_entries)
        is_rewritten = any(edit.retained_images for edit in sizes.payload_edits)
        notes = []
        if too_old:
            notes.append(
                t"{CodeSpan('--compress-mode')} needs nvcc 12.8, which excludes "
                t"{format_images(too_old)} of older toolkits."
            )
        if prebuilt:
            notes.append(
                t"nvcc compresses only fatbins that it builds, which excludes "
                t"{format_images(prebuilt)}."
            )
        if has_affected and not is_rewritten:
            notes.append(t"The fatbins are already built with compression mode {self.value}.")
        if (sizes.package_bytes.saving or 0) < 0 and self.value != "none":
            notes.append(t"The package grows, since it cannot compress a compressed fatbin.")
        return ((NoteKind.REMARK, note) for note in notes)

    def _get_releases(self, scope: ChangeScope) -> set[ToolkitVersion]:
        return set(map(self.payloads.get_toolkit, filter(self._is_affected, scope.entries)))

    def _lacks_mode(self, entry: PayloadEntry) -> bool:
        """Before `--compress-mode`, nvcc could only switch LZ4 on or off."""
        release = self.payloads.get_toolkit(entry)
        return self.value in _ZSTD_MODES and () < release < _FIRST_RELEASE_WITH_MODES

    def _is_affected(self, entry: PayloadEntry) -> bool:
        is_prebuilt = entry.is_bare or entry.images[0] in self.payloads.prebuilt_images
        return not is_prebuilt and not self._lacks_mode(entry)
