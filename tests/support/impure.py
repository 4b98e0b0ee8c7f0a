"""Impure simulators of a + 2b + 3c + 4d, whose Shapley values are 1, 2, 3 and 4."""

import os
import re
import sys
import textwrap
from typing import NamedTuple

import pytest

import shapmill as sm
from support.studies import values

TRUTH = [1, 2, 3, 4]
SETS = "[baseline]\na = 0\nb = 0\nc = 0\nd = 0\n[counterfactual]\na = 1\nb = 1\nc = 1\nd = 1\n"
PREAMBLE = """\
import ctypes, functools, json, os, pickle, random, subprocess, sys, time
from pathlib import Path
def pure(p): return p["a"] + 2 * p["b"] + 3 * p["c"] + 4 * p["d"]
"""
# As a program, so that every function is also a command.
MAIN = """
if __name__ == "__main__":
    json.dump({"output": simulate(json.load(open(sys.argv[1])))}, open(sys.argv[2], "w"))
"""


class Model(NamedTuple):
    code: str
    stop: str | None = None  # in the message, if no isolation could give the right table


def model(code, stop=None):
    return Model(textwrap.dedent(code), stop)


# A call of over 0.02 s is slow: what it has cached is not thrown away without a test.
STATE = {
    "policy updated in place": model("""
        POLICY = {"a": 0, "b": 0}
        def simulate(p):
            POLICY.update({k: 1 for k in "ab" if p[k]})
            return pure(p | POLICY)"""),
    "policy in a slow simulator": model("""
        POLICY = {"rate": 0.4}
        def simulate(p):
            time.sleep(0.03)
            if p["c"]: POLICY["rate"] = 1.4
            return pure(p | {"c": POLICY["rate"] - 0.4})"""),
    "one mix leaves a flag": model("""
        seen = False
        def simulate(p):
            global seen
            extra, seen = seen and p["d"] and not p["a"], seen or (p["a"] and not p["b"])
            return pure(p) + extra"""),
    "class attribute": model("""
        class Agent: shift = 0
        def simulate(p):
            Agent.shift = max(Agent.shift, p["d"])
            return pure(p | {"d": Agent.shift})"""),
    "mutable default": model("""
        def simulate(p, history=[]):
            history.append(p["b"])
            return pure(p | {"b": max(history)})"""),
    "array in place": model("""
        WEIGHTS = np.array([1.0, 2, 3, 4])
        def simulate(p):
            WEIGHTS[:] *= [1 + p["a"], 1, 1, 1]
            return WEIGHTS @ [p["a"] / 2, p["b"], p["c"], p["d"]]"""),
    "data frame in place": model("""
        import pandas as pd
        TABLE = pd.DataFrame({"x": [0.0]})
        def simulate(p):
            if p["a"]: TABLE.loc[0, "x"] = 1
            return pure(p | {"a": TABLE.x[0]})"""),
    "environment variable": model("""
        def simulate(p):
            if p["a"]: os.environ["REFORM"] = "1"
            return pure(p | {"a": int(os.environ.get("REFORM", 0))})"""),
    "a library's setting": model("""
        def simulate(p):
            if p["b"]: np.set_printoptions(precision=9)
            return pure(p | {"b": np.get_printoptions()["precision"] - 8})"""),
    "compiled code's variable": model("""
        FLAG = ctypes.c_int.in_dll(ctypes.CDLL(None), "optind")
        START = FLAG.value
        def simulate(p):
            if p["c"]: FLAG.value = START + 1
            return pure(p | {"c": FLAG.value - START})"""),
    "narrow key": model("""
        CACHE = {}
        def simulate(p):
            return CACHE.setdefault(p["a"], p["a"] + 2 * p["b"]) + 3 * p["c"] + 4 * p["d"]"""),
    "narrow key of a slow step": model("""
        CACHE = {}
        def simulate(p):
            if (key := (p["b"], p["c"])) not in CACHE:
                time.sleep(0.03)
                CACHE[key] = 2 * p["b"] + 3 * p["c"] + 4 * p["d"]
            return p["a"] + CACHE[key]"""),
    "narrow key whose group acts elsewhere too": model("""
        CACHE = {}
        def simulate(p):
            if p["d"] not in CACHE:
                time.sleep(0.03)
                CACHE[p["d"]] = 4 * p["d"] + p["b"]
            return p["a"] + p["b"] + 3 * p["c"] + CACHE[p["d"]]"""),
    "cached function that reads a global": model("""
        @functools.cache
        def solve(a):
            time.sleep(0.03)
            return a + 3 * C
        def simulate(p):
            global C
            C = p["c"]
            return solve(p["a"]) + 2 * p["b"] + 4 * p["d"]"""),
    "built once, from the first parameters": model("""
        MODEL = None
        def simulate(p):
            global MODEL
            if MODEL is None:
                time.sleep(0.03)
                MODEL = {"d": p["d"]}
            return pure(p | MODEL)"""),
    "cache hidden in a library": model("""
        def simulate(p):
            cache = vars(json).setdefault("cache", {})
            return cache.setdefault(p["a"], p["a"] + 3 * p["c"]) + 2 * p["b"] + 4 * p["d"]"""),
    "state beside a thread": model("""
        import threading
        threading.Thread(target=time.sleep, args=[20], daemon=True).start()
        POLICY = {"a": 0}
        def simulate(p):
            if p["a"]: POLICY["a"] = 1
            return pure(p | POLICY)"""),
    "narrow key on disk": model("""
        def simulate(p):
            if not (file := Path(f"cache-{p['a']}")).exists():
                file.write_text(str(p["a"] + 2 * p["b"]))
                return pure(p)
            return int(file.read_text() or 0) + 3 * p["c"] + 4 * p["d"]"""),
}
FILES = {
    "fixed name": model("""
        def simulate(p):
            Path("input.json").write_text(json.dumps(p))
            time.sleep(0.1)
            return pure(json.loads(Path("input.json").read_text()))"""),
    "fixed name beside the model": model("""
        def simulate(p):
            np.save(file := Path(__file__).with_name("x.npy"), pure(p))
            time.sleep(0.1)
            return float(np.load(file))"""),
    "fixed name that is removed": model("""
        def simulate(p):
            Path("x").write_text(str(pure(p)))
            time.sleep(0.1)
            try: return int(Path("x").read_text())
            finally: os.remove("x")"""),
    "fixed name that is replaced by a rename": model("""
        def simulate(p):
            (draft := Path(f"draft-{os.getpid()}")).write_text(str(pure(p)))
            if Path("x").exists(): print("replacing x")
            draft.replace("x")
            time.sleep(0.1)
            return int(Path("x").read_text())"""),
    "narrow key on disk, filled by a rename": model("""
        def simulate(p):
            if not (file := Path(f"cache-{p['a'] == p['b']}")).exists():
                time.sleep(0.3)
                (draft := Path(f"draft-{os.getpid()}")).write_text(str(p["a"] + 2 * p["b"]))
                draft.replace(file)
            return int(file.read_text()) + 3 * p["c"] + 4 * p["d"]"""),
    "input of a program": model("""
        def simulate(p):
            Path("deck").write_text(str(pure(p)))
            return int(subprocess.check_output(["sh", "-c", "sleep 0.1; cat d*k"]))"""),
    "output of a program": model("""
        def simulate(p):
            os.system(f"echo {pure(p)} > out; sleep 0.1")
            return int(Path("out").read_text())"""),
    "a program's own scratch": model("""
        def simulate(p):
            script = f"f=scr; echo {pure(p)} > $f.tmp; sleep 0.1; cat $f.tmp"
            return int(subprocess.check_output(["sh", "-c", script]))"""),
    "compiled code's scratch": model(
        """
        import sqlite3
        def simulate(p):
            with sqlite3.connect("work.db", isolation_level=None) as db:
                db.execute("create table if not exists t (k primary key, v)")
                db.execute("replace into t values (0, ?)", [pure(p)])
                time.sleep(0.1)
                return db.execute("select v from t").fetchone()[0]""",
        stop="sharing a file",
    ),
    "fixed name outside the folder": model(
        """
        def simulate(p):
            (file := Path(os.environ["OUTSIDE"], "x")).write_text(str(pure(p)))
            time.sleep(0.1)
            return int(file.read_text())""",
        stop="sharing a file",
    ),
}
RANDOM = {
    name: model(code, stop="random")
    for name, code in {
        "random": "def simulate(p): return pure(p) + random.gauss(0, 1)",
        "numpy's global generator": "def simulate(p): return pure(p) * np.random.normal(1, 0.01)",
        "a module's generator": "RNG = np.random.default_rng()\n"
        "def simulate(p): return pure(p) * RNG.uniform()",
        "drawn on import": "SHOCK = np.random.default_rng().normal()\n"
        "def simulate(p): return pure(p) * SHOCK",
        "only under one group": "def simulate(p): return pure(p) + p['c'] * random.random()",
        "small beside the level": "def simulate(p): return 1e6 + pure(p) + 5 * random.random()",
        "the clock": "def simulate(p): return pure(p) + time.time() * 1e4 % 1",
    }.items()
}
IMPURE = STATE | FILES | RANDOM


def study_of(folder, code, as_command=False, keys=""):
    folder.mkdir(parents=True, exist_ok=True)
    numpy = "import numpy as np\n" * ("np." in code)  # which would be most of a command's time
    (folder / "model.py").write_text(PREAMBLE + numpy + textwrap.dedent(code) + MAIN)
    command = f'command = ["{sys.executable}", "model.py", "{{params}}", "{{outputs}}"]'
    source = command if as_command else 'function = "model.py:simulate"'
    (folder / "study.toml").write_text(f"[simulator]\n{source}\n{keys}\n{SETS}")
    return sm.Study.from_file(folder / "study.toml")


def in_each_way(models):
    """A command is slow to start, and the same for all that is in memory, so it gets a share.

    SHAPMILL_EVERY_WAY=1 runs each model in every way.
    """
    cases = [
        pytest.param(name, as_command, workers, id=f"{name}, {source} on {workers}")
        for number, name in enumerate(IMPURE)
        for as_command, source in ((False, "function"), (True, "command"))
        for workers in (1, 2)
        if name in models
        if not as_command
        or (name in FILES and workers == 2)
        or number % 6 == workers
        or os.environ.get("SHAPMILL_EVERY_WAY")
    ]
    return pytest.mark.parametrize(("name", "as_command", "workers"), cases)


def assert_right_or_stopped(folder, name, as_command, workers):
    (code, stop), store = IMPURE[name], folder / "study.zarr"
    if workers == 1:  # the longer pauses are for two workers to meet in
        code = re.sub(r"(sleep[( ])0\.[13]\b", r"\g<1>0.03", code)
    study = study_of(folder / "study", code, as_command)
    if name in RANDOM or (stop and workers == 2 and as_command == ("outside" in name)):
        with pytest.raises(sm.RunError, match=stop):
            study.run(store, workers=workers)
        report = sm.report(store)
        assert report.simulations == 0 and stop in report.to_dict()["notes"][-1], report
    else:
        for found in (values(study.run(store, workers=workers)), values(sm.report(store))):
            assert found == pytest.approx(TRUTH), found
