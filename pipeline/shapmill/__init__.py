"""Group Shapley decompositions of expensive simulators."""
