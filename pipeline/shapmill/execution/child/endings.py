"""What a dead process says of the simulation that it was running."""

import signal

from shapmill.core.tasks import Status
from shapmill.execution.child.channel import tail


def users_stack(descriptor: int) -> str:
    """What faulthandler has written, without shapmill's own frames."""
    lines = tail(descriptor).partition("\nExtension modules:")[0].splitlines()
    own = ("shapmill/execution", '"<string>"')
    return "\n".join(line for line in lines if not any(part in line for part in own))


def describe_death(exit_code: int) -> tuple[Status, str]:
    if exit_code >= 0:
        return Status.EXIT, f"The simulator exited with status {exit_code}."
    if exit_code == -signal.SIGKILL:
        return Status.OUT_OF_MEMORY, "Killed by SIGKILL, most likely for running out of memory."
    name = signal.Signals(-exit_code).name if -exit_code in set(signal.Signals) else -exit_code
    return Status.CRASH, f"Crashed with signal {name} ({signal.strsignal(-exit_code)})."
