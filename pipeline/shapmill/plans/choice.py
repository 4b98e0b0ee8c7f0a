"""Choosing a study's plan from what the user asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

from shapmill.analysis.analysis import Analysis
from shapmill.core.errors import InputError
from shapmill.core.masks import MAX_DENSE_GROUPS
from shapmill.core.plan import Design, Plan, Record
from shapmill.core.units import counted
from shapmill.estimators.gaussian_process.budget import least_budget
from shapmill.estimators.sampling.methods import method_named
from shapmill.games.owen import coalition_count
from shapmill.plans.adaptive import AdaptivePlan
from shapmill.plans.goal import Precision
from shapmill.plans.listed import ListedPlan, exact_masks, exact_tasks
from shapmill.plans.told import ColumnSample
from shapmill.problems.comparisons import Comparison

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
    counts = [coalition_count(each.grouping.nest) for each in analysis.comparisons]
    count, n_draws = sum(counts), analysis.spec.n_draws
    if len(counts) > 1 and max(count, max(counts) * n_draws) <= MOST_EXACT_SIMULATIONS:
        count = len(exact_masks(analysis.comparisons))
    return count * n_draws


def check_effort(analysis: Analysis, effort: Effort) -> None:
    size, spec = exact_size(analysis), analysis.spec
    widest = max(comparison.n_groups for comparison in analysis.comparisons)
    is_nested = spec.grouping.is_nested
    goes_all_the_way = not effort.tolerance and (effort.budget or size) >= size
    if size > MOST_EXACT_SIMULATIONS and (is_nested or goes_all_the_way):
        budget = 16 * widest * spec.n_draws
        most = MOST_EXACT_SIMULATIONS // (size // spec.n_draws) - spec.n_parameter_draws
        if most > 0 and (is_nested or budget >= size):
            way_on = f"Lower replicates to {most:,} or fewer."
        elif is_nested:
            way_on = "Use smaller nests, or flat groups with --budget."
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
    if is_nested and (effort.has_goal or (effort.budget or size) < size):
        raise InputError(
            f"Owen values of nested groups are exact only, and need {size:,} simulations here. "
            "Drop --budget and --tolerance, or estimate with flat groups."
        )
    least = 2 * analysis.spec.n_draws if analysis.assumed else _least_to_estimate(analysis)
    if effort.budget is not None and effort.budget < min(least, size):
        raise InputError(
            f"A budget of {effort.budget:,} is too small for {counted(widest, 'group')}. "
            f"The least that works is {min(least, size):,}."
        )


def least_budget_like(analysis: Analysis, budget: int) -> int:
    """The least that gives the kind of answer that this one does: an estimate, or just bounds."""
    least = _least_to_estimate(analysis)
    return least if budget >= least else 2 * analysis.spec.n_draws


def _least_to_estimate(analysis: Analysis) -> int:
    least_of = method_named(analysis.method).least_budget if analysis.method else least_budget
    return sum(least_of(each.n_groups) for each in analysis.comparisons) * analysis.spec.n_draws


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
    if not (effort.has_goal or narrows) and (effort.budget or size) >= size:
        return ListedPlan(exact_tasks(analysis.comparisons, draws), most)

    sample = ColumnSample(analysis, lambda: record.layout, by_bounds=narrows)

    def make_design(comparison: Comparison) -> Design:
        if analysis.method:
            return method_named(analysis.method).design(comparison.n_groups, analysis.seed)
        if narrows:
            from shapmill.estimators.bounds.narrowing import NarrowingDesign

            return NarrowingDesign(comparison.n_groups, sample.assumptions)
        from shapmill.estimators.gaussian_process.design import SurrogateDesign

        return SurrogateDesign(comparison.n_groups, analysis.seed)

    goal = Precision(analysis, record, effort.tolerance, effort.until_ranked, by_bounds=narrows)
    plan = AdaptivePlan(
        analysis.comparisons,
        make_design,
        sample.of,
        draws,
        most,
        size,
        goal if effort.has_goal else None,
        needs_endpoints=effort.has_goal or not analysis.assumed,
    )
    plan.require(retried)
    return plan
