"""Where functions may come from, and how they are called."""

import json
import os
import subprocess
import sys
import textwrap

import pytest
from distributed import Client, LocalCluster

import shapmill as sm
from support.studies import (
    assert_ran,
    call_log,
    calls,
    interacting_values,
    is_running,
    most_reruns,
    shapmill,
    values,
    wait_until,
    write_study,
)

SCRIPT = """
import json, multiprocessing, sys
import shapmill
import helpers

SCALE = {scale}

def square(x):
    return x * x

def simulate(params):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return SCALE * helpers.WEIGHT * sum(pool.map(square, params.values()))

study = shapmill.Study(simulate, dict(a=0, b=0), dict(a=1, b=2))
try:
    print(json.dumps(study.run("s.zarr", workers={workers}).to_dict()))
except shapmill.InputError as error:
    sys.exit(str(error))
"""


def run_script(folder, as_notebook, **blanks):
    code = SCRIPT.format(**blanks)
    (folder / "script.py").write_text(code)
    command = [sys.executable, *(["-c", code] if as_notebook else ["script.py"])]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("as_notebook", [False, True])
def test_a_function_in_main_needs_no_guard_and_is_fingerprinted(tmp_path, as_notebook):
    (tmp_path / "helpers.py").write_text("WEIGHT = 10")
    first = run_script(tmp_path, as_notebook, scale=1, workers=2)
    assert values(json.loads(first.stdout)) == [10, 40], first.stderr

    assert "nothing left" in run_script(tmp_path, as_notebook, scale=1, workers="\n1").stderr
    assert (
        "variable SCALE has changed" in run_script(tmp_path, as_notebook, scale=2, workers=2).stderr
    )
    (tmp_path / "helpers.py").write_text("WEIGHT = 200")
    assert "helpers.py has changed" in run_script(tmp_path, as_notebook, scale=1, workers=2).stderr


def quadratic(params):
    return params["a"] * params["b"]


def test_the_users_client_is_used_and_left_running(tmp_path):
    options = {"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
        Client(cluster) as client,
    ):
        result = sm.Study.from_file(write_study(tmp_path, n=6)).run(client=client)
        assert values(result) == pytest.approx(interacting_values(6))
        pids = {pid for _, pid, _ in call_log(tmp_path)}
        assert pids.isdisjoint({os.getpid(), *client.run(os.getpid).values()})
        wait_until(lambda: not any(map(is_running, pids)))

        result = sm.Study(quadratic, {"a": 0, "b": 0}, {"a": 2, "b": 3}).run(client=client)
        assert values(result) == [3, 3]


def test_the_model_is_imported_once_a_worker_and_gets_its_thread_count(tmp_path):
    preamble = 'open("imports.log", "a").write(os.environ["OMP_NUM_THREADS"])'
    study = write_study(tmp_path, n=7, preamble=preamble, body="print('noise')")
    done = shapmill(
        "run", study, "--workers", 1, "--format", "json", env=os.environ | {"OMP_NUM_THREADS": "9"}
    )

    assert values(json.loads(done.stdout)) == pytest.approx(interacting_values(7))
    assert (tmp_path / "imports.log").read_text() == "1"
    assert_ran(calls(tmp_path), range(128), most_reruns(128))
    firsts = dict.fromkeys(mask for mask, _, _ in call_log(tmp_path))
    distances = [min(mask.bit_count(), 7 - mask.bit_count()) for mask in firsts]
    assert distances == sorted(distances) and call_log(tmp_path)[0][0] == 0


def test_a_package_with_relative_imports_works_by_name_and_by_path(tmp_path):
    (tmp_path / "economy").mkdir()
    (tmp_path / "economy/__init__.py").touch()
    (tmp_path / "economy/prices.py").write_text("LEVEL = 3")
    (tmp_path / "economy/model.py").write_text(
        "from .prices import LEVEL\ndef simulate(p): return LEVEL * p['a']"
    )
    for function in ("economy.model:simulate", "economy/model.py:simulate"):
        study = tmp_path / "study.toml"
        study.write_text(
            f'simulator.function = "{function}"\nbaseline.a = 0\ncounterfactual.a = 2\n'
        )
        assert values(sm.Study.from_file(study).run(workers=1)) == [6]


def test_two_studies_with_the_same_module_names_do_not_mix_in_one_process(tmp_path):
    for weight in (1, 20):
        folder = tmp_path / str(weight)
        study = write_study(folder, n=3, preamble="import helpers", returns="helpers.W * sum(x)")
        (folder / "helpers.py").write_text(f"W = {weight}")
        assert values(sm.Study.from_file(study).run(workers=0)) == pytest.approx([weight] * 3)


def test_each_call_gets_a_fresh_copy_and_each_replicate_one_seed():
    seeds = []

    def simulate(params, seed):
        seeds.append(seed)
        params["table"]["list"].append(1)
        return len(params["table"]["list"]) + params.pop("a")

    study = sm.Study(simulate, {"a": 0, "table": {"list": []}}, {"a": 1}, replicates=3)
    report = study.run(workers=0).to_dict()["outputs"]["output"]
    assert (report["baseline"], report["counterfactual"]) == (1, 2)
    assert len(set(seeds)) == 3 and seeds[::2] == seeds[1::2]
    assert all(type(seed) is int and 0 <= seed < 2**31 for seed in seeds)


def test_an_unpicklable_simulator_is_refused_with_a_way_on():
    code = textwrap.dedent("""
        import threading, shapmill
        lock = threading.Lock()
        shapmill.Study(lambda p: lock and 1, {"a": 0}, {"a": 1}).run()
    """)
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "cannot be sent to workers" in errors.splitlines()[-1]
