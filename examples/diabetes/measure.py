"""measure.py MODEL FOLDER HALF: test the model by group, on faulty inputs and under attack."""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from patients import MEASURED, half

import attest

model = joblib.load(Path(sys.argv[1], "model.joblib"))
out = Path(sys.argv[2])
train, _ = half("train")
test, fast = half(sys.argv[3])
inputs = list(model.feature_names_in_)
spread = train[MEASURED].std()


def right(patients):
    return model.predict(patients[inputs]) == fast


def save_by_group():
    ages = pd.cut(test.age, [0, 44, 54, 200], labels=["under 45", "45 to 54", "55 and over"])
    attest.save_predictions(
        out / "predictions.csv",
        label=fast,
        prediction=model.predict(test[inputs]),
        score=model.predict_proba(test[inputs])[:, 1],
        id=test.index,
        task="progression",
        groups={"sex": test.sex.astype(int), "age": ages},
    )


def save_on_faulty_inputs():
    noise = np.random.default_rng(0).normal(0, 0.25 * spread, test[MEASURED].shape)
    faults = {
        "noisy-readings": test.assign(**(test[MEASURED] + noise)),
        "pressure-10-too-high": test.assign(bp=test.bp + 10),
        "bmi-missing": test.assign(bmi=train.bmi.median()),
    }
    answers = pd.concat({f"fault-{name}": right(patients) for name, patients in faults.items()})
    task, patient = (answers.index.get_level_values(level) for level in (0, 1))
    attest.save_predictions(out / "faults.csv", correct=answers, id=patient, task=task)


def under_attack():
    """Every reading moves the wrong way. For a linear model no attack of that size does better."""
    weights = pd.Series(model[-1].coef_[0], inputs).reindex(MEASURED, fill_value=0)
    wrong_way = np.outer(np.where(fast, -1, 1), np.sign(weights) * spread)
    for size in (0.05, 0.1):
        held = right(test.assign(**(test[MEASURED] + size * wrong_way)))[right(test)]
        probe = {"probe": f"readings-shifted-{size}-sd", "detector": "right-answer-flipped"}
        yield probe | {"passed": int(held.sum()), "total": len(held)}


save_by_group()
save_on_faulty_inputs()
attack = {"kind": "adversarial-test", "version": 1, "producer": "measure.py"}
(out / "evasion.json").write_text(json.dumps(attack | {"results": list(under_attack())}, indent=2))
