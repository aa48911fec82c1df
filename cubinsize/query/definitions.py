"""Matching of demangled names to definitions in the source.

A definition matches if its namespace and the number and kinds of its parameters do. If several
match, only what they agree on is reported.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cubinsize.model.definitions import (
    ANY_SCOPE,
    PACK,
    Definition,
    SourceLocation,
    TemplateParameter,
)
from cubinsize.model.snapshot import Snapshot
from cubinsize.names.parser import NameScope, QualifiedName, parse_name
from cubinsize.query.arguments import get_all_arguments
from cubinsize.text import get_text_if

_INTEGER = re.compile(r"(?:\((?:(?:un)?signed )?(?:char|short|__int128)\))?-?\d+u?l{0,2}")
_OTHER_VALUE = re.compile(r"\((?!anonymous namespace\)(?:::|$)).*\)-?\w+|[&\d-].*|nullptr|.*\}")
_QUALIFIERS = re.compile(
    r"\b(?:const|volatile|restrict|__restrict(?:__)?|__grid_constant__|struct|class|typename)\b"
)
_LOCAL_TYPE = re.compile(r"'lambda|\$_|(?<!namespace)\)(?: const)?::")
_TOKEN = re.compile(r"\w+|\S")
_BUILT_IN = {"void", "bool", "char", "short", "int", "long", "float", "double", "unsigned"}
_MAX_CANDIDATES = 200  # per name; more could not be disambiguated
_MAX_TYPE_LENGTH = 500  # a longer type is compared verbatim, not by token
_SAMPLE_SIZE = 16
_ANY_PACK = TemplateParameter(None, "value", is_pack=True, accepts_name=True)
_CONSTANT = re.compile(r"C|Int|integral_constant")  # such a type only wraps a value


class DefinitionMatch(NamedTuple):
    names: tuple[str | None, ...]  # one per template argument
    location: SourceLocation | None


class TemplateMatch(NamedTuple):
    names: dict[str, str]  # parameter names by argument position
    location: SourceLocation | None


def locate_definition(
    snapshot: Snapshot, subject: str, source: str | None = None
) -> SourceLocation | None:
    """Return the source location of `subject`, which names a kernel or a template."""
    return DefinitionIndex(snapshot.definitions).locate_subject(snapshot, subject, source)


class DefinitionIndex:
    def __init__(self, definitions: Iterable[Definition]) -> None:
        self._by_name: defaultdict[str, list[Definition]] = defaultdict(list)
        for definition in dict.fromkeys(definitions):
            self._by_name[definition.name].append(definition)

    def __bool__(self) -> bool:
        return bool(self._by_name)

    def locate_subject(
        self, snapshot: Snapshot, subject: str, source: str | None
    ) -> SourceLocation | None:
        """Locate a kernel, whose name ends in a parameter list, or else a template.

        An extern "C" kernel has no parameter list and is its own template.
        """
        if not self:
            return None
        if subject.endswith(")"):
            return self.match_kernel(subject, source).location
        names_and_templates = zip(snapshot.names, snapshot.templates, strict=True)
        return self.match_template(
            [name for name, template in names_and_templates if template == subject]
        ).location

    def match_kernel(self, kernel: str, source: str | None = None) -> DefinitionMatch:
        """Match `kernel`. Its translation unit `source` disambiguates static kernels."""
        name, match = parse_name(kernel), self._match_primary_template(kernel, source)
        for definition in self._find_candidates(name.scopes):
            if definition.specialized_for is None:
                continue
            declared = zip(
                definition.specialized_for or (), name.leaf.arguments or (), strict=False
            )
            comparisons = [_compare_types(*pair, {}) for pair in declared] or _compare_signature(
                definition, name
            )
            if comparisons is not None and False not in comparisons:
                return DefinitionMatch(
                    match.names, definition.location if all(comparisons) else None
                )
        return match

    def match_template(
        self, kernels: Sequence[str], positions: Iterable[str] = ()
    ) -> TemplateMatch:
        """Return the location and the parameter names that all of `kernels` agree on.

        `positions` selects the arguments, as in `2` or `1.3`.
        """
        matches = {
            kernel: self._match_primary_template(kernel, None)
            for kernel in (_sample_overloads(kernels) if self else ())
        }
        names = {}
        for position in positions:
            path = [int(index) - 1 for index in position.split(".")]
            candidate_names = {
                name
                for kernel, match in matches.items()
                for name in self._get_parameter_name(kernel, match.names, path)
            }
            if len(candidate_names) == 1 and (name := candidate_names.pop()):
                names[position] = name
        locations = {match.location for match in matches.values()}
        return TemplateMatch(names, locations.pop() if len(locations) == 1 else None)

    def _match_primary_template(self, kernel: str, source: str | None) -> DefinitionMatch:
        name = parse_name(kernel)
        primaries = [
            definition
            for definition in self._find_candidates(name.scopes)
            if definition.signature is not None and definition.specialized_for is None
        ]
        matches = _select_best_overloads(primaries, name)
        same_source_matches = [
            definition
            for definition in matches
            if source and _get_file_name(definition) == source.partition("#")[0]
        ]
        return _merge_matches(same_source_matches or matches, name.leaf)

    def _get_parameter_name(
        self, text: str, names: Sequence[str | None], path: list[int]
    ) -> list[str | None]:
        """Return [parameter name] for the argument at `path` in `text`, or [] if it is absent."""
        (index, *nested_path), arguments = path, get_all_arguments(parse_name(text))
        if index >= len(arguments):
            return []
        name = names[index] if len(names) == len(arguments) else None
        if not nested_path:
            return [name]
        inner = arguments[index]
        count, leaf = len(get_all_arguments(parse_name(inner))), parse_name(inner).leaf.name
        if leaf == "tuple":  # the parameter names of tuples and constants are uninformative
            return self._get_parameter_name(
                inner, [name and f"{name}[{element}]" for element in range(count)], nested_path
            )
        if _CONSTANT.fullmatch(leaf):
            return self._get_parameter_name(inner, [None] * (count - 1) + [name], nested_path)
        return self._get_parameter_name(inner, self.get_class_parameter_names(inner), nested_path)

    def get_class_parameter_names(self, text: str) -> tuple[str | None, ...]:
        """Return the parameter name of each argument in all scopes of the class `text`."""
        scopes = parse_name(text).scopes
        names: list[str | None] = []
        for count, scope in enumerate(scopes, 1):
            if scope.arguments:
                matches = [
                    definition
                    for definition in self._find_candidates(scopes[:count])
                    if definition.signature is None
                    and _bind_parameter_names(definition, scope) is not None
                ]
                names += _merge_matches(
                    [definition for definition in matches if definition.has_body] or matches, scope
                ).names
        return tuple(names)

    def _find_candidates(self, scopes: Sequence[NameScope]) -> list[Definition]:
        candidates = self._by_name.get(scopes[-1].name, [])
        if len(candidates) > _MAX_CANDIDATES:
            return []
        if len(scopes) == 1 and scopes[0].arguments is None and scopes[0].parameters is None:
            return candidates  # extern "C" hides the namespace
        namespace = tuple(scope.name for scope in scopes[:-1])
        exact = [definition for definition in candidates if definition.namespace == namespace]
        return exact or [
            definition
            for definition in candidates
            if _matches_namespace(definition.namespace, namespace)
        ]


def _sample_overloads(kernels: Sequence[str]) -> list[str]:
    """Sample `kernels` per count of arguments and parameters, so that each overload is included."""
    kernels_by_arity = defaultdict(list)
    for kernel in kernels:
        leaf = parse_name(kernel).leaf
        kernels_by_arity[len(leaf.arguments or ()), len(leaf.parameters or ())].append(kernel)
    return [
        kernel
        for overloads in kernels_by_arity.values()
        for kernel in overloads[:: len(overloads) // _SAMPLE_SIZE + 1]
    ]


def _matches_namespace(pattern: Sequence[str], namespace: Sequence[str]) -> bool:
    prefix_lengths = {0}  # of the namespace prefixes that the pattern matches so far
    for scope in pattern:
        extended_lengths = {
            count + 1
            for count in prefix_lengths
            if count < len(namespace) and scope in (namespace[count], ANY_SCOPE)
        }
        prefix_lengths = (
            extended_lengths | prefix_lengths if scope == ANY_SCOPE else extended_lengths
        )
    return len(namespace) in prefix_lengths


def _bind_parameter_names(definition: Definition, scope: NameScope) -> list[str | None] | None:
    """Return a parameter name per argument of `scope`, or None if `definition` does not match."""
    parameters = definition.parameters
    if parameters is None or scope.arguments is None:
        return [] if parameters is None and scope.arguments is None else None
    packs = [index for index, parameter in enumerate(parameters) if parameter.is_pack]
    if len(packs) > 1:  # a demangled name does not show where one pack ends
        parameters = (*parameters[: packs[0]], _ANY_PACK, *parameters[packs[-1] + 1 :])
    pack_length = len(scope.arguments) - len(parameters) + bool(packs)
    if pack_length < 0 or (pack_length and not packs):
        return None
    bound = [
        (parameter, get_text_if(parameter.is_pack, f"[{index}]"))
        for parameter in parameters
        for index in range(pack_length if parameter.is_pack else 1)
    ]
    if all(map(_accepts_argument, (entry[0] for entry in bound), scope.arguments, strict=True)):
        return [parameter.name and parameter.name + subscript for parameter, subscript in bound]
    return None


def _accepts_argument(parameter: TemplateParameter, argument: str) -> bool:
    if argument in ("true", "false"):
        return parameter.kind in ("flag", "value")
    if _INTEGER.fullmatch(argument):
        return parameter.kind in ("number", "value")
    if _OTHER_VALUE.fullmatch(argument):
        return parameter.kind == "value"
    return parameter.kind == "type" or parameter.accepts_name


def _select_best_overloads(candidates: list[Definition], name: QualifiedName) -> list[Definition]:
    """Return the viable `candidates`, except any whose exact parameter matches another's exceed."""
    exact_matches = {}
    for definition in candidates:
        comparisons = (
            None
            if _bind_parameter_names(definition, name.leaf) is None
            else _compare_signature(definition, name)
        )
        if comparisons is not None and False not in comparisons:
            exact_matches[definition] = {
                index for index, is_same in enumerate(comparisons) if is_same
            }
    return [
        definition
        for definition in exact_matches
        if not any(exact_matches[definition] < other for other in exact_matches.values())
    ]


def _compare_signature(definition: Definition, name: QualifiedName) -> list[bool | None] | None:
    """Compare each parameter's type with that in `name`: True, False, or None if undecidable.

    Return None if the parameter counts differ.
    """
    declared, actual = definition.signature or (), name.leaf.parameters
    if actual is None:
        return []
    # A pack or a macro expands to any number of parameters, so only those before it are compared.
    fixed_count = next(
        (
            index
            for index, parameter in enumerate(declared)
            if PACK in parameter or _is_macro(parameter)
        ),
        None,
    )
    if len(actual) != len(declared) if fixed_count is None else len(actual) < fixed_count:
        return None
    arguments = name.leaf.arguments or ()
    pairs = zip(_bind_parameter_names(definition, name.leaf) or (), arguments, strict=False)
    bindings = {parameter: argument for parameter, argument in pairs if parameter}
    comparisons = [
        _compare_types(*pair, bindings)
        for pair in zip(declared[:fixed_count], actual, strict=False)
    ]
    # After a function-local type, the demangler may substitute the wrong template parameter.
    is_reliable = not any(_LOCAL_TYPE.search(argument) for argument in arguments)
    return comparisons if is_reliable else [comparison or None for comparison in comparisons]


def _is_macro(parameter: str) -> bool:
    identifier = parameter.partition("(")[0]
    return identifier.isupper() and identifier.isidentifier() and len(identifier) > 2


def _compare_types(declared: str, actual: str, bindings: dict[str, str]) -> bool | None:
    """Return whether two types are equal, or None if an alias may hide it.

    `declared` may end in a parameter's name.
    """
    tokens = _tokenize(declared)
    if len(tokens) > 1 and tokens[-1].isidentifier() and tokens[-1] not in _BUILT_IN:
        tokens = tokens if tokens[-2] == ":" else tokens[:-1]
    if max(map(len, [actual, *(bindings.get(token, "") for token in tokens)])) > _MAX_TYPE_LENGTH:
        return (len(tokens) == 1 and bindings.get(tokens[0]) == actual) or None
    actual_tokens = _tokenize(actual)
    is_resolved = all(
        token in _BUILT_IN
        or token in bindings
        or token in ("*", "true", "false")
        or token.isdigit()
        for token in tokens
    )
    declared_tokens = [
        part
        for token in tokens
        for part in (_tokenize(bindings[token]) if token in bindings else [token])
    ]
    if _normalize_tokens(declared_tokens) == _normalize_tokens(actual_tokens):
        return True
    if "(" in actual.replace("(anonymous namespace)", "") or "[" in declared:
        return None
    if is_resolved or (declared_tokens[-1:] == ["*"] and actual_tokens[-1:] != ["*"]):
        return False
    is_less_qualified = actual_tokens[-len(declared_tokens) - 1 :] == [":", *declared_tokens]
    return is_less_qualified or None


def _tokenize(text: str) -> list[str]:
    return _TOKEN.findall(_QUALIFIERS.sub(" ", text))


def _normalize_tokens(tokens: list[str]) -> list[str]:
    """Normalize so that `unsigned` equals `unsigned int`, `long int` `long`, and `64u` `64`."""
    is_sized = not {"unsigned", "long", "short"}.isdisjoint(tokens)
    significant_tokens = (token for token in tokens if not (is_sized and token == "int"))
    return sorted(
        token.rstrip("ul") if token[0].isdigit() else token for token in significant_tokens
    )


def _get_file_name(definition: Definition) -> str:
    return definition.location.file.rpartition("/")[2]


def _merge_matches(matches: list[Definition], scope: NameScope) -> DefinitionMatch:
    """Return the parameter names and the location on which all of `matches` agree."""
    columns = zip(
        *(_bind_parameter_names(definition, scope) or () for definition in matches), strict=True
    )
    names = tuple(column[0] if len(set(column)) == 1 else None for column in columns)
    # Builds often copy headers, so identical copies are represented by the shortest path.
    copies = {
        (
            _get_file_name(definition),
            definition.location.line,
            definition.parameters,
            definition.signature,
        )
        for definition in matches
    }
    locations = sorted(
        (definition.location for definition in matches), key=lambda location: len(location.file)
    )
    return DefinitionMatch(
        names or (None,) * len(scope.arguments or ()),
        locations[0] if 1 in (len(copies), len(set(locations))) else None,
    )
