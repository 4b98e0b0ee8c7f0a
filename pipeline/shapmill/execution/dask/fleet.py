"""Whoever provides the workers."""

from typing import Protocol

from distributed import Client

from shapmill.core.errors import InputError
from shapmill.core.version import __version__


class Fleet(Protocol):
    @property
    def client(self) -> Client: ...

    def maintain(self, workers: set[str], work_left: int) -> str:
        """Keep up enough workers. Returns what is being waited for, or raises if it is hopeless."""


class BorrowedFleet:
    """The user's own cluster, which is neither scaled nor closed."""

    def __init__(self, client: Client) -> None:
        self.client = client

        # Nested, so that it travels by value: a task that cannot be imported ends its worker.
        def installed_version() -> str | None:
            try:
                from shapmill.core.version import __version__
            except ImportError:
                return None
            return __version__

        for address, version in client.run(installed_version).items():
            if version != __version__:
                found = f"shapmill {version}" if version else "no shapmill"
                raise InputError(
                    f"The worker at {address} has {found}. "
                    f"Install shapmill {__version__} wherever the workers run."
                )

    def maintain(self, workers: set[str], work_left: int) -> str:
        return "" if workers else "waiting for the cluster to have a worker"
