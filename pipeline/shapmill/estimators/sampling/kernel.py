"""Kernel-weighted sampling with constrained least squares (Kwon, Lee and Pouliot, 2024)."""

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints, Words
from shapmill.core.masks import words_from_members
from shapmill.estimators.noise import student_quantile
from shapmill.estimators.sampling.scheme import Fit, Scheme

NEGLIGIBLE = 1e-9  # of a leverage or a relative eigenvalue: both depend on the design alone


class Kernel(Scheme):
    """A sample is one coalition, drawn with probability proportional to 1 / C(n - 2, |S| - 1)."""

    @property
    def n_uniforms(self) -> int:
        return 1 + self.n_groups

    @property
    def cost(self) -> int:
        return 1

    @property
    def least_samples(self) -> int:
        return 2 * self.n_groups + 8  # so that no single coalition is likely to decide a value

    def coalitions(self, uniforms: Floats) -> Words:
        sizes = np.arange(1, self.n_groups)
        cumulative = np.cumsum(1 / (sizes * (self.n_groups - sizes)))
        drawn = sizes[np.searchsorted(cumulative / cumulative[-1], uniforms[:, 0])]
        members = uniforms[:, 1:].argsort(axis=1) < drawn[:, None]
        if self.antithetic:
            members ^= members[:, :1]  # one name for a pair, so that its repeats are recognised
        return words_from_members(members)

    def fit(self, members: Bools, changes: Floats, total: Floats, rows: Ints) -> Fit:
        """Minimises the sum over samples of (g(S) - phi(S))^2, subject to phi(N) = g(N).

        Writing phi = g(N) / n + d turns this into a plain regression on centred membership.
        Standard errors are the jackknife's (HC3), leaving a coalition out with all its repeats.
        """
        distinct, repeats = np.unique(rows, return_counts=True)
        fractions = members[distinct].mean(axis=1, keepdims=True)
        design = members[distinct] - fractions
        targets = changes[distinct] - fractions * total
        gram = (design.T * repeats) @ design + 1  # the ones pin the sum of d at zero
        eigenvalues = np.linalg.eigvalsh(gram)
        if eigenvalues[0] < NEGLIGIBLE * eigenvalues[-1]:
            return Fit(*np.full((3, self.n_groups, len(total)), np.nan))

        influence = np.linalg.solve(gram, design.T)  # of one sample's target on each value
        departures = (influence * repeats) @ targets
        slack = 1 - repeats * np.einsum("si,is->s", design, influence)
        slack[slack < NEGLIGIBLE] = np.nan
        residuals = (targets - design @ departures) / slack[:, None]
        weights = influence**2 * repeats
        standard_error = np.sqrt(weights @ residuals**2)
        # Satterthwaite's count of the coalitions that each standard error really rests on.
        freedom = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1)
        half_width = student_quantile(freedom)[:, None] * standard_error
        return Fit(total / self.n_groups + departures, standard_error, half_width)
