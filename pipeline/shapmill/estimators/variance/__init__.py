"""Shapley, Owen and Sobol' effects from pick-freeze draws."""
