import io
import sys
import xml.etree.ElementTree as ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from reports import examples
from reports.examples import attribution, result
from shapmill.core.errors import InputError
from shapmill.core.outputs import Axis
from shapmill.reports.plots.figure import as_svg
from shapmill.reports.plots.panels import default_kind
from shapmill.reports.plots.style import STYLE

pytestmark = pytest.mark.filterwarnings("error")  # a collapsed layout only warns


def spans(axes):
    """Where each horizontal bar starts and ends."""
    return np.array([(bar.get_x(), bar.get_x() + bar.get_width()) for bar in axes.patches])


def words(figure):
    texts = ElementTree.fromstring(as_svg(figure)).iter("{http://www.w3.org/2000/svg}text")
    return [text.text for text in texts]


def marks(axes, marker):
    return [x for line in axes.lines if line.get_marker() == marker for x in line.get_xdata()]


@pytest.mark.parametrize(
    ("name", "kind"),
    {
        "exact": "waterfall",
        "nested": "waterfall",
        "compared": "waterfall",
        "estimated": "bars",
        "effects": "bars",
        "paths": "paths",
        "bounded": "bounds",
        "everything": "bounds",
    }.items(),
)
def test_the_default_kind_suits_the_result(name, kind):
    decomposition = examples.EVERY[name]().decomposition
    assert default_kind(decomposition, decomposition.attributions[0]) == kind


def test_a_waterfall_runs_from_zero_to_the_total_with_members_along_their_parent():
    (axes,) = examples.nested().plot().axes
    expected = [(0, 1), (1, 4), (1, 1.5), (1.5, 4), (1.5, 5), (5, 4), (0, 4)]
    np.testing.assert_allclose(spans(axes), expected)


@pytest.mark.parametrize(("factor", "baseline"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_bars_fill_the_axes_at_any_scale(factor, baseline):
    (axes,) = examples.scaled(factor, baseline).plot().axes
    assert np.ptp(spans(axes)) > 0.8 * np.ptp(axes.get_xlim())


def test_comparisons_share_a_scale():
    (limits,) = {axes.get_xlim() for axes in examples.compared().plot().axes}
    assert limits[0] < 0 < 0.46 < limits[1]


def test_many_panels_make_a_grid_and_are_named_as_in_tables():
    axes = [Axis("quarter", (1, 2, 3)), Axis("hour", tuple(range(24)))]
    paths = (attribution(name, np.ones((2, 3, 24)), axes=axes) for name in "wxyz")
    figure = result("AB", *paths).plot()
    width, height = figure.get_size_inches()
    assert len(figure.axes) == 12 and height < 1.5 * width
    assert figure.axes[1].get_title("left") == "w: quarter 2"


def test_a_large_output_crowds_out_no_other():
    axes = [Axis("region", tuple("abcdefghijkl")), Axis("hour", tuple(range(24)))]
    large = attribution("large", np.ones((2, 12, 24)), axes=axes)
    figure = result("AB", large, attribution("small", [1.0, 2.0])).plot()
    assert (len(figure.axes), figure.axes[-1].get_title("left")) == (12, "small")


def test_whiskers_are_the_intervals():
    estimated = examples.estimated()
    (axes,) = estimated.plot().axes
    (whiskers,) = axes.collections
    drawn = np.array(whiskers.get_segments())[:, :, 0]
    np.testing.assert_array_equal(drawn, estimated.decomposition.attributions[0].interval)


def test_bounds_have_the_minimum_norm_point_and_arrows_where_open():
    figure = examples.bounded().plot()
    exports, income = figure.axes
    np.testing.assert_allclose(spans(exports), [(0, 0.21), (0.1, 0.41), (0.98, 1.36)])
    assert marks(exports, "s") == [0.1, 0.25, 1.15]
    assert [len(marks(axes, side)) for axes in figure.axes for side in "<>"] == [0, 0, 2, 2]
    assert max(marks(income, "<")) < 0 < 0.1 < min(marks(income, ">"))
    caption = " ".join(words(figure))
    assert "not confidence intervals" in caption
    assert "turnover (infeasible)" in caption


def test_paths_stack_gains_above_zero_and_losses_below():
    value = [[1.0, -1.0], [-2.0, -2.0], [4.0, 4.0]]
    built = result("ABC", attribution("y", value, axes=[Axis("t", (0, 1))]))
    (axes,) = built.plot(kind="paths").axes
    drawn = [(bar.get_y(), bar.get_y() + bar.get_height()) for bar in axes.patches]
    assert drawn == [(0, 1), (0, -1), (0, -2), (-1, -3), (1, 5), (0, 4)]
    assert axes.lines[0].get_ydata().tolist() == [3, 1]


def test_small_groups_are_pooled_so_that_stacks_still_add_up():
    built = examples.paths(40, 5)
    (axes,) = built.plot().axes
    heights = np.reshape([bar.get_height() for bar in axes.patches], (8, 5))
    np.testing.assert_allclose(heights.sum(axis=0), built.decomposition.attributions[0].total)
    assert "33 others" in [text.get_text() for text in axes.get_legend().get_texts()]


def test_a_waterfall_of_500_groups_still_reaches_the_total():
    built = result(map(str, range(500)), attribution("y", np.arange(500.0)))
    drawn = spans(built.plot().axes[0])
    assert len(drawn) == 52
    assert drawn[-2, 1] == drawn[-1, 1] == 499 * 250


def test_each_interaction_is_written_at_its_pair():
    axes = examples.exact().plot(kind="interactions").axes[0]
    across, down = axes.get_xticklabels(), axes.get_yticklabels()
    written = {
        (across[x].get_text(), down[y].get_text()): float(
            text.get_text().replace("\N{MINUS SIGN}", "-")
        )
        for text in axes.texts
        for x, y in [text.get_position()]
    }
    assert written == {
        ("Firing cost", "Tariff"): -0.002,
        ("Firing cost", "Iceberg cost"): 0.012,
        ("Tariff", "Iceberg cost"): 0.006,
    }


def test_convergence_has_a_line_for_each_group():
    built = examples.estimated()
    path = built.decomposition.attributions[0].convergence
    (axes,) = built.plot(kind="convergence").axes
    np.testing.assert_array_equal([line.get_ydata() for line in axes.lines], path.value.T)
    np.testing.assert_array_equal(axes.lines[0].get_xdata(), path.simulations)


@pytest.mark.parametrize("kind", ["bars", "waterfall", "interactions"])
def test_forty_names_neither_overlap_nor_leave_the_figure(kind):
    figure = examples.estimated(40).plot(kind=kind)
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) >= 39
    assert all(box.count_overlaps(boxes) == 1 and box.x0 >= 0 for box in boxes)


@pytest.mark.parametrize(
    ("kind", "shown"), [("waterfall", 9), ("interactions", 9), ("paths", 7)], ids=str
)
def test_names_are_not_mathtext(kind, shown):
    found = words(examples.awkward().plot(kind=kind))
    assert set(examples.AWKWARD_NAMES[-shown:]) <= set(found)


def test_a_legend_keeps_a_name_that_starts_with_an_underscore():
    built = result(["_a", "b"], attribution("y", np.ones((2, 4)), axes=[Axis("t", (*"wxyz",))]))
    assert "_a" in words(built.plot())


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("a.svg", b"<?xml")]
)
def test_a_plot_is_saved_by_its_suffix_and_the_same_each_time(tmp_path, name, start):
    saved = []
    for _ in range(2):
        assert isinstance(examples.estimated().plot(tmp_path / name), Figure)
        saved.append((tmp_path / name).read_bytes())
    assert saved[0].startswith(start)
    assert saved[0] == saved[1]
    assert b"/Type3" not in saved[0]


def test_a_notebook_gets_a_picture_and_no_global_state_changes(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)  # importing it now fails
    before = {key: matplotlib.rcParams[key] for key in STYLE}
    picture = examples.estimated().plot()._repr_png_()
    assert matplotlib.image.imread(io.BytesIO(picture))[..., :3].std() > 0.1
    assert all(matplotlib.rcParams[key] == setting for key, setting in before.items())


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("exact", {"path": "a.jpeg"}, r"a\.jpeg.*\.png, \.pdf or \.svg"),
        ("exact", {"path": "absent/a.png"}, "folder that exists"),
        ("exact", {"kind": "waterfal"}, "Did you mean 'waterfall'"),
        ("exact", {"kind": "bounds"}, "needs bounds.*plotted as waterfall, bars, interactions"),
        ("exact", {"kind": "paths"}, "array output"),
        ("exact", {"kind": "convergence"}, "budgeted run"),
        ("bounded", {"kind": "waterfall"}, "plotted as bounds"),
        ("bounded", {"output": "turnover"}, "nothing to plot for 'turnover'"),
        ("early", {}, "no values and no finite bounds"),
        ("unstarted", {}, "no simulation has returned"),
    ],
)
def test_a_plot_that_cannot_be_made_says_why(tmp_path, monkeypatch, name, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        examples.EVERY[name]().plot(**arguments)
    assert not list(tmp_path.iterdir())


def test_figures_have_true_minus_signs():
    written = " ".join(words(examples.scaled(1e-9).plot(kind="waterfall")))
    assert "\N{MINUS SIGN}0.300e\N{MINUS SIGN}9" in written
