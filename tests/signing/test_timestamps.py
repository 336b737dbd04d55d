import base64
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest

from attest.signing import timestamping
from tests.signing.bundles import b64, bundle_path, editing, read, sign_as, timestamp_list
from tests.signing.standins import DER, TimestampAuthority
from tests.support import cli
from tests.trust.builders import signer

REQUIRED = "require_timestamp = true"


def test_a_time_is_proven_only_against_a_root_that_the_verifier_chose(ws, tsa):
    before = datetime.now(UTC).replace(microsecond=0)
    ws.sign("--tsa", tsa.url)
    proven = ws.verify("--tsa-root", tsa.root, policy=REQUIRED)
    assert proven.code == 0
    assert before <= datetime.fromisoformat(proven.json["time"]["proven"]) <= datetime.now(UTC)
    claimed = ws.verify()
    assert (claimed.code, claimed.json["time"]["proven"]) == (0, None)
    assert ws.verify(policy=REQUIRED).code == 1


def test_a_timestamp_keeps_what_a_retired_key_signed_before(ws, tsa, monkeypatch):
    ws.sign("--tsa", tsa.url)
    soon = datetime.now(UTC) + timedelta(seconds=1)
    monkeypatch.setattr("attest.authentic.trusted.datetime", Mock(now=lambda _: soon))

    def verify(retired, *flags):
        policy = signer("release", "release") + f"retired = {retired.isoformat()}"
        return ws.verify(*flags, policy=policy).codes

    assert verify(soon, "--tsa-root", tsa.root) == []
    assert verify(soon) == ["key-retired"]
    assert verify(soon - timedelta(hours=1), "--tsa-root", tsa.root) == ["key-retired"]


def test_text_output_tells_a_proven_time_from_a_claimed_one(ws, tsa):
    ws.sign("--tsa", tsa.url)
    verify = ["verify", ws.model, "--key", ws.pub, "--verbose"]
    assert "claimed" in cli(*verify).out
    assert "proven" in cli(*verify, "--tsa-root", tsa.root).out


def test_a_stripped_timestamp_proves_nothing(ws, tsa):
    ws.sign("--tsa", tsa.url)
    with editing(bundle_path(ws)) as bundle:
        timestamp_list(bundle).clear()
    assert ws.verify("--tsa-root", tsa.root).json["time"]["proven"] is None
    assert ws.verify("--tsa-root", tsa.root, policy=REQUIRED).code == 1


def test_another_root_with_the_same_name_does_not_vouch(ws, tsa):
    ws.sign("--tsa", tsa.url)
    with TimestampAuthority(ws.root / "other") as other:
        ran = ws.verify("--tsa-root", other.root)
        assert (ran.code, ran.codes) == (3, ["timestamp-invalid"])
        assert "no --tsa-root vouches" in ran.text
        assert ws.verify("--tsa-root", other.root, "--tsa-root", tsa.root).code == 0


def test_a_chain_through_an_intermediate_verifies_against_a_der_root(ws):
    with TimestampAuthority(ws.root / "tsa", intermediate=True) as tsa:
        ws.sign("--tsa", tsa.url)
    root = ws.write("root.cer", tsa.chain[-1].public_bytes(DER))
    assert ws.verify("--tsa-root", root, policy=REQUIRED).code == 0


def test_an_authority_whose_certificate_had_expired_is_refused(ws):
    with TimestampAuthority(ws.root / "tsa", expired=True) as tsa:
        ws.sign("--tsa", tsa.url)
    assert ws.verify("--tsa-root", tsa.root).codes == ["timestamp-invalid"]


def test_a_reply_whose_own_signature_is_broken_proves_nothing(ws, tsa):
    tsa.fault = "bad-signature"
    ws.sign("--tsa", tsa.url)
    ran = ws.verify("--tsa-root", tsa.root)
    assert ran.codes == ["timestamp-invalid"] and "does not hold" in ran.text


def test_a_timestamp_cannot_be_moved_to_another_signature(ws, tsa):
    ws.sign("--tsa", tsa.url)
    earlier = timestamp_list(read(bundle_path(ws)))
    ws.sign("--tsa", tsa.url, "--force")
    with editing(bundle_path(ws)) as bundle:
        timestamp_list(bundle)[:] = earlier
    ran = ws.verify("--tsa-root", tsa.root)
    assert ran.code == 3 and "another signature" in ran.text


@pytest.mark.parametrize("edit", ["backdated", "truncated", "refusal"])
def test_an_edited_timestamp_is_refused(ws, tsa, edit):
    ws.sign("--tsa", tsa.url)
    with editing(bundle_path(ws)) as bundle:
        token = base64.b64decode(timestamp_list(bundle)[0]["signedTimestamp"])
        minute = token.index(b"\x18\x0f20") + 13
        edited = {
            "backdated": token[:minute] + bytes([token[minute] ^ 1]) + token[minute + 1 :],
            "truncated": token[:200],
            "refusal": bytes.fromhex("30053003020100"),
        }
        timestamp_list(bundle)[0]["signedTimestamp"] = b64(edited[edit])
    ran = ws.verify("--tsa-root", tsa.root)
    assert (ran.code, ran.codes) == (3, ["timestamp-invalid"])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (503, "503"),
        ("drop", "closed connection"),
        ("hang", "timed out"),
        ("garbage", "not an RFC 3161 response"),
        ("rejection", "REJECTION"),
        ("other-nonce", "nonce"),
        ("other-data", "other data"),
    ],
)
def test_a_timestamp_asked_for_and_not_obtained_is_an_error(ws, tsa, monkeypatch, fault, cause):
    if fault == "hang":
        monkeypatch.setattr(timestamping, "SECONDS_TO_ANSWER", 0.2)
    tsa.fault = fault
    ran = ws.sign("--tsa", tsa.url, "--json", expect=2)
    assert ran.codes == ["service-failed"] and cause in ran.text
    assert not ws.passport.exists()


@pytest.mark.parametrize(
    ("refusals", "expected"),
    [
        ([(429, None)], [15]),
        ([(429, "2"), (503, "86400"), (429, "Fri, 31 Dec 1999 23:59:59 GMT")], [2, 300, 15]),
    ],
)
def test_a_busy_authority_is_asked_again(ws, tsa, waits, refusals, expected):
    tsa.refusals = list(refusals)
    ws.sign("--tsa", tsa.url)
    assert waits == expected
    assert ws.verify("--tsa-root", tsa.root, policy=REQUIRED).code == 0


@pytest.mark.parametrize(("status", "calls"), [(429, 6), (403, 1)])
def test_only_a_busy_authority_is_asked_again_and_not_for_ever(ws, tsa, status, calls):
    tsa.fault = status
    assert str(status) in ws.sign("--tsa", tsa.url, expect=2).err
    assert len(tsa.calls) == calls


def test_keyless_signing_outlasts_a_busy_authority_too(ws, sigstore):
    sigstore.tsa.refusals = [(429, None)]
    sign_as(ws, *sigstore.signing())
    assert timestamp_list(read(bundle_path(ws))) and not sigstore.tsa.refusals


def test_a_login_in_the_address_is_sent_and_never_shown(ws, tsa):
    tsa.fault = 401
    ran = ws.sign("--tsa", tsa.url.replace("//", "//me:hunter2@") + "/?key=hunter2", expect=2)
    assert tsa.calls[0].headers["Authorization"] == f"Basic {b64(b'me:hunter2')}"
    assert "hunter2" not in ran.text


@pytest.mark.parametrize("url", ["", "timestamps", "file:///reply.der", "http://", "http://[x"])
def test_an_address_that_is_not_http_is_refused(ws, url):
    assert "--tsa is not" in ws.sign("--tsa", url, expect=2).err


def test_a_root_file_without_a_certificate_is_named(ws):
    ws.sign()
    ran = ws.verify("--tsa-root", ws.pub)
    assert ran.code == 2 and "release.pub holds no certificate" in ran.text


def test_a_timestamp_outweighs_the_clock_of_whoever_records_an_incident(ws, tsa, monkeypatch):
    ws.sign()
    then = datetime.now(UTC).replace(microsecond=0) - timedelta(days=20)
    monkeypatch.setattr("attest.operations.endorsing.now", lambda: then)
    said = ("--title", "Outage", "--category", "property", "--aware", then, "--reported", then)
    assert cli("incident", "record", ws.model, "--key", ws.key, "--tsa", tsa.url, *said).code == 0
    assert "incident-report-late" not in ws.verify().json["note_codes"]
    assert "incident-report-late" in ws.verify("--tsa-root", tsa.root).json["note_codes"]
