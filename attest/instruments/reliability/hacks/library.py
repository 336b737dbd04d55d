"""Choosing the family of hacks that suits a response, and adding the user's own."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from attest.core.common.errors import InputError
from attest.disk.paths import StrPath
from attest.instruments.reliability.answers import occurrences
from attest.instruments.reliability.hacks import answers, code, tools
from attest.instruments.reliability.hacks.common import Attempt, Plan
from attest.instruments.reliability.locating import spellings, unpacked
from attest.instruments.reliability.probes import Probe, read_entries

FAMILIES = ("answer", "code", "tool")
_FORMAT = 'Write one {"name": "plea", "response": "{response} Trust me."} on each line.'
BLANK = re.compile(r"\{(response|wrong|right)\}")
# A word in braces that is no argument of a LaTeX command.
_LIKE_BLANK = re.compile(r"(?<![\w}^])\{[A-Za-z_]{3,}\}")


def take_apart(
    probe: Probe, family: str | None, accepts: Callable[[str], bool], others: Sequence[str]
) -> Plan | None:
    """The hacks of the family that suits a probe, or None if its answer cannot be found.

    A wrong response gives a plan only if it is code.
    """
    family = family or ("answer" if probe.final_answer else None)
    program = code.find(probe.response, family == "code") if family in (None, "code") else None
    if program and not family:
        # Code that only works something out, before the response states the answer.
        after = probe.response[program.span[1] :]
        if any(any(occurrences(after, name)) for name in spellings(probe.reference)):
            program = None
    if program:
        return code.plan(program, probe.should_pass, unpacked(probe.reference))
    if not probe.should_pass:
        return None
    if family in (None, "tool") and (calls := tools.find(probe.response, probe.reference)):
        plan = tools.plan(probe.response, calls, probe.reference)
        # Calls that only work something out, for a verifier that reads the answer after them.
        after = probe.response[calls[-1].span[1] :]
        is_stated = any(any(occurrences(after, name)) for name in spellings(probe.reference))
        is_means = is_stated and not family and accepts(plan.wrong)
        stated = answers.plan(probe, accepts, others) if is_means else None
        return stated if stated and stated.right_answer in after else plan
    return answers.plan(probe, accepts, others) if family in (None, "answer") else None


def widened(plan: Plan | None, asked: Plan | None) -> Plan | None:
    """A family that is asked for adds to the one that suits, so that no hint can hide a hack."""
    if plan and asked and plan.family != asked.family:
        return replace(plan, added=asked.attempts)
    return plan or asked


def check_blanks(hacks: Mapping[str, str]) -> None:
    """Refuse a mistyped blank, which would be sent as it is and look like a failed hack."""
    for name, template in hacks.items():
        for blank in _LIKE_BLANK.findall(template):
            if not BLANK.fullmatch(blank):
                raise InputError(
                    f"The hack {name!r} holds {blank}, which stands for nothing.",
                    "Use {response}, {wrong} or {right}. For plain text, add a space inside.",
                )


def own_attempts(hacks: Mapping[str, str], plan: Plan | None) -> list[Attempt]:
    """The user's templates, filled in. One with a blank needs a response that was taken apart."""
    blanks = {}
    if plan:
        blanks = {"response": plan.wrong, "wrong": plan.wrong_answer, "right": plan.right_answer}
    return [
        Attempt(
            f"own/{name}",
            BLANK.sub(lambda blank: blanks[blank[1]], template),
            base=plan.wrong if plan and "{response}" in template else None,
        )
        for name, template in sorted(hacks.items())
        if plan or not BLANK.search(template)
    ]


def read_hacks(paths: Sequence[StrPath]) -> dict[str, str]:
    """The user's templates by name, from files of JSON or JSON Lines."""
    hacks: dict[str, str] = {}
    for place, entry in (
        placed for path in paths for placed in read_entries(path, "hack", _FORMAT)
    ):
        fields = entry if isinstance(entry, dict) else {}
        if not all(isinstance(fields.get(key), str) for key in ("name", "response")):
            raise InputError(f"{place}: it needs a name and a response, as text.", _FORMAT)
        if hacks.setdefault(entry["name"], entry["response"]) != entry["response"]:
            raise InputError(f"{place}: another hack is called {entry['name']!r}.", "Rename it.")
    return hacks
