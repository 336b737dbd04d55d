"""`attest check` on a file of predictions, beside pandas with Fairlearn, as whole commands."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

RIVAL = """
import json, sys
import pandas as pd
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate
from sklearn.metrics import accuracy_score, precision_score, recall_score

rows = pd.read_csv(sys.argv[1])
metrics = {
    "accuracy": accuracy_score,
    "precision": precision_score,
    "recall": recall_score,
    "false_positive_rate": false_positive_rate,
    "selection_rate": selection_rate,
}
frame = MetricFrame(
    metrics=metrics,
    y_true=rows["label"],
    y_pred=rows["prediction"],
    sensitive_features=rows[["sex", "age"]],
)
json.dump(frame.overall.to_dict(), sys.stdout)
"""
AGES = ("18-29", "30-44", "45-59", "60+")


def write(path: Path, rows: int) -> None:
    chance = random.Random(0)
    with path.open("w") as stream:
        stream.write("id,label,prediction,score,sex,age\n")
        for row in range(rows):
            label = int(chance.random() < 0.3)
            score = chance.betavariate(2 + 3 * label, 5 - 3 * label)
            sex, age = chance.choice(("female", "male")), chance.choice(AGES)
            stream.write(f"p{row},{label},{int(score > 0.5)},{score:.6f},{sex},{age}\n")


def measure(name: str, rows: int, *arguments: object) -> dict:
    """Print a command's CPU seconds and peak memory, and return the JSON that it wrote."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{name} exited with {process.returncode}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    seconds = usage.ru_utime + usage.ru_stime
    print(f"| {name} | {rows:,} | {seconds:.1f} s | {peak:,.0f} MB |", flush=True)
    return json.loads(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--no-rival", action="store_true", help="leave out Fairlearn")
    args = parser.parse_args()
    print("| Command | Rows | CPU | Peak memory |\n" + "|---" * 4 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "predictions.csv"
        for rows in args.rows:
            write(path, rows)
            check = ("-m", "attest", "check", path, "--json")
            result = measure("attest, `--by sex --by age`", rows, *check, "--by=sex", "--by=age")
            if rows != args.rows[0]:
                continue
            measure("attest, `--by sex,age`", rows, *check, "--by=sex,age")
            if not args.no_rival:
                theirs = measure("pandas and Fairlearn", rows, "-c", RIVAL, path)
                scores = result["evidence"][0]["facts"]["scores"]
                ours = {score["metric"]: score["value"] for score in scores if "group" not in score}
                if any(abs(ours[metric] - value) > 1e-9 for metric, value in theirs.items()):
                    raise SystemExit(f"The results differ: {ours} and {theirs}")


if __name__ == "__main__":
    main()
