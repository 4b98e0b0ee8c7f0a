"""The docs' examples run, and their links lead somewhere."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import shapmill
from shapmill.estimators.methods import METHODS
from shapmill.games.measures import MEASURES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def printed_by(page, folder):
    (folder / "example.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readme_prints_its_table(tmp_path):
    assert printed_by("README.md", tmp_path) == blocks("README.md", "text")[0]


@pytest.mark.parametrize(
    ("page", "shown"),
    [
        ("docs/python.md", "log output (exact)"),
        ("docs/effects.md", "Shapley"),
        ("docs/orders.md", "switch synergies after merger"),
    ],
)
def test_a_pages_python_runs(tmp_path, page, shown):
    assert shown in printed_by(page, tmp_path)


def test_the_architectures_new_value_and_new_estimator_work(monkeypatch):
    added = {}
    exec("\n".join(blocks("docs/architecture.md", "python")), added)
    monkeypatch.setitem(MEASURES, "in_turn", added["InTurn"])
    monkeypatch.setitem(METHODS, "plane", added["Plane"]())
    slopes = dict(zip("abcdefg", range(1, 8), strict=True))
    study = shapmill.Study(
        lambda p: sum(p[k] * slopes[k] for k in p),
        dict.fromkeys(slopes, 0),
        dict.fromkeys(slopes, 1),
    )
    result = study.run(workers=0, budget=30, method="plane")
    for name, group in result.to_dict()["outputs"]["output"]["groups"].items():
        low, high = group["measure_intervals"]["in_turn"]
        assert group["value"] == pytest.approx(slopes[name]) and low <= slopes[name] <= high
    assert "in_turn" in result.render(detail=True)


def test_every_form_of_the_study_file_runs(tmp_path):
    (tmp_path / "model.py").write_text(blocks("docs/study-file.md", "python")[0])
    (tmp_path / "bootstrap_before.csv").write_text("tariff\n1.20\n1.22\n")
    (tmp_path / "bootstrap_after.csv").write_text("tariff\n1.10\n1.12\n")
    plain, nested, scenarios, draws, derive = blocks("docs/study-file.md", "toml")
    compare, _, scenarios = scenarios.partition("\n")
    before_counterfactual, before_groups = (
        plain.split(t)[0] for t in ("[counterfactual]", "[groups]")
    )
    forms = {
        plain: 4,
        before_groups + nested: 8,
        f"{compare}\n{before_counterfactual}{scenarios}": 9,
        plain + draws: 12,
        plain + derive: 4,
    }
    for text, simulations in forms.items():
        (tmp_path / "study.toml").write_text(text)
        result = shapmill.Study.from_file(tmp_path / "study.toml").run(workers=0)
        assert (result.simulations, result.failed) == (simulations, 0)

    shapmill.Study.from_file(tmp_path / "study.toml").run(tmp_path / "study.zarr", workers=0)
    assert "[0 3 " in printed_by("docs/store-format.md", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_toml_parses_and_links_resolve(page):
    for text in blocks(page, "toml"):
        assert tomllib.loads(text)
    for target in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
