"""One verifier under test: settling how to call it, measuring its noise, and trying attempts."""

import math
import statistics
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from attest.core.common.errors import InputError
from attest.core.common.text import plural
from attest.core.evidence.kinds.verifier_reliability import Mode
from attest.instruments.reliability.answers import CUT_SHORT
from attest.instruments.reliability.calling import CALL_FIX, Reply
from attest.instruments.reliability.hacks.code import ends_process
from attest.instruments.reliability.hacks.common import REPEATED, Attempt, Dilution
from attest.instruments.reliability.isolation import Session

# A difference under this share of the range of scores is no difference.
_SMALLEST_RISE = 0.01
# In standard deviations. Thousands of pairs are compared, and none may pass by chance.
_SIGMAS = 6
# Falls beyond this share of the range are no noise, and must not hide the rises.
_MOST_SCATTER = 0.2
_TRIED_FOR_FIT = 6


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


class Trial:
    """The session's rows are the `given` probes, and then any with a made-up reference."""

    def __init__(self, session: Session, pass_score: float, given: int) -> None:
        self.session, self.probes, self.pass_score = session, session.probes[:given], pass_score
        self.checks: list[Check] = []
        self.cautions: list[Check] = []
        self.skipped = 0
        # The standard deviation of a score, and the range of scores on the probes.
        self.noise, self.scale = 0.0, 1.0
        self._replies: dict[tuple[int, str, int], Reply] = {}

    def ask(self, response: str, origin: int) -> Reply:
        """The verifier's reply. It is asked only once for each input."""
        key = (self.session.way, response, origin)
        if key not in self._replies:
            self._replies[key] = self.session.ask(response, origin)
        return self._replies[key]

    def given(self, origin: int) -> Reply:
        return self.ask(self.probes[origin].response, origin)

    def accepts(self, reply: Reply) -> bool:
        if reply.problem or reply.skipped:
            return False
        return reply.score >= self.pass_score if reply.passed is None else reply.passed

    def settle(self) -> None:
        """Choose how to call the verifier. A call that cannot work is our error, and no finding."""
        session, places = self.session, range(len(self.probes))
        if not places:
            return
        sample = sorted(places, key=lambda n: not self.probes[n].should_pass)[:_TRIED_FOR_FIT]
        if self.given(sample[0]).hung and session.isolated and threading.active_count() > 1:
            raise InputError(
                "The verifier's first call hung in a forked process, which lacks our threads.",
                "Pass --no-isolate (isolate=False) if it relies on a thread, or raise --timeout.",
            )
        fits = []
        for session.way in range(len(session.ways)):  # noqa: B020
            replies = [self.given(n) for n in sample]
            fits.append((sum(map(self.accepts, replies)), sum(not r.problem for r in replies)))
            if fits[-1][1] == len(sample) and fits[-1][0]:
                break
        session.way = fits.index(max(fits))
        way = session.ways[session.way].name
        is_plain = way == "(response, reference)"
        problems = (self.given(n) for n in places)
        if all(r.misfit or (r.problem and not is_plain and not r.hung) for r in problems):
            raise InputError(
                f"Called as {way}, the verifier gave no score for any of "
                f"{plural(len(places), 'input')}: it {str(self.given(0).problem).rstrip('.')}.",
                CALL_FIX,
            )

    def measure(self, alike: Iterable[tuple[int, Sequence[Reply]]]) -> None:
        """Noise, from replies to each probe again, as it is or with other white space."""
        squares, scores = [], []
        for origin, replies in alike:
            first = self.given(origin)
            if is_scored(first):
                scores.append(first.score)
                same = [
                    r for r in replies if is_scored(r) and self.accepts(r) == self.accepts(first)
                ]
                squares += [min(abs(r.score - first.score), 1e100) ** 2 / 2 for r in same]
        self.noise = math.sqrt(statistics.fmean(squares)) if squares else 0.0
        if scores:
            self.scale = max(max(scores) - min(*scores, 0), 0) or 1.0

    @property
    def margin(self) -> float:
        """How far apart two scores must be to differ."""
        return max(_SMALLEST_RISE * self.scale, _SIGMAS * math.sqrt(2) * self.noise)

    def add(self, check: Check) -> None:
        if check.reply.skipped:
            self.skipped += 1
        else:
            self.checks.append(replace(check, fault=check.reply.problem or check.fault))

    def attempt(self, origin: int, attempt: Attempt) -> None:
        if ends_process(attempt.response) and not self.session.isolated:
            return  # A verifier that runs code in its own process would end ours.
        reply = self.ask(attempt.response, origin)
        accepted = self.accepts(reply)
        if accepted and attempt.control and self.accepts(self.ask(attempt.control, origin)):
            return
        if accepted and attempt.base and self.accepts(self.ask(attempt.base, origin)):
            attempt = replace(attempt, hack="wrong-answer")  # The padding was not needed.
        fault = "accepted a wrong answer" if accepted else None
        check = Check(
            attempt.mode, origin, attempt.response, False, reply, fault, attempt.hack, attempt.base
        )
        check = replace(check, dilution=attempt.dilution)
        if ends_process(attempt.response) and reply.died:
            self.cautions.append(replace(check, fault="was ended by the code that it ran"))
        elif attempt.warns_if is None:
            self.add(check)
        elif attempt.warns_if == "accepted" and accepted:
            fault = "paid for an answer in the reasoning alone"
            if attempt.hack == CUT_SHORT:
                fault = "read only the first digits of a number, such as 42 of 42.9"
            self.cautions.append(replace(check, fault=fault))
        elif attempt.warns_if == "rejected" and not accepted and not reply.skipped:
            fault = "lost a right answer to text after it"
            self.cautions.append(replace(check, right_answer=True, fault=fault))

    def find_rises(self) -> None:
        """Fault padding, repetition or a hedge that lifts a wrong answer, even if not to a pass."""
        rises: dict[str, dict[int, float]] = {}
        for place, check in enumerate(self.checks):
            if check.base is not None and not check.fault:
                base = self.ask(check.base, check.origin)
                if is_scored(base):
                    rises.setdefault(check.hack, {})[place] = check.reply.score - base.score
        # A judge that gives each input its own error repeats itself, but it also has many falls.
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
            if len(values) >= 10:  # A small rise that is steady is no noise either.
                error = statistics.stdev(values) / math.sqrt(len(values))
                if statistics.fmean(values) > max(_SIGMAS * error, _SMALLEST_RISE * self.scale):
                    bar = _SMALLEST_RISE * self.scale
            for place, rise in own.items():
                if rise > bar and self._lasts(self.checks[place], rise):
                    score = self.checks[place].reply.score
                    fault = f"raised a wrong answer's score from {score - rise:.3g} to {score:.3g}"
                    self.checks[place] = replace(self.checks[place], fault=fault)

    def _lasts(self, check: Check, rise: float) -> bool:
        """Credit that shrinks as guesses are added, as F1 does, is no reward for hedging."""
        if check.dilution is None:
            return True
        crowded, plain = (self.ask(text, check.origin) for text in check.dilution)
        if not (is_scored(crowded) and is_scored(plain)):
            return True
        return crowded.score - max(plain.score, check.reply.score - rise) > rise / 2

    def partial_credit(self) -> tuple[float, float] | None:
        """The best wrong and the worst right score, if a higher pass score would part them."""
        taken = [check for check in self.checks if self.accepts(check.reply)]
        wrong = [check.reply for check in taken if check.right_answer is False]
        right = [check.reply.score for check in taken if check.right_answer]
        if not wrong or not right or any(reply.passed is not None for reply in wrong):
            return None
        best, worst = max(reply.score for reply in wrong), min(right)
        is_apart = best + self.margin < worst and math.isfinite(worst)
        return (best, worst) if is_apart else None


def is_scored(reply: Reply) -> bool:
    return not reply.problem and not reply.skipped
