"""Boosted trees. The rows are binned once, and each fit only swaps the labels."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ld50.arrays import Floats, Ints
from ld50.data.dataset import Dataset
from ld50.data.encode import Encoded, Encoder
from ld50.errors import SettingError
from ld50.models.base import Fitted, Portable, Prediction, Predictor, cells, outputs
from ld50.models.classic import LibraryModel
from ld50.models.folding import Folding

CELLS_AT_ONCE, PARTS_KEPT = 8_000_000, 4
FEWEST_ORDERED = 20_000  # rows; fewer lie in the processor's cache in any order


class BoostedModel(LibraryModel):
    def fit(self, train: Dataset, labels: Ints, seeds: Sequence[int]) -> list[Fitted]:
        return [self.boost(train, y, seed) for y, seed in zip(labels, seeds, strict=True)]

    @abstractmethod
    def boost(self, train: Dataset, y: Ints, seed: int) -> Fitted:
        """One fit, on the shared bins."""

    def binned(self, train: Dataset, make: Callable[[], Any], ordered: bool = False) -> Any:
        """Labels are set in place, so each thread has its own. Class weights can move the bins."""
        if self.class_weight is not None:
            return make()
        return train.shared((self.title, threading.get_ident(), ordered), make)

    def order(self, train: Dataset, y: Ints, rows: Dataset) -> Ints | None:
        """With like rows side by side, the same trees grow a quarter sooner.

        That takes a second matrix, which pays where many sets of flipped labels will share it.
        """
        if self.seeded or self.class_weight is not None or np.array_equal(y, train.y):
            return None
        encoded = Encoder.of(train).encode(rows)
        if len(rows) < FEWEST_ORDERED or not _is_kept(encoded):
            return None
        return rows.shared("like rows", lambda: _like_with_like(encoded))

    @property
    def rounds(self) -> int:
        return int(self.settings.get("n_estimators", 100))

    @property
    def parameters(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings.items() if key != "n_estimators"}

    @property
    def seeded(self) -> bool:
        return bool(self.settings)  # the defaults draw nothing at random

    def seconds(self, train: Dataset) -> float:
        return (3e-4 + 4e-9 * cells(train)) * self.rounds * outputs(train)


class XGBoost(BoostedModel):
    """XGBoost's gradient-boosted trees.

    The zeros of one-hot columns and flags are passed as missing. XGBoost skips them and finds the
    same splits, so the trees are the same and come several times sooner.
    """

    name = "xgboost"

    def classifier(self) -> Any:
        from xgboost import XGBClassifier

        return XGBClassifier()

    def folding(self, train: Dataset) -> Folding | None:
        return None if "subsample" in self.settings else Folding.of(train)

    def check(self, train: Dataset) -> None:
        super().check(train)
        method, booster = self.settings.get("tree_method"), self.settings.get("booster")
        if method in ("exact", "approx") or booster == "gblinear":
            raise SettingError(
                f"{self.title}: the built-in grows trees on shared bins. Give the same settings to "
                "xgboost.XGBClassifier."
            )

    def boost(self, train: Dataset, y: Ints, seed: int) -> Fitted:
        import xgboost

        encoder = Encoder.of(train)
        floors = train.shared("floors", lambda: _floors(encoder.encode(train).numbers))
        rows, labels, weights = self.targets(train, y)

        def bin_rows() -> Any:
            """The bins are always those of all the rows."""
            parts, most = partial(_holed, encoder, floors), self.settings.get("max_bin")
            whole = _bins(partial(parts, train), self.row_weights(train, y), max_bin=most)
            return (
                whole
                if rows is train
                else _bins(partial(parts, rows), None, max_bin=most, ref=whole)
            )

        binned = self.binned(train, bin_rows)
        if (order := self.order(train, y, rows)) is not None:
            ((_, matrix),), plain = _holed(encoder, floors, rows), binned
            binned = self.binned(
                train, lambda: xgboost.QuantileDMatrix(matrix[order], ref=plain, nthread=1), True
            )
            labels, weights = labels[order], None if weights is None else weights[order]
        binned.set_info(label=labels, weight=weights)
        parameters = (
            xgboost_task(len(train.classes)) | {"seed": seed} | self.parameters | {"nthread": 1}
        )
        booster = xgboost.train(parameters, binned, self.rounds)

        def export() -> Portable:
            trees = np.frombuffer(booster.save_raw("ubj"), np.uint8)
            return Portable(self.name, {"booster": trees, "floors": floors}, encoder=encoder)

        return Fitted(partial(_margins, booster, encoder, floors), export=export)

    @staticmethod
    def restore(saved: Portable) -> Predictor:
        import xgboost

        assert saved.encoder is not None
        booster = xgboost.Booster(model_file=bytearray(saved.arrays["booster"].tobytes()))
        return partial(_margins, booster, saved.encoder, saved.arrays["floors"])


def xgboost_task(classes: int) -> dict[str, Any]:
    if classes > 2:
        return {"objective": "multi:softprob", "num_class": classes}
    return {"objective": "binary:logistic"}


def _margins(booster: Any, encoder: Encoder, floors: Floats, rows: Dataset) -> Prediction:
    parts = (matrix for _, matrix in _holed(encoder, floors, rows))
    return Prediction.of_scores(
        np.concatenate([booster.inplace_predict(part, predict_type="margin") for part in parts])
    )


def _holed(encoder: Encoder, floors: Floats, rows: Dataset) -> Iterator[tuple[slice, Floats]]:
    """The matrix, which is kept; or of a large table its parts, which are not."""
    encoded = encoder.encode(rows)

    def make(part: slice) -> Floats:
        dense = encoded.part(part).dense(absent=np.nan)
        numbers = dense[:, : len(floors)]
        numbers[numbers < floors] = np.nan
        return dense

    step = _rows_at_once(encoded)
    if _is_kept(encoded):
        yield slice(None), rows.shared((encoder, "holed"), lambda: make(slice(None)))
    else:
        yield from ((part := slice(i, i + step), make(part)) for i in range(0, len(rows), step))


def _rows_at_once(encoded: Encoded) -> int:
    return max(1, CELLS_AT_ONCE // (encoded.numbers.shape[1] + sum(encoded.levels)))


def _is_kept(encoded: Encoded) -> bool:
    return len(encoded.numbers) <= PARTS_KEPT * _rows_at_once(encoded)


def _like_with_like(encoded: Encoded) -> Ints:
    """Sorted by the side of each column's median that a row is on; evenly split columns first."""
    sides = np.hstack(
        [part > np.median(part[::20], 0) for part in (encoded.numbers, encoded.codes)]
    )
    even = np.argsort(np.abs(sides.mean(axis=0) - 0.5), kind="stable")[:64]
    return np.lexsort(np.packbits(sides[:, even], axis=1).T[::-1])


def _bins(
    parts: Callable[[], Iterator[tuple[slice, Floats]]], weights: Floats | None, **settings: Any
) -> Any:
    import xgboost

    class Parts(xgboost.DataIter):  # type: ignore[misc]
        def reset(self) -> None:
            self.left = parts()

        def next(self, take: Callable[..., None]) -> bool:
            for rows, matrix in self.left:
                take(data=matrix, weight=None if weights is None else weights[rows])
                return True
            return False

    source = Parts()
    source.reset()
    return xgboost.QuantileDMatrix(source, nthread=1, **settings)


def _floors(numbers: Floats) -> Floats:
    """For a column of two values the higher, at which any split must be; else minus infinity."""
    low, high = numbers.min(axis=0), numbers.max(axis=0)
    flags = ((numbers == low) | (numbers == high)).all(axis=0)
    return np.where(flags, np.where(low < high, high, np.inf), -np.inf)


class LightGBM(BoostedModel):
    """LightGBM's gradient-boosted trees; needs the `lightgbm` extra."""

    name = "lightgbm"

    def classifier(self) -> Any:
        try:
            from lightgbm import LGBMClassifier
        except ImportError:
            raise SettingError("LightGBM is not installed. Run: pip install lightgbm") from None
        return LGBMClassifier()

    def boost(self, train: Dataset, y: Ints, seed: int) -> Fitted:
        import lightgbm

        encoder = Encoder.of(train)
        task: dict[str, Any] = {"objective": "binary"}
        if outputs(train) > 1:
            task = {"objective": "multiclass", "num_class": outputs(train)}
        # Left to itself, LightGBM picks a histogram layout by timing both, which changes rounding.
        fixed = {"num_threads": 1, "verbose": -1, "force_row_wise": True, "data_random_seed": 1}
        parameters = task | {"seed": seed} | self.parameters | fixed
        weights = self.row_weights(train, y)

        def bin_rows(rows: Ints | slice, like: Any = None) -> Any:
            weight = None if weights is None else weights[rows]
            matrix = encoder.dense(train)[rows]
            return lightgbm.Dataset(matrix, y[rows], like, weight, params=parameters).construct()

        binned = self.binned(train, partial(bin_rows, slice(None)))
        if (order := self.order(train, y, train)) is not None:
            binned, y = self.binned(train, partial(bin_rows, order, binned), True), y[order]
        booster = lightgbm.train(parameters, binned.set_label(y), self.rounds)

        def export() -> Portable:
            trees = np.frombuffer(booster.model_to_string().encode(), np.uint8)
            return Portable(self.name, {"booster": trees}, encoder=encoder)

        return Fitted(partial(_raw_scores, booster, encoder.dense), export=export)

    @staticmethod
    def restore(saved: Portable) -> Predictor:
        LightGBM().classifier()  # says how to install it
        import lightgbm

        booster = lightgbm.Booster(model_str=saved.arrays["booster"].tobytes().decode())
        return partial(_raw_scores, booster, saved.dense)


def _raw_scores(booster: Any, dense: Callable[[Dataset], Floats], rows: Dataset) -> Prediction:
    return Prediction.of_scores(booster.predict(dense(rows), raw_score=True, num_threads=1))
