"""A sealed PDF: other tools accept it, and `verify` says whether it holds and whose it is."""

import asyncio
import io
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pypdf
import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from pyhanko.pdf_utils import generic
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign import PdfSignatureMetadata, sign_pdf
from pyhanko.sign.fields import SigFieldSpec

import attest
from attest.authentic.public_keys import fingerprint, public_pem
from attest.signing.choosing import open_key
from attest.signing.seal import Sealer
from tests.report.releases import AT, pages, plain, poppler, run, signer, written
from tests.report.test_attachment import carrying, members, zipped
from tests.signing.standins import PEM, Authority, TimestampAuthority, common_name, key_usage
from tests.support import ROOT, Workspace, cli, spawn, tool

pytestmark = pytest.mark.filterwarnings("ignore:DSA is deprecated")


def certify(ws, key, use="content_commitment", **validity):
    """A chain file with the root first, and the root's own file."""
    root = Authority("test root")
    draft = root.draft(common_name("Test Sealer"), open_key(key).public_key, **validity)
    leaf = draft.add_extension(key_usage(use), critical=True).sign(root.key, hashes.SHA256())
    top = root.certificate.public_bytes(PEM)
    return ws.write("chain.pem", top + leaf.public_bytes(PEM)), ws.write("root.pem", top)


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    """`path` is a whole report, sealed by the release key with a certificate and a timestamp.
    `bare` is a one-line report, which is quicker to check, and `data` is that with a seal."""
    ws = Workspace(tmp_path_factory.mktemp("sealed"))
    plain(ws)
    chain, root = certify(ws, ws.key)
    with TimestampAuthority(ws.root / "tsa") as tsa:
        ran, out = run(ws, "pdf", "--seal", ws.key, "--seal-cert", chain, "--tsa", tsa.url)
    assert ran.code == 0 and "Sealed with key" in ran.out and "self-issued" not in ran.out, ran.text
    path = out.rename(ws.root / "whole.pdf")
    look = ws.write("look/report.html.j2", "<h1>ALLOWED</h1>").parent
    bare = written(ws, "pdf", "--templates", look).read_bytes()
    roots = {"root": root, "tsa_root": tsa.root}
    return SimpleNamespace(ws=ws, path=path, bare=bare, data=seal(bare, ws.key), **roots)


@pytest.fixture
def verify(sealed, tmp_path):
    def check(data, *flags):
        (pdf := tmp_path / "given.pdf").write_bytes(data)
        common = ("--skip-model", "--json", "--key", sealed.ws.pub)
        return cli("verify", *common, "--passport", pdf, *flags)

    return check


def of_pages(ran):
    assert ran.code == 0, ran.text
    return [code for code in ran.json["note_codes"] if code.startswith(("seal", "attachment"))]


def seal(data, key):
    return Sealer(open_key(key), None, None).seal(data)


def amended(data, change):
    writer, output = IncrementalPdfFileWriter(io.BytesIO(data)), io.BytesIO()
    change(writer)
    writer.write(output)
    return output.getvalue()


def paint(writer):
    white = generic.StreamObject(stream_data=b"1 1 1 rg 0 600 595 200 re f")
    writer.add_stream_to_page(0, writer.add_object(white))


def swap_passport(writer):
    """For one that verifies, so that only the seal can object."""
    names = writer.root["/Names"]["/EmbeddedFiles"]["/Names"]
    place = names[list(names).index("passport.zip") + 1]["/EF"].raw_get("/F")
    other = zipped(members(writer.prev.stream))
    writer.objects[place.generation, place.idnum] = generic.StreamObject(stream_data=other)


def hide_seal(writer):
    del writer.root["/AcroForm"]
    writer.update_root()


def reviewed(data, page=0, box=None, name="Review"):
    reviewer = Sealer(open_key(ec.generate_private_key(ec.SECP256R1())), None, None)
    writer, field = IncrementalPdfFileWriter(io.BytesIO(data)), SigFieldSpec(name, page, box)
    about = PdfSignatureMetadata(field_name=name)
    return sign_pdf(writer, about, reviewer, new_field_spec=field).getvalue()


def resaved(data):
    output = io.BytesIO()
    pypdf.PdfWriter(clone_from=io.BytesIO(data)).write(output)
    return output.getvalue()


def pyhanko(path, *roots):
    trust = [argument for root in roots for argument in ("--trust", root)]
    program = Path(sys.executable).with_name("pyhanko")
    command = [
        program,
        "sign",
        "validate",
        "--trust-replace",
        "--no-revocation-check",
        *trust,
        path,
    ]
    return subprocess.run(command, capture_output=True, text=True, cwd=path.parent)


def test_verapdf_pdfsig_and_pyhanko_accept_a_seal(sealed, ws):
    own = ws.write("own.pdf", seal(sealed.bare, ws.key))
    command = [tool("verapdf"), "--format", "text", "-f", "3b", sealed.path, own]
    done = subprocess.run(command, capture_output=True, text=True)
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["PASS"] * 2, done
    for path in (sealed.path, own):
        said = poppler("pdfsig", "-nocert", path)
        for line in ("ETSI.CAdES.detached", "Total document signed", "Signature is Valid."):
            assert line in said
    done = pyhanko(sealed.path, sealed.root, sealed.tsa_root)
    assert done.returncode == 0, done
    assert "INTACT:TRUSTED,TIMESTAMP_TOKEN<INTACT:TRUSTED>,UNTOUCHED" in done.stdout
    (signature,) = PdfFileReader(io.BytesIO(own.read_bytes())).embedded_signatures
    done = pyhanko(own, ws.write("own.der", signature.signer_cert.dump()))
    assert done.returncode == 0 and "INTACT:TRUSTED,UNTOUCHED" in done.stdout, done


def test_a_seal_by_the_release_key_vouches_for_the_pages(sealed, verify, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it used the network"))
    data = sealed.path.read_bytes()
    ran = verify(data, "--sealed-by", sealed.ws.pub)
    assert of_pages(ran) == ["seal-trusted"] and "Pass --tsa-root" in ran.json["notes"][0]
    assert ran.json["signer"]["key"][:16] in ran.json["notes"][0]
    assert "UTC (proven)" in verify(data, "--tsa-root", sealed.tsa_root).json["notes"][0]
    assert verify(data, "--tsa-root", sealed.root).codes == ["timestamp-invalid"]


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda data: amended(data, paint), id="page-painted"),
        pytest.param(lambda data: reviewed(amended(data, paint)), id="painted-then-signed"),
        pytest.param(lambda data: amended(data, swap_passport), id="passport-swapped"),
        pytest.param(lambda data: amended(data, hide_seal), id="seal-hidden"),
        pytest.param(lambda data: data.replace(b"%PDF-1.7", b"%PDF-1.6"), id="one-byte"),
        pytest.param(lambda data: data + b"9 0 obj null endobj\n" + data[-30:], id="bytes-added"),
        pytest.param(lambda data: reviewed(data, 0, (40, 600, 550, 800)), id="stamp-over-text"),
        resaved,
    ],
)
def test_a_change_after_sealing_is_not_authentic(sealed, verify, change):
    ran = verify(change(sealed.data))
    assert (ran.code, ran.codes) == (3, ["seal-broken"]), ran.text


def test_a_reviewers_signature_is_no_change(sealed, verify):
    assert of_pages(verify(reviewed(sealed.data))) == ["seal-trusted", "seal-countersigned"]
    once = reviewed(sealed.path.read_bytes())
    ran = verify(reviewed(once, 1, (2, 2, 150, 20), "Second"), "--sealed-by", sealed.ws.pub)
    assert "2 other signatures" in ran.text and "blank space on page 2" in ran.text


def test_a_stripped_seal_never_reads_as_sealed(sealed, verify):
    for data in (sealed.bare, reviewed(amended(sealed.bare, paint))):
        assert of_pages(verify(data)) == ["attachment-only"]
        ran = verify(data, "--sealed-by", sealed.ws.pub)
        assert (ran.code, ran.codes) == (3, ["seal-missing"])
    with pytest.raises(attest.NotAuthentic, match="not a sealed PDF"):
        attest.verify(sealed.ws.model, key=sealed.ws.pub, sealed_by=sealed.ws.pub)


def test_edited_pages_under_a_strangers_seal_are_not_vouched_for(sealed, verify, ws):
    forged = seal(amended(sealed.bare, paint), ws.key)
    ran = verify(forged)
    assert of_pages(ran) == ["seal-untrusted"]
    assert fingerprint(open_key(ws.key).public_key) in ran.json["notes"][0]
    assert verify(forged, "--sealed-by", sealed.ws.pub).codes == ["seal-missing"]


def test_only_the_verifier_says_who_may_seal(sealed, verify, ws):
    key, approver = signer(ws, "risk", "approver")
    data, pub = seal(sealed.bare, key), ws.root / "risk.pub"
    revoked = f'[revoked]\nkeys = ["{pub}"]\n'
    for policy, code in (
        (approver, "seal-trusted"),
        (approver.replace("approver", "evidence"), "seal-untrusted"),
        (approver + "retired = 2020-01-01\n", "seal-untrusted"),
        (approver + revoked, "seal-untrusted"),
    ):
        assert of_pages(verify(data, "--policy", ws.write("policy.toml", policy))) == [code]
    assert verify(data, "--policy", ws.root / "policy.toml", "--sealed-by", pub).code == 3


def test_every_type_of_key_seals_even_inside_an_event_loop(sealed, verify, ws):
    async def in_a_notebook(key):
        return seal(sealed.bare, key)

    ed, p384 = ed25519.Ed25519PrivateKey.generate(), ec.generate_private_key(ec.SECP384R1())
    for key in (attest.SigningKey(ed.public_key(), ed.sign), p384):
        pub = ws.write("sealer.pub", public_pem(open_key(key).public_key))
        ran = verify(asyncio.run(in_a_notebook(key)), "--sealed-by", pub)
        assert of_pages(ran) == ["seal-trusted"]


def test_a_pdf_that_only_carries_a_sealed_one_is_unsealed(sealed, verify, tmp_path):
    writer = pypdf.PdfWriter(clone_from=carrying(tmp_path, zipped(members(sealed.path))))
    writer.add_attachment("earlier.pdf", sealed.data)
    writer.write(output := io.BytesIO())
    assert of_pages(verify(output.getvalue())) == ["attachment-only"]


def test_the_function_seals_and_says_what_a_self_issued_certificate_proves(ws):
    ws.sign()
    look = ws.write("look/report.html.j2", "<p>{{ title }}</p>").parent
    common = {"key": ws.pub, "at": AT, "templates": look}
    made = attest.report(ws.model, out=ws.root / "s.pdf", seal=ws.key, **common)
    assert "not who holds the key" in made.notes[-1] and pages(ws.root / "s.pdf") == ["model"]
    attest.report(ws.model, passport=made.path, out=ws.root / "again.pdf", **common)
    assert Path(made.path).read_bytes().startswith((ws.root / "again.pdf").read_bytes())
    ran = spawn("verify", ws.model, "--key", ws.pub, "--passport", made.path)
    assert (ran.code, ran.err) == (0, "") and "as sealed by" in ran.out


@pytest.mark.parametrize("module", ["attest.authentic.seal", "attest.signing.seal"])
def test_importing_pyhanko_prints_no_warning(module):
    argv = [sys.executable, "-c", f"import {module}"]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_what_cannot_seal_is_refused_before_the_model_is_read(ws):
    def refusal(*flags, ending="pdf"):
        ran, out = run(ws, ending, *flags)
        assert ran.code == 2 and not out.exists()
        return " ".join(ran.text.split())

    with_certificate = ("--seal", ws.key, "--seal-cert")
    assert "Only a PDF" in refusal("--seal", ws.key, ending="html")
    assert "go with --seal" in refusal("--seal-cert", ws.pub)
    assert "not an http" in refusal("--seal", ws.key, "--tsa", "nowhere")
    assert "holds no certificate" in refusal(*with_certificate, ws.pub)
    for key, how, said in (
        (ws.keypair("other")[0], {}, "is for the sealing key"),
        (ws.key, {"end": timedelta(hours=-1)}, "valid only from"),
        (ws.key, {"use": "key_agreement"}, "does not allow signing"),
    ):
        assert said in refusal(*with_certificate, certify(ws, key, **how)[0])


def test_an_authority_that_fails_gives_no_seal(sealed, ws):
    with TimestampAuthority(ws.root / "tsa") as tsa:
        tsa.fault = "other-data"
        with pytest.raises(attest.InputError, match="gave no timestamp"):
            Sealer(open_key(ws.key), None, tsa.url).seal(sealed.bare)


def test_an_unsealed_pdf_does_not_load_pyhanko(sealed, ws):
    flags = ("--key", sealed.ws.pub, "--passport", ws.write("bare.pdf", sealed.bare))
    ran = spawn("verify", "--skip-model", *flags, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert ran.code == 0 and "pypdf" in ran.err and "pyhanko" not in ran.err
