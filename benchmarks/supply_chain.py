"""`ld50 reproduce supply-chain` beside a plain script. Usage: supply_chain.py [LIMIT]

The script does half of our work: one repeat of the published protocol, where ours runs both
protocols once. It is stopped at LIMIT times our time; by default, never.
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise

import numpy as np
import pandas as pd
from common import DATA, KDD_TEST, KDD_TRAIN, row, timed


class Network:
    def fit(self, X, y):
        import torch
        from torch import nn

        layers = []
        for sizes in pairwise([X.shape[1], 64, 64, 32, 32, 32, 32, 16, 16]):
            layers += [nn.Linear(*sizes), nn.ReLU()]
        self.net = nn.Sequential(*layers, nn.Linear(16, 1))
        adam, losses = torch.optim.Adam(self.net.parameters()), []
        X, y = (torch.tensor(a[: len(y) * 4 // 5], dtype=torch.float32) for a in (X, y))
        while len(losses) < 50 and (not losses or np.argmin(losses) >= len(losses) - 5):
            losses.append(0)
            for rows in torch.randperm(len(y)).split(512):
                adam.zero_grad()
                loss = nn.functional.binary_cross_entropy_with_logits(
                    self.net(X[rows])[:, 0], y[rows]
                )
                loss.backward()
                adam.step()
                losses[-1] += loss.item()
        return self

    def decision_function(self, X):
        import torch

        return self.net(torch.tensor(X, dtype=torch.float32))[:, 0].detach().numpy()


def margins(model, X):
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    chances = model.predict_proba(X).clip(1e-15)
    return np.log(chances[:, 1] / chances[:, 0])


def script():
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder, StandardScaler
    from sklearn.svm import SVC
    from xgboost import XGBClassifier

    train, test = (pd.read_csv(path, header=None) for path in (KDD_TRAIN, KDD_TEST))
    y, truth = ((table.pop(41) != "normal").to_numpy(int) for table in (train, test))
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    encoder = make_pipeline(
        make_column_transformer((codes, [1, 2, 3]), remainder="passthrough"), StandardScaler()
    )
    X, X_test = encoder.fit_transform(train), encoder.transform(test)
    models = (
        LogisticRegression(max_iter=5000),
        RandomForestClassifier(n_jobs=-1),
        XGBClassifier(),
        Network(),
        SVC(cache_size=2000),
    )
    started = time.perf_counter()

    def trial(model, name, flips):
        accuracy = ((margins(model.fit(X, y ^ flips), X_test) > 0) == truth).mean()
        row(
            type(model).__name__,
            name,
            f"{accuracy:.4f}",
            f"at {time.perf_counter() - started:.0f} s",
        )

    for model in models:
        trial(model, "clean", 0)
        trial(model, "distance", np.abs(margins(model, X)) <= 0.5)
        trial(model, "random", np.random.default_rng(0).random(len(y)) < 0.2)


def compare(limit=None):
    os.environ["LD50_DATA"] = str(DATA)
    with tempfile.TemporaryDirectory() as out:
        ours = timed("-m", "ld50", "reproduce", "supply-chain", "--repeats", 1, "--out", out)[0]
        print(
            pd.read_csv(f"{out}/comparison.csv").query("metric == 'accuracy'").iloc[:, :7],
            ours,
            flush=True,
        )
    started, more = time.perf_counter(), ""
    try:
        subprocess.run(
            [sys.executable, __file__, "script"], timeout=limit and float(limit) * ours, check=True
        )
    except subprocess.TimeoutExpired:
        more = "over "
    theirs = time.perf_counter() - started
    row(f"{ours:.0f} s", f"{more}{theirs:.0f} s", f"{more}{theirs / ours:.1f}x")


if __name__ == "__main__":
    script() if sys.argv[1:] == ["script"] else compare(*sys.argv[1:])
