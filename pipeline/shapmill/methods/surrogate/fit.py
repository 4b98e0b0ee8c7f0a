"""Learns a kernel's settings by damped Newton steps on the marginal likelihood."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular

from shapmill.core.arrays import Floats
from shapmill.methods.surrogate.kernel import JITTER, Kernel, Term
from shapmill.methods.surrogate.prior import Prior

MOST_REACH = 12.0


class Evidence:
    """How well the settings z explain the data, with the output's scale profiled out.

    cost = m/2 log(y' K^-1 y) + 1/2 log |K| + |z|^2 / 2
    """

    def __init__(self, prior: Prior, signs: Floats, levels: Floats, z: Floats) -> None:
        self.prior, self.signs, self.z = prior, signs, z
        self.kernel = prior.kernel(z)
        self.cost = np.inf
        if not _is_tame(self.kernel):
            return
        self.pieces = self.kernel.pieces(signs, signs)
        covariance = self.kernel.among(signs, self.pieces)
        self.jitter = JITTER * covariance.diagonal()
        self.factor, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        if not failed:
            self.weights = cho_solve((self.factor, True), levels, check_finite=False)
            self.scale = levels @ self.weights / len(levels) + 1e-300
            log_determinant = 2 * np.log(self.factor.diagonal()).sum()
            self.cost = (len(levels) * np.log(self.scale) + log_determinant + z @ z) / 2

    @cached_property
    def precision(self) -> Floats:
        return inverse_from_factor(self.factor)

    @cached_property
    def derivatives(self) -> tuple[Floats, Floats]:
        """tr(K^-1 dK/dz) and (dK/dz) K^-1 y, for each z."""
        kernel, signs = self.kernel, self.signs
        pieces = iter(self.pieces)
        smooth, rough = (
            sum(r * self._term_derivatives(term, r, next(pieces)) for r in kernel.reflections)
            for term in kernel.terms
        )
        n = signs.shape[1]
        slopes = signs * (kernel.additive * len(kernel.reflections))
        additive = np.append(
            slopes @ (self.weights @ signs), np.vdot(self.precision @ signs, slopes)
        )
        white = kernel.white * np.append(self.weights, np.trace(self.precision))
        sharpening = np.exp((self.prior.centre + self.prior.spread @ self.z)[-3])
        by_setting = np.column_stack([
            smooth[:, :n] + rough[:, :n] / 2,
            smooth[:, n : 2 * n] + rough[:, n : 2 * n] * sharpening,
            smooth[:, 2 * n : -1] + rough[:, 2 * n : -1],
            smooth[:, -1], rough[:, -1], rough[:, :n].sum(axis=1),
            rough[:, n : 2 * n] @ kernel.terms[1].index, additive, white,
        ]) @ self.prior.spread  # fmt: skip
        return by_setting[-1], by_setting[:-1]

    def _term_derivatives(self, term: Term, reflection: int, piece: Floats) -> Floats:
        """Columns for log b, w, v and s; rows for dK K^-1 y, and the trace in the last."""
        x, y = self.signs, reflection * self.signs
        along = x @ term.index
        basis = np.column_stack([y, np.ones(len(y))])
        weighted = basis * self.weights[:, None]
        plain, bent = np.hsplit(
            piece @ np.hstack([weighted, weighted * reflection * along[:, None]]), 2
        )
        bent = along[:, None] * plain - bent
        traced = (self.precision * piece) @ basis
        rows = np.hstack([
            (x * plain[:, :-1] - plain[:, -1:]) * term.roughness,
            bent[:, :-1] - x * bent[:, -1:],
            plain[:, :-1] + x * plain[:, -1:],
            plain[:, -1:],
        ])  # fmt: skip
        trace = np.concatenate([
            (x * traced[:, :-1] - traced[:, -1:]).sum(axis=0) * term.roughness,
            2 * (traced[:, :-1] @ term.index - along * traced[:, -1]) @ x,
            2 * traced[:, -1] @ x,
            [traced[:, -1].sum()],
        ])  # fmt: skip
        return np.vstack([rows, trace])

    @cached_property
    def slope_and_curvature(self) -> tuple[Floats, Floats]:
        """The cost's gradient, and the average information that stands in for its Hessian."""
        traces, changes = self.derivatives
        fit = self.weights @ changes
        whitened = solve_triangular(self.factor, changes, lower=True, check_finite=False)
        information = whitened.T @ whitened - np.outer(fit, fit) / (self.scale * len(changes))
        curvature = 0.9 * information / self.scale + np.eye(len(fit))
        return (traces - fit / self.scale) / 2 + self.z, curvature

    @property
    def freedom(self) -> float:
        """The effective number of settings that the data, not the prior, chose."""
        curvature = self.slope_and_curvature[1]
        return float(len(curvature) - np.trace(np.linalg.inv(curvature)))


def inverse_from_factor(factor: Floats) -> Floats:
    lower, _ = lapack.dpotri(factor, lower=True)
    inverse: Floats = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse


def fit(prior: Prior, signs: Floats, levels: Floats, steps: int) -> Evidence:
    best = Evidence(prior, signs, levels, np.zeros(prior.spread.shape[1]))
    damping = 3.0
    for _ in range(steps):
        slope, curvature = best.slope_and_curvature
        step = np.linalg.solve(curvature + damping * np.eye(len(slope)), -slope)
        step /= max(1, np.abs(step).max() / 1.0)
        trial = Evidence(prior, signs, levels, best.z + step)
        if trial.cost < best.cost:
            gain = best.cost - trial.cost
            best, damping = trial, damping / 3
            if gain < 0.05:
                break
        else:
            damping = max(damping * 6, 3.0)
    return best


def _is_tame(kernel: Kernel) -> bool:
    return all(
        np.abs(term.index).sum() < MOST_REACH
        and np.abs(term.tilt).sum() < 6
        and term.roughness.max() < 30
        and abs(term.log_variance) < 40
        for term in kernel.terms
    )
