"""The default estimator: Gaussian processes on coalitions, and a design that serves them."""
