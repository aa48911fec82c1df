"""Expand the structural macros: those that open a namespace or form a kernel's declaration.

Includes are not followed, so a macro comes from the file itself or else from the nearest header
that defines it. Other macros stay unexpanded: a stray `#define N 4` must not rename a parameter.
"""

import re
from collections import defaultdict
from functools import cache
from itertools import takewhile

from cubinsize.definitions.brackets import split_list
from cubinsize.definitions.preprocess import Macro, PreprocessedSource, preprocess
from cubinsize.definitions.tree import SourceFile
from cubinsize.errors import FormatError

TOKEN = re.compile(r"\w+")
# replaces a namespace macro that the build defines
BUILD_DEFINED_NAMESPACE = "__named_by_the_build__"

_DEFINE = re.compile(rb"#[ \t]*+define[ \t]++(\w++)([^\n\\]*+(?:\\[\s\S]\n?[^\n\\]*+)*+)")
_STRUCTURAL_TOKEN = re.compile(r"\b(?:__global__|namespace|template|typename)\b|##")
_NAMESPACE_NAME = re.compile(r"(\bnamespace\b)([\w\s:]{1,200})(?=\{)")
_NAMESPACE_MACRO_NAME = re.compile(r"(?=[A-Z_\d]+\Z)\w*(?:NAMESPACE|_NS\b|_NS_)")
_PASTE = re.compile(r"##\s*")
_OPENING = re.compile(r"\s*\(")
_MAX_DEPTH = 24
_MAX_HEADERS_PER_MACRO = 16
_WORK_PER_CHARACTER = 64
_MIN_WORK_LIMIT = 1 << 18


class MacroIndex:
    """The macros of a source tree. A header is parsed only when one of its macros is needed."""

    def __init__(self, files: list[SourceFile]) -> None:
        self.get_source = cache(lambda file: preprocess(file.content))
        self.find_in_headers = cache(self._find_nearest)
        self._texts: defaultdict[bytes, list[tuple[SourceFile, bytes]]] = defaultdict(list)
        self._is_structural_by_name: dict[str, bool] = {}
        for file in files:
            for name, text in find_defines(file) if file.is_header else ():
                # For example CUTLASS's `#define cutlass ...`, which few builds enable.
                is_renaming = name.islower() and not text.startswith(b"(")
                if not is_renaming or b"__global__" in text:
                    self._texts[name].append((file, text))

    def expand(self, code: str, file: SourceFile) -> str:
        """Return `code` with structural macros expanded.

        Raise FormatError if the work limit is exceeded.
        """
        expansion = _MacroExpander(self, file, _MIN_WORK_LIMIT + _WORK_PER_CHARACTER * len(code))
        return expansion.expand_namespace_names(expansion.expand(code, 1, ()))

    def _find_nearest(self, name: str, directories: tuple[str, ...]) -> list[Macro]:
        """Return the definitions of `name` in the headers nearest to `directories`."""

        def count_shared_directories(header: SourceFile) -> int:
            pairs = zip(header.path.split("/")[:-1], directories, strict=False)
            return len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])

        headers = {
            file: count_shared_directories(file) for file, _ in self._texts.get(name.encode(), ())
        }
        max_shared = max(headers.values(), default=0)
        nearest = [file for file, shared in headers.items() if shared == max_shared][
            :_MAX_HEADERS_PER_MACRO
        ]
        return [macro for file in nearest for macro in self.get_source(file).macros.get(name, ())]

    def has_structure(self, body: str, depth: int = 0) -> bool:
        """Return whether `body`, once expanded, can affect a declaration's structure."""
        if _STRUCTURAL_TOKEN.search(body) or body.count("{") != body.count("}"):
            return True
        return depth < _MAX_DEPTH and any(
            self.is_structural(token, depth) for token in TOKEN.findall(body)
        )

    def is_structural(self, name: str, depth: int = 0) -> bool:
        if name not in self._is_structural_by_name:
            self._is_structural_by_name[name] = False  # stops recursion in a self-referential macro
            self._is_structural_by_name[name] = any(
                self.has_structure(text.decode(errors="replace"), depth + 1)
                for _, text in self._texts.get(name.encode(), ())
            )
        return self._is_structural_by_name[name]


def find_defines(file: SourceFile) -> list[tuple[bytes, bytes]]:
    """Return (name, following text) of each #define. This quick search does not skip comments."""
    return _DEFINE.findall(file.content)


class _MacroExpander:
    def __init__(self, macros: MacroIndex, file: SourceFile, work_limit: int) -> None:
        self._macros, self._remaining_work = macros, work_limit
        self._directories = tuple(file.path.split("/")[:-1])
        self._source: PreprocessedSource = macros.get_source(file)
        self._is_structural = cache(self._check_structural)

    def expand(self, text: str, line: int, active_macros: tuple[str, ...]) -> str:
        """Expand `text`, which starts at `line`.

        Each expansion stays on the line of its macro's name.
        """
        self._consume_work(len(text) + 1)
        segments: list[str] = []
        copied_end = token_start = 0
        structural = set(filter(self._is_structural, set(TOKEN.findall(text)))).difference(
            active_macros
        )
        for token in TOKEN.finditer(text) if structural else ():
            name = token[0]
            if name not in structural or token.start() < copied_end:
                continue
            line += text.count("\n", token_start, token.start())
            token_start = token.start()
            macro = _select_variant(self._find_variants(name, line))
            if (
                macro
                and len(active_macros) < _MAX_DEPTH
                and (substitution := self._substitute_arguments(macro, text, token.end()))
            ):
                body, end = substitution
                expanded = self.expand(body, line, (*active_macros, name))
                segments += (
                    text[copied_end:token_start],
                    " ",
                    expanded,
                    " ",
                    "\n" * text.count("\n", token_start, end),
                )
                copied_end = end
        return "".join(segments) + text[copied_end:]

    def expand_namespace_names(self, code: str) -> str:
        """Expand any macro in a namespace's name, as in `namespace FLASH_NAMESPACE {`."""

        def expand_token(token: re.Match[str], depth: int = 0) -> str:
            name = token[0]
            variants = self._source.macros.get(name) or self._macros.find_in_headers(
                name, self._directories
            )
            self._consume_work(len(name) + len(variants))
            if not variants:
                return BUILD_DEFINED_NAMESPACE if _NAMESPACE_MACRO_NAME.match(name) else name
            bodies = {macro.body for macro in variants}
            if variants[0].parameters is not None or bodies == {name}:
                return name
            if len(bodies) > 1 or variants[0].is_default or depth > _MAX_DEPTH:
                return BUILD_DEFINED_NAMESPACE
            return TOKEN.sub(lambda inner: expand_token(inner, depth + 1), bodies.pop())

        return _NAMESPACE_NAME.sub(lambda match: match[1] + TOKEN.sub(expand_token, match[2]), code)

    def _check_structural(self, name: str) -> bool:
        local_macros = self._source.macros.get(name)
        if local_macros is None:
            return self._macros.is_structural(name)
        # A macro that wraps another macro of this file may be structural too.
        return any(
            self._macros.has_structure(macro.body)
            or not self._source.macros.keys().isdisjoint(TOKEN.findall(macro.body))
            for macro in local_macros
        )

    def _find_variants(self, name: str, line: int) -> list[Macro]:
        local_macros = self._source.macros.get(name, [])
        variants = [macro for macro in local_macros if macro.first_line < line < macro.last_line]
        variants = variants or (
            [] if local_macros else self._macros.find_in_headers(name, self._directories)
        )
        self._consume_work(len(local_macros) + sum(len(macro.body) + 1 for macro in variants))
        return variants

    def _substitute_arguments(self, macro: Macro, text: str, offset: int) -> tuple[str, int] | None:
        """Return (the body of `macro` with its arguments substituted, the end of the arguments)."""
        values = {}
        if macro.parameters is not None:
            if not (opening := _OPENING.match(text, offset)):
                return None
            if not (argument_list := split_list(text, opening.end() - 1, as_macro=True)):
                self._consume_work(len(text) - offset)
                return None
            arguments = [" ".join(argument.split()) for argument in argument_list[0]]
            offset = argument_list[1]
            for index, parameter in enumerate(macro.parameters):
                matched = arguments[index : None if parameter.endswith("...") else index + 1]
                values[parameter.removesuffix("...").strip() or "__VA_ARGS__"] = ", ".join(matched)

        def substitute_token(token: re.Match[str]) -> str:
            value = values.get(token[0], token[0])
            self._consume_work(len(value))
            return value

        body = TOKEN.sub(substitute_token, macro.body)
        return "".join(segment.rstrip() for segment in _PASTE.split(body)), offset

    def _consume_work(self, work: int) -> None:
        self._remaining_work -= work
        if self._remaining_work < 0:
            raise FormatError("macro expansion exceeds the work limit")


def _select_variant(variants: list[Macro]) -> Macro | None:
    """Select the most informative of the definitions from the branches of an #if.

    A namespace's opening and closing macros then agree. Return None if template heads differ.
    """
    bodies = {"".join(macro.body.split()) for macro in variants}
    if len(bodies) > 1 and any("template" in body or "typename" in body for body in bodies):
        return None

    def get_priority(macro: Macro) -> tuple[bool, int, bool]:
        braces = abs(macro.body.count("{") - macro.body.count("}"))
        return "__global__" in macro.body, braces, bool(macro.body)

    return max(variants, key=get_priority, default=None)
