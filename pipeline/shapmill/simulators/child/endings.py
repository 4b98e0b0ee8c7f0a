"""What a dead process says of the simulation that it was running."""

import signal
from pathlib import Path

from shapmill.core.tasks import Status
from shapmill.simulators.child.channel import tail

# A batch system ends a job by signalling all its processes. If the worker is gone within this
# time, the child's death is never reported, and so never counts as the simulation's failure.
GRACE_SECONDS = 1.5
_OWN_FRAMES = (f"{Path(__file__).parents[2]}/", '"<string>"')


def users_stack(descriptor: int) -> str:
    """What faulthandler has written, without shapmill's own frames."""
    lines = tail(descriptor).partition("\nExtension modules:")[0].splitlines()
    return "\n".join(line for line in lines if not any(part in line for part in _OWN_FRAMES))


def describe_death(exit_code: int) -> tuple[Status, str]:
    if exit_code >= 0:
        return Status.EXIT, f"The simulator exited with status {exit_code}."
    if exit_code == -signal.SIGKILL:
        return Status.OUT_OF_MEMORY, "Killed by SIGKILL, most likely for running out of memory."
    name = signal.Signals(-exit_code).name if -exit_code in set(signal.Signals) else -exit_code
    return Status.CRASH, f"Crashed with signal {name} ({signal.strsignal(-exit_code)})."
