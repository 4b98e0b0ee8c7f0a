"""No impure simulator gives a wrong table. SHAPMILL_EVERY_WAY=1 runs each in every way."""

import os

import pytest

import shapmill as sm
from purity.models import FILES, IMPURE, RANDOM, TRUTH, study_of
from support.studies import values

WAYS = [(False, 1), (False, 2), (True, 1), (True, 2)]


def cases():
    """A command is slow to start, and the same for all that is in memory, so it gets a share."""
    for number, name in enumerate(IMPURE):
        for as_command, workers in WAYS:
            is_due = not as_command or (name in FILES and workers == 2) or number % 6 == workers
            if is_due or os.environ.get("SHAPMILL_EVERY_WAY"):
                way = f"{'command' if as_command else 'function'} on {workers}"
                yield pytest.param(name, as_command, workers, id=f"{name}, {way}")


@pytest.mark.parametrize(("name", "as_command", "workers"), list(cases()))
def test_the_table_is_right_or_the_cause_is_named(tmp_path, monkeypatch, name, as_command, workers):
    monkeypatch.setenv("OUTSIDE", str(tmp_path))
    model, store = IMPURE[name], tmp_path / "study.zarr"
    study = study_of(tmp_path / "study", model.code, as_command)
    if name in RANDOM or (model.stop and workers == 2 and as_command == ("outside" in name)):
        with pytest.raises(sm.RunError, match=model.stop):
            study.run(store, workers=workers)
        assert (
            sm.report(store).simulations == 0
            and model.stop in sm.report(store).to_dict()["notes"][-1]
        )
    else:
        assert values(study.run(store, workers=workers)) == pytest.approx(TRUTH)
        assert values(sm.report(store)) == pytest.approx(TRUTH)
