import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

import shapmill
from reports import examples
from reports.examples import attribution, result
from shapmill.core.decomposition import Group
from shapmill.core.errors import InputError
from shapmill.core.outputs import Axis


def cells(text, label):
    """The entries of the first line that starts with `label`."""
    line = next(line for line in text.splitlines() if line.startswith(label))
    return re.split(r" {2,}", line.removeprefix(label).strip())


def test_a_result_prints_as_its_table():
    gini = result(["Labour", "Trade"], attribution("gini", [0.02, 0.04], baseline=0.41))
    assert str(gini) == repr(gini)
    assert str(gini).splitlines() == [
        "gini (exact)",
        "Group             Value   Share",
        "-------------------------------",
        "Labour          0.02000   33.3%",
        "Trade           0.04000   66.7%",
        "-------------------------------",
        "Total change    0.06000  100.0%",
        "Baseline        0.41000",
        "Counterfactual  0.47000",
        "",
        "8 simulations, none failed.",
    ]


@pytest.mark.parametrize(
    ("factor", "baseline"), [(1e-9, 0), (1e9, 0), (1, 1e9), (1e-9, 1), (1e9, 1e12), (1, -1e9)]
)
def test_any_scale_and_offset_can_be_read_back(factor, baseline):
    text = str(examples.scaled(factor, baseline))
    value, share = cells(text, "Firing cost")
    assert float(value) == pytest.approx(0.123 * factor, rel=1e-9, abs=0)
    assert share == "12.3%"
    change = float(cells(text, "Counterfactual")[0]) - float(cells(text, "Baseline")[0])
    assert change == pytest.approx(factor, rel=1e-3, abs=0)


def test_an_estimate_never_looks_exact():
    text = str(examples.everything())
    assert "exact" not in text
    assert cells(text, "Group") == ["Estimate", "95% interval", "Share", "95% interval"]
    assert cells(text, "Firing cost") == ["0.123", "[0.083, 0.164]", "8.2%", "[5.2%, 11.3%]"]


def test_a_full_table_of_noisy_runs_is_an_estimate_too():
    noisy = attribution("y", [1.0, 2.0], interval=[[0.8, 1.2], [1.8, 2.2]])
    text = str(result("AB", noisy))
    assert "exact" not in text
    assert cells(text, "Group")[0] == "Estimate"


def test_estimates_without_intervals_say_so():
    assert "no intervals" in str(result("AB", attribution("y", [1.0, 2.0], status="partial")))


def test_bounds_are_not_presented_as_intervals():
    text = examples.bounded().render(output="exports")
    assert cells(text, "Group") == ["Lower bound", "Upper bound", "Min. norm"]
    assert cells(text, "Iceberg cost") == ["0.980", "1.360", "1.150"]
    assert cells(text, "Total change") == ["1.500"]
    assert "95%" not in text
    assert "not confidence intervals" in " ".join(text.split())


def test_open_sides_infeasibility_assumptions_and_failures_are_stated():
    text = examples.bounded().render(output=["income", "turnover"])
    assert cells(text, "Firing cost") == ["n/a", "open", "0.1000"]
    assert "turnover (infeasible" in text
    assert "Tariff lowers it" in text
    assert "Assumed: g(Tariff) <=" in text
    assert "5 simulations returned and 2 failed." in text


def test_the_legend_stands_once_in_text_and_under_each_float_in_latex():
    assert examples.bounded().render().count("The bounds hold") == 1
    assert examples.bounded().to_latex().count("The bounds hold") == 2


def test_a_long_list_of_assumptions_is_cut_short_under_the_tables():
    assumptions = tuple(f"g(A) <= {limit}" for limit in range(80))
    built = result("AB", attribution("y", [1.0, 2.0]), assumptions=assumptions)
    assert "Assumed: g(A) <= 4\nAssumed: 75 more" in str(built)
    assert built.to_dict()["assumptions"] == list(assumptions)


def test_no_total_change_means_no_shares():
    text = str(result("AB", attribution("y", [1.0, -1.0])))
    assert cells(text, "A") == ["1.000", "n/a"]
    assert "%" not in text


def test_nested_groups_are_indented():
    text = str(examples.nested())
    assert cells(text, "  Shipping") == ["2.500", "62.5%"]
    assert cells(text, "    Air") == ["-1.000", "-25.0%"]


def test_comparisons_are_blocks_of_one_table():
    text = str(examples.compared())
    assert cells(text, " ") == ["US → China", "US → Korea", "Korea → China"]
    assert cells(text, "Tariff") == ["0.1500", "32.6%", "-0.0200", "-16.7%", "0.2000", "58.8%"]


def test_every_comparison_is_shown_however_many():
    decades = Axis("comparison", tuple(f"{year}s" for year in range(1700, 2000, 10)))
    text = str(result("AB", attribution("y", np.ones((2, 30)), axes=[decades])))
    assert all(label in text for label in decades.labels)
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize("format", ["text", "markdown", "latex"])
def test_detail_adds_measures_and_interactions(format):
    plain, detailed = (examples.exact().render(format, detail=on) for on in (False, True))
    for words in ("paribus", "Leave one", "Max. over", "Interaction"):
        assert words in detailed
        assert words not in plain


def test_interactions_are_listed_strongest_first():
    text = examples.exact().render(detail=True)
    pairs = [re.split(r" {2,}", line) for line in text.splitlines() if " x " in line]
    assert pairs == [
        ["Firing cost x Iceberg cost", "0.01200"],
        ["Tariff x Iceberg cost", "0.00600"],
        ["Firing cost x Tariff", "-0.00200"],
    ]


def test_sobol_indices_always_show_and_endpoints_do_not():
    text = str(examples.effects())
    sobol = text[text.index("Sobol'") :]
    assert cells(sobol, "x3") == ["0.0%", "[-2.0%, 2.0%]", "24.4%", "[22.3%, 26.4%]"]
    assert "Baseline" not in text


@pytest.mark.parametrize("format", ["text", "markdown", "latex"])
def test_a_large_array_is_abbreviated_with_a_pointer_to_csv(format):
    text = examples.paths(12, 10_000).render(format)
    assert len(text) < 6000
    assert all(words in text for words in ("2000", "11999", "12 of 10,000", "CSV"))


def monthly(groups="AB", **more):
    value = np.arange(1.0, 1 + 24 * len(groups)).reshape(len(groups), 2, 12)
    axes = [Axis("comparison", ("a → b", "b → c")), Axis("month_%", tuple(range(1, 13)))]
    more = {key: make(value) for key, make in more.items()}
    return result(groups, attribution("y", value, axes=axes, **more))


def test_an_array_has_a_row_for_each_cell():
    text = str(monthly())
    assert cells(text, "month_%") == ["A", "B", "Total change"]
    assert cells(text[text.index("b → c") :], "  3 ") == ["15.00", "39.00", "54.00"]
    assert len(text.splitlines()) < 35
    assert r"month\_\% & A & B" in monthly().to_latex().replace(r"\textunderscore{}", r"\_")


def test_a_cells_intervals_stand_under_its_estimates():
    lines = str(monthly(interval=lambda value: examples.around(value, 0.5))).splitlines()
    assert cells(lines[4], "  1") == ["1.00", "25.00", "26.00"]
    assert cells(lines[5], "    95% interval") == ["[0.50, 1.50]", "[24.50, 25.50]"]


def test_a_nest_spans_the_columns_of_its_members():
    groups = [Group("N"), Group("a", "N"), Group("b", "N"), Group("C")]
    text = str(monthly(groups, total=lambda value: value[0] + value[3]))
    assert cells(text, "month_%") == ["a", "b", "All", "C", "Total change"]
    assert cells(text, "  1 ") == ["25.00", "49.00", "1.00", "73.00", "74.00"]


def test_members_that_would_split_the_table_are_left_to_the_detail():
    groups = [Group("N"), *(Group(f"A long member {k}", "N") for k in range(5))]
    nested = monthly(groups, total=lambda value: value[0])
    assert cells(str(nested), "month_%") == ["N", "Total change"]
    assert "A long member 4" in nested.render(detail=True)


def test_the_cells_shown_are_those_in_which_something_happens():
    daylight = np.zeros((2, 4, 24))
    daylight[:, :, 10:15] = 1
    axes = [Axis("quarter", (1, 2, 3, 4)), Axis("hour", tuple(range(24)))]
    text = str(result("AB", attribution("y", daylight, axes=axes)))
    hours = list(map(int, re.findall(r"hour (\d+)", text)))
    assert len(hours) == 12 and set(hours) <= set(range(10, 15))


def test_a_slice_is_chosen_by_the_labels_of_some_axes():
    assert cells(monthly().render(output="y[b -> c]"), "3 ") == ["15.00", "39.00", "54.00"]
    assert cells(monthly().render(output="y[3]"), "A ")[::2] == ["3.00", "15.00"]
    value = np.arange(8.0).reshape(2, 2, 2)
    square = result("AB", attribution("y", value, axes=[Axis(name, (1, 2)) for name in "ij"]))
    assert cells(square.render(output="y[j 2]"), "B ")[::2] == ["5.000", "7.000"]
    with pytest.raises(InputError, match="more than one of the axes i, j"):
        square.render(output="y[2]")


def test_one_cell_can_be_chosen():
    text = examples.mixed().render(output="gdp[south, 2021]")
    assert cells(text, "B ") == ["11.00", "68.8%"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"format": "latx"}, "Did you mean 'latex'"),
        ({"output": "gni"}, "Did you mean 'gini'"),
        ({"output": "gdp[south,2021]"}, r"Did you mean 'gdp\[south, 2021\]'"),
    ],
)
def test_a_wrong_name_gets_the_near_one(arguments, message):
    with pytest.raises(InputError, match=message):
        examples.mixed().render(**arguments)


@pytest.mark.parametrize("format", ["text", "markdown", "latex", "html"])
def test_a_study_with_no_outputs_yet_says_so(format):
    assert "No simulation has returned yet" in examples.unstarted().render(format)


def test_wide_letters_and_control_codes_keep_columns_straight():
    text = str(result(["関税", "a\nb\x1b"], attribution("y", [1.0, 3.0])))
    assert text.splitlines()[3:5] == [
        "関税            1.000   25.0%",
        "a b             3.000   75.0%",
    ]


def test_markdown_names_come_out_as_typed():
    notes = ("1. first", "# second", "- third", "&amp; <http://x> a\\|b ~~c~~")
    awkward = replace(examples.awkward().decomposition, notes=notes)
    text = examples.Result(awkward).to_markdown()
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    runs = [token.children for token in tokens if token.type == "inline"]
    read = {run[0].content for run in runs if len(run) == 1 and run[0].type == "text"}
    assert read >= {*examples.AWKWARD_NAMES, *notes, "$a^$: Value", "45.000"}
    assert sum(token.type == "table_open" for token in tokens) == 2


def test_light_reports_load_no_heavy_library():
    script = (
        "import sys; from reports import examples\n"
        "for format in 'text', 'json', 'csv', 'markdown', 'latex':\n"
        "    examples.exact().render(format)\n"
        "print(*sorted(sys.modules))"
    )
    tests = Path(__file__).parents[1]
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tests, text=True).split()
    assert "shapmill.reports.text" in loaded
    assert not {"matplotlib", "pandas", "xarray", "scipy", "cvxpy", "jinja2"} & set(loaded)


def test_detail_says_why_there_are_no_interactions():
    reason, ordered = (
        "There are no interactions",
        shapmill.decompose([0, 1, 2, 4], ["A", "B"], order=["B", "A"]),
    )
    assert reason in ordered.render("text", detail=True)
    assert reason not in ordered.render("text")
    assert reason not in examples.exact().render("text", detail=True)
