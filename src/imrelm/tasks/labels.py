"""What classification and multilabel tasks share: targets of 0 and 1, and a link to probability."""

from dataclasses import replace
from typing import ClassVar, Self

from imrelm.errors import InputError, Remedy
from imrelm.network.losses import Loss, SquaredError
from imrelm.tasks.probabilities import TemperatureScaling
from imrelm.tasks.task import Task


class Labelling(Task):
    estimator_type = "classifier"

    _link: ClassVar[Loss]

    def with_loss(self, name: str, linked: bool) -> Self:
        if name != SquaredError.name:
            remedy = Remedy("Use a regressor.", "Pass --task regression.")
            raise InputError(f"The {name} loss is for quantities.", remedy)
        return replace(self, loss=self._link if linked else SquaredError())

    @property
    def calibrator(self) -> TemperatureScaling:
        # Residuals are from the scores themselves, as the temperature acts before the link.
        return TemperatureScaling(SquaredError(), self._link, self.loss.linked, self.labels is None)
