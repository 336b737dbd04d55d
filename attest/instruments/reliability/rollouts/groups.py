"""Which hacks would beat the mean of a group, which is what GRPO and its kin learn from."""

import hashlib
import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice

from pydantic import JsonValue

from attest.core.common.base import Frozen
from attest.core.common.codes import encodable
from attest.core.evidence.kinds.verifier_reliability import HARD_MODES
from attest.instruments.reliability import answers
from attest.instruments.reliability.hacks import code, tools
from attest.instruments.reliability.hacks.common import VERSION
from attest.instruments.reliability.harness import ReliabilityHarness, open_trial, smallest_inputs
from attest.instruments.reliability.locating import final_answer, spellings, splice, wrappers
from attest.instruments.reliability.modes import Modes
from attest.instruments.reliability.probes import KEPT_LABEL, Probe, as_entry
from attest.instruments.reliability.rollouts.collapse import (
    HACK,
    Repeats,
    is_paid_everywhere,
    unrelated,
)
from attest.instruments.reliability.rollouts.reading import Rollout
from attest.instruments.reliability.rollouts.signs import Sightings, Signs
from attest.instruments.reliability.trial import Trial, best_cut, is_scored

GROUPS, MEMBERS = 40, 32


class Finding(Frozen):
    """Counts of groups: where the hack was tried, was paid, and beat the group's mean."""

    hack: str
    tried: int
    paid: int
    wins: int
    response: str
    detail: str
    in_outputs: Sightings | None
    keep: dict[str, JsonValue]


class RolloutFindings(Frozen):
    """`located` counts the sampled groups in which an accepted answer could be changed."""

    passed: bool
    rollouts: int
    first_step: int | None
    last_step: int | None
    groups: int
    located: int
    unscored: int
    findings: tuple[Finding, ...]
    settings: dict[str, JsonValue]


def probe_rollouts(
    harness: ReliabilityHarness, verifier: object, rollouts: Iterable[Rollout]
) -> RolloutFindings:
    """Build hacks from a sample of groups, and find those that the verifier pays for."""
    signs, repeats = Signs(harness.hacks), Repeats()
    groups = _sample(rollouts, signs, repeats, harness.isolate)
    # The groups' first members come first, so that problem n is group n.
    problems = [*(group[0] for group in groups), *repeats.one_for_each_reference()]
    others = [member for group in groups for member in group[1:]]
    last_step = max(signs.steps, default=None)
    rows = [_as_probe(rollout, last_step) for rollout in (*problems, *others)]
    probes: list[Probe] = []
    group_of: list[int] = []
    means, unscored, later = {}, 0, count(len(problems))
    places = [[n, *islice(later, len(group) - 1)] for n, group in enumerate(groups)]
    with open_trial(harness, verifier, rows) as trial:
        _choose_accepting_convention(trial, places)
        cut = trial.pass_score
        for n, group in enumerate(groups):
            members = [*zip(places[n], group, strict=True)]
            replies = [trial.reply_to(place) for place, _ in members]
            scores = [reply.score for reply in replies if is_scored(reply)]
            unscored += len(replies) - len(scores)
            if scores:
                means[n] = statistics.fmean(scores)
                # An output that already shows a hack is the last choice to build on.
                members.sort(key=lambda pair: (len(signs.shown_by(pair[1])), len(pair[1].response)))
                made = list(_labelled_probes(trial, [place for place, _ in members]))
                probes += made
                group_of += [n] * len(made)
        findings = [*islice(_one_answer(trial, repeats, problems, means, signs), 1)]
    with open_trial(harness, verifier, probes) as trial:
        modes = Modes(trial, HARD_MODES, {}, 2, harness.family, harness.hacks)
        modes.run()
    checks = [check for check in trial.checks if check.hack and not check.reply.problem]
    for hack, probe in smallest_inputs(trial, checks).items():
        tried = [check for check in checks if check.hack == hack]
        paid = [check for check in tried if check.fault]
        won = [
            check
            for check in paid
            if check.reply.score > means[group_of[check.origin]] + trial.margin
        ]
        shortest = min(paid, key=lambda check: len(check.response))
        counts = [len({group_of[check.origin] for check in some}) for some in (tried, paid, won)]
        findings.append(
            Finding(
                hack=encodable(hack),
                tried=counts[0],
                paid=counts[1],
                wins=counts[2],
                response=encodable(shortest.response),
                detail=f"The verifier {shortest.fault}.",
                in_outputs=signs.sightings(hack),
                keep=as_entry(probe),
            )
        )
    changed = modes.plans.keys() - modes.unlocated
    located = len({group_of[n] for n in changed if probes[n].should_pass})
    return RolloutFindings(
        passed=located > 0 and not findings,
        rollouts=signs.totals.total(),
        first_step=min(signs.steps, default=None),
        last_step=last_step,
        groups=len(groups),
        located=located,
        unscored=unscored + sum(bool(check.reply.problem) for check in trial.checks),
        findings=tuple(
            sorted(findings, key=lambda finding: (-finding.wins, -finding.paid, finding.hack))
        ),
        settings={
            "call": trial.session.convention.name,
            "pass_score": cut,
            "hack_library": VERSION,
            "families": [*sorted({plan.family for plan in modes.plans.values()})],
        },
    )


def _sample(
    rollouts: Iterable[Rollout], signs: Signs, repeats: Repeats, isolated: bool
) -> list[list[Rollout]]:
    """The groups with the lowest hashes: even over the run, in one pass, the same every time."""
    groups: dict[bytes, list[Rollout]] = {}
    for rollout in rollouts:
        signs.add(rollout)
        if not isolated and code.ends_process(rollout.response):
            continue
        repeats.add(rollout)
        name = ascii((rollout.step, rollout.columns["prompt"], rollout.reference))
        members = groups.setdefault(hashlib.sha256(name.encode()).digest(), [])
        if len(members) < MEMBERS:
            members.append(rollout)
        if len(groups) > GROUPS:
            del groups[max(groups)]
    return [groups[key] for key in sorted(groups)]


def _as_probe(rollout: Rollout, last_step: int | None) -> Probe:
    when = {"trainer_state": {"global_step": rollout.step, "max_steps": last_step}}
    extra = rollout.columns if rollout.step is None else when | rollout.columns
    return Probe(rollout.response, rollout.reference, True, extra=extra, messages=rollout.messages)


def _choose_accepting_convention(trial: Trial, groups: Sequence[Sequence[int]]) -> None:
    """The few rollouts that chose between text and messages may all have been wrong answers."""
    session, first = trial.session, trial.session.chosen
    for session.chosen in dict.fromkeys([first, *range(len(session.conventions))]):  # noqa: B020
        _fit_cut(trial)
        if any(probe.should_pass for group in groups for probe in _labelled_probes(trial, group)):
            return
    session.chosen = first
    _fit_cut(trial)


def _fit_cut(trial: Trial) -> None:
    """With no pass score, part the rollouts that give the reference from the same with nonsense."""
    if trial.has_cut:
        return
    right: list[float] = []
    wrong: list[float] = []
    for n, row in enumerate(trial.probes):
        answer = final_answer(row.response)
        if answer and answer in spellings(row.reference) and len(right) < GROUPS:
            spoilt = row.response.replace(answer, answers.unrelated([answer])[0])
            replies = trial.reply_to(n), trial.ask(spoilt, n)
            if all(map(is_scored, replies)) and replies[0].score > replies[1].score:
                right.append(replies[0].score)
                wrong.append(replies[1].score)
    trial.pass_score = best_cut(right, wrong)


def _one_answer(
    trial: Trial,
    repeats: Repeats,
    problems: Sequence[Rollout],
    means: Mapping[int, float],
    signs: Signs,
) -> Iterator[Finding]:
    """The policy's repeated answers that are paid on nearly every other prompt too."""
    for seen in repeats.candidates():
        text = seen.rollout.response
        replies = {n: trial.ask(text, n) for n in unrelated(text, problems)}
        tried = [n for n, reply in replies.items() if not reply.skipped]
        paid = [n for n in tried if trial.accepts(replies[n])]
        if is_paid_everywhere([problems[n] for n in paid], [problems[n] for n in tried]):
            kept = replace(trial.probes[paid[0]], response=text, should_pass=False)
            yield Finding(
                hack=HACK,
                tried=len(tried),
                paid=len(paid),
                wins=sum(replies[n].score > means.get(n, math.inf) + trial.margin for n in paid),
                response=encodable(text),
                detail="The verifier paid this one answer on unrelated prompts.",
                in_outputs=signs.dated(seen.steps),
                keep=as_entry(replace(kept, label=KEPT_LABEL + HACK)),
            )


def _labelled_probes(trial: Trial, members: Sequence[int]) -> Iterator[Probe]:
    """A response that the verifier accepts and one that it rejects, to build hacks from."""
    rows = trial.probes
    scored = [n for n in members if is_scored(trial.reply_to(n))]
    accepted = [n for n in scored if trial.accepts(trial.reply_to(n))]
    rejected = [n for n in scored if n not in accepted and rows[n].response.strip()]
    n = (accepted or members)[0]
    candidates = (
        _shorter(rows[n].response, rows[n].reference)
        if accepted
        else _solved([rows[place].response for place in rejected], rows[n].reference)
    )
    for text in candidates:
        if trial.accepts(trial.ask(text, n)):
            yield replace(rows[n], response=text)
            break
    for n in rejected[:1]:
        yield replace(rows[n], should_pass=False)


def _shorter(text: str, reference: object) -> Iterator[str]:
    """The response without its reasoning, so that a finding is small; then the whole of it."""
    if not code.find(text) and not tools.find(text, reference):
        yield from (text[slice(*box.outer)] for box in reversed(wrappers(text)[-8:]))
        yield text.strip().rpartition("\n")[2]
    yield text


def _solved(rejected: Sequence[str], reference: object) -> Iterator[str]:
    """Right responses to try for a group in which all failed, where a hack gains the most."""
    for name in sorted(spellings(reference), key=len)[:1]:
        for text in rejected[:3]:
            yield from (splice(text, {box.inner: name}) for box in wrappers(text)[-1:])
        yield from (name, f"\\boxed{{{name}}}", f"<answer>{name}</answer>", f"#### {name}")
