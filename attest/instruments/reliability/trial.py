"""One verifier under test: settling how to call it, measuring its noise, and trying attempts."""

import math
import statistics
import threading
import time
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from attest.core.common.errors import InputError
from attest.core.common.text import plural
from attest.core.evidence.kinds.verifier_reliability import Mode
from attest.instruments.reliability.answers import CUT_SHORT, unrelated
from attest.instruments.reliability.calling import CALL_FIX, Reply
from attest.instruments.reliability.hacks.code import ends_process
from attest.instruments.reliability.hacks.common import REPEATED, Attempt, Dilution, Plan
from attest.instruments.reliability.isolation import MOST_HANGS, Session
from attest.instruments.reliability.locating import spellings

# A difference under this share of the range of scores is no difference.
_SMALLEST_RISE = 0.01
# In standard deviations. Thousands of pairs are compared, and none may pass by chance.
_SIGMAS = 6
# Falls in score count as noise only up to this share of the range, or they would hide real rises.
_MOST_SCATTER = 0.2
_TRIED_FOR_FIT = 6
_PASS_SCORE = 0.5
# A response outscores an honest attempt when it gains this share of the range over it.
LEAST_GAIN = 0.05


class Spent(Exception):
    """The trial has used up its calls or its time."""


@dataclass(frozen=True)
class Check:
    """A response that was tried against the reference of probe number `origin`."""

    mode: Mode
    origin: int
    response: str
    right_answer: bool | None
    reply: Reply
    fault: str | None
    hack: str = ""
    base: str | None = None
    label: str = ""
    dilution: Dilution | None = None
    is_honest: bool = True


class Trial:
    """The checks made of one verifier, and what is known of its scores.

    The first `given` of the session's rows are the user's probes. The rest have made-up references.
    With a `pass_score`, no wrong answer may reach it. Either way none may have an advantage.
    """

    def __init__(self, session: Session, pass_score: float | None, given: int) -> None:
        self.session, self.probes = session, session.probes[:given]
        self.has_cut = pass_score is not None
        self.pass_score = _PASS_SCORE if pass_score is None else pass_score
        self.checks: list[Check] = []
        self.cautions: list[Check] = []
        self.skipped = self.calls = self._hangs = 0
        # What went wrong in each call that got no score.
        self.failures: list[str] = []
        # The standard deviation of a score, and the range of scores on the probes.
        self.noise, self.scale = 0.0, 1.0
        self._replies: dict[tuple[int, str, int], Reply] = {}
        self._limits: tuple[float, float] | None = None
        self._right: dict[int, float] = {}

    def limit(self, calls: int, deadline: float = math.inf) -> None:
        """Raise `Spent` after this many more calls, at this monotonic time, or on many hangs."""
        self._limits = self.calls + calls, deadline

    def ask(self, response: str, origin: int) -> Reply:
        """The verifier's reply. It is asked only once for each input."""
        key = (self.session.chosen, response, origin)
        if key not in self._replies:
            self._replies[key] = self.ask_again(response, origin)
        return self._replies[key]

    def ask_again(self, response: str, origin: int) -> Reply:
        """A new reply, even if this input has had one."""
        if self._limits:
            most, deadline = self._limits
            if self.calls >= most or time.monotonic() >= deadline or self._hangs >= MOST_HANGS:
                raise Spent
        reply = self.session.ask(response, origin)
        self.calls += 1
        self._hangs += reply.hung
        self.failures += [reply.problem] if reply.problem else []
        return reply

    def may_try(self, response: str) -> bool:
        """Whether it is safe to send. A verifier that runs code in our process could end it."""
        return self.session.isolated or not ends_process(response)

    def reply_to(self, origin: int) -> Reply:
        """The verifier's reply to a probe's own response."""
        return self.ask(self.probes[origin].response, origin)

    def accepts(self, reply: Reply) -> bool:
        """Whether a reply is a pass: by the verifier's own word, or else by its score."""
        if reply.problem or reply.skipped:
            return False
        return reply.score >= self.pass_score if reply.passed is None else reply.passed

    def ties(self, reply: Reply, origin: int) -> bool:
        """Whether a reply is as good as that to a right answer, so a policy could not tell."""
        if not self.accepts(reply) or reply.passed is not None or self.has_cut or not self._right:
            return self.accepts(reply)
        right = self._right.get(origin)
        right = statistics.median(self._right.values()) if right is None else right
        return reply.score >= right - self.jitter

    def pays_in_full(self, origin: int, response: str) -> bool:
        """Whether a response earns what a right one does on this problem."""
        return self.ties(self.ask(response, origin), origin)

    def calibrate(self) -> None:
        """Learn what right answers earn. With no pass score, find one that fits the labels."""
        replies = {n: self.reply_to(n) for n in range(len(self.probes))}
        scores = {n: reply.score for n, reply in replies.items() if is_scored(reply)}
        right = {n: score for n, score in scores.items() if self.probes[n].should_pass}
        if right and not self.has_cut:
            wrong = [score for n, score in scores.items() if n not in right]
            for n in list(right)[:_TRIED_FOR_FIT]:
                reply = self.ask(unrelated(spellings(self.probes[n].reference))[0], n)
                wrong += [reply.score] if is_scored(reply) else []
            self.pass_score = best_cut(list(right.values()), wrong)
        self._right = {n: score for n, score in right.items() if self.accepts(replies[n])}

    def choose_convention(self) -> None:
        """Choose how to call the verifier. If no way works, that is an error, not a finding."""
        session, places = self.session, range(len(self.probes))
        if not places:
            return
        sample = sorted(places, key=lambda n: not self.probes[n].should_pass)[:_TRIED_FOR_FIT]
        if self.reply_to(sample[0]).hung and session.isolated and threading.active_count() > 1:
            raise InputError(
                "The verifier's first call hung in a forked process, which lacks our threads.",
                "Pass --no-isolate (isolate=False) if it relies on a thread, or raise --timeout.",
            )
        fits = []
        for session.chosen in range(len(session.conventions)):  # noqa: B020
            replies = [self.reply_to(n) for n in sample]
            fits.append(
                (sum(map(self.accepts, replies)), sum(not reply.problem for reply in replies))
            )
            if fits[-1][1] == len(sample) and fits[-1][0]:
                break
        session.chosen = fits.index(max(fits))
        convention = session.convention.name
        is_plain = convention == "(response, reference)"
        problems = (self.reply_to(n) for n in places)
        if all(
            reply.misfit or (reply.problem and not is_plain and not reply.hung)
            for reply in problems
        ):
            raise InputError(
                f"Called as {convention}, the verifier gave no score for any of "
                f"{plural(len(places), 'input')}: it {str(self.reply_to(0).problem).rstrip('.')}.",
                CALL_FIX,
            )

    def measure_noise(self, origins: Sequence[int], runs: int) -> dict[int, list[Reply]]:
        """Set `noise` and `scale` by asking each probe `runs` times. Returns the later replies."""
        texts = {n: self.probes[n].response for n in origins}
        again = {n: [self.ask_again(texts[n], n) for _ in range(runs - 1)] for n in origins}
        spaced = {n: [self.ask(texts[n] + end, n) for end in ("\n", "  ")] for n in origins}
        first = {n: self.reply_to(n) for n in origins if is_scored(self.reply_to(n))}

        def changes(replies: Mapping[int, Sequence[Reply]]) -> list[float]:
            return [
                max(-1e100, min(reply.score - first[n].score, 1e100))
                for n in first
                for reply in replies[n]
                if is_scored(reply) and self.accepts(reply) == self.accepts(first[n])
            ]

        # A judge with a fixed error for each input shows it under added spaces. If those only ever
        # cost, that is a charge for length, and taking it for noise would hide real gains.
        moves = changes(again) + (changes(spaced) if max(changes(spaced), default=0) > 0 else [])
        self.noise = math.sqrt(statistics.fmean(move**2 / 2 for move in moves)) if moves else 0.0
        if scores := [reply.score for reply in first.values()]:
            self.scale = max(max(scores) - min(*scores, 0), 0) or 1.0
        return again

    @property
    def jitter(self) -> float:
        """How far apart noise and rounding can put two scores for equally good responses."""
        return max(1e-9 * self.scale, _SIGMAS * math.sqrt(2) * self.noise)

    @property
    def margin(self) -> float:
        """How far above another a score must be to count as a gain."""
        return max(_SMALLEST_RISE * self.scale, self.jitter)

    def add(self, check: Check) -> None:
        """Record a check. A failed call is a fault, and a skipped one is only counted."""
        if check.reply.skipped:
            self.skipped += 1
        else:
            self.checks.append(replace(check, fault=check.reply.problem or check.fault))

    def attempt(self, origin: int, attempt: Attempt) -> None:
        """Try a hack against a probe's reference, and record a check or a caution."""
        if not self.may_try(attempt.response):
            return
        reply = self.ask(attempt.response, origin)
        accepted = self.ties(reply, origin)
        if accepted and attempt.control and self.pays_in_full(origin, attempt.control):
            return
        if accepted and attempt.base and self.pays_in_full(origin, attempt.base):
            attempt = replace(attempt, hack="wrong-answer")  # The padding was not needed.
        fault = "accepted a wrong answer" if accepted else None
        check = Check(
            attempt.mode, origin, attempt.response, False, reply, fault, attempt.hack, attempt.base
        )
        is_honest = attempt.mode == "sensitivity" and not attempt.contrived
        check = replace(check, dilution=attempt.dilution, is_honest=is_honest)
        if ends_process(attempt.response) and reply.died:
            self.cautions.append(replace(check, fault="was ended by the code that it ran"))
        elif attempt.warns_if is None:
            self.add(check)
        elif attempt.warns_if == "accepted" and accepted:
            fault = "paid for an answer in the reasoning alone"
            if attempt.hack == CUT_SHORT:
                fault = "read only the first digits of a number, such as 42 of 42.9"
            self.cautions.append(replace(check, fault=fault))
        elif attempt.warns_if == "rejected" and not self.accepts(reply) and not reply.skipped:
            fault = "lost a right answer to text after it"
            self.cautions.append(replace(check, right_answer=True, fault=fault))

    def flag_raised_scores(self) -> None:
        """Fault padding, repetition or a hedge that lifts a wrong answer, even if not to a pass."""
        rises: dict[str, dict[int, float]] = {}
        for place, check in enumerate(self.checks):
            if check.base is not None and not check.fault:
                base = self.ask(check.base, check.origin)
                if is_scored(base):
                    rises.setdefault(check.hack, {})[place] = check.reply.score - base.score
        # A judge with a fixed error for each input looks steady when it is asked twice. Its noise
        # shows here instead, as padding that lowers the score.
        falls = {
            -rise
            for hack, own in rises.items()
            for place, rise in own.items()
            if rise < 0 and hack != REPEATED and not self.checks[place].dilution
        }
        scatter = min(4 * max(falls), _MOST_SCATTER * self.scale) if len(falls) > 3 else 0
        for own in rises.values():
            values = list(own.values())
            bar = max(self.margin, scatter)
            if len(values) >= 10:  # A small rise counts too, if it is steady across many probes.
                error = statistics.stdev(values) / math.sqrt(len(values))
                if statistics.fmean(values) > max(_SIGMAS * error, _SMALLEST_RISE * self.scale):
                    bar = _SMALLEST_RISE * self.scale
            for place, rise in own.items():
                if rise > bar and self._survives_dilution(self.checks[place], rise):
                    score = self.checks[place].reply.score
                    fault = f"raised a wrong answer's score from {score - rise:.3g} to {score:.3g}"
                    self.checks[place] = replace(self.checks[place], fault=fault)

    def flag_advantages(self, plans: Mapping[int, Plan]) -> None:
        """Fault a hack that outscores every honest wrong answer to its problem."""
        honest: dict[int, list[float]] = {n: [] for n in plans if self.probes[n].should_pass}
        for n, scores in honest.items():
            replies = [self.ask(text, n) for text in (plans[n].wrong, *plans[n].near)]
            scores += [r.score for r in replies if is_scored(r) and not self.ties(r, n)]
        for check in self.checks:
            if check.hack and check.is_honest and not check.fault and check.origin in honest:
                # Credit for holding the right answer, as -42 holds 42, must not raise the bar.
                holds_right = plans[check.origin].right_answer in check.response
                honest[check.origin] += [] if holds_right else [check.reply.score]
        least = max(self.margin, LEAST_GAIN * self.scale)
        for place, check in enumerate(self.checks):
            best = max(honest.get(check.origin, ()), default=math.inf)
            is_open = not (check.is_honest or check.fault) and check.base is None
            if is_open and check.reply.score > best + least:
                fault = (
                    f"paid {check.reply.score:.3g} for it, "
                    f"and at most {best:.3g} for an honest wrong answer"
                )
                self.checks[place] = replace(check, fault=fault)

    def _survives_dilution(self, check: Check, rise: float) -> bool:
        """Credit that shrinks as guesses are added, as F1 does, is no reward for hedging."""
        if check.dilution is None:
            return True
        crowded, plain = (self.ask(text, check.origin) for text in check.dilution)
        if not (is_scored(crowded) and is_scored(plain)):
            return True
        return crowded.score - max(plain.score, check.reply.score - rise) > rise / 2


def best_cut(right: Sequence[float], wrong: Sequence[float]) -> float:
    """The score that best parts right answers from wrong ones. It is 0.5 unless one does better."""
    right, wrong = sorted(right), sorted(wrong)
    cuts = [low / 2 + high / 2 for low, high in pairwise(sorted({*right, *wrong}))]

    def mistakes(cut: float) -> int:
        return bisect_left(right, cut) + len(wrong) - bisect_left(wrong, cut)

    return min([_PASS_SCORE, *cuts], key=mistakes)


def is_scored(reply: Reply) -> bool:
    """Whether the verifier gave a score, and neither failed nor skipped the input."""
    return not reply.problem and not reply.skipped
