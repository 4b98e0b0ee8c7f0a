"""Running one coalition in the foreground, with nothing caught and nothing stored."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from shapmill.api.kinds import is_replayable, mixer_of
from shapmill.api.resuming import compared, upgraded
from shapmill.api.simulators import build_simulator, simulator_record
from shapmill.core.coalition_text import parse_coalition
from shapmill.core.errors import InputError, listing
from shapmill.core.messages import say
from shapmill.core.tasks import Tasks
from shapmill.simulators.caller import Caller, Job
from shapmill.simulators.here import loading, surroundings_of
from shapmill.simulators.observation import audit
from shapmill.store.manifest import Manifest


def replay_coalition(
    job: Job, bits: list[str], draws: Sequence[int], coalition: str | int, draw: int
) -> Any:
    if draw not in draws:
        raise InputError(f"The study has draws {min(draws)} to {max(draws)}, not {draw}.")
    tasks = Tasks.crossing([mask_of(coalition, bits)], [draw], len(bits))
    with surroundings_of(job.simulator):
        with loading(), audit.listening():  # which also drops doubtful bytecode
            caller = Caller(job)
        return caller.call(caller.arguments(tasks), draw)


def mask_of(coalition: str | int, names: list[str]) -> int:
    """From group names, or from the mask itself: 5 or 0b101."""
    text = str(coalition).strip()
    if text in names or not (
        text.isdecimal() or (text[:2] == "0b" and set(text[2:]) <= {"0", "1"} and text[2:])
    ):
        return parse_coalition(text, names)
    mask = int(text) if text.isdecimal() else int(text, 2)
    if mask >> len(names):
        raise InputError(f"Mask {text} has more than {len(names)} bits, one for each group.")
    return mask


def stored_job(store: Path, manifest: Manifest) -> Job:
    """The simulator that a store names. It may have moved with the store, or stayed."""
    record = manifest.simulator
    if not record.get("keys") or not is_replayable(manifest):
        raise InputError(
            f"{store} does not say where its simulator is: it was imported, or run from a script "
            "or notebook. From there, call study.replay(COALITION)."
        )
    sys.path.extend(entry for entry in record["search_path"] if entry not in sys.path)
    stored, found, errors = upgraded(manifest, 0), [], []
    for folder in filter(None, (record["folder"], Path.cwd(), store.absolute().parent)):
        try:
            each = build_simulator(record["keys"], Path(folder))
            there = replace(stored, simulator=simulator_record(each))
            found.append((each, compared(there, each.fingerprint())[1]))
        except InputError as error:
            errors.append(error)
    if not found:
        raise InputError(f"{errors[0]} If the store has moved, replay from the study's folder.")
    simulator, changes = min(found, key=lambda pair: len(pair[1]))
    if changes:
        say(f"Note that since the run, {listing(map(str, changes))}.")
    return Job(
        replace(simulator, vectorized=record.get("vectorized", False)),
        mixer_of(manifest),
        manifest.seed,
    )
