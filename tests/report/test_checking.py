"""A PDF is enough by itself: what it carries, and the commands that its appendix prints."""

import html
import io
import random
import re
import shlex
import shutil

import pypdf
import pytest

from tests.report.releases import AT, offer, poppler, sign, signer, written
from tests.report.test_attachment import members
from tests.support import cli

APPENDIX_ONLY = '<style>{% include "report.css" %}</style>{% include "checking.html.j2" %}'
_COMMAND = re.compile(r"attest (?:verify|report) (?=MODEL|--)(?:.*\\\n)*.*")


def printed(report):
    """Each command's arguments, as a shell reads them."""
    return [shlex.split(one.replace("\\\n", ""))[1:] for one in printed_text(report)]


def printed_text(report):
    if report.suffix == ".pdf":
        text = poppler("pdftotext", "-raw", report, "-")
    else:
        text = html.unescape("\n".join(re.findall("<pre>(.*?)</pre>", report.read_text(), re.S)))
    return _COMMAND.findall(text)


def attached(pdf):
    return {name: data for name, (data,) in pypdf.PdfReader(pdf).attachments.items()}


def quick_pdf(ws, *flags, policy=None):
    look = ws.write("look/report.html.j2", APPENDIX_ONLY).parent
    return written(ws, "pdf", "--templates", look, *flags, policy=policy)


@pytest.fixture
def desk(ws, monkeypatch):
    """A release with a parent, and an auditor's folder with copies under the printed names."""
    ws.sign("--out", ws.root / "base-passport")
    shutil.copytree(ws.model, ws.root / "base")
    ws.sign("--parent", ws.root / "base-passport")
    _, policy = signer(ws, "risk", "approver")
    policy += f'[[signers]]\nname = "ci"\nkey = "{ws.pub}"\nroles = ["release", "evidence"]\n'
    ws.write("rules.toml", policy)
    folder = ws.write("desk/policy.toml", policy).parent
    copies = {"MODEL": ws.model, "PASSPORT": ws.passport, "PARENT_MODEL": ws.root / "base"}
    copies |= dict.fromkeys(("PARENT", "BASELINE"), ws.root / "base-passport")
    for name, source in copies.items():
        shutil.copytree(source, folder / name)
    shutil.copy(ws.pub, folder / "SIGNER.pub")
    monkeypatch.chdir(ws.root)
    return folder


def repeats(desk, report, monkeypatch):
    monkeypatch.chdir(desk)
    verify, again = printed(report)
    assert cli(*verify).code in (0, 1)
    assert (ran := cli(*again)).code == 0, ran.text
    return (desk / f"again{report.suffix}").read_bytes() == report.read_bytes()


@pytest.mark.parametrize(
    "flags",
    [
        "--key release.pub",
        "--policy rules.toml",
        "--policy rules.toml --key release.pub --skip-model --stage DEV --baseline none",
        "--key release.pub --parent base-passport --baseline base-passport --allow-missing",
        "--policy rules.toml --parent base-passport --parent-model base --at 2030-01-01",
        f'--key release.pub --identity "it\'s {"x" * 150}" --issuer https://issuer.test',
    ],
)
def test_the_printed_command_gives_the_same_page(ws, desk, flags, monkeypatch):
    ws.write("model/passport/._SHA256SUMS", b"\x00\x05\x16\x07\x00\x02\x00\x00" + bytes(18))
    assert (ran := cli("report", "model", "--out", "r.html", *shlex.split(flags))).code == 0, ran
    assert repeats(desk, ws.root / "r.html", monkeypatch)


@pytest.mark.parametrize("withhold", [(), ("--withhold-originals",)])
def test_the_printed_command_gives_the_same_pdf(ws, desk, withhold, monkeypatch):
    ws.write("look/report.html.j2", APPENDIX_ONLY)
    shutil.copytree(ws.root / "look", desk / "TEMPLATES")
    flags = ("--policy", "rules.toml", "--key", ws.keypair("lab")[1], "--templates", "look")
    flags += ("--baseline", "base-passport", "--identity", "a-" * 70, "--issuer", "https://i.test")
    assert cli("report", "model", "--out", desk / "REPORT.pdf", *flags, *withhold).code == 0
    poppler("pdfdetach", "-saveall", "-o", desk, desk / "REPORT.pdf")
    assert bool(list(desk.glob("E1-*.json"))) != bool(withhold)
    assert repeats(desk, desk / "REPORT.pdf", monkeypatch)


def test_the_policy_and_keys_are_attached_and_never_trusted(ws):
    ws.sign()
    risk, policy = signer(ws, "risk", "approver")
    ws.endorse("--sign-off", "Test Approver", "--role", "Risk", "--scope", "All", key=risk)
    pdf = quick_pdf(ws, policy=policy)
    named = ("reference-key-", "reference-policy")
    copies = {data for name, data in attached(pdf).items() if name.startswith(named)}
    assert copies == {policy.encode(), ws.pub.read_bytes(), (ws.root / "risk.pub").read_bytes()}
    verify = ("verify", ws.model, "--passport", pdf, "--json", "--at", AT)
    assert cli(*verify).code == 2
    assert cli(*verify, "--key", ws.root / "risk.pub").codes == ["signer-untrusted"]
    assert cli(*verify, "--key", ws.pub).json["endorsements"][0]["counts"] is False


def test_originals_have_names_are_checked_and_do_not_double_the_size(ws):
    large = random.Random(0).randbytes(2_000_000)
    ws.write("documents/Évaluation (v2) $x.pdf", large)
    release = '[[documents]]\npath = "documents/Évaluation (v2) $x.pdf"\nprovisions = ["55(2)"]\n'
    sign(ws, release + offer(ws, "A small one.", "55(2)"))
    pdf = quick_pdf(ws)
    files, archived = attached(pdf), members(pdf).values()
    assert files["E1-Evaluation_v2_x.pdf"] == large and files["E2-12.md"] == b"A small one."
    assert b"A small one." in archived and pdf.stat().st_size < 1.1 * len(large)
    verify = ("verify", ws.model, "--key", ws.pub, "--passport", pdf, "--json")
    ran = cli(*verify)
    assert ran.code == 0 and not any(item["withheld"] for item in ran.json["evidence"])

    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf.read_bytes()))
    names = writer.root_object["/Names"]["/EmbeddedFiles"]["/Names"]
    names[names.index("E2-12.md") + 1].get_object()["/EF"]["/F"].set_data(b"Another.")
    writer.write(pdf)
    assert cli(*verify).codes == ["passport-changed"]


def test_an_original_too_large_to_name_stays_in_the_archive(ws, monkeypatch):
    monkeypatch.setattr("attest.reporting.formats.attachments._NAMED_BYTES", 5_000)
    sign(ws, offer(ws, "x" * 6_000, "55(2)"))
    pdf = quick_pdf(ws)
    assert b"x" * 6_000 in members(pdf).values() and b"x" * 6_000 not in attached(pdf).values()
