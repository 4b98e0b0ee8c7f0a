import numpy as np
import pytest

from estimators.gaussian_process.games import (
    designed,
    estimate_one,
    everyone,
    relative_error,
    run,
    smooth,
)
from shapmill.core.errors import InputError
from shapmill.core.masks import members_from_ints
from shapmill.estimators.gaussian_process.budget import least_budget
from shapmill.estimators.gaussian_process.design import SurrogateDesign
from shapmill.problems.orders import Orders
from shapmill_simulators.games.voting import WeightedVoting
from support.shapley import shapley_values


def failing_with_0_and_1(members):
    return np.where(members[:, 0] & ~members[:, 1], np.nan, smooth(members.shape[1])(members))


def told(masks, play, n_groups, seed=0):
    design = SurrogateDesign(Orders.among(n_groups), seed)
    design.tell(masks, play(members_from_ints(masks, n_groups))[:, None])
    return design


@pytest.mark.parametrize("n_groups", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("game", ["smooth", "constant", "always failing"])
def test_endpoints_come_first_and_every_coalition_once(n_groups, game):
    play = {
        "smooth": smooth(n_groups),
        "constant": lambda members: np.ones(len(members)),
        "always failing": lambda members: np.full(len(members), np.nan),
    }[game]
    masks = run(play, n_groups, budget=1000)
    assert masks[:2] == [0, 2**n_groups - 1]
    assert sorted(masks) == list(range(2**n_groups))


def test_it_keeps_giving_work_while_nothing_has_finished():
    assert sorted(SurrogateDesign(Orders.among(13), 0).ask(10_000)) == list(range(2**13))


def test_results_may_arrive_late_and_out_of_order():
    rng, play, design = np.random.default_rng(0), smooth(9), SurrogateDesign(Orders.among(9), 0)
    running, finished = design.ask(40), []
    while running:
        finished.append(running.pop(rng.integers(len(running))))
        design.tell(finished[-1:], play(members_from_ints(finished[-1:], 9))[:, None])
        running += design.ask(1)
    assert sorted(finished) == list(range(2**9))


@pytest.mark.parametrize("stop", [1, 24, 37, 53, 80])
@pytest.mark.parametrize("play", [smooth(10), WeightedVoting(range(1, 11), 30).levels])
def test_a_resumed_run_goes_on_as_if_it_had_never_stopped(stop, play):
    straight = run(play, 10, 100)
    assert run(play, 10, 100 - stop, design=told(straight[:stop], play, 10)) == straight[stop:]


def test_it_completes_the_pairs_of_a_table_that_it_did_not_choose():
    given = [3, 77, 500, 1023]
    asked = told(given, smooth(10), 10).ask(60)
    assert asked[:4] == [0, 1020, 946, 523]
    assert len(set(asked + given)) == 64


def test_the_seed_decides_and_the_units_do_not():
    play = smooth(10)
    masks = run(play, 10, 80)
    assert run(lambda members: 1e-9 * play(members), 10, 80) == masks
    assert run(lambda members: 1e9 + 1e3 * play(members), 10, 80) == masks
    assert run(play, 10, 80, seed=1) != masks


def test_it_beats_random_pairs():
    rng, errors = np.random.default_rng(0), []
    for seed in range(4):
        play = smooth(11, seed)
        halves = rng.permuted(np.arange(11) < rng.integers(1, 11, (43, 1)), axis=1)
        random = np.unique(np.vstack([halves, ~halves, everyone(11)[[0, -1]]]), axis=0)
        truth = shapley_values(play(everyone(11)))
        errors.append([
            relative_error(estimate_one(members, play(members), quick=True)[0], truth)
            for members in (designed(play, 11, len(random), seed), random)
        ])  # fmt: skip
    ours, theirs = np.mean(errors, axis=0)
    assert ours < 0.8 * theirs


def test_it_spends_little_where_simulations_fail_but_lists_them_in_the_end():
    members = designed(failing_with_0_and_1, 10, 1024)
    failed = np.isnan(failing_with_0_and_1(members))
    assert failed[150:400].mean() < 0.1
    assert failed.sum() == 256


def test_it_looks_near_a_threshold():
    sizes = designed(WeightedVoting([1] * 24, 12).levels, 24, 300).sum(axis=1)
    assert np.mean(np.abs(sizes[150:] - 12) <= 3) > 0.7


def test_a_failure_may_be_told_before_the_outputs_are_known():
    design = SurrogateDesign(Orders.among(6), 0)
    design.tell([5], np.empty((1, 0)))
    masks = run(lambda members: np.c_[smooth(6)(members), members[:, 0]], 6, 64, design=design)
    assert sorted([*masks, 5]) == list(range(64))


def test_it_takes_500_groups_and_refuses_more():
    assert (
        len(set(SurrogateDesign(Orders.among(500), 0).ask(least_budget(Orders.among(500))))) == 1004
    )
    with pytest.raises(InputError, match="501 groups, and the limit is 500"):
        SurrogateDesign(Orders.among(501), 0)
