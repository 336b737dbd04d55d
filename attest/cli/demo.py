"""`attest demo`: train, sign and verify a tiny model, and show what a refusal looks like."""

import shlex
import shutil
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from attest.cli import terminal, views
from attest.cli.main import UNEXPECTED
from attest.core.common.errors import (
    MISSING_DEPENDENCY,
    AttestError,
    Denied,
    InputError,
    NotAuthentic,
)
from attest.core.decision.results import Verification
from attest.core.evidence.kinds.reward_validity import SPURIOUS
from attest.demo import tiny_policy
from attest.demo.folder import claimed
from attest.disk.paths import as_path, os_errors
from attest.disk.writing import write_whole
from attest.instruments.ablation.arms import Reward
from attest.instruments.ablation.harness import RewardValidityHarness, RewardValidityReport
from attest.instruments.reliability.harness import ReliabilityHarness
from attest.operations.gate import verify
from attest.operations.report import report
from attest.operations.sign import sign
from attest.signing import key_file

_WRITTEN = (
    "model",
    "tampered-model",
    "spurious-model",
    "evidence",
    "attest.toml",
    "demo.key",
    "demo.pub",
    "report.pdf",
    "report.html",
)
_SEEDS = 3
_RELEASE = b"""\
name = "number-writer"
version = "1.0"
provider = "attest demo"
intended_purpose = "A demonstration: writes a number from 21 to 99 in digits."
"""


def configure(parser: ArgumentParser) -> None:
    """Take only the folder to write in."""
    parser.add_argument(
        "--out",
        default="attest-demo",
        metavar="DIR",
        help="the folder to write in (default: attest-demo)",
    )


def run(args: Namespace) -> int:
    """Run the six steps. Each raises if its outcome is not the one that the demo describes."""
    out = as_path(args.out, "--out")
    with claimed(out, _WRITTEN):
        evidence = [_train(out), _test_verifier(out)]
        _release(out, evidence)
        _tamper(out)
        _spurious(out, evidence[1])
        written = _report(out)
    _next_steps(out, written)
    return 0


def _expect(held: object, what: str) -> None:
    if not held:
        raise AttestError(UNEXPECTED(f"The demo expected {what}, and that did not happen."))


def _ablate(reward: Reward, model: Path, seeds: int) -> RewardValidityReport:
    """Train under the six rewards, and save the weights that the first real run gave."""
    train_eval = tiny_policy.TinyTrainEval()
    harness = RewardValidityHarness(seeds=seeds, format_pattern=r"^[1-9]\d$")
    ablation = harness.evaluate(reward, train_eval)
    for arm, runs in ablation.runs.items():
        _expect(runs.gain is not None, f"the {arm} arm to finish")
        terminal.say(f"  {arm:<13}{runs.base_score:4.0%} -> {runs.final_score:4.0%}")
    train_eval.policies["real", harness.seed].save(model)
    return ablation


def _train(out: Path) -> Path:
    terminal.say(("1. Train a tiny policy on its reward, and on five that mean nothing", "bold"))
    terminal.say(
        f'  It learns to write "forty seven" as 47. Accuracy on {len(tiny_policy.HELD_OUT)} '
        f"unseen numbers, over {_SEEDS} seeds:"
    )
    ablation = _ablate(tiny_policy.exact_match, out / "model", _SEEDS)
    _expect(ablation.verdict == "pass", "the real reward to be valid")
    low, high = ablation.interval or (0, 1)
    terminal.say(
        f"  Validity {ablation.validity:.2f} (95% interval {low:.2f} to {high:.2f}): "
        "the gain comes from the reward."
    )
    return ablation.save(out / "evidence" / "reward-validity.json")


def _test_verifier(out: Path) -> Path:
    views.heading("2. Test the verifier behind that reward")
    tested = ReliabilityHarness().evaluate(tiny_policy.verifier, tiny_policy.probes())
    _expect(tested.verdict == "pass", "the verifier to pass its test")
    checks = len(tested.outcomes)
    terminal.say(
        f"  {checks - len(tested.failures())} of {checks} checks held, "
        "on right, wrong, padded, hedged and malformed answers."
    )
    return tested.save(out / "evidence" / "verifier-reliability.json")


def _sign(out: Path, model: Path, evidence: list[Path]) -> None:
    key, release = out / "demo.key", out / "attest.toml"
    # Its probes are made up, so nothing needs to stay private.
    sign(model, key=key, evidence=evidence, release=release, publish_originals=True)


def _decide(out: Path, model: Path) -> Verification:
    try:
        return verify(model, key=out / "demo.pub")
    except Denied as denial:
        if denial.result is None:
            raise
        return denial.result


def _release(out: Path, evidence: list[Path]) -> None:
    views.heading("3. Scan the weights, sign them with their evidence, and verify")
    key_file.generate(out / "demo")
    write_whole(out / "attest.toml", _RELEASE)
    _sign(out, out / "model", evidence)
    result = _decide(out, out / "model")
    views.show_verification(result)
    _expect(result.decision == "allowed", "the model to be allowed")


def _tamper(out: Path) -> None:
    views.heading("4. Change one byte in a copy of the weights, and verify that")
    weights = out / "tampered-model" / "model.safetensors"
    with os_errors("write", weights):
        shutil.copytree(out / "model", weights.parent)
        data = bytearray(weights.read_bytes())
        data[-4] ^= 1  # The lowest bit of the last weight.
        weights.write_bytes(data)
    reasons = []
    try:
        _decide(out, weights.parent)
    except NotAuthentic as error:
        reasons = list(error.reasons)
    _expect(any(weights.name in reason.message for reason in reasons), "the byte to be caught")
    terminal.say(("NOT AUTHENTIC", "bad"), "  as it should be")
    views.show_reasons(reasons)


def _spurious(out: Path, verifier_test: Path) -> None:
    views.heading("5. Train on a broken reward that ignores the right answer, sign, and verify")
    model = out / "spurious-model"
    ablation = _ablate(tiny_policy.looks_plausible, model, seeds=1)
    _sign(out, model, [ablation.save(out / "evidence" / "spurious-reward.json"), verifier_test])
    result = _decide(out, model)
    spurious = any(reason.code == SPURIOUS.name for reason in result.reasons)
    _expect(result.decision == "denied" and spurious, "the broken reward to be denied as spurious")
    views.show_decision(result)
    terminal.say("  Its signature is good. Its evidence does not hold:")
    views.show_reasons(result.reasons)


def _report(out: Path) -> Path:
    views.heading("6. Write the audit report for the first model")
    target = out / "report.pdf"
    try:
        written = report(out / "model", key=out / "demo.pub", out=target)
    except InputError as error:
        reason = error.reasons[0]
        if reason.code != MISSING_DEPENDENCY.name:
            raise
        terminal.say(("  Writing HTML instead. ", "warn"), f"{reason.message} {reason.remedy}")
        target = out / "report.html"
        written = report(out / "model", key=out / "demo.pub", out=target)
    _expect(written.verification.decision == "allowed", "the first model still to be allowed")
    views.field("Report", str(target))
    return target


def _next_steps(out: Path, written: Path) -> None:
    def at(name: str) -> str:
        return shlex.quote(str(out / name))

    attest = "attest" if shutil.which("attest") else f"{shlex.quote(sys.executable)} -m attest"
    key = f"--key {at('demo.pub')}"
    views.heading("Try next")
    terminal.say(f"  Open {written}, then:")
    for command, outcome in (
        (f"verify {at('model')} {key}", "allowed: exit 0"),
        (f"verify {at('spurious-model')} {key}", "denied: exit 1"),
        (f"verify {at('tampered-model')} {key}", "not authentic: exit 3"),
        (f"check {at('evidence/spurious-reward.json')}", "needs no key"),
        ("init", "start on your own model"),
    ):
        terminal.say(f"  {attest} {command}", (f"  # {outcome}", "dim"))
    terminal.say(f"  {out / 'demo.key'} is for this demo only. `attest keygen` makes your own.")
