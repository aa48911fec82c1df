"""`--drop-duplicate-files`: ship each library once."""

from collections.abc import Iterator

from cubinsize.commands.whatif.actions import make_shell_action
from cubinsize.commands.whatif.changes.base import Advice, BuildStage, ChangeImpact, WhatIfChange
from cubinsize.text import format_count
lazy from cubinsize.commands.whatif.result import GpuTradeoff
lazy from cubinsize.commands.whatif.scope import BuildEdits, ChangeScope
lazy from cubinsize.findings.packaging import find_duplicate_libraries


class DropDuplicateFiles(WhatIfChange[bool]):
    option_help = "without the libraries that equal another"
    stage = BuildStage.SOURCES
    effort = 3
    no_effect_note = "No library equals another."

    def add_edits(self, edits: BuildEdits) -> None:
        self._files = find_duplicate_libraries(self.snapshot)
        edits.removed_files += self._files

    def is_applicable(self, scope: ChangeScope) -> bool:
        return bool(self._files)

    def get_impact(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> ChangeImpact:
        return ChangeImpact("risk")

    def get_advice(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> Iterator[Advice]:
        yield Advice(
            [make_shell_action("rm", list(map(self.payloads.get_path, self._files)))],
            ["Code that links or opens a removed file by name breaks."],
            f"removes {format_count(len(self._files), 'file name')}",
        )
