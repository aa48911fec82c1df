"""Reduce a source file to its code and its macros, preserving line numbers.

The build's options are unknown, so all branches of an `#if` are kept, separated by markers. Two
kinds are dropped: a branch that no CUDA build takes, and later branches if each opens a brace.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_COMMENT_OR_LITERAL = re.compile(
    r"//(?:[^\n\\]++|\\.?)*+"
    r"|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?"
    r'|"(?<=R")([^(\s"]{0,16})\(.*?(?:\)\1"|\Z)'
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'(?<![\da-fA-F]')(?:\\.[^'\n]{0,8}|[^'\\\n])'",  # but not the one in 1'000
    re.DOTALL,
)
_DIRECTIVE = re.compile(r"\n[ \t]*+#[ \t]*+(\w*+)((?:[^\n\\]++|\\.?)*+)", re.DOTALL)
_DEFINITION = re.compile(r"\s*(\w+)(?:\(([^)]*)\))?(.*)", re.DOTALL)
_DEFINED = re.compile(r"\bdefined(?:\s*+\(\s*+(\w++)\s*+\)|\s++(\w++))")
_IS_TRUE = {
    **dict.fromkeys(("1", "__cplusplus", "__CUDACC__", "__CUDA_ARCH__"), True),
    **dict.fromkeys(("0", "USE_ROCM", "__HIPCC__", "__HIP_PLATFORM_AMD__"), False),
    **dict.fromkeys(("_CCCL_DOXYGEN_INVOKED", "DOXYGEN_SHOULD_SKIP_THIS"), False),
}
_END_OF_FILE = 1 << 62

# The markers are control characters that count as white space.
_IF, _ELSE, _ENDIF = "\x1c", "\x1d", "\x1e"
_INNERMOST = re.compile(f"{_IF}([^{_IF}{_ENDIF}]*+){_ENDIF}")
_MAX_VARIANTS = 64


@dataclass
class Macro:
    parameters: list[str] | None
    body: str
    is_default: bool  # guarded by its own #ifndef, so the build may override it
    first_line: int
    last_line: int = _END_OF_FILE  # of its #undef


class PreprocessedSource(NamedTuple):
    code: str  # without comments, directives, and the text of literals
    macros: dict[str, list[Macro]]


@dataclass
class _Conditional:
    condition: str
    is_outer_live: bool
    depth: int  # of braces, where it began
    is_resolved: bool = False  # later branches are dropped
    is_marked: bool = False


@dataclass
class _DirectiveState:
    macros: dict[str, list[Macro]] = field(default_factory=dict)
    active_macros: dict[str, list[Macro]] = field(default_factory=dict)
    conditionals: list[_Conditional] = field(default_factory=list)
    is_live: bool = True
    depth: int = 0

    def apply_directive(self, directive: str, arguments: str, line: int) -> str:
        """Apply `directive`, and return the markers that replace it."""
        if directive in ("if", "ifdef", "ifndef"):
            condition = ("!" if directive == "ifndef" else "") + _normalize_condition(arguments)
            self.conditionals.append(_Conditional(condition, self.is_live, self.depth))
            return self._enter_branch(condition)
        if directive in ("elif", "else") and self.conditionals:
            self.conditionals[-1].is_resolved |= self.depth != self.conditionals[-1].depth
            return self._enter_branch(
                _normalize_condition(arguments) if directive == "elif" else "1"
            )
        if directive == "endif" and self.conditionals:
            closed = self.conditionals.pop()
            self.is_live = closed.is_outer_live
            if closed.is_marked:
                return _ENDIF if closed.is_resolved else _ELSE + _ENDIF
        elif directive == "undef" and self.is_live:
            for macro in self.active_macros.pop(arguments.strip(), ()):
                macro.last_line = line
        elif directive == "define" and self.is_live and (match := _DEFINITION.match(arguments)):
            self._define(match[1], match[2], match[3].strip(), line)
        return ""

    def _enter_branch(self, condition: str) -> str:
        conditional, truth = self.conditionals[-1], _evaluate_condition(condition)
        is_eligible = conditional.is_outer_live and not conditional.is_resolved
        self.is_live = is_eligible and truth is not False
        conditional.is_resolved |= truth is True
        if not self.is_live or (truth and not conditional.is_marked):
            return ""
        marker, conditional.is_marked = _ELSE if conditional.is_marked else _IF, True
        return marker

    def _define(self, name: str, parameters: str | None, body: str, line: int) -> None:
        macro = Macro(
            None
            if parameters is None
            else [parameter.strip() for parameter in parameters.split(",")],
            body,
            is_default=bool(self.conditionals) and self.conditionals[-1].condition == f"!{name}",
            first_line=line,
        )
        self.macros.setdefault(name, []).append(macro)
        self.active_macros.setdefault(name, []).append(macro)


def preprocess(content: bytes) -> PreprocessedSource:
    text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    # The leading line break lets a directive on line 1 match like any other.
    segments = _split_at_directives("\n" + _COMMENT_OR_LITERAL.sub(_erase_match, text))
    state, code, line = _DirectiveState(), [], 0
    for directive, arguments, after in segments:
        if directive is not None:
            markers = state.apply_directive(directive, arguments.replace("\\\n", " "), line + 1)
            code.append(markers)
            after = "\n" * (1 + arguments.count("\n")) + after
        lines = after.count("\n")
        line += lines
        code.append(after if state.is_live else "\n" * lines)
        state.depth += code[-1].count("{") - code[-1].count("}")
    return PreprocessedSource(
        "".join(code).replace("\\\n", "\n").replace("\n", "", 1), state.macros
    )


def expand_conditionals(statement: str) -> list[str]:
    """Return one variant of `statement` per combination of the conditionals inside it."""
    variants, pending = [], [statement]
    for _ in range(_MAX_VARIANTS):
        text = pending.pop()
        if match := _INNERMOST.search(text):
            before = text[: match.start()]
            branches = match[1].split(_ELSE)
            after = text[match.end() :]
            blanks = ["\n" * branch.count("\n") for branch in branches]
            for index, branch in enumerate(branches[:_MAX_VARIANTS]):
                pending.append(
                    "".join([before, *blanks[:index], branch, *blanks[index + 1 :], after])
                )
        else:
            variants.append(text)
        if not pending:
            return variants
    return []


def _split_at_directives(text: str) -> list[tuple[str | None, str, str]]:
    """Return (directive, arguments, following code) tuples. The first has no directive."""
    start, *parts = _DIRECTIVE.split(text)
    return [(None, "", start), *zip(parts[::3], parts[1::3], parts[2::3], strict=True)]


def _erase_match(match: re.Match[str]) -> str:
    """Erase a comment or literal. Its line breaks become continuations, which end no directive."""
    text = match[0]
    return (" " if text[0] == "/" else '""') + "\\\n" * text.count("\n")


def _normalize_condition(text: str) -> str:
    """Convert `!defined(A) || defined B` to `!A||B`."""
    return "".join(_DEFINED.sub(r"\1\2", text).split())


def _evaluate_condition(condition: str) -> bool | None:
    if "(" in condition:
        return None
    for operator, decisive in (("||", True), ("&&", False)):
        if operator in condition:
            truths = {_evaluate_condition(operand) for operand in condition.split(operator)}
            return decisive if decisive in truths else None if None in truths else not decisive
    truth = _IS_TRUE.get(condition.removeprefix("!"))
    return None if truth is None else truth != condition.startswith("!")
