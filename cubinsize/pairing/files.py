"""Pairs old and new files whose directories and version suffixes may differ."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile

import numpy as np

from cubinsize.arrays import Ints, find_true_indices, group_pairs
from cubinsize.file_names import get_base_name
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import File
from cubinsize.pairing.matching import NEW, OLD, BipartiteMatching

# libfoo.so.1.2, libfoo-1.2.so, libfoo-3f2a9c1d.so (auditwheel), foo64_12.dll, _C.cpython-311-...
_VERSION = re.compile(r"(?:\.\d+)+$|-[0-9a-f]{8}\b|[-_]v?\d+(?:\.\d+)*(?=[-./]|$)")


def pair_files(
    old: Sequence[File], new: Sequence[File], contents: Sequence[tuple[Ints, Ints]] = ()
) -> tuple[Ints, Ints]:
    """Return an id for each old and each new file. Paired files have the same id.

    `contents` has, for each side, the file index and the common function id of each row.
    """
    paths = _get_relative_paths(old), _get_relative_paths(new)
    matching = BipartiteMatching(len(old), len(new))
    keys: tuple[Callable[[str], str], ...] = (
        str,
        lambda path: _VERSION.sub("", path),
        get_base_name,
        lambda path: get_base_name(_VERSION.sub("", path)),
    )
    for key in keys:
        matching.pair_by_key(lambda side, file, key=key: key(paths[side][file]), unique=True)  # type: ignore[misc]
    # A saved snapshot has no `directory`, so its paths may be shorter than the other side's.
    matching.pair_by_key(lambda side, file: (old, new)[side][file].name, unique=True)
    if contents and matching.list_unpaired(OLD) and matching.list_unpaired(NEW):
        _pair_by_content(matching, contents)
    matching.pair_by_key(lambda side, file: "", unique=True)  # one remaining file on each side
    return matching.assign_common_ids()


def _pair_by_content(matching: BipartiteMatching, contents: Sequence[tuple[Ints, Ints]]) -> None:
    """Pair each renamed library with the only one that has more than half of its functions."""
    # per side, maps a function to the unpaired files that contain it
    owners: list[dict[int, list[int]]] = []
    for side, (file, function) in enumerate(contents):
        rows = np.isin(file, matching.list_unpaired(side)) & (function != NONE)
        pairs = zip(function[rows].tolist(), file[rows].tolist(), strict=True)
        owners.append(group_pairs(dict.fromkeys(pairs)))
    shared_counts = Counter(
        (files[0], owners[NEW][function_id][0])
        for function_id, files in owners[OLD].items()
        if len(files) == len(owners[NEW].get(function_id, ())) == 1
    )
    function_counts = Counter(file for files in owners[OLD].values() for file in files)
    for (old, new), count in shared_counts.most_common():
        if 2 * count > function_counts[old] and matching.partner[NEW][new] == NONE:
            matching.add_pair(old, new)


def find_unpaired_libraries(files: Sequence[File], ids: Ints, other_ids: Ints) -> list[int]:
    """Return the indices of the `files` whose id is not in `other_ids`.

    An object or archive member is omitted: it is part of a library, like a source file.
    """
    unpaired = find_true_indices(~np.isin(ids, other_ids)).tolist()
    return [index for index in unpaired if not files[index].is_link_input]


def _get_relative_paths(files: Sequence[File]) -> list[str]:
    """Return each file's path inside its package, or relative to the common directory."""
    names = [
        file.name.removeprefix(file.package) if file.package else file.directory + file.name
        for file in files
    ]
    paths = [name.replace("\\", "/").split("/") for name in names]
    levels = zip(*(path[:-1] for path in paths), strict=False)
    common_depth = sum(1 for _ in takewhile(lambda directories: len(set(directories)) == 1, levels))
    return ["/".join(path[common_depth:]) for path in paths]
