"""From the text of options to the keywords that Python takes."""

import csv
from argparse import Namespace
from typing import Any

from shapmill.api.options import Options
from shapmill.api.toml_files import read_section
from shapmill.core.errors import InputError


def report_options(options: Namespace) -> Options:
    given = vars(options)
    return Options(
        assume=read_section(options.assume, "assume") if options.assume else None,
        groups=read_section(options.groups, "groups") if given.get("groups") else None,
        join=[names_in(text) for text in given.get("join") or ()] or None,
        derive=dict(map(_formula, given.get("derive") or ())) or None,
        estimate=not given.get("no_estimate"),
        **rule_keywords(options),
    )


def rule_keywords(options: Namespace) -> dict[str, Any]:
    """Only those that are given. An empty option lifts the study's own rules of that kind."""
    given = {key: value for key, value in vars(options).items() if value is not None}
    rules: dict[str, Any] = {key: {} for key in ("after", "hold") if key in given}
    for text in filter(None, given.get("after", ())):
        later, earlier = _assignment(text, "--after takes LATER=EARLIER")
        rules["after"].setdefault(later, []).extend(names_in(earlier))
    for text in filter(None, given.get("hold", ())):
        name, side = _assignment(text, "--hold takes GROUP=baseline or GROUP=counterfactual")
        if rules["hold"].setdefault(name, side).lower() != side.lower():
            raise InputError(f"{name!r} is held at both ends. Choose one.")
    if "order" in given:
        rules["order"] = names_in(options.order)
    return rules | {key: value for key, value in given.items() if key == "feasible_orders"}


def names_in(text: str) -> list[str]:
    """Names with commas between them. One that holds a comma is in double quotes."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _assignment(text: str, usage: str) -> tuple[str, str]:
    """A name that holds an equals sign is in double quotes."""
    at = next((i for i, c in enumerate(text) if c == "=" and text.count('"', 0, i) % 2 == 0), 0)
    if not (text[:at].strip() and text[at + 1 :].strip()):
        raise InputError(f"{usage}, not {text!r}.")
    [[name]] = csv.reader([" ".join(text[:at].strip().splitlines())], delimiter="\0")
    return name, text[at + 1 :].strip()


def _formula(definition: str) -> tuple[str, str]:
    name, equals, formula = definition.rpartition("=")
    if equals and not name.strip():
        raise InputError(f"--derive takes NAME=FORMULA, not {definition!r}.")
    return name.strip() or formula.strip(), formula
