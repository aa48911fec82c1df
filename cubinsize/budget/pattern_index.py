"""An index for the patterns of `match` and `file`, so that a rule does not test every name."""

from bisect import bisect
from collections.abc import Mapping
from itertools import accumulate

from cubinsize.arrays import group_pairs
from cubinsize.names.patterns import compile_name_pattern


class PatternIndex[Key]:
    """Searches distinct tokens first. PyTorch's names are 17 MB, and their tokens 350 kB."""

    def __init__(self, names: Mapping[Key, str]) -> None:
        keys_by_token = group_pairs(
            (token, key) for key, name in names.items() for token in set(name.split())
        )
        self._names = names
        self._token_keys = list(keys_by_token.values())
        self._tokens = "\n".join(keys_by_token)
        self._token_ends = list(accumulate(len(token) + 1 for token in keys_by_token))

    def find_matches(self, pattern: str) -> list[Key]:
        literal = max(pattern.replace("*", " ").split(), key=len, default="")
        candidates = set[Key]() if literal else set(self._names)
        offset = 0
        while literal and (offset := self._tokens.find(literal, offset)) >= 0:
            token_index = bisect(self._token_ends, offset)
            candidates.update(self._token_keys[token_index])
            offset = self._token_ends[token_index]
        matches = compile_name_pattern(pattern)
        return [key for key in candidates if matches(self._names[key])]
