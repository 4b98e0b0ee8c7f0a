"""Picks the coalitions that most reduce the total variance of the values."""

import numpy as np
from scipy.linalg import solve_triangular

from shapmill.core.arrays import Floats
from shapmill.estimators.gaussian_process.evidence import cholesky_factor
from shapmill.estimators.gaussian_process.kernel import Kernel
from shapmill.estimators.gaussian_process.targets import Target


def most_informative(
    kernel: Kernel, target: Target, taken: Floats, candidates: Floats, count: int
) -> list[int]:
    """Rows of `candidates`, best first, given that the `taken` ones will be known.

    Observing y lowers the trace of Var(phi) by |Cov(phi, y)|^2 / Var(y). Neither depends on
    any outcome, so a whole batch is chosen at once and those in flight count as known.
    """
    factor = cholesky_factor(kernel.among(taken))
    explained, known = (
        solve_triangular(factor, covariance, lower=True, check_finite=False)
        for covariance in (kernel.between(taken, candidates), target.covariance(kernel, taken))
    )
    among = kernel.among(candidates)
    least = 1e-12 * among.diagonal()
    among -= explained.T @ explained
    with_values = target.covariance(kernel, candidates) - explained.T @ known
    variances = among.diagonal().copy()
    # Symmetric candidates tie; a slight preference for earlier ones keeps rounding out of it.
    preference = np.linspace(1, 0.99, len(candidates))
    updates = np.empty((min(count, len(candidates)), len(candidates)))
    chosen: list[int] = []
    for step, update in enumerate(updates):
        variances = np.maximum(variances, least)
        gains = preference * np.einsum("cg,cg->c", with_values, with_values) / variances
        gains[chosen] = -1
        best = int(gains.argmax())
        deviation = np.sqrt(variances[best])
        update[:] = (among[best] - updates[:step, best] @ updates[:step]) / deviation
        with_values -= np.outer(update, with_values[best] / deviation)
        variances -= update**2
        chosen.append(best)
    return chosen
