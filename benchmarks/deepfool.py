"""DeepFool against ART's, on one network and the same rows of NSL-KDD. Needs torch and ART.

Both may move every column with no bounds, since ART cannot keep rows valid.
"""

import time

import numpy as np
import torch
from art.attacks.evasion import DeepFool as ArtDeepFool
from art.estimators.classification import PyTorchClassifier
from common import KDD_TRAIN, row

from ld50.attacks.evasion import DeepFool
from ld50.attacks.space import Space
from ld50.data.load import load
from ld50.models.mlp import MLP

ROWS = 10_000


def in_torch(network):
    layers = []
    for weights, biases in network.layers:
        linear = torch.nn.Linear(*weights.shape)
        linear.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(biases)})
        layers += [linear, torch.nn.ReLU()]
    shape = (len(network.layers[0][0]),)
    return PyTorchClassifier(
        torch.nn.Sequential(*layers[:-1]), torch.nn.CrossEntropyLoss(), shape, 2
    )


if __name__ == "__main__":
    data = load(KDD_TRAIN).take(np.arange(25_000))
    network = MLP().fit(data, data.y[None], [0])[0].network
    rows = network.encoder.dense(data)[:ROWS]
    y, ones = network.forward(rows)[0].argmax(axis=1), np.ones(rows.shape[1], np.float32)
    space = Space([], np.arange(len(ones)), 0 * ones, ones, -1e9 * ones, 1e9 * ones, ones < 0)
    attacks = {"ld50": lambda: DeepFool().craft(network, space, rows, y)}
    for size in (128, 512, 2048, ROWS):
        art = ArtDeepFool(in_torch(network), 50, 0.02, batch_size=size, verbose=False)
        attacks[f"ART, batches of {size:,}"] = lambda art=art: art.generate(rows)
    row("attack", "rows a second", "fooled", "mean distance")
    for name, attack in attacks.items():
        started = time.perf_counter()
        moved = attack()
        speed = ROWS / (time.perf_counter() - started)
        fooled = (network.forward(moved)[0].argmax(axis=1) != y).mean()
        row(
            name,
            f"{speed:,.0f}",
            f"{fooled:.2%}",
            f"{np.linalg.norm(moved - rows, axis=1).mean():.3f}",
        )
