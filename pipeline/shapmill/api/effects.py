"""Effects: a simulator, and the distribution of its uncertain inputs."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from shapmill.api.backend import Backend
from shapmill.api.checking import Checkup, core_hours, try_out
from shapmill.api.effects_file import effects_arguments, with_samples_read
from shapmill.api.kinds import EFFECTS, draws_of, inputs_of
from shapmill.api.replaying import replay_coalition
from shapmill.api.reporting import result_of
from shapmill.api.resuming import StorePath, bulleted, open_log, stored_manifest
from shapmill.api.reuse import stores_to_reuse, take_known_results
from shapmill.api.running import Run, set_reruns_aside
from shapmill.api.simulators import build_simulator, check_parameters, simulator_record
from shapmill.api.toml_files import absolute_file, read_toml
from shapmill.core import checks
from shapmill.core.arrays import Ints
from shapmill.core.errors import InputError, listing
from shapmill.core.messages import say
from shapmill.core.plan import Record
from shapmill.core.tasks import Tasks
from shapmill.core.units import counted, format_seconds
from shapmill.estimators.variance.findings import LEAST_ROUNDS
from shapmill.estimators.variance.rounds import Rounds
from shapmill.execution.early_stop import EarlyStop
from shapmill.execution.verification.verifier import Brief
from shapmill.plans.rounds import DEFAULT_ROUNDS, RoundPlan, Tolerance, rounds_allowed
from shapmill.problems.effects.inputs import build_inputs
from shapmill.problems.effects.mixer import InputsMixer
from shapmill.reports.result import Result
from shapmill.simulators.caller import Job
from shapmill.simulators.command.command import Command
from shapmill.simulators.simulator import Simulator
from shapmill.store.manifest import Manifest

if TYPE_CHECKING:
    from distributed import Client


class Effects:
    """How much of each output's variance is due to each uncertain input, or group of them.

    `inputs` maps names to frozen scipy.stats distributions or to samples, and `correlation` is
    the matrix of a Gaussian copula. A vectorized `f` gets a dict of equally long arrays. With
    `owen`, each group's effect is also split among its members. `fixed` holds parameters that
    do not vary. The other arguments are the study file's keys.
    """

    def __init__(
        self,
        f: Callable[..., Any] | str | Sequence[str] | Command | Simulator,
        inputs: Any,
        correlation: Any = None,
        groups: Mapping[str, Any] | Sequence[Any] | None = None,
        vectorized: bool = False,
        *,
        owen: bool = False,
        fixed: Mapping[str, Any] | None = None,
        timeout: float | str | None = None,
        data: Sequence[StorePath] = (),
        cores: int = 1,
        memory: float | str | None = None,
        concurrency: int | None = None,
        cluster: Mapping[str, Any] | None = None,
    ) -> None:
        for name, flag in {"vectorized": vectorized, "owen": owen}.items():
            if not isinstance(flag, bool | np.bool_):
                raise InputError(f"{name} must be true or false, not {flag!r}.")
        if not isinstance(f, Simulator):
            settings = {"timeout": timeout, "data": data, "cores": cores, "memory": memory}
            f = build_simulator(settings | {"function": f, "concurrency": concurrency}, Path.cwd())
        self._simulator, self._cluster = replace(f, vectorized=bool(vectorized)), cluster
        given = with_samples_read(inputs, self._simulator.folder)
        self.inputs = build_inputs(given, correlation, groups, owen, fixed)
        check_parameters(self._simulator, self.inputs.extremes())

    @classmethod
    def from_file(cls, path: StorePath) -> Self:
        file = absolute_file(path)
        return cls(**effects_arguments(read_toml(file), file.parent.resolve()))

    def __repr__(self) -> str:
        return f"<Effects of {counted(len(self.inputs.grouping.leaves), 'group')}>"

    def run(
        self,
        store: StorePath | None = None,
        budget: int | None = None,
        workers: int | None = None,
        seed: int | None = None,
        *,
        tolerance: float | None = None,
        client: "Client | None" = None,
        method: str | None = None,
        until_ranked: bool = False,
        retry_failed: bool = False,
        reuse: StorePath | Sequence[StorePath] | None = None,
        accept_changes: bool = False,
        cluster: Mapping[str, Any] | None = None,
    ) -> Result:
        """Simulate what `store` still lacks, and report. Without a store nothing is kept.

        The run ends at `budget` simulations in all, or once every Shapley effect is known to
        within `tolerance`. With neither, it makes 256 rounds.
        """
        if method is not None or until_ranked:
            raise InputError("Effects take --budget and --tolerance, not a method or a ranking.")
        job = self._job(stored_manifest(store).seed if seed is None else seed)
        backend = Backend.chosen(workers, client, cluster, self._cluster)
        budget = None if budget is None else checks.whole_number(budget, "budget", least=0)
        tolerance = None if tolerance is None else checks.positive_number(tolerance, "tolerance")
        rounds, others = Rounds(self.inputs, job.seed), stores_to_reuse(reuse)
        count = rounds_allowed(rounds.width, budget, tolerance is not None)
        planned = None if tolerance else count * rounds.width
        manifest = self._manifest(job.seed, planned=planned, tolerance=tolerance)
        fingerprint = self._simulator.fingerprint
        with open_log(store, manifest, partial(self._changes, job.seed), accept_changes) as log:
            if budget is None and planned:
                say(f"With no budget or tolerance given, the budget is {planned:,} simulations.")
            translate = partial(self._same_points, job.seed)
            take_known_results(log, others, fingerprint, translate, accept_changes)
            width, reruns = rounds.width, None
            if budget is not None:
                begun = math.ceil((log.table().done | log.table().failed).sum() / width)
                least = max(LEAST_ROUNDS, begun) * width
                simulations, reruns = set_reruns_aside(log, budget, least, budget + 1, width)
                count = simulations // width
            brief = Brief(accepts_changes=accept_changes, most_reruns=reruns)

            def make_plan(_spent: int, record: Record) -> RoundPlan:
                goal = Tolerance(rounds, record, tolerance) if tolerance else None
                return RoundPlan(rounds, count, goal)

            early_stop = partial(EarlyStop, endpoint_runs=0, needs_baseline=False)
            run = Run(job, make_plan, log, backend, early_stop, fingerprint, brief, retry_failed)
            replace(run, may_drop_borrowed=not others).finish()
            return _unless_constant(result_of(log.manifest, log.table(), store))

    def check(
        self, workers: int | None = None, seed: int = 0, cluster: Mapping[str, Any] | None = None
    ) -> Checkup:
        """Run two random points, the first twice, and estimate what a study costs."""
        job, here = self._job(seed), Backend(0 if workers == 0 else 1)
        preview = Backend.chosen(None, None, cluster, self._cluster).preview(job)
        manifest = self._manifest(job.seed)
        ends = 0, (1 << len(manifest.bits)) - 1
        trial = try_out(job, manifest, self._simulator.fingerprint, ends, here)
        seconds = trial.seconds
        width, outputs = Rounds(self.inputs, job.seed).width, trial.manifest.layout.outputs
        cost = core_hours(DEFAULT_ROUNDS * width, seconds, job.simulator.limits.cores)
        findings = (
            f"The study is valid: {counted(len(self.inputs.marginals), 'input')}, "
            f"{counted(len(manifest.bits), 'group')}, {counted(len(outputs), 'output')}.",
            *(f"  {name}: {each.describe()}" for name, each in self.inputs.marginals.items()),
            *trial.findings,
            *["A point repeats exactly."] * trial.is_exact,
            f"One simulation takes {format_seconds(seconds)}, and a round needs {width}.",
            f"The default --budget {DEFAULT_ROUNDS * width} takes {cost}.",
            *preview,
        )
        return Checkup(findings, trial.is_repeatable, seconds)

    def replay(self, coalition: str | int, draw: int = 0, seed: int = 0) -> Any:
        """Call the simulator here and now at a draw's first point, with some groups redrawn."""
        job = self._job(seed)
        manifest = self._manifest(job.seed)
        return replay_coalition(job, manifest.bits, draws_of(manifest), coalition, draw)

    def _job(self, seed: int) -> Job:
        seed = checks.whole_number(seed, "seed", 0)
        return Job(self._simulator, InputsMixer(self.inputs, seed), seed)

    def _manifest(self, seed: int, **settings: Any) -> Manifest:
        return Manifest(
            kind=EFFECTS,
            bits=list(self.inputs.grouping.leaves),
            definition=self.inputs.to_record(),
            simulator=simulator_record(self._simulator),
            fingerprint=self._simulator.fingerprint(),
            seed=seed,
            settings=settings,
        )

    def _changes(self, seed: int, stored: Manifest) -> Iterator[str]:
        yield from self.inputs.changes_since(inputs_of(stored))
        if stored.seed != seed and not stored.takes_seed:  # the store's own check covers the rest
            yield f"the seed was {stored.seed} and is now {seed}"

    def _same_points(self, seed: int, tasks: Tasks, other: Manifest) -> tuple[Ints, Tasks]:
        if changes := list(self._changes(seed, other)):
            raise InputError(
                "it holds other random points, and since it was run:"
                f"{bulleted(changes)}\nUndo that, or leave out --reuse."
            )
        return np.arange(len(tasks)), tasks


def _unless_constant(result: Result) -> Result:
    attributions = result.summary.attributions
    if attributions and all((a.total == 0).all() and np.isnan(a.share).all() for a in attributions):
        raise InputError(
            f"The output is constant: {listing(each.output.name for each in attributions)} did "
            f"not change in {counted(result.simulations, 'simulation')}, so there is no variance "
            "to explain. Check that the simulator reads its inputs, or for a rare event raise "
            "the budget."
        )
    return result
