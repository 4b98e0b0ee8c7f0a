"""What a report must say, or leave out, because of what verification has found."""

from collections.abc import Iterator

import numpy as np

from shapmill.core.arrays import Bools
from shapmill.core.errors import listing
from shapmill.core.table import Table
from shapmill.store.manifest import Manifest


def unchecked_rows(manifest: Manifest, table: Table) -> Bools:
    is_late = np.arange(len(table.status)) >= manifest.verification.checked
    return np.asarray(is_late & table.done & ~table.imported & manifest.is_observed)


def withheld_outputs(manifest: Manifest, table: Table) -> set[str]:
    """Those that do not repeat, and entries that were only ever text or None."""
    texts = table.text_names() & table.layout.columns.keys()
    return {*manifest.verification.unrepeatable, *(texts and texts & table.undefined_scalars())}


def trust_notes(manifest: Manifest, table: Table, is_exact: bool) -> Iterator[str]:
    record = manifest.verification
    if any(stop > record.checked for _, stop, *_ in record.borrowed):
        yield "Results taken from other stores are left out until `run` has tested them."
    if record.unrepeatable:
        yield f"Left out for differing from one call to the next: {listing(record.unrepeatable)}."
    if record.gaps:
        gaps = listing(f"{gap:.1g} in {name}" for name, gap in record.gaps.items())
        yield f"Reruns differed by up to {gaps}, so values are no more precise than that."
    if record.failure:
        yield f"These results are unverified, since running one again failed: {record.failure}"
    if is_exact and unchecked_rows(manifest, table).any():
        yield "No rerun has yet shown that these results repeat. `run` without a budget does that."
    accepted = (listing(entry["accepted"]) for entry in manifest.history if "accepted" in entry)
    for changes in dict.fromkeys(accepted):
        yield f"Results from before and after an accepted change are mixed: {changes}."
    if record.verdict:
        yield f"The last run was stopped, and its results are left out. {record.verdict}"
