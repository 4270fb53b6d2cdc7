"""What people run in place of ld50, each as a careful script. Usage: peers.py JOB NAME TABLE OUT

TABLE is a CSV file with a `label` of 0 or 1. Each job imports only what it needs.
"""

import sys

import numpy as np
import pandas as pd

DOSES, REPEATS, DOSE = (0.02, 0.05, 0.1, 0.2), 3, 0.05


def encoded(frame):
    numbers = pd.get_dummies(frame.drop(columns="label")).astype(float)
    numbers = numbers.replace([np.inf, -np.inf], np.nan).fillna(numbers.median())
    X = (numbers - numbers.mean()) / numbers.std().replace(0, 1)
    return X.to_numpy(np.float32), frame["label"].to_numpy()


def logistic():
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=5000)


def model(name, frame, out):
    from joblib import Parallel, delayed
    from peer import trial

    X, y = encoded(frame)
    orders = [np.random.default_rng(repeat).permutation(len(y)) for repeat in range(REPEATS)]
    splits = [np.split(order, [len(y) * 4 // 5]) for order in orders]
    rows = Parallel(-1)(
        delayed(trial)(name, X[train], y[train], X[test], y[test], dose, repeat)
        for dose in (*DOSES[::-1], 0)
        for repeat, (train, test) in enumerate(splits)
    )
    pd.DataFrame(rows).to_csv(out)


def flips(name, frame, out):
    order = np.random.default_rng(0).permutation(len(frame))
    if name != "random":
        X, y = encoded(frame)
        margins = logistic().fit(X, y).decision_function(X) * (2 * y - 1)
        order = np.argsort(np.abs(margins) if name == "nearest" else -margins)
    frame.loc[order[: round(DOSE * len(frame))], "label"] ^= 1
    frame.to_csv(out, index=False)


def evasion(name, frame, out):
    from art.attacks import evasion
    from art.estimators.classification import SklearnClassifier

    X, y = encoded(frame)
    victim = SklearnClassifier(logistic().fit(X, y), clip_values=(X.min(), X.max()))
    attack = {
        "deepfool": lambda: evasion.DeepFool(victim, 50, batch_size=512, verbose=False),
        "fgsm": lambda: evasion.FastGradientMethod(victim, batch_size=512),
        "carlini-wagner": lambda: evasion.CarliniL2Method(victim, batch_size=512, verbose=False),
        "jsma": lambda: evasion.SaliencyMapMethod(victim, batch_size=512, verbose=False),
    }[name]()
    pd.DataFrame(np.vstack([X, attack.generate(X[: round(DOSE * len(X))])])).to_csv(out)


def defense(name, frame, out):
    """Like `harden`: measured on a fifth of the rows, and then trained on all."""
    import joblib
    from sklearn.ensemble import BaggingClassifier, HistGradientBoostingClassifier
    from sklearn.neighbors import KNeighborsClassifier

    def fit(X, y):
        if name == "knn":
            y = KNeighborsClassifier(6, n_jobs=-1).fit(X, y).predict(X)
        if name == "confident":
            from cleanlab.classification import CleanLearning

            kept = (
                ~CleanLearning(HistGradientBoostingClassifier())
                .find_label_issues(X, y)["is_label_issue"]
                .to_numpy()
            )
            X, y = X[kept], y[kept]
        if name == "bagging":
            return BaggingClassifier(logistic(), 500, max_samples=30).fit(X, y)
        return logistic().fit(X, y)

    X, y = encoded(frame)
    cut = len(y) * 4 // 5
    print(fit(X[:cut], y[:cut]).score(X[cut:], y[cut:]))
    joblib.dump(fit(X, y), out)


def inspect(name, frame, out):
    from skrub import TableReport

    TableReport(frame, verbose=0).write_html(f"{out}.html")


def ledger(name, frame, out):
    from pymerkle import SqliteTree

    with SqliteTree(out) as tree:
        tree.append_entries(frame.to_csv(index=False, header=False).encode().splitlines())
        print(tree.get_root())


if __name__ == "__main__":
    job, name, table, out = sys.argv[1:]
    globals()[job](name, pd.read_csv(table), out)
