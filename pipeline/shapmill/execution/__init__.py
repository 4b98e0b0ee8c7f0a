"""Running simulations: the loop, the workers and their child processes."""
