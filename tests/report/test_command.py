"""`attest report` and `attest.report`: when they write, where, and with whose look."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import attest
from tests.report.releases import AT, FORMATS, content, pages, run, sign, text_of, written
from tests.signing.standins_sigstore import IDENTITY
from tests.support import ROOT, cli, reward, spawn, tool

LOGO = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><circle r="9"/></svg>'


def test_a_denied_model_gets_its_report(ws):
    ws.sign(evidence=[reward(random=0.29)])
    ran, out = run(ws, "md")
    assert ran.code == 0 and "DENIED" in ran.out and "**DENIED for production" in out.read_text()


@pytest.mark.parametrize("broken", ["weights", "record", "signer"])
def test_a_broken_file_or_signature_gets_no_report(ws, broken):
    ws.sign()
    if broken == "signer":
        ws.pub = ws.keypair("other")[1]
    else:
        record = next((ws.passport / "records").iterdir())
        (ws.model / "config.json" if broken == "weights" else record).write_text("{}")
    for ending in FORMATS:
        ran, out = run(ws, ending, "--stage", "dev")
        assert ran.code == 3 and not out.exists()


@pytest.mark.parametrize("ending", ["html", "md", "json", "cdx.json"])
def test_skip_model_is_said_in_every_output(ws, ending):
    ws.sign()
    ran, out = run(ws, ending, "--skip-model")
    assert "weights not checked" in ran.out
    assert "weights were not checked" in text_of(out) and "all as signed" not in text_of(out)


def test_a_keyless_release_is_reported_with_its_identity_and_proven_time(ws, sigstore):
    assert cli("sign", ws.model, *sigstore.signing()).code == 0
    assert cli("report", ws.model, *sigstore.trusting(), "--out", ws.root / "r.html").code == 0
    text = text_of(ws.root / "r.html")
    assert IDENTITY in text and "UTC (proven)" in text and "--certificate-identity" in text


def test_a_model_that_is_one_file_gets_its_report_beside_it(ws):
    ws.model = ws.write("q4.gguf", b"GGUF" + bytes(60))
    ws.sign()
    assert "q4.gguf" in text_of(written(ws, "html"))


def test_without_a_model_it_needs_skip_model(ws):
    ws.sign()
    ran = cli("report", "--passport", ws.passport, "--key", ws.pub, "--out", ws.root / "r.md")
    assert ran.code == 2 and "--skip-model" in ran.text


def test_the_function_mirrors_the_command(ws):
    ws.sign(evidence=[reward(random=0.29)])
    result = attest.report(ws.model, key=ws.pub, out=ws.root / "API.CDX.JSON", at=AT)
    data = Path(result.path).read_bytes()
    assert data == written(ws, "cdx.json").read_bytes()
    assert (result.format, result.verification.decision) == ("cyclonedx", "denied")
    assert result.sha256 == hashlib.sha256(data).hexdigest()
    assert result.ai_act.gaps[0].grade == "missing"
    ws.write("model/added.json", "{}")
    with pytest.raises(attest.NotAuthentic):
        attest.report(ws.model, key=ws.pub, out=ws.root / "r.md")


@pytest.mark.parametrize(
    ("out", "said"),
    [
        ("report.txt", ".pdf, .html"),
        ("model/README.md", "would change the model"),
        ("model/config.json", "would change the model"),
        ("model/passport/report.md", "would change the passport"),
    ],
)
def test_a_report_is_not_written_where_it_would_do_harm(ws, out, said):
    ws.sign()
    ran = cli("report", ws.model, "--key", ws.pub, "--out", ws.root / out)
    assert ran.code == 2 and said in ran.text and ws.verify().code == 0


def test_a_report_may_go_in_an_excluded_folder_of_the_model(ws):
    ws.sign("--exclude", "reports/")
    assert cli("report", ws.model, "--key", ws.pub, "--out", ws.model / "reports/r.md").code == 0
    assert ws.verify().code == 0


def test_without_pango_only_the_pdf_is_refused(ws):
    ws.write("broken/weasyprint.py", "print('advice')\nraise OSError('cannot load libpango')")
    env = {"PYTHONPATH": os.pathsep.join((str(ws.root / "broken"), str(ROOT)))}
    assert spawn("sign", ws.model, "--key", ws.key, env=env).code == 0
    common = (ws.model, "--key", ws.pub, "--stage", "dev")
    assert spawn("verify", *common, env=env).code == 0
    ran = spawn("report", *common, "--out", ws.root / "r.pdf", env=env)
    assert ran.code == 2 and "advice" not in ran.text and not (ws.root / "r.pdf").exists()
    assert "libpango-1.0-0" in ran.text and "report.html" in ran.text
    assert spawn("report", *common, "--out", ws.root / "r.html", env=env).code == 0


def test_a_character_that_no_font_has_is_spelt_out(ws):
    sign(ws, 'name = "odd-\U0010fffd"')
    ws.write("look/report.html.j2", "<p>{{ title }}</p>")
    ran, out = run(ws, "pdf", "--templates", ws.root / "look")
    assert pages(out) == ["odd-[U+10FFFD]"] and "No installed font has U+10FFFD" in ran.out


def test_templates_override_by_name_and_keep_the_rest(ws):
    ws.sign()
    ws.write("look/brand.css", ":root { --brand: #5b2a86; }")
    ws.write("look/logo.svg", LOGO)
    ws.write("look/logo.html.j2", """<img src="{{ asset('logo.svg') }}" alt="">""")
    ws.write("look/people.html.j2", '{% include "default/people.html.j2" %}<p>Internal only</p>')
    source = written(ws, "html", "--templates", ws.root / "look").read_text()
    for said in ("#5b2a86", 'src="data:image/svg+xml;base64,', "Internal only", "Lineage"):
        assert said in source


def test_a_template_of_ones_own_still_escapes_and_embeds_in_a_pdf(ws):
    sign(ws, 'name = "<b>x</b>"')
    ws.write("look/logo.svg", LOGO)
    ws.write("look/report.html.j2", """<img src="{{ asset('logo.svg') }}">{{ title }}""")
    assert pages(written(ws, "pdf", "--templates", ws.root / "look")) == ["<b>x</b>"]


@pytest.mark.parametrize(
    ("name", "template", "said"),
    [
        ("notes.txt", "", "not a folder that holds a template"),
        ("logo.html.j2", "\n{% if %}", "logo.html.j2, line 2"),
        ("logo.html.j2", "{{ nonesuch }}", "nonesuch"),
        ("logo.html.j2", "{{ 1 / 0 }}", "ZeroDivisionError"),
        ("logo.html.j2", "{{ asset('../outside.svg') }}", "which is not in"),
    ],
)
def test_a_mistake_in_a_template_is_a_clear_error(ws, name, template, said):
    ws.sign()
    ws.write("outside.svg", LOGO)
    ws.write(f"look/{name}", template)
    ran, out = run(ws, "html", "--templates", ws.root / "look")
    assert ran.code == 2 and said in " ".join(ran.text.split()) and not out.exists()


def test_the_sample_release_is_allowed_and_labelled(tmp_path):
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    script = [tool("bash"), ROOT / "tests/sample_release/run.sh", tmp_path / "out"]
    done = subprocess.run(script, capture_output=True, text=True, env={**os.environ, "PATH": path})
    assert done.returncode == 0, done.stderr
    first = pages(tmp_path / "out/report.pdf")[0]
    assert "ALLOWED for production" in first and "Sample data, not measurements" in first
    assert "…" not in first


def test_a_report_is_the_same_wherever_the_base_lies(ws):
    ws.write("model/README.md", "# Base")
    ws.write("model/model.safetensors.index.json", '{"weight_map": {"w": "absent.safetensors"}}')
    ws.sign()
    base = shutil.copytree(ws.model, ws.root / "base")
    (base / "README.md").unlink()
    ws.sign("--force", "--parent", base)
    here, there = (
        content(ws, "--parent", place, "--allow-missing")
        for place in (base, shutil.copytree(base, ws.root / "elsewhere"))
    )
    assert here == there
    result = here["verification"]
    assert any(reason["message"].startswith("The base: ") for reason in result["reasons"])
    assert result["notes"][result["note_codes"].index("base-files-missing")][:10] == "The base: "
    assert {"code": "noted", "text": "Noted in section 2: absent base files."} in here["notices"]
