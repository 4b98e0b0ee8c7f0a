"""Print the recorded results as the Markdown tables of docs/benchmarks/accuracy.md."""

import numpy as np
from cases import PER_GROUP, all_cases, recorded

CASES = all_cases()
OURS, BATCH, SHAPLEIG = recorded("budgets"), recorded("batch"), recorded("ShaplEIG")
TOLERANCE, CLUSTER = recorded("tolerance"), recorded("cluster")


def table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def figure(number):
    return f"{number:,.0f}" if number >= 10 else f"{number:.1f}" if number >= 1 else f"{number:.2g}"


def keys(cases, results):
    names = {case.name for case in cases}
    return [key for key in results if key.split()[0] in names]


def gain(key):
    return min(peer["error"] for peer in BATCH[key].values()) / OURS[key]["error"]


def coverage(case, results):
    cells = [results[key] for key in keys([case], results)]
    return np.average(
        [cell["coverage"] for cell in cells], weights=[cell["runs"] for cell in cells]
    )


def by_case():
    rows = []
    for case in CASES:
        if own := keys([case], OURS):
            rows.append([
                case.name, case.family, case.n_groups,
                " / ".join(f"{OURS[key]['error']:.2g}" for key in own),
                " / ".join(figure(gain(key)) for key in own),
                f"{coverage(case, OURS):.0%}",
                " / ".join(figure(OURS[key]["width"]) for key in own),
            ])  # fmt: skip
    table(["Game", "Set", "Groups", "Error", "Gain", "Coverage", "Half-width / error"], rows)


def medians():
    sets = {
        name: [c for c in CASES if c.family == name] for name in ("table", "held out", "reference")
    }
    rows = []
    for name, cases in (sets | {"all": CASES}).items():
        if own := keys(cases, OURS):
            gains = [[gain(key) for key in own if key.endswith(f" {n}")] for n in PER_GROUP]
            rows.append([
                name, *(figure(np.median(some)) for some in [*gains, np.concatenate(gains)]),
                f"{sum(gain(key) < 1 for key in own)} of {len(own)}",
                figure(np.median([OURS[key]["width"] for key in own])),
            ])  # fmt: skip
    table(
        ["Set", *(f"Gain at {n}" for n in PER_GROUP), "Gain", "Worse", "Half-width / error"], rows
    )


def coverages():
    rows = []
    for name, results in {"Budget": OURS, "Tolerance": TOLERANCE, "64 workers": CLUSTER}.items():
        if each := {c.name: coverage(c, results) for c in CASES if keys([c], results)}:
            worst = min(each, key=each.get)
            runs = sum(cell["runs"] for cell in results.values())
            mean = np.mean(list(each.values()))
            rows.append([name, len(each), runs, f"{mean:.1%}", f"{each[worst]:.1%} ({worst})"])
    table(["Stopped by", "Games", "Runs", "Mean coverage", "Least"], rows)


def against_shapleig():
    """A cell that `peers.py` has not rerun holds a recorded error, and no time."""
    rows, ratios = [], []
    for key in keys(CASES, SHAPLEIG):
        theirs, ours = SHAPLEIG[key].get("ShaplEIG") or SHAPLEIG[key]["recorded"], OURS[key]
        seconds = theirs.get("seconds", np.nan)
        spent = np.cumsum([ours["planning"], ours["estimating"]])
        ratios.append([theirs["error"] / ours["error"], seconds, *(seconds / spent)])
        shown = ["" if np.isnan(number) else figure(number) for number in ratios[-1]]
        rows.append([key.split()[0], f"{theirs['error']:.2g}", *shown])
    rows.append(["median", "", *map(figure, np.nanmedian(ratios, axis=0))])
    header = [
        "Game",
        "Its error",
        "Gain",
        "Its seconds",
        "Over planning",
        "Over planning and estimate",
    ]
    table(header, rows)


def on_cluster():
    rows = [
        [key.split()[0], f"{cell['busy']:.1%}", f"{cell['busy_to_end']:.0%}",
         f"{cell['error'] / OURS[key]['error']:.2f}"]
        for key, cell in CLUSTER.items()
    ]  # fmt: skip
    table(["Game", "Busy to the last start", "Busy to the last end", "Error / serial"], rows)


def speed():
    columns = ("planning", "estimating", "MiB")
    rows = [
        [name, *(figure(cell[column]) if column in cell else "" for column in columns)]
        for name, cell in recorded("speed").items()
    ]
    table(["Study", "Planning, s", "Estimating, s", "Peak MiB"], rows)


if __name__ == "__main__":
    for section in (medians, by_case, against_shapleig, coverages, on_cluster, speed):
        section()
