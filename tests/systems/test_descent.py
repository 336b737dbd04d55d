"""Merges, and reviews of code that outlast a release."""

import hashlib
import shutil
from datetime import timedelta

import pytest

from tests.log.builders import ReleaseLog, withdraw
from tests.support import cli
from tests.systems.builders import at, part
from tests.trust.builders import SOON, signer, waive

CODE = "def act():\n    return 1\n"
DIGEST = f"sha256:{hashlib.sha256(CODE.encode()).hexdigest()}"
RISK = signer("risk", "waiver")


@pytest.fixture
def merge(ws):
    ws.write("base/README.md", "---\nlicense: mit\n---\n")
    part(ws, "base", "--version", "1")
    for name in ("maths", "code"):
        release = ws.write("attest.toml", f'license = "{name}-licence"')
        part(ws, name, "--version", "2", "--parent", ws.root / "base", "--release", release)
    return part(ws, "merge", "--parent", ws.root / "maths", "--parent", ws.root / "code/passport")


def test_a_merge_shows_each_ancestor_once(ws, merge):
    part(ws, "merge")  # Signing again keeps them.
    ancestors = merge.verify("--parent", ws.root / "code").json["lineage"]["ancestors"]
    assert [
        [one[key] for key in ("name", "version", "licence", "generation", "files_checked")]
        for one in ancestors
    ] == [
        ["maths", "2", "maths-licence", 1, False],
        ["code", "2", "code-licence", 1, True],
        ["base", "1", "mit", 2, False],
    ]
    assert "base 1, licence mit" in cli("show", merge.model).out
    assert merge.verify("--parent", ws.root / "base").codes == ["parent-mismatch"]


@pytest.mark.parametrize("name", ["maths", "code", "base"])
def test_bad_news_on_any_ancestor_stops_the_merge(ws, merge, name):
    ancestor, log = at(ws, name), ReleaseLog(ws)
    for digest in ("model_digest", "passport_digest"):
        policy = f'[revoked]\npassports = ["{ancestor.verify().json[digest]}"]'
        assert merge.verify(policy=policy).codes == ["parent-revoked"]
    log.publish(merge)
    assert log.verify(merge).code == 0
    withdraw(ancestor)
    log.publish(ancestor)
    assert log.verify(merge).codes == ["parent-withdrawn"]


@pytest.fixture
def reviewed(ws):
    ws.write("v1/agent.py", CODE)
    first = part(ws, "v1")
    waive(first, DIGEST)
    assert first.verify(policy=RISK).code == 0
    return first


@pytest.mark.parametrize("link", ["--baseline", "--parent", "--force"])
def test_reviewed_and_unchanged_code_needs_no_new_waiver(ws, reviewed, link):
    for last, folder in (("v1", "v2"), ("v2", "v3")):
        if link == "--force":
            shutil.copytree(ws.root / last, ws.root / folder)
        ws.write(f"{folder}/agent.py", CODE)
        new = part(ws, folder, *([] if link == "--force" else [link, ws.root / last]))
    ran = new.verify(policy=RISK)
    assert ran.code == 0 and ran.json["waived"][0]["subject"] == "agent.py"
    assert new.verify().codes == ["scan-unexamined"]
    expired = ("--at", (SOON + timedelta(days=1)).isoformat())
    assert new.verify(*expired, policy=RISK).codes == ["scan-unexamined"]


@pytest.mark.parametrize("changed", ["agent.py", "helper.py"])
def test_changed_or_new_code_needs_a_review_of_its_own(ws, reviewed, changed):
    ws.write(f"v1/{changed}", CODE + "# and more\n")
    (reason,) = part(ws, "v1", weights="v2").verify(policy=RISK).json["reasons"]
    assert reason["subject"] == changed


def test_a_waiver_by_name_or_of_a_withdrawn_release_stays_behind(ws, reviewed):
    withdraw(reviewed)
    assert part(ws, "v1", weights="v2").verify(policy=RISK).codes == ["scan-unexamined"]
    waive(reviewed, "agent.py")
    assert part(ws, "v1", weights="v3").verify(policy=RISK).codes == ["scan-unexamined"]


def test_a_digest_must_be_that_of_a_file_of_code(ws, reviewed):
    weights = hashlib.sha256((reviewed.model / "model.safetensors").read_bytes()).hexdigest()
    assert f"{DIGEST[:19]} (agent.py)" in waive(reviewed, f"sha256:{weights}", expect=2).err
