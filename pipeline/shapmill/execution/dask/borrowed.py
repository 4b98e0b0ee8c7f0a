"""The user's own Dask cluster, which is neither scaled nor closed."""

import ssl
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import Client, Security

from shapmill.core import checks
from shapmill.core.errors import InputError, RunError
from shapmill.core.units import parse_seconds
from shapmill.core.version import __version__
from shapmill.execution.dask.fleet import Fleet
from shapmill.execution.dask.scheduler import close_client

_TLS_FILES = {
    "tls_ca_file": "tls_ca_file",
    "tls_cert": "tls_client_cert",
    "tls_key": "tls_client_key",
}
ADDRESS_KEYS = ("address", "scheduler_file", "connect_timeout", *_TLS_FILES)


class BorrowedFleet(Fleet):
    def __init__(self, client: Client) -> None:
        if client.status != "running" or client.asynchronous:
            state = "asynchronous" if client.status == "running" else client.status
            raise InputError(f"The client is {state}. Give a connected, synchronous Client.")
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

    def maintain(self, workers: set[str], shortfall: int) -> str:
        return "" if workers else "waiting for the cluster to have a worker"


def client_options(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The arguments of Client that a [cluster] table with an address stands for."""
    given = checks.table(table, "[cluster] with an address", ADDRESS_KEYS)
    if "address" in given and "scheduler_file" in given:
        raise InputError("[cluster] takes address or scheduler_file, not both.")
    files = {}
    for key in given.keys() & {"scheduler_file", *_TLS_FILES}:
        path = folder / Path(str(given[key])).expanduser()
        if not path.is_file():
            raise InputError(f"{key} in [cluster] names {path}, which is not a file.")
        files[key] = str(path)
    tls = {argument: files[key] for key, argument in _TLS_FILES.items() if key in files}
    security = Security(require_encryption=bool(tls) or None, **tls)
    address = str(given["address"]) if "address" in given else None
    needs_tls = tls or str(address).startswith("tls://")
    found = security.get_tls_config_for_role("client")  # also from Dask's own configuration
    if needs_tls and not (found["ca_file"] and found["cert"]):
        raise InputError("For a TLS scheduler, [cluster] needs tls_ca_file, tls_cert and tls_key.")
    return {
        "address": f"tls://{address}" if tls and address and "://" not in address else address,
        "scheduler_file": files.get("scheduler_file"),
        "security": security,
        "timeout": parse_seconds(given.get("connect_timeout", 30), "connect_timeout in [cluster]"),
    }


@contextmanager
def addressed_fleet(options: dict[str, Any]) -> Iterator[BorrowedFleet]:
    place = options["address"] or options["scheduler_file"]
    try:
        with warnings.catch_warnings(action="ignore"):
            client = Client(**options, set_as_default=False)
    except (ssl.SSLError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"[cluster] does not lead to a scheduler at {place}: {error}") from error
    except OSError as error:
        raise RunError(
            f"No Dask scheduler answered at {place}. Check that it is running, and whether it "
            f"needs tls_ca_file, tls_cert and tls_key in [cluster]. {error.__cause__ or ''}"
        ) from error
    try:
        yield BorrowedFleet(client)
    finally:
        close_client(client)
