"""The template argument that distinguishes some instantiations from the others."""

from collections.abc import Sequence
from copy import replace

from cubinsize.query.arguments import SharedArgument, find_varying_arguments
from cubinsize.query.definitions import DefinitionIndex
from cubinsize.text import Name, Sentence, join_text

_SAMPLE_SIZE = 100


def sample_names(names: Sequence[str]) -> list[str]:
    return list(names[:: max(len(names) // _SAMPLE_SIZE, 1)])


def find_shared_argument(
    names: list[str], others: list[str], definitions: DefinitionIndex
) -> SharedArgument | None:
    """Return the argument that best distinguishes the instantiations `names` from `others`."""
    peers = sample_names(others)
    best, min_overlap = None, len(peers) + 1
    for position, _, values in find_varying_arguments(names + peers) if peers else ():
        shared_values = list(dict.fromkeys(values[: len(names)]))
        overlap = sum(value in shared_values for value in values[len(names) :])
        # Multiple values are informative only if no other instantiation has any of them.
        if overlap < min_overlap and (
            len(shared_values) == 1 or (len(shared_values) <= 3 and not overlap)
        ):
            best, min_overlap = SharedArgument(position, shared_values), overlap
    if best is None:
        return None
    match = definitions.match_template(names, [best.position])
    return replace(best, name=match.names.get(best.position))


def format_shared_argument_clause(argument: SharedArgument | None) -> Sentence:
    if argument is None:
        return Sentence()
    return Sentence(t", all with {format_argument_values(argument)}")


def format_argument_values(argument: SharedArgument) -> Sentence:
    choices = join_text(map(Name, argument.values), " or ")
    label = Name(argument.name) if argument.name else f"argument {argument.position}"
    return Sentence(t"{label} = {choices}")
