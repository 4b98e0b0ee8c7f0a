"""When a process that calls have changed is worth keeping.

Forking each call from the untouched process is always right, but throws caches and compiled code
away. So it is done whenever it is seen to cost little, and reruns look after the rest.
"""

from shapmill.execution.observation.state import StateChange

_QUICK_SECONDS = 0.02  # no cache can save much of such a call
_WARM_SHARE = 0.9  # of the first call's time, below which a later one has gained from it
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
        self._first = self._longest = 0.0
        self._could_gain = self._has_gained = False

    def looked(self, change: StateChange, call_seconds: float, look_seconds: float) -> None:
        self._looks, self._look_seconds = self._looks + 1, self._look_seconds + look_seconds
        if self._looks >= _CALLS_ALWAYS_LOOKED_AT:
            self.next_look = (self._look_seconds - _LOOK_SECONDS) / _LOOK_SHARE
        self._first, self._longest = self._first or call_seconds, max(self._longest, call_seconds)
        self._has_gained |= self._could_gain and call_seconds < _WARM_SHARE * self._first
        is_warming = change.has_grown or change.has_built
        self._could_gain |= is_warming
        is_worth_keeping = self._longest > _QUICK_SECONDS and (is_warming or self._has_gained)
        self.forks = self._may_fork and bool(change.variables) and not is_worth_keeping

    def forked(self, seconds: float, seconds_in_calls: float) -> None:
        """All of a quick call may be the filling of a cache that it would have found warm."""
        is_refilling = self._could_gain and self._longest <= _QUICK_SECONDS
        self._fork_seconds += seconds - (0 if is_refilling else seconds_in_calls)
        if self._fork_seconds > _FORK_SECONDS + _FORK_SHARE * self.seconds:
            self.forks = self._may_fork = False
