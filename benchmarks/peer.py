"""The careful script that ld50 is timed against: read, encode once, and loop on all cores.

Usage: peer.py MODEL TRAIN TEST DOSES REPEATS OUT
"""

import sys
from itertools import pairwise

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.compose import make_column_transformer
from sklearn.metrics import accuracy_score, matthews_corrcoef
from sklearn.preprocessing import OneHotEncoder, StandardScaler


class Network:
    """A plain PyTorch loop for the 200-100-50-20 network."""

    def fit(self, X, y):
        import torch
        from torch import nn

        torch.set_num_threads(1)
        layers = []
        for inputs, outputs in pairwise([X.shape[1], 200, 100, 50, 20]):
            layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(0.4)]
        self.net = nn.Sequential(*layers, nn.Linear(20, 1))
        adam = torch.optim.Adam(self.net.parameters(), 0.001)
        X, y = torch.tensor(X), torch.tensor(y, dtype=torch.float32)
        for _ in range(max(20, -(-300 // -(-len(y) // 512)))):
            for rows in torch.randperm(len(y)).split(512):
                adam.zero_grad()
                scores = self.net(X[rows])[:, 0]
                nn.functional.binary_cross_entropy_with_logits(scores, y[rows]).backward()
                adam.step()
        return self

    def predict(self, X):
        import torch

        return (self.net.eval()(torch.tensor(X))[:, 0] > 0).numpy().astype(int)


def classifier(name):
    if name == "torch":
        return Network()
    if name == "xgboost":
        from xgboost import XGBClassifier

        return XGBClassifier(n_jobs=1)
    if name == "lightgbm":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(n_jobs=1, verbose=-1)
    if name in ("tree", "forest", "ridge"):
        from sklearn import ensemble, linear_model, tree

        kinds = (
            tree.DecisionTreeClassifier,
            ensemble.RandomForestClassifier,
            linear_model.RidgeClassifier,
        )
        return kinds[("tree", "forest", "ridge").index(name)]()
    if name == "svc":
        from sklearn.svm import SVC

        return SVC(cache_size=2000)
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=5000)


def trial(name, X, y, X_test, y_test, dose, repeat):
    labels = y.copy()
    labels[np.random.default_rng(repeat).permutation(len(y))[: round(dose * len(y))]] ^= 1
    said = classifier(name).fit(X, labels).predict(X_test)
    scores = {"accuracy": accuracy_score(y_test, said), "mcc": matthews_corrcoef(y_test, said)}
    return {"dose": dose, **scores}


def main(name, train, test, doses, repeats, out):
    train, test = (pd.read_csv(path, header=None) for path in (train, test))
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [1, 2, 3]),
        remainder=StandardScaler(),
        sparse_threshold=0,
    )
    X = encoder.fit_transform(train.iloc[:, :41]).astype(np.float32)
    X_test = encoder.transform(test.iloc[:, :41]).astype(np.float32)
    y, y_test = ((table[41] != "normal").to_numpy(int) for table in (train, test))
    # The slowest fits go first, and a clean fit that has no randomness is made once.
    doses = sorted(map(float, doses.split(",")), reverse=True)
    plan = [(dose, repeat) for dose in doses for repeat in range(int(repeats))]
    plan += [(0.0, repeat) for repeat in range(int(repeats) if name == "torch" else 1)]
    rows = Parallel(-1)(delayed(trial)(name, X, y, X_test, y_test, *each) for each in plan)
    pd.DataFrame(rows).to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
