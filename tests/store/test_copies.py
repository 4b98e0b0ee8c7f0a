"""Copies whose files date from different moments, or from stores that went different ways.

SHAPMILL_HISTORIES sets how many random histories are mixed.
"""

import os
import random
import shutil
import subprocess
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import xarray

import shapmill as sm
from shapmill.api.withdrawal import withdraw
from shapmill.cli.main import main
from shapmill.core.outputs import Axis, Layout, Output
from shapmill.core.tasks import Diagnostics, Failure, Rows, Status, Tasks
from shapmill.store.manifest import Manifest
from shapmill.store.reader import read_store
from shapmill.store.writer import StoreWriter
from support.stores import assemble, files_of, run, use_small_files
from support.studies import (
    assert_ran,
    calls,
    interacting_values,
    most_reruns,
    start,
    values,
    wait_until,
    write_study,
)

NARROW = Layout((Output("y"), Output("path")))
WIDE = Layout((Output("y"), Output("path", (Axis("t", range(4)),))))


class History:
    """Writes rows that each show their own serial number in every array, and notes each commit."""

    def __init__(self, seed):
        self.random, self.serials = random.Random(seed), count(1)
        self.commits = {}  # for each manifest's seed, the serial numbers of the rows that counted

    def write(self, store, sessions, may_rewrite=True):
        """The store's files after each commit."""
        moments = []
        for _ in range(sessions):
            with StoreWriter(store, Manifest("study", ["A"], {})) as writer:
                for _ in range(self.random.randint(1, 4)):
                    self._step(writer, self.random.random() if may_rewrite else 1)
                    table = writer.table()
                    counted = table.tasks.draws[table.done | table.failed]
                    self.commits[writer.manifest.seed] = set(counted.tolist())
                    moments.append(files_of(store))
        return moments

    def _step(self, writer, chance):
        writer.manifest = manifest = replace(writer.manifest, seed=next(self.serials))
        if chance < 0.03:
            writer.start_over(Manifest("study", ["A"], {}, seed=manifest.seed))
        elif chance < 0.15:
            withdraw(writer, np.array([self.random.random() < 0.3 for _ in writer.table().status]))
        else:
            layout = WIDE if chance < 0.25 or manifest.layout == WIDE else NARROW
            writer.commit(replace(manifest, layout=layout), self._rows(layout))

    def _rows(self, layout):
        serials = np.array([next(self.serials) for _ in range(self.random.randint(1, 6))])
        levels = serials[:, None] + np.arange(layout.width) / 8
        levels[:, 1:] *= 1 if layout == WIDE else np.nan
        rows = Rows.returned(Tasks(serials.astype("u8")[:, None], serials), levels, serials * 1.0)
        for at, serial in enumerate(serials.tolist()):
            if serial % 5 == 0:
                rows.status[at], rows.failures[at] = (
                    Status.CRASH,
                    Failure(Status.CRASH, str(serial)),
                )
            elif serial % 3 == 0:
                rows.diagnostics[at] = Diagnostics((str(serial),))
        return rows

    def true_rows(self, store):
        """The serial numbers that a store gives, once they are seen to be whole and committed."""
        snapshot = read_store(store)
        rows = snapshot.table.rows(snapshot.table.done | snapshot.table.failed)
        serials = rows.tasks.draws
        assert len(set(serials)) == len(serials)
        assert set(serials) <= self.commits[snapshot.manifest.seed]
        assert (rows.tasks.masks[:, 0] == serials).all() and (rows.seconds == serials).all()
        assert (rows.done == (serials % 5 > 0)).all()
        expected = serials[:, None] + np.arange(snapshot.table.layout.width) / 8
        assert (rows.values[:, :1] == expected[:, :1]).all()
        assert ((rows.values == expected) | np.isnan(rows.values[:, 1:2])).all()
        texts = {at: each.message for at, each in rows.failures.items() if each.message.isdigit()}
        texts |= {at: each.warnings[0] for at, each in rows.diagnostics.items()}
        assert all(text == str(serials[at]) for at, text in texts.items())
        due = ((serials % 5 == 0) | (serials % 3 == 0)).sum()
        assert len(texts) == due or snapshot.lacks_records
        return set(serials.tolist())

    def mix(self, moments, folder):
        """Each file as at some moment, at which it may not have existed."""
        few = self.random.choices(moments, k=self.random.randint(2, 4))
        weights = [self.random.choice([1, 10]) for _ in few]
        names = sorted({name for moment in few for name in moment})
        chosen = {name: self.random.choices(few, weights)[0] for name in names}
        return assemble(folder, {name: at[name] for name, at in chosen.items() if name in at})


def plain_rows(store):
    plain = xarray.open_zarr(store, chunks=None).load()
    return set(plain["draw"].values[np.isin(plain["status"], [Status.DONE, Status.CRASH])])


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHAPMILL_HISTORIES", "9"))))
def test_no_mix_of_moments_or_of_diverged_copies_gives_a_wrong_row(tmp_path, monkeypatch, seed):
    use_small_files(monkeypatch, rows=[4, 8, 64][seed % 3])
    history = History(seed)
    moments = history.write(tmp_path / "one", sessions=2)
    other = assemble(tmp_path / "other", history.random.choice(moments))
    moments += history.write(tmp_path / "one", sessions=2) + history.write(other, sessions=2)
    found = 0
    for number in range(12):
        copy = history.mix(moments, tmp_path / f"copy-{number}")
        kept, unrepaired = history.true_rows(copy), files_of(copy)
        assert read_store(copy).damaged or plain_rows(copy) == kept
        with StoreWriter(copy, None) as writer:
            writer.mend()
        assert history.true_rows(copy) == kept and not read_store(copy).damaged
        assert plain_rows(copy) == kept
        later = history.write(copy, sessions=1)
        history.true_rows(history.mix([unrepaired, *later], tmp_path / f"again-{number}"))
        found += len(kept)
    assert found


@pytest.mark.parametrize("seed", range(4))
def test_a_copy_holds_every_row_from_before_the_copying_began(tmp_path, monkeypatch, seed):
    use_small_files(monkeypatch, rows=8)
    history = History(seed)
    moments = history.write(tmp_path / "store", sessions=4, may_rewrite=False)
    for first in range(len(moments)):
        before = history.true_rows(assemble(tmp_path / f"at-{first}", moments[first]))
        assert history.true_rows(history.mix(moments[first:], tmp_path / f"mix-{first}")) >= before


@pytest.mark.parametrize("early", ["mask", "values", "status", "zarr.json"])
def test_a_copy_with_one_early_part_resumes_to_the_right_values(tmp_path, early):
    study = write_study(tmp_path, n=6)
    store = study.with_suffix(".zarr")
    run(study, budget=30)
    before, known = files_of(store), sm.report(store).simulations
    run(study, budget=45)
    stale = {n: c for n, c in before.items() if n.parts[0] == early or n.name == f"spare-{early}"}
    assemble(store, stale)
    kept = sm.report(store).simulations
    assert (kept == known) == (early != "zarr.json") and kept >= known
    (tmp_path / "calls.log").unlink()

    result = run(study)
    assert result.simulations == 64 and values(result) == pytest.approx(interacting_values(6))
    assert calls(tmp_path).total() <= 64 - kept + most_reruns(64 - kept)


@pytest.mark.parametrize("file", ["zarr.json", "study/zarr.json"])
def test_a_later_commit_from_a_diverged_copy_costs_no_row(tmp_path, file):
    history = History(0)
    history.write(ours := tmp_path / "ours", sessions=1, may_rewrite=False)
    theirs = shutil.copytree(ours, tmp_path / "theirs")
    history.write(ours, sessions=1, may_rewrite=False)
    history.write(theirs, sessions=5, may_rewrite=False)
    rows = history.true_rows(ours)
    shutil.copy(theirs / file, ours / file)
    assert history.true_rows(ours) == rows


def test_plain_copies_of_a_running_store_resume_to_the_right_values(tmp_path):
    body = 'time.sleep(0 if os.path.exists("hurry") else 0.01)'
    study = write_study(tmp_path, n=8, body=body)
    store, running, copies = study.with_suffix(".zarr"), start("run", study, "--workers", 0), []
    wait_until(store.exists)
    while running.poll() is None:
        copy = tmp_path / "copies" / str(len(copies))
        copy.parent.mkdir(exist_ok=True)
        subprocess.run(["cp", "-r", store, copy], capture_output=True)
        snapshot = read_store(copy)
        rows = snapshot.table.rows(snapshot.table.done)
        x = rows.tasks.masks >> np.arange(8, dtype="u8") & 1
        levels = x @ np.arange(1, 9) + 3 * x[:, 0] * x[:, 1] * x[:, 7]
        assert np.array_equal(rows.values.ravel(), levels)
        copies.append((bool(snapshot.damaged), 0 < len(rows) < 256, len(rows), str(copy)))
    running.communicate()
    (tmp_path / "hurry").touch()
    result = run(study, store=max(copies)[-1])
    assert result.simulations == 256 and values(result) == pytest.approx(interacting_values(8))


def test_runs_are_pooled_from_several_stores(tmp_path, capsys):
    study = write_study(tmp_path, n=6)
    stores = [tmp_path / f"{name}.zarr" for name in "abc"]
    for seed, store in enumerate(stores):
        run(study, store=store, budget=24, seed=seed)
    known = set(calls(tmp_path))
    stores[2] = shutil.make_archive(stores[2], "zip", stores[2])
    (tmp_path / "calls.log").unlink()
    assert main(["run", "--workers", "0", "--reuse", *map(str, [*stores, study])]) == 0

    assert values(sm.report(tmp_path / "study.zarr")) == pytest.approx(interacting_values(6))
    assert len(read_store(tmp_path / "study.zarr").table.status) == 64
    called = calls(tmp_path)
    assert_ran([mask for mask in called if mask not in known], set(range(64)) - known, 0)
    assert called.total() <= 64 - len(known) + len(stores) + 2
    assert capsys.readouterr().err.count("Reused") == 3


@pytest.mark.parametrize("odd", "ab")
@pytest.mark.parametrize("is_cut_short", [False, True])
def test_pooled_stores_that_an_unseen_cause_sets_apart_are_refused(tmp_path, odd, is_cut_short):
    study = write_study(tmp_path, n=6, returns="sum(x) * os.stat('dial').st_mode")
    (dial := tmp_path / "dial").mkdir()
    for name, budget in (("a", 30), ("b", None)):
        dial.chmod(0o700 if name == odd else 0o750)
        run(study, store=tmp_path / f"{name}.zarr", budget=budget)
    dial.chmod(0o750)
    stores = [tmp_path / "a.zarr", tmp_path / "b.zarr"]
    if is_cut_short:
        run(write_study(tmp_path / "other", returns="1"), store=tmp_path / "c.zarr")
        with pytest.raises(sm.InputError, match=r"c\.zarr cannot be reused"):
            run(study, reuse=[*stores, tmp_path / "c.zarr"])
        partial = sm.report(tmp_path / "study.zarr")
        assert partial.simulations == 28 and "left out until" in str(partial)
    with pytest.raises(sm.InputError, match=f"(?s)no longer gives.*leave {odd}.zarr out"):
        run(study, reuse=stores)
    assert sm.report(tmp_path / "study.zarr").simulations == 0


@pytest.mark.parametrize("order", [1, -1])
def test_a_store_in_which_an_array_was_only_ever_nan_is_pooled_in_any_order(tmp_path, order):
    returns = '{"y": sum(x), "path": [mask, 1] if 0 < mask < 15 else float("nan")}'
    study = write_study(tmp_path, returns=returns, extra="[assume]\nrange = [0, 15]")
    stores = [tmp_path / "ends.zarr", tmp_path / "all.zarr"]
    assert run(study, store=stores[0], budget=2).simulations == 2
    expected = run(study, store=stores[1]).to_dict()["outputs"]
    assert run(study, reuse=stores[::order]).to_dict()["outputs"] == expected
