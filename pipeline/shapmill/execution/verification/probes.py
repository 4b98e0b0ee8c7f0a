"""Which stored simulations to run again, in what kind of process, and on which worker."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from shapmill.core.arrays import Ints
from shapmill.core.masks import ints_from_words, members_from_words
from shapmill.core.table import Table
from shapmill.execution.verification.allowance import LEAST, MOST, allowance, are_cheap
from shapmill.execution.verification.sample import Known
from shapmill.execution.verification.suspects import suspects
from shapmill.simulators.isolation.measures import USED
from shapmill.simulators.observation.evidence import Evidence
from shapmill.simulators.observation.readers import EVERYONE, are_among

_LEAST_FOR_AN_EDIT = 4  # where reruns are cheap, since the endpoints say nothing of the mixes
_MOST_CONSIDERED = 4096


class Probe(NamedTuple):
    row: Known
    fresh: bool = True
    worker: str | None = None  # the one to prefer; by default, any but the row's own

    def suits(self, worker: str) -> bool:
        return worker != self.row.worker if self.worker is None else worker == self.worker


def extremes(table: Table, numbers: Ints) -> list[int]:
    """The rows with most groups switched and with fewest, which between them try every value."""
    sizes = np.bitwise_count(table.tasks.masks[numbers]).sum(axis=1)
    return [int(numbers[sizes.argmax()]), int(numbers[sizes.argmin()])] if len(numbers) else []


def after_changes(
    table: Table, parts: list[Ints], readers: set[tuple[int, ...]], is_sure: bool
) -> list[int]:
    """Rows of each part that read what has changed, and for a sure change all that are allowed."""
    among = (p[are_among(table.tasks.masks[p], each)] for each in sorted(readers) for p in parts)
    ends = [extremes(table, rows) for rows in among if len(rows)][:MOST]
    overall = [extremes(table, rows) for rows in parts]
    most, fewest = zip(*(ends or overall), strict=True)
    every = np.concatenate(parts)
    most += tuple(_other_scenarios(table, every, most))
    least = _LEAST_FOR_AN_EDIT if are_cheap(table.seconds[every]) else LEAST
    count = max(allowance(len(every)), least) if is_sure else LEAST
    picks = [*most, *fewest, *chain(*overall), *(_mixes(table, every, count) if is_sure else ())]
    return list(dict.fromkeys(picks))[: max(count, len({*most}))]


def _mixes(table: Table, numbers: Ints, count: int) -> Iterator[int]:
    """Rows that between them have each group on while another is off, neighbours first."""
    numbers = np.random.default_rng(0).permutation(numbers)[:_MOST_CONSIDERED]
    members = members_from_words(table.tasks.masks[numbers], 64 * table.tasks.masks.shape[1])
    on = members[:, members.any(axis=0)].astype(np.float64)
    places = np.arange(on.shape[1])
    untried = 1 / np.maximum(np.abs(places[:, None] - places), 1)
    for _ in range(count):
        best = int(((on @ untried) * (1 - on)).sum(axis=1).argmax())
        yield int(numbers[best])
        untried = untried * (1 - 0.99 * np.outer(on[best], 1 - on[best]))


def _other_scenarios(table: Table, numbers: Ints, chosen: Sequence[int]) -> Iterator[int]:
    """With several scenarios, no one row has every group's every value."""
    masks = table.tasks.masks[numbers]
    tried = np.bitwise_or.reduce(table.tasks.masks[list(chosen)])
    for _ in range(MOST):
        if not (news := np.bitwise_count(masks & ~tried).sum(axis=1)).any():
            return
        yield int(numbers[news.argmax()])
        tried = tried | masks[news.argmax()]


def after_a_run(
    rows: Sequence[Known], evidence: Evidence, is_warm: bool, count: int, most: int
) -> list[Probe]:
    """`count` probes, and up to `most` while the evidence points at a row.

    Where calls may have used each other's state or files, all go to fresh processes. Otherwise the
    first goes to a used one, which shows up state that nobody saw.
    """
    may_collide = evidence.runs_programs and len({row.worker for row in rows} - {""}) > 1
    has_baseline = not (is_warm or may_collide)
    # With several workers the counterfactual may come back first, and no leak would change that.
    baseline = min([row for row in rows if not row.trace & USED] or rows[:1], key=lambda r: r.size)
    probes = [Probe(baseline, False, _most_used(rows))] * (count > 0 and has_baseline)
    probes += _pointed(rows, evidence)
    for row, is_implicated in suspects(rows, bool(evidence.carried), has_baseline, may_collide):
        if len(probes) >= (most if is_warm and is_implicated else count):
            break
        probes += [Probe(row)] * all(row is not probe.row for probe in probes)
    return list({probe.row: probe for probe in probes}.values())


def _most_used(rows: Sequence[Known]) -> str:
    """The worker that has seen most groups switched, and so had most chance to keep something."""
    seen: dict[str, int] = defaultdict(int)
    for row in rows:
        seen[row.worker] |= ints_from_words(row.task.masks)[0]
    return max(seen, key=lambda w: (bool(w), seen[w].bit_count(), w != rows[0].worker))


def _pointed(rows: Sequence[Known], evidence: Evidence) -> Iterator[Probe]:
    """For inputs that changed under the run, and for workers whose environments differ."""
    workers = {row.process: row.worker for row in rows}
    drifts = ((key, "", "") for key in sorted(evidence.drifted))
    asked: set[Known] = set()
    for key, one, other in chain(drifts, evidence.disagreements()):
        readers = evidence.readers.get(key, EVERYONE)
        fitting = [row for row in rows if are_among(row.task.masks, readers)[0]]
        own = [row for row in fitting if row.process in (one, other)] if one else fitting[:2]
        if own and len(asked) < MOST and (row := max(own, key=lambda r: r.size)) not in asked:
            asked.add(row)
            yield Probe(row, worker=workers.get(one if row.process == other else other))
