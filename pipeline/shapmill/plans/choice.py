"""Choosing a study's plan from what the user asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from shapmill.analysis.analysis import Analysis
from shapmill.core.errors import InputError
from shapmill.core.masks import MAX_DENSE_GROUPS
from shapmill.core.plan import Plan, Record
from shapmill.core.units import counted
from shapmill.estimators.gaussian_process.budget import least_budget
from shapmill.estimators.methods import method_named
from shapmill.plans.adaptive import AdaptivePlan
from shapmill.plans.designs import design_for
from shapmill.plans.goal import Precision
from shapmill.plans.listed import ListedPlan, exact_masks, exact_tasks
from shapmill.plans.told import ColumnSample

MOST_EXACT_SIMULATIONS = 2**MAX_DENSE_GROUPS


@dataclass(frozen=True)
class Effort:
    """How far to go. With nothing set, all the way."""

    budget: int | None = None
    tolerance: float | None = None
    until_ranked: bool = False

    @property
    def has_goal(self) -> bool:
        return self.tolerance is not None or self.until_ranked


def exact_size(analysis: Analysis) -> int:
    """The simulations that exact values need; an upper bound when too many to list."""
    counts = [each.orders.n_coalitions for each in analysis.comparisons]
    count, n_draws = sum(counts), analysis.spec.n_draws
    if len(counts) > 1 and max(count, max(counts) * n_draws) <= MOST_EXACT_SIMULATIONS:
        count = len(exact_masks(analysis.comparisons))
    return count * n_draws


def check_effort(analysis: Analysis, effort: Effort) -> None:
    size, spec = exact_size(analysis), analysis.spec
    widest = max(comparison.n_groups for comparison in analysis.comparisons)
    if size > MOST_EXACT_SIMULATIONS and not effort.tolerance and (effort.budget or size) >= size:
        budget = 16 * widest * spec.n_draws
        most = MOST_EXACT_SIMULATIONS // (size // spec.n_draws) - spec.n_parameter_draws
        if most > 0 and budget >= size:
            way_on = f"Lower replicates to {most:,} or fewer."
        else:
            way_on = f"Estimate instead with --budget, such as --budget {budget}, or --tolerance."
        replicated = f" and {spec.replicates:,} replicates" * (spec.replicates > 1)
        raise InputError(
            f"Exact values for {widest} groups{replicated} need "
            f"{size:{',' if size < 1e15 else '.1e'}} simulations, "
            f"and the limit is {MOST_EXACT_SIMULATIONS:,} "
            f"({MAX_DENSE_GROUPS} groups). {way_on}"
        )
    if effort.until_ranked and not analysis.assumed:
        raise InputError("Only bounds can settle a ranking, so --until-ranked needs [assume].")
    least = 2 * spec.replicates if analysis.assumed else _least_to_estimate(analysis)
    if effort.budget is not None and effort.budget < min(least, size):
        raise InputError(
            f"A budget of {effort.budget:,} is too small for {counted(widest, 'group')}. "
            f"The least that works is {min(least, size):,}."
        )


def least_budget_like(analysis: Analysis, budget: int, begun: int) -> int:
    """The least that gives the same kind of answer, and finishes the coalitions that are begun."""
    if budget >= (least := _least_to_estimate(analysis)):
        return max(least, begun * analysis.spec.n_draws)
    return max(2, begun) * analysis.spec.replicates


def _least_to_estimate(analysis: Analysis) -> int:
    least_of = method_named(analysis.method).least_budget if analysis.method else least_budget
    least = sum(least_of(each.orders) for each in analysis.comparisons) * analysis.spec.n_draws
    return min(least, exact_size(analysis)) if len(analysis.comparisons) > 1 else least


def choose_plan(
    analysis: Analysis,
    effort: Effort,
    retried: Sequence[int],
    spent: int,
    record: Record,
) -> Plan:
    """`spent` calls are stored.

    `retried` are masks that failed, which must run again whether or not a design would pick them.
    """
    size, draws = exact_size(analysis), analysis.spec.draws
    most = size if effort.budget is None else effort.budget - spent
    if effort.budget is None:
        narrows = bool(analysis.assumed) and size <= MOST_EXACT_SIMULATIONS
    else:  # a budget too small for an estimate can still give bounds
        narrows = bool(analysis.assumed) and effort.budget < _least_to_estimate(analysis)
    is_whole = not effort.has_goal and (effort.budget or size) >= size
    if is_whole and not (narrows or analysis.rules.feasible_orders):
        return ListedPlan(exact_tasks(analysis.comparisons, draws), most)

    narrows &= not (is_whole and analysis.rules.feasible_orders)
    estimates = effort.tolerance is not None or not (narrows or is_whole)
    waits = bool(analysis.assumed) and (narrows or effort.has_goal)
    sample = ColumnSample(analysis, lambda: record.layout, by_bounds=not estimates)
    goal = Precision(analysis, record, effort.tolerance, effort.until_ranked)
    plan = AdaptivePlan(
        analysis.comparisons,
        partial(design_for, analysis=analysis, sample=sample, narrows=narrows, estimates=estimates),
        sample.of,
        [draw for draw in draws if draw >= 0 or not waits],
        most,
        size,
        goal if effort.has_goal else None,
        needs_endpoints=effort.has_goal or not analysis.assumed,
        later_draws=[draw for draw in draws if draw < 0 and waits],
    )
    plan.require(retried)
    return plan
