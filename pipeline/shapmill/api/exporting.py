"""Writing a store's simulations as a table."""

from pathlib import Path

import numpy as np

from shapmill.api.importing import idle_switches, read_study, replicate_labels
from shapmill.api.kinds import analysis_of
from shapmill.core.errors import listing
from shapmill.core.masks import members_from_words, words_from_members
from shapmill.execution.progress import say
from shapmill.methods.reduce.analysis import Analysis


def export_table(store: Path, path: Path) -> int:
    """Write the simulations that returned, and count them."""
    from shapmill.tablefiles.table import FileTable
    from shapmill.tablefiles.writing import write_table

    snapshot = read_study(store)
    manifest, analysis = snapshot.manifest, analysis_of(snapshot.manifest)
    rows = snapshot.table.rows(snapshot.table.done)
    labels, draws = np.array(replicate_labels(manifest)), rows.tasks.draws.copy()
    is_labelled = (draws >= 0) & (draws < len(labels))
    draws[is_labelled] = labels[draws[is_labelled]]
    # A column of zeros would read as a group whose coalitions are all missing.
    idle = idle_switches(analysis.spec) if len(analysis.spec.scenarios) == 1 else frozenset()
    kept = {name: bit for bit, name in enumerate(manifest.bits) if name not in idle}
    members = members_from_words(rows.tasks.masks, len(manifest.bits))[:, list(kept.values())]
    masks = words_from_members(members)
    write_table(path, FileTable(tuple(kept), masks, draws, manifest.layout, rows.values))
    if lacking := _beyond_a_table(analysis):
        say(
            f"A table does not hold the study's {listing(lacking)}. For the same report, import "
            "it with --study and the study's file."
        )
    return len(rows)


def _beyond_a_table(analysis: Analysis) -> list[str]:
    features = {
        "scenarios": len(analysis.spec.scenarios) > 1,
        "nested groups": analysis.grouping.is_nested,
        "parameter draws": analysis.spec.n_parameter_draws,
        "assumptions": analysis.assume,
        "derived outputs": analysis.derive,
    }
    return [name for name, is_used in features.items() if is_used]
