"""The commands that a report offers for a pattern of failures work as printed."""

import json
import shlex

import pytest

import shapmill
from support.combinations import command
from support.smooth import curved, names, study

ODD = ["-a, b", 'c="d"', "$(e) & f", "g", "h"]
PATTERNS = {
    "one needs another": (lambda x: x[1] and not x[0], ["--after", "--join"]),
    "one needs two": (lambda x: x[2] and not (x[0] and x[1]), ["--after", "--join"]),
    "two go together": (lambda x: x[0] != x[1], ["--join"]),
    "one never works": (lambda x: x[2], ["--hold"]),
    "an accident": (lambda x: x == [1, 0, 1, 0, 0], []),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_offer_gives_exact_values(pattern, tmp_path):
    fails, options = PATTERNS[pattern]

    def simulate(params):
        assert not fails(list(params.values()))
        return sum(params.values()) ** 2

    groups = {name: [f"p{i}"] for i, name in enumerate(ODD)}
    sets = ({f"p{i}": side for i in range(len(ODD))} for side in (0, 1))
    result = shapmill.Study(simulate, *sets, groups).run(
        store := tmp_path / "my store.zarr", workers=0
    )
    offers = [shlex.split(line) for line in str(result).splitlines() if "shapmill report" in line]
    assert [words[3].partition("=")[0] for words in offers] == options
    for words in offers:
        printed = json.loads(command(*words[1:], "--format", "json"))
        assert printed["outputs"]["output"]["status"] == "exact"
    assert ("--retry-failed" in command("status", store)) == (not options)
    assert ("failed before" in command("next", store)) == (not options)
    assert str(tmp_path) not in result.render("json") + result.to_markdown()


def failing(fails, n, **keys):
    return study(lambda x, _: 1 / 0 if fails(x) else curved(x), n, **keys)


def test_a_report_with_options_says_what_to_add_to_them(tmp_path):
    failing(lambda x: x[1] > x[0], 5).run(store := tmp_path / "s.zarr", workers=0)
    assert "if you add:\n  --after x1=x0\n" in command("report", store, "--join", "x2,x3")


@pytest.mark.parametrize(("n", "keys"), [(2, {}), (4, {"order": names(4)})])
def test_one_failure_may_be_an_accident(n, keys, tmp_path):
    failing(lambda x: x[0] == x.sum() == 1, n, **keys).run(store := tmp_path / "s.zarr", workers=0)
    printed = command("status", store)
    assert "--retry-failed" in printed and ("--after x0=x1" in printed) == (n == 2)
