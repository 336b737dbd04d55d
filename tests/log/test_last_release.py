"""The last release, from the log or from the signer, and releases that a later one replaced."""

import shutil

import pytest

from tests.log.builders import copied, later, release, withdraw
from tests.support import cli
from tests.trust.builders import key, signer

LIMIT = 'evaluation.thresholds = [{metric = "accuracy", max_regression = 0.05}]\n'
FROM_LOG, SIGNED = 'baseline = "log"\n' + LIMIT, 'baseline = "signed"\n' + LIMIT


def scored(ws, version, accuracy, *flags, score=None, **options):
    counts = {"completed": 500, "total": 500}
    score = {"task": "qa", "metric": "accuracy", "value": accuracy, **counts, **(score or {})}
    report = {"kind": "evaluation", "version": 1, "scores": [score]}
    return release(ws, version, *flags, evidence=[report], **options)


def digest(ws):
    return cli("show", ws.model, "--json").json["passport_digest"]


@pytest.fixture
def first(ws, log):
    log.publish(one := scored(ws, "1.0", 0.9))
    return one


def test_the_log_gives_each_release_the_one_before_it(ws, log, first):
    log.publish(good := scored(ws, "1.1", 0.91))
    log.publish(bad := scored(ws, "1.2", 0.7))
    results = [log.verify(one, policy=FROM_LOG) for one in (first, good, bad)]
    assert [ran.json["baseline"] for ran in results] == ["none", digest(first), digest(good)]
    assert [ran.codes for ran in results] == [[], [], ["baseline-regression"]]
    policy = ("--policy", ws.root / "policy.toml", "--key", ws.pub, *log.flags, "--json")
    rows = cli("status", first.model, good.model, bad.model, *policy).json["releases"]
    assert [row["outcome"] for row in rows] == ["allowed", "allowed", "denied"]
    assert bad.verify(policy=FROM_LOG).codes == ["baseline-missing"]
    scored(ws, "1.3", 0.6, "--stage", "production", *log.flags, policy=FROM_LOG, expect=1)


@pytest.mark.parametrize("weights", ["1.1", "other"])
def test_publishing_a_worse_model_twice_does_not_make_it_the_standard(ws, log, first, weights):
    log.publish(scored(ws, "1.1", 0.7))
    log.publish(again := scored(ws, "1.2", 0.71, weights=weights))
    assert log.verify(again, policy=FROM_LOG).codes == ["baseline-regression"]


@pytest.mark.parametrize(
    "between",
    [
        [{"task": "renamed"}] * 2,
        [{"completed": 400, "total": 400}] * 2,
        [{"metric": "other"}, {}, {}],
        [{"value": 0.9, "total": 600}, {}, {}],
        [{}] * 12,
    ],
)
def test_no_run_of_denied_releases_lowers_the_bar(ws, log, first, between):
    for number, score in enumerate(between):
        log.publish(last := scored(ws, f"2.{number}", 0.7 + number / 1000, score=score))
    ran = log.verify(last, policy=FROM_LOG)
    assert (ran.code, ran.json["baseline"]) == (1, digest(first))


def test_a_waived_regression_is_the_new_standard(ws, log, first):
    log.publish(worse := scored(ws, "1.1", 0.7))
    flags = ("--waive", "baseline-regression", "--justification", "Smaller", *log.flags)
    worse.endorse(*flags, "--expires", later(days=1), key=key(ws, "risk"), policy=FROM_LOG)
    log.publish(worse)
    log.publish(third := scored(ws, "1.2", 0.71))
    ran = log.verify(third, "--at", later(days=2), policy=FROM_LOG + signer("risk", "waiver"))
    assert (ran.code, ran.json["baseline"]) == (0, digest(worse))


def test_a_new_name_is_a_first_release_only_if_someone_says_so(ws, log, first):
    log.publish(renamed := scored(ws, "1.1", 0.7, name="tiny-v2"))
    assert log.verify(renamed, policy=FROM_LOG).codes == ["baseline-missing"]
    assert log.verify(renamed, policy='model_name = "tiny-v2"\n' + FROM_LOG).code == 0
    log.publish(declared := scored(ws, "0.1", 0.6, "--baseline", "none", name="other"))
    assert log.verify(declared, policy=FROM_LOG).code == 0
    log.publish(denying := scored(ws, "1.2", 0.5, "--baseline", "none"))
    assert log.verify(denying, policy=FROM_LOG).codes == ["baseline-regression"]


def test_a_strangers_release_is_neither_the_baseline_nor_the_latest(ws, log, first):
    ours, ws.key = ws.key, key(ws, "stranger")
    log.publish(scored(ws, "9.0", 0.1))
    assert log.verify(first, policy="require_latest = true").code == 0
    ws.key = ours
    log.publish(bad := scored(ws, "1.1", 0.7))
    assert log.verify(bad, policy=FROM_LOG).json["baseline"] == digest(first)


def test_a_withdrawn_release_is_the_baseline_for_its_fix(ws, log, first):
    withdraw(first)
    log.publish(first)
    log.publish(fix := scored(ws, "1.1", 0.89))
    for flags, policy in (((), FROM_LOG), (("--baseline", first.model), LIMIT)):
        ran = log.verify(fix, *flags, policy=policy)
        assert (ran.code, ran.json["baseline"]) == (0, digest(first))


def test_a_signed_baseline_needs_no_second_model_and_counts_only_if_the_policy_says(ws):
    first = scored(ws, "1.0", 0.9, "--baseline", "none")
    good = scored(ws, "1.1", 0.91, "--baseline", first.model)
    bad = scored(ws, "1.2", 0.7, "--baseline", good.model)
    assert first.verify(policy=SIGNED).json["baseline"] == "none"
    wanted = digest(first)
    good.sign("--force", "--no-reward-training", "--name", "tiny", evidence=[])
    shutil.rmtree(first.model)
    ran = good.verify(policy=SIGNED)
    assert (ran.code, ran.json["baseline"]) == (0, wanted)
    assert bad.verify(policy=SIGNED).codes == ["baseline-regression"]
    assert good.verify(policy=LIMIT).codes == ["baseline-missing"]
    assert scored(ws, "1.3", 0.5).verify(policy=SIGNED).codes == ["baseline-missing"]

    # Each passport holds one other, and not all before it.
    sizes = [
        max(p.stat().st_size for p in one.passport.glob("attachments/*")) for one in (good, bad)
    ]
    assert sizes[1] < 1.2 * sizes[0]
    max(bad.passport.glob("attachments/*"), key=lambda path: path.stat().st_size).unlink()
    assert bad.verify(policy=SIGNED).code == 3
    assert bad.verify("--allow-withheld", policy=SIGNED).codes == ["baseline-missing"]


def test_a_replaced_release_is_named_and_can_be_denied(ws, log, first):
    latest = "require_latest = true"
    assert log.verify(first, policy=latest).code == 0
    log.publish(second := scored(ws, "1.1", 0.91))
    ran = log.verify(first)
    assert ran.code == 0 and "release-replaced" in ran.json["note_codes"]
    assert ran.json["log"]["replaced_by"]["version"] == "1.1"
    assert log.verify(first, policy=latest).codes == ["not-latest"]
    assert log.verify(second, policy=latest).code == 0
    for flags in ((), ("--log", "none")):
        assert first.verify(*flags, policy=latest).codes == ["log-not-consulted"]
    withdraw(second)
    log.publish(second)
    assert log.verify(first, policy=latest).code == 0


def test_signing_again_makes_no_new_release(ws, log, first):
    latest = "require_latest = true"
    log.publish(second := scored(ws, "1.1", 0.91))
    deployed = copied(second, "deployed")
    for one in (second, first):
        (one.model / "README.md").write_text("A typo is mended.")
        named = ("--name", "tiny", "--version", one.model.name, "--no-reward-training")
        one.sign("--force", *named, evidence=[])
        log.publish(one)
    assert [log.verify(one, policy=latest).code for one in (first, second, deployed)] == [1, 0, 0]
    withdraw(second)
    log.publish(second)
    assert log.verify(first, policy=latest).code == 0


def test_a_later_release_that_is_denied_replaces_nothing(ws, log, first):
    log.publish(scored(ws, "1.1", 0.5))
    assert log.verify(first, policy="require_latest = true\n" + FROM_LOG).code == 0


@pytest.mark.parametrize("rerun", [None, 0.72])
def test_signing_the_last_release_afresh_does_not_lower_the_bar(ws, log, first, rerun):
    shutil.rmtree(first.model)
    log.publish(scored(ws, "1.0", rerun) if rerun else release(ws, "1.0"))
    log.publish(scored(ws, "1.1", 0.7))
    log.publish(last := scored(ws, "1.2", 0.71))
    assert log.verify(last, policy=FROM_LOG).codes == ["baseline-regression"]


def test_a_report_that_was_taken_back_sets_no_bar(ws, log, first):
    evidence = cli("show", first.model, "--json").json["evidence"]
    (wrong,) = (item["canonical_sha256"] for item in evidence if item["kind"] == "evaluation")
    log.publish(scored(ws, "1.0", 0.7, "--force", "--drop", wrong, "--reason", "Wrong split"))
    log.publish(last := scored(ws, "1.1", 0.71))
    assert log.verify(last, policy=FROM_LOG).codes == []
