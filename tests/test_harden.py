"""Hardening, the model file, and predicting from it."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import ld50
from ld50.models.registry import MODELS

FIXTURES = Path(__file__).parent / "fixtures"
SMALL = {
    "forest": ":n_estimators=5",
    "xgboost": ":n_estimators=5",
    "lightgbm": ":n_estimators=20",
    "mlp": ":widths=8:epochs=30:learning_rate=0.05",
}
HARDEN = "harden flows.csv --benign benign --drop party --jobs 1 --out m.ld50"


def round_trip(tmp_path, table, trust=False, **settings):
    made = ld50.harden(table, out=tmp_path / "m.ld50", **{"defense": "none", "jobs": 1} | settings)
    said = ld50.predict(tmp_path / "m.ld50", table.drop(columns="label"), trust=trust)
    pd.testing.assert_frame_equal(said, made.predict(table))
    return said


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("benign", ["benign", None])
def test_a_saved_model_predicts_as_it_did(tmp_path, flows, name, benign):
    flows["duration"] = flows["duration"].mask(flows.index % 9 == 0)
    said = round_trip(tmp_path, flows, model=name + SMALL.get(name, ""), benign=benign)
    assert ((said["prediction"] == "benign") == (flows["label"] == "benign")).mean() > 0.7
    with zipfile.ZipFile(tmp_path / "m.ld50") as archive:
        assert all(np.load(archive.open(n)).dtype.kind in "iuf" for n in archive.namelist()[:-1])


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "logistic", "threshold": "fpr=1%", "select": "pearson:0.1"},
        {"model": "tree", "defense": "partition:members=5", "threshold": 0.4},
        {"defense": "bagging:members=40"},
        {"model": "logistic", "defense": "threshold", "trusted": "party=factory"},
        {"model": LogisticRegression(), "defense": "partition:members=3"},
    ],
    ids=lambda settings: settings.get("defense", "none"),
)
def test_all_that_is_deployed_is_saved(tmp_path, flows, settings):
    assert round_trip(tmp_path, flows, benign="benign", **settings)["prediction"].nunique() == 2


def squash(frame):
    return np.log1p(frame)


def test_a_users_own_code_needs_trust(tmp_path, flows):
    columns = make_column_transformer(
        (OneHotEncoder(), ["state"]), (FunctionTransformer(squash), ["packets", "bytes_in"])
    )
    model = make_pipeline(columns, LogisticRegression())
    said = round_trip(tmp_path, flows, trust=True, model=model, benign="benign")
    theirs = model.fit(flows, flows["label"] != "benign").predict(flows)
    assert ((said["prediction"] == "attack") == theirs).all()
    with pytest.raises(ld50.Ld50Error, match=r"squash.*--trust"):
        ld50.predict(tmp_path / "m.ld50", flows)


def test_certify_and_predict_a_raw_file(cli, flows):
    status, printed, _ = cli(HARDEN, "--certify", "10", "--json")
    summary = json.loads(printed)
    assert status == 0 and summary["defense"] == "partition:members=150"
    assert next(c for c in summary["certified"] if c["radius"] == 10)["accuracy"] > 0.7
    cli("predict m.ld50 flows.csv --out p.csv")
    said = pd.read_csv("p.csv")
    assert list(said) == ["row", "prediction", "radius"] and 10 < said["radius"].max() < 75
    other = flows.drop(columns=["label", "party"]).assign(service=flows["service"].str.upper())
    for variant, header in ((other.iloc[:, ::-1].rename(columns=str.upper), True), (other, False)):
        variant.to_csv("raw.csv", sep=";", decimal=",", index=False, header=header)
        assert cli("predict m.ld50 raw.csv --out p.csv")[0] == 0
        pd.testing.assert_frame_equal(pd.read_csv("p.csv"), said)


def test_a_model_that_has_lost_a_class_is_refused_with_a_radius_that_works(cli):
    flows = ld50.synthetic_traffic(8000)
    flows[
        (flows["label"] == "benign") | ((flows["label"] == "flood") & (flows.index % 20 == 0))
    ].to_csv("flows.csv", index=False)
    status, _, errors = cli(HARDEN, "--certify", "100")
    assert status == 2 and "'flood'" in errors and not Path("m.ld50").exists()
    assert cli(HARDEN, "--certify", errors.split("--certify ")[1].strip(".\n"))[0] == 0


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--certify 5%", "a number of rows"),
        ("--certify 5 --defense knn", "partition or bagging"),
        ("--defense roni", "needs --trusted"),
        ("--defense knn --trusted party=factory", "no use for --trusted"),
        ("--defense scan:answers=9", "ld50 scan"),
        ("--defense kn", "Did you mean 'knn'"),
        ("--certify 20000", "can bear"),
        ("--out flows.csv", "is an input"),
    ],
)
def test_bad_settings_get_one_message(cli, more, message):
    status, _, errors = cli(f"{HARDEN} {more}")
    assert status == 2 and message in errors and errors.count("\n") == 1


def test_damaged_and_foreign_files_and_missing_columns(cli, flows):
    cli(HARDEN, "--model", "tree", "--defense", "none")
    good = Path("m.ld50").read_bytes()
    with zipfile.ZipFile("m.ld50") as old, zipfile.ZipFile("new.ld50", "w") as new:
        new.writestr("model.json", old.read("model.json").replace(b'"format": 2', b'"format": 3'))
    flipped = good[:99] + bytes([good[99] ^ 1]) + good[100:]
    for content, message in (
        (good[: len(good) // 2], "damaged"),
        (flipped, "damaged"),
        (pickle.dumps(flows), "never opened"),
        (Path("new.ld50").read_bytes(), "newer ld50"),
    ):
        Path("bad.ld50").write_bytes(content)
        status, _, errors = cli("predict bad.ld50 flows.csv --out p.csv")
        assert status == 2 and message in errors and errors.count("\n") == 1
    flows.drop(columns="packets").to_csv("less.csv", index=False)
    assert (
        "lacks columns that flows.csv has: packets" in cli("predict m.ld50 less.csv --out p.csv")[2]
    )
    assert "would be lost" in cli("predict m.ld50 flows.csv --out less.csv")[2]


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("models-*/*.ld50")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_stored_model_files_predict_as_they_did(path):
    expected = pd.read_csv(path.with_name("expected.csv"))
    said = ld50.predict(path, expected)
    assert list(said["prediction"]) == list(expected[path.stem])
    if "radius" in said:
        assert list(said["radius"].fillna(-1)) == list(expected[f"{path.stem} radius"])


def test_frames_and_arrays_that_users_hand_over(flows):
    x, y = flows.select_dtypes("number"), flows["label"] != "benign"
    model = ld50.harden(x, y, model="ridge", defense="none")
    assert model.predict(x[:1].assign(duration=None))["prediction"].dtype == bool
    with pytest.raises(ld50.Ld50Error, match="takes 7 features"):
        model.predict(np.column_stack([x.index, x]))
    with pytest.raises(ld50.Ld50Error, match="no row of 'True'"):
        ld50.harden(x, y, test=(x[~y], y[~y]))
    with pytest.raises(ld50.Ld50Error, match="trusted label '2'"):
        ld50.DefendedClassifier(defense="threshold").fit(x, y * 1, trusted=(x, y + 1))


@pytest.mark.parametrize("settings", [{"model": "logistic", "defense": "none"}, {"certify": 2}])
def test_codes_are_read_as_the_model_has_them_whatever_the_other_rows(tmp_path, settings):
    rng = np.random.default_rng(0)
    codes = rng.choice(["001", "002", "010", "1.10", "1.1", "V10"], 1500)
    sick = np.isin(codes, ["001", "010", "1.10"])
    frame = pd.DataFrame({"code": codes, "v": rng.random(1500), "label": sick * 1})
    model = ld50.harden(frame, **settings)
    for rows in ("001 010 1.10 1.1 002", "001 010 1.10 1.1 V10", "1 10 1.10 1.1 2.0"):
        new = pd.DataFrame({"code": rows.split(), "v": 0.5})
        new.to_csv(tmp_path / "new.csv", index=False)
        for given in (new, tmp_path / "new.csv"):
            assert list(model.predict(given)["prediction"]) == [1, 1, 1, 0, 0]
    assert "Most cells of 'code'" in model.predict(new.assign(code="Z")).attrs["notes"][0]
