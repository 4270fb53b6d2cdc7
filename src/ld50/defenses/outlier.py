"""Remove the rows that lie farthest out in their class."""

from typing import Literal

import numpy as np
from pydantic import Field

from ld50.arrays import Floats, Ints
from ld50.defenses.base import Defender, Sanitiser, without, worst_of_each_class
from ld50.detection.space import Space, squared_distances

ENERGY = 0.95


class Outlier(Sanitiser):
    """Drop the `share` of each class that is farthest out, by distance, slab or spectrum.

    After Koh, Steinhardt and Liang (2018). `distance` is from the class's centre; `slab`, the same
    along the line to the nearest other centre; `spectral`, from the subspace that holds 95% of the
    variance and the centres. All are measured on the rows as they came, poison included.
    """

    name = "outlier"

    method: Literal["distance", "slab", "spectral"] = "distance"
    share: float = Field(default=0.05, gt=0, lt=1)

    def clean(self, defender: Defender) -> Ints:
        points = Space.of(defender.data, defender.jobs).points(slice(None))
        y = np.unique(defender.y, return_inverse=True)[1]
        return without(defender.y, worst_of_each_class(self.scores(points, y), y, self.share))

    def scores(self, points: Floats, y: Ints) -> Floats:
        centres = np.array([points[y == label].mean(axis=0) for label in range(y.max() + 1)])
        offsets = points - centres[y]
        if self.method == "slab":
            apart = squared_distances(centres, centres)
            np.fill_diagonal(apart, np.inf)
            return np.abs(
                np.einsum("ij,ij->i", offsets, (centres - centres[apart.argmin(axis=1)])[y])
            )
        if self.method == "spectral":
            energies, axes = np.linalg.eigh((offsets.T @ offsets).astype(float))
            top = axes[:, np.cumsum(energies) > (1 - ENERGY) * energies.sum()]
            basis = np.linalg.qr(np.hstack([top, (centres[1:] - centres[0]).T]))[0].astype(
                np.float32
            )
            offsets -= offsets @ basis @ basis.T
        return np.einsum("ij,ij->i", offsets, offsets)
