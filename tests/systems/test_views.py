"""The tree in `show`, `diff`, `status`, `init` and the reports."""

import hashlib
import json
import shutil

import pytest

from tests.log.builders import copied, withdraw
from tests.support import cli, package
from tests.systems.builders import HOSTED, against, at, measure, part, refuse, scores, sign

ACCEPT = "accept_hosted = true\n"


def status(ws, *flags, policy=None):
    return cli("status", ws.root, "--key", ws.pub, *ws._policy(policy), *flags)


def test_show_has_the_tree_with_later_endorsements(rag, guard):
    sign(rag, toml=HOSTED)
    refuse(guard)
    said = cli("show", rag.model).out
    assert all(word in said for word in ("embedder", "guard 1", "It lets abuse in", "HOSTED"))


def test_diff_says_what_became_of_each_component(ws, rag):
    part(ws, "rag/guard", evidence=[scores(ws, 0.9)])
    part(ws, "rag/old")
    sign(rag)
    last = copied(rag, "last")
    shutil.rmtree(rag.model / "old")
    part(ws, "rag/new")
    part(ws, "rag/guard", "--version", "2", weights="next", evidence=[scores(ws, 0.6)])
    sign(rag)
    said = cli("diff", last.model, rag.model).out
    for line in (
        "embedder  unchanged",
        "guard  replaced: guard -> guard 2",
        "old  removed",
        "new  added",
    ):
        assert line in said
    assert "worse: evaluation  answers accuracy: 0.9 -> 0.6" in said


def test_status_lists_components_under_their_system(ws, rag, guard):
    sign(rag)
    withdraw(guard)
    (row,) = status(ws, "--json", policy='model_name = "rag"').json["releases"]
    assert [(held["name"], held["verdict"]) for held in row["components"]] == [
        ("embedder", "holds"),
        ("guard", "withdrawn"),
    ]
    assert "- guard: guard 1  withdrawn" in status(ws).out


def test_status_finds_a_package_in_a_components_evidence(ws, rag, guard):
    bill = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "components": [{"type": "library", "name": "lz4", "version": "1"}],
    }
    guard.endorse("--evidence", ws.write("guard.cdx.json", bill))
    sign(rag)
    for name, match in (("lz4", "yes"), ("torch", "unknown")):
        assert status(ws, "--package", name, "--json").json["releases"][0]["match"] == match


@pytest.mark.parametrize("by", ["model_digest", "passport_digest", "file"])
def test_uses_finds_all_that_holds_or_descends_from_a_model(ws, rag, guard, by):
    sign(rag)
    part(ws, "twin", weights="guard")
    part(ws, "tuned", "--parent", guard.model)
    part(ws, "other")
    part(ws, "merged", "--parent", ws.root / "other", "--parent", ws.root / "tuned")
    part(ws, "distilled", "--parent", rag.model)
    shutil.copytree(ws.root / "merged", ws.root / "shop/judge")
    sign(at(ws, "shop"))
    file = hashlib.sha256((guard.model / "model.safetensors").read_bytes()).hexdigest()
    digest = (guard.verify().json | {"file": file})[by]
    for given in (digest, f"sha256:{digest[:12].upper()}"):
        found = status(ws, "--uses", given, "--json").json
        assert {row["name"]: row["answers"][0]["details"][0] for row in found["releases"]} == {
            "rag": "its component guard holds those weights",
            "twin": "it holds those weights",
            "tuned": "it descends from that model",
            "merged": "it descends from that model",
            "distilled": "it descends from that model",
            "shop": "its component judge descends from that model",
        }
    strange = status(ws, "--uses", "0" * 64, "--json").json
    assert {row["match"] for row in strange["releases"]} == {"unknown"} and strange["left_out"] == 3
    assert status(ws, "--uses", "guard").code == 2


def test_init_fits_a_system_and_its_commands_work(ws, rag, guard, monkeypatch):
    sign(guard, "--upstream", "acme/guard")
    measure(rag)
    monkeypatch.chdir(ws.root)
    commands = cli("init", "rag").out.partition("\nNext\n")[2].splitlines()
    assert [cli(*line.split()[1:]).code for line in commands] == [0, 0, 0]
    policy = (ws.root / "policy.toml").read_text()
    assert "[components.guard]" in policy and 'accept_upstream = ["hf://acme/guard"]' in policy


def report(rag, name, *flags):
    policy = rag._policy(ACCEPT)
    ran = cli(
        "report", *flags, "--key", rag.pub, *policy, "--at", "2030-01-01", "--out", rag.root / name
    )
    assert (rag.root / name).exists(), ran.text
    return rag.root / name


@pytest.mark.parametrize("name", ["report.html", "report.md"])
def test_the_report_shows_the_tree_and_text_stays_text(rag, name):
    sign(rag, toml=HOSTED + '[[components]]\npath = "rag/guard"\nrole = "<img src=x>|"\n')
    text = report(rag, name, rag.model).read_text()
    assert "The parts of this system" in text and "guard 1" in text and "<img src=x>|" not in text
    assert "chat" in text and "weights cannot be checked" in text


def test_cyclonedx_has_the_tree_and_is_valid(ws, rag):
    part(ws, "base", "--release", ws.write("base.toml", 'licence = "mit"'))
    part(ws, "rag/guard", "--parent", ws.root / "base")
    sign(rag, toml=HOSTED)
    text = report(rag, "report.cdx.json", rag.model).read_text()
    version = package("cyclonedx.schema").SchemaVersion.V1_6
    assert (
        package("cyclonedx.validation.json").JsonStrictValidator(version).validate_str(text) is None
    )
    bom = json.loads(text)
    used = [one["bom-ref"] for one in (*bom["components"], *bom["services"])]
    assert bom["dependencies"][0] == {"ref": "model", "dependsOn": used} and len(used) == 3
    (base,) = bom["components"][1]["pedigree"]["ancestors"]
    assert (base["name"], base["licenses"]) == ("base", [{"license": {"name": "mit"}}])


def test_a_pdf_carries_what_a_component_gained_since_the_system_was_signed(rag, guard):
    sign(rag)
    refuse(guard)
    pdf = report(rag, "report.pdf", "--skip-model", rag.model)
    shutil.rmtree(rag.model)
    alone = ("--skip-model", "--passport", pdf)
    assert against(cli("verify", *alone, "--key", rag.pub, "--json")) == [
        ("guard", "release-refused")
    ]
    assert report(rag, "again.pdf", *alone).read_bytes() == pdf.read_bytes()
