import subprocess
import tomllib

import pytest

from tests.support import cli, package, reward, safetensors, tool
from tests.systems.builders import against, at, sign

CARD = """---
license: apache-2.0
base_model:
- acme/large
- acme/small
tags: [ranking]
---
# tiny-ranker

Load `acme/tiny-ranker` with Transformers.
"""
PUBLIC = "sentence-transformers/all-MiniLM-L6-v2"
ACCEPT = "accept_upstream = true"
SOURCE = ("--upstream", "hf://acme/tiny-ranker")


@pytest.fixture
def theirs(ws):
    ws.write("theirs/model.safetensors", safetensors(b"theirs"))
    ws.write("theirs/config.json", "{}")
    ws.write("theirs/README.md", CARD)
    return at(ws, "theirs")


@pytest.fixture(params=["cache_dir", "local_dir"])
def downloaded(request, ws):
    """A public model, as the Hub's own client leaves it."""
    hub, wanted = package("huggingface_hub"), ["*.json", "vocab.txt", "README.md", "*.safetensors"]
    place = {request.param: ws.root / "download"}
    try:
        return at(ws, hub.snapshot_download(PUBLIC, allow_patterns=wanted, token=False, **place))
    except OSError as error:
        pytest.skip(f"{PUBLIC} could not be downloaded: {error}")


def test_it_records_the_source_the_licence_and_the_bases(theirs):
    release = sign(theirs, "--upstream", "acme/tiny-ranker@v2", "--json").json["release"]
    assert release["licence"] == "apache-2.0"
    assert release["upstream"] == {
        "source": "hf://acme/tiny-ranker",
        "revision": "v2",
        "base_models": ["acme/large", "acme/small"],
        "as_downloaded": False,
        "signature": None,
    }
    assert "Training  not known" in cli("show", theirs.model).out


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        (None, 1),
        ('accept_upstream = ["hf://other/*"]', 1),
        ('accept_upstream = ["hf://acme/*"]', 0),
        (ACCEPT, 0),
        (ACCEPT + '\nrequire = ["model-scan", "reward-validity"]', 0),
        (ACCEPT + '\nrequire = ["model-scan", "evaluation"]', 1),
    ],
)
def test_accept_upstream_stands_in_for_reward_evidence_alone(theirs, policy, code):
    sign(theirs, *SOURCE)
    ran = theirs.verify(policy=policy)
    assert (ran.code, ran.json["training"]) == (code, "not-known")
    assert policy or "set accept_upstream" in ran.out


def test_accept_upstream_excuses_neither_ones_own_model_nor_a_failing_report(theirs):
    sign(theirs)
    assert theirs.verify(policy=ACCEPT).codes == ["evidence-missing"]
    sign(theirs, *SOURCE, evidence=[reward(random=0.3)])
    assert theirs.verify(policy=ACCEPT).code == 1


def test_a_system_admits_its_upstream_components_in_the_same_way(ws, rag):
    sign(at(ws, "rag/guard"), *SOURCE)
    sign(rag)
    assert against(rag.verify()) == [("guard", "evidence-missing")]
    assert rag.verify(policy=ACCEPT).code == 0
    assert rag.verify(policy=f"[components.guard]\n{ACCEPT}").code == 0


@pytest.mark.parametrize("flags", [["--no-reward-training"], ["--oms"], ["--parent", "base"]])
def test_the_signer_cannot_also_speak_as_its_maker(theirs, flags):
    assert flags[0] in sign(theirs, *SOURCE, *flags, expect=2).err


def test_a_model_with_a_parent_does_not_become_a_third_partys(ws, theirs, guard):
    sign(theirs, "--parent", guard.model)
    assert "no third party's" in sign(theirs, *SOURCE, expect=2).err


def test_a_source_is_not_blank_and_ships_no_password(theirs):
    assert "--upstream is empty" in sign(theirs, "--upstream", " ", expect=2).err
    signed = sign(theirs, "--upstream", "https://ann:hunter2@example.com/m.tar", "--json")
    assert "hunter2" not in signed.out and signed.json["release"]["upstream"]["revision"] is None


def test_a_hub_name_of_one_part_is_not_taken_for_a_user(theirs):
    upstream = sign(theirs, "--upstream", "hf://gpt2@v2", "--json").json["release"]["upstream"]
    assert (upstream["source"], upstream["revision"]) == ("hf://gpt2", "v2")


def test_init_proposes_both_for_a_download_and_a_change_to_it_shows(ws, downloaded, monkeypatch):
    monkeypatch.chdir(ws.root)
    commands = cli("init", downloaded.model).out.partition("\nNext\n")[2].splitlines()
    release, policy = (
        tomllib.loads((ws.root / name).read_text()) for name in ("attest.toml", "policy.toml")
    )
    assert release["name"] == "all-MiniLM-L6-v2" and "reward_trained" not in release
    assert policy["accept_upstream"] == [release["upstream"]] == [f"hf://{PUBLIC}"]
    assert [cli(*line.split()[1:]).code for line in commands] == [0, 0, 0]

    signed = sign(downloaded, "--upstream", PUBLIC, "--json").json["release"]
    assert signed["licence"] == "apache-2.0"
    assert signed["upstream"]["as_downloaded"] and len(signed["upstream"]["revision"]) == 40
    assert "came from" in sign(downloaded, "--upstream", f"{PUBLIC}@1234abcd", expect=2).err
    (downloaded.model / "model.safetensors").unlink()
    (downloaded.model / "model.safetensors").write_bytes(safetensors(b"trained further"))
    assert "not as they came" in sign(downloaded, "--upstream", PUBLIC, expect=2).err


def test_the_publishers_own_signature_is_kept_and_held_against_the_files(ws, theirs):
    signing = [
        tool("model_signing"),
        "sign",
        "key",
        theirs.model,
        "--private_key",
        ws.keypair("acme")[0],
    ]
    subprocess.run([*signing, "--signature", theirs.model / "model.sig"], check=True)
    kept = sign(theirs, *SOURCE, "--json").json["release"]["upstream"]["signature"]
    attached = theirs.passport / "attachments" / kept["attachment"]
    assert (
        kept["covers_model"] and attached.read_bytes() == (theirs.model / "model.sig").read_bytes()
    )
    assert "its signer was not checked" in cli("show", theirs.model).out
    assert theirs.verify(policy=ACCEPT).code == 0
    ws.write("theirs/config.json", "{ }")
    assert "is for other bytes of config.json" in sign(theirs, *SOURCE, expect=2).err
    ws.write("theirs/model.sig", "<html>")
    assert "not an OpenSSF model signature" in sign(theirs, *SOURCE, expect=2).err


@pytest.mark.parametrize(
    ("card", "licence"),
    [
        (CARD.replace("\n", "\r\n").encode("utf-8-sig"), "apache-2.0"),
        ("---\nlicense: other\nlicense_name: acme-1.0\n---\n", "acme-1.0"),
        ("---\nlicense:\n- mit\n- cc0-1.0\nwidget: {{ broken\n---\n", "mit, cc0-1.0"),
        ("---\nlicense: [broken\n---\n", None),
        ("# No front matter\nlicense: mit\n", None),
    ],
)
def test_a_card_as_people_write_it(ws, theirs, card, licence):
    ws.write("theirs/README.md", card)
    assert sign(theirs, *SOURCE, "--json").json["release"].get("licence") == licence
