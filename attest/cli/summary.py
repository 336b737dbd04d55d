"""A decision in one screen. An allowed release is summed up, and no bad news is left uncounted."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from attest.cli import views
from attest.cli.terminal import Style, say
from attest.core.common.codes import CODES, Reason
from attest.core.common.text import plural, printable, shorten, some
from attest.core.decision.results import Described, Item, Verification
from attest.core.decision.rules import FIRST_RELEASE

# The size that a summary keeps to. Names and notes are cut to fit it, and bad news never is.
LINES, COLUMNS = 15, 80
_WIDTH = COLUMNS - views.MARGIN
_Line = tuple[str, str]
_STYLES: dict[str, Style] = {"Caution": "warn"}


def show(result: Verification, policy: str | None, *, verbose: bool) -> None:
    """Print a denial in full, and an allowed release in brief unless `verbose` is set."""
    if verbose or result.decision != "allowed":
        views.show_verification(result, policy)
        return
    headline = views.headline(result)
    lines = [*_facts(result, policy), *_wrapped("Caution", "; ".join(_cautions(result)))]
    widths = [sum(len(printable(text)) for text, _ in headline)]
    widths += [views.MARGIN + len(printable(text)) for _, text in lines]
    room = LINES - 1 - sum(-(-width // COLUMNS) for width in widths)
    # The line on the policy already says that this is a first release.
    notes = [note for note in result.coded_notes() if note.code != FIRST_RELEASE.name]
    say(*headline)
    for label, text in [*lines, *_notes(notes, room)]:
        views.field(label, text, _STYLES.get(label, "dim"))
    say(("  Add --verbose for each result, endorsement and note in full.", "dim"))


def _wrapped(label: str, text: str) -> list[_Line]:
    lines = textwrap.wrap(printable(text), _WIDTH, break_on_hyphens=False)
    return [(label * (not number), line) for number, line in enumerate(lines)]


def _facts(result: Verification, policy: str | None) -> Iterator[_Line]:
    against = ""
    if result.baseline == "none":
        against = "; declared a first release"
    elif result.baseline:
        against = f"; baseline {result.baseline[:12]}"
    yield "Policy", views.applied_policy(result, policy) + against + views.chosen_by(result)
    if result.log:
        yield "Log", views.log_name(result.log)
    if result.source:
        yield "Source", result.source
    yield views.files(result, "all as signed" if result.weights_checked else "NOT CHECKED")
    yield "Model", result.model_digest
    yield "Signer", result.signer.label
    if parts := [part.name for _, part in result.tree()]:
        yield "Parts", _named(parts, "component")
    counted = [item for item in _evidence(result) if item.counts]
    verdicts = Counter(item.verdict for item in counted)
    tied = sum(item.binding == "digest" for item in counted)
    recomputed = sum(item.basis == "recomputed" for item in counted)
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in sorted(verdicts.items()))
    strength = f"; {recomputed:,} recomputed, {tied:,} tied to the weights"
    yield from _wrapped("Evidence", tally + strength if counted else "none that counts")
    if people := [e.sign_off.person for e in result.endorsements if e.sign_off and e.counts]:
        yield "Approved", _named(people, "sign-off")


def _named(names: Sequence[str], noun: str) -> str:
    return shorten(printable(f"{plural(len(names), noun)}: {some(names)}"), _WIDTH)


def _releases(result: Described) -> list[Described]:
    return [result, *(part for _, part in result.tree())]


def _evidence(result: Described) -> list[Item]:
    return [item for release in _releases(result) for item in release.evidence]


def _cautions(result: Verification) -> Iterator[str]:
    """A count of each sort of bad news, in the release and in its components."""
    releases, evidence = _releases(result), _evidence(result)
    endorsements = [later for release in releases for later in release.endorsements]
    incidents = [incident for release in releases for incident in release.incidents]
    findings = [finding for release in releases for finding in release.findings]
    lifted = {later.lift.refusal for later in endorsements if later.lift and later.counts}
    uncounted = Counter(
        one.type for one in endorsements if not (one.counts or one.digest in lifted)
    )
    warnings = [warning.code for item in evidence for warning in item.warnings]
    del uncounted["evidence"]  # Its results are counted one by one.
    aside = Counter((item.standing, bool(item.reasons)) for item in evidence if not item.counts)
    parents = result.lineage.ancestors if result.lineage else ()
    counts = [
        (len(result.reasons), "reason", " for which a protected stage would deny it"),
        (len(result.waived), "reason", " waived"),
        (len(incidents), "serious incident", ""),
        (sum(due.missed for one in incidents for due in one.deadlines), "deadline", " missed"),
        (sum(one.state != "closed" for one in findings), "finding", " not closed"),
        (len(lifted), "refusal", " lifted"),
        *((count, kind, " not counted") for kind, count in uncounted.items()),
        *(
            (count, f"{standing} result", " that did not pass" * failed)
            for (standing, failed), count in aside.items()
        ),
        (len(warnings), "warning", f" ({some(list(dict.fromkeys(warnings)), 2)})"),
        (sum(item.sample for item in evidence), "result", " from sample data"),
        (sum(item.stale for item in evidence), "stale result", ""),
        (sum(item.kind == "attempt" for item in evidence), "attempt", " with no result"),
        (sum(len(release.model.exclusions) for release in releases), "exclusion", " of files"),
        (sum(one.generation == 1 and not one.checked for one in parents), "parent", " not checked"),
    ]
    return (plural(count, noun) + rest for count, noun, rest in counts if count)


def _notes(notes: Sequence[Reason], room: int) -> list[_Line]:
    """As many notes in full as `room` lines hold, the weightiest first, and the others' codes."""

    def is_routine(note: Reason) -> bool:
        code = CODES[note.code]
        return not code.about_copy and code.in_report not in ("adverse", "doubt")

    ordered = sorted(notes, key=is_routine)
    for whole in range(min(len(ordered), max(room, 0)), -1, -1):
        rest = Counter(note.code for note in ordered[whole:])
        codes = ", ".join(code + f" ({count:,})" * (count > 1) for code, count in rest.items())
        lines = [line for note in ordered[:whole] for line in _wrapped("Note", note.message)]
        lines += _wrapped("Notes", codes)
        if len(lines) <= room:
            break
    return lines
