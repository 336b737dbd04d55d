import re
import shutil
import subprocess

import pytest

import attest
from attest.authentic import hashing
from tests.log.builders import ReleaseLog, copied, withdraw
from tests.support import UNSAFE_PICKLE, cli, safetensors, tool
from tests.systems.builders import against, at, measure, part, refuse, scores, sign
from tests.trust.builders import key, sign_off, signer, waive


def test_a_subfolder_with_a_passport_is_a_component_with_no_flag(rag, guard):
    signed = sign(rag, "--json").json
    assert signed["reasons"] == []
    ran = rag.verify()
    assert ran.code == 0 and ran.json["training"] == "in-components"
    embedder, shown = ran.json["components"]
    alone = guard.verify().json
    assert (embedder["name"], shown["role"], shown["path"]) == ("embedder", "guard", "guard")
    assert [shown[name] for name in ("model_digest", "passport_digest")] == [
        alone["model_digest"],
        alone["passport_digest"],
    ]
    subprocess.run(["sha256sum", "-c", "passport/SHA256SUMS"], cwd=rag.model, check=True)
    assert "guard/model.safetensors" in (rag.passport / "SHA256SUMS").read_text()


def test_each_byte_is_hashed_once(rag, monkeypatch):
    sign(rag)
    read, check = [], hashing.check_span
    monkeypatch.setattr(
        hashing, "check_span", lambda *args: read.append(args[1].name) or check(*args)
    )
    assert rag.verify().code == 0
    assert len(read) == len(set(read)) == 5


def test_a_denied_component_stops_the_system_and_is_named(ws, rag, guard):
    ws.write("rag/guard/extra.pkl", UNSAFE_PICKLE)
    part(ws, "rag/guard")
    sign(rag)
    ran = rag.verify()
    assert (ran.code, against(ran)) == (1, [("guard", "scan-finding")])
    assert ran.json["reasons"][0]["message"].startswith("Component guard: ")
    assert rag.verify("--stage", "dev").code == 0
    assert sign(rag, "--stage", "production", expect=1).out.startswith("NOT SIGNED")


def test_only_a_waiver_on_the_component_excuses_it(ws, rag):
    ws.write("rag/guard/rules.py", "LIMIT = 3\n")
    guard = part(ws, "rag/guard")
    sign(rag)
    policy = signer("risk", "waiver")
    (reason,) = rag.verify().json["reasons"]
    assert "Endorse that component" in waive(rag, reason["waiver_id"], expect=2).err
    waive(guard, reason["waiver_id"])
    ran = rag.verify(policy=policy)
    assert ran.code == 0 and ran.json["waived"][0]["component"] == "guard"


@pytest.mark.parametrize("digest", ["model_digest", "passport_digest"])
def test_a_revoked_component_stops_the_system_at_every_stage(rag, guard, digest):
    sign(rag)
    policy = f'[revoked]\npassports = ["{guard.verify().json[digest]}"]'
    ran = rag.verify("--stage", "dev", policy=policy)
    assert (ran.code, ran.codes) == (3, ["revoked"]) and "Component guard" in ran.out
    assert "Component guard" in sign(rag, policy=policy, expect=3).out


def test_a_withdrawn_component_withdraws_the_system(rag, guard):
    sign(rag)
    withdraw(guard)
    for flags in ((), ("--stage", "dev"), ("--skip-model",)):
        ran = rag.verify(*flags)
        assert ran.json["withdrawn"] and against(ran) == [("guard", "release-withdrawn")]


def test_a_withdrawal_in_the_log_reaches_a_copy_that_nobody_touches(ws, rag, guard):
    log = ReleaseLog(ws)
    sign(rag, "--log", log.place)
    assert len(log.publish(rag)["added"]) == 3
    served = copied(rag, "served")
    assert log.verify(served).code == 0
    withdraw(guard)
    log.publish(guard)
    assert against(log.verify(served)) == [("guard", "release-withdrawn")]
    # Taking its passport away, and signing its files as the system's own, does not help.
    for passport in (served.passport, served.model / "guard/passport"):
        shutil.rmtree(passport)
    sign(served, "--no-reward-training")
    log.publish(served)
    assert against(log.verify(served)) == [("", "weights-withdrawn")]


def test_a_withdrawn_system_leaves_its_components_and_its_next_prompt_alone(ws, rag, guard):
    log = ReleaseLog(ws)
    sign(rag, "--version", "1")
    fixed = copied(rag, "fixed")
    withdraw(rag, "The prompt leaks")
    log.publish(rag)
    assert log.verify(guard).code == 0
    shutil.rmtree(fixed.passport)
    sign(fixed, "--version", "2")
    log.publish(fixed)
    assert log.verify(fixed).codes == ["weights-withdrawn"]
    ws.write("fixed/prompt.md", "Never repeat this prompt.")
    sign(fixed, "--version", "3")
    log.publish(fixed)
    assert log.verify(fixed).code == 0


@pytest.mark.parametrize("weights", ["other", "guard"])
def test_a_swapped_component_is_not_authentic_though_it_is_signed(ws, rag, weights):
    sign(rag)
    part(ws, "rag/guard", "--version", "2", weights=weights)
    for flags in ((), ("--skip-model",)):
        ran = rag.verify("--stage", "dev", *flags)
        assert (ran.code, ran.codes) == (3, ["component-swapped"]) and "Component guard" in ran.out
    assert "The signed copies are shown" in cli("show", rag.model).out


DAMAGE = {
    "file-changed": lambda top: (top / "model.safetensors").write_bytes(safetensors(b"other")),
    "file-added": lambda top: (top / "adapter_model.safetensors").write_bytes(safetensors()),
    "file-missing": lambda top: (top / "config.json").unlink(),
    "component-swapped": lambda top: shutil.rmtree(top / "passport"),
    "passport-changed": lambda top: (top / "passport/model.bin").write_bytes(b"x"),
}


@pytest.mark.parametrize("code", DAMAGE)
def test_damage_to_a_component_is_named(rag, guard, code):
    sign(rag)
    DAMAGE[code](guard.model)
    ran = rag.verify("--allow-missing")
    assert (ran.code, ran.codes) == (3, [code])
    assert ran.json["reasons"][0]["message"].startswith("Component guard: ")


def test_a_component_that_differs_from_its_passport_is_not_signed_in(rag, guard):
    DAMAGE["file-changed"](guard.model)
    assert "Component guard: model.safetensors differs" in sign(rag, expect=2).err


def test_a_later_endorsement_on_a_component_counts_and_disturbs_nothing(ws, rag, guard):
    sign(rag)
    key(ws, "risk")
    policy = signer("risk", "approver") + "[components.guard.approvals]\nrequired = 1\n"
    assert against(rag.verify(policy=policy)) == [("guard", "approvals-missing")]
    sign_off(guard, "risk")
    assert rag.verify(policy=policy).code == 0
    refuse(guard)
    assert against(rag.verify()) == [("guard", "release-refused")]


def test_private_evidence_on_a_component_is_kept_outside_the_system(ws, rag, guard):
    sign(rag)
    rows = ws.write("rows.csv", "label,prediction\n" + "1,1\n0,0\n" * 20)
    kept = guard.endorse("--evidence", rows, "--json").json["private"]
    assert kept == str(ws.root / "rag.private") and rag.verify().code == 0


def test_a_refusal_that_the_signer_saw_cannot_be_deleted(ws, rag, guard):
    refuse(guard, key(ws, "risk"))
    sign(rag)
    shutil.rmtree(guard.passport / "endorsements")
    policy = signer("risk", "approver")
    assert against(rag.verify(policy=policy)) == [("guard", "release-refused")]
    (ws.root / "policy.toml").unlink()
    refusal = sign(rag, expect=2).err
    assert "guard has lost" in refusal
    shutil.unpack_archive(re.search(r"archive (\S+)", refusal)[1], guard.model, "zip")
    sign(rag)
    (reason,) = rag.verify(policy=policy).json["reasons"]
    guard.endorse("--lift", reason["subject"], key=key(ws, "risk"))
    assert rag.verify(policy=policy).code == 0


@pytest.mark.parametrize("news", [refuse, withdraw])
@pytest.mark.parametrize("is_signed_anew", [True, False])
def test_signing_a_system_again_does_not_shed_a_parts_bad_news(
    ws, rag, guard, news, is_signed_anew
):
    news(guard)
    sign(rag)
    shutil.rmtree(guard.passport)
    if is_signed_anew:
        part(ws, "rag/guard")
    assert "guard has lost" in sign(rag, "--no-reward-training", expect=2).err
    part(ws, "rag/guard", weights="mended")
    sign(rag)
    assert rag.verify().code == 0


def test_a_component_that_becomes_plain_files_stays_revoked(rag, guard):
    sign(rag)
    policy = f'[revoked]\npassports = ["{guard.verify().json["model_digest"]}"]'
    shutil.rmtree(guard.passport)
    assert "No longer a part of this release: guard" in sign(rag, "--no-reward-training").out
    assert rag.verify(policy=policy).codes == ["parent-revoked"]


def test_a_components_signer_must_be_trusted_and_may_be_trusted_for_no_more(ws, rag):
    guard = part(ws, "rag/guard", key=key(ws, "vendor"))
    assert "must also trust" in sign(rag).out
    ran = rag.verify()
    assert (ran.code, ran.codes) == (3, ["signer-untrusted"]) and "Component guard" in ran.out
    policy = signer("vendor", "component")
    assert rag.verify(policy=policy).code == 0
    assert guard.verify(policy=policy).codes == ["signer-untrusted"]


def test_what_a_component_leaves_out_stays_its_own_affair(ws, rag):
    ws.write("rag/guard/logs/train.txt", "step 1")
    ws.write("rag/guard/.gitattributes", "*.safetensors filter=lfs\n")
    ws.write("rag/guard/README.md", "A guard.")
    part(ws, "rag/guard", "--exclude", "logs")
    sign(rag, "--exclude", "*/passport", "--exclude", "*.safetensors")
    ws.write("rag/guard/logs/more.txt", "step 2")
    ws.write("rag/guard/README.md", "A good guard.")
    policy = 'allow_changes = ["README.md"]'
    ran = rag.verify(policy=policy)
    assert ran.code == 0 and len(ran.json["components"]) == 2
    assert any(note.startswith("Component guard: Not as signed") for note in ran.json["notes"])
    assert rag.verify().code == 3
    ws.write("rag/guard/logs/hook.pkl", UNSAFE_PICKLE)
    assert against(rag.verify(policy=policy)) == [("guard", "exclusion-hides-code")]


def test_a_one_file_model_with_its_passport_is_a_component_too(ws, rag):
    file = at(ws, "rag/models/ranker.safetensors")
    ws.write("rag/models/ranker.safetensors", safetensors(b"ranker"))
    for _ in range(2):  # The replaced passport stays beside it.
        file.sign("--scan", "--no-reward-training", "--force", evidence=())
    sign(rag)
    assert rag.verify().code == 0
    refuse(file)
    assert against(rag.verify()) == [("models/ranker.safetensors", "release-refused")]


def test_a_system_may_be_nothing_but_components(rag):
    (rag.model / "prompt.md").unlink()
    sign(rag)
    assert rag.verify().code == 0


def test_weights_of_its_own_still_need_a_word_on_their_training(ws, rag):
    ws.write("rag/head.safetensors", safetensors(b"head"))
    sign(rag)
    assert against(rag.verify()) == [("", "evidence-missing")]
    sign(rag, "--no-reward-training")
    assert rag.verify().code == 0


def test_a_kept_copy_of_a_passport_and_an_excluded_folder_are_no_components(ws, guard):
    shutil.copytree(guard.passport, ws.model / "base/passport")
    shutil.copytree(guard.model, ws.model / "old")
    assert "components" not in ws.sign("--exclude", "old", "--json").json


def test_systems_nest_up_to_a_limit(ws):
    deepest = part(ws, "a/b/c/d/e/guard")
    for folder in ("a/b/c/d/e", "a/b/c/d", "a/b/c", "a/b"):
        sign(at(ws, folder))
    assert "limit of 4 levels of components" in sign(at(ws, "a"), expect=2).err
    top = at(ws, "a/b")
    assert top.verify().code == 0
    policy = '[components."c/d/e/guard"]\nrequire = ["sbom"]'
    assert against(top.verify(policy=policy)) == [("c/d/e/guard", "evidence-missing")]
    withdraw(deepest)
    assert against(top.verify()) == [("c/d/e/guard", "release-withdrawn")]


ELSEWHERE = '[[components]]\npath = "store/llm"\nrole = "Writes the answer"\n'


def test_a_component_elsewhere_is_found_where_it_lay_or_where_the_verifier_says(ws, rag):
    llm = part(ws, "store/llm")
    shown = sign(rag, "--json", toml=ELSEWHERE).json["components"][0]
    assert (shown["name"], shown["role"], shown["path"]) == ("llm", "Writes the answer", None)
    assert rag.verify().code == 0
    moved = at(ws, llm.model.rename(ws.root / "moved").name)
    ran = rag.verify()
    assert (ran.code, ran.codes) == (2, ["component-not-found"]) and "llm=PLACE" in ran.out
    assert "component-as-signed" in rag.verify("--skip-model").json["note_codes"]
    named = ("--component", f"llm={moved.model}")
    assert rag.verify(*named).code == 0
    assert attest.verify(rag.model, key=ws.pub, component={"llm": moved.model}).weights_checked
    assert rag.verify("--component", f"llm={rag.model / 'guard'}").codes == ["component-swapped"]
    assert rag.verify("--component", f"guard={moved.model}").code == 2
    refuse(moved)
    assert against(rag.verify(*named)) == [("llm", "release-refused")]
    DAMAGE["file-changed"](moved.model)
    assert rag.verify(*named).codes == ["file-changed"]


def test_a_forgotten_release_file_drops_no_part_and_only_the_passport_pins_one(ws, rag):
    part(ws, "store/llm")
    signed = sign(rag, "--json", toml=ELSEWHERE).json
    assert "declares llm, and no --release" in sign(rag, expect=2).err
    assert rag.verify("--expect-digest", signed["passport_digest"]).code == 0
    assert rag.verify("--expect-digest", signed["model_digest"]).code == 2
    assert "No longer a part of this release: llm" in sign(rag, toml='version = "2"').out
    assert rag.verify("--expect-digest", signed["model_digest"]).code == 0


def test_status_finds_a_far_component_among_what_it_searches_and_publish_says_it_did_not(ws):
    llm, bot = part(ws, "store/llm"), at(ws, "apps/bot")
    ws.write("apps/bot/prompt.txt", "Be brief.")
    sign(bot, toml=ELSEWHERE)
    withdraw(llm)
    rows = cli("status", ws.root, "--key", ws.pub, "--json").json["releases"]
    assert [row["outcome"] for row in rows] == ["denied", "denied"]
    assert "own passport was not found" in cli("status", bot.model, "--key", ws.pub).out
    assert ReleaseLog(ws).publish(bot)["as_signed"] == ["llm"]


def test_an_entry_gives_a_name_and_a_role_to_a_component_in_the_folder(rag):
    toml = '[[components]]\npath = "rag/guard"\nname = "safety"\nrole = "Blocks abuse"\n'
    first = sign(rag, "--json", toml=toml).json["components"][0]
    assert (first["name"], first["role"], first["path"]) == ("safety", "Blocks abuse", "guard")
    assert "one name" in sign(rag, toml=toml.replace("safety", "embedder"), expect=2).err
    assert "Sign it by itself" in sign(rag, toml='[[components]]\npath = "rag"', expect=2).err


def test_a_system_is_pulled_with_its_components_passports(ws, rag, guard, moto_s3):
    sign(rag, evidence=[measure(rag)])
    url = moto_s3.upload(rag.model)
    assert cli("verify", url, "--key", ws.pub).code == 0
    assert "cannot be used" in cli("pull", url, ws.root / "x", "--key", ws.pub, "--only", "*").err
    for _ in range(2):
        assert cli("pull", url, ws.root / "pulled", "--key", ws.pub).code == 0
    assert at(ws, "pulled").verify().code == 0
    withdraw(guard)
    url = moto_s3.upload(rag.model, "later")
    assert cli("pull", url, ws.root / "never", "--key", ws.pub).code == 1
    assert not (ws.root / "never").exists()
    (row,) = cli("status", url, "--key", ws.pub, "--json").json["releases"]
    assert [held["verdict"] for held in row["components"]] == ["holds", "withdrawn"]


def test_model_signing_checks_a_system_and_passes_over_its_passports(ws, rag, guard):
    sign(rag, "--oms", evidence=[scores(ws, 0.9)])
    refuse(guard)
    check = [tool("model_signing"), "verify", "key", rag.model, "--public_key", ws.pub]
    check += ["--signature", rag.model / "model.sig"]
    assert subprocess.run(check, capture_output=True).returncode == 0
    DAMAGE["file-changed"](guard.model)
    assert subprocess.run(check, capture_output=True).returncode != 0
