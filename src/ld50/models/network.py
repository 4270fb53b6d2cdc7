"""A fitted stack of linear layers with ReLU between them: its scores and their input gradients."""

from dataclasses import dataclass

import numpy as np

from ld50.arrays import Floats, Mask
from ld50.data.encode import Encoder


@dataclass(frozen=True, eq=False)
class Network:
    """Takes `encoder.dense` rows. A logistic regression is a network of one layer."""

    encoder: Encoder
    layers: list[tuple[Floats, Floats]]  # weights (inputs, outputs) and biases

    def forward(self, rows: Floats, depth: int | None = None) -> tuple[Floats, list[Mask]]:
        """The output of the first `depth` layers, and which units were on."""
        gates = []
        for position, (weights, biases) in enumerate(self.layers[:depth], 1):
            rows = rows @ weights
            rows += biases
            if position < len(self.layers):
                gates.append(rows > 0)
                rows *= gates[-1]
        return rows, gates

    def backward(self, slopes: Floats, gates: list[Mask], depth: int | None = None) -> Floats:
        """The gradient, in the inputs, of the sum of `slopes` times what `forward` gave."""
        for position, (weights, _) in reversed(list(enumerate(self.layers[:depth]))):
            slopes = (slopes * gates[position] if position < len(gates) else slopes) @ weights.T
        return slopes

    @staticmethod
    def of(encoder: Encoder, layers: list[tuple[Floats, Floats]]) -> Network:
        """A last layer with one output is the second class's score; the first's is 0."""
        weights, biases = layers[-1]
        if len(biases) == 1:
            layers = [*layers[:-1], (np.pad(weights, ((0, 0), (1, 0))), np.pad(biases, (1, 0)))]
        return Network(encoder, [(w.astype(np.float32), b.astype(np.float32)) for w, b in layers])
