"""The distribution of one input, as a function of its normal score."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import ndtr, ndtri

from shapmill.core import checks
from shapmill.core.arrays import Floats
from shapmill.core.encoding import decode, encode
from shapmill.core.errors import InputError, listing, suggest

KNOTS = np.linspace(-6, 6, 193)
LEAST_SAMPLE = 10
_FAMILIES = (stats.rv_continuous, stats.rv_discrete)
_ALIASES = {"normal": "norm", "gaussian": "norm", "lognormal": "lognorm", "exponential": "expon"}
_ALIASES |= {"triangular": "triang", "weibull": "weibull_min", "binomial": "binom"}
_QUANTILE_ACCURACY = 1e-7  # as a share of the range; SciPy finds some quantiles by iteration


@dataclass(frozen=True)
class Marginal:
    """`quantiles` at the KNOTS identify it in a store, and are all that a report needs of it."""

    label: str
    quantiles: Floats
    source: Any  # a SciPy distribution, a sorted sample, or None if a store could not keep it

    @property
    def is_sample(self) -> bool:
        return isinstance(self.source, np.ndarray)

    @property
    def hidden_variance(self) -> float:
        """Var(score | value): 0 for a continuous input, and 36% for a fair coin."""
        values = np.unique(self.quantiles, return_inverse=True)[1]
        weights = np.exp(-(KNOTS**2) / 2)
        means = np.bincount(values, weights * KNOTS) / np.bincount(values, weights)
        return float(np.average((KNOTS - means[values]) ** 2, weights=weights))

    def is_stuck_between(self, low: float, high: float) -> bool:
        """Whether it can vary, but does not at the knots between two scores."""
        seen = self.quantiles[(low <= KNOTS) & (high >= KNOTS)]
        return bool(len(seen) > 1 and seen[0] == seen[-1] and np.ptp(self.quantiles))

    def at(self, scores: Floats) -> NDArray[Any]:
        return _quantiles(self.source, scores)

    def describe(self) -> str:
        """With its range, since a `scale` is easily taken for an upper end or a variance."""
        low, high = np.interp(ndtri([0.025, 0.975]), KNOTS, self.quantiles)
        return f"{self.label}, 95% between {low:.3g} and {high:.3g}"

    def matches(self, other: "Marginal") -> bool:
        if self.is_sample and other.is_sample:
            return bool(np.array_equal(self.source, other.source))
        middle = np.abs(KNOTS) <= 4  # beyond, a heavy tail's quantiles are too poorly conditioned
        ours, theirs = self.quantiles[middle], other.quantiles[middle]
        reach = np.abs(ours - np.median(ours)) + np.ptp(ours[np.abs(KNOTS[middle]) <= 1])
        return bool((np.abs(ours - theirs) <= _QUANTILE_ACCURACY * reach).all())

    def to_record(self) -> dict[str, Any]:
        source = self.source if self.is_sample else _named_form(self.source)
        return {"label": self.label, "quantiles": self.quantiles.tolist(), "source": encode(source)}

    @classmethod
    def from_record(cls, name: str, record: Mapping[str, Any]) -> "Marginal":
        source = decode(record["source"])
        if isinstance(source, dict):
            source = _from_table(name, source)
        elif not isinstance(source, np.ndarray):
            source = None
        return cls(record["label"], np.array(record["quantiles"]), source)

    @classmethod
    def parse(cls, name: str, given: Any) -> "Marginal":
        """From a SciPy distribution, a table that names one, or a sample."""
        source = _from_table(name, given) if isinstance(given, Mapping) else given
        if hasattr(source, "ppf") or hasattr(source, "icdf"):
            label = _label(source)
        else:
            source = np.sort(sample_of(name, source))
            label = f"a sample of {len(source):,} with mean {source.mean():.6g}"
        try:
            with warnings.catch_warnings(action="ignore"):
                quantiles = np.asarray(_quantiles(source, KNOTS), dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise _unusable(name, label) from error
        if quantiles.shape != KNOTS.shape or not np.isfinite(quantiles).all():
            raise _unusable(name, label)
        return cls(label, quantiles, source)


def sample_of(name: str, given: Any) -> NDArray[Any]:
    sample = np.asarray(given if hasattr(given, "__len__") and not isinstance(given, str) else None)
    if sample.ndim != 1 or sample.dtype.kind not in "biuf":
        raise InputError(
            f"Input {name!r} is {given!r:.60}, which is no distribution. Give one of SciPy's, "
            'as in stats.norm(0, 1) or { distribution = "norm", loc = 0, scale = 1 }, or a sample '
            "of numbers. A value that does not vary belongs in `fixed`."
        )
    if len(sample) < LEAST_SAMPLE:
        raise InputError(
            f"Input {name!r} is a sample of {len(sample)}, and at least {LEAST_SAMPLE} values are "
            'needed. For a range, write { distribution = "uniform", low = 0, high = 1 }.'
        )
    if not np.isfinite(sample).all():
        row = np.flatnonzero(~np.isfinite(sample))[0]
        raise InputError(f"Value {row + 1} of input {name!r} is {sample[row]}. Remove that draw.")
    return sample


def _quantiles(source: Any, scores: Floats) -> NDArray[Any]:
    probabilities = ndtr(scores).clip(2.0**-53, 1 - 2.0**-53)
    if isinstance(source, np.ndarray):
        return np.asarray(source[(probabilities * len(source)).astype(np.int64)])
    values = np.asarray((source.ppf if hasattr(source, "ppf") else source.icdf)(probabilities))
    is_count = isinstance(getattr(source, "dist", None), stats.rv_discrete) and (
        _named_form(source) is not None and float(source.ppf(0.5)).is_integer()
    )
    return values.astype(np.int64) if is_count else values


def _unusable(name: str, label: str) -> InputError:
    return InputError(
        f"Input {name!r} is {label}, which gives no quantiles. Check its parameters: each must be "
        "one number, within its range, and a scale must be above 0."
    )


def _parameter_names(family: Any) -> list[str]:
    shapes = (family.shapes or "").replace(",", " ").split()
    return [*shapes, "loc", *(["scale"] if isinstance(family, stats.rv_continuous) else [])]


def _from_table(name: str, given: Mapping[str, Any]) -> Any:
    settings = checks.table(given, f"Input {name!r}")
    word = settings.pop("distribution", None)
    if not isinstance(word, str):
        raise InputError(f'Input {name!r} must name its distribution, as in distribution = "norm".')
    families = {key: value for key, value in vars(stats).items() if isinstance(value, _FAMILIES)}
    family = families.get(_ALIASES.get(word.casefold(), word.casefold()))
    if family is None:
        hint = suggest(word, [*_ALIASES, *families])
        raise InputError(f"Input {name!r} has the unknown distribution {word!r}. {hint}")
    for key, value in settings.items():
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InputError(f"{key} of input {name!r} must be a number, not {value!r}.")
    if family.name == "uniform" and settings.keys() == {"low", "high"}:
        settings = {"loc": settings["low"], "scale": settings["high"] - settings["low"]}
    names = _parameter_names(family)
    if settings.keys() - names or set(names) - {"loc", "scale"} - settings.keys():
        ends = ", or low and high" * (family.name == "uniform")
        raise InputError(
            f"Input {name!r} has {listing(settings) or 'no parameters'}, but scipy.stats."
            f"{family.name} takes {listing(names)}{ends}."
        )
    return family(**settings)


def _named_form(source: Any) -> dict[str, Any] | None:
    """The table that would make this distribution again, if it is one of SciPy's own."""
    family = getattr(source, "dist", None)
    if not isinstance(family, _FAMILIES) or type(family) is not type(vars(stats).get(family.name)):
        return None
    settings = dict(zip(_parameter_names(family), source.args, strict=False)) | source.kwds
    if any(np.ndim(value) for value in settings.values()):
        return None
    return {"distribution": family.name} | {k: np.asarray(v).item() for k, v in settings.items()}


def _label(source: Any) -> str:
    if (form := _named_form(source)) is None:
        return f"a {type(getattr(source, 'dist', source)).__name__}"
    return f"{form.pop('distribution')}({', '.join(f'{k}={v:.10g}' for k, v in form.items())})"
