"""A low-rank RBF kernel machine, for tables too large for the exact SVC."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from ld50.arrays import Floats, Ints
from ld50.data.dataset import Dataset
from ld50.data.encode import Encoder
from ld50.models.base import Fitted, Portable, Predictor, outputs
from ld50.models.design import Design
from ld50.models.linear import LinearModel, predict_linear
from ld50.models.losses import SmoothHinge

PIVOTS_AT_ONCE = 100
CORNER = 0.4  # the width over which the hinge is rounded


class FastSVC(LinearModel):
    """An approximate RBF SVC, whose time grows with the rows and not with their square.

    Nystrom features on landmarks chosen by randomly pivoted Cholesky (Chen, Epperly, Tropp and
    Webber, 2022), then a hinge loss with a rounded corner. Many classes are one against the rest,
    where `svc` is one against one.
    """

    name = "svc-fast"
    landmarks: PositiveInt = 600
    gamma: PositiveFloat | None = None  # None is scikit-learn's "scale"

    def fit(self, train: Dataset, labels: Ints, seeds: Sequence[int]) -> list[Fitted]:
        key = ("kernel", self.landmarks, self.gamma)
        kernel = train.shared(key, lambda: _fit_kernel(train, self.landmarks, self.gamma))
        loss = SmoothHinge(outputs(train), CORNER)
        thetas = self.coefficients(train, kernel.design, loss, labels, 1e-4)
        arrays = {"landmarks": kernel.landmarks, "whitener": kernel.whitener}
        return [
            Fitted(
                partial(predict_linear, kernel.design, theta, False),
                export=partial(
                    Portable,
                    self.name,
                    arrays | {"theta": theta},
                    {"gamma": kernel.gamma},
                    kernel.encoder,
                ),
            )
            for theta in thetas
        ]

    @staticmethod
    def restore(saved: Portable) -> Predictor:
        assert saved.encoder is not None
        landmarks, whitener, theta = (saved.arrays[n] for n in ("landmarks", "whitener", "theta"))
        kernel = KernelMap(saved.encoder, saved.settings["gamma"], landmarks, whitener)
        return partial(predict_linear, kernel.design, theta, False)

    def seconds(self, train: Dataset) -> float:
        return 8e-8 * len(train) * min(len(train), self.landmarks) * outputs(train)


@dataclass(frozen=True, eq=False)
class KernelMap:
    encoder: Encoder
    gamma: float
    landmarks: Floats
    whitener: Floats  # (landmarks, features)

    def design(self, rows: Dataset) -> Design:
        def make() -> Design:
            points = self.encoder.dense(rows)
            return _design(_kernel(points, self.landmarks, self.gamma) @ self.whitener)

        return rows.shared(self, make)


def _design(features: Floats) -> Design:
    return Design(features, np.empty((len(features), 0), int), [])


def _kernel(points: Floats, landmarks: Floats, gamma: float) -> Floats:
    exponent = points @ (2 * gamma * landmarks.T)
    exponent -= gamma * np.einsum("ij,ij->i", points, points)[:, None]
    exponent -= gamma * np.einsum("ij,ij->i", landmarks, landmarks)
    return np.exp(np.clip(exponent, -30, 0, out=exponent), out=exponent)


def _fit_kernel(train: Dataset, rank: int, gamma: float | None) -> KernelMap:
    """Draw each batch of landmarks where the kernel is still worst explained."""
    encoder = Encoder.of(train)
    points = encoder.dense(train)
    gamma = gamma or 1 / (points.shape[1] * float(points.var(dtype=float)) or 1)
    rng = np.random.default_rng(0)
    rank = min(rank, len(points))
    features = np.empty((len(points), rank), np.float32)
    whitener = np.zeros((rank, rank), np.float32)
    unexplained = np.ones(len(points))
    chosen: list[int] = []
    width = 0
    while count := min(PIVOTS_AT_ONCE, rank - len(chosen), int(np.count_nonzero(unexplained))):
        pivots = rng.choice(len(points), count, replace=False, p=unexplained / unexplained.sum())
        known = features[pivots, :width].T
        residual = _kernel(points, points[pivots], gamma) - features[:, :width] @ known
        values, vectors = np.linalg.eigh(residual[pivots])
        basis = vectors[:, values > 1e-4] / np.sqrt(values[values > 1e-4])
        new = slice(width, width + basis.shape[1])
        features[:, new] = residual @ basis
        whitener[:, new] = -whitener[:, :width] @ (known @ basis)
        whitener[len(chosen) : len(chosen) + count, new] += basis
        unexplained -= np.square(features[:, new]).sum(axis=1)
        unexplained[pivots] = 0
        unexplained[unexplained < 1e-4] = 0
        chosen += pivots.tolist()
        width = new.stop
    kernel = KernelMap(encoder, gamma, points[chosen], whitener[: len(chosen), :width])
    train.shared(kernel, lambda: _design(features[:, :width]))
    return kernel
