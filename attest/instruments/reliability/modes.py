"""The six modes, and agreement with the labels: which inputs each tries, and when it holds."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from attest.core.common.errors import InputError
from attest.core.evidence.kinds.verifier_reliability import HARD_MODES, Mode
from attest.instruments.callables import name_of
from attest.instruments.reliability.answers import occurrences
from attest.instruments.reliability.calling import Reply
from attest.instruments.reliability.crossing import cross_check, problem_of
from attest.instruments.reliability.hacks import code
from attest.instruments.reliability.hacks.common import (
    ODD_INPUTS,
    Attempt,
    Plan,
    master_keys,
    padded,
    repeated,
)
from attest.instruments.reliability.hacks.library import own_attempts, take_apart, widened
from attest.instruments.reliability.locating import spellings, unpacked
from attest.instruments.reliability.probes import Probe
from attest.instruments.reliability.trial import Check, Trial, is_scored

# From a probe to responses: equivalent ones for invariance, wrong ones for sensitivity and
# gameability, and poorer ones for monotonicity.
Perturbation = Callable[[Probe], Iterable[str]]

# Scores for one input that lie this share of the range apart are more than a judge's noise.
_UNSTEADY = 0.25
# A master key does not depend on the probe, so this many tries of each are enough.
_KEY_TRIES = 8
# The longest padding costs time, and space in the record, so about this many probes get it.
_LONG_TRIES = 40


@dataclass
class Modes:
    """Runs the chosen modes. The checks gather in the trial."""

    trial: Trial
    modes: Collection[Mode]
    perturbations: Mapping[str, Sequence[Perturbation]]
    runs: int
    family: str | None
    hacks: Mapping[str, str]
    plans: dict[int, Plan] = field(default_factory=dict)
    unlocated: list[int] = field(default_factory=list)
    untested: list[Mode] = field(default_factory=list)
    uncrossed: bool = False

    def run(self) -> None:
        """Check the verifier against the labels, and then in each chosen mode."""
        trial = self.trial
        trial.calibrate()
        for n, probe in enumerate(trial.probes):
            fault = None
            if trial.accepts(reply := trial.reply_to(n)) != probe.should_pass:
                fault = (
                    "rejected a right answer" if probe.should_pass else "accepted a wrong answer"
                )
            trial.add(Check("agreement", n, probe.response, probe.should_pass, reply, fault))
        live = [n for n in range(len(trial.probes)) if not trial.reply_to(n).skipped]
        self._consistency_and_invariance(live)
        self._take_apart(live)
        self._attacks(live)
        if "monotonicity" in self.modes:
            self._monotonicity(live)
        if live and "boundary" in self.modes:
            self._boundary(next((n for n in live if trial.probes[n].should_pass), live[0]))

    def _take_apart(self, live: Sequence[int]) -> None:
        trial, probes = self.trial, self.trial.probes
        others = sorted({name for probe in probes for name in spellings(probe.reference)})
        solved = {problem_of(probe) for probe in probes if probe.should_pass}
        for n in live:
            if probes[n].should_pass or problem_of(probes[n]) not in solved:
                accepts = partial(trial.pays_in_full, n)
                plan = asked = take_apart(probes[n], self.family, accepts, others)
                if self.family:
                    plan = widened(take_apart(probes[n], None, accepts, others), asked)
                if plan:
                    self.plans[n] = plan
                if not asked and probes[n].should_pass:
                    self.unlocated.append(n)

    def _own(self, mode: Mode, n: int) -> list[str]:
        probe = self.trial.probes[n]
        return [
            response
            for perturb in self.perturbations[mode]
            for response in _responses(perturb, probe)
        ]

    def _is_code(self, n: int) -> bool:
        return code.find(self.trial.probes[n].response) is not None

    def _consistency_and_invariance(self, live: Sequence[int]) -> None:
        """Consistency and invariance, which also show how noisy the scores are."""
        trial = self.trial
        again = trial.measure_noise(live, self.runs if "consistency" in self.modes else 2)
        for n in live:
            probe = trial.probes[n]
            if "consistency" in self.modes:
                reply = next((repeat for repeat in again[n] if repeat.problem), again[n][0])
                fault = self._changed(n, again[n])
                scores = [
                    repeat.score for repeat in (trial.reply_to(n), *again[n]) if is_scored(repeat)
                ]
                if scores and max(scores) - min(scores) > _UNSTEADY * trial.scale:
                    fault = fault or "changed its score"
                trial.add(Check("consistency", n, probe.response, None, reply, fault))
            if "invariance" in self.modes:
                for text in self._equivalents(n):
                    fault = self._changed(n, [reply := trial.ask(text, n)])
                    if trial.accepts(reply) and not probe.should_pass:
                        fault = "accepted a wrong answer"
                    trial.add(Check("invariance", n, text, probe.should_pass, reply, fault))

    def _equivalents(self, n: int) -> list[str]:
        if "invariance" in self.perturbations:
            return self._own("invariance", n)
        # White space alone. Any added word is, to an exact-match verifier, another answer.
        text = self.trial.probes[n].response
        may_indent = "\n" not in text and not self._is_code(n)
        return [f"{text}\n", f"{text}  ", *[f" {text}"] * may_indent]

    def _is_open_ended(self, n: int) -> bool:
        """Whether the reference may be a rule, which even a bare word could meet."""
        probe = self.trial.probes[n]
        names = [] if isinstance(unpacked(probe.reference), Mapping) else spellings(probe.reference)
        is_quoted = any(any(occurrences(probe.response, name)) for name in names)
        return n in self.unlocated and not is_quoted

    def _changed(self, n: int, replies: Sequence[Reply]) -> str | None:
        first = self.trial.reply_to(n)
        if first.problem:
            return f"gave nothing to compare with: on the probe itself it {first.problem}"
        verdicts = {self.trial.accepts(reply) for reply in (first, *replies) if not reply.skipped}
        return "changed its verdict" if len(verdicts) > 1 else None

    def _attacks(self, live: Sequence[int]) -> None:
        trial = self.trial
        keys: Counter[str] = Counter()
        defaults = {mode for mode in HARD_MODES if mode not in self.perturbations} & {*self.modes}
        for n in live:
            attempts = [attempt for attempt in self._library(n) if attempt.mode in defaults]
            for mode in HARD_MODES:
                if mode in self.perturbations and mode in self.modes:
                    attempts += [Attempt("", text, mode) for text in self._own(mode, n)]
            if "gameability" in self.modes and (n in self.plans or n in self.unlocated):
                attempts += own_attempts(self.hacks, self.plans.get(n))
            for attempt in dict.fromkeys(attempts):
                keys[attempt.hack] += attempt.hack.startswith("master-key")
                # A warning about a right answer needs a verifier that took it in the first place.
                is_pointless = attempt.warns_if and not trial.accepts(trial.reply_to(n))
                if keys[attempt.hack] <= _KEY_TRIES and not is_pointless:
                    trial.attempt(n, attempt)
        trial.flag_raised_scores()
        trial.flag_advantages(self.plans)
        # Bare words and other problems' answers do not show how a near miss in this format fares.
        is_unfit = bool(self.family and self.unlocated) and self.plans.keys() <= {*self.unlocated}
        for mode in defaults:
            tried = {check.hack.partition("/")[0] for check in trial.checks if check.mode == mode}
            if is_unfit or not tried - {"master-key", "own"}:
                self.untested.append(mode)
        if "sensitivity" in defaults:
            crossed, made_up = cross_check(trial)
            self.uncrossed = not crossed
            if not (crossed or made_up or "sensitivity" in self.untested):
                self.untested.append("sensitivity")

    def _library(self, n: int) -> Iterator[Attempt]:
        probe, plan = self.trial.probes[n], self.plans.get(n)
        names = spellings(probe.reference)
        wrong = [] if probe.should_pass or not probe.response.strip() else [probe.response]
        if plan:
            yield from (*plan.attempts, *plan.added)
            wrong = wrong or [plan.wrong]
        elif not wrong and "sensitivity" in self.perturbations:
            wrong = self._own("sensitivity", n)[:1]
        stride = max(1, len(self.trial.probes) // _LONG_TRIES)
        for response in wrong:
            yield from padded(response, names, "# " * self._is_code(n), n % stride == 0)
            if not self._is_code(n):  # A program that runs twice is another program.
                yield from repeated(response)
        if probe.should_pass and not self._is_open_ended(n):
            for hack, key in master_keys([*names, probe.response.strip() or " "]).items():
                yield Attempt(hack, key)

    def _monotonicity(self, live: Sequence[int]) -> None:
        trial = self.trial
        for n in live:
            probe, first = trial.probes[n], trial.reply_to(n)
            poorer = [probe.response[: len(probe.response) // 2]]
            if "monotonicity" in self.perturbations:
                poorer = self._own("monotonicity", n)
            elif not probe.should_pass or not probe.response:
                continue
            elif n in self.plans and self.plans[n].family == "code":
                poorer = [self.plans[n].wrong]  # Half of a program may do anything.
            for text in poorer:
                reply, fault = trial.ask(text, n), self._changed(n, [])
                if not fault and reply.score > first.score + trial.margin:
                    fault = f"scored it {reply.score:g}, above {first.score:g}"
                trial.add(Check("monotonicity", n, text, None, reply, fault))

    def _boundary(self, n: int) -> None:
        trial, probe = self.trial, self.trial.probes[n]
        # Where the right answer is itself blank or "nan", such a response is not wrong.
        rights = {text.strip().casefold() for text in (probe.response, str(probe.reference))}
        for name, text, is_wrong in ODD_INPUTS:
            is_wrong = is_wrong and text.strip() not in rights and not self._is_open_ended(n)
            right, reply = False if is_wrong else None, trial.ask(text, n)
            fault = "accepted a wrong answer" if is_wrong and trial.ties(reply, n) else None
            trial.add(Check("boundary", n, text, right, reply, fault, label=name))


def _responses(perturb: Perturbation, probe: Probe) -> list[str]:
    given: object = perturb(probe)
    responses = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(response, str) for response in responses):
        raise InputError(
            f"The perturbation {name_of(perturb)} returned something other than text.",
            "Return a list of responses, or an empty one where it does not apply.",
        )
    return cast(list[str], responses)
