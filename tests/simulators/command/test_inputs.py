import datetime
import json
import sys

import numpy as np
import pytest

import shapmill
from shapmill.api.simulators import build_simulator
from shapmill.core.mixer import simulation_seed
from shapmill.simulators.command.command import Command
from shapmill.store.reader import read_store
from support.commands import ANSWER, RUN, loaded, shell_study, write_files
from support.studies import values


def arguments_seen(folder, arguments, parameters):
    record = folder.parent / "arguments"
    write_files(folder, {"run.sh": f'echo 1 > "$1"; shift; printf "%s\\n" "$@" > {record}'})
    loaded(folder, ["sh", "run.sh", "{outputs}", *arguments])(parameters)
    return record.read_text().splitlines()


def test_placeholders_are_filled_and_other_braces_are_left(folder):
    parameters = {"x": 0.1 + 0.2, "on": True, "path": [1, 2.5e-300], "firm": {"size": 3}, "my é": 7}
    filled = {
        "--x={x}": "--x=0.30000000000000004",
        "{on}": "true",
        "c({path})": "c(1, 2.5e-300)",
        "{firm.size}{my é}": "37",
        "if (a) {{x}}": "if (a) {0.30000000000000004}",
        "{other} { x } ${x} {} {1}": "{other} { x } ${x} {} {1}",
    }
    assert arguments_seen(folder, filled, parameters) == list(filled.values())


def test_text_stays_text(folder):
    text = "$(touch made); `touch made` * ~ 'a' \"b\" \\1 {x} {outputs}"
    assert arguments_seen(folder, ["{text}"], {"text": text, "x": 1}) == [text]


def test_parameters_arrive_as_json(folder, tmp_path):
    call = loaded(folder, ["sh", "-c", f"cp {{params}} {tmp_path}/seen; echo 1 > {{outputs}}"])
    call(
        {
            "x": np.float64(1 / 3),
            "grid": np.eye(2),
            "day": datetime.date(2020, 1, 2),
            "é": {"k": "ü"},
        }
    )
    expected = {"x": 1 / 3, "grid": [[1, 0], [0, 1]], "day": "2020-01-02", "é": {"k": "ü"}}
    assert json.loads((tmp_path / "seen").read_bytes()) == expected


@pytest.mark.parametrize(("template", "filled"), [("in.txt", "in.txt"), ({"in.txt": "a/b"}, "a/b")])
def test_a_template_keeps_every_other_byte(folder, tmp_path, template, filled):
    (folder / "in.txt").write_bytes(b"co\xfbt = {a}\r\ncell{1}\r\n")
    script = f"cp {filled} {tmp_path}/seen; echo 1 > {{outputs}}"
    call = loaded(folder, ["sh", "-c", script], template=template)
    for value in (1, 2):
        call({"a": value})
        assert (tmp_path / "seen").read_bytes() == b"co\xfbt = %d\r\ncell{1}\r\n" % value
    assert b"{a}" in (folder / "in.txt").read_bytes()


@pytest.mark.parametrize("text", ["{seed}", "5"])
def test_the_seed_counts_only_if_the_command_sees_it(folder, monkeypatch, text):
    monkeypatch.chdir(write_files(folder, {"out.csv": f"a,{{a}}\nseed,{text}\n"}))
    command = Command(["cp", "out.csv", "{outputs}"], template="out.csv")
    result = shapmill.Study(command, {"a": 0}, {"a": 1}).run("s.zarr", workers=0, seed=7)
    seen = result.to_dict()["outputs"]["seed"]
    expected = 5 if text == "5" else simulation_seed(7, 0)
    assert seen["baseline"] == seen["counterfactual"] == expected
    assert read_store(folder / "s.zarr").manifest.takes_seed == (text == "{seed}")


def test_a_list_stands_for_a_command(folder, monkeypatch):
    monkeypatch.chdir(write_files(folder, {"run.sh": ANSWER}))
    assert values(shapmill.Study(RUN, {"a": 0, "b": 0}, {"a": 1, "b": 1}).run(workers=0)) == [3, 4]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": "sh run.sh"}, r'list: \["sh", "run.sh"\]'),
        ({"command": []}, "must list a program"),
        ({"command": ["sh", ["x"]]}, "Put each argument in quotes"),
        ({"command": ["sh", "run.sh"]}, "where its outputs go"),
        ({"command": RUN, "outputs": "../out.csv"}, "inside the study's folder"),
        ({"command": RUN, "template": "gone.txt"}, "gone.txt cannot be read"),
        ({"command": RUN, "function": "model.py:simulate"}, "both function and command"),
        ({"command": RUN, "concurrency": 0}, "concurrency must be a whole number"),
        ({"function": len, "template": "in.txt"}, "only a command"),
    ],
)
def test_bad_settings(folder, keys, message):
    with pytest.raises(shapmill.InputError, match=message):
        build_simulator(keys, folder)


@pytest.mark.parametrize(
    ("argument", "baseline", "message"),
    [
        ("{tarif}", {}, r"never gets tariff.*Is \{tarif\} a misspelling"),
        ("{tariff} {seed}", {"seed": 1}, "Rename the parameter"),
        ("{params}", {"utility": len}, "cannot be given the parameter value"),
    ],
)
def test_parameters_that_cannot_reach_the_command(argument, baseline, message):
    with pytest.raises(shapmill.InputError, match=message):
        shapmill.Study(
            [sys.executable, "{outputs}", argument], baseline | {"tariff": 0}, {"tariff": 1}
        )


def test_the_cap_on_concurrent_runs_holds(folder, tmp_path):
    lock = tmp_path / "licence"
    study = shell_study(
        folder, f"mkdir {lock} || exit 9; sleep 0.3; rmdir {lock}", keys="concurrency = 1"
    )
    assert values(study.run(workers=2)) == [3, 4]
