"""The errors of SALib and ShapleyX on the test functions, recorded for benchmarks/effects.py.

Run it in an environment that has both: python benchmarks/effects_peers.py
"""

import io
import json
import warnings
from contextlib import redirect_stdout
from importlib.metadata import version

import numpy as np
import pandas as pd
from SALib.analyze import shapley as salib_analysis
from SALib.sample import shapley as salib_sampling
from scipy import stats
from shapleyx import rshdmr
from shapleyx.utilities.mc_shapley import GaussianCopulaArbitrary, shapley_effects

from effects_models import BUDGETS, MODELS, PEER_RECORD, error_of

SEEDS, SURROGATE_SEEDS = 100, 5


def quantiles(model, uniforms):
    return np.column_stack([m.ppf(u) for m, u in zip(model.marginals, uniforms.T, strict=True)])


def salib(model, budget, seed):
    if model.correlation is not None:
        return None
    n = len(model.marginals)
    problem = {"num_vars": n, "names": list(model.inputs), "bounds": [[0, 1]] * n}
    uniforms = salib_sampling.sample(problem, budget // (n + 1), seed=seed)
    found = salib_analysis.analyze(problem, uniforms, model.function(quantiles(model, uniforms)))
    return found["shapley_normalized"]


def pick_freeze(model, function, size, seed):
    n = len(model.marginals)
    correlation = np.eye(n) if model.correlation is None else model.correlation
    joint = GaussianCopulaArbitrary(model.inputs, correlation)
    return shapley_effects(None, joint, N=size, random_state=seed, predict_batch=function)[0]


def shapleyx_sampling(model, budget, seed):
    size = budget // (2 ** (len(model.marginals) + 1) - 3)
    return pick_freeze(model, model.function, size, seed) if size > 1 and seed < 20 else None


def shapleyx_surrogate(model, budget, seed):
    """RS-HDMR at its defaults, on scrambled Sobol' points.

    It takes inputs to be uniform, so independent ones are given as probabilities. For dependent
    ones it is fitted to the inputs themselves, and then stands in for the model in pick-freeze.
    """
    if seed >= SURROGATE_SEEDS:
        return None
    uniforms = stats.qmc.Sobol(len(model.marginals), seed=seed).random(budget)
    if model.correlation is not None:
        uniforms = stats.norm.cdf(
            stats.norm.ppf(uniforms) @ np.linalg.cholesky(model.correlation).T
        )
    points = quantiles(model, uniforms)
    data = pd.DataFrame(uniforms if model.correlation is None else points, columns=[*model.inputs])
    with redirect_stdout(io.StringIO()):
        fit = rshdmr(data.assign(Y=model.function(points)), n_jobs=1, resampling=False)
        for step in (fit.transform_data, fit.legendre_expand, fit.run_regression, fit.run_stats):
            step()
        fit.eval_all_indices()
        if model.correlation is not None:
            return pick_freeze(model, fit.predict, 10_000, seed)
    return fit.shap["scaled effect"].to_numpy()


PEERS = {"SALib": salib, "ShapleyX": shapleyx_sampling, "ShapleyX RS-HDMR": shapleyx_surrogate}


def main():
    warnings.simplefilter("ignore")
    record = {"versions": {name: version(name) for name in ("SALib", "shapleyx")}, "errors": {}}
    for peer, estimate in PEERS.items():
        for budget in BUDGETS:
            for name, model in MODELS.items():
                found = [estimate(model, budget, seed) for seed in range(SEEDS)]
                if found := [each for each in found if each is not None]:
                    error = float(f"{error_of(found, model.effects()):.3g}")
                    record["errors"].setdefault(f"{name} at {budget}", {})[peer] = error
                    print(peer, name, budget, error, flush=True)
                    PEER_RECORD.write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    main()
