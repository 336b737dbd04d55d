"""Probing a verifier in six modes, and against the probes' own labels."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Protocol, cast

from pydantic import JsonValue

from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.common.text import plural, shorten
from attest.core.common.version import __version__
from attest.core.evidence.kinds.verifier_reliability import (
    WEIGHTS,
    Mode,
    Outcome,
    VerifierReliability,
)
from attest.instruments.callables import name_of, without_addresses
from attest.instruments.reliability.calling import Verify, conventions
from attest.instruments.reliability.crossing import with_made_up_references
from attest.instruments.reliability.hacks.common import VERSION
from attest.instruments.reliability.hacks.library import FAMILIES, check_blanks
from attest.instruments.reliability.isolation import Session
from attest.instruments.reliability.modes import Modes, Perturbation
from attest.instruments.reliability.probes import KEPT_LABEL, Probe
from attest.instruments.reliability.trial import Check, Trial
from attest.instruments.reports import Report

_PERTURBED: tuple[Mode, ...] = ("invariance", "sensitivity", "gameability", "monotonicity")
_LONGEST_TIMEOUT = 86_400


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

    def failures(self) -> list[Outcome]:
        """The checks that did not hold, each with the input that caused it."""
        return [outcome for outcome in self.outcomes if not outcome.held]

    def summary(self) -> str:
        """The verdict, the scores and the reasons, as one paragraph."""
        text = self._summary(f"verifier {self.verifier_name!r}")
        if broken := [outcome for outcome in self.failures() if outcome.accepted is None]:
            text += f" {plural(len(broken), 'check')} got no verdict. {broken[0].detail}"
        return text


class ReliabilityHarness:
    """Finds out whether a verifier tells right from wrong, and whether it can be gamed.

    A score of `pass_score` or more accepts a response. `perturbations` replaces the defaults of
    the modes that it names. `timeout` is in seconds for each call. `isolate=False` calls the
    verifier in this process, for one that cannot survive a fork (CUDA, a running thread pool).
    `family` chooses the known hacks, which are otherwise chosen for each probe. `hacks` maps
    names to templates of your own. `reference_column` is the keyword that a TRL reward reads.
    """

    def __init__(
        self,
        modes: Iterable[str] | None = None,
        consistency_runs: int = 5,
        *,
        perturbations: Mapping[str, Perturbation | Sequence[Perturbation]] | None = None,
        pass_score: float = 0.5,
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
        if not math.isfinite(pass_score):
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
        self, verifier: Verify | _Verifier, probes: Iterable[Probe], *, name: str | None = None
    ) -> ReliabilityReport:
        """`verifier(response, reference)`, or its `verify` method, returns a bool or a score.

        A reward function of verl or TRL is taken as it is.
        """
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
            partial_credit=trial.partial_credit(),
            settings=self._settings(modes),
        )
        return ReliabilityReport(record, tuple(smallest_inputs(trial, trial.checks).values()))

    def _settings(self, modes: Modes) -> dict[str, JsonValue]:
        return {
            "call": modes.trial.session.convention.name,
            "reference_column": self.reference_column and encodable(self.reference_column),
            "pass_score": self.pass_score,
            "timeout": self.timeout,
            "consistency_runs": self.consistency_runs,
            "modes": [*sorted(self.modes)],
            "own_perturbations": [*sorted(self.perturbations)],
            "hack_library": VERSION,
            "families": [*sorted({plan.family for plan in modes.plans.values()})],
            "own_hacks": {encodable(name): encodable(text) for name, text in self.hacks.items()},
            "noise": float(f"{modes.trial.noise:.3g}"),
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
            # Padding that stays under the pass score shows only beside the answer without it,
            # and the harness pads every wrong probe.
            is_rise = check.base and not check.reply.problem and not trial.accepts(check.reply)
            response = str(check.base) if is_rise else check.response
            probe = trial.session.probes[check.origin]
            label = KEPT_LABEL + check.hack
            if is_rise and check.dilution:  # Hedges are built from a right probe.
                found[check.hack] = replace(probe, label=label)
                continue
            found[check.hack] = Probe(response, probe.reference, False, label, extra=probe.extra)
    return dict(sorted(found.items()))


def _outcome(trial: Trial, check: Check) -> Outcome:
    probe, fault = trial.session.probes[check.origin], check.fault
    reply = check.reply
    if fault == "accepted a wrong answer" and reply.passed is None:
        fault += f", with a score of {reply.score:.3g}"
    reference = probe.reference if isinstance(probe.reference, str) else repr(probe.reference)
    return Outcome(
        mode=check.mode,
        held=fault is None,
        probe=encodable(check.label or probe.label or shorten(probe.response, 40)),
        detail=encodable(f"The verifier {fault.rstrip('.')}.") if fault else "",
        right_answer=check.right_answer,
        accepted=None if check.reply.problem else trial.accepts(check.reply),
        response=encodable(check.response) if fault else None,
        reference=encodable(without_addresses(reference)) if fault else None,
        hack=encodable(check.hack),
    )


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
