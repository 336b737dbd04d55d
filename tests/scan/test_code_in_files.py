"""Code that nobody can judge belongs to the file, so no weaker scan clears it."""

import pytest

from tests.released.first_release import old  # noqa: F401
from tests.scan.builders import PLAIN, WAIVERS, scan, waive_all, waiver_flags, zipped
from tests.support import cli
from tests.support import scan as report

MLMODEL = "flavors:\n  python_function:\n    loader_module: mlflow.sklearn\n"
CODE = {
    "source": {"modeling.py": "import torch\n"},
    "remote class": {"config.json": {"auto_map": {"AutoModel": "example-org/other--m.Model"}}},
    "remote kernel": {"config.json": {"attn_implementation": "example-org/flash-attn"}},
    "template": {"chat_template.jinja": "{{ lipsum.__globals__ }}"},
    "yaml": {"params.yaml": "f: !!python/name:os.system\n"},
    "requirement": {"requirements.txt": "p @ https://example.org/p.whl\n", "MLmodel": MLMODEL},
    "script": {"setup": "#!/bin/sh\necho\n"},
    "graph": {"frozen.dat": b"\x0a\x0e\x0a\x01a\x12\x09WriteFile"},
    "torchscript": {"s.pt": zipped({"a/data.pkl": PLAIN, "a/code/__torch__.py": "def f(): pass"})},
}


@pytest.fixture(params=CODE)
def weaker(request, ws):
    """A model with such code, and a clean report that names every file."""
    for name, content in CODE[request.param].items():
        ws.write(f"model/{name}", content)
    return report(examined={path.name: "other" for path in ws.model.iterdir()})


def test_it_is_denied_under_a_weaker_scan_until_one_waiver(ws, weaker):
    ws.sign("--no-reward-training", evidence=[weaker])
    assert waive_all(ws) == 1


def test_it_is_denied_when_a_weaker_scan_supersedes_ours_until_one_waiver(ws, weaker):
    (ours,) = ws.sign("--scan", "--no-reward-training", "--json", evidence=[]).json["evidence"]
    assert len(ws.verify().json["reasons"]) == 1
    ws.endorse("--evidence", ws.evidence(weaker), "--supersedes", ours["canonical_sha256"])
    assert ws.verify().code == 1


def test_a_policy_that_requires_no_scan_gets_a_note(ws):
    ws.write("model/setup", "#!/bin/sh\necho\n")
    ws.sign(evidence=[])
    ran = ws.verify(policy="require = []")
    assert ran.code == 0 and "can run code: setup" in ran.text


def test_a_scan_of_files_that_the_model_lacks_does_not_satisfy_require(ws):
    ws.sign("--no-reward-training", evidence=[report(examined={"/m/other.pkl": "x"})])
    ran = ws.verify()
    assert ran.codes == ["evidence-missing"] and "other.pkl" in ran.text


@pytest.mark.parametrize(("examined", "code"), [("config.json", 1), ("model.safetensors", 0)])
def test_an_error_is_retired_only_by_a_scan_of_its_file(ws, examined, code):
    first = report(errors=["model.safetensors: cut short"])
    (item,) = ws.sign("--no-reward-training", "--json", evidence=[first]).json["evidence"]
    later = ws.evidence(report(examined={examined: "x"}))
    ws.endorse("--evidence", later, "--supersedes", item["canonical_sha256"])
    assert ws.verify().code == code


def test_the_last_releases_scan_is_called_old_and_the_renewal_works(ws, old):  # noqa: F811
    old("sign", ws.model, "--key", ws.key, "--scan", "--no-reward-training", cwd=ws.root)
    ran = ws.verify()
    (item,) = ran.json["evidence"]
    assert ran.code == 0 and [one["code"] for one in item["warnings"]] == ["scan-rules-old"]
    scan(ws)
    ws.endorse("--evidence", ws.root / "scan.json", "--supersedes", item["canonical_sha256"][:12])
    ran = ws.verify()
    assert ran.code == 0 and "scan-rules-old" not in ran.text


def test_a_waiver_that_the_last_release_stored_still_counts(ws, old):  # noqa: F811
    ws.write("model/modeling.py", "import torch\n")
    key, _ = ws.keypair("risk")
    flags = ("--key", ws.key, "--scan", "--no-reward-training", "--json")
    (reason,) = old("sign", ws.model, *flags, cwd=ws.root).json["reasons"]
    old("endorse", ws.model, "--key", key, *waiver_flags(reason), cwd=ws.root)
    assert (ws.verify().code, ws.verify(policy=WAIVERS).code) == (1, 0)
    assert cli("show", ws.model).code == 0
