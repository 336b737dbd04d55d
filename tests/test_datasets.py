"""Declared data sets: what is signed, and what a result on them counts for."""

import hashlib
import json
import random

import pytest

from attest.core.common import limits
from attest.disk.datasets import digest_of_files, hash_files
from tests.support import cli, codes, package, safetensors

FLOOR = """require = ["evaluation"]
[[evaluation.thresholds]]
task = "loans"
metric = "accuracy"
min = 0.7
"""
REGRESSION = FLOOR + "max_regression = 0.02\n"
OVERLAP = FLOOR.replace('["evaluation"]', '["evaluation", "data-overlap"]')
TRAINED = ["score-on-training-data"]
TRAIN, TEST = {"path": "train.csv", "role": "train"}, {"path": "test.csv", "role": "test"}


def table(seed, count):
    rng = random.Random(seed)
    return "a,b,c\n" + "".join(f"{rng.random()},{rng.random()},{n % 2}\n" for n in range(count))


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture(autouse=True)
def data(ws):
    ws.write("train.csv", table(1, 300))
    ws.write("test.csv", table(2, 100))


def scores(right=80, total=100, label=None):
    score = {"task": "loans", "metric": "accuracy", "value": right / total, "dataset": label}
    counts = {"completed": total, "total": total}
    return {"kind": "evaluation", "version": 1, "scores": [score | counts]}


def sign(ws, sets, *flags, on=None, evidence=None, expect=0):
    entries = ("".join(f"{k} = {json.dumps(v)}\n" for k, v in one.items()) for one in sets)
    release = ws.write("attest.toml", "[[datasets]]\n".join(["name = 'loans'\n", *entries]))
    flags = (*flags, "--release", release, *(["--dataset", on] if on else []))
    return ws.sign(*flags, evidence=[scores()] if evidence is None else evidence, expect=expect)


def declared(ws):
    return cli("show", ws.model, "--json").json["release"]["datasets"]


def test_data_is_signed_by_digest_and_shown_everywhere(ws):
    test = TEST | {"path": str(ws.root / "test.csv"), "license": "CC0-1.0", "source": "The bank"}
    signed = sign(ws, [TRAIN, test | {"name": "held-out"}], on="held-out")
    verified = ws.verify(policy=OVERLAP)
    assert verified.code == 0 and "overlap-not-checked" not in verified.json["note_codes"]
    digest = sha256(table(2, 100))
    assert verified.json["release"]["datasets"][1] == {
        "name": "held-out",
        "role": "test",
        "source": "The bank",
        "licence": "CC0-1.0",
        "sha256": digest,
        "files": 1,
        "size": len(table(2, 100)),
        "rows": 100,
    }
    assert verified.json["evidence"][0]["dataset"] == "held-out"
    stored = [path.read_text() for path in ws.passport.rglob("*") if path.is_file()]
    assert not any(table(2, 100).splitlines()[1] in text for text in stored)
    assert str(ws.root) not in json.dumps(verified.json)
    shown = [signed.out, cli("show", ws.model).out]
    for name in ("report.md", "report.html", "report.cdx.json"):
        cli("report", ws.model, "--key", ws.pub, "--out", ws.root / name)
        shown.append((ws.root / name).read_text())
    for text in shown:
        assert all(word in text for word in ("held-out", "The bank", "CC0-1.0", digest[:12]))


def test_a_folder_is_known_by_its_listing_without_litter(ws):
    for name in ("b/x.txt", "a.txt", ".DS_Store", ".git/HEAD", "b/Thumbs.db"):
        ws.write(f"set/{name}", name)
    listing = f"{sha256('a.txt')}  a.txt\n{sha256('b/x.txt')}  b/x.txt\n"
    assert digest_of_files(hash_files(ws.root / "set")) == sha256(listing)


@pytest.mark.parametrize(
    ("test_path", "on", "label"),
    [
        ("test.csv", "train", None),
        ("test.csv", None, "Train"),
        ("test.csv", "test", "train"),
        ("train.csv", "test", None),
        ("copy.csv", "copy", None),
        ("copy.csv", None, None),
        ("folder", "folder", None),
    ],
)
def test_a_score_on_training_data_is_no_score(ws, monkeypatch, test_path, on, label):
    monkeypatch.setattr(limits, "OVERLAP_AT_SIGNING_BYTES", 0)
    for name in ("copy.csv", "folder/renamed.csv"):
        ws.write(name, table(1, 300))
    ws.write("folder/fresh.csv", table(3, 300))
    sign(ws, [TRAIN, TEST | {"path": test_path}], on=on, evidence=[scores(label=label)])
    denied = ws.verify(policy=FLOOR)
    assert (denied.code, denied.codes) == (1, TRAINED)
    assert denied.json["evidence"][0]["verdict"] == "inconclusive"


@pytest.mark.parametrize(("on", "matches"), [("train", False), ("test", True)])
def test_only_held_out_data_bears_out_a_declared_accuracy(ws, on, matches):
    text = "declared_accuracy = [{task = 'loans', metric = 'accuracy', value = 0.8}]\n"
    text += f"datasets = [{{path = '{on}.csv', role = '{on}'}}]"
    ws.sign("--release", ws.write("attest.toml", text), "--dataset", on, evidence=[scores()])
    cli("report", ws.model, "--key", ws.pub, "--out", ws.root / "report.html")
    assert ("Matches" in (ws.root / "report.html").read_text()) == matches


def test_splits_may_share_a_licence_and_a_small_label(ws):
    rng = random.Random(0)
    for split in ("train", "test"):
        for number in range(25):
            ws.write(f"{split}/{number}.png", rng.randbytes(2000))
            box = [rng.random() if number else 0.5 for _ in range(4)]
            ws.write(f"{split}/{number}.txt", " ".join(map(str, [0, *box])))
        ws.write(f"{split}/LICENSE", "Free to use. " * 200)
    sign(ws, [TRAIN | {"path": "train"}, TEST | {"path": "test"}], on="test")
    assert ws.verify(policy=FLOOR).codes == []


def test_data_that_the_search_cannot_compare_is_noted_and_not_denied(ws):
    ws.write("other.txt", "cat\ndog\nbird\n")
    signed = sign(ws, [TRAIN, TEST | {"path": "other.txt"}], on="test")
    assert "Signing could not check other" in signed.out
    allowed = ws.verify(policy=FLOOR)
    assert allowed.code == 0 and "overlap-not-checked" in allowed.json["note_codes"]


def test_a_test_folder_of_small_training_files_is_shared(ws):
    for number in range(20):
        ws.write(f"train/{number}.txt", f"review {number}")
        ws.write(f"test/{number}-copy.txt", f"review {number * 2}")
    signed = sign(ws, [TRAIN | {"path": "train"}, TEST | {"path": "test"}], on="test")
    assert "0-copy.txt" in signed.out and TRAINED[0] in ws.verify(policy=FLOOR).codes


@pytest.mark.parametrize(
    ("sets", "on"), [([TRAIN], None), ([TRAIN, TEST], None), ([TRAIN, TEST], "test")]
)
def test_a_score_with_the_size_of_the_training_set_is_denied(ws, sets, on):
    sign(ws, sets, on=on, evidence=[scores(299, 300)])
    assert ws.verify(policy=FLOOR).codes == ["score-of-training-size"]


def test_an_unnamed_score_on_clean_data_passes_with_a_warning(ws):
    sign(ws, [TRAIN, TEST])
    allowed = ws.verify(policy=FLOOR)
    assert allowed.code == 0
    assert "dataset-not-named" in [w["code"] for w in allowed.json["evidence"][0]["warnings"]]


@pytest.mark.parametrize(("threats", "reasons"), [("evasion", TRAINED), ("confidentiality", [])])
def test_only_an_extraction_attack_may_use_training_data(ws, threats, reasons):
    result = {"probe": "p", "detector": "d", "passed": 99, "total": 100}
    ws.write("attack.json", {"kind": "adversarial-test", "version": 1, "results": [result]})
    text = "[[datasets]]\npath='train.csv'\nrole='train'\n[[evidence]]\npath='attack.json'\n"
    release = ws.write("attest.toml", f"{text}dataset='train'\nthreats=['{threats}']")
    ws.sign("--release", release, evidence=[])
    assert codes(ws.verify().json["evidence"][0]) == reasons


def test_an_endorsed_score_is_held_to_the_declared_data(ws):
    sign(ws, [TRAIN, TEST], on="test")
    later = ("--evidence", ws.evidence(scores(99)))
    assert "declares train, test" in ws.endorse(*later, "--dataset", "other", expect=2).err
    ws.endorse(*later, "--dataset", "train")
    assert ws.verify(policy=FLOOR).codes == TRAINED


def test_the_flag_serves_listed_evidence_that_names_no_data(ws):
    ws.write("scores.json", scores())
    text = "[[datasets]]\npath='train.csv'\nrole='train'\n[[evidence]]\npath='scores.json'"
    ws.sign("--release", ws.write("attest.toml", text), "--dataset", "train", evidence=[])
    assert ws.verify(policy=FLOOR).codes == TRAINED


def test_a_waiver_admits_it_knowingly(ws):
    sign(ws, [TRAIN], on="train")
    (reason,) = ws.verify(policy=FLOOR).json["reasons"]
    policy = FLOOR + "[[signers]]\nname='me'\nkey='release.pub'\nroles=['release', 'waiver']"
    why = ("--justification", "A lookup table.", "--expires", "2099-01-01")
    ws.endorse("--waive", reason["waiver_id"], *why, policy=policy)
    assert ws.verify(policy=policy).code == 0


@pytest.mark.parametrize(
    ("sets", "on"), [([], None), ([TRAIN, TEST], "test"), ([TRAIN | {"role": "test"}], "train")]
)
def test_signing_again_does_not_clean_a_score(ws, sets, on):
    sign(ws, [TRAIN, TEST], on="train")
    for _ in range(2):
        sign(ws, sets, "--force", on=on)
        assert ws.verify(policy=FLOOR).codes == TRAINED


def test_signing_again_under_a_new_name_is_ordinary(ws):
    sign(ws, [TRAIN, TEST], on="test")
    sign(ws, [TRAIN, TEST | {"name": "held-out"}], "--force", on="held-out")
    allowed = ws.verify(policy=OVERLAP)
    assert allowed.code == 0 and len(allowed.json["evidence"]) == 2


@pytest.mark.parametrize(
    ("seed", "name", "right", "reasons"),
    [
        (2, "renamed", 81, []),
        (2, "renamed", 75, ["baseline-regression"]),
        (3, "test", 81, ["baseline-incomparable"]),
        (2, None, 81, ["baseline-incomparable"]),
    ],
)
def test_a_baseline_is_compared_by_the_digest_of_its_data(ws, seed, name, right, reasons):
    sign(ws, [TEST], "--out", old := ws.root / "old", on="test", evidence=[scores(label="test")])
    ws.write("model/model.safetensors", safetensors(b"retrained"))
    ws.write("test.csv", table(seed, 100))
    sets = [TEST | {"name": name}] if name else []
    sign(ws, sets, on=name, evidence=[scores(right, label=name or "test")])
    assert ws.verify("--baseline", old, policy=REGRESSION).codes == reasons
    changes = [change["name"] for change in cli("diff", old, ws.model, "--json").json["release"]]
    assert "datasets[test].sha256" in changes


def test_sign_finds_training_rows_in_the_test_set(ws):
    ws.write("test.csv", table(2, 80) + table(1, 20).partition("\n")[2])
    sign(ws, [TRAIN, TEST], on="test")
    assert ws.verify(policy=FLOOR).codes == ["test-data-seen-in-training"]


def test_large_data_needs_overlap_evidence_on_those_very_digests(ws, monkeypatch):
    monkeypatch.setattr(limits, "OVERLAP_AT_SIGNING_BYTES", 1000)
    more = {"path": "more.csv", "role": "train"}
    ws.write("more.csv", table(4, 50))
    assert "Nobody looked" in sign(ws, [TRAIN, more, TEST], on="test").out

    def endorsed(train, test):
        out = ws.root / f"{train}-{test}.json"
        cli("overlap", "--train", ws.root / train, "--test", ws.root / test, "--out", out)
        ws.endorse("--evidence", out)
        return ws.verify(policy=OVERLAP)

    assert endorsed("train.csv", "more.csv").codes == ["evidence-missing", "overlap-incomplete"]
    assert endorsed("train.csv", "test.csv").codes == ["overlap-incomplete"]
    assert endorsed("more.csv", "test.csv").code == 0
    assert "overlap-not-checked" not in ws.verify(policy=FLOOR).json["note_codes"]


def croissant(ws, *files, **fields):
    listed = [{"@type": "cr:FileObject", "contentUrl": url, "sha256": sha} for url, sha in files]
    about = {"@type": "sc:Dataset", "name": "loans", "url": "https://example.org/loans"}
    ws.write("meta.json", about | {"distribution": listed} | fields)
    return {"croissant": "meta.json", "role": "test"}


def test_a_croissant_file_describes_data_at_hand(ws):
    licences = ["MIT", {"@type": "CreativeWork", "name": "CC0"}]
    entry = croissant(ws, ("test.csv", sha256(table(2, 100)).upper()), license=licences)
    sign(ws, [TRAIN, entry], on="loans")
    found = declared(ws)[1]
    assert (found["sha256"], found["licence"]) == (sha256(table(2, 100)), "MIT, CC0")
    assert found["source"] == "https://example.org/loans"
    assert ws.verify(policy=OVERLAP).code == 0


def test_one_croissant_file_serves_two_splits_and_its_placeholders_are_ignored(ws):
    entry = croissant(ws, ("https://127.0.0.1:9/test.csv", "main"))
    sign(ws, [entry | TRAIN, entry | TEST], on="test")
    assert [found["name"] for found in declared(ws)] == ["loans-train", "loans-test"]
    assert ws.verify(policy=FLOOR).code == 0


def test_absent_training_data_is_known_by_its_stated_digests(ws):
    files = [("https://127.0.0.1:9/a.csv", sha256(table(2, 100))), ("b.csv", sha256("b"))]
    signed = sign(ws, [croissant(ws, *files) | {"role": "train"}, TEST], on="test")
    assert "not hashed" in signed.out and ws.verify(policy=FLOOR).codes == TRAINED


@pytest.mark.parametrize(
    ("url", "path"), [("test.csv", {}), ("https://127.0.0.1:9/test.csv?raw=1", TEST)]
)
def test_data_that_differs_from_its_croissant_file_is_refused(ws, url, path):
    refused = sign(ws, [croissant(ws, (url, sha256("other"))) | path], expect=2)
    assert "meta.json gives another" in refused.err


@pytest.mark.parametrize(
    ("sets", "on", "cause"),
    [
        ([{"role": "test"}], None, "give the data's `path`"),
        ([{"path": "test.csv"}], None, "role' is missing"),
        ([TEST | {"licence": "a", "license": "b"}], None, "not both"),
        ([TEST | {"path": "gone.csv"}], None, "gone.csv"),
        ([TEST | {"path": "hidden"}], None, "holds no data"),
        ([TEST | {"path": "empty.csv"}], None, "holds no data"),
        ([TEST | {"path": "pointer"}], None, "Git LFS pointer"),
        ([TRAIN | {"name": "a"}, TEST | {"name": "A"}], None, "two data sets named"),
        ([{"role": "test", "croissant": "model/config.json"}], None, "not a Croissant file"),
        ([TEST], "tset", "It declares test"),
        ([], "test", "It declares none"),
        ([TEST], " ", "--dataset is empty"),
    ],
)
def test_a_bad_declaration_is_refused(ws, sets, on, cause):
    ws.write("hidden/.keep", "")
    ws.write("empty.csv", "")
    ws.write("pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:ab\n")
    assert cause in sign(ws, sets, on=on, expect=2).err


@pytest.mark.parametrize("form", ["csv", "csv.gz", "parquet"])
@pytest.mark.parametrize(("total", "denied"), [(400, True), (300, True), (130, True), (200, False)])
def test_a_score_cannot_have_more_samples_than_its_data(ws, form, total, denied):
    for name in ("train", "test") * (form != "csv"):
        frame = package("pandas").read_csv(ws.root / f"{name}.csv")
        save = frame.to_parquet if form == "parquet" else frame.to_csv
        save(ws.root / f"{name}.{form}", index=False)
    sets = [one | {"path": f"{one['role']}.{form}"} for one in (TRAIN, TEST)]
    sign(ws, sets, on="test", evidence=[scores(total - 9, total)])
    assert ws.verify(policy=FLOOR).codes == ["score-of-training-size"] * denied


@pytest.mark.parametrize("on", ["validation", "test"])
def test_a_validation_set_is_searched_if_a_score_rests_on_it(ws, on):
    ws.write("valid.csv", table(1, 100))
    sign(ws, [TRAIN, TEST, {"path": "valid.csv", "role": "validation"}], on=on)
    assert ws.verify(policy=OVERLAP).codes == ["test-data-seen-in-training"] * (on != "test")


@pytest.mark.parametrize("seed", [1, 2])
def test_a_stray_file_does_not_turn_the_search_off(ws, seed):
    ws.write("train/rows.csv", table(1, 300))
    ws.write("train/mean.npy", bytes(500))
    ws.write("test.csv", table(seed, 100))
    sign(ws, [TRAIN | {"path": "train"}, TEST], on="test")
    ran = ws.verify(policy=FLOOR)
    assert ("test-data-seen-in-training" in ran.codes, ran.code) == (seed == 1, 2 - seed)
    assert ("overlap-not-checked" in ran.json["note_codes"]) == (seed == 2)


@pytest.mark.parametrize("copies", [1, 30])
def test_pictures_are_the_items_and_their_annotations_are_not(ws, copies):
    for role, first in (("train", 0), ("test", 300 - copies)):
        for number in range(300 if role == "train" else 100):
            ws.write(f"{role}/{number}.png", random.Random(first + number).randbytes(2000))
            ws.write(f"{role}/{number}.xml", "<annotation>\n<name>cat</name>\n</annotation>\n")
    sign(ws, [TRAIN | {"path": "train"}, TEST | {"path": "test"}], on="test")
    ran = ws.verify(policy=OVERLAP)
    assert ran.code == (copies > 1)
    assert f"{copies} of 100 test items" in ran.out and "byte for byte" in ran.out
