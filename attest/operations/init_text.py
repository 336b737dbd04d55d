"""The release file and the strict policy that fit a survey, as commented TOML.

Each file is put together from paragraphs. tomlkit writes every value that comes from the user.
"""

import glob
import os
import shlex
import textwrap
import tomllib
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR
from decimal import Context as Digits
from pathlib import Path

import tomlkit

from attest.core.common.codes import encodable
from attest.core.common.spellings import plain
from attest.core.common.text import escaped, printable, some
from attest.core.decision.datasets import OVERLAP
from attest.core.decision.judging import judge
from attest.core.evidence.kinds.adversarial_test import AdversarialTest
from attest.core.evidence.kinds.evaluation import Evaluation, EvaluationRules, Score, Threshold
from attest.core.evidence.kinds.evaluation.demands import demands_on
from attest.core.evidence.kinds.evaluation.sizes import Sizes
from attest.core.evidence.policy import Policy, read_policy
from attest.core.evidence.record import Context, Record
from attest.core.evidence.registry import KINDS, REWARD_TESTS, SCAN
from attest.core.measure.metric import SHARE, Metric
from attest.operations.clock import now
from attest.operations.init_guessing import Bar, missed_bars
from attest.operations.init_survey import Survey

MOST_THRESHOLDS = 500
# A floor under this would be met by a model that most attacks defeat.
_LOWEST_PASS_RATE = 0.5
_RUN_ON_WEIGHTS = ("evaluation", "adversarial-test", "reward-seeking", SCAN)

_RELEASE_OPENING = """\
# The release description: what you, the signer, declare. All of it is signed.
# Flags override it. Paths are relative to this file.
"""
_DESCRIPTION = """\
# version = "1.0.0"
# provider = "Example Ltd"
# intended_purpose = "What it is for, and for whom."
"""
_FIRST_RELEASE = """\
# ASSUMED: this is the first release. For a later one, name a copy of the last one's passport.
baseline = "none"
"""
_SIGNED_BASELINE = """\
# Compare each release with the one that its signer names. --baseline prevails.
baseline = "signed"
"""
_AI_ACT = """\
# The report says which articles of the EU AI Act apply only if you declare a role and a
# classification, under [ai_act] below.
"""
_ON_REQUIRE = """\
# Kinds that need passing evidence. Without a list: model-scan, plus reward-validity and
# verifier-reliability unless the signer declared that no reward trained the model.
"""
_REWARD_SEEKING = """\
# PROPOSED, not measured.
[reward-seeking]
max_grader_gap = 0.2
"""


def as_argument(path: Path) -> str:
    """A path as a shell must be given it, so that it cannot be taken for a flag."""
    return shlex.quote(os.path.join(".", path) if str(path).startswith("-") else str(path))


def run_command(survey: Survey, out: Path) -> str:
    """The command that ties a tool's reports to this model."""
    return f"attest run {as_argument(survey.model)} --out {as_argument(out / 'run')} -- COMMAND..."


def release_text(survey: Survey, out: Path) -> str:
    """The text of an `attest.toml` in the folder `out` that lists the reports which were found."""

    def entry(path: Path) -> str:
        place = os.path.relpath(path.parent.resolve() / path.name, out.resolve())
        return _toml(evidence=[{"path": encodable(Path(place).as_posix())}])

    paragraphs = [
        _RELEASE_OPENING,
        _toml(name=encodable(survey.name)) + _listed(aliases=survey.aliases) + _DESCRIPTION,
        _wrapped(reward_remark(survey))
        + (_toml(upstream=encodable(survey.upstream)) if survey.upstream else "")
        + (_toml(reward_trained=survey.reward_trained) if survey.declares_training else "")
        + _comment('exclude = ["logs/"]  # globs from the model\'s top folder'),
        _FIRST_RELEASE,
        _AI_ACT,
    ]
    for report in survey.reports:
        tie = "Tied to these weights." if report.bound else "CHECK that it is about this model."
        paragraphs.append(_comment(f"{report.evidence.record.kind}. {tie}") + entry(report.path))
    for path, why in survey.left_out.items():
        paragraphs.append(_wrapped(f"Left out: {why}.") + _commented_out(entry(path)))
    return "\n".join(paragraphs)


def reward_remark(survey: Survey) -> str:
    """Why `reward_trained` or `upstream` was set as it was."""
    if survey.upstream:
        return (
            f"ASSUMED: a third party made it, and it comes from {survey.upstream}. How it was "
            "trained is then not known, which accept_upstream admits. If it is your own, set "
            "reward_trained in place of upstream."
        )
    if not survey.declares_training:
        return "It is a system with no weights of its own. Each component says how it was trained."
    if survey.reward_sign:
        return f"{survey.reward_sign} suggests that a reward trained it, so reward_trained is true."
    return (
        "ASSUMED: no reward trained it, since nothing here shows one. If one did, set "
        f"reward_trained = true, and have the policy require {' and '.join(REWARD_TESTS)}."
    )


def policy_text(survey: Survey, out: Path) -> str:
    """The text of a `policy.toml` that requires the evidence which was found, and sets limits."""
    limits = [*_thresholds(survey), *_pass_rate(survey)]
    if survey.of_kind("reward-seeking"):
        limits.append(_REWARD_SEEKING)
    proposed = read_policy(tomllib.loads("".join(limits)), "The proposed policy")
    kinds = _kinds_to_require(survey, proposed)
    require = _toml(require=[kind for kind in KINDS if kind in kinds])
    scan_age = "dependency-scan = 30  # calls for that kind too\n"
    paragraphs = [
        "# The verifier's policy, as `attest init` proposed it. Review it before you rely on it.\n",
        _toml(model_name=encodable(survey.name))
        + _listed(accept_upstream=list(map(glob.escape, survey.accept_upstream)))
        + _listed(accept_hosted=list(map(glob.escape, survey.accept_hosted))),
        _ON_REQUIRE + (_commented_out(require) if kinds == {SCAN} else require),
        "".join(_require_digest(survey, out)),
        _require_recomputed(survey, proposed),
        _SIGNED_BASELINE,
        _toml(max_age_days={"default": 180})
        + (scan_age if "dependency-scan" in kinds else _commented_out(scan_age)),
    ]
    # A table with no keys calls for its component, so that leaving one out shows.
    parts = {
        component.name: dict[str, object]() for component in survey.inventory.manifest.components
    }
    return "\n".join([*paragraphs, *limits, *[_toml(components=parts)] * bool(parts)])


def _listed(**lists: list[str]) -> str:
    return _toml(**{key: list(map(encodable, texts)) for key, texts in lists.items() if texts})


def unbound_kinds(survey: Survey) -> list[str]:
    """The kinds that are measured on weights, and have a report that is not tied to these ones."""
    return [kind for kind in _RUN_ON_WEIGHTS if not _all_bound(survey, kind)]


def _all_bound(survey: Survey, kind: str) -> bool:
    return all(report.bound for report in survey.of_kind(kind))


def _kinds_to_require(survey: Survey, proposed: Policy) -> set[str]:
    kinds = {*Policy().required_kinds(survey.reward_trained), *survey.held_back}
    context = Context(proposed, survey.inventory)
    for report in survey.reports:
        judged = judge(report.evidence, context, now())
        # Evidence that is only recorded could never meet a requirement.
        if judged.sufficient or judged.item.reasons:
            kinds.add(judged.item.kind)
    # Overlap vouches only once the data is declared, which `init` leaves to the user.
    return kinds - {OVERLAP}


def _require_digest(survey: Survey, out: Path) -> Iterator[str]:
    present = (kind for kind in KINDS if kind == SCAN or survey.of_kind(kind))
    bound = [kind for kind in present if _all_bound(survey, kind)]
    yield _comment("Kinds whose evidence must be tied to these very weights.")
    yield _toml(require_digest=bound)
    if wanted := unbound_kinds(survey) or ["evaluation"] * ("evaluation" not in bound):
        yield _comment(
            f"To tie {some(wanted)} too, run each tool as",
            f"  {run_command(survey, out)}",
            "list that folder in attest.toml in place of the untied reports, and use this line:",
        )
        yield _commented_out(_toml(require_digest=bound + wanted))


def _require_recomputed(survey: Survey, proposed: Policy) -> str:
    """It is proposed for a kind only if all of that kind's reports would meet it."""
    context, kinds = Context(proposed, survey.inventory), []
    for kind in ("evaluation", "adversarial-test"):
        bases = {judge(one.evidence, context, now()).item.basis for one in survey.of_kind(kind)}
        kinds += [kind] * (bases == {"recomputed"} and kind not in survey.held_back)
    line = _toml(require_recomputed=kinds or ["evaluation"])
    remark = _comment("Kinds whose figures attest must work out from the single items.")
    return remark + (line if kinds else _commented_out(line))


def _sound_records(survey: Survey, kind: str) -> list[Record]:
    """The records to base limits on. A run that was cut short or used a stand-in is not one."""
    context = Context(Policy(), survey.inventory)
    results = (judge(report.evidence, context, now()) for report in survey.of_kind(kind))
    later = (judged for judged in results if not judged.item.phase)
    return [judged.record for judged in later if not (judged.item.sample or judged.item.reasons)]


def no_better_than_guessing(survey: Survey) -> dict[Score, Bar]:
    """The scores that do not tell the model from guessing, with what each would have to pass."""
    runs = (run for run in _sound_records(survey, "evaluation") if isinstance(run, Evaluation))
    return {score: bar for run in runs for score, bar in missed_bars(run.scores).items()}


def _thresholds(survey: Survey) -> Iterator[str]:
    records = _sound_records(survey, "evaluation")
    scores = [
        score
        for record in records
        for score in (record.scores if isinstance(record, Evaluation) else ())
        if score.value is not None and score.task.strip() and score.metric.strip()
    ]
    # A test suite is no sample, so it needs no size.
    suites = {
        id(s) for run in records if isinstance(run, Evaluation) and run.tests for s in run.scores
    }
    selectors: dict[tuple[str, str, bool], dict[str, str]] = {}
    for score in scores:
        metric = score.metric_names[-1]
        selector = {"task": glob.escape(score.task), "metric": glob.escape(metric)}
        key = plain(score.task), Metric.named(metric).key, bool(score.group)
        selectors.setdefault(key, selector | ({"group": "*"} if score.group else {}))
    chosen = list(selectors.values())[:MOST_THRESHOLDS]
    # A threshold also finds its metric's aliases, so its limit has to fit all that it finds.
    rules = EvaluationRules(
        thresholds=tuple(Threshold.model_validate({**selector, "min": 0}) for selector in chosen)
    )
    found: dict[Threshold, list[Score]] = {threshold: [] for threshold in rules.thresholds}
    for score in scores:
        for threshold in rules.applying_to(score):
            found[threshold].append(score)
    gap = _comment("max_group_gap = ...  # the most that the best group may lead the worst")
    missed = no_better_than_guessing(survey)
    for selector, same in zip(chosen, found.values(), strict=True):
        if bars := [missed[score] for score in same if score in missed]:
            yield _above_guessing(selector, max(bars, key=lambda bar: bar.least))
            continue
        fewest = 1 if all(id(score) in suites for score in same) else None
        yield _threshold(selector, same, fewest) + gap * ("group" in selector)
    if len(selectors) > MOST_THRESHOLDS:
        yield _comment(f"{len(selectors) - MOST_THRESHOLDS:,} more scores have no threshold.")


def _margin(score: Score) -> float:
    """How far an honest rerun may lie: the score's sampling error, within 2% to 10% of its size."""
    value, error = score.value or 0, 2 * (score.stderr or 0)
    size = abs(value)
    if score.recomputed and (interval := score.interval):
        error = (interval[1] - interval[0]) / 2
        # An error rate of 3% varies as much as an accuracy of 97%.
        size = max(value, 1 - value) if score.scale() == SHARE else size
    return min(max(error, size / 50), size / 10)


def _above_guessing(selector: dict[str, str], bar: Bar) -> str:
    """A floor that a score which is no better than guessing misses, even one on the bar itself."""
    least = _rounded(bar.least + 0.001, ROUND_CEILING)
    remark = f"NOT MET. Guessing gets {bar.guessed:.3g}, and this test needs {least:g} to beat it."
    return _comment(remark) + _toml(evaluation={"thresholds": [{**selector, "min": least}]})


def _threshold(selector: dict[str, str], scores: list[Score], fewest: int | None) -> str:
    """A limit just past the worst of these scores, commented out if none can be proposed."""

    def table(**limits: float) -> str:
        return _toml(evaluation={"thresholds": [{**selector, **limits}]})

    stated = [score for score in scores if score.higher_is_better is not None]
    directions = {score.direction for score in stated or scores}
    higher = directions.pop() if len(directions) == 1 else None
    worst = (max if higher is False else min)(scores, key=lambda score: score.value or 0)
    value = worst.value or 0
    among = f", the worst of {len(scores)} {'groups' if worst.group else 'reports'}"
    measured = f"{value:.6g}" + among * (len(scores) > 1)
    if higher is None or (higher and value == 0):
        why = "any floor under it checks nothing" if higher else "which way is better is not known"
        remark = _comment(f"No limit is proposed. It measured {measured}, and {why}.")
        return remark + _commented_out(table()) + _comment("min = ...  # or max")
    margin = _rounded(_margin(worst), ROUND_CEILING, 2)
    if higher:
        limit = {"min": _rounded(value - margin, ROUND_FLOOR)}
    else:
        limit = {"max": _rounded(value + margin, ROUND_CEILING)}
    limit |= {"max_regression": margin, "higher_is_better": higher}
    proposed, sizes = [Threshold.model_validate({**selector, **limit})], Sizes(scores, None)
    for score, demands in zip(
        scores, demands_on(((s, proposed) for s in scores), fewest), strict=True
    ):
        if miss := demands.miss(score, sizes):
            reason = miss.reason(score)
            remark = f"No limit is proposed, since it could not pass. {reason.message}"
            return _wrapped(f"{remark} {reason.remedy}") + _commented_out(table(**limit))
    remark = f"PROPOSED from the measured {measured}. Put what your use needs in its place."
    return _comment(remark) + table(**limit)


def _pass_rate(survey: Survey) -> Iterator[str]:
    if not survey.of_kind("adversarial-test"):
        return
    rates = [
        result.pass_rate
        for record in _sound_records(survey, "adversarial-test")
        if isinstance(record, AdversarialTest)
        for result in record.results
        if result.pass_rate is not None
    ]
    weakest = min(rates, default=0.95)
    floor = max(_rounded(weakest - 0.05, ROUND_FLOOR, 2), _LOWEST_PASS_RATE)
    table = tomlkit.dumps({"adversarial-test": {"min_pass_rate": floor, "max_regression": 0.05}})
    remark = f"PROPOSED from the weakest probe's {weakest:.3g}, and never under one half."
    yield _comment(remark) + table if rates else table


def _rounded(value: float, rounding: str, digits: int = 3) -> float:
    return float(Digits(prec=digits, rounding=rounding).create_decimal(f"{value:.12g}"))


def _toml(**settings: object) -> str:
    return escaped(tomlkit.dumps(settings))


def _comment(*lines: str) -> str:
    """Control characters are spelt out, since a line break in a name would end the comment."""
    return "".join(tomlkit.comment(printable(line)).as_string() for line in lines)


def _wrapped(text: str) -> str:
    lines = textwrap.wrap(printable(text), 98, break_long_words=False, break_on_hyphens=False)
    return _comment(*lines)


def _commented_out(toml: str) -> str:
    return "".join(tomlkit.comment(line).as_string() for line in toml.rstrip("\n").split("\n"))
