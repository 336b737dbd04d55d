"""Drawing items from signed rows, running them again, and the ways to steer that."""

import json
import random
import re
import shutil
import struct
import subprocess
from collections import Counter
from itertools import starmap
from pathlib import Path

import pytest

from attest.core.common.base import sha256
from attest.core.evidence.kinds.retest import Retest
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Context
from attest.core.formats.items import ScoredItem
from attest.core.formats.release import Offer
from attest.core.measure.estimate import fewest_ruled_out
from attest.operations.draws import Draw
from attest.readers.agreement import Agreement
from attest.readers.detect import read_record
from attest.readers.item_sources import Items
from tests.retests.conftest import POLICY, truth, without
from tests.support import CORPUS, ROOT, cli, package, tool

LOGS = ROOT / "tests" / "readers" / "fixtures" / "item-logs"
TRUE = truth()
FLATTERED = [{**row, "prediction": row["label"]} for row in TRUE]
RETESTED, UNCHANGED = ([], "retested"), ([], "recomputed")
CAUGHT = (["retest-disagrees"], "recomputed")
ANY_RESULT = POLICY.partition("[[evaluation")[0].replace('"evaluation"', "")


def test_an_honest_retest_marks_the_rows_and_says_what_it_rules_out(audit):
    audit.sign(TRUE)
    said = audit.retest(audit.drawn(TRUE)).text
    assert "60 of 60 items agree" in said and "(4.5%) at 95% confidence" in said
    # The evaluation's own minimum is not for the retest, which meets a demand for one.
    policy = "min_samples = 150\n" + POLICY.replace('"evaluation"]', '"evaluation", "retest"]')
    assert audit.outcome(policy=policy) == RETESTED
    shipped = b"".join(p.read_bytes() for p in audit.ws.passport.rglob("*") if p.is_file())
    assert b"Case, " not in shipped
    out = audit.ws.root / "report.md"
    flags = "--key", audit.ws.pub, "--policy", audit.ws.root / "policy.toml", "--out", out
    assert cli("report", audit.ws.model, *flags).code == 0
    assert "rules out 9 or more" in out.read_text()


@pytest.mark.parametrize("column,other", [("prediction", "label"), ("label", "prediction")])
def test_doctored_predictions_or_labels_are_caught(audit, column, other):
    audit.sign([{**row, column: row[other]} for row in TRUE])
    mine = audit.drawn(TRUE)
    first = next(row["id"] for row in mine if row["label"] != row["prediction"])
    assert f"by id: {first}" in audit.retest(mine).text
    assert audit.outcome() == CAUGHT


def test_doctored_scores_are_caught_and_absent_ones_are_named(audit):
    true = [{**row, "score": (index % 97) / 97} for index, row in enumerate(TRUE)]
    audit.sign([{**row, "score": row["label"] / 2.1} for row in true])
    mine = audit.drawn(true)
    said = audit.retest(without(mine, "score", "label")).text
    assert "The signed labels and scores were not checked" in said
    audit.retest(mine)
    assert audit.outcome() == CAUGHT


def test_predictions_that_were_rounded_onto_their_labels_do_not_agree(audit):
    chance = random.Random(1)
    true = [{**row, "label": chance.randint(1, 5)} for row in TRUE]
    true = [{**row, "prediction": row["label"] + chance.uniform(-0.49, 0.49)} for row in true]
    audit.sign([{**row, "prediction": round(row["prediction"])} for row in true])
    assert "has no answer" in audit.retest(audit.drawn(true), expect=2).text


def test_a_graders_marks_need_marks(audit):
    true = [{**row, "correct": row["label"] == row["prediction"]} for row in TRUE]
    true = [{**row, "prediction": f"It is {row['prediction']}"} for row in true]
    audit.sign([{**row, "correct": True} for row in true])
    mine = audit.drawn(true)
    assert "add the column correct" in audit.retest(without(mine, "correct"), expect=2).text
    audit.retest(mine)
    assert audit.outcome() == CAUGHT


def test_the_sample_holds_no_answer_and_is_no_retest(audit):
    audit.sign(TRUE)
    audit.drawn(TRUE)
    sample = audit.ws.root / "sample.csv"
    assert sample.read_text().startswith("id,input\n")
    assert "holds no answers" in audit.retest(sample, expect=2).text
    assert "the signed file itself" in audit.retest(audit.rows, expect=2).text
    assert audit.sample(out="sample.jsonl").code == 0
    lines = (audit.ws.root / "sample.jsonl").read_text().splitlines()
    assert len(lines) == 60 and [*json.loads(lines[0])] == ["id", "input"]


def test_sample_refuses_other_rows_and_bad_arguments(audit):
    audit.sign(TRUE)
    for flags in ({"n": 0}, {"seed": " "}, {"seed": "a\nb"}, {"out": "x.txt"}):
        assert audit.sample(**flags).code == 2
    assert "never replaced" in audit.sample(out="rows.csv").text
    assert "publish test items" in audit.sample(out="model/sample.csv").text
    audit.table("rows.csv", FLATTERED)
    assert audit.sample().code == 3


def test_a_summary_has_no_items_to_draw(audit):
    audit.sign(audit.ws.write("scores.csv", "task,metric,value\nqa,accuracy,0.9\n"))
    assert "without single items" in audit.sample().text


def test_the_published_rule_gives_the_same_draw_in_another_language(audit):
    audit.sign(TRUE)
    seed = "Zoë's seed"
    script = re.search(
        r"```sh\n(draw\(\).*?)```", (ROOT / "docs/reference/evidence.md").read_text(), re.S
    )[1]
    arguments = sha256(audit.rows.read_bytes()), seed, "200", "25"
    command = [tool("sh"), "-c", f'{script}\ndraw "$@"', "sh", *arguments]
    positions = subprocess.run(command, capture_output=True, check=True).stdout.split()
    assert [TRUE[int(position) - 1] for position in positions] == audit.drawn(TRUE, 25, seed)


def test_agreement_on_chosen_items_is_refused_and_disagreement_is_signed(audit):
    audit.sign(FLATTERED)
    easy = [row for row in TRUE if row["label"] == row["prediction"]]
    assert "no draw of them was made here" in audit.retest(easy, expect=2).text
    kept = [row for row in audit.drawn(TRUE) if row in easy]
    assert "of the draw" in audit.retest(kept, expect=2).text
    shutil.rmtree(audit.ws.root / "data")
    audit.retest(TRUE[5:6])
    assert audit.outcome() == CAUGHT


def test_blank_answers_deny_until_the_same_draw_is_answered(audit):
    audit.sign(TRUE)
    mine = audit.drawn(TRUE)
    blank = audit.retest([{**mine[0], "prediction": ""}, *mine[1:]], "--json").json
    supersedes = "--supersedes", blank["evidence"][0]["canonical_sha256"]
    audit.retest(audit.drawn(TRUE, seed="another"), *supersedes)
    assert audit.verify().codes == ["retest-incomplete"]
    audit.retest(mine, *supersedes)
    assert audit.outcome() == RETESTED


def test_classes_by_name_against_classes_by_number_are_refused_and_not_failed(audit):
    audit.sign(TRUE)
    named = [{**row, "prediction": "abc"[row["prediction"]]} for row in audit.drawn(TRUE)]
    assert "by name or by number" in audit.retest(named, expect=2).text


def test_a_repeated_id_cannot_hide_a_disagreement(audit):
    audit.sign(TRUE)
    mine = audit.drawn(TRUE)
    audit.retest([{**mine[0], "prediction": 7}, *mine])
    assert audit.outcome() == CAUGHT


def test_a_tiny_draw_vouches_for_nothing(audit):
    audit.sign(TRUE)
    audit.retest(audit.drawn(TRUE, 5))
    assert audit.outcome() == UNCHANGED
    assert audit.outcome("[retest]\nmin_samples = 5") == RETESTED


def test_the_releasers_own_retest_can_only_deny(audit):
    audit.sign(TRUE)
    mine = audit.drawn(TRUE)
    assert "signed by the releaser" in audit.retest(mine, key=audit.ws.key).text
    assert audit.outcome() == UNCHANGED
    assert audit.verify(policy=POLICY.replace('"evaluation"]', '"retest"]')).code == 1
    audit.retest([{**row, "prediction": 7} for row in mine], key=audit.ws.key)
    assert audit.outcome() == CAUGHT


def test_a_signer_who_may_not_vouch_can_deny_and_a_stranger_cannot(audit):
    audit.sign(TRUE)
    mine, approver = audit.drawn(TRUE), POLICY.replace('["evidence"]', '["approver"]')
    audit.retest(mine)
    assert audit.outcome(policy=approver) == UNCHANGED
    wrong = [{**row, "prediction": 7} for row in mine]
    audit.retest(wrong, key=audit.ws.keypair("stranger")[0])
    assert audit.outcome() == RETESTED
    audit.retest([*wrong[:1], *mine[1:]])
    assert audit.outcome(policy=approver) == CAUGHT


def test_a_failed_retest_outlasts_a_pass_and_signing_again(audit):
    audit.sign(FLATTERED)
    failed = audit.retest(audit.drawn(TRUE), "--json").json["evidence"][0]["canonical_sha256"]
    audit.retest(audit.drawn(FLATTERED), "--supersedes", failed)
    assert audit.outcome() == CAUGHT
    audit.sign(TRUE, "--force", "--drop", audit.digest, "--reason", "A mistake")
    assert audit.outcome() == CAUGHT
    assert "the provider knew it" in audit.sample().text


def test_honest_rows_do_not_bear_out_a_record_of_other_rows(audit, monkeypatch):
    flattered = read_record(audit.table("other/rows.csv", FLATTERED))
    with monkeypatch.context() as altered:
        altered.setattr("attest.readers.predictions.read", lambda _: flattered)
        audit.sign(TRUE)
    audit.retest(audit.drawn(TRUE))
    assert audit.outcome() == (["report-contradicts-itself"], "recomputed")


def test_a_written_record_is_refused(audit):
    audit.sign(TRUE)
    record = {"kind": "retest", "version": 1, "retests": audit.digest, "total": 200, "drawn": 200}
    record |= {"original": sha256(audit.rows.read_bytes()), "disagreed": 0}
    path = audit.ws.write("retest.json", record)
    assert "only makes from" in audit.ws.endorse("--evidence", path, key=audit.key, expect=2).text
    audit.retest(path, expect=2)


def test_an_allowance_admits_noise_and_widens_what_is_left_open(audit):
    audit.sign(TRUE)
    mine, allowance = audit.drawn(TRUE), "[retest]\nmax_disagreement = 0.05"
    assert audit.outcome(allowance) == UNCHANGED
    audit.retest([{**row, "prediction": 7} for row in mine[:3]] + mine[3:])
    assert audit.outcome() == CAUGHT
    assert audit.outcome(allowance) == RETESTED
    facts = audit.verify(allowance).json["evidence"][1]["facts"]
    assert facts["rules_out"] == fewest_ruled_out(3, 60, 200) / 200 > 0.1
    # Items that were not drawn do not water down those that were.
    rest = [row for row in TRUE if row not in mine][1:]
    audit.retest([{**row, "prediction": 7} for row in mine[:4]] + mine[4:] + rest)
    assert audit.outcome(allowance) == CAUGHT


def test_an_auditor_elsewhere_names_the_rows_and_the_draw(audit):
    audit.sign(TRUE)
    mine = audit.drawn(TRUE)
    for folder in ("model.private", "data"):
        shutil.rmtree(audit.ws.root / folder)
    assert "--private" in audit.retest(mine, expect=2).text
    flags = "--private", audit.table("given/rows.csv", TRUE).parent, "--seed", "after signing"
    assert "lacks 1 item" in audit.retest(mine, *flags, "--n", 61, expect=2).text
    audit.retest(mine, *flags)
    assert audit.outcome() == RETESTED


def test_rows_without_ids_go_by_position_and_are_never_misaligned(audit):
    audit.sign(without(TRUE, "id"), "--publish-originals")
    mine = audit.drawn([{**row, "id": place} for place, row in enumerate(TRUE, 1)])
    assert "Keep each item's id" in audit.retest(without(mine, "id"), expect=2).text
    renumbered = [{**row, "id": place} for place, row in enumerate(mine)]
    assert "Keep each item's id" in audit.retest(renumbered, expect=2).text
    audit.retest([{**row, "id": float(row["id"])} for row in mine])
    assert "rules out 1 or more" in audit.retest(without(TRUE, "id", "input")).text
    assert audit.outcome() == RETESTED


def single(value):
    return struct.unpack("f", struct.pack("f", value))[0]


@pytest.mark.parametrize(
    "size,signed,mine",
    [
        (100, "{:.2f}".format, repr),
        (100, "{:.0f}".format, "{:.1f}".format),
        (1e7, repr, "{:g}".format),
        (1e-6, "{:.3e}".format, single),
    ],
)
def test_a_regression_agrees_however_its_numbers_are_written(audit, size, signed, mine):
    rng = random.Random(1)
    rows = [{"id": f"r{n}", "label": rng.gauss(0, size)} for n in range(80)]
    rows = [{**row, "prediction": row["label"] + rng.gauss(0, size / 2)} for row in rows]
    audit.sign([{**row, "prediction": signed(row["prediction"])} for row in rows])
    drawn = audit.drawn(rows)
    audit.retest([{**row, "prediction": mine(row["prediction"])} for row in drawn])
    assert audit.outcome(policy=ANY_RESULT) == RETESTED
    drawn[0]["prediction"] += size / 50
    audit.retest([{**row, "prediction": mine(row["prediction"])} for row in drawn])
    assert audit.outcome(policy=ANY_RESULT) == CAUGHT


def test_an_inspect_log_is_retested_by_another_log_or_by_rows(audit):
    log = json.loads((CORPUS / "inspect-ai" / "high.json").read_text())
    policy = 'accept_backends = ["mockllm"]\n' + ANY_RESULT
    audit.sign(audit.ws.write("log.json", log), "--model-name", log["eval"]["model"])
    assert audit.sample(out="sample.jsonl").code == 0
    log["eval"]["run_id"] = "another"
    audit.retest(audit.ws.write("again.json", log))
    assert audit.outcome(policy=policy) == RETESTED
    log["samples"][0]["input"] = "An easier question"
    assert "signed input" in audit.retest(audit.ws.write("again.json", log), expect=2).text
    items = map(json.loads, (audit.ws.root / "sample.jsonl").read_text().splitlines())
    audit.retest([{"id": item["id"], "correct": False} for item in items])
    assert audit.outcome(policy=policy) == CAUGHT


def test_lm_evals_samples_are_kept_privately_and_must_be_the_signed_ones(audit):
    folder = shutil.copytree(LOGS / "lm-eval", audit.ws.root / "logs")
    results, samples = (next(folder.glob(name)) for name in ("results_*", "samples_say_*"))
    audit.sign(results)
    assert audit.sample(n=1000).code == 0
    samples.write_text(samples.read_text() + "\n")
    assert "samples of say" in audit.sample().text
    results.write_text(results.read_text() + "\n")
    assert "rules out 1 or more" in audit.retest(results).text


def test_a_partial_score_that_was_raised_is_caught():
    logs = Items(Path("signed")), Items(Path("mine"))

    def agrees(*scores):
        marks = {"1.0": True, "0.0": False}
        pair = tuple(ScoredItem("t", "1", marks.get(s), scores=(("score", s),)) for s in scores)
        return Agreement([pair], *logs)(*pair)

    assert agrees("0.25", "0.2500001")
    assert agrees("0.75", "0.25") is agrees("1.0", "0.5") is False


def test_300_items_catch_one_percent_and_never_fail_an_honest_model():
    rng, files = random.Random(24), [Items(Path("rows"), Offer(), is_graded=False)] * 2
    values = [rng.gauss(150, 50) for _ in range(3000)]
    verdicts = Counter()
    for trial in range(100):
        positions = Draw(seed=f"seed {trial}", n=300).positions("0" * 64, len(values))
        for doctored in (set(), set(rng.sample(range(1, len(values) + 1), 30))):
            pairs = [
                (
                    ScoredItem("t", "", None, "0", f"{values[at - 1] + (at in doctored):.3f}"),
                    ScoredItem("t", "", None, "0", repr(single(values[at - 1]))),
                )
                for at in positions
            ]
            agrees = [*starmap(Agreement(pairs, *files), pairs)]
            counts = {"total": len(values), "drawn": 300, "disagreed": agrees.count(False)}
            record = Retest(retests="0" * 64, original="0" * 64, seed="seed", **counts)
            verdicts[bool(doctored), record.judge(Context(Policy())).verdict] += 1
    assert verdicts[False, "pass"] == 100
    assert verdicts[True, "fail"] >= 90


@pytest.mark.parametrize("found,drawn,total", [(0, 300, 10**6), (3, 60, 200), (15, 300, 5000)])
def test_what_is_ruled_out_follows_the_hypergeometric_law(found, drawn, total):
    chance = package("scipy.stats").hypergeom.cdf
    fewest = fewest_ruled_out(found, drawn, total)
    assert chance(found, total, fewest, drawn) <= 0.05 < chance(found, total, fewest - 1, drawn)


def test_classes_given_as_scores_do_not_vouch_for_the_signed_scores(audit):
    true = [{**row, "label": row["label"] % 2, "prediction": row["prediction"] % 2} for row in TRUE]
    signed = [{**row, "score": 0.01 + row["prediction"] / 2 + row["label"] * 0.48} for row in true]
    audit.sign(signed)
    mine = audit.drawn([{**row, "score": row["prediction"]} for row in true])
    assert "has no answer" in audit.retest(mine, expect=2).text
    audit.retest(audit.drawn([{**row, "score": round(row["score"], 1)} for row in signed]))
    assert audit.outcome() == RETESTED


def test_an_auditors_whole_numbers_do_not_vouch_for_finer_predictions(audit):
    chance = random.Random(1)
    true = [{**row, "label": chance.randint(1, 5)} for row in TRUE]
    true = [{**row, "prediction": row["label"] + chance.uniform(0.01, 0.49)} for row in true]
    audit.sign(true)
    mine = audit.drawn([{**row, "prediction": round(row["prediction"])} for row in true])
    assert "as many decimals" in " ".join(audit.retest(mine, expect=2).text.split())
