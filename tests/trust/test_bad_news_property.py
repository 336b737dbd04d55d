"""For every kind: bad news never improves a decision, and signing again never loses it."""

import contextlib
import json
import random
import shutil

import pytest
import tomlkit

import attest
from attest.core.evidence.registry import KINDS
from tests.core.test_less_evidence import kinds
from tests.support import Workspace, finding, scan

REFUSE = ("--refuse", "A. Person", "--role", "Risk", "--reason", "No.")
NEWS = ("refusal", "failed attempt", "failing report")


class Release(Workspace):
    """A release of one kind of evidence, under a policy that a random report often misses."""

    def __init__(self, root, kind, rng):
        super().__init__(root)
        self.kind, self.rng = kind, rng
        self.lab, lab = self.keypair("lab")
        table = kinds(rng, None)[kind][2]
        planner = {"name": "Planner", "key": str(self.keypair("plan")[1]), "roles": ["planner"]}
        signers = [planner, {"name": "Lab", "key": str(lab), "roles": ["evidence"]}]
        policy = {"require": [kind], "signers": signers} | ({kind: table} if table else {})
        self.policy = tomlkit.dumps(policy)

    def report(self, *verdicts):
        """A random report with one of these verdicts, if the kind can have one."""
        key = self.kind == "reward-plan" and self.root / "plan.key"
        for _ in range(25):
            report = {"kind": self.kind, "version": 1, **kinds(self.rng, key)[self.kind][0]}
            path = self.evidence(report)
            (item,) = attest.check(path, policy=self.write("policy.toml", self.policy)).evidence
            if item.verdict in verdicts:
                return path
        return None

    def add(self, path):
        """Bring in a report by any of the ways that there are."""
        if (by := self.rng.choice([self.key, self.lab, None])) is None:
            self.sign("--force", evidence=[path])
        else:
            self.endorse("--evidence", path, key=by)

    def tell(self, news):
        if news == "refusal":
            self.endorse(*REFUSE, key=self.rng.choice([self.key, self.lab]))
        elif news == "failed attempt":
            report = self.report("pass") or self.evidence(scan())
            with contextlib.suppress(MemoryError), attest.run(self.model, out=self.root / "run"):
                (self.root / "run" / "again.json").write_text(
                    json.dumps(json.loads(report.read_text()) | {"producer": "crashed"})
                )
                raise MemoryError
            self.add(self.root / "run")
        else:
            self.add(self.report("fail") or self.evidence(scan(findings=[finding()])))

    def sign_again(self, step):
        if self.rng.random() < 0.5:
            self.key, self.pub = self.keypair(f"release-{step}")
        if edited := self.rng.choice([None, "README.md", "config.json"]):
            self.write(f"model/{edited}", f'{{"step": {step}}}')
        self.sign("--force", evidence=[*filter(None, [self.report("pass", "recorded")])])
        for replaced in self.root.glob(".passport-replaced-*"):
            shutil.rmtree(replaced)

    def reasons(self):
        ran = self.verify(policy=self.policy)
        assert ran.code in (0, 1), ran.text
        return {(reason["code"], reason["evidence"]) for reason in ran.json["reasons"]}


@pytest.mark.parametrize("news", NEWS)
@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"document", "attempt", "retest"}))
def test_bad_news_denies_and_stays(tmp_path, kind, news):
    release = Release(tmp_path, kind, random.Random(f"{kind} {news}"))
    release.sign(evidence=[release.report("pass", "recorded") or release.report("fail")])
    before = release.reasons()
    release.tell(news)
    told = release.reasons() - before
    assert told
    for step in range(2):
        release.sign_again(step)
        assert told <= release.reasons()
