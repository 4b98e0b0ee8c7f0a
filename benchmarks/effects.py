"""Error and coverage of Shapley effects against the peers' record, and a million stored calls.

python benchmarks/effects.py [accuracy|speed] [--seeds 40]
"""

import argparse
import json
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import shapmill
from effects_models import BUDGETS, MODELS, PEER_RECORD, error_of

SAMPLERS = ("SALib", "ShapleyX")
SURROGATE = "ShapleyX RS-HDMR"
HEADINGS = ["Model", "Inputs", "Calls", "shapmill", *SAMPLERS, "Gain", "RS-HDMR", "Gain", "Covered"]


def effects_of(model):
    return shapmill.Effects(model.simulate, model.inputs, model.correlation, vectorized=True)


def coverage(model, truth, found):
    """Of the intervals that were given: for effects, variances, first-order and total indices."""
    everyone = list(range(len(truth)))
    variance = model.game(everyone)
    firsts = np.array([model.game([i]) for i in everyone]) / variance
    totals = (
        1 - np.array([model.game([j for j in everyone if j != i]) for i in everyone]) / variance
    )

    def covered(intervals, right):
        low, high = np.moveaxis(np.array(intervals), -1, 0)
        return ((low - 1e-12 <= right) & (right <= high + 1e-12)).mean(where=~np.isnan(low))

    return [
        covered([each.share_interval for each in found], truth),
        covered([each.interval for each in found], truth * variance),
        covered([each.measure_intervals["first_order"] for each in found], firsts),
        covered([each.measure_intervals["total_order"] for each in found], totals),
    ]


def accuracy(seeds):
    record, gains, covers = json.loads(PEER_RECORD.read_text())["errors"], [], []
    print(f"| {' | '.join(HEADINGS)} |")
    print("| --- " * len(HEADINGS) + "|")
    for name, model in MODELS.items():
        truth, effects = model.effects(), effects_of(model)
        for budget in BUDGETS:
            results = (effects.run(budget=budget, workers=0, seed=seed) for seed in range(seeds))
            found = [result.decomposition.attributions[0] for result in results]
            error, peers = (
                error_of([each.share for each in found], truth),
                record[f"{name} at {budget}"],
            )
            best = min(peers.get(peer, np.inf) for peer in SAMPLERS)
            gains.append((best / error, peers[SURROGATE] / error))
            covers.append(coverage(model, truth, found))
            cells = [name, len(truth), f"{budget:,}", f"{error:.1e}"]
            cells += [f"{peers[peer]:.1e}" if peer in peers else "-" for peer in SAMPLERS]
            cells += [f"{gains[-1][0]:,.1f}", f"{peers[SURROGATE]:.1e}", f"{gains[-1][1]:.1f}"]
            cells.append(" / ".join(f"{100 * share:.0f}" for share in covers[-1]))
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    print("Geometric mean gains:", np.exp(np.log(gains).mean(axis=0)).round(1))
    print("Mean coverage:", np.mean(covers, axis=0).round(3))


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def speed():
    print("| Model | Workers | Stored and reported | CPU | Of which the report |")
    print("| --- " * 5 + "|")
    for name in ("Ishigami", "linear, dependent", "wing weight"):
        for workers in (0, 2):
            with tempfile.TemporaryDirectory() as folder:
                store, wall, cpu = Path(folder, "study.zarr"), time.perf_counter(), cpu_seconds()
                effects_of(MODELS[name]).run(store, budget=10**6, workers=workers)
                seconds = [time.perf_counter() - wall, cpu_seconds() - cpu]
                start = time.perf_counter()
                shapmill.report(store)
                seconds.append(time.perf_counter() - start)
            print(f"| {name} | {workers} |", *(f"{each:.1f} s |" for each in seconds), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["accuracy", "speed"])
    parser.add_argument("--seeds", type=int, default=40)
    options = parser.parse_args()
    if options.part != "speed":
        accuracy(options.seeds)
    if options.part != "accuracy":
        speed()
