"""What a report may ask for that its study did not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shapmill.analysis.analysis import Analysis
from shapmill.core import checks
from shapmill.core.errors import InputError
from shapmill.problems.grouping import Grouping
from shapmill.problems.regrouping import with_joins
from shapmill.problems.rules import Rules


@dataclass(frozen=True)
class Options:
    """None leaves a setting as the study has it."""

    assume: Mapping[str, Any] | None = None
    groups: Mapping[str, Any] | None = None
    join: Sequence[Sequence[str]] | None = None
    derive: Mapping[str, str] | None = None
    after: Mapping[str, Sequence[str]] | None = None
    order: Sequence[str] | None = None
    hold: Mapping[str, str] | None = None
    feasible_orders: bool | None = None
    estimate: bool = True

    @property
    def are_given(self) -> bool:
        return any(value is not None for key, value in vars(self).items() if key != "estimate")

    def amending(self, rules: Rules) -> Rules:
        return rules.amended(self.after, self.order, self.hold, self.feasible_orders)

    def applied(self, own: Analysis) -> Analysis:
        rules, regroup = self.amending(own.rules), self.groups
        if self.join is not None and (joins := _joins(self.join)):
            grouping = own.spec.grouping if regroup is None else Grouping.parse(regroup)
            regroup = with_joins(grouping, joins, is_stored=regroup is None)
        return replace(
            own,
            assume=own.assume if self.assume is None else self.assume,
            derive=own.derive if self.derive is None else checks.table(self.derive, "derive"),
            rules=rules,
            regroup=regroup,
            assumes_of_new_groups=self.assume is not None and regroup is not None,
            # A sampling method holds only for the orders that it drew from.
            method=own.method if regroup is None and rules == own.rules else None,
            estimates=checks.flag(self.estimate, "estimate"),
        )


def _joins(join: Any) -> list[list[str]]:
    if not isinstance(join, list | tuple) or any(isinstance(each, str) for each in join):
        raise InputError(f'join must be lists of groups, such as [["A", "B"]], not {join!r:.80}.')
    return [checks.names(names, "Each join") for names in join]
