"""The records of `.nv.info` sections.

A record is `u8 format, u8 attribute, u16 value`. In format 4 the value is the length of a payload
that follows, in whole 32-bit words.
"""

from dataclasses import dataclass

import numpy as np

from cubinsize.arrays import Ints, compute_run_starts, find_true_indices, sum_by_group, to_ints
from cubinsize.cubin.tables import Cubins
from cubinsize.images.arena import require_valid

_FORMAT_WITH_PAYLOAD = 4


@dataclass(frozen=True)
class Attributes:
    section: Ints  # per record
    attribute: Ints
    value: Ints
    payload: Ints  # the payload's index in `words`
    words: np.typing.NDArray[np.uint32]


def read_attributes(cubins: Cubins, sections: Ints) -> Attributes:
    sections = sections[cubins.sections.file_size[sections] >= 4]
    words, counts = cubins.read_records(sections, np.dtype("<u4"))
    section_starts = compute_run_starts(counts)
    # Only a word with a known format can start a record. That leaves about a third of them.
    header_indices = find_true_indices((words.view(np.uint8)[::4] - 1) < _FORMAT_WITH_PAYLOAD)
    header = words.take(header_indices)
    next_indices = header_indices + 1 + (header & 0xFF == _FORMAT_WITH_PAYLOAD) * (header >> 18)

    # A chain ends with its section, or early where no record can start.
    candidate_by_word = np.full(len(words) + 1, len(header_indices))
    candidate_by_word[header_indices] = np.arange(len(header_indices))
    starts = candidate_by_word[section_starts]
    candidate_by_word[section_starts + counts] = len(header_indices)
    records = _follow_chains(starts, candidate_by_word.take(next_indices, mode="clip"))

    section_indices = section_starts.searchsorted(header_indices[records], "right") - 1
    length = sum_by_group(
        section_indices, next_indices[records] - header_indices[records], len(sections)
    )
    require_valid(length == counts, cubins.sections.image[sections], "its attributes are corrupt")
    header = to_ints(header[records])
    return Attributes(
        sections[section_indices],
        header >> 8 & 0xFF,
        header >> 16,
        header_indices[records] + 1,
        words,
    )


def _follow_chains(starts: Ints, successors: Ints) -> Ints:
    """Return the sorted indices reachable from `starts`. Chains end at len(successors).

    Each round doubles the stride, so a chain of n records takes log n rounds.
    """
    end = len(successors)
    stride = np.append(successors, end)
    reached = starts[starts < end]
    while len(newly_reached := (targets := stride.take(reached))[targets < end]):
        reached = np.concatenate([reached, newly_reached])
        stride = stride.take(stride)
    is_reached = np.zeros(end, np.bool_)
    is_reached[reached] = True
    return find_true_indices(is_reached)
