"""The commands that a report prints, with which its reader checks it."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from attest.core.decision.results import Verification
from attest.core.formats.identity import Signer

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
    components: Sequence[str]
    # Everyone whose signature had a say in the decision, the log's keeper included.
    heard: Sequence[Signer]
    # Whether the log was too large for the PDF.
    lacks_log: bool


@dataclass(frozen=True)
class Checking:
    """The lines of the commands that verify a release and make its report again.

    Words in capitals stand for the reader's own files. `others` are the signers besides the
    passport's, whom a PDF's commands vouch for.
    """

    verify: Sequence[str]
    again: Sequence[str]
    others: Sequence[Signer]
    lacks_log: bool


def commands(result: Verification, given: Given, form: str) -> Checking:
    """What a report in this format tells its reader to run."""
    withheld = [item.withheld for item in result.evidence if not item.private]
    others = [one for one in given.heard if form == "pdf" and not _is_signer(one, result)]
    files = [_flag("--component", f"{name}=PLACE") for name in given.components]
    if form == "pdf":
        shared = ["--passport REPORT.pdf", "--as-reported", *_vouching(result.signer, others)]
        shared += ["--log LOG"] * given.lacks_log
        ancestors = result.lineage.ancestors if result.lineage else ()
        files += _parent_flags(result) if any(one.files_checked for one in ancestors) else ()
    else:
        shared = ["--passport PASSPORT", *_own_inputs(result, given), *files]
        shared += ["--allow-withheld"] * any(withheld)
    shared += ["--trusted-root ROOT.json"] * given.trusted_root
    shared += ["--tsa-root TSA.pem"] * given.tsa_root
    shared += ["--allow-missing"] * given.allow_missing
    shared += [_flag("--stage", result.stage), f"--at {result.at.isoformat()}"]
    again = ["attest report", "MODEL" if result.weights_checked else "--skip-model", *shared]
    again += files * (form == "pdf" and result.weights_checked)
    again += ["--withhold-originals"] * (form == "pdf" and set(withheld) == {True})
    again += ["--publish-originals"] * any(i.private and not i.withheld for i in result.evidence)
    again += ["--templates TEMPLATES"] * given.templates
    verify = ["attest verify", "--skip-model" if form == "pdf" else "MODEL", *shared]
    return Checking(_wrap(verify), _wrap([*again, f"--out again.{form}"]), others, given.lacks_log)


def _is_signer(one: Signer, result: Verification) -> bool:
    own = result.signer
    return (one.key, one.identity, one.issuer) == (own.key, own.identity, own.issuer)


def _vouching(signer: Signer, others: Sequence[Signer]) -> Iterator[str]:
    """The reader's own key for the passport, and a fingerprint or a name for each other signer."""
    yield from ["--key SIGNER.pub"] * bool(signer.key)
    yield from (f"--confirm {one.key}" for one in others if one.key)
    for one in (signer, *others):
        if one.identity and one.issuer:
            yield from (_flag("--identity", one.identity), _flag("--issuer", one.issuer))


def _own_inputs(result: Verification, given: Given) -> Iterator[str]:
    """The flags for what a PDF would carry, and the reader of another format has to bring."""
    for key in sorted(given.keys):
        yield "--key " + ("SIGNER.pub" if key == result.signer.key else f"KEY_{key[:16]}.pub")
    for identity, issuer in given.identities:
        yield from (_flag("--identity", identity), _flag("--issuer", issuer))
    yield "--policy policy.toml" if given.policy else "--policy builtin"
    yield from _parent_flags(result)
    if given.baseline:
        yield "--baseline " + ("none" if result.baseline == "none" else "BASELINE")
    if result.log:
        yield "--log " + ("none" if result.log == "none" else "LOG --log-key LOG.pub")


def _parent_flags(result: Verification) -> Iterator[str]:
    parents = [one for one in result.lineage.ancestors if one.checked] if result.lineage else []
    if len(parents) == 1:
        yield "--parent PARENT"
        yield from ["--parent-model PARENT_MODEL"] * parents[0].files_checked
    else:
        yield from (f"--parent PARENT_{number}" for number, _ in enumerate(parents, 1))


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
