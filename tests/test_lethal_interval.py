"""Intervals of LD50 cover, for backdoors too."""

import numpy as np
import pytest

import ld50
from ld50.study.lethal_interval import compute_dose_interval


@pytest.mark.parametrize("repeat_count", [2, 3, 5])
def test_intervals_cover_a_known_ld50(repeat_count):
    """Each table, and each repeat on it, shifts a logistic curve whose LD50 is 3%."""
    rng, doses, covered_count = np.random.default_rng(0), np.geomspace(0.001, 0.3, 25), 0
    for _ in range(200):
        shifts = rng.normal(0, 0.15) + rng.normal(0, 0.3, repeat_count)
        harm = 1 / (1 + np.exp(-2 * (np.log(doses / 0.03)[:, None] - shifts)))
        draws = rng.integers(repeat_count, size=(200, repeat_count - 1))
        resampled = np.column_stack([harm.mean(axis=1), harm[:, draws].mean(axis=2)])
        low, high = compute_dose_interval(doses, resampled, harm, 0.5)
        covered_count += low <= 0.03 <= high
    assert covered_count >= (170 if repeat_count == 2 else 180)


def test_backdoor_intervals_cover_the_median_of_independent_tables():
    settings = {"benign": "benign", "models": "tree", "attacks": "backdoor", "stealth": False}
    studies = (
        ld50.assess(ld50.synthetic_traffic(600, 100 + seed), seed=seed, jobs=1, **settings)
        for seed in range(20)
    )
    doses = [study.summary.models[0].curves[0].ld50 for study in studies]
    median = np.median([lethal.dose or np.inf for lethal in doses])
    assert sum(lethal.low <= median <= (lethal.high or np.inf) for lethal in doses) >= 18
