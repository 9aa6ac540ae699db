"""What a live sensor answers for rows that have their lag features: its pool's forecast."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imrelm.model.model import Model
from imrelm.model.prediction import Prediction
from imrelm.series.groups import Key
from imrelm.series.pool import PoolState


@dataclass(frozen=True)
class Forecast:
    prediction: Prediction
    members: NDArray  # By member, row and target.


def forecast(model: Model, x: NDArray, times: NDArray, group: Key = None) -> Forecast:
    """Predict from encoded rows, each by the results that the lab could have given by its time.

    That keeps the answer the same, however early or in whatever batches the results were learnt.
    """
    assert model.pool and model.series
    pool, series, loss = model.pool.for_group(group), model.series, model.task.loss
    places = pool.known_by(times - series.known_after)

    def of_state(state: PoolState, rows: NDArray) -> tuple[NDArray, ...]:
        stale = times[rows] - series.delay - state.time > series.result_hole
        members, scores = pool.members(state, model.network, loss, x[rows], stale)
        scales = model.calibration.spread(x[rows], scores) if model.calibration.spread else 1.0
        factor = np.tile(np.exp(state.log_width), (len(scores), 2))
        return (
            members.swapaxes(0, 1),
            (members * state.weights[:, None]).sum(axis=0),
            scales * factor,
        )

    groups = [np.flatnonzero(places == place) for place in np.unique(places)]
    parts = [of_state(pool.states[places[rows[0]]], rows) for rows in groups]
    order = np.argsort(np.concatenate(groups))
    members, mean, scales = (np.concatenate(own)[order] for own in zip(*parts, strict=True))
    prediction = Prediction(model.task, model.calibration, loss.link(mean), lambda: scales)
    return Forecast(prediction, members.swapaxes(0, 1))
