"""Whatever changes between runs, old results are not mixed with new ones."""

import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from distributed import Client, LocalCluster

import shapmill as sm
from shapmill.api import checking
from shapmill.execution.verification import allowance
from support.impure import TRUTH, study_of
from support.studies import shapmill, values

COUNTED = """
def simulate(p):
    with open(os.environ["CALLS"], "a") as log: log.write(".")
    return scale(p) * pure(p)
"""
# How each gets its scale of 1, and the words that name the cause once that is 2.
SOURCES = {
    "data file": ("def scale(p): return float(open('k.txt').read())", "k.txt"),
    "file read on import": ("K = np.loadtxt('k.txt')\ndef scale(p): return K", "k.txt"),
    "file read by a program": (
        "def scale(p): return float(subprocess.check_output('cat k.*', shell=True))",
        "k.txt",
    ),
    "file read by compiled code": (
        """def scale(p):
    libc, text = ctypes.CDLL(None), ctypes.create_string_buffer(9)
    libc.read(file := libc.open(b"k.txt", 0), text, 8), libc.close(file)
    return float(text.value)""",
        "k.txt",
    ),
    "file that appears": (
        "def scale(p):\n try: return float(open('more.txt').read())\n except OSError: return 1",
        "more.txt",
    ),
    "file that is looked for": ("def scale(p): return 1 + os.path.exists('more.txt')", "more.txt"),
    "database": (
        "import sqlite3\ndef scale(p):\n"
        " return sqlite3.connect('../k.db').execute('pragma user_version').fetchone()[0]",
        "k.db",
    ),
    "files by pattern": ("def scale(p): return len(list(Path().glob('*.txt')))", "*.txt"),
    "absolute path": (
        "def scale(p): return float(open(os.environ['CALLS'][:-5] + 'study/k.txt').read())",
        "k.txt",
    ),
    "neighbour": ("def scale(p): return float(open('../near/k').read())", "near"),
    "environment": ("def scale(p): return float(os.environ.get('SCALE', 1))", "variable SCALE"),
    "program's environment": (
        "def scale(p): return float(subprocess.check_output('echo ${SCALE:-1}', shell=True))",
        "variable SCALE",
    ),
    "library": ("from solver.inner import K\ndef scale(p): return K", "package solver"),
}


@pytest.fixture
def world(tmp_path, monkeypatch):
    """Sets the scale in every place that a simulator might get it from."""
    library = tmp_path / "site-packages"
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    monkeypatch.setenv("PYTHONPATH", str(library), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.syspath_prepend(library)
    monkeypatch.setattr(allowance, "_CHEAP_SECONDS", 0)  # every simulation is expensive

    def set_scale(scale):
        files = {"study/k.txt": scale, "near/k": scale, "site-packages/solver/__init__.py": ""}
        files["site-packages/solver/inner.py"] = f"K = {scale}"
        if scale != 1:
            files["study/more.txt"] = scale
            monkeypatch.setenv("SCALE", str(scale))
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(content))
        with closing(sqlite3.connect(tmp_path / "k.db")) as database:
            database.execute(f"pragma user_version = {scale}")

    set_scale(1)
    time.sleep(0.02)
    return set_scale


def count(tmp_path):
    return (tmp_path / "calls").stat().st_size


@pytest.mark.parametrize("source", SOURCES)
def test_a_finished_store_costs_nothing_until_its_inputs_change(tmp_path, world, source):
    code, cause = SOURCES[source]
    study, store = study_of(tmp_path / "study", code + COUNTED), tmp_path / "study/study.zarr"
    assert values(study.run(store, workers=1)) == pytest.approx(TRUTH)
    (tmp_path / "study/table.tex").write_text("A bystander")
    assert values(study.run(store, workers=1)) == pytest.approx(TRUTH)
    assert count(tmp_path) == 16 + 2

    world(2)
    for options in ({"store": store}, {"store": tmp_path / "new.zarr", "reuse": store}):
        with pytest.raises(sm.InputError) as refusal:
            study.run(workers=1, **options)
        assert cause in str(refusal.value)
    assert values(sm.report(store)) == pytest.approx(TRUTH)
    assert sm.report(tmp_path / "new.zarr").simulations == 0


@pytest.mark.parametrize(
    "source", ["data file", "neighbour", "environment", "absolute path", "file that appears"]
)
def test_the_same_for_a_command(tmp_path, world, monkeypatch, source):
    code, cause = SOURCES[source]
    study = study_of(tmp_path / "study", code + COUNTED, as_command=True)
    for run in range(2):
        monkeypatch.setenv("UNRELATED", str(run))
        study.run(tmp_path / "s.zarr", workers=0)
    assert count(tmp_path) == 16 + 2
    world(2)
    with pytest.raises(sm.InputError, match="could look for" if "appears" in source else cause):
        study.run(tmp_path / "s.zarr", workers=0)


UNSEEN = """
def scale(p):
    libc = ctypes.CDLL(None)
    libc.getenv.restype = ctypes.c_char_p
    return float(libc.getenv(b"SCALE") or 1)
"""


@pytest.mark.parametrize("workers", [0, 2])
def test_a_change_that_nothing_observes_stops_a_resume(tmp_path, world, workers):
    study, store = study_of(tmp_path / "study", UNSEEN + COUNTED), tmp_path / "s.zarr"
    before = study.run(store, workers=workers, budget=14).to_dict()["outputs"]
    world(2)
    with pytest.raises(sm.InputError, match="changed unseen"):
        study.run(store, workers=workers)
    assert sm.report(store).to_dict()["outputs"] == before
    del os.environ["SCALE"]
    assert values(study.run(store, workers=workers)) == pytest.approx(TRUTH)


def test_a_finished_store_of_cheap_simulations_is_tested_anyway(tmp_path, world, monkeypatch):
    monkeypatch.setattr(allowance, "_CHEAP_SECONDS", 0.1)
    study = study_of(tmp_path / "study", UNSEEN + COUNTED)
    study.run(tmp_path / "s.zarr")
    world(2)
    with pytest.raises(sm.InputError, match="changed unseen"):
        study.run(tmp_path / "s.zarr")


@pytest.mark.parametrize("code", [SOURCES["data file"][0], SOURCES["environment"][0], UNSEEN])
def test_endpoints_kept_by_check_are_dropped_after_a_change(tmp_path, world, monkeypatch, code):
    monkeypatch.setattr(checking, "_SECONDS_WORTH_KEEPING", 0)
    study = study_of(tmp_path / "study", code + COUNTED)
    assert "are kept" in str(study.check(workers=0))
    world(2)
    assert values(study.run(tmp_path / "s.zarr", workers=0)) == pytest.approx([2, 4, 6, 8])


def test_a_harmless_upgrade_is_tested_once(tmp_path, world):
    study = study_of(tmp_path / "study", SOURCES["library"][0] + COUNTED)
    study.run(tmp_path / "s.zarr", workers=1)
    (tmp_path / "site-packages/solver/inner.py").write_text("K = 2 - 1")
    for _ in range(2):
        result = study.run(tmp_path / "s.zarr", workers=1).to_dict()
    assert count(tmp_path) == 16 + 2 + 2 and not result["notes"]
    assert "package solver" in result["provenance"]["Changes that reruns passed"]


def test_comments_docstrings_and_line_ends_are_no_change(tmp_path, world):
    study = study_of(tmp_path / "study", SOURCES["data file"][0] + COUNTED)
    (data := tmp_path / "study/k.txt").write_bytes(b"1\n")
    study.run(tmp_path / "s.zarr", workers=0)
    text = (model := tmp_path / "study/model.py").read_text()
    text = '"""A model."""\n' + text.replace("simulate(p):", 'simulate(p):  # here\n    """Why."""')
    model.write_bytes(text.replace("\n", "\r\n").encode())
    data.write_bytes(b"1\r\n")
    study.run(tmp_path / "s.zarr", workers=0)
    assert count(tmp_path) == 16 + 2


@pytest.mark.parametrize(
    ("new", "refusal"),
    [
        ("return 0 + pure(p)", None),
        ("return pure(p) + p['a'] * p['b'] * p['c']", "gave output = 10 and then 11"),
        ("return pure(p) + p['a'] - p['b']", "no longer gives the stored results"),
        ("return pure(p) + 1 - p['d']", "baseline gave output = 0 and then 1"),
        ("return {'output': pure(p), 'more': 1}", "extra output 'more'"),
        ("return pure(p) / p['a']", "ZeroDivisionError"),
    ],
)
def test_an_accepted_change_is_tested(tmp_path, new, refusal):
    store = tmp_path / "s.zarr"
    study_of(tmp_path, "def simulate(p): return pure(p)").run(store, workers=0)
    study = study_of(tmp_path, f"def simulate(p): {new}")
    if refusal:
        with pytest.raises(sm.InputError, match=refusal):
            study.run(store, workers=0, accept_changes=True)
        with pytest.raises(sm.InputError, match=r"model\.py has changed"):
            study.run(store, workers=0)
    else:
        assert not study.run(store, workers=0, accept_changes=True).to_dict()["notes"]
        copy = study.run(tmp_path / "copy.zarr", workers=0, reuse=store).to_dict()
        assert "model.py" in copy["provenance"]["Changes that reruns passed"]
    assert values(sm.report(store)) == pytest.approx(TRUTH)


@pytest.mark.parametrize(
    "reading",
    [
        "def read(name): return open(name).read()",
        "@functools.cache\ndef read(name): time.sleep(0.05); return open(name).read()",
        "def read(name): return subprocess.check_output(['cat', name])",
    ],
    ids=["each time", "once", "by a program"],
)
def test_results_that_never_read_an_edited_file_are_reused(tmp_path, monkeypatch, capfd, reading):
    study_of(tmp_path, f"{reading}\ndef simulate(p): return float(read(p['file'])) * p['tax']")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").write_text("1"), (tmp_path / "new").write_text("2")
    sets = {"file": "old", "tax": 1}, {"file": "new", "tax": 2}
    study = sm.Study("model.py:simulate", *sets)
    study.run("a.zarr", workers=1)
    (tmp_path / "new").write_text("5")
    assert values(study.run("b.zarr", workers=1, reuse="a.zarr")) == [6, 3]
    assert "Reused 2 simulations" in capfd.readouterr().err


def test_failures_and_warnings_survive_reuse(tmp_path):
    code = """
    import logging, warnings
    def simulate(p):
        assert pure(p) != 3, "no equilibrium"
        if pure(p) == 1: warnings.warn("no progress")
        if pure(p) == 2: logging.getLogger("solver").warning("%d steps", 99)
        return {"output": pure(p), "note": None if p["a"] else "fine"}
    """
    study = study_of(tmp_path, code)
    first = study.run(tmp_path / "a.zarr").to_dict()
    second = study.run(tmp_path / "b.zarr", reuse=tmp_path / "a.zarr", workers=0).to_dict()
    assert (first["failed"], first["warned"], list(first["outputs"])) == (2, 2, ["output"])
    assert all(first[key] == second[key] for key in first if key != "provenance")
    status = shapmill("status", tmp_path / "b.zarr").stdout
    assert all(text in status for text in ("no equilibrium", "no progress", "99 steps", "fine"))


@pytest.mark.parametrize("source", [SOURCES["environment"][0], UNSEEN], ids=["seen", "unseen"])
def test_a_worker_that_gives_other_results_stops_the_run(tmp_path, world, source):
    study = study_of(
        tmp_path / "study", source + COUNTED.replace("return", "time.sleep(0.1); return")
    )
    options = {"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        odd = list(client.scheduler_info()["workers"])[:1]
        client.run(lambda: os.environ.update(SCALE="2"), workers=odd)
        with pytest.raises(sm.RunError, match="Workers give different results") as error:
            study.run(tmp_path / "s.zarr", client=client)
        assert ("variable SCALE" in str(error.value)) == (source is not UNSEEN)
        assert sm.report(tmp_path / "s.zarr").simulations == 0
        client.run(lambda: os.environ.pop("SCALE", None))
        assert values(study.run(tmp_path / "s.zarr", client=client)) == pytest.approx(TRUTH)


def test_no_secret_of_the_environment_reaches_the_store(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_API_TOKEN", "hunter2")
    monkeypatch.setenv("MY_DATABASE", "postgres://me:hunter2@host/db")
    for name in ("MY_GRID", "MY_UNUSED", "DB_PWD"):
        monkeypatch.setenv(name, "hunter2")
    line = "true $MY_GRID $MY_API_TOKEN $MY_DATABASE $DB_PWD"
    study = study_of(tmp_path, f"def simulate(p): return pure(p) + os.system('{line}')")
    study.run(tmp_path / "s.zarr", workers=0)
    manifest = (tmp_path / "s.zarr/study/zarr.json").read_text()
    assert "MY_GRID" in manifest
    assert not any(
        word in manifest for word in ("hunter2", "MY_API", "MY_DATABASE", "UNUSED", "DB_PWD")
    )


def test_two_studies_in_threads_keep_their_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name):
        code = "def simulate(p): time.sleep(0.01); return int(open('k').read()) * pure(p)"
        study = study_of(tmp_path / name, code)
        (tmp_path / name / "k").write_text(name)
        return values(study.run(f"{name}/s.zarr", workers=0))

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run, ["1", "10"])) == [
            pytest.approx(TRUTH),
            pytest.approx([10, 20, 30, 40]),
        ]


@pytest.mark.parametrize("edited", [1, 2, 3])
def test_an_accepted_change_is_tested_in_every_scenario(tmp_path, edited):
    def run(levels, **options):
        scenarios = {str(k): {"regime": k, "b": 2} for k in (1, 2, 3)}
        study = sm.Study(
            lambda p: levels[p["regime"]] * p["b"], {"regime": 0, "b": 1}, scenarios=scenarios
        )
        return study.run(tmp_path / "s.zarr", workers=0, **options)

    run([1, 2, 3, 4])
    with pytest.raises(sm.InputError, match=f"regime@{edited}"):
        run([k + 1 + (k == edited) for k in range(4)], accept_changes=True)


@pytest.mark.parametrize("as_command", [False, True])
def test_what_a_program_prints_as_a_warning_is_kept_once(tmp_path, as_command):
    code = """
    import logging
    def simulate(p):
        if pure(p) == 1: os.system("echo 'Warning: no convergence'; echo 0 warnings")
        if pure(p) == 2: logging.warning("%d steps", 99)
        return pure(p)
    """
    assert study_of(tmp_path, code, as_command).run(tmp_path / "s.zarr").to_dict()["warned"] == 2
    status = shapmill("status", tmp_path / "s.zarr").stdout
    assert status.count("no convergence") == status.count("99 steps") == 1
    assert "0 warnings" not in status
