"""Which features a case combines, and a set of cases in which every two meet."""

import random
from dataclasses import dataclass, fields, replace
from itertools import combinations

FACTORS = {  # the first level of each is its absence
    "nests": ("", "nests", "deep_nests"),
    "rule": ("", "after", "order"),
    "hold": ("", "baseline", "counterfactual"),
    "feasible": ("", "feasible"),
    "regroup": ("", "regroup"),
    "compare": ("", "baseline", "consecutive"),
    "effort": ("", "budget", "tolerance", "next_all", "next_some"),
    "assume": ("", "monotone", "steps"),
    "replicates": ("", "replicates"),
    "draws": ("", "draws"),
    "arrays": ("", "arrays"),
    "derive": ("", "derive"),
    "gaps": ("", "failures", "nan"),
}


@dataclass(frozen=True)
class Case:
    nests: str = ""
    rule: str = ""
    hold: str = ""
    feasible: str = ""
    regroup: str = ""
    compare: str = ""
    effort: str = ""
    assume: str = ""
    replicates: str = ""
    draws: str = ""
    arrays: str = ""
    derive: str = ""
    gaps: str = ""

    def __str__(self):
        levels = ((field.name, getattr(self, field.name)) for field in fields(self))
        words = (f"{k}_{v}" if k in ("hold", "compare") else v for k, v in levels if v)
        return "-".join(words) or "plain"

    @property
    def is_by_hand(self):
        return self.effort.startswith("next")

    @property
    def is_possible(self):
        """`next` lists coalitions, and has no way to ask for a draw of the parameters."""
        return not (self.is_by_hand and self.draws)

    @property
    def pairs(self):
        return set(combinations(vars(self).items(), 2))


def random_case(rng, factors=FACTORS):
    while True:
        case = Case(**{name: rng.choice(levels) for name, levels in factors.items()})
        if case.is_possible:
            return case


def matrix(n_random):
    """Each feature alone; each kind of value from a partial table; then cases until every two
    levels have met; then random ones.
    """
    rng = random.Random(0)
    cases = [Case(), *(Case(**{k: v}) for k, levels in FACTORS.items() for v in levels[1:])]
    kinds = (
        Case(nests="nests"),
        Case(nests="deep_nests", rule="after"),
        Case(rule="after"),
        Case(hold="counterfactual"),
        Case(feasible="feasible", gaps="nan"),
        Case(nests="nests", gaps="failures"),
        Case(regroup="regroup"),
        Case(compare="consecutive"),
    )
    for kind in kinds:
        cases += [replace(kind, effort="budget"), replace(kind, effort="next_some", assume="steps")]
    pool = {case: case.pairs for case in (random_case(rng) for _ in range(500))}
    unmet = set().union(*pool.values()).difference(*(case.pairs for case in cases))
    while unmet:
        cases.append(max(pool, key=lambda case: len(pool[case] & unmet)))
        unmet -= cases[-1].pairs
    # Few features at a time, since one such as `order` leaves the others little to do.
    sparse = {k: levels[:1] * (len(levels) - 1) + levels for k, levels in FACTORS.items()}
    sparse["effort"] = FACTORS["effort"]
    return list(dict.fromkeys(cases + [random_case(rng, sparse) for _ in range(n_random)]))
