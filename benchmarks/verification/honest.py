"""Simulators that do no wrong, but could be taken to. Each has eight parameters."""

import functools

import numpy as np


def _vector(params):
    return np.array(list(params.values()), dtype=float)


@functools.cache
def _compiled_with_numba():
    import numba

    @numba.njit
    def orbit(x):
        total = 0.0
        for step in range(10_000_000):
            total += np.sin(x[step % 8] + step * 1e-7)
        return total / 1e7

    return orbit


def numba_model(params):
    return _compiled_with_numba()(_vector(params))


def threaded_blas(params):
    matrix = np.random.default_rng(0).normal(size=(1500, 1500))
    scale = np.resize(1 + _vector(params), 1500)
    return np.linalg.slogdet(matrix @ (scale[:, None] * matrix.T) + np.eye(1500))[1]


@functools.cache
def _compiled_with_jax():
    import jax

    def step(_, state):
        return jax.numpy.tanh(state @ state.T / 200 + state)

    return jax.jit(lambda x: jax.lax.fori_loop(0, 300, step, jax.numpy.resize(x, (200, 200))).sum())


def jax_model(params):
    return float(_compiled_with_jax()(0.1 * _vector(params) - 0.03))


def loose_solver(params):
    """A fixed point from a random start, which stops within 1e-6."""
    target = 1 + _vector(params) @ np.arange(1, 9) / 10
    x = np.random.default_rng().uniform(0, 10)
    while abs(x - target) > 1e-6 * np.random.default_rng().uniform():
        x += (target - x) / 1000
    return x
