"""Users' text, set as typed by pdflatex with no package and in either font encoding."""

# ruff: noqa: RUF001, SIM905 (these tables are about letters that look alike)

import re
import unicodedata

from shapmill.reports.layout import one_line

_ASCII = {
    **{character: f"\\{character}" for character in "_%&#${}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",  # the default encoding has a straight quote only in this font
    # At the start of a row these would be read as options of the \\ before.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho"
    " varsigma sigma tau upsilon varphi chi psi omega"
)
_SYMBOLS = (
    "Γ Gamma Δ Delta Θ Theta Λ Lambda Ξ Xi Π Pi Σ Sigma Υ Upsilon Φ Phi Ψ Psi Ω Omega ∆ Delta"
    " ϵ epsilon ϑ vartheta ϕ phi ϖ varpi ϱ varrho µ mu ℓ ell → rightarrow ← leftarrow ↑ uparrow"
    " ↓ downarrow ↔ leftrightarrow ⇒ Rightarrow ⇐ Leftarrow ⇔ Leftrightarrow ↦ mapsto ↗ nearrow"
    " ↘ searrow ⟶ longrightarrow ≤ leq ≥ geq ≠ neq ≈ approx ≡ equiv ∼ sim ∝ propto ± pm × times"
    " ÷ div ⋅ cdot ∞ infty ∂ partial ∇ nabla ∑ sum ∏ prod √ surd ∈ in ∩ cap ∪ cup ∅ emptyset"
).split()
_MATH = {
    **{chr(code): f"\\{name}" for code, name in enumerate(_GREEK.split(), ord("α"))},
    **{sign: f"\\{name}" for sign, name in zip(_SYMBOLS[::2], _SYMBOLS[1::2], strict=True)},
    # TeX has no commands for the Greek letters that look like Latin ones.
    **{
        g: rf"\mathrm{{{latin}}}" for g, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)
    },
    "ο": "o",
    "−": "-",
    "′": "'",
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0326\u0327\u0331",
        "`'^~=u.\"rHvdccb",
        strict=True,
    )
)
_MATH_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307",
        ["grave", "acute", "hat", "tilde", "bar", "breve", "dot"],
        strict=True,
    )
)
_NATIVE = re.compile(r"[ -~\xa0-\u017fȘșȚț–—‘’“”†‡•…‰€™]")  # what LaTeX reads from UTF-8 unaided
_NOT_NATIVE = "ĦħĸĿŀŉŦŧſ"
_ONLY_IN_T1 = "«»ÐðÞþĄąĐđĘęĮįŊŋŲų„‚‹›"
_LIGATURE = re.compile(r"([-',])(?=\1)")  # -- would be set as a dash, '' and ,, as quotes


def escape(text: str) -> str:
    letters = re.findall(".[\u0300-\u036f]*", unicodedata.normalize("NFC", one_line(text)))
    escaped = "".join(_letter(letter) or _beyond_pdflatex(letter) for letter in letters)
    return _LIGATURE.sub(r"\1{}", escaped)


def _letter(letter: str) -> str | None:
    """A character with any accents that follow it, or None if pdflatex has no way to set it."""
    if letter in _ASCII:
        return _ASCII[letter]
    if letter in _MATH:
        return rf"\ensuremath{{{_MATH[letter]}}}"
    if letter in _ONLY_IN_T1:
        return rf"{{\fontencoding{{T1}}\selectfont {letter}}}"
    if _NATIVE.fullmatch(letter) and letter not in _NOT_NATIVE:
        return letter
    return _script(letter) or _accented(letter)


def _script(letter: str) -> str | None:
    kind, *codes = unicodedata.decomposition(letter[0]).split() or [""]
    command = {"<sub>": "textsubscript", "<super>": "textsuperscript"}.get(kind)
    inner = "".join(chr(int(code, 16)) for code in codes) + letter[1:]
    return command and rf"\{command}{{{escape(inner)}}}"


def _accented(letter: str) -> str | None:
    """Text accents sit only on plain letters, so Greek and stacked ones are set in maths."""
    parts = unicodedata.normalize("NFD", letter)
    base, accent = unicodedata.normalize("NFC", parts[:-1]), parts[-1]
    written = _letter(base) if base else None
    if written is None or accent not in _ACCENTS:
        return None
    if not base.isascii() and accent in _MATH_ACCENTS:
        inner = _MATH.get(base, rf"\mbox{{{written}}}")
        return rf"\ensuremath{{\{_MATH_ACCENTS[accent]}{{{inner}}}}}"
    return rf"\{_ACCENTS[accent]}{{{written}}}"


def _beyond_pdflatex(letter: str) -> str:
    """The letter itself under XeLaTeX and LuaLaTeX. pdflatex shows its code, and goes on."""
    if len(letter) > 1:
        return "".join(_letter(each) or _beyond_pdflatex(each) for each in letter)
    return rf"\ifdefined\Umathchar {letter}\else{{[}}U+{ord(letter):04X}{{]}}\fi{{}}"
