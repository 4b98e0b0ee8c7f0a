"""Small seeded reports, and the script that records them in reports/.

    python tests/golden/record.py [NAME ...]

Record a report again only when it is meant to change, and read the diff before committing it.
No case lets a design choose coalitions from results, so only the analysis can move a number.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import shapmill as sm

FOLDER = Path(__file__).with_name("reports")
CASES = {}
NESTS = {"X": {"A": ["A"], "Y": {"B": ["B"], "C": ["C"]}}, "Z": {"D": ["D"], "E": ["E"]}}


def case(function):
    CASES[function.__name__] = function
    return function


def level(x):
    """Rising and supermodular, with interactions of every order."""
    x = np.asarray(x, dtype=float)
    slopes = np.linspace(0.1, 0.4, x.shape[-1])
    return np.exp(x @ slopes) + 0.5 * x[..., 0] * x[..., 1] * x[..., -1]


def table(n, known=None):
    """Levels in mask order. With `known`, only so many complementary pairs, endpoints included."""
    levels = level(np.arange(2**n)[:, None] >> np.arange(n) & 1)
    if known is not None:
        lower = 1 + np.random.RandomState(0).permutation(2 ** (n - 1) - 1)[known - 1 :]
        levels[lower] = levels[2**n - 1 - lower] = np.nan
    return levels


def simulate(params):
    return level(list(params.values()))


def study(function, names, **keys):
    return sm.Study(function, dict.fromkeys(names, 0.0), dict.fromkeys(names, 1.0), **keys)


@case
def exact(_):
    return sm.decompose(table(4), list("ABCD"))


@case
def arrays(_):
    def paths(params):
        years = pd.Series(simulate(params) ** np.array([0.5, 1, 2]), index=[2020, 2030, 2040])
        return {"path": years.rename_axis("year"), "grid": np.outer([1, params["A"]], years[:2])}

    return study(paths, "ABC").run(workers=0)


@case
def nests(_):
    return study(simulate, "ABCDE", groups=NESTS).run(workers=0)


@case
def scenarios(_):
    sets = {"1980": {}, "1990": {"A": 1.0, "B": 0.5}, "2000": {"A": 1.0, "B": 2.0, "C": 1.0}}
    baseline = dict.fromkeys("ABC", 0.0)
    return sm.Study(simulate, baseline, scenarios=sets, compare="consecutive").run(workers=0)


@case
def replicates(_):
    def noisy(params, seed):
        return level(np.random.RandomState(seed).normal(1, 0.1, 3) * list(params.values()))

    return study(noisy, "ABC", replicates=5).run(workers=0, seed=3)


@case
def parameter_draws(_):
    rows = np.random.RandomState(1).normal(1, 0.1, (2, 39))
    draws = {"baseline": {"C": rows[0] - 1}, "counterfactual": {"A": rows[1]}}
    return study(simulate, "ABC", draws=draws).run(workers=0)


@case
def failures(_):
    def fragile(params):
        if params["B"] and not params["A"]:
            raise ValueError("no equilibrium")
        return simulate(params)

    return study(fragile, "ABCDE").run(workers=0)


@case
def undefined_output(_):
    gappy = table(4)
    gappy[[5, 12]] = np.nan
    return sm.decompose({"whole": np.sqrt(table(4)), "gappy": gappy}, list("ABCD"))


@case
def estimate(_):
    return sm.decompose(table(7, known=18), list("ABCDEFG"))


@case
def permutation_sample(_):
    return study(simulate, "ABCDEFG").run(workers=0, budget=70, method="permutation", seed=1)


@case
def kernel_sample(_):
    return study(simulate, "ABCDEFG").run(workers=0, budget=70, method="kernel", seed=1)


@case
def monotone_bounds(_):
    assume = {"monotone": "increasing", "steps": {"C": [0.1, 1.0]}, "range": [0.5, 10]}
    return sm.decompose(table(4, known=4), list("ABCD"), assume)


@case
def estimate_within_bounds(_):
    return sm.decompose(table(5, known=10), list("ABCDE"), {"monotone": "increasing"})


@case
def supermodular_bounds(_):
    assume = {"shape": "supermodular", "constraints": ["g(A) + g(B) >= 0.2"]}
    return sm.decompose(table(4, known=4), list("ABCD"), assume)


@case
def contradiction(_):
    levels = {"rising": table(3, known=3), "falling": -table(3, known=3)}
    return sm.decompose(levels, list("ABC"), {"monotone": "increasing"})


@case
def derived(_):
    def accounts(params):
        return {"gdp": simulate(params), "exports": [0.2 + 0.1 * params["B"], 0.1]}

    formulas = {"log gdp": "log(gdp)", "openness": "sum(exports) / gdp"}
    return study(accounts, "ABC", derive=formulas).run(workers=0)


@case
def regrouped(store):
    study(simulate, "ABCDE").run(store, workers=0)
    return sm.report(store, groups={"X": {"P": ["A"], "Q": ["D", "E"]}, "Y": ["B", "C"]})


def produce(name, folder):
    """A case's `to_dict()` and text, less what differs from one run to the next."""
    store = folder / "study.zarr"
    result = CASES[name](store)
    record = {key: entry for key, entry in result.to_dict().items() if key != "provenance"}
    as_text, text = (
        each.replace(str(store), "STORE") for each in (json.dumps(record), str(result))
    )
    return json.loads(as_text), text + "\n"


def as_json(record):
    """Ten digits, and a line for each list of numbers, so that a diff is short."""
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.10g}"))
    text = json.dumps(rounded, indent=1, ensure_ascii=False)
    return re.sub(r"\[[-+.,\denul\s\[\]]*\]", lambda m: re.sub(r"\s+", "", m[0]), text) + "\n"


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            record, text = produce(name, Path(folder))
        (FOLDER / f"{name}.json").write_text(as_json(record), encoding="utf-8")
        (FOLDER / f"{name}.txt").write_text(text, encoding="utf-8")
    print(f"Recorded from {Path(sm.__file__).parent}.")
