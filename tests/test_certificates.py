"""Certificates against brute force."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

from ld50.api.arguments import victims
from ld50.data.align import Template
from ld50.data.load import load
from ld50.data.options import DataOptions, StatedSchema
from ld50.defenses.base import Defender
from ld50.defenses.certificates import bagging_radius, bagging_shifts, partition_radius, plurality
from ld50.defenses.ensembles import Partition

KINDS = {"x": "number", "word": "category"}
SCHEMA = StatedSchema(
    label="label",
    multiclass=True,
    columns=[{"name": name, "kind": kind, "role": "feature"} for name, kind in KINDS.items()],
)
PROBES = pd.DataFrame(
    itertools.product([-3, 0, 0.5, 1, 4, None], ["tcp", "udp", "new"]), columns=[*KINDS]
)


def tiny(seed, rows):
    """Few values, so that members tie; and spellings that a reader merges."""
    rng = np.random.default_rng(seed)
    x = rng.choice([-3, -2, -1, 0, 1, 2, 3, 4], rows) + rng.integers(3, size=rows) / 4
    label = np.where((x > 0.4) ^ (rng.random(rows) < 0.1), "m", "d")
    return list(zip(x, rng.choice(["tcp", "udp", "TCP"], rows), label, strict=True))


def vote(rows, model, members):
    """Labels, radii and votes for the probes, after training from scratch."""
    data = load(pd.DataFrame(rows, columns=[*KINDS, "label"]), options=DataOptions(schema=SCHEMA))
    defender = Defender(data, data.y, victims([model], None, None)[0], 0)
    said = Partition(members=members).fit(defender).predict(Template.of(data).load(PROBES))
    return np.array(data.classes)[said.labels], said.radius


def changes(rows):
    """Each removal and relabelling; additions with new categories, classes and extremes."""
    for i, (x, word, label) in enumerate(rows):
        yield [*rows[:i], *rows[i + 1 :]]
        for other in {"a", "d", "m"} - {label}:
            yield [*rows[:i], (x, word, other), *rows[i + 1 :]]
    for row in itertools.product([-1e9, 0.5, np.nan], ["TCP", "new"], "adz"):
        yield [row, *rows]


@pytest.mark.parametrize(
    ("model", "size", "members"), [("ridge", 14, 3), ("ridge", 18, 9), ("tree", 12, 3)]
)
def test_no_single_change_alters_a_certified_prediction(model, size, members):
    rows = next(t for seed in range(50) if vote(t := tiny(seed, size), model, members)[1].any())
    labels, radius = vote(rows, model, members)
    altered = np.array([vote(other, model, members)[0] != labels for other in changes(rows)])
    assert not altered[:, radius >= 1].any()
    assert altered.any() or radius.all()  # the search can find a change where there is one


def test_no_run_of_changes_within_the_radius_alters_a_prediction():
    rows, rng = tiny(1, 110), np.random.default_rng(0)
    labels, radius = vote(rows, "ridge", 9)
    assert radius.max() >= 3
    for _ in range(12):
        other = rows
        for count in range(1, radius.max() + 1):
            options = list(changes(other))
            other = options[rng.integers(len(options))]
            assert (vote(other, "ridge", 9)[0] == labels)[radius >= count].all()


@pytest.mark.parametrize("model", ["ridge", "logistic", "forest:n_estimators=3"])
def test_the_order_of_the_rows_changes_nothing(model):
    rows = tiny(2, 40)
    np.testing.assert_equal(vote(rows, model, 4), vote(rows[::-1], model, 4))


def test_an_empty_cell_among_long_integers_moves_no_other_row():
    rows = [(2**60 + 999 * n, word, label) for n, (_, word, label) in enumerate(tiny(3, 60))]
    before, after = (vote(table, "ridge", 9)[1] for table in (rows, [*rows, (None, "tcp", "d")]))
    assert np.abs(before - after).max() <= 1


def test_the_radius_is_the_most_that_any_members_can_be_swayed():
    """Over all votes of up to 7 members. Classes 0 to 2 exist; a new one sorts first."""
    ranks = np.array([2, 0, 1])
    for votes in (v for v in itertools.product(range(8), repeat=3) if 0 < sum(v) <= 7):
        winner = plurality(np.array([votes]), ranks)[0]
        states, steps = {(*votes, 0, 2)}, 0  # with a new class, and two members that abstain
        while all(
            plurality(np.array([s[:4]]), np.append(ranks + 1, 0))[0] == winner for s in states
        ):
            moves = itertools.product(states, itertools.permutations(range(5), 2))
            states = {
                tuple(np.add(s, np.eye(5, dtype=int)[to] - np.eye(5, dtype=int)[source]))
                for s, (source, to) in moves
                if s[source]
            }
            steps += 1
        assert partition_radius(np.array([votes]), ranks)[0] == steps - 1


@pytest.mark.parametrize(("size", "rows"), [(1, 9), (2, 12), (5, 40), (30, 300)])
def test_bagging_shifts_are_the_worst_over_all_sizes(size, rows):
    worst = [
        max(
            (n / rows) ** size - 2 * ((max(rows, n) - r) / rows) ** size + 1
            for n in range(rows - r, rows + r + 1)
        )
        for r in range(rows // 4)
    ]
    np.testing.assert_allclose(bagging_shifts(size, rows)[: len(worst)], worst, atol=1e-12)


def test_bagging_is_sound_for_a_learner_whose_votes_are_known_exactly():
    """A member says 0 unless its three rows hold a bad one: the worst that poison can do."""
    rows, size, members = 60, 3, 20_000
    for bad in (0, 2, 5, 11):
        share = (1 - bad / rows) ** size
        said = np.random.default_rng(bad).binomial(members, share)
        radius = bagging_radius(np.array([[said, members - said]]), members, size, rows, 0.999)[0]
        exact = math.ceil(rows * (1 - 0.5 ** (1 / size)) - bad) - 1
        assert exact - 3 <= radius <= exact
    assert bagging_radius(np.array([[50, 50]]), 100, size, rows, 0.999)[0] == -1
