"""Parameters that are tables: one rule for their changes, and the stores from before it."""

import pickle
import tomllib
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

import shapmill as sm
from shapmill.api.kinds import spec_of
from shapmill.api.reporting import read
from shapmill.problems.applied import changes_as_applied
from shapmill.problems.mixes import Mixes
from shapmill.problems.spec import Spec
from shapmill.store.writer import StoreWriter
from support.studies import values

CREDITS = {"eitc": 10, "ctc": 5, "salt": 3}
BASELINE = {"credits": CREDITS, "rate": 1}
GONE = {"remove": True}


def total(p):
    return p["rate"] * sum(p["credits"].values()) ** 2


def spec(changes, baseline=BASELINE, **options):
    return sm.Study(total, baseline, changes, **options).analysis.spec


def applied(changes, baseline=BASELINE):
    return spec(changes, baseline).parameter_sets()["counterfactual"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"credits": {"eitc": 12}}, {"eitc": 12, "ctc": 5, "salt": 3}),
        ({"credits.odc": 1}, {"eitc": 10, "ctc": 5, "salt": 3, "odc": 1}),
        ({"credits": {"salt": GONE}}, {"eitc": 10, "ctc": 5}),
        ({"credits.salt": GONE}, {"eitc": 10, "ctc": 5}),
        ({"credits": {"eitc": 12}, "credits.odc": 1}, {"eitc": 12, "ctc": 5, "salt": 3, "odc": 1}),
        (
            {"credits": {"eitc": 10, "ctc2": 1, "ctc": 5, "salt": GONE}},
            {"eitc": 10, "ctc2": 1, "ctc": 5},
        ),
    ],
)
def test_what_is_omitted_is_kept(changes, expected):
    assert list(applied(changes)["credits"].items()) == list(expected.items())


def test_the_rule_holds_at_any_depth():
    found = applied({"t": {"a": {"x": 1}, "new": 2}}, {"t": {"a": {"x": 0, "y": 0}}})
    assert found == {"t": {"a": {"x": 1, "y": 0}, "new": 2}}
    with pytest.raises(sm.InputError, match=r"adds 'z' to the table 't\.a' and omits 'x', 'y'"):
        applied({"t": {"a": {"z": 1}}}, {"t": {"a": {"x": 0, "y": 0}}})


def test_a_tables_own_key_named_remove_is_set():
    baseline = {"t": {"outliers": {"remove": False, "z": 3}}}
    assert applied({"t.outliers": GONE}, baseline) == {"t": {"outliers": {"remove": True, "z": 3}}}


@pytest.mark.parametrize(
    "table", [{"eitc": 12, "ctc": 5}, {"odc": 1}, {"eitc": [1.5, True], "a b": 'x"'}, {}]
)
def test_what_is_ambiguous_is_refused_with_two_spellings_that_work(table):
    with pytest.raises(sm.InputError, match=r"table 'credits' and omits .*'salt'") as refusal:
        spec({"credits": table})
    for text, expected in zip(
        str(refusal.value).split("To remove"), (CREDITS | table, table), strict=True
    ):
        pasted = tomllib.loads("\n".join(s for s in text.splitlines() if s.startswith("  ")))
        assert applied(pasted | {"rate": 2})["credits"] == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"credits": {"eitcc": 1}}, "Did you mean 'eitc'"),
        ({"credits.SALT": 1}, r"Did you mean 'salt'\? If it is a new key, list it"),
        ({"credits.slat": GONE}, r"removes 'credits\.slat'.*Did you mean 'salt'"),
        ({"credit.odc": 1}, "not in the baseline"),
        ({"rate.top": 1}, "not in the baseline"),
        ({"rate": GONE}, "only a key of a table"),
        ({"credits": 0, "credits.odc": 1}, "does away with its table"),
    ],
)
def test_slips_are_named(changes, message):
    with pytest.raises(sm.InputError, match=message):
        spec(changes)


def test_a_draw_may_equal_its_estimate_but_not_be_ambiguous():
    spec({"rate": 2}, draws={"baseline": [{"credits": {"ctc": 5}}, {"credits": {"ctc": 6}}]})
    with pytest.raises(sm.InputError, match="A draw of baseline adds 'odc'"):
        spec({"rate": 2}, draws={"baseline": [{"credits": {"odc": 5}}] * 2})


EDITS = {
    "credits.odc": lambda p: p["credits"].update(odc=1),
    "credits.salt": lambda p: p["credits"].pop("salt"),
    "rate": lambda p: p.update(rate=2),
}
CHANGES = {"credits.odc": 1, "credits.salt": GONE, "rate": 2}


def by_every_order(groups):
    gains, orders = np.zeros(len(groups)), list(permutations(range(len(groups))))
    for order in orders:
        p = {"credits": dict(CREDITS), "rate": 1}
        for group in order:
            gains[group] -= total(p)
            for name in groups[group]:
                EDITS[name](p)
            gains[group] += total(p)
    return gains / len(orders)


@pytest.mark.parametrize(
    ("groups", "members"),
    [
        (None, [["credits.odc"], ["credits.salt"], ["rate"]]),
        ({"C": ["credits"], "R": ["rate"]}, [["credits.odc", "credits.salt"], ["rate"]]),
        (
            {"S": ["credits.salt"], "O": ["credits.odc", "rate"]},
            [["credits.salt"], ["credits.odc", "rate"]],
        ),
    ],
)
def test_additions_and_removals_decompose(groups, members):
    result = sm.Study(total, BASELINE, CHANGES, groups).run(workers=0)
    assert values(result) == pytest.approx(by_every_order(members))


def test_an_addition_needs_a_group():
    with pytest.raises(sm.InputError, match=r"'credits\.odc' changes .* no group"):
        spec(CHANGES, groups=["credits.salt", "rate"])


def test_a_removal_reaches_a_worker():
    mixes = pickle.loads(pickle.dumps(Mixes(spec(CHANGES))))
    assert mixes.parameters(2)["credits"] == {"eitc": 10, "ctc": 5}


def old_record(baseline, changes, draws):
    return {
        "baseline": baseline,
        "scenarios": {"counterfactual": changes},
        "grouping": {name: [name] for name in changes},
        "compare": [["baseline", "counterfactual"]],
        "baseline_name": "baseline",
        "replicates": 1,
        "parameter_draws": draws,
    }


def test_an_old_record_keeps_its_meaning():
    draws = {
        "baseline": [{"t": {"b": 7}}, {"t": {"a": {"x": 5}, "d": 1}}],
        "counterfactual": [{"t": {"e": 1}}, {"t": {"c": 9}}],
    }
    baseline = {"t": {"a": {"x": 0, "y": 0}, "b": 0}, "u": {"p": 0, "q": 0}}
    old = Spec.from_record(
        old_record(baseline, {"t": {"a": {"x": 1}, "c": 2}, "u": {"p": 0}}, draws)
    )
    for found in (old, Spec.from_record(old.to_record())):
        sets = [list(found.parameter_sets(draw).values()) for draw in (0, -1, -2)]
        assert [[each["t"] for each in pair] for pair in sets] == [
            [baseline["t"], {"a": {"x": 1}, "c": 2}],
            [{"a": {"x": 0, "y": 0}, "b": 7}, {"e": 1}],
            [{"a": {"x": 5}, "d": 1}, {"a": {"x": 1}, "c": 9}],
        ]
        assert sets[0][1]["u"] == {"p": 0, "q": 0}


def test_an_old_store_resumes_only_with_its_old_meaning(tmp_path):
    store = tmp_path / "old.zarr"
    respelt = sm.Study(total, BASELINE, {"credits": dict.fromkeys(CREDITS, GONE) | {"odc": 1}})
    respelt.run(store, workers=0)
    record = old_record(BASELINE, {"credits": {"odc": 1}}, {})
    with StoreWriter(store, read(store).manifest) as writer:
        writer.commit(replace(writer.manifest, definition=record))
    assert Mixes(spec_of(read(store).manifest)).parameters(1)["credits"] == {"odc": 1}
    with pytest.raises(sm.InputError, match=r"credits\.eitc was nothing and is now 10"):
        sm.Study(total, BASELINE, {"credits.odc": 1}, ["credits"]).run(store, workers=0)
    assert values(respelt.run(store, workers=0)) == [1 - 18**2]
    assert len(read(store).table.status) == 2


def test_changes_are_shown_as_applied():
    assert list(
        changes_as_applied(spec(CHANGES, groups={"credits": "credits", "Tax": "rate"}))
    ) == [
        "  credits.salt removed",
        "  credits.odc added as 1",
        "  Tax: rate 1 -> 2",
    ]
    several = spec(None, scenarios={"a": {"rate": 2}, "b": {"credits": {"ctc": 6}}})
    assert list(changes_as_applied(several)) == [
        *("  In a:", "    rate 1 -> 2"),
        *("  In b:", "    credits.ctc 5 -> 6"),
    ]


def test_many_and_long_changes_are_cut_short():
    baseline = {f"x{i}": np.zeros(1000) for i in range(300)}
    lines = list(changes_as_applied(spec({k: v + 1 for k, v in baseline.items()}, baseline)))
    assert (len(lines), lines[-1]) == (41, "  and 260 more") and max(map(len, lines)) < 100
