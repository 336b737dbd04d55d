"""The release file and the strict policy that fit a survey, as commented TOML."""

import glob
import json
import os
import shlex
import textwrap
import tomllib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from decimal import ROUND_CEILING, ROUND_FLOOR
from decimal import Context as Digits
from pathlib import Path

from attest.core.common.codes import encodable
from attest.core.common.text import some
from attest.core.decision.judging import judge
from attest.core.evidence.kinds.adversarial_test import AdversarialTest
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.evidence.policy import Policy, read_policy
from attest.core.evidence.record import Context
from attest.core.evidence.registry import KINDS, REWARD_TESTS, SCAN
from attest.core.measure.metric import Metric
from attest.operations.init_survey import Found, Survey

MOST_THRESHOLDS = 500
# A floor under this would be met by a model that most attacks defeat.
_LOWEST_PASS_RATE = 0.5
_RUN_ON_WEIGHTS = ("evaluation", "adversarial-test", "reward-seeking", SCAN)


def _value(value: object) -> str:
    return encodable(json.dumps(value, ensure_ascii=False)).replace("\x7f", "\\u007f")


def _plain(text: str) -> str:
    """Names come from reports, and a line break in one would end a comment."""
    return "".join(one if one.isprintable() else " " for one in text)


def _comment(text: str) -> list[str]:
    lines = textwrap.wrap(_plain(text), 98, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for line in lines]


def _text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def as_argument(path: Path) -> str:
    return shlex.quote(os.path.join(".", path) if str(path).startswith("-") else str(path))


def run_command(survey: Survey, out: Path) -> str:
    return f"attest run {as_argument(survey.model)} --out {as_argument(out / 'run')} -- COMMAND..."


def release_text(survey: Survey, out: Path) -> str:
    def path_of(path: Path) -> str:
        place = os.path.relpath(path.parent.resolve() / path.name, out.resolve())
        return _value(Path(place).as_posix())

    lines = [
        "# The release description: what you, the signer, declare. All of it is signed.",
        "# Flags override it. Paths are relative to this file.",
        "",
        f"name = {_value(survey.name)}",
        '# version = "1.0.0"',
        '# provider = "Example Ltd"',
        '# intended_purpose = "What it is for, and for whom."',
        "",
        *_comment(reward_remark(survey)),
        f"reward_trained = {_value(bool(survey.reward_sign))}",
        '# exclude = ["logs/"]  # globs from the model\'s top folder',
        "",
        "# The report says which articles of the EU AI Act apply only if you declare these two.",
        "# [ai_act]",
        '# role = "provider"  # or deployer, importer, distributor',
        '# classification = ["gpai"]  # or high-risk-annex-iii, gpai-systemic-risk, none, ...',
    ]
    for one in survey.reports:
        tie = "Tied to these weights." if one.bound else "CHECK that it is about this model."
        lines += ["", f"# {one.evidence.record.kind}. {tie}"]
        lines += ["[[evidence]]", f"path = {path_of(one.path)}"]
    for path, why in survey.left_out.items():
        lines += ["", *_comment(f"Left out: {why}."), "# [[evidence]]", f"# path = {path_of(path)}"]
    return _text(lines)


def reward_remark(survey: Survey) -> str:
    if survey.reward_sign:
        return f"{survey.reward_sign} suggests that a reward trained it, so reward_trained is true."
    return (
        "ASSUMED: no reward trained it, since nothing here shows one. If one did, set "
        f"reward_trained = true, and have the policy require {' and '.join(REWARD_TESTS)}."
    )


def policy_text(survey: Survey, out: Path) -> str:
    tables = _text([*_thresholds(survey), *_attacks(survey), *_seeking(survey)])
    context = Context(read_policy(tomllib.loads(tables), "The proposed policy"), survey.inventory)
    default = Policy().required_kinds(bool(survey.reward_sign))
    kinds = {*default, *survey.held_back}
    for one in survey.reports:
        judged = judge(one.evidence, context, datetime.now(UTC))
        if judged.sufficient or judged.item.reasons:  # Not what is only recorded.
            kinds.add(judged.item.kind)
    require = f"require = {_value([kind for kind in KINDS if kind in kinds])}"
    lines = [
        "# The verifier's policy, as `attest init` proposed it. Review it before you rely on it.",
        "",
        f"model_name = {_value(survey.name)}",
        "",
        "# Kinds that need passing evidence. Without a list: model-scan, plus reward-validity and",
        "# verifier-reliability unless the signer declared that no reward trained the model.",
        f"# {require}" if kinds == {SCAN} else require,
        "",
        *_digests(survey, out),
        "",
        "[max_age_days]",
        "default = 180",
        f"{'# ' * ('dependency-scan' not in kinds)}dependency-scan = 30  # calls for that kind too",
    ]
    return _text(lines) + tables


def unbound_kinds(survey: Survey) -> list[str]:
    return [kind for kind in _RUN_ON_WEIGHTS if not all(r.bound for r in survey.of_kind(kind))]


def _digests(survey: Survey, out: Path) -> Iterator[str]:
    bound = [
        kind
        for kind in KINDS
        if (kind == SCAN or survey.of_kind(kind)) and all(r.bound for r in survey.of_kind(kind))
    ]
    yield "# Kinds whose evidence must be tied to these very weights."
    yield f"require_digest = {_value(bound)}"
    if wanted := unbound_kinds(survey) or ["evaluation"] * ("evaluation" not in bound):
        yield f"# To tie {some(wanted)} too, run each tool as"
        yield f"#   {_plain(run_command(survey, out))}"
        yield "# list that folder in attest.toml in place of the untied reports, and use this line:"
        yield f"# require_digest = {_value(bound + wanted)}"


def _sound(survey: Survey, kind: str) -> list[Found]:
    """A run that was cut short, or made with a stand-in, is no ground for a limit."""
    context, now = Context(Policy(), survey.inventory), datetime.now(UTC)
    return [
        one
        for one in survey.of_kind(kind)
        if not one.evidence.record.sample and not judge(one.evidence, context, now).item.reasons
    ]


def _rounded(value: float, rounding: str, digits: int = 3) -> float:
    return float(Digits(prec=digits, rounding=rounding).create_decimal(f"{value:.12g}"))


def _thresholds(survey: Survey) -> Iterator[str]:
    scores: dict[tuple[str, str, bool], list[Score]] = {}
    for one in _sound(survey, "evaluation"):
        record = one.evidence.record
        for score in record.scores if isinstance(record, Evaluation) else ():
            if score.value is not None and score.task.strip() and score.metric.strip():
                key = (score.task, score.metric_names[-1], bool(score.group))
                scores.setdefault(key, []).append(score)
    for (task, metric, by_group), same in list(scores.items())[:MOST_THRESHOLDS]:
        table = [
            "[[evaluation.thresholds]]",
            f"task = {_value(glob.escape(task))}",
            f"metric = {_value(glob.escape(metric))}",
            *['group = "*"'] * by_group,
        ]
        yield ""
        yield from _threshold(table, same)
        if by_group:
            yield "# max_group_gap = ...  # the most that the best group may lead the worst"
    if len(scores) > MOST_THRESHOLDS:
        yield f"\n# {len(scores) - MOST_THRESHOLDS:,} more scores have no threshold."


def _threshold(table: list[str], same: list[Score]) -> Iterator[str]:
    directions = {score.higher_is_better for score in same} - {None}
    directions = directions or {Metric.named(same[0].metric).higher_is_better}
    higher = directions.pop() if len(directions) == 1 else None
    worst = (max if higher is False else min)(same, key=lambda score: score.value or 0)
    value = worst.value or 0
    among = f", the worst of {len(same)} {'groups' if worst.group else 'reports'}"
    measured = f"{value:.6g}" + among * (len(same) > 1)
    # Two standard errors, within 2% to 10% of the score.
    room = min(max(2 * (worst.stderr or 0), abs(value) / 50), abs(value) / 10)
    room = _rounded(room, ROUND_CEILING, 2)
    if higher is None or (higher and value == 0):
        why = "any floor under it checks nothing" if higher else "which way is better is not known"
        yield f"# No limit is proposed. It measured {measured}, and {why}."
        yield from (f"# {line}" for line in (*table, "min = ...  # or max"))
        return
    yield f"# PROPOSED from the measured {measured}. Put what your use needs in its place."
    yield from table
    if higher:
        yield f"min = {_rounded(value - room, ROUND_FLOOR)}"
    else:
        yield f"max = {_rounded(value + room, ROUND_CEILING)}"
    yield f"max_regression = {room}"
    yield f"higher_is_better = {_value(higher)}"


def _attacks(survey: Survey) -> Iterator[str]:
    if not survey.of_kind("adversarial-test"):
        return
    rates = [
        result.pass_rate
        for one in _sound(survey, "adversarial-test")
        if isinstance(one.evidence.record, AdversarialTest)
        for result in one.evidence.record.results
        if result.pass_rate is not None
    ]
    floor = max(_rounded(min(rates, default=0.95) - 0.05, ROUND_FLOOR, 2), _LOWEST_PASS_RATE)
    yield ""
    if rates:
        yield f"# PROPOSED from the weakest probe's {min(rates):.3g}, and never under one half."
    yield from ("[adversarial-test]", f"min_pass_rate = {floor}", "max_regression = 0.05")


def _seeking(survey: Survey) -> Iterator[str]:
    if survey.of_kind("reward-seeking"):
        yield from ("", "# PROPOSED, not measured.", "[reward-seeking]", "max_grader_gap = 0.2")
