"""Functions of scripts, notebooks and imported modules, whose model is what is in memory."""

import subprocess
import sys
import textwrap

import pytest

import shapmill as sm
from support.impure import FILES, RANDOM, STATE, TRUTH, study_of
from support.studies import values

RUN = """
import shapmill
def run(function, store=None, **options):
    study = shapmill.Study(function, dict.fromkeys("abcd", 0), dict.fromkeys("abcd", 1))
    try:
        groups = study.run(store, **options).to_dict()["outputs"]["output"]["groups"]
        print([round(each["value"], 6) for each in groups.values()])
    except shapmill.ShapmillError as error:
        print(*str(error).split())
"""


def script(folder, code):
    (folder / "script.py").write_text(RUN + textwrap.dedent(code))
    done = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def as_script(folder, model, calls):
    study_of(folder, model.code)
    return script(folder, (folder / "model.py").read_text().partition("if __name__")[0] + calls)


@pytest.mark.parametrize("name", STATE | RANDOM)
def test_an_impure_function_in_this_process(tmp_path, name):
    [line] = as_script(tmp_path, (STATE | RANDOM)[name], "run(simulate, workers=0)")
    if name == "drawn on import":  # in a script that is a variable like any other
        assert "random" not in line
    else:
        assert "random" in line if name in RANDOM else line == str([float(v) for v in TRUTH])


@pytest.mark.parametrize("name", ["fixed name", "fixed name beside the model"])
def test_a_scripts_scratch_file_on_two_workers(tmp_path, name):
    assert as_script(tmp_path, FILES[name], "run(simulate, workers=2)") == ["[1.0, 2.0, 3.0, 4.0]"]


def test_state_that_a_run_left_in_this_process_is_not_taken_for_the_model(tmp_path):
    calls = """
run(simulate, "s.zarr", workers=0)
run(simulate, "s.zarr", workers=0)
run(simulate)
POLICY.update(a=0, b=0)
run(simulate)
"""
    first, again, spoilt, mended = as_script(tmp_path, STATE["policy updated in place"], calls)
    assert first == again == mended == "[1.0, 2.0, 3.0, 4.0]" and "left in POLICY" in spoilt


def test_whatever_is_set_in_memory_reaches_workers(tmp_path):
    (tmp_path / "config.py").write_text("EARLY = LATE = 1")
    (tmp_path / "economy.py").write_text(
        textwrap.dedent("""
        import config, logging, os, tempfile, threading
        from config import EARLY
        A: int = 1
        B, TABLE, LOCK, LOG = -1, {"n": [1]}, threading.Lock(), logging.getLogger("economy")
        SCRATCH = tempfile.TemporaryDirectory()
        class Firm: size = 1
        def step(x=1): return x
        def other(): return 1
        def simulate(p):
            with LOCK:
                LOG.info(os.listdir(SCRATCH.name))
                return (p["a"] * A * B + p["b"] * EARLY * config.LATE
                        + p["c"] * TABLE["n"][0] * Firm.size + p["d"] * step() * other())
        """)
    )
    lines = script(
        tmp_path,
        """
        import config
        config.EARLY = 2
        import economy
        config.LATE, economy.A, economy.B, economy.Firm.size = 3, 5, 7, 11
        economy.TABLE["n"][0], economy.step.__defaults__, economy.other = 13, (17,), lambda: 19
        run(economy.simulate, "s.zarr", workers=1)
        economy.TABLE["n"][0] = 1
        run(economy.simulate, "s.zarr", workers=1)
        """,
    )
    assert lines[0] == "[35.0, 6.0, 143.0, 323.0]" and "economy.TABLE has changed" in lines[1]


@pytest.mark.parametrize("decorator", ["timed", "functools.cache"])
def test_the_instance_behind_a_decorated_method_is_part_of_the_model(tmp_path, decorator):
    lines = script(
        tmp_path,
        f"""
        import functools
        def timed(function):
            return functools.wraps(function)(lambda *arguments: function(*arguments))
        class Model:
            def __init__(self, k): self.k = k
            @{decorator}
            def solve(self, a): return self.k * a
        for k in (1, 1, 2):
            solve = Model(k).solve
            run(lambda p: solve(p["a"]), "s.zarr", workers=1)
        """,
    )
    assert lines[0] == lines[1] == "[1.0, 0.0, 0.0, 0.0]" and "solve has changed" in lines[2]


def test_a_docstring_is_no_change_to_a_scripts_function(tmp_path):
    code = (
        "def simulate(p):\n    {}return p.get('a') or None or 0\nrun(simulate, 's.zarr', workers=0)"
    )
    assert script(tmp_path, code.format("")) == script(tmp_path, code.format("'Why.'; "))


def test_a_variable_that_calls_sort_is_still_watched(tmp_path):
    weights = [3.0, 1.0]

    def simulate(p):
        weights.sort()
        return p["a"] * weights[-1]

    study = sm.Study(simulate, {"a": 0}, {"a": 1})
    assert [values(study.run(tmp_path / "s", workers=0)) for _ in range(2)] == [[3], [3]]
    weights = [300.0, 100.0]
    with pytest.raises(sm.InputError, match="variable weights has changed"):
        study.run(tmp_path / "s", workers=0)


MODULES = {
    "two names for one object": (
        "X = np.zeros(4)\nVIEW = X[:]\nCFG = {}\nclass M: pass\nAGENT = M(); AGENT.cfg = CFG\n"
        "def simulate(p):\n CFG.update(p); X[:] = list(AGENT.cfg.values())\n"
        " return VIEW @ [1, 2, 3, 4]"
    ),
    "a connection opened on first use": (
        "import sqlite3\nDB = None\n"
        "def simulate(p):\n global DB\n DB = DB or sqlite3.connect(':memory:')\n return pure(p)"
    ),
    "a narrow cache": STATE["narrow key"].code,
}


@pytest.mark.parametrize("name", MODULES)
def test_a_model_that_was_tried_out_first(tmp_path, name):
    study_of(tmp_path, MODULES[name])
    trial = "import model\nfor x in (0, 1): model.simulate(dict.fromkeys('abcd', x))\n"
    assert script(tmp_path, trial + "run(model.simulate, workers=1)") == ["[1.0, 2.0, 3.0, 4.0]"]


def test_a_setting_that_cannot_travel_is_refused_and_one_in_an_empty_dict_arrives(tmp_path):
    study_of(
        tmp_path,
        "DB, MORE = None, {}\ndef simulate(p): return pure(p) * MORE.get('k', 1) + bool(DB)",
    )
    calls = """
    import model, sqlite3
    model.MORE["k"] = 2
    run(model.simulate, workers=1)
    model.DB = sqlite3.connect(":memory:")
    run(model.simulate, workers=1)
    """
    sent, refused = script(tmp_path, calls)
    assert sent == "[2.0, 4.0, 6.0, 8.0]" and "model.DB differs" in refused
