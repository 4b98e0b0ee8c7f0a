import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from reports import examples

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# The report allows no scripts, so a page around it looks in and writes down what it sees.
OBSERVER = """<!DOCTYPE html><meta charset="utf-8"><pre id="seen"></pre>
<iframe src="report.html" width="400" onload="look(this.contentDocument)"></iframe>
<script>
function look(page) {
  const all = (selector) => [...page.querySelectorAll(selector)];
  all("details").forEach((each) => each.open = true);
  seen.textContent = JSON.stringify({
    text: page.body.innerText,
    rows: all("tr").map((row) => [...row.cells].map((cell) => cell.innerText)),
    pictures: all("img").map((each) => [each.alt, each.naturalWidth]),
    foreign: all("script, link, i, [src]:not([src^='data:']), [href]:not([href^='#'])").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
}
</script>"""


def seen_in_chromium(folder, result):
    (folder / "report.html").write_text(result.to_html(), encoding="utf-8")
    (folder / "observer.html").write_text(OBSERVER, encoding="utf-8")
    own = [f"--user-data-dir={folder / 'profile'}", "--allow-file-access-from-files", "--dump-dom"]
    command = [CHROMIUM, *FLAGS, *own, (folder / "observer.html").as_uri()]
    page = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    return json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', page, re.S)[1]))


needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")


@needs_chromium
def test_a_report_from_mid_run_shows_everything_in_a_browser(tmp_path):
    seen = seen_in_chromium(tmp_path, examples.bounded())
    assert ["Iceberg cost", "0.980", "1.360", "1.150"] in seen["rows"]
    assert [alt for alt, width in seen["pictures"] if width > 300] == [
        "Bounds plot of exports",
        "Bounds plot of income",
    ]
    for words in (
        "g(Tariff) <= g(Tariff, Iceberg cost)",
        "Firing cost+Tariff, draw 0 (exception): ValueError: no equilibrium for <tariff> & co",
        *("in <module>", "overflow in exp", "iteration 500", "'tariff': 1.11"),
        *("Showing 1 of 2", "model.py:simulate", "infeasible"),
    ):
        assert words in seen["text"]
    assert seen["foreign"] == seen["overflow"] == 0


@needs_chromium
def test_names_come_out_as_typed_in_a_browser(tmp_path):
    seen = seen_in_chromium(tmp_path, examples.awkward())
    assert {row[0] for row in seen["rows"]} >= set(examples.AWKWARD_NAMES)
    assert "<script>document.title = 'run'</script>" in seen["text"]
    assert ["Waterfall plot of $y_t$ & <i>50%</i>", True] in [
        [alt, width > 300] for alt, width in seen["pictures"]
    ]
    assert seen["foreign"] == seen["overflow"] == 0


def test_a_budgeted_run_gets_its_diagnostic_plots():
    assert re.findall(r'<img alt="(\w+)', examples.estimated().to_html()) == [
        *("Bars", "Interactions", "Convergence")
    ]


def test_a_report_before_any_value_has_tables_and_no_plots():
    page = examples.early().to_html()
    assert "<td>open</td>" in page
    assert "<img" not in page


def test_a_large_array_makes_a_small_page():
    page = examples.paths(12, 10_000).to_html()
    assert "Paths plot of consumption" in page
    assert "12 of 10,000 cells" in page
    assert len(page) < 1_500_000


def test_names_in_any_script_raise_no_warning(recwarn):
    built = examples.result(["関税", "b"], examples.attribution("y", [1.0, 2.0]))
    assert "関税" in built.to_html()
    assert not recwarn.list


def test_a_notebook_gets_tables_whose_style_reaches_nothing_else():
    decomposition = replace(examples.awkward().decomposition, notes=("A note.",))
    fragment = examples.Result(decomposition)._repr_html_()
    assert "&lt;b&gt;&#34;x&#34;&lt;/b&gt; = y" in fragment
    assert "A note." in fragment
    selectors = re.findall(r"([^{}]+)\{", re.search("<style>(.*)</style>", fragment, re.S)[1])
    assert selectors
    assert all(
        one.strip().startswith(".shapmill ") for each in selectors for one in each.split(",")
    )
