"""The bundled models against the tables of Kwon, Lee and Pouliot (2024)."""

import runpy
import tomllib
from importlib.resources import files

import numpy as np
import pytest

from support.shapley import shapley_values


def load(example):
    folder = files("shapmill_simulators") / example
    study = tomllib.loads((folder / "study.toml").read_text(encoding="utf-8"))
    return runpy.run_path(str(folder / "model.py")), study


def every_mix(study):
    groups = study.get("groups") or {name: [name] for name in study["counterfactual"]}
    for mask in range(2 ** len(groups)):
        names = [name for i, group in enumerate(groups.values()) if mask >> i & 1 for name in group]
        yield study["baseline"] | {name: study["counterfactual"][name] for name in names}


def test_roy_reproduces_table_3():
    model, study = load("roy")
    first_outputs = [next(iter(model["simulate"](mix, 0).values())) for mix in every_mix(study)]
    assert study["baseline"]["workers"] == 10**7
    assert shapley_values(np.array(first_outputs)) == pytest.approx([182.5, 264.4, 164.2], rel=0.02)


def test_roy_outputs_match_their_definitions():
    model, _ = load("roy")
    rng = np.random.default_rng(0)
    offers = rng.lognormal(size=(2, 5003)).astype(np.float32)
    in_sector_1 = rng.random(5003) < 0.3
    payroll = model["Payroll"](5003)
    for cohort in np.array_split(np.arange(5003), 4):
        payroll.add(*offers[:, cohort], in_sector_1[cohort])
    wages = np.where(in_sector_1, *offers)

    def gap(sample):
        return np.ptp(np.quantile(sample, [0.1, 0.9], method="inverted_cdf"))

    assert payroll.inequality() == pytest.approx(
        {
            "overall_inequality": gap(wages),
            "between_sector_inequality": wages[in_sector_1].mean() - wages[~in_sector_1].mean(),
            "within_sector_1_inequality": gap(wages[in_sector_1]),
            "within_sector_2_inequality": gap(wages[~in_sector_1]),
        },
        rel=2e-3,
    )


def test_roy_workers_expect_what_period_2_pays_on_average():
    model, study = load("roy")
    params = study["baseline"] | {"correlation": 0.5, "variance_2": 0.5, "gamma_1": 0.3}

    def mean_best_offer(skill_1, skill_2):
        skills = np.full(10**6, skill_1), np.full(10**6, skill_2)
        return np.maximum(*model["draw_offers"](params, np.random.default_rng(0), *skills)).mean()

    advantage = model["tabulate_advantage"](params)(np.array([-0.4]), np.array([0.7]))
    simulated = mean_best_offer(-0.4 + 0.3, 0.7) - mean_best_offer(-0.4, 0.7 + 1.0)
    assert advantage == pytest.approx(simulated, rel=0.01)


def test_roy_is_random_through_its_seed_alone():
    model, study = load("roy")
    first, again, other = (
        model["simulate"](study["baseline"] | {"workers": 1000}, seed) for seed in (1, 1, 2)
    )
    assert first == again != other


def test_misallocation_reproduces_table_4():
    model, study = load("misallocation")
    levels = np.array([model["simulate"](mix)["arpk_variance"] for mix in every_mix(study)])
    table_4 = [0.0073, -0.0599, 0.1677, -0.0588, 0.0443, 0.2506, -0.0061, 0.1200]
    assert levels[[0, -1]] == pytest.approx([0.447, 0.908], abs=0.001)
    assert shapley_values(levels) == pytest.approx(table_4, abs=0.005)


def test_misallocation_without_frictions_is_the_forecast_error_and_the_distortions():
    model, study = load("misallocation")
    outputs = model["simulate"](study["baseline"] | {"xi": 0.0, "gamma": 0.0})
    assert outputs["arpk_variance"] == pytest.approx(0.03 + 0.03 + 0.29)
