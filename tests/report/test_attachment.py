"""The PDF as an archive: PDF/A, the same bytes each time, and the passport that it carries."""

import html
import io
import json
import shutil
import subprocess
import zipfile

import pypdf
import pytest

from attest.core.common import limits
from tests.report.releases import AT, text_of, written
from tests.support import cli, spawn, tool


def members(pdf):
    (data,) = pypdf.PdfReader(pdf).attachments["passport.zip"]
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(files):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return output.getvalue()


def carrying(folder, *attachments):
    writer = pypdf.PdfWriter()
    writer.add_blank_page(100, 100)
    for data in attachments:
        writer.add_attachment("passport.zip", data)
    writer.write(folder / "other.pdf")
    return folder / "other.pdf"


def verify(reports, pdf, *flags):
    return cli("verify", "--key", reports.ws.pub, "--passport", pdf, "--json", *flags)


def test_verapdf_passes_every_report_as_pdf_a_3a(allowed, denied, crowded, hostile):
    files = [reports.files["pdf"] for reports in (allowed, denied, crowded, hostile)]
    command = [tool("verapdf"), "--format", "text", "-f", "3a", *files]
    done = subprocess.run(command, capture_output=True, text=True)
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["PASS"] * 4, done


def test_the_pdf_verifies_with_the_model_and_says_what_was_checked(allowed):
    ran = verify(allowed, allowed.files["pdf"], allowed.ws.model)
    assert (ran.code, ran.json["weights_checked"]) == (0, True)
    assert ran.json["passport_digest"] == allowed.ws.verify().json["passport_digest"]
    assert "not its printed pages" in ran.json["notes"][0]
    assert "check the attachment, not the printed pages" in allowed.text("pdf")


def test_the_pdf_alone_verifies_only_with_skip_model(allowed):
    assert verify(allowed, allowed.files["pdf"]).code == 2
    ran = verify(allowed, allowed.files["pdf"], "--skip-model")
    assert (ran.code, ran.json["weights_checked"]) == (0, False)


def test_the_pdf_catches_other_weights_and_another_signer(allowed, ws):
    ws.write("model/config.json", "{}")
    assert verify(allowed, allowed.files["pdf"], ws.model).code == 3
    other = cli("verify", "--skip-model", "--passport", allowed.files["pdf"], "--key", ws.pub)
    assert other.code == 3


def test_the_pdf_carries_the_endorsements_and_the_denial(denied):
    policy = ("--policy", denied.ws.root / "policy.toml", "--at", AT)
    ran = verify(denied, denied.files["pdf"], "--skip-model", *policy)
    printed = json.loads(denied.files["json"].read_text())["verification"]
    assert ran.code == 1 and len(ran.json["endorsements"]) == 4
    assert ran.json["reasons"] == printed["reasons"]


def test_withheld_originals_are_absent_and_listed(allowed, tmp_path):
    ws, pdf = allowed.ws, tmp_path / "withheld.pdf"
    assert b"A trade secret." in members(allowed.files["pdf"]).values()
    assert cli("report", ws.model, "--key", ws.pub, "--out", pdf, "--withhold-originals").code == 0
    assert not [name for name in members(pdf) if "/evidence/" in name]
    ran = verify(allowed, pdf, ws.model)
    assert ran.code == 0 and all(item["withheld"] for item in ran.json["evidence"])
    assert "Originals withheld" in ran.text and "Originals withheld" in text_of(pdf)


@pytest.mark.parametrize("part", ["records/", "evidence/", "attachments/", "SHA256SUMS"])
def test_a_changed_file_in_the_attachment_is_named(allowed, tmp_path, part):
    files = members(allowed.files["pdf"])
    assert verify(allowed, carrying(tmp_path, zipped(files)), "--skip-model").code == 0
    name = next(name for name in files if part in name)
    files[name] += b" "
    ran = verify(allowed, carrying(tmp_path, zipped(files)), "--skip-model")
    assert ran.code == 3 and name.removeprefix("passport/") in ran.text


@pytest.mark.parametrize("change", ["dropped-record", "added-file", "same-name", "truncated"])
def test_a_reshaped_attachment_is_not_authentic(allowed, tmp_path, change):
    files = members(allowed.files["pdf"])
    if change == "dropped-record":
        del files[next(name for name in files if "records/" in name)]
    elif change == "added-file":
        files["passport/../note.txt"] = b"x"
    elif change == "same-name":
        files["SHA256SUMS"] = files["passport/SHA256SUMS"]
    data = zipped(files)[: -100 if change == "truncated" else None]
    assert verify(allowed, carrying(tmp_path, data), "--skip-model").code == 3


@pytest.mark.parametrize("count", [0, 2])
def test_a_pdf_must_carry_exactly_one_passport(allowed, tmp_path, count):
    pdf = carrying(tmp_path, *[zipped(members(allowed.files["pdf"]))] * count)
    ran = verify(allowed, pdf, "--skip-model")
    assert ran.code == 2 and f"has {count} attachments" in ran.text


def test_a_truncated_pdf_is_a_clear_error(allowed, ws):
    cut = ws.write("cut.pdf", allowed.files["pdf"].read_bytes()[:2_000])
    ran = verify(allowed, cut, "--skip-model")
    assert ran.code == 2 and "cannot be read as a PDF" in ran.text


def test_an_attachment_may_not_expand_past_the_limit(allowed, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_BYTES", limits.MIB)
    files = {**members(allowed.files["pdf"]), "passport/evidence/big": bytes(2 * limits.MIB)}
    ran = verify(allowed, carrying(tmp_path, zipped(files)), "--skip-model")
    assert (ran.code, ran.codes) == (2, ["limit-exceeded"])


def test_the_stream_that_holds_it_may_not_inflate_past_the_limit(allowed, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", 1_000)
    ran = verify(allowed, allowed.files["pdf"], "--skip-model")
    assert (ran.code, ran.codes) == (2, ["limit-exceeded"])


def test_a_passport_too_large_to_attach_names_the_way_out(allowed, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", 1_000)
    ran = cli("report", allowed.ws.model, "--key", allowed.ws.pub, "--out", tmp_path / "r.pdf")
    assert ran.code == 2 and "--withhold-originals" in ran.text
    assert not list(tmp_path.iterdir())


def test_the_pdf_is_made_again_byte_for_byte_from_its_own_attachment(denied, tmp_path):
    """In another process, folder and time zone, from a copy of the model."""
    shutil.copytree(denied.ws.model, tmp_path / "copy", ignore=shutil.ignore_patterns("passport"))
    flags = ("--key", denied.ws.pub, "--policy", denied.ws.root / "policy.toml", "--at", AT)
    env = {"TZ": "Asia/Tokyo", "PYTHONHASHSEED": "7", "SOURCE_DATE_EPOCH": "12345"}
    source = ("copy", "--passport", denied.files["pdf"])
    assert spawn("report", *source, *flags, "--out", "again.pdf", env=env, cwd=tmp_path).code == 0
    assert (tmp_path / "again.pdf").read_bytes() == denied.files["pdf"].read_bytes()


@pytest.mark.parametrize("ending", ["html", "md", "json", "cdx.json"])
def test_other_formats_depend_only_on_passport_policy_and_time(ws, ending):
    ws.sign()
    first = written(ws, ending).read_bytes()
    assert written(ws, ending).read_bytes() == first
    assert written(ws, ending, "--at", "2031-01-01").read_bytes() != first
    assert written(ws, ending, policy="[model-scan]\nfail_at = 'low'").read_bytes() != first


def test_the_printed_steps_check_the_report_without_attest(allowed, tmp_path):
    source = allowed.files["html"].read_text()
    steps = source.partition("<h3>Without attest")[2].partition("<pre>")[2].partition("</pre>")[0]
    unpack = "pdfdetach -saveall REPORT.pdf && unzip passport.zip"
    assert unpack in allowed.text("pdf")
    for name in ("pdfdetach", "unzip", "cosign", "sha256sum"):
        (tmp_path / name).symlink_to(tool(name))
    shutil.copy(allowed.files["pdf"], tmp_path / "REPORT.pdf")
    shutil.copy(allowed.ws.pub, tmp_path / "SIGNER.pub")
    shutil.copytree(allowed.ws.model, tmp_path / "MODEL")
    done = subprocess.run(
        [tool("bash"), "-ec", f"{unpack}\n{html.unescape(steps)}"],
        cwd=tmp_path,
        env={"PATH": str(tmp_path), "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert allowed.ws.verify().json["model_digest"] in done.stdout
    assert "model.safetensors: OK" in done.stdout and "Verified OK" in done.stderr
