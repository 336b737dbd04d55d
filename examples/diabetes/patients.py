"""The diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004), as scikit-learn ships it.

Run it to write the two halves into data/.
"""

from pathlib import Path

import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

BLOOD = ["s1", "s2", "s3", "s4", "s5", "s6"]
MEASURED = ["bmi", "bp", *BLOOD]


def half(name):
    """The `train` or `test` patients, and whether each one's disease progressed more than most."""
    patients = pd.read_csv(f"data/{name}.csv", index_col="id")
    return patients.drop(columns="fast"), patients.fast


if __name__ == "__main__":
    patients, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    train, test = train_test_split(patients, test_size=0.5, random_state=0)
    fast = (progression > progression[train.index].median()).astype(int)
    Path("data").mkdir(exist_ok=True)
    train.assign(fast=fast).to_csv("data/train.csv", index_label="id")
    test.assign(fast=fast).to_csv("data/test.csv", index_label="id")
