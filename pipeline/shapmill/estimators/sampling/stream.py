"""The samples that a seed stands for, read alike by the design and by the estimator."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, repeat

import numpy as np

from shapmill.core.arrays import Floats, Ints, Words
from shapmill.core.masks import ints_from_words, word_count, words_from_ints
from shapmill.estimators.sampling.scheme import Scheme
from shapmill.games.values import values_over

BITS_AT_A_TIME = 2**18
LAPS = 8  # the stream ends once it has drawn, repeats included, this many times all coalitions


def stream_length(scheme: Scheme) -> int:
    """Finite, because near a full table almost every sample is a repeat."""
    n_coalitions = scheme.orders.n_coalitions
    if scheme.least_budget == n_coalitions:
        return 0
    return LAPS * n_coalitions // scheme.sample_cost


def stream(scheme: Scheme, seed: int) -> Iterator[Words]:
    """Batches shaped (samples, sides, ..., words). A second side holds the complements.

    Each sample takes a fixed count of random numbers, so batching does not change the stream.
    """
    rng = np.random.default_rng(seed)
    everyone = words_from_ints([(1 << scheme.n_groups) - 1], scheme.n_groups)
    left = stream_length(scheme)
    while left:
        count = min(left, 1 + BITS_AT_A_TIME // (scheme.cost * scheme.n_groups))
        masks = scheme.coalitions(rng.random((count, scheme.n_uniforms)))
        yield np.stack([masks, masks ^ everyone] if scheme.antithetic else [masks], axis=1)
        left -= count


def finished_prefix(scheme: Scheme, seed: int, row_of: Mapping[int, int]) -> Ints:
    """The table rows, shaped (samples, sides, ...), of all samples before the first unfinished.

    Later samples wait even if they are finished, since counting them would favour quick runs.
    """
    batches = []
    for batch in stream(scheme, seed):
        found = map(row_of.get, _masks(batch, scheme), repeat(-1))
        rows = np.fromiter(found, np.int64).reshape(batch.shape[:-1])
        unfinished = (rows.reshape(len(rows), -1) < 0).any(axis=1)
        batches.append(rows[: unfinished.argmax()] if unfinished.any() else rows)
        if unfinished.any():
            break
    return np.concatenate(batches) if batches else np.empty(0, np.int64)


class StreamDesign:
    """Asks for the endpoints, then each new coalition of the stream, then any that it missed."""

    def __init__(self, scheme: Scheme, seed: int) -> None:
        self._n_coalitions = scheme.orders.n_coalitions
        self._seen: set[int] = set()
        sampled = chain.from_iterable(_masks(batch, scheme) for batch in stream(scheme, seed))
        self._fresh = self._unseen(chain([0, (1 << scheme.n_groups) - 1], sampled, _every(scheme)))

    def tell(self, masks: Sequence[int], values: Floats) -> None:
        self._seen.update(masks)

    def ask(self, count: int) -> list[int]:
        return list(islice(self._fresh, count)) if len(self._seen) < self._n_coalitions else []

    def _unseen(self, masks: Iterator[int]) -> Iterator[int]:
        for mask in masks:
            if mask not in self._seen:
                self._seen.add(mask)
                yield mask


def _every(scheme: Scheme) -> Iterator[int]:
    yield from ints_from_words(values_over(scheme.orders).coalitions)


def _masks(batch: Words, scheme: Scheme) -> list[int]:
    return ints_from_words(batch.reshape(-1, word_count(scheme.n_groups)))
