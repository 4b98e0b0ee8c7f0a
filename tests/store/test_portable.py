"""What a store keeps of failures and warnings names no folder of this machine."""

import json
from pathlib import Path

import pytest

import shapmill as sm
from shapmill.store.portable import portable
from shapmill.store.reader import read_store
from support.studies import write_study

BODY = """
import json, warnings
warnings.warn(f"no {Path('data/prices.csv').absolute()}")
if mask == 1:
    print("reading", __file__)
    try: json.loads("{")
    except ValueError: open(Path("data/prices.csv").absolute())
"""


@pytest.mark.parametrize("workers", [0, 1])
def test_stored_paths_start_at_the_study_or_a_library(tmp_path, workers):
    study = write_study(tmp_path / "my study", n=2, body=BODY)
    sm.Study.from_file(study).run(tmp_path / "s.zarr", workers=workers)
    table = read_store(tmp_path / "s.zarr").table
    [failure] = table.failures.values()
    assert failure.message.endswith("'data/prices.csv'")
    assert 'File "model.py"' in failure.traceback and 'File "json/decoder.py"' in failure.traceback
    assert failure.output_tail == "reading model.py\n" * workers
    for said in (failure, *table.diagnostics.values()):
        assert said.warnings[0].endswith(": no data/prices.csv")
        assert str(tmp_path) not in str(said) and str(Path(json.__file__).parent) not in str(said)
    assert len(table.diagnostics) == 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in /tmp/shapmill-run-x_1/run/src/a.f90:3", "in src/a.f90:3"),
        ('"/tmp/shapmill-run-x_1/tree/ann/study/model.py"', '"model.py"'),
        ("kept in /home/ann/study/shapmill-failed/run-1", "kept in <study>/shapmill-failed/run-1"),
        ("in /tmp/shapmill-run-x_1/tree/ann/study\n", "in .\n"),
        ("'/home/ann/study', /home/ann/study2/a, /home/ann/data.", "'.', ../study2/a, ../data."),
        ('"/opt/ann/env/lib/python3.9/site-packages/numpy/a.py"', '"numpy/a.py"'),
        ("/home/anne/a, /mnt/home/ann/study/a, https://home/ann/a and 1 / 2", None),
    ],
)
def test_copies_of_the_folder_count_and_other_places_stay(text, expected):
    assert portable({"log": [text]}, {"search_path": ["/home/ann/study"]}) == {
        "log": [expected or text]
    }
