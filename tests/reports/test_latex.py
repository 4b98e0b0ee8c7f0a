import re
import shutil
import subprocess
import unicodedata

import numpy as np
import pytest

from reports import examples
from reports.examples import attribution, result
from shapmill.core.errors import InputError
from shapmill.core.outputs import Axis
from shapmill.reports.latex_names import escape

needs_tex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="pdflatex and pdftotext are not both on PATH",
)
T1 = r"\usepackage[T1]{fontenc}\usepackage{lmodern}"


def compiled(folder, body, preamble=""):
    """The text of the PDF and the log, from an article that loads booktabs."""
    (folder / "paper.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{booktabs}}{preamble}\n"
        f"\\begin{{document}}\n{body}\n\\end{{document}}\n",
        encoding="utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape"]
    run = subprocess.run([*command, "paper.tex"], cwd=folder, capture_output=True)
    log = run.stdout.decode(errors="replace")
    assert run.returncode == 0, log[-2000:]
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder)
    return text.decode(), log


def squeezed(text):
    return "".join(unicodedata.normalize("NFKC", text).split())


LABELS = ["", "2020-01-01 00:00:0", "MEAN WAGE OF WOMEN ", "A very long label. " * 6]


def wide(name, label):
    """Many columns, whose signs and capitals are wider than most characters."""
    axis = Axis("t", tuple(f"{label}{k}" for k in range(8)))
    return result([name, "B"], attribution("y", np.full((2, 8), -1.234e-9), axes=(axis,)))


def test_numbers_are_set_as_maths():
    assert r"Tariff & $-0.300{\times}10^{-9}$ & $-30.0\%$ \\" in examples.scaled(1e-9).to_latex()


def test_captions_and_labels_can_be_chosen_but_never_hide_an_estimate():
    assert r"\caption{gdp}" in examples.exact().to_latex()
    one = examples.exact().render("latex", output="gdp", caption="R&D", label="tab:rd")
    assert "\\caption{R\\&D}\n\\label{tab:rd}" in one
    several = examples.exact().to_latex(caption="Reforms", label="t")
    assert all(part in several for part in (r"{Reforms: gdp}", r"\label{t}", r"\label{t-2}"))
    assert "(partial: estimated)}" in examples.estimated().to_latex(caption="Reforms")
    with pytest.raises(InputError, match="only letters"):
        examples.exact().to_latex(label="a}b")


def test_the_other_measures_stay_side_by_side():
    latex = examples.exact().to_latex(output="gini", detail=True)
    assert latex.count(r"\toprule") == latex.count(r"\caption") == 3


def test_a_comparison_spans_its_block():
    latex = examples.compared().to_latex()
    assert latex.count(r"\begin{tabular}") == 1
    assert r"\multicolumn{2}{c}{US \ensuremath{\rightarrow} Korea}" in latex
    assert r"\cmidrule(l){2-3} \cmidrule(l){4-5} \cmidrule(l){6-7}" in latex


@needs_tex
def test_bare_tabulars_go_in_the_users_own_float(tmp_path):
    bare = examples.exact().to_latex(output="gdp", bare=True)
    text, _ = compiled(tmp_path, f"\\begin{{table}}\\caption{{Mine}}\n{bare}\\end{{table}}")
    assert squeezed(text).startswith("Table1:MineGroupValueShareFiringcost120.065.8%")


@needs_tex
def test_every_table_compiles_and_fits_the_page(tmp_path):
    wordy = [f"Parameter {k} with a very long and careful description of it" for k in range(30)]
    results = [
        *(build() for build in examples.EVERY.values()),
        *(examples.estimated(40), examples.estimated(120), examples.paths(12, 10_000)),
        *(examples.scaled(1e-9, 1), examples.scaled(1, 1e9)),
        result(map(str, range(39)), attribution("y", np.ones(39), notes=tuple(wordy[:20]))),
        *(wide(name, label) for name in ("A", "WORLD DEMAND " * 3) for label in LABELS),
        result(wordy, attribution("y", np.ones(30))),
        result("AB", *(attribution(f"y{k}", [1.0, 2.0]) for k in range(80))),
    ]
    body = "\\clearpage\n".join(each.to_latex(detail=True) for each in results)
    text, log = compiled(tmp_path, body)
    assert "Overfull" not in log
    assert "too large" not in log
    continued = re.findall(r"Table (\d+): (.*), continued", text)
    assert continued and all(f"Table {number}: {title}\n" in text for number, title in continued)
    assert "Tariff0.235[0.194,0.275]15.6%[12.6%,18.7%]" in squeezed(text)
    assert all(last in text for last in ("Parameter 120", "y79"))


@needs_tex
def test_names_come_out_as_typed(tmp_path):
    text, _ = compiled(tmp_path, examples.awkward().to_latex(), T1)
    # The fonts give their Greek Delta the code of the increment sign.
    found = squeezed(text).replace("\N{INCREMENT}", "\N{GREEK CAPITAL LETTER DELTA}")
    for name in (*examples.AWKWARD_NAMES, "$y_t$ & <i>50%</i>", "$a^$"):
        assert squeezed(name) in found


@needs_tex
@pytest.mark.parametrize("preamble", ["", T1])
def test_no_character_stops_pdflatex(tmp_path, preamble):
    codes = [*range(0x500), *range(0x1D00, 0x2300), *range(0x4E00, 0x4E04), 0x1F600]
    body = "\n\n".join(escape(f"{chr(code)} a{chr(code)}") for code in codes)
    text, _ = compiled(tmp_path, body, preamble)
    assert "[U+4E00]" in text
