"""The ways to keep calls apart, and the record of how a call was made."""

import math
from dataclasses import dataclass

# A call's trace is a sum of these.
USED = 1  # its process had made a call before
FORKED = 2  # it ran in a copy of its process, which was then thrown away
CHANGED = 4  # it left something behind
DREW = 8  # it drew random numbers, with a seed or without


@dataclass(frozen=True)
class Isolation:
    """By default, calls share their worker's process and the study's folder."""

    fresh: bool = False  # no call finds in memory what another left there
    private: bool = False  # each worker has its own copy of the study's folder
    alone: bool = False  # one call at a time
    hidden: tuple[str, ...] = ()  # files that calls have made, and that no other call may find
    # Only for reruns:
    is_rerun: bool = False
    reload: bool = False  # the model is imported again, if importing it drew random numbers
    scramble: bool = False  # it is imported again in any case, and generators are seeded anew
    patience: float = math.inf  # seconds after which a fork is taken to have deadlocked
