import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from shapmill.core.coalition_text import parse_coalition
from shapmill.core.errors import InputError
from shapmill.core.outputs import Axis, Layout, Output
from shapmill.estimators.bounds.constraint_text import parse_constraint
from shapmill.estimators.bounds.parsing import parse_assume

GROUPS = ["Labour", "Trade costs", "R&D (public), net", "a+b"]
fuzz = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def parsed(text, groups=GROUPS):
    """Each inequality as weights on g, and its limit."""
    return [
        ({mask: weight for mask, weight in each.weights.items() if mask}, each.limit)
        for each in parse_constraint(text, groups)
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "g(Labour) + 0.5 * g(Trade costs) <= g(Labour, Trade costs)",
            [({1: 1, 2: 0.5, 3: -1}, 0)],
        ),
        ("g(R&D (public), net, a+b) >= 1e-3", [({12: -1}, -0.001)]),
        ("-1 <= g(Labour+'a+b') \u2264 2", [({9: -1}, 1), ({9: 1}, 2)]),
        (
            "2 g(all) == (g(labour) - 3) / 4",
            [({15: 2, 1: -0.25}, -0.75), ({15: -2, 1: 0.25}, 0.75)],
        ),
        ("g() - -g(Labour) * 2 <= g(baseline)", [({1: 2}, 0)]),
    ],
)
def test_constraints_are_parsed(text, expected):
    assert parsed(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g(Labor) <= 1", "Did you mean 'Labour'"),
        ("g(Labour) < 1", "Expected <=, >= or == at '< 1'"),
        ("g(Labour)", "at the end"),
        ("g(Labour <= 1", "no closing parenthesis"),
        ("g(Labour) * g(a+b) <= 1", "linear"),
        ("g(Labour) / 0 <= 1", "other than 0"),
        ("g(Labour) <= 1e999", "finite"),
        ("1 <= 2", "mention a coalition"),
        ("__import__('os').getcwd() <= g(Labour)", "Expected a number"),
        pytest.param("(" * 5000, "nested", id="deep"),
    ],
)
def test_bad_constraints_are_explained(text, message):
    with pytest.raises(InputError, match=message):
        parsed(text)


def test_a_doubtful_name_needs_quotes():
    groups = ["A", "B", "A, B"]
    with pytest.raises(InputError, match="quotes"):
        parse_coalition("A, B", groups)
    assert (parse_coalition('"A, B"', groups), parse_coalition("'A', 'B'", groups)) == (4, 3)


PIECES = [*GROUPS, "g(", "g(all)", "<=", ">=", "1e308", "inf", "\u0663", *"()+-*/,.0 2e='\"\n\0"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=12))
@fuzz
def test_any_text_is_parsed_or_refused(text):
    try:
        inequalities = parsed(text)
    except InputError as error:
        assert repr(text) in str(error)
    else:
        assert all(math.isfinite(sum(weights.values()) + limit) for weights, limit in inequalities)


@given(
    st.lists(st.text("ab ,+()<=*g.1", min_size=1, max_size=6), min_size=3, max_size=3, unique=True),
    st.dictionaries(st.integers(1, 7), st.floats(-1e9, 1e9).filter(bool), min_size=1),
)
@fuzz
def test_a_written_constraint_is_read_back(groups, weights):
    def call(mask):
        return ", ".join(f'"{name}"' for bit, name in enumerate(groups) if mask >> bit & 1)

    text = " + ".join(f"{weight!r} * g({call(mask)})" for mask, weight in weights.items())
    assert parsed(f"{text} <= 2", groups) == [(weights, 2)]


@pytest.mark.parametrize(
    ("assume", "message"),
    [
        ({"monotonic": "increasing"}, "no key 'monotonic'. Did you mean 'monotone'"),
        ({"monotone": "increase"}, "'increasing'"),
        ({"monotone": True}, "Choose from"),
        ({"steps": {"Labor": [0, 1]}}, "no group 'Labor'. Did you mean 'Labour'"),
        ({"steps": {"Labour": [1, 0]}}, "steps of 'Labour' must be two numbers"),
        ({"range": [0, math.nan]}, "two numbers"),
        ({"range": ["0", 1]}, "two numbers"),
        ({"range": [math.inf, math.inf]}, "two numbers"),
        ({"shape": "convex"}, "'supermodular'"),
        ({"slack": -1}, "0 or more"),
        ({"monotone": "decreasing", "steps": [1, 2]}, "contradict"),
        ({"constraints": [1]}, "list of texts"),
        ({"outputs": {"y": {"outputs": {}}}}, r'\[assume.outputs."y"\] has no key'),
        ({"outputs": ["y"]}, "must be a table"),
        ({"A": np.ones((1, 16))}, "both A and b"),
        ({"A": np.ones((1, 15)), "b": [1]}, "needs 16"),
        ({"A": np.ones((2, 16)), "b": [1]}, "2 rows but b has 1"),
        ({"A": np.ones((1, 2, 16)), "b": [1]}, "matrix of numbers"),
        ({"A": np.ones((1, 16)), "b": [math.nan]}, "finite"),
        ("increasing", "must be a table"),
    ],
)
def test_bad_assumptions_are_explained(assume, message):
    with pytest.raises(InputError, match=message):
        parse_assume(assume, GROUPS)


@pytest.mark.parametrize("matrix", [[[7, 1, -2, 0]], [1, -2], sparse.csr_array([[1, -2]])])
def test_matrices_may_leave_out_the_endpoints_or_be_sparse(matrix):
    [constraint] = parse_assume({"A": matrix, "b": [3]}, "pq").common.constraints
    assert (constraint.weights, constraint.limit) == ({0: 1, 1: 1, 2: -2}, 3)


def test_an_output_overrides_settings_and_adds_constraints():
    assumed = parse_assume(
        {
            "monotone": "increasing",
            "steps": {"p": [-1, 2]},
            "shape": "submodular",
            "constraints": ["g(p) <= 1"],
            "outputs": {
                "b[2]": {"range": [0, math.inf]},
                "b": {"monotone": {"q": "none"}, "shape": "none", "constraints": "g(q) <= 1"},
            },
        },
        "pq",
    )
    a, b1, b2 = assumed.for_columns(Layout((Output("a"), Output("b", (Axis("t", (1, 2)),)))))
    assert (a.steps, a.shape, len(a.constraints)) == (((0, 2), (0, math.inf)), "submodular", 1)
    for b in (b1, b2):
        assert (b.steps, b.shape, len(b.constraints)) == (((0, 2), (-math.inf, math.inf)), None, 2)
    assert (b1.range[0], b2.range[0]) == (-math.inf, 0)
    assert assumed.lines[:2] == (
        "Switching p adds between 0 and 2.",
        "Switching q never lowers the output.",
    )
    assert "b: g(q) <= 1" in assumed.lines
    with pytest.raises(InputError, match=r"'b', which is not an output. Did you mean 'B'"):
        assumed.for_columns(Layout((Output("B"),)))


def test_an_empty_table_assumes_nothing():
    assert not parse_assume(None, "pq")
    assert not parse_assume({"slack": 0.1, "outputs": {"y": {}}}, "pq")
    assert parse_assume({"outputs": {"y": {"range": [0, 1]}}}, "pq")
