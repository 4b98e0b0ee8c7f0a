"""Three forms of a coalition: a Python int, uint64 words, and a row of booleans.

Bit i is set when group i is at its counterfactual values. Words run from least significant.
"""

from collections.abc import Sequence

import numpy as np

from shapmill.core.arrays import Bools, Words

MAX_GROUPS = 500
MAX_DENSE_GROUPS = 24  # the most for which all 2**n coalitions are ever listed


def word_count(n_groups: int) -> int:
    return max(1, -(-n_groups // 64))


def words_from_ints(masks: Sequence[int], n_groups: int) -> Words:
    count = word_count(n_groups)
    if count == 1:
        return np.array(masks, dtype=np.uint64).reshape(-1, 1)
    packed = b"".join(mask.to_bytes(8 * count, "little") for mask in masks)
    return np.frombuffer(packed, dtype="<u8").reshape(-1, count)


def ints_from_words(words: Words) -> list[int]:
    if words.shape[1] == 1:
        return list(words[:, 0].tolist())
    return [int.from_bytes(row.tobytes(), "little") for row in words.astype("<u8")]


def members_from_words(words: Words, n_groups: int) -> Bools:
    octets = np.ascontiguousarray(words, dtype="<u8").view(np.uint8)
    return np.unpackbits(octets, axis=1, count=n_groups, bitorder="little").view(np.bool_)


def words_from_members(members: Bools) -> Words:
    octets = np.zeros((len(members), 8 * word_count(members.shape[1])), dtype=np.uint8)
    packed = np.packbits(members, axis=1, bitorder="little")
    octets[:, : packed.shape[1]] = packed
    return octets.view("<u8")


def members_from_ints(masks: Sequence[int], n_groups: int) -> Bools:
    return members_from_words(words_from_ints(masks, n_groups), n_groups)


def ints_from_members(members: Bools) -> list[int]:
    return ints_from_words(words_from_members(members))


def coalition_name(mask: int, groups: Sequence[str]) -> str:
    """A coalition as users read and type it: `Labour+Trade`, or `baseline` for the empty one."""
    return "+".join(name for bit, name in enumerate(groups) if mask >> bit & 1) or "baseline"
