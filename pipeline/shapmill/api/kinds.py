"""Which reducer and mixer belong to a store, by the kind of study that wrote it."""

from typing import Any

from shapmill.core import checks
from shapmill.core.decomposition import Decomposition
from shapmill.core.encoding import decode, encode
from shapmill.core.mixer import Mixer
from shapmill.core.table import Table
from shapmill.methods.reduce.analysis import Analysis
from shapmill.methods.reduce.reducer import reduce_study
from shapmill.store.manifest import Manifest
from shapmill.study.mixes import StudyMixer
from shapmill.study.spec import Spec

STUDY = "study"


def reduce(manifest: Manifest, table: Table, is_brief: bool, **overrides: Any) -> Decomposition:
    return reduce_study(table, analysis_of(manifest, **overrides), is_brief)


def mixer_of(manifest: Manifest) -> Mixer:
    return StudyMixer(spec_of(manifest))


def spec_of(manifest: Manifest) -> Spec:
    return Spec.from_record(manifest.definition)


def settings_of(analysis: Analysis) -> dict[str, Any]:
    """What a store keeps of an analysis, so that a report needs no study file."""
    return dict(
        encode({"assume": analysis.assume, "derive": analysis.derive, "method": analysis.method})
    )


def analysis_of(manifest: Manifest, **overrides: Any) -> Analysis:
    stored = {key: decode(manifest.settings.get(key)) for key in ("assume", "derive", "method")}
    chosen = stored | {key: value for key, value in overrides.items() if value is not None}
    chosen["derive"] = checks.table(chosen["derive"] or {}, "derive")
    return Analysis(spec_of(manifest), seed=manifest.seed, **chosen)
