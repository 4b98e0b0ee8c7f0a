"""The marginal likelihood of a kernel's settings, and damped Newton steps that raise it."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular

from shapmill.core.arrays import Floats
from shapmill.estimators.gaussian_process.kernel import Kernel, Term
from shapmill.estimators.gaussian_process.prior import Prior

LEAST_GAIN = 0.05  # in log likelihood; a smaller one ends the search


class Evidence:
    """How well the settings z explain the data y, with the output's scale profiled out.

    cost = m/2 log(y' K^-1 y / m) + 1/2 log |K| + |z|^2 / 2
    """

    def __init__(self, prior: Prior, signs: Floats, data: Floats, z: Floats) -> None:
        self.prior, self.signs, self.z = prior, signs, z
        self.kernel = prior.kernel(z)
        self._pieces = self.kernel.pieces(signs, signs)
        self._factor = cholesky_factor(self.kernel.among(signs, self._pieces))
        self._weights = cho_solve((self._factor, True), data, check_finite=False)
        self.scale = float(data @ self._weights / len(data)) + 1e-100
        log_determinant = 2 * np.log(self._factor.diagonal()).sum()
        self.cost = (len(data) * np.log(self.scale) + log_determinant + z @ z) / 2

    @cached_property
    def slope_and_curvature(self) -> tuple[Floats, Floats]:
        """The cost's gradient, and the average information that stands in for its Hessian.

        That is V' K^-1 V / 2 for V = (dK/dz) K^-1 y. Settings that act like a mean have twice
        the curvature, so nearly all of V' K^-1 V is taken.
        """
        derivatives = (self.prior.spread.T @ self._derivatives().T).T
        changes, traces = derivatives[:-1] / np.sqrt(self.scale), derivatives[-1]
        fit = self._weights @ changes / np.sqrt(self.scale)
        whitened = solve_triangular(self._factor, changes, lower=True, check_finite=False)
        information = whitened.T @ whitened - np.outer(fit, fit / len(changes))
        return (traces - fit) / 2 + self.z, 0.9 * information + np.eye(len(fit))

    @property
    def freedom(self) -> float:
        """The effective number of settings that the data, not the prior, chose."""
        curvature = self.slope_and_curvature[1]
        return float(len(curvature) - np.trace(np.linalg.inv(curvature)))

    def _derivatives(self) -> Floats:
        """A column for each setting: dK K^-1 y, with tr(K^-1 dK) below it."""
        kernel, signs, weights = self.kernel, self.signs, self._weights
        precision, pieces = _inverse_from_factor(self._factor), iter(self._pieces)
        smooth, rough = (
            sum(r * self._of_term(term, r, next(pieces), precision) for r in kernel.reflections)
            for term in kernel.terms
        )
        ends = signs.shape[1] * np.arange(1, 4)
        by_kind = zip(np.hsplit(smooth, ends), np.hsplit(rough, ends), strict=True)
        slopes = signs * (kernel.additive * len(kernel.reflections))
        additive = np.append(slopes @ (weights @ signs), np.vdot(precision @ signs, slopes))
        white = kernel.white * np.append(weights, np.trace(precision))
        return np.column_stack([*(block for kind in by_kind for block in kind), additive, white])

    def _of_term(self, term: Term, reflection: int, piece: Floats, precision: Floats) -> Floats:
        """The same for one piece k(x, y), by log b, w, v and s.

        d log k = (x_j y_j - 1) db_j - w.(x - y) (x_j - y_j) dw_j + (x_j + y_j) dv_j + ds,
        so products of the piece with the columns of y and 1 give every setting at once.
        """
        x, along = self.signs, (self.signs @ term.index)[:, None]
        basis = np.column_stack([reflection * x, np.ones(len(x))])
        weighted = basis * self._weights[:, None]
        plain = piece @ weighted
        bent = (
            along * plain - piece @ (weighted * reflection * along) if term.index.any() else plain
        )
        traced = (precision * piece) @ basis
        (plain_y, plain_1), (bent_y, bent_1), (traced_y, traced_1) = (
            (product[:, :-1], product[:, -1:]) for product in (plain, bent, traced)
        )
        changes = [
            (x * plain_y - plain_1) * term.roughness,
            (bent_y - x * bent_1) * term.index.any(),
            plain_y + x * plain_1,
            plain_1,
        ]
        traces = [
            (x * traced_y - traced_1) * term.roughness,
            2 * x * (traced_y @ term.index[:, None] - along * traced_1),
            2 * x * traced_1,
            traced_1,
        ]
        return np.vstack([np.hstack(changes), np.hstack(traces).sum(axis=0)])


def maximise(prior: Prior, signs: Floats, data: Floats, start: Floats, steps: int) -> Evidence:
    """Levenberg-Marquardt from `start`, moving no setting by more than its prior's spread."""
    best, damping = Evidence(prior, signs, data, start), 3.0
    for _ in range(steps):
        slope, curvature = best.slope_and_curvature
        step = np.linalg.solve(curvature + damping * np.eye(len(slope)), -slope)
        z = best.z + step / max(1, np.abs(step).max())
        trial = Evidence(prior, signs, data, z) if _is_tame(prior.kernel(z)) else best
        if trial.cost >= best.cost:
            damping = max(6 * damping, 3.0)
        elif trial.cost > best.cost - LEAST_GAIN:
            return trial
        else:
            best, damping = trial, damping / 3
    return best


def cholesky_factor(covariance: Floats) -> Floats:
    """The lower factor. It takes over the argument's memory."""
    return np.asarray(cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False))


def _inverse_from_factor(factor: Floats) -> Floats:
    lower, _ = lapack.dpotri(factor, lower=True)
    inverse: Floats = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse


def _is_tame(kernel: Kernel) -> bool:
    """Whether its moments are cheap to integrate, and rounding stays below the jitter."""
    return all(
        np.abs(term.index).sum() < 20
        and np.abs(term.tilt).sum() < 6
        and term.roughness.sum() < 300
        and abs(term.log_variance) < 40
        for term in kernel.terms
    )
