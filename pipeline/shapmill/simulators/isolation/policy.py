"""When to fork the calls of a process that has been changed, before any rerun has asked for it.

Forking each call from the untouched process is always right, but throws away caches, compiled code
and the counters that number a model's files. So it is done only where nothing suggests those.
"""

from shapmill.simulators.observation.state import StateChange

_QUICK_SECONDS = 0.02  # no cache can save much of such a call
# What forks and looks at the state may cost: a share of the calls' time, and seconds nobody feels.
_FORK_SHARE, _FORK_SECONDS = 0.03, 0.25
_LOOK_SHARE, _LOOK_SECONDS = 0.01, 0.02
_CALLS_ALWAYS_LOOKED_AT = 2


class Policy:
    def __init__(self, may_fork: bool) -> None:
        self.forks = False
        self.seconds = 0.0  # of all calls
        self.next_look = 0.0  # when `seconds` has reached this
        self._may_fork = may_fork
        self._looks, self._look_seconds, self._fork_seconds = 0, 0.0, 0.0
        self._is_quick, self._has_warmed = True, False

    def looked(self, change: StateChange, call_seconds: float, look_seconds: float) -> None:
        self._looks, self._look_seconds = self._looks + 1, self._look_seconds + look_seconds
        if self._looks >= _CALLS_ALWAYS_LOOKED_AT:
            self.next_look = (self._look_seconds - _LOOK_SECONDS) / _LOOK_SHARE
        self._is_quick &= call_seconds <= _QUICK_SECONDS
        self._has_warmed |= change.has_grown or change.has_built
        is_cheap = self._is_quick or not (self._has_warmed or change.only_counts)
        self.forks = self._may_fork and bool(change.variables) and is_cheap

    def forked(self, seconds: float, seconds_in_calls: float) -> None:
        """All of a quick call may be the filling of a cache that it would have found warm."""
        self._fork_seconds += seconds - (0 if self._has_warmed else seconds_in_calls)
        if self._fork_seconds > _FORK_SECONDS + _FORK_SHARE * self.seconds:
            self.never_fork()

    def never_fork(self) -> None:
        self.forks = self._may_fork = False
