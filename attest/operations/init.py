"""Fitting a release file and a strict policy to a model, and saying what to run next."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from attest.authentic.embedded import check_embedded
from attest.authentic.trusted import Trust, TrustOptions
from attest.authentic.workers import Progress
from attest.core.common.errors import InputError
from attest.core.common.text import plural, some
from attest.core.decision.judging import judge
from attest.core.decision.results import Item
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Context
from attest.core.evidence.registry import SCAN
from attest.disk.passport_layout import default_passport
from attest.disk.paths import inside, os_errors
from attest.disk.settings import load_policy
from attest.operations import init_text
from attest.operations.assembling import Description
from attest.operations.clock import now
from attest.operations.init_survey import Survey, survey_model
from attest.operations.init_text import as_argument

RELEASE, POLICY = "attest.toml", "policy.toml"
_FIRST = "ASSUMED: this is the first release."


@dataclass(frozen=True)
class Advice:
    """What `init` tells the user: each report's result, what to check, and what to run next."""

    evidence: Sequence[tuple[Path, Item]]
    remarks: Sequence[str]
    commands: Sequence[str]


def fit(
    model: Path, out: Path, evidence: Sequence[Path], jobs: int | None, progress: Progress | None
) -> tuple[Survey, dict[str, str]]:
    """Survey a model, and return the survey with the text of each file. Nothing is written."""
    if inside(out, model) is not None:
        raise InputError(
            f"{out.absolute()} is in the model, and what is written there would be signed with it.",
            "Name a folder outside it with --out. For plain starter files, leave out the model.",
        )
    for path in evidence:
        with os_errors("read", path):
            path.stat()
    described = Description.read(out / RELEASE if (out / RELEASE).is_file() else None)
    survey = survey_model(model, described, evidence, jobs, progress)
    return survey, {
        RELEASE: init_text.release_text(survey, out),
        POLICY: init_text.policy_text(survey, out),
    }


def advise(survey: Survey, out: Path, written: Sequence[str]) -> Advice:
    """Judge the reports under the policy in `out`, which is the user's own if it was kept."""
    policy = load_policy(out / POLICY)
    records = [report.evidence.record for report in survey.reports]
    embedded = check_embedded(Trust(TrustOptions(), policy.signers), records)
    context = Context(policy.policy, survey.inventory, embedded)
    items = [
        (report.path, judge(report.evidence, context, now()).item) for report in survey.reports
    ]
    remarks = list(_remarks(survey, out, written, policy.policy))
    if any(item.reasons for _, item in items):
        remarks.append(
            "Evidence that does not pass denies the release. No limit was lowered for it."
        )
    compares, named = (
        bool(policy.policy.compared_kinds),
        Description.read(out / RELEASE).file.baseline,
    )
    # Files of the user's own may leave the baseline to the command line.
    to_sign = " --baseline none" * (compares and named is None)
    to_check = " --baseline none" * (compares and policy.policy.baseline is None)
    if to_sign or to_check:
        remarks.append(f"{_FIRST} If not, name the last one in place of `--baseline none`.")
    elif RELEASE in written:
        remarks.append(f"{_FIRST} If not, name the last one as the baseline in {RELEASE}.")
    passport = _passport(survey.model, out)
    if os.path.lexists(passport):
        to_sign += " --force"
        remarks.append(
            f"{passport} exists, and --force replaces it. If it is the last release's, copy it "
            "first and make the copy the baseline: that also refuses its reports for new weights."
        )
    return Advice(items, remarks, _commands(survey.model, out, passport, to_sign, to_check))


def _remarks(survey: Survey, out: Path, written: Sequence[str], policy: Policy) -> Iterator[str]:
    for path, why in survey.left_out.items():
        yield f"Left out {path}: {why}."
    if others := [str(path) for path in survey.not_reports]:
        yield f"Passed over {plural(len(others), 'file')} that no reader knows: {some(others, 3)}."
    if models := [str(path) for path in survey.other_models]:
        yield f"Not searched, since they hold weights of their own: {some(models, 3)}."
    yield from (f"{limit} Name reports with --evidence." for limit in survey.limits_met)
    if RELEASE in written:
        yield init_text.reward_remark(survey)
        if loose := [str(report.path) for report in survey.reports if not report.bound]:
            yield f"ASSUMED: these are about this model, though nothing ties them: {some(loose)}."
    else:
        yield f"Your own {RELEASE} says which reports are signed, and under which name."
    has_limits = getattr(policy.tables().get("evaluation"), "thresholds", ())
    if POLICY in written and survey.of_kind("evaluation") and not has_limits:
        yield f"No limit could be proposed, so the scores are only recorded. {POLICY} says why."
    elif POLICY in written and survey.of_kind("evaluation"):
        yield (
            "Limits marked PROPOSED come from the scores, so they do not show that it is good, "
            f"only that a later release is no worse. Put what your use needs in {POLICY}."
        )
        if tasks := sorted({score.task for score in init_text.no_better_than_guessing(survey)}):
            yield (
                f"It does not clearly beat guessing on {some(tasks)}, so the limits marked NOT MET "
                "deny it. Improve the model, or test it on more items."
            )
    if init_text.unbound_kinds(survey) or not survey.of_kind("evaluation"):
        yield f"To tie a tool's report to these weights: {init_text.run_command(survey, out)}"
        if len(written) > 1:
            yield "To take in a new report, delete the two files just written and run init again."
    required = policy.required_kinds(survey.reward_trained)
    if missing := [kind for kind in required if kind != SCAN and not survey.of_kind(kind)]:
        yield f"The release is denied until it has evidence of these kinds: {some(missing)}."
    if code := survey.inventory.code_files:
        yield f"These files can run code, and the scan at signing will judge them: {some(code)}."


def _passport(model: Path, out: Path) -> Path:
    """Where the passport should go: with the model, unless that is a cache or is read-only."""
    own = default_passport(model)
    cached = model.resolve().parent.name == "snapshots" or "snapshots" in model.parts[-3:-1]
    return out / own.name if cached or not os.access(own.parent, os.W_OK) else own


def _commands(model: Path, out: Path, passport: Path, to_sign: str, to_check: str) -> list[str]:
    """The commands up to the report, starting with `keygen` unless there is a key pair already."""

    def file(name: str) -> str:
        return as_argument(out / name)

    def halves(prefix: str) -> set[bool]:
        return {os.path.lexists(out / f"{prefix}.{half}") for half in ("key", "pub")}

    key = "release"
    while len(halves(key)) > 1:  # keygen would not overwrite the half that is there.
        key += "-new"
    named = as_argument(model)
    sign = f"attest sign {named} --release {file(RELEASE)} --key {file(f'{key}.key')}{to_sign}"
    checked = f"{named} --key {file(f'{key}.pub')} --policy {file(POLICY)}{to_check}"
    if passport != default_passport(model):
        sign += f" --out {as_argument(passport)}"
        checked += f" --passport {as_argument(passport)}"
    keygen = [f"attest keygen --out {file(key)}"] * (halves(key) != {True})
    report = f"attest report {checked} --out {file('report.pdf')}"
    return [*keygen, sign, f"attest verify {checked}", report]
