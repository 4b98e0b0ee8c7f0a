"""The named sampling methods against closed forms, and their streams against their promises."""

import subprocess
import sys
from itertools import islice
from math import comb

import numpy as np
import pytest

from shapmill.core.errors import InputError
from shapmill.core.masks import (
    coalition_name,
    ints_from_members,
    members_from_ints,
    members_from_words,
)
from shapmill.estimators.methods import METHODS, method_named
from shapmill.estimators.sampling import estimator, permutation, stream
from shapmill.estimators.sampling.kernel import Kernel
from shapmill.problems.orders import Orders
from shapmill_simulators.games.catalogue import random_games

every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(stream, "BITS_AT_A_TIME", 2**12)


def sample(method, n_groups, budget, seed=0):
    return members_from_ints(method.design(Orders.among(n_groups), seed).ask(budget), n_groups)


def estimated(method, members, levels, seed):
    return estimator.estimate(method.scheme(Orders.among(members.shape[1])), members, levels, seed)


def n_samples(method, members, seed=0):
    row_of = {mask: row for row, mask in enumerate(ints_from_members(members))}
    return len(stream.finished_prefix(method.scheme(Orders.among(members.shape[1])), seed, row_of))


def play(games, members):
    """One draw, with each game as an output."""
    return np.column_stack([game.levels(members) for game in games.values()])[None]


def truth(games):
    return np.column_stack([game.shapley_values() for game in games.values()])


def estimates(method, n_groups, budget, seeds):
    games = random_games(n_groups)
    tables = (sample(method, n_groups, budget, seed) for seed in range(seeds))
    found = [estimated(method, rows, play(games, rows), seed) for seed, rows in enumerate(tables)]
    return found, np.array([estimate.value for estimate in found]) - truth(games)


def mean_square(arrays):
    return np.mean(np.square(arrays), axis=(0, 1))


@every_method
def test_centred_on_the_truth_with_honest_errors_despite_many_repeats(method):
    found, errors = estimates(method, 9, 380, seeds=200)
    assert (np.abs(errors.mean(axis=0)) <= 4 * errors.std(axis=0) / np.sqrt(200) + 1e-12).all()
    covered = np.abs(errors) <= np.array([estimate.half_width for estimate in found])
    assert (covered.mean(axis=(0, 1)) > 0.92).all()
    claimed = mean_square([estimate.standard_error for estimate in found])
    assert np.sqrt(claimed / mean_square(errors)) == pytest.approx(np.ones(5), abs=0.25)


@every_method
def test_intervals_hold_at_the_least_budget_even_on_step_functions(method):
    found, errors = estimates(method, 16, method.least_budget(Orders.among(16)), seeds=100)
    covered = np.abs(errors) <= np.array([estimate.half_width for estimate in found])
    assert (covered.mean(axis=(0, 1)) > 0.85).all()


@pytest.mark.parametrize("name", ["permutation-plain", "kernel-plain"])
def test_four_times_the_samples_halve_the_standard_error(name):
    few, many = (estimates(METHODS[name], 30, budget, seeds=3)[0] for budget in (2000, 8000))
    counts = [
        sum(
            n_samples(METHODS[name], sample(METHODS[name], 30, budget, seed), seed)
            for seed in range(3)
        )
        for budget in (2000, 8000)
    ]
    more_samples = counts[1] / counts[0]
    variances = [mean_square([e.standard_error for e in found]) for found in (few, many)]
    assert variances[0] / variances[1] == pytest.approx(np.full(5, more_samples), rel=0.2)


def test_kernel_solves_the_papers_least_squares_on_the_sampled_rows():
    method, games = METHODS["kernel-plain"], {"product": random_games(7)["product"]}
    members = sample(method, 7, 60)
    estimate = estimated(method, members, play(games, members), seed=0)
    words = np.concatenate(list(stream.stream(Kernel(Orders.among(7), False), 0)))[
        : n_samples(method, members), 0
    ]
    design = members_from_words(words, 7)
    changes = games["product"].levels(design) - 1
    system = np.block([[1.0 * design.T @ design, np.ones((7, 1))], [np.ones(7), 0]])
    solution = np.linalg.solve(system, [*changes @ design, truth(games).sum()])
    assert n_samples(method, members) > 60
    assert estimate.value[:, 0] == pytest.approx(solution[:7])


def test_coalitions_are_drawn_by_their_kernel_weight():
    masks = Kernel(Orders.among(5), False).coalitions(np.random.default_rng(0).random((200_000, 6)))
    weights = np.array([0, *(1 / comb(3, mask.bit_count() - 1) for mask in range(1, 31)), 0])
    shares = np.bincount(masks[:, 0].astype(int), minlength=32) / len(masks)
    assert shares == pytest.approx(weights / weights.sum(), rel=0.06)


def test_a_latin_square_puts_each_group_once_in_each_position():
    before = permutation.LatinSquares(Orders.among(7), False).predecessors(
        np.random.default_rng(0).random((3, 14))
    )
    positions = np.bitwise_count(before[..., 0])
    assert (np.sort(positions, axis=1) == np.arange(7)[:, None]).all()
    assert (np.sort(positions, axis=2) == np.arange(7)).all()


@every_method
def test_additive_games_and_under_antithetic_pairs_pairwise_ones_come_out_exactly(method):
    weights = np.arange(1.0, 71)
    members = sample(method, 70, method.least_budget(Orders.among(70)))
    levels = (members @ weights) ** (2 if method.antithetic else 1)
    expected = weights * (weights.sum() if method.antithetic else 1)
    assert estimated(method, members, levels[None, :, None], 0).value[:, 0] == pytest.approx(
        expected
    )


@every_method
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_values_add_up_whatever_the_scale_and_offset(method, scale, offset):
    games, members = random_games(10), sample(method, 10, 400)
    plain = estimated(method, members, play(games, members), 0)
    moved = estimated(method, members, offset + scale * play(games, members), 0)
    assert plain.value.sum(axis=0) == pytest.approx(truth(games).sum(axis=0))
    assert moved.value / scale == pytest.approx(plain.value, abs=1e-5)
    assert moved.half_width / scale == pytest.approx(plain.half_width, abs=1e-5)


@every_method
def test_the_value_is_that_of_the_mean_draw(method, monkeypatch):
    monkeypatch.setattr(permutation, "STEPS_AT_A_TIME", 500)
    members = sample(method, 10, 400)
    levels = np.concatenate([play(random_games(10, draw), members) for draw in range(3)])
    found = estimated(method, members, levels, 0)
    of_mean = estimated(method, members, levels.mean(axis=0, keepdims=True), 0)
    assert found.value == pytest.approx(of_mean.value)
    assert found.half_width == pytest.approx(of_mean.half_width)
    assert found.draw_values[2] == pytest.approx(estimated(method, members, levels[2:], 0).value)


@every_method
def test_only_the_finished_prefix_counts_in_whatever_order_it_arrived(method):
    games, members = random_games(12), sample(method, 12, 1500)
    prefix = estimated(method, members[:700], play(games, members[:700]), 0)
    one_is_slow = np.random.default_rng(0).permutation(np.delete(members, 700, axis=0))
    found = estimated(method, one_is_slow, play(games, one_is_slow), 0)
    assert found.value == pytest.approx(prefix.value)


@every_method
def test_a_resumed_design_goes_on_where_it_left_off(method, monkeypatch):
    whole = method.design(Orders.among(70), 5).ask(300)
    monkeypatch.setattr(stream, "BITS_AT_A_TIME", 2**14)
    design = method.design(Orders.among(70), 5)
    design.tell(whole[::3], np.full((100, 1), np.nan))
    asked = [mask for count in (1, 0, 150, 49) for mask in design.ask(count)]
    assert whole[:2] == [0, 2**70 - 1]
    assert asked == [mask for mask in whole if mask not in whole[::3]]
    assert whole != method.design(Orders.among(70), 6).ask(300)


@every_method
@pytest.mark.parametrize("n_groups", [1, 2, 3, 6, 10])
def test_the_design_fills_the_table(method, n_groups):
    design = method.design(Orders.among(n_groups), 0)
    batches = islice(iter(lambda: design.ask(100), []), 20)
    masks = [mask for batch in batches for mask in batch]
    assert sorted(masks) == list(range(2**n_groups))


def test_a_nearly_full_table_gives_an_estimate_and_points_to_the_exact_values():
    method = METHODS["kernel"]
    members = sample(method, 10, 1023)
    found = estimated(method, members, play(random_games(10), members), 0)
    assert (found.half_width > 0).all()
    assert "budget of 1,024" in found.notes[0]


@every_method
@pytest.mark.parametrize("n_groups", [9, 10, 40])
def test_the_least_budget_works(method, n_groups):
    found, _ = estimates(method, n_groups, method.least_budget(Orders.among(n_groups)), seeds=5)
    assert np.isfinite([estimate.half_width for estimate in found]).all()


@every_method
@pytest.mark.parametrize(("budget", "seed"), [(0, 0), (2, 0), (20, 0), (1000, 1)])
def test_too_little_or_another_seeds_table_gives_no_estimate(method, budget, seed):
    members = sample(method, 16, budget)
    found = estimated(method, members, members.sum(axis=1)[None, :, None] ** 3.0, seed)
    assert np.isnan(found.value).all()
    assert f"{method.least_budget(Orders.among(16)):,} coalitions" in found.notes[0]


def test_kernel_says_when_its_sample_cannot_tell_groups_apart():
    members = np.array([[1, 1, 0, 0], [0, 0, 1, 0], [1, 1, 1, 0]], dtype=bool)
    fit = Kernel(Orders.among(4), False).fit(members, np.ones((3, 1)), np.ones(1), np.arange(3))
    assert np.isnan(fit).all()


@every_method
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("budget", [400, 1024])
@pytest.mark.parametrize(("row", "bad"), [(0, np.nan), (9, np.nan), (9, np.inf)])
def test_an_undefined_level_is_named_and_spoils_only_its_output(method, budget, row, bad):
    masks = method.design(Orders.among(10), 0).ask(budget)
    members = members_from_ints(masks, 10)
    levels = np.repeat(play(random_games(10), members), 2, axis=0)
    clean = estimated(method, members, levels, 0)
    levels[1, row, 0] = bad
    found = estimated(method, members, levels, 0)
    assert np.isnan([found.value, found.half_width, *found.draw_values])[..., 0].all()
    assert found.value[:, 1:] == pytest.approx(clean.value[:, 1:])
    assert f" {coalition_name(masks[row], '0123456789')} failed" in found.notes[0]


def test_500_groups_work_and_more_are_refused():
    method, games = METHODS["permutation"], {"airport": random_games(500)["airport"]}
    members = sample(method, 500, 8000)
    found = estimated(method, members, play(games, members), 0)
    assert (np.abs(found.value - truth(games)) <= found.half_width).mean() > 0.9
    with pytest.raises(InputError, match="the limit is 500"):
        method.design(Orders.among(501), 0)


def test_a_misspelt_name_gets_a_suggestion():
    assert method_named("kernel") is METHODS["kernel"]
    with pytest.raises(InputError, match="Did you mean 'permutation'"):
        method_named("permutations")


def test_the_names_load_without_scipy():
    code = "import sys, shapmill.estimators.sampling.methods; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
