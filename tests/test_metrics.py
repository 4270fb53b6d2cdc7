import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from ld50.models.base import Prediction
from ld50.study.metrics import Truth, ranking_scores, report
from ld50.study.score import Metric

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def case(seed, classes):
    rng = np.random.default_rng(seed)
    y = np.append(np.arange(classes), rng.integers(classes, size=60))
    scores = (rng.normal(size=(len(y), classes)) + np.eye(classes)[y]).round(0)  # many ties
    return y, Prediction.of_scores(scores), rng.uniform(0.1, 2, len(y))


@given(st.integers(0, 10_000), st.integers(2, 4))
def test_every_metric_is_scikit_learns(seed, classes):
    y, said, w = case(seed, classes)
    ours = report(Truth(y, w[:, None], classes), said, benign=0)
    two = classes == 2
    average = {"average": "binary" if two else "macro", "sample_weight": w}
    hot, scores = y if two else np.eye(classes)[y], ranking_scores(said).squeeze()
    tn, fp, fn, tp = sk.confusion_matrix(y > 0, said.labels > 0, sample_weight=w).ravel()
    assert ours == pytest.approx(
        {
            "accuracy": sk.accuracy_score(y, said.labels, sample_weight=w),
            "balanced_accuracy": sk.balanced_accuracy_score(y, said.labels, sample_weight=w),
            "precision": sk.precision_score(y, said.labels, **average),
            "recall": sk.recall_score(y, said.labels, **average),
            "f1": sk.f1_score(y, said.labels, **average),
            "mcc": sk.matthews_corrcoef(y, said.labels, sample_weight=w),
            "roc_auc": sk.roc_auc_score(hot, scores, sample_weight=w),
            "average_precision": sk.average_precision_score(hot, scores, sample_weight=w),
            "mse": sk.brier_score_loss(y, said.chances, sample_weight=w, scale_by_half=True),
            **{"tn": tn, "fp": fp, "fn": fn, "tp": tp, "fpr": fp / (fp + tn)},
        }
    )


@given(st.integers(0, 10_000), st.sampled_from([0.01, 0.1, 0.3]))
def test_recall_at_a_false_positive_rate(seed, rate):
    y, said, w = case(seed, 2)
    fpr, tpr, _ = sk.roc_curve(y, said.positive, sample_weight=w, drop_intermediate=False)
    metric, truth = Metric.parse(f"recall@fpr={rate}"), Truth(y, w[:, None], 2)
    assert metric.score(truth, said.labels, ranking_scores(said)) == pytest.approx(
        tpr[fpr <= rate].max()
    )


@pytest.mark.parametrize(
    "name", ["mcc", "balanced_accuracy", "average_precision", "roc_auc", "recall@fpr=5%"]
)
def test_chance_is_what_a_blind_model_gets(name):
    rng = np.random.default_rng(0)
    truth = Truth((rng.random(50_000) < 0.2).astype(int), np.ones((50_000, 1)), 2)
    said, metric = Prediction.of_scores(rng.normal(size=50_000)), Metric.parse(name)
    blind = (truth, said.labels, ranking_scores(said) if metric.ranked else None)
    assert metric.score(*blind) == pytest.approx(metric.chance(*blind), abs=0.01)
