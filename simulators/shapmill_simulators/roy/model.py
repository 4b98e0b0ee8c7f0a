"""A Roy model with two sectors and two periods: Kwon, Lee and Pouliot (2024), section 5.

A worker with human capital z_s, standard normal and independent across sectors, is offered

    log w_s1 = beta_s . (1, z_s) + e_s1
    log w_s2 = beta_s . (1, z_s) + e_s2 + gamma_s [worked in s in period 1]

In period 2 they take the better offer. In period 1 they also count what staying will be worth.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Params = dict[str, Any]
Floats = NDArray[np.float32]  # rounding is far below the sampling error, at half the memory
Bools = NDArray[np.bool_]

COHORT = 2**15  # workers simulated at a time, so that their arrays stay in the cache
GRID = 2**14  # points at which the value of staying is tabulated


def simulate(params: Params, seed: int) -> dict[str, float]:
    """The change in each kind of wage inequality from period 1 to period 2."""
    rng = np.random.default_rng(seed)
    workers = params["workers"]
    advantage = tabulate_advantage(params)
    first, second = Payroll(workers), Payroll(workers)

    for start in range(0, workers, COHORT):
        size = min(COHORT, workers - start)
        skill_1, skill_2 = draw_skills(params, rng, size)

        offer_1, offer_2 = draw_offers(params, rng, skill_1, skill_2)
        in_sector_1 = offer_1 + params["discount"] * advantage(skill_1, skill_2) > offer_2
        first.add(offer_1, offer_2, in_sector_1)

        skill_1 += np.float32(params["gamma_1"]) * in_sector_1
        skill_2 += np.float32(params["gamma_2"]) * ~in_sector_1
        offer_1, offer_2 = draw_offers(params, rng, skill_1, skill_2)
        second.add(offer_1, offer_2, offer_1 > offer_2)

    before, after = first.inequality(), second.inequality()
    return {kind: after[kind] - before[kind] for kind in before}


def draw_skills(params: Params, rng: np.random.Generator, size: int) -> tuple[Floats, Floats]:
    """Each worker's mean log wage in each sector, beta_s . (1, z_s)."""
    (intercept_1, slope_1), (intercept_2, slope_2) = params["beta_1"], params["beta_2"]
    z_1, z_2 = rng.standard_normal((2, size), dtype=np.float32)
    return intercept_1 + slope_1 * z_1, intercept_2 + slope_2 * z_2


def draw_offers(
    params: Params, rng: np.random.Generator, skill_1: Floats, skill_2: Floats
) -> tuple[Floats, Floats]:
    """One period's wage offers."""
    correlation = params["correlation"]
    shock_1, own_shock = rng.standard_normal((2, len(skill_1)), dtype=np.float32)
    shock_2 = correlation * shock_1 + math.sqrt(1 - correlation**2) * own_shock
    return (
        np.exp(skill_1 + math.sqrt(params["variance_1"]) * shock_1),
        np.exp(skill_2 + math.sqrt(params["variance_2"]) * shock_2),
    )


def expected_best_offer(params: Params, skill_1: float, skill_2: float) -> float:
    """E max(w_1, w_2) = sum over s of E[w_s] Phi((m_s - m_r + var_s - cov) / sd(e_1 - e_2)).

    Here m is the mean log wage and r is the other sector.
    """
    variance_1, variance_2 = params["variance_1"], params["variance_2"]
    covariance = params["correlation"] * math.sqrt(variance_1 * variance_2)
    spread = math.sqrt(variance_1 + variance_2 - 2 * covariance)

    def earnings(own: float, other: float, variance: float) -> float:
        z = (own - other + variance - covariance) / spread
        return math.exp(own + variance / 2) * math.erfc(-z / math.sqrt(2)) / 2

    return earnings(skill_1, skill_2, variance_1) + earnings(skill_2, skill_1, variance_2)


def tabulate_advantage(params: Params) -> Callable[[Floats, Floats], Floats]:
    """How much more a worker expects in period 2 for starting in sector 1 rather than 2.

    That is exp(m_2) times a function of the gap m_1 - m_2 alone, so one fine table, eight
    standard deviations each way, serves every worker.
    """
    (intercept_1, slope_1), (intercept_2, slope_2) = params["beta_1"], params["beta_2"]
    reach = 8 * math.hypot(slope_1, slope_2) or 1.0
    lowest, step = intercept_1 - intercept_2 - reach, 2 * reach / GRID
    table = np.array(
        [
            expected_best_offer(params, gap + params["gamma_1"], 0.0)
            - expected_best_offer(params, gap, params["gamma_2"])
            for gap in (lowest + step * (cell + 0.5) for cell in range(GRID))
        ],
        dtype=np.float32,
    )

    def advantage(skill_1: Floats, skill_2: Floats) -> Floats:
        cells = ((skill_1 - skill_2 - lowest) / step).astype(np.intp)
        return np.asarray(np.exp(skill_2) * table.take(cells, mode="clip"))

    return advantage


class Payroll:
    """One period's wages: sector 1 fills the array from the front, sector 2 from the back."""

    def __init__(self, workers: int) -> None:
        self.wages = np.empty(workers, dtype=np.float32)
        self.front, self.back = 0, workers

    def add(self, offer_1: Floats, offer_2: Floats, in_sector_1: Bools) -> None:
        wages_1, wages_2 = offer_1.compress(in_sector_1), offer_2.compress(~in_sector_1)
        self.wages[self.front : self.front + len(wages_1)] = wages_1
        self.wages[self.back - len(wages_2) : self.back] = wages_2
        self.front += len(wages_1)
        self.back -= len(wages_2)

    def inequality(self) -> dict[str, float]:
        """Call once: quantiles are found in place, and the last one mixes the sectors."""
        sector_1, sector_2 = self.wages[: self.front], self.wages[self.front :]
        by_sector = {
            "between_sector_inequality": float(
                sector_1.mean(dtype=float) - sector_2.mean(dtype=float)
            ),
            "within_sector_1_inequality": decile_gap(sector_1),
            "within_sector_2_inequality": decile_gap(sector_2),
        }
        return {"overall_inequality": decile_gap(self.wages), **by_sector}


def decile_gap(wages: Floats) -> float:
    """The 0.9 quantile less the 0.1 quantile, or NaN for an empty sector. Reorders `wages`."""
    if len(wages) == 0:
        return math.nan
    low, high = len(wages) // 10, 9 * len(wages) // 10
    wages.partition(high)
    top = float(wages[high])
    wages.partition(low)
    return top - float(wages[low])
