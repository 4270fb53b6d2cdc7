import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import ld50
from ld50.data.encode import Encoder
from ld50.data.load import load
from ld50.data.selection import Selection
from ld50.data.views import views
from ld50.models.registry import resolve_model
from ld50.models.victim import Victim


def test_duplicates_conflicts_and_overlap(flows):
    scans = flows[flows.label == "scan"]
    table = pd.concat([flows, flows.iloc[[0] * 7], scans[-3:].assign(label="flood")])
    fresh = ld50.synthetic_traffic(50, seed=9).assign(service="quic", label="worm")
    test = pd.concat([flows[:20], scans[5:7].assign(label="benign"), fresh])
    found = ld50.inspect(table, test=test).profile
    assert (found.duplicates, found.largest_pile, found.conflicts) == (10, 8, 6)
    assert (found.test.overlap, found.test.conflicts) == (22, 2)
    assert (found.test.new_families, found.test.new_categories) == (["worm"], {"service": ["quic"]})


def test_correlations_are_pandas(flows):
    ours = ld50.inspect(flows, benign="benign").to_frame().set_index("name").correlation
    theirs = pd.get_dummies(flows.drop(columns="label"), dtype=float).corrwith(
        flows.label != "benign"
    )
    for name in flows.columns[:-1]:
        own = theirs.filter(regex=f"^{name}(_|$)")
        assert abs(ours[name]) == pytest.approx(own.abs().max(), abs=1e-5)


def test_noise_alone_predicts_nothing(flows):
    rng = np.random.default_rng(0)
    flows = flows.assign(x=rng.random(1200), text=[f"v{i}" for i in rng.integers(0, 700, 1200)])
    alone = ld50.inspect(flows, benign="benign").to_frame().set_index("name").alone
    assert alone[["x", "text"]].between(0.44, 0.56).all() and alone.failure_rate > 0.8


def test_the_pictures_numbers(flows, binary):
    seen = views(binary, ld50.inspect(flows, benign="benign", source="party").profile)
    assert np.allclose(seen.heat, flows[seen.heat_names].corr(), atol=1e-4)
    assert seen.categories["protocol"]["udp"] == [
        ((flows.protocol == "udp") & (binary.y == code)).sum() for code in (0, 1)
    ]
    theirs = PCA(2).fit(Encoder.of(binary).encode(binary).ranks())
    assert seen.explained == pytest.approx(theirs.explained_variance_ratio_, abs=1e-4)


def test_the_command_prints_writes_a_page_and_keeps_text_as_text(cli, flows):
    name = "<img src=x>[red]\x1b[2J"
    flows.rename(columns={"duration": name}).replace("dns", name).to_csv("t.csv", index=False)
    status, out, _ = cli("inspect t.csv --out page")
    page = Path("page/report.html").read_text("utf-8")
    assert status == 0 and "[red]" in out and "\x1b" not in out
    assert "<img" not in page and page.count("<circle") == len(flows) and page.count("<rect") == 50
    found = json.loads(cli("inspect t.csv --json --out page")[1])
    assert (found["rows"], found["label"]) == (1200, "label")
    assert found["classes"] == flows.label.value_counts().to_dict()
    Path("mine.html").write_text("mine")
    assert cli("inspect t.csv --out mine.html")[0] == 2 and Path("mine.html").read_text() == "mine"


@pytest.mark.parametrize("cells", [[1.5] * 4, ["a", "b", "a", None], [1, 2, None, 4]])
@pytest.mark.parametrize("labels", ["aaaa", "abab"])
def test_the_smallest_tables_have_a_page(cells, labels):
    assert (
        "<iframe" in ld50.inspect(pd.DataFrame({"x": cells, "label": list(labels)}))._repr_html_()
    )


def test_selection_is_fitted_on_the_poisoned_training_labels(flows, binary):
    victim = Victim(resolve_model("logistic"), selection=Selection.parse("pearson:0.6"))
    poisoned = flows.off_hours.to_numpy()
    assert victim.selection.choose(binary, binary.y) == ("state", "failure_rate")
    clean, fooled = victim.fit(binary, np.array([binary.y, poisoned]), [0, 0])
    assert np.array_equal(fooled.predict(binary).labels, poisoned)
    few = load(flows[["state", "failure_rate"]], binary.y)
    (direct,) = resolve_model("logistic").fit(few, few.y[None], [0])
    assert np.allclose(clean.predict(binary).scores, direct.predict(few).scores, atol=1e-3)


def test_a_study_names_what_was_selected_and_refuses_to_keep_nothing(quick):
    assert "keeps 2: state, failure_rate" in " ".join(quick(select="pearson:0.6").summary.notes)
    with pytest.raises(ld50.Ld50Error, match="the strongest is 'failure_rate'"):
        quick(select="pearson:0.99")


def test_tiny_classes_and_text_with_thousands_of_values(quick):
    table = ld50.synthetic_traffic(9000)
    table["agent"] = [f"agent {i}" for i in np.random.default_rng(0).integers(0, 3000, 9000)]
    table.loc[:1, "label"], table.loc[2, "label"] = "pair", "single"
    data = quick(table, repeats=1).summary.data
    assert (data.features, data.rare_class, data.rare_test_rows) == (12, "pair", 1)
