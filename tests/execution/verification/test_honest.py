"""Honest simulators raise no alarm, stay warm, and pay two reruns."""

import gzip

import numpy as np
import pytest

import shapmill as sm
from shapmill.execution.verification.agreement import agreement
from shapmill.execution.verification.allowance import split_budget
from support.impure import FILES, RANDOM, STATE, TRUTH, study_of
from support.studies import shapmill, values

LOGGED = """
def note(kind):
    with open(Path(os.environ["LOGS"], kind), "a") as log: log.write(".")
def simulate(p):
    note("calls")
    return model(p)
"""
# Each one's code, and how often one process must do its slow step.
HONEST = {
    "cache": (
        """
@functools.cache
def solve(a): note("slow"); time.sleep(0.1); return a
def model(p): return pure(p | {"a": solve(p["a"])})""",
        2,
    ),
    "warm-up and a counter": (
        """
READY, CALLS = False, 0
def model(p):
    global READY, CALLS
    CALLS += 1
    if not READY: note("slow"); time.sleep(0.1); READY = True
    return pure(p)""",
        1,
    ),
    "cache on disk": (
        """
def model(p):
    if not (file := Path(f"cache-{p['a']}")).exists():
        note("slow"); time.sleep(0.1)
        (draft := Path(f"draft-{os.getpid()}")).write_text(str(p["a"])); draft.replace(file)
    return pure(p | {"a": int(file.read_text())})""",
        2,
    ),
    "numba": (
        """
import numba
@numba.njit
def total(x): return (x * np.arange(1, 5)).sum()
def model(p):
    if not total.signatures: note("slow")
    return total(np.array([p[k] for k in "abcd"], dtype=float))""",
        1,
    ),
    "seeds the global generator": (
        "def model(p): np.random.seed(1); return pure(p) + np.random.normal()",
        0,
    ),
    "solver that agrees to 1e-6": (
        """
def model(p):
    noise = np.random.default_rng().uniform(-1e-6, 1e-6, 3)
    level = (50 + pure(p)) * (1 + noise[0])
    return {"output": level, "r": 0.03 + noise[1] / 10, "error": noise[2]}""",
        0,
    ),
    "temporary folder": (
        """
import tempfile
def model(p):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(f"echo {pure(p)} > out", shell=True, cwd=folder)
        return int(Path(folder, "out").read_text())""",
        0,
    ),
    "saves its results and a log": (
        """
def model(p):
    with open("solver.log", "w") as log: subprocess.run(["date"], stdout=log)
    np.save(f"solution-{''.join(map(str, p.values()))}", 1)
    return pure(p)""",
        0,
    ),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", HONEST)
def test_no_alarm_and_two_reruns(tmp_path, monkeypatch, capfd, name, workers):
    monkeypatch.setenv("LOGS", str(tmp_path))
    (tmp_path / "slow").touch()
    code, slow_steps = HONEST[name]
    result = study_of(tmp_path / "study", code + LOGGED).run(tmp_path / "s.zarr", workers=workers)

    assert values(result) == pytest.approx(TRUTH, abs=2e-4) and result.simulations == 16
    assert "run again" not in capfd.readouterr().err
    assert (tmp_path / "calls").stat().st_size == 16 + 2
    assert (tmp_path / "slow").stat().st_size <= slow_steps * max(workers, 1) + 2


FILLED_AT_ONCE = """
def meet(place):
    (folder := Path(os.environ["LOGS"], place)).mkdir(exist_ok=True)
    (folder / str(os.getpid())).touch()
    while len(os.listdir(folder)) < 2: time.sleep(0.01)
def simulate(p):
    if not (file := Path("cache")).exists():
        meet("missed")
        (draft := Path(f"draft-{os.getpid()}")).write_text(CONTENT); draft.replace(file)
        meet("filled")
    return pure(p) + len(file.read_text()[:1])
"""


@pytest.mark.parametrize(("content", "is_shared"), [("'same'", False), ("str(p)", True)])
def test_two_workers_may_fill_one_file_at_once_if_with_the_same_bytes(
    tmp_path, monkeypatch, capfd, content, is_shared
):
    monkeypatch.setenv("LOGS", str(tmp_path))
    study = study_of(tmp_path / "study", FILLED_AT_ONCE.replace("CONTENT", content))
    assert values(study.run(workers=2)) == pytest.approx(TRUTH)
    assert ("Every call uses cache" in capfd.readouterr().err) == is_shared


def test_workers_with_their_own_folders_run_side_by_side_and_keep_what_they_save(tmp_path):
    code = FILES["fixed name"].code + (
        "\ninner = simulate\ndef simulate(p):\n began, result = time.time(), inner(p)\n"
        " with open('times', 'a') as log: print(began, time.time(), file=log)\n"
        " Path(f'saved-{pure(p)}').touch(); return result"
    )
    assert values(study_of(tmp_path, code).run(workers=2)) == pytest.approx(TRUTH)
    times = np.loadtxt(tmp_path / "times")[-10:]
    assert np.ptp(times) < 0.9 * np.diff(times).sum()
    assert len(list(tmp_path.glob("saved-*"))) == 11


def test_isolation_is_remembered(tmp_path, capfd):
    study = study_of(tmp_path, STATE["a library's setting"].code)
    study.run(tmp_path / "s.zarr", workers=1, budget=14)
    assert "One call leaves state" in capfd.readouterr().err
    assert values(study.run(tmp_path / "s.zarr", workers=1)) == pytest.approx(TRUTH)
    assert "run again" not in capfd.readouterr().err


def test_check_tells_state_from_randomness(tmp_path):
    def check(model):
        return study_of(tmp_path, model.code).check()

    for name in ("policy updated in place", "a library's setting"):
        found = check(STATE[name])
        assert found.is_repeatable and "state" in str(found) and "random" not in str(found)
    found = check(RANDOM["random"])
    assert not found.is_repeatable and "random but takes no `seed`" in str(found)


def test_a_random_simulator_stays_stopped_until_it_has_replicates(tmp_path):
    code, store = RANDOM["a module's generator"].code, tmp_path / "s.zarr"
    for message in ("random", "Nothing has changed since"):
        with pytest.raises(sm.RunError, match=message):
            study_of(tmp_path, code).run(store, workers=0)
    result = study_of(tmp_path, code, keys="replicates = 40").run(store, workers=0).to_dict()
    intervals = np.array([g["interval"] for g in result["outputs"]["output"]["groups"].values()])
    assert intervals.mean(axis=1) == pytest.approx(np.array(TRUTH) / 2, abs=0.8)
    assert (np.diff(intervals) > 0.1).all() and "stopped" not in str(result["notes"])


def test_a_timing_is_left_out_and_a_random_output_costs_no_other(tmp_path):
    code = """
    def simulate(p):
        began = time.perf_counter()
        time.sleep(0.01)
        return {"output": pure(p), "other": OFFSET + time.perf_counter() - began}
    """
    timed = study_of(tmp_path, code.replace("OFFSET", "0")).run(workers=0).to_dict()
    assert list(timed["outputs"]) == ["output"] and "Left out" in timed["notes"][0]
    with pytest.raises(sm.RunError, match="Only other did not repeat"):
        study_of(tmp_path, code.replace("OFFSET", "random.random()")).run(
            tmp_path / "s.zarr", workers=0
        )
    assert list(sm.report(tmp_path / "s.zarr").to_dict()["outputs"]) == ["output"]
    shapmill("export", tmp_path / "s.zarr", tmp_path / "s.csv")
    shapmill("import", tmp_path / "s.csv", "--store", tmp_path / "copy.zarr")
    assert values(sm.report(tmp_path / "copy.zarr"), "other") == [None] * 4


def test_a_budget_with_no_room_for_reruns_says_so_and_a_later_run_makes_them(tmp_path):
    study, store = study_of(tmp_path, STATE["a library's setting"].code), tmp_path / "s.zarr"
    assert "No rerun has yet shown" in str(study.run(store, workers=1, budget=16))
    result = study.run(store, workers=1)
    assert values(result) == pytest.approx(TRUTH) and "No rerun" not in str(result)


@pytest.mark.parametrize("seed", range(20))
def test_a_gap_is_judged_against_the_values_in_any_unit(seed):
    rng = np.random.default_rng(seed)
    unit = 10.0 ** rng.integers(-6, 12)
    results = unit * (rng.uniform(0, 100) + np.linspace(0, 1, 8)[:, None])
    solver, leak = results[3] * (1 + 1e-6), results[3] + 0.02 * unit
    assert not agreement(results[3], solver, results).differs.any()
    assert agreement(results[3], leak, results).differs.all()
    assert agreement(results[3], results[3] * np.nan, results).differs.all()


def test_reruns_come_out_of_a_budget_but_never_cost_the_table():
    for budget in range(12, 300):
        simulations, reruns = split_budget(budget, spent_on_reruns=0, least=12, most=256)
        assert simulations + reruns == budget and simulations >= 12
        assert (simulations == 256) == (budget >= 256) and (
            budget >= 256 or reruns <= max(2, budget / 20)
        )


def test_forks_spoil_no_file_of_the_models_own(tmp_path):
    code = """
    import gzip
    LOG, WEIGHTS, N = gzip.open("log.gz", "wt"), open("weights", "rb", buffering=0), 0
    def simulate(p):
        global N
        N += 1
        print(N, file=LOG), np.save(f"solution-{N}", 1), WEIGHTS.seek(0)
        return np.dot(list(WEIGHTS.read()), list(p.values()))
    """
    (tmp_path / "weights").write_bytes(bytes(TRUTH))
    assert values(study_of(tmp_path, code).run(workers=1)) == pytest.approx(TRUTH)
    assert len(list(tmp_path.glob("solution-*"))) == 16
    assert gzip.decompress((tmp_path / "log.gz").read_bytes()).split() == [
        b"%d" % n for n in range(1, 17)
    ]


def test_a_model_that_cannot_run_twice_is_said_to_be_unverified(tmp_path):
    study = study_of(tmp_path, "def simulate(p): os.mkdir(str(list(p.values()))); return pure(p)")
    for _ in range(2):
        result = study.run(tmp_path / "s.zarr", workers=0)
        assert values(result) == pytest.approx(TRUTH) and "unverified" in str(result)
