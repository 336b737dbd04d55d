"""The commands that a report prints, with which its reader checks it."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from attest.core.decision.results import Verification
from attest.reporting.formats.attachments import key_name

# A command must fit the page's width, since a line that the page wraps could not be pasted.
_COMMAND_COLUMNS, _VALUE_COLUMNS = 92, 56


@dataclass(frozen=True)
class Given:
    """The options that a report was made with, as far as its verification does not show them."""

    keys: Sequence[str]
    identities: Sequence[tuple[str, str]]
    policy: bool
    trusted_root: bool
    tsa_root: bool
    allow_missing: bool
    baseline: bool
    templates: bool
    components: Sequence[str] = ()


def commands(result: Verification, given: Given, form: str) -> dict[str, list[str]]:
    """The lines of the commands that verify a release and make its report `again`.

    Words in capitals stand for the reader's own files.
    """
    withheld = [item.withheld for item in result.evidence if not item.private]
    shared = ["--passport " + ("REPORT.pdf" if form == "pdf" else "PASSPORT")]
    shared += [*_trust_flags(result, given), _flag("--stage", result.stage)]
    shared += _lineage_flags(result, given)
    shared += ["--allow-missing"] * given.allow_missing
    shared += ["--allow-withheld"] * (form != "pdf" and any(withheld))
    again = ["attest report", "MODEL" if result.weights_checked else "--skip-model", *shared]
    again += ["--withhold-originals"] * (form == "pdf" and set(withheld) == {True})
    again += ["--publish-originals"] * any(i.private and not i.withheld for i in result.evidence)
    again += ["--templates TEMPLATES"] * given.templates
    again += [f"--at {result.at.isoformat()}", f"--out again.{form}"]
    return {"verify": _wrap(["attest verify MODEL", *shared]), "again": _wrap(again)}


def _trust_flags(result: Verification, given: Given) -> Iterator[str]:
    for key in sorted(given.keys):
        yield "--key " + ("SIGNER.pub" if key == result.signer.key else key_name(key))
    for identity, issuer in given.identities:
        yield from (_flag("--identity", identity), _flag("--issuer", issuer))
    yield "--policy policy.toml" if given.policy else "--policy builtin"
    yield from ["--trusted-root ROOT.json"] * given.trusted_root
    yield from ["--tsa-root TSA.pem"] * given.tsa_root


def _lineage_flags(result: Verification, given: Given) -> Iterator[str]:
    parents = [one for one in result.lineage.ancestors if one.checked] if result.lineage else []
    if len(parents) == 1:
        yield "--parent PARENT"
        yield from ["--parent-model PARENT_MODEL"] * parents[0].files_checked
    else:
        yield from (f"--parent PARENT_{number}" for number, _ in enumerate(parents, 1))
    yield from (_flag("--component", f"{name}=PLACE") for name in given.components)
    if given.baseline:
        yield "--baseline " + ("none" if result.baseline == "none" else "BASELINE")
    if result.log:
        yield "--log " + ("none" if result.log == "none" else "LOG --log-key LOG.pub")


def _flag(name: str, value: str) -> str:
    """A long value continues at the very start of the next line, so that a shell joins it up."""
    starts = range(0, len(value), _VALUE_COLUMNS)
    pieces = [shlex.quote(value[start : start + _VALUE_COLUMNS]) for start in starts]
    return name + ("=" if value.startswith("-") else " ") + "\\\n".join(pieces)


def _wrap(words: Sequence[str]) -> list[str]:
    text = words[0]
    for word in words[1:]:
        fits = len(text.rpartition("\n")[2]) + len(word) < _COMMAND_COLUMNS
        text += f" {word}" if fits else f" \\\n  {word}"
    return text.split("\n")
