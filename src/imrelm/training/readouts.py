"""The moments of a fitted network's final read-outs, on encoded rows."""

import functools
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch
from imrelm.linalg.moments import GramForm, Moments, MomentsList
from imrelm.linalg.threads import map_blocks, split
from imrelm.network.network import Features, Network
from imrelm.sources.source import add


def batch_moments(network: Network, batch: Batch, weight: NDArray) -> MomentsList:
    """Return each read-out's moments on a batch, with the given weights."""

    def measure(part: Features) -> Moments:
        # Always in float64: the penalty is frozen, so float32's noise would outgrow it.
        x = np.asarray(part.values, np.float64)
        form: GramForm = "rows" if len(x) < x.shape[1] else "square"
        return replace(part, values=x).moments(batch.target, weight, form)

    return MomentsList(map(measure, network.features(batch.x)))


def window_moments(network: Network, batch: Batch, forgetting: float, seen: int) -> MomentsList:
    """Return the moments of stored rows, as forgetting has faded them after `seen` rows."""
    weight = batch.weight * np.maximum(forgetting ** (seen - 1.0 - batch.index), 1e-100)
    blocks = split(len(batch), 2048)
    parts = map_blocks(lambda rows: batch_moments(network, batch[rows], weight[rows]), blocks)
    return functools.reduce(add, parts)
