"""Today's reports against the recorded ones. See record.py for how to accept a change."""

import difflib
import json
import math

import pytest

from golden.record import CASES, FOLDER, produce

RELATIVE, ROUNDING = 1e-6, 1e-12


@pytest.fixture(scope="module", params=CASES)
def report(request, tmp_path_factory):
    return request.param, *produce(request.param, tmp_path_factory.mktemp(request.param))


def moves(then, now, path=""):
    """A line for each recorded entry that is gone or differs. A new key breaks no reader."""
    if isinstance(then, dict) and isinstance(now, dict):
        if [key for key in now if key in then] != [key for key in then if key in now]:
            yield f"{path}: the order was {list(then)} and is {list(now)}"
        for key, entry in then.items():
            if key not in now:
                yield f"{path}/{key}: gone"
            elif key != "notes":  # they are compared in the text
                yield from moves(entry, now[key], f"{path}/{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from moves(*pair, f"{path}[{index}]")
    elif isinstance(then, float) and isinstance(now, float):
        if not math.isclose(then, now, rel_tol=RELATIVE, abs_tol=ROUNDING):
            change = abs(now - then) / max(abs(then), abs(now))
            yield f"{path}: {then:.8g} -> {now:.8g} (by {change:.1e})"
    elif then != now:
        yield f"{path}: {then!r:.100} -> {now!r:.100}"


def test_the_numbers_have_not_moved(report):
    name, record, _ = report
    recorded = json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))
    if moved := list(moves(recorded, record)):
        pytest.fail("\n".join([f"{len(moved)} entries of {name} moved:", *moved]), pytrace=False)


def test_the_text_has_not_changed(report):
    name, _, text = report
    recorded = (FOLDER / f"{name}.txt").read_text(encoding="utf-8")
    lines = recorded.splitlines(keepends=True), text.splitlines(keepends=True)
    if diff := "".join(difflib.unified_diff(*lines, f"{name}.txt", "today")):
        pytest.fail(diff, pytrace=False)


def test_the_comparison_sees_a_move_and_says_where():
    then = {"a": {"value": 1.0, "interval": [0.0, 2.0], "bounds": None}, "status": "exact"}
    now = {"a": {"value": 1 + 1e-7, "interval": [0.0, 2.00001], "bounds": [0, 1]}, "new": 1}
    assert list(moves(then, now)) == [
        "/a/interval[1]: 2 -> 2.00001 (by 5.0e-06)",
        "/a/bounds: None -> [0, 1]",
        "/status: gone",
    ]
