import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from reports import examples
from reports.examples import attribution, result
from shapmill.core.outputs import Axis
from shapmill.core.spreadsheet import from_text

every_example = pytest.mark.parametrize("build", examples.EVERY.values())


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_the_dict_has_the_documented_shape():
    found = result("AB", attribution("y", [1.0, 3.0], baseline=2.0), simulations=4).to_dict()
    output = found["outputs"]["y"]
    assert (found["simulations"], found["failed"]) == (4, 0)
    assert (output["status"], output["baseline"], output["counterfactual"]) == ("exact", 2.0, 6.0)
    assert output["groups"] == {
        "A": {"value": 1.0, "share": 0.25, "interval": None, "bounds": None, "min_norm": None},
        "B": {"value": 3.0, "share": 0.75, "interval": None, "bounds": None, "min_norm": None},
    }


@every_example
def test_json_is_strict_and_is_the_dict(build):
    parsed = json.loads(build().render("json"), parse_constant=pytest.fail)
    assert parsed == build().to_dict() == json.loads(json.dumps(build().to_dict(), allow_nan=False))


def test_an_open_side_is_null_and_so_is_an_unknown_value():
    outputs = examples.bounded().to_dict()["outputs"]
    income = outputs["income"]["groups"].values()
    assert [group["bounds"] for group in income] == [[None, 0.1], [0.05, None], [None, None]]
    assert [group["value"] for group in income] == [None] * 3
    assert outputs["turnover"]["groups"]["Tariff"]["bounds"] is None


def test_arrays_are_nested_lists_beside_their_labels():
    outputs = examples.mixed().to_dict()["outputs"]
    assert outputs["gdp"]["groups"]["B"]["value"] == [[7, 8, 9], [10, 11, 12]]
    assert outputs["gdp"]["axes"][0] == {"name": "region", "labels": ["north", "south"]}
    assert outputs["debt"]["groups"]["B"]["value"] == [3.0, None]


def test_the_dict_keeps_measures_interactions_nests_and_convergence():
    gini = examples.exact().to_dict()["outputs"]["gini"]
    assert gini["groups"]["Tariff"]["measures"]["leave_one_out"] == -0.008
    assert {"groups": ["Tariff", "Iceberg cost"], "value": 0.006} in gini["interactions"]
    assert examples.nested().to_dict()["outputs"]["gdp"]["groups"]["Air"]["parent"] == "Shipping"
    path = examples.estimated().to_dict()["outputs"]["welfare"]["convergence"]
    assert path["simulations"] == [12, 18, 27, 42, 63, 96]


def test_csv_has_every_bit_of_every_number():
    rng = np.random.default_rng(0)
    value = rng.normal(size=(2, 200)) * 10.0 ** rng.integers(-300, 300, 200)
    text = result("AB", attribution("y", value, axes=[Axis("t", tuple(range(200)))])).render("csv")
    read = {(row["group"], int(row["t"])): float(row["value"]) for row in read_csv(text)}
    assert read == {("AB"[i], t): value[i, t] for i, t in np.ndindex(value.shape)}


def test_csv_names_stay_text_in_a_spreadsheet():
    names = [*examples.AWKWARD_NAMES, "-1+2", 'a,"b"\nc', "d\re"]
    output = attribution("+y", -np.ones((len(names), 1)), axes=[Axis("@t", ("=1",))])
    rows = read_csv(result(names, output).render("csv"))
    assert [from_text(row["group"]) for row in rows] == names
    assert not any(row["group"].startswith(("=", "-")) for row in rows)
    assert (rows[0]["output"], rows[0]["'@t"], rows[0]["value"]) == ("'+y", "'=1", "-1.0")


@pytest.mark.parametrize("name", sorted(examples.EVERY.keys() - {"awkward"}))
def test_the_frame_is_the_csv(name):
    built = examples.EVERY[name]()
    read = pd.read_csv(io.StringIO(built.render("csv")))
    frame = built.to_frame()
    pd.testing.assert_frame_equal(frame, read, check_dtype=False, rtol=1e-12, atol=0)


def test_the_frame_is_tidy():
    frame = examples.mixed().to_frame()
    assert frame.groupby("output").size().to_dict() == {"gini": 2, "gdp": 12, "debt": 4}
    row = frame.query("region == 'south' and year == 2021 and group == 'B'").squeeze()
    assert (row.value, row.total, row.share) == (11.0, 16.0, 11 / 16)
    ends = examples.everything().to_frame().set_index("group").loc["Iceberg cost"]
    assert (ends.lower_bound, ends.upper_bound, ends.min_norm) == (0.98, np.inf, 1.15)
    assert (ends.interval_low, ends.interval_high) == pytest.approx((1.101977, 1.181977))


def test_xarray_keeps_each_outputs_own_labels():
    dataset = examples.mixed().to_xarray()
    assert dataset["gini"].dims == ("statistic", "group")
    assert dataset["gdp"].sel(statistic="value", group="B", region="south", year=2021) == 11
    assert dataset["debt"].sel(statistic="value", group="A", debt_year=1991) == 2
    assert dataset["gdp"].sel(statistic="total", group="A", region="north", year=2020) == 8


@every_example
def test_xarray_holds_the_values_of_any_result(build):
    dataset, attributions = build().to_xarray(), build().decomposition.attributions
    assert list(dataset) == [each.output.name for each in attributions]
    for each in attributions:
        np.testing.assert_array_equal(dataset[each.output.name].sel(statistic="value"), each.value)


def test_axes_and_outputs_may_be_named_like_columns():
    axes = [Axis("group", ("young", "old")), Axis("value", (1, 2))]
    clashing = result(
        "AB",
        attribution("y", np.arange(8.0).reshape(2, 2, 2), axes=axes),
        attribution("statistic", [1.0, 2.0]),
    )
    row = clashing.to_frame().query("group == 'B' and group_ == 'old' and value_ == 1")
    assert row["value"].tolist() == [6.0]
    assert clashing.to_xarray()["y"].sel(statistic_="value", group="B", y_group="old", value=1) == 6


def test_an_empty_array_has_no_rows():
    empty = attribution("y", np.ones((2, 0)), axes=[Axis("t", ())])
    rows = read_csv(result("AB", empty, attribution("z", [1.0, 2.0])).render("csv"))
    assert [row["output"] for row in rows] == ["z", "z"]
