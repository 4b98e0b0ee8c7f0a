"""Capital misallocation: David and Venkateswaran (2019), as in Kwon, Lee and Pouliot (2024).

Log productivity a and log capital k follow

    a' = rho a + news + surprise
    k' = p1 k + p2 (1 + gamma) (rho a + news) + p3 epsilon' + p4 chi

The firm invests after the news but before the surprise, whose variance is V. Epsilon is a
transitory distortion and chi a permanent one. Misallocation is the stationary variance of the
average revenue product of capital, arpk = a + (alpha - 1) k.
"""

import math

import numpy as np

Params = dict[str, float]


def simulate(params: Params) -> dict[str, float]:
    """The variance of arpk across firms."""
    rho, uncertainty = params["rho"], params["V"]
    p1, p2, p3, p4 = investment_rule(params)
    response = p2 * (1 + params["gamma"])  # of capital to expected productivity

    # (a, k)' = transition (a, k) + impact (news, surprise, epsilon'), leaving chi aside.
    transition = np.array([[rho, 0], [response * rho, p1]])
    impact = np.array([[1, 1, 0], [response, 0, p3]])
    shocks = np.diag([params["sigma2_mu"] - uncertainty, uncertainty, params["sigma2_epsilon"]])

    # The stationary covariance solves C = transition C transition' + impact shocks impact'.
    innovations = impact @ shocks @ impact.T
    lyapunov = np.eye(4) - np.kron(transition, transition)
    covariance = np.linalg.solve(lyapunov, innovations.ravel()).reshape(2, 2)

    # A firm's chi never changes, so it shifts that firm's capital by p4 chi / (1 - p1) for good.
    covariance[1, 1] += (p4 / (1 - p1)) ** 2 * params["sigma2_chi"]

    arpk = np.array([1, params["alpha"] - 1])
    return {"arpk_variance": float(arpk @ covariance @ arpk)}


def investment_rule(params: Params) -> tuple[float, float, float, float]:
    """p1 is the stable root of beta xi p^2 - ((1 + beta) xi + 1 - alpha) p + xi = 0."""
    alpha, beta, xi = params["alpha"], params["beta"], params["xi"]
    middle = (1 + beta) * xi + 1 - alpha
    p3 = 2 / (middle + math.sqrt(middle**2 - 4 * beta * xi**2))  # p1 / xi, also at xi = 0
    p1 = xi * p3
    p2 = p3 / (1 - beta * params["rho"] * p1)
    p4 = (1 - p1) / (1 - alpha)
    return p1, p2, p3, p4
