"""The Ishigami function, a standard test of sensitivity analysis."""

from typing import Any

import numpy as np


def simulate(params: dict[str, Any]) -> Any:
    """f = sin x1 + a sin^2 x2 + b x3^4 sin x1, for numbers or for arrays of them."""
    x1, x2, x3 = params["x1"], params["x2"], params["x3"]
    return np.sin(x1) * (1 + params["b"] * x3**4) + params["a"] * np.sin(x2) ** 2
