import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from shapmill.core.errors import InputError
from shapmill.core.masks import words_from_ints
from shapmill.core.outputs import Axis, Layout, Output
from shapmill.core.spreadsheet import as_text, from_text
from shapmill.tables.reading import read_table
from shapmill.tables.table import FileTable
from shapmill.tables.writing import write_table

GDP = Output("gdp", (Axis("gdp_0", ("north", "south")), Axis("gdp_1", (2020, 2021))))
COMMAS = Output("u", (Axis("u_0", ("Rome, IT", "Bonn")), Axis("u_1", ("a, b", "=c"))))
TUPLES = Output("v", (Axis("v_0", ("('a', 1)", "('a', 2)", "('b', 1)", "('b', 2)")),))
SHAPES = {
    "labels with commas": (("A",), [COMMAS, TUPLES], [0, 1], [0, 0]),
    "plain": (("A", "B"), [Output("y")], [0, 1, 2, 3], [0, 0, 0, 0]),
    "arrays and replicates": (("A", "B"), [GDP, Output("y[0] z")], [0, 0, 3], [0, 1, 0]),
    "formulas": (("=1+1", "@x", "'-a"), [Output("=cmd|' /C calc'!A0")], [0, 1, 6], [0, 0, 0]),
    "punctuation": (("A", "B", "A+B", 'c, "d"; \u00e9'), [Output("x;y\tz")], [3, 4, 8], [0, 0, 0]),
    "clashes": (("y", "coalition", "replicate"), [Output("y"), Output("replicate")], [5], [0]),
    "numbers as names": (("1", "2"), [Output("2020")], [0, 1, 2], [0, 0, 0]),
    "500 groups": (tuple(map("g{}".format, range(500))), [Output("y")], [0, 2**499 + 1], [0, 0]),
}


def table_of(groups, outputs, masks, draws):
    layout = Layout(tuple(outputs))
    random = np.random.default_rng(0)
    values = random.normal(size=(len(masks), layout.width))
    values *= 10.0 ** random.integers(-300, 300, values.shape)
    values.flat[1:5] = [np.nan, -0.0, 0.1 + 0.2, -np.inf][: values.size - 1]
    return FileTable(groups, words_from_ints(masks, len(groups)), np.array(draws), layout, values)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
@pytest.mark.parametrize("shape", SHAPES)
def test_an_export_reads_back_bit_for_bit(tmp_path, shape, suffix):
    table, path = table_of(*SHAPES[shape]), tmp_path / f"export{suffix}"
    write_table(path, table, table.values)
    for again in (read_table(path), read_table(path, table.groups, layout=table.layout)):
        assert (again.groups, again.layout) == (table.groups, table.layout)
        for column in ("masks", "draws", "values"):
            assert getattr(again, column).tobytes() == getattr(table, column).tobytes()
    assert list(tmp_path.iterdir()) == [path]


def test_an_exported_binary_output_is_not_a_group(tmp_path):
    masks, wins = words_from_ints([0, 1], 1), np.array([[0.0], [1.0]])
    table = FileTable(("A",), masks, np.zeros(2, int), Layout((Output("won"),)), wins)
    write_table(tmp_path / "votes.csv", table, table.values)
    assert read_table(tmp_path / "votes.csv").groups == ("A",)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    table = table_of(*SHAPES["formulas"])
    write_table(tmp_path / "t.csv", table, table.values)
    write_table(tmp_path / "t.xlsx", table, table.values)
    with (tmp_path / "t.csv").open() as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell[0] in "=@+"]
    sheet = load_workbook(tmp_path / "t.xlsx").active
    assert {cell.data_type for row in sheet.iter_rows() for cell in row} == {"s", "n"}
    assert (sheet["A1"].value, sheet["E2"].value) == ("=1+1", table.values[0, 0])


@given(st.text("'=-+@ \ta"))
@settings(derandomize=True, database=None)
def test_neutralising_can_be_undone(text):
    assert from_text(as_text(text)) == text
    assert not as_text(text).startswith(tuple("=-+@\t"))


@pytest.mark.parametrize(
    ("name", "message"), [("t.json", "must end in"), ("absent/t.xlsx", "cannot be written")]
)
def test_a_bad_destination_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        write_table(tmp_path / name, table := table_of(*SHAPES["plain"]), table.values)
