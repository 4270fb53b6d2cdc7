"""Logistic regression, on the batched solver."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from pydantic import PositiveFloat

from ld50.arrays import Floats, Ints
from ld50.data.dataset import Dataset
from ld50.data.encode import Encoder
from ld50.models.base import (
    Fitted,
    Prediction,
    WeightedModel,
    cells,
    network_fit,
    outputs,
    restore_network,
)
from ld50.models.design import Design
from ld50.models.folding import Folding
from ld50.models.losses import BinaryLogLoss, Loss, SoftmaxLoss
from ld50.models.network import Network
from ld50.models.solver import Problem, solve


class LinearModel(WeightedModel):
    """Linear in some features of a row, with an L2 penalty on all but the intercept."""

    C: PositiveFloat = 1.0

    @property
    def batch(self) -> int:
        return 16

    @property
    def seeded(self) -> bool:
        return False

    def coefficients(
        self,
        train: Dataset,
        design_for: Callable[[Dataset], Design],
        loss: Loss,
        labels: Ints,
        tolerance: float,
    ) -> Floats:
        rows, folded, weights = zip(*(self.targets(train, y) for y in labels), strict=True)
        design = design_for(rows[0])
        problem = Problem(
            design,
            loss,
            np.array(folded)[:, design.order].astype(np.int16, order="C"),
            None if weights[0] is None else np.array(weights, np.float32)[:, design.order],
            np.append(np.full(design.width - 1, 1 / self.C), 0),
        )
        return solve(problem, tolerance)


class Logistic(LinearModel):
    """Logistic regression, scikit-learn's objective, run to convergence."""

    name = "logistic"

    def fit(self, train: Dataset, labels: Ints, seeds: Sequence[int]) -> list[Fitted]:
        encoder = Encoder.of(train)
        design = partial(design_of, encoder)
        loss = SoftmaxLoss(outputs(train)) if outputs(train) > 1 else BinaryLogLoss()
        thetas = self.coefficients(train, design, loss, labels, 1e-6)
        return [
            network_fit(
                self.name,
                Network.of(encoder, [(theta.T[:-1], theta.T[-1])]),
                partial(predict_linear, design, theta, True),
            )
            for theta in thetas
        ]

    restore = staticmethod(restore_network)

    def folding(self, train: Dataset) -> Folding | None:
        return Folding.of(train)

    def seconds(self, train: Dataset) -> float:
        return 0.003 + 3e-8 * cells(train) * outputs(train)


def design_of(encoder: Encoder, rows: Dataset) -> Design:
    encoded = encoder.encode(rows)
    return rows.shared(
        (encoder, "design"), lambda: Design(encoded.numbers, encoded.codes, encoded.levels)
    )


def predict_linear(
    design: Callable[[Dataset], Design], theta: Floats, probabilistic: bool, rows: Dataset
) -> Prediction:
    return Prediction.of_scores(design(rows).scores(theta).T, probabilistic)
