"""Where failures follow a pattern: the reports that avoid them, from the runs that are stored."""

import csv
import io
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from shapmill.analysis.analysis import Analysis, Scope
from shapmill.analysis.solution import Solution
from shapmill.core.arrays import Bools
from shapmill.core.decomposition import STORE
from shapmill.core.errors import InputError
from shapmill.core.table import Table
from shapmill.estimators.exact import has_no_order
from shapmill.games.feasible import feasible_orders
from shapmill.games.game import Game
from shapmill.games.regions import Region, in_any, simple_regions, unseen_regions
from shapmill.games.values import values_over
from shapmill.problems.regrouping import with_joins
from shapmill.problems.rules import Rules
from shapmill.problems.spec import BASELINE


@dataclass(frozen=True)
class _Remedy:
    """What to add to a report's options."""

    rules: Rules
    join: list[list[str]] = field(default_factory=list)

    def keywords(self) -> str:
        given = vars(self.rules) | {"join": self.join}
        return ", ".join(f"{key}={value!r}" for key, value in given.items() if value)

    def options(self) -> str:
        rules = self.rules
        options = [
            *(("--after", f"{_row([k], '=')}={_row(v)}") for k, v in rules.after.items()),
            *(("--hold", f"{_row([name], '=')}={side}") for name, side in rules.hold.items()),
            *(("--join", _row(names)) for names in self.join),
            *[("--feasible-orders",)] * rules.feasible_orders,
        ]
        # A name that starts with a dash would pass for an option of its own.
        words = (["=".join(o)] if o[-1].startswith("-") else o for o in options)
        return shlex.join(word for each in words for word in each)

    def applied(self, analysis: Analysis) -> Analysis:
        rules, regroup = analysis.rules, analysis.regroup
        if self.join:
            regroup = with_joins(analysis.spec.grouping, self.join, is_stored=True)
        rules = rules.amended(**{key: value for key, value in vars(self.rules).items() if value})
        return replace(analysis, rules=rules, regroup=regroup, method=None)


def remedies(
    table: Table,
    games: list[Game],
    analysis: Analysis,
    scope: Scope,
    solutions: Sequence[Solution] = (),
) -> str:
    """A sentence and then a command on each line, or nothing. Without a store, keywords."""
    is_gap = _gaps(games[0].table, solutions)
    for game in games if is_gap.any() and not analysis.rules.feasible_orders else ():
        regions = _pattern(game, game.by_coalition(is_gap))
        if regions and (
            offers := _offers(_candidates(regions, game, analysis), table, analysis, is_gap)
        ):
            where = " or ".join(region.describe(game.comparison.names) for region in regions)
            exact = [remedy for remedy, is_exact in offers if is_exact]
            best = exact or [remedy for remedy, _ in offers]
            kind = "exact values" if exact else "estimates that avoid them"
            lines = [each.options() if scope.store else each.keywords() for each in best]
            if scope.store and not scope.has_options:
                lines = [f"shapmill report {STORE} {line}" for line in lines]
            else:
                kind += f" if you add{' one of' * (len(lines) > 1)}"
            sentence = f"No coalition {where} gave a result. The stored runs give {kind}:"
            return "\n  ".join([sentence, *lines])
    return ""


def _gaps(table: Table, solutions: Sequence[Solution]) -> Bools:
    """By row: the failures, or if there are none, the NaN of the column that has most."""
    counts = np.sum([solution.undefined for solution in solutions], axis=0)
    if table.failed.any() or not np.any(counts):
        return table.failed
    worst = int(np.argmax(counts))
    return np.asarray(~np.isfinite(table.read_columns(slice(worst, worst + 1))[:, 0]))


def _pattern(game: Game, is_gap: Bools) -> list[Region]:
    """Regions with no result that hold all the gaps."""
    is_complete = len(game.coalitions) == game.comparison.orders.n_coalitions
    regions = simple_regions(game.members, ~is_gap, is_complete)
    rest = ~in_any(regions, game.members)
    regions += unseen_regions(game.members[rest], ~is_gap[rest])
    return regions if in_any(regions, game.members[is_gap]).all() else []


def _candidates(regions: list[Region], game: Game, analysis: Analysis) -> Iterator[_Remedy]:
    names = game.comparison.names
    held = Rules(
        hold={names[r.inside[-1]]: BASELINE for r in regions if r.inside and not r.outside}
    )
    pairs = [(names[r.inside[0]], names[r.outside[0]]) for r in regions if r.inside and r.outside]
    yield _Remedy(reduce(lambda rules, pair: rules.amended({pair[0]: [pair[1]]}), pairs, held))
    if pairs and analysis.regroup is None:
        yield _Remedy(held, _linked(pairs, names))
    if any(len(region.inside) + len(region.outside) != 2 for region in regions):
        yield _Remedy(Rules(feasible_orders=True))


def _linked(pairs: list[tuple[str, str]], names: list[str]) -> list[list[str]]:
    sets: list[set[str]] = []
    for pair in map(set, pairs):
        sets = [s for s in sets if not s & pair] + [pair.union(*(s for s in sets if s & pair))]
    return [[name for name in names if name in each] for each in sets]


def _offers(
    candidates: Iterable[_Remedy], table: Table, analysis: Analysis, is_gap: Bools
) -> list[tuple[_Remedy, bool]]:
    """Those that leave no gap, and whether they are exact."""
    offers = []
    for remedy in candidates:
        with suppress(InputError):
            other = remedy.applied(analysis)
            games = [Game.of(table, each, other.spec) for each in other.comparisons]
            if all(_avoids(game, is_gap, remedy.rules) for game in games):
                sizes = (g.comparison.orders.n_coalitions * other.spec.n_draws for g in games)
                offers.append((remedy, sum(game.rows.size for game in games) == sum(sizes)))
    return offers


def _avoids(game: Game, is_gap: Bools, rules: Rules) -> bool:
    own = game.by_coalition(is_gap)
    if rules.feasible_orders:
        return not has_no_order(values_over(feasible_orders(game, own)))
    return not own.any()


def _row(names: Iterable[str], delimiter: str = ",") -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, lineterminator="").writerow(names)
    return line.getvalue()
