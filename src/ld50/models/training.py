"""Train networks in JAX. All the steps of an epoch are one compiled loop.

Arrays are padded to a few sizes, so a table's splits and poisoned copies share one compilation.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ld50.arrays import Floats, Ints
from ld50.data.encode import Encoded

# Read when JAX starts: one core a fit, on the thread that asks, and a GPU that others can share.
os.environ.setdefault("PJRT_NPROC", "1")
os.environ.setdefault("JAX_CPU_ENABLE_ASYNC_DISPATCH", "false")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import optax

Layers = list[tuple[Any, Any]]
History = dict[str, list[float]]
MASK_ROWS = 8  # batches' worth of dropout masks, drawn each epoch; a step takes a random window


@dataclass(frozen=True)
class Recipe:
    widths: tuple[int, ...]  # the last is the number of outputs
    dropout: float
    learning_rate: float
    batch_size: int
    epochs: int
    patience: int | None
    validation: float
    stops_on_training: bool


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def _scores(layers: Layers, numbers: Any, places: Any, masks: Sequence[Any] | None) -> Any:
    """`places` are the first layer's rows that categories pick out; past its end, none."""
    (first, bias), *rest = layers
    values = numbers @ first[: numbers.shape[1]] + bias
    for column in places.T:
        values += first.at[column].get(mode="fill", fill_value=0)
    for position, (weights, bias) in enumerate(rest):
        values = jax.nn.relu(values)
        values = (values if masks is None else values * masks[position]) @ weights + bias
    return values


def batch_loss(layers: Layers, rows: tuple[Any, ...], masks: Sequence[Any] | None) -> Any:
    """The weighted mean loss; and the sums of loss, right answers and weight."""
    numbers, places, y, weights = rows
    scores = _scores(layers, numbers, places, masks)
    if scores.shape[1] == 1:
        losses, said = optax.sigmoid_binary_cross_entropy(scores[:, 0], y), scores[:, 0] > 0
    else:
        losses, said = optax.softmax_cross_entropy_with_integer_labels(scores, y), scores.argmax(1)
    sums = jnp.stack([losses @ weights, (said == y) @ weights, weights.sum()])
    return sums[0] / jnp.maximum(sums[2], 1e-12), sums


def _epoch(
    rate: float, learn: bool, table: Any, steps: Any, state: Any, order: Any, fit: Any, noise: Any
) -> Any:
    """`order` is (steps, batch), in which the last row of the table, of weight 0, is padding."""
    pools, windows = noise

    def step(i: Any, carried: Any) -> Any:
        (layers, moments), totals = carried
        rows = tuple(array[order[i]] for array in (*table, *fit))
        if not learn:
            return carried[0], totals + batch_loss(layers, rows, None)[1]
        masks = [jax.lax.dynamic_slice_in_dim(pool, windows[i], order.shape[1]) for pool in pools]
        slopes, sums = jax.grad(batch_loss, has_aux=True)(layers, rows, masks or None)
        changes, moments = optax.adam(rate).update(slopes, moments)
        return (optax.apply_updates(layers, changes), moments), totals + sums

    return jax.lax.fori_loop(0, steps, step, (state, jnp.zeros(3)))


@partial(jax.jit, static_argnums=(0, 1))
def _epochs(rate: float, learn: bool, table: Any, steps: Any, *each: Any) -> Any:
    """An epoch of every network. Each of `each` has a first axis of networks."""
    one = partial(_epoch, rate, learn, table, steps)
    if len(each[1]) > 1:
        return jax.vmap(one)(*each)
    return jax.tree.map(lambda a: a[None], one(*jax.tree.map(lambda a: a[0], each)))


def train_networks(
    recipe: Recipe,
    encoded: Encoded,
    labels: Ints,
    weights: Sequence[Floats | None],
    seeds: Sequence[int],
) -> list[tuple[Layers, History]]:
    count, numeric = encoded.numbers.shape
    inputs, size = numeric + sum(encoded.levels), _padded(count + 1)
    spare = -inputs % 32
    starts = numeric + np.cumsum([0, *encoded.levels[:-1]])[: len(encoded.levels)]
    places = np.where(encoded.codes < 0, inputs + spare, encoded.codes + starts).astype(np.int32)

    def pad(array: Any) -> Any:
        return np.concatenate([array, np.zeros((size - count, *array.shape[1:]), array.dtype)])

    table = jax.device_put((pad(encoded.numbers), pad(places)))
    masses = [pad(np.ones(count) if w is None else w).astype(np.float32) for w in weights]
    fit = jax.device_put((np.array([pad(y.astype(np.int32)) for y in labels]), np.array(masses)))
    rngs = [np.random.default_rng(seed) for seed in seeds]
    layers = _stacked([_start(rng, (inputs, *recipe.widths), spare) for rng in rngs])
    state = (layers, jax.vmap(optax.adam(recipe.learning_rate).init)(layers))
    shuffled = [rng.permutation(count) for rng in rngs]
    held = int(recipe.validation * count)
    watches = [_Watch(recipe) for _ in seeds]

    def run(learn: bool, rows: list[Ints]) -> tuple[Any, Floats]:
        batch = min(recipe.batch_size, size)
        flat = np.full((len(rows), -(-size // batch) * batch), size - 1, np.int32)
        flat[:, : len(rows[0])] = rows
        order = flat.reshape(len(rows), -1, batch)
        noise = _stacked([_noise(rng, recipe, order.shape[1:]) for rng in rngs])
        steps = -(-len(rows[0]) // batch)
        after, sums = _epochs(recipe.learning_rate, learn, table, steps, state, order, fit, noise)
        return after, np.asarray(sums)[:, :2] / np.maximum(np.asarray(sums)[:, 2:], 1e-12)

    for _ in range(recipe.epochs):
        turn: list[Ints] = [
            rng.permutation(rows[held:]) for rng, rows in zip(rngs, shuffled, strict=True)
        ]
        state, seen = run(True, turn)
        unseen = run(False, [rows[:held] for rows in shuffled])[1] if held else None
        for i, watch in enumerate(watches):
            watch.note(state[0], seen[i], None if unseen is None else unseen[i])
        if all(watch.stopped for watch in watches):
            break
    return [(_taken(watch.layers, i, inputs), watch.history) for i, watch in enumerate(watches)]


class _Watch:
    """One network's history, and the layers to keep."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.best, self.waited = recipe, np.inf, 0
        self.history: History = {}
        self.layers: Layers = []

    @property
    def stopped(self) -> bool:
        return self.waited == self.recipe.patience

    def note(self, layers: Layers, seen: Floats, unseen: Floats | None) -> None:
        if self.stopped:
            return
        for prefix, values in (("", seen), ("validation_", unseen)):
            for name, value in zip(
                ("loss", "accuracy"), () if values is None else values, strict=False
            ):
                self.history.setdefault(prefix + name, []).append(float(value))
        loss = float((seen if unseen is None or self.recipe.stops_on_training else unseen)[0])
        self.waited += 1
        if self.recipe.patience is None or loss < self.best or not self.layers:
            self.layers, self.best, self.waited = layers, loss, 0


def _padded(count: int) -> int:
    return int(2 ** np.ceil(np.log2(count)))


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *trees)


def _start(rng: np.random.Generator, sizes: tuple[int, ...], spare: int) -> Layers:
    """Uniform in plus or minus one over the root of the inputs, as PyTorch starts."""
    layers = [
        (rng.uniform(-1, 1, (a, b)) / a**0.5, rng.uniform(-1, 1, b) / a**0.5)
        for a, b in pairwise(sizes)
    ]
    layers[0] = (np.pad(layers[0][0], ((0, spare), (0, 0))), layers[0][1])
    return [(weights.astype(np.float32), bias.astype(np.float32)) for weights, bias in layers]


def _noise(rng: np.random.Generator, recipe: Recipe, shape: tuple[int, ...]) -> Any:
    steps, batch = shape
    rows = min(MASK_ROWS, 1 + steps // 2) * batch
    pools = [
        (rng.random((rows, width), np.float32) >= recipe.dropout) / np.float32(1 - recipe.dropout)
        for width in (recipe.widths[:-1] if recipe.dropout else ())
    ]
    return pools, rng.integers(1 + rows - batch, size=steps, dtype=np.int32)


def _taken(layers: Layers, network: int, inputs: int) -> Layers:
    (first, bias), *rest = [(np.asarray(w)[network], np.asarray(b)[network]) for w, b in layers]
    return [(first[:inputs], bias), *rest]
