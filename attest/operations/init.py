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
    compares = any(
        getattr(rule, "max_regression", None) is not None
        for table in policy.policy.tables().values()
        for rule in (table, *getattr(table, "thresholds", ()))
    )
    remarks = list(_remarks(survey, out, written, policy.policy))
    if any(item.reasons for _, item in items):
        remarks.append(
            "Evidence that does not pass denies the release. No limit was lowered for it."
        )
    if compares:
        remarks.append(
            "ASSUMED: this is the first release. If not, name the last one in place of "
            "`--baseline none`."
        )
    passport = _passport(survey.model, out)
    if replaces := os.path.lexists(passport):
        remarks.append(
            f"{passport} exists, and --force replaces it. If it is the last release's, copy it "
            "first and give the copy as --baseline: that also refuses its reports for new weights."
        )
    commands = _commands(survey.model, out, passport, replaces=replaces, compares=compares)
    return Advice(items, remarks, commands)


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
    if POLICY in written and survey.of_kind("evaluation"):
        yield "Limits marked PROPOSED come from the scores, so they do not show that it is good."
    if init_text.unbound_kinds(survey) or not survey.of_kind("evaluation"):
        yield f"To tie a tool's report to these weights: {init_text.run_command(survey, out)}"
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


def _commands(
    model: Path, out: Path, passport: Path, *, replaces: bool, compares: bool
) -> list[str]:
    """The next three commands, starting with `keygen` unless there is a key pair already."""

    def file(name: str) -> str:
        return as_argument(out / name)

    def halves(prefix: str) -> set[bool]:
        return {os.path.lexists(out / f"{prefix}.{half}") for half in ("key", "pub")}

    key = "release"
    while len(halves(key)) > 1:  # keygen would not overwrite the half that is there.
        key += "-new"
    named, policy = as_argument(model), f"--policy {file(POLICY)}" + " --baseline none" * compares
    sign = f"attest sign {named} --key {file(f'{key}.key')} --release {file(RELEASE)}"
    checked = f"{named} --key {file(f'{key}.pub')} {policy}"
    if passport != default_passport(model):
        sign += f" --out {as_argument(passport)}"
        checked += f" --passport {as_argument(passport)}"
    both = [f"{sign} {policy}" + " --force" * replaces, f"attest verify {checked}"]
    if halves(key) == {True}:
        return [*both, f"attest report {checked} --out {file('report.html')}"]
    return [f"attest keygen --out {file(key)}", *both]
