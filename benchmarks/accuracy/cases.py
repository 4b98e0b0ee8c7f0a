"""The games of the benchmark, each with its true Shapley values."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from held_out import HELD_OUT

from shapmill_simulators.games.catalogue import random_games

HERE = Path(__file__).parent
PER_GROUP = (8, 16, 32)
SEEDS = range(10)
TABLES = {
    "aiyagari": ["interest_rate"],
    "epidemic": ["deaths_per_100k", "peak_beds_per_100k"],
    "merit_order": ["emissions", "price"],
    "voting": ["passes"],
    "wing": ["weight"],
}


@dataclass(frozen=True)
class Case:
    name: str
    family: str
    play: Callable
    truth: np.ndarray

    @property
    def n_groups(self):
        return len(self.truth)

    def error(self, values):
        return relative_error(values, self.truth)


def recorded(name):
    path = HERE / "results" / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def record(name, results):
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(row)}" for key, row in results.items())
    (HERE / "results" / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


def rounded(number):
    return float(f"{number:.4g}")


def root_mean_square(numbers):
    return float(np.sqrt(np.mean(np.square(numbers))))


def relative_error(values, truth):
    return float(np.linalg.norm(values - truth) / np.linalg.norm(truth))


def scores(truth, values, intervals):
    """Error, coverage, and half-width over error. Each run is a row of values and of intervals."""
    values, (low, high) = np.array(values), np.moveaxis(intervals, -1, 0)
    rounding = 1e-12 * np.abs(truth).max()
    error = root_mean_square(values - truth)
    return {
        "error": rounded(root_mean_square([relative_error(row, truth) for row in values])),
        "coverage": rounded(np.mean((low - rounding <= truth) & (truth <= high + rounding))),
        "width": rounded(np.median(high - low) / 2 / max(error, rounding)),
        "runs": len(values),
    }


def standardised(case):
    """The game centred and scaled, since some peers depend on its units, and the scale."""
    rng = np.random.default_rng(0)
    spread = case.play(rng.random((4096, case.n_groups)) < rng.random((4096, 1))).std()
    baseline = case.play(np.zeros((1, case.n_groups), dtype=bool))[0]

    def game(members):
        return (case.play(np.atleast_2d(members).astype(bool)) - baseline) / spread

    return game, spread


def members_of(masks, n_groups):
    return (np.asarray(masks)[:, None] >> np.arange(n_groups) & 1).astype(bool)


def full_table(play, n_groups):
    parts = np.array_split(np.arange(1 << n_groups), 16)
    return np.concatenate([play(members_of(masks, n_groups)) for masks in parts])


def steps(table, group):
    """g(S + group) - g(S), as a table of the other groups."""
    return np.diff(table.reshape(-1, 2, 1 << group), axis=1).ravel()


def shapley_values(table, count=None):
    """The values of the first `count` groups, or of all."""
    n = len(table).bit_length() - 1
    by_size = np.array([1 / (n * math.comb(n - 1, size)) for size in range(n)])
    weights = by_size[np.bitwise_count(np.arange(len(table) // 2))]
    return np.array([weights @ steps(table, group) for group in range(n)[:count]])


def tabulated(name, family, table):
    bits = 1 << np.arange(len(table).bit_length() - 1)
    return Case(name, family, lambda members: table[members @ bits], shapley_values(table))


def sampled_truth(play, n_groups, rng, pairs=2**15):
    """phi = total / n + the mean over sizes of the centred slopes of g within one size."""
    slopes = []
    for size in range(1, n_groups // 2 + 1):
        members = rng.permuted(np.tile(np.arange(n_groups) < size, (pairs, 1)), axis=1)
        if size == 1:
            members = np.eye(n_groups, dtype=bool)
        odd, x = (play(members) - play(~members)) / 2, members.astype(float)
        slope = np.linalg.solve(x.T @ x, x.T @ odd)
        slopes += [slope - slope.mean()] * (1 if 2 * size == n_groups else 2)
    start, end = play(np.repeat([[False], [True]], n_groups, axis=1))
    return (end - start) / n_groups + np.mean(slopes, axis=0)


def held_out(play, n_groups):
    name = play.__name__
    if n_groups <= 16:
        return tabulated(name, "held out", full_table(play, n_groups))
    truths = recorded("truths")
    if name not in truths:
        rng = np.random.default_rng(0)
        runs = np.array([sampled_truth(play, n_groups, rng) for _ in range(4)])
        error = np.linalg.norm(runs.std(axis=0, ddof=1) / 2) / np.linalg.norm(runs.mean(axis=0))
        truths[name] = {"relative_error": rounded(error), "values": runs.mean(axis=0).tolist()}
        record("truths", truths)
    return Case(name, "held out", play, np.array(truths[name]["values"]))


def reference(name, n_groups):
    game = random_games(n_groups)[name]
    return Case(f"{name}/{n_groups}", "reference", game.levels, game.shapley_values())


@cache
def all_cases():
    cases = []
    for game, outputs in TABLES.items():
        table = np.load(HERE / "tables" / f"{game}.npz")
        for output in outputs:
            column = table["values"][:, list(table["outputs"]).index(output)]
            cases.append(tabulated(f"{game}/{output}", "table", column))
    cases += [held_out(play, n_groups) for play, n_groups in HELD_OUT.items()]
    return cases + [reference(name, 50) for name in random_games(50)]


def chosen(words):
    """The cases whose name or family holds one of the words; every case if there is none."""
    return [
        case
        for case in all_cases()
        if not words or any(word in f"{case.name} {case.family}" for word in words)
    ]
