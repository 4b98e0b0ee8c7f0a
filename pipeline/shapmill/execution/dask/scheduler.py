"""A Dask scheduler inside the driver, which serves no web page unless asked to."""

import importlib.util
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from shapmill.core.errors import InputError
from shapmill.core.messages import say

if TYPE_CHECKING:
    from distributed import Client, Scheduler, Security

LOOPBACK = "127.0.0.1"
_DASHBOARD_PORT = 8787
_NOISY_LOGGERS = ("distributed", "distributed.client", "tornado", "tornado.application", "asyncio")
_ROUTES = "distributed.scheduler.http.routes"
_SETTINGS: dict[str, object] = {
    "distributed.scheduler.work-stealing": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.low-level-log-length": 10,  # results pass through this log
    # Holds for the driver's line to its own scheduler, which must outlast any backlog.
    "distributed.comm.timeouts.tcp": "6h",
}


@contextmanager
def own_scheduler(
    security: "Security | None", dashboard: bool, options: Mapping[str, Any]
) -> Iterator[tuple["Scheduler", "Client"]]:
    """`options` are those of distributed.Scheduler."""
    # Imported here, so that local workers import Dask at the same time as the driver.
    import dask
    from distributed import Client, Scheduler, SpecCluster

    options = {"port": 0, "protocol": "tls" if security else "tcp", "security": security, **options}
    options |= _dashboard_options(dashboard, options)
    settings = _SETTINGS if options["dashboard"] else _SETTINGS | {_ROUTES: []}
    with ExitStack() as stack:
        stack.enter_context(_silence())
        with dask.config.set(settings), warnings.catch_warnings(action="ignore"):
            try:
                cluster = SpecCluster(
                    scheduler={"cls": Scheduler, "options": options},
                    security=security,
                    silence_logs=logging.CRITICAL,
                )
            except RuntimeError as error:
                raise InputError(
                    f"The Dask scheduler cannot start: {error.__cause__ or error} "
                    "Check `interface` and `scheduler_options` in [cluster]."
                ) from error
            stack.enter_context(cluster)
            client = Client(cluster, set_as_default=False)
            stack.callback(close_client, client)
        assert cluster.scheduler and cluster.loop
        server = cluster.scheduler.http_server
        if options["dashboard"]:
            say(f"The Dask dashboard is at http://{server.address}:{server.port}/status")
        else:
            cluster.loop.add_callback(server.stop)
        yield cluster.scheduler, client


def close_client(client: "Client") -> None:
    with suppress(Exception):  # it raises again whatever had broken its connection
        client.close()


@contextmanager
def _silence() -> Iterator[None]:
    """Dask logs each lost worker and closed connection with a traceback. Here they are routine."""
    loggers = [logging.getLogger(name) for name in _NOISY_LOGGERS]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _dashboard_options(is_wanted: bool, options: Mapping[str, Any]) -> dict[str, Any]:
    """An address without a host means loopback here, where Dask would take every interface."""
    address = options.get("dashboard_address")
    is_wanted = bool(options.get("dashboard", is_wanted or address is not None))
    if is_wanted and not importlib.util.find_spec("bokeh"):
        if address is None or options.get("dashboard"):
            raise InputError("The dashboard needs bokeh. Install shapmill[dashboard].")
        is_wanted = False
    host, _, port = str(_DASHBOARD_PORT if address is None else address).rpartition(":")
    address = f"{host or LOOPBACK}:{port}" if is_wanted else f"{LOOPBACK}:0"
    return {"dashboard": is_wanted, "dashboard_address": address}


def usable_cores() -> int:
    """Cores that this process may use, after its affinity and any container's quota."""
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)
