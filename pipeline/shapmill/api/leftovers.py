"""What calls made in the driver's own process leave in the user's variables."""

from dataclasses import replace

from shapmill.core.digest import VARIABLE
from shapmill.core.errors import InputError, listing
from shapmill.simulators.observation.fingerprint import FILE, Fingerprint, agree, unsure
from shapmill.store.log import Log

_harmful: list[Fingerprint] = []  # as long as this process lives, so do its variables


def note_leftovers(log: Log, before: Fingerprint, after: Fingerprint, do_harm: bool) -> None:
    """A filled cache or a count of calls is no new model, so the store takes either state."""
    left = {
        key: digest
        for key, digest in after.items()
        if not (key.startswith(FILE) or agree(digest, before.get(key, digest)))
    }
    if left and do_harm:
        _harmful.append(left)
    known = log.manifest.fingerprint
    either = {
        key: unsure(f"{before[key].split()[0]} {digest}")
        for key, digest in left.items()
        if agree(known.get(key, ""), before[key])
    }
    if either:
        log.commit(replace(log.manifest, fingerprint=known | either))


def harmful_leftovers(fingerprint: Fingerprint) -> InputError | None:
    """The refusal for a simulator that is still as such calls left it."""
    for left in _harmful:
        if left.items() <= fingerprint.items():
            names = listing(key.removeprefix(VARIABLE) for key in left)
            return InputError(
                f"What an earlier run's calls left in {names} is still there, and changes "
                "results. Define that again, or restart Python."
            )
    return None
