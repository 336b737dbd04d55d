"""A scan of too many files to list is bound by the model's digest, and judged as strictly."""

import pytest

from attest.core.common import limits
from attest.core.evidence.kinds.model_scan.coverage import uncovered
from attest.core.evidence.kinds.model_scan.scan import ModelScan
from attest.core.formats.manifest import Manifest
from attest.core.inventory.inventory import Inventory
from attest.models.hashed import hash_model
from tests.scan.builders import PLAIN, record, scan
from tests.support import UNSAFE_PICKLE

LONG = "x" * 200


@pytest.fixture(params=[("txt", b"text"), ("pkl", PLAIN)], ids=["data", "pickles"])
def many(request, ws, monkeypatch):
    monkeypatch.setattr(limits, "SCAN_LISTING_BYTES", 1000)
    suffix, content = request.param
    ws.write("model/head.pkl", PLAIN)
    for number in range(50):
        ws.write(f"model/{number}{LONG}.{suffix}", content)
    return ws


def test_the_record_does_not_grow_with_the_files_that_pass(many, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 1200)
    many.sign("--scan", "--no-reward-training", evidence=[])
    ran = many.verify(policy='require_digest = ["model-scan"]')
    assert (ran.code, ran.json["evidence"][0]["binding"]) == (0, "digest")


@pytest.mark.parametrize(
    ("name", "content", "codes"),
    [
        ("more.txt", b"text", []),
        ("bad.pkl", UNSAFE_PICKLE, ["scan-finding"]),
        ("modeling.py", b"import os\n", ["scan-unexamined"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_among_many_is_judged_as_any_other(many, name, content, codes):
    many.write(f"model/{name}", content)
    many.sign("--scan", "--no-reward-training", evidence=[])
    ran = many.verify()
    assert (ran.code, set(ran.codes)) == (int(bool(codes)), set(codes))


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("cut.pkl", PLAIN[:-5], "model-file-damaged"),
        ("setup", b"#!/bin/sh\n", "scan-unexamined"),
    ],
)
def test_a_flaw_among_them_is_denied_once(many, name, content, code):
    many.write(f"model/{name}", content)
    many.sign("--scan", "--no-reward-training", evidence=[])
    assert [reason["code"] for reason in many.verify().json["reasons"]] == [code]


@pytest.mark.parametrize("name", ["config.json", "head.pkl", "added.txt"])
def test_it_fails_on_a_model_that_differs_in_any_file(many, name):
    assert scan(many)["verdict"] == "pass"
    many.write(f"model/{name}", PLAIN + b"other")
    many.sign("--no-reward-training", evidence=[many.root / "scan.json"])
    assert "evidence-for-other-model" in many.verify().codes


def test_a_file_that_was_not_searched_is_not_covered_whatever_it_becomes(many):
    scan(many)
    assert record(many)["model_digest"]
    found = ModelScan.model_validate_json((many.root / "scan.json").read_bytes())
    files = dict(hash_model(many.model).manifest.files)
    assert not uncovered([found], Inventory(Manifest(files)))
    files["config.json"] = files["config.json"]._replace(type="pickle")
    assert "config.json" in {
        reason.subject for reason in uncovered([found], Inventory(Manifest(files)))
    }
