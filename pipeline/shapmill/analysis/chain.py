"""The chained total of consecutive comparisons: each group's values, added up along the chain."""

from functools import reduce

import numpy as np

from shapmill.analysis.intervals import Drawn, put_figures
from shapmill.analysis.solution import Solution


def add_links(chained: Solution, links: list[Drawn]) -> None:
    """Links share their random numbers, so noise is added draw by draw. Errors are independent."""
    draws = links[0].draws[
        np.isin(links[0].draws, reduce(np.intersect1d, (k.draws for k in links)))
    ]
    if (draws >= 0).any():
        places = [np.isin(link.draws, draws) for link in links]
        values = np.sum([link.values[own] for link, own in zip(links, places, strict=True)], axis=0)
        totals = np.sum([link.totals[own] for link, own in zip(links, places, strict=True)], axis=0)
        half_width = np.linalg.norm([link.half_width for link in links], axis=0)
        drawn = Drawn(links[0].columns, draws, values, totals, half_width)
        put_figures(chained, "value", drawn, np.asarray((half_width == 0).all(axis=0)))


def add_up(chained: Solution, solutions: list[Solution]) -> None:
    """Once the links are final, since bounds may have moved their estimates."""
    chained.is_exact = np.all([solution.is_exact for solution in solutions], axis=0)
    for name, arrays in chained.arrays.items():
        links = [solution.arrays[name] for solution in solutions]
        if "total" not in links[0]:
            continue
        arrays["baseline"], arrays["counterfactual"] = (
            links[0]["baseline"],
            links[-1]["counterfactual"],
        )
        for key in ("total", "value"):
            arrays[key] = np.sum([link[key] for link in links], axis=0)
        if any("bounds" in link for link in links):
            points = (link["value"][:, None].repeat(2, axis=1) for link in links)
            ends = [link.get("bounds", point) for link, point in zip(links, points, strict=True)]
            arrays["bounds"] = np.sum(ends, axis=0)
        if "value interval" in arrays:
            (low, high), value = arrays["value interval"].swapaxes(0, 1), arrays["value"]
            arrays["value interval"] = np.stack(
                [np.minimum(low, value), np.maximum(high, value)], 1
            )
