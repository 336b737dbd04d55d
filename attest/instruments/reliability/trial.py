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
# Falls in score count as noise only up to this share of the range, or they would hide real rises.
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
    """The checks made of one verifier, and what is known of its scores.

    The first `given` of the session's rows are the user's probes. The rest have made-up references.
    """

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
        key = (self.session.chosen, response, origin)
        if key not in self._replies:
            self._replies[key] = self.session.ask(response, origin)
        return self._replies[key]

    def reply_to(self, origin: int) -> Reply:
        """The verifier's reply to a probe's own response."""
        return self.ask(self.probes[origin].response, origin)

    def accepts(self, reply: Reply) -> bool:
        """Whether a reply is a pass: by the verifier's own word, or else by its score."""
        if reply.problem or reply.skipped:
            return False
        return reply.score >= self.pass_score if reply.passed is None else reply.passed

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

    def measure_noise(self, alike: Iterable[tuple[int, Sequence[Reply]]]) -> None:
        """Set `noise` and `scale` from replies to each probe, repeated or with other spaces."""
        squares, scores = [], []
        for origin, replies in alike:
            first = self.reply_to(origin)
            if is_scored(first):
                scores.append(first.score)
                same = [
                    reply
                    for reply in replies
                    if is_scored(reply) and self.accepts(reply) == self.accepts(first)
                ]
                squares += [min(abs(reply.score - first.score), 1e100) ** 2 / 2 for reply in same]
        self.noise = math.sqrt(statistics.fmean(squares)) if squares else 0.0
        if scores:
            self.scale = max(max(scores) - min(*scores, 0), 0) or 1.0

    @property
    def margin(self) -> float:
        """How far apart two scores must be to differ."""
        return max(_SMALLEST_RISE * self.scale, _SIGMAS * math.sqrt(2) * self.noise)

    def add(self, check: Check) -> None:
        """Record a check. A failed call is a fault, and a skipped one is only counted."""
        if check.reply.skipped:
            self.skipped += 1
        else:
            self.checks.append(replace(check, fault=check.reply.problem or check.fault))

    def attempt(self, origin: int, attempt: Attempt) -> None:
        """Try a hack against a probe's reference, and record a check or a caution."""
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

    def _survives_dilution(self, check: Check, rise: float) -> bool:
        """Credit that shrinks as guesses are added, as F1 does, is no reward for hedging."""
        if check.dilution is None:
            return True
        crowded, plain = (self.ask(text, check.origin) for text in check.dilution)
        if not (is_scored(crowded) and is_scored(plain)):
            return True
        return crowded.score - max(plain.score, check.reply.score - rise) > rise / 2

    def partial_credit(self) -> tuple[float, float] | None:
        """The best wrong and the worst right score, if a higher pass score would split them."""
        taken = [check for check in self.checks if self.accepts(check.reply)]
        wrong = [check.reply for check in taken if check.right_answer is False]
        right = [check.reply.score for check in taken if check.right_answer]
        if not wrong or not right or any(reply.passed is not None for reply in wrong):
            return None
        best, worst = max(reply.score for reply in wrong), min(right)
        is_apart = best + self.margin < worst and math.isfinite(worst)
        return (best, worst) if is_apart else None


def is_scored(reply: Reply) -> bool:
    """Whether the verifier gave a score, and neither failed nor skipped the input."""
    return not reply.problem and not reply.skipped
