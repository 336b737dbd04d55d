"""A scikit-learn model becomes a recomputed, tied and allowed release in five commands."""

import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

import attest
from tests.support import cli, package
from tests.test_summary import screen

KEYGEN = "keygen --out release"
RUN = f"run model.joblib --out results -- {shlex.quote(sys.executable)} evaluate.py"
INIT = "init model.joblib"
SIGN = "sign model.joblib --release attest.toml --key release.key"
REPORT = "report model.joblib --key release.pub --policy policy.toml --out report.pdf"
VERIFY = "verify model.joblib --key release.pub --policy policy.toml"

EVALUATE = """
import attest, joblib

X_test, y_test = joblib.load("held-out.data")
model = joblib.load("model.joblib")
attest.save_predictions("results/test.csv", y_test, model.predict(X_test))
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("evaluate.py").write_text(EVALUATE)


def do(*commands):
    """Run commands that must succeed without a warning, and give the last."""
    for command in commands:
        ran = cli(*shlex.split(command))
        assert ran.code == 0 and "Warning" not in ran.text, ran.text
    return ran


def train(data, estimator, *, shuffled=False, seed=0, **settings):
    """Save a model and its held-out data. With shuffled labels it has nothing to learn."""
    x, y = getattr(package("sklearn.datasets"), f"load_{data}")(return_X_y=True)
    y = package("sklearn.utils").shuffle(y, random_state=0) if shuffled else y
    split = package("sklearn.model_selection").train_test_split
    x_train, x_test, y_train, y_test = split(x, y, random_state=0)
    model = getattr(package("sklearn.ensemble"), estimator)(20, random_state=seed, **settings)
    package("joblib").dump(model.fit(x_train, y_train), "model.joblib")
    package("joblib").dump((x_test, y_test), "held-out.data")
    return model, x_test, y_test


def measure(model, x_test, y_test, out="results"):
    """What `RUN` does, without the seconds that a new process takes to import scikit-learn."""
    with attest.run("model.joblib", out=out) as run:
        package("joblib").load("model.joblib")
        attest.save_predictions(run.out / "test.csv", y_test, model.predict(x_test))


@pytest.mark.parametrize(
    ("data", "estimator"),
    [("breast_cancer", "RandomForestClassifier"), ("diabetes", "RandomForestRegressor")],
)
def test_five_commands_give_an_allowed_release_and_its_pdf(data, estimator):
    train(data, estimator)
    assert do(KEYGEN, RUN, INIT, SIGN, REPORT).out.startswith("ALLOWED")
    assert Path("report.pdf").read_bytes().startswith(b"%PDF")
    policy = tomllib.loads(Path("policy.toml").read_text())
    assert "evaluation" in {*policy["require_digest"]} & {*policy["require_recomputed"]}
    assert "2 pass; 2 recomputed, 2 tied to the weights" in screen(do(VERIFY))
    release = do(f"{VERIFY} --json").json["release"]
    assert not any(release["ai_act"].values()) and release["provider"] is None


def test_init_prints_the_rest_of_the_path():
    measure(*train("iris", "RandomForestClassifier"))
    printed = do(INIT).out.rpartition("\nNext\n")[2].splitlines()
    assert printed == [f"  attest {command}" for command in (KEYGEN, SIGN, VERIFY, REPORT)]


@pytest.mark.parametrize(
    ("data", "estimator"),
    [
        ("breast_cancer", "RandomForestClassifier"),
        ("digits", "RandomForestClassifier"),
        ("diabetes", "RandomForestRegressor"),
    ],
)
def test_a_model_that_only_guesses_is_denied(data, estimator):
    measure(*train(data, estimator, shuffled=True))
    assert "does not clearly beat guessing" in do(KEYGEN, INIT).out
    do(SIGN)
    assert cli(*VERIFY.split(), "--json").codes == ["evaluation-threshold"]


def test_a_worse_second_release_is_denied_though_the_file_still_says_first():
    measure(*train("breast_cancer", "RandomForestClassifier"))
    do(KEYGEN, INIT, SIGN, VERIFY)
    shutil.rmtree("results")
    measure(*train("breast_cancer", "RandomForestClassifier", max_depth=1, max_features=1))
    do(f"{SIGN} --force")
    codes = cli(*VERIFY.split(), "--json").codes
    assert {"evaluation-threshold", "baseline-regression"} <= {*codes}


@pytest.mark.parametrize("seed", range(1, 5))
@pytest.mark.parametrize("data", ["breast_cancer", "digits"])
def test_the_same_training_with_another_seed_is_allowed(data, seed):
    estimator = "RandomForestClassifier"
    measure(*train(data, estimator))
    do(KEYGEN, INIT, SIGN)
    shutil.rmtree("results")
    measure(*train(data, estimator, seed=seed))
    do(f"{SIGN} --force", VERIFY)


@pytest.mark.parametrize("own", ["attest.toml", "policy.toml"])
def test_a_file_of_ones_own_gets_the_flag_that_it_needs(own):
    measure(*train("iris", "RandomForestClassifier"))
    do(KEYGEN, INIT)
    lines = Path(own).read_text().splitlines(keepends=True)
    Path(own).write_text("".join(line for line in lines if not line.startswith("baseline")))
    Path("policy.toml" if own == "attest.toml" else "attest.toml").unlink()
    sign, verify, _ = do(INIT).out.rpartition("\nNext\n")[2].replace("  attest ", "").splitlines()
    assert ("--baseline none" in sign) == (own == "attest.toml") != ("--baseline none" in verify)
    do(sign, verify)
