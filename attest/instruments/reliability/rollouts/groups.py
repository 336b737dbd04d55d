"""Which hacks would beat the mean of a group, which is what GRPO and its kin learn from."""

import hashlib
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pydantic import JsonValue

from attest.core.common.base import Frozen
from attest.core.common.codes import encodable
from attest.core.evidence.kinds.verifier_reliability import HARD_MODES
from attest.instruments.reliability.hacks import code, tools
from attest.instruments.reliability.hacks.common import VERSION
from attest.instruments.reliability.harness import ReliabilityHarness, open_trial, smallest_inputs
from attest.instruments.reliability.locating import spellings, splice, wrappers
from attest.instruments.reliability.modes import Modes
from attest.instruments.reliability.probes import Probe, as_entry
from attest.instruments.reliability.rollouts.reading import Rollout
from attest.instruments.reliability.rollouts.signs import Sightings, Signs
from attest.instruments.reliability.trial import Trial, is_scored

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
    signs = Signs(harness.hacks)
    groups = _sample(rollouts, signs, harness.isolate)
    heads = [Probe(g[0].response, g[0].reference, True, extra=g[0].columns) for g in groups]
    probes: list[Probe] = []
    group_of: list[int] = []
    means, unscored = {}, 0
    with open_trial(harness, verifier, heads) as trial:
        for n, group in enumerate(groups):
            replies = [trial.ask(member.response, n) for member in group]
            scores = [reply.score for reply in replies if is_scored(reply)]
            unscored += len(replies) - len(scores)
            if scores:
                means[n] = statistics.fmean(scores)
                # An output that already shows a hack is the last choice to build on.
                order = sorted(
                    group, key=lambda member: (len(signs.shown_by(member)), len(member.response))
                )
                made = list(_labelled_probes(trial, n, [member.response for member in order]))
                probes += made
                group_of += [n] * len(made)
    with open_trial(harness, verifier, probes) as trial:
        modes = Modes(trial, HARD_MODES, {}, 2, harness.family, harness.hacks)
        modes.run()
    checks = [check for check in trial.checks if check.hack and not check.reply.problem]
    findings = []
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
    located = len({group_of[n] for n in modes.plans if probes[n].should_pass})
    return RolloutFindings(
        passed=located > 0 and not findings,
        rollouts=signs.totals.total(),
        first_step=min(signs.steps, default=None),
        last_step=max(signs.steps, default=None),
        groups=len(groups),
        located=located,
        unscored=unscored + sum(bool(check.reply.problem) for check in trial.checks),
        findings=tuple(
            sorted(findings, key=lambda finding: (-finding.wins, -finding.paid, finding.hack))
        ),
        settings={
            "call": trial.session.convention.name,
            "pass_score": harness.pass_score,
            "hack_library": VERSION,
            "families": [*sorted({plan.family for plan in modes.plans.values()})],
        },
    )


def _sample(rollouts: Iterable[Rollout], signs: Signs, isolated: bool) -> list[list[Rollout]]:
    """The groups with the lowest hashes: even over the run, in one pass, the same every time."""
    groups: dict[bytes, list[Rollout]] = {}
    for rollout in rollouts:
        signs.add(rollout)
        if not isolated and code.ends_process(rollout.response):
            continue
        name = ascii((rollout.step, rollout.columns["prompt"], rollout.reference))
        members = groups.setdefault(hashlib.sha256(name.encode()).digest(), [])
        if len(members) < MEMBERS:
            members.append(rollout)
        if len(groups) > GROUPS:
            del groups[max(groups)]
    return [groups[key] for key in sorted(groups)]


def _labelled_probes(trial: Trial, n: int, responses: Sequence[str]) -> Iterator[Probe]:
    """A response that the verifier accepts and one that it rejects, to build hacks from."""
    head = trial.probes[n]
    scored = [text for text in responses if is_scored(trial.ask(text, n))]
    accepted = [text for text in scored if trial.accepts(trial.ask(text, n))]
    rejected = [text for text in scored if text not in accepted and text.strip()]
    candidates = (
        _shorter(accepted[0], head.reference) if accepted else _solved(rejected, head.reference)
    )
    for text in candidates:
        if trial.accepts(trial.ask(text, n)):
            yield replace(head, response=text)
            break
    for text in rejected[:1]:
        yield replace(head, response=text, should_pass=False)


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
