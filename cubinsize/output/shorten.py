"""Fit long C++ names into a column so that they remain readable and distinct.

As far as the width allows, a name keeps: its template, a wrapper's operation, the tokens where it
diverges from the other rows, the other tokens that not all rows have, and then its beginning.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cubinsize.names.abbreviation import ABBREVIATION_STEPS, ELLIPSIS
from cubinsize.names.operation import find_operation
from cubinsize.text import escape_unprintable

_IDENTIFIER = r"(?:unsigned |signed |long )*+[\w'.+$#-]+"
_TOKEN = re.compile(rf"(?:{_IDENTIFIER}|.)(?:[^\w'.+$#(-]|\((?![\w(]))*", re.DOTALL)
# Of a path, or a name without arguments.
_PATH_TOKEN = re.compile(r"[^_/:(,]+[_/:(,]*|.", re.DOTALL)
_PUNCTUATION = "<>(),:*& " + ELLIPSIS


class _TokenizedName(NamedTuple):
    texts: list[str]
    required: list[int]  # indices, most important first
    optional: list[int]
    is_path: bool


def shorten_names(names: Sequence[str], width: int) -> list[str]:
    """Shorten `names` to `width`. Equal names stay equal, and different ones different."""
    distinct = list(dict.fromkeys(names))
    short = _abbreviate_names(distinct, width)
    if max(map(len, short), default=0) > width:
        short = [
            name if len(name) <= width else _elide_tokens(tokens, width)
            for name, tokens in zip(short, _tokenize_names(distinct, short), strict=True)
        ]
    by_name = dict(zip(distinct, _add_ordinals(short, width), strict=True))
    return [by_name[name] for name in names]


def is_readable_at_width(names: Sequence[str], width: int) -> bool:
    """Return whether each name keeps its required tokens at `width`. A path always does."""
    distinct = list(dict.fromkeys(names))
    short = _abbreviate_names(distinct, width)
    return max(map(len, short), default=0) <= width or all(
        len(name) <= width
        or tokens.is_path
        or len(_join_tokens(tokens, {*tokens.required})) <= width
        for name, tokens in zip(short, _tokenize_names(distinct, short), strict=True)
    )


def _abbreviate_names(names: list[str], width: int) -> list[str]:
    short = [escape_unprintable(name) for name in names]
    for step in ABBREVIATION_STEPS:
        if max(map(len, short), default=0) <= width:
            break
        # Apply each step to all names, for consistency, unless that makes two of them equal.
        stepped = [step(name) for name in short]
        uses = Counter(stepped)
        short = [new if uses[new] == 1 else old for old, new in zip(short, stepped, strict=True)]
    return short


def _tokenize_names(names: list[str], short: list[str]) -> list[_TokenizedName]:
    texts = [(_TOKEN if "<" in name else _PATH_TOKEN).findall(name) for name in short]
    heads = [_find_template_token(tokens) for tokens in texts]
    siblings = Counter(tokens[head] for tokens, head in zip(texts, heads, strict=True) if tokens)
    token_counts = Counter(
        (tokens[head], text)
        for tokens, head in zip(texts, heads, strict=True)
        for text in set(tokens)
    )

    def rank_tokens(
        name: str, tokens: list[str], head: int, distinguishing: list[int]
    ) -> _TokenizedName:
        if "/" in name and "<" not in name:
            backwards = [*range(len(tokens))][::-1]
            return _TokenizedName(
                tokens, [*backwards[:1], *distinguishing[::-1]], backwards, is_path=True
            )
        after = range(head + 1, len(tokens))
        if "<" not in name:  # its tokens form one name
            return _TokenizedName(tokens, [head, *distinguishing[::-1], *after], [], is_path=False)
        operation = (find_operation(name) or "").rpartition("::")[2]
        first_use = {tokens[index].rstrip(_PUNCTUATION): index for index in reversed(after)}
        operation_indices = [first_use[operation]] if operation and operation in first_use else []
        rare = sorted(
            index
            for index in first_use.values()
            if token_counts[tokens[head], tokens[index]] < siblings[tokens[head]]
        )
        return _TokenizedName(
            tokens,
            [head, *operation_indices, *distinguishing[::-1]],
            [*rare, *after],
            is_path=False,
        )

    return list(
        map(rank_tokens, names, texts, heads, _find_distinguishing_tokens(texts), strict=True)
    )


def _find_template_token(texts: list[str]) -> int:
    """Return the index of the template's name, which follows its namespaces."""
    return next(
        (index for index, text in enumerate(texts[:-1]) if "::" not in text), len(texts) - 1
    )


def _find_distinguishing_tokens(names: list[list[str]]) -> list[list[int]]:
    """Return, for each name, the indices of the tokens where it diverges from another."""
    distinguishing: list[list[int]] = [[] for _ in names]
    pending = [(list(range(len(names))), 0)]
    while pending:
        group, depth = pending.pop()
        branches = defaultdict(list)
        for name_index in group:
            if depth < len(names[name_index]):
                branches[names[name_index][depth]].append(name_index)
        for branch in branches.values():
            if len(branch) < len(group):
                for name_index in branch:
                    distinguishing[name_index].append(depth)
            if len(branch) > 1:
                pending.append((branch, depth + 1))
    return distinguishing


def _elide_tokens(tokens: _TokenizedName, width: int) -> str:
    texts, first = tokens.texts, tokens.required[0]
    retained = {first}
    remaining_width = width - len(_join_tokens(tokens, retained))

    def try_retain(index: int) -> bool:
        nonlocal remaining_width
        if index not in retained:
            closed_gaps = (index - 1 in retained or index == 0) + (
                index + 1 in retained or index == len(texts) - 1
            )
            cost = len(texts[index]) + 1 - closed_gaps
            if cost > remaining_width:
                return False
            retained.add(index)
            remaining_width -= cost
        return True

    for index in tokens.required:
        try_retain(index)
    for index in tokens.optional:
        if not try_retain(index):
            break
    text = _join_tokens(tokens, retained)
    if len(text) > width:  # one token is too long
        half = (width - 1) // 2
        text = text[: width - 1 - half] + ELLIPSIS + text[len(text) - half :]
    return text


def _join_tokens(tokens: _TokenizedName, retained: set[int]) -> str:
    return "".join(
        text if index in retained else ELLIPSIS if index == 0 or index - 1 in retained else ""
        for index, text in enumerate(tokens.texts)
    ).replace(ELLIPSIS * 2, ELLIPSIS)


def _add_ordinals(names: list[str], width: int) -> list[str]:
    """Append ordinals to the names that are still equal after shortening."""
    uses, seen = Counter(names), Counter[str]()
    result = []
    for name in names:
        seen[name] += 1
        suffix = f" #{seen[name]}" if uses[name] > 1 else ""
        is_truncated = len(name) + len(suffix) > width
        result.append(
            name[: width - len(suffix) - 1].rstrip(ELLIPSIS) + ELLIPSIS + suffix
            if is_truncated
            else name + suffix
        )
    return result
