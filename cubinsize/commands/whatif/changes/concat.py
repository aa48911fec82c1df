"""`--concat`: compress the images of each fatbin together."""

from collections import defaultdict
from collections.abc import Iterator

from cubinsize.commands.whatif.actions import make_flag_actions
from cubinsize.commands.whatif.changes.base import Advice, BuildStage, ChangeImpact, WhatIfChange
from cubinsize.commands.whatif.changes.compression import UNCOMPRESSED_FLAGS
lazy from cubinsize.commands.whatif.compression_settings import get_mode_compression
lazy from cubinsize.commands.whatif.payloads import PayloadEntry
lazy from cubinsize.commands.whatif.result import GpuTradeoff
lazy from cubinsize.commands.whatif.scope import BuildEdits, ChangeScope
lazy from cubinsize.driver.versions import CONCAT_RELEASE
lazy from cubinsize.model.architecture import parse_architecture

_FIRST_MERCURY_CAPABILITY = 100  # nvcc puts the cubins from sm_100 on in a stream of their own


class ConcatenateImages(WhatIfChange[bool]):
    option_help = "with nvcc --concat, which compresses several architectures together"
    stage = BuildStage.COMPRESSION
    effort = 6
    sampling_weight = 4
    rewrites_images = True
    no_effect_note = "--concat needs nvcc 13.4, and several targets that are compressed apart."

    def add_edits(self, edits: BuildEdits) -> None:
        """Requires the edits of `--drop-arch` and `--compress`, which are applied earlier."""
        payloads = self.payloads
        streams: defaultdict[object, list[PayloadEntry]] = defaultdict(list)
        for entry in payloads.compiled_entries:
            if (
                payloads.get_toolkit(entry) >= CONCAT_RELEASE
                and not (entry.is_bare or entry.is_opaque)
                and not edits.dropped_images.issuperset(entry.images)
            ):
                arch = parse_architecture(str(entry.job.payload.images[0].arch))
                is_mercury = arch.is_sass and arch.capability >= _FIRST_MERCURY_CAPABILITY
                streams[entry.file, entry.fatbin, arch.prefix, is_mercury].append(entry)
        self._entries = [entry for group in streams.values() if len(group) > 1 for entry in group]
        # The flag also compresses an image that is alone in its stream.
        for first, *others in streams.values() if self._entries else ():
            if others:
                edits.concatenated_payloads[first.images[0]] = [e.images[0] for e in others]
            compression = payloads.get_compression(first)
            if first.job.payload.codec == "none":
                compression = get_mode_compression("balance", payloads.get_toolkit(first))
            edits.new_compression.setdefault(first.images[0], compression)

    def is_applicable(self, scope: ChangeScope) -> bool:
        return bool(self._entries)

    def get_impact(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> ChangeImpact:
        return ChangeImpact("driver", CONCAT_RELEASE)

    def get_advice(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> Iterator[Advice]:
        # nvcc rejects --concat with --no-compress. `--compress` removes that flag itself.
        is_uncompressed = not scope.request.compress and all(
            entry.job.payload.codec == "none" for entry in self.payloads.compiled_entries
        )
        yield Advice(
            make_flag_actions(
                remove_if_present=UNCOMPRESSED_FLAGS if is_uncompressed else (), add=["--concat"]
            ),
            ["Needs a CUDA 13.4 driver or newer; an older one finds no code."],
            "a CUDA 13.4 driver",
        )
