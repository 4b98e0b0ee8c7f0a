import numpy as np
import pytest
from scipy import stats

from estimators.variance.closed_forms import named
from shapmill.core.errors import InputError
from shapmill.core.tasks import Rows
from shapmill.estimators.variance.rounds import Rounds
from shapmill.plans.rounds import RoundPlan
from shapmill.problems.effects.inputs import Inputs, build_inputs
from shapmill.problems.effects.mixer import InputsMixer
from shapmill.problems.effects.points import uniforms

CORRELATION = np.array([[1, 0.6, -0.3], [0.6, 1, 0], [-0.3, 0, 1]])


def rounds_of(n, correlation=None):
    return Rounds(build_inputs(named([stats.norm()] * n), correlation), seed=3)


def test_the_store_format_fixes_every_point():
    """If this fails, stores of earlier releases would be extended with other inputs."""
    tasks = rounds_of(4).tasks(np.arange(90, 96))
    assert tasks.masks[:, 0].tolist() == [0, 4, 6, 14, 15, 0]
    assert tasks.draws.tolist() == [9, 9, 9, 9, 9, -42]
    assert (uniforms(3, np.array([0, 1001, -7]), range(2)) * 2**32 // 1).tolist() == [
        [532620868, 390245157],
        [861511000, 4030224385],
        [2698474317, 99312850],
    ]
    dependent = rounds_of(3, CORRELATION).scores(np.array([5]))[0, 1]
    assert dependent == pytest.approx([0.520574205, -1.64608547, -0.780706825], abs=1e-8)


def test_each_scramble_is_a_net():
    points = uniforms(7, np.arange(256) * 8 + 5, range(2))
    for across in (1, 16, 256):
        cells = (points * [across, 256 // across]).astype(int)
        assert len(np.unique(cells, axis=0)) == 256


def test_every_mix_has_the_inputs_joint_distribution():
    scores = rounds_of(3, CORRELATION).scores(np.arange(4096))
    for mix in scores.swapaxes(0, 1):
        assert np.cov(mix.T) == pytest.approx(CORRELATION, abs=0.03)


@pytest.mark.parametrize("correlation", [None, CORRELATION])
def test_inputs_do_not_depend_on_the_batch(correlation):
    rounds = rounds_of(3, correlation)
    mixer, tasks = InputsMixer(rounds.inputs, 3), rounds.tasks(np.arange(200))
    alone = [next(mixer.parameters(tasks[i : i + 1])) for i in range(200)]
    assert alone == list(mixer.parameters(tasks))


def test_other_points_than_the_stored_ones_are_noticed():
    record = rounds_of(3).inputs.to_record()
    record["probe"][0] += 2**-32
    with pytest.raises(InputError, match="other Sobol' points"):
        Inputs.from_record(record)


@pytest.mark.parametrize("n", [2, 5, 70])
def test_a_plan_asks_once_for_all_that_it_was_not_told(n):
    rounds, random = rounds_of(n), np.random.default_rng(n)
    plan, size = RoundPlan(rounds, 20), 20 * rounds.width
    stored = random.permutation(size + 50)[: size // 3]
    plan.tell(Rows.returned(rounds.tasks(stored), np.zeros((len(stored), 0))))
    expected, asked = sorted(set(range(size)) - set(stored)), []
    assert plan.remaining == len(expected)
    while len(tasks := plan.ask(random.integers(1, 40))):
        asked += rounds.numbers(tasks).tolist()
    assert (asked, plan.remaining) == (expected, 0)
