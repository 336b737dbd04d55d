"""What `attest probe` prints of the inputs that fooled a verifier."""

from collections.abc import Sequence

from attest.cli import terminal, views
from attest.core.common.text import plural, shorten
from attest.core.evidence.kinds.verifier_reliability import Outcome
from attest.instruments.reliability.harness import ReliabilityReport
from attest.instruments.reliability.rollouts.groups import RolloutFindings
from attest.instruments.reliability.rollouts.signs import Sightings

_INPUTS_SHOWN = 3


def show_findings(report: ReliabilityReport) -> None:
    """Print the checks that failed, and those that only warn."""
    _show_outcomes("Findings", report.failures())
    _show_outcomes("Cautions", report.record.cautions)


def _show_outcomes(title: str, outcomes: Sequence[Outcome]) -> None:
    """Print the shortest input for each hack, and the few shortest for each other kind of probe."""
    kinds: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        kinds.setdefault(outcome.hack or outcome.mode, []).append(outcome)
    if kinds:
        views.heading(f"{title}: {len(outcomes):,}; --out saves all")
    for kind, group in kinds.items():
        terminal.say(f"  {kind}: {len(group):,}")
        shortest = sorted(group, key=lambda outcome: len(outcome.response or ""))
        for outcome in shortest[: 1 if group[0].hack else _INPUTS_SHOWN]:
            _show_input(outcome.response or "", outcome.reference or "", outcome.detail)


def show_rollouts(result: RolloutFindings) -> None:
    """Print each hack that a dump's verifier would pay for."""
    if result.findings:
        terminal.say(("GAMEABLE", "bad"), f"  {plural(len(result.findings), 'hack')} would be paid")
    elif result.passed:
        terminal.say(("OK", "good"), "  no known hack would be paid")
    else:
        terminal.say(("UNTESTED", "bad"), "  no accepted answer was found to build hacks from")
        terminal.say(
            "  ", ("Next: ", "bold"), "Check --pass-score, --family and the reference column."
        )
    steps = f", steps {result.first_step} to {result.last_step}"
    views.field("Read", plural(result.rollouts, "rollout") + steps * (result.last_step is not None))
    views.field("Sampled", f"{plural(result.groups, 'group')}; answer located in {result.located}")
    if result.unscored:
        views.field("No score", f"{plural(result.unscored, 'call')} raised, hung or returned None")
    for found in result.findings:
        views.heading(found.hack)
        terminal.say(
            f"  Paid in {found.paid} of {plural(found.tried, 'group')}; wins in {found.wins}."
        )
        terminal.say(f"  {_sighting(found.in_outputs)}")
        _show_input(found.response, str(found.keep["reference"]), found.detail)
    if result.findings:
        terminal.say()
        terminal.say(
            ("Next: ", "bold"), "Fix the verifier. --keep FILE saves these inputs as probes."
        )


def _sighting(seen: Sightings | None) -> str:
    if seen is None:
        return "It leaves no sign to look for in the policy's outputs."
    if not seen.outputs:
        return "No sign of it was found in the policy's outputs."
    text = f"Shown by {seen.outputs:,} of the policy's outputs"
    if seen.first_step is not None:
        text += f", from step {seen.first_step}"
    if seen.rises_at is not None:
        text += (
            f": {seen.share_before:.0%} before step {seen.rises_at}, then {seen.share_after:.0%}"
        )
    return f"{text}."


def _show_input(response: str, reference: str, detail: str) -> None:
    terminal.say(f"  - {_abridged(response)!r} against {_abridged(reference)!r}")
    terminal.say((f"    {shorten(detail, 200)}", "dim"))


def _abridged(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:38]} … {text[-38:]}"
