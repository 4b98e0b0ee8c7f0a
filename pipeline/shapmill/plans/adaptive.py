"""A plan in which designs choose coalitions from the results so far."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, islice
from typing import Protocol

import numpy as np

from shapmill.core.arrays import Floats, is_blank
from shapmill.core.errors import InputError
from shapmill.core.masks import ints_from_words, words_from_ints
from shapmill.core.plan import Design
from shapmill.core.tasks import Rows, Tasks
from shapmill.estimators.noise import LEAST_PARAMETER_DRAWS
from shapmill.problems.comparisons import Comparison, on_any_orders


class Goal(Protocol):
    """A reason to stop before the budget is spent."""

    rests_on_bounds: bool

    def is_met(self, told: Tasks, coalitions: int) -> bool: ...

    def next_check(self, coalitions: int) -> int: ...


@dataclass
class _Game:
    comparison: Comparison
    design: Design
    unheard: list[tuple[int, Floats]] = field(default_factory=list)


class AdaptivePlan:
    """Runs each chosen coalition under every draw, and tells designs the mean over replicates.

    It keeps only the columns that `sample` takes from a block of rows. Bounds have no use for
    draws of the parameters, so `later_draws` wait until the coalitions are settled.

    Tasks are chosen in rounds whose size depends only on how many results there are, so a serial
    run makes the same choices however its batches happen to be cut.
    """

    learns_from_values = True

    def __init__(
        self,
        comparisons: list[Comparison],
        make_design: Callable[[Comparison], Design],
        sample: Callable[[Floats], Floats],
        draws: list[int],
        most: int,
        exact_size: int,
        goal: Goal | None = None,
        needs_endpoints: bool = True,
        later_draws: Sequence[int] = (),
    ) -> None:
        self._games = deque(_Game(each, make_design(each)) for each in comparisons)
        self._are_needed = partial(on_any_orders, comparisons)
        self._n_bits, self._sample = comparisons[0].n_bits, sample
        self._draws, self._replicates = draws, [draw for draw in draws if draw >= 0]
        self._unspent, self._exact_size, self._goal = most, exact_size, goal
        self._queue: deque[tuple[int, int]] = deque()
        self._in_flight: set[tuple[int, int]] = set()
        self._started: dict[int, dict[int, Floats]] = {}  # coalitions that lack some draws
        self._finished: set[int] = set()
        self._later: dict[int, set[int]] = {draw: set() for draw in later_draws}  # who has each
        self._told: list[Tasks] = []
        self._has_caught_up = self._is_met = False
        self._checked_at = self._check_at = 0
        is_single = len(comparisons) == 1
        self._essential = comparisons[0].endpoints if needs_endpoints and is_single else ()
        self._defined: set[int] = set()  # those of them that have given a number

    @property
    def remaining(self) -> int:
        self._catch_up()
        taken = (len(self._finished) + len(self._started)) * len(self._draws)
        untried = self._exact_size - taken - sum(map(len, self._later.values()))
        if self._is_met:
            untried = sum(len(self._lacking(draw)) for draw in self._later)
        return len(self._queue) + max(min(self._unspent, untried, 2**62), 0)

    def require(self, masks: Sequence[int]) -> None:
        """Before the first ask: run whatever these coalitions lack ahead of anything else."""
        for mask in compress(masks, self._are_needed(words_from_ints(masks, self._n_bits))):
            self._started.setdefault(mask, {})

    def tell(self, rows: Rows) -> None:
        if self._goal:
            self._told.append(rows.tasks)
        masks, draws = ints_from_words(rows.tasks.masks), rows.tasks.draws.tolist()
        finished = {}
        sampled, is_needed = self._sample(rows.values), self._are_needed(rows.tasks.masks)
        for row, (mask, draw) in enumerate(zip(masks, draws, strict=True)):
            self._in_flight.discard((mask, draw))
            if draw in self._later:
                self._later[draw].add(mask)
            if mask in self._finished or draw in self._later or not is_needed[row]:
                continue
            known = self._started.setdefault(mask, {})
            known[draw] = sampled[row].copy()  # a view would keep the whole block
            if mask in self._essential and not is_blank(rows.values[row]):
                self._defined.add(mask)
            if len(known) >= len(self._draws) and all(draw in known for draw in self._draws):
                finished[mask] = _mean([known[draw] for draw in self._replicates])
                self._finished.add(mask)
                # Without an endpoint, no number of simulations would give a value.
                if mask in self._essential and mask not in self._defined:
                    self._unspent = 0
                del self._started[mask]
        levels, words = list(finished.values()), words_from_ints(list(finished), self._n_bits)
        for game in self._games:
            belong, coalitions = game.comparison.on_orders(words)
            game.unheard += zip(
                ints_from_words(coalitions), (levels[i] for i in belong), strict=True
            )

    def ask(self, count: int) -> Tasks:
        self._catch_up()
        if not self._queue and not self._goal_is_met():
            self._plan_round()
        if not (self._queue or self._in_flight):
            self._plan_later_draws()
        taken = [self._queue.popleft() for _ in range(min(count, len(self._queue)))]
        self._in_flight.update(taken)
        masks = words_from_ints([mask for mask, _ in taken], self._n_bits)
        return Tasks(masks, np.array([draw for _, draw in taken], dtype=np.int64))

    def _catch_up(self) -> None:
        """Complete the stored coalitions first: a draw is of no use until all of them have it."""
        if self._has_caught_up:
            return
        self._has_caught_up = True
        lacking = [
            (m, d) for d in self._draws for m, known in self._started.items() if d not in known
        ]
        if 0 < self._unspent < len(lacking):
            raise InputError(
                f"The stored coalitions lack {len(lacking):,} replicates or draws, which the "
                f"budget has no room for. Raise it by {len(lacking) - self._unspent:,}."
            )
        self._enqueue(lacking if self._unspent > 0 else [])

    def _lacking(self, draw: int) -> list[int]:
        is_wanted = not (self._is_met and self._goal and self._goal.rests_on_bounds)
        return sorted(self._finished - self._later[draw]) if is_wanted else []

    def _plan_later_draws(self) -> None:
        needed = (len(self._lacking(draw)) for draw in self._later)
        if sum(islice(needed, LEAST_PARAMETER_DRAWS // 2)) > self._unspent:
            return  # so few would say little
        for draw, having in self._later.items():
            if len(masks := self._lacking(draw)) > self._unspent:
                return
            having.update(masks)
            self._enqueue([(mask, draw) for mask in masks])

    def _enqueue(self, tasks: list[tuple[int, int]]) -> None:
        self._unspent -= len(tasks)
        self._queue.extend(tasks)

    def _plan_round(self) -> None:
        finished = len(self._finished)
        # Quick simulations would otherwise spend the budget before anything was learnt from them.
        is_ahead = len(self._in_flight) > finished * len(self._draws) / 4
        size = 1 if is_ahead else max(1, finished // 16)
        if self._goal:
            size = min(size, max(1, self._check_at - finished))
        silent = 0
        while not self._queue and self._unspent >= len(self._draws) and silent < len(self._games):
            chosen = self._choose(self._games[0], min(size, self._unspent // len(self._draws)))
            self._games.rotate(-1)
            silent = 0 if chosen else silent + 1
            for mask in chosen:
                if mask not in self._started and mask not in self._finished:
                    self._started[mask] = {}
                    self._enqueue([(mask, draw) for draw in self._draws])

    def _choose(self, game: _Game, count: int) -> list[int]:
        if width := max((len(levels) for _, levels in game.unheard), default=0):
            rows = [levels if len(levels) else np.full(width, np.nan) for _, levels in game.unheard]
            game.design.tell([coalition for coalition, _ in game.unheard], np.array(rows))
            game.unheard = []
        coalitions = words_from_ints(game.design.ask(count), game.comparison.n_groups)
        return ints_from_words(game.comparison.stored_masks(coalitions))

    def _goal_is_met(self) -> bool:
        finished = len(self._finished)
        # Results that were in flight when the goal was met must not leave it unmet.
        is_due = finished >= self._check_at or (self._is_met and not self._in_flight)
        if self._goal and is_due and finished > self._checked_at:
            self._told = [Tasks.join(self._told)]
            self._is_met = self._goal.is_met(self._told[0], finished)
            self._checked_at, self._check_at = finished, self._goal.next_check(finished)
        return self._is_met


def _mean(replicates: list[Floats]) -> Floats:
    """A failure that came before any result has no columns."""
    if len(replicates) == 1 or not all(map(len, replicates)):
        return min(replicates, key=len)
    return np.asarray(np.mean(replicates, axis=0))
