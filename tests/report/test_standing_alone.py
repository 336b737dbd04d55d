"""The command that a PDF prints gives page one's decision from the PDF and one key, years later."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile

import pypdf
import pytest

from attest.core.common import limits
from tests.log.builders import ReleaseLog, later, release, withdraw
from tests.log.test_last_release import LIMIT, SIGNED, scored
from tests.report.test_checking import APPENDIX_ONLY, attached, printed, printed_text
from tests.signing.standins_sigstore import IDENTITY, ISSUER
from tests.support import ROOT, UNSAFE_PICKLE, cli, safetensors, tool
from tests.systems import builders as systems
from tests.trust.builders import key, sign_off, signer, waive

AGES = "max_age_days.default = 90\n"


class Desk:
    """A folder that holds a report and its signer's key, and nothing else."""

    def __init__(self, ws, *flags, policy=""):
        self.ws, self.folder = ws, ws.root.with_name(f"{ws.root.name}-desk")
        self.folder.mkdir()
        self.pdf = self.folder / "REPORT.pdf"
        self.look = ws.write("look/report.html.j2", APPENDIX_ONLY).parent
        rules = ws.write("policy.toml", policy + signer("release", "release"))
        flags = (ws.model, "--policy", rules, *flags)
        ran = cli("report", *flags, "--templates", self.look, "--out", self.pdf)
        assert ran.code == 0, ran.text
        self.verify, self.again = printed(self.pdf)
        self.page_one = cli("verify", *flags, "--json", *self.verify[-2:]).json
        shutil.copy(ws.pub, self.folder / "SIGNER.pub")

    def years_later(self, command):
        """Give a shell the command as it is printed, on a machine that has nothing else."""
        define = f'attest() {{ "{sys.executable}" -m attest "$@"; }}\n'
        shell = [tool("faketime"), "-f", "+10y", tool("bash"), "-c", define + command]
        env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "HOME": str(self.folder)}
        return subprocess.run(shell, cwd=self.folder, env=env, capture_output=True, text=True)

    def run(self, *flags, without=()):
        """The printed verification, changed a little."""
        words = [word for word in self.verify if word not in without]
        return cli(*self.placed(words), "--json", *flags)

    def placed(self, words):
        own = {
            name: self.folder / name
            for name in ("REPORT.pdf", "SIGNER.pub", "ROOT.json", "again.pdf")
        }
        own |= {"MODEL": self.ws.model, "TEMPLATES": self.look}
        return [own.get(word, word) for word in words]

    def edit_inputs(self, change):
        writer = pypdf.PdfWriter(clone_from=io.BytesIO(self.pdf.read_bytes()))
        archive = zipfile.ZipFile(io.BytesIO(attached(self.pdf)["reference-inputs.zip"]))
        files = {name: archive.read(name) for name in archive.namelist()}
        change(inputs := json.loads(files["inputs.json"]), files)
        with zipfile.ZipFile(output := io.BytesIO(), "w") as edited:
            for name, data in (files | {"inputs.json": json.dumps(inputs)}).items():
                edited.writestr(name, data)
        names = writer.root_object["/Names"]["/EmbeddedFiles"]["/Names"]
        specification = names[names.index("reference-inputs.zip") + 1].get_object()
        specification["/EF"]["/F"].set_data(output.getvalue())
        writer.write(self.pdf)


def decision(result):
    reasons = [[one["code"] for one in result[name]] for name in ("reasons", "waived")]
    return result["decision"], result["baseline"], result.get("log"), reasons


def with_a_baseline(ws):
    first = scored(ws, "1.0", 0.9)
    return Desk(scored(ws, "1.1", 0.89), "--baseline", first.model, policy=AGES + LIMIT)


def with_a_signed_baseline_and_a_parent(ws):
    first = scored(ws, "1.0", 0.9)
    flags = ("--baseline", first.model, "--parent", first.passport)
    return Desk(scored(ws, "1.1", 0.89, *flags), *flags[2:], policy=SIGNED)


def approved_and_waived(ws):
    first = scored(ws, "1.0", 0.9)
    worse = scored(ws, "1.1", 0.7, "--baseline", first.model)
    waive(worse, "baseline-regression", policy=SIGNED)
    sign_off(worse, "ann")
    key(ws, "idle")
    people = signer("risk", "waiver") + signer("idle", "approver") + signer("ann", "approver")
    people += f'retired = "{later(days=400)}"\n'
    return Desk(worse, policy=SIGNED + "approvals.required = 1\n" + people)


def a_system(ws, refused=False):
    systems.part(ws, "rag/embedder")
    guard = systems.part(ws, "apart/guard", key=key(ws, "vendor"))
    ws.write("rag/prompt.txt", "Answer briefly.")
    systems.sign(system := systems.at(ws, "rag"), toml='[[components]]\npath = "apart/guard"\n')
    if refused:
        systems.refuse(guard, key(ws, "ann"))
    people = signer("vendor", "component") + signer("ann", "approver") * refused
    return Desk(system, policy=people)


def a_system_with_a_refused_part(ws):
    return a_system(ws, refused=True)


def logged(ws, withdrawn=False):
    log = ReleaseLog(ws)
    log.publish(scored(ws, "1.0", 0.9))
    log.publish(last := scored(ws, "1.1", 0.89, "--log", log.place))
    if withdrawn:
        log.publish(withdrawn_copy(last))
    log.beat(300)
    log.run("cosign", "--log-key", log.pub, key=key(ws, "witness"))
    shutil.copy(log.place / "checkpoint", ws.root / "pin")
    settings = '[log]\nurl = "log"\nkey = "log.pub"\npin = "pin"\ncosigners = ["witness.pub"]\n'
    desk = Desk(last, policy='baseline = "log"\n' + LIMIT + settings)
    desk.log = log
    return desk


def withdrawn_copy(one):
    other = systems.at(one, shutil.copytree(one.model, one.root / "copy").name)
    withdraw(other)
    return other


def withdrawn_in_the_log(ws):
    return logged(ws, withdrawn=True)


def regressed(ws):
    first = scored(ws, "1.0", 0.9)
    return Desk(scored(ws, "1.1", 0.7), "--baseline", first.model, policy=LIMIT)


def refused_in_a_passport_nearby(ws):
    systems.refuse(model := release(ws, "1.0"), key(ws, "ann"))
    shutil.move(model.passport, ws.root / "refused")
    release(ws, "1.0", "--out", ws.root / "fresh")
    shutil.move(ws.root / "refused", model.passport)
    return Desk(model, "--passport", ws.root / "fresh", policy=signer("ann", "approver"))


def with_code_added_under_an_exclusion(ws):
    model = release(ws, "1.0", "--exclude", "logs/")
    ws.write("1.0/logs/late.pkl", UNSAFE_PICKLE)
    return Desk(model)


@pytest.mark.parametrize(
    ("build", "headline", "others"),
    [
        (with_a_baseline, "ALLOWED", 0),
        (with_a_signed_baseline_and_a_parent, "ALLOWED", 0),
        (approved_and_waived, "ALLOWED", 2),
        (a_system, "ALLOWED", 1),
        (a_system_with_a_refused_part, "DENIED", 2),
        (logged, "ALLOWED", 2),
        (withdrawn_in_the_log, "WITHDRAWN", 2),
        (regressed, "DENIED", 0),
        (refused_in_a_passport_nearby, "DENIED", 0),
        (with_code_added_under_an_exclusion, "DENIED", 0),
    ],
)
def test_the_printed_commands_give_the_decision_and_the_bytes(ws, build, headline, others):
    desk = build(ws)
    assert desk.verify.count("--confirm") == others
    assert decision(desk.run().json) == decision(desk.page_one)
    ran = cli(*desk.placed(desk.again))
    assert ran.code == 0, ran.text
    assert (desk.folder / "again.pdf").read_bytes() == desk.pdf.read_bytes()

    (desk.folder / "again.pdf").unlink()
    shutil.rmtree(ws.root)
    done = desk.years_later(printed_text(desk.pdf)[0])
    assert done.stdout.startswith(headline) and "as reported on" in done.stdout, done
    assert done.returncode == (headline != "ALLOWED")
    assert sorted(os.listdir(desk.folder)) == ["REPORT.pdf", "SIGNER.pub"]


def fingerprint(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_no_key_counts_for_being_in_the_pdf(ws):
    desk = approved_and_waived(ws)
    ann, risk = (fingerprint(ws.root / f"{name}.pub") for name in ("ann", "risk"))
    ran = desk.run("--confirm", risk, without=("--confirm", ann, risk))
    assert (ran.code, ran.codes) == (2, ["signer-unconfirmed"]) and ann in ran.text
    assert desk.run("--confirm", fingerprint(ws.root / "idle.pub")).code == 0
    assert desk.run("--confirm", ann[:16]).codes == ["signer-unconfirmed"]
    # A fingerprint that is copied from the page does not stand in for the signer's key.
    assert desk.run("--confirm", fingerprint(ws.pub), without=("--key", "SIGNER.pub")).code == 2
    shutil.copy(ws.keypair("real")[1], desk.folder / "SIGNER.pub")
    assert desk.run("--confirm", fingerprint(ws.pub)).codes == ["signer-untrusted"]


def test_a_keyless_approver_needs_the_readers_word_too(ws, sigstore):
    model = release(ws, "1.0")
    flags = ("--sign-off", "Ann", "--role", "Risk", "--scope", "All")
    assert cli("endorse", model.model, *sigstore.signing(), *flags).code == 0
    trusting = sigstore.trusting()
    root = trusting[trusting.index("--trusted-root") + 1]
    ann = f'name = "Ann"\nidentity = "{IDENTITY}"\nissuer = "{ISSUER}"\nroles = ["approver"]\n'
    desk = Desk(model, "--trusted-root", root, policy=f"approvals.required = 1\n[[signers]]\n{ann}")
    shutil.copy(root, desk.folder / "ROOT.json")
    assert desk.years_later(printed_text(desk.pdf)[0]).stdout.startswith("ALLOWED")
    unnamed = ("--identity", IDENTITY, "--issuer", ISSUER)
    assert desk.run(without=unnamed).codes == ["signer-unconfirmed"]


def test_another_key_under_a_refusers_name_is_noticed(ws):
    desk = a_system_with_a_refused_part(ws)
    other = ws.keypair("other")[1].read_text()
    desk.edit_inputs(lambda inputs, _: inputs["policy_keys"].update({"ann.pub": other}))
    assert desk.run().codes == ["signer-unconfirmed"]


def test_the_attached_policy_reads_no_file_of_the_reader(ws, monkeypatch):
    desk = with_a_baseline(ws)
    monkeypatch.chdir(ws.root)
    assert desk.run().code == 0
    desk.edit_inputs(lambda inputs, _: inputs["policy_keys"].clear())
    assert "lacks the key release.pub" in desk.run().text


def test_a_reports_log_is_never_the_log_of_today(ws):
    desk = logged(ws)
    desk.log.publish(withdrawn_copy(desk.ws))
    ordinary = ("verify", "--skip-model", "--passport", desk.pdf, "--key", ws.pub, "--json")
    assert cli(*ordinary).codes == ["log-not-consulted"]
    assert cli(*ordinary, *desk.log.flags).codes == ["release-withdrawn"]
    assert desk.run().json["as_reported"] and desk.run().code == 0
    assert "another time" in desk.run("--at", later(hours=1), without=desk.verify[-2:]).text
    receipt = ("--receipt", ws.root / "receipt.json", "--receipt-key", ws.key)
    assert "past decision" in desk.run(desk.ws.model, *receipt, without=["--skip-model"]).text
    archive = zipfile.ZipFile(io.BytesIO(attached(desk.pdf)["reference-inputs.zip"]))
    archive.extractall(desk.folder)
    for place in (desk.folder / "log", desk.pdf):
        assert cli(*ordinary, "--log", place, "--log-key", desk.log.pub).code == 2


@pytest.mark.parametrize("part", ["log/objects/", "log/tile/entries/001", "log/", "checkpoint"])
def test_a_withdrawal_cannot_be_cut_out_of_the_reports_log(ws, part):
    def cut(inputs, files):
        inputs["log"]["notes"].pop(part, None)
        for name in [name for name in files if name.startswith(part)]:
            del files[name]

    desk = withdrawn_in_the_log(ws)
    desk.edit_inputs(cut)
    assert desk.run().code in (2, 3)


def test_a_log_too_large_to_attach_is_read_under_the_reports_checkpoint(ws, monkeypatch):
    monkeypatch.setattr(limits, "EXTRACT_ENTRIES", 100)
    desk = logged(ws)
    desk.log.publish(withdrawn_copy(desk.ws))
    desk.log.beat(300)
    assert "too large" in desk.run(without=("--log", "LOG")).text
    assert decision(desk.run("--log", desk.log.place, without=("--log", "LOG")).json) == decision(
        desk.page_one
    )


def test_reasons_from_a_bases_files_and_from_a_partial_copy_are_repeated(ws):
    base = release(ws, "base", "--exclude", "logs/")
    ws.write("base/logs/late.pkl", UNSAFE_PICKLE)
    ws.write("1.0/README.md", "A card.")
    ws.write("1.0/model.fp16.safetensors", safetensors(b"half"))
    child = release(ws, "1.0", "--parent", base.model)
    (child.model / "model.fp16.safetensors").unlink()
    desk = Desk(child, "--parent", base.model, "--allow-missing")
    ran = desk.run()
    assert ran.code == 1 and decision(ran.json) == decision(desk.page_one)
    assert ran.json["missing"] == ["model.fp16.safetensors"]
    assert "missing" not in desk.run(without=["--allow-missing"]).json


UNKNOWN = {"code": "no-such", "message": "", "remedy": "", "effect": "deny"}


def test_bad_inputs_and_flags_get_a_clear_error(ws):
    desk = with_a_baseline(ws)
    for flags in (("--policy", "builtin"), ("--baseline", "none"), ("--log", ws.root)):
        assert (ran := desk.run(*flags)).code == 2 and "report" in ran.text
    folder = desk.run("--passport", desk.ws.passport, without=("--passport", "REPORT.pdf"))
    assert "no PDF report" in folder.text
    assert "goes with" in desk.run("--confirm", "0" * 64, without=["--as-reported"]).text
    whole = desk.pdf.read_bytes()
    for change, code in (
        (lambda _, files: files.pop("baseline.zip"), 3),
        (lambda inputs, _: inputs.update(policy="0" * 64), 3),
        (lambda inputs, _: inputs.update(parents=1), 3),
        (lambda inputs, _: inputs.update(baseline=None), 1),
        (lambda inputs, _: inputs.update(keys=[str(ws.pub)]), 2),
        (lambda inputs, _: inputs.update(later=1), 2),
        (lambda inputs, _: inputs.update(observed={"": {"elsewhere": [UNKNOWN]}}), 2),
    ):
        desk.pdf.write_bytes(whole)
        desk.edit_inputs(change)
        assert desk.run().code == code
