import numpy as np
import pandas as pd
import pytest
from pytest import approx

import shapmill
from estimators.variance.closed_forms import figures, mean_contributions

BACKGROUND = (np.arange(48).reshape(12, 4) ** 2 * 7 % 13 - 6) / 3
POINT = [1.5, -0.7, 0.4, 2.2]
NAMES = ["a", "b", "c", "d"]
# From shap 0.54.1: explainers.Exact(model, maskers.Independent(BACKGROUND)) at POINT.
SHAP_VALUES = [0.321917095602, -0.18754526749, -1.172578328142, 0.676899176955]
SHAP_BASE_VALUE = -0.307197690321036


def model(x):
    a, b, c, d = np.transpose(x)
    return a * b + np.where(c > 0, np.sin(a), d**2) + b * c * d


def values(game, **options):
    return figures(game.run(**{"workers": 0} | options), "value", "prediction")


def test_it_agrees_with_shaps_exact_explainer(tmp_path):
    shapmill.Prediction(model, POINT, BACKGROUND).run(tmp_path / "game.zarr", workers=0)
    report = shapmill.report(tmp_path / "game.zarr")
    assert figures(report, "value", "prediction") == approx(SHAP_VALUES, abs=1e-11)
    record = report.to_dict()
    assert (record["kind"], record["outputs"]["prediction"]["status"]) == ("prediction", "exact")
    assert record["outputs"]["prediction"]["baseline"] == approx(SHAP_BASE_VALUE)


def test_groups_agree_with_brute_force():
    def game(members):
        shown = np.isin([0, 1, 0, 2], members)
        return model(np.where(shown, POINT, BACKGROUND)).mean()

    groups = {"ac": ["a", "c"], "b": ["b"], "d": ["d"]}
    found = values(shapmill.Prediction(model, POINT, BACKGROUND, groups, names=NAMES))
    assert found == approx(mean_contributions(game, 3))


def test_frames_and_dicts_go_by_name():
    frame, point = pd.DataFrame(BACKGROUND, columns=NAMES), pd.Series(POINT, NAMES)[::-1]
    for one_row in (point, point.to_frame().T, point.to_dict()):
        game = shapmill.Prediction(lambda rows: model(rows[NAMES].to_numpy()), one_row, frame)
        assert values(game) == approx(SHAP_VALUES)
    columns = frame.to_dict("list")
    game = shapmill.Prediction(lambda x: model(np.column_stack([*x.values()])), POINT, columns)
    assert values(game) == approx(SHAP_VALUES)


def test_types_are_kept_or_widened_but_never_cut():
    assert values(shapmill.Prediction(lambda x: x.sum(1), [2.5, 0], [[0, 0], [2, 2]])) == [1.5, -1]
    frame = pd.DataFrame({"kind": pd.Categorical(["low", "high"], ["low", "high"]), "n": [0, 2]})
    game = shapmill.Prediction(lambda x: x["kind"].cat.codes + x["n"], ["high", 2.5], frame)
    assert values(game) == [0.5, 1.5]


def test_a_budget_estimates_many_features():
    random = np.random.default_rng(0)
    slopes, point, background = random.normal(size=30), np.ones(30), random.normal(size=(20, 30))
    found = values(shapmill.Prediction(lambda x: x @ slopes, point, background), budget=100)
    assert found == approx(slopes * (point - background.mean(axis=0)), abs=0.02)


def test_another_point_is_not_mixed_into_a_store(tmp_path):
    values(shapmill.Prediction(model, POINT, BACKGROUND), store=tmp_path / "game.zarr")
    with pytest.raises(shapmill.InputError, match="changed"):
        values(shapmill.Prediction(model, POINT[::-1], BACKGROUND), store=tmp_path / "game.zarr")


@pytest.mark.parametrize(
    ("point", "background", "message"),
    [
        (POINT[:3], BACKGROUND, "one row of 4 values"),
        ({"x0": 1}, BACKGROUND, "no value for 'x1'"),
        (POINT, BACKGROUND[0], "must be a table"),
        (POINT, BACKGROUND[:0], "must be a table"),
        ([1, 2], {"a": [1, 2], "b": [1]}, "equally long"),
        (["new"], pd.DataFrame({"kind": pd.Categorical(["old"])}), "none of its categories"),
    ],
)
def test_bad_input(point, background, message):
    with pytest.raises(shapmill.InputError, match=message):
        shapmill.Prediction(model, point, background)
