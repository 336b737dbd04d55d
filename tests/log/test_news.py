"""What the log holds about a release counts as if it lay in the passport."""

import base64
import json
import shutil
import sys
import zipfile
from datetime import timedelta

import pytest

import attest
from attest.operations.clock import now
from tests.log.builders import ReleaseLog, copied, in_store, later, release, withdraw
from tests.support import cli, corpus, finding, safetensors, scan
from tests.trust.builders import add, key, sign_off, signer, waive

REFUSE = ("--refuse", "Risk", "--role", "Model risk", "--reason", "Not this one")


def spoil(bundle, hint):
    """Change a signature, and with `hint` the name of its key too."""
    data = json.loads(bundle.read_text())
    data["dsseEnvelope"]["signatures"][0]["sig"] = base64.b64encode(b"spoilt").decode()
    if hint:
        data["verificationMaterial"]["publicKey"]["hint"] = "0" * 64
    bundle.write_text(json.dumps(data))


@pytest.fixture
def pulled(ws, log):
    ws.sign("--name", "tiny", "--version", "1.0")
    log.publish()
    key(ws, "risk")
    return copied(ws, "pulled")


def test_a_refusal_reaches_a_copy_under_the_verifiers_own_trust(ws, log, pulled):
    trusting = signer("risk", "approver")
    refusal = ws.endorse(*REFUSE, "--json", key=key(ws, "risk")).json
    assert "not-yet-published" in refusal["note_codes"]
    assert log.verify(pulled, policy=trusting).code == 0
    log.publish()
    assert log.verify(pulled, policy=trusting).codes == ["release-refused"]
    assert log.verify(pulled).code == 0

    other = copied(pulled, "other")
    other.endorse("--lift", refusal["endorsement"]["digest"], *log.flags, key=key(ws, "risk"))
    log.publish(other)
    assert log.verify(pulled, policy=trusting).code == 0


def test_later_evidence_and_sign_offs_count_too(ws, log, pulled):
    policy = "approvals.required = 1\n" + signer("risk", "approver")
    sign_off(ws, "risk")
    log.publish()
    assert log.verify(pulled, policy=policy).code == 0
    add(ws, scan(findings=[finding()]))
    log.publish()
    assert log.verify(pulled, policy=policy).json["evidence"][-1]["verdict"] == "fail"
    assert log.verify(pulled, policy=policy).code == 1


@pytest.mark.parametrize("stage", ["production", "dev"])
def test_a_withdrawn_release_is_exit_1_at_every_stage(ws, log, pulled, stage):
    assert "not yet published" in withdraw(ws).out
    assert ws.verify("--stage", stage).codes == ["release-withdrawn"]
    log.publish()
    ran = log.verify(pulled, "--stage", stage)
    assert (ran.code, ran.json["decision"], ran.json["withdrawn"]) == (1, "denied", True)
    text = cli("verify", pulled.model, "--key", ws.pub, "--stage", stage, *log.flags).out
    assert text.startswith("WITHDRAWN  tiny 1.0")
    assert all(part in text for part in ("by key", f"{now():%Y-%m-%d}", "repeats training data"))
    with pytest.raises(attest.Denied):
        attest.verify(pulled.model, key=ws.pub, stage=stage, log=log.place, log_key=log.pub)
    status = cli("status", pulled.model, "--key", ws.pub, "--stage", stage, *log.flags)
    assert status.code == 1 and "WITHDRAWN" in status.out
    assert "can never be waived" in waive(ws, "release-withdrawn", expect=2).err


def test_a_strangers_withdrawal_counts_for_nothing(ws, log, pulled):
    withdraw(ws, key=key(ws, "stranger"))
    log.publish()
    assert log.verify(pulled).code == 0
    assert cli("withdraw", ws.model, "--key", ws.key, "--reason", " ").code == 2


def test_a_withdrawn_release_gets_a_report_that_holds_the_withdrawal(ws, log, pulled):
    withdraw(ws, "<b>Leaks</b>")
    log.publish()
    options = {"key": ws.pub, "log": log.place, "log_key": log.pub}
    for name in ("r.md", "r.html", "r.cdx.json", "r.pdf"):
        assert attest.report(pulled.model, out=ws.root / name, **options).verification.withdrawn
    assert "**WITHDRAWN for production" in (ws.root / "r.md").read_text()
    page = (ws.root / "r.html").read_text()
    assert "WITHDRAWN for production" in page and "<b>Leaks" not in page and "--log LOG" in page
    assert pulled.verify("--passport", ws.root / "r.pdf").codes == ["release-withdrawn"]


def test_a_withdrawn_release_is_not_pulled(ws, moto_s3):
    log = ReleaseLog(ws, in_store(moto_s3))
    ws.sign()
    url, options = moto_s3.upload(ws.model), {"key": ws.pub, "log": log.place, "log_key": log.pub}
    add(ws, scan(producer="later"))
    log.publish()
    assert attest.verify(attest.pull(url, ws.root / "first", **options), key=ws.pub)
    withdraw(ws)
    log.publish()
    with pytest.raises(attest.Denied, match="withdrawn"):
        attest.pull(url, ws.root / "second", stage="dev", **options)
    assert not (ws.root / "second").exists()


@pytest.mark.parametrize("hint", [False, True])
def test_a_spoilt_copy_neither_hides_bad_news_nor_blocks_the_release(ws, log, pulled, hint):
    withdraw(ws)
    spoilt = copied(ws, "spoilt")
    spoil(next(spoilt.passport.glob("endorsements/*/*.json")), hint)
    log.publish(spoilt)
    assert log.verify(pulled).code == 0
    log.publish()
    assert log.verify(pulled).codes == ["release-withdrawn"]
    assert log.verify(spoilt).code == (1 if hint else 3)


def test_a_spoilt_copy_of_a_carried_refusal_hides_nothing(ws, log, pulled):
    ws.endorse(*REFUSE, key=key(ws, "risk"))
    ws.sign("--force")
    log.publish()
    spoilt = copied(ws, "elsewhere/spoilt")
    spoil(next(spoilt.passport.glob("endorsements/*/*.json")), hint=True)
    assert log.verify(spoilt, policy=signer("risk", "approver")).codes == ["release-refused"]


@pytest.mark.parametrize(
    ("news", "code"),
    [
        (withdraw, "weights-withdrawn"),
        (lambda ws: ws.endorse(*REFUSE), "refusal-elsewhere"),
        (lambda ws: add(ws, scan(findings=[finding()])), "failure-elsewhere"),
    ],
)
def test_signing_the_weights_afresh_under_another_name_sheds_nothing(ws, log, news, code):
    news(first := release(ws, "1.0", weights="same"))
    log.publish(first)
    again = release(ws, "1.1", weights="same", name="other")
    log.publish(again)
    assert again.verify().code == 0
    assert log.verify(again).codes == [code]
    log.publish(fix := release(ws, "2.0"))
    assert log.verify(fix).code == 0


def test_a_stranger_cannot_settle_a_failure(ws, log):
    bad = ws.evidence(scan(findings=[finding()]))
    log.publish(release(ws, "1.0", weights="same", evidence=[bad]))
    stranger = release(ws, "1.1", weights="same", evidence=[bad])
    stranger.key = key(ws, "stranger")
    stranger.sign("--force", "--drop", bad.name, "--reason", "Oops", evidence=[])
    log.publish(stranger)
    again = release(ws, "1.2", weights="same")
    add(again, bad, who="stranger")
    log.publish(again)
    assert log.verify(again).codes == ["failure-elsewhere"]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_mended_release_of_withdrawn_weights_needs_a_waiver(ws, log, in_place):
    withdraw(first := release(ws, "1.0", weights="same"))
    log.publish(first)
    if in_place:
        first.sign("--force", "--stage", "dev", expect=1)
    mended = release(ws, "1.0" if in_place else "1.1", "--force", weights="same")
    log.publish(mended)
    assert log.verify(mended, "--stage", "dev").codes == ["weights-withdrawn"]
    flags = ("--justification", "The template is mended", "--expires", later(days=9))
    mended.endorse("--waive", "weights-withdrawn", *flags, *log.flags, key=key(ws, "risk"))
    assert log.verify(mended, policy=signer("risk", "waiver")).code == 0
    log.publish(mended)
    log.publish(child := release(ws, "child", "--parent", mended.model, name="child"))
    assert log.verify(child).codes == ["parent-withdrawn"]
    assert log.verify(child, policy=signer("risk", "waiver")).code == 0


def test_a_withdrawal_takes_every_descendant_with_it(ws, log):
    base = release(ws, "base", name="base")
    child = release(ws, "child", "--parent", base.model, name="child")
    grandchild = release(ws, "grandchild", "--parent", child.model)
    for one in (base, grandchild):
        log.publish(one)
    assert log.verify(grandchild).code == 0
    withdraw(base)
    log.publish(base)
    ran = log.verify(grandchild, "--stage", "dev")
    assert (ran.code, ran.codes) == (1, ["parent-withdrawn"])
    assert child.verify("--parent", base.model).codes == ["parent-withdrawn"]
    release(ws, "next", "--parent", base.model, "--stage", "dev", expect=1)


def test_a_base_that_was_signed_again_before_it_was_published_takes_its_child(ws, log):
    base = release(ws, "base", name="base")
    log.publish(child := release(ws, "child", "--parent", base.model))
    ws.write("base/README.md", "A card.")
    base.sign("--force")
    withdraw(base)
    log.publish(base)
    assert log.verify(child).codes == ["parent-withdrawn"]


def test_a_passport_that_names_a_log_is_denied_without_it(ws, log):
    assert "not-yet-published" in ws.sign("--log", log.place, "--json").json["note_codes"]
    ws.sign("--force", "--stage", "production")
    log.publish()
    assert ws.verify().codes == ["log-not-consulted"]
    assert log.verify().code == 0
    assert "log-passed-over" in ws.verify("--log", "none").json["note_codes"]
    assert ws.verify("--log", "none").code == 0
    other = ReleaseLog(ws, name="other")
    other.publish(expect=2)
    assert other.verify().codes == ["log-not-consulted", "not-in-log"]
    ws.sign("--force", "--log", "none")
    assert ws.verify().code == 0


def test_no_original_enters_the_log(ws, log):
    ws.sign("--publish-originals", evidence=[scan(), corpus("garak/pass.report.jsonl")])
    add(ws, scan(producer="later"))
    log.publish()
    names = [n for path in log.place.glob("objects/*") for n in zipfile.ZipFile(path).namelist()]
    assert any("/records/" in name for name in names)
    assert not any("/evidence/" in name for name in names)


def retired(name, when):
    return signer(name, "release", "evidence", "approver") + f"retired = {when}\n"


def test_a_retired_key_keeps_only_what_the_log_shows_was_signed_before(ws, log):
    old, yesterday = release(ws, "1.0"), now() - timedelta(days=1)
    policy = retired("release", f"{now():%Y-%m-%d}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("attest.operations.log_keeping.now", lambda: yesterday)
        patch.setattr("attest.operations.publish.now", lambda: yesterday)
        log = ReleaseLog(ws, name="older")
        log.publish(old)
        log.beat(1)
        # An entry that is dated back is as late as the latest before it.
        patch.setattr("attest.operations.sign.now", lambda: yesterday)
        log.publish(forged := release(ws, "1.1"))
    log.run("refresh")
    assert log.verify(old, policy=policy).code == 0
    assert "release-replaced" not in log.verify(old, policy=policy).json["note_codes"]
    for ran in (log.verify(forged, policy=policy), old.verify(policy=policy)):
        assert (ran.code, ran.codes) == (3, ["key-retired"])
    assert old.verify(policy=retired("release", later(days=1))).code == 0
    release(ws, "1.2", "--stage", "production", policy=policy, expect=1)


def test_a_retired_keys_bad_news_counts_for_ever_and_nothing_else_does(ws, log, pulled):
    policy = retired("risk", "2020-01-01")
    sign_off(ws, "risk")
    assert log.verify(policy="approvals.required = 1\n" + policy).codes == ["approvals-missing"]
    digest = ws.endorse(*REFUSE, "--json", key=key(ws, "risk")).json["endorsement"]["digest"]
    ws.endorse("--lift", digest, key=key(ws, "risk"))
    log.publish()
    assert log.verify(pulled, policy=policy).codes == ["release-refused"]
    withdraw(pulled, key=key(ws, "risk"))
    assert pulled.verify(policy=policy).codes == ["release-withdrawn"]
    assert pulled.verify(policy='revoked.keys = ["risk.pub"]\n' + policy).code == 0
    assert ws.verify(policy=retired("risk", '"soon"')).code == 2


def measure(ws, log, out, expect=0):
    report = ws.evidence(scan(producer=out))
    copy = f"import shutil; open({str(ws.model / 'model.safetensors')!r}).close(); "
    copy += f"shutil.copy({str(report)!r}, {str(ws.root / out)!r})"
    flags = ("--out", ws.root / out, "--log", log.place, "--key", log.key)
    ran = cli("run", ws.model, *flags, "--", sys.executable, "-c", copy)
    assert ran.code == expect, ran.text
    return ws.root / out


def test_an_announced_run_that_the_passport_leaves_out_is_inconclusive(ws, log):
    first, second = measure(ws, log, "first"), measure(ws, log, "second")
    ws.sign("--no-reward-training", evidence=[second])
    log.publish()
    (reason,) = log.verify().json["reasons"]
    assert (reason["code"], reason["effect"]) == ("announced-run-missing", "inconclusive")
    add(stranger := copied(ws, "stranger-copy"), first, who="stranger")
    assert log.verify(stranger).code == 1
    add(ws, first)
    assert log.verify().code == 0
    log.publish(other := release(ws, "2.0"))
    assert log.verify(other).code == 0

    edited = copied(ws, "edited")
    shutil.rmtree(edited.passport)
    ws.write("edited/config.json", "{}")
    edited.sign()
    log.publish(edited)
    assert all("--waive" in reason["remedy"] for reason in log.verify(edited).json["reasons"])
    assert log.verify(edited).codes == ["announced-run-missing"]


def test_a_run_that_crashed_is_accounted_for_by_its_folder_or_a_waiver(ws, log):
    out = ws.root / "out"
    with (
        pytest.raises(ZeroDivisionError),
        attest.run(ws.model, out=out, log=log.place, key=log.key),
    ):
        1 / 0  # noqa: B018
    lost = copied(ws, "lost")
    ws.sign()
    add(ws, out)
    lost.sign()
    for one in (ws, lost):
        log.publish(one)
    assert log.verify().code == 0
    assert log.verify(lost).codes == ["announced-run-missing"]
    flags = ("--justification", "The disk died", "--expires", later(days=9), *log.flags)
    lost.endorse("--waive", "announced-run-missing", *flags, key=key(ws, "risk"))
    assert log.verify(lost, policy=signer("risk", "waiver")).code == 0


def test_a_run_that_cannot_be_announced_does_not_start(ws, log):
    log.key = ws.key
    assert not measure(ws, log, "out", expect=3).exists()


def test_retraining_in_place_keeps_the_logs_name(ws, log):
    release(ws, "1.0", "--log", log.place)
    retrained = release(ws, "1.0", "--force", weights="new")
    assert retrained.verify().codes == ["log-not-consulted"]
    row = cli("status", retrained.model, "--key", ws.pub, "--log", "none")
    assert row.code == 0 and "the log was not consulted" in row.out


@pytest.mark.parametrize("other", ["checkpoint-500/model.safetensors", "model.fp16.safetensors"])
@pytest.mark.parametrize(("weights", "codes"), [("1.0", ["weights-withdrawn"]), ("new", [])])
def test_a_withdrawal_follows_the_file_that_loads(ws, log, other, weights, codes):
    ws.write(f"1.0/{other}", safetensors(b"one"))
    withdraw(first := release(ws, "1.0"))
    log.publish(first)
    ws.write(f"1.1/{other}", safetensors(b"another"))
    log.publish(second := release(ws, "1.1", weights=weights))
    assert log.verify(second).codes == codes


def test_the_fix_for_a_time_that_no_log_can_reach_works(ws, log, pulled):
    ahead = ("--at", later(days=90))
    assert "raise max_age_hours" in log.verify(pulled, *ahead).out
    assert log.verify(pulled, *ahead, policy="log.max_age_hours = 2400\n").code == 0


@pytest.mark.parametrize("other", ["checkpoint-500/model.safetensors", "model.fp16.safetensors"])
@pytest.mark.parametrize(("weights", "codes"), [("1.0", ["announced-run-missing"]), ("new", [])])
def test_an_announced_run_follows_the_file_that_loads(ws, log, other, weights, codes):
    ws.write(f"1.0/{other}", safetensors(b"one"))
    measure(release(ws, "1.0"), log, "out")
    ws.write(f"1.1/{other}", safetensors(b"another"))
    log.publish(second := release(ws, "1.1", weights=weights))
    assert log.verify(second).codes == codes
