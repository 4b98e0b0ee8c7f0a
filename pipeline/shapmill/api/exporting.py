"""Writing a store's simulations as a table."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.api.importing import idle_switches, read_study, replicate_labels
from shapmill.api.kinds import analysis_of
from shapmill.api.origins import origin_of
from shapmill.api.trust import unchecked_rows
from shapmill.core.encoding import Opaque, decode, encode
from shapmill.core.errors import listing
from shapmill.core.masks import members_from_words, words_from_members
from shapmill.core.messages import say
from shapmill.core.tasks import Failure
from shapmill.problems.outline import FOLDERS, brief

_LONGEST_PARAMETER = 1000


def export_table(store: Path, path: Path) -> int:
    """Write the simulations that returned or failed, and count them."""
    from shapmill.tables.table import FileTable, details_of
    from shapmill.tables.writing import write_table

    snapshot = read_study(store)
    manifest, analysis = snapshot.manifest, analysis_of(snapshot.manifest)
    stored = snapshot.table.without(manifest.verification.unrepeatable)
    current = stored.done | stored.failed
    rows = stored.rows(current, with_values=False)
    rows = replace(rows, failures={row: _abridged(each) for row, each in rows.failures.items()})
    labels, draws = np.array(replicate_labels(manifest)), rows.tasks.draws.copy()
    is_labelled = (draws >= 0) & (draws < len(labels))
    draws[is_labelled] = labels[draws[is_labelled]]
    # A column of zeros would read as a group whose coalitions are all missing.
    idle = idle_switches(analysis.spec) if len(analysis.spec.scenarios) == 1 else frozenset()
    kept = {name: bit for bit, name in enumerate(manifest.bits) if name not in idle}
    members = members_from_words(rows.tasks.masks, len(manifest.bits))[:, list(kept.values())]
    masks = words_from_members(members)
    table = FileTable(tuple(kept), masks, draws, manifest.layout, rows.values)
    table = replace(table, details=details_of(rows), origins=(origin_of(manifest),))
    write_table(path, table, (row for block in stored.row_blocks(current) for row in block.values))
    if manifest.verification.failure or unchecked_rows(manifest, stored).any():
        say("No rerun has shown that these results repeat, and an import takes them on trust.")
    if lacking := _beyond_a_table(analysis):
        say(
            f"A table does not hold the study's {listing(lacking)}. For the same report, import "
            "it with --study and the study's file."
        )
    return len(rows)


def _abridged(failure: Failure) -> Failure:
    """With digests for the parameters that are long or hold a path."""
    parameters = dict(failure.parameters)
    for name, data in parameters.items():
        if len(text := json.dumps(data)) > _LONGEST_PARAMETER or FOLDERS.search(text):
            digest = brief(decode(data), longest=0)
            parameters[name] = encode(Opaque(digest, digest))
    return replace(failure, parameters=parameters)


def _beyond_a_table(analysis: Analysis) -> list[str]:
    features = {
        "scenarios": len(analysis.spec.scenarios) > 1,
        "nested groups": analysis.grouping.is_nested,
        "parameter draws": analysis.spec.n_parameter_draws,
        "assumptions": analysis.assume,
        "rules on orders": analysis.rules,
        "derived outputs": analysis.derive,
    }
    return [name for name, is_used in features.items() if is_used]
