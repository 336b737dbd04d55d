"""Plain words for attest's terms, and text cut to a width. Templates know this as `words`."""

import shlex
import unicodedata
from typing import cast

from attest.core.common.text import printable, release_title, shorten, some
from attest.core.decision.results import Item, Verification
from attest.core.decision.runs import story
from attest.core.evidence.record import Record, record_type
from attest.core.formats.statement import SignOff
from attest.fleet.difference import FileChanges, Side
from attest.reporting.changes import Move
from attest.reporting.law.findings import Findings, Grade

GRADE: dict[Grade, str] = {
    "adverse": "Adverse",
    "missing": "Missing",
    "stale": "Stale",
    "partial": "Partial",
    "document-only": "Document only",
    "evidence-present": "Evidence present",
    "not-applicable": "Not applicable",
}
GRADE_MEANING: dict[Grade, str] = {
    "adverse": "Evidence counts against it, whether or not the failure was waived.",
    "missing": "Nothing supports it, or an essential part is absent.",
    "stale": "The evidence that would support it is older than the policy allows.",
    "partial": "A part is not covered, or the tests are too weak to rely on.",
    "document-only": "It rests on documents, and they are unreviewed or leave a part open.",
    "evidence-present": "Every part is covered. Each test could have failed, and was either worked "
    "out again and tied to this model or supplied by another party. Each document was reviewed by "
    "a named person. This never means that the duty is met.",
    "not-applicable": "It asks nothing of this release, by its terms or on the signer's word.",
}
VERDICT_MEANING = {
    "pass": "Measured, and within the policy.",
    "fail": "Measured and outside the policy, or at odds with its own numbers.",
    "inconclusive": "Did not run, ran in part, could not have failed, or is too old.",
    "recorded": "Kept and listed, with nothing to judge it by. attest does not read documents.",
}
BEARING = {
    "adverse": "counts against",
    "supports": "supports",
    "stale": "stale",
    "inconclusive": "incomplete",
    "unjudged": "no threshold",
    "before-mitigation": "before mitigation",
    "not-counted": "not counted",
}
APPLICABILITY = {
    "applies": "Applies",
    "does-not-apply": "Does not apply",
    "undetermined": "Applicability not declared",
}
BINDING = {
    "digest": "Bound by digest: it names these very files.",
    "declared": "Declared: only the signer says that it concerns this model.",
    "mismatch": "Mismatch: it names the files of another model.",
    "unchecked": "Unchecked: it names digests that were not compared.",
}
BASIS = {
    "stated": "Stated: the judged figures are the report's own word.",
    "recomputed": "Recomputed: attest worked the judged figures out from single items, or "
    "measured them itself.",
    "retested": "Retested: recomputed, and a second run of drawn items agrees.",
}
STANDING = {
    "counted": "Counted.",
    "waived": "Waived: it no longer blocks release. What it found stands.",
    "superseded": "Superseded by later evidence, and supports nothing.",
    "outdated": "Carried over, and not tied to the model as it now is. It can only count against.",
    "not-permitted": "Not permitted: the policy does not let it vouch. It can only count against.",
    "untrusted": "Untrusted: its signer is not trusted for evidence, so it counts for nothing.",
}
OUTCOME = {
    "matches": "Matches",
    "better": "Better than declared",
    "worse": "Worse than declared",
    "differs": "Differs",
    "not-measured": "Not measured",
}
CLASSIFICATION = {
    "high-risk-annex-iii": "High-risk system (Annex III)",
    "high-risk-annex-i": "High-risk system (Annex I)",
    "high-risk-annex-i-b": "High-risk system (Annex I, Section B)",
    "gpai-systemic-risk": "General-purpose model with systemic risk",
    "gpai": "General-purpose model",
    "none": "Neither high-risk nor general-purpose",
}
# What became of a result since the baseline, and the mark that it is drawn with.
MOVE = {
    "over-limit": ("Over the limit", "fail"),
    "worse": ("Worse", "inconclusive"),
    "gone": ("Gone", "missing"),
    "not-comparable": ("Not comparable", "missing"),
    "changed": ("Changed", "recorded"),
    "new": ("New", "recorded"),
    "better": ("Better", "pass"),
}
# Who chose the baseline, or said that there is none.
CHOSEN_BY = {
    None: "the maker of this report chose",
    "signer": "the provider chose",
    "earlier": "overrules the provider's choice",
    "log": "the release log gives",
}
TRAINING = {
    "reward": "Yes",
    "no-reward": "No",
    "not-known": "Not known: a third party trained it",
    "in-components": "It has no weights of its own. Each component says how it was trained",
}


def kind(name: str) -> str:
    """The heading for a kind of evidence, or its bare name if attest does not know the kind."""
    return (record_type(name) or Record).heading or name


def run_story(item: Item) -> str:
    """Which attempt wrote the evidence and what shows that it loaded the weights, if a run did."""
    return story(item.run) if item.run else ""


def tie(item: Item) -> str:
    """How the evidence is tied to the weights, in whole sentences."""
    if not item.run:
        return BINDING[item.binding]
    basis = "Bound by digest, through attest run." if item.binding == "digest" else ""
    return f"{basis or BINDING[item.binding]} Run: {run_story(item)}."


def short_citation(provision: str) -> str:
    """A provision's id for people, as in "15(4), subpara. 1"."""
    paragraph, _, subparagraph = provision.partition("-")
    return f"{paragraph}, subpara. {subparagraph}" if subparagraph else paragraph


def covered(findings: Findings) -> str:
    """For how many provisions the evidence is all there."""
    grades = [p.grade for p in findings.provisions if p.grade != "not-applicable"]
    if not grades:
        return "The provider declares that no provision covered here applies."
    present = grades.count("evidence-present")
    return f"The evidence is present for {present or 'none'} of {len(grades)} provisions."


def approvals(result: Verification) -> list[SignOff]:
    """The sign-offs that count."""
    return [later.sign_off for later in result.endorsements if later.sign_off and later.counts]


def given_under(sign_off: SignOff, result: Verification) -> str:
    """Under which policy a sign-off was given, to follow the person's name."""
    if sign_off.policy is None:
        return "under rules that it does not name"
    is_same = sign_off.policy == result.policy_digest
    return "under the rules of this report" if is_same else "under OTHER rules than this report's"


def command(item: Item) -> str:
    """The command that wrote the evidence, as a shell would take it, if a run recorded one."""
    return shlex.join(cast(list[str], item.run["command"])) if item.run else ""


def files_checked(result: Verification) -> str:
    """How far the model's files were checked and found as signed."""
    if not result.weights_checked:
        return "not checked"
    counts = {"absent": len(result.missing), "changed": len(result.changed)}
    exceptions = [f"{count:,} {word}" for word, count in counts.items() if count]
    return ", ".join([*exceptions, "the rest as signed"]) if exceptions else "all as signed"


def release_name(release: Side) -> str:
    """A baseline's name and version, as far as it has them."""
    return release_title(release.name, release.version) or "an unnamed release"


def then_or_now(value: object) -> str:
    """A value before or after a move, or "none" for the side that lacks it."""
    return "none" if value is None else number(value, ".4g")


def spoken(name: str) -> str:
    """A score's name as one would say it: "error_rate [age=old]" is "error rate for age old"."""
    measure, _, group = name.removesuffix("]").partition(" [")
    return " for ".join(filter(None, (measure.replace("_", " "), group.replace("=", " "))))


def moved(move: Move) -> str:
    """A clause that says what became of a result since the baseline."""
    name = spoken(move.name) if isinstance(move.before, float) else move.name
    if move.outcome == "gone":
        return f"{name} is gone (it was {then_or_now(move.before)})"
    unlike = " (not comparable)" * (move.outcome == "not-comparable")
    return f"{name} went from {then_or_now(move.before)} to {then_or_now(move.after)}{unlike}"


def change(before: object, after: object) -> str:
    """The signed difference between two figures. Verdicts have none."""
    if isinstance(before, float) and isinstance(after, float):
        return number(after - before, "+.3g")
    return ""


def file_changes(files: FileChanges) -> str:
    """Sentences that list the changed, added and removed files, and count the rest."""
    kinds = {"Changed": files.changed, "Added": files.added, "Removed": files.removed}
    sentences = [f"{word}: {shorten(some(names), 170)}." for word, names in kinds.items() if names]
    return " ".join([*sentences, f"Unchanged: {files.unchanged:,}."])


def offered(item: Item) -> str:
    """The provisions, threats, risks and points that the evidence is offered for."""
    names = (*map(short_citation, item.provisions), *item.threats, *item.risks, *item.points)
    return "; ".join(dict.fromkeys(names))


def flags(item: Item) -> list[str]:
    """What must be said wherever a piece of evidence is shown."""
    marks = {
        item.standing: item.standing != "counted",
        "before mitigation": bool(item.phase),
        "stale": item.stale,
        "sample data": item.sample,
        f"original {'private' if item.private else 'withheld'}": item.withheld,
    }
    return [word for word, applies in marks.items() if applies]


def number(value: object, form: str = ".6g") -> str:
    """A figure as a report prints it. What was not measured is never shown as zero."""
    if value is None:
        return "not measured"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return format(value, form if abs(value) < 1e9 else ".3g")
    return str(value)


def points(share: float | None) -> str:
    """A difference of shares in percentage points, with its sign."""
    return number(None if share is None else share * 100, "+.1f")


def span(interval: tuple[float, float] | None, form: str = ".4g") -> str:
    """An interval, as in "0.7 to 0.8"."""
    return " to ".join(number(bound, form) for bound in interval) if interval else "none"


def _ems(character: str) -> float:
    """About how wide Noto Sans draws a character."""
    if character in " .,:;'|!ijlI()[]":
        return 0.28
    if character in "frt-/\\":
        return 0.38
    if character in "MWmw@%…":
        return 0.94
    if unicodedata.east_asian_width(character) in "WF":
        return 1.05
    return 0.7 if character.isupper() or not character.isascii() else 0.58


def width(text: str) -> float:
    """About how wide a text is drawn, in ems."""
    return sum(map(_ems, text))


def fit(text: str, ems: float) -> str:
    """As much of a text as fits on one line of this many ems.

    CSS could cut it, but WeasyPrint then records the hidden text as the meaning of the ellipsis,
    and searching or copying the PDF finds that text at every other ellipsis too.
    """
    text = printable(text[:1_000])
    if width(text) <= ems:
        return text
    used = _ems("…")
    for position, character in enumerate(text):
        used += _ems(character)
        if used > ems:
            return text[:position].rstrip() + "…"
    return text


def gist(summary: str, ems: float) -> str:
    """As many of a summary's clauses as there is room for, and at least the first."""
    summary = summary[:1_000]
    while width(summary) > ems and "; " in summary:
        summary = summary.rpartition("; ")[0]
    return summary
