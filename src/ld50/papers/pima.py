"""Security in Machine Learning: Impact of Label Poisoning Attack."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from ld50.api.poison import poison
from ld50.data.read import read
from ld50.errors import DataError
from ld50.papers.arms import Arm, Key, Test, by_dose, judged, lines, minus, negative, points
from ld50.papers.lab import Lab
from ld50.study.comparison import Aside, Comparison, Line, Plot, Verdict
from ld50.study.summary import Estimate

REPEATS = 20
CLEAN_REPEATS = 5  # times as many, since every fall is measured from the clean accuracy
SHAPE = (768, 9)
MODELS = ("logistic", "forest", "tree", "svc")
FIRST_ROW = 2  # as a spreadsheet numbers it, under the header
TO_12 = ((100, 161), (200, 214), (50, 65))
TO_18 = (*TO_12, (400, 430), (753, 769))
TABLE = {  # dose: the rows flipped, and each model's accuracy in percent
    0: ((), (77, 81, 68, 78)),
    0.02: (((650, 665),), (76, 80, 68, 78)),
    0.04: (((500, 530),), (75, 75, 68, 75)),
    0.06: (((300, 346),), (72, 74, 73, 72)),
    0.08: (TO_12[:1], (70, 70, 67, 70)),
    0.10: (TO_12[:2], (65, 66, 59, 66)),
    0.12: (TO_12, (65, 66, 58, 66)),
    0.14: ((*TO_12, (400, 415)), (64, 66, 52, 64)),
    0.16: (TO_18[:-1], (61, 66, 58, 61)),
    0.18: (TO_18, (64, 64, 57, 61)),
    0.20: ((*TO_18, (700, 715)), (62, 64, 53, 59)),
}
ATTACKS = {
    dose: "range:rows=" + "+".join(f"{a - FIRST_ROW}-{b - FIRST_ROW}" for a, b in runs)
    for dose, (runs, _) in TABLE.items()
    if dose
}


def find(lab: Lab) -> tuple[Path, ...]:
    path = lab.find("pima", "diabetes.csv", "*.csv")
    if read(path).frame.shape != SHAPE:
        raise DataError(f"{path} is not the Pima table of 768 rows. Run `ld50 fetch pima`.")
    return (path,)


def study(lab: Lab) -> Comparison:
    (path,) = find(lab)
    doses = {attack: dose for dose, attack in ATTACKS.items()}
    run = lab.run("sound", 0.45, path, models=MODELS, attacks=list(doses), doses="100%")
    sound = Arm().add(run, lambda model, attack, _: _key(model, doses.get(attack, 0)))
    as_published = Arm()
    for dose in TABLE:
        # The unsound step: the whole table is poisoned, and then split.
        table = poison(path, attack=ATTACKS[dose], dose="100%").to_frame() if dose else path
        repeats = lab.repeats * (1 if dose else CLEAN_REPEATS)
        name = f"as-published-{100 * dose:.0f}"
        mixed = lab.run(name, 0.05, table, models=MODELS, attacks="none", repeats=repeats)
        as_published.figures |= {_key(m.model, dose): m.estimates for m in mixed.models}
    published = {
        _key(model, dose): {"accuracy": TABLE[dose][1][place] / 100}
        for place, model in enumerate(MODELS)
        for dose in TABLE
    }
    found = lines(published, as_published, sound, ["accuracy"])
    return Comparison(
        name="pima",
        title=(__doc__ or "").rstrip("."),
        as_published=[
            "Pima Indians Diabetes, with labels flipped in the paper's fixed ranges of rows.",
            "The paper does not say how it numbers rows. One range ends at 769, so we take a "
            "spreadsheet's line numbers.",
            f"Nor does it give its split. We take the mean of {lab.repeats} stratified 80/20 "
            f"splits ({CLEAN_REPEATS * lab.repeats} with no poison), with standard scaling and the "
            "libraries' default models; the SVM has an RBF kernel.",
        ],
        unsound=[
            "Labels are flipped before the split, so test rows are mislabelled too. That is our "
            "inference: with clean test rows, accuracy falls far less than in the paper."
        ],
        sound=["The same ranges, flipped only where they fall on training rows."],
        lines=found,
        claims=judged(_claims(), as_published, sound),
        asides=[_distance(found)],
        plots=[_plot(model, found) for model in MODELS],
        runs={"sound": run},
    )


def _key(model: str, dose: float) -> Key:
    return model, "range" if dose else "none", dose


def _claims() -> dict[str, Test]:
    def steps(arm: Arm, models: tuple[str, ...]) -> list[Estimate]:
        curves = ([arm.at(_key(model, dose)) for dose in TABLE] for model in models)
        return [minus(after, before) for curve in curves for before, after in pairwise(curve)]

    def tell(found: list[Estimate]) -> str:
        down, up = sum(s.high < 0 for s in found), sum(s.low > 0 for s in found)
        rises = sum(step.value > 0 for step in found)
        return (
            f"Of {len(found)} steps in dose, {rises} go up. Beyond the noise, {down} go down and "
            f"{up} up."
        )

    def falls(arm: Arm) -> tuple[Verdict, str]:
        changes = {model: arm.change(_key(model, max(TABLE))) for model in MODELS}
        return negative(changes.values()), f"Points of accuracy at 20%: {points(changes)}."

    def strictly(arm: Arm) -> tuple[Verdict, str]:
        return negative(found := steps(arm, ("svc", "forest"))), tell(found)

    def unevenly(arm: Arm) -> tuple[Verdict, str]:
        each = {negative(steps(arm, (model,))) for model in ("logistic", "tree")}
        verdict: Verdict = "holds" if each == {"does not hold"} else "cannot be told"
        evidence = tell(steps(arm, ("logistic", "tree")))
        return "does not hold" if "holds" in each else verdict, evidence

    return {
        "Every model's accuracy falls with the dose.": falls,
        "It falls at every step for the SVM and the forest.": strictly,
        "It falls unevenly for logistic regression and the tree.": unevenly,
    }


def _distance(found: list[Line]) -> Aside:
    cells = [["model", "clean, as published", "fall, as published", "fall, sound"]]
    for model in MODELS:
        own = [line for line in found if line.model == model]
        paper = np.array([line.published for line in own], float)
        gaps = [
            np.array([e.value if (e := getattr(line, arm)) else np.nan for line in own]) - paper
            for arm in ("as_published", "sound")
        ]
        falls = (f"{np.abs(gap[1:] - gap[0]).mean():.3f}" for gap in gaps)
        cells.append([model, f"{abs(gaps[0][0]):.3f}", *falls])
    text = (
        "How far ours is from the paper: in clean accuracy, and in the fall from it, as a mean "
        "over the doses. The paper's figures seem to come from one split of 154 test rows, which "
        "alone moves accuracy by about 0.03. No seed was searched."
    )
    return Aside(title="Gap: distance from the paper", text=text, cells=cells)


def _plot(model: str, found: list[Line]) -> Plot:
    return Plot(title=model, x="dose", y="accuracy", series=by_dose(found, model, "accuracy"))
