"""The report as OSCAL assessment results, which carry the documents that they refer to.

Results import a plan, a plan imports a system's description, and that imports a catalogue. All
three are embedded, and name each other by file name. Each control is the evidence for a provision,
never the provision itself, so `satisfied` says only that evidence is present.
"""

import base64
import json
import re
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime, time

from attest.core.common.base import sha256
from attest.core.common.text import printable, shorten
from attest.core.decision.results import Item
from attest.reporting import wording
from attest.reporting.content import AuditReport
from attest.reporting.formats import cover
from attest.reporting.formats.templating import as_markdown
from attest.reporting.law.findings import ProvisionFinding
from attest.reporting.law.support import by_reference
from attest.reporting.open_points import OpenPoint
from attest.reporting.sentences import Result

Node = dict[str, object]

NAMESPACE = "urn:attest:oscal:v1"
_PLAN, _SYSTEM, _CATALOGUE = "assessment-plan.json", "system-security-plan.json", "catalog.json"
_MOST_RISKS = 10_000
_MEANING = (
    "Each control asks whether the passport holds evidence for a provision. Satisfied says that it "
    "does, and never that the duty is met. Not satisfied does not say that the law is broken."
)
# What opens a list or a rule at the start of a line, and OSCAL's own marks for quotes and powers.
_MORE_MARKDOWN = re.compile(r'^[-+]|[\^"]')
_NUMBERED = re.compile(r"^(\d+)([.)](?: |$))")


def export(content: AuditReport) -> Node:
    """The whole document, ready to be written as JSON."""
    items = by_reference(content.verification.evidence)
    title = f"Evidence for the EU AI Act: {cover.title(content)}"
    # The report's id does not cover all that a report says, and a changed document needs a new id.
    ids = _Ids(content.model_dump_json())
    embedded = {
        _PLAN: _plan(content, ids),
        _SYSTEM: _system(content, ids),
        _CATALOGUE: _catalogue(content),
    }
    return {
        "assessment-results": {
            "uuid": ids("results"),
            "metadata": _metadata(title, content.verification.at, content.report_id)
            | {
                "props": _props(generator=content.tool),
                "links": [{"href": f"#{ids(name)}", "rel": "reference"} for name in embedded],
                "remarks": _prose(*cover.statements(content), _MEANING),
            },
            "import-ap": {"href": f"#{ids(_PLAN)}"},
            "results": [_result(content, ids)],
            "back-matter": {
                "resources": [
                    *(_embedded(name, document, ids) for name, document in embedded.items()),
                    *(_original(ref, item, ids) for ref, item in items.items()),
                ]
            },
        }
    }


class _Ids:
    """UUIDs that follow from a seed and a name, so that the same input gives the same bytes."""

    def __init__(self, seed: str) -> None:
        self._seed = sha256(seed.encode())

    def __call__(self, name: str) -> str:
        # trestle follows a link only to a UUID of version 4.
        return str(uuid.UUID(sha256(f"{self._seed} {name}".encode())[:32], version=4))


def _line(text: str) -> str:
    """One line of Markdown that shows this text and nothing else."""
    escaped = _MORE_MARKDOWN.sub(r"\\\g<0>", as_markdown(" ".join(text.split())))
    return _NUMBERED.sub(r"\1\\\2", escaped)


def _prose(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, map(_line, paragraphs)))


def _value(text: str) -> str:
    """A string that is not Markdown. It may not be empty, or have space at either end."""
    return printable(shorten(text, 2_000)).strip()


def _node(**fields: object) -> Node:
    """The fields that have a value, since OSCAL allows no empty list."""
    return {name.replace("_", "-"): value for name, value in fields.items() if value}


def _props(**values: str | None) -> list[Node]:
    named = {name.replace("_", "-"): _value(value or "") for name, value in values.items()}
    return [{"name": name, "ns": NAMESPACE, "value": v} for name, v in named.items() if v]


def _time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat()


def _metadata(title: str, at: datetime, version: str) -> Node:
    return {
        "title": _line(title),
        "last-modified": _time(at),
        "version": version,
        "oscal-version": "1.2.1",
    }


def _control_id(provision: ProvisionFinding) -> str:
    """As in `art-55.1.a`, since an id may not open with a digit or hold brackets."""
    return "art-" + ".".join(re.findall(r"\w+", provision.id))


def _objective_id(provision: ProvisionFinding) -> str:
    return f"{_control_id(provision)}_evidence"


def _control_title(provision: ProvisionFinding) -> str:
    return _line(f"Evidence on file for {provision.citation}: {provision.title}")


def _catalogue(content: AuditReport) -> Node:
    """It depends on the map of the law alone, and so is the same for every release."""
    edition = content.ai_act.map
    groups = [
        {
            "id": f"art-{article.id}",
            "title": _line(f"Article {article.id}: {article.title}"),
            "controls": list(map(_control, article.provisions)),
        }
        for article in content.ai_act.articles
    ]
    checked = datetime.combine(edition.checked_on, time(), UTC)
    law = f"The obligations are paraphrased from {edition.law}, {edition.legal_version}."
    body = {
        "metadata": _metadata("attest's evidence for the EU AI Act", checked, edition.version)
        | {"remarks": _prose(_MEANING, law)},
        "groups": groups,
    }
    return {"catalog": {"uuid": _Ids(json.dumps(body))("catalogue"), **body}}


def _control(provision: ProvisionFinding) -> Node:
    name = _control_id(provision)
    statement = f"Keep evidence that bears on this obligation: {provision.obligation}"
    objective = f"The grade is evidence present. {wording.GRADE_MEANING['evidence-present']}"
    return {
        "id": name,
        "title": _control_title(provision),
        "props": [{"name": "label", "value": provision.citation}],
        "parts": [
            {"id": f"{name}_smt", "name": "statement", "prose": _prose(statement)},
            {
                "id": _objective_id(provision),
                "name": "assessment-objective",
                "prose": _prose(objective),
            },
        ],
    }


def _system(content: AuditReport, ids: _Ids) -> Node:
    """The least that OSCAL accepts as a system security plan. It claims no measure."""
    result, name = content.verification, cover.title(content)
    unknown = "The passport does not say."
    status = {"state": "other", "remarks": unknown}
    purpose = _prose(result.release.intended_purpose or "") or "No purpose is declared."
    return {
        "system-security-plan": {
            "uuid": ids("system"),
            "metadata": _metadata(f"The release {name}", result.at, content.report_id)
            | {"remarks": "This only names what was assessed. It is no security plan."},
            "import-profile": {"href": _CATALOGUE},
            "system-characteristics": {
                "system-ids": [{"identifier-type": NAMESPACE, "id": result.model_digest}],
                "system-name": _value(name) or result.model_digest,
                "description": purpose,
                "system-information": {
                    "information-types": [{"title": "Not declared", "description": unknown}]
                },
                "status": status,
                "authorization-boundary": {"description": "The files that the passport lists."},
            },
            "system-implementation": {
                "components": [
                    {
                        "uuid": ids("model"),
                        "type": "this-system",
                        "title": _line(f"The release {name}"),
                        "description": purpose,
                        "status": status,
                    }
                ]
            },
            "control-implementation": {
                "description": "These are listed to be assessed. None is claimed to be in place.",
                "implemented-requirements": [
                    {"uuid": ids(f"listed {provision.id}"), "control-id": _control_id(provision)}
                    for provision in content.ai_act.provisions
                ],
            },
        }
    }


def _plan(content: AuditReport, ids: _Ids) -> Node:
    title = f"Plan for checking the passport of {cover.title(content)}"
    method = "attest checks the passport's signatures, and judges its evidence under a policy."
    return {
        "assessment-plan": {
            "uuid": ids("plan"),
            "metadata": _metadata(title, content.verification.at, content.report_id)
            | {"remarks": _prose(method, "This plan was written together with its results.")},
            "import-ssp": {"href": _SYSTEM},
            "reviewed-controls": _reviewed(content),
            "assessment-subjects": [{"type": "component", "include-subjects": _subjects(ids)}],
        }
    }


def _subjects(ids: _Ids) -> list[Node]:
    return [{"subject-uuid": ids("model"), "type": "component"}]


def _reviewed(content: AuditReport) -> Node:
    exempt = [one for one in content.ai_act.provisions if one.grade == "not-applicable"]
    selection = _node(
        exclude_controls=[{"control-id": _control_id(provision)} for provision in exempt],
        remarks=_prose(*(f"{one.citation} is left out. {one.finding}" for one in exempt)),
    )
    return {"description": _MEANING, "control-selections": [{"include-all": {}, **selection}]}


def _result(content: AuditReport, ids: _Ids) -> Node:
    result, points = content.verification, content.open_points
    items = by_reference(result.evidence)
    tests = {one.ref: one for one in content.results}
    risks = dict(enumerate(points[:_MOST_RISKS], 1))
    return _node(
        uuid=ids("result"),
        title=_line(f"Report {content.report_id}"),
        description=_prose(*cover.statements(content), *(n.text for n in content.notices)),
        start=_time(result.at),
        props=_props(
            release_decision=result.headline,
            stage=result.stage,
            weights_checked=str(result.weights_checked).lower(),
            model_digest=result.model_digest,
            passport_digest=result.passport_digest,
            policy_digest=result.policy_digest,
            open_points=str(len(points)),
        ),
        reviewed_controls=_reviewed(content),
        observations=[
            _observation(content, ref, item, tests.get(ref), ids) for ref, item in items.items()
        ],
        risks=[_risk(rank, point, ids) for rank, point in risks.items()],
        findings=[
            _finding(one, [rank for rank, p in risks.items() if p.provision == one.id], ids)
            for one in content.ai_act.provisions
            if one.grade != "not-applicable"
        ],
        remarks=_prose(*(f"{label}: {text}" for label, text in cover.facts(content).items())),
    )


def _observation(
    content: AuditReport, ref: str, item: Item, result: Result | None, ids: _Ids
) -> Node:
    said = [result.sentence, result.basis] if result else [item.summary]
    said += [f"Verdict: {cover.verdict(item)}.", *cover.cautions(content, ref)]
    return {
        "uuid": ids(f"observation {ref}"),
        "title": _line(f"{ref} {item.file}"),
        "description": _prose(*said),
        "props": _props(
            kind=item.kind,
            verdict=item.verdict,
            standing=item.standing,
            basis=item.basis if result else None,
            binding=item.binding if result else None,
            phase=item.phase,
            producer=item.producer,
            tester=item.tester,
        ),
        # attest examines a test's report, and does not run the test.
        "methods": ["EXAMINE"],
        "subjects": _subjects(ids),
        "relevant-evidence": [{"href": f"#{ids(ref)}", "description": _line(f"{ref} as signed")}],
        "collected": _time(content.verification.at),
    }


def _observations(refs: Iterable[str | None], ids: _Ids) -> list[Node]:
    return [{"observation-uuid": ids(f"observation {ref}")} for ref in dict.fromkeys(refs) if ref]


def _risk(rank: int, point: OpenPoint, ids: _Ids) -> Node:
    """An open point. `risks` is where OSCAL tools look for what is left to do."""
    step = {
        "uuid": ids(f"step {rank}"),
        "lifecycle": "recommendation",
        "title": "Next step",
        "description": _prose(point.step),
    }
    return _node(
        uuid=ids(f"open point {rank}"),
        title=_line(shorten(point.text, 120)),
        description=_prose(point.text),
        statement="This is an open point of the report. attest does not rate its impact.",
        props=_props(kind=point.kind, rank=str(rank)),
        status="closed" if point.kind == "past" else "open",
        remediations=point.step and [step],
        related_observations=_observations([point.evidence], ids),
    )


def _finding(provision: ProvisionFinding, ranks: Iterable[int], ids: _Ids) -> Node:
    grade = provision.grade
    # OSCAL has no state between the two, so the grade goes with it as the reason.
    state = "satisfied" if grade == "evidence-present" else "not-satisfied"
    links = (link for part in provision.parts for link in part.links)
    return _node(
        uuid=ids(f"finding {provision.id}"),
        title=_line(f"{wording.GRADE[grade]}: {provision.citation}"),
        description=_prose(
            *cover.grounds(provision),
            provision.cannot_show and f"Evidence cannot show: {provision.cannot_show}",
        ),
        props=_props(grade=grade),
        target={
            "type": "objective-id",
            "target-id": _objective_id(provision),
            "title": _control_title(provision),
            "status": {"state": state, "reason": grade, "remarks": _MEANING},
        },
        related_observations=_observations((link.evidence for link in links), ids),
        related_risks=[{"risk-uuid": ids(f"open point {rank}")} for rank in ranks],
    )


def _embedded(name: str, document: Node, ids: _Ids) -> Node:
    data = (json.dumps(document, indent=2) + "\n").encode()
    return {
        "uuid": ids(name),
        "title": _line(name),
        "base64": {
            "filename": name,
            "media-type": "application/oscal+json",
            "value": base64.b64encode(data).decode(),
        },
    }


def _original(ref: str, item: Item, ids: _Ids) -> Node:
    """The file is named by its digest, as RFC 6920 has it, since it lies at no one place."""
    digest = base64.urlsafe_b64encode(bytes.fromhex(item.sha256)).decode().rstrip("=")
    hashes = [{"algorithm": "SHA-256", "value": item.sha256}]
    return {
        "uuid": ids(ref),
        "title": _line(f"{ref} {item.file}"),
        "rlinks": [{"href": f"ni:///sha-256;{digest}", "hashes": hashes}],
    }
