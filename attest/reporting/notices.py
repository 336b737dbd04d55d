"""Notices: what a reader must know before relying on the decision.

Each is short enough for one line of page one.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from attest.core.common.base import Frozen
from attest.core.common.codes import CODES, Code, InReport, Reason
from attest.core.common.text import plural, shorten, some
from attest.core.decision.results import Item, Verification
from attest.core.decision.rules import NO_REWARD_TRAINING, WITHHELD
from attest.core.formats.release_file import PROVISIONS
from attest.models.copies import FILES_CHANGED, FILES_MISSING
from attest.passports.audit import WEIGHTS_NOT_CHECKED
from attest.reporting.law.ai_act import undeclared
from attest.reporting.law.caveats import STAND_IN, uses
from attest.reporting.law.support import Shortfall, by_reference

_MANY_USES = 10


def _notice(name: str, meaning: str) -> Code:
    return Code(name, "note", meaning, in_report="notice")


NOTED = _notice("noted", "Some notes cast doubt on the decision. This notice lists them briefly.")
OPEN_STAGE = _notice("open-stage", "The stage is open, and a protected one would deny the release.")
WAIVED = _notice("waived", "Waivers set aside some reasons for denial.")
UNDECLARED = _notice(
    "applicability-undeclared", "The signer declared no role or no classification under the AI Act."
)
PROVISION_UNKNOWN = _notice(
    "provision-unknown", "The passport names a provision that this version of attest does not know."
)
SAMPLE_DATA = _notice("sample-data", "Some evidence is sample data, and no measurement.")
ONE_FOR_MANY = _notice(
    "one-for-many", f"One document is offered for {_MANY_USES} or more provisions and points."
)
SELF_REVIEWED = _notice(
    "self-reviewed", "A document was reviewed with the key that released the model."
)
NOT_COUNTED = _notice(
    "not-counted", "Some evidence is untrusted, not permitted, outdated or superseded."
)
STALE = _notice("stale", "Some evidence is older than the policy allows.")


class Notice(Frozen):
    """Something that a reader must know before relying on the decision."""

    code: str
    text: str


def notices(
    result: Verification, notes: Sequence[Reason], shortfalls: Sequence[Shortfall]
) -> tuple[Notice, ...]:
    """Every notice on a verification, in the order of page one."""
    items = by_reference(result.evidence)
    raised = [*_of_notes(notes), *_of_release(result, items), *_of_evidence(items)]
    lines = [Notice(code=reason.code, text=reason.message) for reason in raised]
    for shortfall in shortfalls:
        # Sample data has a notice of its own.
        all_samples = all(items[ref].sample for ref in shortfall.evidence)
        if not (shortfall.caveat is STAND_IN and all_samples):
            lines.append(Notice(code=shortfall.code, text=shortfall.text))
    return tuple(lines)


def shown_as(in_report: InReport, note_codes: Iterable[str]) -> list[Code]:
    """Those of these codes that a report shows in this way, each once and by rank."""
    codes = [CODES[name] for name in dict.fromkeys(note_codes)]
    return sorted((code for code in codes if code.in_report == in_report), key=lambda c: c.rank)


def _of_notes(notes: Sequence[Reason]) -> Iterator[Reason]:
    names = [note.code for note in notes]
    for code in shown_as("adverse", names):
        first, *others = [note for note in notes if note.code == code.name]
        count = f" (1 of {len(others) + 1:,})" if others else ""
        yield code(f"{shorten(first.message)}{count}")
    if doubts := [code.brief for code in shown_as("doubt", names)]:
        yield NOTED(f"Noted in section 2: {some(doubts, 2)}.")


def _of_release(result: Verification, items: Mapping[str, Item]) -> Iterator[Reason]:
    release = result.release
    if not result.weights_checked:
        yield WEIGHTS_NOT_CHECKED("The weights were not checked: this covers the passport alone.")
    if result.missing:
        count = f"{len(result.missing):,} of {result.model.files:,} signed files"
        yield FILES_MISSING(f"Part of a release: {count} were not there, and were not checked.")
    if result.changed:
        edited = shorten(some(result.changed, 3), 50)
        yield FILES_CHANGED(f"Documents not as signed, as the policy permits: {edited}.")
    if not result.protected and result.reasons:
        reasons = plural(len(result.reasons), "reason")
        yield OPEN_STAGE(f"This stage is open. A protected stage would deny it, for {reasons}.")
    if samples := [ref for ref, item in items.items() if item.sample]:
        yield SAMPLE_DATA(f"Sample data, not measurements of this model: {some(samples)}.")
    if result.waived:
        waived = plural(len(result.waived), "reason")
        yield WAIVED(f"Waived: {waived} for denial. A waiver does not change what was found.")
    # Only a general-purpose model is likely to have been trained on a reward.
    is_general = not {"gpai", "gpai-systemic-risk"}.isdisjoint(release.ai_act.classification)
    if result.training == "no-reward" and is_general:
        yield NO_REWARD_TRAINING(
            "The signer declared that the model was not trained on a reward. Nothing checks that."
        )
    own = (later for later in result.endorsements if later.signer.is_same_as(result.signer))
    reviewed = {later.review.document for later in own if later.review and later.counts}
    if refs := [ref for ref, item in items.items() if item.sha256 in reviewed]:
        yield SELF_REVIEWED(f"Reviewed by the releaser, and not by a second signer: {some(refs)}.")
    if absent := undeclared(release.ai_act):
        yield UNDECLARED(f"No {absent} is declared under the AI Act, so every article is shown.")
    named = {gap.provision for gap in release.gaps}
    named.update(*(item.provisions for item in items.values()))
    if unknown := sorted(named.difference(PROVISIONS)):
        yield PROVISION_UNKNOWN(f"To report on {shorten(some(unknown, 3), 50)}, upgrade attest.")


def _of_evidence(items: Mapping[str, Item]) -> Iterator[Reason]:
    documents = {ref: uses(item) for ref, item in items.items() if item.kind == "document"}
    if many := [f"{ref} for {count}" for ref, count in documents.items() if count >= _MANY_USES]:
        yield ONE_FOR_MANY(
            f"One document is offered for many provisions and points: {some(many, 3)}."
        )
    uncounted = ("untrusted", "not-permitted", "outdated", "superseded")
    aside = [f"{ref} {item.standing}" for ref, item in items.items() if item.standing in uncounted]
    if aside:
        yield NOT_COUNTED(f"Listed, but supporting nothing: {some(aside, 3)}.")
    if stale := [ref for ref, item in items.items() if item.stale]:
        yield STALE(f"Stale, being older than the policy allows: {some(stale)}.")
    if withheld := [ref for ref, item in items.items() if item.withheld and not item.private]:
        yield WITHHELD(f"Originals withheld, judged from their signed records: {some(withheld)}.")
