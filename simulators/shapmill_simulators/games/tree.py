"""The tree game: groups are leaves, and a coalition earns every subtree that it fills."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from shapmill_simulators.games.game import Bools, Floats, Game


class Tree(Game):
    """g(S) = the summed worth of the nodes whose leaves all lie in S.

    Nodes are numbered leaves first, then each parent after its children. `parents` gives the
    parent of every node but the root, which is the last, and `worths` the worth of every node.
    """

    def __init__(self, parents: Sequence[int], worths: ArrayLike) -> None:
        self.worths = np.array(worths, dtype=float)
        n_nodes = len(parents) + 1
        self.n_groups = min(parents, default=1)
        if len(self.worths) != n_nodes:
            raise ValueError(f"Give {n_nodes} worths: one for each node, the root included.")
        ordered = all(parent > node for node, parent in enumerate(parents))
        if not ordered or set(parents) != set(range(self.n_groups, n_nodes)):
            raise ValueError("Number the leaves first, then each parent after its children.")
        self.leaves_under = np.eye(n_nodes, self.n_groups)
        for node, parent in enumerate(parents):
            self.leaves_under[parent] += self.leaves_under[node]

    def levels(self, members: Bools) -> Floats:
        absent_leaves = ~members @ self.leaves_under.T
        return np.asarray((absent_leaves == 0) @ self.worths)

    def shapley_values(self) -> Floats:
        """Each node's worth is shared equally by its leaves."""
        return np.asarray((self.worths / self.leaves_under.sum(axis=1)) @ self.leaves_under)
