"""What assumptions do to the number of simulations."""

import numpy as np

from support.smooth import curved, first, study

RISING = {"monotone": "increasing"}
SCALES = {"baseline": {"scale": np.linspace(0.9, 1.1, 39).tolist()}}


def simulations(play, n, tolerance, **keys):
    return study(play, n, **keys).run(workers=0, tolerance=tolerance).simulations


def test_a_tolerance_stops_on_whichever_of_bounds_and_intervals_comes_first():
    assert simulations(curved, 12, 0.02, assume=RISING) <= simulations(curved, 12, 0.02) < 200
    assert simulations(lambda x, _: 1.0 * x.any(), 12, 0.02, assume=RISING) < 30
    assert simulations(lambda x, _: max(x * np.arange(12) ** 3), 12, 0.02, assume=RISING) < 50


def test_what_is_assumed_of_a_derived_output_guides_the_run():
    direct = study(lambda x, _: np.log(curved(x) + 1), 9, assume=RISING)
    keys = {"derive": {"z": "log(1 - output)"}, "assume": {"outputs": {"z": RISING}}}
    derived = study(lambda x, _: -curved(x), 9, **keys)
    counts = [each.run(workers=0, until_ranked=True).simulations for each in (direct, derived)]
    assert counts[0] == counts[1] < 2**9


def drawn(n):
    return study(
        lambda x, p: p["scale"] * curved(x), n, {"scale": 1.0}, draws=SCALES, assume=RISING
    )


def test_a_budget_too_small_for_the_draws_goes_to_the_bounds():
    with_draws, without = (
        first(each.run(workers=0, budget=400))
        for each in (drawn(10), study(curved, 10, assume=RISING))
    )
    assert np.ptp(with_draws.bounds, axis=1).sum() <= np.ptp(without.bounds, axis=1).sum()
    assert any("0 of 39 draws" in note for note in with_draws.notes)


def test_the_draws_follow_once_intervals_have_met_a_tolerance():
    result = drawn(8).run(workers=0, tolerance=0.02)
    assert result.simulations == 64 * 40
    assert (np.ptp(first(result).interval, axis=1) > 0.15 * first(result).value).all()
