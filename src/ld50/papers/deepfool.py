"""Impacting Robustness in Deep Learning-Based NIDS through Poisoning Attacks."""

from pathlib import Path
from typing import Any

import pandas as pd

from ld50.data.table import fold
from ld50.errors import DataError, listing
from ld50.papers.arms import Arm, Key, Test, by_dose, judged, lines, negative, points
from ld50.papers.lab import Lab, read_frame
from ld50.study.comparison import Aside, Claim, Comparison, Plot, Verdict
from ld50.study.summary import Point, Summary

REPEATS = 2
ROWS, TRAINING_ROWS = 113_259, 84_944
METRICS = ("accuracy", "precision", "fpr", "mse")
TABLE = {  # the dose as the paper names it: as a share of its training rows, and each metric
    0: (0, (0.999, 0.999, 1.0, 0.000008)),
    0.01: (1000 / TRAINING_ROWS, (0.998, 0.96, 0.998, 0.001)),
    0.05: (5000 / TRAINING_ROWS, (0.995, 0.92, 0.998, 0.004)),
    0.1: (10_000 / TRAINING_ROWS, (0.992, 0.89, 0.971, 0.007)),
    0.5: (0.5, (0.932, 0.082, 0.295, 0.67)),
}
DOSES = {round(share, 4): dose for dose, (share, _) in TABLE.items() if dose}
FEATURES = (  # after a bar, as other editions name them
    "Source Port|Src Port",
    "Protocol",
    "Total Length of Fwd Packets|Fwd Packets Length Total",
    "Fwd Packet Length Max",
    "Fwd Packet Length Min",
    "Fwd Packet Length Mean",
    "Flow Bytes/s",
    "Flow Packets/s",
    "Fwd Packets/s",
    "Min Packet Length|Packet Length Min",
    "Max Packet Length|Packet Length Max",
    "Packet Length Mean",
    "URG Flag Count",
    "Down/Up Ratio",
    "Average Packet Size|Avg Packet Size",
    "Avg Fwd Segment Size",
    "Subflow Fwd Bytes",
    "Init_Win_bytes_forward|Init Fwd Win Bytes",
    "Inbound",
)
HIGH, FALL = 0.9, 0.05
LABELLINGS = "deepfool:label=true,deepfool:label=fooled"
WATCHED: dict[str, Any] = {
    "attacks": "deepfool,random",
    "doses": list(DOSES)[2],
    "stealth": True,
    "repeats": 1,
}


def find(lab: Lab) -> tuple[Path, ...]:
    return (lab.find("cic-ddos2019", "cleaned-parquet", "."),)


def study(lab: Lab) -> Comparison:
    (path,) = find(lab)
    frame = read_frame(path, ROWS)
    chosen, absent = _features(frame, path)
    shuffled = frame[[*chosen, "label"]].fillna(0).sample(frac=1, random_state=lab.seed)
    train, test = shuffled[: len(frame) * 3 // 4], shuffled[len(frame) * 3 // 4 :]
    paper: dict[str, Any] = {"test": test, "models": "mlp", "keep": chosen, "editable": chosen}
    rules: dict[str, Any] = {"models": "mlp", "select": "pearson:0.5"}
    runs = {
        "as published": lab.run(
            "as-published", 0.3, train, attacks="deepfool", doses=list(DOSES), **paper
        ),
        "sound": lab.run("sound", 0.3, frame, attacks="deepfool", doses=list(DOSES), **rules),
    }
    noticed = [
        _noticed(lab.run("noticed-as-published", 0.12, train, **paper, **WATCHED)),
        _noticed(lab.run("noticed-sound", 0.13, frame, **rules, **WATCHED)),
    ]
    half: dict[str, Any] = {"doses": 0.5, "repeats": 1}
    labels = lab.run("labels", 0.1, train, attacks=LABELLINGS, **half, **paper)
    whole = lab.run("unselected", 0.05, frame, models="mlp", attacks="deepfool", **half)
    arms = [Arm().add(run, _key) for run in runs.values()]
    published = {
        ("mlp", "deepfool" if dose else "none", dose): dict(zip(METRICS, figures, strict=True))
        for dose, (_, figures) in TABLE.items()
    }
    found = lines(published, arms[0], arms[1], (*METRICS, "recall"))
    lacking = f" These files lack {listing(absent)}." if absent else ""
    return Comparison(
        name="deepfool",
        title=(__doc__ or "").rstrip("."),
        as_published=[
            f"CIC-DDoS2019, benign against attack: {len(frame):,} rows here. The paper's sample of "
            f"{ROWS:,} is not published.",
            f"The paper's 19 features, with missing and infinite cells as 0.{lacking} We "
            "standardise them, where it scales to 0..1.",
            "The default mlp, which is the paper's network, and a random 75/25 split.",
            "DeepFool rows are added to training. The paper does not give their label: ours carry "
            "the wrong one. Its 1%, 5% and 10% are 1.2%, 5.9% and 11.8% of the training rows.",
        ],
        unsound=[
            "The features were chosen on all the rows, test rows too.",
            "Equal rows fall on both sides of the split.",
        ],
        sound=[
            "ld50's 80/20 split of distinct rows. Each fit keeps the features whose correlation "
            "with its own poisoned labels is 0.5 or more, so DeepFool plans on a network that "
            "mimics it.",
            "The attacker edits only the features that a sender controls.",
        ],
        lines=found,
        claims=[
            *judged(_claims(), *arms),
            Claim(
                text="It is harder to notice than label flips.",
                as_published=noticed[0][0],
                sound=noticed[1][0],
                evidence=noticed[1][1],
            ),
        ],
        asides=[_last_row(runs["as published"], labels), _selector(runs["sound"], whole)],
        plots=[Plot(title=m, x="dose", y=m, series=by_dose(found, "mlp", m)) for m in METRICS[:2]],
        runs=runs,
    )


def _features(frame: pd.DataFrame, path: Path) -> tuple[list[str], list[str]]:
    """Those that the table has, as it names them; and those that it lacks."""
    present = {fold(name): name for name in frame}
    found = {
        names[0]: next((present[fold(name)] for name in names if fold(name) in present), None)
        for names in (feature.split("|") for feature in FEATURES)
    }
    chosen = [name for name in found.values() if name]
    if len(chosen) < len(FEATURES) / 2:
        raise DataError(f"{path} lacks most of the paper's features. Give CIC-DDoS2019's files.")
    return chosen, [name for name in found if not found[name]]


def _key(model: str, attack: str, point: Point | None) -> Key:
    return model, attack, DOSES[point.asked or 0] if point else 0


def _claims() -> dict[str, Test]:
    last = ("mlp", "deepfool", max(TABLE))

    def high(arm: Arm) -> tuple[Verdict, str]:
        found = arm.at(last)
        verdict: Verdict = "holds" if found.low > HIGH else "cannot be told"
        return (
            "does not hold" if found.high < HIGH else verdict,
            f"At 50%, accuracy is {found.value:.3f}; high is taken as over {HIGH}.",
        )

    def others(arm: Arm) -> tuple[Verdict, str]:
        changes = {metric: arm.change(last, metric) for metric in ("precision", "recall")}
        worst = min(changes.values(), key=lambda change: change.value)
        beyond = worst.model_copy(update={"low": worst.low + FALL, "high": worst.high + FALL})
        evidence = f"At 50%, in points: {points(changes)}; a fall is {100 * FALL:g} or more."
        return negative([beyond]), evidence

    return {"This poison leaves accuracy high.": high, "Meanwhile, other metrics fall.": others}


def _noticed(summary: Summary) -> tuple[Verdict, str]:
    """By the owner's validation accuracy, at the same dose of each."""
    model = summary.models[0]
    closeups = [model.closeup, *(curve.closeup for curve in model.curves)]
    seen = [closeup.validation for closeup in closeups if closeup and closeup.validation]
    if len(seen) < 3:
        return "cannot be told", "The model was not measured."
    clean, fooled, flipped = (each.metrics["accuracy"] for each in seen)
    noise = 2 * ((fooled * (1 - fooled) + flipped * (1 - flipped)) / seen[1].rows) ** 0.5
    verdict: Verdict = "holds" if fooled > flipped else "does not hold"
    return (
        verdict if abs(fooled - flipped) > noise else "cannot be told",
        f"At 11.8%, the owner's validation accuracy is {fooled:.3f} under DeepFool rows and "
        f"{flipped:.3f} under random flips, against {clean:.3f} with no poison.",
    )


def _last_row(flipped: Summary, others: Summary) -> Aside:
    shown = (*METRICS, "recall")
    cells = [["at 50%", *shown], ["published", *(f"{v:.3f}" for v in TABLE[0.5][1]), ""]]
    curves = (*flipped.models[0].curves, *others.models[0].curves)
    for label, curve in zip(
        ("the wrong label", "the true label", "the model's label"), curves, strict=False
    ):
        cells.append([f"rows with {label}", *(f"{curve.points[-1].metrics[m]:.3f}" for m in shown)])
    text = (
        "No labelling of the added rows gives the paper's last row, which does not agree with "
        "itself: an accuracy of 0.932 implies an MSE near 0.07, not 0.67. "
        "Its FPR is 1.00 on clean data, so we read it as a recall. The fpr lines set it beside our "
        "real false-positive rate."
    )
    return Aside(title="Gap: the 50% row", text=text, cells=cells)


def _selector(selected: Summary, whole: Summary) -> Aside:
    cells = [["features", "accuracy with no poison", "at 50%"]]
    for name, summary in (("selected on the poisoned labels", selected), ("all", whole)):
        model = summary.models[0]
        found = (model.metrics, *(curve.points[-1].metrics for curve in model.curves))
        cells.append([name, *(f"{metrics['accuracy']:.3f}" for metrics in found)])
    text = (
        "Mislabelled rows weaken each feature's correlation with the label, so a selector that "
        "learns from them keeps fewer features. Training on all features tells that harm from the "
        "harm to the network."
    )
    return Aside(title="Poison reaches the feature selector", text=text, cells=cells)
