"""Pairs kernels whose template arguments name a renamed type.

CUB's `DeviceReducePolicy` became `policy_hub`, which changed hundreds of names and their code. Such
an identifier occurs in the template's names on only one side. With those identifiers masked, the
old and the new name are equal, and many other pairs differ by the same identifiers.
"""

import re
import string
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cubinsize.arrays import group_pairs
from cubinsize.model.rows import NONE
from cubinsize.names.parser import parse_leading_arguments, strip_namespaces
from cubinsize.pairing.matching import NEW, OLD, BipartiteMatching, KeyFunction

_MIN_PAIRS = 4  # fewer may be unrelated removed and added instantiations
_TOKEN = re.compile(r"\w+|[^\w ]")
_WITHOUT_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation.replace("_", ""), " "))
# A change between any of these is a different instantiation, never a rename.
_LITERAL_OR_BUILTIN_TYPE = re.compile(
    r"\d\w*|lambda\d*|true|false|void|bool|(un)?signed|(u?(char|short|int|long)|float|double)\d?"
    r"|const|volatile|__int128|_Float\d+|_*(nv_)?(half|bfloat|tfloat|fp|float_e)\w*"
    r"|Half|BFloat16|Float[48]_\w+"
)

Tokens = tuple[str, ...]
MaskFunction = Callable[[Tokens, set[str]], Tokens]


class TypeSubstitution(NamedTuple):
    old: tuple[str, ...]  # the removed identifiers
    new: tuple[str, ...]


class _UnpairedFunction(NamedTuple):
    side: int
    function_index: int
    arguments: Tokens


def pair_by_substitution(
    matching: BipartiteMatching, names: Sequence[Sequence[str]], get_template: KeyFunction
) -> dict[int, TypeSubstitution]:
    """Return the substitution of each new function that gets paired. `names` is per side."""
    templates = list(_iter_unpaired_templates(matching, names, get_template))
    paired: dict[int, TypeSubstitution] = {}
    for mask in (_mask_identifiers, _drop_arguments):
        candidates = [
            candidate
            for one_sided_identifiers, functions in templates
            for candidate in _iter_candidate_pairs(matching, functions, one_sided_identifiers, mask)
        ]
        support = Counter(substitution for _, _, substitution in candidates)
        support.update(paired.values())
        for old, new, substitution in candidates:
            if support[substitution] >= _MIN_PAIRS:
                matching.add_pair(old, new)
                paired[new] = substitution
    return paired


def _iter_unpaired_templates(
    matching: BipartiteMatching, names: Sequence[Sequence[str]], get_template: KeyFunction
) -> Iterator[tuple[set[str], list[_UnpairedFunction]]]:
    """Yield the one-sided identifiers and the unpaired functions of each template."""
    unpaired = {
        get_template(OLD, group[OLD][0]): group for group in matching.group_unpaired(get_template)
    }
    identifiers: dict[object, tuple[set[str], set[str]]] = {
        template: (set(), set()) for template in unpaired
    }
    for side in (OLD, NEW) if unpaired else ():
        for index, name in enumerate(names[side]):
            if template_identifiers := identifiers.get(get_template(side, index)):
                template_identifiers[side].update(name.translate(_WITHOUT_PUNCTUATION).split())
    for template, indices in unpaired.items():
        old, new = identifiers[template]
        if one_sided_identifiers := {
            identifier
            for identifier in old ^ new
            if not _LITERAL_OR_BUILTIN_TYPE.fullmatch(identifier)
        }:
            functions = [
                _UnpairedFunction(side, index, _tokenize_arguments(names[side][index]))
                for side in (OLD, NEW)
                for index in indices[side]
            ]
            yield one_sided_identifiers, functions


def _tokenize_arguments(name: str) -> Tokens:
    return tuple(_TOKEN.findall(strip_namespaces(",".join(parse_leading_arguments(name)))))


def _iter_candidate_pairs(
    matching: BipartiteMatching,
    functions: list[_UnpairedFunction],
    one_sided_identifiers: set[str],
    mask: MaskFunction,
) -> Iterator[tuple[int, int, TypeSubstitution]]:
    """Yield each old and new function whose masked arguments equal only each other's."""
    groups = group_pairs(
        (mask(function.arguments, one_sided_identifiers), function)
        for function in functions
        if matching.partner[function.side][function.function_index] == NONE
    )
    for group in groups.values():
        if [function.side for function in group] == [OLD, NEW]:
            removed, added = (
                tuple(dict.fromkeys(filter(one_sided_identifiers.__contains__, function.arguments)))
                for function in group
            )
            if removed or added:
                yield (
                    group[OLD].function_index,
                    group[NEW].function_index,
                    TypeSubstitution(removed, added),
                )


def _mask_identifiers(tokens: Tokens, identifiers: set[str]) -> Tokens:
    return tuple("" if token in identifiers else token for token in tokens)


def _drop_arguments(tokens: Tokens, identifiers: set[str]) -> Tokens:
    """Drop each argument that contains one of `identifiers`, since its own arguments may differ."""
    retained: list[str] = []
    starts, is_dropped = [0], [False]  # of the argument that is open at each depth
    for token in (*tokens, ","):
        if token in ",>":
            if is_dropped[-1]:
                del retained[starts[-1] :]
            else:
                retained.append(",")
            starts[-1], is_dropped[-1] = len(retained), False
            if token == ">" and len(starts) > 1:
                del starts[-1], is_dropped[-1]
                retained.append(token)
        else:
            retained.append(token)
            is_dropped[-1] |= token in identifiers
            if token == "<":
                starts.append(len(retained))
                is_dropped.append(False)
    return tuple(retained)
