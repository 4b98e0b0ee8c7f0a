import numpy as np
import pytest
from openpyxl import Workbook

from shapmill.core.errors import InputError
from shapmill.core.masks import ints_from_words, words_from_ints
from shapmill.core.outputs import Layout, Output
from shapmill.core.tasks import Rows, Tasks
from shapmill.tables.reading import read_table
from shapmill.tables.table import Parameters

CLEAN = "Labour,Trade,gdp\n0,0,1200.5\n1,0,-0.25\n0,1,0\n1,1,13000\n"
GDP = {0: [1200.5], 1: [-0.25], 2: [0.0], 3: [13000.0]}
STUDY = Parameters(
    baseline={"firing": 0.6, "tariff": 1e-9, "regime": "closed", "beta": [1, 2], "discount": 0.95},
    changes={
        "Labour": {"firing": 0.3, "beta": [1, 3]},
        "Trade": {"tariff": 2e-9, "regime": "open"},
    },
)


@pytest.fixture
def read(tmp_path):
    def read(content, *arguments, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, *arguments, **options)

    return read


def by_mask(table):
    return dict(zip(ints_from_words(table.masks), table.values.tolist(), strict=True))


SAVED_AS = {
    "clean": CLEAN,
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "classic Mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", " , "),
    "semicolons and decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "title and notes": f"Table 5; results\nSource:,model\n\n{CLEAN}\nNotes. See text\n",
    "margins": "".join(f",{line},,\n,,,,,\n" for line in CLEAN.splitlines()),
    "units": CLEAN.replace("gdp\n", "gdp\n-,-,USD\n"),
    "header repeated": CLEAN + CLEAN,
    "pandas index": ",Labour,Trade,gdp\n0,0,0,1200.5\n1,1,0,-0.25\n2,0,1,0\n3,1,1,13000\n",
    "formatted": 'Labour,Trade,gdp\n0,0,"$1,200.50"\n1,0,\u221225%\n0,1,0.0\n1,1,1.3D+04\n',
    "words": "Labour,Trade,gdp\nno,FALSE,1200.5\nyes,FALSE,-.25\nno,TRUE,0\nyes,TRUE,13000\n",
    "ticks": "Labour,Trade,gdp\n,,1200.5\nx,,-.25\n,x,0\nx,x,13000\n",
    "labels": "run,Labour,Trade,gdp\nBaseline,0,0,1200.5\nL,1,0,-.25\nT,0,1,0\nBoth,1,1,13000\n",
    "groups last": "gdp,Labour,Trade\n1200.5,0,0\n-.25,1,0\n0,0,1\n13000,1,1\n",
    "names": "case,gdp\nBaseline,1200.5\nlabour,-.25\nTrade,0\nLabour + Trade,13000\n",
    "names with commas": 'case,gdp\nnone,1200.5\nLabour,-.25\nTrade,0\n"Labour, Trade",13000\n',
    "sets": 'case,gdp\n{},1200.5\n{Labour},-.25\n{Trade},0\n"{Labour, Trade}",13000\n',
    "names with semicolons": "case,gdp\nnone,1200.5\nLabour,-.25\nTrade,0\n"
    + "Labour;Trade,13000\n" * 9,
    "names across": "Outcome,Baseline,Labour,Trade,Labour+Trade\ngdp,1200.5,-.25,0,13000\n",
    "switches across": "Table 2\n,(1),(2),(3),(4)\nPanel A\nLabour,0,1,0,1\nTrade,0,0,1,1\n"
    "Panel B,,,,\ngdp,1200.5,-.25,0,13000\nNotes. See text\n",
    "across with remarks and errors": ",(1),(2),(3),(4),Remarks\nLabour,0,1,0,1,checked\n"
    "Trade,0,0,1,1,\ngdp,1200.5,-.25,0,13000,USD\n,(3.1),(0.2),(0.1),(9.5),\n",
    "across with no header": "Labour,0,1,0,1\nTrade,0,0,1,1\ngdp,1200.5,-.25,0,13000\n",
    "a year as title": "2024\n" + CLEAN,
    "rows yet to run": CLEAN + "1,0,\n" * 9,
}


@pytest.mark.parametrize("groups", [None, ["Labour", "Trade"]])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_result(read, form, groups):
    table = read(SAVED_AS[form], groups)
    assert table.groups == ("Labour", "Trade")
    assert [*table.layout.column_names()] == ["gdp"]
    assert by_mask(table) == GDP


def test_given_groups_set_the_order_of_the_bits(read):
    assert by_mask(read(CLEAN, ["Trade", "labour"])) == GDP | {1: GDP[2], 2: GDP[1]}


def test_a_mask_column_counts_in_the_order_of_the_groups(read):
    table = read("mask,gdp\n0,1200.5\n1,-.25\n2,0\n3,13000\n", ["Labour", "Trade"])
    assert (by_mask(table), [*table.layout.column_names()]) == (GDP, ["gdp"])


# From Table 5 of Kwon, Lee and Pouliot, after Cosar, Guner and Tybout (2016).
PRINTED = """Table 5. Counterfactual experiments
,Baseline,Labor,Tariff,Iceberg,Reforms,Reforms and globalization
Panel A: Parameters
firing,0.60,0.30,0.60,0.60,0.30,0.30
tariff,1.21,1.21,1.11,1.21,1.11,1.11
iceberg,2.50,2.50,2.50,2.19,2.50,2.19
Panel B: Aggregates
Exit rate,1.00,0.96,1.02,1.13,0.96,1.03
"""
REFORMS = Parameters(
    {"firing": 0.6, "tariff": 1.21, "iceberg": 2.5},
    {"Labor": {"firing": 0.3}, "Tariff": {"tariff": 1.11}, "Iceberg": {"iceberg": 2.19}},
)


@pytest.mark.parametrize("known", [{"groups": list(REFORMS.baseline)}, {"parameters": REFORMS}])
def test_a_table_as_a_paper_prints_it(read, known):
    table = read(PRINTED, **known)
    assert by_mask(table) == {0: [1], 1: [0.96], 2: [1.02], 4: [1.13], 3: [0.96], 7: [1.03]}
    assert [*table.layout.column_names()] == ["Exit rate"]


def test_a_blank_name_is_the_baseline_once(read):
    assert by_mask(read("coalition,y\n,2\nX,3\n")) == {0: [2], 1: [3]}


REFUSED = [
    ("A,B,y\n0,0,1.5\n1,0,2\n0,0,1.6\n0,1,3\n", None, "rows 2 and 4 are both baseline.*1.5.*1.6"),
    ("A,y,z\n0,1.5,\n1,2,2\n0,,3\n0,,4\n", ["A"], "rows 4 and 5"),
    ("A,B,won\n0,0,0\n1,0,0\n0,1,0\n1,1,1\n", None, "--groups"),
    ("A,B,won,y\n0,0,0,5\n1,0,1,6\n0,1,0,7\n1,1,1,8\n", None, "--groups"),
    ("A,B,idle,y\n0,0,0,5\n1,0,0,6\n0,1,0,7\n1,1,0,8\n", None, "--groups"),
    ("id,A,B,y\nnone,0,0,5\np,1,0,6\np+q,1,1,8\n", None, "--groups A,B"),
    ("A,B,y\n0,0,5\n1,0,6\n0,1,7\n2,1,8\n", None, "Row 5, column 'A' holds '2'"),
    (CLEAN + "Total,2,14200.25\n", None, "Row 6, column 'Labour' holds 'Total'"),
    (CLEAN, ["Labor", "Trade"], "group 'Labor'.*Did you mean 'Labour'"),
    ("case,y\nbaseline,1\nAlpha,2\nAlpah+Beta,3\n", None, "'Alpha', 'Alpah', 'Beta'"),
    ("case,y\nbaseline,1\nAlpha,2\nAlpah+Beta,3\n", ["Alpha", "Beta"], "Row 4.*mean 'Alpha'"),
    ("case,y\nbaseline,1\nA,2\nB,3\nall,4\n", None, "No column says"),
    ("coalition,A,y\nbaseline,0,5\nA,0,6\n", ["A"], "Row 3 is baseline by.*but A by"),
    ("coalition,A,y\nnone,0,5\nA,11,6\n", ["A"], "Row 3, column 'A' holds '11'"),
    ("run,A,y\nBaseline,3,5\np,4,6\nq,5,7\n", ["A"], "Row 4, column 'A'.*two values"),
    ("y,Baseline,A,B,All\ngdp,1,2,3,4\nu,2,3,4,5\nv,3,4,5,6\n", None, "swapped: No column says"),
    ("y,Baseline,A,B,C,A+B,All\ngdp,1,2,3,4,5,6\n", None, "swapped.*--groups A,B,C[.]"),
    ("y,Baseline,A,A+Bb\ngdp,1,2,3\n", ["A", "B"], "swapped.*'Bb' is not a group"),
    ("mask,y\n0,5\n1,6\n2,7\n3,8\n", None, "'mask' needs the groups' names"),
    (",a,b,c,d\nA,0,1,0,?\nB,0,0,1,1\ny,1,2,3,4\n", None, "swapped: Row 5, column 'A' holds"),
    ("mask,y\n0,5\n4,6\n", ["A", "B"], "Row 3.*holds '4', but a mask"),
    ("mask,A,B,y\n0,0,0,5\n1,0,1,6\n", ["A", "B"], "Row 3 is B by.*but A by column 'mask'"),
    ("A;y\n0;1,234\n1;2,345\n", None, "may mean 1234 or 1.234"),
    ("A;y\n0;1.234\n1;2.345\n", None, "may mean 1.234 or 1234"),
    ("A;y\n0;1,5\n1;2.5\n", None, "other decimal mark"),
    ("A,y\n0,1.5\n1,#DIV/0!\n", None, "Row 3, column 'y' holds '#DIV/0!'"),
    ("A,y\n0,1.5\n1,(0.2)\n", None, "not a number"),
    ("A,y\n0,2,5\n1,2,7\n", None, "Row 2, column 3 .* no name"),
    ("A,y,y\n0,2,5\n1,2,7\n", None, "Columns 2 and 3 are both named 'y'"),
    ("A,replicate,y\n0,0.5,5\n1,0,7\n", None, "must be whole numbers"),
    ("0,0,5\n1,0,7\n", None, "names above it"),
    ("A,B\n0,0\n1,0\n", ["A", "B"], "No column holds results"),
    ("A,y\n", None, "no table"),
    ("", None, "no table"),
    ("A,y\u00e9\n0,2\n1,3\n".encode("cp1252"), None, "CSV UTF-8"),
    (CLEAN.encode("utf-16"), None, "CSV UTF-8"),
]


@pytest.mark.parametrize(("content", "groups", "message"), REFUSED)
def test_a_doubtful_file_is_refused_with_its_cause(read, content, groups, message):
    with pytest.raises(InputError, match=message):
        read(content, groups)


def test_a_binary_output_stays_an_output(read):
    table = read("A,B,won\n0,0,0\n1,0,0\n0,1,0\n1,1,1\n", ["A", "B"])
    assert by_mask(table) == {0: [0], 1: [0], 2: [0], 3: [1]}
    apart = read("A,B,y,won\n0,0,5,0\n1,0,6,0\n0,1,7,0\n1,1,8,1\n")
    assert (apart.groups, [*apart.layout.column_names()]) == (("A", "B"), ["y", "won"])


def test_repeats_that_agree_are_merged_and_replicates_kept(read):
    assert by_mask(read("A,y,z\n0,5,\n1,6,7\n0,5,8\n")) == {0: [5, 8], 1: [6, 7]}
    replicated = read("A,Replicate,y\n0,0,5\n0,1,6\n1,0,7\n")
    assert replicated.draws.tolist() == [0, 1, 0]
    assert [*replicated.layout.column_names()] == ["y"]


def test_parameter_values_are_read_against_a_study(read):
    table = read(
        "beta,tariff,regime,discount,gdp\n"
        '"[1, 2]",1e-9,closed,0.95,1200.5\n"[1,3]",1e-9,closed,0.95,-.25\n'
        '"[1, 2]",2e-9,open,0.95,0\n"[1.0, 3.0]",2e-9,open,0.95,13000\n',
        parameters=STUDY,
    )
    assert (by_mask(table), [*table.layout.column_names()]) == (GDP, ["gdp"])


def test_parameters_beside_names_are_checked_and_are_not_outputs(read):
    table = read("coalition,discount,y\nbaseline,0.95,1\nall,0.95,2\n", parameters=STUDY)
    assert by_mask(table) == {0: [1], 3: [2]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("firing,tariff,y\n0.6,1e-9,1\n0.4,1e-9,2\n", "Row 3, column 'firing'.*neither"),
        ("firing,tariff,y\n0.6,1.5e-9,1\n", "Row 2, column 'tariff'.*neither"),
        ("firing,tariff,discount,y\n0.6,1e-9,0.9,1\n", "column 'discount'"),
        ("firing,tariff,regime,y\n0.6,1e-9,open,1\n", "only one of 'tariff' and 'regime'"),
        ("firing,y\n0.6,1\n", "group 'Trade'"),
        ("coalition,firing,y\nLabour,0.6,1\n", "Row 2 is Labour.*but baseline"),
    ],
)
def test_parameter_values_that_fit_no_coalition_are_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, parameters=STUDY)


def test_a_parameter_that_goes_from_1_to_0_is_not_taken_for_a_switch(read):
    with pytest.raises(InputError, match="parameter values or 0/1 switches"):
        read("tax,y\n1,5\n0,6\n", parameters=Parameters({"tax": 1}, {"tax": {"tax": 0}}))


def test_a_table_is_lined_up_with_a_store(read):
    layout = Layout((Output("gini"), Output("gdp")))
    table = read(CLEAN, layout=layout)
    stored = Tasks(words_from_ints([3, 0], 2), np.zeros(2, dtype=np.int64))
    fresh = table.beyond(Rows.returned(stored, np.array([[0.4, 13000], [0.5, 1200.5]])))
    np.testing.assert_equal(by_mask(fresh), {1: [np.nan, -0.25], 2: [np.nan, 0]})
    with pytest.raises(InputError, match=r"row 5 both hold Labour\+Trade.*gdp is 13001"):
        table.beyond(Rows.returned(stored, np.array([[0.4, 13001], [0.5, 1200.5]])))
    with pytest.raises(InputError, match=r"no output 'gdp'.*'GDP'"):
        read(CLEAN, layout=Layout((Output("GDP"),)))


def workbook(path, **sheets):
    book = Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_the_results_sheet_of_a_workbook_is_found(tmp_path):
    results = [["Title"], [], [None, "A", "y"], [None, False, 1.234], [None, True, "2.5"]]
    notes = [["Author", "Me"], ["Version", 3]]
    path = workbook(tmp_path / "book.xlsx", notes=notes, results=results)
    assert by_mask(read_table(path)) == {0: [1.234], 1: [2.5]}
    with pytest.raises(InputError, match="'old', 'new' each hold a table"):
        read_table(workbook(path, old=results, new=results))


def test_a_formula_without_a_result_is_not_taken_for_a_gap(tmp_path):
    path = workbook(tmp_path / "book.xlsx", results=[["A", "y"], [0, 5], [1, "=B2*2"]])
    with pytest.raises(InputError, match="formula in B3"):
        read_table(path)


def test_files_that_cannot_be_opened_say_why(read, tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv.*No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="not an xlsx workbook"):
        read(CLEAN, name="table.xlsx")
    with pytest.raises(InputError, match=r"Save it as \.xlsx"):
        read(CLEAN, name="table.xls")
