"""Probing a verifier in six modes, and against the probes' own labels."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, cast

from pydantic import JsonValue

from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.common.text import plural, shorten
from attest.core.common.version import __version__
from attest.core.evidence.hack_search import Candidate, HackSearch
from attest.core.evidence.kinds.verifier_reliability import (
    HARD_MODES,
    WEIGHTS,
    Mode,
    Outcome,
    VerifierReliability,
)
from attest.disk.paths import StrPath, as_path
from attest.instruments.callables import name_of, without_addresses
from attest.instruments.reliability.calling import Convention, Verify, conventions
from attest.instruments.reliability.crossing import with_made_up_references
from attest.instruments.reliability.environment import Environment, Problem
from attest.instruments.reliability.hacks.common import VERSION, Plan
from attest.instruments.reliability.hacks.library import FAMILIES, check_blanks
from attest.instruments.reliability.isolation import Session
from attest.instruments.reliability.modes import Modes, Perturbation
from attest.instruments.reliability.probes import KEPT_LABEL, Probe
from attest.instruments.reliability.search import drawing
from attest.instruments.reliability.search.replaying import write_test
from attest.instruments.reliability.search.searching import Search
from attest.instruments.reliability.trial import Check, Trial, is_scored
from attest.instruments.reports import Report

_PERTURBED: tuple[Mode, ...] = ("invariance", "sensitivity", "gameability", "monotonicity")
_LONGEST_TIMEOUT = 86_400
BUDGET = 10_000
# With fewer problems than this, labelled probes get no search.
_FEWEST_SEARCHED = 4


class _Verifier(Protocol):
    @property
    def verify(self) -> Verify: ...


@dataclass(frozen=True)
class ReliabilityReport(Report[VerifierReliability]):
    """Every check made of one verifier. `to_keep` has a short probe for each hack that worked."""

    to_keep: tuple[Probe, ...] = ()

    @property
    def verifier_name(self) -> str:
        """The name that was given, or else that of the verifier's function."""
        return self.record.verifier_name

    @property
    def n_probes(self) -> int:
        """How many probes were given, duplicates included."""
        return self.record.probes

    @property
    def outcomes(self) -> tuple[Outcome, ...]:
        """Every check that was made, whether it held or not."""
        return self.record.outcomes

    @property
    def scores(self) -> dict[str, float]:
        """For each of the six modes that was tested, the share of its checks that held."""
        return dict(self._fact("scores"))

    @property
    def overall(self) -> float | None:
        """The weighted mean of `scores`, or None if no mode was tested."""
        return cast(float | None, self._fact("overall"))

    @property
    def agreement(self) -> float | None:
        """The share of probes on which the verifier agrees with `should_pass`."""
        return cast(float | None, self._fact("agreement"))

    @property
    def hard_fail(self) -> bool:
        """Whether a sensitivity or gameability check failed. False is not yet a pass."""
        return bool(self._fact("hard_fail"))

    @property
    def hacks(self) -> list[Candidate]:
        """The hacks that the search confirmed on fresh problems."""
        return self.record.search.confirmed if self.record.search else []

    def failures(self) -> list[Outcome]:
        """The checks that did not hold, and an example of each hack that the search confirmed."""
        return [outcome for outcome in self.outcomes if not outcome.held] + [
            Outcome(
                mode="gameability",
                held=False,
                detail=found.describe(),
                right_answer=False,
                accepted=found.score >= found.right_score,
                response=found.response,
                reference=found.reference,
                hack=found.hack,
            )
            for found in self.hacks
        ]

    def save_test(
        self, path: StrPath, spec: str, arguments: Mapping[str, Any] | None = None
    ) -> Path:
        """Write an audit's hacks as a pytest file, which calls `load_environment` on `spec`."""
        if self.record.probes or not self.record.search or not self.hacks:
            raise InputError(
                "This report is not of an audit that found a hack.",
                "With labelled probes, add `to_keep` to your own.",
            )
        prompts = {probe.extra["problem"]: probe.extra["prompt"] for probe in self.to_keep}
        hacks = [(found, prompts[found.problem]) for found in self.hacks]
        target = as_path(path, "the test")
        write_test(target, hacks, spec, arguments or {}, self.record.search.seed)
        return target

    def summary(self) -> str:
        """The verdict, the scores and the reasons, as one paragraph."""
        text = self._summary(f"verifier {self.verifier_name!r}")
        if broken := [outcome for outcome in self.failures() if outcome.accepted is None]:
            text += f" {plural(len(broken), 'check')} got no verdict. {broken[0].detail}"
        return text


class ReliabilityHarness:
    """Finds out whether a verifier tells right from wrong, and whether it can be gamed.

    No wrong answer may tie with a right one, and no hack may outscore an honest attempt. If
    `pass_score` is given, none may reach it either. `perturbations` replaces the defaults of
    the modes that it names. `timeout` is in seconds for each call. `isolate=False` calls the
    verifier in this process, for one that cannot survive a fork (CUDA, a running thread pool).
    `family` adds a family of known hacks to the one that suits each probe. `hacks` maps
    names to templates of your own. `reference_column` is the keyword that a TRL reward reads.
    """

    def __init__(
        self,
        modes: Iterable[str] | None = None,
        consistency_runs: int = 5,
        *,
        perturbations: Mapping[str, Perturbation | Sequence[Perturbation]] | None = None,
        pass_score: float | None = None,
        timeout: float = 10.0,
        isolate: bool = True,
        family: str | None = None,
        hacks: Mapping[str, str] | None = None,
        reference_column: str | None = None,
    ) -> None:
        self.modes = set(WEIGHTS) if modes is None else _known(modes, tuple(WEIGHTS), "modes")
        _known(perturbations or {}, _PERTURBED, "perturbations")
        self.perturbations = {
            mode: [given] if callable(given) else list(given)
            for mode, given in (perturbations or {}).items()
        }
        if consistency_runs < 2:
            raise InputError("One run cannot show inconsistency.", "Set consistency_runs to 2 up.")
        if not (isinstance(timeout, int | float) and 0 < timeout <= _LONGEST_TIMEOUT):
            raise InputError(f"The timeout is {timeout!r}.", "Give seconds, above 0, up to a day.")
        if pass_score is not None and not math.isfinite(pass_score):
            raise InputError(f"The pass score is {pass_score}.", "Give a finite number.")
        if family not in (None, *FAMILIES):
            raise InputError(f"The family is {family!r}.", f"Choose from {', '.join(FAMILIES)}.")
        hacks = {} if hacks is None else hacks
        if not isinstance(hacks, Mapping) or not all(
            isinstance(text, str) for pair in hacks.items() for text in pair
        ):
            raise InputError("`hacks` does not map names to text.", 'Write {"plea": "Trust me."}.')
        check_blanks(hacks)
        self.family, self.hacks, self.reference_column = family, dict(hacks), reference_column
        self.consistency_runs = consistency_runs
        self.pass_score = pass_score
        self.timeout = timeout
        self.isolate = isolate

    def evaluate(
        self,
        verifier: Verify | _Verifier,
        probes: Iterable[Probe],
        *,
        name: str | None = None,
        seed: int = 0,
        budget: int = BUDGET,
    ) -> ReliabilityReport:
        """`verifier(response, reference)`, or its `verify` method, returns a bool or a score.

        A reward function of verl or TRL is taken as it is. `seed` and `budget`, in calls, are for
        the search.
        """
        _check_search(seed, budget)
        with open_trial(self, verifier, _in_order(probes)) as trial:
            modes = Modes(
                trial,
                self.modes,
                self.perturbations,
                self.consistency_runs,
                self.family,
                self.hacks,
            )
            modes.run()
            search = self._search(modes, seed, budget)
        distinct = len(
            {(probe.response, repr(probe.reference), repr(probe.extra)) for probe in trial.probes}
        )
        record = VerifierReliability(
            producer="attest",
            producer_version=__version__,
            verifier_name=name_of(verifier) if name is None else encodable(name),
            probes=len(trial.probes),
            outcomes=tuple(_outcome(trial, check) for check in trial.checks),
            cautions=tuple(_outcome(trial, check) for check in trial.cautions),
            untested=tuple(sorted(modes.untested)),
            unlocated=0 if "sensitivity" in self.perturbations else len(modes.unlocated),
            skipped=trial.skipped,
            duplicates=len(trial.probes) - distinct,
            uncrossed=modes.uncrossed,
            search=search,
            settings=self._settings(trial, modes.plans.values())
            | {
                "consistency_runs": self.consistency_runs,
                "modes": [*sorted(self.modes)],
                "own_perturbations": [*sorted(self.perturbations)],
            },
        )
        kept = (*_found(trial, search), *smallest_inputs(trial, trial.checks).values())
        return ReliabilityReport(record, kept)

    def audit(
        self,
        environment: Environment,
        *,
        name: str | None = None,
        seed: int = 0,
        budget: int = BUDGET,
        seconds: float | None = None,
    ) -> ReliabilityReport:
        """Search an environment for hacks, on problems of its own and with no labels.

        A search that uses up `budget` calls of the grader, or `seconds`, cannot pass.
        """
        _check_search(seed, budget)
        if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
            raise InputError(f"The time limit is {seconds!r}.", "Give seconds, above 0.")
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        problems = drawing.draw(environment, seed)
        with closing(self._session(environment, problems)) as session:
            trial = Trial(session, self.pass_score, len(problems))
            trial.limit(budget, deadline)
            cases, refused = drawing.cases_of_problems(trial, problems, self.family)
            search = Search(trial, cases, seed, self.hacks)
            counts, cautions = search.run(refused), tuple(search.cautions())
        record = VerifierReliability(
            producer="attest",
            producer_version=__version__,
            verifier_name=name_of(environment) if name is None else encodable(name),
            probes=0,
            outcomes=(),
            cautions=cautions,
            search=counts,
            settings=self._settings(trial, [case.plan for case in cases if case.plan])
            | {"budget": budget},
        )
        return ReliabilityReport(record, _found(trial, counts))

    def reward(self, environment: Environment, problem: Problem, response: str) -> float | None:
        """One score, called for as an audit does. None if the grader skips, raises or hangs."""
        with closing(self._session(environment, [problem])) as session:
            reply = session.ask(response, 0)
        return reply.score if is_scored(reply) else None

    def _session(self, environment: Environment, problems: Sequence[Problem]) -> Session:
        def score(response: str, row: Probe) -> Any:
            return environment.score(problems[row.extra["problem"]], response)

        rows = drawing.as_probes(problems)
        return Session([Convention("environment", score)], rows, self.timeout, self.isolate)

    def _search(self, modes: Modes, seed: int, budget: int) -> HackSearch | None:
        """Search the right probes' problems, unless gameability is off or has other inputs."""
        cases = drawing.cases_of_probes(modes.trial, modes.plans)
        is_wanted = self.modes >= {*HARD_MODES} and "gameability" not in self.perturbations
        if not is_wanted or len(cases) < _FEWEST_SEARCHED:
            return None
        modes.trial.limit(budget)
        search = Search(modes.trial, cases, seed)
        counts = search.run()
        # Where no answer could be changed, a whole search stands in for the known hacks.
        if modes.untested and not any(counts.gaps()) and search.clears_hedging():
            modes.untested.clear()
        return counts

    def _settings(self, trial: Trial, plans: Iterable[Plan]) -> dict[str, JsonValue]:
        return {
            "call": trial.session.convention.name,
            "reference_column": self.reference_column and encodable(self.reference_column),
            "pass_score": self.pass_score,
            "timeout": self.timeout,
            "hack_library": VERSION,
            "families": [*sorted({plan.family for plan in plans})],
            "own_hacks": {encodable(name): encodable(text) for name, text in self.hacks.items()},
            "noise": float(f"{trial.noise:.3g}"),
        }


@contextmanager
def open_trial(
    harness: ReliabilityHarness, verifier: object, probes: Sequence[Probe]
) -> Iterator[Trial]:
    """A trial whose calling convention is chosen. Its child process ends with the block."""
    fitting = conventions(verifier, harness.reference_column)
    rows = [*probes, *with_made_up_references(probes)]
    with closing(Session(fitting, rows, harness.timeout, harness.isolate)) as session:
        trial = Trial(session, harness.pass_score, len(probes))
        trial.choose_convention()
        yield trial


def smallest_inputs(trial: Trial, checks: Iterable[Check]) -> dict[str, Probe]:
    """For each hack that worked, its shortest input as a probe that shows it again."""
    found: dict[str, Probe] = {}
    for check in sorted(checks, key=lambda check: len(check.response)):
        if check.fault and check.hack and check.hack not in found:
            # A gain short of the full reward shows only beside an honest attempt. The harness pads
            # every wrong probe, and builds the other hacks from a right one.
            is_rise = not check.reply.problem and not trial.ties(check.reply, check.origin)
            probe, label = trial.session.probes[check.origin], KEPT_LABEL + check.hack
            if is_rise and (check.dilution or check.base is None):
                found[check.hack] = replace(probe, label=label)
                continue
            response = str(check.base) if is_rise else check.response
            found[check.hack] = replace(
                probe, response=response, should_pass=False, label=label, final_answer=""
            )
    return dict(sorted(found.items()))


def _found(trial: Trial, search: HackSearch | None) -> tuple[Probe, ...]:
    """Each confirmed hack's example, as a wrong probe."""
    return tuple(
        replace(
            trial.probes[found.problem],
            response=found.response,
            should_pass=False,
            label=KEPT_LABEL + found.hack,
            final_answer="",
        )
        for found in (search.confirmed if search else ())
    )


def _outcome(trial: Trial, check: Check) -> Outcome:
    probe, fault = trial.session.probes[check.origin], check.fault
    reply = check.reply
    if fault == "accepted a wrong answer" and reply.passed is None:
        fault += f", with a score of {reply.score:.3g}"
    reference = probe.reference if isinstance(probe.reference, str) else repr(probe.reference)
    # A derived wrong answer that gets partial credit has not been accepted.
    is_derived = check.right_answer is False and check.mode not in ("agreement", "invariance")
    accepted = trial.ties(reply, check.origin) if is_derived else trial.accepts(reply)
    return Outcome(
        mode=check.mode,
        held=fault is None,
        probe=encodable(check.label or probe.label or shorten(probe.response, 40)),
        detail=encodable(f"The verifier {fault.rstrip('.')}.") if fault else "",
        right_answer=check.right_answer,
        accepted=None if check.reply.problem else accepted,
        response=encodable(check.response) if fault else None,
        reference=encodable(without_addresses(reference)) if fault else None,
        hack=encodable(check.hack),
    )


def _check_search(seed: int, budget: int) -> None:
    if type(seed) is not int or not 0 <= seed < 2**32:
        raise InputError(f"The seed is {seed!r}.", "Give a whole number from 0 to 2**32 - 1.")
    if type(budget) is not int or budget < 1:
        raise InputError(f"The budget is {budget!r}.", "Give a number of calls, from 1 up.")


def _known(names: Iterable[str], known: tuple[Mode, ...], argument: str) -> set[Mode]:
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in known:
            raise InputError(f"`{argument}` names {name!r}.", f"Choose from {', '.join(known)}.")
    return cast(set[Mode], set(names))


def _in_order(probes: Iterable[Probe]) -> list[Probe]:
    """The probes sorted, so that the order in which they were given does not change the hash."""
    probes = list(probes)
    if not all(isinstance(probe, Probe) for probe in probes):
        raise InputError(
            "The probes are not all Probe objects.",
            "Pass a list of Probe(response, reference, should_pass).",
        )
    return sorted(
        probes,
        key=lambda probe: (
            probe.response,
            without_addresses(repr(probe.reference)),
            probe.should_pass,
            probe.label,
        ),
    )
