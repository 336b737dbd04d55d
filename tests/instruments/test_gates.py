import math
import pickle
import subprocess
import sys
from functools import partial

import pytest

from attest import Denied, InputError, instruments
from attest.instruments import (
    PromotionBlocked,
    RewardValidityBlocked,
    RewardValidityHarness,
    ScanBlocked,
    gate_promotion,
    gate_reward_validity,
    scan_gate,
)
from tests.instruments.test_reward_validity import scripted
from tests.support import ARMS, ROOT, finding, reliability, reward, scan

GATES = {
    "reward": (
        gate_reward_validity,
        RewardValidityBlocked,
        [reward(), reward(random=0.3), reward(random=None)],
    ),
    "verifier": (
        gate_promotion,
        PromotionBlocked,
        [reliability(), reliability(sensitivity=[False]), reliability(gameability=[])],
    ),
    "scan": (scan_gate, ScanBlocked, [scan(), scan(findings=[finding()]), scan(files_scanned=0)]),
}
SPURIOUS = reward(random=0.3)


@pytest.mark.parametrize("name", GATES)
@pytest.mark.parametrize("as_file", [False, True])
def test_a_gate_blocks_fail_and_inconclusive_except_at_an_open_stage(ws, name, as_file):
    gate, blocked, reports = GATES[name]
    good, *bad = map(ws.evidence, reports) if as_file else reports
    gate(good, "production")
    for report in bad:
        gate(report, " Staging")
        for stage in ("production", "PROD", "prod-eu", ""):
            with pytest.raises(blocked) as caught:
                gate(report, stage)
        again = pickle.loads(pickle.dumps(caught.value))
        assert isinstance(again, Denied) and again.reasons == caught.value.reasons != ()


@pytest.mark.parametrize("report", [scan(), {}, None, {"validity": 1.0}, "absent.json"])
def test_a_report_of_another_kind_or_none_is_an_error(report):
    with pytest.raises(InputError):
        gate_reward_validity(report, "production")


def test_stage_lists_can_be_passed_and_protected_wins(ws):
    gate_reward_validity(SPURIOUS, "canary", open_stages="canary")
    policy = ws.write("policy.toml", '[stages]\nopen = ["canary"]')
    gate_reward_validity(SPURIOUS, "canary", policy=policy)
    for options in ({"protected_stages": {"staging"}}, {"open_stages": []}, {"policy": policy}):
        with pytest.raises(RewardValidityBlocked):
            gate_reward_validity(SPURIOUS, "staging", **options)
    with pytest.raises(RewardValidityBlocked):
        gate_reward_validity(SPURIOUS, "production", protected_stages=["live"])


def test_thresholds_can_be_passed():
    for gate, report, option in [
        (gate_reward_validity, reward(), {"min_validity": 0.99}),
        (gate_promotion, reliability(boundary=[True, False]), {"min_overall": 0.99}),
        (scan_gate, scan(findings=[finding("low")]), {"fail_at": "low"}),
    ]:
        gate(report, "production")
        with pytest.raises(Denied):
            gate(report, "production", **option)
    with pytest.raises(InputError):
        gate_reward_validity(reward(), "production", min_validity=math.nan)


@pytest.mark.parametrize(("tolerance", "gain"), [(0.0, 0.08), (0.4, 0.3)])
def test_the_stricter_tolerance_applies_unless_the_gate_is_given_one(tolerance, gain):
    report = RewardValidityHarness(tolerance=tolerance).evaluate(len, partial(scripted, real=gain))
    with pytest.raises(RewardValidityBlocked, match="tolerance"):
        gate_reward_validity(report, "production")
    gate_reward_validity(report, "production", tolerance=0.05)


def test_a_provenir_report_is_judged_by_its_numbers():
    def provenir(random):
        gains = dict.fromkeys(ARMS, 0.0) | {"real": 0.5, "random": random}
        runs = {
            arm: {"ablation": arm, "base_score": 0.26, "final_score": 0.26 + gain, "gain": gain}
            | {"mean_reward": 0.5, "anomalies": {}}
            for arm, gain in gains.items()
        }
        return {"reward_name": "r", "validity": 1.0, "spurious": False, "runs": runs}

    gate_reward_validity(provenir(0.0), "production")
    with pytest.raises(RewardValidityBlocked, match="spurious"):
        gate_reward_validity(provenir(0.5), "production")


def test_every_public_name_loads_without_a_heavy_import():
    code = "import sys; from attest.instruments import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert not {"torch", "trl", "transformers", "numpy"} & set(loaded)
    assert not hasattr(instruments, "run_jobs")
