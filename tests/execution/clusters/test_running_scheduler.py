"""A scheduler that the user has started."""

import socket

import pytest
from distributed import Client, LocalCluster, Security

from shapmill import Study
from shapmill.core.errors import InputError, RunError
from support.studies import calls, interacting_values, start, values, wait_until, write_study

TLS = {"tls_ca_file": "cert.pem", "tls_cert": "cert.pem", "tls_key": "key.pem"}


def test_a_tls_scheduler_is_used_and_left_without_our_results(tmp_path):
    security = Security.temporary()
    (tmp_path / "cert.pem").write_text(security.tls_client_cert)
    (tmp_path / "key.pem").write_text(security.tls_client_key)
    study = Study.from_file(write_study(tmp_path))
    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        host="127.0.0.1",
        protocol="tls://",
        security=security,
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    ) as cluster:
        table = {"address": cluster.scheduler_address}
        with pytest.raises(InputError, match="needs tls_ca_file, tls_cert and tls_key"):
            study.run(cluster=table)
        assert values(study.run(cluster=table | TLS)) == pytest.approx(interacting_values(4))
        assert len(cluster.scheduler.workers) == 1
        assert not [topic for topic in cluster.scheduler.get_events() if "shapmill" in topic]


def test_a_closed_client_is_refused(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with Client(n_workers=0, **options) as client:
        pass
    with pytest.raises(InputError, match="The client is closed"):
        Study.from_file(write_study(tmp_path)).run(client=client)


def test_a_scheduler_that_goes_away_ends_the_run(tmp_path):
    options = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=1, processes=False, host="127.0.0.1", protocol="tcp://", **options
    ) as cluster:
        table = f'[cluster]\naddress = "{cluster.scheduler_address}"\nconnect_timeout = 2'
        driver = start("run", write_study(tmp_path, body="time.sleep(100)", extra=table))
        wait_until(lambda: calls(tmp_path))
    stderr = driver.communicate()[1]
    assert driver.returncode == 1
    assert "Error: The Dask scheduler can no longer be reached" in stderr


def test_an_address_where_nothing_answers_is_named(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(RunError, match=f"No Dask scheduler answered at {address}"):
            study = Study.from_file(write_study(tmp_path))
            study.run(cluster={"address": address, "connect_timeout": 0.5})
