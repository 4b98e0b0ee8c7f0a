import tracemalloc

import pytest

import shapmill as sm
from support.studies import calls, shapmill, values, write_study

ALL = 'A = ["x0", "x1"]\nB = ["x2", "x3"]'


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("[baseline]", "[basline]", "Did you mean 'baseline'"),
        ("[baseline]", "[Baseline]", "Did you mean 'baseline'"),
        ("function =", 'timout = "1h"\nfunction =', "Did you mean 'timeout'"),
        ("function =", 'timeout = "soon"\nfunction =', "timeout must be a duration"),
        ("function =", "timeout = -1\nfunction =", "timeout must be a duration"),
        ("function =", "replicates = 0\nfunction =", "replicates must be a whole number"),
        (
            "function =",
            "replicates = 1000000000\nfunction =",
            "replicates is .* limit is 8,388,608",
        ),
        ("function =", 'data = ["gone.csv"]\nfunction =', "gone.csv does not exist"),
        ("model.py", "modle.py", "Did you mean 'model.py'"),
        ("model.py", "nowhere", "no module 'nowhere'"),
        (":simulate", ":simualte", "Did you mean 'simulate'"),
        (":simulate", "", "must look like"),
        ("x3 = 1", "x33 = 1", "'x33', which is not in the baseline. Did you mean 'x3'"),
        ("x3 = 1", "x3 = = 1", "not valid TOML.*line"),
        ('"x3"]', '"X3"]', "Group 'B' names 'X3'.*Did you mean 'x3'"),
        ('"x3"]', '"x3", "x0"]', "'x0' is in two groups, 'A' and 'B'"),
        (', "x3"]', "]", "'x3' changes from the baseline but is in no group"),
        ('["x2", "x3"]', "[]", "'B' is empty"),
        ('["x2", "x3"]', "7", "'B' must be a list"),
        ('["x2", "x3"]', '{ C = ["x2", "x3"], D = ["x3"] }', "two groups, 'C' and 'D'"),
        ('["x2", "x3"]', '{ A = ["x2"], D = ["x3"] }', "Two groups are named 'A'"),
        ("[groups]", '[assume]\nmonotone = { a1 = "increasing" }\n[groups]', "a1"),
        ("[groups]", "[assume.outputs.outptu]\nrange = [0, 9]\n[groups]", "Did you mean 'output'"),
        ("[groups]", '[derive]\nd = "log(outptu)"\n[groups]', "Did you mean 'output'"),
    ],
)
def test_a_bad_study_names_the_culprit(tmp_path, old, new, told):
    study = write_study(tmp_path, extra=f"[groups]\n{ALL}")
    study.write_text(study.read_text().replace(old, new, 1))
    with pytest.raises(sm.InputError, match=told):
        sm.Study.from_file(study).run(workers=0)
    assert sum(calls(tmp_path).values()) <= 1


@pytest.mark.parametrize(
    ("n", "options", "told"),
    [
        (40, [], "--budget"),
        (12, ["--budget", 5], "least that works is 28"),
        (501, ["--budget", 9000], "limit is 500"),
        (4, ["--tolerance", 0], "above 0"),
        (4, ["--workers", -1], "0 or more"),
        (4, ["--until-ranked"], "[assume]"),
        (12, ["--budget", 500, "--method", "kernal"], "Did you mean 'kernel'"),
    ],
)
def test_a_bad_option_is_one_line_and_leaves_no_store(tmp_path, n, options, told):
    done = shapmill("run", write_study(tmp_path, n=n), *options, expect=2)
    assert told in done.stderr and len(done.stderr.splitlines()) == 1 and not done.stdout
    assert not (tmp_path / "study.zarr").exists()


def test_a_study_file_from_windows_reads_the_same(tmp_path):
    study = write_study(tmp_path, extra=f"[groups]\n{ALL}".replace("A", '"Año"'))
    study.write_text(study.read_text() + '[assume]\nmonotone = "Increasing"\n')
    study.write_bytes(b"\xef\xbb\xbf" + study.read_bytes().replace(b"\n", b"\r\n"))
    groups = sm.Study.from_file(study).run(workers=0).to_dict()["outputs"]["output"]["groups"]
    assert {name: group["value"] for name, group in groups.items()} == {"Año": 4.5, "B": 8.5}


@pytest.mark.parametrize(
    ("n", "replicates", "budget", "told"),
    [
        (3, 10**30, 100, "replicates is 1,000,.* the limit is 8,388,608"),
        (3, 8_000_000, None, "limit is 16,777,216.* Lower replicates to 2,097,152"),
        (3, 8_000_000, 100, "The least that works is 64,000,000"),
        (20, 100, None, "20 groups and 100 replicates.* --budget 32000"),
        (40, 1, 10**13, "limit is 16,777,216.* --budget 640"),
    ],
)
def test_a_size_past_the_limit_is_refused_without_being_listed(n, replicates, budget, told):
    baseline, changed = ({f"x{i}": value for i in range(n)} for value in (0, 1))
    tracemalloc.start()
    try:
        with pytest.raises(sm.InputError, match=told):
            sm.Study(len, baseline, changed, replicates=replicates).run(workers=0, budget=budget)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_a_table_parameter_lists_only_what_changes():
    def study(changes, groups=None):
        baseline = {"tax": {"labour": 1, "capital": 10}}
        return sm.Study(lambda p: sum(p["tax"].values()), baseline, changes, groups)

    assert values(study({"tax": {"labour": 3}}).run(workers=0)) == [2]
    both = {"tax": {"labour": 3, "capital": 20}}
    assert values(study(both, ["tax.labour", "tax.capital"]).run(workers=0)) == [2, 10]
    assert values(study({"tax.wealth": 100}).run(workers=0)) == [100]
    with pytest.raises(sm.InputError, match="Did you mean 'labour'"):
        study({"tax": {"labor": 3}})
    with pytest.raises(sm.InputError, match="two groups"):
        study(both, ["tax", "tax.capital"])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("join", bad) for bad in (5, [None], [[1, 2]], ["A", "B"], [["A"]])),
        *(("output", bad) for bad in (3, [3])),
        ("estimate", "no"),
        ("feasible_orders", "no"),
        ("order", "A,B"),
        ("after", ["A", "B"]),
        ("after", {"Z": []}),
        ("hold", ["A"]),
    ],
)
def test_an_option_of_the_wrong_kind_is_named(key, value):
    with pytest.raises(sm.InputError, match=key):
        sm.decompose([0, 1, 2, 4], ["A", "B"], **{key: value})
