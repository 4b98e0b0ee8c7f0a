import json
import subprocess
import sys
import tomllib
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from estimators.bounds.games import bounds_at, bounds_of, members, names, table_bounds
from shapmill.core.masks import words_from_ints
from shapmill.core.outputs import Axis, Layout, Output
from shapmill.estimators.bounds.parsing import parse_assume
from shapmill.estimators.bounds.result import Bounds
from shapmill.problems.orders import Orders
from shapmill.tables.reading import read_table

RISING = {"monotone": "increasing"}


def test_table_6_of_kwon_lee_and_pouliot():
    example = files("shapmill_simulators") / "globalization"
    study = tomllib.loads((example / "study.toml").read_text())
    table = read_table(example / study["table"], list(study["groups"]))
    assumed = parse_assume(study["assume"], table.groups)
    found = table_bounds(table.masks, table.values, table.layout, assumed)
    printed = json.loads(Path(__file__).with_name("table6.json").read_text())
    errors = [
        getattr(found[name], figure) - expected
        for name, figures in printed.items()
        if figures != "infeasible"
        for figure, expected in figures.items()
    ]
    assert np.size(errors) == 90
    assert np.abs(errors).max() < 0.001
    infeasible = [name for name, bounds in found.items() if bounds.infeasible]
    assert infeasible == ["Job turnover", "Share of labor, Q sector", "Exchange rate"]


@pytest.mark.parametrize(
    ("levels", "assume", "message"),
    [
        ({0: 1, 3: 0.5, 7: 2}, RISING, "from baseline to x0+x1 the output changes by -0.5"),
        (dict(enumerate([0, 1, 1, 2, 1, 2, 3, 2.5])), RISING, "from x1+x2 to x0+x1+x2"),
        (
            {1: 0, 2: 3},
            {"steps": [0, 2]},
            "changes by 3, but the change is assumed to be between -2",
        ),
        ({0: 1, 2: 3}, {"range": [0, 2]}, "is 3 at x1, but is assumed to be between 0 and 2"),
        ({0: 1}, {"range": [0, 2], "steps": {"x1": [1.5, 2]}}, "x1 adds between 1.5 and 2 to"),
        ({0: 0, 1: 2, 6: 3, 7: 4}, {"shape": "supermodular"}, "x0 adds 2 to baseline and 1 to x1"),
        ({0: 0, 1: 2, 2: 2, 4: 2, 7: 5}, {"shape": "supermodular"}, "cannot all hold"),
        ({0: 1, 1: 3}, {"constraints": ["g(x0) <= 1.5"]}, "g(x0) <= 1.5 is missed by 0.5"),
        (
            {0: 0, 7: 1},
            RISING | {"constraints": ["g(x2) <= 9", "g(x0) + g(x1) >= 3", "g(x0, x1) <= 1"]},
            "g(x0) + g(x1) >= 3",
        ),
    ],
)
def test_a_contradiction_is_named(levels, assume, message):
    bounds = bounds_at(list(levels), list(levels.values()), 3, assume)
    assert bounds.infeasible
    assert bounds.min_norm is None
    [note] = bounds.notes
    assert message in note
    assert "g(x2)" not in note


def test_a_contradiction_is_named_without_a_solver_too():
    bounds = bounds_at([0], [5], 14, RISING | {"constraints": ["g(x3) <= -1"]})
    assert "at x3 the output would have to be at least 5 and at most 4" in bounds.notes[0]
    assert "g(x3) <= -1" in bounds.notes[0]


def test_slack_allows_for_noise():
    arguments = [0, 1, 3], [1.0, 0.999, 2.0], 2
    assert bounds_at(*arguments, RISING | {"slack": 0.0005}).infeasible
    bounds = bounds_at(*arguments, RISING | {"slack": 0.002})
    np.testing.assert_allclose(bounds.limits[0], [(-0.001 - 0.002) / 2, (-0.001 + 1.002) / 2])


@pytest.mark.parametrize("offset", [0, 0.7, 1e9])
@pytest.mark.parametrize("share", [0.3, 1])
def test_rounding_is_no_contradiction(offset, share):
    levels = offset + members(6) @ np.full(6, 0.1)
    known = np.random.default_rng(0).random(64) < share
    known[[0, -1]] = True
    assume = {"steps": [0.1, 0.1], "shape": "submodular", "constraints": ["g(all) == 6 * g(x0)"]}
    bounds = bounds_of(levels, known, assume | {"range": [offset, offset + 0.6]})
    np.testing.assert_allclose([*bounds.limits.T, bounds.min_norm], 0.1, atol=1e-5)


def test_nothing_assumed_leaves_the_bounds_open_and_says_what_would_fit():
    rising = bounds_at([0, 3, 7], [1, 2, 4], 3, None)
    assert np.isinf(rising.limits).all()
    assert rising.min_norm is None
    assert "bounds are open" in rising.notes[0]
    assert 'monotone = "increasing"; a range that covers 1 to 4' in rising.notes[1]
    mixed = bounds_at([0, 1, 2, 4, 5], [1, 2, 0, 3, 2.5], 3, None).notes[1]
    assert '"increasing" for x2; monotone "decreasing" for x1;' in mixed
    far_apart = bounds_at([0, 2**50 - 1, 2**100 - 1], [0, 2, 1], 100, None).notes[1]
    assert "monotone" not in far_apart


def test_settled_signs_and_ranks_are_told():
    bounds = bounds_at([0], [0], 3, {"steps": {"x0": [-2, -1], "x1": [0, 2], "x2": [1, 3]}})
    assert bounds.notes == (
        "Settled signs: positive for x2; negative for x0.",
        "Settled ranks, from the highest value: 3 x0.",
        "The minimum norm solution is left out, because it needs both endpoints.",
    )


@pytest.mark.parametrize(
    ("limits", "ranked", "tolerance"),
    [
        ([[2, 3], [-2, -1], [0, 1]], True, 1 / 3),
        ([[0, 10], [5, 5]], False, 2),
        ([[1, 1], [1, 1]], True, 0),
        ([[0, np.inf], [-1, -1]], True, np.inf),
        ([[np.nan, np.nan]], False, np.inf),
    ],
)
def test_stopping_rules(limits, ranked, tolerance):
    bounds = Bounds(
        np.array(limits, dtype=float), Orders.among(len(limits)).hierarchy, total=np.array(np.nan)
    )
    assert bounds.ranking_settled == ranked
    assert bounds.narrower_than(min(tolerance * 1.01, 1e300)) == (tolerance < np.inf)
    assert not bounds.narrower_than(min(tolerance * 0.99, 1e300) - 1e-9)


def test_cells_and_outputs_are_bounded_apart():
    layout = Layout((Output("a"), Output("b", (Axis("year", (1, 2, 3)),))))
    values = np.array([[0, 0, 0, 0], [1, np.nan, -1, -1], [4, 2, 2, -3]], dtype=float)
    assume = RISING | {"outputs": {"b[3]": {"monotone": "decreasing"}}}
    found = table_bounds(words_from_ints([0, 1, 3], 2), values, layout, parse_assume(assume, "pq"))
    assert found["a"].limits.tolist() == [[0.5, 2.5], [1.5, 3.5]]
    np.testing.assert_equal(found["b"].limits[0].T, [[0, 2], [np.nan] * 2, [-2, -0.5]])
    np.testing.assert_allclose(found["b"].min_norm[0], [1, np.nan, -1.5], atol=1e-6)
    assert [bounds.infeasible for bounds in found.values()] == [False, True]
    assert "on b[2]" in found["b"].notes[0]


@pytest.mark.parametrize("n", [25, 100, 500])
def test_outer_bounds_at_any_size(n):
    weights, everyone = np.linspace(1, 2, n), 2**n - 1
    total = weights.sum()
    masks = [0, everyone, *(1 << i for i in range(n)), *(everyone - (1 << i) for i in range(n))]
    levels = np.array([0, total, *weights, *(total - weights)]) ** 2
    truth = weights * total
    convex = bounds_at(masks, levels, n, {"shape": "supermodular"})
    rising = bounds_at(masks, levels, n, RISING)
    for bounds in (convex, rising):
        assert not bounds.sharp
        assert ((bounds.lower > 0) & (bounds.lower < truth) & (truth < bounds.upper)).all()
    assert (convex.upper < 2 * truth).all()
    assert f"x{n - 1}" in bounds_at([*masks, 3 << n - 2], [*levels, 1], n, RISING).notes[0]


def test_without_time_for_a_solver_the_bounds_still_come():
    bounds = bounds_at([0, 7], [0, 3], 3, RISING | {"shape": "submodular"}, work=0)
    assert bounds.limits.tolist() == [[0, 3]] * 3
    assert (bounds.sharp, bounds.min_norm) == (False, None)
    assert "outer bounds, because the solver would take too long" in " ".join(bounds.notes)


def test_the_closed_form_loads_no_solver():
    code = f"""
import sys, numpy as np, shapmill
assume = {RISING | {"constraints": ["g(x0) <= 1"]}}
str(shapmill.decompose([0, np.nan, np.nan, 2], {names(2)}, assume, estimate=False))
sys.exit("scipy" in sys.modules or "cvxpy" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
