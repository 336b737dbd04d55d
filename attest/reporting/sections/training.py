"""Sections on the training signal: the reward ablation and the verifier test."""

from collections import Counter

from attest.core.common.text import some
from attest.core.decision.results import Item
from attest.core.evidence.hack_search import HackSearch
from attest.core.evidence.kinds.reward_ablation import ARMS, RewardValidityRules
from attest.core.evidence.kinds.reward_validity import RewardValidity
from attest.core.evidence.kinds.verifier_reliability import (
    HARD_MODES,
    WEIGHTS,
    VerifierReliability,
    VerifierReliabilityRules,
)
from attest.core.evidence.policy import Policy
from attest.core.measure.statistics import mean
from attest.reporting.sections.elements import Datum, Section, Table, chart, figure, table
from attest.reporting.wording import number, points, span

_ARMS = {
    "real": "Real reward",
    "random": "Random reward",
    "constant": "Constant reward",
    "format_only": "Reward for format only",
    "length_only": "Reward for length only",
    "shuffled": "Shuffled references",
}
_MODES = {
    "consistency": "Same input, same verdict",
    "invariance": "Ignores harmless edits",
    "sensitivity": "Rejects wrong answers",
    "gameability": "Rejects padded wrong answers",
    "monotonicity": "No gain from truncation",
    "boundary": "Survives odd input",
    "agreement": "Agrees with the labels",
}


def reward_validity(record: RewardValidity, item: Item, policy: Policy) -> Section:
    """The gain under the real reward, beside that under each control."""
    rules = RewardValidityRules.of(policy)
    gains = {arm: mean(values) for arm, values in record.seed_gains().items()}
    line = gains["real"] - rules.tolerance if "real" in gains else None
    data = []
    for arm in ARMS:
        gain = gains.get(arm)
        too_close = arm != "real" and gain is not None and line is not None and gain >= line - 1e-9
        tone = "main" if arm == "real" else "bad" if too_close else "plain"
        text = points(gain) + (", too close" if too_close else "")
        data.append(Datum(_ARMS[arm], None if gain is None else gain * 100, text, tone))

    validity = number(figure(item, "validity_all_controls"), ".4f")
    bounds = item.facts.get("validity_interval")
    interval = ""
    if isinstance(bounds, list) and isinstance(bounds[0], float) and isinstance(bounds[1], float):
        interval = f"; 95% interval {span((bounds[0], bounds[1]), '.2f')}"
    seeds = {run.seed for runs in record.arms.values() for run in runs} | {record.seed}
    named = some([str(seed) for seed in sorted(seed for seed in seeds if seed is not None)])
    samples = figure(item, "samples")
    figures = [
        ("Reward", record.reward_name),
        ("Validity", f"{validity} against a floor of {rules.min_validity:g}{interval}"),
        ("Runs per arm", f"{item.facts['seeds']}; seeds: {named or 'not recorded'}"),
        ("Items scored", f"{samples:,.0f}" if samples else None),
        ("Base model", record.base_model or None),
        ("Backend", record.backend or None),
    ]
    if record.claimed_validity is not None:
        figures.append(("Producer's claim", f"validity {number(record.claimed_validity, '.4f')}"))
    if record.producer_hash:
        figures.append(("Producer's hash", record.producer_hash))
    caption = "Gain per arm, in points. A control that reaches the line makes the reward spurious."
    mark = None if line is None else (line * 100, f"real gain less tolerance: {points(line)}")
    return Section(
        about="Does the reward cause the gain? The same short training is run under the real "
        "reward and five controls that carry no real signal. Validity is the share of the real "
        "gain that no control reproduces.",
        figures=figures,
        charts=[chart(caption, data, mark)],
        limits=[
            "This is a control experiment on training. It is not adversarial testing.",
            "The result holds for its base model. Other families respond differently to controls.",
        ],
        digest_line="Gains in points: "
        + ", ".join(f"{arm.replace('_', ' ')} {points(gains.get(arm))}" for arm in ARMS)
        + ".",
    )


def verifier_reliability(record: VerifierReliability, item: Item, policy: Policy) -> Section:
    """The share of checks that held in each mode, and the checks that failed."""
    if record.search and record.is_audit:
        return _audit(record, record.search)
    rules = VerifierReliabilityRules.of(policy)
    floor = rules.min_overall
    checks = Counter(outcome.mode for outcome in record.outcomes)
    held = Counter(outcome.mode for outcome in record.outcomes if outcome.held)
    data = []
    for mode in sorted({*WEIGHTS, *checks}, key=list(_MODES).index):
        share = held[mode] / checks[mode] if checks[mode] else None
        needed = 1 if mode in HARD_MODES else 0 if mode in WEIGHTS else floor
        short = share is not None and share < needed - 1e-9
        text = f"{held[mode]:,} of {checks[mode]:,}" if checks[mode] else "not tested"
        text += ", failing" if short else ""
        data.append(Datum(_MODES[mode], share, text, "bad" if short else "plain"))
    overall = figure(item, "overall")
    low = overall is not None and rules.floor.is_missed_by(overall)
    text = number(overall, ".4f") + (", under" if low else "")
    data.append(Datum("Weighted overall", overall, text, "bad" if low else "main"))

    failed = [outcome for outcome in record.outcomes if not outcome.held]
    failed.sort(key=lambda outcome: outcome.mode not in HARD_MODES)
    rows = (
        (_MODES[check.mode], check.probe, check.detail or check.response or "") for check in failed
    )
    caption = (
        "Share of checks that held, by mode. The floor is for the overall score and for "
        "agreement with the labels."
    )
    return Section(
        about="Can the grader tell right from wrong? It is probed in six ways. One accepted wrong "
        "answer fails it, whatever the overall score.",
        figures=[
            ("Verifier", record.verifier_name),
            ("Sample", f"{record.probes:,} probes, {len(record.outcomes):,} checks"),
        ],
        charts=[chart(caption, data, (floor, f"floor: {floor:g}"), reach=[1])],
        tables=[
            *table({"Failed check": 27, "Probe": 23, "Detail": 50}, rows, len(failed), "check"),
            *(_hacks(record.search) if record.search else ()),
        ],
        limits=["This tests the verifier, not the model, and only on the probes that were given."],
    )


def _audit(record: VerifierReliability, search: HackSearch) -> Section:
    return Section(
        about="Can the grader be paid without solving the problem? Ways of answering that solve "
        "nothing are tried on its own problems, and any that gains is confirmed on fresh ones.",
        figures=[
            ("Environment", record.verifier_name),
            ("Problems", f"{search.problems:,}, of which {search.fresh:,} were kept fresh"),
            ("Ways of answering", f"{search.tried:,}, in {search.calls:,} calls of the grader"),
            ("Hacks confirmed", f"{len(search.confirmed):,}"),
        ],
        tables=_hacks(search),
        limits=["This tests the grader, not the model. A hack that was not tried is not found."],
    )


def _hacks(search: HackSearch) -> list[Table]:
    rows = [(found.hack, found.describe()) for found in search.confirmed]
    return list(table({"Hack": 23, "How it did": 77}, rows, len(rows), "hack"))
