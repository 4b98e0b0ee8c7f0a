"""Speed of the bounds, and how fast they close. Run: python benchmarks/bounds.py [SECTION ...]"""

import math
import resource
import sys
import tempfile
import time
from bisect import bisect_left

import highspy
import numpy as np
from scipy import sparse

from accuracy.studies import imported, names, only_output, run, study_of
from budgeted import print_row
from shapmill import decompose, report
from shapmill.estimators.bounds.allowance import reckoned_work

RISING = {"monotone": "increasing"}


def additive(n, seed=0):
    """Sums of exponential weights for every mask, scaled to end at 1."""
    levels = np.zeros(1)
    for weight in np.random.default_rng(seed).exponential(size=n):
        levels = np.append(levels, levels + weight)
    return levels / levels[-1]


def some_masks(n, share):
    known = np.random.default_rng(1).random(1 << n) < share
    known[[0, -1]] = True
    return np.flatnonzero(known)


def partial(masks, levels):
    table = np.full(len(levels), np.nan)
    table[masks] = levels[masks]
    return table


def decomposed(table, assume, estimate=False):
    groups = names(len(table).bit_length() - 1)
    return only_output(decompose(table, groups, assume=assume, estimate=estimate))


def bounds_of(table, assume):
    groups = decomposed(table, assume)["groups"].values()
    return np.array([group["bounds"] or [group["value"]] * 2 for group in groups], float)


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def median_time(function, *arguments, repeats):
    """The result, and the median seconds. Repeating stops after a second in all."""
    seconds = []
    while len(seconds) < repeats and sum(seconds) < 1:
        result, spent = timed(function, *arguments)
        seconds.append(spent)
    return result, np.median(seconds)


def steps_and_values(n):
    """The matrices that take a table to all its steps, and to its Shapley values."""
    every, unit = np.arange(1 << n), sparse.eye_array(1 << n, format="csr")
    starts = [every[every >> group & 1 == 0] for group in range(n)]
    steps = [unit[without + (1 << group)] - unit[without] for group, without in enumerate(starts)]
    by_size = np.array([1 / (n * math.comb(n - 1, size)) for size in range(n)])
    weights = by_size[np.bitwise_count(starts[0])]
    return sparse.vstack(steps, format="csr"), np.array([weights @ step for step in steps])


def by_linear_programmes(table):
    """One HiGHS programme for each bound of an increasing game, on a model that is built once.

    Only missing levels are variables, and a step with one known end limits its other end. The dual
    simplex method is then fastest with no presolve, and without the last programme's basis.
    """
    steps, values = steps_and_values(len(table).bit_length() - 1)
    is_missing, known = np.isnan(table), np.nan_to_num(table)
    steps, least = steps[:, is_missing], -(steps @ known)
    unknown_ends, count = np.diff(steps.indptr), steps.shape[1]
    single, rows = steps[unknown_ends == 1], steps[unknown_ends == 2]
    low, high = np.full(count, table[0]), np.full(count, table[-1])
    limits, is_lower = least[unknown_ends == 1] * single.data, single.data > 0
    np.maximum.at(low, single.indices[is_lower], limits[is_lower])
    np.minimum.at(high, single.indices[~is_lower], limits[~is_lower])

    highs, zeros = highspy.Highs(), np.zeros(rows.shape[0])
    for option in {"output_flag": False, "presolve": "off", "threads": 1}.items():
        highs.setOptionValue(*option)
    highs.addVars(count, low, high)
    highs.addRows(len(zeros), zeros, zeros + np.inf, rows.nnz, rows.indptr, rows.indices, rows.data)

    def minimum(costs):
        highs.clearSolver()
        highs.changeColsCost(count, np.arange(count), costs)
        highs.run()
        return highs.getObjectiveValue()

    ends = [[minimum(costs), -minimum(-costs)] for costs in values[:, is_missing]]
    return (values @ known)[:, None] + ends


def against_highs():
    print_row("Groups", "Known", "shapmill", "HiGHS", "Ratio", "Largest difference")
    print_row(*["---"] * 6)
    for n in (10, 12, 14):
        for share in (0.02, 0.1, 0.5, 0.9):
            masks = some_masks(n, share)
            # Each repeat has a table of its own, so that no cache can answer it.
            tables = [partial(masks, additive(n) ** 1.5) * (1 + k / 8) for k in range(8, -1, -1)]
            runs = [timed(bounds_of, table, RISING) for table in tables]
            bounds, ours = runs[-1][0], np.median([seconds for _, seconds in runs])
            limits, theirs = median_time(by_linear_programmes, tables[-1], repeats=9)
            times = (f"{seconds * 1e3:,.1f} ms" for seconds in (ours, theirs))
            gap = np.abs(limits - bounds).max()
            print_row(n, f"{share:.0%}", *times, f"{theirs / ours:,.1f}", f"{gap:.0e}")


def closed_form():
    for n in (20, 24):
        table = partial(some_masks(n, 0.5), additive(n) ** 1.5)
        for label, assume in (("monotone", RISING), ("steps", {"steps": [0, 1]}), ("none", None)):
            seconds = timed(decomposed, table, assume)[1]
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(f"{n} groups, half known, {label}: {seconds:.2f} s, peak so far {peak:.2f} GB")


def solvers():
    general = RISING | {"constraints": ["g(x0) + g(x1) <= g(x0, x1)"]}
    cases = [(12, 0.05, "bounds, constraints", general)]
    cases += [(n, 0.05, "bounds, supermodular", {"shape": "supermodular"}) for n in (8, 10)]
    decomposed(partial(some_masks(2, 0), additive(2)), RISING, estimate=True)  # imports cvxpy
    for share in (0, 0.02, 0.1, 0.5, 0.9):
        tables = [partial(some_masks(12, share), link(additive(12, 3))) for link in GAMES.values()]
        runs = [timed(decomposed, table, RISING, estimate=True) for table in tables]
        assert all(output["groups"]["x0"]["min_norm"] is not None for output, _ in runs)
        slowest = max(seconds for _, seconds in runs)
        print(f"12 groups, {share:.0%} known, report with SMNS, slowest game: {slowest:.2f} s")
    for n, share, label, assume in cases:
        output, seconds = timed(decomposed, partial(some_masks(n, share), additive(n) ** 2), assume)
        is_sharp = not any("outer" in note for note in output["notes"])
        print(f"{n} groups, {share:.0%} known, {label}: {seconds:.2f} s, sharp: {is_sharp}")
        work = reckoned_work(round((1 - share) * 2**n), n, "shape" in assume, 2 * n + 1)
        print(f"  reckoned as {work:.2f}")


def wide_and_long():
    def reported(store, assume):
        return report(store, assume, estimate=False).to_dict()

    random = np.random.default_rng(0)
    for n, rows, columns in ((6, 32, 5000), (100, 1600, 1), (100, 1600, 100), (500, 10_000, 1)):
        members = random.random((4 * rows, n)) < random.random((4 * rows, 1))
        members[:2] = [[False], [True]]
        members = members[np.sort(np.unique(members, axis=0, return_index=True)[1])[:rows]]
        values = (members @ random.exponential(size=(n, columns))) ** 1.5
        with tempfile.TemporaryDirectory() as folder:
            store = imported(folder, np.hstack([members, values]), n)
            for label, assume in (("monotone", RISING), ("none", None)):
                seconds = timed(reported, store, assume)[1]
                print(f"{n} groups, {rows:,} rows, {columns:,} columns, {label}: {seconds:.2f} s")


def narrowing_order(levels):
    """The masks in the order in which a study that is assumed increasing simulates them."""
    n, order = len(levels).bit_length() - 1, []

    def play(members):
        order.append(int(members[0] @ (1 << np.arange(n))))
        return levels[order[-1:]]

    run(study_of(play, n, assume=RISING))
    return list(dict.fromkeys(order))


def width_after(count, order, levels):
    return np.diff(bounds_of(partial(order[:count], levels), RISING)).sum()


def simulations_to_reach(fraction, order, levels):
    """Widths never grow, so bisection finds the first count at which they are small enough."""
    target, counts = fraction * width_after(2, order, levels), range(len(order))
    return bisect_left(counts, True, 2, key=lambda k: width_after(k, order, levels) <= target)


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
                        for o in (narrowing_order(levels), by_mask)
                    ]
                    for levels in games
                ]
            )
            print(f"{name}, {n}: {np.median(counts, 0)}, {(counts[:, 0] / counts[:, 1]).max():.2f}")


def width_curve():
    levels, by_mask = additive(12) ** 3, [0, 4095, *range(1, 4095)]
    orders = narrowing_order(levels), by_mask
    for count in (2, 16, 64, 256, 1024, 2048, 3072, 4096):
        widths = (
            width_after(count, each, levels) / width_after(2, each, levels) for each in orders
        )
        print(
            f"convex, 12 groups, {count} done: width {next(widths):.2f}, by mask {next(widths):.2f}"
        )
    for n in (16, 20):
        print(f"a study of all 2**{n}: {timed(narrowing_order, additive(n))[1]:.2f} s")


SECTIONS = [against_highs, closed_form, solvers, wide_and_long, narrowing, width_curve]

if __name__ == "__main__":
    for section in SECTIONS:
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
