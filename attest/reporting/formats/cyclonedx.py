"""The report as a CycloneDX 1.6 ML-BOM: requirement, claim, evidence and counter-evidence.

CycloneDX can carry a conformance score. None is written, since attest does not assess that.
"""

import heapq
import uuid
from collections.abc import Iterator, Sequence
from itertools import starmap

from attest.core.common.base import sha256
from attest.core.common.text import printable, shorten, some
from attest.core.common.version import __version__
from attest.core.decision.judging import Judged
from attest.core.decision.results import Described, EndorsementItem, Item
from attest.core.evidence.kinds.evaluation import Evaluation
from attest.core.formats.datasets import Dataset
from attest.core.formats.manifest import Manifest
from attest.core.formats.system import Hosted
from attest.reporting import wording
from attest.reporting.content import AuditReport
from attest.reporting.law.caveats import NOT_THIS_MODEL
from attest.reporting.law.findings import SUPPORTED, ProvisionFinding
from attest.reporting.law.support import by_reference

Node = dict[str, object]

_MODEL = "model"
_MOST_REASONS = 100
_MOST_METRICS = 1_000
_MOST_FILES = 1_000


def export(content: AuditReport, judged: Sequence[Judged], manifest: Manifest) -> Node:
    """The whole BOM, ready to be written as JSON."""
    result, edition = content.verification, content.ai_act.map
    provisions = content.ai_act.provisions
    owners = list(_owners(result, _MODEL))
    serial = uuid.UUID(sha256(content.report_id.encode())[:32], version=4)
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": serial.urn,
        "version": 1,
        "metadata": {
            "timestamp": result.at.isoformat(),
            "tools": {
                "components": [{"type": "application", "name": "attest", "version": __version__}]
            },
            "component": _model(content, judged, manifest),
            "properties": [
                {"name": f"attest:{name}", "value": printable(value)}
                for name, value in _properties(content)
            ],
        },
        **_node(
            components=[*map(_dataset, result.release.datasets), *_parts(result, _MODEL)],
            services=[
                _service(owner, model) for owner, own in owners for model in own.release.hosted
            ],
            dependencies=len(owners) + len(result.release.hosted) > 1
            and [_dependencies(owner, own) for owner, own in owners],
        ),
        "definitions": {
            "standards": [
                {
                    "bom-ref": "eu-ai-act",
                    "name": edition.law,
                    "version": edition.legal_version,
                    "description": f"Articles 15, 53 and 55, paraphrased in map {edition.version}.",
                    "owner": "European Union",
                    "requirements": [_requirement(provision) for provision in provisions],
                }
            ]
        },
        "declarations": {
            "attestations": [
                {
                    "summary": " ".join([content.disclaimer, *(n.text for n in content.notices)]),
                    "map": [_mapping(provision) for provision in provisions],
                }
            ],
            "claims": [_claim(provision) for provision in provisions if _side(provision)],
            "evidence": list(starmap(_evidence, by_reference(result.evidence).items())),
        },
    }


def _node(**fields: object) -> Node:
    """The fields that have a value. `bom_ref` stands for `bom-ref`."""
    return {name.replace("_", "-"): value for name, value in fields.items() if value}


def _model(content: AuditReport, judged: Sequence[Judged], manifest: Manifest) -> Node:
    release = content.verification.release
    one_file = manifest.shape == "file"
    card = _node(
        modelParameters=_node(datasets=[{"ref": f"data:{data.name}"} for data in release.datasets]),
        quantitativeAnalysis=_node(performanceMetrics=_metrics(content, judged)[:_MOST_METRICS]),
        considerations=release.intended_purpose and {"useCases": [release.intended_purpose]},
    )
    return _node(
        **_release(content.verification, _MODEL),
        hashes=_files(manifest)[0]["hashes"] if one_file else None,
        components=None if one_file else _files(manifest),
        modelCard=card,
    )


def _release(described: Described, ref: str) -> Node:
    """What a release says of itself, of where it came from and of what it descends from."""
    release, lineage, upstream = described.release, described.lineage, described.release.upstream
    bases = dict.fromkeys(
        filter(None, (release.base_model, *(upstream.base_models if upstream else ())))
    )
    ancestors = [
        _named(one.name, one.version, one.licence) | _facts(passport_digest=one.passport)
        for one in (lineage.ancestors if lineage else ())
    ]
    return _node(
        **_named(release.name, release.version, release.licence),
        bom_ref=ref,
        supplier=release.provider and {"name": release.provider},
        pedigree=_node(
            ancestors=[*map(_named, bases), *ancestors],
            notes=upstream and printable(" ".join(upstream.sentences)),
        ),
    )


def _named(name: str | None, version: str | None = None, licence: str | None = None) -> Node:
    return _node(
        type="machine-learning-model",
        name=name or "model",
        version=version and shorten(version, 1024),
        licenses=licence and [{"license": {"name": licence}}],
    )


def _facts(**facts: str | None) -> Node:
    named = {f"attest:{name.replace('_', '-')}": value for name, value in facts.items() if value}
    return {"properties": [{"name": name, "value": printable(v)} for name, v in named.items()]}


def _owners(described: Described, ref: str) -> Iterator[tuple[str, Described]]:
    """A release and each component at any depth, by their references."""
    yield ref, described
    for number, part in enumerate(described.components, 1):
        yield from _owners(part, f"{ref}/{number}")


def _parts(system: Described, ref: str) -> list[Node]:
    return [
        _release(part, f"{ref}/{number}")
        | _node(components=_parts(part, f"{ref}/{number}"))
        | _facts(
            component=part.name,
            role=part.role,
            path=part.path,
            standing=part.verdict,
            training=part.training,
            model_digest=part.model_digest,
            passport_digest=part.passport_digest,
            signer=part.signer.label,
        )
        for number, part in enumerate(system.components, 1)
    ]


def _service(owner: str, model: Hosted) -> Node:
    return _node(
        bom_ref=f"{owner}/{model.digest}",
        provider={"name": model.provider},
        name=model.name,
        version=shorten(model.version, 1024),
        description="A hosted model. Its weights cannot be checked.",
    )


def _dependencies(ref: str, own: Described) -> Node:
    parts = (number for number, _ in enumerate(own.components, 1))
    used = (*parts, *(model.digest for model in own.release.hosted))
    return {"ref": ref, "dependsOn": [f"{ref}/{one}" for one in used]}


def _dataset(dataset: Dataset) -> Node:
    return _node(
        type="data",
        bom_ref=f"data:{dataset.name}",
        name=dataset.name,
        description=dataset.extent,
        licenses=dataset.licence and [{"license": {"name": dataset.licence}}],
        data=[{"type": "dataset", "name": dataset.name}],
        # A folder's digest is that of a listing, which no tool would take for its `hashes`.
        **_facts(role=dataset.role, digest=dataset.sha256, source=dataset.source),
    )


def _files(manifest: Manifest) -> list[Node]:
    """A folder has no hash of its own that another tool could check, but its files do."""
    largest = heapq.nlargest(_MOST_FILES, manifest.listed.items(), key=lambda pair: pair[1].size)
    return [
        {"type": "file", "name": path, "hashes": [{"alg": "SHA-256", "content": file.sha256}]}
        for path, file in largest
    ]


def _metrics(content: AuditReport, judged: Sequence[Judged]) -> list[Node]:
    """A model card has no room for caveats, so only whole, trusted, real measurements go in."""
    unreal = [line for line in content.ai_act.shortfalls if line.caveat in NOT_THIS_MODEL]
    left_out = {ref for line in unreal for ref in line.evidence}
    return [
        _node(
            type=score.metric_names[-1],
            slice=f"{score.task} [{score.group}]" if score.group else score.task,
            value=repr(score.value),
            confidenceInterval=score.interval
            and {"lowerBound": repr(score.interval[0]), "upperBound": repr(score.interval[1])},
        )
        for ref, piece in by_reference(judged).items()
        if isinstance(piece.record, Evaluation) and piece.item.counts
        if ref not in left_out
        if all(reason.effect == "fail" for reason in piece.item.reasons)
        for score in piece.record.scores
        if score.value is not None
    ]


def _properties(content: AuditReport) -> Iterator[tuple[str, str]]:
    result = content.verification
    yield "report-id", content.report_id
    yield "decision", result.decision
    yield from [("withdrawn", "true")] * result.withdrawn
    if result.log:
        yield "log", "none" if result.log == "none" else result.log.label
    yield "stage", result.stage
    yield "weights-checked", str(result.weights_checked).lower()
    yield "model-digest", f"{result.model_digest} (the SHA-256 of the passport's SHA256SUMS)"
    yield "passport-digest", result.passport_digest
    yield "policy-digest", result.policy_digest
    yield "signer", result.signer.label
    yield "signed-at", result.time.label
    for ancestor in result.lineage.ancestors if result.lineage else ():
        if ancestor.generation == 1:
            yield "parent-passport", f"{ancestor.passport} ({ancestor.checks})"
    for article in content.ai_act.articles:
        yield f"article-{article.id}", article.applicability.explanation
    if result.model.files > _MOST_FILES:
        yield "files-left-out", str(result.model.files - _MOST_FILES)
    yield from ((f"shortfall:{line.code}", line.text) for line in content.ai_act.shortfalls)
    yield from ((f"notice:{notice.code}", notice.text) for notice in content.notices)
    yield from (("note", note) for note in result.notes)
    for reason in result.reasons[:_MOST_REASONS]:
        yield f"reason:{reason.code}", reason.message
    if len(result.reasons) > _MOST_REASONS:
        yield "reasons-left-out", str(len(result.reasons) - _MOST_REASONS)
    for endorsement in result.endorsements:
        yield f"endorsement:{endorsement.type}", _endorsement(endorsement)


def _endorsement(endorsement: EndorsementItem) -> str:
    statement = ""
    if sign_off := endorsement.sign_off:
        statement = f"{sign_off.person}, {sign_off.role}: {sign_off.scope}. "
    elif refusal := endorsement.refusal:
        statement = f"{refusal.person}, {refusal.role}, refused: {refusal.reason}. "
    elif endorsement.withdrawal:
        statement = f"Withdrawn: {endorsement.withdrawal.reason}. "
    elif lift := endorsement.lift:
        statement = f"Lifts the refusal {lift.refusal}. {lift.reason or 'No reason is given.'} "
    elif waiver := endorsement.waiver:
        statement = f"{waiver.message} Until {waiver.expires.isoformat()}: {waiver.justification} "
    standing = "Counts." if endorsement.counts else f"Does not count. {endorsement.note}"
    return f"{statement}Signed by {endorsement.signer.label}, {endorsement.time.label}. {standing}"


def _requirement(provision: ProvisionFinding) -> Node:
    return {
        "bom-ref": f"requirement:{provision.id}",
        "identifier": provision.citation,
        "title": provision.title,
        "text": provision.obligation,
        "properties": [
            {"name": "attest:grade", "value": provision.grade},
            {"name": "attest:reason", "value": provision.reason},
        ],
    }


def _side(provision: ProvisionFinding) -> str | None:
    """Whether the provision is listed as a claim or a counter-claim. With no evidence, neither."""
    if provision.grade in SUPPORTED:
        return "claims"
    return "counterClaims" if provision.grade == "adverse" else None


def _mapping(provision: ProvisionFinding) -> Node:
    claims = {side: [f"claim:{provision.id}"]} if (side := _side(provision)) else {}
    return {"requirement": f"requirement:{provision.id}", **claims}


def _claim(provision: ProvisionFinding) -> Node:
    """The claim is the grade itself. Context is named in the reasoning, and is not evidence."""
    context = some([link.evidence for link in provision.context])
    reasoning = [
        provision.finding,
        context and f"Context only: {context}.",
        provision.context_note,
        provision.cannot_show and f"Cannot show: {provision.cannot_show}",
        *provision.next_steps,
    ]
    return _node(
        bom_ref=f"claim:{provision.id}",
        target=_MODEL,
        predicate=f"{wording.GRADE[provision.grade]} ({provision.reason}): {provision.citation}",
        reasoning=" ".join(filter(None, reasoning)),
        evidence=[f"evidence:{ref}" for ref in provision.cited("supports")],
        counterEvidence=[f"evidence:{ref}" for ref in provision.cited("adverse")],
    )


def _evidence(ref: str, item: Item) -> Node:
    flags = "".join(f" [{flag}]" for flag in wording.flags(item))
    inside = f"endorsements/{item.endorsement}/" if item.endorsement else ""
    data = [{"name": "record", "contents": {"url": f"{inside}records/{item.canonical_sha256}"}}]
    if not item.withheld:
        data.append({"name": "original", "contents": {"url": f"{inside}evidence/{item.sha256}"}})
    return _node(
        bom_ref=f"evidence:{ref}",
        propertyName=printable(f"attest:{item.kind}"),
        description=printable(
            f"{ref} {item.file}, from {item.producer}: {item.verdict}{flags}; "
            f"{item.summary}. {wording.tie(item)} {wording.BASIS[item.basis]}"
        ),
        data=data,
        created=item.created and item.created.isoformat(),
        author=item.tester and {"name": item.tester},
    )
