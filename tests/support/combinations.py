"""Studies that combine features, each with what brute force says of it."""

import contextlib
import csv
import io
import json
import random
import zlib
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

import shapmill as sm
from shapmill.cli.main import main
from support.brute_force import Orders, leaves_of, leaves_under, subsets
from support.random_games import Model

REPLICATES, SCALES, TOLERANCE = 3, (0.95, 1.05), 0.05


@dataclass(frozen=True)
class Comparison:
    first: dict
    second: dict
    parameters: dict  # of each leaf
    idle: list  # the leaves that are the same on both sides
    orders: Orders  # whatever fails

    def point(self, coalition):
        switched = {name for leaf in coalition for name in self.parameters[leaf]}
        return tuple((self.second if k in switched else self.first)[k] for k in self.first)

    @property
    def cube(self):
        """Every coalition of the leaves that change. Assumptions reach those that are held, too."""
        return subsets([leaf for leaf in self.parameters if leaf not in self.idle])

    @property
    def mixes(self):
        """Every mix of the two sets, parameter by parameter."""
        return {
            tuple((self.second if k in switched else self.first)[k] for k in self.first)
            for switched in subsets(list(self.first))
        }


class Experiment:
    """A case's study. Its rules leave an order in each comparison, and its assumptions are true.

    A case that regroups runs flat groups with no rules, and gives the rest to `report`.
    """

    def __init__(self, case, folder):
        self.case, self.folder, seed = case, folder, zlib.crc32(str(case).encode())
        self._rng = rng = random.Random(seed)
        n = rng.choice((4, 5, 6)) if case.effort in ("", "next_all") else 7 - bool(case.regroup)
        self.leaves = list("ABCDEFG"[:n])
        parameters = {leaf: [leaf.lower()] for leaf in self.leaves}
        if case.regroup:
            parameters[rng.choice(self.leaves)].append("z")
        self.names = tuple(name for names in parameters.values() for name in names)
        self.groups = _nested(parameters, case.nests)

        held, idle = rng.sample(self.leaves, 2)
        self.hold = {held: case.hold} if case.hold else {}
        self._plain = [
            leaf
            for leaf in self.leaves
            if leaf not in self.hold and (leaf != idle or not case.compare)
        ]
        self.rules = self._rules()
        self.sets = {
            "first": dict.fromkeys(self.names, 0.0),
            "second": dict.fromkeys(self.names, 1.0),
        }
        pairs = [("first", "second", [])]
        if case.compare:
            start = "first" if case.compare == "baseline" else "second"
            same = {name: self.sets[start][name] for name in parameters[idle]}
            self.sets["third"] = dict.fromkeys(self.names, 1.5) | same
            pairs.append((start, "third", [idle]))
        self.comparisons = []
        for first, second, still in pairs:
            orders = Orders(self.groups, **self.rules, hold=dict.fromkeys(still, "") | self.hold)
            self.comparisons.append(
                Comparison(self.sets[first], self.sets[second], parameters, still, orders)
            )

        outputs = ("y", *["w"] * (case.gaps == "nan"), *["path"] * bool(case.arrays))
        self.model = Model(self.names, seed, folder / "calls.log", outputs, bool(case.assume))
        if case.gaps:
            kind = "failing" if case.gaps == "failures" else "undefined"
            self.model = replace(self.model, **{kind: self._gaps()})
        self.outputs = [*outputs, *["root"] * bool(case.derive)]
        self.assume = self._assumptions()
        self.replicates = REPLICATES if case.replicates else 1
        self.runs_a_point = self.replicates + len(SCALES) * bool(case.draws)

    def _rules(self):
        """Drawn from an order that the nests allow. `after` names no held or idle leaf."""
        if not self.case.rule:
            return {}
        order = self._rng.choice(Orders(self.groups, hold=self.hold).orders)
        if self.case.rule == "order":
            return {"order": list(order)}
        places = {
            name: [order.index(leaf) for leaf in leaves]
            for name, leaves in leaves_under(self.groups).items()
            if set(leaves) <= set(self._plain)
        }
        pairs = [(a, b) for a in places for b in places if max(places[a]) < min(places[b])]
        after = {}
        for first, then in self._rng.sample(pairs, min(2, len(pairs))):
            after.setdefault(then, []).append(first)
        return {"after": after}

    def _gaps(self):
        """Two points of each comparison that an order meets, and that leave another order whole."""
        spared = {tuple(each.values()) for each in self.sets.values()}
        for each in self.comparisons:
            path = each.orders.path(self._rng.choice(each.orders.orders))
            may_break = len(each.orders.orders) == 1 and not self.case.feasible
            spared |= set(map(each.point, (path[0], path[-1]) if may_break else path))
        gaps = []
        for each in self.comparisons:
            met = set(map(each.point, each.orders.visited)) - spared
            points = sorted(met or each.mixes - spared)
            gaps += self._rng.sample(points, min(2, len(points)))
        return tuple(gaps)

    def _assumptions(self):
        if self.case.assume != "steps":
            return {"monotone": "increasing"} if self.case.assume else None
        own, outputs = self._plain[0], {}
        for output in self.outputs:
            levels, steps = [], {leaf: [] for leaf in self.leaves}
            for each in self.comparisons:
                game = {s: self.levels(each.point(s))[output] for s in each.cube}
                levels += game.values()
                for leaf in each.orders.free:
                    steps[leaf] += [game[s | {leaf}] - game[s] for s in game if leaf not in s]
            moving = {leaf: found for leaf, found in steps.items() if found}
            outputs[output] = {
                "steps": {own: _padded(moving[own])}
                | {
                    leaf: _padded(np.concatenate(list(moving.values()))) for leaf in self._plain[1:]
                },
                "range": [0.9 * float(np.min(levels)), 1.1 * float(np.max(levels))],
            }
        return {"outputs": outputs}

    def assumed(self, output):
        """Each leaf's least and greatest step, and the range of the levels."""
        steps = dict.fromkeys(
            self.leaves, (0 if self.case.assume == "monotone" else -np.inf, np.inf)
        )
        own = self.assume.get("outputs", {}).get(output, {})
        return steps | own.get("steps", {}), tuple(own.get("range", (-np.inf, np.inf)))

    def levels(self, point, scale=1.0, seeds=(None,)):
        """Each output's cells, as a mean over seeds, as if nothing failed."""
        runs = [self.model.levels(point, scale, seed) for seed in seeds]
        runs = [each | {"root": np.sqrt(each["y"])} for each in runs]
        return {k: np.atleast_1d(sum(run[k] for run in runs) / len(runs)) for k in self.outputs}

    def gaps_of(self, output):
        return {*self.model.failing, *(self.model.undefined if output in ("y", "root") else ())}

    @property
    def needed(self):
        """The points that a run needs, unless failures rule some orders out."""
        if self.case.regroup:
            return set().union(*(each.mixes for each in self.comparisons))
        return {each.point(s) for each in self.comparisons for s in each.orders.visited}

    @property
    def allowed_points(self):
        """For a run that is to stop early: enough for an estimate in each comparison."""
        least = (2 * len(self.names) + 8) * len(self.comparisons)
        return max(least, len(self.needed) // 3)

    @property
    def budget(self):
        return self.allowed_points * self.runs_a_point + 3 if self.case.effort == "budget" else None

    def run(self):
        case, store = self.case, self.folder / "study.zarr"
        view = {"groups": self.groups, **self.rules, "hold": self.hold, "assume": self.assume}
        view["feasible_orders"] = bool(case.feasible)
        view = {key: entry for key, entry in view.items() if entry}
        keys = {"baseline": self.sets["first"] | {"scale": 1.0}} | ({} if case.regroup else view)
        if case.compare:
            keys |= {"scenarios": self.sets | {"first": {}}, "compare": case.compare}
        else:
            keys["counterfactual"] = self.sets["second"]
        if case.draws:
            keys["draws"] = {"first" if case.compare else "baseline": {"scale": list(SCALES)}}
        if case.derive:
            keys["derive"] = {"root": "sqrt(y)"}

        if case.is_by_hand:
            self._run_by_hand(keys, store)
            return sm.report(store, **(view if case.regroup else {}))
        if case.replicates:
            study = sm.Study(self.model.noisy, **keys, replicates=REPLICATES)
        else:
            study = sm.Study(self.model.quiet, **keys)
        result = study.run(
            store if case.regroup else None,
            workers=0,
            budget=self.budget,
            tolerance=TOLERANCE if case.effort == "tolerance" else None,
        )
        return sm.report(store, **view) if case.regroup else result

    def _run_by_hand(self, keys, store):
        """Import the baseline, and then what `next` lists, in a few rounds."""
        study, table = self.folder / "study.toml", self.folder / "rows.csv"
        (self.folder / "model.py").write_text("def simulate(params, seed):\n    return 0\n")
        simulator = {"function": "model.py:simulate", "replicates": self.replicates}
        study.write_text(as_toml(keys | {"simulator": simulator}))
        half = self.allowed_points // 2
        rounds = (half, half) if self.case.effort == "next_some" else (3, 1000, 1000)
        listed = [{"coalition": "baseline", "parameters": self.sets["first"]}]
        for count in (*rounds, 0):
            if listed:
                self._write_rows(table, listed)
                command("import", table, "--store", store, "--study", study)
            if count:
                listed = json.loads(command("next", store, "--count", count, "--format", "json"))
                listed = [each for each in listed if not (each["has_failed"] or each["lacks"])]

    def _write_rows(self, table, listed):
        columns = [
            c for k in self.model.outputs for c in (["path[0]", "path[1]"] if k == "path" else [k])
        ]
        with table.open("w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(["coalition", "replicate", *columns, "shapmill_status"])
            for each in listed:
                for replicate in range(self.replicates):
                    seed = replicate if self.case.replicates else None
                    try:
                        outputs = self.model.noisy(each["parameters"], seed)
                        cells = [*np.hstack(list(outputs.values())).tolist(), "done"]
                    except ValueError:
                        cells = [*["NaN"] * len(columns), "exception"]
                    rows.writerow([each["coalition"], replicate, *cells])

    def tried(self):
        """The points that have been simulated under every replicate and draw."""
        counts = Counter(point for point, _, _ in set(self.model.calls()))
        return {point for point, count in counts.items() if count == self.runs_a_point}


def _nested(leaves, kind):
    def some(names):
        return {name: leaves[name] for name in names if name in leaves}

    if kind == "deep_nests":
        groups = {"X": some("A") | {"Y": some("BC")}} | ({"Z": some("DE")} if "E" in leaves else {})
    elif kind:
        first, second = ("ABC", "DE") if "F" in leaves else ("AB", "CD")
        groups = {"X": some(first), "Y": some(second)}
    else:
        groups = {}
    return groups | some(leaf for leaf in leaves if leaf not in leaves_of(groups))


def _padded(steps):
    """Wide enough to hold under any seed and draw."""
    return [0.5 * float(np.min(steps)), 1.3 * float(np.max(steps))]


def as_toml(keys):
    def inline(entry):
        if not isinstance(entry, dict):
            return json.dumps(entry)
        return "{" + ", ".join(f'"{k}" = {inline(v)}' for k, v in entry.items()) + "}"

    return "".join(f"{key} = {inline(entry)}\n" for key, entry in keys.items())


def command(*arguments, expect=0):
    """Run the command line in this process. Returns what it prints, or its message if refused."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(list(map(str, arguments)))
    assert status == expect, err.getvalue()
    return (err if status == 2 else out).getvalue()
