"""`--strip-host`: remove the host's symbol tables and debug data."""

from collections.abc import Iterator

from cubinsize.commands.whatif.actions import Action, make_shell_action
from cubinsize.commands.whatif.changes.base import Advice, WhatIfChange
from cubinsize.text import CodeSpan, Sentence, get_text_if
lazy from cubinsize.commands.whatif.result import GpuTradeoff
lazy from cubinsize.commands.whatif.scope import BuildEdits, ChangeScope
lazy from cubinsize.model.contents import STRIPPED_PARTS

_CMAKE_ARGUMENTS = ("--install", "build", "--strip")


class StripHost(WhatIfChange[bool]):
    option_help = "without the host's symbol tables and debug data"
    estimates_host_bytes = True
    no_effect_note = "The host code is already stripped."

    def add_edits(self, edits: BuildEdits) -> None:
        edits.removed_host_parts.update(STRIPPED_PARTS)

    def is_applicable(self, scope: ChangeScope) -> bool:
        return bool(self._find_unstripped_files(scope))

    def get_advice(self, scope: ChangeScope, gpus: list[GpuTradeoff]) -> Iterator[Advice]:
        files, actions = self._find_unstripped_files(scope), []
        if linked_paths := [path for path, is_link_input in files.items() if not is_link_input]:
            order = get_text_if(self.payloads.is_wheel, ", before auditwheel")
            actions.append(make_shell_action("strip --strip-unneeded", linked_paths, order))
            command = CodeSpan(" ".join(["cmake", *_CMAKE_ARGUMENTS]))
            actions.append(Action("cmake", [], [*_CMAKE_ARGUMENTS], Sentence(t"run {command}")))
        # A linker needs the symbols of an object, and CMake never strips a static archive.
        if object_paths := [path for path, is_link_input in files.items() if is_link_input]:
            actions.append(make_shell_action("strip --strip-debug", object_paths))
        yield Advice(
            actions,
            ["Host backtraces and profiles lose the names of internal functions."],
            "fewer names in host backtraces",
        )

    def _find_unstripped_files(self, scope: ChangeScope) -> dict[str, bool]:
        """Return, by path, whether each file is an object or a static archive."""
        tree, removed_names = self.snapshot.file_tree, {f.name for f in scope.edits.removed_files}
        names = {
            content.name if content.file is None else tree.node_by_file[content.file].name
            for content in tree.shipped_contents
            if not content.parts.keys().isdisjoint(STRIPPED_PARTS)
        }
        return {
            self.payloads.get_path(file): file.is_link_input
            for file in tree.shipped_files
            if file.name in names and file.name not in removed_names
        }
