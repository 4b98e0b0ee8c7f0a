"""The commands that call the simulator: `check`, `run` and `replay`."""

import faulthandler
import pprint
import shlex
import sys
from argparse import Namespace
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from shapmill.api.kinds import draws_of
from shapmill.api.loading import load_study
from shapmill.api.replaying import mask_of, replay_coalition, stored_job
from shapmill.api.reporting import read
from shapmill.api.study import Study
from shapmill.api.toml_files import read_section
from shapmill.cli.options import rule_keywords
from shapmill.cli.reading import store_of
from shapmill.core.errors import InputError, ShapmillError
from shapmill.core.masks import ints_from_words
from shapmill.core.messages import say
from shapmill.core.units import counted
from shapmill.execution.early_stop import describe
from shapmill.simulators.caller import SimulationFailedError, user_traceback


def check(options: Namespace) -> None:
    study = load_study(_study_file(options.study))
    print(study.check(options.workers, options.seed or 0, _cluster(options)))


def run(options: Namespace) -> int:
    several = [stores for stores in options.reuse if len(stores) > 1]
    if not (options.study or several):
        raise InputError("Give the study file, as in `shapmill run study.toml`.")
    file = _study_file(options.study or several[-1].pop())
    store = options.store or file.with_suffix(".zarr")
    study, rules = load_study(file), rule_keywords(options)
    if rules and not isinstance(study, Study):
        raise InputError("Shapley effects average over all orders. Leave out the rules on them.")
    result = study.run(
        store,
        workers=options.workers,
        budget=options.budget,
        tolerance=options.tolerance,
        seed=options.seed,
        method=options.method,
        until_ranked=options.until_ranked,
        retry_failed=options.retry_failed,
        reuse=list(chain(*options.reuse)),
        accept_changes=options.accept_changes,
        cluster=_cluster(options),
        **rules,
    )
    sys.stdout.write(result.render(options.format))
    if result.failed:
        retry = ", and --retry-failed reruns them" * result.summary.is_worth_retrying
        say(
            f"{counted(result.failed, 'simulation')} failed. `shapmill status "
            f"{shlex.quote(str(store))}` shows why{retry}."
        )
    return 1 if result.failed and not (result.summary.has_rules and result.summary.is_exact) else 0


def replay(options: Namespace) -> int:
    snapshot = read(store := store_of(options))
    job = stored_job(store, snapshot.manifest)
    mask, draw = mask_of(options.coalition, snapshot.manifest.bits), options.draw
    if draw is None:
        failed = snapshot.table.tasks[snapshot.table.failed]
        tasks = zip(ints_from_words(failed.masks), failed.draws.tolist(), strict=True)
        draw = next((draw for other, draw in tasks if other == mask), 0)
    say(f"Replaying {job.mixer.name(mask, draw)}.")
    faulthandler.enable(sys.__stderr__ or 2)
    try:
        bits, draws = snapshot.manifest.bits, draws_of(snapshot.manifest)
        pprint.pp(replay_coalition(job, bits, draws, bin(mask), draw))
    except ShapmillError:
        raise
    except SimulationFailedError as error:
        say(describe(replace(error.failure, output_tail="")))  # that has just been shown
    except (Exception, SystemExit) as error:
        say(user_traceback(error).rstrip())
        if options.debug:
            import pdb

            pdb.post_mortem(error.__traceback__)
    else:
        return 0
    return 1


def _cluster(options: Namespace) -> dict[str, Any] | None:
    return read_section(options.cluster, "cluster") if options.cluster else None


def _study_file(path: Path) -> Path:
    if path.suffix == ".zarr":
        raise InputError(
            f"{path} is a store. Give the study file, such as {path.with_suffix('.toml')}."
        )
    return path / "study.toml" if path.is_dir() else path
