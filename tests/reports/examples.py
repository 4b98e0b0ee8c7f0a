"""Decompositions built by hand, one for each thing that a result can hold."""

from dataclasses import replace

import numpy as np

from shapmill.core.decomposition import (
    Attribution,
    Convergence,
    Decomposition,
    FailedSimulation,
    Group,
)
from shapmill.core.outputs import Axis, Output
from shapmill.core.tasks import Failure, Status
from shapmill.reports.result import Result

NAN, INF = np.nan, np.inf
REFORMS = ("Firing cost", "Tariff", "Iceberg cost")
AWKWARD_NAMES = (
    "firing_cost 5% R&D",
    '<b>"x"</b> = y',
    r"a~b^c \input{z}",
    "#1 $5 to $6 {k}",
    "[opt] a|b",
    "*star* _under_ `tick`",
    "Coşar élève Łódź ą",
    "US → China β Δ σ ≤",  # noqa: RUF001
    "=SUM(A1) -- @b",
)


def attribution(name, value, *, axes=(), baseline=1.0, status="exact", **more):
    value = np.asarray(value, dtype=float)
    total = np.asarray(more.pop("total", value.sum(axis=0)))
    baseline = np.broadcast_to(baseline, total.shape)
    share = value / np.where(total == 0, NAN, total)
    arrays = {
        key: np.array(x, dtype=float) if isinstance(x, list) else x for key, x in more.items()
    }
    output = Output(name, tuple(axes))
    return Attribution(output, status, baseline, baseline + total, total, value, share, **arrays)


def result(groups, *attributions, simulations=8, failed=0, **more):
    groups = tuple(Group(group) if isinstance(group, str) else group for group in groups)
    return Result(Decomposition(groups, attributions, simulations, failed, **more))


def around(value, half_width):
    value = np.asarray(value)
    return np.stack([value - half_width, value + half_width], axis=1)


def exact():
    measures = {
        "ceteris_paribus": np.array([0.015, -0.012, 0.041]),
        "leave_one_out": np.array([0.025, -0.008, 0.059]),
        "ordering_min": np.array([0.013, -0.016, 0.041]),
        "ordering_max": np.array([0.027, -0.004, 0.059]),
    }
    pairs = [[NAN, -0.002, 0.012], [-0.002, NAN, 0.006], [0.012, 0.006, NAN]]
    gini = attribution(
        "gini", [0.02, -0.01, 0.05], baseline=0.41, measures=measures, interactions=pairs
    )
    return result(REFORMS, gini, attribution("gdp", [120.04, 33.3, 29.16], baseline=1500.0))


def estimated(n_groups=3):
    rng = np.random.default_rng(0)
    value = rng.normal(0.5, 1, n_groups) * 0.9 ** np.arange(n_groups)
    simulations = n_groups * np.array([4, 6, 9, 14, 21, 32])
    widths = rng.uniform(0.03, 0.08, n_groups) * (simulations[-1] / simulations)[:, None]
    steps = value + widths * rng.normal(0, 0.5, widths.shape)
    steps[-1] = value
    pairs = np.outer(value, value) / 5
    np.fill_diagonal(pairs, NAN)
    welfare = attribution(
        "welfare",
        value,
        status="partial",
        interval=around(value, widths[-1]),
        interactions=pairs,
        convergence=Convergence(simulations, steps, widths),
    )
    names = [f"Parameter {number}" for number in range(1, n_groups + 1)]
    return result(names, welfare, simulations=int(simulations[-1]))


def bounded():
    def unknown(name, total, status="partial", **more):
        return attribution(name, [NAN] * 3, total=total, status=status, **more)

    error = Failure(
        Status.EXCEPTION,
        "ValueError: no equilibrium for <tariff> & co",
        traceback='File "model.py", line 3, in <module>',
        warnings=["overflow in exp"],
        output_tail="iteration 500",
        parameters={"tariff": 1.11},
    )
    return result(
        REFORMS,
        unknown(
            "exports",
            1.5,
            bounds=[[0.0, 0.21], [0.1, 0.41], [0.98, 1.36]],
            min_norm=[0.1, 0.25, 1.15],
        ),
        unknown("income", 0.3, bounds=[[-INF, 0.1], [0.05, INF], [-INF, INF]]),
        unknown("turnover", -0.1, "infeasible", notes=("Tariff lowers it, against monotone.",)),
        simulations=5,
        failed=2,
        failures=(FailedSimulation("Firing cost+Tariff", 0, error),),
        assumptions=("g(Tariff) <= g(Tariff, Iceberg cost)",),
        provenance={"simulator": "model.py:simulate", "shapmill": "0.1.0"},
    )


def everything():
    """Estimates, intervals on values and shares, bounds and a minimum norm solution at once."""
    value = np.array([0.123456, 0.234567, 1.141977])
    exports = attribution(
        "exports",
        value,
        status="partial",
        interval=around(value, 0.04),
        share_interval=around(value / 1.5, 0.03),
        bounds=[[0.0, 0.21], [0.1, 0.41], [0.98, INF]],
        min_norm=[0.1, 0.25, 1.15],
    )
    return result(REFORMS, exports, simulations=5)


def nested():
    groups = [
        Group("Labour"),
        Group("Trade"),
        Group("Tariff", "Trade"),
        Group("Shipping", "Trade"),
        Group("Sea", "Shipping"),
        Group("Air", "Shipping"),
    ]
    return result(groups, attribution("gdp", [1.0, 3.0, 0.5, 2.5, 3.5, -1.0], total=4.0))


def compared():
    axis = Axis("comparison", ("US → China", "US → Korea", "Korea → China"))
    value = [[0.25, 0.1, 0.14], [0.15, -0.02, 0.2], [0.06, 0.04, 0.0]]
    return result(REFORMS, attribution("dispersion", value, axes=[axis], baseline=0.447))


def paths(n_groups=3, periods=30):
    time = np.linspace(0, 6, periods)
    value = [np.exp(-time / 3) * np.sin(time + 2 * k + 1) / (1 + k / 4) for k in range(n_groups)]
    year = Axis("year", tuple(range(2000, 2000 + periods)))
    names = [f"Shock {number}" for number in range(1, n_groups + 1)]
    return result(names, attribution("consumption", value, axes=[year]))


def mixed():
    """A number, and arrays whose axes differ although they are named alike."""
    regions, years = Axis("region", ("north", "south")), Axis("year", (2020, 2021, 2022))
    return result(
        ["A", "B"],
        attribution("gini", [1.0, 2.0]),
        attribution("gdp", np.arange(1.0, 13).reshape(2, 2, 3), axes=[regions, years]),
        attribution("debt", [[1.0, 2.0], [3.0, NAN]], axes=[Axis("year", (1990, 1991))]),
    )


def effects():
    share = np.array([0.4357, 0.4424, 0.1219])
    first, total = np.array([0.3139, 0.4424, 0.0]), np.array([0.5576, 0.4424, 0.2437])
    output = attribution(
        "ishigami",
        13.84 * share,
        baseline=NAN,
        status="partial",
        interval=around(13.84 * share, 0.2),
        share_interval=around(share, 0.012),
        measures={"first_order": first, "total_order": total},
        measure_intervals={"first_order": around(first, 0.02), "total_order": around(total, 0.02)},
    )
    return result(["x1", "x2", "x3"], output, simulations=4096, kind="variance")


def awkward():
    value = np.arange(1.0, len(AWKWARD_NAMES) + 1)
    pairs = np.where(np.eye(len(value)), NAN, 0.5)
    name = "$y_t$ & <i>50%</i>"
    return result(
        AWKWARD_NAMES,
        attribution(name, value, interactions=pairs, notes=(f"{AWKWARD_NAMES[1]} looks null.",)),
        attribution("path", np.outer(value, [1, 2]), axes=[Axis("$t_$", ("$a^$", "=b"))]),
        assumptions=("<script>document.title = 'run'</script>",),
    )


def scaled(factor, baseline=0.0):
    value = factor * np.array([0.123456, -0.3, 1.176544])
    return result(REFORMS, attribution("y", value, baseline=baseline))


def unstarted():
    return result(REFORMS, simulations=0)


def early():
    """Only the baseline has returned."""
    known = attribution("y", [NAN] * 3, status="partial", bounds=[[-INF, INF]] * 3)
    return result(REFORMS, replace(known, baseline=np.array(1234.5678)), simulations=1)


EVERY = {
    build.__name__: build
    for build in (
        *(exact, estimated, bounded, everything, nested, compared),
        *(paths, mixed, effects, awkward, unstarted, early),
    )
}
