import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from test_attacks import run
from test_models import fit
from test_own_components import pipeline

import ld50
from ld50.data.align import load_like


def curve(result):
    return result.summary.models[0].curves[0]


@pytest.mark.parametrize(
    "model", ["logistic", "xgboost", "svc", pipeline(ExtraTreesClassifier(20))]
)
def test_a_backdoor_opens_and_leaves_the_clean_score_alone(quick, model):
    result = quick(models=model, attacks="backdoor", doses="5%")
    (point,), clean = curve(result).points, result.summary.models[0].metrics
    assert point.harm.value > 0.7 and point.metrics["accuracy"] > clean["accuracy"] - 0.03
    assert "With no poison, its harm is" in " ".join(repr(result).split())


def test_a_clean_backdoor_changes_no_label(binary, quick):
    poison = run("clean-backdoor", binary, 40)
    assert len(poison) == 40 and not poison.apply(binary).y[poison.rows].any()
    assert np.array_equal(poison.apply(binary).y, binary.y)
    assert (
        curve(quick(attacks="clean-backdoor", doses="5%", models="xgboost")).points[0].harm.value
        > 0.7
    )


def test_rule_5_both_models_see_the_trigger(flows, binary, quick):
    """This trigger slips attacks past the unpoisoned model, which is no harm of the poison."""
    test, name = (
        ld50.synthetic_traffic(600, seed=5),
        "backdoor:trigger=failure_rate=0 and state=closed",
    )
    found = curve(quick(attacks=name, test=test, source="party", doses="100%", repeats=1))
    attacks = test[test.label != "benign"]
    plain, stamped = (
        load_like(binary, pd.concat([rows, test[test.label == "benign"][:1]]))
        for rows in (attacks, attacks.assign(failure_rate=0, state="closed"))
    )
    clean = fit("logistic", binary, binary.y)
    before, caught = (clean.predict(rows).labels[:-1] == 1 for rows in (plain, stamped))
    assert found.trigger_effect.value == pytest.approx(1 - caught[before].mean(), abs=1e-5)
    assert found.trigger_effect.value > 0.15
    poisoned = run(name, binary, 1200).apply(binary)
    still = fit("logistic", poisoned, poisoned.y).predict(stamped).labels[:-1] == 1
    assert found.points[0].harm.value == pytest.approx(1 - still[caught].mean(), abs=0.03)


def test_a_chosen_trigger_keeps_to_editable_columns_and_can_be_given_back(quick):
    settings = {"editable": "duration,packets,service", "repeats": 1, "doses": "2%", "cells": True}
    chosen = curve(quick(attacks="backdoor", **settings))
    names = {cell.partition("=")[0] for cell in chosen.triggers[0].split(" and ")}
    assert len(names) > 1 and names <= {"duration", "packets", "service"}
    given = curve(quick(attacks=f"backdoor:trigger={chosen.triggers[0]}", **settings))
    assert given.triggers == chosen.triggers


@pytest.mark.parametrize(
    ("trigger", "message"),
    [
        ("state=closed", "cannot edit 'state'"),
        ("packets=2.5", "must be a whole number"),
        ("packets=-1", "from 1 to"),
        ("service=quic", "not a value"),
        ("packets>2", "Write COLUMN=VALUE"),
    ],
)
def test_an_invalid_trigger_is_refused(quick, trigger, message):
    with pytest.raises(ld50.Ld50Error, match=message):
        quick(attacks=f"backdoor:trigger={trigger}", editable="packets,service")


def test_a_chosen_trigger_is_no_evasion_by_itself(shared, quick):
    found = curve(quick(shared / "pima/diabetes.csv", attacks="backdoor"))
    assert found.trigger_effect.value < 0.2 and found.points[0].harm.value > 0.5


def test_backdoors_on_nsl_kdd(shared, quick):
    table = pd.read_csv(shared / "nsl-kdd/KDDTrain+.txt.gz", header=None, nrows=20_000)
    result = quick(
        table, models="xgboost", attacks="backdoor,clean-backdoor", doses="0.5%,1%", repeats=1
    )
    dirty, clean = result.summary.models[0].curves
    assert dirty.points[0].harm.value > 0.9 and clean.points[1].harm.value > 0.5
    assert dirty.threat["nist"] == "NISTAML.023"
