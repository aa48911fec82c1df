"""Edits to a build that a script can apply, each with the sentence that describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from cubinsize.text import (
    CodeSpan,
    Sentence,
    Text,
    format_list,
    format_names,
    get_items_if,
    join_text,
)

Tool = Literal["nvcc", "cmake", "torch", "shell"]

_FLAG_VARIABLES: dict[Tool, str] = {"cmake": "CMAKE_CUDA_FLAGS", "torch": "extra_compile_args"}
_MAX_LISTED_FLAGS = 2


@dataclass(frozen=True)
class Action:
    """The arguments to remove wherever they occur, and to add. See docs/whatif.md."""

    tool: Tool
    remove: list[str]
    add: list[str]
    description: Sentence
    sources: list[str] = field(default_factory=list)  # empty if it applies to all source files


def make_flag_actions(
    *,
    remove: Sequence[str] = (),
    remove_if_present: Sequence[str] = (),
    add: Sequence[str] = (),
    sources: Sequence[str] = (),
    tools: Sequence[Tool] = ("nvcc", "cmake", "torch"),
) -> list[Action]:
    """Return an edit of nvcc's flags for each of `tools`.

    The binary proves that the build has the flags in `remove`, but not those in
    `remove_if_present`.
    """
    added = CodeSpan(" ".join(add))
    removed = format_list([Sentence(CodeSpan(flag)) for flag in remove], len(remove))
    text: Text = t"add {added}"
    if len(remove) > _MAX_LISTED_FLAGS and all(flag.startswith("-gencode") for flag in remove):
        targets = [flag.rpartition("=")[2] for flag in remove]
        removed = Sentence(t"the {CodeSpan('-gencode')} of {format_list(targets, len(targets))}")
    if remove:
        text = t"replace {removed} with {added}" if add else t"remove {removed}"
    if sources:
        text = t"{text} for {format_names(sources)}"
    if remove_if_present:
        flags = list(remove_if_present)
        if len(flags) > _MAX_LISTED_FLAGS:
            flags = list(dict.fromkeys(flag.partition("=arch")[0] for flag in flags))
        optional = join_text(map(CodeSpan, flags), " or ")
        text = t"{text}, without any {'other ' if flags == ['-gencode'] else ''}{optional}"

    def make_action(tool: Tool) -> Action:
        arguments = [[*remove, *remove_if_present], list(add)]
        variable = _FLAG_VARIABLES.get(tool)
        if tool == "cmake":
            arguments = [get_items_if(old, f"-D{variable}={' '.join(old)}") for old in arguments]
        description = Sentence(t"in {CodeSpan(variable)}, {text}" if variable else text)
        return Action(tool, arguments[0], arguments[1], description, list(sources))

    return list(map(make_action, tools))


def make_variable_action(tool: Tool, variable: str, old: str, new: str) -> Action:
    """Set `variable` to `new`, or if that is empty, remove the elements in `old` from it."""
    prefix = f"{'-D' if tool == 'cmake' else ''}{variable}="
    assignment = CodeSpan(f'{variable}="{new}"' if ";" in new else f"{variable}={new}")
    text = t"set {assignment}" if new else t"remove {CodeSpan(old)} from {CodeSpan(variable)}"
    return Action(
        tool, get_items_if(old, prefix + old), get_items_if(new, prefix + new), Sentence(text)
    )


def make_shell_action(command: str, paths: Sequence[str], suffix: str = "") -> Action:
    names = format_names((path.rpartition("/")[2] for path in paths), 2)
    operands = [f"./{path}" if path.startswith("-") else path for path in paths]
    description = Sentence(t"run {CodeSpan(command)} on {names}{suffix}")
    return Action("shell", [], [*command.split(), *operands], description)
