"""Which reducer and mixer belong to a store, by the kind of study that wrote it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from shapmill.analysis.analysis import Analysis, Scope
from shapmill.analysis.reducer import reduce_study
from shapmill.api.options import Options
from shapmill.core.decomposition import Decomposition
from shapmill.core.encoding import decode, encode, has_opaque
from shapmill.core.errors import InputError
from shapmill.core.mixer import Mixer
from shapmill.core.table import Table
from shapmill.games.derived import with_derived
from shapmill.problems.mixes import StudyMixer
from shapmill.problems.rules import Rules
from shapmill.problems.spec import Spec
from shapmill.store.manifest import Manifest

if TYPE_CHECKING:  # like all that concerns effects, it loads SciPy
    from shapmill.problems.effects.inputs import Inputs

STUDY, EFFECTS = "study", "study of effects"
PREDICTION = "prediction"  # a setting of a study whose simulator is a model's mean prediction


def reduce(manifest: Manifest, table: Table, options: Options, scope: Scope) -> Decomposition:
    if manifest.kind == EFFECTS:
        return _reduce_effects(manifest, table, options)
    analysis = options.applied(own := analysis_of(manifest))
    found = reduce_study(table, analysis, scope)
    if analysis.method != own.method and not found.is_exact:
        note = f"These are the default estimator's figures, as {own.method} drew other orders."
        found = replace(found, notes=(*found.notes, note))
    return replace(found, kind="prediction") if manifest.settings.get(PREDICTION) else found


def _reduce_effects(manifest: Manifest, table: Table, options: Options) -> Decomposition:
    from shapmill.estimators.variance.reducer import reduce_effects

    if options.assume:
        raise InputError("Assumptions bound a change, not a variance. Leave out --assume.")
    if options.groups or options.join is not None:
        raise InputError(
            "Effects of other groups need other simulations. Leave out --groups and --join."
        )
    if options.amending(Rules()) or not options.estimate:
        raise InputError(
            "Shapley effects are estimates over all orders of the inputs. Leave out --after, "
            "--order, --hold, --feasible-orders and --no-estimate."
        )
    analysis = options.applied(Analysis(Spec.of_names(manifest.bits)))
    table = with_derived(table, analysis.formulas, analysis.spec)
    tolerance = manifest.settings.get("tolerance")
    return reduce_effects(table, inputs_of(manifest), manifest.seed, manifest.takes_seed, tolerance)


def mixer_of(manifest: Manifest) -> Mixer:
    if manifest.kind == EFFECTS:
        from shapmill.problems.effects.mixer import InputsMixer

        return InputsMixer(inputs_of(manifest), manifest.seed)
    return StudyMixer(spec_of(manifest))


def draws_of(manifest: Manifest) -> Sequence[int]:
    """Every draw that a task may have."""
    return range(-(2**24), 2**24) if manifest.kind == EFFECTS else spec_of(manifest).draws


def is_replayable(manifest: Manifest) -> bool:
    """Whether the store holds all that the simulator's arguments are made from."""
    if manifest.kind != EFFECTS:
        return not has_opaque(vars(spec_of(manifest)))
    inputs = inputs_of(manifest)
    is_kept = (marginal.source is not None for marginal in inputs.marginals.values())
    return all(is_kept) and not has_opaque(inputs.fixed)


def inputs_of(manifest: Manifest) -> "Inputs":
    from shapmill.problems.effects.inputs import Inputs

    return Inputs.from_record(manifest.definition)


def spec_of(manifest: Manifest) -> Spec:
    return Spec.from_record(manifest.definition)


def settings_of(analysis: Analysis, of_study: Rules | None = None) -> dict[str, Any]:
    """What a store keeps of an analysis, so that a report needs no study file."""
    kept = {"assume": analysis.assume, "derive": analysis.derive, "method": analysis.method}
    own = analysis.rules if of_study is None else of_study
    return dict(encode(kept | {"rules": vars(analysis.rules), "study_rules": vars(own)}))


def rules_to_resume(manifest: Manifest, of_study: Rules) -> Rules:
    """With what the options of earlier runs added, unless the study's own have changed since."""
    last, last_of_study = (_rules(manifest, key) for key in ("rules", "study_rules"))
    return last if last_of_study == of_study else of_study


def _rules(manifest: Manifest, key: str) -> Rules:
    return Rules().amended(**decode(manifest.settings.get(key)) or {})


def analysis_of(manifest: Manifest) -> Analysis:
    assume, derive, method = (
        decode(manifest.settings.get(k)) for k in ("assume", "derive", "method")
    )
    rules = _rules(manifest, "rules")
    return Analysis(
        spec_of(manifest), assume, derive or {}, rules, method=method, seed=manifest.seed
    )
