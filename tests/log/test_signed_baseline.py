"""The baseline that attest.toml names, and the ways in which a signer's choice could flatter."""

import io
import shutil
import zipfile

import pytest

from attest.core.common import limits
from tests.log.builders import copied, later
from tests.log.test_last_release import LIMIT, SIGNED, digest, scored
from tests.support import cli
from tests.trust.builders import key, signer


def released(ws, folder, accuracy, baseline, *flags, **options):
    described = ws.write("notes/attest.toml", f'baseline = "{baseline}"\n')
    return scored(ws, folder, accuracy, "--release", described, "--force", *flags, **options)


def retrained(ws, accuracy, baseline, **options):
    """New weights, signed over the passport of the last ones."""
    return released(ws, "model", accuracy, baseline, weights=str(accuracy), **options)


def far_away(one):
    return copied(one, f"far-{digest(one)}/model")


def carried(one):
    return [path for path in one.passport.glob("attachments/*") if zipfile.is_zipfile(path)]


def test_the_gate_needs_only_the_model_the_key_and_the_policy(ws):
    first = released(ws, "1.0", 0.9, "none")
    good, bad = released(ws, "1.1", 0.89, "../1.0"), released(ws, "1.2", 0.7, "../1.0/passport")
    ran = first.verify(policy=SIGNED)
    assert (ran.code, ran.json["baseline"], ran.json["baseline_from"]) == (0, "none", "signer")
    assert "The signer declared a first release" in ran.text
    wanted = digest(first)
    shutil.rmtree(first.model)
    ran = good.verify(policy=SIGNED)
    assert (ran.code, ran.json["baseline"], ran.json["baseline_from"]) == (0, wanted, "signer")
    assert "baseline-signers-choice" in ran.json["note_codes"]
    assert bad.verify(policy=SIGNED).codes == ["baseline-regression"]


def test_the_baseline_may_lie_in_a_store(ws, hub):
    first = scored(ws, "1.0", 0.9)
    ran = released(ws, "1.1", 0.7, hub.upload(first.model)).verify(policy=SIGNED)
    assert (ran.codes, ran.json["baseline"]) == (["baseline-regression"], digest(first))


def test_a_policy_must_ask_for_it_and_the_verifiers_own_baseline_prevails(ws):
    best = scored(ws, "1.0", 0.9)
    claimed = released(ws, "1.1", 0.7, "none")
    ran = claimed.verify(policy=LIMIT)
    assert ran.codes == ["baseline-missing"] and 'baseline = \\"signed\\"' in ran.out
    ran = claimed.verify("--baseline", best.model, policy=SIGNED)
    assert ran.codes == ["baseline-regression"] and "baseline_from" not in ran.json
    flagged = released(ws, "1.2", 0.7, "none", "--baseline", best.model)
    assert flagged.verify(policy=SIGNED).codes == ["baseline-regression"]


def test_a_baseline_that_the_verifier_does_not_trust_is_none(ws):
    ours, ws.key = ws.key, key(ws, "old")
    poor = scored(ws, "1.0", 0.1)
    ws.key, known = ours, signer("old", "release")
    new = released(ws, "1.1", 0.7, "../1.0", policy=known)
    assert new.verify(policy=SIGNED + known).code == 0
    revoked = f'{known}[revoked]\npassports = ["{digest(poor)}"]\n'
    for trust in ("", signer("old", "evidence"), revoked):
        ran = new.verify(policy=SIGNED + trust)
        assert ran.codes == ["baseline-missing"] and "not authentic" in ran.text
    assert new.verify(policy='baseline = "signed"').code == 0


@pytest.mark.parametrize("policy", [SIGNED, 'baseline = "signed"'])
def test_deleting_a_carried_release_never_helps(ws, policy):
    scored(ws, "1.0", 0.7)
    retrained(ws, 0.9, "../1.0")
    last = retrained(ws, 0.7, "../1.0")
    assert len(carried(last)) == 2
    for path in carried(last):
        data = path.read_bytes()
        path.unlink()
        assert last.verify(policy=policy).code == 3
        assert last.verify("--allow-withheld", policy=policy).codes == ["baseline-missing"]
        path.write_bytes(data)


@pytest.mark.parametrize("baseline", ["none", "../0.1"])
def test_a_replaced_release_overrules_a_stale_baseline_on_any_machine(ws, baseline):
    scored(ws, "0.1", 0.6)
    wanted = digest(retrained(ws, 0.9, baseline))
    retrained(ws, 0.7, baseline, policy=SIGNED)
    ran = far_away(retrained(ws, 0.71, baseline)).verify(policy=SIGNED)
    assert (ran.codes, ran.json["baseline"]) == (["baseline-regression"], wanted)
    assert ran.json["baseline_from"] == "earlier" and "baseline-overruled" in ran.json["note_codes"]
    released(ws, "model", 0.6, baseline, "--stage", "prod", weights="x", policy=SIGNED, expect=1)
    assert far_away(retrained(ws, 0.89, baseline)).verify(policy=SIGNED).code == 0


def test_attempts_neither_lower_the_bar_nor_stand_in_the_way(ws):
    first = scored(ws, "1.0", 0.9)
    retrained(ws, 0.99, "../1.0", score={"task": "mistyped"})
    ran = retrained(ws, 0.86, "../1.0").verify(policy=SIGNED)
    assert (ran.code, ran.json["baseline"]) == (0, digest(first))
    assert retrained(ws, 0.83, "../1.0").verify(policy=SIGNED).codes == ["baseline-regression"]


def test_a_first_release_may_follow_an_attempt_that_was_too_small(ws):
    retrained(ws, 1.0, "none", score={"completed": 3, "total": 3})
    ran = retrained(ws, 0.8, "none").verify(policy=SIGNED)
    assert (ran.code, ran.json["baseline"]) == (0, "none")


def test_a_regression_against_a_replaced_release_can_be_waived(ws):
    wanted = digest(retrained(ws, 0.9, "none"))
    worse = retrained(ws, 0.7, "none")
    flags = ("--waive", "baseline-regression", "--justification", "Smaller")
    worse.endorse(*flags, "--expires", later(days=1), key=key(ws, "risk"), policy=SIGNED)
    ran = worse.verify(policy=SIGNED + signer("risk", "waiver"))
    assert (ran.code, ran.json["baseline"], len(ran.json["waived"])) == (0, wanted, 1)
    copied(worse, "kept")
    last = retrained(ws, 0.69, "../kept")
    assert last.verify(policy=SIGNED).code == 0 and len(carried(last)) == 1


@pytest.mark.parametrize("baseline", ["none", "../0.1"])
def test_the_log_and_the_lineage_overrule_the_signer(ws, log, baseline):
    log.publish(scored(ws, "0.1", 0.6))
    log.publish(best := scored(ws, "1.0", 0.9))
    log.publish(logged := released(ws, "1.1", 0.7, baseline))
    ran = log.verify(logged, policy=SIGNED)
    assert (ran.codes, ran.json["baseline_from"]) == (["baseline-regression"], "log")
    child = released(ws, "1.2", 0.7, baseline, "--parent", best.model)
    assert child.verify(policy=SIGNED).codes == ["baseline-regression"]


def test_only_an_ancestor_of_the_same_name_contradicts_a_first_release(ws):
    base = scored(ws, "1.0", 0.9)
    other = released(ws, "1.1", 0.7, "none", "--parent", base.model, name="other")
    assert other.verify(policy=SIGNED).code == 0
    ran = released(ws, "1.2", 0.7, "none", "--parent", other.model).verify(policy=SIGNED)
    assert ran.codes == ["baseline-missing"] and "descends from tiny 1.0" in ran.text


def test_carried_releases_are_few_flat_and_without_originals(ws, monkeypatch):
    monkeypatch.setattr(limits, "EARLIER_RELEASES", 3)
    wanted = digest(retrained(ws, 0.9, "none"))
    for step in range(5):
        last = retrained(ws, 0.7 + step / 100, "none")
    assert len(carried(last)) == 3 and last.verify(policy=SIGNED).json["baseline"] == wanted
    for archive in map(zipfile.ZipFile, carried(last)):
        for name in archive.namelist():
            assert "evidence/" not in name
            assert not zipfile.is_zipfile(io.BytesIO(archive.read(name)))


@pytest.mark.parametrize(("baseline", "said"), [("../model", "Copy the"), ("gone", "not exist")])
def test_a_baseline_that_cannot_serve_is_refused_and_nothing_is_lost(ws, baseline, said):
    before = digest(retrained(ws, 0.9, "none"))
    described = ws.write("notes/attest.toml", f'baseline = "{baseline}"\n')
    ran = cli("sign", ws.model, "--key", ws.key, "--release", described, "--force")
    assert ran.code == 2 and said in ran.text and digest(ws) == before
