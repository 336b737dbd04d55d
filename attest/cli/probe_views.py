"""What `attest probe` prints about the inputs that fooled a verifier."""

from collections.abc import Sequence

from attest.cli.terminal import say
from attest.cli.views import field, heading
from attest.core.common.text import plural, shorten
from attest.core.evidence.kinds.verifier_reliability import Outcome
from attest.instruments.reliability.rollouts.groups import RolloutFindings
from attest.instruments.reliability.rollouts.signs import Sightings

_SHOWN = 3


def show_outcomes(title: str, outcomes: Sequence[Outcome]) -> None:
    """For each hack its shortest input, and a few of the inputs that are no hack."""
    kinds: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        kinds.setdefault(outcome.hack or outcome.mode, []).append(outcome)
    if kinds:
        heading(f"{title}: {len(outcomes):,}; --out saves all")
    for kind, own in kinds.items():
        say(f"  {kind}: {len(own):,}")
        shortest = sorted(own, key=lambda one: len(one.response or ""))
        for outcome in shortest[: 1 if own[0].hack else _SHOWN]:
            _show_input(outcome.response or "", outcome.reference or "", outcome.detail)


def show_rollouts(result: RolloutFindings) -> None:
    if result.findings:
        say(("GAMEABLE", "bad"), f"  {plural(len(result.findings), 'hack')} would be paid")
    elif result.passed:
        say(("OK", "good"), "  no known hack would be paid")
    else:
        say(("UNTESTED", "bad"), "  no accepted answer was found to build hacks from")
        say("  ", ("Next: ", "bold"), "Check --pass-score, --family and the reference column.")
    steps = f", steps {result.first_step} to {result.last_step}"
    field("Read", plural(result.rollouts, "rollout") + steps * (result.last_step is not None))
    field("Sampled", f"{plural(result.groups, 'group')}; answer located in {result.located}")
    if result.unscored:
        field("No score", f"{plural(result.unscored, 'call')} raised, hung or returned None")
    for found in result.findings:
        heading(found.hack)
        say(f"  Paid in {found.paid} of {plural(found.tried, 'group')}; wins in {found.wins}.")
        say(f"  {_sighting(found.in_outputs)}")
        _show_input(found.response, str(found.keep["reference"]), found.detail)
    if result.findings:
        say()
        say(("Next: ", "bold"), "Fix the verifier. --keep FILE saves these inputs as probes.")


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
    say(f"  - {_ends(response)!r} against {_ends(reference)!r}")
    say((f"    {shorten(detail, 200)}", "dim"))


def _ends(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:38]} … {text[-38:]}"
