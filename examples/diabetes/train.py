"""train.py VERSION FOLDER: write the model, and the part of attest.toml that is its own."""

import sys
from pathlib import Path

import joblib
from patients import BLOOD, half
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

CHANGES = {
    "1": "First release. It reads age, sex, body mass index and blood pressure.",
    "2": "It also reads six blood serum measurements.",
}
DECLARED = """\
version = "{version}"
changes = "{changes}"
declared_accuracy = [{{ task = "progression", metric = "accuracy", value = {value:.2f}, \
tolerance = 0.05, rationale = "Cross-validated on the training half, whose classes are even." }}]
"""

version, folder = sys.argv[1], Path(sys.argv[2])
patients, fast = half("train")
if version == "1":
    patients = patients.drop(columns=BLOOD)
model = make_pipeline(StandardScaler(), LogisticRegression())

(folder / "model").mkdir(parents=True, exist_ok=True)
joblib.dump(model.fit(patients, fast), folder / "model" / "model.joblib")
# The declared figure never sees the test half, so the report's comparison can fail.
value = cross_val_score(model, patients, fast).mean()
(folder / "version.toml").write_text(
    DECLARED.format(version=version, changes=CHANGES[version], value=value)
)
