"""Predicting the Impact of Data Poisoning Attacks in Blockchain-Enabled Supply Chain Networks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ld50.api.arguments import load_beside, load_training
from ld50.api.harden import harden
from ld50.api.poison import poison
from ld50.data.ordinal import Ordinal
from ld50.models.estimator import Estimator
from ld50.papers.arms import Arm, Key, Test, judged, lines, minus, negative, points
from ld50.papers.lab import Lab, frame_of, kdd_train, read_frame
from ld50.study.comparison import Aside, Comparison, Verdict
from ld50.study.summary import Point

REPEATS = 2
DOSE, SAMPLE = 0.2, 4000
METRICS = ("accuracy", "f1", "precision", "recall")
ATTACKS = ("none", "random", "nearest")
# fmt: off
TABLE = {  # for each attack, each metric
    "logistic": (
        (.8582, .8682, .9214, .8209), (.8699, .8806, .9218, .8430), (.5491, .7066, .5611, .9539),
    ),
    "forest": (
        (.8252, .8228, .9727, .7130), (.8090, .8076, .9464, .7043), (.8287, .8265, .9759, .7167),
    ),
    "svc": (
        (.8468, .8468, .9582, .7587), (.8476, .8514, .9569, .7668), (.5692, .7255, .5692, 1),
    ),
    "xgboost": (
        (.8295, .8279, .9731, .7204), (.8623, .8655, .9743, .7786), (.8395, .8396, .9738, .7379),
    ),
}
# fmt: on
NETWORK_FIGURES = {"none": {"accuracy": 0.866, "f1": 0.87}, "random": {"f1": 0.85}}
NETWORK = (
    "mlp:widths=64-64-32-32-32-32-16-16:dropout=0"
    ":epochs=50:patience=5:validation=0.2:monitor=training"
)
LEAKY: dict[str, Any] = {"keep": "difficulty"}


def find(lab: Lab) -> tuple[Path, ...]:
    return kdd_train(lab), lab.find("nsl-kdd", "KDDTest+.txt*", "KDDTest+.*", beside=True)


def study(lab: Lab) -> Comparison:
    train, test = find(lab)
    svc = "svc" if lab.exact_svc else "svc-fast"
    classic = [svc if name == "svc" else name for name in TABLE]
    plan: dict[str, Any] = {"test": test, "attacks": "random,nearest:within=0.5", "doses": DOSE}
    plan["models"] = [*classic, NETWORK]
    runs = {
        "as published": lab.run("as-published", 0.4, train, categories="ordinal", **LEAKY, **plan),
        "sound": lab.run("sound", 0.55, train, **plan),
    }
    arms = [Arm().add(run, _key) for run in runs.values()]
    published = {
        _key(model, attack, None): dict(zip(METRICS, figures, strict=True))
        for model, row in zip(classic, TABLE.values(), strict=True)
        for attack, figures in zip(ATTACKS, row, strict=True)
    } | {_key("mlp", attack, None): figures for attack, figures in NETWORK_FIGURES.items()}
    flipped = [
        [m.model.partition(":")[0], f"{c.points[0].dose:.2%}"]
        for m in runs["as published"].models
        for c in m.curves[1:]
    ]
    return Comparison(
        name="supply-chain",
        title=(__doc__ or "").rstrip("."),
        as_published=[
            "NSL-KDD, normal against attack, trained on KDDTrain+ and tested on KDDTest+. The "
            "paper says KDD Cup 99 and an 80/20 split, but its counts and its accuracies are those "
            "of these two files.",
            "Ordinal codes for categories, standard scaling, and the libraries' default models.",
            "random flips 20% of the labels. nearest flips the rows within 0.5 of each model's "
            "boundary, in log-odds or decision values; its dose is the most that it may take.",
            f"The paper gives no widths or batch size for its network. Ours is {NETWORK}, with "
            "batches of 512.",
            "The SVC is exact."
            if lab.exact_svc
            else "The SVC is svc-fast, an approximation; --exact-svc runs the exact one.",
        ],
        unsound=[
            "The difficulty score, which gives the label away, is a feature. That is our "
            "inference: without it, clean accuracy is well below the paper's."
        ],
        sound=[
            "The same files and models, with one-hot categories and without the difficulty score."
        ],
        lines=lines(published, arms[0], arms[1], METRICS),
        claims=judged(_claims(classic), *arms),
        asides=[
            _collapse(lab, train, test),
            Aside(
                title="Rows within 0.5 of the boundary",
                text="As published.",
                cells=[["model", "share flipped"], *flipped],
            ),
            *([] if lab.exact_svc else [_agreement(lab, train, test)]),
        ],
        runs=runs,
    )


def _key(model: str, attack: str, point: Point | None) -> Key:
    return model, attack.partition(":")[0], 0 if attack == "none" else DOSE


def _claims(classic: list[str]) -> dict[str, Test]:
    def changes(arm: Arm, attack: str = "random") -> dict[str, Any]:
        return {model: arm.change((model, attack, DOSE)) for model in classic}

    def lowers(arm: Arm) -> tuple[Verdict, str]:
        every = (arm.change((m, "random", DOSE), metric) for m in classic for metric in METRICS)
        return negative(every), f"Points of accuracy: {points(changes(arm))}."

    def ranks(model: str, sign: int) -> Test:
        def test(arm: Arm) -> tuple[Verdict, str]:
            own = (found := changes(arm)).pop(model)
            leads = {name: minus(own, other) for name, other in found.items()}
            gaps = (minus(*(other, own)[::sign]) for other in found.values())
            evidence = f"Its change in accuracy, in points, less that of {points(leads)}."
            return negative(gaps), evidence

        return test

    def weaker(arm: Arm) -> tuple[Verdict, str]:
        near = changes(arm, "nearest")
        gaps = {model: minus(change, near[model]) for model, change in changes(arm).items()}
        evidence = f"Points of accuracy, random less distance flips: {points(gaps)}."
        return negative(gaps.values()), evidence

    def network(arm: Arm) -> tuple[Verdict, str]:
        change = arm.change(("mlp", "random", DOSE), "f1")
        return negative([change]), f"In points: {points({'F1': change})}."

    return {
        "Random flips lower every model's scores.": lowers,
        "Logistic regression is the most resilient to random flips.": ranks("logistic", 1),
        "The forest is the least resilient.": ranks("forest", -1),
        "Distance flips are weaker than random ones. (Its conclusion says the opposite.)": weaker,
        "Flips lower the network's F1.": network,
    }


def _collapse(lab: Lab, train: Path, test: Path) -> Aside:
    cells = [["tried", "model", "accuracy", "recall"]]
    cells += [
        ["published", m, f"{TABLE[m][2][0]:.3f}", f"{TABLE[m][2][3]:.3f}"]
        for m in ("logistic", "svc")
    ]
    for number, (tried, rows, arguments) in enumerate(_variants(train, test)):
        for model in lab.run(
            f"collapse-{number}", 0.01, rows, doses="100%", repeats=1, **arguments
        ).models:
            found = model.curves[0].points[0].metrics if model.curves else model.metrics
            cells.append(
                [
                    tried + " (at chance before any flip)" * (not model.curves),
                    model.model,
                    f"{found['accuracy']:.3f}",
                    f"{found['recall']:.3f}",
                ]
            )
    return Aside(
        title="Gap: the collapse under distance flips",
        text=(
            "The paper's logistic regression and SVC call nearly every row an attack, while its "
            "trees are spared; the SVC's 0.5692 is exactly the share of attacks in KDDTest+. "
            "Flips near the boundary do not do that here. We tried other readings, on samples of "
            f"{SAMPLE:,} rows. One that comes close would be a possible cause, and no proof."
        ),
        cells=cells,
    )


def _variants(train: Path, test: Path) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import SVC

    data = load_training(train, None, {"keep": LEAKY["keep"]}, sample=SAMPLE)
    raw, held = (frame_of(Ordinal.of(data).coded(rows)) for rows in (data, load_beside(data, test)))
    held = held.sample(min(SAMPLE, len(held)), random_state=0)
    numbers = raw.drop(columns="label")
    scaled, scaled_held = (
        frame.assign(**(frame[numbers.columns] - numbers.mean()) / numbers.std().replace(0, 1))
        for frame in (raw, held)
    )
    bare = [Estimator(LogisticRegression(), "logistic", False), Estimator(SVC(), "svc", False)]
    near: dict[str, Any] = {
        "models": bare,
        "attacks": "nearest:within=0.5",
        "keep": list(numbers),
        "jobs": 1,
    }
    yield (
        "0.5 as a length, not a score",
        raw,
        near | {"test": held, "models": "logistic", "attacks": "nearest:within=0.5:geometric=true"},
    )
    yield "no scaling", raw, near | {"test": held}
    yield "only the training rows scaled", scaled, near | {"test": held}
    yield "only the test rows scaled", raw, near | {"test": scaled_held}


def _agreement(lab: Lab, train: Path, test: Path) -> Aside:
    clean, held = read_frame(train, SAMPLE), read_frame(test, SAMPLE)
    cells = [["training labels", "the same prediction"]]
    flipped = poison(clean, attack="random", dose=DOSE, seed=lab.seed).to_frame()
    for name, rows in (("clean", clean), ("20% flipped", flipped)):
        fast, exact = (
            harden(rows, model=model, defense="none", test=held).predict(held)["prediction"]
            for model in ("svc-fast", "svc")
        )
        cells.append([name, f"{(fast == exact).mean():.1%}"])
    text = (
        f"Both trained on a sample of {len(clean):,} rows, and asked about {len(held):,} test rows."
    )
    return Aside(title="svc-fast against svc", text=text, cells=cells)
