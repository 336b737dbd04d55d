"""The format can grow: what is new stays out until it is used, and what is too new says so."""

import json
from typing import get_args

import pytest
from pydantic import BaseModel

from attest.core.common.base import Frozen, added, sha256
from attest.core.common.canonical import canonical
from attest.core.evidence.kinds.reward_plan.plan import PlanStatement
from attest.core.evidence.record import record_type
from attest.core.evidence.registry import KINDS
from attest.core.formats.endorsement import EndorsementStatement
from attest.core.formats.manifest import FileTable, HashStates
from attest.core.formats.statement import PassportStatement
from attest.signing.choosing import SigningOptions, open_signer
from tests.passport.forge import resign, statement, swap_part
from tests.support import ROOT, cli, finding, reliability, reward, scan

VERSION_1 = json.loads((ROOT / "tests/released/4726a74/fields.json").read_text())
SIGNED = {
    "passport-statement": PassportStatement,
    "endorsement-statement": EndorsementStatement,
    "plan-statement": PlanStatement,
    "attachment-files": FileTable,
    "attachment-hash-states": HashStates,
    **{kind: record_type(kind) for kind in KINDS if kind in VERSION_1},
}


def always_written(annotation, known, prefix=""):
    """The fields that version 1 lacks, and that would be written even when unset."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            path = prefix + (field.alias or name)
            if path in known:
                yield from always_written(field.annotation, known, path + ".")
            elif not (field.exclude_if and field.exclude_if(field.default)):
                yield path
    for inner in get_args(annotation):
        yield from always_written(inner, known, prefix)


@pytest.mark.parametrize("name", SIGNED)
def test_every_signed_field_since_version_1_is_declared_with_added(name):
    assert list(always_written(SIGNED[name], VERSION_1[name])) == []


def test_an_added_field_changes_the_digest_only_when_it_is_set():
    class Grown(Frozen):
        old: int | None = None
        new: tuple[int, ...] = added(())

    class Careless(Grown):
        worse: int = 0

    assert canonical(Grown()) == canonical(Grown(new=())) == b'{"old":null}'
    assert canonical(Grown(new=(1,))) == b'{"new":[1],"old":null}'
    assert list(always_written(Careless, {"old"})) == ["worse"]


def assert_too_new(ws, place):
    for stage in ("production", "dev"):
        ran = ws.verify("--stage", stage)
        assert (ran.code, ran.codes) == (2, ["passport-too-new"])
    for ran in (cli("verify", ws.model, "--key", ws.pub), cli("show", ws.model)):
        assert ran.code == 2 and "upgrade attest" in ran.err and place in ran.err
        assert "AUTHENTIC" not in ran.text


NEWER = {
    "urn:attest:passport:v2": lambda s: s.update(predicateType="urn:attest:passport:v2"),
    "predicate.conditions": lambda s: s["predicate"].update(conditions=["only on Tuesdays"]),
    "release.warranty": lambda s: s["predicate"]["release"].update(warranty="None"),
    "evidence.0.site": lambda s: s["predicate"]["evidence"][0].update(site={}),
    "threats.0": lambda s: s["predicate"]["evidence"][0].update(threats=["new"]),
    "predicate.shape": lambda s: s["predicate"].update(shape="image"),
}


@pytest.mark.parametrize("place", NEWER)
def test_a_newer_statement_asks_for_an_upgrade_only_if_its_signature_holds(ws, place):
    ws.sign()
    changed = statement(ws.passport)
    NEWER[place](changed)
    resign(ws, changed)
    assert_too_new(ws, place)
    ws.key = ws.keypair("stranger")[0]
    resign(ws, changed)
    assert (ws.verify().code, ws.verify().codes) == (3, ["signer-untrusted"])


@pytest.mark.parametrize(
    "change", [{"version": 2}, {"types": ["new", "data"]}, {"roles": ["weights", "config"]}]
)
def test_a_newer_attachment_asks_for_an_upgrade_and_hides_no_tampering(ws, change):
    ws.sign()
    digest = statement(ws.passport)["predicate"]["attachments"]["files"]
    swap_part(ws, "attachments", digest, lambda table: table.update(change))
    assert_too_new(ws, next(iter(change)))
    ws.write("model/passport/SHA256SUMS", "changed\n")
    assert (ws.verify().code, ws.verify().codes) == (3, ["passport-changed"])


def test_a_newer_endorsement_is_never_passed_over(ws):
    ws.sign()
    folder = ws.root / ws.endorse("--json", "--evidence", ws.evidence(scan())).json["path"]
    changed = statement(folder)
    changed["predicate"]["recall"] = {"person": "A"}
    payload = json.dumps(changed).encode()
    folder = folder.rename(folder.with_name(sha256(payload)))
    (folder / "passport.sigstore.json").write_bytes(
        open_signer(SigningOptions(ws.key)).sign(payload)
    )
    assert_too_new(ws, "predicate.recall")


def test_a_record_that_cannot_be_read_cannot_be_superseded(ws):
    failing = scan(findings=[finding()])
    signed = ws.sign("--json", evidence=[reward(), reliability(), failing]).json
    swap_part(ws, "records", signed["evidence"][2]["canonical_sha256"], lambda r: r.update(new=1))
    unread = ws.verify().json["evidence"][2]["canonical_sha256"]
    ws.endorse("--evidence", ws.evidence(scan()), "--supersedes", unread)
    ran = ws.verify()
    assert (ran.code, ran.codes) == (1, ["unknown-record"]) and "upgrade attest" in ran.out


def test_a_signed_provision_that_is_unknown_here_verifies_and_the_report_names_it(ws):
    ws.sign()
    changed = statement(ws.passport)
    changed["predicate"]["evidence"][0]["provisions"] = ["99(1)"]
    changed["predicate"]["release"]["gaps"] = [{"provision": "98(2)"}]
    resign(ws, changed)
    assert ws.verify().code == 0
    assert cli("report", ws.model, "--key", ws.pub, "--out", ws.root / "r.html").code == 0
    assert "98(2), 99(1), upgrade attest" in (ws.root / "r.html").read_text()


@pytest.mark.parametrize(
    "table", ['[[gaps]]\nprovision = "15(9)"', '[[evidence]]\npath = "a"\nprovisions = ["15(9)"]']
)
def test_a_mistyped_provision_is_still_refused_at_signing(ws, table):
    assert "15(9)" in ws.sign("--release", ws.write("attest.toml", table), expect=2).err
