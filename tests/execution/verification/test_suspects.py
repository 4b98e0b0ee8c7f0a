"""Which results are run again, in orders of arrival that real workers give too rarely to test."""

import random
from itertools import islice

import numpy as np
import pytest

from shapmill.core.tasks import Tasks
from shapmill.execution.verification.probes import after_a_run
from shapmill.execution.verification.sample import Known
from shapmill.execution.verification.suspects import suspects
from shapmill.games.listing import needed_coalitions
from shapmill.problems.orders import Orders
from shapmill.simulators.isolation.measures import CHANGED, USED
from shapmill.simulators.observation.evidence import Evidence


def level(mask):
    return sum(bit + 1 for bit in range(6) if mask >> bit & 1)


def cached_on_disk(rng, n, most_fillers):
    """Rows of a simulator whose cache is keyed by one group, and forgets another."""
    order = needed_coalitions(Orders.among(n))[:, 0].tolist()
    for at in range(len(order) - 1):
        if rng.random() < 0.3:
            order[at : at + 2] = order[at + 1], order[at]
    key, forgotten = (1 << group for group in rng.sample(range(n), 2))
    fillers = {
        on: [m for m in order if m & key == on][: rng.randint(1, most_fillers)] for on in (0, key)
    }
    kept = {on: rng.choice(masks) & forgotten for on, masks in fillers.items()}
    for at, mask in enumerate(order):
        fills = mask in fillers[mask & key]
        found = level(mask if fills else mask & ~forgotten | kept[mask & key])
        trace = USED * (at > 1) | CHANGED * fills
        yield Known(
            Tasks.crossing([mask], [0], n), np.array([1.0 * found]), 1, 0, trace, str(at % 2)
        )


@pytest.mark.parametrize("n", [4, 6])
@pytest.mark.parametrize("most_fillers", [1, 2])
def test_two_reruns_find_a_narrow_key_though_two_calls_filled_it_at_once(n, most_fillers):
    for seed in range(60):
        rows = list(cached_on_disk(random.Random(seed), n, most_fillers))
        chosen = islice(suspects(rows, shares_files=True, has_baseline=False, may_collide=False), 2)
        assert any(row.values[0] != level(int(row.task.masks[0, 0])) for row, _ in chosen), seed


@pytest.mark.parametrize("firsts", [[0, 15], [15, 0]])
def test_the_baseline_is_rerun_in_a_used_process_whichever_endpoint_came_back_first(firsts):
    rows = [
        Known(
            Tasks.crossing([mask], [0], 4),
            np.array([1.0 * level(mask)]),
            1,
            0,
            USED * (at > 1),
            str(at % 2),
        )
        for at, mask in enumerate([*firsts, *range(1, 15)])
    ]
    [probe] = after_a_run(rows, Evidence({}, {}, [], False), is_warm=False, count=1, most=1)
    assert (probe.row.size, probe.fresh) == (0, False)
