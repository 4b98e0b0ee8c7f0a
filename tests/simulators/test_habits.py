"""Things that real simulators do."""

import importlib
import json
import signal
import subprocess
import sys
import threading

import pytest

import shapmill as sm
from support.studies import calls, most_reruns, shapmill, start, values, wait_until, write_study

SCRIPT = """
import functools, sys, threading, scipy.stats, shapmill
{model}
try:
    shapmill.Study(simulate, dict(a=0), dict(a=1)).run("s.zarr", workers=0)
except shapmill.InputError as error:
    sys.exit(str(error))
"""
MODELS = {
    "cycle": "class E:\n def __init__(s): s.me = [s]\n def f(s, p): return 111\nsimulate = E().f",
    "network": "class A: pass\na, b = A(), A()\na.to, b.to, b.k = {a, b}, {a}, 111\n"
    "def simulate(p): return len(a.to)",
    "lock": "C = dict(lock=threading.Lock(), k=111)\ndef simulate(p): return C['k'] * p['a']",
    "mutated": "C = dict(k=111)\ndef simulate(p):\n C.update(p)\n return C['k'] * C['a']",
    "attribute": "def simulate(p): return simulate.k * p['a']\nsimulate.k = 111",
    "distribution": "D = scipy.stats.norm(111)\ndef simulate(p): return D.mean() * p['a']",
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_scripts_model_resumes_until_it_is_edited(tmp_path, model):
    def run(text):
        command = [sys.executable, "-c", SCRIPT.format(model=text)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr

    run(model)
    assert "nothing left to run" in run(model)
    assert "has changed" in run(model.replace("111", "222"))


def test_an_object_may_count_its_own_calls(tmp_path):
    class Model:
        calls = 0

        def __call__(self, params):
            self.calls += 1
            return params["a"]

    study = sm.Study(model := Model(), {"a": 0}, {"a": 1})
    for store, new in (("a", 2), ("b", 2), ("a", 0)):
        before = model.calls
        assert values(study.run(tmp_path / store, workers=0)) == [1]
        assert new <= model.calls - before <= new + most_reruns(new)


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "economy.py").write_text(
        "K = 1\ndef simulate(p): return K * p['u'](2)\n"
        "def flat(c): return 0\ndef linear(c): return c"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("economy")
    del sys.modules["economy"]


def test_a_module_is_run_as_it_is_in_memory_or_refused(tmp_path, module):
    study = sm.Study(module.simulate, {"u": module.flat}, {"u": module.linear})
    module.K = 5
    assert values(study.run(tmp_path / "s.zarr", workers=1)) == [10]
    module.K = 7
    with pytest.raises(sm.InputError, match=r"variable economy\.K has changed"):
        study.run(tmp_path / "s.zarr", workers=0)

    file = tmp_path / "economy.py"
    file.write_text(file.read_text().replace("K * ", "K + "))
    with pytest.raises(sm.InputError, match="reload"):
        study.run(workers=0)


def test_the_code_of_a_parameter_belongs_to_the_model(tmp_path, module):
    study = sm.Study(lambda p: p["u"](2), {"u": module.flat}, {"u": module.linear})
    study.run(tmp_path / "s.zarr", workers=0)
    (tmp_path / "economy.py").write_text("def flat(c): return 1")
    with pytest.raises(sm.InputError, match=r"economy\.py has changed"):
        study.run(tmp_path / "s.zarr", workers=0)


def test_a_helper_on_an_extended_path_and_a_data_folder_are_followed(tmp_path):
    preamble = 'sys.path.insert(0, "../lib"); import far'
    study = write_study(tmp_path / "study", preamble=preamble, simulator='data = ["data"]')
    for file in (tmp_path / "lib/far.py", tmp_path / "study/data/a.csv"):
        file.parent.mkdir()
        file.write_text("1")
    shapmill("run", study)
    assert "nothing left" in shapmill("run", study).stderr
    (tmp_path / "lib/far.py").write_text("22")
    (tmp_path / "study/data/b.csv").touch()
    refusal = shapmill("run", study, expect=2).stderr
    assert "far.py has changed" in refusal and "files in data has changed" in refusal


@pytest.mark.parametrize("workers", [0, 1])
def test_chdir_fork_argparse_and_noisy_subprocesses_do_no_harm(tmp_path, workers):
    body = """
    os.chdir("inner")
    os.system("echo noise")
    if not (pid := os.fork()):
        sys.exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    """
    study = write_study(
        tmp_path, body=body, preamble="import argparse; argparse.ArgumentParser().parse_args()"
    )
    (tmp_path / "inner").mkdir()
    report = json.loads(shapmill("run", study, "--workers", workers, "--format", "json").stdout)
    assert values(report) == pytest.approx([2, 3, 3, 5])


SWALLOWS = """
try:
    time.sleep(60 * (mask == 1))
except:
    return -999
"""


def test_a_swallowed_timeout_or_signal_is_never_stored_as_a_result(tmp_path):
    timed = write_study(tmp_path / "timed", body=SWALLOWS, simulator="timeout = 0.3")
    assert sm.Study.from_file(timed).run(workers=0).failed == 1

    run = start("run", write_study(tmp_path, body=SWALLOWS), "--workers", 0)
    wait_until(lambda: 1 in calls(tmp_path))
    run.send_signal(signal.SIGTERM)
    run.communicate()
    assert run.returncode == 130
    assert sm.report(tmp_path / "study.zarr").simulations == len(calls(tmp_path)) - 1


TRAVELS = """
import functools, json, multiprocessing, random, numpy, shapmill
from random import gauss
from numpy.random import normal

@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

def square(x):
    return x * x

def simulate(scale, params, seed):
    random.seed(seed), numpy.random.seed(seed)
    assert not (params["a"] and params["b"] == 7), "the culprit's line"
    with multiprocessing.get_context("fork").Pool(1) as pool:
        squared = pool.apply(square, [params["b"]])
    return scale * squared + params["a"] * (gauss() + normal() + fibonacci(30))

for b in (2, 7):
    study = shapmill.Study(functools.partial(simulate, 3), dict(a=0, b=0), dict(a=1, b=b))
    here, there = (study.run(workers=workers) for workers in (0, 1))
    assert here.to_dict()["outputs"] == there.to_dict()["outputs"]
print(there.decomposition.failures[0].failure.traceback)
"""


def test_a_scripts_function_behaves_on_a_worker_as_it_does_here(tmp_path):
    (tmp_path / "script.py").write_text(TRAVELS)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "script.py" in done.stdout and "assert not (params" in done.stdout, done.stderr


def test_values_that_merely_look_alike_are_simulated():
    def simulate(params):
        return isinstance(params["flag"], bool) + 2 * params["lock"].locked()

    (held := threading.Lock()).acquire()
    study = sm.Study(simulate, {"flag": 1, "lock": threading.Lock()}, {"flag": True, "lock": held})
    assert values(study.run(workers=0)) == [1, 2]


def test_a_helper_run_by_path_counts_and_a_main_block_does_not(tmp_path):
    preamble = 'import runpy; runpy.run_path("by_path.py")\nif __name__ == "__main__": import plots'
    study = sm.Study.from_file(write_study(tmp_path, preamble=preamble))
    for name in ("by_path.py", "plots.py"):
        (tmp_path / name).touch()
    study.run(tmp_path / "s.zarr", workers=0)
    (tmp_path / "plots.py").write_text("1")
    study.run(tmp_path / "s.zarr", workers=0)
    (tmp_path / "by_path.py").write_text("1")
    with pytest.raises(sm.InputError, match="by_path"):
        study.run(tmp_path / "s.zarr", workers=0)
