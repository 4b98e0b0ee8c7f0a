"""Estimates over more coalitions than can be summed, and sums along a chain of scenarios."""

import numpy as np
import pytest

import shapmill
from support.smooth import curved, first, names, study, table

N = 17
BIG_NEST = {"Most": {name: [name] for name in names(N)[2:]}, "x0": ["x0"], "x1": ["x1"]}


@pytest.mark.parametrize("keys", [{"groups": BIG_NEST}, {"after": {"x1": ["x0"], "x5": ["x2"]}}])
def test_intervals_hold_the_error_of_sampling_orders_even_where_every_level_is_known(keys):
    bits = [*range(2, N), 0, 1] if "groups" in keys else slice(None)
    levels = table(lambda x: curved(x[:, np.argsort(np.arange(N)[bits])]), N)
    truth = first(shapmill.decompose(levels, keys.get("groups", names(N)), after=keys.get("after")))
    found = first(study(curved, N, **keys).run(workers=0, budget=12 * N))
    assert (np.abs(found.value - truth.value) < np.ptp(found.interval, axis=1)).all()
    assert np.linalg.norm(found.value - truth.value) < 0.01 * np.linalg.norm(truth.value)


def test_noise_that_cancels_along_a_chain_is_not_in_its_total():
    def simulate(params, seed):
        return params["a"] * (1 + np.random.default_rng(seed).normal()) + params["b"]

    there_and_back = {"start": {}, "middle": {"a": 1, "b": 1}, "end": {"b": 3}}
    keys = {"scenarios": there_and_back, "compare": "consecutive", "replicates": 5}
    found = shapmill.Study(simulate, {"a": 0, "b": 0}, **keys).run(workers=0).decomposition
    assert (np.ptp(found.attributions[0].interval[0], axis=0) > 0.5).all()
    assert found.chained[0].interval == pytest.approx(np.array([[0, 0], [3, 3]]))
