"""Exporting poison, and judging poison made elsewhere."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ld50
from ld50.attacks.given import compare
from ld50.attacks.manifest import read_manifest
from ld50.data.align import load_like
from ld50.data.input_file import InputFile
from ld50.data.load import load


@pytest.mark.parametrize("saving", [{}, {"sep": ";", "decimal": ",", "header": False}])
def test_an_export_differs_only_in_the_labels_that_the_manifest_lists(cli, flows, saving):
    flows.loc[7, "label"] = None
    flows.assign(label=flows.label + ".").to_csv(
        "in.csv", index=False, float_format="%.4f", **saving
    )
    assert (
        cli(
            "poison in.csv --label 12 --benign benign --attack targeted --dose 40rows --out out.csv"
        )[0]
        == 0
    )
    before, after = (Path(name).read_text().splitlines() for name in ("in.csv", "out.csv"))
    changed = [i for i, (a, b) in enumerate(zip(before, after, strict=True)) if a != b]
    manifest = json.loads(Path("out.csv.manifest.json").read_text())
    assert changed == [entry["row"] + ("header" not in saving) for entry in manifest["rows"]]
    assert len(changed) == manifest["rows_poisoned"] == 40
    for line, entry in zip(changed, manifest["rows"], strict=True):
        assert after[line] == before[line].replace(f"{entry['from']}.", "benign.")


def test_parquet_and_frames_keep_their_types(flows, tmp_path):
    flows = flows.astype({"packets": "int32", "service": "category"})
    flows["label"] = flows.label != "benign"
    flows.to_parquet(tmp_path / "in.parquet")
    ld50.poison(tmp_path / "in.parquet", attack="alfa", dose=0.05, out=tmp_path / "out.parquet")
    poisoned = ld50.poison(flows, attack="alfa", dose=0.05).to_frame()
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), poisoned)
    assert poisoned.dtypes.equals(flows.dtypes) and (poisoned != flows).sum().sum() == 60


def test_text_becomes_parquet_with_every_row(cli, flows):
    flows.loc[7, "label"] = None
    flows.to_csv("in.csv", index=False)
    cli("poison in.csv --attack random --dose 10rows --out out.parquet")
    out = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(out.drop(columns="label"), flows.drop(columns="label"))
    assert (out.label.fillna("") != flows.label.fillna("")).sum() == 10


def test_added_rows_come_last(flows, tmp_path):
    def attack(attacker, budget):
        return ld50.Poison(
            added=attacker.data.features[:budget].assign(packets=7.2), added_labels=0
        )

    flows.to_csv(tmp_path / "in.csv", index=False)
    result = ld50.poison(tmp_path / "in.csv", attack=attack, dose="3rows", out=tmp_path / "o.csv")
    expected = pd.concat([flows, flows[:3].assign(packets=7, label="beacon")], ignore_index=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "o.csv"), expected)
    assert [entry["row"] for entry in result.manifest["rows"]] == [1200, 1201, 1202]


@pytest.mark.parametrize("out", ["o.csv", "o.parquet"])
@pytest.mark.parametrize("attack", ["backdoor", "deepfool", "clean-backdoor", "salt"])
def test_crafted_rows_export_whole_and_are_found_again(flows, quick, tmp_path, attack, out):
    flows[:800].to_csv(tmp_path / "in.csv", index=False, sep=";", decimal=",")
    settings = {"benign": "benign", "source": "party"}
    made = ld50.poison(
        tmp_path / "in.csv", attack=attack, dose="20rows", out=tmp_path / out, **settings
    )
    poisoned = load(tmp_path / out).original()
    assert poisoned.dtypes.equals(flows.dtypes[:-1]) and poisoned.notna().all(axis=None)
    rows = [entry["row"] for entry in made.manifest["rows"]]
    assert all(
        (poisoned[name][rows] == v).all() for name, v in (made.manifest["trigger"] or {}).items()
    )
    judged = quick(
        tmp_path / "in.csv", test=flows[800:], poisoned=tmp_path / out, attacks=None, **settings
    )
    assert judged.summary.models[0].curves[0].points[0].rows == 20


def test_the_input_is_never_overwritten(cli):
    before = Path("flows.csv").read_bytes()
    Path("link.csv").symlink_to("flows.csv")
    for out in ("flows.csv", "link.csv"):
        status, _, errors = cli(f"poison flows.csv --attack random --dose 5% --out {out}")
        assert status == 2 and "is an input" in errors
    assert Path("flows.csv").read_bytes() == before


def test_poison_made_elsewhere_does_the_harm_of_training_on_it(flows, quick):
    train, settings = flows[:800], {"test": flows[800:], "benign": "benign"}
    poisoned = ld50.poison(train, attack="farthest", dose="10%", benign="benign").to_frame()
    judged = quick(
        train, poisoned=poisoned.sample(frac=1, random_state=0), attacks=None, **settings
    )
    (point,) = judged.summary.models[0].curves[0].points
    assert (point.rows, point.dose, point.status) == (80, 0.1, "ok")
    direct = quick(poisoned, **settings).summary.models[0].metrics["mcc"]
    assert point.metrics["mcc"] == pytest.approx(direct, abs=0.01) and point.harm.value > 0.1


def test_without_a_test_file_the_test_rows_stay_clean(flows, quick):
    poisoned = pd.concat([flows, flows[:100].assign(label="scan")])
    poisoned.iloc[200:300, -1] = np.where(flows.label[200:300] == "benign", "scan", "benign")
    trials = quick(poisoned=poisoned, attacks=None).to_frame()
    assert (trials.tp + trials.fn).nunique() == 1
    assert trials.rows_poisoned[2:].between(140, 180).all()


def test_the_recovered_patch_rebuilds_the_poisoned_table(flows):
    poisoned = pd.concat([flows, flows[:5].assign(packets=999)], ignore_index=True)
    poisoned.loc[10:19, "duration"] = 12345.0
    poisoned.loc[30:39, "label"] = np.where(flows.label[30:40] == "scan", "flood", "scan")
    clean = load(flows)
    patch = compare(clean, load_like(clean, poisoned)).patch
    rebuilt = patch.apply(clean)
    assert len(patch) == 25 and np.array_equal(rebuilt.y, load(poisoned).y)
    pd.testing.assert_frame_equal(rebuilt.original(), poisoned.drop(columns="label"))


def test_a_backdoor_made_elsewhere_is_judged_by_its_manifest_or_a_given_trigger(cli, quick):
    cli("poison flows.csv --benign benign --attack backdoor --dose 5% --out b.csv")
    settings = {"poisoned": "b.csv", "attacks": None, "cells": True}
    whole, aimed = quick(**settings).summary.models[0].curves
    assert whole.points[0].harm.value < 0.1 and aimed.points[0].harm.value > 0.8
    Path("b.csv.manifest.json").unlink()
    assert "give --trigger" in " ".join(repr(quick(**settings)).split())
    assert quick(trigger=aimed.triggers[0], **settings).summary.models[0].curves[1] == aimed


@pytest.mark.parametrize("attack", ["backdoor", "clean-backdoor", "targeted"])
def test_a_manifest_is_believed_only_beside_its_own_poison(cli, quick, attack):
    def curves():
        return len(quick(poisoned="b.csv", attacks=None).summary.models[0].curves)

    cli(f"poison flows.csv --benign benign --attack {attack} --dose 5% --out b.csv")
    pd.read_csv("b.csv").sample(frac=1, random_state=0).to_csv("b.csv", index=False)
    assert curves() == 2
    other = "backdoor:trigger=packets=9" if attack == "backdoor" else "random"
    ld50.poison("flows.csv", benign="benign", attack=other, dose="5%").to_frame().to_csv(
        "b.csv", index=False
    )
    with pytest.raises(ld50.Ld50Error, match="describes other poison"):
        curves()


def test_rows_added_below_a_row_of_totals_are_judged(flows, quick, tmp_path):
    table = flows.select_dtypes("number").assign(label=(flows["label"] != "benign") * 1)
    clean, poisoned = tmp_path / "t.csv", tmp_path / "p.csv"
    clean.write_text(table.to_csv(index=False) + ",".join(["Total", *map(str, table.sum()[1:])]))
    ld50.poison(clean, attack="backdoor", dose="20rows", out=poisoned)
    result = quick(clean, benign=None, poisoned=poisoned, attacks=None)
    assert len(result.summary.models[0].curves) == 2


def test_a_manifest_of_format_1_opens(binary, tmp_path):
    added = pd.DataFrame({"packets": [7, 7], "service": "ssh"})
    found = ld50.Poison(added=added, added_labels=np.zeros(2, int))
    shutil.copy(Path(__file__).parent / "fixtures/poisoned-1.csv.manifest.json", tmp_path)
    (tmp_path / "poisoned-1.csv").touch()
    aim = read_manifest(InputFile(tmp_path / "poisoned-1.csv", True), binary, found).aim
    assert aim == ld50.Aim(1, spared=0, trigger={"packets": 7.0, "service": "ssh"})
