"""Real output of MLflow, test runners, Trainer and promptfoo, and how the tests look at it."""

from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"


def scores(item):
    return {(one["task"], one["metric"]): one["value"] for one in item["facts"]["scores"]}


def said(item):
    return " ".join(reason["message"] for reason in item["reasons"])


def threshold(metric, **keys):
    keys.setdefault("min_samples", 1)  # The fixtures are tiny runs.
    lines = [f"{key} = {value!r}" for key, value in {"metric": metric, **keys}.items()]
    return "\n".join(["[[evaluation.thresholds]]", *lines, ""])
