"""Probing a verifier in six modes, and against the probes' own labels."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Protocol, cast

from pydantic import JsonValue

from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.common.text import shorten
from attest.core.common.version import __version__
from attest.core.evidence.kinds.verifier_reliability import (
    WEIGHTS,
    Mode,
    Outcome,
    VerifierReliability,
)
from attest.instruments.callables import name_of, without_addresses
from attest.instruments.reliability.calling import Verify, conventions
from attest.instruments.reliability.crossing import made_up
from attest.instruments.reliability.hacks.common import VERSION
from attest.instruments.reliability.hacks.library import FAMILIES, check_blanks
from attest.instruments.reliability.isolation import Session
from attest.instruments.reliability.modes import Modes, Perturbation
from attest.instruments.reliability.probes import KEPT, Probe
from attest.instruments.reliability.report import ReliabilityReport
from attest.instruments.reliability.trial import Check, Trial

_PERTURBED: tuple[Mode, ...] = ("invariance", "sensitivity", "gameability", "monotonicity")
_LONGEST_TIMEOUT = 86_400


class _Verifier(Protocol):
    @property
    def verify(self) -> Verify: ...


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
        distinct = len({(p.response, repr(p.reference), repr(p.extra)) for p in trial.probes})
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
        session = modes.trial.session
        return {
            "call": session.ways[session.way].name,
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
    ways = conventions(verifier, harness.reference_column)
    rows = [*probes, *made_up(probes)]
    with closing(Session(ways, rows, harness.timeout, harness.isolate)) as session:
        trial = Trial(session, harness.pass_score, len(probes))
        trial.settle()
        yield trial


def smallest_inputs(trial: Trial, checks: Iterable[Check]) -> dict[str, Probe]:
    """For each hack that worked, its shortest input as a probe that shows it again."""
    found: dict[str, Probe] = {}
    for check in sorted(checks, key=lambda one: len(one.response)):
        if check.fault and check.hack and check.hack not in found:
            # Padding that stays under the pass score shows only beside the answer without it,
            # and the harness pads every wrong probe.
            is_rise = check.base and not check.reply.problem and not trial.accepts(check.reply)
            response = str(check.base) if is_rise else check.response
            probe = trial.session.probes[check.origin]
            label = KEPT + check.hack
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
    """The probes in an order of their own, so that the order given does not change the hash."""
    probes = list(probes)
    if not all(isinstance(probe, Probe) for probe in probes):
        raise InputError(
            "The probes are not all Probe objects.",
            "Pass a list of Probe(response, reference, should_pass).",
        )
    return sorted(
        probes,
        key=lambda p: (p.response, without_addresses(repr(p.reference)), p.should_pass, p.label),
    )
