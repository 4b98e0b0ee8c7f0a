"""The Study: a simulator, two or more parameter sets, and groups."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.api import tables
from shapmill.api.backend import Backend
from shapmill.api.checking import Checkup, check_study, check_table
from shapmill.api.kinds import STUDY, rules_to_resume, settings_of, spec_of
from shapmill.api.replaying import replay_coalition
from shapmill.api.reporting import result_of
from shapmill.api.resuming import StorePath, open_log, stored_manifest
from shapmill.api.reuse import stores_to_reuse, take_known_results
from shapmill.api.running import Run, set_reruns_aside
from shapmill.api.simulators import build_simulator, check_parameters, simulator_record
from shapmill.api.specs import spec_from_arguments
from shapmill.api.study_file import study_arguments
from shapmill.api.toml_files import absolute_file, read_toml
from shapmill.core import checks
from shapmill.core.errors import InputError, listing
from shapmill.core.masks import ints_from_words
from shapmill.core.messages import say
from shapmill.core.table import Table, distinct_rows
from shapmill.core.units import counted
from shapmill.estimators.methods import DEFAULT
from shapmill.execution.early_stop import EarlyStop
from shapmill.execution.verification.verifier import Brief
from shapmill.plans.choice import (
    Effort,
    check_effort,
    choose_plan,
    exact_size,
    least_budget_like,
)
from shapmill.plans.goal import too_wide
from shapmill.problems.matching import coalitions_naming, translate
from shapmill.problems.mixes import StudyMixer, switch_names
from shapmill.problems.rules import Rules
from shapmill.reports.result import Result
from shapmill.simulators.caller import Job
from shapmill.simulators.command.command import Command
from shapmill.simulators.observation.fingerprint import Fingerprint
from shapmill.simulators.simulator import Simulator
from shapmill.store.log import Log
from shapmill.store.manifest import Manifest

if TYPE_CHECKING:
    from distributed import Client

_SECONDS_NOT_WORTH_KEEPING = 30


class Study:
    """How much of the change in each output is due to each group of parameters.

    `simulate(params)` returns a number or a dict of numbers and arrays. `counterfactual` holds
    only what changes. `groups` maps names to lists of parameters, or to further groups; by default
    each changed parameter is a group. The other arguments are the study file's keys.
    """

    def __init__(
        self,
        simulate: Callable[..., Any] | str | Sequence[str] | Command | Simulator | None,
        baseline: Mapping[str, Any] | None,
        counterfactual: Mapping[str, Any] | None = None,
        groups: Mapping[str, Any] | Sequence[Any] | None = None,
        replicates: int = 1,
        timeout: float | str | None = None,
        *,
        scenarios: Mapping[str, Mapping[str, Any]] | None = None,
        compare: str | Sequence[Sequence[str]] = "baseline",
        draws: Mapping[str, Any] | None = None,
        derive: Mapping[str, str] | None = None,
        assume: Mapping[str, Any] | None = None,
        after: Mapping[str, Sequence[str]] | None = None,
        order: Sequence[str] | None = None,
        hold: Mapping[str, str] | None = None,
        feasible_orders: bool = False,
        data: Sequence[StorePath] = (),
        cores: int = 1,
        memory: float | str | None = None,
        concurrency: int | None = None,
        cluster: Mapping[str, Any] | None = None,
        table: StorePath | None = None,
    ) -> None:
        self._table = None if table is None else Path(table)
        self._cluster = cluster
        self._checked_store: Path | None = None
        self._simulator = simulate if isinstance(simulate, Simulator) else None
        if self._simulator is None and table is None:
            limits = {"timeout": timeout, "cores": cores, "memory": memory}
            settings = {"function": simulate, "data": data, "concurrency": concurrency, **limits}
            self._simulator = build_simulator(settings, Path.cwd())
        if self._table and baseline is None:
            spec = tables.spec_of_table(self._table, groups)
        else:
            spec = spec_from_arguments(
                baseline, counterfactual, scenarios, groups, compare, replicates, draws
            )
        if self._simulator:
            check_parameters(self._simulator, spec)
        rules = Rules().amended(after, order, hold, feasible_orders)
        self.analysis = Analysis(spec, assume, checks.table(derive or {}, "derive"), rules)

    @classmethod
    def from_file(cls, path: StorePath) -> Self:
        file = absolute_file(path)
        study = cls(**study_arguments(read_toml(file), file.parent.resolve()))
        study._checked_store = file.with_suffix(".check.zarr")
        return study

    def __repr__(self) -> str:
        return f"<Study of {counted(len(self.analysis.grouping.leaves), 'group')}>"

    def run(
        self,
        store: StorePath | None = None,
        workers: int | None = None,
        client: "Client | None" = None,
        budget: int | None = None,
        tolerance: float | None = None,
        seed: int | None = None,
        *,
        method: str | None = None,
        after: Mapping[str, Sequence[str]] | None = None,
        order: Sequence[str] | None = None,
        hold: Mapping[str, str] | None = None,
        feasible_orders: bool | None = None,
        until_ranked: bool = False,
        retry_failed: bool = False,
        reuse: StorePath | Sequence[StorePath] | None = None,
        accept_changes: bool = False,
        cluster: Mapping[str, Any] | None = None,
    ) -> Result:
        """Simulate what `store` still lacks, and report. Without a store nothing is kept.

        A store keeps its `method`, its `seed` and its rules on orders until others are given.
        """
        last = stored_manifest(store)
        method = last.settings.get("method") if method is None else method
        analysis = replace(
            self.analysis,
            rules=rules_to_resume(last, self.analysis.rules).amended(
                after, order, hold, feasible_orders
            ),
            method=None if method == DEFAULT else method,
            seed=last.seed if seed is None else checks.whole_number(seed, "seed", 0),
        )
        if self._table:
            return tables.run_table(self._table, store, analysis)
        effort = Effort(
            budget=None if budget is None else checks.whole_number(budget, "budget", least=0),
            tolerance=None if tolerance is None else checks.positive_number(tolerance, "tolerance"),
            until_ranked=until_ranked,
        )
        check_effort(analysis, effort)
        others = stores_to_reuse(reuse)
        job, backend = (
            self._job(analysis.seed),
            Backend.chosen(workers, client, cluster, self._cluster),
        )
        with self._open(store, analysis, effort, accept_changes) as log:
            self._take_known_results(log, others, accept_changes)
            spending, most_reruns = _without_reruns(analysis, effort, log)
            endpoint_runs = 2 * len(analysis.comparisons) * analysis.spec.n_draws
            failed = ints_from_words(log.table().tasks.masks[log.table().failed])
            Run(
                job,
                partial(choose_plan, analysis, spending, failed if retry_failed else []),
                log,
                backend,
                partial(EarlyStop, endpoint_runs=endpoint_runs, needs_baseline=True),
                self._fingerprint,
                Brief(accepts_changes=accept_changes, most_reruns=most_reruns),
                retry_failed,
                analysis.check_outputs,
                may_drop_borrowed=not others,
            ).finish()
            result = result_of(log.manifest, log.table(), store)
        if effort.tolerance and (missed := too_wide(result.summary, effort.tolerance)):
            say(
                f"The tolerance is not met for {listing(missed)}. That takes a larger budget, more "
                "replicates against noise, or fewer failures."
            )
        return result

    def check(
        self, workers: int | None = None, seed: int = 0, cluster: Mapping[str, Any] | None = None
    ) -> Checkup:
        """Run both endpoints, the baseline twice, and estimate what the whole study costs."""
        analysis = replace(self.analysis, seed=checks.whole_number(seed, "seed", 0))
        if self._table:
            return check_table(tables.run_table(self._table, None, analysis).summary)
        job, here = self._job(seed), Backend(0 if workers == 0 else 1)
        backend = Backend.chosen(None, None, cluster, self._cluster)
        backend.preview(job)  # refuses a bad [cluster] before any simulation
        found = check_study(
            job,
            self._manifest(analysis, planned=0),
            self._fingerprint,
            analysis,
            here,
            self._checked_store,
        )
        return replace(found, findings=(*found.findings, *backend.preview(job, found.seconds)))

    def replay(self, coalition: str | int, draw: int = 0, seed: int = 0) -> Any:
        """Call the simulator here and now for one coalition, such as "Labour+Trade"."""
        spec = self.analysis.spec
        return replay_coalition(self._job(seed), switch_names(spec), spec.draws, coalition, draw)

    def _job(self, seed: int) -> Job:
        if self._simulator is None:
            raise InputError("This study is a table of results, and has no simulator to run.")
        spec = self.analysis.spec
        return Job(self._simulator, StudyMixer(spec), seed, is_noise_welcome=spec.replicates > 1)

    def _fingerprint(self) -> Fingerprint:
        spec = self.analysis.spec
        return self._job(0).simulator.fingerprint([spec.baseline, spec.scenarios])

    def _manifest(self, analysis: Analysis, planned: int | None = None) -> Manifest:
        simulator = self._job(analysis.seed).simulator
        return Manifest(
            kind=STUDY,
            bits=switch_names(analysis.spec),
            definition=analysis.spec.to_record(),
            simulator=simulator_record(simulator),
            fingerprint=self._fingerprint(),
            seed=analysis.seed,
            settings=settings_of(analysis, self.analysis.rules) | {"planned": planned},
        )

    def _open(
        self, store: StorePath | None, analysis: Analysis, effort: Effort, accept_changes: bool
    ) -> AbstractContextManager[Log]:
        size = exact_size(analysis)
        planned = (
            None if effort.has_goal and not effort.budget else min(size, effort.budget or size)
        )
        return open_log(
            store,
            self._manifest(analysis, planned),
            changes_since=lambda stored: analysis.spec.changes_since(spec_of(stored)),
            accept_changes=accept_changes,
            is_disposable=_is_false_start,
        )

    def _take_known_results(self, log: Log, stores: list[Path], accepts: bool) -> None:
        folder = self._job(0).simulator.folder
        take_known_results(
            log,
            stores,
            self._fingerprint,
            lambda tasks, other: translate(tasks, spec_of(other), self.analysis.spec),
            accepts,
            lambda file, other: coalitions_naming(file, spec_of(other), folder),
            self._checked_store,
        )


def _without_reruns(analysis: Analysis, effort: Effort, log: Log) -> tuple[Effort, int | None]:
    """What a budget leaves for simulations, and for verification."""
    if effort.budget is None:
        return effort, None
    table = log.table()
    begun = len(distinct_rows(table.tasks.masks[table.done | table.failed])[0])
    least = least_budget_like(analysis, effort.budget, begun)
    budget = set_reruns_aside(log, effort.budget, least, exact_size(analysis))
    return replace(effort, budget=budget.simulations), budget.reruns


def _is_false_start(_: Manifest, table: Table) -> bool:
    """A run that stopped on its baseline, with seconds of work at most to show for it."""
    has_failed = table.failed[~table.tasks.masks.any(axis=1) & (table.tasks.draws == 0)].any()
    return bool(has_failed and np.sum(table.seconds[table.done]) < _SECONDS_NOT_WORTH_KEEPING)
