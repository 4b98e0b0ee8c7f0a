"""The prediction game of Kwon, Lee and Pouliot (2024, section 4), as a Study."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.api.kinds import PREDICTION
from shapmill.api.study import Study
from shapmill.core import checks
from shapmill.core.errors import InputError, listing
from shapmill.store.manifest import Manifest


class Prediction(Study):
    """How much of a model's prediction at `point` is due to each group of features.

    g(S) is the mean of `predict` over the `background` rows with the features in S set to the
    point's, less its mean over the rows as they are. `predict` gets a table of the background's
    own type: a DataFrame, a dict of columns, or a 2-D array, whose columns are called `names`
    or else x0, x1 and so on. The other arguments, and `run`, are those of Study.
    """

    def __init__(
        self,
        predict: Callable[[Any], Any],
        point: Any,
        background: Any,
        groups: Mapping[str, Any] | Sequence[Any] | None = None,
        *,
        names: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        if not callable(predict):
            raise InputError(f"predict must be a function, such as model.predict, not {predict!r}.")
        rows, features = _background(background, names)
        game = _MeanPrediction(predict, rows, features, _point(point, list(features)))
        for name, key in features.items() if hasattr(rows, "columns") else ():
            _check_category(name, game.point[name], rows[key])
        hidden, shown = dict.fromkeys(features, False), dict.fromkeys(features, True)
        super().__init__(game, hidden, shown, groups, **options)

    def _manifest(self, analysis: Analysis, planned: int | None = None) -> Manifest:
        manifest = super()._manifest(analysis, planned)
        return replace(manifest, settings=manifest.settings | {PREDICTION: True})


@dataclass(frozen=True)
class _MeanPrediction:
    """A simulator whose parameters say which features are at the point's values."""

    predict: Callable[[Any], Any]
    background: Any
    features: dict[str, Any]  # each one's key or index in the background
    point: dict[str, Any]

    def __call__(self, is_shown: dict[str, bool]) -> Any:
        shown = {key: self.point[name] for name, key in self.features.items() if is_shown[name]}
        predicted = self.predict(_with_columns(self.background, shown))
        if isinstance(predicted, Mapping):
            return {name: self._mean(each) for name, each in predicted.items()}
        return {"prediction": self._mean(predicted)}

    def _mean(self, predicted: Any) -> Any:
        values, count = np.asarray(predicted, dtype=np.float64), _length(self.background)
        if values.shape[:1] != (count,):
            raise InputError(f"predict must return {count} rows, not the shape {values.shape}.")
        return (values[:, 0] if values.shape[1:] == (1,) else values).mean(axis=0)


def _length(rows: Any) -> int:
    return len(next(iter(rows.values()))) if isinstance(rows, dict) else len(rows)


def _with_columns(rows: Any, values: dict[Any, Any]) -> Any:
    """A copy in which some columns hold one value. Types widen, so that 2.5 never becomes 2."""
    if isinstance(rows, dict):
        return {k: np.full(len(v), values[k]) if k in values else v.copy() for k, v in rows.items()}
    if isinstance(rows, np.ndarray):
        wider = [] if rows.dtype == object else [np.asarray(v).dtype for v in values.values()]
        mixed = rows.astype(np.result_type(rows.dtype, *wider))
        for column, value in values.items():
            mixed[:, column] = value
        return mixed
    mixed = rows.copy()
    for column, value in values.items():
        mixed[column] = value
        if rows[column].dtype == "category":  # models read its codes
            mixed[column] = mixed[column].astype(rows[column].dtype)
    return mixed


def _check_category(name: str, value: Any, column: Any) -> None:
    """Pandas would turn an unknown category into a missing value."""
    if column.dtype == "category" and value == value and value not in column.cat.categories:
        raise InputError(f"The point's {name} is {value!r}, which is none of its categories.")


def _background(given: Any, names: Sequence[str] | None) -> tuple[Any, dict[str, Any]]:
    """The rows, and each feature's key in them."""
    keys: Sequence[Any]
    if hasattr(given, "columns"):
        rows, keys = given.copy(), list(given.columns)
    elif isinstance(given, Mapping):
        rows, keys = {key: np.array(column) for key, column in given.items()}, list(given)
        if len({column.shape for column in rows.values()}) > 1 or not all(
            map(np.ndim, rows.values())
        ):
            raise InputError("The background's columns must be equally long lists.")
    else:
        rows = np.array(given)
        keys = range(rows.shape[1] if rows.ndim == 2 else 0)
        names = [f"x{key}" for key in keys] if names is None else names
    if not keys or not _length(rows):
        raise InputError("The background must be a table: a row for each case, and at least one.")
    labels = list(map(str, keys if names is None else names))
    if not len(keys) == len(labels) == len(set(labels)):
        raise InputError(f"The {len(keys)} features need one name each, not {listing(labels)}.")
    return rows, dict(zip(labels, keys, strict=True))


def _point(given: Any, names: list[str]) -> dict[str, Any]:
    if hasattr(given, "columns") and len(given) == 1:
        given = {key: column.iloc[0] for key, column in given.items()}
    if hasattr(given, "items") and not hasattr(given, "columns"):
        point = checks.table({str(key): value for key, value in given.items()}, "point", names)
        if missing := [name for name in names if name not in point]:
            raise InputError(f"The point has no value for {listing(map(repr, missing))}.")
        return point
    values = given if isinstance(given, np.ndarray) else np.array(given, dtype=object)
    if values.shape not in ((len(names),), (1, len(names))):
        raise InputError(f"The point must be one row of {len(names)} values, not {values.shape}.")
    return dict(zip(names, values.ravel(), strict=True))
