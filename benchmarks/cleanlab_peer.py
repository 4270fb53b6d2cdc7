"""cleanlab as its guide has it: gradient boosting, five folds. Usage: cleanlab_peer.py TABLE.csv"""

import sys

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler


def matrix(features):
    return StandardScaler().fit_transform(pd.get_dummies(features).astype(float).fillna(0))


def out_of_fold(x, y):
    model = HistGradientBoostingClassifier(random_state=0)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_predict(model, x, y, cv=folds, method="predict_proba")


def scores_and_flags(features, y):
    chances = out_of_fold(matrix(features), y)
    return 1 - chances[np.arange(len(y)), y], find_label_issues(y, chances, n_jobs=1)


if __name__ == "__main__":
    from cleanlab import Datalab

    table = pd.read_csv(sys.argv[1])
    x, y = matrix(table.drop(columns="label")), pd.factorize(table["label"])[0]
    lab = Datalab({"label": y}, label_name="label")
    lab.find_issues(features=x, pred_probs=out_of_fold(x, y))
    lab.get_issues().to_csv(sys.argv[1] + ".issues")
