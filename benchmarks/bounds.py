"""Speed of the bounds, and how fast they close. Run: python benchmarks/bounds.py [SECTION ...]"""

import math
import resource
import sys
import time

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from shapmill.core.masks import words_from_ints, words_from_members
from shapmill.core.outputs import Axis, Layout, Output
from shapmill.estimators.bounds.narrowing import NarrowingDesign
from shapmill.estimators.bounds.parsing import parse_assume
from shapmill.estimators.bounds.table import bound_table

RISING = {"monotone": "increasing"}
SCALAR = Layout((Output("y"),))


def additive(n, seed=0):
    """Sums of exponential weights for every mask, scaled to end at 1."""
    levels = np.zeros(1)
    for weight in np.random.default_rng(seed).exponential(size=n):
        levels = np.append(levels, levels + weight)
    return levels / levels[-1]


def some_masks(n, share):
    known = np.random.default_rng(1).random(1 << n) < share
    known[[0, -1]] = True
    return np.flatnonzero(known).astype(np.uint64)


def assumed_of(assume, n):
    return parse_assume(assume, [f"x{i}" for i in range(n)])


def bounds_of(masks, levels, assume, min_norm=False):
    assumed = assumed_of(assume, len(levels).bit_length() - 1)
    return bound_table(masks[:, None], levels[masks, None], SCALAR, assumed, min_norm=min_norm)["y"]


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def by_linear_programmes(masks, levels):
    """One HiGHS programme for each bound of an increasing game, on a sparse matrix built once."""
    n, every = len(levels).bit_length() - 1, np.arange(len(levels))
    unit = sparse.eye_array(len(levels), format="csr")
    starts = [every[every >> group & 1 == 0] for group in range(n)]
    steps = [unit[without + (1 << group)] - unit[without] for group, without in enumerate(starts)]
    weights = np.array([1 / (n * math.comb(n - 1, size)) for size in range(n)])
    falls, box = -sparse.vstack(steps), np.tile([-np.inf, np.inf], (len(levels), 1))
    box[masks] = levels[masks, None]
    limits = []
    for without, step in zip(starts, steps, strict=True):
        value = weights[np.bitwise_count(without)] @ step
        solved = (linprog(s * value, falls, np.zeros(falls.shape[0]), bounds=box) for s in (1, -1))
        limits.append([value @ result.x for result in solved])
    return np.array(limits)


def against_highs():
    levels = additive(14) ** 1.5
    for share in (0.1, 0.5, 0.9):
        masks = some_masks(14, share)
        ours = [timed(bounds_of, masks, levels, RISING) for _ in range(5)]
        seconds = np.median([each[1] for each in ours])
        limits, theirs = timed(by_linear_programmes, masks, levels)
        print(
            f"14 groups, {share:.0%} known: {seconds * 1e3:.1f} ms, HiGHS {theirs:.1f} s, "
            f"{theirs / seconds:,.0f}x, largest gap {np.abs(limits - ours[0][0].limits).max():.0e}"
        )


def closed_form():
    for n in (20, 24):
        levels, masks = additive(n) ** 1.5, some_masks(n, 0.5)
        for label, assume in (("monotone", RISING), ("steps", {"steps": [0, 1]}), ("none", None)):
            seconds = timed(bounds_of, masks, levels, assume)[1]
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(f"{n} groups, half known, {label}: {seconds:.2f} s, peak so far {peak:.2f} GB")


def solvers():
    general = RISING | {"constraints": ["g(x0) + g(x1) <= g(x0, x1)"]}
    cases = [(12, 0.05, "bounds, constraints", general)]
    cases += [(n, 0.05, "bounds, supermodular", {"shape": "supermodular"}) for n in (8, 10)]
    bounds_of(some_masks(2, 0), additive(2), RISING, True)  # imports cvxpy
    for share in (0, 0.02, 0.1, 0.5, 0.9):
        games = [link(additive(12, 3)) for link in GAMES.values()]
        runs = [timed(bounds_of, some_masks(12, share), game, RISING, True) for game in games]
        assert all(bounds.min_norm is not None for bounds, _ in runs)
        print(f"12 groups, {share:.0%} known, SMNS, slowest game: {max(s for _, s in runs):.2f} s")
    for n, share, label, assume in cases:
        bounds, seconds = timed(bounds_of, some_masks(n, share), additive(n) ** 2, assume)
        print(f"{n} groups, {share:.0%} known, {label}: {seconds:.2f} s, sharp: {bounds.sharp}")


def wide_and_long():
    random = np.random.default_rng(0)
    for n, rows, columns in ((6, 32, 5000), (100, 1600, 1), (100, 1600, 100), (500, 10_000, 1)):
        members = random.random((4 * rows, n)) < random.random((4 * rows, 1))
        members[:2] = [[False], [True]]
        members = members[np.sort(np.unique(members, axis=0, return_index=True)[1])[:rows]]
        values = (members @ random.exponential(size=(n, columns))) ** 1.5
        layout = Layout((Output("y", (Axis("cell", tuple(range(columns))),)),))
        for label, assume in (("monotone", RISING), ("none", None)):
            table = words_from_members(members), values, layout, assumed_of(assume, n)
            seconds = timed(bound_table, *table, min_norm=False)[1]
            print(f"{n} groups, {rows:,} rows, {columns:,} columns, {label}: {seconds:.2f} s")


def narrowing_order(levels, batch):
    n = len(levels).bit_length() - 1
    design, order = NarrowingDesign(n, lambda: assumed_of(RISING, n).for_columns(SCALAR)), []
    while masks := design.ask(batch):
        design.tell(masks, levels[masks, None])
        order += masks
    return order


def width_after(count, order, levels):
    bounds = bounds_of(words_from_ints(order[:count], 1)[:, 0], levels, RISING)
    return (bounds.upper - bounds.lower).sum()


def simulations_to_reach(fraction, order, levels):
    """Widths never grow, so bisection finds the first count at which they are small enough."""
    target, low, high = fraction * width_after(2, order, levels), 2, len(order)
    while low < high:
        middle = (low + high) // 2
        low, high = (
            (low, middle) if width_after(middle, order, levels) <= target else (middle + 1, high)
        )
    return low


GAMES = {
    "additive": lambda x: x,
    "convex": lambda x: x**3,
    "concave": np.sqrt,
    "logistic": lambda x: np.tanh(8 * (x - 0.5)),
    "majority": lambda x: (x > 0.5).astype(float),
}


def narrowing():
    print("game, groups: simulations to halve the width, median of 10 (ours, masks), worst ratio")
    for n in (8, 12, 16):
        by_mask = [0, (1 << n) - 1, *range(1, (1 << n) - 1)]
        for name, link in GAMES.items():
            games = [link(additive(n, seed)) for seed in range(10)]
            counts = np.array(
                [
                    [
                        simulations_to_reach(0.5, o, levels)
                        for o in (narrowing_order(levels, 2), by_mask)
                    ]
                    for levels in games
                ]
            )
            print(f"{name}, {n}: {np.median(counts, 0)}, {(counts[:, 0] / counts[:, 1]).max():.2f}")


def width_curve():
    levels, by_mask = additive(12) ** 3, [0, 4095, *range(1, 4095)]
    orders = narrowing_order(levels, 2), by_mask
    for count in (2, 16, 64, 256, 1024, 2048, 3072, 4096):
        widths = (
            width_after(count, each, levels) / width_after(2, each, levels) for each in orders
        )
        print(
            f"convex, 12 groups, {count} done: width {next(widths):.2f}, by mask {next(widths):.2f}"
        )
    for n in (16, 20):
        print(f"ordering all 2**{n}: {timed(narrowing_order, additive(n), 256)[1]:.2f} s")


SECTIONS = [against_highs, closed_form, solvers, wide_and_long, narrowing, width_curve]

if __name__ == "__main__":
    for section in SECTIONS:
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
