"""The default design on a simulated cluster.

No public call lets the caller keep the clock, so this module alone drives the design directly.
"""

import heapq
import tempfile
import time

import numpy as np
from studies import imported, only_output

import shapmill
from shapmill.estimators.gaussian_process.design import SurrogateDesign
from shapmill.problems.orders import Orders


def on_cluster(play, n_groups, budget, seed, workers=64, median_seconds=60):
    """Log-normal run times with sigma = 1. Planning holds up the clock for its real CPU time.

    Returns the output, and the workers' busy share up to the last start and up to the last end.
    """
    design, rows = SurrogateDesign(Orders.among(n_groups), seed), []
    durations = np.random.default_rng(seed).lognormal(np.log(median_seconds), 1, budget)
    clock, starts, running = 0.0, [], []
    for duration in durations:
        begun = time.process_time()
        if len(running) == workers:
            ended, mask, level = heapq.heappop(running)
            clock = max(clock, ended)
            design.tell([mask], np.array([[level]]))
        (mask,) = design.ask(1)
        clock += time.process_time() - begun
        members = [mask >> group & 1 for group in range(n_groups)]
        (level,) = play(np.array([members], bool))
        rows.append([*members, level])
        starts.append(clock)
        heapq.heappush(running, (clock + duration, mask, level))
    ends = starts + durations
    busy = [
        (np.minimum(ends, until) - starts).sum() / (workers * until)
        for until in (clock, ends.max())
    ]
    return estimated(rows, n_groups), busy


def estimated(rows, n_groups):
    with tempfile.TemporaryDirectory() as folder:
        return only_output(shapmill.report(imported(folder, rows, n_groups)))
