"""The words around the numbers, shared by tables and plots."""

from dataclasses import dataclass

from shapmill.core.decomposition import Attribution, Decomposition
from shapmill.reports.selection import has_numbers, is_estimate

MOST_ASSUMPTIONS = 6

NO_OUTPUTS = "No simulation has returned yet, so there is nothing to decompose."
BOUNDS = (
    "The bounds hold for every way of filling in the missing coalitions that the assumptions"
    " allow; they are not confidence intervals."
)
OPEN_BOUNDS = "An open side has no bound under the assumptions."
MIN_NORM = "The minimum norm solution is one point within the bounds, not an estimate."
NO_INTERACTIONS = (
    "There are no interactions. They need two or more outermost groups that may come in any "
    "order, and enough coalitions; at most 50 groups are estimated."
)
TOO_LARGE_FOR_DETAIL = (
    "An output this large has no other measures or interactions. For those, derive a part or a "
    'summary of it, as in --derive "x[0]" or --derive "mean(x)" for an output x.'
)
BY_CELL = "For the shares and levels of an array's cells, see the CSV report."
NO_MEMBERS = "An array's table shows the members of nests only in detail."
NO_INTERVAL = "The estimates have no intervals: their error is unknown."

MEASURES = {
    "ceteris_paribus": "Ceteris paribus",
    "leave_one_out": "Leave one out",
    "ordering_min": "Min. over orders",
    "ordering_max": "Max. over orders",
    "first_order": "First order",
    "total_order": "Total order",
}


@dataclass(frozen=True)
class Terms:
    """What the parts of one kind of decomposition are called."""

    value: str
    estimate: str
    share: str
    total: str
    levels: tuple[str, ...]
    measures: str
    axis: str


TERMS = {
    "change": Terms(
        value="Value",
        estimate="Estimate",
        share="Share",
        total="Total change",
        levels=("Baseline", "Counterfactual"),
        measures="other measures of importance",
        axis="Contribution to the change",
    ),
    "prediction": Terms(
        value="Value",
        estimate="Estimate",
        share="Share",
        total="Total difference",
        levels=("Baseline", "Prediction"),
        measures="other measures of importance",
        axis="Contribution to the prediction",
    ),
    "variance": Terms(
        value="Variance",
        estimate="Est. variance",
        share="Shapley effect",
        total="Total variance",
        levels=(),
        measures="Sobol' indices",
        axis="Variance explained",
    ),
}


def standing(attribution: Attribution) -> str:
    """A few words on how far the numbers can be trusted."""
    if attribution.status == "infeasible":
        return "infeasible: the data contradict the assumptions"
    if not is_estimate(attribution):
        return "exact"
    if attribution.status == "exact":
        return "estimated, from every coalition"
    if has_numbers(attribution.value):
        return "partial: estimated"
    if has_numbers(attribution.bounds):
        return "partial: bounds only"
    return "partial: too little is known for values"


def tally(decomposition: Decomposition) -> str:
    count = decomposition.simulations
    returned = f"{count:,} simulation{'' if count == 1 else 's'}"
    if decomposition.failed:
        return f"{returned} returned and {decomposition.failed:,} failed."
    return f"{returned}, none failed."


def closing(decomposition: Decomposition) -> list[str]:
    """Lines about the whole study, to stand under its tables."""
    assumed = [f"Assumed: {assumption}" for assumption in decomposition.assumptions]
    if len(assumed) > MOST_ASSUMPTIONS:
        rest = len(assumed) - MOST_ASSUMPTIONS + 1
        assumed[-rest:] = [f"Assumed: {rest:,} more, listed in the HTML and JSON reports."]
    empty = [] if decomposition.attributions else [NO_OUTPUTS]
    return [
        *empty,
        *filter(None, [decomposition.orders]),
        *assumed,
        *decomposition.notes,
        tally(decomposition),
    ]
