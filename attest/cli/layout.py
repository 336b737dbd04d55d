"""How `--help` is laid out: commands by job, and each command's common flags before the rest.

A command only adds its flags. One table here sorts them into topics, for every command alike.
"""

import argparse
import textwrap
from collections.abc import Iterator, Mapping

# A command with no more flags than this shows them all together.
FEW = 7
COMMON = "common options"
# The common flags that lead, in this order. A flag that is required or has no topic is common too.
_FIRST = ("--release", "--key", "--policy", "--evidence", "--out", "--stage")
_LAST = ("--verbose", "--json", "--help")
# `COMMAND:--flag` gives a flag's topic in one command, where it means something else.
_TOPICS = {
    "which releases to list": "--package --finding --uses --expiring",
    "describing the release": "--name --version --no-reward-training --upstream sign:--parent",
    "signing off or refusing": "--sign-off --role --scope --refuse endorse:--reason --lift",
    "documents and their review": "--document endorse:--title --reviewed endorse:--person",
    "waiving a reason": "--waive --justification --expires",
    "replacing or retesting evidence": "--supersedes --retests endorse:--seed --n",
    "describing the evidence": "--model-name --samples --by --dataset endorse:--provision "
    "--point --risk --phase",
    "details, which stay private": "--dates --harm --events --material --response "
    "--recommendation --root-cause --patterns",
    "whole environments, in place of MODULE:FUNCTION and PROBES": "--env-arg --test --time-limit "
    "--allow-network",
    "the search for hacks": "probe:--seed --budget --keep --family --hack --hacks --pass-score",
    "calling the verifier": "--reference-column --column probe:--timeout --no-isolate",
    "the files and the passport": "--passport --skip-model --allow-missing --allow-withheld "
    "--expect-digest --exclude --scan --oms sign:--out",
    "signing again": "--force --drop sign:--reason",
    "what the report holds": "--templates --originals --withhold-originals "
    "report:--publish-originals",
    "private originals": "--private --publish-originals",
    "sealing the PDF": "--seal --seal-cert report:--tsa",
    "checking a PDF report": "--sealed-by --as-reported --confirm",
    "earlier releases, base models and components": "--baseline --parent --parent-model "
    "--component",
    "the release log": "--log --log-key run:--key",
    "keyless signatures and timestamps": "--sigstore --identity-token --trust-config --identity "
    "--issuer --trusted-root --tsa --tsa-root",
    "receipts": "--receipt --receipt-key --deployment",
    "other options": "--at --jobs",
}
_TOPIC_OF = {flag: topic for topic, flags in _TOPICS.items() for flag in flags.split()}


def listing(jobs: Mapping[str, Mapping[str, str]]) -> str:
    """The commands under their jobs, each with its summary."""

    def lines() -> Iterator[str]:
        for job, commands in jobs.items():
            yield f"\n{job}:"
            for name, summary in commands.items():
                opening = f"  {name:<10}"
                indent = " " * len(opening)
                yield textwrap.fill(summary, 80, initial_indent=opening, subsequent_indent=indent)

    return "\n".join(lines())


def arrange(parser: argparse.ArgumentParser, command: str) -> None:
    """Group the flags of a command and of each of its actions, and shorten their usage lines."""
    places = [action for action in parser._actions if not action.option_strings]
    flags = [action for action in parser._actions if action.option_strings]
    groups = {"arguments": places, COMMON: [], **{topic: [] for topic in _TOPICS}}
    for flag in flags:
        topic = _TOPIC_OF.get(f"{command}:{_name(flag)}") or _TOPIC_OF.get(_name(flag), COMMON)
        groups[COMMON if flag.required or len(flags) <= FEW else topic].append(flag)
    groups[COMMON].sort(key=_rank)
    parser._action_groups.clear()
    for title, actions in groups.items():
        if actions:
            parser.add_argument_group(title)._group_actions.extend(actions)
    required = (flag for flag in groups[COMMON] if flag.required)
    words = " ".join(map(_usage, [*places, *required]))
    parser.usage = parser.usage or " ".join(f"%(prog)s {words} [options]".split())
    for place in places:
        if isinstance(place, argparse._SubParsersAction):
            for action in place.choices.values():
                arrange(action, command)


def _name(flag: argparse.Action) -> str:
    return next(name for name in flag.option_strings if name.startswith("--"))


def _rank(flag: argparse.Action) -> tuple[bool, int]:
    order = [*_FIRST, "", *_LAST]
    return not flag.required, order.index(_name(flag) if _name(flag) in order else "")


def _usage(action: argparse.Action) -> str:
    value = f"{action.metavar or action.dest.upper()}{'...' * (action.nargs in ('+', '*'))}"
    if action.option_strings:
        return f"{_name(action)} {value}"
    return value if action.required and action.nargs != "*" else f"[{value}]"
