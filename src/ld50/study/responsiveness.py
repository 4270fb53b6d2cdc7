"""Check that a user's model learns from its training labels. One that does not looks immune."""

import warnings
from dataclasses import replace

import numpy as np

from ld50.arrays import Ints
from ld50.errors import ModelError
from ld50.models.victim import Victim
from ld50.study.metrics import Tally
from ld50.study.plan import Plan, is_built_in
from ld50.study.trial import explain

MIN_CORRELATION = 0.1
MIN_HARM = 0.1  # that wrong labels on every row must do


def check_responsiveness(plan: Plan, victim: Victim) -> None:
    """Raise `ModelError` if a fit on wrong labels predicts as well as one on the true labels."""
    if is_built_in(victim.model):
        return
    stage = plan.stage(0)
    # Rotating the sorted labels keeps each class's size, and as few true labels as possible.
    order = np.random.default_rng(plan.seed).permutation(len(stage.train))
    order = order[np.argsort(stage.train.y[order], kind="stable")]
    wrong_labels = stage.train.y.copy()
    wrong_labels[order] = np.roll(wrong_labels[order], stage.train.counts.max())
    wrong_score = _score_fit(plan, victim, wrong_labels)
    if wrong_score <= 0:
        return
    true_score = _score_fit(plan, victim, stage.train.y)
    if wrong_score == true_score or wrong_score > max(MIN_CORRELATION, (1 - MIN_HARM) * true_score):
        raise ModelError(
            f"{victim.model.title} does not respond to its training labels: its MCC is "
            f"{wrong_score:.2f} after a fit on wrong labels, and {true_score:.2f} on the true "
            "ones. A gate would pass it whatever the poison. Give a model whose fit() trains it."
        )


def _score_fit(plan: Plan, victim: Victim, labels: Ints) -> float:
    """Return the test MCC after a fit on `labels`."""
    stage, random_state = plan.stage(0), np.random.get_state()
    try:
        with warnings.catch_warnings(action="ignore"):
            fits = replace(victim, threshold=None).fit(
                stage.train, labels[None], [plan.trial_seed(0)]
            )
            return float(Tally(stage.truth, fits[0].predict(stage.test).labels).mcc()[0])
    except Exception as error:
        raise ModelError(f"The model '{victim.model.title}' failed: {explain(error)}") from error
    finally:
        np.random.set_state(random_state)
