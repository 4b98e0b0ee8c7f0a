"""A daily rainfall-runoff model of the HYMOD type, scored by its Nash-Sutcliffe efficiency.

The catchment is synthetic: its weather is drawn from a fixed seed, and its gauge reads the model's
own flow at TRUE_PARAMETERS, with errors of 15%. Water is in millimetres, and time in days.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

DAYS, WARM_UP = 1095, 365
TRUE_PARAMETERS = {
    "capacity": 250.0,
    "unevenness": 0.6,
    "evaporation": 1.0,
    "quick_share": 0.6,
    "quick_rate": 0.5,
    "slow_rate": 0.03,
}


def simulate(params: dict[str, Any]) -> dict[str, Floats]:
    """NSE = 1 - sum (flow - gauge)^2 / sum (gauge - its mean)^2. On logs, low flows count most."""
    flow, gauge = daily_flow(**params), gauged_flow()
    return {"NSE": efficiency(flow, gauge), "NSE of logs": efficiency(np.log(flow), np.log(gauge))}


def efficiency(flow: Floats, gauge: Floats) -> Floats:
    return np.asarray(1 - ((flow - gauge) ** 2).mean(axis=-1) / gauge.var())


def daily_flow(
    capacity: Any,
    unevenness: Any,
    evaporation: Any,
    quick_share: Any,
    quick_rate: Any,
    slow_rate: Any,
) -> Floats:
    """Shaped (parameter sets, days after the warm-up).

    The share of the catchment that can hold less than c is 1 - (1 - c / capacity)^unevenness. Rain
    on full soil runs off, through three quick linear reservoirs in a row or one slow one.
    """
    fullest = capacity / (1 + unevenness)
    soil, slow, quick, flows = fullest / 2, 0.0, [0.0, 0.0, 0.0], []
    for rain, demand in zip(*weather(), strict=True):
        headroom = (1 - soil / fullest) ** (1 / (1 + unevenness))
        wetted = fullest * (1 - np.maximum(headroom - rain / capacity, 0) ** (1 + unevenness))
        runoff = np.maximum(rain - (wetted - soil), 0)
        soil = wetted * np.exp(-evaporation * demand / fullest)
        slow = slow + (1 - quick_share) * runoff
        base, routed = slow_rate * slow, quick_share * runoff
        slow = slow - base
        for index, held in enumerate(quick):
            quick[index], routed = (1 - quick_rate) * (held + routed), quick_rate * (held + routed)
        flows.append(base + routed)
    return np.stack(flows[WARM_UP:], axis=-1)


@cache
def weather() -> tuple[Floats, Floats]:
    """Rain, and the demand for evaporation: wet winters and dry summers."""
    random = np.random.RandomState(1)  # unlike a Generator's, its stream never changes
    winter = np.cos(2 * np.pi * np.arange(DAYS) / 365)
    is_wet = random.uniform(size=DAYS) < 0.35 + 0.15 * winter
    return is_wet * random.gamma(0.8, 11, DAYS), 2.2 - 1.6 * winter


@cache
def gauged_flow() -> Floats:
    return daily_flow(**TRUE_PARAMETERS) * np.random.RandomState(2).lognormal(
        0, 0.15, DAYS - WARM_UP
    )
