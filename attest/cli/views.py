"""What several commands print: a decision, a passport, its evidence, reasons and failures."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Literal, cast

from attest.cli import terminal
from attest.cli.terminal import Style, say
from attest.core.common.codes import Reason, encodable
from attest.core.common.errors import AttestError
from attest.core.common.text import byte_size, plural, release_title, shorten, utc
from attest.core.decision.binding import OTHER_VARIANT
from attest.core.decision.case import LogView
from attest.core.decision.results import (
    Check,
    Described,
    EndorsementItem,
    Failure,
    Item,
    Verification,
)
from attest.core.decision.runs import story
from attest.core.measure.paired import PairedChange
from attest.disk.settings import BUILT_IN

_VERDICT_STYLES: dict[str, Style] = {
    "pass": "good",
    "fail": "bad",
    "inconclusive": "warn",
    "recorded": "dim",
}
_BINDINGS = {
    "digest": "bound by digest",
    "declared": "binding declared: on the signer's word alone",
    "mismatch": "digests of another model",
    "unchecked": "names digests, checked at signing",
}
_HEADLINES = {1: "DENIED", 3: "NOT AUTHENTIC"}
_SHOWN_PER_CODE = 8
# The columns that a field's label takes.
MARGIN = 12


def field(label: str, value: str, style: Style = "dim") -> None:
    """Print one labelled line of a summary."""
    say((f"  {label}".ljust(MARGIN), style), value)


def policy_name(path: str | None) -> str:
    """What to call the policy that --policy names."""
    return "the built-in default" if path in (None, BUILT_IN) else str(path)


def applied_policy(result: Verification, path: str | None) -> str:
    """What to call the policy that gave a decision."""
    return "the report's own" if result.as_reported else policy_name(path)


def chosen_by(result: Verification) -> str:
    """The words that follow a baseline, if it is the signer's."""
    return " (the signer's choice)" * (result.baseline_from == "signer")


def log_name(log: LogView | Literal["none"]) -> str:
    """What to call the log that was consulted."""
    return "none: not consulted" if log == "none" else log.label


def show_policy(path: str | None) -> None:
    """Say which policy was applied."""
    field("Policy", policy_name(path))


def title(passport: Described) -> str:
    """The release's name and version."""
    return release_title(passport.release.name, passport.release.version)


def headline(result: Verification) -> list[tuple[str, Style]]:
    """The decision, and what it does not cover."""
    unjudged = plural(result.unjudged, "result")
    return [
        (result.headline.upper(), "good" if result.decision == "allowed" else "bad"),
        (f"  {title(result)} in {result.stage}", "bold"),
        ("" if result.protected else ", an open stage", "bold"),
        (f"  (as reported on {result.at:%Y-%m-%d})" * result.as_reported, "warn"),
        ("" if result.weights_checked else "  (weights not checked)", "warn"),
        ("  (part of the release)" * bool(result.missing), "warn"),
        ("  (hosted weights cannot be checked)" * _calls_hosted(result), "warn"),
        (f"  ({unjudged} that no limit judged)" * bool(result.unjudged), "warn"),
    ]


def show_decision(result: Verification, policy: str | None = None) -> None:
    """Print the headline of a verification, with its policy and its baseline."""
    say(*headline(result))
    field("Policy", applied_policy(result, policy))
    if result.baseline:
        first = "none: declared a first release"
        field(
            "Baseline",
            (first if result.baseline == "none" else result.baseline) + chosen_by(result),
        )
    if result.log:
        field("Log", log_name(result.log))


def _calls_hosted(result: Described) -> bool:
    return any(own.release.hosted for own in (result, *(part for _, part in result.tree())))


def show_verification(result: Verification, policy: str | None = None) -> None:
    """Print all of a verification: the decision, the passport, the reasons and the notes."""
    show_decision(result, policy)
    show_passport(result, "all as signed" if result.weights_checked else "NOT CHECKED")
    if result.reasons:
        heading("Why" if result.decision == "denied" else "A protected stage would deny it")
        show_reasons(result.reasons, waiver_ids=True)
    if result.waived:
        heading("Waived")
        for reason in result.waived:
            say(f"  - {reason.message} ", (f"[{reason.waiver_id}]", "dim"))
    show_notes(result.notes)


def show_check(result: Check, *, as_json: bool, policy: str | None = None) -> int:
    """Print evidence that was judged without a passport, and return the exit code."""
    if as_json:
        terminal.print_json(result)
    else:
        counts = Counter(item.verdict for item in result.evidence)
        say(
            ("OK", "good") if result.passed else ("DOES NOT HOLD", "bad"),
            "  " + ", ".join(f"{count} {verdict}" for verdict, count in counts.items()),
        )
        show_policy(policy)
        show_judged(result.evidence)
        show_notes(result.notes)
    return 0 if result.passed else 1


def _is_system(passport: Described) -> bool:
    return bool(passport.components or passport.release.hosted)


def files(passport: Described, checked: str) -> tuple[str, str]:
    """The label and the value of the field that says which files there are, and how `checked`."""
    model = passport.model
    if isinstance(passport, Verification) and (passport.missing or passport.changed):
        counts = {"not here": len(passport.missing), "edited or added": len(passport.changed)}
        apart = [f"{count:,} {how}" for how, count in counts.items() if count]
        checked = ", ".join([*apart, "the rest as signed"])
    return (
        "Files" if _is_system(passport) else "Weights",
        f"{plural(model.files, 'file')}, {byte_size(model.bytes)}, {checked}",
    )


def show_passport(passport: Described, weights: str) -> None:
    """Print a passport's digests, signer and evidence. `weights` says how those were checked."""
    model = passport.model
    field(*files(passport, weights))
    if passport.source:
        field("Source", passport.source)
    field("Model", passport.model_digest)
    field("Passport", passport.passport_digest)
    field("Signer", passport.signer.label)
    field("Signed", passport.time.label)
    if model.exclusions:
        field("Excluded", ", ".join(model.exclusions))
    if passport.release.licence:
        field("Licence", passport.release.licence)
    if upstream := passport.release.upstream:
        for number, sentence in enumerate(upstream.sentences):
            field("" if number else "Upstream", sentence)
        field("Training", "not known")
    for ancestor in passport.lineage.ancestors if passport.lineage else ():
        if ancestor.generation == 1:
            field("Parent", f"{ancestor.passport} ({ancestor.checks}): {ancestor.label}")
        else:
            field("Ancestor", f"{ancestor.passport[:12]}: {ancestor.label}")
    if _is_system(passport):
        heading("Components")
        _show_parts(passport)
    if passport.release.datasets:
        heading("Data")
    for data in passport.release.datasets:
        say(f"  {data.role:<13}", (data.name, "bold"), f"  {data.extent}")
        details = (f"sha256 {data.sha256[:12]}", data.source, data.licence)
        say(" " * 15, ("; ".join(filter(None, details)), "dim"))
    heading("Evidence")
    for item in passport.evidence:
        show_item(item)
    if not passport.evidence:
        say("  None.")
    if passport.endorsements:
        heading("Endorsements")
    for endorsement in passport.endorsements:
        show_endorsement(endorsement)
    for name, threads in (("Incidents", passport.incidents), ("Findings", passport.findings)):
        if threads:
            heading(name)
        for thread in threads:
            unverified = "  [unverified]" * (not thread.verified)
            say((f"  {thread.id[:12]} ", "bold"), thread.summary, (unverified, "warn"))


def _show_parts(system: Described, depth: int = 0) -> None:
    """Print a system's tree. Each component has a line for each verdict and endorsement."""
    step, indent = "  " * depth, " " * (15 + 2 * depth)
    for part in system.components:
        role = f" ({part.role})" * (part.role != part.name) + "  [elsewhere]" * (not part.path)
        verdict = (f"  {part.verdict.upper():<13}", "bad" if part.reasons else "good")
        say(cast(tuple[str, Style], verdict), (step + part.name, "bold"), f"{role}  {part.origin}")
        digests = f"model {part.model_digest[:12]}; passport {part.passport_digest[:12]}"
        say(indent, (f"{digests}; {part.signer.label}", "dim"))
        if part.model.exclusions:
            say(indent, f"excluded: {', '.join(part.model.exclusions)}")
        for ancestor in part.lineage.ancestors if part.lineage else ():
            say(indent, (f"descends from {ancestor.label}", "dim"))
        for item in part.evidence:
            style = _VERDICT_STYLES[item.verdict]
            say(indent, (item.verdict, style), f"  {item.kind}: {shorten(item.summary, 120)}")
        for later in part.endorsements:
            standing = "" if later.counts else "  [does not count]"
            say(indent, (later.type, "bold"), f"  {later.summary}", (standing, "dim"))
        _show_parts(part, depth + 1)
    for model in system.release.hosted:
        role = f" ({model.role})" * bool(model.role)
        said = f"{role}  Its weights cannot be checked."
        say((f"  {'HOSTED':<13}", "warn"), (step + model.label, "bold"), said)


def heading(text: str) -> None:
    """Start a section."""
    say()
    say((text, "bold"))


def show_item(item: Item) -> None:
    """Print one piece of evidence: its verdict, its tie to the weights and its warnings."""
    standing = "" if item.standing == "counted" else f"  [{item.standing}]"
    say(
        (f"  {item.verdict.upper():<13}", _VERDICT_STYLES[item.verdict]),
        (item.kind, "bold"),
        f"  {item.file}",
        (standing + ("  [sample data]" if item.sample else ""), "warn"),
    )
    indent = " " * 15
    say(indent, item.summary)
    show_paired(item.paired, indent)
    is_tied = item.run and item.binding != "declared"
    tie = _BINDINGS[item.binding] + (" through attest run" if is_tied else "")
    if any(warning.code == OTHER_VARIANT.name for warning in item.warnings):
        tie = "about weights that are not in this copy"
    named = f"names the model {shorten(item.model, 200)}" if item.model else "names no model"
    if item.kind != "attempt":
        style: Style = "dim" if item.binding in ("digest", "unchecked") else "warn"
        say(indent, (tie, style), f"; {named}")
    if item.run:
        say(indent, (story(item.run), "dim" if item.run["loaded"] == "opened" else "warn"))
        command = shlex.join(cast(list[str], item.run["command"]))
        say(indent, (f"run {item.run['started']}: {shorten(command, 200)}", "dim"))
    details = [f"basis: {item.basis}", item.producer, f"record {item.canonical_sha256[:12]}"]
    details += (
        [f"first signed {utc(item.earlier.signed_at)}"]
        if item.earlier and item.earlier.passport
        else []
    )
    details += [f"on {item.dataset}"] if item.dataset else []
    details += [item.rows.label] if item.rows else []
    details += [f"original {'private' if item.private else 'withheld'}"] * item.withheld
    say(indent, ("; ".join(details), "dim"))
    for warning in item.warnings:
        say(indent, ("Warning: ", "warn"), f"{warning.message} {warning.remedy}")


def show_paired(changes: Sequence[PairedChange], indent: str) -> None:
    """Print what was newly broken and newly fixed in each task, the worst first."""
    for change in sorted(changes, key=lambda change: change.change)[:_SHOWN_PER_CODE]:
        say(indent, change.label)
        for word, ids in (("Broken", change.broken_ids), ("Fixed", change.fixed_ids)):
            if ids:
                say(indent, (f"{word}, first ids: {', '.join(ids[:10])}", "dim"))
    if (left := len(changes) - _SHOWN_PER_CODE) > 0:
        say(indent, f"And {plural(left, 'more task')}; --json lists all.")


def show_endorsement(item: EndorsementItem) -> None:
    """Print what an endorsement says, who signed it, and why it does not count if it does not."""
    details = f"endorsement {item.digest[:12]}" + ", carried forward" * item.carried
    say((f"  {item.type:<13}", "bold" if item.counts else "dim"), item.summary)
    say(" " * 15, (f"{item.signer.label}, {item.time.label}; {details}", "dim"))
    if item.note:
        say(" " * 15, ("Does not count. ", "warn"), item.note)


def show_reasons(reasons: Sequence[Reason], indent: int = 2, waiver_ids: bool = False) -> None:
    """Reasons grouped by code and remedy, each group cut short and followed by what to do."""
    groups: dict[tuple[str, str], list[Reason]] = {}
    for reason in reasons:
        groups.setdefault((reason.code, reason.remedy), []).append(reason)
    margin = " " * indent
    for (code, remedy), group in groups.items():
        for reason in group[:_SHOWN_PER_CODE]:
            name = reason.waiver_id if waiver_ids and reason.waiver_id else code
            say(f"{margin}- {reason.message} ", (f"[{name}]", "dim"))
        if len(group) > _SHOWN_PER_CODE:
            left = len(group) - _SHOWN_PER_CODE
            say(f"{margin}- And {left:,} more like these; --json lists all.")
        say(f"{margin}  ", ("Next: ", "bold"), remedy)


def show_judged(items: Sequence[Item]) -> None:
    """Evidence outside a decision, each piece followed by its own reasons."""
    for item in items:
        show_item(item)
        show_reasons(item.reasons, indent=15)


def show_notes(notes: Sequence[str]) -> None:
    """Print the section of notes, if there are any."""
    if notes:
        heading("Notes")
    for note in notes:
        say(f"  {note}")


def show_failure(error: AttestError, *, as_json: bool, stage: str | None) -> None:
    """Print why a command raised. Errors go to standard error, unless JSON was asked for."""
    if as_json:
        draft = getattr(error, "draft", None)
        terminal.print_json(
            Failure(
                decision="denied" if error.exit_code == 1 else "invalid",
                exit_code=error.exit_code,
                reasons=error.reasons,
                stage=stage and encodable(stage),
                evidence=draft.evidence if draft else (),
            )
        )
    elif error.exit_code in _HEADLINES:
        # A refusal is the command's result, so it goes where results go.
        say((_HEADLINES[error.exit_code], "bad"))
        show_reasons(error.reasons)
    else:
        for reason in error.reasons:
            say(("Error: ", "bad"), reason.message, error=True)
            say(("Fix: ", "bold"), reason.remedy, error=True)
