"""What the page says to its reader, and how it behaves in the browser."""

import io
import json
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pypdf
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from pypdf.annotations import FreeText

from attest.authentic.public_keys import fingerprint, public_pem
from attest.signing.choosing import open_key
from attest.signing.seal import Sealer
from tests.checker.browser import Reader, build
from tests.checker.cases import Case
from tests.checker.mutations import (
    KEY,
    archive,
    endorse,
    members_of,
    reviewed,
    sealed_and_not,
    sha256,
)
from tests.checker.test_agreement import compare
from tests.report.releases import written
from tests.report.test_seal import certify, seal
from tests.signing.standins import TimestampAuthority
from tests.support import ROOT, cli, safetensors, spawn

REFUSE = ("--refuse", "Ann", "--role", "Risk", "--reason", "Recall is too low")


@pytest.fixture
def vector(tmp_path):
    return lambda name: Case(name, tmp_path / "case")


def check(reader, ws, **given):
    return reader.check(**{"model": ws.model, "signer": Path(ws.pub), **given})


def saved(reader, label):
    with reader.tab.expect_download() as download:
        reader.tab.get_by_role("button", name=label).press("Enter")
    return download.value.suggested_filename, download.value.path().read_bytes()


def test_the_same_source_gives_the_same_bytes_in_another_folder(page, tmp_path):
    programs = shutil.ignore_patterns("@biomejs", "@typescript", "typescript", "*.map", "cjs")
    shutil.copytree(ROOT / "checker", tmp_path / "checker", symlinks=True, ignore=programs)
    shutil.copytree(ROOT / "schemas", tmp_path / "schemas")
    assert build(tmp_path / "again.html", tmp_path / "checker").read_bytes() == page.read_bytes()


def test_the_lock_file_names_no_registry_and_pins_each_package():
    packages = json.loads((ROOT / "checker/package-lock.json").read_text())["packages"]
    del packages[""]
    assert packages and all(
        "integrity" in one and "resolved" not in one for one in packages.values()
    )


def test_the_browser_lets_the_page_load_nothing_and_run_no_other_script(reader):
    reader.fill()
    attempt = """async () => {
        const script = document.createElement("script");
        script.textContent = "window.ran = true";
        document.body.append(script);
        return [window.ran, await fetch("data:,x").then(() => "loaded", () => "refused")];
    }"""
    assert reader.tab.evaluate(attempt) == [None, "refused"]


def test_the_keyboard_is_enough(reader, vector):
    case = vector("v1-7ec5300/seal")
    reader.fill()
    keyboard = reader.tab.keyboard
    with reader.tab.expect_file_chooser() as chooser:
        keyboard.press("Tab")
        keyboard.press("Space")
    chooser.value.set_files(case.root / "report.pdf")
    reader.tab.wait_for_selector("#report li")
    for _ in ("folder", "remove", "key file", "fingerprint"):
        keyboard.press("Tab")
    keyboard.type(sha256(case.key.read_bytes()))
    for key in ("Tab", "Tab", "Enter"):
        keyboard.press(key)
    assert reader.shown().verdict == "authentic"
    reader.tab.wait_for_selector("#outcome:focus")


def test_a_file_and_a_folder_can_be_dropped(reader, vector):
    case = vector("v1-7ec5300/refusal")
    reader.fill()
    reader.drop("signer", case.model)
    assert "Drop one file here" in reader.tab.inner_text("#signer")
    reader.drop("signer", case.key)
    reader.drop("report", case.model)
    shown = reader.submit()
    assert (shown.verdict, shown.alarms) == ("authentic", ["Refused (unverified)"])
    assert shown.files == {"config.json": "matches", "model.safetensors": "matches"}


def test_a_result_goes_when_what_it_was_about_changes(reader, vector):
    case = vector("v1/minimal")
    assert case.by_page(reader).green
    reader.give("signer", "0" * 64)
    reader.tab.wait_for_selector("[data-verdict]", state="detached")


def test_a_file_that_changes_between_two_checks_does_not_still_match(reader, vector):
    case = vector("v1/minimal")
    assert case.by_page(reader).verdict == "authentic"
    (case.model / "config.json").write_text("{}")
    shown = reader.submit()
    assert shown.verdict == "not-checked" and "changed since you chose it" in shown.text


def test_a_p384_fingerprint_is_enough_too(reader, vector):
    case = vector("v1/timestamped")
    assert reader.check(model=case.model, signer=sha256(case.key.read_bytes())).green


def test_a_fingerprint_works_as_attest_prints_it(reader, ws):
    made = cli("keygen", "--out", ws.root / "own")
    ws.key, ws.pub = ws.root / "own.key", ws.root / "own.pub"
    ws.sign()
    (line,) = re.findall(r".*[0-9a-f]{64}.*", made.out)
    digits = sha256(ws.pub.read_bytes())
    wrapped = f"{digits[:40]}\n{digits[40:]}".upper()
    for pasted in (line, cli("pubkey", ws.key).err, wrapped, ws.pub.read_text()):
        assert check(reader, ws, signer=pasted).verdict == "authentic", pasted
    short = check(reader, ws, signer=f"key {digits[:16]}")
    assert (short.verdict, short.green) == ("not-checked", 0) and "Ask for all 64" in short.text
    for other in (sha256(b""), sha256(b"")[:16]):
        assert check(reader, ws, signer=other).verdict == "not-authentic"


def test_an_ed25519_fingerprint_needs_the_key_from_somewhere(reader, ws):
    cli("keygen", "--out", ws.root / "own", "--type", "ed25519")
    ws.key, ws.pub = ws.root / "own.key", ws.root / "own.pub"
    ws.sign()
    digits = sha256(ws.pub.read_bytes())
    shown = check(reader, ws, signer=digits)
    assert (shown.verdict, shown.green) == ("not-checked", 0) and ".pub file" in shown.text
    pdf = written(ws, "pdf", "--seal", ws.key, "--seal-cert", certify(ws, ws.key)[0])
    assert check(reader, ws, report=pdf, signer=digits).verdict == "authentic"


def test_a_key_from_inside_the_pdf_is_never_trusted(reader, vector):
    case = vector("v1-7ec5300/seal")
    pdf = case.root / "report.pdf"
    copied = shutil.copy(case.key, case.root / "reference-key-bf8304c367ebeb3e.pub")
    for signer, verdict in [
        (None, "not-checked"),
        (copied, "not-checked"),
        ("0" * 64, "not-authentic"),
    ]:
        shown = reader.check(report=pdf, signer=signer, model=case.model)
        assert (shown.verdict, shown.green) == (verdict, 0)


def test_what_is_no_public_key_is_named(reader, ws):
    ws.sign()
    for signer, said in [
        (Path(ws.key), "release.key is a private key"),
        (ws.model / "config.json", "config.json is not a key"),
        ("abc123", "What you pasted is not a key"),
    ]:
        shown = check(reader, ws, signer=signer)
        assert shown.verdict == "not-checked" and said in shown.text


def test_another_persons_key_cannot_stand_for_the_signers(reader, ws):
    ws.sign()
    shown = check(reader, ws, signer="0" * 64, others=Path(ws.pub))
    assert (shown.verdict, shown.green) == ("not-authentic", 0)


def test_there_is_only_one_signer(reader, ws):
    ws.sign()
    forger, real = Path(ws.pub), Path(ws.keypair("real")[1])
    assert check(reader, ws, signer=[forger, real]).verdict == "not-authentic"
    forgers, reals = sha256(forger.read_bytes()), sha256(real.read_bytes())
    both = ws.write("both.pub", forger.read_text() + real.read_text())
    for signer in (
        [forger, reals],
        [real, forgers],
        [forger, reals[:16]],
        f"{forgers} {reals}",
        both,
    ):
        shown = check(reader, ws, signer=signer)
        assert (shown.verdict, shown.green) == ("not-checked", 0)
        assert "different keys for the signer" in shown.headline
    for agreeing in (forgers, forgers[:16]):
        assert check(reader, ws, signer=[forger, agreeing]).verdict == "authentic"


def test_a_keyless_signature_is_never_green(reader, vector):
    case = vector("v1/keyless")
    for signer in (None, "0" * 64):
        shown = reader.check(model=case.model, signer=signer)
        assert (shown.verdict, shown.green) == ("not-checked", 0) and "keyless" in shown.text


def test_only_its_own_signer_lifts_a_refusal(reader, ws):
    ws.sign()
    key, public = ws.keypair("risk")
    ws.endorse(*REFUSE, key=key)
    (refusal,) = [folder.name for folder in (ws.passport / "endorsements").iterdir()]
    endorse(ws.passport, {"lift": {"refusal": refusal}})
    others = [Path(public), ws.write("other.pub", public_pem(KEY.public_key()))]
    assert check(reader, ws).alarms == ["Refused (unverified)"]
    assert check(reader, ws, others=others).alarms == ["Refused"]
    assert not reader.tab.locator(".banner.good").count()
    ws.endorse("--lift", refusal, "--reason", "Mismeasured", key=key)
    shown = check(reader, ws, others=others)
    assert shown.alarms == [] and "and since lifted" in shown.text
    assert check(reader, ws).alarms == ["Refused (unverified)"]


def test_a_sign_off_is_unverified_without_its_key(reader, ws):
    ws.sign()
    key, public = ws.keypair("risk")
    ws.endorse("--sign-off", "Ann", "--role", "Risk", "--scope", "EU only", key=key)
    assert "UnverifiedSigned off by Ann" in check(reader, ws).text
    shown = check(reader, ws, others=sha256(Path(public).read_bytes()))
    assert "VerifiedSigned off by Ann" in shown.text


def test_a_withdrawal_shows_from_the_models_own_passport_and_after_a_new_key(reader, ws):
    ws.sign()
    before = ws.write("before.zip", archive(members_of(ws.passport)))
    assert cli("withdraw", ws.model, "--key", ws.key, "--reason", "It leaks").code == 0
    assert check(reader, ws, report=before, model=None).alarms == []
    assert check(reader, ws, report=before).alarms == ["Withdrawn"]
    ws.key, ws.pub = ws.keypair("new")
    ws.sign("--force")
    assert check(reader, ws).alarms == ["Withdrawn"]


def test_a_log_shows_the_withdrawal_of_a_parent_and_of_the_same_weights(browser, page, ws):
    reader = Reader(browser, page)  # Its clock is set below.
    log, (key, public) = ws.root / "log", ws.keypair("keeper")
    given = {"log": log, "others": Path(public)}
    ws.sign()
    twin, base = ws.root / "twin", shutil.copytree(ws.model, ws.root / "base")
    shutil.copytree(ws.model, twin, ignore=shutil.ignore_patterns("passport"))
    shutil.rmtree(ws.passport)
    ws.write("model/model.safetensors", safetensors(b"tuned"))
    ws.sign("--parent", base)
    for command in [
        ("log", "init", log, "--key", key),
        ("sign", twin, "--key", ws.key, "--no-reward-training"),
        ("withdraw", base, "--key", ws.key, "--reason", "It leaks"),
        ("publish", base, "--log", log, "--key", key),
    ]:
        assert cli(*command).code == 0
    assert "does not hold this passport" in check(reader, ws, **given).text
    for model, relation in [(ws.model, "was made from"), (twin, "same weights")]:
        assert cli("publish", model, "--log", log, "--key", key).code == 0
        shown = check(reader, ws, model=model, **given)
        assert shown.alarms == ["Withdrawn"] and relation in shown.text and "log good" in shown.rows
    assert "log unchecked" in check(reader, ws, log=log).rows
    reader.tab.clock.set_fixed_time(datetime(2100, 1, 1, tzinfo=UTC))
    shown = check(reader, ws, **given)
    assert shown.verdict == "not-checked" and "too old" in shown.text


def test_a_systems_pdf_shows_a_part_that_was_withdrawn_later(reader, vector, monkeypatch):
    case = vector("v1-systems/withdrawn-component")
    monkeypatch.chdir(case.root)
    assert cli("report", *case.arguments, "--out", "report.pdf").code < 2
    given = {"signer": case.key, "others": case.root / "risk.pub"}
    shown = reader.check(report=case.root / "report.pdf", **given)
    assert (shown.verdict, shown.alarms) == ("passport-only", ["Withdrawn"])
    assert "the part “guard”" in shown.text


def test_a_seal_counts_only_with_its_key(reader, vector):
    case = vector("v1-7ec5300/seal")
    key, pdf = ec.generate_private_key(ec.SECP384R1()), case.root / "other.pdf"
    pdf.write_bytes(seal(sealed_and_not(case)[1], key))
    assert reader.check(report=pdf, signer=case.key).verdict == "passport-only"
    shown = reader.check(report=pdf, signer=case.key, others=fingerprint(key.public_key()))
    assert shown.verdict == "authentic" and "not sealed by the signer" in shown.headline
    assert fingerprint(key.public_key())[:16] in shown.headline
    assert "not sealed by" not in case.by_page(reader).headline


def test_a_pdf_that_another_program_added_to_was_changed_after_sealing(reader, vector):
    case = vector("v1-7ec5300/seal")
    sealed, _ = sealed_and_not(case)
    writer, pdf = pypdf.PdfWriter(io.BytesIO(sealed), incremental=True), case.root / "noted.pdf"
    writer.add_annotation(0, FreeText(text="Compliant", rect=(50, 700, 400, 760)))
    writer.write(pdf)
    shown = reader.check(report=pdf, signer=case.key)
    assert shown.verdict == "not-authentic" and "changed after it was sealed" in shown.headline
    assert saved(reader, "Save the PDF as it was sealed")[1] == sealed


def test_after_a_reviewers_signature_the_sealed_pdf_can_be_saved(reader, vector):
    case = vector("v1-7ec5300/seal")
    sealed, _ = sealed_and_not(case)
    (pdf := case.root / "reviewed.pdf").write_bytes(reviewed(sealed))
    shown = reader.check(report=pdf, signer=case.key)
    assert shown.verdict == "not-checked" and "pages unchecked" in shown.rows
    assert saved(reader, "Save the PDF as it was sealed")[1] == sealed


def test_each_file_is_listed_with_what_became_of_it(reader, ws):
    for name in ("README.md", "é 😀.txt", "logs/run-1.txt", "notes.tmp"):
        ws.write(f"model/{name}", "x")
    ws.write("model/large.bin", bytes(range(256)) * 20_000)
    ws.sign("--exclude", "logs", "--exclude", "*.t[lm]p")
    shown = check(reader, ws)
    assert shown.verdict == "authentic" and "could have added or changed" in shown.text
    assert "2 files in the model that the signature does not cover" in shown.headline
    ws.write("model/.gitattributes", "*.bin filter=lfs")
    assert check(reader, ws).verdict == "not-checked"
    ws.write("model/large.bin", bytes(256 * 20_000))
    ws.write("model/logs.py", "x")
    (ws.model / "README.md").unlink()
    shown = check(reader, ws)
    assert shown.verdict == "not-authentic"
    assert shown.files == {
        "large.bin": "changed",
        "README.md": "missing",
        "logs.py": "added",
        ".gitattributes": "unchecked",
        "logs/run-1.txt": "excluded",
        "notes.tmp": "excluded",
        "config.json": "matches",
        "model.safetensors": "matches",
        "é 😀.txt": "matches",
    }


def test_the_page_says_that_it_cannot_see_links(reader, ws):
    ws.sign()
    (ws.model / "added.py").symlink_to(ws.model / "config.json")
    assert "Not checked: whether a symbolic link was added" in check(reader, ws).headline
    (ws.model / "config.json").rename(ws.root / "blob")
    (ws.model / "config.json").symlink_to(ws.root / "blob")
    shown = check(reader, ws)
    assert shown.files["config.json"] == "missing" and "hides symbolic links" in shown.text


def test_a_name_in_another_unicode_form_is_given_as_the_cause(reader, ws):
    composed = ws.write("model/caf\u00e9.txt", "x")
    ws.sign()
    composed.rename(ws.model / "cafe\u0301.txt")
    shown = check(reader, ws)
    assert shown.verdict == "not-authentic" and "another Unicode form" in shown.headline


def test_another_passport_in_the_models_folder_is_pointed_out(reader, ws):
    ws.sign()
    given = {"report": ws.write("p.zip", archive(members_of(ws.passport))), "signer": Path(ws.pub)}
    assert "another passport" not in check(reader, ws, **given).text
    shutil.rmtree(ws.passport)
    ws.key, ws.pub = ws.keypair("stranger")
    ws.sign()
    headline = check(reader, ws, **given).headline
    assert "holds another passport" in headline and "not signed with the signer's key" in headline
    assert not reader.tab.locator(".banner.good").count()


def test_what_the_finder_adds_is_ignored_and_never_read(reader, vector, monkeypatch):
    case = vector("v1/minimal")
    monkeypatch.chdir(case.root)
    (_, sums), *rest = members = members_of(case.passport)
    flat = [(name.removeprefix("passport/"), data) for name, data in members]
    for files, verdict in [
        ([*members, ("__MACOSX/._passport", b"x"), ("__MACOSX/passport/._a", b"x")], "authentic"),
        ([*flat, ("__MACOSX/", b""), ("__MACOSX/._SHA256SUMS", b"x")], "authentic"),
        ([*members, ("passport/.DS_Store", b"x")], "authentic"),
        ([*rest, ("__MACOSX/passport/._SHA256SUMS", sums)], None),
        ([*rest, ("__MACOSX/passport/SHA256SUMS", sums)], None),
        ([*members, ("__MACOSX/model.pkl", b"x")], None),
        ([*members, ("__MACOSX/../._model.onnx", b"x")], None),
        ([*members, ("passport/__MACOSX/._a", b"x")], None),
    ]:
        case.send("passport.zip", archive(files))
        assert compare(case, reader) == (None, verdict), files[-1][0]


def test_a_reply_is_read_and_is_authentic_only_once_the_reader_expects_no_originals(reader, vector):
    case = vector("v1-7ec5300/refusal")
    members = [member for member in members_of(case.passport) if "/evidence/" not in member[0]]
    (reply := case.root / "report.reply.zip").write_bytes(archive(members))
    shown = reader.check(report=reply, signer=case.key)
    assert (shown.verdict, shown.alarms) == ("not-checked", ["Refused (unverified)"])
    assert "came without" in shown.headline and "Not included" in shown.text
    assert reader.check(report=reply, signer=case.key, withheld=True).verdict == "authentic"


def test_saved_hash_states_spare_a_second_reading(browser, page, vector):
    reader = Reader(browser, page)
    reader.tab.add_init_script("""
        window.jobs = [];
        const post = Worker.prototype.postMessage;
        Worker.prototype.postMessage = function (job) {
            jobs.push(job.data.size);
            post.call(this, job);
        };
    """)
    case = vector("v1/one-file")
    assert case.by_page(reader).verdict == "authentic"
    sizes = reader.tab.evaluate("jobs")
    assert len(sizes) > 1 and sum(sizes) == case.model.stat().st_size


def test_an_original_is_saved_byte_for_byte_and_text_stays_text(reader, ws):
    markup = '<img src=x onerror="alert(1)"><b>bold</b>'
    card = ws.write("card.html", f"<h1>Model card</h1>{markup}")
    release = ws.write("attest.toml", '[[documents]]\npath = "card.html"\ntitle = "Card"\n')
    ws.sign("--name", f"{markup}\u202e", "--publish-originals", "--release", release)
    endorse(ws.passport, {"withdrawal": {"reason": markup}})
    shown = check(reader, ws)
    assert f"{markup}[U+202E]" in shown.text and shown.alarms == ["Withdrawn (unverified)"]
    assert not reader.tab.locator("img, b").count()
    assert saved(reader, "Save card.html") == ("card.html", card.read_bytes())


def test_a_seal_with_a_timestamp_holds(reader, vector):
    case = vector("v1-7ec5300/seal")
    with TimestampAuthority(case.root / "tsa") as tsa:
        data = Sealer(open_key(KEY), None, tsa.url).seal(sealed_and_not(case)[1])
    (pdf := case.root / "stamped.pdf").write_bytes(data)
    shown = reader.check(report=pdf, signer=case.key, others=fingerprint(KEY.public_key()))
    assert shown.verdict == "authentic"


def test_a_log_of_several_tiles_and_every_type_of_entry_is_read(reader, ws):
    log, (key, public), receipt = ws.root / "log", ws.keypair("keeper"), ws.root / "receipt.json"
    logged = ("--log", log, "--key", key)
    assert cli("log", "init", log, "--key", key).code == 0
    spawn("run", ws.model, "--out", ws.root / "run", *logged, "--", "false")
    ws.sign()
    ws.verify("--receipt", receipt, "--receipt-key", ws.key, "--deployment", "eu")
    for published in (ws.model, receipt):
        assert cli("publish", published, *logged).code == 0
    for _ in range(256):
        assert cli("log", "refresh", log, "--key", key).code == 0
    assert (log / "tile/1").exists()
    assert b'"type":"run"' in (log / "tile/entries/000").read_bytes()
    assert "log good" in check(reader, ws, log=log, others=Path(public)).rows
    (upper,) = (log / "tile/1").glob("*/1")
    upper.write_bytes(bytes(32))
    assert "log bad" in check(reader, ws, log=log, others=Path(public)).rows
