"""What a user says about which orders count."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shapmill.core import checks
from shapmill.core.errors import InputError, listing
from shapmill.problems.spec import BASELINE, COUNTERFACTUAL

KEYS = ("after", "order", "hold", "feasible_orders")


@dataclass(frozen=True)
class Rules:
    """Names are of groups at any depth. A nest's name stands for all its members."""

    after: Mapping[str, Sequence[str]] = field(default_factory=dict)
    order: Sequence[str] = field(default_factory=list)
    hold: Mapping[str, str] = field(default_factory=dict)
    feasible_orders: bool = False

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def amended(
        self, after: Any = None, order: Any = None, hold: Any = None, feasible_orders: Any = None
    ) -> "Rules":
        """`after` and `hold` add to these rules, unless they are empty, which lifts them."""
        return Rules(
            self.after if after is None else _merged(self.after, _after(after)),
            self.order if order is None else checks.names(order, "order"),
            self.hold if hold is None else (held := _hold(hold)) and {**self.hold, **held},
            self.feasible_orders
            if feasible_orders is None
            else checks.flag(feasible_orders, "feasible_orders"),
        )

    def in_words(self, has_nests: bool) -> str:
        holds = [f"{name} held at its {side} values" for name, side in self.hold.items()]
        order = [name for name in self.order if name not in self.hold]
        held = f", with {listing(holds)}" * bool(holds)
        if self.order and not has_nests:
            return f"Values are the steps of the one order {listing(order)}{held}."
        if conditions := " and ".join(self._conditions(has_nests)):
            return f"Values average over the orders that {conditions}{held}."
        return f"Values average over all orders of the {'other ' * bool(holds)}groups{held}."

    def _conditions(self, has_nests: bool) -> Iterator[str]:
        if has_nests:
            yield "keep each nest together"
        if self.order:
            yield f"go {listing(self.order)}"
        if rules := [
            f"{k} after {listing(earlier)}" for k, earlier in self.after.items() if earlier
        ]:
            yield "switch " + "; ".join(rules)
        if self.feasible_orders:
            yield "meet no failed or undefined coalition"


def _merged(
    old: Mapping[str, Sequence[str]], new: Mapping[str, Sequence[str]]
) -> dict[str, Sequence[str]]:
    both = {name: [*old.get(name, ()), *new.get(name, ())] for name in [*old, *new]}
    return {name: list(dict.fromkeys(names)) for name, names in both.items() if new}


def _after(after: Any) -> dict[str, Sequence[str]]:
    rules = checks.table(after, "[after]").items()
    return {k: checks.names([v] if isinstance(v, str) else v, f"In [after], {k}") for k, v in rules}


def _hold(hold: Any) -> dict[str, str]:
    sides = {name: str(side).strip().lower() for name, side in checks.table(hold, "hold").items()}
    for name, side in sides.items():
        if side not in (BASELINE, COUNTERFACTUAL):
            raise InputError(
                f'Hold {name!r} at "{BASELINE}" or "{COUNTERFACTUAL}", not at {hold[name]!r}.'
            )
    return sides
