"""Runs the default design on a game, serially or on a simulated cluster."""

import heapq
import time
from dataclasses import dataclass

import numpy as np

from shapmill.core.masks import members_from_ints
from shapmill.estimators.gaussian_process.design import SurrogateDesign
from shapmill.estimators.gaussian_process.estimate import estimate


@dataclass(frozen=True)
class Table:
    members: np.ndarray
    levels: np.ndarray  # (rows, columns)
    planning: np.ndarray  # CPU seconds spent in the design, up to each row

    def estimate(self, rows=None):
        """The estimate from the first rows, and the CPU seconds it took."""
        started = time.process_time()
        found = estimate(self.members[:rows], self.levels[None, :rows])
        return found, time.process_time() - started


class TimedDesign:
    def __init__(self, play, n_groups, seed):
        self.play, self.n_groups = play, n_groups
        self.design = SurrogateDesign(n_groups, seed)
        self.seconds, self.told = 0.0, []

    def ask(self):
        started = time.process_time()
        (mask,) = self.design.ask(1)
        self.seconds += time.process_time() - started
        return mask

    def finish(self, mask):
        members = members_from_ints([mask], self.n_groups)
        levels = self.play(members).reshape(1, -1)
        started = time.process_time()
        self.design.tell([mask], levels)
        self.seconds += time.process_time() - started
        self.told.append((members[0], levels[0], self.seconds))

    def table(self):
        return Table(*map(np.array, zip(*self.told, strict=True)))


def serial(play, n_groups, budget, seed):
    """A smaller budget's run is the first rows of this one."""
    design = TimedDesign(play, n_groups, seed)
    for _ in range(budget):
        design.finish(design.ask())
    return design.table()


def on_cluster(play, n_groups, budget, seed, workers=64, median_seconds=60):
    """Log-normal run times with sigma = 1. Planning holds up the clock for its real CPU time.

    Returns the table, and the workers' busy share up to the last start and up to the last end.
    """
    design = TimedDesign(play, n_groups, seed)
    durations = np.random.default_rng(seed).lognormal(np.log(median_seconds), 1, budget)
    clock, starts, running = 0.0, [], []
    for duration in durations:
        before = design.seconds
        if len(running) == workers:
            ended, mask = heapq.heappop(running)
            clock = max(clock, ended)
            design.finish(mask)
        mask = design.ask()
        clock += design.seconds - before
        starts.append(clock)
        heapq.heappush(running, (clock + duration, mask))
    for _, mask in sorted(running):
        design.finish(mask)
    ends = starts + durations
    busy = [
        (np.minimum(ends, until) - starts).sum() / (workers * until)
        for until in (clock, ends.max())
    ]
    return design.table(), busy
