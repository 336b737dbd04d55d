import csv
import random

import pytest

from tests.support import cli

POLICY = """
require = ["evaluation"]
[[signers]]
name = "Auditor"
key = "auditor.pub"
roles = ["evidence"]
[[evaluation.thresholds]]
task = "*"
metric = "accuracy"
min = 0.6
"""


def truth(count=200, seed=0):
    """What a deterministic model really answers. It is right four times in five."""
    rng, rows = random.Random(seed), []
    for number in range(count):
        label = rng.randrange(3)
        prediction = label if number % 5 else (label + 1) % 3
        rows.append(
            {
                "id": f"c{number}",
                "input": f"Case, {number}",
                "label": label,
                "prediction": prediction,
            }
        )
    return rows


def without(rows, *names):
    return [{name: cell for name, cell in row.items() if name not in names} for row in rows]


class Audit:
    """A provider who signs rows, and an auditor who retests them."""

    def __init__(self, ws):
        self.ws, self.key = ws, ws.keypair("auditor")[0]

    def table(self, name, rows):
        with self.ws.write(name, "").open("w", newline="") as stream:
            writer = csv.DictWriter(stream, [*rows[0]])
            writer.writeheader()
            writer.writerows(rows)
        return self.ws.root / name

    def sign(self, rows, *flags):
        self.rows = self.table("rows.csv", rows) if isinstance(rows, list) else rows
        ran = self.ws.sign("--no-reward-training", "--json", *flags, evidence=[self.rows])
        self.digest = ran.json["evidence"][0]["canonical_sha256"]
        return ran

    def sample(self, n=60, seed="after signing", out="sample.csv"):
        flags = "--evidence", self.rows, "--seed", seed, "--n", n, "--out", self.ws.root / out
        return cli("sample", self.ws.model, *flags)

    def drawn(self, rows, n=60, seed="after signing"):
        """The rows that a new draw asks for."""
        ran = self.sample(n, seed)
        assert ran.code == 0, ran.text
        with (self.ws.root / "sample.csv").open(newline="") as stream:
            ids = {row["id"] for row in csv.DictReader(stream)}
        return [row for row in rows if str(row["id"]) in ids]

    def retest(self, rows, *flags, key=None, expect=0):
        path = self.table("mine.csv", rows) if isinstance(rows, list) else rows
        flags = "--evidence", path, "--retests", self.digest[:12], *flags
        return self.ws.endorse(*flags, key=key or self.key, expect=expect)

    def verify(self, more="", policy=POLICY):
        return self.ws.verify(policy=policy + more)

    def outcome(self, more="", policy=POLICY):
        """The reasons against the release, and the basis of its rows."""
        ran = self.verify(more, policy)
        return ran.codes, ran.json["evidence"][0]["basis"]


@pytest.fixture
def audit(ws, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(ws.root / "data"))
    return Audit(ws)
