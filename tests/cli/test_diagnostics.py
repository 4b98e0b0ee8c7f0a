"""Warnings and text that came with results, in reports and in `status`."""

import time
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import shapmill as sm
from shapmill.api.diagnostics import diagnostic_lines, with_caveats
from shapmill.api.reporting import read, result_of
from shapmill.core.decomposition import Decomposition
from shapmill.core.outputs import Layout, Output
from shapmill.core.table import Table
from shapmill.core.tasks import Diagnostics, Rows, Tasks
from shapmill.problems.mixes import StudyMixer
from shapmill.problems.spec import Spec
from shapmill.store.manifest import Manifest, Verification
from shapmill.store.writer import StoreWriter
from support.studies import shapmill

LAYOUT = Layout((Output("y"),))


def rows_of(masks, diagnostics, seconds=1.0):
    masks = np.array(masks)
    tasks = Tasks(masks.astype(np.uint64)[:, None], np.zeros_like(masks))
    rows = Rows.returned(tasks, masks[:, None] * 1.0, np.ones(len(masks)) * seconds)
    return replace(rows, diagnostics=diagnostics)


def saved(store, rows, withdrawn=()):
    definition = Spec.of_names(["A", "B", "C"]).to_record()
    record = Verification(checked=len(rows), withdrawn=list(withdrawn))
    manifest = Manifest("study", list("ABC"), definition, layout=LAYOUT, verification=record)
    with StoreWriter(store, replace(manifest, verification=Verification())) as writer:
        writer.commit(manifest, rows)
    return store


@pytest.fixture
def store(tmp_path):
    """The first row is withdrawn, and the rest are masks 0 to 7."""
    said = {row: Diagnostics(("no progress",), (("status", "stalled"),)) for row in range(2, 9)}
    said[0] = Diagnostics(("withdrawn",), (("status", "withdrawn"),))
    said[1] = Diagnostics((), (("status", "converged"),))
    said[2] = replace(said[2], warnings=("overflow", "no progress", "overflow"))
    rows = rows_of([0, *range(8)], said)
    return saved(tmp_path / "s.zarr", rows, withdrawn=[[0, 1]])


def test_the_report_counts_warnings_in_every_format(store):
    result = sm.report(store)
    assert result.to_dict()["warned"] == 7
    assert result.to_dict()["notes"] == [
        '7 of 8 simulations returned with a warning, most often: "no progress". '
        "`shapmill status` lists them."
    ]
    for format in ("text", "markdown", "latex", "html"):
        assert "7 of 8 simulations returned with a warning" in result.render(format)


def test_a_study_of_effects_counts_them_too(tmp_path):
    effects = sm.Effects(lambda p: p["a"] + p["b"], dict.fromkeys("ab", stats.norm()))
    effects.run(tmp_path / "e.zarr", workers=0, budget=256)
    found = read(tmp_path / "e.zarr")
    table = replace(found.table, diagnostics={3: Diagnostics(("slow",))})
    report = str(result_of(found.manifest, table))
    assert "1 of 248 simulations returned with a warning" in report  # reruns took a round of 8


def test_status_lists_them(store):
    brief, full = (shapmill("status", store, *more).stdout for more in ([], ["--all"]))
    assert brief.split("\n\n")[1:] == [
        "Warnings of simulations that returned:\n  no progress (7 simulations)\n"
        "    A\n    B\n    A+B\n    C\n    A+C\n    and 2 more, which --all lists\n"
        "  overflow (1 simulation)\n    A",
        "Text beside the outputs:\n  status\n"
        "    stalled (7 simulations)\n    converged (1 simulation)\n",
    ]
    assert "    A+B+C\n  overflow" in full and "converged (1 simulation)\n      baseline" in full


@pytest.mark.parametrize(
    ("imported", "notes"), [(0, []), (3, ["3 of 8 simulations were imported."]), (8, [])]
)
def test_a_mix_of_imported_and_simulated_rows_is_noted(tmp_path, imported, notes):
    rows = rows_of(range(8), {}, np.where(np.arange(8) < imported, np.nan, 1))
    report = sm.report(saved(tmp_path / "s.zarr", rows)).to_dict()
    assert (report["notes"], report["warned"]) == (notes, 0)


def test_a_million_rows_may_share_a_warning():
    said = dict.fromkeys(range(2**20), Diagnostics(("slow",), (("status", "ok"),)))
    table = Table.of(rows_of(range(2**20), said), LAYOUT)
    mixer, start = StudyMixer(Spec.of_names([f"g{i}" for i in range(20)])), time.process_time()
    assert with_caveats(Decomposition((), (), 2**20, 0), table).warned == 2**20
    assert len(list(diagnostic_lines(table, mixer, show_all=False))) == 11
    assert time.process_time() - start < 3
